//! What the masters of one seed asked of the model's database, and what it answered.
//!
//! A scenario puts the same questions to PostgreSQL. Whatever does not go through a batch, such as
//! a tick or a worker's registration, is handed over as rows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use remora_core::Timestamp;
use remora_core::batch::{DispatchStorage, FetchLimits};
use remora_core::id::{RunId, StreamId, WorkerId};
use remora_core::run::{Changes, Event, Trigger};
use remora_core::workflow::Workflow;
use serde_json::{Value, json};

use crate::database::{RunRow, WorkerRow, is_dated, overlap_of};
use crate::transaction::POOL;
use crate::world::{World, timestamp};

pub struct History {
    /// Their IDs count from 1. The first calls the second, and the third waits for the first.
    /// Each comes with its namespace.
    pub workflows: [(Arc<Workflow>, &'static str); 4],
    pub step_size: usize,
    /// The second version of the first.
    pub mended: Option<Arc<Workflow>>,
    pub pool_slots: usize,
    pub fence_timeout: Duration,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub now: Timestamp,
    pub rows: Rows,
    pub action: Action,
}

/// The rows that no batch makes, as JSON lists with the columns of their tables.
#[derive(Default, PartialEq)]
pub struct Rows {
    pub runs: Value,
    pub backfills: Value,
    pub workers: Value,
    /// By name.
    pub variables: Value,
}

pub enum Action {
    Commit(Commit),
    /// The [`sorted`] events that follow from the rows.
    Patrol(Vec<String>),
}

pub struct Commit {
    pub events: Vec<(RunId, Event)>,
    /// The runs whose events were applied.
    pub applied: BTreeSet<RunId>,
    pub streams: Vec<StreamId>,
    pub workers: Vec<WorkerId>,
    /// What [`candidates`] gave after the events.
    pub candidates: Vec<String>,
    /// Tasks of equal rank and age may go in any order, so these are part of the question.
    pub assignments: Vec<(RunId, Event)>,
    /// What [`describe`] gave for the events and the assignments.
    pub changes: Vec<String>,
}

impl History {
    pub fn of(seed: u64) -> Self {
        let mut world = World::new(seed, None);
        world.steps = Some(Vec::new());
        assert_eq!(world.play(), None, "seed {seed}");
        Self {
            workflows: world
                .scenario
                .workflows()
                .map(|it| (it.clone(), world.namespace_of_workflow(it))),
            step_size: world.scenario.step_size,
            mended: world.scenario.mended.clone(),
            pool_slots: world.scenario.pool_slots,
            fence_timeout: world.scenario.fence_timeout,
            steps: world.steps.unwrap_or_default(),
        }
    }
}

/// A clock that stands still, so that no template is ever postponed for the time that it takes.
pub fn clock() -> Duration {
    Duration::ZERO
}

pub fn sorted(items: impl IntoIterator<Item = impl Debug>) -> Vec<String> {
    let mut lines: Vec<_> = items.into_iter().map(|item| format!("{item:?}")).collect();
    lines.sort();
    lines
}

pub fn describe(changes: &[(RunId, Changes)]) -> Vec<String> {
    let changes = changes.iter().filter(|(_, it)| it.changes_rows() || !it.answers.is_empty());
    changes.map(|changes| format!("{changes:?}")).collect()
}

/// Those of [`candidates`], which leave nothing out.
pub fn fetch_limits() -> FetchLimits {
    FetchLimits { default: 1000, per_slot: 1000, by_queue: BTreeMap::new(), unwatched: 1000 }
}

/// All that dispatch could see: the workers' loads and whose they are, the whole of each queue, the
/// halted runs, and the pool's room.
pub async fn candidates<S: DispatchStorage>(
    storage: &mut S,
    streams: &[StreamId],
    workers: &[WorkerId],
) -> Result<Vec<String>, S::Error> {
    let limits = fetch_limits();
    // The store allows for what it has not written yet, until a look at a pool has it write.
    let before = storage.dispatch_candidates(streams, &limits, &[]).await?;
    let held = storage.slots_held(workers).await?;
    let pools = storage.lock_pools(vec![POOL.to_owned()]).await?;
    let after = storage.dispatch_candidates(streams, &limits, &[]).await?;
    // With no free slot, a storage need not list any task.
    let has_tasks = after.queued.iter().any(|work| work.key.is_none());
    let queued_before = before.queued.iter().filter(|work| has_tasks || work.key.is_some());
    Ok([
        sorted(before.loads),
        sorted(queued_before),
        sorted(after.loads),
        sorted(after.queued),
        sorted(pools),
        sorted(held),
        sorted(storage.halted_runs().await?),
    ]
    .concat())
}

impl World {
    pub(crate) fn workflow_id(&self, workflow: &Arc<Workflow>) -> i64 {
        let index = self.scenario.workflows().iter().position(|it| Arc::ptr_eq(it, workflow));
        index.unwrap() as i64 + 1
    }

    /// `None` unless a history is being recorded.
    pub(crate) fn rows(&self) -> Option<Rows> {
        self.steps.as_ref()?;
        let run = |RunRow { workflow, head, .. }: &RunRow| {
            json!({
                "id": head.id, "workflow_id": self.workflow_id(workflow), "trigger": head.trigger,
                "overlap": overlap_of(workflow, head), "is_undated": !is_dated(head),
                "backfill": head.backfill, "is_backfilling": head.is_backfilling,
                "scheduled_at": head.scheduled_at, "date": head.date, "queued_at": head.queued_at,
                "late_at": head.late_at, "params": head.params, "vars": head.vars,
            })
        };
        let worker = |row: &WorkerRow| {
            json!({
                "id": row.holder.worker, "name": row.holder.name, "incarnation": row.holder.incarnation,
                "stream": row.stream, "departure": row.departure, "detached": row.detached,
                "leaving": row.draining, "registered_at": timestamp(row.registered_at),
                "offer": self.scenario.hosts[row.host].offer,
            })
        };
        let runs = self.db.runs.values().filter(|row| row.head.trigger != Trigger::Workflow);
        let backfills = self.db.backfills.iter();
        Some(Rows {
            runs: runs.map(run).collect(),
            backfills: backfills
                .map(|(id, limit)| json!({"id": id, "max_active": limit}))
                .collect(),
            workers: self.db.workers.values().map(worker).collect(),
            variables: json!(self.db.variables),
        })
    }

    pub(crate) fn record(&mut self, rows: Rows, action: Action) {
        let step = Step { now: timestamp(self.now), rows, action };
        self.steps.get_or_insert_default().push(step);
    }
}
