//! A run's history: the entries that tell people what has happened to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::text::Text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub task: Option<String>,
    pub kind: Kind,
    pub message: Text,
    /// The name of the token whose command caused the entry.
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "HistoryKind")]
pub enum Kind {
    Submitted,
    WorkerLost,
    HandedOver,
    Adopted,
    Reattached,
    HostUnreachable,
    Fenced,
    UnconfirmedKill,
    Swept,
    ArtifactsLost,
    Restarted,
    Redeemed,
    Recovered,
    Retrying,
    Failed,
    CancelRequested,
    RestartRequested,
    Reset,
    Paused,
    SavepointRequested,
    SavepointTaken,
    SavepointFailed,
    Suspended,
    Restored,
    Resumed,
    RetryRequested,
    Amended,
    VariableChanged,
    Marked,
    Approved,
    Rejected,
    SubWorkflow,
    TimedOut,
    Late,
    RunningLong,
    Yielded,
    Refused,
}
