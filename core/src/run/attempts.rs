//! A task's attempts, and what their ends mean for it.

use std::collections::BTreeMap;

use super::{Run, RunState, Size, TaskRun, TaskState};
use crate::alert;
use crate::attempt::{self, Attempt, Capabilities, Outcome};
use crate::history::Kind;
use crate::id::Key;
use crate::workflow::{IfUnreachable, Item, OnWorkerLoss};

/// How many of a task's earlier attempts are watched for a late submit. Each costs a search on
/// the engine now and then, and a request that outlasts this many attempts is not to be expected.
const LATE_SUBMITTERS_LIMIT: usize = 8;

impl TaskRun {
    pub(super) fn add_late_submitter(&mut self, key: Key) {
        self.late_submitters.insert(0, key);
        self.late_submitters.truncate(LATE_SUBMITTERS_LIMIT);
    }

    /// Makes the task pending, and keeps only what concerns its earlier attempts. A spare key is not used
    /// again, since a late submit with it would have the old inputs.
    pub(super) fn start_over(&mut self) {
        let Self { name, attempts, late_submitters, spare_key, former, waited_ms, .. } =
            std::mem::take(self);
        *self = Self { name, attempts, late_submitters, former, waited_ms, ..Self::default() };
        spare_key.into_iter().for_each(|key| self.add_late_submitter(key));
    }
}

impl Run {
    pub(super) fn apply_to_attempt(&mut self, key: Key, event: attempt::Event) {
        let Some(before) = self.attempts[&key].clone() else { return };
        let mut attempt = before.clone();
        let outputs_read = || self.workflow.outputs_read_of(Item::task_of(&before.task));
        let mut cx =
            attempt::Context::new(self.definition_for(&attempt), self.fence_timeout, self.now);
        let task = &self.tasks[&attempt.task];
        let is_between_attempts = matches!(task.state, TaskState::Queued | TaskState::Retrying);
        cx.is_superseded = (task.state.has_attempt() || is_between_attempts)
            && task.late_submitters.contains(&key);
        (cx.failures, cx.outputs_read) = (task.failures, &outputs_read);
        cx.is_abandoned = attempt.outcome.is_none() && !self.awaits(&attempt);
        attempt.apply(event, &mut cx);
        let attempt::Context { history, visit, .. } = cx;

        self.changes.visits.extend(visit.map(|visit| (key, visit)));
        for (kind, message) in history {
            self.record(Some(&attempt.task), kind, message);
        }
        if before.state() != attempt.state() {
            self.note_attempt(&attempt);
        }
        let was_awaited = before.outcome.is_none() && self.awaits(&attempt);
        if was_awaited {
            self.follow_savepoints(&attempt);
            let definition = self.definition(&attempt.task);
            if attempt.awaits_host(definition) && !before.awaits_host(definition) {
                self.alert_of_host(&attempt);
            }
        }
        let is_redeemed =
            self.awaits_successor(&attempt) && attempt.redeem(self.definition(&attempt.task));
        if is_redeemed {
            let message =
                format!("attempt {} had succeeded after all, and is not repeated", attempt.number);
            self.record(Some(&attempt.task), Kind::Redeemed, message);
        }
        let checkpoint = if attempt.outcome.is_some() { attempt.take_checkpoint() } else { None };
        if (was_awaited || is_redeemed)
            && let Some(outcome) = &attempt.outcome
        {
            self.keep_checkpoint(&attempt.task, checkpoint);
            self.attempt_ended(&attempt, outcome);
        }
        if attempt != before {
            self.put_attempt(attempt);
        }
    }

    pub(super) fn put_attempt(&mut self, attempt: Attempt) {
        self.changed_attempts.insert(attempt.key);
        self.attempts.insert(attempt.key, Some(attempt));
    }

    /// A run at its size limit keeps none, and the task's next attempt starts from the beginning.
    fn keep_checkpoint(&mut self, name: &str, checkpoint: Option<String>) {
        let fits = |it: &String| self.check_size(Size { items: 0, bytes: it.len() }).is_ok();
        let checkpoint = checkpoint.filter(fits);
        self.task_mut(name).checkpoint = checkpoint;
    }

    fn alert_of_host(&mut self, Attempt { task, host_name, .. }: &Attempt) {
        let message = format!(
            "{task}: the host of worker {host_name} cannot be reached, and the task waits so that \
             it does not run twice. Bring the host back, or make sure that nothing runs there and \
             use `remora workers declare-dead {host_name}`"
        );
        self.alert(alert::Event::HostUnreachable, Some(task), message);
    }

    /// Notes whether later attempts of the task must look out for a submit of this one.
    fn note_late_submitter(&mut self, attempt: &Attempt) {
        if attempt.may_submit_late(self.definition(&attempt.task)) {
            self.task_mut(&attempt.task).add_late_submitter(attempt.key);
        }
        // YARN refuses no duplicate, so the submit that first used this key can still land there.
        if let (Some(first), None) = (attempt.inherited_key, attempt.spare_key()) {
            self.task_mut(&attempt.task).add_late_submitter(first);
        }
    }

    /// The attempts whose tasks wait for them to end. The open attempts must be loaded.
    pub(super) fn live_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values().flatten().filter(|it| it.outcome.is_none() && self.awaits(it))
    }

    /// The keys of the [`live_attempts`](Self::live_attempts), by their tasks.
    pub(super) fn live_keys(&self) -> BTreeMap<String, Key> {
        self.live_attempts().map(|attempt| (attempt.task.clone(), attempt.key)).collect()
    }

    /// Whether the attempt's end decides its task. After a forced mark it does not.
    fn awaits(&self, attempt: &Attempt) -> bool {
        let task = &self.tasks[&attempt.task];
        task.state.has_attempt() && task.attempts == attempt.number
    }

    /// Whether the task is queued because this attempt was lost. A restart clears `losses`.
    fn awaits_successor(&self, attempt: &Attempt) -> bool {
        let task = &self.tasks[&attempt.task];
        task.state == TaskState::Queued && task.attempts == attempt.number && task.losses > 0
    }

    fn attempt_ended(&mut self, attempt: &Attempt, outcome: &Outcome) {
        let name = &attempt.task;
        if *outcome == Outcome::NotYet && self.tasks[name].stop.is_none() {
            return self.await_next_try(attempt);
        }
        self.note_late_submitter(attempt);
        if self.head.state == RunState::Restarting && self.must_not_overlap(attempt) {
            // Fail visibly, so that whoever restarts again knows that the work may still be running.
            self.head.state = RunState::Cancelling;
            let reason = "its host cannot be reached and if_unreachable is fail, so the restart is called off";
            return self.fail_permanently(name, reason.to_owned());
        }
        let is_in_doubt = attempt.failure().is_some() && !matches!(outcome, Outcome::Failed(_));
        let is_final = is_in_doubt || self.must_not_overlap(attempt);
        let task = self.task_mut(name);
        (task.spare_key, task.is_final) = (attempt.spare_key(), is_final);
        let is_stopping = self.tasks[name].stop.is_some();
        match (outcome, attempt.failure()) {
            (Outcome::Succeeded, _) => {
                self.task_mut(name).outputs = attempt.task_outputs();
                self.task_mut(name).artifacts = attempt.published();
                self.end(name, TaskState::Succeeded, None);
            }
            (_, Some(reason)) if !is_stopping && !is_final => self.retry_or_fail(name, reason),
            (_, Some(reason)) => self.fail(name, reason),
            (Outcome::Lost, _) if !is_stopping => self.restart_lost(attempt),
            (Outcome::Suspended, _) if !is_stopping => self.attempt_suspended(name),
            (_, None) => self.end(name, TaskState::Cancelled, None),
        }
    }

    fn restart_lost(&mut self, attempt: &Attempt) {
        let name = &attempt.task;
        self.task_mut(name).losses += 1;
        let (definition, losses) = (self.definition(name), self.tasks[name].losses);
        let refusal = if self.must_not_overlap(attempt) {
            "its host cannot be reached, and if_unreachable is fail".to_owned()
        } else if definition.on_worker_loss == OnWorkerLoss::Fail
            && attempt.capabilities == Some(Capabilities::None)
        {
            "on_worker_loss is fail".to_owned()
        } else if losses > definition.max_worker_losses {
            format!("max_worker_losses is {}", definition.max_worker_losses)
        } else {
            let message =
                format!("queued again, for attempt {}; this uses no retry", attempt.number + 1);
            self.record(Some(name), Kind::Restarted, message);
            return self.enter(name, TaskState::Queued);
        };
        self.fail_permanently(name, format!("attempt {} was lost, and {refusal}", attempt.number));
    }

    fn must_not_overlap(&self, attempt: &Attempt) -> bool {
        attempt.may_still_be_working()
            && self.definition(&attempt.task).if_unreachable == IfUnreachable::Fail
    }
}
