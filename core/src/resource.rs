//! Resources: what a namespace holds beside its workflows, and what those refer to by name.

use std::collections::BTreeSet;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::RunId;
use crate::text;
use crate::text::Text;
use crate::workflow::Workflow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
pub enum ResourceKind {
    #[display("connection")]
    Connection,
    #[display("variable")]
    Variable,
    #[display("secret")]
    Secret,
    #[display("pool")]
    Pool,
    #[display("calendar")]
    Calendar,
}

impl ResourceKind {
    pub const ALL: [Self; 5] =
        [Self::Connection, Self::Variable, Self::Secret, Self::Pool, Self::Calendar];

    /// Whether one that is in use may be deleted on request. A secret that has leaked must be.
    pub fn can_force_deletion(self) -> bool {
        matches!(self, Self::Variable | Self::Secret)
    }

    /// Whether a live run reads it as it goes. A run has its own copy of the others.
    pub fn is_read_by_live_runs(self) -> bool {
        matches!(self, Self::Connection | Self::Secret | Self::Pool)
    }
}

/// Something that needs a resource of its own namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ResourceUser {
    Connection {
        name: String,
    },
    /// The current version of a workflow that is not archived, and so its live runs too.
    Workflow {
        name: String,
    },
    /// The live runs of the workflow `name` that are on one earlier version.
    Runs {
        name: String,
        first: RunId,
        count: u32,
    },
    /// The default alerts of the namespace, or those of the cluster.
    Alerts {
        name: String,
    },
}

impl ResourceUser {
    pub fn text(&self) -> Text {
        match self {
            Self::Connection { name } => format!("the connection {name}").into(),
            Self::Workflow { name } => format!("the workflow {name}").into(),
            Self::Runs { name, first, count: 1 } => text!(text::run(*first), format!(" of {name}")),
            Self::Runs { name, first, count } => {
                text!(text::run(*first), format!(" and {} more of {name}", count - 1))
            }
            Self::Alerts { name } => format!("the alerts of the {name}").into(),
        }
    }
}

/// Why a resource that has these users is not deleted.
pub fn in_use(kind: ResourceKind, name: &str, users: &[ResourceUser]) -> String {
    let users = text::some_of(users.iter().map(ResourceUser::text));
    let way_out = match kind.can_force_deletion() {
        true => "use --force to delete it all the same",
        false => "change those first, and let their runs end",
    };
    format!("the {kind} {name} is used by {users}; {way_out}")
}

impl Workflow {
    /// The resources that it names itself, each as `KIND/NAME`.
    pub fn resources(&self) -> BTreeSet<String> {
        use ResourceKind::*;
        let of_tasks = self.tasks().flat_map(|(_, task)| {
            let connections = task.connection_names().into_iter().map(|name| (Connection, name));
            let secrets = task.secrets.values().map(|name| (Secret, name.as_str()));
            connections.chain(secrets).chain(task.pool.as_deref().map(|name| (Pool, name)))
        });
        let named = of_tasks
            .chain(self.alerts.iter().flatten().map(|it| (Connection, it.connection.as_str())))
            .chain(self.webhook.iter().map(|it| (Secret, it.secret.as_str())))
            .chain(self.vars.names.iter().map(|name| (Variable, name.as_str())))
            .chain(self.calendar.iter().map(|it| (Calendar, it.name.as_str())));
        named.map(|(kind, name)| format!("{kind}/{name}")).collect()
    }
}
