//! Roles, and which of them someone has where.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word;

/// From `viewer` on, each role may do all that the one before it may.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Worker,
    Viewer,
    Runner,
    Operator,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// See workflows, runs, logs and workers.
    Read,
    /// Start, stop and repair runs of the workflows that others have applied.
    Run,
    /// Apply workflows and set what they use, which amounts to running any command.
    Operate,
    /// Give people and groups a role.
    Grant,
    /// See the metrics, which count every namespace.
    Monitor,
    /// Manage tokens, people and workers, which belong to no namespace.
    Administer,
    /// Register as a worker.
    Work,
}

impl Permission {
    pub fn least_role(self) -> Role {
        match self {
            Self::Work => Role::Worker,
            Self::Read | Self::Monitor => Role::Viewer,
            Self::Run => Role::Runner,
            Self::Operate => Role::Operator,
            Self::Grant | Self::Administer => Role::Admin,
        }
    }
}

impl Role {
    /// The roles that a person or a group can have.
    pub const OF_PEOPLE: [Self; 4] = [Self::Viewer, Self::Runner, Self::Operator, Self::Admin];

    pub fn for_people(self) -> Result<Self, String> {
        let refusal = || "the role worker is for workers' tokens, and not for people".to_owned();
        Self::OF_PEOPLE.contains(&self).then_some(self).ok_or_else(refusal)
    }

    pub fn allows(self, permission: Permission) -> bool {
        match permission.least_role() {
            Self::Worker => self == Self::Worker,
            least => self >= least,
        }
    }
}

/// Someone's roles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Rights {
    /// The role in every namespace, and for the cluster itself.
    pub everywhere: Option<Role>,
    /// The roles that are higher than that, by namespace.
    pub namespaces: BTreeMap<String, Role>,
}

impl Rights {
    /// One role in these namespaces, or everywhere.
    pub fn with_role(role: Role, namespaces: Option<&BTreeSet<String>>) -> Self {
        match namespaces {
            None => Self::from_iter([(None, role)]),
            Some(names) => names.iter().map(|name| (Some(name.clone()), role)).collect(),
        }
    }

    pub fn role_in(&self, namespace: &str) -> Option<Role> {
        self.namespaces.get(namespace).copied().or(self.everywhere)
    }

    /// The highest role in any place.
    pub fn highest(&self) -> Option<Role> {
        self.namespaces.values().max().copied().max(self.everywhere)
    }

    pub fn allows_everywhere(&self, permission: Permission) -> bool {
        self.everywhere.is_some_and(|role| role.allows(permission))
    }

    /// In each place, the lower of the two roles.
    pub fn limited_to(&self, limit: &Self) -> Self {
        let named = self.namespaces.keys().chain(limit.namespaces.keys());
        let local = named.map(|it| (Some(it.clone()), self.role_in(it).min(limit.role_in(it))));
        let all = local.chain([(None, self.everywhere.min(limit.everywhere))]);
        all.filter_map(|(namespace, role)| Some((namespace, role?))).collect()
    }

    /// Whether these rights include all of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        other.limited_to(self) == *other
    }
}

/// Where several grants apply, the highest role counts. A grant without a namespace is for all.
impl FromIterator<(Option<String>, Role)> for Rights {
    fn from_iter<I: IntoIterator<Item = (Option<String>, Role)>>(grants: I) -> Self {
        let (mut everywhere, mut namespaces) = (None, BTreeMap::new());
        for (namespace, role) in grants {
            let held = match namespace {
                Some(namespace) => namespaces.entry(namespace).or_insert(role),
                None => everywhere.get_or_insert(role),
            };
            *held = role.max(*held);
        }
        namespaces.retain(|_, role| Some(*role) > everywhere);
        Self { everywhere, namespaces }
    }
}

/// As in `viewer everywhere, operator in sales`.
impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let everywhere = self.everywhere.iter().map(|role| format!("{} everywhere", word(role)));
        let local = self.namespaces.iter().map(|(name, role)| format!("{} in {name}", word(role)));
        let all = Vec::from_iter(everywhere.chain(local));
        if all.is_empty() { f.write_str("no role") } else { f.write_str(&all.join(", ")) }
    }
}
