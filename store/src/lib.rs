//! All of Remora's SQL. Long statements are in `sql/`, and the schema in `migrations/`.
//!
//! Rows cross the boundary as JSON, so the serde form of `core`'s types is the only mapping.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

#[macro_use]
mod sql;

mod admission;
mod alerts;
mod apply;
mod artifacts;
mod audit;
mod backfills;
mod batch;
mod calendars;
mod calls;
mod cascade_plan;
mod cascade_steps;
mod cascades;
mod caseless;
mod checkup;
mod commit_failures;
mod connect;
mod connection_tests;
mod dispatch;
mod editing;
mod ended_logs;
mod error;
mod exports;
mod fencing;
mod files;
mod first_orders;
mod former_names;
mod grants;
mod grid;
mod hints;
mod hosts;
mod lineage;
mod live_runs;
mod locked_run;
mod logs;
mod map;
mod objects;
mod orders;
mod overview;
mod password_tries;
mod patrol;
mod people;
mod pipeline;
mod plugins;
mod primary;
mod provider_sessions;
mod receipts;
mod relatives;
mod requests;
mod resource_users;
mod resources;
mod retention;
mod rows;
mod run_lists;
mod runs;
mod secrets;
mod sharing;
mod sign_ins;
mod sizes;
mod staleness;
mod stranded;
pub mod subjects;
mod tick_history;
mod ticks;
mod timeline;
mod tokens;
mod upstream;
mod variables;
mod versions;
mod webhooks;
mod workers;
mod workflows;
mod write;
mod writer;
mod zones;

use std::sync::Arc;

pub use alerts::{AlertChannel, AlertFilter, FailedTry, SilenceToAdd, Turn, WaitingAlert};
pub use apply::{Apply, Draft};
pub use artifacts::UploadProgress;
pub use audit::AuditFilter;
pub use backfills::NewBackfill;
pub use batch::Batch;
pub use cascades::CascadeRequest;
pub use checkup::StoredConnection;
pub use connection_tests::WorkerTest;
pub use dispatch::Fetch;
pub use editing::{Edit, Origin, Provenance};
pub use error::{Error, Result};
pub use exports::{EXPORTS_LIMIT, Export, ExportBatch, ExportProgress, Sink};
pub use fencing::{FenceTarget, FenceTurn};
pub use grid::Cell;
pub use hints::{Hint, Hints};
pub use live_runs::{LiveRun, LiveWork, WaitBelow};
pub use objects::ObjectStorage;
pub use orders::{ATTEMPTS_PER_READ, AttemptSnapshot, TaskSettings};
pub use overview::{Failing, Gauges, Overview, ScheduleWithoutRun, UnconfirmedKill, Wait};
pub use patrol::Patrol;
pub use provider_sessions::{ClaimedSession, NewSession, SessionOf};
pub use receipts::{Receipt, Ticket, Withheld};
pub use requests::{Claim, CommandRecord};
pub use resources::{Definition, Expected, ResourceId};
pub use retention::Retention;
pub use run_lists::{MatchingRun, Purpose, RunCriteria};
pub use runs::{NewRun, RunDetail};
pub use secrets::SealedSecret;
pub use sign_ins::{EndedSignIn, SIGN_IN_LIFETIME};
#[cfg(debug_assertions)]
pub use sql::StatementSource;
pub use stranded::StrandedAttempt;
pub use ticks::FiredTicks;
pub use timeline::{CheckIn, ObservedCommits, SeenAttempt, SeenBeat, Timeline};
pub use tokens::{NoSuchToken, TokenExists};
pub use versions::Version;
pub use workers::{Conflict, Registration, Sender, Ssh, StoredWorker};
pub use workflows::WorkflowFilter;
pub use writer::Writer;

/// A pool of connections to one database. Clones share it. Queries are grouped into [`subjects`],
/// and changes to runs go through a [`Writer`].
#[derive(Clone)]
pub struct Store {
    primary: Arc<primary::Primary>,
    /// Its place among the primary's pools.
    pool: usize,
    version_cache: Arc<versions::Cache>,
    objects: Option<Arc<ObjectStorage>>,
    /// See [`Store::in_turn`].
    transfer_turn: Arc<tokio::sync::Mutex<()>>,
}

fn texts(values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

/// Bytes from the operating system's generator, for keys, IDs and tokens.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel has a random number generator");
    bytes
}
