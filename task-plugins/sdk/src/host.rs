//! Plugins as the scheduler calls them: by name, with JSON for settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AppId, AppOutputs, Attempt, Capabilities, Command, Connection, EngineError, Isolation, LogPage,
    Plugin, Rejected, Result, Savepoint, SavepointRequest, Status, Submitted,
};

/// A set of plugins, by name.
#[derive(Clone, Default)]
pub struct Plugins(BTreeMap<String, Arc<dyn AnyPlugin>>);

impl Plugins {
    /// Adds a plugin, in place of any other of its name.
    #[must_use]
    pub fn with(mut self, plugin: impl AnyPlugin + 'static) -> Self {
        self.0.insert(plugin.name().to_owned(), Arc::new(plugin));
        self
    }

    /// The plugin of this name.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn AnyPlugin>> {
        self.0.get(name)
    }

    /// Every plugin, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<dyn AnyPlugin>)> {
        self.0.iter().map(|(name, plugin)| (name.as_str(), plugin))
    }
}

/// An [`Attempt`] whose settings and connection are still JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of `Attempt`")]
pub struct AnyAttempt {
    pub key: String,
    pub title: String,
    pub settings: Value,
    pub connection: Option<Value>,
    /// The settings with which the attempt was submitted, if `connection` has replaced them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_connection: Option<Value>,
    pub savepoint: Option<String>,
    #[serde(skip)]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_empty")]
    pub scratch: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
}

impl AnyAttempt {
    /// The names in the task's `outputs`.
    pub fn output_names(&self) -> Vec<String> {
        crate::outputs::names_in(&self.env)
    }
}

fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// What a plugin says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The JSON Schema of the settings, with no references in it.
    pub settings: Value,
    /// The connection that the plugin takes, if any.
    pub connection: Option<ConnectionType>,
    /// [`Plugin::CAPABILITIES`].
    #[serde(default = "no_capabilities")]
    pub capabilities: Option<Capabilities>,
    /// [`Plugin::SETTLE_TIME`].
    #[serde(default = "default_settle_ms")]
    pub settle_ms: u32,
    /// [`Plugin::SAVEPOINTS`].
    #[serde(default)]
    pub savepoints: bool,
    /// [`Plugin::REFUSES_DUPLICATES`].
    #[serde(default)]
    pub refuses_duplicates: bool,
    /// [`Plugin::TEARS_DOWN`].
    #[serde(default)]
    pub tears_down: bool,
    /// [`Plugin::ISOLATES`].
    #[serde(default)]
    pub isolates: bool,
    /// [`Plugin::UNREPEATABLE`].
    #[serde(default)]
    pub unrepeatable: bool,
}

fn no_capabilities() -> Option<Capabilities> {
    Some(Capabilities::None)
}

fn default_settle_ms() -> u32 {
    5000
}

/// A `type` of `kind: connection`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConnectionType {
    /// Its name.
    pub r#type: String,
    /// The JSON Schema of its `with`.
    pub settings: Value,
}

/// An engine's answer, still to come.
pub type Answer<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// A [`Plugin`] without its types. Every plugin is one.
#[expect(missing_docs, reason = "undocumented methods are those of `Plugin`")]
pub trait AnyPlugin: Send + Sync {
    fn name(&self) -> &str;
    fn describe(&self) -> Description;
    /// The executable behind it, unless it is part of this program.
    fn path(&self) -> Option<&Path> {
        None
    }
    /// Whether a connection's `with` is one that the plugin can use.
    fn check_connection(&self, with: &Value) -> Result<(), Rejected>;
    /// [`Connection::ping`].
    fn ping<'a>(&'a self, with: &'a Value) -> Answer<'a, ()>;
    /// As [`Plugin::check`], for settings that may still hold templates. A template in place of
    /// a number or a choice does not fit the settings' type yet, so such settings pass.
    fn check_unfilled(&self, settings: &Value, has_connection: bool) -> Result<(), Rejected>;
    fn settle_time(&self) -> Duration;
    fn capabilities<'a>(&'a self, attempt: &'a AnyAttempt) -> Answer<'a, Capabilities>;
    fn command(&self, attempt: &AnyAttempt) -> Result<Command, Rejected>;
    /// `None` unless the plugin [tears down](Plugin::TEARS_DOWN). It may block.
    fn teardown(&self, _attempt: &AnyAttempt) -> Result<Option<Command>, Rejected> {
        Ok(None)
    }
    fn isolates(&self) -> bool {
        false
    }
    fn is_unrepeatable(&self, _attempt: &AnyAttempt) -> Result<bool, Rejected> {
        Ok(self.describe().unrepeatable)
    }
    fn submit<'a>(&'a self, attempt: &'a AnyAttempt) -> Answer<'a, Submitted>;
    fn find<'a>(&'a self, attempt: &'a AnyAttempt) -> Answer<'a, Vec<AppId>>;
    fn status<'a>(&'a self, attempt: &'a AnyAttempt, id: &'a AppId) -> Answer<'a, Status>;
    fn cancel<'a>(&'a self, attempt: &'a AnyAttempt, id: &'a AppId) -> Answer<'a, ()>;
    fn log<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        cursor: Option<&'a str>,
    ) -> Answer<'a, LogPage>;
    fn outputs<'a>(
        &'a self,
        _attempt: &'a AnyAttempt,
        _id: &'a AppId,
        _names: &'a [String],
    ) -> Answer<'a, AppOutputs> {
        Box::pin(async { Err(EngineError::Unsupported) })
    }
    fn request_savepoint<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        request: &'a SavepointRequest,
    ) -> Answer<'a, ()>;
    fn savepoint_status<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        request: &'a SavepointRequest,
    ) -> Answer<'a, Savepoint>;
}

impl<P: Plugin> AnyPlugin for P {
    fn name(&self) -> &str {
        P::NAME
    }

    fn describe(&self) -> Description {
        let connection = |name: &str| ConnectionType {
            r#type: name.to_owned(),
            settings: schema::<P::Connection>(),
        };
        Description {
            settings: schema::<P::Settings>(),
            connection: P::Connection::TYPE.map(connection),
            capabilities: P::CAPABILITIES,
            settle_ms: P::SETTLE_TIME.as_millis().try_into().unwrap_or(u32::MAX),
            savepoints: P::SAVEPOINTS,
            refuses_duplicates: P::REFUSES_DUPLICATES,
            tears_down: P::TEARS_DOWN,
            isolates: P::ISOLATES,
            unrepeatable: P::UNREPEATABLE,
        }
    }

    fn check_connection(&self, with: &Value) -> Result<(), Rejected> {
        read::<P::Connection>("with", with).map(drop)
    }

    fn ping<'a>(&'a self, with: &'a Value) -> Answer<'a, ()> {
        Box::pin(async { read::<P::Connection>("the connection", with)?.ping().await })
    }

    fn check_unfilled(&self, settings: &Value, has_connection: bool) -> Result<(), Rejected> {
        read("with", settings).map_or(Ok(()), |settings| self.check(&settings, has_connection))
    }

    fn settle_time(&self) -> Duration {
        P::SETTLE_TIME
    }

    fn capabilities<'a>(&'a self, attempt: &'a AnyAttempt) -> Answer<'a, Capabilities> {
        Box::pin(async { Ok(Plugin::capabilities(self, &typed(self, attempt)?.settings)) })
    }

    fn command(&self, attempt: &AnyAttempt) -> Result<Command, Rejected> {
        Plugin::command(self, &typed(self, attempt)?)
    }

    fn teardown(&self, attempt: &AnyAttempt) -> Result<Option<Command>, Rejected> {
        P::TEARS_DOWN.then(|| Plugin::teardown(self, &typed(self, attempt)?)).transpose()
    }

    fn isolates(&self) -> bool {
        P::ISOLATES
    }

    fn is_unrepeatable(&self, attempt: &AnyAttempt) -> Result<bool, Rejected> {
        Ok(P::UNREPEATABLE && Plugin::is_unrepeatable(self, &typed(self, attempt)?))
    }

    fn submit<'a>(&'a self, attempt: &'a AnyAttempt) -> Answer<'a, Submitted> {
        Box::pin(async { Plugin::submit(self, &typed(self, attempt)?).await })
    }

    fn find<'a>(&'a self, attempt: &'a AnyAttempt) -> Answer<'a, Vec<AppId>> {
        Box::pin(async { Plugin::find(self, &typed(self, attempt)?).await })
    }

    fn status<'a>(&'a self, attempt: &'a AnyAttempt, id: &'a AppId) -> Answer<'a, Status> {
        Box::pin(async { Plugin::status(self, &typed(self, attempt)?, id).await })
    }

    fn cancel<'a>(&'a self, attempt: &'a AnyAttempt, id: &'a AppId) -> Answer<'a, ()> {
        Box::pin(async { Plugin::cancel(self, &typed(self, attempt)?, id).await })
    }

    fn log<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        cursor: Option<&'a str>,
    ) -> Answer<'a, LogPage> {
        Box::pin(async move { Plugin::log(self, &typed(self, attempt)?, id, cursor).await })
    }

    fn outputs<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        names: &'a [String],
    ) -> Answer<'a, AppOutputs> {
        Box::pin(async move { Plugin::outputs(self, &typed(self, attempt)?, id, names).await })
    }

    fn request_savepoint<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        request: &'a SavepointRequest,
    ) -> Answer<'a, ()> {
        Box::pin(async {
            Plugin::request_savepoint(self, &typed(self, attempt)?, id, request).await
        })
    }

    fn savepoint_status<'a>(
        &'a self,
        attempt: &'a AnyAttempt,
        id: &'a AppId,
        request: &'a SavepointRequest,
    ) -> Answer<'a, Savepoint> {
        Box::pin(async {
            Plugin::savepoint_status(self, &typed(self, attempt)?, id, request).await
        })
    }
}

impl From<Rejected> for EngineError {
    fn from(Rejected(reason): Rejected) -> Self {
        Self::Rejected(reason)
    }
}

fn typed<P: Plugin>(plugin: &P, attempt: &AnyAttempt) -> Result<Attempt<P>, Rejected> {
    let settings = read("with", &attempt.settings)?;
    let read_connection = |with: &Option<Value>| {
        with.as_ref().map(|with| read::<P::Connection>("the connection", with)).transpose()
    };
    let mut connection = read_connection(&attempt.connection)?;
    if let (Some(connection), Ok(Some(original))) =
        (&mut connection, read_connection(&attempt.original_connection))
    {
        connection.note_original(&original);
    }
    plugin.check(&settings, connection.is_some())?;
    Ok(Attempt {
        key: attempt.key.clone(),
        title: attempt.title.clone(),
        settings,
        connection,
        savepoint: attempt.savepoint.clone(),
        env: attempt.env.clone(),
        scratch: attempt.scratch.clone(),
        isolation: attempt.isolation.clone(),
    })
}

fn read<T: DeserializeOwned>(what: &str, value: &Value) -> Result<T, Rejected> {
    serde_path_to_error::deserialize(value).map_err(|error| Rejected(format!("in {what}: {error}")))
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
