//! The commands and their flags.

mod access;
mod alerts;
mod artifacts;
pub mod import;
mod lineage;
pub mod plugin;
mod resources;
mod runs;
mod servers;
mod sign_in;
mod values;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

pub use access::*;
pub use alerts::*;
pub use artifacts::*;
use clap::{Args, Parser, Subcommand};
pub use lineage::*;
use reqwest::Url;
pub use resources::*;
pub use runs::*;
pub use servers::*;
pub use sign_in::*;
pub use values::SshAddress;
pub use variables::*;

/// A workflow scheduler that holds on to running work when its own machines fail.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done; 1 the run or a check did not succeed; 2 bad input or refused; 3 no master, or no database, reachable."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    #[command(flatten)]
    Online(Online),
    /// Show when a cron expression, or a workflow's schedule, fires
    Next(Box<Next>),
    /// Turn another scheduler's workflows into workflow files
    #[command(subcommand)]
    Import(import::Source),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Kill an attempt's processes; a master runs this over SSH
    Fence(Host),
    /// Report on a worker or an attempt; a master runs this over SSH
    Probe(Host),
}

/// The commands that need a runtime.
#[derive(Subcommand)]
pub enum Online {
    /// Run one workflow to its end, with nothing to set up
    Run(Run),
    /// Start a database, a master and a worker in one process
    Standalone(Standalone),
    /// Start a master
    Master(Master),
    /// Start a worker
    Worker(Worker),
    /// Bring the database's schema up to date
    Migrate(Database),
    /// Check the database, clocks, fencing and connections, and say how to fix problems
    Doctor(Common),
    /// Show what is in doubt after a failover or a restore, and let held runs go on
    Recovery(ShowOr<RecoveryAction>),
    /// Create, list and revoke tokens
    Token(OnMasterOrDatabase<TokenAction>),
    /// Give people and groups a role in a namespace; list, test and delete such grants
    Grant(OnMasterOrDatabase<GrantAction>),
    /// List who has signed in through a provider
    People(ShowOr<PeopleAction>),
    /// Show who you are to the master, and your roles
    Whoami(Common),
    /// List, change, test and delete connections
    #[command(alias = "connections")]
    Connection(Resources<ConnectionAction>),
    /// List, set, test and delete secrets
    Secret(Resources<SecretAction>),
    /// List, set, test and delete variables
    Var(Resources<VarAction>),
    /// List, change, test and delete pools
    Pool(Resources<PoolAction>),
    /// List, change, test and delete calendars
    Calendar(Resources<CalendarAction>),
    /// Show or update the cluster's time zone rules
    Zones(ShowOr<ZonesAction>),
    /// Check workflow files, with no server
    Validate(Validate),
    /// Show a task as it would be launched for a date, with its secrets hidden
    Render(Render),
    /// Print the JSON Schema of workflow files, for editors
    Schema(PluginDirs),
    /// Store workflows, connections and pools: all of them, or none
    Apply(Apply),
    /// Start a run now, and print its ID
    Trigger(Trigger),
    /// Run a workflow for past dates, and print the backfill's ID
    Backfill(Backfill),
    /// List backfills, with their progress
    Backfills(List),
    /// Show what a workflow needs, and what needs it
    Lineage(Lineage),
    /// List all workflows, with what each needs, and its state for one date
    Map(Map),
    /// Follow or cancel the rebuilds that `--cascade` has planned
    #[command(subcommand)]
    Cascade(Cascade),
    /// List pools, and what holds their slots
    Pools(Common),
    /// List calendars, or the days of one
    Calendars(Calendars),
    /// List alerts and whether each was sent, send a test, or silence them
    Alerts(Alerts),
    /// Show the audit trail: who has done what
    Audit(Audit),
    /// Sign in to a cluster through the browser, and keep it as a context
    Login(Login),
    /// Sign a context out
    Logout(Common),
    /// List, choose and delete the clusters that you have signed in to
    Context(Context),
    /// Print a link that signs a browser in to the pages
    SignIn(Common),
    /// List workflows
    Workflows(Workflows),
    /// List workers
    Workers(ShowOr<WorkerAction>),
    /// List runs, newest first
    Runs(Runs),
    /// Show a run: its tasks, what they wait for, and each recovery
    Status(OneRun),
    /// Follow a run to its end
    Wait(RunOrBackfill),
    /// Print a task's output
    Logs(Logs),
    /// List or download the files that a task has published
    Artifacts(Artifacts),
    /// Stop a run, or all runs that match filters
    Cancel(Cancel),
    /// Run the failed tasks of a run again, also while it goes on, or those of all runs that match filters
    Retry(Retry),
    /// Mark a task as succeeded, failed or skipped
    Mark(Mark),
    /// Approve a task that waits for an approval
    Approve(Decision),
    /// Reject a task that waits for an approval, which fails it
    Reject(Decision),
    /// Stop a run's tasks, then run it again from the start
    Restart(Restart),
    /// Pause a run: running tasks go on, and no more start
    Pause(OneRun),
    /// Pause a run, and stop with a savepoint each task that can take one
    Suspend(OneRun),
    /// Take a savepoint without stopping
    Savepoint(Savepoint),
    /// Resume a paused or suspended run
    Resume(Resume),
    /// List, write and test plugins
    #[command(subcommand)]
    Plugin(plugin::Action),
    /// Succeed if a lost worker's container has terminated; the Helm chart's fence command
    FencePod(FencePod),
    /// Succeed if a worker's tasks cannot still run on its last node; the Helm chart runs this first
    CheckOldNode(CheckOldNode),
    /// Call a plugin's submit; a worker runs this under a supervisor
    #[command(hide = true)]
    Submit { file: PathBuf },
}

#[derive(Args)]
#[command(next_help_heading = "Reaching a master")]
pub struct Target {
    /// Masters, separated by commas [default: a standalone on this machine, or else the current context's]
    #[arg(long, global = true, env = "REMORA_URL", value_delimiter = ',', value_parser = values::api_url)]
    pub url: Vec<Url>,
    #[arg(long, global = true, env = "REMORA_TOKEN", hide_env_values = true, value_parser = values::token)]
    pub token: Option<String>,
    /// The cluster and the sign-in to use, from `remora login` [default: the current context]
    #[arg(long, global = true, env = "REMORA_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// The CA certificates, in PEM, to verify https masters with [default: the system's]
    #[arg(long, global = true, env = "REMORA_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// How long to keep trying to reach a master
    #[arg(long, global = true, env = "REMORA_CONNECT_TIMEOUT", default_value = "5s", value_parser = values::duration)]
    pub connect_timeout: Duration,
}

/// What every client command takes.
#[derive(Args)]
pub struct Common {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct RunInputs {
    /// Override a parameter
    #[arg(short, long = "param", value_name = "K=V", value_parser = values::pair)]
    pub params: Vec<(String, String)>,
    /// The date or time that the run stands for, in the workflow's time zone [default: now]
    #[arg(long)]
    pub date: Option<String>,
}

#[derive(Args)]
pub struct PluginDirs {
    /// A folder of executables named remora-plugin-NAME
    #[arg(
        long = "plugin-dir",
        global = true,
        env = "REMORA_PLUGIN_DIR",
        value_name = "DIR",
        value_delimiter = ':'
    )]
    pub dirs: Vec<PathBuf>,
}

// A command that shows something, unless it is given an action.
#[derive(Args)]
pub struct ShowOr<Action: Subcommand> {
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum ZonesAction {
    /// Update all masters' time zone rules from a folder on this host
    Update {
        /// A folder of TZif files, with a tzdata.zi
        #[arg(default_value = "/usr/share/zoneinfo")]
        folder: PathBuf,
        /// Update even if the cluster's rules are newer
        #[arg(long)]
        allow_older: bool,
    },
}

#[derive(Args)]
pub struct Validate {
    /// Files, or folders of .yaml, .yml and .json files
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub plugins: PluginDirs,
    /// Print the problems as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Next {
    /// Five fields for crontab, six or seven for Quartz
    #[arg(required_unless_present = "files", conflicts_with = "files")]
    pub cron: Option<String>,
    /// Take the schedule from these workflow files or folders, which must include its calendar
    #[arg(long = "file", value_name = "PATH", num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// The workflow, if the files have several with a schedule
    #[arg(long, requires = "files", conflicts_with = "cron")]
    pub workflow: Option<String>,
    #[arg(long, default_value = "UTC", conflicts_with = "files")]
    pub timezone: String,
    /// Show the ticks after this time [default: now]
    #[arg(long, value_name = "TIME")]
    pub after: Option<String>,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub count: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Calendars {
    /// Show this calendar's days: NAME, or NAMESPACE/NAME
    pub name: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct FencePod {
    /// The worker, which is named after its pod
    #[arg(long, env = "REMORA_FENCE_WORKER", value_name = "NAME")]
    pub worker: String,
    /// When it last registered
    #[arg(long, env = "REMORA_FENCE_STARTED", value_name = "TIME")]
    pub started: String,
    /// When a master last heard from it
    #[arg(long, env = "REMORA_FENCE_LAST_SEEN", value_name = "TIME")]
    pub last_seen: String,
    /// The worker's container
    #[arg(long, value_name = "NAME", default_value = "worker")]
    pub container: String,
    /// Its cluster and namespace [default: those of this pod]
    #[arg(long, env = "REMORA_FENCE_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<String>,
}

#[derive(Args)]
pub struct CheckOldNode {
    /// The worker's data directory
    #[arg(long, env = "REMORA_DATA_DIR")]
    pub data_dir: PathBuf,
    /// The node on which the worker is to start
    #[arg(long, env = "REMORA_NODE", value_name = "NAME")]
    pub node: String,
    /// Its cluster [default: that of this pod]
    #[arg(long, env = "REMORA_FENCE_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<String>,
}

#[derive(Args)]
pub struct Host {
    /// Serve this data directory alone, as under a forced command
    #[arg(long)]
    pub data_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct Apply {
    /// Files, or folders of .yaml, .yml and .json files
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// The namespace to apply to [default: the token's, or else `default`]
    #[arg(long)]
    pub namespace: Option<String>,
    /// Archive the namespace's other workflows
    #[arg(long)]
    pub prune: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct List {
    #[arg(long, default_value_t = 50)]
    pub limit: u32,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Workflows {
    #[command(subcommand)]
    pub action: Option<WorkflowAction>,
    /// List archived workflows too
    #[arg(long)]
    pub archived: bool,
    /// Only the workflows with this tag, or with all of several
    #[arg(long)]
    pub tag: Vec<String>,
    /// Only this owner's workflows
    #[arg(long)]
    pub owner: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum WorkflowAction {
    /// Let a workflow's schedule or `after` start it again
    Enable {
        workflow: String,
        /// Run each tick from this time on, as in 2027-03-01T10:20:00Z, also those that have passed, and no earlier one
        #[arg(long, value_name = "TIME", value_parser = import::cut_over::instant)]
        from: Option<remora_core::Timestamp>,
    },
    /// Record that dates have succeeded in another scheduler, so that waits for them end
    Record(import::cut_over::Record),
    /// Enable an import's schedules as of the time at which the old ones were stopped
    TakeOver(import::cut_over::TakeOver),
    /// Disable an import's schedules, and show where the old scheduler must go on
    HandBack(import::cut_over::Selection),
    /// Keep a workflow's schedule and `after` from starting it. Live runs go on
    Disable { workflow: String },
    /// Archive a workflow. Its history stays, and an apply brings it back
    Delete { workflow: String },
    /// Show who has applied, enabled, disabled or backfilled a workflow
    History {
        workflow: String,
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// List a workflow's parameters, with their types and defaults
    Params { workflow: String },
    /// Show each tick's run, or why it had none
    Ticks {
        workflow: String,
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
}

#[derive(Subcommand)]
pub enum RecoveryAction {
    /// Let the held runs go on, though some of their tasks may have run already
    Accept {
        /// The fingerprint that `remora recovery` printed with the doubts that you have checked
        fingerprint: String,
    },
}

#[derive(Subcommand)]
pub enum WorkerAction {
    /// Give a worker no new tasks, even after it restarts
    Drain { name: String },
    /// Let a drained worker take work again
    Undrain { name: String },
    /// Confirm that nothing runs on a lost worker's host, so that its tasks go on elsewhere
    DeclareDead { name: String },
    /// Take a lost or stopped worker off the list
    Remove { name: String },
}
