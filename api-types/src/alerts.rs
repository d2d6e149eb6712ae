//! Alerts and silences.

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::alert::Event;
use remora_core::id::{QualifiedName, RunId};
use remora_core::text::Text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AlertSummary {
    pub id: i64,
    pub at: Timestamp,
    /// The connection's namespace.
    pub namespace: String,
    /// Null for the cluster's own alerts.
    pub workflow: Option<QualifiedName>,
    pub owner: Option<String>,
    /// The worker that one of the cluster's own alerts is about.
    pub worker: Option<String>,
    pub run: Option<RunId>,
    pub date: Option<NaiveDate>,
    pub task: Option<String>,
    /// Why the task has failed.
    pub reason: Option<String>,
    pub event: Event,
    pub connection: String,
    pub message: Text,
    pub delivery: AlertDelivery,
    pub tries: u32,
    /// The next try, while it is waiting or failing.
    pub due_at: Option<Timestamp>,
    pub sent_at: Option<Timestamp>,
    /// The first alert of the message that this one went in.
    pub sent_with: Option<i64>,
    /// The silence that has withheld it.
    pub silence: Option<i64>,
    /// Why the latest try failed, or whom a mail that was sent has not reached.
    pub error: Option<String>,
}

impl AlertSummary {
    /// When an alert that waits to be folded with others, or for a rate limit, will go.
    pub fn held_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.due_at.filter(|at| self.delivery == AlertDelivery::Waiting && *at > now)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertDelivery {
    /// It is being sent, or is held to be folded with others.
    Waiting,
    /// A try has failed, and another follows.
    Failing,
    Sent,
    GivenUp,
    /// It was given up, and someone has seen that.
    Dismissed,
    Silenced,
    /// A `recovered` that was not sent, since a new failure was told first.
    Overtaken,
}

impl AlertDelivery {
    /// Whether someone should still get the alert.
    pub fn is_unsent(self) -> bool {
        matches!(self, Self::Waiting | Self::Failing | Self::GivenUp)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertIds {
    /// At most 1,000.
    pub ids: Vec<i64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestAlert {
    pub namespace: Option<String>,
    pub connection: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TestedAlert {
    /// Why the message has not arrived. Null if it has.
    pub error: Option<String>,
}

/// An entry in the `alerts` of a `kind: namespace` or of the `kind: cluster`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AlertRoute {
    /// `namespace` or `cluster`.
    pub kind: String,
    pub namespace: String,
    pub connection: String,
    pub events: Vec<Event>,
}

/// It covers one workflow, one worker, the cluster, or else a namespace.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSilence {
    pub namespace: Option<String>,
    pub workflow: Option<String>,
    /// Silence the cluster's own alerts about this worker.
    pub worker: Option<String>,
    /// Silence every namespace, and the cluster's own alerts.
    #[serde(default)]
    pub cluster: bool,
    /// By default now.
    pub starts_at: Option<Timestamp>,
    /// Such as `2h`. At most 30 days.
    pub duration: String,
    pub reason: String,
}

/// With no namespace and no worker, it covers everything.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AlertSilence")]
pub struct Silence {
    pub id: i64,
    pub namespace: Option<String>,
    pub workflow: Option<QualifiedName>,
    pub worker: Option<String>,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
    pub reason: String,
    pub created_by: String,
    /// How many alerts it has kept from being sent.
    pub withheld: u32,
}

impl Silence {
    /// What it covers, in words.
    pub fn scope(&self) -> String {
        match self {
            Self { workflow: Some(workflow), .. } => format!("the workflow {workflow}"),
            Self { worker: Some(worker), .. } => format!("the worker {worker}"),
            Self { namespace: Some(namespace), .. } => format!("the namespace {namespace}"),
            _ => "the whole cluster".to_owned(),
        }
    }
}
