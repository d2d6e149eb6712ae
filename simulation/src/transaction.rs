//! The model's database as the storage of one batch. Another master may hold any lock.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use remora_core::admission::AdmissionQueue;
use remora_core::attempt::{Attempt, Process};
use remora_core::batch::{
    DispatchCandidates, DispatchStorage, FetchLimits, Queue, QueuedWork, RelativesStorage,
    RunStorage, SlotsHeld, WorkerLoad,
};
use remora_core::dispatch::{Requirements, rank};
use remora_core::id::{Key, RunId, StreamId, WorkerId};
use remora_core::recovery::Phase;
use remora_core::run::{
    Ancestor, Call, Changes, DetachedChild, Relatives, Run, RunHead, RunState, TaskRun, TaskState,
    Wanted,
};

use crate::database::{Database, WorkerRow, is_dated};
use crate::sharing::OTHER_NAMESPACE;
use crate::world::{Time, World, timestamp};

pub const POOL: &str = "default/pool";
/// For this long, a worker that is back gets no work until it has answered its fences.
const TIME_FOR_FENCES: Time = 10;

type Result<T> = std::result::Result<T, Infallible>;

pub struct Transaction<'a> {
    pub world: &'a mut World,
    pub master: usize,
    pub runs: BTreeMap<RunId, Run>,
}

/// The model never waits, so one poll finishes any of its futures.
pub fn finish<T>(future: impl Future<Output = Result<T>>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(value)) => value,
        Poll::Pending => unreachable!("the model has nothing to wait for"),
    }
}

impl Transaction<'_> {
    /// A history is replayed by one master, so none is recorded with locks that are taken.
    fn gets_lock(&mut self) -> bool {
        let is_taken = self.world.steps.is_none() && self.world.mishap();
        if is_taken {
            self.world.reach("another master had a lock");
        }
        !is_taken
    }

    fn head(&self, run: RunId) -> &RunHead {
        &self.world.db.runs[&run].head
    }

    fn task(&self, run: RunId, name: &str) -> Option<&TaskRun> {
        self.world.db.runs[&run].tasks.get(name)
    }

    fn open_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.world.db.open.iter().map(|key| &self.world.db.attempts[key])
    }

    fn ancestors_of(&self, run: RunId) -> Vec<Ancestor> {
        let (mut ancestors, mut child) = (Vec::new(), run);
        while let Some(parent) = &self.head(child).parent {
            let task = self.task(parent.run, &parent.task);
            ancestors.push(Ancestor {
                run: parent.run,
                state: Some(self.head(parent.run).state),
                task: parent.task.clone(),
                child,
                is_current: task.is_some_and(|it| it.child == Some(child) && !it.is_stale),
            });
            child = parent.run;
        }
        ancestors
    }

    fn same_tick_as(&self, run: RunId, counts: impl Fn(&RunHead) -> bool) -> Option<RunId> {
        let (workflow, date) = (self.world.workflow_of(run), self.head(run).date);
        let runs = self.world.runs_of(workflow).rev();
        let runs = runs.filter(|it| it.date == date && (it.id == run || counts(it)));
        self.world.admission_queue(workflow, runs).same_tick_as(run)
    }

    pub fn load_of(&self, row: &WorkerRow) -> Option<WorkerLoad> {
        let on_host = || {
            self.open_attempts()
                .filter(|it| it.host == row.holder.worker && !it.process.has_ended())
        };
        let owes_fences = self.world.now <= row.registered_at + TIME_FOR_FENCES
            && on_host().any(|it| matches!(it.process, Process::Fencing { .. }));
        let is_watched = |it: &&Attempt| Database::watcher(it) == Some(row.holder.incarnation);
        let is_counted = self.open_attempts().any(Attempt::needs_watcher);
        (row.is_online() && !owes_fences).then_some(WorkerLoad {
            stream: row.stream?,
            processes: on_host().count() as u32,
            inquiries: self.open_attempts().filter(|_| is_counted).filter(is_watched).count()
                as u32,
        })
    }

    pub fn queued_work(&self) -> Vec<QueuedWork> {
        let World { db, ledger, scenario, .. } = &*self.world;
        let work = |run, task: &str, key: Option<Key>| {
            let pool = scenario.task(task).pool.as_ref().filter(|_| key.is_none());
            let route = Requirements::new(self.world.namespace_of(run), scenario.task(task));
            let queue = Queue { route, pool: pool.map(|_| POOL.to_owned()) };
            QueuedWork { run, queue, task: task.to_owned(), key, rank: None, since: None }
        };
        let unwatched = self.open_attempts().filter(|attempt| attempt.needs_watcher());
        let mut queued: Vec<_> =
            unwatched.map(|it| work(ledger[&it.key].run, &it.task, Some(it.key))).collect();
        for (&id, row) in &db.runs {
            let is_offered = |it: &&TaskRun| {
                row.in_queue.contains(&it.name) && scenario.task(&it.name).control.is_none()
            };
            queued.extend(row.tasks.values().filter(is_offered).map(|task| QueuedWork {
                rank: Some(rank(self.world.current_version(id), task, &row.head)),
                since: task.since,
                ..work(id, &task.name, None)
            }));
        }
        queued.sort_by_key(|it| (it.rank, it.since, it.run));
        queued
    }
}

impl RunStorage for Transaction<'_> {
    type Error = Infallible;

    async fn lock(&mut self, runs: &BTreeSet<RunId>) -> Result<()> {
        for &id in runs {
            if self.runs.contains_key(&id) || !self.gets_lock() {
                continue;
            }
            let row = &self.world.db.runs[&id];
            let fence_timeout = self.world.scenario.fence_timeout;
            let workflow = self.world.current_version(id).clone();
            let mut run = Run::new(row.head.clone(), workflow, fence_timeout);
            run.set_step_size(self.world.scenario.step_size);
            if let Some(coming) = row.head.coming_version() {
                run.expect_version(self.world.version(id, coming).clone());
            }
            if let Some((revision, earlier)) = self.world.masters[self.master].memory.remove(&id)
                && revision == row.revision
            {
                run.carry_on_from(earlier);
            }
            self.runs.insert(id, run);
        }
        Ok(())
    }

    fn locked(&self) -> Vec<RunId> {
        self.runs.keys().copied().collect()
    }

    fn run(&mut self, id: RunId) -> Option<&mut Run> {
        self.runs.get_mut(&id)
    }

    fn forget(&mut self, id: RunId) {
        self.runs.remove(&id);
    }

    fn advance(&mut self, id: RunId) -> Option<Wanted> {
        self.runs.get_mut(&id)?.advance(timestamp(self.world.now))
    }

    async fn load(&mut self, wants: Vec<(RunId, Wanted)>) -> Result<()> {
        for (id, wanted) in wants {
            let (tasks, attempts) = self.world.db.load(&self.world.db.runs[&id], &wanted);
            self.runs.get_mut(&id).unwrap().supply(wanted, tasks, attempts);
        }
        Ok(())
    }

    async fn store_changes(&mut self) -> Result<Vec<(RunId, Changes)>> {
        let (world, mut all) = (&mut *self.world, Vec::new());
        for (&id, run) in &mut self.runs {
            let (before, changes) = (world.db.runs[&id].head.clone(), run.take_changes());
            world.db.write(id, &changes);
            world.judge_commit(&before, &changes);
            if let Some(head) = changes.head.as_ref().filter(|it| it.state == RunState::Succeeded)
                && Arc::ptr_eq(world.workflow_of(id), &world.scenario.workflow)
                && !world.scenario.report.after.is_empty()
            {
                world.db.successes.push_back((head.date, head.is_backfilling));
            }
            all.push((id, changes));
        }
        Ok(all)
    }

    async fn make_child(&mut self, call: &Call) -> Result<std::result::Result<RunId, String>> {
        let world = &mut *self.world;
        world.judge_call(call);
        Ok(Ok(world.db.make_child(&world.scenario.child, &call.parent, world.now)))
    }

    fn is_limited(&self, id: RunId) -> bool {
        is_dated(self.head(id)) || self.world.workflow_of(id).max_active_runs.is_some()
    }

    async fn lock_admission(&mut self, runs: &BTreeSet<RunId>) -> Result<Vec<AdmissionQueue>> {
        let mut workflows = self.world.live_runs(|run| runs.contains(&run.id));
        workflows.retain(|_| self.gets_lock());
        Ok(workflows)
    }
}

impl RelativesStorage for Transaction<'_> {
    fn workflow_of(&self, run: RunId) -> i64 {
        self.world.workflow_id(self.world.workflow_of(run))
    }

    async fn lock_workflow(&mut self, _: i64) -> Result<bool> {
        Ok(self.gets_lock())
    }

    async fn ancestors(&mut self, run: RunId) -> Result<Vec<Ancestor>> {
        Ok(self.ancestors_of(run))
    }

    async fn lock_unread(&mut self, _: &[RunId]) -> Result<bool> {
        Ok(self.gets_lock())
    }

    /// Sub-workflows here have none of their own.
    async fn relatives(&mut self, run: RunId, revives: bool) -> Result<Relatives> {
        let detached = |child: &RunHead| {
            let parent = child.parent.as_ref().filter(|it| it.run == run)?;
            let task = self.task(run, &parent.task).filter(|it| it.state == TaskState::Waiting);
            let is_awaited = task.is_some_and(|task| task.child == Some(child.id));
            (!child.state.has_ended() && !is_awaited)
                .then(|| DetachedChild { run: child.id, task: parent.task.clone() })
        };
        let detached_children =
            self.world.runs_of(&self.world.scenario.child).filter_map(detached).collect();
        let mut relatives = Relatives { detached_children, ..Relatives::default() };
        if self.world.namespace_of(run) != OTHER_NAMESPACE {
            relatives.variables.values = self.world.db.variables.clone();
        }
        if revives {
            relatives.same_tick = self.same_tick_as(run, |it| !it.state.has_ended());
            relatives.newer_success =
                self.same_tick_as(run, |it| it.state == RunState::Succeeded && it.id > run);
            relatives.ancestors = self.ancestors_of(run);
        }
        Ok(relatives)
    }

    async fn live_calls(
        &mut self,
        mut tasks: Vec<(RunId, String)>,
    ) -> Result<Vec<(RunId, String)>> {
        tasks.retain(|(run, task)| {
            let child = self.task(*run, task).and_then(|task| task.child);
            child.is_some_and(|child| !self.head(child).state.has_ended())
        });
        Ok(tasks)
    }
}

impl DispatchStorage for Transaction<'_> {
    fn phase(&self) -> Phase {
        Phase::Open
    }

    fn new_key(&mut self) -> Key {
        Key(self.world.new_id())
    }

    async fn dispatch_candidates(
        &mut self,
        streams: &[StreamId],
        limits: &FetchLimits,
        except: &[RunId],
    ) -> Result<DispatchCandidates> {
        let linked = self.world.db.workers.values();
        let linked = linked.filter(|row| row.stream.is_some_and(|it| streams.contains(&it)));
        let (mut loads, mut free_slots) = (Vec::new(), 0);
        for (row, load) in linked.filter_map(|row| Some((row, self.load_of(row)?))) {
            free_slots +=
                self.world.scenario.hosts[row.host].offer.slots.saturating_sub(load.processes);
            loads.push(load);
        }
        let default = limits.default.min(limits.per_slot * free_slots as usize);
        let (mut queued, mut fetched) = (self.queued_work(), BTreeMap::new());
        queued.retain(|work| !except.contains(&work.run));
        queued.retain(|QueuedWork { queue, key, .. }| {
            let count: &mut usize = fetched.entry((queue.clone(), key.is_some())).or_default();
            *count += 1;
            let of_tasks = || limits.by_queue.get(queue).copied().unwrap_or(default);
            *count <= if key.is_some() { limits.unwatched } else { of_tasks() }
        });
        Ok(DispatchCandidates { loads, queued })
    }

    async fn lock_pools(&mut self, mut pools: Vec<String>) -> Result<BTreeMap<String, usize>> {
        pools.retain(|_| self.gets_lock());
        let holds_slot = |attempt: &&Attempt| {
            let task = self.task(self.world.ledger[&attempt.key].run, &attempt.task).unwrap();
            let is_awaited = task.state.has_attempt() && task.attempts == attempt.number;
            (is_awaited || attempt.process_may_be_working())
                && self.world.scenario.task(&attempt.task).pool.is_some()
        };
        let free = |_| {
            self.world
                .scenario
                .pool_slots
                .saturating_sub(self.open_attempts().filter(holds_slot).count())
        };
        let pools: BTreeMap<_, _> = pools.into_iter().map(|pool| (pool, free(()))).collect();
        if pools.values().any(|&free| free == 0) {
            self.world.reach("a full pool held a task back");
        }
        Ok(pools)
    }

    async fn slots_held(&mut self, workers: &[WorkerId]) -> Result<Vec<SlotsHeld>> {
        let mut counts = BTreeMap::new();
        self.world
            .slots_in_use(workers)
            .into_iter()
            .for_each(|it| *counts.entry(it).or_default() += 1);
        let held = |((worker, namespace), slots): ((_, &str), _)| SlotsHeld {
            worker,
            namespace: namespace.to_owned(),
            slots,
        };
        Ok(counts.into_iter().map(held).collect())
    }

    async fn halted_runs(&mut self) -> Result<Vec<RunId>> {
        let heads = self.world.db.runs.values().map(|row| &row.head);
        Ok(heads.filter(|it| it.has_steps_left() && !it.starts_tasks()).map(|it| it.id).collect())
    }

    async fn runs_on_hold(&mut self) -> Result<Vec<RunId>> {
        Ok(Vec::new())
    }
}
