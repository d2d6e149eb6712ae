//! Alerts: who subscribes to which events, and when a failed delivery is tried again.

pub mod pace;

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history;
use crate::text::Text;

pub const CONNECTION_TYPES: [&str; 2] = ["webhook", "smtp"];

/// An alert that could not be sent for this long is given up.
pub const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

/// A forgotten silence must end by itself.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AlertEvent")]
pub enum Event {
    Failed,
    Late,
    Recovered,
    TickSkipped,
    WorkerLost,
    UnconfirmedKill,
    HostUnreachable,
    Stale,
    RunningLong,
    DiskFull,
    Test,
}

impl Event {
    /// The event that an entry in a run's history stands for.
    pub fn of(kind: history::Kind) -> Option<Self> {
        match kind {
            history::Kind::Late => Some(Self::Late),
            history::Kind::RunningLong => Some(Self::RunningLong),
            history::Kind::WorkerLost => Some(Self::WorkerLost),
            history::Kind::UnconfirmedKill => Some(Self::UnconfirmedKill),
            _ => None,
        }
    }
}

/// One entry of `alerts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub connection: String,
    pub events: BTreeSet<Event>,
}

/// The `alerts` of a document that is not a workflow.
#[derive(Clone, Debug, PartialEq)]
pub struct Routes {
    pub kind: RoutesKind,
    pub subscriptions: Vec<Subscription>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoutesKind {
    /// The default for a namespace's workflows.
    Namespace,
    /// The cluster's own alerts.
    Cluster,
}

impl RoutesKind {
    /// The document's `kind`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Cluster => "cluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub event: Event,
    /// `None` stands for the namespace's default, which the store looks up as it inserts the alert.
    pub connection: Option<String>,
    pub message: Text,
    /// The task that the alert is about. For `failed`, the store finds it from the run's reason.
    pub task: Option<String>,
    /// Send the alert only if the workflow's previous run failed.
    pub if_last_run_failed: bool,
}

/// An alert for each connection that wants this event. A workflow with no `alerts` gets one
/// for its namespace's default.
pub fn raise(
    subscriptions: Option<&[Subscription]>,
    event: Event,
    message: impl Into<Text>,
) -> Vec<Alert> {
    let message = message.into();
    let alert = |connection| Alert {
        event,
        connection,
        message: message.clone(),
        task: None,
        if_last_run_failed: false,
    };
    let Some(subscriptions) = subscriptions else { return vec![alert(None)] };
    let subscribed = subscriptions.iter().filter(|it| it.events.contains(&event));
    let connections: BTreeSet<_> = subscribed.map(|it| Some(it.connection.clone())).collect();
    connections.into_iter().map(alert).collect()
}

/// How long to wait for the next try, after so many have failed.
pub fn pause_after(tries: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(tries.saturating_sub(1))).min(LONGEST_PAUSE)
}

#[test]
fn an_alert_is_tried_less_and_less_often() {
    assert_eq!([1, 4, 200].map(|tries| pause_after(tries).as_secs()), [1, 8, 600]);
}
