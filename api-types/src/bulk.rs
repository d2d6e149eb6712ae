//! Commands to all the runs that match a filter.

use chrono::NaiveDate;
use remora_core::id::RunId;
use remora_core::run::RunState;
use remora_core::some_of;
use remora_core::text::Text;
use remora_core::workflow::Params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amended, RunFilter, VersionChoice};

/// How many runs one request takes on. Its `next_cursor` leads to the rest.
pub const RUNS_PER_REQUEST: u32 = 500;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetryAll {
    /// It must not be empty. With no `state`, it matches the runs that have failed.
    pub filter: RunFilter,
    pub only: Option<String>,
    pub from: Option<String>,
    /// Take the namespace's current values of the run's variables, in place of those that it has recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub current_vars: bool,
    /// A number needs a `workflow` or a `backfill` in the filter.
    pub version: Option<VersionChoice>,
    pub params: Params,
    pub dry_run: bool,
    /// The `next_cursor` of the reply before.
    pub cursor: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelAll {
    /// It must not be empty, and matches only live runs.
    pub filter: RunFilter,
    pub dry_run: bool,
    /// The `next_cursor` of the reply before.
    pub cursor: Option<String>,
}

/// What became of one of the runs, or after a dry run would.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunOutcome {
    pub id: RunId,
    pub workflow: String,
    pub date: NaiveDate,
    /// Its state before the command.
    pub state: RunState,
    pub outcome: Outcome,
    /// Why it was left out, or the command was refused.
    pub reason: Option<Text>,
    pub reset_tasks: Vec<String>,
    /// Those of `reset_tasks` whose outcome is unknown, so that their work may be done twice.
    pub in_doubt: Vec<String>,
    pub amended: Option<Amended>,
    /// The workflow's latest version, if the run stays on an earlier one.
    pub newer_version: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "BulkOutcome")]
pub enum Outcome {
    Done,
    /// Nothing needs doing, as when a newer run has taken its place.
    LeftOut,
    Refused,
}

impl RunOutcome {
    /// What a retry does to the run, in a few words. Empty after a cancel.
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        let mut name = |what: &str, names: &[String]| {
            parts.extend((!names.is_empty()).then(|| format!("{what}: {}", some_of(names))));
        };
        name("to run again", &self.reset_tasks);
        if let Some(Amended { version, added, removed, changed, .. }) = &self.amended {
            name("added", added);
            name("removed", removed);
            name("changed, but kept", changed);
            parts.push(format!("on version {version}"));
        }
        parts.extend(Self::warning_of(&self.in_doubt));
        parts.extend(self.newer_version.map(|newer| format!("version {newer} is newer")));
        parts.join("; ")
    }

    pub fn warning_of(in_doubt: &[String]) -> Option<String> {
        let names = (!in_doubt.is_empty()).then(|| some_of(in_doubt))?;
        Some(format!("the outcome of {names} is unknown, so work may be done twice"))
    }
}
