//! The tasks that need no worker: each begins a wait, and an event or a time ends it.
//!
//! A sub-workflow is a run of its own, and the two runs speak only through events that follow from
//! their rows. Each carries the attempt of the parent's task, so that a late one changes nothing.

use serde::{Deserialize, Serialize};

use super::size::entry_bytes;
use super::{Amendment, Parent, RetryScope, Run, RunState, Size, TaskRun, TaskState, Verb};
use crate::attempt::Cause;
use crate::history::Kind;
use crate::id::RunId;
use crate::upstream::Window;
use crate::workflow::{Control, Outputs, Params};
use crate::{Timestamp, text};

/// `remora apply` refuses cycles of sub-workflows. This stops one that different versions form together.
const DEPTH_LIMIT: u32 = 16;
/// What starting a sub-workflow takes of the budget, in rows. It costs a few round trips.
const ROWS_PER_CALL: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// A sub-workflow's run, with these parameters.
    Run { params: Params },
    /// The runs of another workflow that a `wait_for` names.
    Upstream(Window),
    /// The end of a `sleep`.
    Time(Timestamp),
    /// A person's approval, with the question to ask.
    Approval(Option<String>),
}

impl Awaited {
    /// The `awaits` column, by which queries find the tasks with this kind of wait.
    pub fn stored_kind(&self) -> Option<&'static str> {
        match self {
            Self::Run { .. } => Some("run"),
            Self::Upstream(_) => Some("upstream"),
            Self::Approval(_) => Some("approval"),
            Self::Time(_) => None,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Run { params } => entry_bytes(params.iter()),
            Self::Approval(Some(question)) => question.len(),
            Self::Approval(None) | Self::Upstream(_) | Self::Time(_) => 0,
        }
    }
}

/// A request to create the run of a sub-workflow.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub parent: Parent,
    pub params: Params,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ControlEvent {
    /// The run that a [`Call`] has created, or why it created none.
    ChildCreated(Result<RunId, String>),
    /// The sub-workflow's run has ended.
    ChildEnded { state: RunState, reason: Option<String>, outputs: Outputs, is_final: bool },
    /// The runs that a `wait_for` names have succeeded.
    UpstreamSucceeded,
    /// No run could ever end the `wait_for`, for this reason.
    UpstreamImpossible(String),
}

impl Run {
    pub(super) fn begin_wait(&mut self, name: &str) {
        if self.head.state != RunState::Running {
            return;
        }
        if self.budget.is_spent() {
            return self.postpone(name);
        }
        self.budget.charge(1, 0);
        let now = self.now;
        let waiting = match self.render(name, |task, context| task.awaited(context, now)) {
            Ok(Some(awaited)) => self.wait_for(name, awaited),
            Ok(None) => return self.end(name, TaskState::Succeeded, None),
            Err(reason) => Err(reason),
        };
        waiting.unwrap_or_else(|reason| self.fail(name, reason));
    }

    fn wait_for(&mut self, name: &str, awaited: Awaited) -> Result<(), String> {
        let is_call = matches!(awaited, Awaited::Run { .. });
        if is_call && self.depth() >= DEPTH_LIMIT {
            return Err(format!("sub-workflows nest at most {DEPTH_LIMIT} deep"));
        }
        self.budget.charge(if is_call { ROWS_PER_CALL } else { 0 }, awaited.bytes());
        let bytes_before = self.tasks[name].awaits.as_ref().map_or(0, Awaited::bytes);
        if awaited.bytes() > bytes_before {
            self.check_size(Size { items: 0, bytes: awaited.bytes() - bytes_before })?;
        }
        let timeout_at = self.definition(name).timeout.map(|timeout| self.now + timeout);
        self.enter(name, TaskState::Waiting);
        let task = self.task_mut(name);
        task.attempts += 1;
        task.wake_at = if let Awaited::Time(until) = awaited { Some(until) } else { timeout_at };
        // With the same parameters, keep the sub-workflow's run, so that no finished work is done again.
        task.child.take_if(|_| task.awaits.as_ref() != Some(&awaited));
        task.awaits = Some(awaited);
        self.note_wait(name, None);
        Ok(())
    }

    /// To call before a waiting task enters the state `next`. A sensor's time is in its attempt.
    pub(super) fn leave_wait(&mut self, name: &str, next: TaskState) {
        let TaskRun { fan_out, since, .. } = self.tasks[name];
        if fan_out.is_none() {
            if self.definition(name).control.is_none() {
                return;
            }
            self.note_wait(name, Some(next));
        }
        let waited = self.now - since.unwrap_or(self.now).min(self.now);
        self.task_mut(name).waited_ms += waited.num_milliseconds();
    }

    fn depth(&self) -> u32 {
        self.head.parent.as_ref().map_or(0, |parent| parent.depth)
    }

    /// The sub-workflow run that a waiting task still needs to have created.
    pub(super) fn call_of(&self, name: &str) -> Option<Call> {
        let task = Some(&self.tasks[name])
            .filter(|it| it.state == TaskState::Waiting && it.child.is_none())?;
        let Some(Awaited::Run { params }) = &task.awaits else { return None };
        let (run, attempt, depth) = (self.head.id, task.attempts, self.depth() + 1);
        let root = self.head.parent.as_ref().map(Parent::root);
        let parent = Parent { run, task: name.to_owned(), attempt, depth, is_paused: false, root };
        Some(Call { parent, params: params.clone() })
    }

    pub(super) fn control(&mut self, name: &str, attempt: u32, event: ControlEvent) {
        // A sub-workflow that has just been made must be on record, to be stopped in its turn.
        if !matches!(event, ControlEvent::ChildCreated(_)) {
            self.catch_up(name);
        }
        if !self.is_in(name, TaskState::Waiting) || self.tasks[name].attempts != attempt {
            return;
        }
        match event {
            ControlEvent::ChildCreated(Ok(child)) => {
                self.task_mut(name).child = Some(child);
                let control = self.definition(name).control.as_deref();
                let Some(Control::Workflow { name: workflow, .. }) = control else {
                    unreachable!("only a sub-workflow is called")
                };
                let message = text!("started ", text::run(child), format!(" of {workflow}"));
                self.record(Some(name), Kind::SubWorkflow, message);
            }
            ControlEvent::ChildCreated(Err(reason)) | ControlEvent::UpstreamImpossible(reason) => {
                self.fail(name, reason);
            }
            ControlEvent::ChildEnded { .. } if self.relatives.revived_calls.contains(name) => {}
            ControlEvent::ChildEnded { state, reason, outputs, is_final } => {
                let task = self.task_mut(name);
                (task.outputs, task.is_final, task.follows_latest) = (outputs, is_final, false);
                self.child_ended(name, state, reason);
            }
            ControlEvent::UpstreamSucceeded => self.end(name, TaskState::Succeeded, None),
        }
    }

    fn child_ended(&mut self, name: &str, state: RunState, reason: Option<String>) {
        let child = self.tasks[name].child.expect("a run returns to the task that called it");
        let failure = format!("run {child} failed: {}", reason.unwrap_or_default());
        let TaskRun { stop, is_final, .. } = self.tasks[name];
        match (state, stop) {
            (RunState::Succeeded, _) => self.end(name, TaskState::Succeeded, None),
            (RunState::Failed, Some(Cause::Cancel)) => self.fail(name, failure),
            (RunState::Failed, _) if is_final => self.fail(name, failure),
            (RunState::Failed, _) => self.retry_or_fail(name, failure),
            (_, Some(Cause::Cancel)) => self.end(name, TaskState::Cancelled, None),
            (_, Some(Cause::Timeout)) if is_final => self.fail(name, self.timed_out(name)),
            (_, Some(Cause::Timeout)) => self.retry_or_fail(name, self.timed_out(name)),
            (_, None) => self.fail_permanently(name, format!("run {child} was cancelled")),
        }
    }

    pub(super) fn wait_is_over(&mut self, name: &str) {
        match self.tasks[name].awaits {
            Some(Awaited::Time(_)) => self.end(name, TaskState::Succeeded, None),
            Some(Awaited::Run { .. }) => {
                let task = self.task_mut(name);
                (task.stop, task.wake_at) = (Some(Cause::Timeout), None);
            }
            _ => self.fail(name, self.timed_out(name)),
        }
    }

    fn timed_out(&self, name: &str) -> String {
        let timeout = self.definition(name).timeout.unwrap_or_default();
        format!("timed out after {}", humantime::format_duration(timeout))
    }

    /// Retries a sub-workflow's failed tasks, because its parent's task has a new attempt.
    pub(super) fn retry_for_parent(&mut self, attempt: u32, amendment: Amendment) {
        let Some(parent) = self.head.parent.as_mut().filter(|it| it.attempt < attempt) else {
            return;
        };
        parent.attempt = attempt;
        let retry = Verb::Retry { scope: RetryScope::Failed, amendment };
        if matches!(self.head.state, RunState::Failed | RunState::Cancelled)
            && let Err(refusal) = self.handle_for_parent(retry)
        {
            let message = text!("its parent's retry was refused: ", refusal.explain(self.head.id));
            self.record(None, Kind::Refused, message);
        }
    }
}
