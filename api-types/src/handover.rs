//! Taking a workflow over from another scheduler.

use remora_core::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnableFrom {
    /// Each tick from this time on gets a run, and no earlier one does. It may be past or to come.
    pub from: Timestamp,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct EnabledFrom {
    /// It was enabled already, so nothing has changed.
    pub was_enabled: bool,
    /// The ticks that had passed, and that get their runs at once.
    pub late_ticks: Vec<Timestamp>,
    pub next_tick: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RanElsewhere {
    /// A date in the workflow's time zone, or the time of a tick.
    pub from: String,
    /// Makes it a range. Two dates include both ends. Two times include `from` and exclude `to`.
    pub to: Option<String>,
    /// Start the workflows that have this one in their `after`, as a run here would.
    #[serde(default)]
    pub start_followers: bool,
    #[serde(default)]
    pub dry_run: bool,
}
