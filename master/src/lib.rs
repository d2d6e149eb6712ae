//! A master: ticks, dispatch, worker links and recovery. It keeps nothing of its own, so any
//! number can run, and any may die at any moment.
//!
//! | loop | job |
//! |---|---|
//! | `ticker` | turns due ticks into runs |
//! | `patrol` | finds the events that follow from stored rows: deadlines, lost holders, queued runs |
//! | `committer` | applies events and dispatches, one transaction a batch |
//! | `delivery` | sends the orders that follow from each commit |
//! | `refresh` | lists the attempts whose orders the committer is to read again |
//! | `journal` | logs and counts what was committed |
//! | `upstream` | ends the waits for other workflows, and starts those that come `after` |
//! | `staleness` | marks the runs that are stale, and moves cascades on |
//! | `alerts` | sends the alerts that commits have raised |
//! | `exports` | sends the spans and the lineage events that commits have left |
//! | `retention` | deletes what is old |
//! | `objects` | moves ended logs to the object store, and deletes unused objects |
//! | `leases` | commits heartbeats, and judges silent workers |
//! | `fence_command` | verifies workers' SSH addresses, if there is such a command |
//! | `zones` | keeps to the time zone rules that all masters share |
//! | `recovery` | sees the database through a change of its server, which may have lost commits |
//! | `hints` | hears of other masters' commits |
//!
//! Its [`Duty`] decides which of them run.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod access_checkup;
pub mod alerts;
mod artifacts;
mod batch;
mod checkup;
mod committer;
mod connection_test;
mod delivery;
mod exports;
mod fence_command;
mod hints;
mod http_metrics;
mod journal;
mod leases;
mod links;
mod metrics;
mod objects;
mod outage;
mod pace;
mod patrol;
mod public_url;
mod receipts;
mod recovery;
mod refresh;
mod retention;
mod secrets;
mod service;
mod ssh;
mod staleness;
mod steps;
mod thread;
mod ticker;
mod upstream;
mod visits;
mod wire;
mod zones;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use committer::NotCommitted;
use committer::Origin;
pub use exports::{ExportSettings, Exports};
pub use fence_command::FenceCommand;
pub use http_metrics::HttpMetrics;
pub use metrics::Metrics;
pub use public_url::PublicUrl;
use remora_core::doctor::DatabaseFault;
use remora_core::id::RunId;
use remora_core::run::{Answer, Command, Event};
use remora_proto::MESSAGE_LIMIT_BYTES;
use remora_proto::master_server::MasterServer;
use remora_store::{Retention, Store};
pub use secrets::SecretKeys;
pub use service::Service;
pub use thread::on_own_thread;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;
pub use zones::follow_zone_rules;

/// Longer than a frozen master can hold a run.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(15);

/// A few missed renewals.
const READY_FOR: Duration = Duration::from_secs(3);

pub struct Config {
    /// The private key for probing and fencing. Without one, every lost host is unreachable.
    pub ssh_key: Option<PathBuf>,
    /// The path of `remora` on workers' hosts.
    pub ssh_program: String,
    pub secret_keys: SecretKeys,
    pub worker_lease: Duration,
    pub fence_timeout: Duration,
    /// Without one, only the host itself or an operator can prove that a lost process is dead.
    pub fence_command: Option<FenceCommand>,
    pub retention: Retention,
    /// `None` if neither traces nor lineage events are sent.
    pub exports: Option<Exports>,
    pub duty: Duty,
    /// Without one, alerts have no links.
    pub public_url: Option<PublicUrl>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    Full,
    /// For `remora run`, which makes its one run itself, and alerts nobody.
    OneRun,
    /// It only answers people, as after a restore. It takes no worker, and for leases and
    /// ticks the time counts as an outage.
    Hold,
}

pub struct Master {
    config: Config,
    store: Store,
    inbox: mpsc::Sender<committer::Submission>,
    deliveries: mpsc::Sender<delivery::Delivery>,
    journal: mpsc::Sender<batch::Committed>,
    stale_links: mpsc::Sender<refresh::StaleLinks>,
    links: links::Links,
    hosts: ssh::Hosts,
    visits: visits::UnderWay,
    fence_tries: fence_command::Tries,
    outage: outage::Outage,
    bulk_calls: Semaphore,
    transfers: Semaphore,
    latest_checkup: checkup::Latest,
    metrics: Metrics,
    /// When leases were last renewed, which takes a write to the database.
    renewed_at: Mutex<Option<Instant>>,
    /// The runs whose commits keep failing, as the patrol has last read them.
    set_aside: Mutex<BTreeSet<RunId>>,
    observer: recovery::CommitObserver,
    wake: Wake,
}

/// Each loop also polls, so a wake-up only saves time.
#[derive(Default)]
struct Wake {
    alerts: Notify,
    cascades: Notify,
    committer: Notify,
    leases: Notify,
    patrol: Notify,
    recovery: Notify,
    staleness: Notify,
    ticker: Notify,
    upstream: Notify,
    verifier: Notify,
}

impl Master {
    /// Starts the loops. They run until the set is dropped; one that ends has panicked.
    pub fn start(store: Store, config: Config) -> (Arc<Self>, JoinSet<()>) {
        let (inbox, submissions) = mpsc::channel(committer::BATCH_LIMIT);
        let (deliveries, to_deliver) = mpsc::channel(delivery::QUEUE_LIMIT);
        let (journal, commits) = mpsc::channel(journal::QUEUE_LIMIT);
        let (stale_links, to_refresh) = mpsc::channel(1);
        let master = Arc::new(Self {
            hosts: ssh::Hosts::new(config.ssh_key.clone(), config.ssh_program.clone()),
            outage: Default::default(),
            metrics: Metrics::new(),
            renewed_at: Default::default(),
            config,
            store,
            inbox,
            deliveries,
            journal,
            stale_links,
            links: Default::default(),
            visits: Default::default(),
            fence_tries: Default::default(),
            bulk_calls: Semaphore::new(service::BULK_CALLS_LIMIT),
            transfers: Semaphore::new(artifacts::TRANSFERS_LIMIT),
            latest_checkup: Default::default(),
            set_aside: Default::default(),
            observer: Default::default(),
            wake: Default::default(),
        });
        let mut loops = JoinSet::new();
        let writer = master.writer();
        loops.spawn(hints::run(master.clone(), writer.id()));
        loops.spawn(committer::run(master.clone(), writer, submissions));
        loops.spawn(delivery::run(master.clone(), to_deliver));
        loops.spawn(refresh::run(master.clone(), to_refresh));
        loops.spawn(recovery::run(master.clone()));
        loops.spawn(journal::run(master.clone(), commits));
        if master.config.duty != Duty::Hold {
            loops.spawn(leases::run(master.clone()));
            loops.spawn(patrol::run(master.clone()));
            loops.spawn(upstream::run(master.clone()));
            loops.spawn(staleness::mark(master.clone()));
            loops.spawn(staleness::rebuild(master.clone()));
            if master.config.fence_command.is_some() {
                loops.spawn(fence_command::verify_hosts(master.clone()));
            }
        }
        if master.config.duty != Duty::OneRun {
            loops.spawn(zones::run(master.clone()));
        }
        if master.config.duty == Duty::Full {
            loops.spawn(master.store.clone().keep_probing_disk());
            loops.spawn(alerts::run(master.clone()));
            loops.spawn(alerts::database_disk::watch(master.clone()));
            for sink in master.sinks() {
                loops.spawn(exports::run(master.clone(), sink));
            }
            loops.spawn(retention::run(master.clone()));
            loops.spawn(ticker::run(master.clone()));
            if master.store.has_object_storage() {
                loops.spawn(objects::run(master.clone()));
            }
        }
        (master, loops)
    }

    pub fn grpc(self: &Arc<Self>) -> MasterServer<Service> {
        MasterServer::new(Service(self.clone())).max_decoding_message_size(MESSAGE_LIMIT_BYTES)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn public_url(&self) -> Option<&PublicUrl> {
        self.config.public_url.as_ref()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// `None` if it is ready: it has written to its database a moment ago, and the disk has room.
    pub fn database_fault(&self) -> Option<DatabaseFault> {
        let has_written =
            self.renewed_at.lock().unwrap().is_some_and(|at| at.elapsed() < READY_FOR);
        self.store.fault().or((!has_written).then_some(DatabaseFault::Unreachable))
    }

    fn writer(&self) -> remora_store::Writer {
        let cipher = Arc::new(self.secret_keys().clone());
        self.store.writer(self.config.fence_timeout, cipher).exporting_to(self.sinks())
    }

    /// Whether this is the private master of a `remora run`.
    pub fn serves_one_run(&self) -> bool {
        self.config.duty == Duty::OneRun
    }

    pub fn secret_keys(&self) -> &SecretKeys {
        &self.config.secret_keys
    }

    /// Returns once the event is committed. After an error, it may be committed all the same.
    pub async fn commit(&self, run: RunId, event: Event) -> Result<Option<Answer>, NotCommitted> {
        let committed = async { self.submit(run, event, Origin::Person).await.await.ok() };
        tokio::time::timeout(COMMIT_TIMEOUT, committed).await.ok().flatten().ok_or(NotCommitted)
    }

    /// Has a command decided under its run's lock. Only one with a request ID gets an answer.
    pub async fn command(&self, run: RunId, command: Command) -> Result<Answer, NotCommitted> {
        self.commit(run, command.into()).await?.ok_or(NotCommitted)
    }

    /// To call after storing a schedule, a connection, a secret, a backfill or a change to a worker.
    pub fn look_again(&self) {
        self.links.mark_stale();
        self.wake.cascades.notify_one();
        self.wake.committer.notify_one();
        self.wake.patrol.notify_one();
        self.wake.ticker.notify_one();
    }

    /// Ends every link, so that its worker moves to another master at once.
    pub fn close_links(&self) {
        self.links.all().iter().for_each(|link| link.close());
    }
}

/// Waits for a wake-up, or for `at_most`.
async fn pause(wake: &Notify, at_most: Duration) {
    _ = tokio::time::timeout(at_most, wake.notified()).await;
}
