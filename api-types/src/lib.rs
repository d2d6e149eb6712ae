//! The HTTP API as the server and the command line share it: its [`operations`], and their JSON.
//!
//! These types are the documented contract. What is stored has types of its own in `remora-core`,
//! so either can change without the other.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod access;
mod alerts;
mod artifacts;
mod bulk;
mod calendars;
mod cluster;
mod commands;
mod handover;
mod lineage;
pub mod login;
mod map;
pub mod operations;
mod resources;
mod runs;
mod variables;
mod workflows;

pub use access::*;
pub use alerts::*;
pub use artifacts::*;
pub use bulk::*;
pub use calendars::*;
pub use cluster::*;
pub use commands::*;
pub use handover::*;
pub use lineage::*;
pub use map::*;
pub use remora_core::access::TokenRequest;
pub use remora_core::dispatch::PoolLoad;
pub use remora_core::doctor::Checkup;
pub use remora_core::id::{BackfillId, RunId};
pub use remora_core::recovery::Recovery;
use remora_core::run::RunState;
pub use remora_core::staleness::cascade::CascadeId;
use remora_core::text::Text;
use remora_core::workflow::Problem;
pub use remora_core::workflow::{Parameter, PluginSchemas, Render, Rendered};
pub use remora_core::zone::ZoneFiles;
pub use resources::*;
pub use runs::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use variables::*;
pub use workflows::*;

pub const BODY_LIMIT_BYTES: usize = 2 << 20;
pub const APPLY_LIMIT_BYTES: usize = 64 << 20;
pub const FILE_LIMIT_BYTES: u64 = 1 << 30;
pub const FILES_PER_WORKFLOW: usize = 10_000;
/// A dry run shows the changed lines of this many files, each of up to this size.
pub const DIFFED_FILES_LIMIT: usize = 100;
pub const DIFFED_LIMIT_BYTES: usize = 256 << 10;
pub const PAGE_LIMIT: u32 = 1000;
pub const DEFAULT_PAGE_SIZE: u32 = 50;
pub const MAX_ACTIVE_LIMIT: u32 = 1000;
pub const IDEMPOTENCY_KEY_HEADER: &str = "Idempotency-Key";
/// On a command to a run: the generation that its caller saw.
pub const GENERATION_HEADER: &str = "Remora-Generation";

/// The body of every reply that is not a success.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: Text,
    /// From `apply`: what is wrong with each source, in the order sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Vec<Problem>>,
    /// From `apply`: the digests to upload before applying again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_files: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page, or null after the last.
    pub next_cursor: Option<String>,
}

/// The queries of lists. `serde(flatten)` would not do: it cannot read a number from a query.
macro_rules! paged {
    ($(pub struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            /// The `next_cursor` of the page before.
            pub cursor: Option<String>,
            /// By default 50.
            #[schemars(range(min = 1, max = PAGE_LIMIT))]
            pub limit: Option<u32>,
        }
    )*};
}

paged! {
    pub struct PageQuery {}

    pub struct WorkflowQuery {
        pub namespace: Option<String>,
        /// Part of the name or of the description, in any case.
        pub search: Option<String>,
        /// Tags, separated by commas. The workflow must have them all.
        pub tag: Option<String>,
        pub owner: Option<String>,
        /// List the archived ones too.
        pub archived: bool,
    }

    pub struct AlertQuery {
        pub namespace: Option<String>,
        pub workflow: Option<String>,
        pub event: Option<remora_core::alert::Event>,
        pub delivery: Option<AlertDelivery>,
        /// Only those that are waiting, failing or given up.
        pub unsent: bool,
        /// Only the alerts of one message, by the ID of its first.
        pub sent_with: Option<i64>,
    }

    pub struct AuditQuery {
        pub workflow: Option<String>,
        pub run: Option<RunId>,
        /// A person's name, or a token's.
        pub by: Option<String>,
        pub kind: Option<AuditKind>,
    }

    pub struct GrantQuery {
        pub namespace: Option<String>,
    }

    pub struct VariableQuery {
        pub namespace: Option<String>,
    }

    pub struct ResourceQuery {
        pub namespace: Option<String>,
    }

    pub struct SecretQuery {
        pub namespace: Option<String>,
    }
}

/// One set of filters serves both the list of runs and the commands to all that match.
macro_rules! run_filters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        paged! {
            pub struct RunQuery {
                $($(#[$doc])* pub $name: Option<$type>,)*
                /// Only runs with a lower ID.
                pub before: Option<RunId>,
            }
        }

        #[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct RunFilter {
            $($(#[$doc])* pub $name: Option<$type>,)*
        }

        impl From<RunQuery> for RunFilter {
            fn from(query: RunQuery) -> Self {
                Self { $($name: query.$name,)* }
            }
        }

        impl From<RunFilter> for RunQuery {
            fn from(filter: RunFilter) -> Self {
                Self { $($name: filter.$name,)* ..Self::default() }
            }
        }
    };
}

run_filters! {
    namespace: String,
    /// As `NAMESPACE/NAME`, or its name alone in `namespace`, by default in `default`.
    workflow: String,
    backfill: BackfillId,
    state: RunState,
    /// Tags, separated by commas. The run's workflow must have them all.
    tag: String,
    /// The owner of the run's workflow, in any case.
    owner: String,
    /// Only runs that had not ended by then: an age such as `12h`, a date or a time, by default in UTC.
    since: String,
    /// Only runs that had begun by then.
    until: String,
    /// The date that a run stands for, or a range such as `2027-01-01..2027-01-31`.
    date: String,
}

/// A page of a log is raw bytes, with a [`LogPosition`] as JSON in this header.
pub const LOG_POSITION_HEADER: &str = "remora-log-position";
