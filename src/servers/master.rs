//! `remora master` and `remora migrate`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use remora_api::Providers;
use remora_master::{Config, Duty, ExportSettings, FenceCommand, Master, SecretKeys};
use remora_store::Store;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::port::{OpenPort, Port};
use crate::cli;
use crate::failure::{Failure, Result, cannot, cannot_at};

/// How long a command that is not a server waits for the database.
pub const ONE_SHOT_PATIENCE: Duration = Duration::from_secs(30);
const TLS_KEYS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// How long requests that are under way get at shutdown. Clients repeat the others.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub async fn master(args: cli::Master) -> Result<()> {
    let mut signals = super::stop_signals()?;
    let public_url = args.listen.public_url.clone();
    let providers = args.providers.open(public_url.as_ref())?;
    let port = Port::new(args.listen)?;
    match &args.ssh_key {
        Some(key) => check_ssh_key(key)?,
        None => tracing::warn!(
            "without --ssh-key, this master cannot kill a lost worker's tasks: they wait until the worker is back"
        ),
    }
    let program = args.fence_command.as_deref().map(executable).transpose()?;
    let fence_command =
        program.map(|program| FenceCommand { program, timeout: args.fence_command_timeout });
    if args.hold {
        tracing::warn!(
            "with --hold, nothing runs: this master accepts no workers and fires no schedules"
        );
    }
    let ssh_program = match args.ssh_program {
        Some(program) => program,
        None => std::env::current_exe()?.display().to_string(),
    };
    let secret_keys = args.secret_key_file.as_deref().map(secret_keys).transpose()?;
    let objects = args.storage.open()?;
    let exports = export_settings()?;
    let store = tokio::select! {
        store = open_store(&args.database.database_url, Duration::MAX) => store?.with_object_storage(objects),
        _ = signals.recv() => return Ok(()),
    };
    let config = Config {
        ssh_key: args.ssh_key,
        ssh_program,
        secret_keys: secret_keys.unwrap_or_default(),
        worker_lease: args.worker_lease,
        fence_timeout: args.fence_timeout,
        fence_command,
        retention: args.retention.into(),
        exports: exports.open(&store).await?,
        duty: if args.hold { Duty::Hold } else { Duty::Full },
        public_url,
    };
    let mut server = Server::start(store, config, providers, vec![port.open().await?]).await;
    tokio::select! {
        failure = server.failure() => return Err(failure),
        _ = signals.recv() => tracing::info!("shutting down; running tasks go on"),
    }
    server.stop().await;
    Ok(())
}

/// OpenTelemetry and OpenLineage have variables of their own, so these settings have no flags.
pub fn export_settings() -> Result<ExportSettings> {
    ExportSettings::read(&|name| std::env::var(name).ok()).map_err(Failure::Refused)
}

/// A fence command that cannot be run must show now, and not when a host has died.
fn executable(program: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(program)?;
    if path.is_file() && rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_ok() {
        return Ok(path);
    }
    refuse!(
        "--fence-command {} is not an executable file: give one path, and put any arguments in a script",
        program.display()
    )
}

fn check_ssh_key(key: &Path) -> Result<()> {
    /// How OpenSSH's format begins, in Base64, if its cipher is `none`.
    const IN_THE_CLEAR: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU";

    let bytes = std::fs::read(key).map_err(cannot_at("read --ssh-key", key))?;
    let text = String::from_utf8_lossy(bytes.trim_ascii_start());
    let is_encrypted =
        text.contains("ENCRYPTED") || text.contains(" OPENSSH ") && !text.contains(IN_THE_CLEAR);
    let fault = if !text.starts_with("-----BEGIN") {
        "is not a private key"
    } else if is_encrypted {
        "has a passphrase: remove it with `ssh-keygen -p -f FILE`"
    } else {
        return Ok(());
    };
    refuse!("--ssh-key {} {fault}", key.display())
}

pub fn secret_keys(file: &Path) -> Result<SecretKeys> {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string());
    let keys = text.and_then(|text| SecretKeys::parse(&text));
    keys.map_err(cannot_at("use the secret key file", file))
}

pub async fn migrate(args: cli::Database) -> Result<()> {
    open_store(&args.database_url, ONE_SHOT_PATIENCE).await?;
    eprintln!("the schema is up to date");
    Ok(())
}

/// Waits for a database that is not up yet, and migrates it.
pub async fn open_store(url: &str, patience: Duration) -> Result<Store> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        refuse!("write the database's URL as postgres://USER:PASSWORD@HOST/NAME");
    }
    // The driver ignores a key that it does not know, and would then fall back to plain text.
    let query = url.split_once('?').unwrap_or_default().1;
    let mut keys = query.split('&').filter_map(|pair| pair.split('=').next());
    let is_about_tls =
        |key: &str| ["ssl", "tls"].iter().any(|word| key.to_lowercase().contains(word));
    if let Some(key) = keys.find(|key| is_about_tls(key) && !TLS_KEYS.contains(key)) {
        refuse!("the database's URL has `{key}`: the keys for TLS are {}", TLS_KEYS.join(", "));
    }
    let (began, mut has_said) = (Instant::now(), false);
    loop {
        match Store::open(url).await {
            Ok(store) => return Ok(store),
            Err(error) if !error.is_transient() => return Err(cannot("use the database")(error)),
            Err(error) if began.elapsed() > patience => {
                return Err(Failure::Unreachable(format!("the database is not up: {error}")));
            }
            Err(error) if !std::mem::replace(&mut has_said, true) => {
                tracing::warn!("the database is not up yet; retrying: {error}");
            }
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// A master, served on its ports.
pub struct Server {
    master: Arc<Master>,
    loops: JoinSet<()>,
    serving: JoinSet<()>,
    stopping: CancellationToken,
}

impl Server {
    pub async fn start(
        store: Store,
        config: Config,
        providers: Providers,
        ports: Vec<OpenPort>,
    ) -> Self {
        if let Err(error) = store.guarded(config.secret_keys.reseal(&store)).await {
            tracing::warn!(
                "cannot check that every secret is encrypted with the first key: {error}"
            );
        }
        if config.duty != Duty::OneRun
            && let Err(error) = store.guarded(remora_master::follow_zone_rules(&store)).await
        {
            tracing::warn!("cannot read the time zone rules yet: {error}");
        }
        let (master, mut loops) = Master::start(store, config);
        loops.spawn(super::memory::release_freed());
        let (catalog, stopping) = (Arc::new(crate::plugins::catalog()), CancellationToken::new());
        let providers = Arc::new(providers);
        let serving = ports.into_iter().map(|port| {
            tracing::info!("master is listening on {}", port.url.origin().ascii_serialization());
            let router = remora_api::router(
                master.clone(),
                catalog.clone(),
                providers.clone(),
                port.url.scheme() == "https",
            );
            port.serve(router, stopping.clone())
        });
        Self { serving: serving.collect(), master, loops, stopping }
    }

    /// Returns if one of the master's loops dies. Going on without it would leave runs stuck.
    pub async fn failure(&mut self) -> Failure {
        let ended = self.loops.join_next().await;
        Failure::refused(format!("the master has failed, which is a bug: {ended:?}"))
    }

    pub async fn stop(mut self) {
        self.stopping.cancel();
        self.master.close_links();
        _ = tokio::time::timeout(SHUTDOWN_GRACE, self.serving.join_all()).await;
        self.loops.shutdown().await;
    }
}
