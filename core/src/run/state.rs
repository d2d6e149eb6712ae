//! What is stored of a run and its tasks.

use std::collections::BTreeSet;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Awaited, FanOut, Former, Mark, Needs, NotYet, Reruns, Resets, RestartWith, Size, Suspension,
    Walk,
};
use crate::Timestamp;
use crate::artifact::Published;
use crate::attempt::Cause;
use crate::id::{BackfillId, Key, RequestId, RunId};
use crate::variable::Variables;
use crate::workflow::{Inputs, Item, Outputs, Params};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunHead {
    pub id: RunId,
    pub version: i32,
    /// Once the run has been amended: each version that it has been on, or is about to be on, beginning
    /// with its first.
    pub versions_used: Vec<i32>,
    /// The tasks that a backfill has chosen. The others are left out.
    pub only_tasks: Option<BTreeSet<String>>,
    pub trigger: Trigger,
    pub backfill: Option<BackfillId>,
    /// A backfill has made the run, directly or through a parent run or an `after`.
    pub is_backfilling: bool,
    pub parent: Option<Parent>,
    /// The tick, or the time that the run stands for.
    pub scheduled_at: Timestamp,
    /// `scheduled_at` as a date in the workflow's time zone.
    pub date: NaiveDate,
    pub params: Params,
    /// The variables that its tasks read; `variables.rs` has the rules.
    #[serde(default)]
    pub vars: Variables,
    pub state: RunState,
    /// Rises with each restart.
    pub generation: u32,
    pub tally: Tally,
    pub suspension: Suspension,
    /// Why the run has failed, or is going to.
    pub reason: Option<String>,
    pub outputs: Outputs,
    /// When the run was created, or last queued again after it had ended.
    pub queued_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// When the workflow's `deadline` and `timeout` fall due. Each is cleared once it has passed.
    pub late_at: Option<Timestamp>,
    pub timeout_at: Option<Timestamp>,
}

impl RunHead {
    /// Whether the run waits for its first start.
    pub(super) fn is_new(&self) -> bool {
        self.state == RunState::Queued && self.started_at.is_none()
    }

    pub fn queued(id: RunId, trigger: Trigger, scheduled_at: Timestamp) -> Self {
        let (date, queued_at) = (scheduled_at.date_naive(), scheduled_at);
        Self { id, version: 1, trigger, scheduled_at, date, queued_at, ..Self::default() }
    }
}

/// Counters and flags that spare an event from reading every task or the history. The items of a
/// `for_each` count only through their task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub ended_tasks: u32,
    /// Failed tasks, not counting those with `allow_failure`.
    pub failed_tasks: u32,
    /// Tasks that are cancelled or `upstream_failed`.
    pub undone_tasks: u32,
    pub size: Size,
    pub has_timed_out: bool,
    /// Only a person may retry the run, and not its parent; see [`TaskRun::is_final`].
    pub is_final: bool,
    /// The run has ended as failed, and not succeeded since.
    pub has_failed: bool,
    /// The latest commands that were executed, newest first, so that a repeat executes nothing.
    #[serde(rename = "repairs")]
    pub requests: Vec<RequestId>,
    /// The run has yielded its place to this one; see [`deadlock`](crate::admission::deadlock).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub yields_to: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_with: Option<RestartWith>,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub reruns: Reruns,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walk: Option<Walk>,
    #[serde(skip_serializing_if = "Resets::is_empty")]
    pub resets: Resets,
    /// The run is being stopped, and had no place among the active runs. A restart must queue for one.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub was_stopped_in_queue: bool,
}

/// The task that a run is the sub-workflow of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub run: RunId,
    pub task: String,
    /// The latest attempt of the parent's task that this run has been told of.
    pub attempt: u32,
    /// How many runs are above this one.
    pub depth: u32,
    /// This run has been told that its parent is paused.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_paused: bool,
    /// The run at the top, unless that is `run` itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RunId>,
}

impl Parent {
    pub fn root(&self) -> RunId {
        self.root.unwrap_or(self.run)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RunTrigger")]
pub enum Trigger {
    Schedule,
    #[default]
    Manual,
    Backfill,
    /// The workflows in its `after` have succeeded.
    After,
    /// A task of another run.
    Workflow,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    #[default]
    Queued,
    Running,
    /// Nothing more starts.
    Paused,
    /// Paused, and tasks are stopping with a savepoint.
    Suspending,
    /// Paused, and every task that could has stopped with a savepoint.
    Suspended,
    Restarting,
    Cancelling,
    Succeeded,
    Failed,
    Cancelled,
}

impl RunState {
    pub fn is_paused(self) -> bool {
        matches!(self, Self::Paused | Self::Suspending | Self::Suspended)
    }

    pub fn is_stopping(self) -> bool {
        matches!(self, Self::Restarting | Self::Cancelling)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

/// A task within one run. Only tasks that something has happened to are stored.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRun {
    pub name: String,
    pub state: TaskState,
    /// When the task entered its state.
    pub since: Option<Timestamp>,
    pub needs: Needs,
    /// The task's next step is due, and waits for a commit with [`Budget`](super::Budget) left.
    pub is_postponed: bool,
    /// How many of its dependents have heard of the task's end, while the rest are postponed.
    pub dependents_told: u32,
    /// The tasks that have this one in their [`Needs::blocked_by`].
    #[serde(rename = "holds")]
    pub blocks: BTreeSet<String>,
    /// The number of the latest attempt. For a task that needs no worker, each wait is an attempt.
    pub attempts: u32,
    pub failures: u32,
    pub losses: u32,
    /// How long a task that needs no worker has waited, or a `for_each` for its items, in the waits that have ended.
    pub waited_ms: i64,
    /// When the task's retry delay, its sleep or the timeout of its wait is over.
    pub wake_at: Option<Timestamp>,
    /// The clock of the task's `alert_after`, from its first start to its end.
    pub overrun: Option<super::overrun::Overrun>,
    /// When the first try of a task with `poll_every` began. Its `timeout` counts from then.
    pub sensing_since: Option<Timestamp>,
    /// Set while the task is between two tries.
    pub not_yet: Option<NotYet>,
    /// Why the task has been told to stop. No retry follows its attempt.
    pub stop: Option<Cause>,
    /// The result that an operator has given the task by hand.
    pub mark: Option<Mark>,
    /// Only a person may retry the task, because a person ended it or a second attempt could do harm.
    pub is_final: bool,
    /// The task's finished work no longer counts, so a retry starts it over.
    pub is_stale: bool,
    /// What a task that needs no worker waits for, or last waited for.
    pub awaits: Option<Awaited>,
    /// The run of the task's sub-workflow.
    pub child: Option<RunId>,
    /// The progress of a `for_each` task, once its items are known.
    #[serde(rename = "fan")]
    pub fan_out: Option<FanOut>,
    /// How many items the task had before an amendment changed its list. The new list keeps the results
    /// of those that have succeeded.
    pub earlier_items: u32,
    /// The task's sub-workflow moves to its latest version as it is retried.
    pub follows_latest: bool,
    /// The task was skipped only because its backfill did not choose it, which holds up no other.
    pub is_left_out: bool,
    pub former: Option<Box<Former>>,
    /// The list element, if this task is an item of a `for_each`.
    pub item: Value,
    /// The task's templates, as they were filled for its latest attempt. `None` if it has none.
    pub inputs: Option<Inputs>,
    /// The numbers of the open attempts that `inputs` is kept for.
    pub inputs_needed_by: BTreeSet<u32>,
    pub outputs: Outputs,
    pub artifacts: Option<Published>,
    /// The location of the newest savepoint, from which every later attempt starts.
    pub savepoint: Option<String>,
    /// What the last attempt has left for the next one to go on from.
    pub checkpoint: Option<String>,
    /// See [`Attempt::spare_key`](crate::attempt::Attempt::spare_key).
    pub spare_key: Option<Key>,
    /// The latest ended attempts whose submit could still reach the engine, newest first.
    pub late_submitters: Vec<Key>,
    /// Why the task did not succeed.
    pub reason: Option<String>,
}

impl TaskRun {
    pub fn pending(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Whether the task has an attempt, a sub-workflow or items that must end before it can.
    pub fn takes_time_to_stop(&self) -> bool {
        let has_others = self.child.is_some() || self.fan_out.is_some();
        self.state.has_attempt() || (self.state == TaskState::Waiting && has_others)
    }

    pub fn item_names(&self) -> impl Iterator<Item = String> {
        Item::names(&self.name, self.fan_out.map_or(0, |fan_out| fan_out.count))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It waits for the tasks that it needs.
    #[default]
    Pending,
    /// It waits for a worker.
    Queued,
    Running,
    /// It needs no worker, and waits for its items, for what it `awaits` or for its next try.
    Waiting,
    /// It runs, and has been asked to stop with a savepoint.
    Suspending,
    /// It waits for its run to be resumed.
    Suspended,
    /// It waits out its retry delay.
    Retrying,
    Succeeded,
    Failed,
    Skipped,
    UpstreamFailed,
    Cancelled,
}

impl TaskState {
    pub fn has_attempt(self) -> bool {
        matches!(self, Self::Running | Self::Suspending)
    }

    /// Whether the task has left `pending`, and has not ended.
    pub fn is_under_way(self) -> bool {
        self != Self::Pending && !self.has_ended()
    }

    pub fn has_ended(self) -> bool {
        use TaskState::{Cancelled, Failed, Skipped, Succeeded, UpstreamFailed};

        matches!(self, Succeeded | Failed | Skipped | UpstreamFailed | Cancelled)
    }
}
