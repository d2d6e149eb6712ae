//! The task under test, as a master would hand it to a worker.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use chrono::{SecondsFormat, Utc};
use remora_core::secret::Resolved;
use remora_core::variable::Variables;
use remora_core::workflow::{Context, FilledConnections, Task, Workflow, param_env};
use remora_plugin_executable::Executable;
use remora_plugin_sdk::host::{AnyAttempt, AnyPlugin};
use remora_supervisor::{DataDir, Folder, ForkServer, Launch, random_id};
use remora_worker::submission;
use tempfile::TempDir;

use crate::trial::Result;

/// Unlike the binary's path, this is still the same program after a rebuild.
const REMORA: &str = "/proc/self/exe";

/// What the workflow's files say about the task.
pub struct TaskDefinition<'a> {
    pub workflow: &'a Workflow,
    pub name: &'a str,
    pub task: &'a Task,
    pub plugin: Arc<dyn AnyPlugin>,
    pub vars: Variables,
    pub connection: Option<serde_json::Value>,
    /// Those that it gets as environment variables.
    pub connections: FilledConnections,
    /// A connection of the same type that leads to no engine.
    pub unreachable: Option<serde_json::Value>,
    /// Where each file is, by its path in the working directory.
    pub files: BTreeMap<String, PathBuf>,
    /// Gives a secret's value for its name.
    pub secret: fn(&str) -> Result<String>,
}

pub struct Subject {
    pub plugin: Arc<dyn AnyPlugin>,
    /// The same plugin, with a new process for each call.
    pub engine: Arc<Executable>,
    /// Has no key: each trial gets its own.
    attempt: AnyAttempt,
    env: BTreeMap<String, String>,
    pub secrets: Vec<String>,
    pub has_param_fail: bool,
    /// The outputs that the task declares.
    pub outputs: Vec<String>,
    pub unreachable: Option<serde_json::Value>,
    files: BTreeMap<String, PathBuf>,
    data_dir: DataDir,
    fork_server: ForkServer,
    _temporary: TempDir,
}

impl Subject {
    pub async fn new(definition: &TaskDefinition<'_>, params: &[(String, String)]) -> Result<Self> {
        let &TaskDefinition { workflow, name, task, secret, .. } = definition;
        let overrides = params.iter().map(|(name, value)| (name.clone(), value[..].into()));
        let params = workflow.params_with(overrides.collect())?;
        let now = Utc::now();
        let scheduled_at = now.with_timezone(&workflow.timezone());
        let filled = task.fill(&Context {
            calendar: workflow.calendar.as_ref(),
            item: None,
            workflow: &workflow.name,
            task: name,
            run_id: 0,
            date: scheduled_at.date_naive(),
            scheduled_at,
            params: &params,
            vars: &definition.vars,
            outputs: BTreeMap::new(),
            states: BTreeMap::new(),
            cipher: &remora_core::secret::sealed::NoCipher,
        });
        let filled =
            filled.map_err(|error| format!("cannot run task `{name}` by itself: {error}"))?;
        let inputs = filled.unwrap_or_else(|| task.inputs.clone());

        let mut resolved = Resolved::new(task, definition.connection.as_ref(), None, secret);
        resolved.add_connections(task, &definition.connections, secret);
        let Resolved { connection, env: secret_env, values: secrets, .. } = resolved;
        let unreachable = (definition.unreachable.as_ref())
            .map(|with| Resolved::new(task, Some(with), None, secret).connection);
        let name_lists = task.output_names_variable().into_iter().chain(task.env_names_variable());
        let task_env = inputs.env.into_iter().chain(secret_env?).chain(name_lists);

        let temporary = tempfile::Builder::new().prefix("remora-plugin-test-").tempdir();
        let temporary = temporary.map_err(|error| format!("cannot make a folder: {error}"))?;
        let inherited = remora_worker::inherited_environment().into_iter();
        let own = [
            ("REMORA_RUN_ID", "0"),
            ("REMORA_WORKFLOW", &workflow.name),
            ("REMORA_TASK", name),
            ("REMORA_ATTEMPT", "1"),
            ("REMORA_WORKER", "local"),
            ("REMORA_CACHE_DIR", &temporary.path().to_string_lossy()),
            ("REMORA_SCHEDULED_AT", &now.to_rfc3339_opts(SecondsFormat::Secs, true)),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let plugin = &*definition.plugin;
        let own = param_env(&params).into_iter().chain(task_env).chain(own);
        Ok(Self {
            engine: Arc::new(as_executable(plugin).await?),
            plugin: definition.plugin.clone(),
            attempt: AnyAttempt {
                title: format!("{}.{name}.test", workflow.name),
                settings: inputs.with.into_iter().collect(),
                connection: connection?,
                isolation: plugin.isolates().then(Default::default),
                ..AnyAttempt::default()
            },
            env: inherited.chain(submission::task_variables(plugin, own)).collect(),
            secrets,
            outputs: task.outputs.clone(),
            has_param_fail: params.contains_key("fail"),
            unreachable: unreachable.transpose()?.flatten(),
            files: definition.files.clone(),
            data_dir: DataDir::open(temporary.path()).map_err(|error| error.to_string())?,
            fork_server: remora_worker::fork_server(),
            _temporary: temporary,
        })
    }

    /// An attempt with a key that has never been used.
    pub fn attempt(&self) -> AnyAttempt {
        AnyAttempt { key: random_id(), ..self.attempt.clone() }
    }

    /// Starts the attempt's process under a supervisor.
    pub fn launch(&self, mut attempt: AnyAttempt) -> io::Result<Folder> {
        let folder = self.data_dir.folder(&random_id()).map_err(io::Error::other)?;
        folder.create()?;
        for (path, source) in &self.files {
            let path = folder.work_dir().join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(source, path)?;
        }
        attempt.scratch = folder.scratch_dir();
        attempt.env = self.env.clone();
        attempt.env.extend([
            ("REMORA_SUBMISSION_KEY".to_owned(), attempt.key.clone()),
            ("REMORA_OUTPUT".to_owned(), folder.outputs_path().display().to_string()),
        ]);
        let launch = submission::launch(&*self.plugin, attempt).map_err(io::Error::other)?;
        let launch = Launch { secrets: self.secrets.clone(), ..launch };
        folder.start(&self.fork_server, &launch).map_err(io::Error::other)?;
        Ok(folder)
    }
}

async fn as_executable(plugin: &dyn AnyPlugin) -> Result<Executable> {
    let name = plugin.name();
    match plugin.path() {
        Some(path) => Executable::load(path.to_owned()).await,
        None => {
            let args = ["plugin", "serve", name].map(str::to_owned).into();
            Executable::load_as(name.to_owned(), REMORA.into(), args).await
        }
    }
}
