//! Keeping an approval that names its approvers from everyone else.

use std::sync::Arc;

use remora_core::access::ClosedGates;
use remora_core::run::{Action, Verb};
use remora_store::Version;

use super::commands::UnlockedRun;
use crate::prelude::*;

/// Refuses a command that would decide such an approval, or get past it.
pub async fn check_command(api: &Authorized, run: &RunSummary, verb: &Verb) -> Result<()> {
    let (Verb::Review { task, .. } | Verb::Mark { task, .. }) = verb else { return Ok(()) };
    let Some(version) = version(api, run, Some(run.version)).await? else { return Ok(()) };
    let gates = ClosedGates::of(&version.workflow, &api.caller);
    let checked = match verb {
        Verb::Mark { .. } if !gates.is_empty() => {
            let tasks = UnlockedRun::read(api, run.id).await?.tasks;
            gates.check_mark(task, |name| tasks.get(name).map(|task| task.state))
        }
        _ => gates.check_review(task),
    };
    checked.map_err(|reason| api.forbidden(reason))
}

/// Refuses to move a run to a version that may lack such an approval: any but its own and the latest.
pub async fn check_move(api: &Authorized, run: &RunSummary, to: &Version) -> Result<()> {
    let latest = version(api, run, None).await?;
    if to.number() == run.version || latest.as_ref().is_some_and(|it| it.number() == to.number()) {
        return Ok(());
    }
    for guarded in latest.into_iter().chain(version(api, run, Some(run.version)).await?) {
        let gates = ClosedGates::of(&guarded.workflow, &api.caller);
        gates.check_move_back(&api.caller, &to.name.namespace).map_err(|it| api.forbidden(it))?;
    }
    Ok(())
}

async fn version(api: &Api, run: &RunSummary, number: Option<i32>) -> Result<Option<Arc<Version>>> {
    Ok(api.store.versions().get(&run.workflow.as_str().into(), number).await?)
}

/// The buttons of a task, without those that [`check_command`] would refuse.
pub fn task_actions(api: &Authorized, run: &UnlockedRun, task: &str) -> Vec<Action> {
    let gates = ClosedGates::of(&run.version.workflow, &api.caller);
    let mut actions = run.snapshot().allowed_actions(Some(task));
    actions.retain(|action| match action {
        Action::Approve | Action::Reject => gates.check_review(task).is_ok(),
        Action::Mark => gates.check_mark(task, |it| run.tasks.get(it).map(|it| it.state)).is_ok(),
        _ => true,
    });
    actions
}
