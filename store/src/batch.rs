//! One transaction over any number of runs: lock, load what `core` asks for, write, commit.
//!
//! The usual batch takes two round trips. The first begins it, locks the runs of its events and
//! fetches the candidates for dispatch. The second writes and commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use remora_core::Timestamp;
use remora_core::admission::AdmissionQueue;
use remora_core::attempt::Attempt;
use remora_core::batch::RunStorage;
use remora_core::id::{AttemptId, RunId};
use remora_core::run::{Call, Changes, Event, Run, RunHead, TaskRun, Wanted};
use serde::Deserialize;
use sqlx::PgConnection;

use crate::dispatch::{Fetch, Prefetched};
use crate::hints::CHANNEL;
use crate::locked_run::LockedRun;
use crate::pipeline::{Pipeline, Place};
use crate::receipts::RunOrigin;
use crate::versions::VersionId;
use crate::{AttemptSnapshot, Error, Hint, Result, Version, Writer, admission, random};

pub struct Batch<'a> {
    pub(crate) writer: &'a mut Writer,
    pub(crate) db: PgConnection,
    /// The new revision of every run that this batch writes.
    pub(crate) revision: i64,
    /// The database's clock, when the latest lock was taken.
    now: Timestamp,
    /// The database's clock, when the first lock was taken.
    began: Option<Timestamp>,
    pub(crate) runs: BTreeMap<RunId, LockedRun>,
    /// The statements that wait for the next round trip.
    pub(crate) pipeline: Pipeline,
    /// Dropped by the first write.
    pub(crate) prefetched: Option<Prefetched>,
}

#[derive(Deserialize)]
struct LockedRow {
    head: RunHead,
    head_bytes: usize,
    #[serde(flatten)]
    version: VersionId,
    #[serde(flatten)]
    origin: RunOrigin,
    revision: Option<i64>,
    is_limited: bool,
    has_default_alerts: bool,
    now: Timestamp,
}

impl Writer {
    pub async fn batch(&mut self) -> Result<Batch<'_>> {
        self.batch_for(&[], None).await
    }

    /// Begins a transaction, once this writer's last one has ended. A batch whose connection was lost
    /// may still be about to commit, and this one would then give away the same slots again.
    ///
    /// The arguments tell what the batch will first ask for, and only save round trips.
    pub async fn batch_for(
        &mut self,
        events: &[(RunId, &Event)],
        fetch: Option<Fetch>,
    ) -> Result<Batch<'_>> {
        let (db, id) = (self.connection().await?, self.id);
        let mut batch = Batch {
            writer: self,
            db,
            revision: i64::from_ne_bytes(random()),
            now: Timestamp::MIN_UTC,
            began: None,
            runs: BTreeMap::new(),
            pipeline: Pipeline::default(),
            prefetched: None,
        };
        batch.pipeline.begin();
        batch.pipeline.push(step!("select pg_advisory_xact_lock($id)"));
        let locking = batch.queue_lock(&events.iter().map(|(run, _)| *run).collect());
        let fetching = fetch.and_then(|fetch| batch.queue_prefetch(fetch, events));
        let replies = batch.send().await?;
        batch.prefetched = fetching.map(|fetching| fetching.read(&replies)).transpose()?;
        if let Some(locking) = locking {
            batch.add_locked(replies.all(locking)?).await?;
        }
        Ok(batch)
    }
}

impl Batch<'_> {
    /// Whether the task belongs to a pool, for a run that the batch holds.
    pub fn is_pooled(&self, run: RunId, task: &str) -> bool {
        self.runs[&run].definition(task).pool.is_some()
    }

    /// The locked runs that are subject to admission, so that their end may let another run start.
    pub fn limited(&self) -> BTreeSet<RunId> {
        self.runs.iter().filter(|(_, locked)| locked.is_limited).map(|(&id, _)| id).collect()
    }

    /// The version of each locked run.
    pub fn versions(&self) -> BTreeMap<RunId, Arc<Version>> {
        self.runs.iter().map(|(&id, locked)| (id, locked.version.clone())).collect()
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The time of the first lock. Anything that is dated earlier was done by an earlier batch.
    pub fn began(&self) -> Timestamp {
        self.began.unwrap_or(self.now)
    }

    /// Also returns what it can read of the attempts in `wanted` with no further round trip.
    pub async fn commit(
        mut self,
        hints: Vec<Hint>,
        wanted: &[AttemptId],
    ) -> Result<Vec<AttemptSnapshot>> {
        self.queue_writes().await?;
        if !hints.is_empty() {
            self.pipeline.push(step!(
                "select pg_notify($CHANNEL, payload) from unnest($hints::text[]) payload",
                hints = Vec::from_iter(hints.iter().map(|hint| hint.payload(self.writer.id)))
            ));
        }
        let reads = self.queue_reads(wanted);
        self.pipeline.commit();
        let replies = self.send().await?;
        // The commit has happened, so what fails now is left to a later read.
        let snapshots = match reads {
            Some(reads) => self.read_snapshots(reads, &replies).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let live = self.runs.into_values().filter(|locked| !locked.run.head().state.has_ended());
        self.writer.put_back(self.db, live);
        Ok(snapshots)
    }

    /// Never waiting means that no deadlock can form, and that a run which a frozen master has
    /// locked holds up no other.
    fn queue_lock(&mut self, runs: &BTreeSet<RunId>) -> Option<Place> {
        let ids: Vec<_> = runs.iter().copied().filter(|id| !self.runs.contains_key(id)).collect();
        (!ids.is_empty()).then(|| self.pipeline.push(rows_step!("{lock_runs.sql}")))
    }

    async fn add_locked(&mut self, rows: Vec<LockedRow>) -> Result<()> {
        for row in rows {
            let LockedRow { head, head_bytes, version, origin, revision, now, .. } = row;
            let LockedRow { is_limited, has_default_alerts, .. } = row;
            let version = self.writer.store.version_cache.get(&mut self.db, version).await?;
            let (id, coming) = (head.id, head.coming_version());
            let mut run = Run::new(head, version.workflow.clone(), self.writer.fence_timeout)
                .with_cipher(self.writer.cipher.clone())
                .with_milestones(!self.writer.sinks.is_empty());
            if let Some(number) = coming {
                let coming = VersionId { version: number, ..version.id };
                let coming = self.writer.store.version_cache.get(&mut self.db, coming).await?;
                run.expect_version(coming.workflow.clone());
            }
            let mut locked = LockedRun {
                is_fully_loaded: revision.is_none(),
                stored_state: run.head().state,
                head_bytes,
                text_bytes: 0.into(),
                unwritten: None,
                run,
                version,
                origin,
                is_limited,
                has_default_alerts,
                revision,
            };
            if let Some(earlier) = self.writer.take_cached(id) {
                locked.carry_on_from(earlier);
            }
            self.now = self.now.max(now);
            self.began.get_or_insert(now);
            self.runs.insert(id, locked);
        }
        Ok(())
    }
}

impl RunStorage for Batch<'_> {
    type Error = Error;

    async fn lock(&mut self, runs: &BTreeSet<RunId>) -> Result<()> {
        let Some(locking) = self.queue_lock(runs) else { return Ok(()) };
        let rows = self.send().await?.all(locking)?;
        self.add_locked(rows).await
    }

    fn locked(&self) -> Vec<RunId> {
        self.runs.keys().copied().collect()
    }

    fn run(&mut self, id: RunId) -> Option<&mut Run> {
        self.runs.get_mut(&id).map(|locked| &mut locked.run)
    }

    fn forget(&mut self, id: RunId) {
        self.runs.remove(&id);
    }

    fn advance(&mut self, id: RunId) -> Option<Wanted> {
        self.runs.get_mut(&id)?.advance(self.now)
    }

    async fn load(&mut self, mut wants: Vec<(RunId, Wanted)>) -> Result<()> {
        #[derive(Deserialize)]
        struct Row {
            run_id: RunId,
            task: Option<TaskRun>,
            attempt: Option<Attempt>,
        }

        wants.iter_mut().for_each(|(id, wanted)| self.runs[id].look_ahead(wanted));
        let (mut whole_runs, mut tasks, mut attempts) = (Vec::new(), Vec::new(), Vec::new());
        let mut runs_with_open_attempts = Vec::new();
        for &(id, ref wanted) in &wants {
            runs_with_open_attempts.extend(wanted.open_attempts.then_some(id));
            whole_runs.extend(wanted.whole.then_some(id));
            tasks.extend(wanted.tasks.iter().map(|name| (id, name.as_str())));
            attempts.extend(wanted.attempts.iter().map(|key| (id, key.to_string())));
        }
        let (task_runs, task_names): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
        let (attempt_runs, attempt_keys): (Vec<_>, Vec<_>) = attempts.into_iter().unzip();
        let rows = rows!("{load_tasks_and_attempts.sql}").all(&mut self.db).await?;

        let mut found = BTreeMap::<RunId, (Vec<_>, Vec<_>)>::new();
        for Row { run_id, task, attempt } in rows {
            let (tasks, attempts) = found.entry(run_id).or_default();
            tasks.extend(task);
            attempts.extend(attempt);
        }
        for (id, wanted) in wants {
            let (tasks, attempts) = found.remove(&id).unwrap_or_default();
            let locked = self.runs.get_mut(&id).expect("only locked runs want");
            locked.count_text(serde_json::to_vec(&(&tasks, &attempts))?.len());
            locked.run.supply(wanted, tasks, attempts);
        }
        Ok(())
    }

    async fn store_changes(&mut self) -> Result<Vec<(RunId, Changes)>> {
        self.take_changes().await
    }

    async fn make_child(&mut self, call: &Call) -> Result<std::result::Result<RunId, String>> {
        self.insert_child(call).await
    }

    fn is_limited(&self, id: RunId) -> bool {
        self.runs[&id].is_limited
    }

    async fn lock_admission(&mut self, runs: &BTreeSet<RunId>) -> Result<Vec<AdmissionQueue>> {
        self.write().await?;
        let workflows: BTreeSet<_> =
            runs.iter().map(|id| self.runs[id].version.id.workflow_id).collect();
        let lock = scalar!(
            "select id from unnest($workflows::bigint[]) id
             where pg_try_advisory_xact_lock(hashtext('remora admit'), hashint8(id))",
            workflows = Vec::from_iter(workflows)
        );
        let locked = lock.all(&mut self.db).await?;
        // A statement of its own, so that it sees what the lock's last holder has admitted.
        admission::live_runs(&mut self.db, locked, None).await
    }
}
