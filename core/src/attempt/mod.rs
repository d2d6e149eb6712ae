//! One try at a task, and its recovery.
//!
//! An attempt has two halves that fail apart: a [`Process`] on its host, and what that process
//! started on an engine. An [`Event`] only records a fact about one of them (`facts`). What
//! follows is derived from the facts alone: the next step (`steps`), the outcome (`verdict`) and
//! what each worker must do (`orders`). So an event may be repeated or late, and any master can
//! go on from the stored attempt.
//!
//! Facts about the process come from its folder on the host, and hold whoever reports them.
//! Answers from the engine can go stale ("none found"), so each belongs to one epoch.

mod application;
mod checkpoint;
mod facts;
mod orders;
mod outputs;
mod polling;
mod process;
mod savepoint;
mod steps;
#[cfg(test)]
pub(crate) mod tests;
mod upload;
mod verdict;

use std::time::Duration;

pub use application::{Answer, AppEnding, Application, Capabilities, Features, Inquiry, Sweep};
pub use checkpoint::CHECKPOINT_LIMIT_BYTES;
pub use orders::{Orders, ProcessOrder};
pub use polling::{
    POLL_EVERY_OUTPUT, POLL_LIMIT_OUTPUT, Polling, SHORTEST_POLL_PAUSE, TRY_VARIABLE,
};
pub(crate) use process::growing_pause;
pub use process::{
    APP_ID_OUTPUT, ERROR_OUTPUT, Ending, Exit, ExitStatus, IN_DOUBT_OUTPUT, INCOMPLETE_OUTPUT,
    NOT_SUBMITTED_OUTPUT, Process, Trouble, Visit, Visits,
};
pub use savepoint::{SavepointOrder, SavepointReply, SavepointRequest, Signalled};
use serde::{Deserialize, Serialize};
pub use upload::{Sender, Upload, UploadNews};
pub use verdict::{AttemptState, Cause, Outcome};

use crate::history::Kind;
use crate::id::{Incarnation, Key, RequestId, WorkerId};
use crate::worker::{Departure, Holder};
use crate::{Timestamp, workflow};

#[serde_with::apply(
    Option => #[serde(skip_serializing_if = "Option::is_none")],
    bool => #[serde(default, skip_serializing_if = "crate::is_default")],
    Features => #[serde(default, skip_serializing_if = "crate::is_default")],
    Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub key: Key,
    /// The submission key of an earlier attempt that left no application, used in place of `key`.
    pub inherited_key: Option<Key>,
    pub task: String,
    pub number: u32,
    /// The version of the workflow that it began on, and that its orders are made from; see
    /// [`RunHead::version_of`](crate::run::RunHead::version_of).
    pub version: Option<i32>,
    /// Set for the tries of a sensor. A plugin that polls has it from its first "not yet".
    pub polling: Option<Polling>,
    /// Where the process runs.
    pub host: WorkerId,
    pub host_name: String,
    /// The worker that answers for the attempt: its host, or the latest to adopt it.
    pub worker: String,
    /// `None` until the worker has declared the capabilities. Nothing is launched before that.
    pub capabilities: Option<Capabilities>,
    pub features: Features,
    /// The work must not be done twice, and only the host records whether it may have been done.
    pub is_unrepeatable: bool,
    pub process: Process,
    /// The process has been without a worker, so nobody was looking for its application.
    pub was_orphaned: bool,
    /// The length of the process's output, once it has ended.
    pub log_size: Option<u64>,
    pub application: Application,
    pub app_url: Option<String>,
    /// What the engine says of the application while it is live, such as why it cannot start.
    pub app_remark: Option<String>,
    /// Where in the log the application's own output begins, after its submitter's.
    pub app_log_at: Option<u64>,
    /// The declared outputs that the application gave at its end, or why they cannot be had.
    pub app_outputs: Option<Result<workflow::Outputs, String>>,
    /// The savepoint that the attempt starts from.
    pub restores: Option<String>,
    /// The newest savepoint that the attempt has taken.
    pub savepoint: Option<String>,
    pub savepoint_request: Option<SavepointRequest>,
    /// The checkpoint that the attempt starts with, and the one that its process has left. Both are
    /// dropped at its end; see [`Attempt::take_checkpoint`].
    pub resumes_from: Option<String>,
    pub checkpoint: Option<String>,
    /// Why the worker that holds the process cannot make sure that its work has ended.
    pub fence_trouble: Option<Trouble>,
    /// The process was seen running after its application had ended.
    pub process_outlived_app: bool,
    pub sweep: Sweep,
    /// When to stop fencing and sweeping, if not a day after its end.
    pub clean_up_until: Option<Timestamp>,
    /// A sweep may have cancelled the applications of a process that could not be fenced, so an exit that
    /// turns up later proves nothing.
    #[serde(rename = "undercut")]
    pub swept_while_unfenced: bool,
    pub inquiry: Option<Inquiry>,
    /// The worker that asks the engine.
    pub watcher: Option<Holder>,
    /// Rises with each new inquiry and each new watcher.
    pub epoch: u32,
    /// The watcher has gone, and the history does not yet name a successor.
    pub awaits_adoption: bool,
    pub engine_trouble: Option<Trouble>,
    /// The task's `artifacts`, which must be stored before the attempt succeeds.
    pub publishes: Vec<String>,
    /// Set once the process of an attempt that publishes has exited with code 0.
    pub upload: Option<Upload>,
    /// Why the attempt's files cannot be fetched, or its artifacts stored, for now.
    pub storage_trouble: Option<Trouble>,
    pub stop: Option<Cause>,
    pub deadline: Option<Timestamp>,
    pub started_at: Timestamp,
    /// When the inquiry, the watcher or the stop last changed.
    pub since: Timestamp,
    /// Final, except for [`Attempt::redeem`]. After an unconfirmed kill it is set while a fence is still
    /// due.
    pub outcome: Option<Outcome>,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The host says what the plugin can do for this task.
    Declared { capabilities: Capabilities, is_unrepeatable: bool },
    /// The process is over, and wrote this much output.
    ProcessEnded { ending: Ending, log_size: u64 },
    /// The end of what a sensor's try has printed. It comes just before the process's end.
    LastOutput(String),
    /// What the process has left for the task's next attempt. It comes just before the process's end.
    Checkpoint(String),
    /// The holder's own fence has failed, for this reason. It keeps trying.
    FenceTrouble(String),
    /// No try follows this one, which has said "not yet", so its attempt has this outcome.
    TriesEnded(Outcome),
    /// A probe found the process still there.
    ProcessRunning,
    /// A visit has failed, for this reason.
    HostUnreachable(String),
    /// The fence command has switched the host off, and it does not answer.
    HostOff,
    /// The host has a live incarnation again.
    HostBack(Incarnation),
    /// An operator vouches that nothing runs on the host.
    HostDeclaredDead,
    /// This incarnation answers for no process and no inquiry any more.
    HolderGone { incarnation: Incarnation, departure: Departure },
    /// This incarnation is draining.
    HandOver(Incarnation),
    /// Dispatch has chosen a worker to ask the engine.
    WatcherAssigned(Holder),
    /// The engine's answer to the inquiry of this epoch.
    Answered { epoch: u32, answer: Answer },
    /// The attempt is to end early.
    Stop(Cause),
    /// A person asks for a savepoint; with `stop`, as part of a suspension.
    RequestSavepoint { id: RequestId, stop: bool },
    /// What came of the signal for this request.
    ProcessReplied { id: RequestId, reply: SavepointReply },
    /// A master has tried to store the artifacts.
    Upload(UploadNews),
    /// The host's worker cannot move files for this reason, or can again.
    StorageTrouble(Option<String>),
    /// [`Attempt::wake_at`] may have passed.
    Wake,
}

/// The inputs for applying an event, and the history and the visit that it leads to.
pub struct Context<'a> {
    pub task: &'a workflow::Task,
    pub fence_timeout: Duration,
    pub now: Timestamp,
    /// A later attempt of the task is live or to come, and a late submit of this one would run beside it.
    pub is_superseded: bool,
    /// How often the task has failed since it last got all its `retries`.
    pub failures: u32,
    /// A forced mark has ended the task, and nothing waits for this attempt.
    pub is_abandoned: bool,
    /// What is read of the task's outputs. Only an attempt that has lost its process needs to know.
    pub outputs_read: &'a dyn Fn() -> workflow::OutputsRead,
    pub history: Vec<(Kind, String)>,
    pub visit: Option<Visit>,
}

impl<'a> Context<'a> {
    pub fn new(task: &'a workflow::Task, fence_timeout: Duration, now: Timestamp) -> Self {
        Self {
            task,
            fence_timeout,
            now,
            is_superseded: false,
            failures: 0,
            is_abandoned: false,
            outputs_read: &workflow::OutputsRead::default,
            history: Vec::new(),
            visit: None,
        }
    }

    fn tell(&mut self, kind: Kind, message: String) {
        self.history.push((kind, message));
    }
}

/// Where a new attempt is to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub key: Key,
    pub holder: Holder,
    /// The plugin's capabilities, if the worker declared them at registration.
    pub capabilities: Option<Capabilities>,
    /// See [`Offer::capabilities_of_tries`](crate::worker::Offer::capabilities_of_tries).
    pub capabilities_of_try: Option<Capabilities>,
    pub features: Features,
}

impl Attempt {
    pub fn new(task: String, number: u32, placement: Placement, cx: &mut Context) -> Self {
        let Placement { key, holder, capabilities, features, .. } = placement;
        let mut attempt = Self {
            key,
            inherited_key: None,
            task,
            number,
            version: None,
            polling: None,
            host: holder.worker,
            host_name: holder.name.clone(),
            worker: holder.name.clone(),
            capabilities,
            features,
            is_unrepeatable: false,
            process: Process::Held { by: holder.incarnation, reattached: false },
            was_orphaned: false,
            log_size: None,
            application: Application::Unseen,
            app_url: None,
            app_remark: None,
            app_log_at: None,
            app_outputs: None,
            restores: None,
            savepoint: None,
            savepoint_request: None,
            resumes_from: None,
            checkpoint: None,
            fence_trouble: None,
            process_outlived_app: false,
            sweep: Sweep::Owed,
            clean_up_until: None,
            swept_while_unfenced: false,
            inquiry: None,
            watcher: Some(holder),
            epoch: 0,
            awaits_adoption: false,
            engine_trouble: None,
            publishes: cx.task.artifacts.clone(),
            upload: None,
            storage_trouble: None,
            stop: None,
            deadline: cx.task.timeout.map(|timeout| cx.now + timeout),
            started_at: cx.now,
            since: cx.now,
            outcome: None,
            ended_at: None,
        };
        attempt.advance(cx);
        attempt
    }

    pub fn apply(&mut self, event: Event, cx: &mut Context) {
        self.process.extend_by_outage(cx.now);
        self.excuse_outage_in_upload(cx.now);
        self.record(event, cx);
        self.advance(cx);
    }

    /// Turns a loss into a success, if the process that was given up on has now shown exit code 0.
    /// For an attempt with no successor yet. Returns whether it did.
    pub fn redeem(&mut self, task: &workflow::Task) -> bool {
        // If the task starts applications, a sweep may have cut its work short.
        let is_redeemed = self.outcome == Some(Outcome::Lost)
            && !self.one_app_id_per_task()
            && task.connection.is_none()
            && self.verdict(task) == Some(Outcome::Succeeded);
        if is_redeemed {
            self.outcome = Some(Outcome::Succeeded);
        }
        is_redeemed
    }

    /// Whether anything is left to do for the attempt. Clean-up can go on after the outcome.
    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
            || !self.process.has_ended()
            || self.inquiry.is_some()
            || matches!(self.sweep, Sweep::Again { .. })
    }

    /// Whether a request of this ended attempt could still reach the engine, and would be accepted.
    pub fn may_submit_late(&self, task: &workflow::Task) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| self.may_have_left_applications(outcome, task))
            && self.application != Application::Untraceable
            && self.process != Process::Ended(Ending::NeverStarted)
            && self.spare_key().is_none()
    }

    /// The key that the attempt's applications carry.
    pub fn submission_key(&self) -> Key {
        self.inherited_key.unwrap_or(self.key)
    }

    /// The key for the next attempt to submit with, so that the engine refuses one of the two submits if
    /// this one's still arrives. Only a closed attempt passes it on: until then its clean-up cancels
    /// every application with that key, the next attempt's too.
    pub fn spare_key(&self) -> Option<Key> {
        // An attempt that submitted nothing has made no search, so it passes on only an inherited key.
        let is_unused = self.application == Application::Absent
            || (self.inherited_key.is_some() && self.submitted_nothing());
        let is_spare = is_unused && !self.is_open();
        (is_spare && self.features.refuses_duplicates).then(|| self.submission_key())
    }

    pub fn one_app_id_per_task(&self) -> bool {
        self.capabilities.is_some_and(Capabilities::one_app_id_per_task)
    }
}
