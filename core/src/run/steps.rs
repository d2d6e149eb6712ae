//! A run's queue of steps, and the stored state that each step needs to have loaded.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use serde_json::Value;

use super::needs::NeedOutcome;
use super::{Event, Run, TaskRun, TaskState};
use crate::Timestamp;
use crate::attempt::Attempt;
use crate::id::Key;
use crate::workflow::Item;

/// How many tasks to ask for at once when a failure or a skip spreads. Level by level would take a
/// round trip for each link of a chain, and all at once could fetch a subgraph that it never reaches.
const LOOKAHEAD: usize = 1000;

pub(super) enum Step {
    /// Applies an event from outside the run.
    Event(Event),
    /// One of the needs of `task` has ended.
    NeedEnded { task: String, outcome: NeedOutcome },
    /// `blocker`, an ancestor of `task` that was running again, has ended.
    Unblock { task: String, blocker: String },
    /// Decides whether a task runs, now that all its needs have ended.
    Evaluate(String),
    /// Begins the wait of a queued task that needs no worker.
    BeginWait(String),
    /// Creates the items of a `for_each` task.
    CreateItems { task: String, items: Vec<Value> },
    /// Starts more items of a `for_each` task, up to `max_active`, or ends the task once all have ended.
    StartItems(String),
    /// Cancels the other tasks, because one has failed and `on_failure` is `cancel`.
    Abort,
    /// Takes the run's [`Walk`](super::Walk) as far as this commit has room.
    Walk,
    /// Ends the walk of an `Abort`, in a workflow that has tasks to handle the failure.
    EndAbort,
    /// Collects the run's outputs and ends it, once every task has ended well.
    Succeed,
    /// Begins the next generation, once every task has ended for a restart.
    Reset,
    /// Lets the run go on, because a suspension has failed and left no task suspended.
    Unpause,
}

#[derive(Debug, Default, PartialEq)]
pub struct Wanted {
    /// Load every task and every open attempt.
    pub whole: bool,
    /// Load every open attempt, and its task.
    pub open_attempts: bool,
    pub tasks: BTreeSet<String>,
    /// Load each of these attempts, and its task.
    pub attempts: BTreeSet<Key>,
}

impl Run {
    /// Takes every step that it can. Returns what must be loaded to go on, or `None` when no step is
    /// left.
    pub fn advance(&mut self, now: Timestamp) -> Option<Wanted> {
        self.now = now;
        loop {
            if self.steps.is_empty() {
                self.steps.extend(self.deferred.pop_front());
            }
            if self.steps.is_empty() {
                self.end_if_done();
            }
            if self.steps.is_empty() {
                return None;
            }
            let mut wanted = Wanted::default();
            self.steps.iter().for_each(|step| self.want_for(step, &mut wanted));
            if wanted != Wanted::default() {
                return Some(wanted);
            }
            mem::take(&mut self.steps).into_iter().for_each(|step| self.take_step(step));
        }
    }

    /// Adds the rows that were loaded for `wanted`. A task or attempt already in memory is newer, and
    /// stays.
    pub fn supply(&mut self, wanted: Wanted, tasks: Vec<TaskRun>, attempts: Vec<Attempt>) {
        for mut task in tasks {
            self.head.tally.resets.apply_to(&self.workflow, &mut task);
            self.tasks.entry(task.name.clone()).or_insert(task);
        }
        for attempt in attempts {
            self.attempts.entry(attempt.key).or_insert(Some(attempt));
        }
        for key in wanted.attempts {
            self.attempts.entry(key).or_default();
        }
        self.is_fully_loaded |= wanted.whole;
        self.has_open_attempts_loaded |= wanted.open_attempts;
        let all = self.workflow.tasks().map(|(name, _)| name).take_while(|_| wanted.whole);
        for name in all.chain(wanted.tasks.iter().map(String::as_str)) {
            self.tasks.entry(name.to_owned()).or_insert_with(|| TaskRun::pending(name));
        }
    }

    fn take_step(&mut self, step: Step) {
        match step {
            Step::Event(event) => self.apply(event),
            // The walk will stop the task. One that an abort spares is refreshed after that.
            Step::Evaluate(_) | Step::CreateItems { .. } | Step::BeginWait(_)
                if self.head.is_stopping_tasks() => {}
            Step::NeedEnded { task, outcome } if self.is_in(&task, TaskState::Pending) => {
                self.task_mut(&task).needs.count(outcome);
                self.evaluate_if_ready(task);
            }
            Step::Unblock { task, blocker } if self.is_in(&task, TaskState::Pending) => {
                self.task_mut(&task).needs.blocked_by.remove(&blocker);
                self.evaluate_if_ready(task);
            }
            Step::Evaluate(task) if self.is_in(&task, TaskState::Pending) => self.evaluate(&task),
            Step::CreateItems { task, items } if self.is_in(&task, TaskState::Pending) => {
                self.create_items(&task, items);
            }
            Step::BeginWait(task) if self.is_in(&task, TaskState::Queued) => self.begin_wait(&task),
            // The task was cancelled in the meantime.
            Step::NeedEnded { .. } | Step::Unblock { .. } => {}
            Step::Evaluate(_) | Step::CreateItems { .. } | Step::BeginWait(_) => {}
            Step::StartItems(name) => self.start_items(&name),
            Step::Abort => self.abort(),
            Step::Walk => self.walk_on(),
            Step::EndAbort => self.end_abort(),
            Step::Succeed => self.succeed(),
            Step::Reset => self.reset(),
            Step::Unpause => self.run_unless_parent_is_paused(),
        }
    }

    fn want_for(&self, step: &Step, wanted: &mut Wanted) {
        match step {
            Step::Event(Event::Admit | Event::PauseFromParent { .. }) | Step::Unpause => {}
            Step::Event(Event::Expire | Event::CancelFromParent { .. }) | Step::Abort => {
                self.want_open_attempts(wanted);
            }
            Step::Event(Event::Command(command)) if !command.verb.reads_tasks() => {
                self.want_open_attempts(wanted);
            }
            Step::Walk if self.head.tally.walk.is_none() => {
                self.next_resets().iter().for_each(|task| _ = self.want_task(task, wanted));
            }
            Step::Walk => {
                let (tasks, _) = self.stretch();
                for task in tasks.iter().map(String::as_str).chain(self.task_of_walk()) {
                    self.want_task(task, wanted);
                }
            }
            Step::Event(Event::Recover(attempt)) => {
                self.want_task(&attempt.task, wanted);
                self.want_reads(&attempt.task, wanted);
                if !self.attempts.contains_key(&attempt.key) {
                    wanted.attempts.insert(attempt.key);
                }
            }
            Step::Event(Event::Attempt { key, .. }) => match self.attempts.get(key) {
                None => _ = wanted.attempts.insert(*key),
                Some(Some(attempt)) => _ = self.want_task(&attempt.task, wanted),
                Some(None) => {}
            },
            Step::Event(Event::Assign { task, .. }) => {
                self.want_task(task, wanted);
                if self.workflow.task(task).is_some_and(|it| it.has_templates()) {
                    self.want_reads(task, wanted);
                }
            }
            Step::Event(Event::Command(command)) => match command.verb.only_task() {
                // A name that the workflow lacks must not get a row.
                Some(task) if self.workflow.task(task).is_none() => {}
                Some(task) => _ = self.want_task(task, wanted),
                None => wanted.whole |= !self.is_fully_loaded,
            },
            Step::Event(Event::Continue { tasks }) => {
                tasks.iter().for_each(|task| _ = self.want_task(task, wanted));
            }
            Step::Event(Event::Wake { task } | Event::Control { task, .. })
            | Step::Unblock { task, .. }
            | Step::NeedEnded { task, outcome: NeedOutcome::Succeeded | NeedOutcome::Tolerated } => {
                self.want_task(task, wanted);
            }
            Step::NeedEnded { task, outcome: NeedOutcome::Skipped | NeedOutcome::Failed(_) } => {
                let mut frontier = VecDeque::from([task]);
                while let Some(task) = frontier.pop_front() {
                    if self.want_task(task, wanted) && wanted.tasks.len() < LOOKAHEAD {
                        frontier.extend(self.workflow.dependents(task));
                    }
                }
            }
            Step::Evaluate(task) | Step::BeginWait(task) => self.want_reads(task, wanted),
            Step::CreateItems { task, items } => {
                Item::names(task, self.tasks[task].earlier_items.max(items.len() as u32))
                    .for_each(|it| _ = self.want_task(&it, wanted));
            }
            Step::StartItems(task) => {
                self.want_reads(task, wanted);
                self.next_items(task).for_each(|item| _ = self.want_task(&item, wanted));
            }
            Step::Event(_) | Step::EndAbort | Step::Succeed | Step::Reset => {
                wanted.whole |= !self.is_fully_loaded;
            }
        }
    }

    fn want_open_attempts(&self, wanted: &mut Wanted) {
        wanted.open_attempts |= !self.is_fully_loaded && !self.has_open_attempts_loaded;
        // An item's attempt comes without the task that has the list.
        let open = self.attempts.values().flatten().filter(|attempt| attempt.outcome.is_none());
        open.for_each(|attempt| _ = self.want_task(&attempt.task, wanted));
    }

    fn want_reads(&self, task: &str, wanted: &mut Wanted) {
        // A late event may name a task that a version has removed.
        for read in self.workflow.task(task).into_iter().flat_map(|it| &it.reads) {
            self.want_task(read, wanted);
        }
    }

    /// Returns whether the task is newly wanted. An item is always loaded with its `for_each` task.
    fn want_task(&self, name: &str, wanted: &mut Wanted) -> bool {
        if let Some(item) = Item::named(name) {
            self.want_task(item.task, wanted);
        }
        !self.tasks.contains_key(name) && wanted.tasks.insert(name.to_owned())
    }
}
