//! `remora workflows`.

use remora_api_types::{WorkflowQuery, WorkflowState, operations};
use remora_core::id::WorkflowName;
use remora_core::word;

use super::import::handover;
use crate::cli::{self, WorkflowAction};
use crate::client::Client;
use crate::failure::Result;
use crate::show::{self, tables};

pub async fn workflows(args: cli::Workflows) -> Result<()> {
    let cli::Workflows { action, archived, tag, owner, common } = args;
    let request = match action {
        Some(WorkflowAction::Enable { workflow, from: Some(from) }) => {
            return handover::enable_from(&workflow, from, common).await;
        }
        Some(WorkflowAction::Record(flags)) => return handover::record(flags, common).await,
        Some(WorkflowAction::TakeOver(flags)) => return handover::take_over(flags, common).await,
        Some(WorkflowAction::HandBack(flags)) => return handover::hand_back(flags, common).await,
        Some(WorkflowAction::Enable { workflow, .. }) => on(&workflow, operations::enable_workflow),
        Some(WorkflowAction::Disable { workflow }) => on(&workflow, operations::disable_workflow),
        Some(WorkflowAction::Delete { workflow }) => on(&workflow, operations::archive_workflow),
        Some(WorkflowAction::Params { workflow }) => {
            return common.list(on(&workflow, operations::list_params), None, tables::PARAMS).await;
        }
        Some(WorkflowAction::Ticks { workflow, limit }) => {
            let request = on(&workflow, operations::list_ticks);
            return common.list(request, Some(limit), tables::TICKS).await;
        }
        Some(WorkflowAction::History { workflow, limit }) => {
            let request = on(&workflow, operations::list_workflow_history);
            return common.list(request, Some(limit), tables::AUDIT).await;
        }
        None => {
            let tag = (!tag.is_empty()).then(|| tag.join(","));
            let query = WorkflowQuery { tag, owner, archived, ..Default::default() };
            return common.list(operations::list_workflows(&query), None, tables::WORKFLOWS).await;
        }
    };
    let changed = Client::to(&common.target)?.send(request).await?;
    if changed.state != WorkflowState::Enabled
        && changed.last_run.as_ref().is_some_and(|run| !run.state.has_ended())
    {
        show::aside("its live runs go on, queued ones too: `remora runs` lists them");
    }
    show::data(common.json, &changed, |workflow| {
        let next = workflow.next_tick.map(|tick| format!(", next tick {}", show::time(tick)));
        let (name, state) = (workflow.full_name(), word(&workflow.state));
        format!("workflow {name} is {state}{}", next.unwrap_or_default())
    });
    Ok(())
}

/// Makes the request for a workflow whose name is given as it is written.
fn on<R>(workflow: &str, operation: fn(&str, &str) -> R) -> R {
    let WorkflowName { namespace, name } = workflow.into();
    operation(&namespace, &name)
}
