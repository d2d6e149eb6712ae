//! What is live below a run, or in a workflow.

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::id::{BackfillId, RunId, WorkflowName};
use remora_core::run::RunState;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::subjects::RunStore;

/// A sub-workflow that waits for a person, and so holds up the task `caller` of a run above it.
#[derive(Deserialize)]
pub struct WaitBelow {
    pub caller: String,
    pub run: RunId,
    /// The task that asks for an approval. With none, somebody has paused the run.
    pub task: Option<String>,
    pub question: Option<String>,
}

/// A workflow's live runs, without those that are being cancelled.
#[derive(Deserialize)]
pub struct LiveWork {
    pub count: u32,
    /// Each with its number of live runs.
    pub backfills: Vec<(BackfillId, u32)>,
    /// The first ones, and those of backfills last.
    pub runs: Vec<LiveRun>,
}

#[derive(Serialize, Deserialize)]
pub struct LiveRun {
    pub id: RunId,
    pub state: RunState,
    pub date: NaiveDate,
    pub backfill: Option<BackfillId>,
    pub queued_at: Timestamp,
}

impl RunStore<'_> {
    pub async fn waits_below(self, run: RunId) -> Result<Vec<WaitBelow>> {
        rows!("{waits_below.sql}", run).all(&self.pool()).await
    }

    pub async fn live_work(self, workflow: &WorkflowName, limit: u32) -> Result<LiveWork> {
        let select = rows!(
            "with own as (select id from workflows where (namespace, name) = ($workflow.namespace, $workflow.name)),
             live as (
                select id, state, date, backfill, queued_at from runs
                where workflow_id = (table own) and (state = 'queued' or ended_at is null and state <> 'queued')
                    and state <> 'cancelling'
             )
             select (select count(*) from live) as count,
                array(select json_build_array(backfill, count(*)) from live where backfill is not null
                    group by backfill order by backfill) as backfills,
                array(select to_json(live) from live order by backfill nulls first, id limit $limit) as runs"
        );
        select.one(&self.pool()).await
    }
}
