//! How much of its costly work a run does in one commit.
//!
//! Filling templates, making items and calling sub-workflows can each take long, and a run may have
//! 100,000 of them due at once. When the budget is spent, a task whose turn has come is stored as
//! *postponed*. The patrol finds it and sends [`Event::Continue`](super::Event::Continue), so
//! other runs and a `cancel` get their commits in between.
//!
//! Work that is cheap for each task is bounded by [`TASKS_PER_STEP`] instead. A task that has more
//! dependents to tell of its end, or more items to start, is postponed in the same way.

use std::time::Duration;

use super::steps::Step;
use super::{Run, TaskRun, TaskState};
use crate::workflow::{Context, Task};

/// How many tasks one commit of a run goes through, to start, stop or reset them or to tell them that
/// a need has ended. That takes some 40 ms.
pub const TASKS_PER_STEP: usize = 1000;
const ROWS_PER_COMMIT: usize = 2000;
const BYTES_PER_COMMIT: usize = 8 << 20;

/// What is left for this commit. It is checked before each piece of work, so any remainder allows one.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    time: Duration,
    /// Any monotonic clock. The caller supplies it, since `core` has none.
    clock: fn() -> Duration,
    rows: usize,
    bytes: usize,
}

impl Budget {
    pub fn new(time: Duration, clock: fn() -> Duration) -> Self {
        Self { time, clock, rows: ROWS_PER_COMMIT, bytes: BYTES_PER_COMMIT }
    }

    pub fn spent() -> Self {
        Self { time: Duration::ZERO, ..Self::default() }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.time.is_zero() || self.rows == 0 || self.bytes == 0
    }

    pub(super) fn charge(&mut self, rows: usize, bytes: usize) {
        self.rows = self.rows.saturating_sub(rows);
        self.bytes = self.bytes.saturating_sub(bytes);
    }
}

impl Default for Budget {
    /// A budget with no limit on time.
    fn default() -> Self {
        Self::new(Duration::MAX, || Duration::ZERO)
    }
}

impl Run {
    pub fn set_budget(&mut self, budget: Budget) {
        self.budget = budget;
    }

    /// In place of [`TASKS_PER_STEP`]. With a tiny size, faults fall between the steps of a small run.
    pub fn set_step_size(&mut self, tasks: usize) {
        self.step_size = tasks;
    }

    /// How many more tasks this commit may go through.
    pub(super) fn room(&self) -> usize {
        self.step_size.saturating_sub(self.tasks_stepped)
    }

    /// As [`room`](Self::room), for work on so many tasks. Work that needs steps anyway is left wholly
    /// to them, which keeps it out of the commit that other runs wait for.
    pub(super) fn room_for(&self, tasks: usize) -> usize {
        if self.is_step || tasks <= self.step_size { self.room() } else { 0 }
    }

    /// Fills some of a task's templates, and charges the budget for the time that this takes.
    pub(super) fn render<T>(&mut self, name: &str, fill: impl Fn(&Task, &Context) -> T) -> T {
        let (began, task) = ((self.budget.clock)(), self.definition(name));
        let mut context = self.context(name, task.reads.iter().map(String::as_str));
        let result = if self.workflow.given_outputs.is_empty() {
            fill(task, &context)
        } else {
            fill(&self.workflow.reading_given_outputs(task, &mut context), &context)
        };
        self.budget.time = self.budget.time.saturating_sub((self.budget.clock)() - began);
        result
    }

    pub(super) fn postpone(&mut self, name: &str) {
        if !self.tasks[name].is_postponed {
            self.task_mut(name).is_postponed = true;
        }
    }

    pub(super) fn continue_task(&mut self, name: String) {
        let TaskRun { is_postponed: true, state, .. } = self.tasks[&name] else { return };
        if self.room() == 0 {
            return;
        }
        self.task_mut(&name).is_postponed = false;
        match state {
            state if state.has_ended() => self.tell_dependents(&name),
            TaskState::Pending => self.evaluate_if_ready(name),
            TaskState::Queued => self.steps.push(Step::BeginWait(name)),
            _ => self.start_items_later(&name),
        }
    }
}
