//! Workers and secrets.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::Timestamp;
use remora_core::worker::WorkerState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkerSummary {
    pub name: String,
    pub state: WorkerState,
    /// An operator has drained it.
    pub drained: bool,
    /// An operator has declared it dead, and it has not come back.
    #[serde(default)]
    pub declared_dead: bool,
    /// The attempts that wait for the host of a worker of this name that is gone. `declare-dead`
    /// releases them.
    #[serde(default)]
    pub stranded: u32,
    pub disk_full: bool,
    pub version: String,
    pub slots: u32,
    pub running: u32,
    /// The finished tasks whose artifacts are only on its host so far. They hold no slot.
    #[serde(default)]
    pub uploading: u32,
    pub watching: u32,
    pub labels: BTreeMap<String, String>,
    pub plugins: BTreeSet<String>,
    /// The features that it does not have, such as `memory_limit`, each with the reason. It takes no
    /// task that requires one.
    #[serde(default)]
    pub lacks: BTreeMap<String, String>,
    pub ssh: Option<String>,
    pub heard_at: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeclaredDead {
    /// The latest worker of the name, which may be a new one that is online.
    #[serde(flatten)]
    pub worker: WorkerSummary,
    /// The attempts that were on the host.
    #[serde(default)]
    pub released: usize,
}

impl WorkerSummary {
    pub fn is_gone(&self) -> bool {
        matches!(self.state, WorkerState::Lost | WorkerState::Stopped)
    }

    /// What the worker lacks, with one entry for each reason, as in `cpu_limit, memory_limit: ...`.
    pub fn shortcomings(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (feature, why) in &self.lacks {
            by_reason.entry(why).or_default().push(feature.as_str());
        }
        by_reason.iter().map(|(why, features)| format!("{}: {why}", features.join(", "))).collect()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SignInLink {
    /// On any master. It works once, within an hour.
    pub path: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretSummary {
    pub namespace: String,
    pub name: String,
    pub set_by: String,
    pub set_at: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InNamespace {
    /// By default the token's, or else `default`.
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteSecretQuery {
    /// By default the token's, or else `default`.
    pub namespace: Option<String>,
    /// Delete it even if a workflow, a live run or a connection uses it.
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptDoubts {
    /// Of the doubts that the caller has seen. The request is refused if they have changed since.
    pub fingerprint: String,
}
