//! A run that a batch has locked, and what of it has yet to be written.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use remora_core::Timestamp;
use remora_core::attempt::Attempt;
use remora_core::batch::Queue;
use remora_core::dispatch::{Requirements, rank};
use remora_core::history::{Entry, Kind};
use remora_core::id::{Key, RunId};
use remora_core::run::{Awaited, Changes, Milestone, Run, RunState, TaskRun, TaskState, Wanted};
use remora_core::workflow::Task;

use crate::Version;
use crate::receipts::RunOrigin;

/// How many tasks a small load is filled up to.
const LOOKAHEAD: usize = 32;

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
    /// The state that the run's row has.
    pub stored_state: RunState,
    /// The length of the head's parameters, variables and outputs.
    pub head_bytes: usize,
    /// The length of all JSON that has been read or written for the tasks and attempts in memory.
    pub text_bytes: AtomicUsize,
    pub unwritten: Option<Unwritten>,
}

#[derive(Default)]
pub(crate) struct Unwritten {
    tasks: BTreeSet<String>,
    attempts: BTreeSet<Key>,
    history: Vec<Entry>,
    pub milestones: Vec<Milestone>,
    replaced_tries: Vec<Key>,
}

impl LockedRun {
    pub fn id(&self) -> RunId {
        self.run.head().id
    }

    /// An estimate of the memory that the run takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.head_bytes + self.run.fixed_bytes() + self.text_bytes.load(Relaxed)
    }

    pub fn count_text(&self, bytes: usize) {
        self.text_bytes.fetch_add(bytes, Relaxed);
    }

    /// Takes over what an earlier batch had in memory, unless the run has been written since.
    pub fn carry_on_from(&mut self, earlier: Self) {
        if (earlier.revision, earlier.version.id) == (self.revision, self.version.id) {
            (self.is_fully_loaded, self.text_bytes) = (earlier.is_fully_loaded, earlier.text_bytes);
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

    /// Adds the next few tasks downstream, so that most edges of a long chain have nothing to load.
    pub fn look_ahead(&self, wanted: &mut Wanted) {
        let mut frontier = VecDeque::from_iter(wanted.tasks.iter().take(LOOKAHEAD).cloned());
        while let Some(task) = frontier.pop_front().filter(|_| wanted.tasks.len() < LOOKAHEAD) {
            let dependents = self.run.workflow().dependents(&task).iter();
            for next in dependents.take(LOOKAHEAD - wanted.tasks.len()) {
                if self.run.task(next).is_none() && wanted.tasks.insert(next.clone()) {
                    frontier.push_back(next.clone());
                }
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

    pub fn unwritten_history(&self) -> impl Iterator<Item = &Entry> {
        self.unwritten.iter().flat_map(|unwritten| &unwritten.history)
    }

    pub fn replaced_tries(&self) -> impl Iterator<Item = (RunId, String)> {
        let keys = self.unwritten.iter().flat_map(|unwritten| &unwritten.replaced_tries);
        keys.map(|key| (self.id(), key.to_string()))
    }

    /// Whether what the run was built on, or what others were, can have changed while its state has not.
    pub fn is_reworked(&self) -> bool {
        let is_repair = |kind| matches!(kind, Kind::Reset | Kind::RetryRequested | Kind::Marked);
        let is_met_wait = |task: &TaskRun| {
            task.state == TaskState::Succeeded && matches!(task.awaits, Some(Awaited::Upstream(_)))
        };
        self.unwritten_history().any(|entry| is_repair(entry.kind))
            || self.unwritten_tasks().any(is_met_wait)
    }

    /// Whether the unwritten changes may start another run, or make one stale.
    pub fn concerns_other_runs(&self) -> bool {
        let state = self.run.head().state;
        state != self.stored_state || state == RunState::Succeeded || self.is_reworked()
    }

    pub fn note_write(&mut self, revision: i64) {
        if self.unwritten.take().is_some() {
            (self.revision, self.stored_state) = (Some(revision), self.run.head().state);
        }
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
