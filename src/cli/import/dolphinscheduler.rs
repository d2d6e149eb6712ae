//! The flags of `remora import dolphinscheduler`.

use std::path::PathBuf;

use clap::Args;
use remora_core::zone::Tz;

use super::{Target, timezone};
use crate::cli::values;

#[derive(Args)]
pub struct Flags {
    /// The export files. Give them all at once, so that references between their workflows resolve
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
    /// A project-level parameter. Exports do not include those
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = values::pair)]
    pub params: Vec<(String, String)>,
    /// The time zone for schedules that name none [default: that of the other schedules, or UTC]
    #[arg(long, value_parser = timezone)]
    pub timezone: Option<Tz>,
    #[command(flatten)]
    pub target: Target,
}
