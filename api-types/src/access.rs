//! Tokens, people, grants and the audit trail.

use std::collections::BTreeSet;

use remora_core::Timestamp;
use remora_core::access::{Grantee, GranteeKind, Rights, Role, WorkerScope};
use remora_core::id::{QualifiedName, RunId};
use remora_core::text::Text;
use remora_core::workflow::check_name;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: String,
    /// Whose token it is. It never has more rights than they do.
    pub person: Option<String>,
    pub role: Role,
    /// The namespace that it is confined to, if that is one.
    pub namespace: Option<String>,
    /// The namespaces that it is confined to, if those are several.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// For the role `worker`.
    #[serde(default, skip_serializing_if = "WorkerScope::is_unlimited")]
    pub serves: WorkerScope,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    #[serde(default)]
    pub is_expired: bool,
    /// To within a minute.
    pub last_used_at: Option<Timestamp>,
}

impl Token {
    /// The namespaces that it is confined to, whatever its role.
    pub fn named_namespaces(&self) -> Vec<&str> {
        let named = self.namespace.iter().chain(&self.namespaces).chain(&self.serves.namespaces);
        named.map(String::as_str).collect()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub token: String,
    /// One for each of its namespaces that has nothing in it yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfPerson {
    /// Whose token it is, if it is a person's.
    pub person: Option<String>,
}

/// The caller.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Me {
    pub person: Option<String>,
    pub groups: Vec<String>,
    /// The name of the token that the request came with.
    pub token: Option<String>,
    pub roles: Rights,
}

/// Someone who has signed in through a provider.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PersonSummary {
    pub name: String,
    pub provider: String,
    pub groups: Vec<String>,
    /// When the provider last vouched for them.
    pub confirmed_at: Timestamp,
    /// It no longer does, so their tokens are refused until they sign in again.
    pub is_lapsed: bool,
    /// How many of their tokens have neither expired nor been revoked.
    pub tokens: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub kind: GranteeKind,
    pub name: String,
    /// Null for the whole cluster.
    pub namespace: Option<String>,
    pub role: Role,
    pub set_by: String,
    pub set_at: Timestamp,
    /// The first 20 people who have signed in and whom it applies to.
    pub people: Vec<String>,
    pub people_count: u32,
}

impl Grant {
    /// How many people it applies to beyond those in `people`.
    pub fn unnamed_people(&self) -> usize {
        self.people_count as usize - self.people.len()
    }
}

/// Names a grant: by `person` or `group`, and by `namespace` or `everywhere`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GrantKey {
    pub person: Option<String>,
    pub group: Option<String>,
    pub namespace: Option<String>,
    /// For all namespaces, and for the cluster itself.
    pub everywhere: bool,
}

impl GrantKey {
    /// Its holder, and its namespace unless it is for everywhere. That must be asked for, so that a
    /// forgotten namespace does not give a role in all of them.
    pub fn checked(&self) -> Result<(Grantee, Option<&str>), String> {
        let to = Grantee::one_of(self.person.as_deref(), self.group.as_deref())?;
        match (self.namespace.as_deref(), self.everywhere) {
            (Some(name), false) => check_name(name).map(|()| (to, Some(name))),
            (None, true) => Ok((to, None)),
            _ => Err("give either a namespace or `everywhere`".to_owned()),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantRole {
    pub role: Role,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Granted {
    /// The role that it has replaced.
    pub previous: Option<Role>,
    /// About names that may be mistyped.
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GrantTest {
    /// Their groups are those of their last sign-in.
    pub person: Option<String>,
    /// As if they were in this group too.
    pub group: Option<String>,
}

impl GrantTest {
    pub fn check(&self) -> Result<(), String> {
        let person = self.person.iter().map(|name| Grantee::new(GranteeKind::Person, name));
        let group = self.group.iter().map(|name| Grantee::new(GranteeKind::Group, name));
        let named: Vec<_> = person.chain(group).collect::<Result<_, _>>()?;
        if named.is_empty() { Err("give `person`, `group` or both".to_owned()) } else { Ok(()) }
    }
}

/// What someone would get, in the namespaces that the caller administers.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TestedGrants {
    pub roles: Rights,
    /// The grants that apply.
    pub grants: Vec<Grant>,
    /// What the answer cannot take into account.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditKind {
    #[default]
    Change,
    SignIn,
    Refusal,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Timestamp,
    #[serde(default)]
    pub kind: AuditKind,
    /// The person's name, or else the token's.
    pub by: String,
    /// Null for what concerns the cluster, such as tokens, workers, sign-ins and refusals.
    pub namespace: Option<String>,
    pub workflow: Option<QualifiedName>,
    pub run: Option<RunId>,
    pub task: Option<String>,
    pub message: Text,
}
