//! Lineage, the map of workflows, and the cascades that rebuild stale runs.

use chrono::{Datelike, Utc};
use remora_core::run::{Accepted, Actor, Command, Plan, Refusal, RetryScope, Verb};
use remora_store::CascadeRequest;

use super::commands::{Sender, UnlockedRun, repaired};
use super::workflows;
use crate::prelude::*;

pub async fn get_lineage(api: Reader, Path(name): Path<WorkflowName>) -> Reply<Lineage> {
    workflows::summary(&api, &name).await?;
    Ok(Json(api.store.workflows().lineage(&name, api.reach()).await?))
}

pub async fn get_map(api: Reader, Query(query): Query<MapQuery>) -> Reply<WorkflowMap> {
    let date = query.date.unwrap_or_else(|| Utc::now().date_naive());
    if !(1..=9999).contains(&date.year()) {
        return Err(Error::invalid("the date's year must be from 1 to 9999"));
    }
    api.master.catch_up_on_staleness().await?;
    Ok(Json(api.store.workflows().map(api.reach(), date).await?))
}

pub async fn get_cascade(api: Reader, Path(id): Path<CascadeId>) -> Reply<CascadeSummary> {
    let (namespace, cascade) = summary(&api, id).await?;
    // A team may follow a cascade that rebuilds its runs, whoever began it.
    if cascade.runs.is_empty() {
        api.check_found(&namespace, || unknown(id))?;
    }
    Ok(Json(cascade))
}

/// A cascade that began in a namespace where the caller has its role.
pub async fn own_summary(api: &Authorized, id: CascadeId) -> Result<CascadeSummary> {
    let (namespace, cascade) = summary(api, id).await?;
    if !cascade.runs.is_empty() && !api.caller.reaches(&namespace) {
        return Err(api.forbidden(format!("cascade {id} belongs to another namespace")));
    }
    api.check_found(&namespace, || unknown(id))?;
    Ok(cascade)
}

pub async fn cancel_cascade(api: Runner, Path(id): Path<CascadeId>) -> Reply<CascadeSummary> {
    own_summary(&api, id).await?;
    api.store.cascades().cancel(id, &api.caller.name).await?;
    api.master.look_again();
    match summary(&api, id).await?.1 {
        cascade if cascade.state == CascadeState::Cancelled => Ok(Json(cascade)),
        _ => Err(Error::conflict(format!("cascade {id} has already ended"))),
    }
}

async fn summary(api: &Authorized, id: CascadeId) -> Result<(String, CascadeSummary)> {
    let found = api.store.cascades().summary(id, api.reader().reach()).await?;
    found.ok_or_else(|| unknown(id))
}

fn unknown(id: CascadeId) -> Error {
    Error::not_found(format!("there is no cascade {id}"))
}

/// A retry that also rebuilds what was built on the run. With nothing to retry, it only rebuilds.
pub async fn retry_and_cascade(
    sender: &Sender,
    id: RunId,
    verb: Verb,
    dry_run: bool,
) -> Result<Repaired> {
    let (api, cascades) = (&sender.api, sender.api.store.cascades());
    api.master.catch_up_on_staleness().await?;
    let run = UnlockedRun::read(api, id).await?;
    if let Some(parent) = run.detail.summary.parent {
        return Err(Error::conflict(format!(
            "run {id} is a sub-workflow, which nothing depends on: cascade from run {parent}"
        )));
    }
    let request = CascadeRequest { caller: &api.caller, request_id: sender.request, dry_run };
    let generation = sender.generation.unwrap_or(run.detail.head.generation);
    let command = Command::new(Actor::token(&api.caller.name), generation, verb.clone());
    let answer = run.snapshot().decide(&command);
    let is_plain = verb == Verb::retry(RetryScope::Failed);
    let cascade = match (cascades.earlier(id, sender.request).await?, answer) {
        (Some((cascade, true)), _) => cascade,
        (Some((cascade, false)), _) => return unsent(api, run, Plan::default(), cascade).await,
        (None, Ok(Accepted::Change(plan))) => {
            let cascade = cascades.of_retry(id, Some(plan.reset.clone()), request).await?;
            if dry_run {
                return unsent(api, run, plan, cascade).await;
            }
            cascade
        }
        (None, Err(refusal)) if !is_plain || refusal != Refusal::NoFailedTask => {
            return Err(Error::conflict(refusal.explain(id)));
        }
        (None, _) => {
            let cascade = cascades.of_retry(id, None, request).await?;
            api.master.look_again();
            return unsent(api, run, Plan::default(), cascade).await;
        }
    };
    let sent = sender.send(id, verb).await;
    // After any other error, the retry may still be committed.
    let is_refused = sent.as_ref().is_err_and(|error| error.status.is_client_error());
    cascades.settle_retries(cascade.id.filter(|_| is_refused)).await?;
    api.master.look_again();
    Ok(Repaired { cascade: Some(cascade), ..sent? })
}

/// The reply if the run itself gets no command.
async fn unsent(
    api: &Authorized,
    run: UnlockedRun,
    plan: Plan,
    cascade: CascadePlan,
) -> Result<Repaired> {
    Ok(Repaired { cascade: Some(cascade), ..repaired(api, run.detail.summary, plan).await? })
}
