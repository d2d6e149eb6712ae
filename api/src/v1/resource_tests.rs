//! Testing a resource. It takes an operator, since a test sends a connection's secrets to its address.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use remora_core::alert;
use remora_core::doctor::resources as found;
use remora_store::{ResourceId, StoredConnection};

use super::resources::{self, unknown};
use crate::prelude::*;

/// A test of a secret or a variable also tries this many of the connections that read it.
const CONNECTIONS_TRIED: usize = 8;

pub async fn test_resource(
    api: Operator,
    Path((kind, name)): Path<(ResourceKind, String)>,
    Query(InNamespace { namespace }): Query<InNamespace>,
    Body(ResourceTest { worker, date }): Body<ResourceTest>,
) -> Reply<Tested> {
    let (namespace, name, worker) = (&api.chosen_namespace(namespace)?, &*name, worker.as_deref());
    let id = ResourceId { kind, namespace, name };
    let resource = resources::find(&api, id).await?;
    let mut findings = match kind {
        ResourceKind::Connection => connection(&api, id, worker).await?,
        ResourceKind::Variable => {
            vec![found::variable(name, resource.value.as_deref().unwrap_or_default())]
        }
        ResourceKind::Secret => {
            let sealed = api.store.webhooks().secret(namespace, name).await?;
            let opened = api.master.secret_keys().look_up(&sealed, namespace, name);
            vec![found::secret(name, opened.map(drop))]
        }
        ResourceKind::Pool => vec![found::pool(&resources::pool_load(&api, id).await?)],
        ResourceKind::Calendar => {
            let calendar = api.store.resources().calendar(namespace, name).await?;
            let today = chrono::Utc::now().date_naive();
            found::calendar(&calendar.ok_or_else(|| unknown(id))?, date, today)
        }
    };
    let readers = Vec::from_iter(resource.used_by.iter().filter_map(|user| match user {
        ResourceUser::Connection { name } => Some(name.as_str()),
        _ => None,
    }));
    let (tried, others) = readers.split_at(readers.len().min(CONNECTIONS_TRIED));
    for tested in join_all(tried.iter().map(|name| reader(&api, namespace, name, worker))).await {
        findings.extend(tested?);
    }
    findings.extend(others.iter().map(|name| found::untested(name, "test it by itself")));
    Ok(Json(Tested { findings }))
}

async fn connection(
    api: &Authorized,
    id: ResourceId<'_>,
    worker: Option<&str>,
) -> Result<Vec<Finding>> {
    let stored = api.store.resources().connection_with_routes(id.namespace, id.name).await?;
    let stored = stored.ok_or_else(|| unknown(id))?;
    if !is_for_alerts(&stored) {
        return from_workers(api, stored, worker).await;
    }
    let sent = api.master.send_test_alert(id.namespace, id.name, &api.caller.name).await?;
    Ok(vec![found::message(id.name, sent.ok_or_else(|| unknown(id))?)])
}

/// Tries a connection that reads the secret or the variable under test.
async fn reader(
    api: &Api,
    namespace: &str,
    name: &str,
    worker: Option<&str>,
) -> Result<Vec<Finding>> {
    let reason = match api.store.resources().connection_with_routes(namespace, name).await? {
        None => return Ok(Vec::new()),
        Some(stored) if is_for_alerts(&stored) => "testing it sends a message".to_owned(),
        Some(stored) => match from_workers(api, stored, worker).await {
            Err(Error { status: StatusCode::CONFLICT, failure }) => failure.message.to_string(),
            tested => return tested,
        },
    };
    Ok(vec![found::untested(name, &reason)])
}

/// Only masters use such a connection, and workers may not reach it.
fn is_for_alerts(connection: &StoredConnection) -> bool {
    alert::CONNECTION_TYPES.contains(&&*connection.r#type) && connection.routes.is_empty()
}

async fn from_workers(
    api: &Api,
    connection: StoredConnection,
    worker: Option<&str>,
) -> Result<Vec<Finding>> {
    let catalog = resources::catalog(api).await?;
    let takers = (catalog.plugins.iter())
        .filter(|(_, plugin)| plugin.connection_type.as_ref() == Some(&connection.r#type));
    let plugins = BTreeSet::from_iter(takers.map(|(name, _)| name.as_str()));
    Ok(api.master.test_connection(connection, &plugins, worker).await?)
}
