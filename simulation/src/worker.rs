//! One incarnation of a worker: its link, and its jobs with their processes and inquiries.

use std::collections::{BTreeMap, VecDeque};

use remora_core::attempt::{
    Answer, AppEnding, Ending, Event, Inquiry, Orders, ProcessOrder, SavepointOrder, SavepointReply,
};
use remora_core::id::{Incarnation, Key, StreamId};
use remora_core::run;
use remora_core::worker::{Departure, Holder};

use crate::engine::SETTLE_TIME;
use crate::master::Link;
use crate::world::{LEASE, Sabotage, Time, World};

const REPEAT_INTERVAL: Time = 8;

pub struct Worker {
    holder: Holder,
    pub session: Option<Session>,
    pub frozen_until: Time,
    /// It is draining, and this is its shutdown timeout.
    pub leaves_at: Option<Time>,
    jobs: BTreeMap<Key, Job>,
}

/// The worker's end of a link.
pub struct Session {
    master: usize,
    pub stream: StreamId,
    pub heard_at: Time,
    pub inbound: VecDeque<(Time, Key, Orders)>,
}

#[derive(Default)]
struct Job {
    orders: Orders,
    /// Its files have been fetched by then.
    ready_at: Time,
    ending: Option<Ending>,
    /// When the inquiry's first search was answered.
    searched_at: Option<Time>,
    cancelled: Vec<String>,
    answer: Option<Answer>,
    reported: Vec<Event>,
    repeat_at: Time,
}

impl Worker {
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    fn only_keeps_folders(&self) -> bool {
        let keep = Orders { process: Some(ProcessOrder::Keep), ..Orders::default() };
        self.jobs.values().all(|job| job.orders == keep)
    }
}

impl World {
    pub fn step_worker(&mut self, host: usize) {
        let Some(mut worker) = self.hosts[host].worker.take() else {
            return self.start_worker(host);
        };
        if self.now >= worker.frozen_until {
            // Jobs go first: a worker that thaws acts on old orders before it hears new ones.
            worker.jobs.retain(|&key, job| self.work(host, key, job, worker.session.as_ref()));
            self.keep_link(host, &mut worker);
        }
        let is_leaving = self.now >= worker.frozen_until
            && worker.leaves_at.is_some_and(|at| at <= self.now || worker.only_keeps_folders());
        self.hosts[host].worker = Some(worker);
        if is_leaving {
            self.leave(host, Departure::ShutDown);
        }
    }

    fn start_worker(&mut self, host: usize) {
        if self.now >= self.hosts[host].worker_starts_at {
            let (worker, incarnation) = (self.hosts[host].data_dir, Incarnation(self.new_id()));
            let holder = Holder { worker, name: format!("w{host}"), incarnation };
            let jobs = BTreeMap::new();
            self.hosts[host].worker =
                Some(Worker { holder, session: None, frozen_until: 0, leaves_at: None, jobs });
        }
    }

    /// Says farewell, if a master is there to take it, and exits.
    pub fn leave(&mut self, host: usize, departure: Departure) {
        let Some(worker) = self.hosts[host].worker.take() else { return };
        note!(self, "w{host} exits");
        self.hosts[host].worker_starts_at = self.within(25);
        if let Some(Session { master, stream, .. }) = worker.session
            && self.is_serving(master)
            && self.masters[master].link(stream).is_some()
            && self.hosts[host].is_connected(self.now)
        {
            self.depart(worker.holder.worker, departure);
        }
    }

    fn keep_link(&mut self, host: usize, worker: &mut Worker) {
        let (now, is_connected) = (self.now, self.hosts[host].is_connected(self.now));
        worker.session.take_if(|session| {
            let was_closed = self.masters[session.master].link(session.stream).is_none();
            (is_connected && was_closed) || now - session.heard_at > LEASE / 3
        });
        if !is_connected {
            return;
        }
        let Some(session) = &mut worker.session else { return self.dial(host, worker) };
        while let Some((_, key, orders)) = session.inbound.pop_front_if(|(at, ..)| *at <= now) {
            note!(self, "w{host} is told of {}: {orders:?}", self.ledger[&key]);
            let longest_fetch = if self.chance(25) { 30 } else { 2 };
            let ready_at = self.within(longest_fetch);
            let job = worker.jobs.entry(key).or_insert_with(|| Job { ready_at, ..Job::default() });
            if job.orders.inquiry != orders.inquiry {
                (job.searched_at, job.answer, job.cancelled) = (None, None, Vec::new());
            }
            (job.orders, job.repeat_at) = (orders, now);
        }
    }

    fn dial(&mut self, host: usize, worker: &mut Worker) {
        let serving: Vec<_> = (0..self.masters.len()).filter(|&m| self.is_serving(m)).collect();
        let Some(master) = self.rng.choice(serving) else { return };
        let stream = StreamId(self.new_id());
        if !self.register(host, &worker.holder, stream) {
            return;
        }
        note!(self, "w{host} registers with m{master}");
        let inventory = self.hosts[host].folders.keys().chain(worker.jobs.keys());
        let (told, heard_at) = (inventory.map(|&key| (key, None)).collect(), self.now);
        let holder = worker.holder.clone();
        self.masters[master].links.push(Link { stream, host, holder, heard_at, told });
        worker.session = Some(Session { master, stream, heard_at, inbound: VecDeque::new() });
    }

    /// Returns whether the job goes on.
    fn work(&mut self, host: usize, key: Key, job: &mut Job, session: Option<&Session>) -> bool {
        if job.orders == Orders::default() {
            if self.hosts[host].folders.contains_key(&key) {
                self.fence(host, key);
                self.judge_release(key);
                self.hosts[host].folders.remove(&key);
            }
            return false;
        }
        let mut reports = Vec::from_iter(self.obey(host, key, job));
        if let Some((inquiry, epoch)) = job.orders.inquiry.clone() {
            if matches!(job.answer, None | Some(Answer::Trouble(_) | Answer::Progress { .. })) {
                job.answer = self.inquire(key, &inquiry, job).or_else(|| {
                    job.answer.as_ref().map(|_| Answer::Progress { url: None, remark: None })
                });
            }
            reports.extend(job.answer.clone().map(|answer| Event::Answered { epoch, answer }));
        }
        if reports != job.reported || self.now >= job.repeat_at {
            (job.reported, job.repeat_at) = (reports.clone(), self.now + REPEAT_INTERVAL);
            if let Some(&Session { master, stream, .. }) = session
                && self.hosts[host].is_connected(self.now)
                && let Some(link) = self.masters[master].link(stream)
                && link.told.get(&key).is_some_and(Option::is_some)
            {
                for event in reports {
                    self.submit(master, self.ledger[&key].run, run::Event::Attempt { key, event });
                }
            }
        }
        true
    }

    fn obey(&mut self, host: usize, key: Key, job: &mut Job) -> Option<Event> {
        let order = job.orders.process.filter(|&order| order != ProcessOrder::Keep)?;
        if order == ProcessOrder::Upload {
            return Some(self.upload(key));
        }
        if job.ending.is_none() {
            job.ending = match order {
                ProcessOrder::Declare => {
                    let capabilities = self.ledger[&key].role;
                    return Some(Event::Declared { capabilities, is_unrepeatable: false });
                }
                ProcessOrder::Run if self.now < job.ready_at => None,
                ProcessOrder::Run if !self.ledger[&key].has_started && self.chance(2) => {
                    self.fence(host, key);
                    Some(Ending::Rejected("a file is missing".to_owned()))
                }
                ProcessOrder::Run => {
                    self.start(host, key);
                    self.wait(host, key)
                }
                ProcessOrder::Stop => {
                    self.stop(host, key);
                    self.wait(host, key)
                }
                ProcessOrder::Attach | ProcessOrder::Keep | ProcessOrder::Upload => {
                    self.wait(host, key)
                }
                ProcessOrder::Fence => Some(self.fence(host, key)),
            };
        }
        Some(Event::ProcessEnded { ending: job.ending.clone()?, log_size: 0 })
    }

    /// Waits for the supervisor, and fences what it may have left behind.
    fn wait(&mut self, host: usize, key: Key) -> Option<Ending> {
        match self.hosts[host].processes.get(&key) {
            Some(process) if process.is_supervised => None,
            _ => self.hosts[host].probe(key).or_else(|| Some(self.fence(host, key))),
        }
    }

    fn seek_savepoint(
        &mut self,
        id: usize,
        order: SavepointOrder,
        is_settled: bool,
    ) -> Option<SavepointReply> {
        let app = &self.engine.apps[id];
        let failed = |reason: &str| Some(SavepointReply::Failed(reason.to_owned()));
        match app.savepoints.iter().find(|savepoint| savepoint.id == order.id) {
            _ if app.forgotten => Some(SavepointReply::Unclear),
            Some(savepoint) if savepoint.is_taken? => {
                Some(SavepointReply::Taken(order.id.to_string()))
            }
            Some(_) => failed("the disk is full"),
            None if app.ending.is_some() => failed("the application ended first"),
            None if order.is_overdue => failed("the engine took none").filter(|_| is_settled),
            None => {
                // A worker that thaws can send a request that has been closed since. No scheduler
                // can prevent that, so the plugins report a job that was stopped so as cancelled.
                let request = self.db.attempts[&app.key].savepoint_request.as_ref();
                match request.is_some_and(|it| it.id == order.id && it.reply.is_none()) {
                    true => self.request_savepoint(id, order),
                    false if order.stop => self.end_app(id, AppEnding::Cancelled),
                    false => {}
                }
                None
            }
        }
    }

    /// Asks the engine once. Returns `None` if the inquiry goes on.
    fn inquire(&mut self, key: Key, inquiry: &Inquiry, job: &mut Job) -> Option<Answer> {
        if self.now < self.engine.down_until {
            return Some(Answer::Trouble("connection refused".to_owned()));
        }
        let searched_at = *job.searched_at.get_or_insert(self.now);
        let is_settled = self.now >= searched_at + SETTLE_TIME;
        let found = self.engine.find(key, self.now);
        if is_settled && matches!(inquiry, Inquiry::FindLast | Inquiry::Sweep) {
            self.engine.miss_late_submits(key, self.now);
        }
        let first = found.first().map(|id| Answer::Found(id.to_string()));
        match inquiry {
            Inquiry::Find => first,
            Inquiry::FindOnce => first.or(Some(Answer::NoneFound)),
            Inquiry::FindLast if self.now == searched_at => {
                let is_hasty = self.sabotage == Some(Sabotage::NoSecondFind);
                first.or(is_hasty.then_some(Answer::NoneFound))
            }
            Inquiry::FindLast if !is_settled => None,
            Inquiry::FindLast => first
                .inspect(|_| self.reach("only the second find saw the application"))
                .or(Some(Answer::NoneFound)),
            Inquiry::Watch(id) | Inquiry::Cancel(id) => {
                let id = id.parse().unwrap();
                let ending = self.engine.status(id);
                if ending.is_none() && matches!(inquiry, Inquiry::Cancel(_)) {
                    self.cancel_app(id);
                }
                let (ending, name) = (ending?, crate::scenario::APP_OUTPUT.to_owned());
                let is_asked = ending == remora_core::attempt::AppEnding::Succeeded
                    && self.definition(key).outputs.contains(&name);
                let outputs = is_asked.then(|| Ok([(name, id.to_string())].into()));
                Some(Answer::Ended { ending, diagnostics: String::new(), url: None, outputs })
            }
            Inquiry::Savepoint(id, order) => {
                self.seek_savepoint(id.parse().unwrap(), *order, is_settled).map(Answer::Savepoint)
            }
            Inquiry::Sweep => {
                for id in found {
                    if self.engine.status(id).is_none() {
                        self.cancel_app(id);
                        job.cancelled.push(id.to_string());
                    }
                }
                is_settled.then(|| Answer::Swept(job.cancelled.clone()))
            }
        }
    }
}
