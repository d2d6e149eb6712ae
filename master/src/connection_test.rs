//! Trying one connection from the workers that would use it, whichever masters they are linked to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use remora_core::doctor::{Finding, Ping, resources};
use remora_core::id::WorkflowName;
use remora_core::secret;
use remora_store::{Error, Result, StoredConnection, StoredWorker};
use tokio::time::{Instant, sleep};

use crate::Master;
use crate::checkup::ping;

const TIME_LIMIT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(200);
/// `remora doctor` asks them all.
const WORKERS_ASKED: usize = 20;

impl Master {
    /// `plugins` are those that take the connection's type.
    pub async fn test_connection(
        &self,
        connection: StoredConnection,
        plugins: &BTreeSet<&str>,
        only_worker: Option<&str>,
    ) -> Result<Vec<Finding>> {
        let name = WorkflowName::within(&connection.namespace, &connection.name).to_string();
        let secrets = self.store.resources().secrets_of(&connection).await?;
        if let Err(fault) = self.connection_check(&connection, &secrets) {
            return Ok(vec![fault.finding(&name, true)]);
        }
        let live = self.store.workers().live().await?;
        let workers = testers(&connection, plugins, &live, only_worker).map_err(Error::Refused)?;
        if workers.is_empty() {
            return Ok(vec![resources::no_worker_for(&name)]);
        }
        let deadline = Instant::now() + TIME_LIMIT;
        let id = self.store.resources().begin_test(&connection, &workers).await?;
        loop {
            sleep(POLL).await;
            let parts = self.store.resources().test(id).await?;
            if parts.iter().all(|it| it.finding.is_some()) || Instant::now() > deadline {
                let silent = || Ping::Untried.finding(&name, true);
                let found = parts
                    .into_iter()
                    .map(|it| it.finding.unwrap_or_else(silent).strict().about(&it.worker));
                return Ok(found.collect());
            }
        }
    }
}

/// The workers that may be sent the connection, with its secrets.
fn testers<'a>(
    connection: &StoredConnection,
    plugins: &BTreeSet<&str>,
    live: &'a [StoredWorker],
    only_worker: Option<&str>,
) -> std::result::Result<Vec<&'a str>, String> {
    let StoredConnection { namespace, name, routes, bound, .. } = connection;
    let fits = |StoredWorker { offer, .. }: &&StoredWorker| {
        offer.serves_namespace(namespace)
            && offer.plugins.iter().any(|plugin| plugins.contains(plugin.as_str()))
            && (routes.is_empty() || routes.iter().any(|route| offer.serves(route)))
    };
    let mut names = Vec::from_iter(live.iter().filter(fits).map(|it| it.name.as_str()));
    names.sort_unstable();
    if let Some(wanted) = only_worker {
        let unfit = || format!("{wanted} is no live worker that could run the tasks of {name}");
        return Ok(vec![names.into_iter().find(|it| *it == wanted).ok_or_else(unfit)?]);
    }
    // No task's labels say yet which hosts are trusted with them.
    if routes.is_empty() && names.len() > 1 && !secret::names_in(&bound.connection.with).is_empty()
    {
        return Err(format!(
            "no workflow uses {name} yet, so name the worker that may have its secrets: {}",
            remora_core::some_of(&names)
        ));
    }
    names.truncate(WORKERS_ASKED);
    Ok(names)
}

/// Has the workers that are linked to this master do their part of a test.
pub async fn answer(master: Arc<Master>, id: i64) {
    let answering = async {
        let (store, deadline) = (master.store.resources(), Instant::now() + TIME_LIMIT);
        let (parts, mut links) = (store.test(id).await?, master.links.all());
        links.retain(|link| parts.iter().any(|it| it.worker == link.holder.name));
        let Some(part) = parts.first().filter(|_| !links.is_empty()) else { return Ok(()) };
        let Some(connection) = store.connection_with_routes(&part.namespace, &part.name).await?
        else {
            return Ok(());
        };
        let secrets = store.secrets_of(&connection).await?;
        let Ok(check) = &master.connection_check(&connection, &secrets) else { return Ok(()) };
        links.retain(|link| check.may_go_to(link));
        let answers = links.iter().map(|link| async move {
            let no_plugin = || Ping::Unsupported.finding(&part.name, true);
            let finding = ping(link, check, deadline).await.unwrap_or_else(no_plugin);
            store.answer_test(id, &link.holder.name, &finding).await
        });
        join_all(answers).await.into_iter().collect()
    };
    master.try_or_log("test a connection", answering).await;
}
