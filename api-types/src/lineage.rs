//! What depends on what, and the cascades that rebuild stale runs.

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::id::RunId;
use remora_core::run::RunState;
use remora_core::staleness::cascade::{CascadeId, StepState};
use remora_core::workflow::LinkKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lineage {
    pub workflow: String,
    /// What it needs, at any depth, nearest first.
    pub needs: Vec<Dependency>,
    /// What needs it, likewise.
    pub needed_by: Vec<Dependency>,
    /// How many workflows need it in namespaces that the caller does not reach.
    #[serde(default)]
    pub out_of_reach: usize,
    /// There are more dependencies than a reply holds.
    pub is_cut_short: bool,
}

/// `workflow` needs the workflow `needs`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    pub workflow: String,
    pub needs: String,
    pub kind: LinkKind,
    /// The task that waits or calls.
    pub task: Option<String>,
    /// The one task that a `wait_for` waits for.
    pub needed_task: Option<String>,
    /// The dates of a `wait_for` as they are written, unless it is for the run's own.
    pub window: Option<String>,
    /// 1 for a direct dependency.
    pub depth: u32,
}

impl Dependency {
    /// As in `wait_for in task feed, of its task load`.
    pub fn how(&self) -> String {
        let details = [
            (" in task ", &self.task),
            (", of its task ", &self.needed_task),
            (", for ", &self.window),
        ];
        let details =
            details.iter().filter_map(|(words, it)| Some(format!("{words}{}", it.as_ref()?)));
        remora_core::word(&self.kind) + &details.collect::<String>()
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CascadePlan {
    /// `None` after a dry run, or if there is nothing to do.
    pub id: Option<CascadeId>,
    /// The runs to rebuild, each after those that it was built on.
    pub runs: Vec<Rebuild>,
    pub left_out: Vec<LeftStale>,
    /// How many more runs stay stale, because the token does not reach their namespace.
    pub out_of_reach: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rebuild {
    pub run: RunId,
    pub workflow: String,
    pub version: i32,
    pub date: NaiveDate,
    pub scheduled_at: Timestamp,
    /// A run that is still live when its turn comes is stopped first.
    pub state: RunState,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeftStale {
    pub run: RunId,
    pub workflow: String,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CascadeSummary {
    pub id: CascadeId,
    pub state: CascadeState,
    pub created_by: String,
    pub created_at: Timestamp,
    pub cancelled_by: Option<String>,
    /// In order, after the runs that the backfill or the retry has started itself.
    pub runs: Vec<CascadeStep>,
    /// How many more runs it has, in namespaces that the token does not reach.
    pub out_of_reach: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CascadeState {
    Running,
    /// It goes on once somebody repairs or resumes a run.
    Blocked,
    Ended,
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CascadeStep {
    pub run: RunId,
    pub workflow: String,
    pub date: NaiveDate,
    pub scheduled_at: Timestamp,
    pub step: StepState,
    pub state: RunState,
    /// The run has run again and succeeded, and is stale all the same.
    #[serde(default)]
    pub stale: bool,
    /// What it waits for, or why it was not restarted.
    pub note: Option<String>,
}

impl CascadeStep {
    pub fn is_done(&self) -> bool {
        match self.step {
            StepState::Source | StepState::Restarted => {
                self.state == RunState::Succeeded && !self.stale
            }
            StepState::Unneeded => true,
            StepState::Pending | StepState::Restarting | StepState::Dropped => false,
        }
    }
}
