//! The commands about tokens, grants, people and the audit trail.

use clap::{Args, Subcommand};
use remora_api_types::{AuditKind, GrantKey, RunId};
use remora_core::access::Role;

use super::{Common, List, values};

/// A command that works with no master, as is needed to let the first caller in.
#[derive(Args)]
pub struct OnMasterOrDatabase<Action: Subcommand> {
    #[command(subcommand)]
    pub action: Action,
    /// Connect to the database instead of a master, as is needed for the first token or grant
    #[arg(long, global = true, env = "REMORA_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum TokenAction {
    /// Print a new token. It cannot be shown again
    Create {
        name: String,
        #[arg(long, value_name = "admin|operator|runner|viewer|worker", value_parser = values::word::<Role>)]
        role: Role,
        /// Confine the token to these namespaces
        #[arg(long = "namespace", value_name = "NAMESPACE", value_delimiter = ',')]
        namespaces: Vec<String>,
        /// A label that a worker with this token may have; the value * allows any [default: all labels]
        #[arg(long = "label", value_name = "K=V", value_delimiter = ',', value_parser = values::pair)]
        labels: Vec<(String, String)>,
        /// Such as 12h or 90d [default: never, and with --mine 30d]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
        /// Make a token of your own, which acts in your name and never has more rights than you
        #[arg(long)]
        mine: bool,
    },
    /// List the tokens that have not been revoked, with their last use
    List {
        /// Only your own
        #[arg(long)]
        mine: bool,
    },
    /// Revoke a token
    Revoke {
        name: String,
        /// One of your own
        #[arg(long, conflicts_with = "person")]
        mine: bool,
        /// One of this person's
        #[arg(long, value_name = "NAME")]
        person: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum GrantAction {
    /// Give a person or a group a role, in place of the one that they had there
    Set {
        #[arg(value_name = "admin|operator|runner|viewer", value_parser = values::word::<Role>)]
        role: Role,
        #[command(flatten)]
        grant: WhichGrant,
    },
    /// List grants, and whom each applies to
    List {
        /// Only those that count in this namespace
        #[arg(long)]
        namespace: Option<String>,
    },
    /// Show the roles that a person or a member of a group gets, and the grants that give them
    Test {
        #[arg(long, value_name = "NAME", required_unless_present = "group")]
        person: Option<String>,
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
    },
    /// Take a role away
    Delete(WhichGrant),
}

#[derive(Args)]
pub struct WhichGrant {
    #[arg(long, value_name = "NAME", required_unless_present = "group", conflicts_with = "group")]
    person: Option<String>,
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[arg(long, required_unless_present = "everywhere", conflicts_with = "everywhere")]
    namespace: Option<String>,
    /// In all namespaces, and for the cluster itself
    #[arg(long)]
    everywhere: bool,
}

impl From<WhichGrant> for GrantKey {
    fn from(WhichGrant { person, group, namespace, everywhere }: WhichGrant) -> Self {
        Self { person, group, namespace, everywhere }
    }
}

#[derive(Subcommand)]
pub enum PeopleAction {
    /// Sign a person out, and delete their tokens and the grants to their name
    Remove { name: String },
}

#[derive(Args)]
pub struct Audit {
    #[arg(long)]
    pub workflow: Option<String>,
    #[arg(long)]
    pub run: Option<RunId>,
    /// Only what this person, or this token, has done
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    #[arg(long, value_name = "change|sign_in|refusal", value_parser = values::word::<AuditKind>)]
    pub kind: Option<AuditKind>,
    #[command(flatten)]
    pub list: List,
}
