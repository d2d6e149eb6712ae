//! The flags of `remora import crontab`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use remora_core::zone::Tz;

use super::{Target, timezone};

#[derive(Args)]
pub struct Flags {
    pub file: PathBuf,
    /// Whether its entries name a user [default: as its entries show, if they leave no doubt]
    #[arg(long)]
    pub format: Option<Format>,
    /// The program that ran it. They differ on `%`, CRON_TZ and some time fields [default: cronie's rules]
    #[arg(long)]
    pub cron: Option<Daemon>,
    /// The time zone of cron's machine, for entries with no CRON_TZ [default: UTC]
    #[arg(long, value_parser = timezone)]
    pub timezone: Option<Tz>,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    User,
    System,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Daemon {
    /// Vixie cron and the BSDs' crons
    Vixie,
    /// That of Fedora, RHEL, SUSE and Arch
    Cronie,
    /// That of Debian and Ubuntu
    Debian,
    /// That of Alpine
    Busybox,
    Supercronic,
}
