//! The map of workflows. It takes two statements, however many there are.

use std::collections::HashMap;

use chrono::NaiveDate;
use remora_api_types::{MappedWorkflow, RunsOfDate, WorkflowMap};
use remora_core::schedule::Schedule;
use remora_core::staleness::cascade::CascadeId;
use remora_core::staleness::is_whole_day;
use serde::Deserialize;
use sqlx::types::Json;

use crate::Result;
use crate::subjects::{CascadeStore, StalenessStore, WorkflowStore};

const WORKFLOWS_LIMIT: usize = 20_000;

impl WorkflowStore<'_> {
    pub async fn map(self, namespaces: Option<&[String]>, date: NaiveDate) -> Result<WorkflowMap> {
        #[derive(Deserialize)]
        struct Row {
            id: i64,
            schedule: Option<Schedule>,
            #[serde(flatten)]
            workflow: MappedWorkflow,
        }

        let select = rows!("{mapped_workflows.sql}", limit = WORKFLOWS_LIMIT);
        let rows: Vec<Row> = select.all(&self.pool()).await?;
        let reached = rows.iter().filter(|row| !row.workflow.is_out_of_reach);
        let (workflows, whole_days): (Vec<_>, Vec<_>) =
            reached.map(|row| (row.id, is_whole_day(row.schedule.as_ref(), date))).unzip();
        let select = sql!("select workflow_id, to_json(runs) from ({runs_of_date.sql}) runs");
        let runs: Vec<(i64, Json<RunsOfDate>)> = select.all(&self.pool()).await?;
        let mut runs: HashMap<_, _> = runs.into_iter().map(|(id, Json(runs))| (id, runs)).collect();
        let is_cut_short = rows.len() == WORKFLOWS_LIMIT;
        let with_runs = |row: Row| MappedWorkflow { runs: runs.remove(&row.id), ..row.workflow };
        Ok(WorkflowMap { date, workflows: rows.into_iter().map(with_runs).collect(), is_cut_short })
    }
}

impl StalenessStore<'_> {
    /// The latest dates that have runs which [`list`](Self::list) would give, each with their number.
    pub async fn dates(
        self,
        namespaces: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<(NaiveDate, i64)>> {
        let select = sql!(
            "select r.date, count(*)
             from stale_runs marked join runs r on r.id = marked.run_id join workflows w on w.id = r.workflow_id
             where marked.replaced_by is null and r.parent_run is null and not r.is_extra and r.state not in ('failed', 'cancelled')
                and w.state <> 'archived' and ($namespaces::text[] is null or w.namespace = any($namespaces))
             group by r.date order by r.date desc limit $limit"
        );
        select.all(&self.pool()).await
    }
}

impl CascadeStore<'_> {
    /// The newest of those that began in these namespaces and have not ended.
    pub async fn unfinished(
        self,
        namespaces: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<CascadeId>> {
        let select = scalar!(
            "select c.id from cascades c join workflows w on w.id = c.workflow_id
             where c.ended_at is null and c.is_armed and ($namespaces::text[] is null or w.namespace = any($namespaces))
             order by c.id desc limit $limit"
        );
        select.all(&self.pool()).await
    }
}
