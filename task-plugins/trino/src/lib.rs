//! The `trino` plugin, which speaks Trino's client protocol.
//!
//! A query needs its client until it ends, and a script has many queries, so there is nothing to
//! adopt. But a query runs on for minutes after its client has died. So each one carries the
//! submission key as its source, and is an application that a sweep finds and cancels.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod client;
mod connection;
mod fault;
mod page;
mod progress;
mod queries;
mod script;
mod session;
mod settings;

use remora_plugin_sdk::sql::Dialect;
use remora_plugin_sdk::{AppId, Attempt, Plugin, Rejected, Result, Status, Submitted};

use crate::client::Client;
pub use crate::connection::Coordinator;
pub use crate::settings::Settings;

/// Runs SQL statements on Trino.
pub struct Trino;

impl Plugin for Trino {
    const NAME: &'static str = "trino";
    type Settings = Settings;
    type Connection = Coordinator;

    const UNREPEATABLE: bool = true;

    fn is_unrepeatable(&self, attempt: &Attempt<Self>) -> bool {
        !attempt.settings.idempotent && attempt.settings.source().may_change(Dialect::Trino)
    }

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        if has_connection {
            settings.source().check()
        } else {
            Err(Rejected::no_connection::<Self>())
        }
    }

    async fn submit(&self, attempt: &Attempt<Self>) -> Result<Submitted> {
        Ok(Submitted { outputs: script::run(attempt).await?, ..Submitted::default() })
    }

    async fn find(&self, attempt: &Attempt<Self>) -> Result<Vec<AppId>> {
        Client::new(attempt.connection()?).await?.queries_from(&source(attempt)).await
    }

    async fn status(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<Status> {
        Client::new(attempt.connection()?).await?.status(id, &source(attempt)).await
    }

    async fn cancel(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<()> {
        Client::new(attempt.connection()?).await?.cancel(id).await
    }
}

/// What Trino shows as the source of each of the attempt's queries.
fn source(attempt: &Attempt<Trino>) -> String {
    format!("remora-{}", attempt.key)
}
