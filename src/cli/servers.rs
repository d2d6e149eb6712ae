//! The flags of the commands that start servers.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use remora_master::PublicUrl;
use remora_worker::OnShutdown;
use reqwest::Url;

use super::{PluginDirs, RunInputs, SshAddress, Storage, values};

#[derive(Args)]
pub struct Slots {
    /// How many processes may run at once
    #[arg(long, env = "REMORA_SLOTS", default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub slots: u32,
}

#[derive(Args)]
pub struct Run {
    /// The workflow's file, and any others that hold its connections
    #[arg(required = true, value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    /// Which workflow, if there are several
    #[arg(long)]
    pub workflow: Option<String>,
    /// Run only this task, without those that it needs
    #[arg(long)]
    pub task: Option<String>,
    #[command(flatten)]
    pub given: super::GivenOutputs,
    /// A file or a folder below this one, for the task to find as an earlier task's artifact
    #[arg(long = "artifact", value_name = "PATH", requires = "task")]
    pub artifacts: Vec<String>,
    #[command(flatten)]
    pub inputs: RunInputs,
    #[command(flatten)]
    pub variables: super::LocalVariables,
    #[command(flatten)]
    pub slots: Slots,
    #[command(flatten)]
    pub plugins: PluginDirs,
    /// Run tasks without their memory and CPU limits
    #[arg(long)]
    pub ignore_limits: bool,
    /// Print the run's final status as JSON, and progress on stderr
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Listen {
    /// The address for both gRPC and HTTP
    #[arg(long, env = "REMORA_LISTEN", default_value = "127.0.0.1:7700", value_parser = values::listen)]
    pub listen: SocketAddr,
    /// Serve TLS, with this chain of certificates in PEM
    #[arg(long, env = "REMORA_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "REMORA_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Listen beyond loopback with no TLS, as behind a proxy. Tokens and secrets cross that network unencrypted
    #[arg(long, env = "REMORA_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub allow_plaintext: bool,
    /// Where people reach the pages, such as https://remora.example.com. Alerts link to it
    #[arg(long, env = "REMORA_PUBLIC_URL", value_name = "URL", value_parser = values::public_url)]
    pub public_url: Option<PublicUrl>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Logging {
    /// The form of the log on stderr
    #[arg(long, env = "REMORA_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Args)]
pub struct Standalone {
    /// Workflow files, or folders of them, to apply
    pub paths: Vec<PathBuf>,
    /// Where the database and the tasks' folders are kept [default: ~/.local/share/remora/standalone]
    #[arg(long, env = "REMORA_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    /// Let tasks use sudo and mount, and also read the admin token, the secret key and the database
    #[arg(long, env = "REMORA_NO_SANDBOX", value_parser = BoolishValueParser::new(), conflicts_with = "hidden")]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub listen: Listen,
    #[command(flatten)]
    pub offer: Offer,
    #[command(flatten)]
    pub retention: Retention,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub logging: Logging,
    #[command(flatten)]
    pub providers: super::Providers,
}

#[derive(Args)]
pub struct Retention {
    /// Delete runs this long after their end, and versions and files that are then unused [default: never]
    #[arg(long, env = "REMORA_KEEP_RUNS", value_name = "AGE", value_parser = values::age)]
    pub keep_runs: Option<Duration>,
    /// Delete a run's logs this long after its end [default: with the run]
    #[arg(long, env = "REMORA_KEEP_LOGS", value_name = "AGE", value_parser = values::age)]
    pub keep_logs: Option<Duration>,
    /// Delete a run's artifacts this long after its end [default: with the run]
    #[arg(long, env = "REMORA_KEEP_ARTIFACTS", value_name = "AGE", value_parser = values::age)]
    pub keep_artifacts: Option<Duration>,
}

impl From<Retention> for remora_store::Retention {
    fn from(Retention { keep_runs, keep_logs, keep_artifacts }: Retention) -> Self {
        Self { runs: keep_runs, logs: keep_logs, artifacts: keep_artifacts }
    }
}

#[derive(Args)]
pub struct Database {
    /// The database, such as postgres://remora:PASSWORD@db.example.com/remora
    #[arg(long, env = "REMORA_DATABASE_URL", hide_env_values = true)]
    pub database_url: String,
}

#[derive(Args)]
pub struct Master {
    #[command(flatten)]
    pub database: Database,
    #[command(flatten)]
    pub listen: Listen,
    /// A private key, with no passphrase, for probing and fencing on workers' hosts
    #[arg(long, env = "REMORA_SSH_KEY", value_name = "FILE")]
    pub ssh_key: Option<PathBuf>,
    /// The path of remora on workers' hosts, where the SSH key has no forced command [default: this program's path]
    #[arg(long, env = "REMORA_SSH_PROGRAM", value_name = "PATH")]
    pub ssh_program: Option<String>,
    /// The key that secrets are encrypted under, as `openssl rand -hex 32` prints it
    #[arg(long, env = "REMORA_SECRET_KEY_FILE", value_name = "FILE")]
    pub secret_key_file: Option<PathBuf>,
    /// How long a worker may be silent before it is lost
    #[arg(long, env = "REMORA_WORKER_LEASE", default_value = "15s", value_parser = values::lease)]
    pub worker_lease: Duration,
    /// How long to try a lost worker's host over SSH, before --fence-command and if_unreachable
    #[arg(long, env = "REMORA_FENCE_TIMEOUT", default_value = "60s", value_parser = values::duration)]
    pub fence_timeout: Duration,
    /// A program that switches off a host that does not answer, and then exits 0
    #[arg(long, env = "REMORA_FENCE_COMMAND", value_name = "PROGRAM")]
    pub fence_command: Option<PathBuf>,
    /// How long one try of --fence-command may take
    #[arg(long, env = "REMORA_FENCE_COMMAND_TIMEOUT", default_value = "60s", value_parser = values::lease)]
    pub fence_command_timeout: Duration,
    /// Only serve commands and pages, as after a restore: accept no workers, mark none as lost, and fire no schedules
    #[arg(long, env = "REMORA_HOLD", value_parser = BoolishValueParser::new())]
    pub hold: bool,
    #[command(flatten)]
    pub retention: Retention,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub logging: Logging,
    #[command(flatten)]
    pub providers: super::Providers,
}

/// What a worker offers, on its own or in a standalone.
#[derive(Args)]
pub struct Offer {
    /// The worker's name [default: the host's name]
    #[arg(long, env = "REMORA_NAME", value_parser = values::worker_name)]
    pub name: Option<String>,
    #[command(flatten)]
    pub slots: Slots,
    #[command(flatten)]
    pub plugins: PluginDirs,
    /// A label that tasks can ask for; the value * matches any
    #[arg(long = "label", env = "REMORA_LABEL", value_name = "K=V", value_delimiter = ',', value_parser = values::pair)]
    pub labels: Vec<(String, String)>,
    /// A file or folder that tasks must not reach. They then run in a sandbox, whatever else is set
    #[arg(long = "hide", env = "REMORA_HIDE", value_name = "PATH", value_delimiter = ',')]
    pub hidden: Vec<PathBuf>,
    /// A cgroup v2 with the memory and cpu controllers, for tasks with limits. Not that of the worker's own service
    #[arg(long, env = "REMORA_CGROUP", value_name = "DIR")]
    pub cgroup: Option<PathBuf>,
    /// Only for `remora run`.
    #[arg(skip)]
    pub ignores_limits: bool,
    /// How long to let running tasks finish after SIGTERM
    #[arg(long, env = "REMORA_SHUTDOWN_TIMEOUT", default_value = "10m", value_parser = values::duration)]
    pub shutdown_timeout: Duration,
}

#[derive(Args)]
pub struct Worker {
    /// Masters, separated by commas
    #[arg(long = "master", env = "REMORA_MASTER", value_name = "URL", required = true, value_delimiter = ',', value_parser = values::url)]
    pub masters: Vec<Url>,
    /// A token with the role worker. Prefer the variable: other users can see a flag while the worker starts
    #[arg(long, env = "REMORA_TOKEN", hide_env_values = true, value_parser = values::token)]
    pub token: String,
    /// Let tasks use sudo and mount, and also read the environment of their user's other processes
    #[arg(long, env = "REMORA_NO_SANDBOX", value_parser = BoolishValueParser::new())]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub offer: Offer,
    /// The CA certificates, in PEM, to verify https masters with [default: the system's]
    #[arg(long, env = "REMORA_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    #[command(flatten)]
    pub logging: Logging,
    /// Where the tasks' folders are kept [default: ~/.local/share/remora/workers/NAME]
    #[arg(long, env = "REMORA_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    /// Where masters reach this host, to fence its tasks once the worker is lost
    #[arg(long, env = "REMORA_SSH", value_name = "USER@HOST[:PORT]")]
    pub ssh: Option<SshAddress>,
    /// The host's public SSH keys, for masters to pin [default: /etc/ssh/ssh_host_*_key.pub]
    #[arg(
        long = "ssh-host-key",
        env = "REMORA_SSH_HOST_KEY",
        value_name = "FILE.pub",
        value_delimiter = ',',
        requires = "ssh"
    )]
    pub ssh_host_keys: Vec<PathBuf>,
    /// A user that tasks may name in run_as. The worker must run as root
    #[arg(long, env = "REMORA_RUN_AS", value_name = "USER", value_delimiter = ',')]
    pub run_as: Vec<String>,
    /// After SIGTERM: drain lets tasks finish, detach leaves them for the next start
    #[arg(long, env = "REMORA_ON_SHUTDOWN", value_name = "drain|detach", default_value = "drain", value_parser = values::on_shutdown)]
    pub on_shutdown: OnShutdown,
}
