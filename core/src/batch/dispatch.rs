//! Placing queued work on the workers that are linked to this master.

use std::collections::{BTreeMap, BTreeSet};

use super::shares::{Turns, is_contested, share_out};
use super::{
    Clock, DispatchCandidates, DispatchStorage, FetchLimits, Queue, QueuedWork, WorkerLoad, apply,
};
use crate::Timestamp;
use crate::attempt::{self, Placement};
use crate::dispatch::{Load, Requirements, place_inquiry, place_process};
use crate::id::{Key, RunId, StreamId, WorkerId};
use crate::run::{Changes, Event, Run};
use crate::worker::{Holder, Offer};
use crate::workflow::Task;

/// How often to fetch again past runs that other masters have locked. Each round doubles the limits.
const FETCH_ROUNDS: u32 = 12;

/// How much of each queue is fetched before it is known whether anybody can take it.
const FIRST_FETCH_LIMIT: usize = 16;
/// How many attempts of one queue get a watcher in one batch. The rest wait for the next.
const UNWATCHED_FETCH_LIMIT: usize = 512;

impl FetchLimits {
    /// For the first fetch of a round, counted from 0. The usual batch has no other.
    pub fn first(round: u32) -> Self {
        Self {
            default: FIRST_FETCH_LIMIT << round,
            per_slot: 1 << round,
            by_queue: BTreeMap::new(),
            unwatched: FIRST_FETCH_LIMIT,
        }
    }
}

/// One round of dispatch.
#[derive(Default)]
pub struct Dispatch {
    /// Runs to leave alone.
    pub except: Vec<RunId>,
    /// The one run to serve, while a failure is being traced.
    pub only: Option<RunId>,
    /// The runs that this round has tried to lock. If the batch fails, each is tried alone.
    pub touched: BTreeSet<RunId>,
    /// Work is left for another batch: another master has locked its run or its pool, or a limit was hit.
    pub has_work_left: bool,
    /// The online workers that are linked to this master. They cannot move before the commit.
    pub workers: BTreeSet<WorkerId>,
    /// To carry from each round to the next.
    pub turns: Turns,
}

pub struct Placed {
    pub run: RunId,
    pub event: Event,
    /// `None` for an attempt that gets a watcher.
    pub queued_since: Option<Timestamp>,
    queue: Queue,
}

impl Placed {
    fn needs_slot(&self) -> bool {
        matches!(self.event, Event::Assign { .. })
    }

    /// A run that is cancelled or paused takes its tasks out of their queues in steps.
    fn is_halted(&self, run: &Run) -> bool {
        self.needs_slot() && !run.head().starts_tasks()
    }

    /// Between the fetch and the lock, another master may have moved the run to a version in which the
    /// task needs another worker or pool.
    fn is_outdated(&self, run: &Run) -> bool {
        let (Event::Assign { task, .. }, Queue { route, pool }) = (&self.event, &self.queue) else {
            return false;
        };
        let is_same = |task: &Task| {
            Requirements::new(&route.namespace, task) == *route
                && task.pool.as_deref() == pool.as_deref().and_then(|it| it.rsplit('/').next())
        };
        !run.head().versions_used.is_empty() && !run.workflow().task(task).is_some_and(is_same)
    }
}

impl Dispatch {
    /// Returns the assignments, all for runs that are now locked.
    pub async fn place<S: DispatchStorage>(
        &mut self,
        storage: &mut S,
        links: &BTreeMap<StreamId, (&Holder, &Offer)>,
    ) -> Result<Vec<Placed>, S::Error> {
        let mut placed = Vec::new();
        if links.is_empty() || !storage.phase().allows_new_work() {
            return Ok(placed);
        }
        let streams = Vec::from_iter(links.keys().copied());
        // The attempts of halted runs need watchers all the same, to cancel their applications.
        let mut unwatched_of_halted = Vec::new();
        for round in 0..FETCH_ROUNDS {
            let mut limits = FetchLimits::first(round);
            let DispatchCandidates { loads, queued } =
                storage.dispatch_candidates(&streams, &limits, &self.except).await?;
            let load = |WorkerLoad { stream, processes, inquiries }| {
                let (holder, offer) = links[&stream];
                Load { holder, offer, processes, inquiries }
            };
            let mut workers: Vec<_> = loads.into_iter().map(load).collect();
            self.workers.extend(workers.iter().map(|load| load.holder.worker));
            let mut queue = self.servable(queued, &workers);
            let pools: BTreeSet<_> = queue.iter().filter_map(|it| it.queue.pool.clone()).collect();
            let mut pool_slots = storage.lock_pools(pools.iter().cloned().collect()).await?;
            self.has_work_left |= pool_slots.len() < pools.len();
            limits.by_queue = larger_limits(&limits, &queue, &workers, &pool_slots);
            let has_more_unwatched = count_unwatched(&queue) >= limits.unwatched;
            if has_more_unwatched || !limits.by_queue.is_empty() {
                limits.unwatched = UNWATCHED_FETCH_LIMIT;
                // The loads are known. With no workers to count, each queue must have a limit of its own.
                for queue in BTreeSet::from_iter(queue.iter().map(|it| &it.queue)) {
                    limits.by_queue.entry(queue.clone()).or_insert(limits.default);
                }
                let candidates = storage.dispatch_candidates(&[], &limits, &self.except).await?;
                queue = self.servable(candidates.queued, &workers);
                self.has_work_left |= count_unwatched(&queue) >= limits.unwatched;
            }
            let unwatched = Vec::from_iter(queue.iter().filter(|it| it.key.is_some()).cloned());
            queue.extend(unwatched_of_halted.iter().cloned());
            let fetched_runs: BTreeSet<_> = queue.iter().map(|queued| queued.run).collect();
            placed = self.match_up(storage, queue, &mut workers, &mut pool_slots).await?;
            let has_locks = self.lock(storage, placed.iter().map(|it| it.run).collect()).await?;
            let is_halted = |it: &&Placed| storage.run(it.run).is_some_and(|run| it.is_halted(run));
            let mut halted: BTreeSet<_> =
                placed.iter().filter(is_halted).map(|it| it.run).collect();
            if !halted.is_empty() {
                halted.extend(storage.halted_runs().await?);
                let of_halted = unwatched.into_iter().filter(|it| halted.contains(&it.run));
                unwatched_of_halted.extend(of_halted);
                self.except.extend(halted);
            } else if has_locks {
                break;
            }
            if has_locks {
                continue;
            }
            self.has_work_left = true;
            self.lock(storage, fetched_runs.clone()).await?;
            self.except.extend(fetched_runs.into_iter().filter(|&run| storage.run(run).is_none()));
            unwatched_of_halted.retain(|it| storage.run(it.run).is_some());
        }
        // A worker may have handed in a receipt since the fetch, so ask again under the runs' locks.
        let held = BTreeSet::from_iter(storage.runs_on_hold().await?);
        placed.retain(|it| storage.run(it.run).is_some() && !held.contains(&it.run));
        let count = placed.len();
        placed.retain(|it| storage.run(it.run).is_some_and(|run| !it.is_outdated(run)));
        self.has_work_left |= placed.len() < count;
        for Placed { queue, .. } in placed.iter().filter(|it| it.needs_slot()) {
            self.turns.record(&queue.route);
        }
        Ok(placed)
    }

    /// Applies what [`place`](Self::place) has returned.
    pub async fn assign<S: DispatchStorage>(
        &mut self,
        storage: &mut S,
        placed: Vec<Placed>,
        clock: Clock,
    ) -> Result<Vec<(RunId, Changes)>, S::Error> {
        let events: Vec<_> = placed.into_iter().map(|it| (it.run, it.event)).collect();
        let offered = events.len();
        let changes = apply(storage, events, None, clock).await?;
        // Another master has taken some between the look at the queue and the lock, or their
        // templates have failed or have yet to be filled.
        self.has_work_left |=
            changes.iter().map(|(_, it)| it.attempts.len()).sum::<usize>() < offered;
        Ok(changes)
    }

    /// Finds workers for as much of the queued work as they have room for.
    async fn match_up<S: DispatchStorage>(
        &self,
        storage: &mut S,
        queued: Vec<QueuedWork>,
        workers: &mut [Load<'_>],
        pool_slots: &mut BTreeMap<String, usize>,
    ) -> Result<Vec<Placed>, S::Error> {
        if !is_contested(&queued, workers) {
            let place = |work| Some(place_one(workers, pool_slots, work, || storage.new_key())?.0);
            return Ok(queued.into_iter().filter_map(place).collect());
        }
        let ids = Vec::from_iter(workers.iter().map(|load| load.holder.worker));
        let held = storage.slots_held(&ids).await?;
        let (before, mut placed) = (workers.to_vec(), Vec::new());
        share_out(queued, &before, &held, &self.turns, |work| {
            let (one, worker) = place_one(workers, pool_slots, work, || storage.new_key())?;
            placed.push(one);
            Some(worker)
        });
        Ok(placed)
    }

    fn servable(&self, mut queued: Vec<QueuedWork>, workers: &[Load]) -> Vec<QueuedWork> {
        queued.retain(|queued| {
            self.only.is_none_or(|only| only == queued.run)
                && workers.iter().any(|load| load.offer.serves(&queued.queue.route))
        });
        queued
    }

    /// Returns whether the batch has got every lock.
    async fn lock<S: DispatchStorage>(
        &mut self,
        storage: &mut S,
        runs: BTreeSet<RunId>,
    ) -> Result<bool, S::Error> {
        self.touched.extend(&runs);
        storage.lock(&runs).await?;
        Ok(runs.into_iter().all(|run| storage.run(run).is_some()))
    }
}

fn count_unwatched(queued: &[QueuedWork]) -> usize {
    queued.iter().filter(|it| it.key.is_some()).count()
}

/// The queues that have room for more tasks than the first fetch has returned, each with its limit.
fn larger_limits(
    limits: &FetchLimits,
    queued: &[QueuedWork],
    workers: &[Load],
    pool_slots: &BTreeMap<String, usize>,
) -> BTreeMap<Queue, usize> {
    let mut seen = BTreeMap::<&Queue, usize>::new();
    queued.iter().for_each(|it| *seen.entry(&it.queue).or_default() += 1);
    let limit = |queue: &Queue| {
        let serving = workers.iter().filter(|load| load.offer.serves(&queue.route));
        let slots: usize = serving.map(|load| load.free_slots() as usize).sum();
        let in_pool = |pool| pool_slots.get(pool).copied().unwrap_or(0);
        limits.per_slot * slots.min(queue.pool.as_ref().map_or(slots, in_pool))
    };
    let long = seen.into_iter().filter(|(_, count)| *count >= limits.default);
    long.map(|(queue, _)| (queue.clone(), limit(queue)))
        .filter(|it| it.1 > limits.default)
        .collect()
}

/// Also returns the worker that it has chosen.
fn place_one<'a>(
    workers: &mut [Load<'a>],
    pool_slots: &mut BTreeMap<String, usize>,
    QueuedWork { run, queue, task, key, since, .. }: QueuedWork,
    new_key: impl FnOnce() -> Key,
) -> Option<(Placed, Load<'a>)> {
    let Queue { route, pool } = &queue;
    let (event, worker) = if let Some(key) = key {
        let worker = place_inquiry(workers, route)?;
        let event = attempt::Event::WatcherAssigned(worker.holder.clone());
        (Event::Attempt { key, event }, worker)
    } else {
        let free = match pool {
            Some(pool) => Some(pool_slots.get_mut(pool).filter(|free| **free > 0)?),
            None => None,
        };
        let worker @ Load { holder, offer, .. } = place_process(workers, route)?;
        free.into_iter().for_each(|free| *free -= 1);
        let capabilities = offer.fixed_capabilities.get(&route.plugin).copied();
        let features = offer.features.get(&route.plugin).copied().unwrap_or_default();
        let capabilities_of_try = offer.capabilities_of_tries.get(&route.plugin).copied();
        let (key, holder) = (new_key(), holder.clone());
        let placement = Placement { key, holder, capabilities, capabilities_of_try, features };
        (Event::Assign { task, placement }, worker)
    };
    Some((Placed { run, event, queued_since: since, queue }, worker))
}
