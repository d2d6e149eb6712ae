//! The tasks that a retry or a restart has reset, and whose rows have yet to be written.
//!
//! After a large run's cancel or failure, most tasks are reset alike. The commit that decides the reset
//! therefore stores them in the run's head, as ranges, and later steps write their rows. Until then each
//! such row is reset as it is read, so no rule ever sees the difference.
//!
//! Queries do see the old rows. So only tasks that have left nothing for other runs wait like this: a
//! success or a sub-workflow is taken back in the deciding commit.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Needs, Run, TaskRun, TaskState};
use crate::workflow::{Item, Workflow};

/// Each commit writes the head. The tasks in shorter ranges than this many are written at once.
const RANGES_LIMIT: usize = 256;

/// Sorted, and no two overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resets(Vec<ResetRange>);

/// Neighbouring tasks, or neighbouring items of one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ResetRange {
    first: TaskPosition,
    count: u32,
    by: ResetBy,
    /// What each has counted of its needs after the reset.
    needs: Needs,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ResetBy {
    Retry,
    Restart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct TaskPosition {
    /// For an item, the position of its task in the file.
    list: Option<u32>,
    index: u32,
}

impl TaskPosition {
    fn of(workflow: &Workflow, name: &str) -> Option<Self> {
        let in_file = workflow.index_of(Item::task_of(name))? as u32;
        Some(match Item::named(name) {
            None => Self { list: None, index: in_file },
            Some(Item { index, .. }) => Self { list: Some(in_file), index },
        })
    }

    fn name(self, workflow: &Workflow) -> String {
        let in_file = workflow.task_at(self.list.unwrap_or(self.index) as usize);
        let (task, _) = in_file.expect("resets are written before a run changes its version");
        self.list.map_or_else(|| task.to_owned(), |_| Item { task, index: self.index }.to_string())
    }

    fn plus(self, count: u32) -> Self {
        Self { index: self.index + count, ..self }
    }
}

impl Resets {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Brings a row that has just been read up to date.
    pub fn apply_to(&self, workflow: &Workflow, task: &mut TaskRun) {
        let Some((range, _)) = self.find(workflow, &task.name) else { return };
        match self.0[range].by {
            ResetBy::Retry => task.reset_for_retry(),
            ResetBy::Restart => task.start_over(),
        }
        task.needs = self.0[range].needs.clone();
    }

    /// Takes out a task whose row is being written.
    pub(super) fn remove(&mut self, workflow: &Workflow, name: &str) {
        let Some((index, offset)) = self.find(workflow, name) else { return };
        let range = &self.0[index];
        let (first, count) = (range.first.plus(offset + 1), range.count - offset - 1);
        let rest = [
            ResetRange { count: offset, ..range.clone() },
            ResetRange { first, count, ..range.clone() },
        ];
        self.0.splice(index..=index, rest.into_iter().filter(|range| range.count > 0));
    }

    /// The index of the task's range, and the task's offset in that.
    fn find(&self, workflow: &Workflow, name: &str) -> Option<(usize, u32)> {
        let position = self.0.first().and_then(|_| TaskPosition::of(workflow, name))?;
        let index = self.0.partition_point(|range| range.first <= position).checked_sub(1)?;
        let ResetRange { first, count, .. } = self.0[index];
        (position < first.plus(count)).then(|| (index, position.index - first.index))
    }

    fn names<'a>(&'a self, workflow: &'a Workflow) -> impl Iterator<Item = String> + 'a {
        let positions = self.0.iter().flat_map(|it| (0..it.count).map(|n| it.first.plus(n)));
        positions.map(|position| position.name(workflow))
    }
}

impl Run {
    /// Whether the row of a task that is about to be reset could be left as it is for a while.
    pub(super) fn may_reset_later(&self, name: &str) -> bool {
        use TaskState::{Cancelled, Failed, UpstreamFailed};

        let task = &self.tasks[name];
        matches!(task.state, Cancelled | Failed | UpstreamFailed)
            && task.child.is_none()
            && task.fan_out.is_none()
            && !task.is_postponed
            && !self.changed_tasks.contains(name)
    }

    /// Takes tasks that [may be reset later](Self::may_reset_later), and have now been reset in memory,
    /// out of this commit, if they are more than one step's.
    pub(super) fn reset_later(&mut self, names: Vec<String>, by: ResetBy) {
        let is_plain = |task: &&TaskRun| task.blocks.is_empty() && task.needs.blocked_by.is_empty();
        let tasks = names.iter().map(|name| &self.tasks[name]).filter(is_plain);
        let mut tasks: Vec<_> = tasks
            .filter_map(|task| Some((TaskPosition::of(&self.workflow, &task.name)?, &task.needs)))
            .collect();
        if tasks.len() <= self.step_size {
            return;
        }
        tasks.sort_by_key(|(position, _)| *position);
        let alike = tasks.chunk_by(|(a, needs), (b, next)| a.plus(1) == *b && needs == next);
        let range = |tasks: &[(TaskPosition, &Needs)]| {
            let (first, needs) = tasks[0];
            ResetRange { first, count: tasks.len() as u32, by, needs: needs.clone() }
        };
        let mut ranges: Vec<_> = alike.map(range).collect();
        ranges.sort_by_key(|range| Reverse(range.count));
        ranges.truncate(RANGES_LIMIT);
        let later = Resets(ranges);
        later.names(&self.workflow).for_each(|name| _ = self.changed_tasks.remove(&name));
        let Resets(all) = &mut self.head.tally.resets;
        all.extend(later.0);
        all.sort_by_key(|range| range.first);
    }

    /// The tasks whose reset this commit has room to write.
    pub(super) fn next_resets(&self) -> Vec<String> {
        let names = self.head.tally.resets.names(&self.workflow);
        names.filter(|name| !self.changed_tasks.contains(name)).take(self.room()).collect()
    }

    pub(super) fn write_resets(&mut self) {
        let names = self.next_resets();
        self.tasks_stepped += names.len();
        self.changed_tasks.extend(names);
    }

    /// For a run that is fully loaded, and whose tasks are about to get other positions.
    pub(super) fn write_all_resets(&mut self) {
        let resets = std::mem::take(&mut self.head.tally.resets);
        self.changed_tasks.extend(resets.names(&self.workflow));
    }
}
