//! The flags of `remora import dolphinscheduler`.

use std::path::PathBuf;

use clap::Args;
use remora_core::zone::Tz;
use remora_import::dolphinscheduler::Release;

use super::{Target, timezone};
use crate::cli::values;

#[derive(Args)]
pub struct Flags {
    /// The export files. Give them all at once, so that references between their workflows resolve
    #[arg(required_unless_present = "url", conflicts_with = "Live")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub live: Live,
    /// A project-level parameter. Exports do not include those
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = values::pair)]
    pub params: Vec<(String, String)>,
    /// The time zone for schedules that name none [default: that of the other schedules, or UTC]
    #[arg(long, value_parser = timezone)]
    pub timezone: Option<Tz>,
    /// Its release, such as 3.1.9, since their rules differ [default: as much as the API or the exports show]
    #[arg(long)]
    pub release: Option<Release>,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct Live {
    /// In place of exports: its address, such as http://ds1:12345/dolphinscheduler. It is only read
    #[arg(long)]
    pub url: Option<String>,
    /// A file with an access token of its administrator [default: the token in REMORA_DOLPHINSCHEDULER_TOKEN]
    #[arg(long, value_name = "FILE", requires = "url")]
    pub token_file: Option<PathBuf>,
    /// A project to import, beside those that the folder has. May be repeated [default: all]
    #[arg(long = "project", value_name = "NAME", requires = "url")]
    pub projects: Vec<String>,
    /// A PEM file with the CA of its certificate [default: the system's CAs]
    #[arg(long, value_name = "FILE", requires = "url")]
    pub tls_ca: Option<PathBuf>,
    /// Only show what has changed there since the last import into the folder
    #[arg(long, requires = "url")]
    pub dry_run: bool,
}
