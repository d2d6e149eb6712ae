//! From an order to a running supervisor.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use remora_core::workflow::TaskLimits;
use remora_plugin_sdk::host::AnyPlugin;
use remora_plugin_sdk::{Isolation, Rejected};
use remora_proto as proto;
use remora_supervisor::{Folder, ForkServer, Launch, Limited, Supervisor, User};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinHandle;

use crate::artifacts::Incoming;
use crate::runner::Runner;
use crate::{Config, files, submission, task_cache};

/// A start that is under way, and cannot be called off. It gives no supervisor if the process was
/// started before, or may never start.
pub type Starting = JoinHandle<Result<Option<Supervisor>, Rejected>>;

/// Each start takes a thread. Hundreds at once would starve the worker's link.
pub const STARTS_AT_ONCE: usize = 16;

/// A fork server that runs this same program.
pub fn fork_server() -> ForkServer {
    ForkServer::new(|| {
        // Unlike the binary's path, this is still the same program after an upgrade.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("remora").arg("supervise");
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| is_worker_setting(&name.to_string_lossy()))
        {
            command.env_remove(name);
        }
        if let Some(&limit) = ORIGINAL_FILES_LIMIT.get() {
            #[expect(unsafe_code)]
            // SAFETY: one system call, which is safe between fork and exec.
            unsafe {
                command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?))
            };
        }
        command
    })
}

/// The limit before it was raised. Tasks get it back, since programs that use `select` break with
/// more than 1,024 descriptors.
static ORIGINAL_FILES_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Lets this process open as many files as it may. A worker holds one for each running attempt.
pub fn raise_open_files_limit() {
    let original = *ORIGINAL_FILES_LIMIT.get_or_init(|| getrlimit(Resource::Nofile));
    let raised = Rlimit { current: original.maximum, ..original };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// The worker's settings hold its credentials, so no child inherits them.
fn is_worker_setting(variable: &str) -> bool {
    variable.starts_with("REMORA_")
}

/// Fetches the attempt's files, and begins to start its process. A start takes `ticket`, and writes
/// it to the journal before anything else.
pub async fn begin(
    runner: &Runner,
    folder: &Folder,
    task: &proto::Task,
    ticket: &mut Option<proto::receipt::Kind>,
) -> Result<Starting, Rejected> {
    let worker = &runner.worker;
    let name = worker.config.name.clone();
    let failed = move |what: &str, error: &dyn std::error::Error| {
        Rejected(format!("worker {name} cannot {what}: {error}"))
    };

    let (plugin, mut attempt) = runner.plugin(task)?;
    if let Some(fault) = &task.env_fault {
        return Err(Rejected(fault.clone()));
    }
    let mut fetched = Vec::new();
    for file in &task.files {
        let cached = worker.files.fetch(runner, file).await;
        let cached = cached.map_err(|error| failed(&format!("fetch {}", file.path), &error))?;
        fetched.push((cached, file.clone()));
    }
    let incoming = Incoming::fetch(runner, folder, &task.artifact_sources).await;
    let (incoming, artifacts) = (incoming.map_err(no_artifacts)?, task.artifacts.clone());
    let user = task.run_as.as_ref().map(|name| {
        let refusal = || Rejected(format!("worker {} has no --run-as {name}", worker.config.name));
        worker.config.users.get(name).cloned().ok_or_else(refusal)
    });
    let user = user.transpose()?;
    attempt.env = environment(&*plugin, task, user.as_ref(), &worker.config.name, folder);
    attempt.scratch = folder.scratch_dir();
    let cache = task_cache::path(worker.config.data_dir.path(), user.as_ref());
    attempt.env.insert(task_cache::VARIABLE.to_owned(), cache.display().to_string());

    let (may_leave_work, mut hidden) = (task.may_leave_work, worker.config.hidden.clone());
    if !hidden.is_empty() {
        // These folders hold the files, the parameters and the outputs of every namespace.
        hidden.push(worker.files.dir.clone());
        hidden.push(worker.config.data_dir.path().join(crate::journal::FOLDER));
        // What is written there is run outside the sandbox.
        let teardowns = worker.config.data_dir.teardowns();
        hidden.push(teardowns.map_err(|error| failed("make the folder for teardowns", &error))?);
    }
    let mut limits =
        TaskLimits { memory_bytes: task.memory_limit_bytes, cpu_millis: task.cpu_limit_millis };
    let is_sandboxed = worker.config.is_sandboxed && !plugin.isolates();
    if plugin.isolates() {
        let (limits, hidden) = (std::mem::take(&mut limits), std::mem::take(&mut hidden));
        let TaskLimits { memory_bytes, cpu_millis } =
            if worker.config.limits_cgroup.is_some() { limits } else { TaskLimits::default() };
        attempt.isolation = Some(Isolation { memory_bytes, cpu_millis, hidden });
    }
    let checkpoint = task.checkpoint.clone();
    let permit = worker.starts.clone().acquire_owned().await;
    worker.note_activity();
    let (runner, folder, secrets) = (runner.clone(), folder.clone(), task.secrets.clone());
    let ticket = ticket.take();
    Ok(tokio::task::spawn_blocking(move || {
        let (_permit, worker) = (permit, &runner.worker);
        ticket.into_iter().for_each(|it| runner.write_receipt(it));
        folder.create().map_err(|error| failed("make the attempt's folder", &error))?;
        task_cache::create(&cache, user.as_ref())
            .map_err(|error| failed("make the folder for caches", &error))?;
        for (cached, file) in fetched {
            files::copy_to_work_dir(cached.as_deref(), &file, &folder.work_dir())
                .map_err(|error| failed(&format!("write {}", file.path), &error))?;
        }
        incoming.move_to_work_dir(&folder).map_err(no_artifacts)?;
        (checkpoint.iter().try_for_each(|text| folder.restore_checkpoint(text)))
            .map_err(|error| failed("write the task's checkpoint", &error))?;
        let launch = submission::launch(&*plugin, attempt)?;
        let launch = Launch { secrets, user, may_leave_work, is_sandboxed, hidden, ..launch };
        let launch = Launch { limited: limited(&worker.config, limits)?, artifacts, ..launch };
        folder.start(&worker.fork_server, &launch).map_err(|error| failed("start the task", &error))
    }))
}

fn limited(config: &Config, limits: TaskLimits) -> Result<Option<Limited>, Rejected> {
    let prepared = config.limits_cgroup.as_ref().map_or(Ok(None), |it| it.prepare(limits));
    prepared
        .map_err(|why| Rejected(format!("worker {} cannot enforce its limits: {why}", config.name)))
}

fn no_artifacts(cause: String) -> Rejected {
    Rejected(format!("it cannot get its artifacts: {cause}"))
}

/// This process's environment, less the worker's settings.
pub fn inherited_environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| !is_worker_setting(name))
        .collect()
}

/// The task's environment. Of two variables with one name, the one that is set later counts.
fn environment(
    plugin: &dyn AnyPlugin,
    task: &proto::Task,
    user: Option<&User>,
    worker: &str,
    folder: &Folder,
) -> BTreeMap<String, String> {
    let mut env = inherited_environment();
    let mut set = |name: &str, value: &dyn ToString| env.insert(name.to_owned(), value.to_string());
    if let Some((name, user)) = task.run_as.as_ref().zip(user) {
        set("USER", name);
        set("LOGNAME", name);
        set("HOME", &user.home.display());
    }
    let own = task.env.clone().into_iter().chain([("REMORA_WORKER".into(), worker.into())]);
    for (name, value) in submission::task_variables(plugin, own) {
        set(&name, &value);
    }
    set("REMORA_OUTPUT", &folder.outputs_path().display());
    if task.savepoint_signal.is_some() {
        set("REMORA_SAVEPOINT_REQUEST", &folder.savepoint_request_path().display());
        set("REMORA_SAVEPOINT_REPLY", &folder.savepoint_reply_path().display());
    }
    if let Some(location) = &task.savepoint {
        set("REMORA_SAVEPOINT", location);
    }
    env
}
