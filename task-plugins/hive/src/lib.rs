//! The `hive` plugin, for HiveServer2 and Spark's Thrift server.
//!
//! A script needs its process to send each statement, so there is nothing to adopt. A server can go
//! on with a statement after its client has died, so the attempt's session and its YARN applications
//! are what a sweep finds and cancels. `record` says how a session is found again.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod client;
mod connection;
mod effect;
mod error;
mod product;
mod record;
mod rows;
mod script;
mod server;
mod session;
mod sweep;
mod tags;
mod thrift;
mod transport;
mod variables;
mod zookeeper;

use std::collections::BTreeMap;

use remora_plugin_sdk::sql::{Dialect, Params, Source};
use remora_plugin_sdk::{
    AppId, Attempt, EngineError, Plugin, Rejected, Result, State, Status, Submitted, Text,
};
use remora_plugin_yarn::Yarn;
use schemars::JsonSchema;
use serde::Deserialize;

pub use crate::connection::Warehouse;
use crate::sweep::Purpose;

/// Runs HiveQL or Spark SQL statements.
pub struct Hive;

/// Statements for HiveServer2 or Spark's Thrift server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Statements, each ended by `;`. They are never templated: pass values in `params`.
    #[schemars(extend("x-script" = true))]
    script: Option<Text>,
    /// A file of statements in place of `script`, as a path from the working directory.
    file: Option<Text>,
    /// The value for each `:name` and `:{name}` in the statements.
    #[serde(default)]
    params: Params,
    /// Properties for the session, such as `tez.queue.name`.
    #[serde(default)]
    conf: BTreeMap<String, Text>,
    /// The script may run again from its start, however far it had come.
    #[serde(default)]
    idempotent: bool,
}

impl Settings {
    fn source(&self) -> Source<'_> {
        Source { script: self.script.as_deref(), file: self.file.as_deref(), params: &self.params }
    }
}

impl Plugin for Hive {
    const NAME: &'static str = "hive";
    type Settings = Settings;
    type Connection = Warehouse;

    const UNREPEATABLE: bool = true;

    /// Which server it is shows only in a session.
    fn is_unrepeatable(&self, attempt: &Attempt<Self>) -> bool {
        let may_change = |dialect| attempt.settings.source().may_change(dialect);
        !attempt.settings.idempotent && (may_change(Dialect::Hive) || may_change(Dialect::Spark))
    }

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        if has_connection {
            settings.source().check()
        } else {
            Err(Rejected::no_connection::<Self>())
        }
    }

    async fn submit(&self, attempt: &Attempt<Self>) -> Result<Submitted> {
        script::run(attempt).await
    }

    /// The session comes alone. It could start more applications, and closing it must not wait for YARN.
    async fn find(&self, attempt: &Attempt<Self>) -> Result<Vec<AppId>> {
        let warehouse = attempt.connection()?;
        if sweep::visit(warehouse, &attempt.key, Purpose::Look).await? {
            return Ok(vec![AppId(record::view_name(&attempt.key))]);
        }
        match &warehouse.yarn {
            Some(yarn) => yarn.find_for_script(&attempt.key).await,
            None => Ok(Vec::new()),
        }
    }

    /// A server remembers nothing of a session that has ended.
    async fn status(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<Status> {
        match target(attempt, id)? {
            Target::Application(yarn) => yarn.status(id).await,
            Target::Session(it) if sweep::visit(it, &attempt.key, Purpose::Look).await? => {
                Ok(State::Live.into())
            }
            Target::Session(_) => Err(EngineError::Unknown),
        }
    }

    async fn cancel(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<()> {
        match target(attempt, id)? {
            Target::Application(yarn) => yarn.cancel(id).await,
            Target::Session(it) => {
                Ok(sweep::visit(it, &attempt.key, Purpose::End).await.map(drop)?)
            }
        }
    }
}

enum Target<'a> {
    Session(&'a Warehouse),
    Application(&'a Yarn),
}

fn target<'a>(attempt: &'a Attempt<Hive>, id: &AppId) -> Result<Target<'a>> {
    let warehouse = attempt.connection()?;
    if id.0 == record::view_name(&attempt.key) {
        return Ok(Target::Session(warehouse));
    }
    let yarn = warehouse.yarn.as_ref().filter(|_| id.0.starts_with("application_"));
    yarn.map(Target::Application).ok_or(EngineError::Unknown)
}

#[cfg(test)]
mod tests {
    use remora_plugin_sdk::host::{AnyAttempt, AnyPlugin};
    use remora_plugin_sdk::{AppId, EngineError};
    use serde_json::json;

    use super::Hive;

    #[tokio::test]
    async fn another_attempts_session_is_unknown_and_is_not_taken_to_yarn() {
        let yarn = json!({"resource_managers": ["http://127.0.0.1:1"]});
        let attempt = AnyAttempt {
            settings: json!({"script": "select 1"}),
            connection: Some(json!({"host": "127.0.0.1", "port": 1, "yarn": yarn})),
            ..AnyAttempt::default()
        };
        let id = AppId("remora_session_0".into());
        assert_eq!(Hive.status(&attempt, &id).await, Err(EngineError::Unknown));
    }
}
