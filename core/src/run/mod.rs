//! The state machine of a run.
//!
//! An event must cost in proportion to what it changes, so a [`Run`] starts with only its head in
//! memory, and asks for the rest as it goes:
//!
//! ```text
//! run.submit(event);
//! while let Some(wanted) = run.advance(now) {
//!     let (tasks, attempts) = load(&wanted);
//!     run.supply(wanted, tasks, attempts);
//! }
//! commit(run.take_changes());
//! ```

mod amendment;
mod attempts;
mod budget;
mod carry_over;
mod command;
mod controls;
mod items;
mod launch;
mod lifecycle;
mod milestones;
mod needs;
mod new;
mod overrun;
mod refusal;
mod relatives;
mod repair;
mod reruns;
mod resets;
mod seen;
mod sensors;
mod size;
mod snapshot;
mod state;
mod steps;
mod suspension;
mod tasks;
#[cfg(test)]
mod tests;
mod variables;
mod walk;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub use amendment::{Amended, Amendment, Former, NewVersion, RestartWith};
pub use budget::{Budget, TASKS_PER_STEP};
pub use command::{Accepted, Action, Actor, Answer, Command, Verb};
pub use controls::{Awaited, Call, ControlEvent};
pub use items::FanOut;
pub use milestones::{AttemptLabel, End, Milestone};
pub use needs::Needs;
pub use new::{LogicalTime, NewRuns, Source};
pub use refusal::{Refusal, superseded_by};
pub use relatives::{Ancestor, DetachedChild, Relatives};
pub use repair::{Mark, Marked, RetryScope};
pub use reruns::Reruns;
pub use resets::Resets;
pub use seen::Seen;
pub use sensors::NotYet;
pub use size::Size;
pub use snapshot::{Plan, Snapshot};
pub use state::{Parent, RunHead, RunState, Tally, TaskRun, TaskState, Trigger};
use steps::Step;
pub use steps::Wanted;
pub use suspension::{Resume, Suspension};
pub use variables::CurrentVariables;
pub use walk::Walk;

use crate::Timestamp;
use crate::alert::Alert;
use crate::attempt::{self, Attempt, Placement, Visit};
use crate::history::Entry;
use crate::id::{Key, RequestId, RunId};
use crate::secret::sealed::{Cipher, NoCipher};
use crate::workflow::Workflow;

/// Every event may be repeated, and may come late.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// [Admission](crate::admission) has let a queued run start.
    Admit,
    /// The run waits for the run `to`, and keeps it queued. Ignored while any of its tasks is working.
    Yield { to: RunId },
    /// The run's deadline or timeout may have passed.
    Expire,
    /// Somebody asks for a change; see [`Command`].
    Command(Box<Command>),
    /// The run is a sub-workflow, and its parent's task has begun this new attempt.
    RetryFromParent { attempt: u32, amendment: Amendment },
    /// The run is a sub-workflow, and this attempt of its parent's task is being stopped.
    CancelFromParent { attempt: u32 },
    /// The run is a sub-workflow, and its parent has been paused or resumed.
    PauseFromParent { is_paused: bool },
    /// News for a task that needs no worker. Ignored unless this attempt of it is still waiting.
    Control { task: String, attempt: u32, event: ControlEvent },
    /// Dispatch has chosen a worker for a queued task.
    Assign { task: String, placement: Placement },
    /// Takes the next step of work that was too much for one commit: that of these postponed tasks,
    /// and that of the run's [`Walk`].
    Continue { tasks: Vec<String> },
    /// Restores an attempt whose assignment the database has lost, as its worker got it.
    Recover(Box<Attempt>),
    /// The task's `wake_at` may have passed.
    Wake { task: String },
    /// Something has happened to one attempt.
    Attempt { key: Key, event: attempt::Event },
}

impl From<Command> for Event {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}

/// What to commit, and what to do after the commit.
#[derive(Debug, Default)]
pub struct Changes {
    pub head: Option<RunHead>,
    /// The run's version, if that or its parameters have been amended.
    pub version: Option<i32>,
    /// A command has changed the head's `vars`, which are written only then.
    pub has_new_vars: bool,
    pub tasks: Vec<TaskRun>,
    pub attempts: Vec<Attempt>,
    /// Sensors' tries to delete, with their logs, before the `attempts` that replace them are stored.
    pub replaced_tries: Vec<Key>,
    pub history: Vec<Entry>,
    pub alerts: Vec<Alert>,
    /// Empty unless the run is [`Run::with_milestones`].
    pub milestones: Vec<Milestone>,
    /// Sub-workflow runs to create in the same transaction, so that a crash cannot create one twice.
    pub calls: Vec<Call>,
    pub visits: Vec<(Key, Visit)>,
    /// One for each command that has a request ID.
    pub answers: Vec<(RequestId, Answer)>,
}

impl Changes {
    pub fn changes_rows(&self) -> bool {
        self.head.is_some() || self.tasks.len() + self.attempts.len() + self.history.len() > 0
    }
}

pub struct Run {
    workflow: Arc<Workflow>,
    /// See [`RunHead::coming_version`].
    coming_workflow: Option<Arc<Workflow>>,
    fence_timeout: Duration,
    cipher: Arc<dyn Cipher>,
    /// The time that [`Run::advance`] was last given.
    now: Timestamp,
    head: RunHead,
    tasks: BTreeMap<String, TaskRun>,
    /// `None` for a key that the run does not have.
    attempts: BTreeMap<Key, Option<Attempt>>,
    /// Every task and every open attempt is in memory.
    is_fully_loaded: bool,
    /// Every open attempt is in memory, with its task.
    has_open_attempts_loaded: bool,
    /// The run counts towards the limits on active runs.
    is_admitted: bool,
    notes_milestones: bool,
    relatives: Relatives,
    budget: Budget,
    /// How many tasks one commit may go through; see [`TASKS_PER_STEP`].
    step_size: usize,
    tasks_stepped: usize,
    /// This commit has an [`Event::Continue`], and so is one that other runs do not wait for.
    is_step: bool,
    /// The tasks that were queued in changes that have been taken, and are not yet committed.
    queued_in_commit: Vec<String>,
    steps: Vec<Step>,
    /// Steps that need consistent counts, and so are taken one at a time, once `steps` is empty.
    deferred: VecDeque<Step>,
    /// The tasks that have a [`Step::StartItems`] in `steps`, which needs no second one.
    starting_items: BTreeSet<String>,
    stored_head: RunHead,
    changed_tasks: BTreeSet<String>,
    /// The old sizes of the changed tasks, until `update_size` has counted the difference.
    sizes_before_change: BTreeMap<String, Size>,
    changed_attempts: BTreeSet<Key>,
    /// All but the changed rows, which [`Run::take_changes`] adds.
    changes: Changes,
}

impl Run {
    pub fn new(head: RunHead, workflow: Arc<Workflow>, fence_timeout: Duration) -> Self {
        Self {
            workflow,
            coming_workflow: None,
            fence_timeout,
            cipher: Arc::new(NoCipher),
            now: head.queued_at,
            stored_head: head.clone(),
            is_admitted: head.state != RunState::Queued
                && !head.state.has_ended()
                && !head.tally.was_stopped_in_queue,
            head,
            tasks: BTreeMap::new(),
            attempts: BTreeMap::new(),
            is_fully_loaded: false,
            has_open_attempts_loaded: false,
            notes_milestones: false,
            relatives: Relatives::default(),
            budget: Budget::default(),
            step_size: TASKS_PER_STEP,
            tasks_stepped: 0,
            is_step: false,
            queued_in_commit: Vec::new(),
            steps: Vec::new(),
            deferred: VecDeque::new(),
            starting_items: BTreeSet::new(),
            changed_tasks: BTreeSet::new(),
            sizes_before_change: BTreeMap::new(),
            changed_attempts: BTreeSet::new(),
            changes: Changes::default(),
        }
    }

    /// Lets the run's templates read outputs that have secrets in them.
    #[must_use]
    pub fn with_cipher(self, cipher: Arc<dyn Cipher>) -> Self {
        Self { cipher, ..self }
    }

    /// Takes over what an earlier `Run` has in memory, to save loading it. The run must not have been
    /// written since that one's changes were.
    pub fn carry_on_from(&mut self, earlier: Self) {
        (self.tasks, self.attempts, self.is_fully_loaded) =
            (earlier.tasks, earlier.attempts, earlier.is_fully_loaded);
    }

    /// The memory that the loaded tasks and attempts take, without their texts.
    pub fn fixed_bytes(&self) -> usize {
        self.tasks.len() * size_of::<TaskRun>() + self.attempts.len() * size_of::<Attempt>()
    }

    /// The task, if it is in memory.
    pub fn task(&self, name: &str) -> Option<&TaskRun> {
        self.tasks.get(name)
    }

    /// The attempt, if it is in memory.
    pub fn attempt(&self, key: Key) -> Option<&Attempt> {
        self.attempts.get(&key)?.as_ref()
    }

    pub fn head(&self) -> &RunHead {
        &self.head
    }

    pub fn workflow(&self) -> &Arc<Workflow> {
        &self.workflow
    }

    pub fn submit(&mut self, event: Event) {
        match event {
            Event::Command(_) | Event::RetryFromParent { .. } => {
                self.deferred.push_back(Step::Event(event))
            }
            _ => self.steps.push(Step::Event(event)),
        }
    }

    pub fn take_changes(&mut self) -> Changes {
        assert!(self.steps.is_empty(), "a run is stored only when it has come to rest");
        self.drop_unneeded_inputs();
        self.update_size();
        for name in &self.changed_tasks {
            self.head.tally.resets.remove(&self.workflow, name);
            if self.is_in(name, TaskState::Queued) {
                self.queued_in_commit.push(name.clone());
            }
        }
        let stored_head = mem::replace(&mut self.stored_head, self.head.clone());
        let (tasks, attempts) =
            (mem::take(&mut self.changed_tasks), mem::take(&mut self.changed_attempts));
        Changes {
            head: (stored_head != self.head).then(|| self.head.clone()),
            calls: tasks.iter().filter_map(|name| self.call_of(name)).collect(),
            tasks: tasks.iter().map(|name| self.tasks[name].clone()).collect(),
            attempts: attempts.iter().filter_map(|key| self.attempts[key].clone()).collect(),
            ..mem::take(&mut self.changes)
        }
    }
}
