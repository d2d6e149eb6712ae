//! SPARK, MR, FLINK and SEATUNNEL.

use super::plugin;
use super::sql::terminated;
use crate::Result;
use crate::dolphinscheduler::parameters::undefined;
use crate::dolphinscheduler::placeholder::{Placeholder, parts};
use crate::dolphinscheduler::scope::{Scope, Supplied};
use crate::dolphinscheduler::scripts::sql::{self, Dialect, Parameters};
use crate::text::{Text, is_identifier};
use crate::yaml::Map;

/// Each size, as DolphinScheduler, `spark-submit` and the plugin call it.
const SPARK_SIZES: [(&str, &str, &str); 5] = [
    ("driverCores", "--driver-cores", "driver_cores"),
    ("driverMemory", "--driver-memory", "driver_memory"),
    ("numExecutors", "--num-executors", "num_executors"),
    ("executorCores", "--executor-cores", "executor_cores"),
    ("executorMemory", "--executor-memory", "executor_memory"),
];
const SPARK_PROPERTIES: [(&str, &str); 4] = [
    ("--packages", "spark.jars.packages"),
    ("--repositories", "spark.jars.repositories"),
    ("--driver-java-options", "spark.driver.extraJavaOptions"),
    ("--driver-class-path", "spark.driver.extraClassPath"),
];

pub fn spark(scope: &mut Scope) -> Result<Map> {
    if let Some(master) = scope.settings.text("master").filter(|master| master != "yarn") {
        return Err(format!("the `spark` plugin runs on YARN or locally, and not on {master}"));
    } else if scope.settings.text("namespace").is_some() {
        return Err("the `spark` plugin runs on YARN or locally, and not on Kubernetes".to_owned());
    }
    let mode = scope.settings.text("deployMode").unwrap_or("cluster".to_owned());
    let resources = scope.resources()?;
    let mut settings = Map::default();
    if mode != "local" {
        settings.set("connection", yarn(scope));
    }
    settings =
        settings.with("deploy_mode", &*mode).and(match scope.settings.is("programType", "SQL") {
            true => spark_sql(scope, &resources)?,
            false => {
                scope.settings.ignore(&["sqlExecutionType"]);
                program(scope, "app", &resources)?
            }
        });
    settings =
        settings.with_some("name", scope.filled("appName")?).with_some("queue", queue(scope)?);
    for (key, _, setting) in SPARK_SIZES {
        settings = settings.with_some(setting, scope.filled(key)?);
    }

    let mut conf = Map::default();
    for (option, value) in options(scope)? {
        let size = SPARK_SIZES.iter().find(|it| it.1 == option).map(|it| it.2);
        let property = SPARK_PROPERTIES.iter().find(|it| it.0 == option).map(|it| it.1);
        match (&*option, size, property) {
            (_, Some(setting), _) => settings.set(setting, value),
            (_, _, Some(property)) => conf.set(property, value),
            ("--conf" | "-c", ..) => set_property(&mut conf, &value)?,
            ("--queue" | "--name" | "--class", ..) => settings.set(&option[2..], value),
            ("--jars" | "--py-files" | "--files" | "--archives", ..) => {
                let entries = value.split(',').into_iter().map(|it| located(it, &resources));
                settings.set(&option[2..].replace('-', "_"), Vec::from_iter(entries));
            }
            ("--master", ..) if value.constant() == Some("yarn") && mode != "local" => {}
            _ => return Err(format!("the `spark` plugin has nothing like the option {option}")),
        }
    }
    Ok(plugin("spark", settings.with("conf", conf)))
}

fn spark_sql(scope: &mut Scope, resources: &[Supplied]) -> Result<Map> {
    let script = if scope.settings.is("sqlExecutionType", "FILE") {
        let file = only_file(resources)?;
        let Some(text) = scope.resource_text(file) else {
            scope.differs(format!(
                "nothing is replaced in `{}`: use `:name` and `params`",
                file.path
            ));
            return Ok(Map::of("sql", &*file.path));
        };
        text.to_owned()
    } else {
        scope.settings.required("rawScript")?
    };
    let script = sql::translate(&script, Dialect::Spark, Parameters::Pasted, scope)?.script;
    let file =
        format!("{}/{}.sql", scope.workflow.folder(), scope.workflow.task_name(scope.task.code)?);
    scope.files.insert(file.clone(), script);
    Ok(Map::of("sql", file).with("params", Map::from_iter(scope.variables.clone())))
}

pub fn mapreduce(scope: &mut Scope) -> Result<Map> {
    refuse_all_but_jars(scope, "mapreduce")?;
    let resources = scope.resources()?;
    let settings = Map::of("connection", yarn(scope)).and(program(scope, "jar", &resources)?);
    let mut conf = Map::default().with_some("mapreduce.job.name", scope.filled("appName")?);
    for (option, value) in options(scope)? {
        match &*option {
            "-D" => set_property(&mut conf, &value)?,
            _ => {
                return Err(format!("the `mapreduce` plugin has nothing like the option {option}"));
            }
        }
    }
    scope.differs("the program must submit one job: run a chain of jobs as a `shell` task");
    Ok(plugin("mapreduce", settings.with_some("queue", queue(scope)?).with("conf", conf)))
}

pub fn flink(scope: &mut Scope) -> Result<Map> {
    let is_sql = scope.settings.is("programType", "SQL");
    if !is_sql {
        refuse_all_but_jars(scope, "flink")?;
    }
    let mut conf = Map::default();
    // It sizes clusters of Flink 1.9 and before.
    scope.settings.ignore(&["taskManager"]);
    let connection = match scope.settings.text("deployMode").as_deref() {
        Some("standalone") => scope.connection("flink", "flink", "with the cluster's `url`"),
        None | Some("cluster" | "application") => {
            conf = conf
                .with_some("jobmanager.memory.process.size", scope.filled("jobManagerMemory")?)
                .with_some("taskmanager.memory.process.size", scope.filled("taskManagerMemory")?)
                .with_some("taskmanager.numberOfTaskSlots", scope.filled("slot")?)
                .with_some("yarn.application.name", scope.filled("appName")?)
                .with_some("yarn.application.queue", queue(scope)?);
            scope.differs("on YARN, Flink runs in application mode: `main` runs on the cluster");
            scope.connection("flink-on-yarn", "flink", "with the keys of your YARN under `yarn`")
        }
        Some(other) => return Err(format!("the `flink` plugin has no {other} mode")),
    };
    let resources = scope.resources()?;
    let mut settings = Map::of("connection", connection)
        .and(if is_sql { flink_sql(scope)? } else { program(scope, "jar", &resources)? })
        .with_some("parallelism", scope.filled("parallelism")?);
    for (option, value) in options(scope)? {
        match &*option {
            "-D" | "-yD" => set_property(&mut conf, &value)?,
            "-p" | "--parallelism" => settings.set("parallelism", value),
            "-s" | "--fromSavepoint" => settings.set("from_savepoint", value),
            "-j" | "--jar" if is_sql && !settings.has("jar") => {
                settings.set("jar", located(value, &resources))
            }
            "-yqu" => conf.set("yarn.application.queue", value),
            _ => return Err(format!("the `flink` plugin has nothing like the option {option}")),
        }
    }
    Ok(plugin("flink", settings.with("conf", conf)))
}

fn flink_sql(scope: &mut Scope) -> Result<Map> {
    let statements =
        [scope.settings.text("initScript"), Some(scope.settings.required("rawScript")?)];
    let script = String::from_iter(statements.iter().flatten().map(|it| terminated(it)));
    let translated = sql::translate(&script, Dialect::Flink, Parameters::Pasted, scope)?.script;
    if translated != script && !scope.is_since(3, 3) {
        scope.differs("its parameters are filled in, which DolphinScheduler up to 3.2 did not do in Flink SQL");
    }
    scope.differs(
        "it lasts until its job has ended, where Flink's SQL client only submitted the job",
    );
    Ok(Map::of("params", Map::from_iter(scope.variables.clone())).with("script", translated))
}

pub fn seatunnel(scope: &mut Scope) -> Result<Map> {
    let settings = &scope.settings;
    if !(settings.is("startupScript", "seatunnel.sh") | settings.is("engine", "SEATUNNEL")) {
        return Err("the `seatunnel` plugin runs only the Zeta engine".to_owned());
    } else if let Some(others) = settings.text("others") {
        return Err(format!("the `seatunnel` plugin has nothing like the options {others}"));
    } else if settings.is("deployMode", "local") {
        scope.differs("the job runs on the connection's cluster, and not on the worker");
    }
    let connection =
        scope.connection("seatunnel", "seatunnel", "with the `url` of your Zeta cluster");
    let mut settings = Map::of("connection", connection);
    let resources = scope.resources()?;
    if scope.settings.is("useCustom", "true") {
        let mut config = String::new();
        for (part, placeholder) in parts(&scope.settings.required("rawScript")?) {
            let variable = placeholder.map(|it| scope.variable_for(it)).transpose()?.flatten();
            if let (None, Some(Placeholder::Parameter(name))) = (&variable, placeholder) {
                scope.supply(undefined(name));
            }
            config += &variable.map_or(part.to_owned(), |variable| format!("${{{variable}}}"));
        }
        settings.set("config", config);
    } else {
        settings.set("file", &*only_file(&resources)?.path);
        // Any of them may be in the file.
        let globals = scope.workflow.params.iter().map(|it| &it.original);
        for param in globals.chain(scope.task.inputs()).filter(|it| is_identifier(&it.name)) {
            let value = scope.parameter(&param.name)?;
            scope.variables.retain(|(name, _)| *name != param.name);
            scope.variables.push((param.name.clone(), value));
        }
        scope.differs("no `$[...]` is replaced in the job's file: pass dates as parameters");
    }
    let names = Vec::from_iter(scope.variables.iter().map(|(name, _)| name.clone()));
    let env = Map::of("env", Map::from_iter(scope.variables.clone()));
    Ok(env.and(plugin("seatunnel", settings.with("variables", names))))
}

pub fn yarn(scope: &mut Scope) -> String {
    scope.connection("yarn", "yarn", "with your ResourceManagers")
}

fn queue(scope: &mut Scope) -> Result<Option<Text>> {
    Ok(scope.filled("yarnQueue")?.or(scope.filled("queue")?))
}

fn refuse_all_but_jars(scope: &Scope, plugin: &str) -> Result<()> {
    match scope.settings.text("programType").filter(|kind| kind != "JAVA" && kind != "SCALA") {
        Some(kind) => Err(format!("the `{plugin}` plugin runs jars, and no {kind}")),
        None => Ok(()),
    }
}

fn program(scope: &mut Scope, key: &str, resources: &[Supplied]) -> Result<Map> {
    let args = scope.words("mainArgs")?.into_iter().map(|arg| located(arg, resources));
    Ok(Map::of(key, Text::literal(scope.main_jar()?))
        .with_some("class", scope.filled("mainClass")?)
        .with("args", Vec::from_iter(args)))
}

pub fn only_file(resources: &[Supplied]) -> Result<&Supplied> {
    match resources {
        [file @ Supplied { expected_at: Some(_), .. }] => Ok(file),
        _ => Err("it does not name exactly one file".to_owned()),
    }
}

/// A word that names a resource gets that resource's path.
fn located(word: Text, resources: &[Supplied]) -> Text {
    let name = word.constant().map(|it| it.trim_start_matches("./"));
    let found = resources.iter().find(|it| name.is_some() && it.expected_at.as_deref() == name);
    found.map_or(word, |resource| Text::literal(&resource.path))
}

/// Those of `others`, each with its value.
fn options(scope: &mut Scope) -> Result<Vec<(String, Text)>> {
    let (mut words, mut options) = (scope.words("others")?.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let joined = match word.strip_prefix("-D").filter(|it| it.size() > 0) {
            Some(property) => Some(("-D".to_owned(), property)),
            None => word.split_once('=').filter(|(name, _)| name.starts_with("--")),
        };
        let apart = || Some((word.constant()?.to_owned(), words.next()?));
        let unclear = || format!("{} in its options has no value", word.to_template());
        options.push(joined.or_else(apart).ok_or_else(unclear)?);
    }
    Ok(options)
}

fn set_property(conf: &mut Map, property: &Text) -> Result<()> {
    let unclear = || format!("{} in its options is not NAME=VALUE", property.to_template());
    let (name, value) = property.split_once('=').ok_or_else(unclear)?;
    conf.set(&name, value);
    Ok(())
}
