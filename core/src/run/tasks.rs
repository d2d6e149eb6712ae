//! The lifecycle of a task.
//!
//! ```text
//! pending -> queued -> running | waiting -> succeeded | failed
//!              ^---------+ lost, retrying, or a sensor that waits for its next try
//! pending -> skipped | upstream_failed         any live state -> cancelled
//! ```
//!
//! Only a repair or a restart takes a task out of an ended state.

use super::needs::NeedOutcome;
use super::steps::Step;
use super::{Run, Size, TaskRun, TaskState};
use crate::attempt::{self, Cause, Outcome};
use crate::history::Kind;
use crate::id::Key;
use crate::text;
use crate::workflow::{Context, Item, OnFailure, Task};

/// How much of a reason is kept once the run has reached its size limit.
const SHORT_REASON_BYTES: usize = 200;

impl Run {
    pub(super) fn evaluate_if_ready(&mut self, name: String) {
        if self.tasks[&name].needs.have_all_ended(self.definition(&name)) {
            self.steps.push(Step::Evaluate(name));
        }
    }

    /// Queues, skips or fails a task whose needs have ended, or an item whose turn has come.
    pub(super) fn evaluate(&mut self, name: &str) {
        let (definition, is_item) = (self.definition(name), Item::named(name).is_some());
        let needs = &self.tasks[name].needs;
        if !is_item && let Some((state, reason)) = needs.reason_not_to_run(definition.flow.when) {
            return self.end(name, state, Some(reason));
        }
        if !is_item && self.head.only_tasks.as_ref().is_some_and(|only| !only.contains(name)) {
            self.task_mut(name).is_left_out = true;
            return self.end(name, TaskState::Skipped, Some("its backfill leaves it out".into()));
        }
        // For an item, `start_items` has checked the budget.
        let is_costly = definition.flow.condition.is_some() || definition.flow.for_each.is_some();
        if is_costly && !is_item && self.budget.is_spent() {
            return self.postpone(name);
        }
        let items = match self.render(name, Task::skip_reason) {
            Ok(Some(reason)) => return self.end(name, TaskState::Skipped, Some(reason)),
            Ok(None) if is_item => Ok(None),
            Ok(None) => self.list_items(name),
            Err(reason) => Err(reason),
        };
        match items {
            Ok(None) => self.enter(name, TaskState::Queued),
            Ok(Some(items)) => self.steps.push(Step::CreateItems { task: name.to_owned(), items }),
            Err(reason) => self.fail(name, reason),
        }
    }

    pub(super) fn wake(&mut self, name: &str) {
        self.report_overrun(name);
        match self.tasks[name] {
            TaskRun { wake_at, .. } if wake_at.is_none_or(|at| at > self.now) => {}
            TaskRun { not_yet: Some(_), .. } | TaskRun { sensing_since: Some(_), .. } => {
                self.wake_sensor(name)
            }
            TaskRun { state: TaskState::Retrying, .. } => self.enter(name, TaskState::Queued),
            _ => self.wait_is_over(name),
        }
    }

    /// Schedules a failed task's next attempt, or fails the task if it has no retries left.
    pub(super) fn retry_or_fail(&mut self, name: &str, reason: String) {
        self.task_mut(name).failures += 1;
        let (TaskRun { failures, attempts, .. }, definition) =
            (&self.tasks[name], self.definition(name));
        let (retries, delay) = (definition.retries, definition.delay_after(*failures));
        if *failures > retries || self.sensor_timeout_at(name).is_some_and(|at| at <= self.now) {
            return self.fail(name, reason);
        }
        let message =
            format!("attempt {attempts} failed: {reason}; retry {failures} of {retries} follows");
        self.record(Some(name), Kind::Retrying, text::reason(&message, self.tasks[name].child));
        if delay.is_zero() {
            self.enter(name, TaskState::Queued);
        } else {
            self.enter(name, TaskState::Retrying);
            self.wake_by(name, self.now + delay);
        }
    }

    /// Asks a task to end. `key` is its live attempt, if that has not been stopped yet.
    pub(super) fn stop_task(&mut self, name: &str, key: Option<Key>) {
        let task = &self.tasks[name];
        if task.state.has_ended() {
            return;
        }
        if !task.takes_time_to_stop() {
            return self.end(name, TaskState::Cancelled, None);
        }
        if (task.stop, task.wake_at) != (Some(Cause::Cancel), None) {
            let task = self.task_mut(name);
            (task.stop, task.wake_at) = (Some(Cause::Cancel), None);
        }
        if let Some(key) = key {
            self.apply_to_attempt(key, attempt::Event::Stop(Cause::Cancel));
        }
    }

    pub(super) fn fail(&mut self, name: &str, reason: String) {
        self.end(name, TaskState::Failed, Some(reason));
    }

    /// Fails a task so that not even the retries of a calling workflow run it again.
    pub(super) fn fail_permanently(&mut self, name: &str, reason: String) {
        self.task_mut(name).is_final = true;
        self.fail(name, reason);
    }

    /// The one way for a task to end. An operator's mark overrides the task's own result.
    pub(super) fn end(&mut self, name: &str, state: TaskState, reason: Option<String>) {
        let (state, reason) = self.apply_size_limit(name, state, reason);
        let failure = reason.clone().filter(|_| state == TaskState::Failed);
        self.end_tries(name, failure.map_or(Outcome::Cancelled, Outcome::Failed));
        let is_recorded = self.changes.history.last().is_some_and(|entry| {
            entry.kind == Kind::Rejected && entry.task.as_deref() == Some(name)
        });
        if state == TaskState::Failed && self.tasks[name].mark.is_none() && !is_recorded {
            let message =
                text::reason(reason.as_deref().unwrap_or_default(), self.tasks[name].child);
            self.record(Some(name), Kind::Failed, message);
        }
        let task = self.task_mut(name);
        task.reason = reason;
        let (state, blocked) = (task.apply_mark(state), std::mem::take(&mut task.blocks));
        self.enter(name, state);

        if Item::named(name).is_none() {
            self.count_end(name);
        }
        if self.head.state.is_stopping() || self.head.is_aborting() {
            return;
        }
        let is_fatal = state == TaskState::Failed && !self.definition(name).flow.allow_failure;
        if is_fatal && self.workflow.on_failure == OnFailure::Cancel {
            self.deferred.push_front(Step::Abort);
        }
        self.tell_dependents(name);
        for task in blocked {
            self.steps.push(Step::Unblock { task, blocker: name.to_owned() });
        }
    }

    /// Tells as many dependents of a task's end as this commit has room for, and postpones the rest.
    pub(super) fn tell_dependents(&mut self, name: &str) {
        let told = std::mem::take(&mut self.task_mut(name).dependents_told) as usize;
        let state = self.head.state;
        if state.has_ended() || state.is_stopping() || self.head.is_aborting() {
            return;
        }
        let outcome =
            NeedOutcome::of(&self.tasks[name], self.definition(name)).expect("it has ended");
        let untold = self.workflow.dependents(name).get(told..).unwrap_or_default();
        let (count, all) = (untold.len().min(self.room_for(untold.len())), untold.len());
        for task in &untold[..count] {
            self.steps.push(Step::NeedEnded { task: task.clone(), outcome: outcome.clone() });
        }
        self.tasks_stepped += count;
        if count < all {
            self.task_mut(name).dependents_told = (told + count) as u32;
            self.postpone(name);
        }
    }

    /// The state and the reason to end a task with, given the run's size limit.
    fn apply_size_limit(
        &mut self,
        name: &str,
        state: TaskState,
        mut reason: Option<String>,
    ) -> (TaskState, Option<String>) {
        let bytes = reason.as_ref().map_or(0, String::len);
        let Err(refusal) = self.check_size(Size { items: 0, bytes }) else {
            return (state, reason);
        };
        let task = self.task_mut(name);
        let had_outputs = !std::mem::take(&mut task.outputs).is_empty();
        if had_outputs && state == TaskState::Succeeded {
            task.is_final = true;
            return (TaskState::Failed, Some(format!("its outputs cannot be kept: {refusal}")));
        }
        reason.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(SHORT_REASON_BYTES)));
        (state, reason)
    }

    /// Adds a task that has ended to the run's tally.
    pub(super) fn count_end(&mut self, name: &str) {
        let (task, is_tolerated) = (&self.tasks[name], self.definition(name).flow.allow_failure);
        let head = &mut self.head;
        head.tally.ended_tasks += 1;
        match task.state {
            TaskState::Failed if !is_tolerated => {
                head.tally.failed_tasks += 1;
                let reason = task.reason.as_deref().unwrap_or_default();
                head.reason.get_or_insert_with(|| format!("{name}: {reason}"));
            }
            TaskState::Cancelled | TaskState::UpstreamFailed => head.tally.undone_tasks += 1,
            _ => return,
        }
        head.tally.is_final |= task.is_final;
    }

    pub(super) fn enter(&mut self, name: &str, state: TaskState) {
        if self.is_in(name, TaskState::Waiting) {
            self.leave_wait(name, state);
        }
        let (now, task) = (self.now, self.task_mut(name));
        assert!(!task.state.has_ended(), "task {name} has ended, and cannot become {state:?}");
        let from = task.state;
        (task.state, task.since, task.wake_at) = (state, Some(now), None);
        task.is_postponed = false;
        task.stop.take_if(|_| !state.has_attempt());
        self.time_overrun(name, state);
        self.head.suspension.count(from, state);
        if let Some(item) = Item::named(name) {
            self.count_item(item.task, from, state);
        }
        if state == TaskState::Queued {
            self.task_mut(name).wake_at = self.sensor_gives_up_at(name);
        }
        if state == TaskState::Queued && self.definition(name).control.is_some() {
            self.steps.push(Step::BeginWait(name.to_owned()));
        }
    }

    pub(super) fn context<'a>(
        &'a self,
        task: &'a str,
        reads: impl Iterator<Item = &'a str>,
    ) -> Context<'a> {
        let (outputs, states) = reads
            .map(|read| ((read, &self.tasks[read].outputs), (read, self.tasks[read].state)))
            .unzip();
        Context {
            workflow: &self.workflow.name,
            task,
            run_id: self.head.id,
            date: self.head.date,
            scheduled_at: self.head.scheduled_at.with_timezone(&self.workflow.timezone()),
            calendar: self.workflow.calendar.as_ref(),
            params: &self.head.params,
            vars: &self.head.vars,
            item: Item::named(task).map(|_| &self.tasks[task].item),
            outputs,
            states,
            cipher: &*self.cipher,
        }
    }

    pub(super) fn is_in(&self, name: &str, state: TaskState) -> bool {
        self.tasks[name].state == state
    }

    pub(super) fn task_mut(&mut self, name: &str) -> &mut TaskRun {
        self.changed_tasks.insert(name.to_owned());
        let task = self.tasks.get_mut(name).expect("a step wants its tasks before it is taken");
        if !self.sizes_before_change.contains_key(name) {
            self.sizes_before_change.insert(name.to_owned(), Size::of(task));
        }
        task
    }
}
