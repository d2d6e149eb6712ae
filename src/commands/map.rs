//! `remora map`.

use remora_api_types::{MapQuery, MappedWorkflow, WorkflowMap, operations};
use remora_core::{some_of, word};

use crate::failure::Result;
use crate::{cli, show};

pub async fn map(cli::Map { date, common }: cli::Map) -> Result<()> {
    common.send(operations::get_map(&MapQuery { date }), describe).await
}

fn describe(WorkflowMap { date, workflows, is_cut_short }: &WorkflowMap) -> String {
    let row = |MappedWorkflow { workflow, needs, runs, .. }: &MappedWorkflow| {
        let state = runs.as_ref().map_or("no run".to_owned(), |runs| match runs.count() {
            1 => word(&runs.state),
            all => format!("{} of {all} {}", runs.counts[&runs.state], word(&runs.state)),
        });
        let needs = Vec::from_iter(needs.iter().map(|need| &need.workflow));
        [
            workflow.to_string(),
            state,
            show::or_dash(runs.as_ref().map(|runs| runs.run)),
            show::or_dash(runs.as_ref().and_then(|runs| runs.stale_run)),
            show::or_dash((!needs.is_empty()).then(|| some_of(&needs))),
        ]
    };
    let rows = workflows.iter().filter(|it| !it.is_out_of_reach).map(row);
    let table =
        show::table(["WORKFLOW", "STATE", "RUN", "STALE RUN", "NEEDS"], rows, "no workflows");
    let more = if *is_cut_short { "\nthere are more workflows than are shown" } else { "" };
    format!("for {date}\n{table}{more}")
}
