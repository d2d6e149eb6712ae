//! The trait that a plugin implements.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{
    AppId, AppOutputs, Command, EngineError, Isolation, LogPage, Result, Savepoint,
    SavepointRequest, Status, Submitted,
};

/// Runs one kind of task.
///
/// The worker can die between any two calls, and the next call may come on another machine, so a
/// plugin keeps nothing about an attempt in memory:
/// - [`command`](Self::command) or [`submit`](Self::submit), whichever it implements, stamps
///   [`Attempt::key`] on every application that it starts.
/// - [`find`](Self::find) asks the engine for that key. It never submits, and never reads IDs
///   from the output.
/// - [`status`](Self::status) and [`cancel`](Self::cancel) may be repeated.
///
/// A plugin with no engine implements `command` or `submit` alone.
pub trait Plugin: Send + Sync + Sized + 'static {
    /// What a task writes after `uses:`.
    const NAME: &'static str;

    /// The task's `with`, less its `connection`. Mark a field that holds a script with
    /// `#[schemars(extend("x-script" = true))]`, and templates leave it alone.
    type Settings: DeserializeOwned + JsonSchema + Send + Sync;

    /// What `with.connection` may name, or [`NoConnection`].
    type Connection: Connection;

    /// The capabilities of every task, or `None` if they depend on its settings. Fixed ones are
    /// declared at registration, which saves each attempt a round trip.
    const CAPABILITIES: Option<Capabilities> = Some(Capabilities::None);

    /// How long a request from a killed submitter may take to show on the engine.
    const SETTLE_TIME: Duration = Duration::from_secs(5);

    /// The third capability: a `one_app_id_per_task` application can be suspended. The plugin
    /// implements [`request_savepoint`](Self::request_savepoint) and
    /// [`savepoint_status`](Self::savepoint_status), and honours [`Attempt::savepoint`].
    const SAVEPOINTS: bool = false;

    /// The engine refuses a second application with one key, and the plugin takes that refusal for
    /// a successful submit. An attempt that left no application then hands its key to the next,
    /// so that even a request that arrives after [`SETTLE_TIME`](Self::SETTLE_TIME) starts no twin.
    const REFUSES_DUPLICATES: bool = false;

    /// The process hands its work to a service on its own host, such as a container engine, where
    /// killing the process does not end it. The plugin implements [`teardown`](Self::teardown).
    const TEARS_DOWN: bool = false;

    /// The plugin runs the task's work in a container, or the like, and never runs the task's code
    /// in its own process. That process is then outside the worker's sandbox, in which no container
    /// can be made. The plugin must apply [`Attempt::isolation`] and [`Attempt::isolated_env`].
    const ISOLATES: bool = false;

    /// Some of its tasks do work that must not be done twice, and keep the record of that on their
    /// host, as [`Attempt::mark_in_doubt`] does. Should that host be switched off or given up on,
    /// such a task ends as "outcome unknown", and is not restarted.
    const UNREPEATABLE: bool = false;

    /// With [`UNREPEATABLE`](Self::UNREPEATABLE): whether this is such a task. It is asked before the
    /// task's files are on the worker.
    fn is_unrepeatable(&self, _attempt: &Attempt<Self>) -> bool {
        true
    }

    /// The capabilities of a task with these settings. Implement it where
    /// [`CAPABILITIES`](Self::CAPABILITIES) is `None`.
    fn capabilities(&self, _settings: &Self::Settings) -> Capabilities {
        Self::CAPABILITIES.unwrap_or_default()
    }

    /// Checks what the settings' type cannot, at `validate` and again before launch. At
    /// `validate`, text may still hold templates.
    fn check(&self, _settings: &Self::Settings, _has_connection: bool) -> Result<(), Rejected> {
        Ok(())
    }

    /// The program that does the work, or submits it. Without one, `submit` is called.
    fn command(&self, _attempt: &Attempt<Self>) -> Result<Command, Rejected> {
        Ok(Command::submit())
    }

    /// With [`TEARS_DOWN`](Self::TEARS_DOWN): a command that ends whatever the attempt has on this
    /// host, and exits with 0 only if nothing is left, as when there never was anything.
    ///
    /// It is run once before the process, which does not start if it fails. When the process has
    /// ended or was killed, also by a master over SSH, the attempt ends only once it has succeeded.
    /// It runs as the task's user, for at most 30 seconds, with only its own variables and the
    /// worker's `PATH`. It is stored on disk, so it must hold no secret.
    fn teardown(&self, _attempt: &Attempt<Self>) -> Result<Command, Rejected> {
        Err(Rejected(format!("{} declares a teardown, and has none", Self::NAME)))
    }

    /// Does the work, or submits it. This is called once, in a supervised process of its own that
    /// has the task's environment and working directory, and may be killed at any point. What it
    /// prints to stderr is the task's log.
    fn submit(&self, _attempt: &Attempt<Self>) -> impl Future<Output = Result<Submitted>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// Every application that carries the attempt's key, live or ended, oldest first.
    ///
    /// Without it, an application is known only by the ID that `submit` returns. If `submit` fails
    /// or is killed, nobody can tell whether it went through: the attempt ends as "outcome
    /// unknown", and is not retried.
    fn find(&self, _attempt: &Attempt<Self>) -> impl Future<Output = Result<Vec<AppId>>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// What the engine says of an application now.
    fn status(
        &self,
        _attempt: &Attempt<Self>,
        _id: &AppId,
    ) -> impl Future<Output = Result<Status>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// Asks the engine to end an application. The scheduler then polls `status` until it has.
    fn cancel(
        &self,
        _attempt: &Attempt<Self>,
        _id: &AppId,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// What an `exit_after_submit` application has printed since `cursor`, or from its start. It
    /// goes into the task's log. An adopter reads from the start again and skips what is stored,
    /// so the pages must add up to the same text each time. An error holds nothing up.
    fn log(
        &self,
        _attempt: &Attempt<Self>,
        _id: &AppId,
        _cursor: Option<&str>,
    ) -> impl Future<Output = Result<LogPage>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// The outputs of an application that has succeeded. This is called only for a task that
    /// declares `outputs`, whose `names` it gets, and on any worker. Other names are dropped, and the
    /// task fails if one of these is given neither here nor by its process.
    ///
    /// Give all of a value or an error, never a part. After [`Unknown`](EngineError::Unknown) or
    /// [`InDoubt`](EngineError::InDoubt) the task fails at once, and after other errors the call is
    /// repeated for a while. The application is not run again for lack of its outputs.
    fn outputs(
        &self,
        _attempt: &Attempt<Self>,
        _id: &AppId,
        _names: &[String],
    ) -> impl Future<Output = Result<AppOutputs>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// Asks the engine for a savepoint, without waiting for it. This follows a
    /// [`Savepoint::NotStarted`], and may be repeated. Any error but
    /// [`Unreachable`](EngineError::Unreachable) says that the engine did not take the request.
    fn request_savepoint(
        &self,
        _attempt: &Attempt<Self>,
        _id: &AppId,
        _request: &SavepointRequest,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Err(EngineError::Unsupported) }
    }

    /// What has come of a request, which another worker may have made, or nobody yet. It is also
    /// asked after the application's end. If the engine can no longer tell, say
    /// [`Unknown`](EngineError::Unknown): an application that may have been stopped is then not
    /// called succeeded.
    fn savepoint_status(
        &self,
        _attempt: &Attempt<Self>,
        _id: &AppId,
        _request: &SavepointRequest,
    ) -> impl Future<Output = Result<Savepoint>> + Send {
        async { Err(EngineError::Unsupported) }
    }
}

/// One try at a task.
#[non_exhaustive]
pub struct Attempt<P: Plugin> {
    /// The submission key: 32 random lower-case hex digits, committed before launch.
    pub key: String,
    /// A name for people to see on the engine, such as `nightly-sales.aggregate.7`.
    pub title: String,
    /// The task's `with`, templates filled.
    pub settings: P::Settings,
    /// The connection that `with.connection` names.
    pub connection: Option<P::Connection>,
    /// The location of the savepoint to start from. If that cannot be done, the submit must fail:
    /// it never starts from nothing. Once a savepoint that this attempt took is on record, later
    /// calls get that one.
    pub savepoint: Option<String>,
    /// The environment that the command will get. In other calls than `command` and `submit`, it
    /// is only the task's own variables, or empty.
    pub env: BTreeMap<String, String>,
    /// A private folder beside the working directory, for files that the command needs. It lasts
    /// as long as the attempt. Empty outside `command` and `submit`.
    pub scratch: PathBuf,
    /// In `command` and `submit` of a plugin that [isolates](Plugin::ISOLATES) its work.
    pub isolation: Option<Isolation>,
}

impl<P: Plugin> Attempt<P> {
    /// The connection, for a plugin that cannot work without one.
    pub fn connection(&self) -> Result<&P::Connection, Rejected> {
        self.connection.as_ref().ok_or_else(Rejected::no_connection::<P>)
    }

    /// Whether the task declares `outputs`, so that its application needs a place to write them.
    /// Ask this in `command` or `submit`.
    pub fn declares_outputs(&self) -> bool {
        self.env.contains_key(crate::OUTPUT_NAMES_VARIABLE)
    }

    /// Writes a file into [`scratch`](Self::scratch), and returns its path as an argument.
    pub fn write_scratch(&self, name: &str, contents: &str) -> Result<String, Rejected> {
        let path = self.scratch.join(name);
        std::fs::write(&path, contents)
            .map_err(|error| Rejected(format!("cannot write {}: {error}", path.display())))?;
        Ok(path.to_string_lossy().into_owned())
    }

    /// To call in [`submit`](Plugin::submit), before the step that completes work which must not be
    /// done twice, such as a COMMIT. If the process is killed or times out from then on, the
    /// attempt ends as "outcome unknown", and is not repeated. What `submit` returns still stands.
    pub fn mark_in_doubt(&self) -> Result<()> {
        self.append_outputs("REMORA_IN_DOUBT=true\n", File::sync_all)
    }

    /// The error for [`submit`](Plugin::submit) to return when what the task waits for is not there yet,
    /// and it has started nothing. The task gives up its slot, and `submit` is called again after `pause`,
    /// on any worker, within the same attempt. That fails once `limit` has passed since its first call.
    pub fn not_yet(&self, reason: String, pause: Duration, limit: Option<Duration>) -> EngineError {
        let mut lines = format!("REMORA_POLL_EVERY={}ms\n", pause.as_millis());
        lines.extend(limit.map(|limit| format!("REMORA_POLL_LIMIT={}ms\n", limit.as_millis())));
        self.append_outputs(&lines, |_| Ok(())).err().unwrap_or(EngineError::NotSubmitted(reason))
    }

    fn append_outputs(&self, lines: &str, then: fn(&File) -> std::io::Result<()>) -> Result<()> {
        let mark = |path| {
            let mut outputs = File::options().append(true).create(true).open(path)?;
            outputs.write_all(lines.as_bytes())?;
            then(&outputs)
        };
        let marked = self.env.get("REMORA_OUTPUT").map_or(Ok(()), mark);
        marked.map_err(|error| EngineError::Rejected(format!("cannot write outputs: {error}")))
    }
}

/// What the scheduler may rely on when the task's worker is lost.
///
/// `exit_after_submit` without `one_app_id_per_task` would leave nothing to adopt or to kill, so
/// it cannot be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Flags", into = "Flags")]
#[non_exhaustive]
pub enum Capabilities {
    /// Neither capability. The process is fenced, the applications that carry its key are
    /// cancelled, and the task restarts.
    #[default]
    None,
    /// `one_app_id_per_task` and `exit_after_submit`. The application is adopted, and its
    /// outcome is the task's.
    ExitAfterSubmit,
    /// `one_app_id_per_task` alone. The application is adopted and the process left alone.
    OneAppIdPerTask {
        /// The process does part of the work, as a Spark driver does: without its exit code the
        /// attempt cannot succeed, whatever the engine says. Otherwise it only follows the
        /// application, which can succeed without it.
        process_is_driver: bool,
    },
}

impl Capabilities {
    /// The task starts exactly one application, which another worker can adopt.
    pub fn one_app_id_per_task(self) -> bool {
        self != Self::None
    }

    /// The local process only submits the application.
    pub fn exit_after_submit(self) -> bool {
        self == Self::ExitAfterSubmit
    }

    /// The local process does part of the application's work.
    pub fn process_is_driver(self) -> bool {
        self == Self::OneAppIdPerTask { process_is_driver: true }
    }
}

/// Capabilities as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Flags {
    one_app_id_per_task: bool,
    exit_after_submit: bool,
    process_is_driver: bool,
}

impl From<Capabilities> for Flags {
    fn from(capabilities: Capabilities) -> Self {
        Self {
            one_app_id_per_task: capabilities.one_app_id_per_task(),
            exit_after_submit: capabilities.exit_after_submit(),
            process_is_driver: capabilities.process_is_driver(),
        }
    }
}

impl TryFrom<Flags> for Capabilities {
    type Error = &'static str;

    fn try_from(flags: Flags) -> Result<Self, Self::Error> {
        match (flags.one_app_id_per_task, flags.exit_after_submit, flags.process_is_driver) {
            (false, false, false) => Ok(Self::None),
            (false, ..) => Err("exit_after_submit and process_is_driver need one_app_id_per_task"),
            (true, true, false) => Ok(Self::ExitAfterSubmit),
            (true, true, true) => Err("a process that exits after the submit cannot be the driver"),
            (true, false, process_is_driver) => Ok(Self::OneAppIdPerTask { process_is_driver }),
        }
    }
}

/// The `with` of a `kind: connection` document.
///
/// Mark the fields that say where the engine is with `#[schemars(extend("x-address" = true))]`.
/// Changes to the other fields, such as a mended password, then reach every live attempt. Any
/// other change reaches an attempt only once the new settings show its application. With no field
/// marked, only a secret's new value reaches it at once.
pub trait Connection: DeserializeOwned + JsonSchema + Send + Sync {
    /// The document's `type`. Only [`NoConnection`] has none.
    const TYPE: Option<&'static str>;

    /// Called on settings that have replaced those with which an attempt was submitted, for a
    /// plugin whose answers depend on who submitted.
    fn note_original(&mut self, _original: &Self) {}

    /// For `remora doctor`: whether the engine answers this worker, and accepts its credentials.
    /// It starts and changes nothing.
    fn ping(&self) -> impl Future<Output = Result<()>> + Send {
        async { Err(EngineError::Unsupported) }
    }
}

/// The connection of a plugin that takes none.
#[derive(Deserialize, JsonSchema)]
pub enum NoConnection {}

impl Connection for NoConnection {
    const TYPE: Option<&'static str> = None;
}

/// Settings that cannot work, with the cause and the remedy in the user's terms.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

impl Rejected {
    /// The task names no connection, and the plugin `P` needs one.
    pub fn no_connection<P: Plugin>() -> Self {
        let r#type = P::Connection::TYPE.unwrap_or_default();
        Self(format!("{} needs `connection`, naming a connection of type {type}", P::NAME))
    }
}
