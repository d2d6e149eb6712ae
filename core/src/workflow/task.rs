//! A task, once read and checked. It is part of a workflow's stored form.

use std::collections::BTreeMap;
use std::time::Duration;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::shape::Shape;
use super::{Control, Flow, SmallMap};
use crate::artifact::Source;

/// A task, with the workflow's `defaults` merged in.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// No name is here twice.
    pub needs: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub flow: Flow,
    /// The plugin, or the key of its `control`.
    pub uses: String,
    /// Set for a task that needs no worker.
    pub control: Option<Box<Control>>,
    /// `with.connection`, which is no longer in `inputs`.
    pub connection: Option<String>,
    /// `env` and `with`, with their templates unfilled; see [`Task::fill`].
    pub inputs: Inputs,
    /// The tasks whose outputs the templates read. All are upstream of this one.
    pub reads: Vec<String>,
    /// The outputs without which it does not succeed, sorted. Only these are taken from an application.
    pub outputs: Vec<String>,
    /// The files and folders that it publishes, relative to its working directory.
    pub artifacts: Vec<String>,
    /// The needs whose artifacts it gets.
    pub artifact_sources: Vec<Source>,
    /// The name of the secret for each variable.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, String>,
    /// The connections whose settings become environment variables, by the prefix of those.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub connections: BTreeMap<String, String>,
    /// The labels that a worker must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub worker: BTreeMap<String, String>,
    pub run_as: Option<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub limits: super::TaskLimits,
    pub pool: Option<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub priority: i16,
    pub retries: u32,
    pub retry_delay: Duration,
    pub retry_backoff: Option<Backoff>,
    pub timeout: Option<Duration>,
    /// The time from the task's first start until it is reported as running long.
    pub alert_after: Option<Duration>,
    /// Makes the task a sensor, with this pause between its tries.
    pub poll_every: Option<Duration>,
    pub kill_grace: Duration,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub background_work: BackgroundWork,
    pub on_worker_loss: OnWorkerLoss,
    pub if_unreachable: IfUnreachable,
    pub max_worker_losses: u32,
    /// If set, the task's own process takes a savepoint when it gets this signal.
    pub savepoint_signal: Option<SavepointSignal>,
    #[serde(default = "default_savepoint_timeout")]
    pub savepoint_timeout: Duration,
    /// Where the templates are. Listed when the file is read, because only the plugin's schema tells a
    /// template from a script.
    pub(super) templates: Vec<Place>,
}

impl Task {
    /// The retry delay after so many failures, counting from 1.
    pub fn delay_after(&self, failures: u32) -> Duration {
        let Some(Backoff { factor, limit }) = self.retry_backoff else { return self.retry_delay };
        let seconds = self.retry_delay.as_secs_f64() * factor.powf(f64::from(failures) - 1.0);
        Duration::try_from_secs_f64(seconds).map_or(limit, |delay| delay.min(limit))
    }

    /// The variable that tells the task and its plugin which outputs it declares, if any.
    pub fn output_names_variable(&self) -> Option<(String, String)> {
        let variable = || ("REMORA_OUTPUT_NAMES".to_owned(), self.outputs.join(","));
        (!self.outputs.is_empty()).then(variable)
    }

    /// The variable that tells the task's plugin which variables are its `env` and `secrets`, if any.
    pub fn env_names_variable(&self) -> Option<(String, String)> {
        let names: Vec<_> = self.inputs.env.keys().chain(self.secrets.keys()).cloned().collect();
        (!names.is_empty()).then(|| ("REMORA_ENV_NAMES".to_owned(), names.join(",")))
    }

    /// Whether `new` could start from a savepoint that this task took.
    pub fn can_hand_savepoint_to(&self, new: &Self) -> bool {
        self.uses == new.uses && self.savepoint_signal.is_some() == new.savepoint_signal.is_some()
    }
}

/// Each retry waits `factor` times as long as the last, up to `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub factor: f64,
    pub limit: Duration,
}

pub(super) fn default_savepoint_timeout() -> Duration {
    Duration::from_secs(10 * 60)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SavepointSignal {
    Usr1,
    Usr2,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inputs {
    #[serde(skip_serializing_if = "SmallMap::is_empty")]
    pub env: SmallMap<String>,
    #[serde(skip_serializing_if = "SmallMap::is_empty")]
    pub with: SmallMap<serde_json::Value>,
}

/// Where in a task's inputs a template stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    /// The variable with this name.
    #[display("env.{_0}")]
    Env(String),
    /// `path` is the keys and list positions that lead to it.
    #[display("with.{}", path.join("."))]
    With { path: Vec<String>, shape: Shape },
}

/// What it means if a task exits with code 0, and work in its session has to be killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackgroundWork {
    #[default]
    Fail,
    /// Kill the background work, and count the task as succeeded.
    Kill,
}

/// What becomes of a task with no application ID when its worker is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnWorkerLoss {
    #[default]
    Restart,
    Reattach,
    Fail,
}

/// What becomes of a task that cannot be fenced, because its host does not answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IfUnreachable {
    Restart,
    #[default]
    Wait,
    Fail,
}
