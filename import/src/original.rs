//! Each schedule as the old scheduler had it, which an import keeps for the comparison of ticks.
//!
//! Nothing here is translated, so that a mistake of an importer cannot hide on both sides.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use remora_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::crontab::Daemon;
use crate::{Result, with_unix_lines};

/// Has a line for each workflow that had a schedule.
pub const FILE: &str = "ORIGINALS.jsonl";

/// A [`Stretch`] with fewer ticks is one in which the schedule ends.
pub const TICKS_IN_A_STRETCH: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Original {
    /// What the old scheduler calls it.
    pub name: String,
    /// Whether the schedule was switched on, if the input says.
    pub is_on: Option<bool>,
    pub schedule: Schedule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// The time fields of a crontab's entry.
    Cron {
        expression: String,
        timezone: String,
        daemon: Option<Daemon>,
        /// The zone is from `CRON_TZ`, and not the machine's.
        has_own_zone: bool,
    },
    /// DolphinScheduler's. `start` and `end` are local times, such as `2027-01-31 18:30:00`.
    Quartz { expression: String, timezone: String, start: Option<String>, end: Option<String> },
    /// Ticks that the old scheduler has listed itself, as Airflow's timetables do.
    Listed { summary: String, stretches: Vec<Stretch> },
}

/// The ticks that follow a time, with none left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub after: Timestamp,
    pub ticks: Vec<Tick>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tick {
    /// When the run starts.
    pub at: Timestamp,
    /// The date that the run stands for, such as Airflow's `ds`.
    pub date: NaiveDate,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    /// Its name in Remora.
    workflow: String,
    original: T,
}

pub(crate) fn write(originals: &BTreeMap<String, Original>) -> String {
    let lines = originals.iter().map(|(name, original)| Line { workflow: name.clone(), original });
    lines.map(|line| format!("{}\n", serde_json::json!(line))).collect()
}

/// The originals in a [`FILE`], by the names of their workflows.
pub fn read(text: &str) -> Result<BTreeMap<String, Original>> {
    let text = with_unix_lines(text);
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let read = |(number, line)| match serde_json::from_str(line) {
        Ok(Line { workflow, original }) => Ok((workflow, original)),
        Err(error) => Err(format!("line {number} is not as an import writes it: {error}")),
    };
    lines.map(read).collect()
}
