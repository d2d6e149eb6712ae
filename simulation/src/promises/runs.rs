//! Judging a run's commits, and the ticks and calls that make runs.

use remora_core::attempt::Outcome;
use remora_core::history::Kind;
use remora_core::id::{Key, RunId};
use remora_core::run::{
    Awaited, Call, Changes, Event, Resets, RunHead, RunState, TaskRun, TaskState, Trigger, Verb,
};
use remora_core::workflow::Task;

use super::Promise::{P3, P4, P5, P6, P7};
use crate::ledger::Work;
use crate::operator::whole_of;
use crate::scenario;
use crate::world::{World, timestamp};

impl World {
    pub fn judge_commit(&mut self, before: &RunHead, changes: &Changes) {
        let is_retried = changes
            .history
            .iter()
            .any(|entry| matches!(entry.kind, Kind::RetryRequested | Kind::Marked));
        // What a task is behind may have run again, and ended, within this commit.
        let is_behind = |task: &&TaskRun| {
            let follows = |other: &TaskRun| self.comes_after(&task.name, &other.name);
            is_retried && (task.state == TaskState::Pending || changes.tasks.iter().any(follows))
        };
        let behind: Vec<_> =
            changes.tasks.iter().filter(is_behind).map(|it| it.name.clone()).collect();
        let row = self.db.runs.get_mut(&before.id).unwrap();
        row.started_over.extend(behind);
        row.round += u32::from(is_retried);
        row.was_told_to_stop |= before.timeout_at.is_some_and(|at| at <= timestamp(self.now));
        for attempt in &changes.attempts {
            if !self.ledger.contains_key(&attempt.key) {
                self.judge_assignment(before.id, attempt);
            }
        }
        for entry in &changes.history {
            note!(
                self,
                "run {} {}: {}",
                before.id,
                entry.task.as_deref().unwrap_or(""),
                entry.message
            );
            self.reach_variant("history", &entry.kind);
            if entry.kind == Kind::UnconfirmedKill {
                self.judge_unconfirmed_kill(entry, changes);
            } else if let (Kind::Marked, Some(task)) = (entry.kind, &entry.task) {
                self.record_mark(before.id, task);
            }
        }
        for attempt in &changes.attempts {
            if let Some(id) = attempt.application.id() {
                self.engine.apps[id.parse::<usize>().unwrap()].was_missed = false;
            }
            self.judge_try(attempt);
            let known = &self.ledger[&attempt.key];
            let is_redeemed = known.is_unconfirmed
                && (&known.outcome, &attempt.outcome)
                    == (&Some(Outcome::Lost), &Some(Outcome::Succeeded));
            if let Some(outcome) =
                attempt.outcome.as_ref().filter(|_| known.outcome.is_none() || is_redeemed)
            {
                self.judge_outcome(attempt, outcome);
            }
            let (key, work) = (attempt.key, &self.ledger[&attempt.key]);
            let is_left = !attempt.is_open() && !work.is_unconfirmed;
            let (is_final, promise) =
                (work.outcome == attempt.outcome, self.promise_against_copies(key));
            self.require(is_final, P7, key, "changed its outcome");
            let runs = self.has_process(key) || self.has_app(key, None);
            self.require(!(is_left && runs), promise, key, "was closed, and left running");
        }
        for task in &changes.tasks {
            let waits = !task.state.has_ended() && !task.state.has_attempt();
            let is_calling = changes.calls.iter().any(|call| call.parent.task == task.name);
            // A removed task stays as it ended, also if a restart has removed it.
            let counts = self.current_version(before.id).task(&task.name).is_some();
            if counts && task.state == TaskState::Succeeded && !self.is_done(before.id, &task.name)
            {
                self.breach(
                    P4,
                    format!(
                        "run {} {} is called a success, and did not finish",
                        before.id, task.name
                    ),
                );
            }
            if task.state == TaskState::Succeeded
                && task.mark.is_none()
                && matches!(task.awaits, Some(Awaited::Upstream(_)))
            {
                self.reach("a wait for another workflow was met");
            }
            if waits && !is_calling && self.waiting(before.id, task, None).is_none() {
                self.breach(P6, format!("run {} {} gives no reason to wait", before.id, task.name));
            }
        }
        if let Some(head) = &changes.head {
            self.judge_run(before, head, is_retried);
        }
        self.judge_alerts(before, changes);
        self.judge_steps(before, changes);
    }

    /// However many steps a stop takes, its first commit reaches every attempt.
    fn judge_steps(&mut self, before: &RunHead, changes: &Changes) {
        let head = &self.db.runs[&before.id].head;
        let goes_on = |key: &&Key| {
            let (work, attempt) = (&self.ledger[key], &self.db.attempts[key]);
            let task = &self.db.runs[&work.run].tasks[&work.task];
            work.run == head.id
                && attempt.outcome.is_none()
                && task.state.has_attempt()
                && task.stop.is_none()
        };
        let missed =
            self.db.open.iter().filter(|_| head.state.is_stopping()).find(goes_on).copied();
        let is_told = |task: &TaskRun| task.is_postponed && task.state.has_ended();
        let situations = [
            (head.is_stopping_tasks() && head.state.is_stopping(), "a stop went in steps"),
            (head.is_stopping_tasks() && !head.state.is_stopping(), "an abort went in steps"),
            (head.tally.resets != Resets::default(), "a reset went in steps"),
            (changes.tasks.iter().any(is_told), "a release went in steps"),
            (
                before.has_steps_left() && head.tally.requests != before.tally.requests,
                "a command came between two steps",
            ),
        ];
        situations.into_iter().filter(|it| it.0).for_each(|(_, name)| self.reach(name));
        missed.into_iter().for_each(|key| self.require(false, P7, key, "goes on in a stopped run"));
    }

    fn record_mark(&mut self, run: RunId, task: &str) {
        if self.marks(run, task).any(|(_, is_forced)| is_forced) {
            let is_meant = |it: &&mut Work| (it.run, &*it.task, &it.outcome) == (run, task, &None);
            for work in self.ledger.values_mut().filter(is_meant) {
                work.is_abandoned = true;
                self.reached.insert("a mark did not wait for an attempt".to_owned());
            }
        }
    }

    fn judge_run(&mut self, before: &RunHead, head: &RunHead, is_retried: bool) {
        let (id, state) = (head.id, head.state);
        if state != before.state {
            note!(self, "run {id} is {state:?}");
            self.reach_variant("run", &state);
        }
        self.judge_active_runs();
        self.judge_version(before, head);
        self.judge_values(before, head);
        self.db.runs.get_mut(&id).unwrap().has_succeeded |= state == RunState::Succeeded;
        let restarts = &self.db.runs[&id].restarts;
        let was_reset = head.generation != before.generation;
        let was_stopping = before.state.has_ended() || before.state == RunState::Cancelling;
        let was_revived =
            was_stopping && !is_retried && !state.has_ended() && state != RunState::Cancelling;
        if head.generation > before.generation + 1
            || ((was_reset || was_revived) && !restarts.contains(&before.generation))
        {
            self.breach(P7, format!("run {id} started again, and nobody asked for that"));
        }
        if (was_reset || state.has_ended())
            && self
                .ledger
                .values()
                .any(|work| work.run == id && work.outcome.is_none() && !work.is_abandoned)
        {
            self.breach(P3, format!("run {id} moved on before its attempts had ended"));
        }
        let is_settled = |(name, task): (&str, &Task)| {
            let is_skipped =
                self.db.runs[&id].tasks.get(name).is_some_and(|it| it.state == TaskState::Skipped);
            is_skipped || task.flow.allow_failure || self.is_done(id, name)
        };
        if state == RunState::Succeeded && !self.current_version(id).tasks().all(is_settled) {
            self.breach(P4, format!("run {id} is called a success, and did not finish"));
        }
        let heads = || self.db.runs.values().map(|run| &run.head);
        // One that an operator has brought back is no longer its parent's affair.
        let is_left = |it: &RunHead| {
            let row = &self.db.runs[&it.id];
            it.parent.as_ref().is_some_and(|it| it.run == id)
                && !it.state.has_ended()
                && row.restarts.is_empty()
                && (row.repairs.is_empty() || it.tally.requests.is_empty())
        };
        if (was_reset || state.has_ended()) && heads().any(is_left) {
            self.breach(P3, format!("run {id} moved on before its sub-workflows had ended"));
        }
    }

    pub fn judge_acknowledgement(&mut self, run: RunId, event: &Event) {
        let RunHead { state, generation: current, .. } = self.db.runs[&run].head;
        let Event::Command(command) = event else { return };
        let generation = command.generation;
        let holds = match command.verb {
            Verb::Cancel => {
                current > generation || state == RunState::Cancelling || state.has_ended()
            }
            Verb::Restart(_) => {
                current > generation || state != RunState::Running || {
                    // It came before the run was admitted, in the same batch.
                    self.db.runs[&run].head.started_at == Some(timestamp(self.now))
                }
            }
            _ => true,
        };
        if !holds {
            self.breach(P7, format!("run {run} is {state:?} after {event:?} was acknowledged"));
        }
    }

    pub fn judge_ticks(&mut self) {
        for tick in scenario::ticks() {
            let heads = self.db.runs.values().map(|run| &run.head);
            let runs = heads
                .filter(|it| it.trigger == Trigger::Schedule && it.scheduled_at == tick)
                .count();
            let skips = self.db.skipped.iter().filter(|it| (it.first..=it.last).contains(&tick));
            let (skips, is_decided) = (skips.count(), self.db.cursor.is_none_or(|at| tick < at));
            if runs + skips != usize::from(is_decided) {
                self.breach(P5, format!("the tick at {tick} has {runs} runs and {skips} records"));
            }
        }
    }

    pub fn judge_call(&mut self, Call { parent, .. }: &Call) {
        self.reach("a sub-workflow was called");
        let callers = self.db.runs.values().filter_map(|run| run.head.parent.as_ref());
        let earlier =
            callers.filter(|it| (it.run, &it.task) == (parent.run, &parent.task)).count() as u32;
        let row = &self.db.runs[&parent.run];
        let times = |name: &str| row.started_over.iter().filter(|task| *task == name).count();
        // The items of a `for_each` start over with their task.
        let fresh_starts = times(&parent.task).max(times(whole_of(&parent.task)))
            + self.requests_to_redo(parent.run, &parent.task);
        if earlier > row.head.generation + fresh_starts as u32 {
            self.breach(
                P4,
                format!("run {} {} started its sub-workflow twice", parent.run, parent.task),
            );
        }
    }
}
