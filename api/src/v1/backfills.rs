//! Making, following and cancelling backfills.

use remora_core::access::ClosedGates;
use remora_core::upstream::Window;
use remora_store::NewBackfill;

use super::idempotency::IdempotentId;
use super::workflows;
use crate::prelude::*;

pub async fn backfill(
    api: Runner,
    Path(name): Path<WorkflowName>,
    IdempotentId(request_id): IdempotentId,
    Body(request): Body<Backfill>,
) -> Reply<Planned> {
    let Backfill { from, to, max_active, rerun, only, downstream, params, dry_run, cascade } =
        request;
    let version = workflows::current_version(&api, &name).await?;
    Window::between(&from.to_string(), &to.to_string(), version.workflow.timezone())
        .map_err(Error::invalid)?;
    let max_active = max_active.unwrap_or(1);
    if !(1..=MAX_ACTIVE_LIMIT).contains(&max_active) {
        return Err(Error::invalid(format!("max_active must be from 1 to {MAX_ACTIVE_LIMIT}")));
    }
    if downstream && only.is_empty() {
        return Err(Error::invalid("`downstream` needs the tasks to begin with, in `only`"));
    }
    let only = version.workflow.select(&only, downstream).map_err(Error::invalid)?;
    let gates = ClosedGates::of(&version.workflow, &api.caller);
    gates.check_selection(&only).map_err(|reason| api.forbidden(reason))?;
    // A run of every task is a whole run, however they were chosen.
    let is_some = (1..version.workflow.tasks().len()).contains(&only.len());
    super::recovery::wait_for_replay(&api).await?;
    if cascade {
        api.master.catch_up_on_staleness().await?;
    }
    let backfill = NewBackfill {
        version: &version,
        from,
        to,
        max_active,
        rerun,
        only: is_some.then_some(only),
        params: version.workflow.params_with(params).map_err(Error::invalid)?,
        dry_run,
        request_id,
        by: &api.caller.name,
        cascade: cascade.then_some(&api.caller),
    };
    let planned = api.store.backfills().create(backfill).await?;
    api.master.look_again();
    Ok(Json(planned))
}

pub async fn list_backfills(api: Reader, page: Paged) -> Listing<BackfillSummary> {
    let paging = Paging::of(page)?;
    let backfills = api.store.backfills().list(api.reach(), paging.key, paging.wanted()).await?;
    Ok(paging.page(backfills, |backfill| backfill.id))
}

pub async fn get_backfill(api: Reader, Path(id): Path<BackfillId>) -> Reply<BackfillSummary> {
    summary(&api, id).await.map(Json)
}

pub async fn cancel_backfill(api: Runner, Path(id): Path<BackfillId>) -> Reply<BackfillSummary> {
    summary(&api, id).await?;
    api.store.backfills().cancel(id, &api.caller.name).await?;
    api.master.look_again();
    match summary(&api, id).await? {
        BackfillSummary { cancelled_by: None, .. } => {
            Err(Error::conflict(format!("backfill {id} has already ended")))
        }
        backfill => Ok(Json(backfill)),
    }
}

pub async fn summary(api: &Authorized, id: BackfillId) -> Result<BackfillSummary> {
    let unknown =
        || Error::not_found(format!("there is no backfill {id}; `remora backfills` lists them"));
    let backfill = api.store.backfills().summary(id).await?.ok_or_else(unknown)?;
    api.check_found(&backfill.workflow.namespace, unknown)?;
    Ok(backfill)
}
