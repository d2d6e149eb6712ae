//! Going through all of a run's tasks, a bounded number in each commit.
//!
//! An admission, a cancel or a pause concerns every task, and a run may have 300,000. So its commit
//! changes the run's head, and stores a [`Walk`] there: what is to be done, and how far that has got.
//! A walk that fits into one step ends in the same commit. The patrol finds any other, and sends an
//! [`Event::Continue`](super::Event::Continue) for each step.
//!
//! A stop holds from its first commit. That commit stops every attempt, no task starts afterwards, and
//! a task that gets an event before the walk has reached it is stopped first.

use serde::{Deserialize, Serialize};

use super::steps::Step;
use super::{Run, RunHead, RunState, TaskRun, TaskState};
use crate::history::Kind;
use crate::workflow::Item;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Walk {
    purpose: Purpose,
    /// The next task, as its position in the file.
    task: u32,
    /// The next of that task's items, once the task itself has been visited.
    item: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    /// Starts the tasks that need no other, in a run that has never started.
    Start,
    /// Starts the tasks that are ready, and rewrites the queued ones, which are in a queue for workers
    /// only while their run is running. Doing so twice is harmless.
    Refresh,
    /// Stops every task.
    Stop,
    /// Stops every task except those that handle a failure. They wait for the end of the walk.
    Abort { is_in_history: bool },
}

impl RunHead {
    /// Whether the run needs an [`Event::Continue`](super::Event::Continue), whatever its tasks say.
    pub fn has_steps_left(&self) -> bool {
        self.tally.walk.is_some() || !self.tally.resets.is_empty()
    }

    /// Whether queued tasks may get a worker. If not, some may still be in a queue until a walk ends.
    pub fn starts_tasks(&self) -> bool {
        self.state == RunState::Running && !self.is_aborting()
    }

    /// Whether a walk is stopping tasks, so that none is to be started or told of its needs.
    pub fn is_stopping_tasks(&self) -> bool {
        self.purpose() == Some(Purpose::Stop) || self.is_aborting()
    }

    pub(super) fn is_aborting(&self) -> bool {
        matches!(self.purpose(), Some(Purpose::Abort { .. }))
    }

    fn purpose(&self) -> Option<Purpose> {
        self.tally.walk.map(|walk| walk.purpose)
    }
}

impl Run {
    /// Begins at the first task, in place of any walk that is under way.
    pub(super) fn begin_walk(&mut self, purpose: Purpose) {
        self.head.tally.walk = Some(Walk { purpose, task: 0, item: None });
        self.deferred.push_front(Step::Walk);
    }

    pub(super) fn begin_first_walk(&mut self) {
        self.begin_walk(Purpose::Start);
        // Nothing is stored of a run that has never started, so its first step needs no load.
        for name in self.stretch().0 {
            self.tasks.entry(name).or_insert_with_key(|name| TaskRun::pending(name));
        }
    }

    /// An abort goes on undisturbed, since it ends with a refresh of the tasks that it leaves.
    pub(super) fn refresh(&mut self) {
        if !self.head.is_aborting() {
            self.begin_walk(Purpose::Refresh);
        }
    }

    /// Stops the tasks that have an attempt now, and the others in steps. Needs the open attempts.
    pub(super) fn begin_stop(&mut self, purpose: Purpose) {
        self.begin_walk(purpose);
        let keys = self.live_keys();
        // A task that this commit has changed may be about to call a sub-workflow.
        let first: Vec<_> = keys.keys().chain(&self.changed_tasks).cloned().collect();
        for name in first {
            if self.is_yet_to_stop(&name) {
                self.note_abort();
                self.stop_task(&name, keys.get(&name).copied());
            }
        }
    }

    /// Stops a task, if a walk is going to. To call before the task hears of an event.
    pub(super) fn catch_up(&mut self, name: &str) {
        if self.is_yet_to_stop(name) {
            self.note_abort();
            self.stop_task(name, None);
        }
    }

    fn is_yet_to_stop(&self, name: &str) -> bool {
        let Some(definition) = self.workflow.task(name).filter(|_| self.head.is_stopping_tasks())
        else {
            return false;
        };
        let task = &self.tasks[name];
        let is_spared = definition.flow.when.handles_failure() || task.stop.is_some();
        // A restart leaves the rows of an earlier list, which are no part of the run.
        let is_unlisted = Item::named(name).is_some_and(|item| {
            self.tasks[item.task].fan_out.is_none_or(|fan_out| item.index >= fan_out.count)
        });
        !(task.state.has_ended() || is_unlisted || (self.head.is_aborting() && is_spared))
    }

    fn note_abort(&mut self) {
        if let Some(Walk { purpose: Purpose::Abort { is_in_history }, .. }) =
            &mut self.head.tally.walk
            && !std::mem::replace(is_in_history, true)
        {
            let message = "a task has failed, and `on_failure` cancels the others";
            self.record(None, Kind::CancelRequested, message);
        }
    }

    /// The task at which the walk stands. Its row tells how many of its items are left.
    pub(super) fn task_of_walk(&self) -> Option<&str> {
        let walk = self.head.tally.walk.filter(|walk| walk.item.is_some())?;
        Some(self.workflow.task_at(walk.task as usize)?.0)
    }

    /// The tasks and items that this commit has room to visit, and the walk that is left after them.
    /// The answer is final once all that it names is loaded.
    pub(super) fn stretch(&self) -> (Vec<String>, Option<Walk>) {
        let mut names = Vec::new();
        let Some(mut walk) = self.head.tally.walk else { return (names, None) };
        let is_start = walk.purpose == Purpose::Start;
        let roots = || self.workflow.tasks().filter(|(_, task)| task.needs.is_empty());
        let size =
            if is_start { roots().take(self.step_size + 1).count() } else { self.task_count() };
        let room = self.room_for(size);
        while let Some((name, definition)) = self.workflow.task_at(walk.task as usize) {
            // The items of a task that has ended have ended too.
            let live = self.tasks.get(name).filter(|task| !is_start && !task.state.has_ended());
            let items = live.and_then(|task| task.fan_out).map_or(0, |fan_out| fan_out.count);
            let is_passed = match walk.item {
                None => is_start && !definition.needs.is_empty(),
                Some(index) => index >= items,
            };
            if is_passed {
                (walk.task, walk.item) = (walk.task + 1, None);
                continue;
            }
            if names.len() == room {
                return (names, Some(walk));
            }
            names.push(match walk.item {
                None => name.to_owned(),
                Some(index) => Item { task: name, index }.to_string(),
            });
            walk.item = Some(walk.item.map_or(0, |index| index + 1));
        }
        (names, None)
    }

    pub(super) fn walk_on(&mut self) {
        if self.head.tally.walk.is_none() {
            return self.write_resets();
        }
        let (names, left) = self.stretch();
        self.tasks_stepped += names.len();
        for name in names {
            if self.head.is_stopping_tasks() {
                self.catch_up(&name);
            } else {
                self.refresh_task(name);
            }
        }
        let walk = self.head.tally.walk.as_mut().expect("no visit ends a walk");
        if let Some(left) = left {
            return (walk.task, walk.item) = (left.task, left.item);
        }
        let has_handlers = || self.workflow.tasks().any(|(_, it)| it.flow.when.handles_failure());
        if self.head.is_aborting() && has_handlers() {
            return self.deferred.push_front(Step::EndAbort);
        }
        self.head.tally.walk = None;
        if self.head.has_steps_left() && self.is_step {
            self.deferred.push_front(Step::Walk);
        }
    }

    fn refresh_task(&mut self, name: String) {
        match self.tasks[&name] {
            // `start_items` gives each item its turn.
            TaskRun { state: TaskState::Pending, .. } if Item::named(&name).is_none() => {
                self.evaluate_if_ready(name);
            }
            TaskRun { state: TaskState::Queued, .. } => {
                if self.definition(&name).control.is_some() {
                    self.steps.push(Step::BeginWait(name.clone()));
                }
                self.changed_tasks.insert(name);
            }
            TaskRun { state: TaskState::Waiting, fan_out: Some(_), .. } => {
                self.start_items_later(&name);
            }
            _ => {}
        }
    }

    /// Lets the tasks that handle a failure go on, after an abort in which they were told of nothing.
    pub(super) fn end_abort(&mut self) {
        self.head.tally.walk = None;
        self.update_blockers();
        self.recount_needs();
    }
}
