//! How long a run has run, which leaves out the time between an end and the repair that follows it.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Run, RunHead};
use crate::Timestamp;

/// The times that a run has been brought back after its end, by a retry, a restart or a mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reruns {
    pub count: u32,
    /// How long the run had run before its latest rerun, in milliseconds.
    pub earlier_ms: i64,
    /// When the latest rerun left the queue.
    pub started_at: Option<Timestamp>,
}

impl Reruns {
    /// When the latest rerun began, or else the run. `None` while that is queued.
    pub fn latest_start(&self, first_start: Option<Timestamp>) -> Option<Timestamp> {
        if self.count == 0 { first_start } else { self.started_at }
    }

    /// How long the run has run in all, up to `end`. `None` if it has never started.
    pub fn time_run(&self, first_start: Option<Timestamp>, end: Timestamp) -> Option<TimeDelta> {
        first_start?;
        let latest = self.latest_start(first_start).map(|start| end.max(start) - start);
        Some(TimeDelta::milliseconds(self.earlier_ms) + latest.unwrap_or_default())
    }
}

impl RunHead {
    pub(super) fn latest_start(&self) -> Option<Timestamp> {
        self.tally.reruns.latest_start(self.started_at)
    }
}

impl Run {
    /// Takes back the run's end, if it has one.
    pub(super) fn reopen(&mut self) {
        let Some(end) = self.head.ended_at.take() else { return };
        let reruns = &mut self.head.tally.reruns;
        let earlier = reruns.time_run(self.head.started_at, end).unwrap_or_default();
        let (count, earlier_ms) = (reruns.count + 1, earlier.num_milliseconds());
        *reruns = Reruns { count, earlier_ms, started_at: None };
    }

    /// Notes the start of the run or of its rerun, unless that has started already.
    pub(super) fn start_clock(&mut self) {
        if self.head.latest_start().is_none() {
            if self.head.tally.reruns.count > 0 {
                self.head.tally.reruns.started_at = Some(self.now);
            }
            self.note_run_start();
        }
    }
}
