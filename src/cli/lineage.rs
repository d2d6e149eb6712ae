//! The flags of `remora lineage`, `remora map` and `remora cascade`.

use clap::{Args, Subcommand};
use remora_api_types::CascadeId;

use super::Common;

#[derive(Args)]
pub struct Lineage {
    pub workflow: String,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Map {
    /// The runs' date, such as 2027-01-04 [default: today in UTC]
    #[arg(long)]
    pub date: Option<chrono::NaiveDate>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Cascade {
    /// Show its runs in order, and what each waits for
    Status(OneCascade),
    /// Follow it until it has ended, or needs a person
    Wait(OneCascade),
    /// Start no more rebuilds. Those that have begun go on
    Cancel(OneCascade),
}

#[derive(Args)]
pub struct OneCascade {
    pub id: CascadeId,
    #[command(flatten)]
    pub common: Common,
}
