//! A worker: it carries out orders and reports facts. Every decision is the masters'.
//!
//! Each attempt has a `runner`, which follows its latest orders whether or not a master is in
//! reach. The `link` passes orders to the runners, and carries their reports back.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod artifacts;
mod disk;
mod doctor;
mod features;
mod files;
mod idle;
mod inquiry;
mod inventory;
mod journal;
mod launch;
mod link;
mod logs;
mod masters;
mod process;
mod receipts;
mod runner;
mod savepoint_signal;
mod shutdown;
pub mod submission;
mod task_cache;
pub mod ticket_cache;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use inquiry::outputs::declared_outputs;
pub use launch::{fork_server, inherited_environment, raise_open_files_limit};
use remora_core::workflow::{ConnectionSchema, PluginSchemas};
use remora_plugin_sdk::host::{AnyPlugin, ConnectionType, Description, Plugins};
use remora_proto as proto;
pub use remora_proto::Ssh;
use remora_supervisor::{DataDir, ForkServer, User};
pub use shutdown::OnShutdown;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
pub use tonic::transport::Uri;

const _: () =
    assert!(remora_plugin_sdk::OUTPUTS_LIMIT_BYTES == remora_core::workflow::OUTPUTS_LIMIT_BYTES);

pub struct Config {
    pub masters: Vec<Uri>,
    /// The certificates, in PEM, that vouch for `https` masters. By default, the system's.
    pub authority: Option<Vec<u8>>,
    pub token: String,
    pub name: String,
    pub slots: u32,
    pub labels: BTreeMap<String, String>,
    /// The users that a task's `run_as` may name.
    pub users: BTreeMap<String, User>,
    /// Whether tasks of the worker's own user are kept from that user's other processes, such as
    /// the one that started the worker with its token.
    pub is_sandboxed: bool,
    /// Files and folders to keep from tasks. With any, tasks run in a sandbox.
    pub hidden: Vec<std::path::PathBuf>,
    /// Where tasks with `limits` run. With none, their limits are ignored, as on an author's machine.
    pub limits_cgroup: Option<remora_supervisor::LimitsCgroup>,
    pub data_dir: DataDir,
    /// How masters reach this host once the worker is gone. The worker fills in its `data_dir`.
    pub ssh: Option<Ssh>,
    pub plugins: Plugins,
    pub on_shutdown: OnShutdown,
    pub shutdown_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the master refuses this worker: {0}")]
    Refused(String),
    #[error("the token contains invalid characters")]
    Token,
    #[error("cannot set up TLS: {}", std::error::Error::source(.0).unwrap_or(.0))]
    Tls(#[from] tonic::transport::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    DataDir(#[from] remora_supervisor::Error),
}

struct Worker {
    config: Config,
    incarnation: String,
    masters: masters::Masters,
    features: features::Features,
    files: files::Cache,
    runners: runner::Runners,
    receipts: receipts::Receipts,
    fork_server: ForkServer,
    cleanups: Semaphore,
    starts: Arc<Semaphore>,
    fences: Semaphore,
    transfers: Semaphore,
    phase: watch::Sender<shutdown::Phase>,
    disk_full: watch::Sender<bool>,
    /// Changes whenever an attempt begins or ends.
    activity: watch::Sender<()>,
}

/// Runs the worker until it has shut down. The first of `signals` begins the shutdown, and the
/// second ends its wait.
pub async fn run(config: Config, signals: mpsc::Receiver<()>) -> Result<(), Error> {
    let worker = Arc::new(Worker {
        incarnation: remora_supervisor::random_id(),
        masters: masters::Masters::new(&config)?,
        features: features::Features::detect(&config),
        files: files::Cache::open(config.data_dir.path())?,
        runners: runner::Runners::default(),
        receipts: receipts::Receipts::open(config.data_dir.path())?,
        fork_server: fork_server(),
        cleanups: Semaphore::new(runner::CLEANUPS_AT_ONCE),
        starts: Arc::new(Semaphore::new(launch::STARTS_AT_ONCE)),
        fences: Semaphore::new(process::FENCES_AT_ONCE),
        transfers: Semaphore::new(artifacts::TRANSFERS_AT_ONCE),
        phase: watch::Sender::new(shutdown::Phase::Working),
        disk_full: watch::Sender::new(false),
        activity: watch::Sender::new(()),
        config,
    });
    worker.fork_server.prepare(&worker.config.data_dir)?;
    worker.check_disk().await;
    // As a task, the link gets each order on the thread that has read it, and wakes no other.
    let (mut link, linked) = (JoinSet::new(), worker.clone());
    link.spawn(async move { link::maintain(&linked).await });
    let result = tokio::select! {
        Some(ended) = link.join_next() => {
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
        }
        () = shutdown::run(&worker, signals) => Ok(()),
        error = worker.watch_disk() => Err(error.into()),
        never = worker.files.evict_daily() => match never {},
        never = worker.tidy_when_idle() => match never {},
    };
    link.shutdown().await;
    // The runtime waits for its blocking threads, so this stops the one that empties the trash.
    worker.note_activity();
    result
}

/// The schemas of an external plugin, which masters learn from its workers. `None` for a built-in
/// one, which they know.
pub fn schemas(plugin: &dyn AnyPlugin) -> Option<PluginSchemas> {
    plugin.path()?;
    let Description { settings, connection, .. } = plugin.describe();
    let connection =
        connection.map(|ConnectionType { r#type, settings }| ConnectionSchema { r#type, settings });
    Some(PluginSchemas { name: plugin.name().to_owned(), settings, connection })
}

fn capabilities(declared: remora_plugin_sdk::Capabilities) -> proto::Capabilities {
    proto::Capabilities {
        one_app_id_per_task: declared.one_app_id_per_task(),
        exit_after_submit: declared.exit_after_submit(),
        process_is_driver: declared.process_is_driver(),
        unrepeatable: false,
    }
}

/// Runs file and process work off the runtime's threads, so that a slow disk delays no heartbeat.
/// The work gets a clone of `subject`, such as the worker or a folder.
async fn blocking<S: Clone + Send + 'static, T: Send + 'static>(
    subject: &S,
    work: impl FnOnce(&S) -> T + Send + 'static,
) -> T {
    let subject = subject.clone();
    match tokio::task::spawn_blocking(move || work(&subject)).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}

/// A pause that doubles up to a limit, with jitter, so that many workers do not move in step.
struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.next.mul_f32(0.75 + fastrand::f32() / 4.0)).await;
        self.next = self.longest.min(self.next * 2);
    }
}
