//! A master: leases, the patrol, the committer, dispatch, delivery and SSH.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use remora_core::attempt::{self, Ending, Orders, Visit};
use remora_core::batch::{Applied, Dispatch, Size, Turns, apply_events};
use remora_core::id::{Key, RunId, StreamId};
use remora_core::run::{Accepted, Event, Refusal, Run, Verb};
use remora_core::worker::{Holder, Probe, Silence};

use crate::database::WorkerRow;
use crate::history::{self, Action, Commit, clock};
use crate::transaction::{Transaction, finish};
use crate::world::{CALM, LEASE, Sabotage, Time, World};

const SUBMISSION_LIFETIME: Time = 60;

#[derive(Default)]
pub struct Master {
    pub down_until: Time,
    pub frozen_until: Time,
    pub links: Vec<Link>,
    inbox: Vec<Submission>,
    turns: Turns,
    /// Runs as it has committed them, with their revisions.
    pub memory: BTreeMap<RunId, (u32, Run)>,
}

pub struct Link {
    pub stream: StreamId,
    pub host: usize,
    pub holder: Holder,
    pub heard_at: Time,
    /// `None` for what is only in the worker's inventory.
    pub told: BTreeMap<Key, Option<Orders>>,
}

struct Submission {
    arrives_at: Time,
    run: RunId,
    event: Event,
}

/// An SSH call on its way. It reaches the host even if its master has died.
pub struct Call {
    arrives_at: Time,
    master: usize,
    key: Key,
    visit: Visit,
}

impl Master {
    pub fn is_awake(&self, now: Time) -> bool {
        now >= self.down_until && now >= self.frozen_until
    }

    pub fn is_idle(&self) -> bool {
        self.inbox.is_empty()
    }

    pub fn link(&self, stream: StreamId) -> Option<&Link> {
        self.links.iter().find(|link| link.stream == stream)
    }
}

impl World {
    pub fn step_master(&mut self, master: usize) {
        if !self.is_serving(master) {
            return;
        }
        self.renew_leases(master);
        self.judge_silent_workers();
        self.fire_ticks();
        self.follow_successes();
        self.check_staleness(master);
        self.resume_at_last(master);
        self.attend_to_waits(master);
        self.commit(master);
        self.deliver(master);
        // Last, so that other masters can commit before these events do.
        let events = self.patrol();
        if let Some(rows) = self.rows() {
            self.record(rows, Action::Patrol(history::sorted(&events)));
        }
        for (run, event) in events {
            self.submit(master, run, event);
        }
    }

    pub fn is_serving(&self, master: usize) -> bool {
        self.masters[master].is_awake(self.now) && self.now >= self.db.down_until
    }

    /// Sends an event to a master. It may be lost, repeated or overtaken.
    pub fn submit(&mut self, master: usize, run: RunId, event: Event) {
        if self.now < self.masters[master].down_until || self.mishap() {
            return;
        }
        if self.mishap() {
            let repeat = Submission { arrives_at: self.within(12), run, event: event.clone() };
            self.masters[master].inbox.push(repeat);
        }
        let arrives_at = self.arrival();
        self.masters[master].inbox.push(Submission { arrives_at, run, event });
    }

    pub fn mishap(&mut self) -> bool {
        self.now < CALM && self.chance(self.scenario.mishaps)
    }

    fn arrival(&mut self) -> Time {
        if self.mishap() { self.within(12) } else { self.now }
    }

    fn renew_leases(&mut self, master: usize) {
        let now = self.now;
        self.db.listen(now);
        self.masters[master].links.retain_mut(|link| {
            let host = &mut self.hosts[link.host];
            let row = self.db.workers.get_mut(&link.holder.worker).unwrap();
            let is_current = row.stream == Some(link.stream);
            if is_current && host.heartbeat(link.stream, now) {
                (row.heard, row.seen_alive, link.heard_at) = (self.db.listened, false, now);
                row.draining = host.is_draining(now);
            }
            let was_closed = host.is_connected(now) && host.session(link.stream).is_none();
            let is_over = !is_current || was_closed || now - link.heard_at > 2 * LEASE;
            if is_over && is_current {
                row.stream = None;
            }
            !is_over
        });
    }

    fn judge_silent_workers(&mut self) {
        let listened = self.db.listened;
        let silent = |row: &&WorkerRow| row.departure.is_none() && row.is_silent(listened);
        let silent = self.db.workers.values().filter(silent);
        for (host, worker) in silent.map(|row| (row.host, row.holder.worker)).collect::<Vec<_>>() {
            let probe = match self.ssh(host, worker) {
                Ok(()) if self.hosts[host].worker.is_some() => Probe::Alive,
                Ok(()) => Probe::Gone,
                Err(_) => Probe::NoAnswer,
            };
            let row = self.db.workers.get_mut(&worker).unwrap();
            row.seen_alive |= probe == Probe::Alive;
            let silence = Silence {
                silent_ms: u64::from(listened - row.heard) * 1000,
                lease_ms: u64::from(LEASE) * 1000,
                seen_alive: row.seen_alive,
            };
            if let Some(departure) = silence.verdict(probe) {
                self.depart(worker, departure);
            }
        }
    }

    fn commit(&mut self, master: usize) {
        let (now, inbox) = (self.now, &mut self.masters[master].inbox);
        inbox.retain(|submission| now < submission.arrives_at + SUBMISSION_LIFETIME);
        let mut batch: Vec<_> = inbox.extract_if(.., |sent| sent.arrives_at <= now).collect();
        batch.iter_mut().for_each(|sent| self.observe(sent.run, &mut sent.event));

        let (Applied { runs, changes, .. }, locked) = self.transact(master, &batch);
        self.masters[master].inbox.extend(batch.extract_if(.., |sent| !runs.contains(&sent.run)));
        if !locked.is_empty() && self.mishap() {
            note!(self, "m{master} loses the reply to its COMMIT");
            self.reach("a batch was applied twice");
            return self.masters[master].inbox.extend(batch);
        }
        let committed = locked.into_iter().map(|(id, run)| (id, (self.db.runs[&id].revision, run)));
        self.masters[master].memory.extend(committed);
        let answers = changes.iter().flat_map(|(_, changes)| &changes.answers);
        let not_executed = answers.filter(|(_, answer)| {
            matches!(answer, Ok(Accepted::Repeat) | Err(Refusal::SubWorkflowIsLive { .. }))
        });
        let not_executed: Vec<_> = not_executed.map(|(request, _)| Some(*request)).collect();
        for (index, Submission { run, event, .. }) in batch.iter().enumerate() {
            let overrules = |event: &Event| match event {
                Event::Command(command) => {
                    command.verb == Verb::Cancel || command.verb.needs_relatives()
                }
                event => matches!(event, Event::RetryFromParent { .. }),
            };
            let is_void = matches!(event, Event::Command(it) if not_executed.contains(&it.request));
            if !batch[index + 1..].iter().any(|next| next.run == *run && overrules(&next.event))
                && !is_void
            {
                self.judge_acknowledgement(*run, event);
            }
        }
        for (key, visit) in changes.into_iter().flat_map(|(_, changes)| changes.visits) {
            let arrives_at = self.arrival();
            self.calls.push(Call { arrives_at, master, key, visit });
        }
    }

    /// One batch of the real algorithm. Also returns the runs that it has locked.
    fn transact(&mut self, master: usize, batch: &[Submission]) -> (Applied, BTreeMap<RunId, Run>) {
        let (rows, hosts) = (self.rows(), self.scenario.hosts.clone());
        let links = mem::take(&mut self.masters[master].links);
        let workers: BTreeMap<_, _> =
            links.iter().map(|it| (it.stream, (&it.holder, &hosts[it.host].offer))).collect();
        let streams = Vec::from_iter(workers.keys().copied());
        let ids = Vec::from_iter(BTreeSet::from_iter(links.iter().map(|it| it.holder.worker)));
        let mut storage = Transaction { world: self, master, runs: BTreeMap::new() };

        let events = batch.iter().map(|sent| (sent.run, &sent.event)).collect();
        let mut applied = finish(apply_events(&mut storage, events, Size::Bounded, clock));
        let candidates =
            rows.as_ref().map(|_| finish(history::candidates(&mut storage, &streams, &ids)));
        let turns = mem::take(&mut storage.world.masters[master].turns);
        let mut dispatch = Dispatch { turns, ..Dispatch::default() };
        let placed = finish(dispatch.place(&mut storage, &workers));
        storage.world.masters[master].turns = mem::take(&mut dispatch.turns);
        let assignments: Vec<_> = placed.iter().map(|it| (it.run, it.event.clone())).collect();
        for (run, event) in &assignments {
            note!(storage.world, "run {run} <- {event:?}");
        }
        if !assignments.is_empty() && !dispatch.has_work_left {
            let rows = storage.world.db.workers.values();
            let linked = rows.filter(|row| row.stream.is_some_and(|it| streams.contains(&it)));
            let loads = Vec::from_iter(linked.filter_map(|row| storage.load_of(row)));
            let queued = storage.queued_work();
            storage.world.judge_shares(&loads, queued, &assignments);
        }
        applied.changes.extend(finish(dispatch.assign(&mut storage, placed, clock)));

        let locked = storage.runs;
        self.masters[master].links = links;
        if let Some((rows, candidates)) = rows.zip(candidates) {
            let events = batch.iter().map(|sent| (sent.run, sent.event.clone())).collect();
            let (applied, changes) = (applied.runs.clone(), history::describe(&applied.changes));
            let commit =
                Commit { events, applied, streams, workers: ids, candidates, assignments, changes };
            self.record(rows, Action::Commit(commit));
        }
        (applied, locked)
    }

    fn observe(&mut self, run: RunId, event: &mut Event) {
        let Event::Attempt { key, event } = event else {
            return note!(self, "run {run} <- {event:?}");
        };
        match event {
            attempt::Event::Answered { epoch, .. } if *epoch != self.db.attempts[key].epoch => {
                self.reach("an answer came from an earlier epoch");
                if self.sabotage == Some(Sabotage::NoEpochCheck) {
                    *epoch = self.db.attempts[key].epoch;
                }
            }
            attempt::Event::HolderGone { departure, .. } => {
                self.reach_variant("departure", departure);
            }
            _ => {}
        }
        note!(self, "{} <- {event:?}", self.ledger[key]);
    }

    /// Orders on one stream can be late, but keep their order, and are lost only with the stream.
    fn deliver(&mut self, master: usize) {
        let mut links = mem::take(&mut self.masters[master].links);
        for link in &mut links {
            let closed = link.told.keys().filter(|key| !self.db.open.contains(key));
            for key in closed.chain(&self.db.open).copied().collect::<Vec<_>>() {
                let orders = self.db.attempts[&key].orders_for(&link.holder);
                let is_news = if orders == Orders::default() {
                    link.told.remove(&key).is_some()
                } else {
                    link.told.insert(key, Some(orders.clone())).flatten().as_ref() != Some(&orders)
                };
                if is_news {
                    let arrives_at = self.arrival();
                    if let Some(session) = self.hosts[link.host].session(link.stream) {
                        session.inbound.push_back((arrives_at, key, orders));
                    }
                }
            }
        }
        self.masters[master].links = links;
    }

    pub fn step_calls(&mut self) {
        let now = self.now;
        let arrived: Vec<_> = self.calls.extract_if(.., |call| call.arrives_at <= now).collect();
        for Call { master, key, visit, .. } in arrived {
            let (host, run) = (self.ledger[&key].host, self.ledger[&key].run);
            let data_dir = self.db.attempts[&key].host;
            let is_off = visit == Visit::FenceHost
                && self.ssh(host, data_dir).is_err()
                && self.switch_off(data_dir);
            let ending = self.ssh(host, data_dir).map(|()| match visit {
                Visit::Probe => self.hosts[host].probe(key),
                Visit::Collect => None,
                Visit::Fence | Visit::FenceHost => Some(self.fence(host, key)),
            });
            if visit != Visit::Probe && matches!(ending, Ok(Some(Ending::Exited(_)))) {
                self.reach("a fence found an exit record");
            }
            self.work_mut(key).artifacts.was_out_of_reach |= ending.is_err();
            let event = match ending {
                Ok(_) if visit == Visit::Collect => self.collect(key),
                Ok(Some(ending)) => attempt::Event::ProcessEnded { ending, log_size: 0 },
                Ok(None) => attempt::Event::ProcessRunning,
                Err(_) if is_off => attempt::Event::HostOff,
                Err(reason) => attempt::Event::HostUnreachable(reason.to_owned()),
            };
            self.submit(master, run, Event::Attempt { key, event });
        }
    }
}
