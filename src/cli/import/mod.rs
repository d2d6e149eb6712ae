//! The flags of `remora import`.

pub mod airflow;
pub mod crontab;
pub mod cut_over;
pub mod dolphinscheduler;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use remora_core::schedule::parse_timezone;
use remora_core::zone::Tz;

#[derive(Subcommand)]
pub enum Source {
    /// Import from a running DolphinScheduler 2 or 3, or from its exports
    Dolphinscheduler(dolphinscheduler::Flags),
    /// Import the DAGs of Airflow 2 or 3
    Airflow(airflow::Flags),
    /// Import a user's or a system's crontab
    Crontab(crontab::Flags),
    /// Compare the ticks of imported workflows, as their files are now, with those of the originals
    Compare(cut_over::Compare),
}

#[derive(Args)]
pub struct Target {
    /// The folder for the workflow files and the report
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

fn timezone(text: &str) -> Result<Tz, String> {
    parse_timezone(text).map_err(|error| error.message)
}
