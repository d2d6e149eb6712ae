//! Making and listing runs.

use std::sync::Arc;

use remora_core::run::Event;
use remora_core::run_filter;
use remora_core::schedule::parse_time;
use remora_core::workflow::Item;
use remora_store::{NewRun, RunCriteria, RunDetail, Version};

use super::idempotency::IdempotentId;
use super::{backfills, workflows};
use crate::prelude::*;

pub async fn trigger(
    api: Runner,
    Path(name): Path<WorkflowName>,
    IdempotentId(request_id): IdempotentId,
    Body(request): Body<Trigger>,
) -> Reply<RunSummary> {
    let version = workflows::current_version(&api, &name).await?;
    let scheduled_at =
        request.date.map(|date| parse_time(&date, version.workflow.timezone())).transpose();
    let run = NewRun {
        version: &version,
        params: version.workflow.params_with(request.params).map_err(Error::invalid)?,
        scheduled_at: scheduled_at.map_err(|error| Error::invalid(error.to_string()))?,
        request_id,
        by: &api.caller.name,
    };
    super::recovery::wait_for_replay(&api).await?;
    let (id, _) = api.store.runs().trigger(run).await?;
    // The run exists, and the patrol would admit it. An error here would invite a second trigger.
    _ = api.master.commit(id, Event::Admit).await;
    summary(&api, id).await.map(Json)
}

pub async fn list_runs(api: Reader, Query(query): Query<RunQuery>) -> Listing<RunSummary> {
    api.master.catch_up_on_staleness().await?;
    let paging = Paging::new(query.cursor.clone(), query.limit)?;
    let before = paging.key.or(query.before);
    let filter = checked_filter(&api, query.into()).await?;
    Ok(paging.page(api.store.runs().list(&filter, before, paging.wanted()).await?, |run| run.id))
}

/// Reads a filter, and keeps it to the caller's namespaces.
pub(super) async fn checked_filter(api: &Authorized, filter: RunFilter) -> Result<RunCriteria> {
    let RunFilter { namespace, workflow, backfill, state, tag, owner, since, until, date } = filter;
    let workflow = workflow.map(|name| match &namespace {
        Some(namespace) if !name.contains('/') => {
            WorkflowName { namespace: namespace.clone(), name }
        }
        _ => api.workflow_named(&name),
    });
    if let Some(workflow) = &workflow {
        workflows::summary(api, workflow).await?;
    }
    if let Some(id) = backfill {
        if workflow.is_some() {
            let message = "a backfill is of one workflow, so give only one of the two";
            return Err(Error::invalid(message));
        }
        backfills::summary(api, id).await?;
    }
    let invalid = |name, cause: String| Error::invalid(format!("in `{name}`: {cause}"));
    let moment = |name, text: Option<String>| {
        let moment = text.map(|text| run_filter::moment(&text, chrono::Utc::now())).transpose();
        moment.map_err(|cause| invalid(name, cause))
    };
    let dates = date.map_or(Ok([None; 2]), |text| run_filter::dates(&text));
    let [first_date, last_date] = dates.map_err(|cause| invalid("date", cause))?;
    Ok(RunCriteria {
        namespaces: api.listed_namespaces(namespace)?,
        workflow,
        backfill,
        state,
        tags: workflows::tags(tag)?,
        owner,
        since: moment("since", since)?,
        until: moment("until", until)?,
        first_date,
        last_date,
    })
}

/// With `task`, the run's other tasks are left out.
pub async fn detail(
    api: &Authorized,
    id: RunId,
    task: Option<&str>,
) -> Result<(RunDetail, Arc<Version>)> {
    let (detail, version) = api.store.runs().detail(id, task).await?.ok_or_else(|| unknown(id))?;
    api.check_found(&version.name.namespace, || unknown(id))?;
    match task {
        // A task that a version has removed still has its row, and its logs.
        Some(_) if !detail.tasks.is_empty() => Ok((detail, version)),
        Some(task) if version.workflow.task(task).is_none() || Item::named(task).is_some() => {
            Err(unknown_task(id, task))
        }
        _ => Ok((detail, version)),
    }
}

pub async fn get_run_summary(api: Reader, Path(id): Path<RunId>) -> Reply<RunSummary> {
    summary(&api, id).await.map(Json)
}

pub async fn summary(api: &Authorized, id: RunId) -> Result<RunSummary> {
    let run = api.store.runs().summary(id).await?.ok_or_else(|| unknown(id))?;
    api.check_found(&WorkflowName::from(&*run.workflow).namespace, || unknown(id))?;
    Ok(run)
}

pub fn unknown_task(id: RunId, task: &str) -> Error {
    Error::not_found(format!("run {id} has no task {task}; `remora status {id}` lists them"))
}

fn unknown(id: RunId) -> Error {
    Error::not_found(format!("there is no run {id}; `remora runs` lists them"))
}
