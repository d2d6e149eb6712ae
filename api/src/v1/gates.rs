//! Keeping an approval that names its approvers from everyone else.

use std::sync::Arc;

use remora_core::access::{ClosedGates, Permission};
use remora_core::run::{Action, Amendment, Marked, Verb};
use remora_store::Version;

use super::commands::UnlockedRun;
use crate::prelude::*;

/// Refuses a command that would decide such an approval, or get past it.
pub async fn check_command(api: &Authorized, run: &RunSummary, verb: &Verb) -> Result<()> {
    let task = match verb {
        Verb::Review { task, .. } | Verb::Mark { task, .. } => task,
        Verb::Retry { amendment, .. } | Verb::Restart(amendment) => {
            return check_corrections(api, run, amendment).await;
        }
        _ => return Ok(()),
    };
    let Some(version) = version(api, run, Some(run.version)).await? else { return Ok(()) };
    let gates = ClosedGates::of(&version.workflow, &api.caller);
    let checked = match verb {
        Verb::Mark { state, .. } if !gates.is_empty() => {
            let tasks = UnlockedRun::read(api, run.id).await?.tasks;
            let state_of = |name: &str| tasks.get(name).map(|task| task.state);
            gates.check_mark(task, state_of).and_then(|()| match state {
                Marked::Skipped => gates.check_skip(task, state_of),
                Marked::Succeeded | Marked::Failed => Ok(()),
            })
        }
        _ => gates.check_review(task),
    };
    checked.map_err(|reason| api.forbidden(reason))
}

/// Other parameters void a run's approvals. This refuses them where the run would not ask again: its
/// backfill has left the approval out, or its version is from before the approval.
async fn check_corrections(
    api: &Authorized,
    run: &RunSummary,
    amendment: &Amendment,
) -> Result<()> {
    if amendment.params.is_empty() {
        return Ok(());
    }
    let number = amendment.version.as_ref().map_or(run.version, |it| it.number);
    let Some(own) = version(api, run, Some(number)).await? else { return Ok(()) };
    let latest = version(api, run, None).await?;
    let gates = ClosedGates::of(&own.workflow, &api.caller);
    let selected = run.only_tasks.iter().flatten().cloned().collect();
    gates.check_selection(&selected).map_err(|reason| api.forbidden(reason))?;
    // An operator could apply the earlier version again anyway.
    match latest.filter(|_| !api.caller.may_in(Permission::Operate, &own.name.namespace)) {
        Some(latest) => {
            let checked = ClosedGates::of(&latest.workflow, &api.caller).check_corrections(&gates);
            checked.map_err(|reason| api.forbidden(reason))
        }
        None => Ok(()),
    }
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
