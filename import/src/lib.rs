//! From other schedulers' files and replies to workflow files, with no I/O. docs/reference/moving-in.md
//! says what becomes of what.
//!
//! An importer turns its input into [`draft`]s, and notes whatever differs. A task that cannot be
//! carried over becomes one that fails. So does a task that Remora's own checks then refuse, which
//! is why the files always validate.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

pub mod airflow;
pub mod crontab;
pub mod dolphinscheduler;
mod draft;
mod finish;
pub mod ledger;
mod names;
pub mod original;
mod report;
mod text;
pub mod ticks;
mod yaml;

use std::collections::BTreeMap;

pub use report::{Note, Report, Topic};

pub struct Import {
    /// Each file's text, by its path below the folder that they go to.
    pub files: BTreeMap<String, String>,
    /// The files to copy byte for byte, such as jars: the source of each, by its path. The command
    /// knows what a source means, and no such file is ever held in memory.
    pub copies: BTreeMap<String, String>,
    pub report: Report,
}

/// Says to the user why something cannot be imported, or carried over.
pub type Result<T, E = String> = std::result::Result<T, E>;

/// As a file would be on Linux.
fn with_unix_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
