//! One workflow's runs and their tasks, as its grid shows them.

use chrono::NaiveDate;
use remora_api_types::RunSummary;
use remora_core::Timestamp;
use remora_core::id::{RunId, WorkflowName};
use remora_core::run::TaskState;
use serde::Deserialize;

use crate::Result;
use crate::subjects::RunStore;

/// What became of a task in one run.
#[derive(Deserialize)]
pub struct Cell {
    pub run: RunId,
    pub task: String,
    pub state: TaskState,
    /// How long all its attempts have taken, or its items, its sub-workflow or its wait.
    pub seconds: Option<f64>,
    /// How many of its attempts have failed or were lost. For a list, those of its items that were tried again.
    pub failures: u32,
}

impl RunStore<'_> {
    /// The runs for the latest times first, whenever they were made.
    pub async fn by_time(
        self,
        workflow: &WorkflowName,
        before: Option<(NaiveDate, Timestamp, RunId)>,
        limit: u32,
    ) -> Result<Vec<RunSummary>> {
        let (date, time, id) = before
            .map_or_else(Default::default, |(date, time, id)| (Some(date), Some(time), Some(id)));
        let select = rows!(
            "select {run_summary.sql} from workflows w, lateral (
                select * from runs
                where workflow_id = w.id and date <= coalesce($date::date, 'infinity')
                    and ($id::bigint is null or (date, scheduled_at, id) < ($date, $time::timestamptz, $id))
                order by date desc, scheduled_at desc, id desc limit $limit
             ) r
             where (w.namespace, w.name) = ($workflow.namespace, $workflow.name)
             order by r.date desc, r.scheduled_at desc, r.id desc"
        );
        select.all(&self.pool()).await
    }

    /// A task that nothing has happened to has no cell.
    pub async fn grid(self, runs: &[RunId], tasks: &[&str]) -> Result<Vec<Cell>> {
        rows!("{grid_cells.sql}").all(&self.pool()).await
    }

    /// The tasks that have failed in any of these runs, without the items of lists.
    pub async fn failed_tasks(self, runs: &[RunId]) -> Result<Vec<String>> {
        let select = scalar!(
            "select distinct name from tasks where run_id = any($runs) and state = 'failed' and name not like '%]'"
        );
        select.all(&self.pool()).await
    }
}
