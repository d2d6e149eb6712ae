//! Taking a workflow over from another scheduler.

use remora_core::access::ClosedGates;
use remora_core::upstream::Window;

use super::{recovery, workflows};
use crate::prelude::*;

pub async fn enable_workflow_from(
    api: Runner,
    Path(name): Path<WorkflowName>,
    Body(request): Body<EnableFrom>,
) -> Reply<EnabledFrom> {
    workflows::current_version(&api, &name).await?;
    // This refuses a year that no schedule has.
    remora_core::schedule::parse_time(&request.from.to_rfc3339(), remora_core::zone::Tz::UTC)
        .map_err(|error| Error::invalid(error.message))?;
    recovery::wait_for_replay(&api).await?;
    let enabled = api.store.workflows().enable_from(&name, request, &api.caller.name).await?;
    api.master.look_again();
    Ok(Json(enabled))
}

pub async fn record_runs(
    api: Runner,
    Path(name): Path<WorkflowName>,
    Body(request): Body<RanElsewhere>,
) -> Reply<Planned> {
    let version = workflows::current_version(&api, &name).await?;
    let (workflow, zone) = (&version.workflow, version.workflow.timezone());
    let window = match &request.to {
        Some(to) => Window::between(&request.from, to, zone),
        None => Window::at(&request.from, zone),
    };
    let window = window.map_err(Error::invalid)?;
    if window.slots_of(workflow).is_ok_and(|slots| slots.is_empty()) && request.to.is_none() {
        return Err(Error::invalid(format!("{name} has no tick at {}", request.from)));
    }
    // A recorded run has passed each of its approvals.
    let gates = ClosedGates::of(workflow, &api.caller);
    let allowed = workflow.tasks().try_for_each(|(task, _)| gates.check_review(task));
    allowed.map_err(|reason| api.forbidden(reason))?;
    recovery::wait_for_replay(&api).await?;
    let store = api.store.workflows();
    let recorded = store.record_runs(&version, window, &request, &api.caller.name).await?;
    api.master.look_again();
    Ok(Json(recorded))
}
