//! Runs, with their tasks, history and logs, and the backfills that make runs.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use remora_core::attempt::AttemptState;
use remora_core::backfill::{Plan, Rerun};
use remora_core::id::{BackfillId, QualifiedName, RunId};
use remora_core::run::{self, RunState, TaskState};
use remora_core::text::Text;
use remora_core::variable::Variables;
use remora_core::waiting::Waiting;
use remora_core::workflow::{Outputs, Params};
use remora_core::{Timestamp, history};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CascadeId, CascadePlan, MAX_ACTIVE_LIMIT};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    pub params: Params,
    /// A date or a time, in the workflow's time zone.
    pub date: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunSummary {
    pub id: RunId,
    pub workflow: String,
    pub version: i32,
    /// The workflow's latest version, if the run is on an earlier one.
    pub newer_version: Option<i32>,
    pub state: RunState,
    pub generation: u32,
    pub trigger: run::Trigger,
    pub triggered_by: Option<String>,
    pub scheduled_at: Timestamp,
    pub date: NaiveDate,
    #[serde(deserialize_with = "with_secrets_hidden")]
    pub params: Params,
    /// The values of the variables that its tasks and their connections read.
    #[serde(default)]
    pub vars: Variables,
    pub backfill: Option<BackfillId>,
    /// The tasks that its backfill has chosen, if not all. Such a run does not stand for its date.
    pub only_tasks: Option<Vec<String>>,
    /// The run that it is a sub-workflow of.
    pub parent: Option<RunId>,
    /// Why it has failed, is going to, or has been set aside.
    pub reason: Option<Text>,
    /// Something that it was built on has been run again since.
    #[serde(default)]
    pub stale: bool,
    pub stale_reason: Option<Text>,
    #[serde(deserialize_with = "with_secrets_hidden")]
    pub outputs: Outputs,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    #[serde(default)]
    pub reruns: run::Reruns,
}

/// A summary is for people, and what a run has from outputs may have sealed secrets in it.
fn with_secrets_hidden<'de, D: serde::Deserializer<'de>, T: serde::de::DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    let mut value = serde_json::Value::deserialize(deserializer)?;
    remora_core::secret::sealed::hide_in(&mut value);
    T::deserialize(value).map_err(serde::de::Error::custom)
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {
    #[serde(flatten)]
    pub run: RunSummary,
    pub tasks: Vec<TaskStatus>,
    /// The tasks that an earlier version of the run had, as they ended.
    #[serde(default)]
    pub removed_tasks: Vec<TaskStatus>,
    pub events: Vec<HistoryEntry>,
    /// Those of `vars` for which its namespace now has another value, or with null none.
    #[serde(default)]
    pub changed_vars: BTreeMap<String, Option<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskStatus {
    pub name: String,
    pub state: TaskState,
    /// When it entered this state.
    pub since: Option<Timestamp>,
    pub reason: Option<String>,
    pub waiting_for: Option<Waiting>,
    /// Where a person is awaited in its sub-workflow, at any depth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_up_by: Option<HeldUpBy>,
    pub outputs: Outputs,
    /// What it has published, and later tasks get.
    pub artifacts: Option<crate::ArtifactTotals>,
    /// Its element, if it is an item of a `for_each`.
    pub item: serde_json::Value,
    /// The run of its sub-workflow.
    pub run: Option<RunId>,
    /// The location of its newest savepoint.
    pub savepoint: Option<String>,
    pub attempts: Vec<AttemptStatus>,
    /// For a list, a sub-workflow or another task that needs no worker: the length of its waits that have ended.
    #[serde(default)]
    pub waited_ms: i64,
}

impl TaskStatus {
    /// How long all its attempts have taken, or its waits. `None` if it has had neither.
    pub fn time_run(&self, now: Timestamp) -> Option<chrono::TimeDelta> {
        let attempts = self.attempts.iter().map(|it| it.ended_at.unwrap_or(now) - it.started_at);
        let is_waiting = self.state == TaskState::Waiting && self.attempts.is_empty();
        let waiting = self.since.filter(|_| is_waiting).map(|since| now - since);
        let waited = (self.waited_ms > 0).then(|| chrono::TimeDelta::milliseconds(self.waited_ms));
        attempts.chain(waiting).chain(waited).reduce(|sum, time| sum + time)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HeldUpBy {
    pub run: RunId,
    /// The task that asks for an approval. With none, somebody has paused the run.
    pub task: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AttemptStatus {
    pub number: u32,
    /// The version of the workflow that it ran.
    #[serde(default)]
    pub version: i32,
    pub state: AttemptState,
    /// The worker that answers for it: its host, or the latest to adopt it.
    pub worker: String,
    /// The worker that it was started on.
    pub host: String,
    pub submission_key: String,
    pub app_id: Option<String>,
    pub app_url: Option<String>,
    /// What the engine says of the application while it is live.
    pub app_remark: Option<String>,
    pub exit_code: Option<i32>,
    /// How many tries a sensor has begun in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<u32>,
    /// The last line of the latest try that has said "not yet".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_line: Option<String>,
    pub reason: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub task: Option<String>,
    pub kind: history::Kind,
    pub message: Text,
    /// The name of the token that asked for it.
    pub by: Option<String>,
}

impl From<history::Entry> for HistoryEntry {
    fn from(history::Entry { at, task, kind, message, by }: history::Entry) -> Self {
        Self { at, task, kind, message, by }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// By default the latest.
    pub attempt: Option<u32>,
    pub from: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct LogPosition {
    /// The attempt that was read. 0 if the task has had none.
    pub attempt: u32,
    pub latest_attempt: u32,
    /// The `from` of the next page.
    pub next: u64,
    /// What `next` will be once all that is stored now has been read.
    #[serde(default)]
    pub stored_until: u64,
    pub attempt_ended: bool,
    pub task_ended: bool,
    /// Nothing follows this page.
    pub complete: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    /// Whole days in the workflow's time zone, both included.
    pub from: NaiveDate,
    pub to: NaiveDate,
    /// By default 1.
    #[schemars(range(min = 1, max = MAX_ACTIVE_LIMIT))]
    pub max_active: Option<u32>,
    #[serde(default)]
    pub rerun: Rerun,
    /// Also rebuild the runs that were built on these days, at any depth.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cascade: bool,
    /// Run only these tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// With `only`, also run all tasks after those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub downstream: bool,
    #[serde(default)]
    pub params: Params,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PlannedBackfill")]
pub struct Planned {
    /// `None` after a dry run, or if there is nothing to run.
    pub id: Option<BackfillId>,
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cascade: Option<CascadePlan>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct BackfillSummary {
    pub id: BackfillId,
    pub workflow: QualifiedName,
    pub from: NaiveDate,
    pub to: NaiveDate,
    pub max_active: u32,
    pub created_by: String,
    pub created_at: Timestamp,
    pub cancelled_by: Option<String>,
    /// The cascade that rebuilds what was built on its ticks.
    pub cascade: Option<CascadeId>,
    /// The tasks that it runs, if not all.
    pub only_tasks: Option<Vec<String>>,
    /// How many of its runs are in each state.
    pub runs: BTreeMap<RunState, u32>,
}

impl BackfillSummary {
    /// How many of its runs have ended, and how many it has.
    pub fn progress(&self) -> (u32, u32) {
        let ended = self.runs.iter().filter(|(state, _)| state.has_ended()).map(|(_, count)| count);
        (ended.sum(), self.runs.values().sum())
    }

    pub fn succeeded(&self) -> u32 {
        self.runs.get(&RunState::Succeeded).copied().unwrap_or(0)
    }
}

impl RunSummary {
    /// How long it has run, without the time between an end and a repair. `None` if it has not started.
    pub fn time_run(&self, now: Timestamp) -> Option<chrono::TimeDelta> {
        self.reruns.time_run(self.started_at, self.ended_at.unwrap_or(now))
    }

    /// The generation that a command is for. Whoever sees a restart under way means the run that comes of it.
    pub fn coming_generation(&self) -> u32 {
        self.generation + u32::from(self.state == RunState::Restarting)
    }
}
