//! The lifecycle of a run.
//!
//! ```text
//! queued -> running -> succeeded | failed
//! running -> queued                  to yield its place to a run that it waits for
//! any live state -> cancelling -> cancelled, or failed after a timeout
//! any started state -> restarting -> running
//! any ended state -> queued          for a restart or a repair, which limits apply to as well
//! ```
//!
//! The states of a pause are in `suspension`, and those of a task in `tasks`.

use std::collections::BTreeMap;

use super::resets::ResetBy;
use super::steps::Step;
use super::walk::Purpose;
use super::{Awaited, Event, Run, RunState, Suspension, Tally, TaskRun, TaskState, Verb};
use crate::history::{Entry, Kind};
use crate::id::RunId;
use crate::text::Text;
use crate::workflow::{Item, Outputs};
use crate::{alert, text};

impl Run {
    pub(super) fn apply(&mut self, event: Event) {
        use RunState::{Queued, Running};

        match (self.head.state, event) {
            (_, Event::Attempt { key, event }) => self.apply_to_attempt(key, event),
            (_, Event::Control { task, attempt, event }) => self.control(&task, attempt, event),
            (_, Event::Wake { task }) => {
                self.catch_up(&task);
                self.wake(&task);
            }
            (_, Event::Continue { tasks }) => {
                self.is_step = true;
                tasks.into_iter().for_each(|it| self.continue_task(it));
                self.deferred.extend(self.head.has_steps_left().then_some(Step::Walk));
            }
            (_, Event::Recover(attempt)) => self.recover(*attempt),
            (_, Event::Expire) => self.expire(),
            (_, Event::Command(command)) => {
                let request = command.request;
                let answer = self.handle(*command);
                self.changes.answers.extend(request.map(|request| (request, answer)));
            }
            (_, Event::RetryFromParent { attempt, amendment }) => {
                self.retry_for_parent(attempt, amendment)
            }
            (_, Event::CancelFromParent { attempt }) => {
                if self.head.parent.as_ref().is_some_and(|parent| parent.attempt == attempt) {
                    // A refusal means that the run has ended, which the parent will hear of.
                    _ = self.handle_for_parent(Verb::Cancel);
                }
            }
            (_, Event::PauseFromParent { is_paused }) => self.follow_parents_pause(is_paused),
            (Queued, Event::Admit) => self.admit(),
            (Running, Event::Yield { to }) => self.yield_place(to),
            (_, Event::Assign { task, placement }) if self.head.starts_tasks() => {
                self.launch(&task, placement);
            }
            (_, Event::Admit | Event::Yield { .. } | Event::Assign { .. }) => {}
        }
    }

    fn admit(&mut self) {
        self.is_admitted = true;
        self.start_clock();
        if self.head.tally.yields_to.take().is_none() {
            self.head.timeout_at = self.workflow.timeout.map(|timeout| self.now + timeout);
        }
        self.run_unless_parent_is_paused();
        if self.head.started_at.is_none() {
            self.head.started_at = Some(self.now);
            self.begin_first_walk();
        }
    }

    /// Puts the run back in the queue, if its tasks only wait. Their waits and its timeout go on there.
    /// The sender of the event has checked that its sub-workflows only wait too.
    fn yield_place(&mut self, to: RunId) {
        let under_way = || self.tasks.values().filter(|task| task.state.is_under_way());
        let is_idle = |task: &TaskRun| task.state == TaskState::Waiting;
        let waits = |task: &TaskRun| {
            task.child.is_some() || matches!(task.awaits, Some(Awaited::Upstream(_)))
        };
        if self.head.tally.walk.is_none() && under_way().all(is_idle) && under_way().any(waits) {
            (self.head.state, self.head.tally.yields_to) = (RunState::Queued, Some(to));
            self.is_admitted = false;
            let message =
                text!("it needs ", text::run(to), ", which it kept queued, and lets that go first");
            self.record(None, Kind::Yielded, message);
        }
    }

    /// Puts a run that has ended back in the queue.
    pub(super) fn queue_again(&mut self) {
        self.reopen();
        let head = &mut self.head;
        (head.state, head.queued_at) = (RunState::Queued, self.now);
        (head.tally.has_timed_out, head.outputs) = (false, Outputs::new());
        head.started_at.get_or_insert(self.now);
    }

    fn expire(&mut self) {
        if let Some(due) = self.head.late_at.take_if(|at| *at <= self.now) {
            let (ended, all) = (self.head.tally.ended_tasks, self.workflow.tasks().len());
            let so_far = match self.head.started_at {
                None => "it has not started".to_owned(),
                Some(_) => format!("{ended} of {all} tasks have ended"),
            };
            self.record(None, Kind::Late, text!("it was due at ", due, ", and ", so_far));
        }
        let has_timed_out = self.head.timeout_at.take_if(|at| *at <= self.now).is_some();
        if has_timed_out && !self.head.state.is_stopping() {
            let timeout = humantime::format_duration(self.workflow.timeout.unwrap_or_default());
            let reason = format!("the run timed out after {timeout}");
            self.record(None, Kind::TimedOut, reason.clone());
            (self.head.tally.has_timed_out, self.head.reason) = (true, Some(reason));
            self.stop_all(RunState::Cancelling);
        }
    }

    /// The one way to stop a run: no more tasks start, and those that have started are asked to end.
    pub(super) fn stop_all(&mut self, state: RunState) {
        self.reopen();
        self.head.state = state;
        self.head.tally.was_stopped_in_queue = !self.is_admitted;
        self.begin_stop(Purpose::Stop);
    }

    /// Stops every task except those that are there to handle a failure.
    pub(super) fn abort(&mut self) {
        if !self.head.state.is_stopping() && !self.head.is_aborting() {
            self.begin_stop(Purpose::Abort { is_in_history: false });
        }
    }

    /// Ends or resets the run if every task has ended.
    pub(super) fn end_if_done(&mut self) {
        let Tally { ended_tasks, failed_tasks, undone_tasks, has_timed_out, .. } = self.head.tally;
        if (ended_tasks as usize) < self.workflow.tasks().len() {
            return self.end_suspension_if_done();
        }
        let has_outputs = self.head.parent.is_some() || !self.workflow.outputs.is_empty();
        match self.head.state {
            state if state.has_ended() => {}
            RunState::Restarting => self.steps.push(Step::Reset),
            _ if has_timed_out => self.finish(RunState::Failed),
            RunState::Cancelling => self.finish(RunState::Cancelled),
            _ if failed_tasks > 0 => self.finish(RunState::Failed),
            _ if undone_tasks > 0 => self.finish(RunState::Cancelled),
            // The outputs may read tasks that were left out.
            _ if self.head.only_tasks.is_some() => self.finish(RunState::Succeeded),
            _ if has_outputs => self.steps.push(Step::Succeed),
            _ => self.finish(RunState::Succeeded),
        }
    }

    pub(super) fn succeed(&mut self) {
        match self.outputs() {
            Ok(outputs) => {
                self.head.outputs = outputs;
                self.finish(RunState::Succeeded);
            }
            Err(reason) => {
                self.record(None, Kind::Failed, reason.clone());
                (self.head.reason, self.head.tally.is_final) = (Some(reason), true);
                self.finish(RunState::Failed);
            }
        }
    }

    /// The workflow's `outputs`, or else each output to which no two tasks gave different values.
    fn outputs(&self) -> Result<Outputs, String> {
        let names = || self.workflow.tasks().map(|(name, _)| name);
        if !self.workflow.outputs.is_empty() {
            return self.workflow.fill_outputs(&self.context("", names()));
        }
        let mut agreed = BTreeMap::new();
        for (name, value) in names().flat_map(|name| &self.tasks[name].outputs) {
            agreed.entry(name).or_insert(Some(value)).take_if(|other| *other != value);
        }
        Ok(agreed
            .into_iter()
            .filter_map(|(name, value)| Some((name.clone(), value?.clone())))
            .collect())
    }

    fn finish(&mut self, state: RunState) {
        let Tally { has_failed, failed_tasks, .. } = self.head.tally;
        // Do not alert again for a mark that leaves a failed run failed.
        if state == RunState::Failed && (self.is_admitted || !has_failed) {
            let all = (failed_tasks > 1).then(|| format!(" ({failed_tasks} tasks have failed)"));
            let message = self.head.reason.clone().unwrap_or_default() + &all.unwrap_or_default();
            self.alert(alert::Event::Failed, None, message);
        } else if state == RunState::Succeeded && (has_failed || self.head.only_tasks.is_none()) {
            let message = "it has succeeded, after a failure";
            for alert in
                alert::raise(self.workflow.alerts.as_deref(), alert::Event::Recovered, message)
            {
                self.changes.alerts.push(alert::Alert { if_last_run_failed: !has_failed, ..alert });
            }
        }
        self.note_run_end(state);
        self.is_admitted = false;
        let head = &mut self.head;
        (head.tally.yields_to, head.tally.restart_with) = (None, None);
        (head.tally.walk, head.tally.was_stopped_in_queue) = (None, false);
        head.tally.has_failed =
            state == RunState::Failed || (has_failed && state != RunState::Succeeded);
        (head.state, head.ended_at) = (state, Some(self.now));
        (head.late_at, head.timeout_at) = (None, None);
        // Nothing tells a run that has ended of its parent's resume.
        head.parent.iter_mut().for_each(|parent| parent.is_paused = false);
    }

    pub(super) fn reset(&mut self) {
        self.adopt_for_restart();
        self.sizes_before_change.clear();
        let had_savepoints = self.tasks.values().any(|task| task.savepoint.is_some());
        // The tasks that a version has removed stay as they ended.
        let is_kept = |name: &String| self.workflow.task(Item::task_of(name)).is_some();
        let later = self.tasks.keys().filter(|name| is_kept(name) && self.may_reset_later(name));
        let later = later.cloned().collect();
        for (name, task) in self.tasks.iter_mut().filter(|(name, _)| is_kept(name)) {
            task.start_over();
            self.changed_tasks.insert(name.clone());
        }
        let head = &mut self.head;
        let Tally { has_failed, requests, reruns, .. } = std::mem::take(&mut head.tally);
        (head.tally, head.reason) =
            (Tally { has_failed, requests, reruns, ..Tally::default() }, None);
        head.generation += 1;
        head.suspension = Suspension::default();
        let but = if had_savepoints { ", and from no savepoint" } else { "" };
        self.record(None, Kind::Reset, format!("starting again from the top{but}"));
        if self.is_admitted {
            self.admit()
        } else {
            self.queue_again()
        }
        self.reset_later(later, ResetBy::Restart);
        self.refresh();
    }

    pub(super) fn record(&mut self, task: Option<&str>, kind: Kind, message: impl Into<Text>) {
        let (task, message) = (task.map(str::to_owned), message.into());
        if let Some(event) = alert::Event::of(kind) {
            let prefix = task.as_ref().map(|task| format!("{task}: ")).unwrap_or_default();
            self.alert(event, task.as_deref(), text!(prefix, message.clone()));
        }
        self.changes.history.push(Entry { at: self.now, task, kind, message, by: None });
    }

    pub(super) fn alert(
        &mut self,
        event: alert::Event,
        task: Option<&str>,
        message: impl Into<Text>,
    ) {
        // One alert stands for all of the run's tasks that lose a worker or a host in one commit.
        let is_shared = matches!(event, alert::Event::WorkerLost | alert::Event::HostUnreachable);
        if !(is_shared && self.changes.alerts.iter().any(|alert| alert.event == event)) {
            for alert in alert::raise(self.workflow.alerts.as_deref(), event, message) {
                self.changes.alerts.push(alert::Alert { task: task.map(str::to_owned), ..alert });
            }
        }
    }
}
