//! The `remora` command.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

#[macro_use]
mod failure;

mod cli;
mod client;
mod commands;
mod contexts;
mod credentials;
mod git;
mod included;
mod init;
mod plugins;
mod servers;
mod shipped;
mod show;
mod sources;
mod tls;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use cli::{Cli, Command, LogFormat};
use failure::Result;
use remora_api_types::operations;
use remora_worker::ticket_cache;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    // Every supervisor is a fork of this process, so it comes before any set-up.
    let args: Vec<_> = std::env::args_os().collect();
    if let [_, command] = &args[..]
        && command == "supervise"
    {
        return remora_supervisor::ForkServer::serve();
    }
    // It forks too, and its arguments are a task's.
    if let [_, command, scratch, program, args @ ..] = &args[..]
        && command == ticket_cache::SUBCOMMAND
    {
        return ticket_cache::main(scratch.as_ref(), program, args);
    }
    let result = match Cli::parse_from(args).command {
        Command::Fence(args) => commands::host::answer(true, &args),
        Command::Probe(args) => commands::host::answer(false, &args),
        Command::Next(args) => commands::next::next(&args),
        Command::Import(source) => commands::import::import(source),
        Command::Completions { shell } => commands::describe::completions(shell),
        Command::Man { out } => commands::describe::man(&out),
        Command::Online(command) if command.is_server() && init::is_needed() => {
            return init::run().unwrap_or_else(failure::Failure::report);
        }
        Command::Online(command) => online(command),
    };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

impl cli::Online {
    fn is_server(&self) -> bool {
        matches!(self, Self::Master(_) | Self::Run(_) | Self::Standalone(_) | Self::Worker(_))
    }
}

fn online(command: cli::Online) -> Result<()> {
    use cli::Online;

    let (level, format) = match &command {
        Online::Master(cli::Master { logging, .. })
        | Online::Worker(cli::Worker { logging, .. })
        | Online::Standalone(cli::Standalone { logging, .. }) => {
            (LevelFilter::INFO, logging.log_format)
        }
        Online::Run(_) => (LevelFilter::ERROR, LogFormat::Text),
        _ => (LevelFilter::INFO, LogFormat::Text),
    };
    start_logging(level, format)?;
    if command.is_server() {
        credentials::protect().map_err(failure::cannot("protect this process's credentials"))?;
        remora_worker::raise_open_files_limit();
    } else if let Online::Submit { .. } = command {
        // A program that its user cannot read starts out undumpable, and a fence could not see
        // that this is a task's process.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::Dumpable)?;
    }
    #[expect(deprecated, reason = "the other provider, aws-lc, needs more build tools")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // The work is waiting, so more threads would only cost memory on a large host.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Online::Run(args) => servers::run::run(args).await,
            Online::Standalone(args) => servers::standalone::standalone(args).await,
            Online::Master(args) => servers::master::master(args).await,
            Online::Worker(args) => servers::worker::worker(args).await,
            Online::Migrate(args) => servers::master::migrate(args).await,
            Online::Doctor(args) => commands::doctor::doctor(args).await,
            Online::Recovery(args) => commands::recovery::recovery(args).await,
            Online::Token(args) => commands::tokens::token(args).await,
            Online::Grant(args) => commands::grants::grant(args).await,
            Online::People(args) => commands::grants::people(args).await,
            Online::Whoami(args) => commands::grants::whoami(args).await,
            Online::Connection(args) => commands::resources::connection(args).await,
            Online::Pool(args) => commands::resources::pool(args).await,
            Online::Calendar(args) => commands::resources::calendar(args).await,
            Online::Secret(args) => commands::secrets::secret(args).await,
            Online::Var(args) => commands::variables::var(args).await,
            Online::Render(args) => commands::render::render(args).await,
            Online::Zones(args) => commands::zones::zones(args).await,
            Online::Validate(args) => commands::apply::validate(args).await,
            Online::Schema(args) => commands::describe::schema(args).await,
            Online::Plugin(action) => commands::plugin::plugin(action).await,
            Online::FencePod(args) => commands::fence_pod::fence_pod(args).await,
            Online::CheckOldNode(args) => commands::check_old_node::check_old_node(args).await,
            Online::Submit { file } => commands::submit::submit(&file).await,
            Online::Apply(args) => commands::apply::apply(args).await,
            Online::Trigger(args) => commands::runs::trigger(args).await,
            Online::Backfill(args) => commands::backfills::backfill(args).await,
            Online::Backfills(args) => commands::lists::backfills(args).await,
            Online::Map(args) => commands::map::map(args).await,
            Online::Lineage(args) => commands::lineage::lineage(args).await,
            Online::Cascade(action) => commands::cascades::cascade(action).await,
            Online::Pools(args) => commands::lists::pools(args).await,
            Online::Calendars(args) => commands::calendars::calendars(args).await,
            Online::Alerts(args) => commands::alerts::alerts(args).await,
            Online::Audit(args) => commands::lists::audit(args).await,
            Online::Login(args) => commands::login::login(args).await,
            Online::Logout(args) => commands::login::logout(args).await,
            Online::Context(args) => commands::login::context(args).await,
            Online::SignIn(args) => commands::tokens::sign_in(args).await,
            Online::Workflows(args) => commands::workflows::workflows(args).await,
            Online::Workers(args) => commands::workers::workers(args).await,
            Online::Runs(args) => commands::lists::runs(args).await,
            Online::Status(args) => commands::runs::status(args).await,
            Online::Wait(args) => commands::runs::wait(args).await,
            Online::Logs(args) => commands::logs::logs(args).await,
            Online::Artifacts(args) => commands::artifacts::artifacts(args).await,
            Online::Cancel(args) => commands::runs::cancel(args).await,
            Online::Retry(args) => commands::repair::retry(args).await,
            Online::Mark(args) => commands::repair::mark(args).await,
            Online::Approve(args) => commands::repair::decide(args, operations::approve).await,
            Online::Reject(args) => commands::repair::decide(args, operations::reject).await,
            Online::Restart(args) => commands::runs::restart(args).await,
            Online::Pause(args) => commands::runs::change(args, operations::pause).await,
            Online::Suspend(args) => commands::runs::change(args, operations::suspend).await,
            Online::Savepoint(args) => commands::runs::savepoint(args).await,
            Online::Resume(args) => commands::runs::resume(args).await,
        }
    });
    // An SSH call to a dead host must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// `REMORA_LOG` overrides the level of Remora's own log lines.
fn start_logging(default: LevelFilter, format: LogFormat) -> Result<()> {
    let level = match std::env::var("REMORA_LOG").unwrap_or_default().trim() {
        "" => default,
        level => level.parse().map_err(|_| {
            failure::Failure::refused("REMORA_LOG must be off, error, warn, info, debug or trace")
        })?,
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let own = Targets::new().with_target("remora", level);
    tracing_subscriber::registry().with(lines).with(own).init();
    Ok(())
}
