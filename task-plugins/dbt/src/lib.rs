//! The `dbt` plugin: `build`, `run` and `test` of dbt Core.
//!
//! A database goes on with a statement after its client has died. On PostgreSQL, all of an attempt's
//! sessions carry its key, and together are the application that a sweep finds and cancels. With
//! other adapters nothing can be found, so an attempt that is killed is in doubt, and not repeated.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod attempt;
mod fingerprint;
mod graph;
mod postgres;
mod program;
mod progress;
mod quoting;
mod results;
mod settings;
mod warehouse;

use std::time::Duration;

use remora_plugin_sdk::{
    AppId, Attempt, EngineError, Plugin, Rejected, Result, State, Status, Submitted,
};

use crate::postgres::Session;
pub use crate::settings::Settings;
use crate::settings::Verb;
pub use crate::warehouse::Warehouse;

/// Runs a dbt project.
pub struct Dbt;

impl Plugin for Dbt {
    const NAME: &'static str = "dbt";
    type Settings = Settings;
    type Connection = Warehouse;

    /// A session has its tag from its first packet, and gets no statement until the server answers.
    const SETTLE_TIME: Duration = Duration::ZERO;

    /// Without its checkpoint, a retry would add the rows of finished incremental models again.
    const UNREPEATABLE: bool = true;

    fn is_unrepeatable(&self, attempt: &Attempt<Self>) -> bool {
        attempt.settings.command != Verb::Test && !attempt.settings.full_refresh
    }

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        if !has_connection {
            return Err(Rejected::no_connection::<Self>());
        }
        settings.check().map_err(Rejected)
    }

    async fn submit(&self, attempt: &Attempt<Self>) -> Result<Submitted> {
        attempt::run(attempt).await
    }

    async fn find(&self, attempt: &Attempt<Self>) -> Result<Vec<AppId>> {
        let has_any = inquirer(attempt).await?.has_sessions(&tag(attempt)).await?;
        Ok(Vec::from_iter(has_any.then(|| AppId(tag(attempt)))))
    }

    /// A server keeps no record of sessions that have ended.
    async fn status(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<Status> {
        let is_live = self.find(attempt).await?.contains(id);
        if is_live { Ok(State::Live.into()) } else { Err(EngineError::Unknown) }
    }

    async fn cancel(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<()> {
        if id.0 != tag(attempt) {
            return Err(EngineError::Unknown);
        }
        inquirer(attempt).await?.end_sessions(&id.0).await
    }
}

/// The `application_name` of the attempt's sessions.
fn tag(attempt: &Attempt<Dbt>) -> String {
    format!("remora-{}", attempt.key)
}

async fn inquirer(attempt: &Attempt<Dbt>) -> Result<Session> {
    Session::open(attempt.connection()?, "remora").await
}
