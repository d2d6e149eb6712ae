//! The `mapreduce` plugin.

use std::path::PathBuf;

use remora_plugin_sdk::{
    AppId, Attempt, Capabilities, Command, LogPage, Plugin, Rejected, Result, State, Status, Text,
    exception,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::connection::{Yarn, with_conf_dir};
use crate::environment::{Credentials, StartUp};
use crate::launch::{self, Conf, Properties};
use crate::{overlay, version};

const TAGS: &str = "mapreduce.job.tags";
const FRAMEWORK: &str = "mapreduce.framework.name";
const QUEUE: &str = "mapreduce.job.queuename";
/// The log of the job's master, which tells of each task attempt and its failure.
const LOG: &str = "syslog";
const START_UPS: [&str; 3] = [
    "yarn.app.mapreduce.am.env.BASH_ENV",
    "mapreduce.map.env.BASH_ENV",
    "mapreduce.reduce.env.BASH_ENV",
];
/// A program that signs in by itself submits without the credentials. It has the variables all the same.
const NO_VARIABLES: &str =
    "echo remora: the job was submitted without the env and secrets of the task >&2";

/// Runs a program that submits one MapReduce job, through `hadoop jar`.
pub struct MapReduce;

/// A program that submits one MapReduce job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The program's jar: a path from the working directory.
    jar: Text,
    /// The main class, for a jar whose manifest names none.
    class: Option<Text>,
    /// The program's arguments.
    #[serde(default)]
    args: Vec<Text>,
    /// Hadoop properties. Tags in `mapreduce.job.tags` are kept beside the submission key.
    #[serde(default)]
    conf: Conf,
    /// The YARN queue. The default is the connection's.
    queue: Option<Text>,
}

impl Plugin for MapReduce {
    const NAME: &'static str = "mapreduce";
    const CAPABILITIES: Option<Capabilities> =
        Some(Capabilities::OneAppIdPerTask { process_is_driver: false });
    type Settings = Settings;
    type Connection = Yarn;

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        if !has_connection {
            return Err(Rejected::no_connection::<Self>());
        }
        launch::check_given("jar", &settings.jar)?;
        if settings.args.iter().any(|arg| arg.contains(&format!("{TAGS}="))) {
            return Err(Rejected(format!(
                "{TAGS} in `args` would replace the submission key; move it to `conf`"
            )));
        }
        launch::check_conf(&settings.conf, &[(FRAMEWORK, "the job must run on YARN")])
    }

    fn command(&self, attempt: &Attempt<Self>) -> Result<Command, Rejected> {
        let (settings, yarn) = (&attempt.settings, attempt.connection()?);
        let mut properties = Properties::new(&settings.conf);
        properties.set(FRAMEWORK, "yarn");
        properties.set(QUEUE, settings.queue.as_deref());
        properties.default_to(QUEUE, yarn.queue.as_deref());
        properties.default_to("mapreduce.job.name", attempt.title.as_str());
        // Otherwise YARN runs a failed job again, unseen and under the same ID.
        properties.default_to("mapreduce.am.max-attempts", "1");
        properties.tag(TAGS, &attempt.key);
        if yarn.kerberos.is_some() {
            let (name, value) = launch::RENEW_COMMAND;
            properties.default_to(name, value);
        }

        let credentials = Credentials::write(attempt, |_| true)?;
        if credentials.is_some() {
            let start_up = StartUp::default().set_variables(NO_VARIABLES).to_variable();
            START_UPS.iter().for_each(|name| properties.default_to(name, start_up.as_str()));
        }

        let conf_dir = attempt.scratch.join("hadoop-conf");
        overlay::write(&conf_dir, &cluster_conf_dir(attempt, yarn), &properties)?;

        let mut command = launch::program(&attempt.env, "HADOOP_HOME", "hadoop")
            .arg("jar")
            .arg(launch::operand(&settings.jar))
            .args(&settings.class)
            .args(&settings.args);
        let version = version::HADOOP.version_of(&command, &attempt.env);
        command = version::HADOOP.remark_on_others(command, &attempt.env);
        if let Some(credentials) = credentials {
            command = credentials.give_to(command, attempt);
            let is_old = |it: &String| version::major_and_minor(it).is_some_and(|it| it < (3, 2));
            if let Some(version) = version.filter(is_old) {
                let remark = format!(
                    "with Hadoop {version}, only the program gets the task's env and secrets: \
                     mappers and reducers get them from 3.2 on"
                );
                command = version::with_remark(command, &remark);
            }
        }
        Ok(with_conf_dir(Yarn::export(Some(yarn), command), &conf_dir.to_string_lossy()))
    }

    async fn find(&self, attempt: &Attempt<Self>) -> Result<Vec<AppId>> {
        attempt.connection()?.find_for(attempt).await
    }

    async fn status(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<Status> {
        let yarn = attempt.connection()?;
        let report = yarn.report(id).await?;
        let mut status = report.status.clone();
        if status.state == State::Failed {
            // A log that cannot be read costs the exception, and never the verdict.
            let log = yarn.master_log_tail(&report, LOG).await.unwrap_or_default();
            if let Some(cause) = cause_of_failure(&status.diagnostics, &log) {
                exception::lead(&mut status, cause);
            }
        }
        Ok(status)
    }

    async fn log(
        &self,
        attempt: &Attempt<Self>,
        id: &AppId,
        cursor: Option<&str>,
    ) -> Result<LogPage> {
        attempt.connection()?.master_log(id, &[LOG], cursor).await
    }

    async fn cancel(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<()> {
        attempt.connection()?.cancel(id).await
    }
}

/// The exception of the last attempt at the task that failed the job, or else that of the master.
fn cause_of_failure<'a>(diagnostics: &str, log: &'a str) -> Option<&'a str> {
    let Some((_, task)) = diagnostics.split_once("Task failed task_") else {
        return exception::java_root_cause(log.rsplit_once("Error starting MRAppMaster")?.1);
    };
    let marker = format!("Diagnostics report from attempt_{}_", task.split_whitespace().next()?);
    let reports = log.rmatch_indices(&marker).filter_map(|(at, _)| {
        let report = log[at..].split_once(": ")?.1;
        Some(report.strip_prefix("Error: ").unwrap_or(report))
    });
    // Later reports on the attempt only say that its container was killed, and have no trace.
    let has_trace = |report: &&str| {
        let mut lines = report.lines().skip(1);
        lines
            .find(|line| line.starts_with(|c: char| c == '\t' || c.is_ascii_digit()))
            .is_some_and(|line| line.starts_with("\tat "))
    };
    reports.filter(has_trace).find_map(exception::java_root_cause)
}

/// The connection's configuration folder, else the one that `hadoop` would use.
fn cluster_conf_dir(attempt: &Attempt<MapReduce>, yarn: &Yarn) -> PathBuf {
    let variable = |name| launch::variable(&attempt.env, name);
    match (yarn.conf_dir.as_deref().or(variable("HADOOP_CONF_DIR")), variable("HADOOP_HOME")) {
        (Some(dir), _) => dir.into(),
        (None, Some(home)) => [home, "etc/hadoop"].iter().collect(),
        (None, None) => "/etc/hadoop/conf".into(),
    }
}
