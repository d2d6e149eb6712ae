//! The control stream to a master: dialling, registration, heartbeats, orders and reports.

use std::error::Error as _;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use remora_core::tls::with_advice;
use remora_proto::from_worker::Message as FromWorker;
use remora_proto::to_worker::Message as ToWorker;
use remora_proto::{self as proto, Empty};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Endpoint;
use tonic::{Code, Status, Streaming};

use crate::runner::Reports;
use crate::shutdown::Phase;
use crate::{Backoff, Error, Worker, capabilities, doctor, inventory, receipts};

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(4);
/// How long to retry a name that is in use. It stays taken until its last owner's lease runs out,
/// as when a pod is replaced.
const WAIT_FOR_NAME: Duration = Duration::from_secs(45);
const QUEUE_LIMIT: usize = 64;
/// Each reason for having no link is logged once. This bounds how many are remembered.
const LOGGED_LIMIT: usize = 32;

/// Keeps a link to some master until one has acknowledged the shutdown. A refusal is fatal only
/// before the first link, since after that there may be tasks to look after.
pub async fn maintain(worker: &Arc<Worker>) -> Result<(), Error> {
    let endpoints = &worker.masters.endpoints;
    let new_backoff = || Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    let (mut backoff, started, mut was_linked) = (new_backoff(), Instant::now(), false);
    let mut logged = Vec::new();

    for endpoint in endpoints.iter().cycle().skip(fastrand::usize(..endpoints.len())) {
        let address = endpoint.uri();
        match Link::open(worker, endpoint).await {
            Ok(link) => {
                tracing::info!("worker {} is registered with {address}", worker.config.name);
                worker.masters.set_linked(Some(endpoint));
                let ending = link.serve(worker).await;
                worker.masters.set_linked(None);
                let Err(reason) = ending else { break };
                tracing::warn!("lost the link to {address}, and tasks go on: {reason}");
                (backoff, was_linked) = (new_backoff(), true);
                logged.clear();
            }
            Err(status) => {
                let is_final = match status.code() {
                    Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => true,
                    Code::AlreadyExists => started.elapsed() > WAIT_FOR_NAME,
                    _ => false,
                };
                if is_final && !was_linked {
                    return Err(Error::Refused(status.message().to_owned()));
                }
                let refusal = (address, cause(&status));
                if !logged.contains(&refusal) && logged.len() < LOGGED_LIMIT {
                    tracing::warn!("cannot register with {address} yet; retrying: {}", refusal.1);
                    logged.push(refusal);
                }
            }
        }
        backoff.pause().await;
    }
    Ok(())
}

fn cause(status: &Status) -> String {
    let innermost = status.source().map(remora_core::root_cause);
    with_advice(innermost.map_or_else(|| status.message().to_owned(), ToString::to_string))
}

/// Queues messages other than reports on one link.
pub type Control = mpsc::Sender<FromWorker>;

struct Link {
    /// Separate from the reports, which could otherwise crowd out a heartbeat.
    control: Control,
    reports: Reports,
    inbound: Streaming<proto::ToWorker>,
    welcome: proto::Welcome,
}

impl Link {
    async fn open(worker: &Arc<Worker>, endpoint: &Endpoint) -> Result<Self, Status> {
        let registration = registration(worker);
        let (control, controls) = mpsc::channel(QUEUE_LIMIT);
        let (reports, reported) = mpsc::channel(QUEUE_LIMIT);
        let disk_full = worker.disk_full.subscribe();
        // A full disk is announced before the report frees a slot. Otherwise the master would send
        // the next task, and the whole queue would fail one by one.
        let reported = ReceiverStream::new(reported).flat_map(move |report| {
            let warning = disk_full.borrow().then_some(FromWorker::DiskFull(true));
            stream::iter(warning.into_iter().chain([FromWorker::Report(report)]))
        });
        let messages = stream::iter([FromWorker::Registration(registration)])
            .chain(stream::select(ReceiverStream::new(controls), reported))
            .map(|message| proto::FromWorker { message: Some(message) });
        let opening = async {
            let mut inbound = worker.masters.client(endpoint).link(messages).await?.into_inner();
            match inbound.message().await?.and_then(|first| first.message) {
                Some(ToWorker::Welcome(welcome)) => Ok(Self { control, reports, inbound, welcome }),
                _ => Err(Status::unavailable("the master closed the link")),
            }
        };
        let opened = timeout(REGISTRATION_TIMEOUT, opening).await;
        opened.map_err(|_| Status::unavailable("no answer"))?
    }

    /// Returns `Ok` once the master has acknowledged the shutdown, or else why the link ended.
    async fn serve(mut self, worker: &Arc<Worker>) -> Result<(), String> {
        let silence_limit = Duration::from_millis(self.welcome.patience_ms);
        let mut heartbeat =
            interval(Duration::from_millis(self.welcome.heartbeat_interval_ms.max(1)));
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut phase = worker.phase.subscribe();
        let mut disk_full = worker.disk_full.subscribe();
        // Either may have changed since the registration.
        phase.mark_changed();
        disk_full.mark_changed();
        let mut last_heard = Instant::now();
        let mut inventory = pin!(inventory::report(worker, &self.control, silence_limit));
        self.welcome.beat.iter().for_each(|beat| worker.receipts.record_beat(beat.clone()));
        let mut hand_in = pin!(receipts::hand_in(worker, &self.control, &self.welcome));
        let stalled = "the master has stopped reading from the link";
        let send = |message| self.control.try_send(message).map_err(|_| stalled);
        loop {
            tokio::select! {
                biased;
                () = sleep_until(last_heard + silence_limit) => return Err("no heartbeat was acknowledged".into()),
                _ = heartbeat.tick() => send(FromWorker::Heartbeat(Empty {}))?,
                _ = phase.changed() => match *phase.borrow_and_update() {
                    Phase::Working | Phase::FreeToLeave => {}
                    Phase::Leaving => send(FromWorker::Leaving(Empty {}))?,
                    Phase::Gone { detached } => send(FromWorker::Farewell(proto::Farewell { detached }))?,
                },
                _ = disk_full.changed() => send(FromWorker::DiskFull(*disk_full.borrow_and_update()))?,
                never = &mut hand_in => match never {},
                never = &mut inventory => match never {},
                received = self.inbound.message() => match received.map_err(|status| cause(&status))? {
                    None => return Err("the master closed the link".into()),
                    Some(proto::ToWorker { message }) => match message {
                        Some(ToWorker::Heard(beat)) => {
                            last_heard = Instant::now();
                            worker.receipts.record_beat(beat);
                        }
                        Some(ToWorker::Orders(orders)) => {
                            // Orders also prove that the master reaches the database, and a
                            // heartbeat's acknowledgement may be queued behind them.
                            last_heard = Instant::now();
                            worker.accept_orders(orders, &self.reports);
                        }
                        Some(ToWorker::Check(asked)) => {
                            tokio::spawn(doctor::answer(worker.clone(), asked, self.control.clone()));
                        }
                        Some(ToWorker::LeaveWhenIdle(_)) => worker.free_to_leave(),
                        Some(ToWorker::Goodbye(_)) => return Ok(()),
                        Some(ToWorker::Welcome(_)) | None => {}
                    },
                },
            }
        }
    }
}

fn registration(worker: &Worker) -> proto::Registration {
    let config = &worker.config;
    let plugins = config.plugins.iter().map(|(name, plugin)| {
        let description = plugin.describe();
        let fixed = description.capabilities.map(capabilities);
        proto::Plugin {
            name: name.to_owned(),
            // Whether a task is unrepeatable must be committed before it starts, as its capabilities are.
            capabilities: fixed.filter(|_| !description.unrepeatable),
            capabilities_of_tries: fixed.filter(|_| description.unrepeatable),
            savepoints: description.savepoints,
            refuses_duplicates: description.refuses_duplicates,
            schemas: crate::schemas(&**plugin)
                .map(|schemas| serde_json::json!(schemas).to_string()),
        }
    });
    let data_dir = config.data_dir.path().display().to_string();
    proto::Registration {
        name: config.name.clone(),
        id: config.data_dir.id().to_owned(),
        incarnation: worker.incarnation.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        protocol: proto::PROTOCOL,
        beat: Some(worker.receipts.beat()),
        slots: config.slots,
        labels: config.labels.clone().into_iter().collect(),
        users: config.users.keys().cloned().collect(),
        plugins: plugins.collect(),
        features: worker.features.supported().collect(),
        missing_features: worker.features.missing().collect(),
        ssh: config.ssh.clone().map(|ssh| proto::Ssh { data_dir, ..ssh }),
        leaving: *worker.phase.borrow() != Phase::Working,
        disk_full: *worker.disk_full.borrow(),
    }
}
