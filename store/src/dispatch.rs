//! The reads and locks with which a batch dispatches work.

use std::collections::BTreeMap;

use remora_core::batch::{DispatchCandidates, DispatchStorage, FetchLimits, QueuedWork};
use remora_core::dispatch::PoolLoad;
use remora_core::id::{Key, RunId, StreamId};
use remora_core::recovery::Phase;
use sqlx::types::Json;

use crate::subjects::PoolStore;
use crate::write::route_of;
use crate::{Batch, Result, random, texts};

impl DispatchStorage for Batch<'_> {
    fn phase(&self) -> Phase {
        self.writer.store.phase()
    }

    fn new_key(&mut self) -> Key {
        Key(random())
    }

    /// The usual batch has closed some attempts and queued some tasks. The result is
    /// corrected for both from memory, which saves that batch a second write. Any other writes first.
    async fn dispatch_candidates(
        &mut self,
        streams: &[StreamId],
        limits: &FetchLimits,
        except: &[RunId],
    ) -> Result<DispatchCandidates> {
        let has_open_attempts =
            self.runs.values().any(|locked| locked.unwritten_attempts().any(|it| it.is_open()));
        if has_open_attempts || self.phase() != Phase::Open {
            self.write().await?;
        }
        let mut candidates = self.stored_candidates(streams, limits, except).await?;
        let is_outdated = |queued: &QueuedWork| {
            self.runs.get(&queued.run).is_some_and(|locked| locked.is_unwritten(&queued.task))
        };
        if candidates.queued.iter().any(is_outdated) {
            self.write().await?;
            candidates = self.stored_candidates(streams, limits, except).await?;
        }
        for (&run, locked) in self.runs.iter().filter(|(run, _)| !except.contains(run)) {
            let offered = locked.unwritten_tasks().filter(|task| locked.run.is_dispatchable(task));
            candidates.queued.extend(offered.map(|task| QueuedWork {
                run,
                queue: locked.queue_of(&task.name),
                task: task.name.clone(),
                key: None,
                rank: Some(locked.rank(task)),
                since: task.since,
            }));
        }
        candidates.queued.sort_by_key(|queued| (queued.rank, queued.since, queued.run));
        Ok(candidates)
    }

    async fn lock_pools(&mut self, pools: Vec<String>) -> Result<BTreeMap<String, usize>> {
        if pools.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.write().await?;
        let select = scalar!(
            "select namespace || '/' || name from pools where namespace || '/' || name = any($pools)
             for no key update skip locked"
        );
        let locked: Vec<String> = select.all(&mut self.db).await?;
        // A separate statement, so that its snapshot has what the lock's last holder has assigned.
        let loads = rows!("{pools.sql}", namespaces = None::<Vec<String>>, names = locked);
        let loads: Vec<PoolLoad> = loads.all(&mut self.db).await?;
        let free = |PoolLoad { namespace, name, slots, holders, .. }| {
            (format!("{namespace}/{name}"), (slots as usize).saturating_sub(holders.len()))
        };
        Ok(loads.into_iter().map(free).collect())
    }

    async fn runs_on_hold(&mut self) -> Result<Vec<RunId>> {
        if self.phase() == Phase::Open {
            return Ok(Vec::new());
        }
        let runs = Vec::from_iter(self.runs.keys().copied());
        scalar!("select id from held_runs where id = any($runs)").all(&mut self.db).await
    }
}

impl Batch<'_> {
    async fn stored_candidates(
        &mut self,
        streams: &[StreamId],
        limits: &FetchLimits,
        except: &[RunId],
    ) -> Result<DispatchCandidates> {
        let closed = self.runs.values().flat_map(|locked| locked.unwritten_attempts());
        let (streams, closed_keys) = (texts(streams), texts(closed.map(|attempt| attempt.key)));
        let by_queue = limits.by_queue.iter().map(|(queue, limit)| (route_of(queue), limit));
        let limits_by_queue = Json(BTreeMap::from_iter(by_queue));
        let is_recovering = self.phase() != Phase::Open;
        // Two statements, so that the usual one does not pay for skipping runs.
        let select = match is_recovering || !except.is_empty() {
            true => rows!("{dispatch_queues.sql}, {fronts_past_skipped_runs.sql} {dispatch_candidates.sql}"),
            false => rows!(
                "{dispatch_queues.sql}, unwatched as (table attempts), fronts as (
                    select front.* from queues,
                        lateral (select * from tasks where route = queues.route order by rank, since, run_id limit fetch_limit) front
                 ) {dispatch_candidates.sql}"
            ),
        };
        select.one(&mut self.db).await
    }
}

impl PoolStore<'_> {
    pub async fn list(self, namespaces: Option<&[String]>) -> Result<Vec<PoolLoad>> {
        rows!("{pools.sql}", namespaces, names = None::<Vec<String>>).all(&self.pool()).await
    }
}
