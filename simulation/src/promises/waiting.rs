//! Judging that whatever waits says why, and has a way out.

use remora_core::attempt::{Application, Attempt};
use remora_core::id::{Key, RunId};
use remora_core::run::TaskRun;
use remora_core::waiting::{Situation, Waiting};

use super::Promise::P6;
use crate::world::{CALM, Time, World};

/// Longer than any fault lasts and takes to notice.
const SILENCE_LIMIT: Time = 150;

impl World {
    /// An attempt with nothing running says why. An operator does what it asks, where that is true.
    pub fn judge_waiting(&mut self) {
        // No fence on a wiped directory is ever confirmed, and a full pool says what to do about that.
        let keeps_slot = |&&key: &&Key| {
            self.now >= CALM
                && self.was_wiped(key)
                && self.definition(key).pool.is_some()
                && self.db.attempts[&key].may_still_be_working()
        };
        if let Some(key) = self.db.open.iter().find(keeps_slot) {
            self.declare_dead(self.ledger[key].host);
        }
        let is_idle = |&key: &Key| {
            self.ledger[&key].outcome.is_none() && (!self.is_working(key) || self.was_wiped(key))
        };
        for key in self.db.open.iter().copied().filter(is_idle).collect::<Vec<_>>() {
            let (attempt, work) = (&self.db.attempts[&key], &self.ledger[&key]);
            let task = &self.db.runs[&work.run].tasks[&work.task];
            match self.waiting(work.run, task, Some(attempt)) {
                // Its task no longer waits. Its fence goes on until the host is declared dead.
                _ if work.is_abandoned => {
                    if self.now >= CALM && self.was_wiped(key) {
                        self.declare_dead(work.host);
                    }
                }
                Some(Waiting { message, .. }) => {
                    if self.now >= CALM
                        && self.was_wiped(key)
                        && message.to_string().contains("declare-dead")
                    {
                        self.declare_dead(work.host);
                        self.reach("an operator freed a waiting task");
                    }
                }
                None if self.is_working(key) => {}
                None => {
                    let awaits_news = attempt.process.holder().is_some()
                        || matches!(attempt.application, Application::Live { .. });
                    let is_explained = awaits_news && work.silence < SILENCE_LIMIT;
                    self.work_mut(key).silence += Time::from(self.now >= CALM);
                    self.require(is_explained, P6, key, "waits, and does not say what for");
                }
            }
        }
    }

    pub(super) fn waiting(
        &self,
        run: RunId,
        task: &TaskRun,
        attempt: Option<&Attempt>,
    ) -> Option<Waiting> {
        let online = self.db.workers.values().filter(|row| row.is_online());
        let workers: Vec<_> =
            online.map(|row| self.scenario.hosts[row.host].offer.clone()).collect();
        let situation = Situation {
            namespace: self.namespace_of(run),
            run: &self.db.runs[&run].head,
            definition: self.scenario.task(&task.name),
            task,
            latest_attempt: attempt,
            unmet: Vec::new(),
            obstacle: None,
            pool: None,
            set_aside: None,
            shortfall: None,
            workers: &workers,
        };
        situation.waiting()
    }

    pub fn breach_by_never_resting(&mut self) {
        let runs = self.db.runs.values().map(|run| (run.head.id, run.head.state));
        let running = self.ledger.iter().filter(|(key, _)| self.is_working(**key));
        let how = format!(
            "the faults stopped long ago. Runs: {:?}\nstill running: {:?}\nstill open: {:?}",
            runs.collect::<Vec<_>>(),
            running.map(|(_, work)| work.to_string()).collect::<Vec<_>>(),
            self.db.open.iter().map(|key| &self.db.attempts[key]).collect::<Vec<_>>(),
        );
        self.breach(P6, how);
    }
}
