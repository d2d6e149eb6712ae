//! A run that a batch has locked, and what of it has yet to be written.

use std::collections::BTreeSet;
use std::sync::Arc;

use remora_core::Timestamp;
use remora_core::attempt::Attempt;
use remora_core::batch::Queue;
use remora_core::dispatch::{Requirements, rank};
use remora_core::history::Entry;
use remora_core::id::Key;
use remora_core::run::{Changes, Milestone, Run, TaskRun, Wanted};
use remora_core::workflow::Task;
use serde::Serialize;

use crate::Version;
use crate::receipts::RunOrigin;

pub(crate) struct LockedRun {
    pub run: Run,
    pub version: Arc<Version>,
    pub origin: RunOrigin,
    /// The run is subject to admission: other runs can keep it queued.
    pub is_limited: bool,
    /// The run's namespace has alerts for the workflows that name none.
    pub has_default_alerts: bool,
    /// Random, and new with each batch that writes the run. A count could repeat after a failover.
    pub revision: Option<i64>,
    /// All of the run's tasks and attempts are in memory, so there is nothing to load.
    pub is_fully_loaded: bool,
    /// An upper estimate of the memory that it takes.
    pub bytes: usize,
    pub unwritten: Option<Unwritten>,
}

#[derive(Default)]
pub(crate) struct Unwritten {
    tasks: BTreeSet<String>,
    attempts: BTreeSet<Key>,
    pub history: Vec<Entry>,
    pub milestones: Vec<Milestone>,
    pub replaced_tries: Vec<Key>,
}

impl LockedRun {
    /// Takes over what an earlier batch had in memory, unless the run has been written since.
    pub fn carry_on_from(&mut self, earlier: Self) {
        if (earlier.revision, earlier.version.id) == (self.revision, self.version.id) {
            (self.is_fully_loaded, self.bytes) = (earlier.is_fully_loaded, earlier.bytes);
            self.run.carry_on_from(earlier.run);
        }
    }

    /// Takes every step that it can, and returns what must be loaded to go on.
    pub fn advance(&mut self, now: Timestamp) -> Option<Wanted> {
        loop {
            match self.run.advance(now)? {
                wanted if self.is_fully_loaded => self.run.supply(wanted, Vec::new(), Vec::new()),
                wanted => return Some(wanted),
            }
        }
    }

    pub fn take_changes(&mut self) -> Changes {
        let mut changes = self.run.take_changes();
        // Every success may be a recovery, and must cost no statement where nobody would be told.
        changes.alerts.retain(|alert| alert.connection.is_some() || self.has_default_alerts);
        let milestones = std::mem::take(&mut changes.milestones);
        let Changes { tasks, attempts, history, .. } = &changes;
        if changes.changes_rows() {
            self.bytes += estimated_bytes(tasks) + estimated_bytes(attempts);
            let unwritten = self.unwritten.get_or_insert_default();
            unwritten.tasks.extend(tasks.iter().map(|task| task.name.clone()));
            unwritten.attempts.extend(attempts.iter().map(|attempt| attempt.key));
            unwritten.history.extend_from_slice(history);
            unwritten.milestones.extend(milestones);
            for key in &changes.replaced_tries {
                unwritten.attempts.remove(key);
                unwritten.replaced_tries.push(*key);
            }
        }
        changes
    }

    pub fn is_unwritten(&self, task: &str) -> bool {
        self.unwritten.as_ref().is_some_and(|unwritten| unwritten.tasks.contains(task))
    }

    pub fn unwritten_tasks(&self) -> impl Iterator<Item = &TaskRun> {
        let names = self.unwritten.iter().flat_map(|unwritten| &unwritten.tasks);
        names.map(|name| self.run.task(name).expect("what has changed is in memory"))
    }

    pub fn unwritten_attempts(&self) -> impl Iterator<Item = &Attempt> {
        let keys = self.unwritten.iter().flat_map(|unwritten| &unwritten.attempts);
        keys.map(|&key| self.run.attempt(key).expect("what has changed is in memory"))
    }

    pub fn definition(&self, task: &str) -> &Task {
        self.run.definition(task)
    }

    pub fn rank(&self, task: &TaskRun) -> i32 {
        rank(self.run.workflow(), task, self.run.head())
    }

    pub fn queue_of(&self, task: &str) -> Queue {
        Queue {
            route: Requirements::new(&self.version.name.namespace, self.definition(task)),
            pool: self.pool_of(task),
        }
    }

    /// The queue in which the attempt waits for a watcher.
    pub fn watchers_queue(&self, attempt: &Attempt) -> Queue {
        let definition = self.run.definition_for(attempt);
        Queue { route: Requirements::new(&self.version.name.namespace, definition), pool: None }
    }

    /// As `NAMESPACE/NAME`.
    pub fn pool_of(&self, task: &str) -> Option<String> {
        let pool = self.definition(task).pool.as_ref()?;
        Some(format!("{}/{pool}", self.version.name.namespace))
    }
}

pub(crate) fn estimated_bytes<T: Serialize>(rows: &[T]) -> usize {
    size_of_val(rows) + serde_json::to_vec(rows).map_or(0, |json| json.len())
}
