//! Making manual runs, and reading runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use remora_api_types::RunSummary;
use remora_core::attempt::Attempt;
use remora_core::id::{RequestId, RunId};
use remora_core::run::{LogicalTime, NewRuns, RunHead, Source, TaskRun};
use remora_core::text::Text;
use remora_core::variable::Variables;
use remora_core::worker::Offer;
use remora_core::workflow::{Params, Workflow};
use remora_core::{Timestamp, history};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::RunStore;
use crate::versions::VersionId;
use crate::{Result, Version};

/// One snapshot of all that is stored of a run.
#[derive(Deserialize)]
pub struct RunDetail {
    pub summary: RunSummary,
    pub head: RunHead,
    pub tasks: Vec<TaskRun>,
    /// In order of number.
    pub attempts: Vec<Attempt>,
    pub history: Vec<history::Entry>,
    /// What the namespace has now for the variables that the run has recorded.
    pub current_vars: Variables,
    /// The values that its attempts' connections were filled with. A connection that was applied
    /// while the run went on may have named some that the run lacks.
    pub attempts_vars: Variables,
    /// The workers that take work.
    pub workers: Vec<Offer>,
    /// The logs of the attempts that had ended by then are gone.
    pub logs_expired_at: Option<Timestamp>,
    /// Why masters leave it alone.
    pub set_aside: Option<String>,
    #[serde(flatten)]
    version: VersionId,
}

impl RunDetail {
    /// Also those that nothing has happened to.
    pub fn all_tasks(&self, workflow: &Workflow) -> BTreeMap<String, TaskRun> {
        let untouched = workflow.tasks().map(|(name, _)| TaskRun::pending(name));
        untouched.chain(self.tasks.clone()).map(|task| (task.name.clone(), task)).collect()
    }
}

/// A manual run to make.
pub struct NewRun<'a> {
    pub version: &'a Version,
    pub params: Params,
    /// The time that the run stands for, if not now.
    pub scheduled_at: Option<Timestamp>,
    pub request_id: RequestId,
    pub by: &'a str,
}

/// A row of what `insert_runs.sql` takes.
#[derive(Serialize)]
pub(crate) struct RunsToInsert {
    #[serde(flatten)]
    pub version: VersionId,
    #[serde(flatten)]
    pub new: NewRuns,
}

/// Returns the IDs of the runs that it has made.
pub(crate) async fn insert(
    tx: &mut PgConnection,
    version: VersionId,
    new: NewRuns,
) -> Result<Vec<RunId>> {
    let runs = Json(RunsToInsert { version, new });
    scalar!("with wanted as (select $runs::jsonb) {insert_runs.sql}").all(tx).await
}

impl RunStore<'_> {
    /// Makes a queued run, or finds the one that this request has made already. Also says whether it is such a repeat.
    pub async fn trigger(self, run: NewRun<'_>) -> Result<(RunId, bool)> {
        let scheduled_at = match run.scheduled_at {
            Some(time) => time,
            None => scalar!("select date_trunc('second', now())").one(&self.pool()).await?,
        };
        let NewRun { version, params, request_id: request, by, .. } = run;
        let (workflow, is_undated) = (&*version.workflow, run.scheduled_at.is_none());
        let date = scheduled_at.with_timezone(&workflow.timezone()).date_naive();
        let source = Source::Manual { by, request, params, is_undated, workflow };
        let new = NewRuns::new(source, [LogicalTime { scheduled_at, date }]);
        let workflow = version.id.workflow_id;
        let made = scalar!(
            "with wanted as (select jsonb_array_elements($runs)), made as ({insert_runs.sql})
             insert into audit (by, namespace, workflow_id, run_id, message)
             select $by, (select namespace from workflows where id = $workflow), $workflow, id, $message from made
             returning run_id",
            runs = Json([RunsToInsert { version: version.id, new }]),
            message = format!("triggered by {by}, for {date}")
        );
        if let Some(id) = made.first(&self.pool()).await? {
            return Ok((id, false));
        }
        let earlier =
            scalar!("select id from runs where workflow_id = $workflow and request_id = $request");
        Ok((earlier.one(&self.pool()).await?, true))
    }

    /// Types the sub-workflows that a message about a run names, as the reason for a failure does.
    pub async fn type_sub_workflows(self, mut messages: Vec<(RunId, &mut Text)>) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let named = sql!(
            "{named_sub_workflows.sql}",
            runs = Vec::from_iter(messages.iter().map(|(run, _)| *run)),
            messages = Vec::from_iter(messages.iter().map(|(_, message)| message.to_string()))
        );
        let named: Vec<(i64, Vec<RunId>)> = named.all(&self.pool()).await?;
        for (index, ids) in named {
            let (_, message) = &mut messages[index as usize];
            **message = std::mem::take(*message).with_runs(ids);
        }
        Ok(())
    }

    pub async fn summary(self, id: RunId) -> Result<Option<RunSummary>> {
        let select = rows!(
            "select {run_summary.sql} from runs r join workflows w on w.id = r.workflow_id where r.id = $id"
        );
        select.first(&self.pool()).await
    }

    /// With `task`, the run's other tasks and their attempts are left out.
    pub async fn detail(
        self,
        id: RunId,
        task: Option<&str>,
    ) -> Result<Option<(RunDetail, Arc<Version>)>> {
        let select = rows!(
            "select (select to_json(summary) from (select {run_summary.sql}) summary) as summary, {run_detail.sql}"
        );
        let detail: Option<RunDetail> = select.first(&self.pool()).await?;
        let Some(mut detail) = detail else { return Ok(None) };
        let mut db = self.pool().acquire().await?;
        let version = self.store.version_cache.get(&mut db, detail.version).await?;
        for task in &mut detail.tasks {
            detail.head.tally.resets.apply_to(&version.workflow, task);
        }
        Ok(Some((detail, version)))
    }
}
