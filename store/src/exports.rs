//! The spans and the lineage events that wait to be sent.
//!
//! A batch adds them in the statement that writes its runs. One master at a time claims a sink and
//! sends its oldest rows, which keeps a run's start before its end.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::NaiveDate;
use remora_core::id::{RunId, WorkflowName};
use remora_core::run::{Milestone, Parent, Trigger};
use remora_core::workflow::{Control, Item, LinkKind};
use remora_core::{Timestamp, word};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::locked_run::LockedRun;
use crate::subjects::ExportStore;
use crate::{Result, random};

/// How many may wait for each sink. Beyond that, the oldest are dropped.
pub const EXPORTS_LIMIT: u32 = 100_000;
const TRIMMED_AT_ONCE: u32 = 50_000;
const UPSTREAM_LIMIT: usize = 100;
const DESCRIPTION_LIMIT_CHARS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sink {
    Traces,
    Lineage,
}

/// A milestone with all that is told about it, so that it outlasts its run.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Export {
    pub workflow: WorkflowName,
    pub version: i32,
    pub run: RunId,
    pub trigger: Trigger,
    pub scheduled_at: Timestamp,
    pub date: NaiveDate,
    pub parent: Option<Parent>,
    /// Filled in when it is claimed.
    pub parent_workflow: Option<WorkflowName>,
    pub owner: Option<String>,
    pub tags: Vec<String>,
    /// For lineage: a workflow's description.
    pub description: Option<String>,
    /// For lineage: the tasks that the task needs.
    pub needed_tasks: Vec<String>,
    /// For lineage: the workflows that the run or the task waits for.
    pub needed_workflows: BTreeSet<WorkflowName>,
    pub milestone: Milestone,
}

#[derive(Serialize)]
pub(crate) struct ExportRow {
    sink: Sink,
    export: Export,
}

impl LockedRun {
    pub(crate) fn export_rows(&self, sinks: &[Sink]) -> Vec<ExportRow> {
        let milestones = self.unwritten.iter().flat_map(|unwritten| &unwritten.milestones);
        let pairs = milestones.flat_map(|it| sinks.iter().map(move |&sink| (sink, it)));
        // A span is sent whole, at its end.
        let wanted = pairs.filter(|(sink, it)| *sink == Sink::Lineage || it.end.is_some());
        wanted.map(|(sink, it)| ExportRow { sink, export: self.export(sink, it) }).collect()
    }

    fn export(&self, sink: Sink, milestone: &Milestone) -> Export {
        let (head, workflow) = (self.run.head(), self.run.workflow());
        let mut export = Export {
            workflow: self.version.name.clone(),
            version: head.version,
            run: head.id,
            trigger: head.trigger,
            scheduled_at: head.scheduled_at,
            date: head.date,
            parent: head.parent.clone(),
            parent_workflow: None,
            owner: workflow.owner.clone(),
            tags: workflow.tags.clone(),
            description: None,
            needed_tasks: Vec::new(),
            needed_workflows: BTreeSet::new(),
            milestone: milestone.clone(),
        };
        let named = |name: &str| WorkflowName::within(&self.version.name.namespace, name);
        match (sink, &milestone.attempt) {
            (Sink::Traces, _) => {}
            (Sink::Lineage, None) => {
                let shorten = |it: &String| it.chars().take(DESCRIPTION_LIMIT_CHARS).collect();
                export.description = workflow.description.as_ref().map(shorten);
                let links = workflow.links().filter(|link| link.kind != LinkKind::Workflow);
                export.needed_workflows.extend(links.take(UPSTREAM_LIMIT).map(|it| named(it.name)));
            }
            (Sink::Lineage, Some(attempt)) => {
                let task = workflow.task(Item::task_of(&attempt.task));
                let needs = task.iter().flat_map(|task| &task.needs);
                export.needed_tasks.extend(needs.take(UPSTREAM_LIMIT).cloned());
                let control = task.and_then(|task| task.control.as_deref());
                if let Some(Control::WaitFor { workflow, .. }) = control {
                    export.needed_workflows.insert(named(workflow));
                }
            }
        }
        export
    }
}

/// The oldest exports of a sink, which no other master sends for now.
pub struct ExportBatch {
    sink: Sink,
    claim: i64,
    ids: Vec<i64>,
    /// How many tries in a row have failed with `error`.
    pub failures: u32,
    pub error: Option<String>,
    pub exports: Vec<Export>,
}

/// What has come of a batch.
#[derive(Default)]
pub struct ExportProgress {
    /// How many of its first exports have been delivered or dropped.
    pub done: usize,
    pub drop_reason: Option<String>,
    /// Why the rest was not sent, and how long to pause.
    pub failure: Option<(String, Duration)>,
}

#[derive(Deserialize)]
pub struct SinkStatus {
    pub waiting: u64,
    pub error: Option<String>,
    /// Why some were dropped within the last day.
    pub drop_reason: Option<String>,
}

impl ExportStore<'_> {
    pub async fn salt(self) -> Result<String> {
        scalar!("select salt from export_salt").one(&self.pool()).await
    }

    /// `None` if nothing waits, or if the sink is claimed or pauses.
    pub async fn claim(
        self,
        sink: Sink,
        limit: u32,
        lease: Duration,
    ) -> Result<Option<ExportBatch>> {
        #[derive(Deserialize)]
        struct Row {
            id: i64,
            failures: u32,
            error: Option<String>,
            export: Export,
            parent_workflow: Option<WorkflowName>,
        }

        let claim = i64::from_ne_bytes(random());
        let select = scalar!("{claim_exports.sql}", sink = word(&sink));
        let rows: Vec<Json<Row>> = select.all(&self.pool()).await?;
        let Some(Json(first)) = rows.first() else { return Ok(None) };
        let (failures, error) = (first.failures, first.error.clone());
        let split = |Json(Row { id, export, parent_workflow, .. })| {
            (id, Export { parent_workflow, ..export })
        };
        let (ids, exports) = rows.into_iter().map(split).unzip();
        Ok(Some(ExportBatch { sink, claim, ids, failures, error, exports }))
    }

    /// Deletes what is done, and gives up the claim.
    pub async fn finish(self, batch: &ExportBatch, progress: &ExportProgress) -> Result<()> {
        let (error, pause) = progress.failure.clone().unzip();
        let finish = sql!(
            "with done as (delete from exports where sink = $sink and id = any($done))
             update export_sinks set claim = null, busy_until = now() + $pause, error = $error,
                failures = case when $error::text is null then 0
                    when cardinality($done) > 0 or error is distinct from $error then 1 else failures + 1 end,
                dropped_at = case when $progress.drop_reason::text is null then dropped_at else now() end,
                drop_reason = coalesce($progress.drop_reason, drop_reason)
             where sink = $sink and claim = $batch.claim",
            sink = word(&batch.sink),
            done = batch.ids[..progress.done].to_vec(),
            pause = pause.unwrap_or_default()
        );
        finish.execute(&self.pool()).await
    }

    /// Drops the oldest of those that exceed the limit, and returns their number.
    pub async fn trim(self, sink: Sink) -> Result<i64> {
        let trim = scalar!(
            "with dropped as (
                delete from exports where sink = $sink and id = any(array(
                    select id from exports where sink = $sink
                        and id <= (select id from exports where sink = $sink order by id desc offset $EXPORTS_LIMIT limit 1)
                    order by id limit $TRIMMED_AT_ONCE for update skip locked
                )) returning id
             ), noted as (
                update export_sinks set dropped_at = now(), drop_reason = $reason
                where sink = $sink and exists (select from dropped)
             )
             select count(*) from dropped",
            sink = word(&sink),
            reason = format!("more than {EXPORTS_LIMIT} were waiting")
        );
        trim.one(&self.pool()).await
    }

    pub async fn status(self, sink: Sink) -> Result<SinkStatus> {
        let select = rows!(
            "select (select count(*) from exports where sink = $sink) as waiting, error,
                case when dropped_at > now() - interval '1 day' then drop_reason end as drop_reason
             from export_sinks where sink = $sink",
            sink = word(&sink)
        );
        select.one(&self.pool()).await
    }
}
