//! All workflows and their dependencies, with each one's state for one date.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use remora_core::id::{QualifiedName, RunId};
use remora_core::run::RunState;
use remora_core::workflow::LinkKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MapQuery {
    /// The runs' date, which is in each workflow's own time zone. By default, today in UTC.
    pub date: Option<NaiveDate>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowMap {
    pub date: NaiveDate,
    /// By namespace and name, without those that are archived.
    pub workflows: Vec<MappedWorkflow>,
    /// There are more workflows than a reply holds.
    pub is_cut_short: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MappedWorkflow {
    pub workflow: QualifiedName,
    /// It is in a namespace that the caller cannot read, and is named only as a direct dependency.
    pub is_out_of_reach: bool,
    pub is_disabled: bool,
    pub tags: Vec<String>,
    pub needs: Vec<MappedNeed>,
    /// `None` if it has no run for the date.
    pub runs: Option<RunsOfDate>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MappedNeed {
    pub workflow: QualifiedName,
    pub kind: LinkKind,
}

/// The runs that stand for a date: the newest of each tick.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunsOfDate {
    /// The one that most needs a look: a failed one, then a live, a cancelled and a stale one.
    pub run: RunId,
    pub state: RunState,
    pub counts: BTreeMap<RunState, u32>,
    /// How many are stale, of those that have succeeded or go on.
    pub stale: u32,
    /// The earliest of the stale ones.
    pub stale_run: Option<RunId>,
}

impl RunsOfDate {
    pub fn count(&self) -> u32 {
        self.counts.values().sum()
    }
}
