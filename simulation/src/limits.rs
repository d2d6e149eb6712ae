//! The judge of pools, of the limits on active runs, and of alerts.

use std::collections::BTreeSet;

use remora_core::alert;
use remora_core::history::Kind;
use remora_core::id::Key;
use remora_core::run::{Changes, RunHead, RunState};

use crate::database::is_dated;
use crate::promises::Promise::P7;
use crate::world::World;

impl World {
    /// A slot that leaks shows as a run that never ends.
    pub fn judge_pool(&mut self) {
        let holders = self.ledger.iter().filter(|&(&key, work)| {
            let is_awaited = work.outcome.is_none() && !work.is_abandoned;
            self.definition(key).pool.is_some() && (is_awaited || self.keeps_slot(key))
        });
        let (holders, slots) = (holders.count(), self.scenario.pool_slots);
        if holders > slots {
            self.breach(P7, format!("{holders} tasks run in a pool of {slots}"));
        }
    }

    /// Its task has moved on, but its process still works, and no operator has vouched for its death.
    fn keeps_slot(&self, key: Key) -> bool {
        let work = &self.ledger[&key];
        let has_handed_on = self.app_is_the_work(key) && self.engine.apps_of(key).next().is_some();
        let is_vouched_for = work.is_unconfirmed && self.hosts[work.host].was_declared_dead;
        self.has_process(key) && !has_handed_on && !is_vouched_for
    }

    pub fn judge_active_runs(&mut self) {
        let is_active = |it: &&RunHead| {
            it.state != RunState::Queued && !it.state.has_ended() && !it.tally.was_stopped_in_queue
        };
        let active = || self.main_runs().map(|run| &run.head).filter(is_active);
        let limit = self.scenario.workflow.max_active_runs.unwrap_or(u32::MAX) as usize;
        let is_over = |(&id, &limit): (_, &u32)| {
            active().filter(|it| it.backfill == Some(id)).count() > limit as usize
        };
        let mut ticks = BTreeSet::new();
        let breach = if active().any(|it| is_dated(it) && !ticks.insert(it.scheduled_at)) {
            "two runs are active for one tick"
        } else if active().count() > limit {
            "more runs are active than max_active_runs"
        } else if limit > 1 && active().filter(|it| it.is_backfilling).count() == limit {
            "backfills have left no room for a scheduled run"
        } else if self.db.backfills.iter().any(is_over) {
            "a backfill has more runs active than its max_active"
        } else {
            return;
        };
        self.breach(P7, breach.to_owned());
    }

    /// Each alert is in the same commit as its cause. Every workflow subscribes to them all.
    pub fn judge_alerts(&mut self, before: &RunHead, changes: &Changes) {
        use alert::Event::{Failed, HostUnreachable, Late, Recovered, UnconfirmedKill, WorkerLost};

        let told = |kind| changes.history.iter().filter(|entry| entry.kind == kind).count();
        let state = changes.head.as_ref().map_or(before.state, |head| head.state);
        let becomes = |end| usize::from(state == end && before.state != end);
        // A run can end, and be brought back, within one commit.
        let revivals =
            [Kind::RetryRequested, Kind::Marked, Kind::Reset].map(told).iter().sum::<usize>();
        let failures = becomes(RunState::Failed);
        let is_news = before.state != RunState::Queued || !before.tally.has_failed;
        let successes = becomes(RunState::Succeeded);
        let mut has_new_wait = false;
        for attempt in &changes.attempts {
            if attempt.awaits_host(self.scenario.task(&attempt.task)) {
                let work = self.work_mut(attempt.key);
                has_new_wait |= !work.is_abandoned && !work.has_awaited_host;
                work.has_awaited_host = true;
            }
        }
        for (event, due) in [
            // A wait can begin and end within one commit.
            (HostUnreachable, usize::from(has_new_wait)..=1),
            (Late, told(Kind::Late)..=told(Kind::Late)),
            (UnconfirmedKill, told(Kind::UnconfirmedKill)..=told(Kind::UnconfirmedKill)),
            (WorkerLost, told(Kind::WorkerLost).min(1)..=told(Kind::WorkerLost).min(1)),
            (Failed, failures * usize::from(is_news && revivals == 0)..=failures + revivals),
            (Recovered, successes..=successes + revivals),
        ] {
            let raised = changes.alerts.iter().filter(|alert| alert.event == event).count();
            if raised > 0 {
                self.reach_variant("alert", &event);
            }
            if !due.contains(&raised) {
                self.breach(P7, format!("run {} raised {event:?} {raised} times", before.id));
            }
        }
    }
}
