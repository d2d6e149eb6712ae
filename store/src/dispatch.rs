//! The reads and locks with which a batch dispatches work.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::attempt;
use remora_core::batch::{DispatchCandidates, DispatchStorage, FetchLimits, QueuedWork, SlotsHeld};
use remora_core::dispatch::PoolLoad;
use remora_core::id::{AttemptId, Key, RunId, StreamId, WorkerId};
use remora_core::recovery::Phase;
use remora_core::run::Event;
use sqlx::types::Json;

use crate::locked_run::LockedRun;
use crate::pipeline::{Place, Replies};
use crate::rows::route_of;
use crate::subjects::PoolStore;
use crate::{Batch, Result, random, texts};

/// The arguments of [`DispatchStorage::dispatch_candidates`].
#[derive(PartialEq)]
pub struct Fetch {
    pub streams: Vec<StreamId>,
    pub limits: FetchLimits,
    pub except: Vec<RunId>,
}

/// A fetch that went with the batch's first round trip, before the events were applied.
pub(crate) struct Prefetched<C = DispatchCandidates> {
    fetch: Fetch,
    /// The attempts that the events were expected to close, whose slots it counts as free.
    closing: BTreeSet<AttemptId>,
    candidates: C,
}

impl Prefetched<Place> {
    pub fn read(self, replies: &Replies) -> Result<Prefetched> {
        let Self { fetch, closing, candidates } = self;
        Ok(Prefetched { fetch, closing, candidates: replies.one(candidates)? })
    }
}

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
            self.prefetched = None;
            self.queue_writes().await?;
        }
        let fetch =
            Fetch { streams: streams.into(), limits: limits.clone(), except: except.into() };
        let mut candidates = self.stored_candidates(&fetch).await?;
        let is_outdated = |queued: &QueuedWork| {
            self.runs.get(&queued.run).is_some_and(|locked| locked.is_unwritten(&queued.task))
        };
        if candidates.queued.iter().any(is_outdated) {
            self.queue_writes().await?;
            candidates = self.stored_candidates(&fetch).await?;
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
        self.queue_writes().await?;
        let locking = self.pipeline.push(step!(
            "select to_json(namespace || '/' || name) from pools where namespace || '/' || name = any($pools)
             for no key update skip locked"
        ));
        // A separate statement, so that its snapshot has what the lock's last holder has assigned.
        let counting = rows_step!("{pools.sql}", namespaces = None::<Vec<String>>, names = pools);
        let counting = self.pipeline.push(counting);
        let replies = self.send().await?;
        let (locked, loads): (Vec<String>, Vec<PoolLoad>) =
            (replies.all(locking)?, replies.all(counting)?);
        let free = |PoolLoad { namespace, name, slots, holders, .. }| {
            (format!("{namespace}/{name}"), (slots as usize).saturating_sub(holders.len()))
        };
        Ok(loads.into_iter().map(free).filter(|(pool, _)| locked.contains(pool)).collect())
    }

    async fn slots_held(&mut self, workers: &[WorkerId]) -> Result<Vec<SlotsHeld>> {
        // `dispatch_candidates` has left no other attempts unwritten.
        let closed = self.runs.values().flat_map(|locked| locked.unwritten_attempts());
        let (workers, closed_keys) = (texts(workers), texts(closed.map(|attempt| attempt.key)));
        let counting = self.pipeline.push(rows_step!("{slots_held.sql}"));
        self.send().await?.all(counting)
    }

    async fn halted_runs(&mut self) -> Result<Vec<RunId>> {
        let finding = self.pipeline.push(step!(
            "select to_json(id) from runs
             where has_steps_left and (state <> 'running' or tally -> 'walk' -> 'purpose' ? 'abort')"
        ));
        let mut halted: Vec<RunId> = self.send().await?.all(finding)?;
        // This batch may have resumed one, and not written that yet.
        halted.retain(|id| self.runs.get(id).is_none_or(|it| !it.run.head().starts_tasks()));
        Ok(halted)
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
    /// `None` if these events would have the batch write and fetch again.
    pub(crate) fn queue_prefetch(
        &mut self,
        fetch: Fetch,
        events: &[(RunId, &Event)],
    ) -> Option<Prefetched<Place>> {
        let (mut reported, mut closing) = (BTreeSet::new(), BTreeSet::new());
        for &(run, event) in events {
            if let &Event::Attempt { key, ref event } = event {
                reported.insert(AttemptId { run, key });
                if matches!(event, attempt::Event::ProcessEnded { .. }) {
                    closing.insert(AttemptId { run, key });
                }
            }
        }
        (reported == closing && self.phase() == Phase::Open).then(|| {
            let candidates = self.queue_fetch(&fetch, &closing);
            Prefetched { fetch, closing, candidates }
        })
    }

    /// Counts the slots of the unwritten attempts as free, so all of those must be closed.
    async fn stored_candidates(&mut self, fetch: &Fetch) -> Result<DispatchCandidates> {
        let of_run = |(&run, locked): (&RunId, &LockedRun)| {
            Vec::from_iter(locked.unwritten_attempts().map(|it| AttemptId { run, key: it.key }))
        };
        let closed = BTreeSet::from_iter(self.runs.iter().flat_map(of_run));
        // A repeated report names an attempt that an earlier batch has closed.
        let is_closed = |id: &AttemptId| {
            let attempt = self.runs.get(&id.run).and_then(|locked| locked.run.attempt(id.key));
            attempt.is_some_and(|attempt| !attempt.is_open())
        };
        if let Some(Prefetched { fetch: foreseen, closing, candidates }) = self.prefetched.take()
            && foreseen == *fetch
            && closed.is_subset(&closing)
            && closing.iter().all(is_closed)
        {
            return Ok(candidates);
        }
        let fetching = self.queue_fetch(fetch, &closed);
        self.send().await?.one(fetching)
    }

    fn queue_fetch(&mut self, fetch: &Fetch, closed: &BTreeSet<AttemptId>) -> Place {
        let Fetch { streams, limits, except } = fetch;
        let (streams, closed_keys) = (texts(streams), texts(closed.iter().map(|id| id.key)));
        let by_queue = limits.by_queue.iter().map(|(queue, limit)| (route_of(queue), limit));
        let limits_by_queue = Json(BTreeMap::from_iter(by_queue));
        let is_recovering = self.phase() != Phase::Open;
        // Two statements, so that the usual one does not pay for skipping runs.
        let select = match is_recovering || !except.is_empty() {
            true => rows_step!("{dispatch_queues.sql}, {fronts_past_skipped_runs.sql} {dispatch_candidates.sql}"),
            false => rows_step!(
                "{dispatch_queues.sql}, unwatched as (table attempts), fronts as (
                    select front.* from queues,
                        lateral (select * from tasks where route = queues.route order by rank, since, run_id limit fetch_limit) front
                 ) {dispatch_candidates.sql}"
            ),
        };
        self.pipeline.push(select)
    }
}

impl PoolStore<'_> {
    pub async fn list(self, namespaces: Option<&[String]>) -> Result<Vec<PoolLoad>> {
        rows!("{pools.sql}", namespaces, names = None::<Vec<String>>).all(&self.pool()).await
    }
}
