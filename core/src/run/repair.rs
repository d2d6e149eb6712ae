//! Retrying and marking tasks, in a run that has ended or still goes on.
//!
//! A repair resets some tasks to `pending`. The run's counters are then computed afresh, so the ordinary
//! rules take over from there.

use std::sync::Arc;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resets::ResetBy;
use super::snapshot::needs_of;
use super::{FanOut, Plan, Run, TaskRun, TaskState};
use crate::word;
use crate::workflow::{Item, Outputs};

#[derive(Clone, Debug, PartialEq)]
pub enum RetryScope {
    /// Every task that has failed or was cancelled.
    Failed,
    /// This task, and the tasks that its failure kept from running.
    Only(String),
    /// This task, and every task downstream of it.
    From(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Display)]
#[display("marked {} by {by}: {reason}", word(state))]
pub struct Mark {
    pub state: Marked,
    pub by: String,
    pub reason: String,
    /// Outputs for downstream tasks to read.
    pub outputs: Outputs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Marked {
    Succeeded,
    Failed,
    Skipped,
}

impl Run {
    pub(super) fn mark(&mut self, name: &str, mark: Mark, is_forced: bool, plan: &Plan) {
        self.task_mut(name).mark = Some(mark);
        if self.tasks[name].state.has_ended() {
            self.reopen_task_of(name);
            let (now, task) = (self.now, self.task_mut(name));
            (task.state, task.since) = (task.apply_mark(task.state), Some(now));
            self.run_again(plan);
            // The item's list is judged again now, and not when a walk comes to it: later tasks may be under way.
            if let Some(Item { task, .. }) = Item::named(name)
                && self.is_in(task, TaskState::Waiting)
                && !self.head.is_stopping_tasks()
            {
                self.start_items_later(task);
            }
            return;
        }
        let (keys, items) = (self.live_keys(), Vec::from_iter(self.tasks[name].item_names()));
        for name in [name].into_iter().chain(items.iter().map(String::as_str)) {
            self.stop_task(name, keys.get(name).copied());
        }
        if is_forced && !self.tasks[name].state.has_ended() {
            self.end(name, TaskState::Cancelled, None);
        }
        self.update_blockers();
    }

    /// Resets the plan's tasks, and queues the run again if it had ended.
    pub(super) fn run_again(&mut self, Plan { reset, stale, .. }: &Plan) {
        // Its admission will begin its tasks.
        if self.head.is_new() {
            return;
        }
        for name in stale {
            let task = self.task_mut(name);
            // A pending task has no result yet, only the items of an earlier list.
            (task.is_stale, task.earlier_items) = (task.state != TaskState::Pending, 0);
        }
        let later = reset.iter().filter(|name| self.may_reset_later(name)).cloned().collect();
        for name in reset {
            self.reopen_task_of(name);
            self.task_mut(name).reset_for_retry();
        }
        if self.head.state.has_ended() {
            self.queue_again();
        }
        self.update_blockers();
        self.recount();
        self.reset_later(later, ResetBy::Retry);
    }

    /// If `name` is an item, makes its `for_each` task wait for its items again.
    fn reopen_task_of(&mut self, name: &str) {
        let Some(Item { task, .. }) = Item::named(name) else { return };
        if self.tasks[task].state.has_ended() {
            let TaskRun { attempts, fan_out, is_stale, waited_ms, .. } = self.tasks[task];
            let (state, since) = (TaskState::Waiting, Some(self.now));
            let pending =
                TaskRun { former: self.task_mut(task).former.take(), ..TaskRun::pending(task) };
            *self.task_mut(task) =
                TaskRun { attempts, fan_out, is_stale, waited_ms, state, since, ..pending };
        }
    }

    fn recount(&mut self) {
        let workflow = Arc::clone(&self.workflow);
        let tally = &mut self.head.tally;
        (tally.ended_tasks, tally.failed_tasks, tally.undone_tasks) = (0, 0, 0);
        (tally.is_final, self.head.reason) = (false, None);
        for (name, _) in workflow.tasks() {
            match &self.tasks[name] {
                task if task.state.has_ended() => self.count_end(name),
                task @ TaskRun { fan_out: Some(_), .. } => {
                    let fan_out = FanOut::of(task.item_names().map(|item| self.tasks[&item].state));
                    self.task_mut(name).fan_out = Some(fan_out);
                }
                _ => {}
            }
        }
        self.recount_needs();
    }

    /// Counts the needs of each pending task afresh, which leaves no dependent to be told of an end.
    /// The run must be fully loaded.
    pub(super) fn recount_needs(&mut self) {
        let workflow = Arc::clone(&self.workflow);
        for (name, _) in workflow.tasks() {
            let task = &self.tasks[name];
            if task.state.has_ended() && task.is_postponed {
                let task = self.task_mut(name);
                (task.is_postponed, task.dependents_told) = (false, 0);
            } else if task.state == TaskState::Pending
                && let needs = needs_of(&workflow, &self.tasks, name)
                && needs != task.needs
            {
                self.task_mut(name).needs = needs;
            }
        }
        self.refresh();
    }
}

impl TaskRun {
    pub(super) fn reset_for_retry(&mut self) {
        let old = std::mem::take(self);
        let Self { name, attempts, item, spare_key, late_submitters, .. } = old;
        *self = Self { name, attempts, item, spare_key, late_submitters, ..Self::default() };
        (self.former, self.waited_ms) = (old.former, old.waited_ms);
        // Unfinished work keeps its savepoint, checkpoint and sub-workflow, and goes on from there.
        if old.state != TaskState::Succeeded && !old.is_stale {
            (self.savepoint, self.awaits, self.child) = (old.savepoint, old.awaits, old.child);
            (self.earlier_items, self.checkpoint) = (old.earlier_items, old.checkpoint);
        }
    }

    /// Replaces the task's own result with its mark, if it has one. Returns the state to end in.
    pub(super) fn apply_mark(&mut self, own: TaskState) -> TaskState {
        let Some(mark) = &self.mark else { return own };
        // If a mark has overridden a success, a retry must do the work again.
        self.is_stale |= own == TaskState::Succeeded && mark.state != Marked::Succeeded;
        (self.reason, self.is_final) = (Some(mark.to_string()), true);
        self.outputs.extend(mark.outputs.clone());
        match mark.state {
            Marked::Succeeded => TaskState::Succeeded,
            Marked::Failed => TaskState::Failed,
            Marked::Skipped => TaskState::Skipped,
        }
    }
}
