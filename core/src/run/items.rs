//! A task with `for_each`. It waits while its items run, each as a task of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::size::json_bytes;
use super::steps::Step;
use super::{Run, Size, TaskRun, TaskState};
use crate::history::Kind;
use crate::some_of;
use crate::workflow::{GATHERED_LIMIT_BYTES, Item, Outputs, Task};

/// How many items to load at once when each has an `if` to evaluate. The budget may cover only a few.
const CONDITIONS_AT_ONCE: u32 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    pub count: u32,
    pub under_way: u32,
    pub ended: u32,
    /// The index of the next item to start. No earlier item is pending.
    next: u32,
    /// The items' outputs were too large to gather, and no template of the run's version reads them.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub has_dropped_outputs: bool,
}

impl FanOut {
    pub(super) fn of(states: impl Iterator<Item = TaskState>) -> Self {
        states.fold(Self::default(), |fan_out, state| Self {
            count: fan_out.count + 1,
            under_way: fan_out.under_way + u32::from(state.is_under_way()),
            ended: fan_out.ended + u32::from(state.has_ended()),
            ..Self::default()
        })
    }
}

impl TaskRun {
    /// Takes over the result of an item that had the same element, perhaps in another place. Attempts
    /// stay with their place.
    fn take_result_of(&mut self, earlier: Self) {
        let Self { name, attempts, late_submitters, .. } = std::mem::take(self);
        let moved = (earlier.name != name).then(|| format!("it was done as {}", earlier.name));
        let (reason, spare_key, inputs_needed_by) =
            (earlier.reason.or(moved), None, BTreeSet::new());
        *self = Self {
            name,
            attempts,
            late_submitters,
            reason,
            spare_key,
            inputs_needed_by,
            ..earlier
        };
    }
}

fn size_of_list(items: &[Value]) -> Size {
    Size { items: items.len() as u32, bytes: items.iter().map(json_bytes).sum() }
}

impl Run {
    /// The items of a task's `for_each`, if it has one.
    pub(super) fn list_items(&mut self, name: &str) -> Result<Option<Vec<Value>>, String> {
        let items = self.render(name, Task::items)?;
        if let Some(size) = items.as_deref().map(size_of_list) {
            self.check_size(size)?;
            self.budget.charge(size.items as usize, size.bytes);
        }
        Ok(items)
    }

    pub(super) fn create_items(&mut self, name: &str, items: Vec<Value>) {
        // Another task's list may have used up the run's limit since this one was checked.
        if let Err(reason) = self.check_size(size_of_list(&items)) {
            return self.fail(name, reason);
        }
        let count = items.len() as u32;
        let mut done = self.take_earlier_results(name);
        for (name, item) in Item::names(name, count).zip(items) {
            // An earlier list may have had an item in this place.
            let task = self.task_mut(&name);
            task.start_over();
            if let Some(earlier) = done.get_mut(&item.to_string()).and_then(Vec::pop) {
                task.take_result_of(earlier);
            }
            task.item = item;
        }
        let fan_out = FanOut::of(Item::names(name, count).map(|item| self.tasks[&item].state));
        self.task_mut(name).fan_out = Some(fan_out);
        self.enter(name, TaskState::Waiting);
        self.start_items_later(name);
    }

    /// The items that were done before an amendment changed the list, by their elements, last first.
    fn take_earlier_results(&mut self, name: &str) -> BTreeMap<String, Vec<TaskRun>> {
        let count = std::mem::take(&mut self.task_mut(name).earlier_items);
        let mut done = BTreeMap::<_, Vec<_>>::new();
        for index in (0..count).rev() {
            let item = &self.tasks[&Item { task: name, index }.to_string()];
            let is_waived = item.state == TaskState::Skipped && item.mark.is_some();
            if item.state == TaskState::Succeeded || is_waived {
                done.entry(item.item.to_string()).or_default().push(item.clone());
            }
        }
        done
    }

    fn fan_out_mut(&mut self, name: &str) -> &mut FanOut {
        self.task_mut(name).fan_out.as_mut().expect("a task with items has a fan-out")
    }

    pub(super) fn count_item(&mut self, name: &str, from: TaskState, to: TaskState) {
        if from.is_under_way() && to.is_under_way() {
            return;
        }
        let fan_out = self.fan_out_mut(name);
        fan_out.under_way =
            fan_out.under_way + u32::from(to.is_under_way()) - u32::from(from.is_under_way());
        if to.has_ended() {
            fan_out.ended += 1;
            self.start_items_later(name);
        }
    }

    pub(super) fn start_items_later(&mut self, name: &str) {
        if self.starting_items.insert(name.to_owned()) {
            self.steps.push(Step::StartItems(name.to_owned()));
        }
    }

    /// The items that `max_active` lets start now, or all items once they have all ended.
    pub(super) fn next_items(&self, task: &str) -> impl Iterator<Item = String> {
        let FanOut { count, under_way, ended, next, .. } =
            self.tasks[task].fan_out.unwrap_or_default();
        let limit = self.definition(task).flow.for_each.as_ref().and_then(|it| it.max_active);
        let room = limit.unwrap_or(count).saturating_sub(under_way);
        let is_stopping = self.head.state.is_stopping() || self.head.is_aborting();
        let room = if is_stopping { 0 } else { room.min(self.items_at_once(task)) };
        let indices = if ended == count { 0..count } else { next..count.min(next + room) };
        indices.map(move |index| Item { task, index }.to_string())
    }

    fn items_at_once(&self, task: &str) -> u32 {
        if self.has_condition_per_item(task) { CONDITIONS_AT_ONCE } else { self.step_size as u32 }
    }

    fn has_condition_per_item(&self, task: &str) -> bool {
        self.definition(task).flow.condition.as_ref().is_some_and(|it| it.is_per_item)
    }

    /// Starts the items that `max_active` allows, or ends the task once all have ended.
    pub(super) fn start_items(&mut self, name: &str) {
        self.starting_items.remove(name);
        let TaskRun { state: TaskState::Waiting, fan_out: Some(fan_out), .. } = self.tasks[name]
        else {
            return;
        };
        let items: Vec<_> = self.next_items(name).collect();
        // An earlier step may have changed which items are next, and those are not loaded yet.
        if !items.iter().all(|item| self.tasks.contains_key(item)) {
            return self.start_items_later(name);
        }
        if fan_out.ended == fan_out.count {
            return self.gather(name, &items);
        }
        let is_costly = self.has_condition_per_item(name);
        for item in &items {
            // An item that this commit has made is written anyway.
            let is_extra_row = !self.changed_tasks.contains(item);
            if (is_costly && self.budget.is_spent()) || (is_extra_row && self.room() == 0) {
                return self.postpone(name);
            }
            self.tasks_stepped += usize::from(is_extra_row);
            self.fan_out_mut(name).next += 1;
            if self.is_in(item, TaskState::Pending) {
                self.evaluate(item);
            } else {
                self.start_items_later(name);
            }
        }
        if items.len() == self.items_at_once(name) as usize {
            self.start_items_later(name);
        }
    }

    fn gather(&mut self, name: &str, items: &[String]) {
        let in_state = |state| items.iter().filter(|it| self.is_in(it, state)).collect::<Vec<_>>();
        let (failed, cancelled) = (in_state(TaskState::Failed), in_state(TaskState::Cancelled));
        let (state, reason) = match failed.first() {
            Some(first) => {
                let cause = self.tasks[*first].reason.as_deref().unwrap_or_default();
                let (count, all, names) = (failed.len(), items.len(), some_of(&failed));
                let reason = format!("{count} of {all} items failed ({names}): {cause}");
                (TaskState::Failed, Some(reason))
            }
            None if !cancelled.is_empty() => (TaskState::Cancelled, None),
            None => (TaskState::Succeeded, None),
        };
        self.task_mut(name).is_final =
            failed.iter().chain(&cancelled).any(|item| self.tasks[*item].is_final);
        let too_large =
            format!("its items' outputs come to over {} MiB", GATHERED_LIMIT_BYTES >> 20);
        let are_handed_to_parent = self.head.parent.is_some() && self.workflow.outputs.is_empty();
        match self.gathered_outputs(items) {
            Some(outputs) => self.task_mut(name).outputs = outputs,
            // A template would take the outputs for missing, and with `default` go on with a wrong value.
            None if state == TaskState::Succeeded
                && (are_handed_to_parent || self.workflow.reads_outputs_of(name)) =>
            {
                let reason =
                    format!("{too_large}: keep large values in files, and pass their names");
                return self.fail_permanently(name, reason);
            }
            None => {
                self.fan_out_mut(name).has_dropped_outputs = true;
                let message = format!("it has no outputs, since {too_large}");
                self.record(Some(name), Kind::Refused, message);
            }
        }
        self.end(name, state, reason);
    }

    /// For each output, a JSON list with an element for each item. `None` if the lists are too large.
    fn gathered_outputs(&self, items: &[String]) -> Option<Outputs> {
        let outputs = || items.iter().map(|item| &self.tasks[item].outputs);
        let names: BTreeSet<_> = outputs().flat_map(Outputs::keys).collect();
        let mut room = GATHERED_LIMIT_BYTES;
        let list = |name: &String| {
            let list: Value = outputs().map(|outputs| outputs.get(name).cloned()).collect();
            let text = list.to_string();
            room = room.checked_sub(text.len())?;
            Some((name.clone(), text))
        };
        names.into_iter().map(list).collect()
    }
}
