//! PostgreSQL, and the queries of the `store` crate.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::admission::{AdmissionQueue, LiveRun, Tick};
use remora_core::attempt::{self, Attempt, Process};
use remora_core::id::{BackfillId, Incarnation, Key, RequestId, RunId, StreamId, WorkerId};
use remora_core::run::{
    Actor, Amendment, Changes, Command, ControlEvent, Event, NewVersion, Parent, RunHead, RunState,
    TaskRun, TaskState, Trigger, Verb, Wanted,
};
use remora_core::schedule::{Due, Overlap, Skipped};
use remora_core::variable::Variables;
use remora_core::worker::{Departure, Holder};
use remora_core::workflow::Workflow;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::scenario::Scenario;
use crate::world::{LEASE, Time, World, timestamp};

/// With no master listening for longer than this, the ticks that fell meanwhile count as missed.
const OUTAGE: Time = 5;

#[derive(Default)]
pub struct Database {
    pub down_until: Time,
    pub runs: BTreeMap<RunId, RunRow>,
    pub attempts: BTreeMap<Key, Attempt>,
    pub open: BTreeSet<Key>,
    pub workers: BTreeMap<WorkerId, WorkerRow>,
    /// Each with its `max_active`.
    pub backfills: BTreeMap<BackfillId, u32>,
    /// The dates that `after` has yet to look at, and whether a backfill has run them.
    pub successes: VecDeque<(NaiveDate, bool)>,
    pub staleness: crate::staleness::Rows,
    pub variables: Variables,
    pub cursor: Option<Timestamp>,
    pub skipped: Vec<Skipped>,
    /// The seconds in which some master was listening.
    pub listened: Time,
    listened_at: Time,
    pub listening_since: Time,
    pub is_calendar_extended: bool,
    serializes: bool,
}

pub struct RunRow {
    /// Its first version, which also tells the workflows apart.
    pub workflow: Arc<Workflow>,
    pub head: RunHead,
    pub revision: u32,
    pub tasks: BTreeMap<String, TaskRun>,
    /// The tasks whose rows have a `route`, which follows from the run's state when each was written.
    pub in_queue: BTreeSet<String>,
    pub attempts: BTreeSet<Key>,
    /// The generations that an operator has asked to restart. Only the judge knows this.
    pub restarts: BTreeSet<u32>,
    /// Someone has asked for a cancel or a restart. Only the judge knows this.
    pub was_told_to_stop: bool,
    /// Rises with each retry of the run. Only the judge knows this.
    pub round: u32,
    /// Each task that a retry has put behind one that runs again. Only the judge knows this.
    pub started_over: Vec<String>,
    /// What the operator has asked for. Only the judge knows this.
    pub repairs: Vec<Verb>,
    /// The values that each request corrects. Only the judge knows this.
    pub corrections: BTreeMap<RequestId, Amendment>,
    /// The tasks that the operator has approved. Only the judge knows this.
    pub approved: BTreeSet<String>,
    /// At any time. Only the judge knows this.
    pub has_succeeded: bool,
}

impl RunRow {
    fn next_step(&self) -> Option<Event> {
        let postponed = self.tasks.values().filter(|task| task.is_postponed);
        let tasks = Vec::from_iter(postponed.map(|task| task.name.clone()));
        (!tasks.is_empty() || self.head.has_steps_left()).then_some(Event::Continue { tasks })
    }
}

/// Whether it was made for a date. No manual run here is.
pub fn is_dated(head: &RunHead) -> bool {
    !matches!(head.trigger, Trigger::Manual | Trigger::Workflow)
}

pub fn overlap_of(workflow: &Workflow, run: &RunHead) -> Option<Overlap> {
    workflow.schedule.as_ref().filter(|_| run.trigger == Trigger::Schedule).map(|it| it.overlap)
}

pub struct WorkerRow {
    pub registered_at: Time,
    pub host: usize,
    pub holder: Holder,
    pub stream: Option<StreamId>,
    pub heard: Time,
    pub seen_alive: bool,
    pub draining: bool,
    pub departure: Option<Departure>,
    pub detached: Option<Incarnation>,
    /// The fence command has succeeded since it last registered.
    pub is_off: bool,
}

impl WorkerRow {
    pub fn is_silent(&self, listened: Time) -> bool {
        self.stream.is_none() || listened - self.heard > LEASE / 3
    }

    pub fn is_online(&self) -> bool {
        self.departure.is_none() && !self.draining
    }
}

impl Database {
    pub fn new(scenario: &Scenario) -> Self {
        let cursor = scenario.workflow.schedule.as_ref().map(|_| timestamp(0));
        let mut db = Self { cursor, serializes: scenario.serializes, ..Self::default() };
        db.variables.insert(crate::values::VARIABLE.to_owned(), "first".to_owned());
        let manual = [
            (&scenario.workflow, scenario.manual_runs),
            (&scenario.report, scenario.manual_reports),
            (&scenario.night, scenario.night_runs),
        ];
        for (workflow, runs) in manual {
            (0..runs).for_each(|_| _ = db.create_run(workflow, Trigger::Manual, timestamp(0)));
        }
        db
    }

    pub fn create_run(
        &mut self,
        workflow: &Arc<Workflow>,
        trigger: Trigger,
        scheduled_at: Timestamp,
    ) -> &mut RunHead {
        let mut head = RunHead::queued(self.runs.len() as RunId + 1, trigger, scheduled_at);
        head.late_at = workflow.deadline.map(|deadline| scheduled_at + deadline);
        (head.params, head.vars) = (workflow.params.clone(), self.variables.clone());
        head.vars.retain(|name, _| workflow.vars.names.contains(name));
        let (tasks, attempts, restarts, started_over, repairs, approved) = Default::default();
        let row = RunRow {
            workflow: workflow.clone(),
            head,
            tasks,
            attempts,
            restarts,
            in_queue: BTreeSet::new(),
            revision: 0,
            was_told_to_stop: false,
            round: 0,
            started_over,
            repairs,
            approved,
            has_succeeded: false,
            corrections: BTreeMap::new(),
        };
        &mut self.runs.entry(row.head.id).or_insert(row).head
    }

    pub fn make_child(&mut self, workflow: &Arc<Workflow>, parent: &Parent, now: Time) -> RunId {
        let RunHead { scheduled_at, is_backfilling, .. } = self.runs[&parent.run].head;
        let child = self.create_run(workflow, Trigger::Workflow, scheduled_at);
        (child.parent, child.is_backfilling) = (Some(parent.clone()), is_backfilling);
        child.queued_at = timestamp(now);
        child.id
    }

    /// What follows from the rows of a task that waits for a sub-workflow, and of that run.
    fn finding_about_call(&self, run: RunId, task: &TaskRun) -> Option<(RunId, Event)> {
        let child = &self.runs[&task.child.filter(|_| task.state == TaskState::Waiting)?].head;
        let attempt = task.attempts;
        if child.parent.as_ref()?.attempt < attempt {
            let latest = NewVersion { number: 1, workflow: self.runs[&child.id].workflow.clone() };
            let (version, follows_latest) =
                (task.follows_latest.then_some(latest), task.follows_latest);
            let amendment = Amendment { version, follows_latest, ..Amendment::default() };
            return Some((child.id, Event::RetryFromParent { attempt, amendment }));
        }
        if child.state.has_ended() {
            let RunHead { state, reason, outputs, tally, .. } = child.clone();
            let event =
                ControlEvent::ChildEnded { state, reason, outputs, is_final: tally.is_final };
            return Some((run, Event::Control { task: task.name.clone(), attempt, event }));
        }
        let parent = &self.runs[&run].head;
        let is_paused = parent.state.is_paused();
        let is_stopping =
            task.stop.is_some() || (parent.has_steps_left() && parent.state.is_stopping());
        if !is_stopping && child.parent.as_ref()?.is_paused != is_paused {
            return Some((child.id, Event::PauseFromParent { is_paused }));
        }
        (is_stopping && child.state != RunState::Cancelling)
            .then_some((child.id, Event::CancelFromParent { attempt }))
    }

    pub fn has_run_everything(&self) -> bool {
        self.cursor.is_none()
            && self.successes.is_empty()
            && self.runs.values().all(|run| run.head.state.has_ended() && run.next_step().is_none())
    }

    pub fn load(&self, run: &RunRow, wanted: &Wanted) -> (Vec<TaskRun>, Vec<Attempt>) {
        let is_wanted = |key: &&Key| {
            wanted.attempts.contains(key)
                || ((wanted.whole || wanted.open_attempts) && self.open.contains(key))
        };
        let attempts: Vec<_> =
            run.attempts.iter().filter(is_wanted).map(|key| self.attempts[key].clone()).collect();
        let tasks = run.tasks.values().filter(|task| {
            wanted.whole
                || wanted.tasks.contains(&task.name)
                || attempts.iter().any(|attempt| attempt.task == task.name)
        });
        (tasks.cloned().collect(), attempts)
    }

    pub fn write(&mut self, id: RunId, changes: &Changes) {
        fn stored<T: Clone + Serialize + DeserializeOwned>(row: &T, serializes: bool) -> T {
            match serializes {
                true => serde_json::from_str(&serde_json::to_string(row).unwrap()).unwrap(),
                false => row.clone(),
            }
        }

        let run = self.runs.get_mut(&id).unwrap();
        run.revision += u32::from(changes.changes_rows());
        if let Some(head) = &changes.head {
            run.head = stored(head, self.serializes);
        }
        for task in &changes.tasks {
            match task.state == TaskState::Queued && run.head.state == RunState::Running {
                true => run.in_queue.insert(task.name.clone()),
                false => run.in_queue.remove(&task.name),
            };
            run.tasks.insert(task.name.clone(), stored(task, self.serializes));
        }
        // The run loses the row. The judge keeps it, in `attempts`.
        for key in &changes.replaced_tries {
            assert!(run.attempts.remove(key) && !self.open.contains(key), "only an ended try goes");
        }
        for attempt in &changes.attempts {
            let has_its_number = |key: &Key| {
                (&self.attempts[key].task, self.attempts[key].number)
                    == (&attempt.task, attempt.number)
            };
            let is_new = !run.attempts.contains(&attempt.key);
            assert!(!(is_new && run.attempts.iter().any(has_its_number)), "an attempt has one row");
            run.attempts.insert(attempt.key);
            self.attempts.insert(attempt.key, stored(attempt, self.serializes));
            match attempt.is_open() {
                true => self.open.insert(attempt.key),
                false => self.open.remove(&attempt.key),
            };
        }
    }

    pub fn listen(&mut self, now: Time) {
        if now - self.listened_at > OUTAGE {
            self.listening_since = now;
        }
        self.listened += (now - self.listened_at).min(1);
        self.listened_at = now;
    }

    pub fn worker_of(&self, incarnation: Incarnation) -> Option<&WorkerRow> {
        self.workers.values().find(|row| row.holder.incarnation == incarnation)
    }

    /// The watcher, as the `attempts` table has it: only while there is an inquiry.
    pub fn watcher(attempt: &Attempt) -> Option<Incarnation> {
        attempt.inquiry.as_ref().and(attempt.watcher.as_ref()).map(|watcher| watcher.incarnation)
    }

    fn departure(&self, incarnation: Incarnation) -> Option<Departure> {
        match self.worker_of(incarnation) {
            Some(row) => row.departure,
            None if self.workers.values().any(|row| row.detached == Some(incarnation)) => {
                Some(Departure::Detached)
            }
            None => Some(Departure::Restarted),
        }
    }

    fn findings_about(&self, attempt: &Attempt, now: Timestamp) -> Vec<attempt::Event> {
        use attempt::Event::{HandOver, HolderGone, HostBack, HostDeclaredDead, Wake};

        let mut events = Vec::from_iter(attempt.wake_at().filter(|&at| at <= now).map(|_| Wake));
        let (watcher, host) = (Self::watcher(attempt), &self.workers[&attempt.host]);
        let holder = attempt.holder().filter(|&holder| Some(holder) != watcher);
        for incarnation in holder.into_iter().chain(watcher) {
            let departure = self.departure(incarnation);
            events.extend(departure.map(|departure| HolderGone { incarnation, departure }));
        }
        if let Some(row) = watcher.and_then(|watcher| self.worker_of(watcher))
            && row.draining
            && row.departure.is_none()
            && attempt.can_be_handed_over()
        {
            events.push(HandOver(row.holder.incarnation));
        }
        let is_collected = attempt.upload_visits().is_some();
        let is_orphaned = is_collected || matches!(attempt.process, Process::Orphaned { .. });
        if is_orphaned && host.stream.is_some() {
            events.push(HostBack(host.holder.incarnation));
        }
        if (is_collected || attempt.process.visits().is_some())
            && host.departure == Some(Departure::DeclaredDead)
        {
            events.push(HostDeclaredDead);
        }
        events
    }
}

impl World {
    pub fn workflow_of(&self, run: RunId) -> &Arc<Workflow> {
        &self.db.runs[&run].workflow
    }

    /// As admission sees these runs of one workflow.
    pub fn admission_queue<'a>(
        &self,
        workflow: &Workflow,
        runs: impl Iterator<Item = &'a RunHead>,
    ) -> AdmissionQueue {
        let live_run = |head: &RunHead| LiveRun {
            id: head.id,
            is_queued: head.state == RunState::Queued,
            overlap: overlap_of(workflow, head),
            is_backfilling: head.is_backfilling,
            backfill: head.backfill.map(|id| (id, self.db.backfills[&id])),
            tick: is_dated(head).then_some(Tick {
                trigger: head.trigger,
                scheduled_at: head.scheduled_at,
                date: head.date,
                params_hash: None,
            }),
            ..LiveRun::default()
        };
        let (max_active_runs, schedule) = (workflow.max_active_runs, workflow.schedule.clone());
        AdmissionQueue { max_active_runs, schedule, runs: runs.map(live_run).collect() }
    }

    pub fn runs_of(&self, workflow: &Arc<Workflow>) -> impl DoubleEndedIterator<Item = &RunHead> {
        let rows = self.db.runs.values().filter(|row| Arc::ptr_eq(&row.workflow, workflow));
        rows.map(|row| &row.head)
    }

    /// The live runs of each workflow that has one of these runs.
    pub fn live_runs(&self, is_meant: impl Fn(&RunHead) -> bool) -> Vec<AdmissionQueue> {
        let workflows = self.scenario.workflows().into_iter();
        let meant = workflows.filter(|workflow| self.runs_of(workflow).any(&is_meant));
        meant
            .map(|it| {
                self.admission_queue(it, self.runs_of(it).filter(|run| !run.state.has_ended()))
            })
            .collect()
    }

    /// The events that follow from stored rows alone.
    pub fn patrol(&mut self) -> Vec<(RunId, Event)> {
        let now = timestamp(self.now);
        let is_queued = |head: &RunHead| head.state == RunState::Queued;
        let admissible = self.live_runs(is_queued).into_iter().flat_map(|it| it.admissible());
        let mut events: Vec<_> = admissible.map(|id| (id, Event::Admit)).collect();
        let replaces =
            |row: &RunRow| overlap_of(&row.workflow, &row.head) == Some(Overlap::Replace);
        for (&id, run) in self.db.runs.iter().filter(|(_, run)| !run.head.state.has_ended()) {
            if replaces(run) && run.head.state != RunState::Cancelling {
                let newer = self.db.runs.range(id + 1..);
                for (&newer, _) in newer.filter(|(_, it)| replaces(it) && is_queued(&it.head)) {
                    self.reached.insert("a run was replaced".to_owned());
                    let (actor, generation) = (Actor::NewerRun { run: newer }, run.head.generation);
                    events.push((id, Command::new(actor, generation, Verb::Cancel).into()));
                }
            }
            let expires_at = run.head.timeout_at.into_iter().chain(run.head.late_at).min();
            events.extend(expires_at.filter(|&at| at <= now).map(|_| (id, Event::Expire)));
            let due =
                run.tasks.values().filter(|task| task.next_wake().is_some_and(|at| at <= now));
            events.extend(due.map(|task| (id, Event::Wake { task: task.name.clone() })));
            events
                .extend(run.tasks.values().filter_map(|task| self.db.finding_about_call(id, task)));
        }
        for (id, event) in &events {
            let stops = matches!(event, Event::Command(_) | Event::CancelFromParent { .. });
            self.db.runs.get_mut(id).unwrap().was_told_to_stop |= stops;
        }
        events.extend(self.db.runs.iter().filter_map(|(&id, run)| Some((id, run.next_step()?))));
        events.extend(self.met_waits());
        for &key in &self.db.open {
            for event in self.db.findings_about(&self.db.attempts[&key], now) {
                events.push((self.ledger[&key].run, Event::Attempt { key, event }));
            }
        }
        events
    }

    pub fn fire_ticks(&mut self) {
        let Some(schedule) = self.current_schedule() else { return };
        let now = timestamp(self.now);
        let Some(cursor) = self.db.cursor.filter(|&cursor| cursor <= now) else { return };
        let live = self.db.runs.values().map(|run| &run.head);
        let live = live.filter(|head| head.trigger == Trigger::Schedule && !head.state.has_ended());
        let missed_before = timestamp(self.db.listening_since);
        let due = Due { cursor, now, missed_before, live_runs: live.count() as u32 };
        let plan = schedule.plan(due);
        note!(self, "ticks: {plan:?}");
        for &tick in &plan.runs {
            self.db.create_run(&self.scenario.workflow, Trigger::Schedule, tick);
        }
        plan.skipped.iter().for_each(|ticks| self.reach_variant("tick", &ticks.reason));
        self.db.skipped.extend(plan.skipped);
        self.db.cursor = plan.cursor;
        self.judge_ticks();
    }

    /// Makes the stream current, unless a live worker with another directory has the name.
    pub fn register(&mut self, host: usize, holder: &Holder, stream: StreamId) -> bool {
        let is_rival = |row: &WorkerRow| {
            row.host == host && row.holder.worker != holder.worker && row.departure.is_none()
        };
        if self.db.workers.values().any(is_rival) {
            return false;
        }
        let old = self.db.workers.remove(&holder.worker);
        if old.as_ref().is_some_and(|old| old.holder == *holder && old.departure.is_some()) {
            self.reach("a lost incarnation came back");
        }
        let row = WorkerRow {
            registered_at: self.now,
            host,
            holder: holder.clone(),
            stream: Some(stream),
            heard: self.db.listened,
            seen_alive: false,
            draining: self.hosts[host].is_draining(self.now),
            departure: None,
            is_off: false,
            detached: old.and_then(|old| old.detached),
        };
        self.db.workers.insert(holder.worker, row);
        true
    }

    pub fn depart(&mut self, worker: WorkerId, departure: Departure) {
        let row = self.db.workers.get_mut(&worker).unwrap();
        (row.departure, row.stream) = (Some(departure), None);
        if departure == Departure::Detached {
            row.detached = Some(row.holder.incarnation);
        }
        let host = row.host;
        note!(self, "w{host} {departure}");
        if self.hosts[host].data_dir == worker {
            self.judge_departure(host);
        }
    }
}
