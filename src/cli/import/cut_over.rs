//! The flags of the commands that move an imported folder's schedules to Remora, and back.

use std::path::PathBuf;

use chrono::{DateTime, NaiveDate};
use clap::Args;
use remora_core::Timestamp;

/// Some or all of the workflows of an import.
#[derive(Args)]
pub struct Selection {
    /// The folder that the import has written, as its --out named it
    pub dir: PathBuf,
    /// Only this project of the folder. If the folder has no projects, the namespace that it was applied to
    #[arg(long)]
    pub namespace: Option<String>,
    /// Only this workflow, by its name without the namespace. May be repeated
    #[arg(long = "workflow", value_name = "NAME")]
    pub workflows: Vec<String>,
    /// The ORIGINALS.jsonl of a newer import into another folder [default: that of DIR]
    #[arg(long, value_name = "FILE")]
    pub originals: Option<PathBuf>,
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub selection: Selection,
    /// How many of the next ticks to list for each workflow [default: 1, or 10 with --workflow]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub count: Option<u32>,
    /// Compare the ticks after this date or time, by default in UTC [default: now]
    #[arg(long, value_name = "TIME")]
    pub after: Option<String>,
    /// Pass workflows that differ only in an hour that the clocks skip or repeat
    #[arg(long)]
    pub allow_clock_changes: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct TakeOver {
    #[command(flatten)]
    pub selection: Selection,
    /// When the old schedules were stopped, as in 2027-03-01T10:20:00Z. Each tick from then on runs here
    #[arg(long, value_name = "TIME", value_parser = instant)]
    pub at: Timestamp,
    /// The old runs from this date until --at have all succeeded. They are recorded for the workflows that others wait for
    #[arg(long, value_name = "DATE")]
    pub succeeded_since: Option<NaiveDate>,
    /// Record no old runs, though workflows wait for others
    #[arg(long, conflicts_with = "succeeded_since")]
    pub no_history: bool,
    /// Also enable the schedules of which the import could not tell whether they were on
    #[arg(long)]
    pub assume_on: bool,
    /// Show what would be done
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Record {
    pub workflow: String,
    /// The date, or the time of one tick
    #[arg(long, required_unless_present = "from", conflicts_with = "from")]
    pub date: Option<String>,
    /// The first date or time of a range
    #[arg(long, requires = "to")]
    pub from: Option<String>,
    /// The last date of the range, or the first time that is not in it
    #[arg(long, requires = "from")]
    pub to: Option<String>,
    /// Start the workflows that have this one in their `after`
    #[arg(long)]
    pub start_followers: bool,
    /// Show what would be recorded
    #[arg(long)]
    pub dry_run: bool,
}

/// The offset is required, since one time is for schedules of many zones.
pub fn instant(text: &str) -> Result<Timestamp, String> {
    let text = text.trim().replacen(' ', "T", 1);
    let time = text.parse().or_else(|_| DateTime::parse_from_str(&text, "%FT%R%#z"));
    let help =
        "write a time with its offset, such as 2027-03-01T10:20:00Z or 2027-03-01T18:20+08:00";
    time.map(|time| time.to_utc()).map_err(|_| help.to_owned())
}
