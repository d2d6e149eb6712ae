//! Listing, trying and silencing alerts.

use std::time::Duration;

use remora_core::access::Permission;
use remora_core::alert::LONGEST_SILENCE;
use remora_core::workflow::check_name;
use remora_store::{AlertFilter, SilenceToAdd};

use super::idempotency::IdempotentId;
use super::{workers, workflows};
use crate::prelude::*;

const REASON_CHARS: usize = 500;
const SILENCE_AHEAD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

pub async fn list_alerts(api: Reader, Query(query): Query<AlertQuery>) -> Listing<AlertSummary> {
    let paging = Paging::new(query.cursor, query.limit)?;
    let workflow = query.workflow.map(|name| workflow_in(&api, query.namespace.as_deref(), &name));
    workflow.iter().try_for_each(|name| api.check_workflow(name))?;
    let namespaces = api.listed_namespaces(query.namespace)?;
    let filter = AlertFilter {
        namespaces: namespaces.as_deref(),
        workflow: workflow.as_ref(),
        event: query.event,
        delivery: query.delivery,
        is_unsent: query.unsent,
        sent_with: query.sent_with,
        before: paging.key,
        limit: paging.wanted(),
    };
    Ok(paging.page(api.store.alerts().list(filter).await?, |alert| alert.id))
}

fn workflow_in(api: &Authorized, namespace: Option<&str>, name: &str) -> WorkflowName {
    namespace.map_or_else(|| api.workflow_named(name), |it| WorkflowName::within(it, name))
}

pub async fn list_alert_routes(api: Reader, page: Paged) -> Listing<AlertRoute> {
    let (paging, routes) = (Paging::of(page)?, api.store.alerts().routes(api.reach()).await?);
    Ok(paging
        .page_of_all(routes, |it| (it.kind.clone(), it.namespace.clone(), it.connection.clone())))
}

/// A server that refuses the test is its result, and no failure of the request, which a client would repeat.
pub async fn test_alert(api: Runner, Body(request): Body<TestAlert>) -> Reply<TestedAlert> {
    let (namespace, name) = (api.chosen_namespace(request.namespace)?, request.connection);
    check_name(&name).map_err(Error::invalid)?;
    let sent = api.master.send_test_alert(&namespace, &name, &api.caller.name).await?;
    let absent = || Error::not_found(format!("the namespace {namespace} has no connection {name}"));
    Ok(Json(TestedAlert { error: sent.ok_or_else(absent)?.err() }))
}

pub async fn resend_alerts(api: Runner, Body(AlertIds { ids }): Body<AlertIds>) -> Reply<AlertIds> {
    check_count(&ids)?;
    let ids = api.store.alerts().resend(&ids, api.reach(), &api.caller.name).await?;
    api.master.look_for_alerts();
    Ok(Json(AlertIds { ids }))
}

pub async fn dismiss_alerts(
    api: Runner,
    Body(AlertIds { ids }): Body<AlertIds>,
) -> Reply<AlertIds> {
    check_count(&ids)?;
    let ids = api.store.alerts().dismiss(&ids, api.reach(), &api.caller.name).await?;
    Ok(Json(AlertIds { ids }))
}

fn check_count(ids: &[i64]) -> Result<()> {
    let refusal = || Error::invalid(format!("give at most {PAGE_LIMIT} alerts at once"));
    (ids.len() <= PAGE_LIMIT as usize).then_some(()).ok_or_else(refusal)
}

pub async fn list_silences(api: Reader, page: Paged) -> Listing<Silence> {
    let paging = Paging::of(page)?;
    let silences = api.store.alerts().silences(api.reach(), paging.key, paging.wanted()).await?;
    Ok(paging.page(silences, |silence| silence.id))
}

pub async fn create_silence(
    api: Runner,
    IdempotentId(request): IdempotentId,
    Body(new): Body<NewSilence>,
) -> Reply<Silence> {
    let NewSilence { namespace, workflow, worker, cluster, starts_at, duration, reason } = new;
    let (namespace, workflow) = match (namespace, workflow, &worker, cluster) {
        (None, None, Some(_), false) | (None, None, None, true) => {
            check_may_silence_cluster(&api)?;
            (None, None)
        }
        (namespace, None, None, false) => (Some(api.chosen_namespace(namespace)?), None),
        (namespace, Some(name), None, false) => {
            let name = workflow_in(&api, namespace.as_deref(), &name);
            workflows::summary(&api, &name).await?;
            (Some(name.namespace.clone()), Some(name))
        }
        _ => {
            return Err(Error::invalid(
                "silence one thing: a workflow, a namespace, a worker or the cluster",
            ));
        }
    };
    if let Some(worker) = &worker {
        workers::summary(&api, worker).await?;
    }
    let (reason, duration) = (reason.trim(), silence_length(&duration)?);
    if reason.is_empty() || reason.chars().count() > REASON_CHARS || reason.contains('\0') {
        return Err(Error::invalid(format!("give a reason, of at most {REASON_CHARS} characters")));
    }
    // A start that has just passed is meant as now, but one long ago is a slip of date or zone.
    let now = chrono::Utc::now();
    if starts_at.is_some_and(|at| at < now - Duration::from_secs(300) || at > now + SILENCE_AHEAD) {
        return Err(Error::invalid("a silence starts now, or within a year from now"));
    }
    let silence = SilenceToAdd {
        namespace: namespace.as_deref(),
        workflow: workflow.as_ref(),
        worker: worker.as_deref(),
        starts_at,
        duration,
        reason,
        request,
        by: &api.caller.name,
    };
    Ok(Json(api.store.alerts().add_silence(silence).await?))
}

fn silence_length(text: &str) -> Result<Duration> {
    // humantime takes `M` for months, which are too long anyway.
    let length = humantime::parse_duration(text.trim()).map(|it| Duration::from_secs(it.as_secs()));
    let length = length.ok().filter(|it| !it.is_zero() && *it <= LONGEST_SILENCE);
    length.ok_or_else(|| {
        Error::invalid("a silence lasts from 1s to 30d, written as in `2h` or `90m`")
    })
}

fn check_may_silence_cluster(api: &Authorized) -> Result<()> {
    crate::access::check_permission(&api.caller, Permission::Administer)
}

/// A silence that the caller may end.
pub async fn own_silence(api: &Runner, id: i64) -> Result<Silence> {
    let absent = || Error::not_found(format!("there is no silence {id}"));
    let silence = api.store.alerts().silence(id, api.reader().reach()).await?.ok_or_else(absent)?;
    match &silence.namespace {
        Some(namespace) => api.check_found(namespace, absent)?,
        None => check_may_silence_cluster(api)?,
    }
    Ok(silence)
}

pub async fn end_silence(api: Runner, Path(id): Path<i64>) -> Result<NoContent> {
    let silence = own_silence(&api, id).await?;
    if !api.store.alerts().end_silence(&silence, &api.caller.name).await? {
        return Err(Error::conflict(format!("silence {id} has ended already")));
    }
    api.master.look_for_alerts();
    Ok(NoContent)
}
