//! `alert_after`: telling people of a task that runs long.
//!
//! The time counts from the task's first start, through its retries and a sensor's pauses, so a task
//! that keeps failing slowly is noticed too. Each item of a `for_each` has its own.

use serde::{Deserialize, Serialize};

use super::{Run, TaskRun, TaskState};
use crate::Timestamp;
use crate::history::Kind;
use crate::workflow::Item;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overrun {
    DueAt(Timestamp),
    Reported,
}

impl TaskRun {
    /// When the task next needs an [`Event::Wake`](super::Event::Wake).
    pub fn next_wake(&self) -> Option<Timestamp> {
        match self.overrun {
            Some(Overrun::DueAt(at)) => Some(self.wake_at.map_or(at, |wake_at| wake_at.min(at))),
            _ => self.wake_at,
        }
    }
}

impl Run {
    /// Starts or stops the clock of a task that has entered `state`.
    pub(super) fn time_overrun(&mut self, name: &str, state: TaskState) {
        if state.has_ended() || state == TaskState::Suspended {
            self.task_mut(name).overrun = None;
        } else if matches!(state, TaskState::Running | TaskState::Waiting) {
            let definition = self.definition(name);
            let has_items = definition.flow.for_each.is_some() && Item::named(name).is_none();
            if let Some(limit) = definition.alert_after.filter(|_| !has_items) {
                let due = Overrun::DueAt(self.now + limit);
                self.task_mut(name).overrun.get_or_insert(due);
            }
        }
    }

    pub(super) fn report_overrun(&mut self, name: &str) {
        if matches!(self.tasks[name].overrun, Some(Overrun::DueAt(at)) if at <= self.now) {
            self.task_mut(name).overrun = Some(Overrun::Reported);
            // A version that the run has moved to may have dropped the key.
            if let Some(limit) = self.definition(name).alert_after {
                let limit = humantime::format_duration(limit);
                self.record(
                    Some(name),
                    Kind::RunningLong,
                    format!("it has not ended after {limit}"),
                );
            }
        }
    }
}
