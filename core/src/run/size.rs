//! The size of a run, which is capped: a repair and a status each need all of it in memory.

use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Awaited, Event, Run, RunState, TaskRun, Wanted};
use crate::workflow::{OUTPUTS_LIMIT_BYTES, RUN_ITEMS_LIMIT, RUN_LIMIT_BYTES};

/// Reading or writing this much takes about as long as one more task does.
const BYTES_PER_TASK: usize = 8 << 10;

/// The size of a task, or the sum over a run's tasks. It leaves out what the workflow file limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub items: u32,
    pub bytes: usize,
}

impl Size {
    pub(super) fn of(task: &TaskRun) -> Self {
        let outputs: usize = task.outputs.iter().map(|(key, it)| text_bytes(key) + it.len()).sum();
        let reason = task.reason.as_ref().map_or(0, String::len);
        let awaits = task.awaits.as_ref().map_or(0, Awaited::bytes);
        let checkpoint = task.checkpoint.as_ref().map_or(0, String::len);
        let items = task.fan_out.map_or(0, |fan_out| fan_out.count);
        Self { items, bytes: outputs + reason + awaits + checkpoint + json_bytes(&task.item) }
    }
}

fn text_bytes(text: &str) -> usize {
    size_of::<String>() + text.len()
}

pub(super) fn entry_bytes<'a>(entries: impl Iterator<Item = (&'a String, &'a Value)>) -> usize {
    entries.map(|(name, value)| text_bytes(name) + json_bytes(value)).sum()
}

pub(super) fn json_bytes(value: &Value) -> usize {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|it| size_of::<Value>() + json_bytes(it)).sum(),
        Value::Object(map) => entry_bytes(map.iter()),
    }
}

impl Run {
    /// Brings the tally up to date with the tasks that have been changed since the last call.
    pub(super) fn update_size(&mut self) -> Size {
        let total = &mut self.head.tally.size;
        for (name, old) in mem::take(&mut self.sizes_before_change) {
            let new = Size::of(&self.tasks[&name]);
            // A run that an earlier release began has tasks that were never counted.
            total.items = total.items.saturating_sub(old.items) + new.items;
            total.bytes = total.bytes.saturating_sub(old.bytes) + new.bytes;
        }
        *total
    }

    /// Fails if adding `more` would take the run past its limits.
    pub(super) fn check_size(&mut self, more: Size) -> Result<(), String> {
        let Size { items, bytes } = self.update_size();
        if more.items > 0 && items + more.items > RUN_ITEMS_LIMIT {
            return Err(format!(
                "a run may have {RUN_ITEMS_LIMIT} items in all, and this one has {items} already: \
                 move some lists to sub-workflows"
            ));
        }
        if bytes + more.bytes > RUN_LIMIT_BYTES {
            return Err(format!(
                "a run's outputs, items and sub-workflow parameters may come to {} MiB in all: \
                 keep large values in files, and pass their names",
                RUN_LIMIT_BYTES >> 20
            ));
        }
        Ok(())
    }

    /// Estimates how many tasks an event will touch. 0 for an event that concerns a single task.
    pub fn cost_of(&self, event: &Event) -> usize {
        use Event::{Admit, Assign, Attempt, Continue, Control, Wake};

        match event {
            Event::Command(command) if !command.verb.reads_tasks() => self.cost_of_step(),
            Event::Command(command) if command.verb.only_task().is_none() => self.cost_of_whole(),
            Event::RetryFromParent { .. } | Event::Yield { .. } => self.cost_of_whole(),
            Event::Expire | Event::CancelFromParent { .. } | Event::PauseFromParent { .. } => {
                self.cost_of_step()
            }
            // Any event may get a queued run admitted.
            _ if self.head.state == RunState::Queued => self.cost_of_step(),
            Admit | Assign { .. } | Attempt { .. } | Control { .. } | Wake { .. } => 0,
            Continue { .. } | Event::Recover(_) | Event::Command(_) => 0,
        }
    }

    /// As [`cost_of`](Self::cost_of), for what the run has changed so far or wants loaded next.
    pub fn cost_so_far(&self, wanted: Option<&Wanted>) -> usize {
        let to_load = wanted.map_or(0, |wanted| match wanted.whole {
            true => self.cost_of_whole(),
            false => self.cost_of_tasks(wanted.tasks.len()),
        });
        to_load.max(self.changed_tasks.len())
    }

    fn cost_of_whole(&self) -> usize {
        self.cost_of_tasks(self.task_count())
    }

    fn cost_of_step(&self) -> usize {
        self.cost_of_tasks(self.task_count().min(self.step_size))
    }

    pub(super) fn task_count(&self) -> usize {
        self.workflow.tasks().len() + self.head.tally.size.items as usize
    }

    fn cost_of_tasks(&self, count: usize) -> usize {
        count + self.head.tally.size.bytes.min(count * OUTPUTS_LIMIT_BYTES) / BYTES_PER_TASK
    }
}
