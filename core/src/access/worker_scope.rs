//! The work that a worker's token may be given.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::worker::ANY_VALUE;

/// The work that a worker's token may be given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerScope {
    /// The namespaces whose tasks the worker gets. Empty means all.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// The values that the worker may register for each label, where `*` allows any. Empty means any
    /// label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, BTreeSet<String>>,
}

impl WorkerScope {
    pub fn is_unlimited(&self) -> bool {
        self.namespaces.is_empty() && self.labels.is_empty()
    }

    /// Whether a worker may register these labels.
    pub fn check_labels(&self, labels: &BTreeMap<String, String>) -> Result<(), String> {
        let refused = labels.iter().find(|(name, value)| !self.allows_label(name, value));
        let Some((name, value)) = refused else { return Ok(()) };
        let allowed = self.label_pairs().join(", ");
        Err(format!("its token does not allow the label {name}={value}, only {allowed}"))
    }

    /// Whether this scope includes all the work that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let has_namespaces = self.namespaces.is_empty()
            || (!other.namespaces.is_empty() && other.namespaces.is_subset(&self.namespaces));
        let has_label = |(name, values): (&String, &BTreeSet<String>)| {
            values.iter().all(|value| self.allows_label(name, value))
        };
        let has_labels = self.labels.is_empty()
            || (!other.labels.is_empty() && other.labels.iter().all(has_label));
        has_namespaces && has_labels
    }

    /// The allowed labels, each as `NAME=VALUE`.
    pub fn label_pairs(&self) -> Vec<String> {
        let pairs = self.labels.iter().flat_map(|(name, values)| repeat(name).zip(values));
        pairs.map(|(name, value)| format!("{name}={value}")).collect()
    }

    fn allows_label(&self, name: &str, value: &str) -> bool {
        self.labels.is_empty()
            || self.labels.get(name).is_some_and(|it| it.contains(value) || it.contains(ANY_VALUE))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn scope(json: &Value) -> WorkerScope {
        serde_json::from_value(json.clone()).unwrap()
    }

    #[test]
    fn a_scope_covers_only_those_that_are_no_wider() {
        let ever_wider = [
            json!({"namespaces": ["a"], "labels": {"zone": ["x"]}}),
            json!({"namespaces": ["a"], "labels": {"zone": ["x", "y"]}}),
            json!({"namespaces": ["a"], "labels": {"zone": ["*"]}}),
            json!({"namespaces": ["a"], "labels": {"zone": ["*"], "gpu": ["yes"]}}),
            json!({"namespaces": ["a"]}),
            json!({"namespaces": ["a", "b"]}),
            json!({}),
        ];
        for (width, one) in ever_wider.iter().enumerate() {
            for (other_width, other) in ever_wider.iter().enumerate() {
                assert_eq!(scope(one).covers(&scope(other)), width >= other_width, "{one} {other}");
            }
        }
    }
}
