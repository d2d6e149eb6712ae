//! Workers, and when one counts as lost.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attempt::{Capabilities, Features};
use crate::dispatch::Requirements;
pub use crate::feature::Feature;
use crate::id::{Incarnation, WorkerId};

/// The incarnation that holds a process or watches an application.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub worker: WorkerId,
    pub name: String,
    pub incarnation: Incarnation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    Online,
    Draining,
    Lost,
    Stopped,
}

/// A worker's label with this value matches whatever value a task asks for.
pub const ANY_VALUE: &str = "*";

/// What a worker can run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub slots: u32,
    pub labels: BTreeMap<String, String>,
    /// The namespaces that the worker's token serves. Empty means all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    pub plugins: BTreeSet<String>,
    /// The users that a task's `run_as` may name.
    pub users: BTreeSet<String>,
    /// The plugins whose capabilities are the same for every task.
    pub fixed_capabilities: BTreeMap<String, Capabilities>,
    /// The plugins that would be among those, if each task did not have to declare whether it is
    /// unrepeatable. A sensor's try never is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capabilities_of_tries: BTreeMap<String, Capabilities>,
    /// The features of each plugin that has any.
    pub features: BTreeMap<String, Features>,
    /// The features of the worker itself.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub supports: BTreeSet<Feature>,
    /// The features that the worker does not support, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lacks: BTreeMap<Feature, String>,
}

impl Offer {
    pub fn serves(&self, requirements: &Requirements) -> bool {
        requirements.features.is_subset(&self.supports)
            && self.serves_but_for_features(requirements)
    }

    /// The feature that keeps this worker from a task that it could otherwise run, and why.
    pub fn missing_feature(&self, requirements: &Requirements) -> Option<(Feature, &str)> {
        let feature = *requirements.features.difference(&self.supports).next()?;
        self.serves_but_for_features(requirements).then(|| (feature, self.why_not(feature)))
    }

    /// Why the worker lacks a feature that it does not support.
    pub fn why_not(&self, feature: Feature) -> &str {
        self.lacks.get(&feature).map_or(Feature::TOO_OLD, String::as_str)
    }

    fn serves_but_for_features(&self, requirements: &Requirements) -> bool {
        self.plugins.contains(&requirements.plugin)
            && self.serves_namespace(&requirements.namespace)
            && requirements.run_as.iter().all(|user| self.users.contains(user))
            && requirements.labels.iter().all(|(name, value)| {
                self.labels.get(name).is_some_and(|own| own == value || own == ANY_VALUE)
            })
    }

    pub fn serves_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }
}

/// Why an incarnation no longer holds its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    #[display("was lost: its lease ran out")]
    LeaseExpired,
    #[display("was lost: an SSH probe found its process gone")]
    ProcessGone,
    #[display("was lost: it has been restarted")]
    Restarted,
    #[display("was declared dead")]
    DeclaredDead,
    #[display("shut down")]
    ShutDown,
    /// The worker left its processes running on purpose, for its next incarnation.
    #[display("detached from its tasks and shut down")]
    Detached,
}

/// What an SSH probe of a silent worker showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Alive,
    Gone,
    NoAnswer,
}

/// How long a worker has been silent, counting only time in which some master was listening.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Silence {
    pub silent_ms: u64,
    pub lease_ms: u64,
    /// A probe has found the worker alive during this silence.
    pub seen_alive: bool,
}

impl Silence {
    /// Whether the worker is lost. One that is alive but silent gets a second lease, and no more.
    pub fn verdict(self, probe: Probe) -> Option<Departure> {
        let leases = if self.seen_alive || probe == Probe::Alive { 2 } else { 1 };
        match probe {
            Probe::Gone => Some(Departure::ProcessGone),
            _ => (self.silent_ms >= leases * self.lease_ms).then_some(Departure::LeaseExpired),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn silence(silent_ms: u64, seen_alive: bool) -> Silence {
        Silence { silent_ms, lease_ms: 15_000, seen_alive }
    }

    #[test]
    fn evidence_ends_a_lease_early() {
        assert_eq!(silence(10, false).verdict(Probe::Gone), Some(Departure::ProcessGone));
        assert_eq!(silence(14_999, false).verdict(Probe::NoAnswer), None);
        assert_eq!(silence(15_000, false).verdict(Probe::NoAnswer), Some(Departure::LeaseExpired));
    }

    #[test]
    fn a_silent_worker_that_is_alive_gets_one_more_lease() {
        assert_eq!(silence(15_000, false).verdict(Probe::Alive), None);
        assert_eq!(silence(29_999, true).verdict(Probe::NoAnswer), None);
        assert_eq!(silence(30_000, true).verdict(Probe::Alive), Some(Departure::LeaseExpired));
    }
}
