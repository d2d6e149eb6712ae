//! What a worker must be able to do for a task, beyond having its plugin.
//!
//! A worker ignores the parts of its orders that it does not know. So a task that uses such a part
//! requires a feature, and goes only to a worker that has declared it.

use std::collections::BTreeSet;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::workflow::Task;

/// Its serde name is sent by workers, and stored. It is displayed after "support for".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    #[display("`requirements`")]
    PythonRequirements,
    #[display("`file`, `load` and `export`")]
    SqlFiles,
    #[display("memory limits")]
    MemoryLimit,
    #[display("CPU limits")]
    CpuLimit,
    #[display("artifacts")]
    Artifacts,
    #[display("declared outputs")]
    DeclaredOutputs,
    #[display("`poll_every`")]
    Sensors,
    #[display("`save`")]
    HttpSave,
    #[display("`env` and `secrets` on an engine")]
    EngineVariables,
}

impl Feature {
    /// Why a worker lacks a feature that it does not mention.
    pub const TOO_OLD: &str = "it runs an older Remora, so upgrade it";

    /// A worker of this release declares all of these, except those that its host does not allow.
    pub const ALL: &[Self] = &[
        Self::PythonRequirements,
        Self::SqlFiles,
        Self::MemoryLimit,
        Self::CpuLimit,
        Self::DeclaredOutputs,
        Self::Artifacts,
        Self::Sensors,
        Self::HttpSave,
        Self::EngineVariables,
    ];

    fn is_required_by(self, task: &Task) -> bool {
        match self {
            Self::PythonRequirements => has_setting(task, "python", &["requirements"]),
            Self::SqlFiles => has_setting(task, "sql", &["file", "load", "export"]),
            Self::Artifacts => !task.artifacts.is_empty() || !task.artifact_sources.is_empty(),
            // Its engine enforces them.
            Self::MemoryLimit | Self::CpuLimit if task.uses == "container" => false,
            Self::MemoryLimit => task.limits.memory_bytes.is_some(),
            Self::CpuLimit => task.limits.cpu_millis.is_some(),
            Self::DeclaredOutputs => !task.outputs.is_empty(),
            Self::Sensors => task.poll_every.is_some(),
            Self::HttpSave => task.uses == "http" && task.inputs.with.contains_key("save"),
            Self::EngineVariables => {
                matches!(&*task.uses, "spark" | "mapreduce" | "flink" | "kubernetes")
                    && !(task.inputs.env.is_empty() && task.secrets.is_empty())
            }
        }
    }

    pub fn required_by(task: &Task) -> BTreeSet<Self> {
        Self::ALL.iter().copied().filter(|feature| feature.is_required_by(task)).collect()
    }

    /// `None` for a feature of a later release, which no task here can require.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|feature| crate::word(feature) == name)
    }
}

/// Whether a task gives a built-in plugin one of these settings.
fn has_setting(task: &Task, plugin: &str, keys: &[&str]) -> bool {
    task.uses == plugin && keys.iter().any(|key| task.inputs.with.contains_key(key))
}
