//! Where the person on call should look: the overview, and the gauges of the whole cluster.

use std::collections::BTreeMap;

use remora_api_types::RunSummary;
use remora_core::Timestamp;
use remora_core::id::{QualifiedName, RunId, WorkflowName};
use remora_core::run::RunState;
use remora_core::schedule::{Schedule, SkipReason};
use serde::Deserialize;

use crate::Result;
use crate::subjects::MonitoringStore;

const NEXT_TICKS_SHOWN: usize = 8;

#[derive(Deserialize)]
pub struct Overview {
    pub failing: Vec<Failing>,
    /// Live runs in which a task has failed for good.
    pub with_failed_task: Vec<RunSummary>,
    /// Their commits keep failing.
    pub set_aside: Vec<RunSummary>,
    pub without_run: Vec<ScheduleWithoutRun>,
    /// Live runs that are past their deadline.
    pub late: Vec<RunSummary>,
    /// The runs that have started and not ended, oldest first.
    pub active: Vec<RunSummary>,
    pub active_counts: BTreeMap<RunState, u32>,
    /// Each run's longest wait of each kind.
    pub waits: Vec<Wait>,
    pub unconfirmed_kills: Vec<UnconfirmedKill>,
    /// The earliest cursors, with the schedules that leave dates out.
    cursors: Vec<(WorkflowName, Timestamp, Option<Schedule>)>,
    #[serde(skip)]
    pub next_ticks: Vec<(WorkflowName, Timestamp)>,
    /// Alerts that have failed, and are still being tried.
    pub failing_alerts: u32,
    /// Alerts that were given up, and that nobody has resent or dismissed.
    pub given_up_alerts: u32,
    pub has_workflows: bool,
}

#[derive(Deserialize)]
pub struct Wait {
    pub run: RunId,
    /// `None` if the run itself is queued.
    pub task: Option<String>,
}

/// An attempt that was given up, and whose process may still run on `host`.
#[derive(Deserialize)]
pub struct UnconfirmedKill {
    pub run: RunSummary,
    pub task: String,
    pub host: String,
}

/// A workflow whose latest failure is recent, or has no success after it.
#[derive(Deserialize)]
pub struct Failing {
    pub run: RunSummary,
    /// In the last 24 hours.
    pub failures: u32,
    pub has_succeeded_since: bool,
}

/// A schedule whose latest tick was skipped, or had its run replaced.
#[derive(Deserialize)]
pub struct ScheduleWithoutRun {
    pub workflow: QualifiedName,
    pub at: Timestamp,
    /// `None` if the tick had a run, which the next tick's run replaced.
    pub skipped: Option<SkipReason>,
}

#[derive(Deserialize)]
pub struct Gauges {
    /// By the names of their metrics.
    #[serde(flatten)]
    pub totals: BTreeMap<String, f64>,
    /// By state.
    pub live_runs: BTreeMap<String, f64>,
    pub workers: BTreeMap<String, f64>,
}

impl MonitoringStore<'_> {
    pub async fn gauges(self) -> Result<Gauges> {
        rows!("{gauges.sql}").one(&self.pool()).await
    }

    /// Each list has at most `limit` entries, and `waits` as many of each kind.
    pub async fn overview(self, namespaces: Option<&[String]>, limit: u32) -> Result<Overview> {
        let statement = rows!(
            "with seen as not materialized (
                select r.*, (select to_json(summary) from (select {run_summary.sql}) summary) as summary
                from runs r, lateral (select * from workflows where id = r.workflow_id offset 0) w
                where $namespaces::text[] is null or w.namespace = any($namespaces)
             ) {overview.sql}"
        );
        let mut overview: Overview = statement.one(&self.pool()).await?;
        for (name, cursor, schedule) in std::mem::take(&mut overview.cursors) {
            let tick = schedule.map_or(Some(cursor), |schedule| schedule.next_to_run(cursor));
            overview.next_ticks.extend(tick.map(|tick| (name, tick)));
        }
        overview.next_ticks.sort_by_key(|(_, tick)| *tick);
        overview.next_ticks.truncate(NEXT_TICKS_SHOWN);
        Ok(overview)
    }
}
