//! Starting a task's attempt.
//!
//! A task's templates are filled when it gets a worker, and the result is kept only while an attempt
//! needs it. So a long queue costs neither time nor storage.

use super::size::entry_bytes;
use super::steps::Step;
use super::{Event, Run, TaskState};
use crate::attempt::{self, Attempt, Placement, Process};
use crate::history::Kind;
use crate::workflow::Task;

impl Run {
    /// Starts an attempt. If the run's budget is spent, the task stays queued for a later dispatch.
    pub(super) fn launch(&mut self, name: &str, mut placement: Placement) {
        let number = self.tasks[name].next_attempt();
        if !self.is_in(name, TaskState::Queued) || !self.fill_inputs(name, number) {
            return;
        }
        // A try is meant to be repeated, so nobody need ask its worker whether it may be.
        if self.tasks[name].not_yet.is_some() || self.definition(name).poll_every.is_some() {
            placement.capabilities = placement.capabilities.or(placement.capabilities_of_try);
        }
        let mut cx = attempt::Context::new(self.definition(name), self.fence_timeout, self.now);
        let mut attempt = Attempt::new(name.to_owned(), number, placement, &mut cx);
        attempt.version = Some(self.head.version);
        attempt.inherited_key = self.tasks[name].spare_key;
        self.prepare_try(&mut attempt);
        attempt.resumes_from = self.tasks[name].checkpoint.clone();
        attempt.restores = self.tasks[name].savepoint.clone();
        if let Some(location) = &attempt.restores {
            let message = format!("attempt {number} starts from savepoint {location}");
            self.record(Some(name), Kind::Restored, message);
        }
        self.begin_attempt(attempt);
    }

    /// Puts back an attempt whose assignment the database has lost. This acts as an assignment, so it
    /// is ignored unless the task is about to get one.
    pub(super) fn recover(&mut self, mut attempt: Attempt) {
        let name = attempt.task.clone();
        let task = &self.tasks[&name];
        let is_next = matches!(task.state, TaskState::Queued | TaskState::Retrying)
            && task.attempts < attempt.number;
        let is_due = (is_next || task.goes_on_with(&attempt)) && self.head.starts_tasks();
        let is_new = self.attempts[&attempt.key].is_none();
        if !(is_due && is_new && self.fill_inputs(&name, attempt.number)) {
            return;
        }
        // The worker has had the order to start the attempt, and must not get it again.
        if let Process::Held { reattached, .. } = &mut attempt.process {
            *reattached = true;
        }
        let message = format!(
            "attempt {} is put back on record from the receipt of worker {}: the database had \
             gone back in time",
            attempt.number, attempt.host_name
        );
        self.record(Some(&name), Kind::Recovered, message);
        self.begin_attempt(attempt);
    }

    fn begin_attempt(&mut self, attempt: Attempt) {
        if attempt.try_number() == 1 {
            self.note_attempt(&attempt);
        }
        self.begin_try(&attempt);
        self.enter(&attempt.task, TaskState::Running);
        let task = self.task_mut(&attempt.task);
        (task.attempts, task.spare_key, task.checkpoint) = (attempt.number, None, None);
        // The task's earlier attempts must now look for a late submit of their own.
        for &key in &self.tasks[&attempt.task].late_submitters {
            self.steps.push(Step::Event(Event::Attempt { key, event: attempt::Event::Wake }));
        }
        self.put_attempt(attempt);
    }

    /// Fills the templates for attempt `number`. Returns whether that attempt may begin.
    fn fill_inputs(&mut self, name: &str, number: u32) -> bool {
        if !self.definition(name).has_templates() {
            // The run may have been resumed on a version in which the task has no templates.
            self.task_mut(name).inputs = None;
            return true;
        }
        if self.budget.is_spent() {
            return false;
        }
        let inputs = match self.render(name, Task::fill) {
            Ok(inputs) => inputs.unwrap_or_default(),
            Err(reason) => {
                self.fail(name, reason);
                return false;
            }
        };
        let env_bytes: usize = inputs.env.values().map(String::len).sum();
        self.budget.charge(0, env_bytes + entry_bytes(inputs.with.iter()));
        let task = self.task_mut(name);
        task.inputs = Some(inputs);
        task.inputs_needed_by.insert(number);
        true
    }

    /// An attempt needs its inputs until it is closed, since its clean-up can outlast its end.
    pub(super) fn drop_unneeded_inputs(&mut self) {
        let changed = self.changed_attempts.iter().filter_map(|key| self.attempts[key].as_ref());
        for attempt in changed.filter(|attempt| !attempt.is_open()) {
            if let Some(task) = self.tasks.get_mut(&attempt.task)
                && task.inputs_needed_by.remove(&attempt.number)
            {
                // A late submitter is opened again to search the engine, and needs the inputs for that.
                task.inputs.take_if(|_| {
                    task.inputs_needed_by.is_empty() && task.late_submitters.is_empty()
                });
                self.changed_tasks.insert(attempt.task.clone());
            }
        }
    }
}
