//! Pausing a run, suspending it with savepoints, and resuming it.
//!
//! ```text
//! run    running -> paused -> running
//!        running | paused | suspended -> suspending -> suspended -> running
//!                                                   -> running | paused   (a savepoint failed)
//!
//! task   running -> suspending -> suspended -> queued
//!                              -> running, or wherever its attempt's own end leads
//! ```
//!
//! A sub-workflow is paused and resumed with its parent. What a person does to it directly comes first:
//! their pause outlasts the parent's, and their resume lets it go on under a paused parent.

use serde::{Deserialize, Serialize};

use super::steps::Step;
use super::{
    Actor, Amendment, Plan, Refusal, Run, RunHead, RunState, Snapshot, TaskRun, TaskState,
};
use crate::attempt::{self, Attempt};
use crate::history::Kind;
use crate::id::{RequestId, RunId};
use crate::text;

/// What a run's head keeps of its suspension, so that no event has to look at every task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspension {
    was_paused: bool,
    has_failed: bool,
    suspending_tasks: u32,
    suspended_tasks: u32,
    /// The run was last paused by its parent, whose resume therefore resumes it.
    #[serde(skip_serializing_if = "crate::is_default")]
    is_by_parent: bool,
}

impl RunHead {
    /// The parent, if the run is paused only because that one is.
    pub fn pausing_parent(&self) -> Option<RunId> {
        let is_held = self.state == RunState::Paused && self.suspension.is_by_parent;
        self.parent.as_ref().filter(|_| is_held).map(|parent| parent.run)
    }
}

impl Suspension {
    pub(super) fn count(&mut self, from: TaskState, to: TaskState) {
        use TaskState::{Suspended, Suspending};

        self.suspending_tasks += u32::from(to == Suspending);
        self.suspending_tasks -= u32::from(from == Suspending);
        self.suspended_tasks += u32::from(to == Suspended);
        self.suspended_tasks -= u32::from(from == Suspended);
        self.has_failed |= from == Suspending && to != Suspended && !to.has_ended();
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resume {
    pub amendment: Amendment,
    /// A location for the one suspended task to start from, in place of its newest savepoint.
    pub savepoint: Option<String>,
}

impl Snapshot<'_> {
    /// Refuses unless `task`, or with none any task, has an attempt that can take a savepoint.
    pub(super) fn check_savepoint(&self, task: Option<&str>) -> Result<(), Refusal> {
        for attempt in self.attempts.iter().filter(|it| task.is_none_or(|task| task == it.task)) {
            if self.workflow.task(&attempt.task).is_some_and(|it| attempt.takes_savepoints(it)) {
                return Ok(());
            }
        }
        Err(Refusal::NoSavepoints { task: task.map(str::to_owned) })
    }

    pub(super) fn plan_resume(&self, resume: &Resume) -> Result<Plan, Refusal> {
        let suspended_tasks =
            self.tasks.values().filter(|it| it.state == TaskState::Suspended).count();
        if resume.savepoint.is_some() && suspended_tasks != 1 {
            return Err(Refusal::AmbiguousSavepoint { suspended_tasks });
        }
        let target = self.target(&resume.amendment)?;
        let Some(target) = target else { return Ok(Plan::default()) };
        self.check_is_not_stopping()?;
        self.plan_move(target, None)
    }
}

impl Run {
    /// Whether the task is in a queue for a worker.
    pub fn is_dispatchable(&self, task: &TaskRun) -> bool {
        task.state == TaskState::Queued
            && self.head.state == RunState::Running
            && self.definition(&task.name).control.is_none()
    }

    pub(super) fn follow_parents_pause(&mut self, is_paused: bool) {
        let is_live = !self.head.state.has_ended();
        let parent = self.head.parent.as_mut().filter(|it| is_live && it.is_paused != is_paused);
        let Some(parent) = parent else { return };
        parent.is_paused = is_paused;
        if self.head.pausing_parent().is_some() {
            self.record_for_parent(Kind::Resumed, "resumed by ");
        } else if self.head.state != RunState::Running {
            return;
        }
        self.run_unless_parent_is_paused();
    }

    /// The way into `running` for all but a person's resume.
    pub(super) fn run_unless_parent_is_paused(&mut self) {
        let is_held = self.head.parent.as_ref().is_some_and(|parent| parent.is_paused);
        self.head.suspension.is_by_parent = is_held;
        if is_held {
            self.record_for_parent(Kind::Paused, "paused by ");
        }
        self.move_to(if is_held { RunState::Paused } else { RunState::Running });
    }

    fn record_for_parent(&mut self, kind: Kind, words: &str) {
        let parent = self.head.parent.as_ref().expect("only a sub-workflow hears from a parent");
        let actor = Actor::Parent { run: parent.run, task: parent.task.clone() };
        self.record(None, kind, text!(words, actor.text()));
    }

    pub(super) fn suspend(&mut self, id: RequestId) {
        let suspension = &mut self.head.suspension;
        suspension.is_by_parent = false;
        suspension.was_paused = self.head.state != RunState::Running;
        suspension.has_failed = false;
        self.move_to(RunState::Suspending);
        self.request_savepoints(id, None, true);
    }

    /// Asks the attempt of `task`, or with none every attempt, for a savepoint.
    pub(super) fn request_savepoints(&mut self, id: RequestId, task: Option<&str>, stop: bool) {
        let attempts = self.live_attempts().filter(|it| task.is_none_or(|task| task == it.task));
        for key in attempts.map(|attempt| attempt.key).collect::<Vec<_>>() {
            self.apply_to_attempt(key, attempt::Event::RequestSavepoint { id, stop });
        }
    }

    /// Brings a task in line with the savepoints of its live attempt.
    pub(super) fn follow_savepoints(&mut self, attempt: &Attempt) {
        let name = &attempt.task;
        if attempt.savepoint.is_some() && attempt.savepoint != self.tasks[name].savepoint {
            self.task_mut(name).savepoint = attempt.savepoint.clone();
        }
        let state =
            if attempt.is_suspending() { TaskState::Suspending } else { TaskState::Running };
        if attempt.outcome.is_none() && !self.is_in(name, state) {
            self.enter(name, state);
        }
    }

    pub(super) fn attempt_suspended(&mut self, name: &str) {
        if self.head.state != RunState::Running {
            self.record(Some(name), Kind::Suspended, "suspended");
            return self.enter(name, TaskState::Suspended);
        }
        // The suspension was called off, and people were told that the task runs, so queue it again.
        let message = "it has stopped with its savepoint after all, and goes on from there";
        self.record(Some(name), Kind::Suspended, message);
        self.enter(name, TaskState::Queued);
    }

    /// Leaves `suspending` once no task is in that state.
    pub(super) fn end_suspension_if_done(&mut self) {
        let Suspension { was_paused, has_failed, suspending_tasks, suspended_tasks, .. } =
            self.head.suspension;
        if self.head.state != RunState::Suspending || suspending_tasks > 0 {
            return;
        }
        match (has_failed, was_paused || suspended_tasks > 0) {
            (false, _) => self.head.state = RunState::Suspended,
            (true, true) => self.head.state = RunState::Paused,
            (true, false) => self.steps.push(Step::Unpause),
        }
    }

    pub(super) fn resume(&mut self, Resume { amendment, savepoint }: Resume, plan: &Plan) {
        let suspended = self.tasks.values().find(|task| task.state == TaskState::Suspended);
        let restored = suspended.map(|task| task.name.clone()).zip(savepoint);
        let is_amended = plan.amended.is_some();
        if is_amended {
            self.amend(&amendment, plan);
            self.run_again(plan);
        }
        if let Some((name, location)) = restored {
            self.task_mut(&name).savepoint = Some(location);
        }
        self.head.suspension.is_by_parent = false;
        self.move_to(RunState::Running);

        for name in &self.tasks.keys().cloned().collect::<Vec<_>>() {
            match self.tasks[name].state {
                TaskState::Retrying if is_amended => self.enter(name, TaskState::Queued),
                TaskState::Suspended => self.enter(name, TaskState::Queued),
                _ => {}
            }
        }
    }

    /// Changes the run's state, and rewrites its queued tasks, which are dispatched only while it is
    /// running.
    pub(super) fn move_to(&mut self, state: RunState) {
        self.head.state = state;
        // These cost nothing more, and their rows then agree whenever the store writes them.
        self.changed_tasks.extend(self.queued_in_commit.drain(..));
        self.refresh();
    }
}
