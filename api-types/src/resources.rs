//! Connections, variables, secrets, pools and calendars, one at a time.

use chrono::NaiveDate;
use remora_core::Timestamp;
pub use remora_core::doctor::Finding;
use remora_core::id::{RunId, WorkflowName};
pub use remora_core::resource::{ResourceKind, ResourceUser};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A list names this many of each resource's users.
pub const USERS_LISTED: usize = 5;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Resource {
    pub kind: ResourceKind,
    pub namespace: String,
    pub name: String,
    /// Differs after each change. A change or a deletion that names it is refused after another.
    pub revision: String,
    /// Null, like `set_at`, if an earlier release has stored it.
    pub set_by: Option<String>,
    pub set_at: Option<Timestamp>,
    /// An apply has defined it, so the next apply of that file undoes a change by hand.
    pub is_from_file: bool,
    /// Of a connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#type: Option<String>,
    /// Of a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Of a pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<u32>,
    /// In a list, only the first five.
    #[serde(default)]
    pub used_by: Vec<ResourceUser>,
    #[serde(default)]
    pub user_count: usize,
}

impl Resource {
    /// It is written like a workflow's.
    pub fn full_name(&self) -> WorkflowName {
        WorkflowName { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ResourceDetail {
    #[serde(flatten)]
    pub resource: Resource,
    /// The document of a connection, a pool or a calendar, or the value of a variable. It is null for
    /// a secret, and for a connection unless the caller may change it.
    pub text: Option<String>,
    /// The tasks that hold a pool's slots, longest first.
    pub holders: Vec<SlotHolder>,
}

/// A task that holds a slot of a pool or of a worker.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SlotHolder {
    pub workflow: String,
    pub run: RunId,
    pub task: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceChange {
    /// The document of a connection, a pool or a calendar, or the value of a variable or a secret.
    pub text: String,
    /// The revision that it replaces. With none, the resource must not exist yet.
    pub revision: Option<String>,
    /// With no `revision`, replace whatever is there.
    #[serde(default)]
    pub overwrite: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeleteResourceQuery {
    /// By default the token's, or else `default`.
    pub namespace: Option<String>,
    /// Refuse if it has been changed since this revision.
    pub revision: Option<String>,
    /// Delete a variable or a secret even if it is in use.
    pub force: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceTest {
    /// The only worker that is to try a connection.
    pub worker: Option<String>,
    /// A date of which a calendar is to say whether it is worked.
    pub date: Option<NaiveDate>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tested {
    pub findings: Vec<Finding>,
}
