//! Finding runs by a filter: to list them, or to give them all a command.

use std::ops::RangeInclusive;

use chrono::NaiveDate;
use remora_api_types::RunSummary;
use remora_core::id::{BackfillId, RequestId, RunId, WorkflowName};
use remora_core::run::RunState;
use remora_core::schedule::Schedule;
use remora_core::{Timestamp, staleness, word};
use serde::Deserialize;

use crate::Result;
use crate::caseless::Caseless;
use crate::subjects::RunStore;

/// A filter, once read and checked. Tags and the owner are those of the workflow's current version.
pub struct RunCriteria {
    pub namespaces: Option<Vec<String>>,
    pub workflow: Option<WorkflowName>,
    pub backfill: Option<BackfillId>,
    pub state: Option<RunState>,
    pub tags: Vec<String>,
    pub owner: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub first_date: Option<NaiveDate>,
    pub last_date: Option<NaiveDate>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Oldest first, since a date often builds on the one before.
    Retry,
    /// Only live runs. Newest first, so that no queued run starts in the place of a cancelled one.
    Cancel,
}

#[derive(Deserialize)]
pub struct MatchingRun {
    pub id: RunId,
    pub state: RunState,
    pub queued_at: Timestamp,
    pub latest_command: Option<RequestId>,
    /// The highest ID of all that match.
    pub highest: RunId,
    date: NaiveDate,
    schedule: Option<Schedule>,
    /// A later run for the same time.
    newer_run: Option<RunId>,
    newer_of_date: Option<RunId>,
}

impl MatchingRun {
    /// A later run for the same tick, in any state.
    pub fn replacement(&self) -> Option<RunId> {
        let is_whole_day = staleness::is_whole_day(self.schedule.as_ref(), self.date);
        if is_whole_day { self.newer_of_date } else { self.newer_run }
    }
}

impl RunStore<'_> {
    /// Newest first.
    pub async fn list(
        self,
        filter: &RunCriteria,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<RunSummary>> {
        let (before, state) = (before.unwrap_or(RunId::MAX), filter.state.as_ref().map(word));
        let owner = Caseless::new(filter.owner.as_deref());
        macro_rules! select {
            ($condition:literal) => {
                rows!(
                    "select {run_summary.sql} from runs r, lateral (select * from workflows where id = r.workflow_id offset 0) w
                     where r.id < $before and {run_filter.sql} "
                    $condition " order by r.id desc limit $limit"
                )
            };
        }
        // Several statements, so that each has its own plan and index.
        let query = match (filter.backfill, &filter.workflow) {
            (None, None) => select!(""),
            (Some(backfill), _) => select!("and r.backfill = $backfill"),
            (None, Some(workflow)) => select!(
                "and r.workflow_id = (select id from workflows where (namespace, name) = ($workflow.namespace, $workflow.name))"
            ),
        };
        query.all(&self.pool()).await
    }

    pub async fn matching(
        self,
        filter: &RunCriteria,
        purpose: Purpose,
        ids: RangeInclusive<RunId>,
        limit: u32,
    ) -> Result<Vec<MatchingRun>> {
        let ((low, high), state) = (ids.into_inner(), filter.state.as_ref().map(word));
        let owner = Caseless::new(filter.owner.as_deref());
        let (is_oldest_first, is_live) = (purpose == Purpose::Retry, purpose == Purpose::Cancel);
        let select = rows!(
            "with matched as (
                select r.id, r.parent_run from runs r join workflows w on w.id = r.workflow_id
                where r.id between $low and $high and (not $is_live or r.ended_at is null)
                    and ($filter.backfill::bigint is null or r.backfill = $filter.backfill)
                    and ($name::text is null or w.namespace = $namespace and w.name = $name)
                    -- A retry of all that has failed must not run somebody's old draft again.
                    and ($is_live or w.is_trial and $name is not null or not (w.is_trial or r.parent_run is not null and is_trial_run(r.id)))
                    and {run_filter.sql}
             ) {matching_runs.sql}",
            namespace = filter.workflow.as_ref().map(|it| &*it.namespace),
            name = filter.workflow.as_ref().map(|it| &*it.name)
        );
        select.all(&self.pool()).await
    }
}
