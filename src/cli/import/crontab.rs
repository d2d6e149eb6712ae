//! The flags of `remora import crontab`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use remora_core::zone::Tz;

use super::{Target, timezone};

#[derive(Args)]
pub struct Flags {
    pub file: PathBuf,
    /// Whether its entries name a user [default: judged by its path and its entries]
    #[arg(long)]
    pub format: Option<Format>,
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
