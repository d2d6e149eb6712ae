//! Tasks that Airflow's own code runs from the DAG's file, through `run_task.py`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::description::Task;
use super::estate::{Dag, Estate};
use super::flow::may_skip_itself;
use super::moment::Moment;
use super::operators::sensors;
use super::scope::{Scope, Supplies, Variable};
use crate::text::Text;
use crate::yaml::Map;
use crate::{Result, Topic};

pub const FOLDER: &str = "runner";
/// The name of the task template.
pub const TEMPLATE: &str = "airflow";
/// The variables that say where Airflow is on the workers.
pub const VARIABLES: [&str; 3] = ["airflow_python", "airflow_home", "airflow_dags"];

/// These, and their subclasses, work through Airflow's scheduler or its database.
const NEED_AIRFLOW: [&str; 5] = [
    "TriggerDagRunOperator",
    "ExternalTaskSensor",
    "SubDagOperator",
    "HITLOperator",
    "AssetEventSensor",
];

/// These need nothing of Airflow's but variables and connections, and leave no job running elsewhere.
const KNOWN: [&str; 19] = [
    "BashOperator",
    "BashSensor",
    "BranchDateTimeOperator",
    "BranchDayOfWeekOperator",
    "BranchSQLOperator",
    "DateTimeSensor",
    "DayOfWeekSensor",
    "FileSensor",
    "HttpOperator",
    "HttpSensor",
    "LatestOnlyOperator",
    "PythonOperator",
    "PythonSensor",
    "SQLCheckOperator",
    "SQLExecuteQueryOperator",
    "SQLValueCheckOperator",
    "SqlSensor",
    "TimeDeltaSensor",
    "TimeSensor",
];

/// The mentions that do not stand for something that only Airflow has.
const HARMLESS: [&str; 5] = ["AirflowSkipException", "99", "self", "conf", "xcom_push"];

pub const SUPPLY: &str = "Airflow's libraries and the DAG files on the workers: some tasks run from their \
    DAG's file, at the paths in the variables `airflow_python`, `airflow_home` and `airflow_dags`. Such code \
    cannot reach Airflow's database or API, other runs, asset events, or variables, connections and XComs \
    that its task is not given. It fails if it tries";

/// Whether `run_task.py` makes an output of the XCom with this key.
pub fn is_output(key: &str) -> bool {
    (1..=128).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !key.starts_with("REMORA_")
        && !["xcom", "length", "skip", "skipped"].contains(&key)
}

/// Fails if the task could not do its work outside Airflow.
fn check(dag: &Dag, task: &Task) -> Result<()> {
    // Only a partitioned DAG has a partition's key, and elsewhere that is a common name.
    let has_partitions = dag.facts.timetable.class.contains("Partition");
    let is_harmless = |name: &str| match name {
        "partition_key" => !has_partitions,
        "data_interval_start" | "data_interval_end" => !dag.facts.timetable.spans_other_runs(),
        _ => HARMLESS.contains(&name),
    };
    let mut mentions = task.mentions.iter().filter(|it| !is_harmless(it));
    let takes_assets =
        task.is_a("_AssetMainOperator") && (task.mentions.contains("self") || task.is_on("inlets"));
    if let Some(class) = NEED_AIRFLOW.iter().find(|class| task.is_a(class)) {
        Err(format!("the operator {class} is not carried over in this form"))
    } else if let Some(name) = mentions.next() {
        Err(format!("its code uses what only Airflow has: `{name}`"))
    } else if takes_assets {
        Err("its code uses what only Airflow has: assets as arguments".to_owned())
    } else if dag.facts.queries_database {
        Err("its DAG's file asks Airflow's database while it loads".to_owned())
    } else {
        Ok(())
    }
}

pub fn is_known(task: &Task) -> bool {
    task.overrides.is_empty() && KNOWN.iter().any(|class| task.is_a(class))
}

pub fn work(scope: &mut Scope) -> Result<Map> {
    let (estate, dag, task) = (scope.estate, scope.dag, scope.task);
    check(dag, task)?;
    let (mut env, mut secrets, mut taken) = (Map::default(), Map::default(), BTreeMap::new());
    let mut name = |prefix: &str, original: &str| {
        let name = variable_name(prefix, original);
        let cause = || format!("two names that it uses give one environment variable: `{name}`");
        let here = if prefix == "XCOM_" { original.to_owned() } else { estate.name(original) };
        (*taken.entry(name.clone()).or_insert(here.clone()) == here)
            .then(|| name.clone())
            .ok_or_else(cause)
    };
    for id in &task.reads {
        env.set(&name("XCOM_", id)?, Text::expression(dag.reference(id)));
    }
    for key in BTreeSet::from_iter(dag.facts.uses.iter().chain(&task.uses)) {
        let store = scope.estate.store;
        if store.variables.contains_key(key) {
            match scope.variable(key) {
                Variable::Plain(it) => env.set(&name("AIRFLOW_VAR_", key)?, Text::expression(it)),
                Variable::Secret(it) => secrets.set(&name("AIRFLOW_VAR_", key)?, it),
            }
        }
        let what = format!("the URI or the JSON of Airflow's connection `{key}`");
        if store.connections.contains_key(key)
            || !store.variables.contains_key(key) && may_have_more(scope.estate)
        {
            secrets.set(&name("AIRFLOW_CONN_", key)?, scope.secret(key, "uri", &what));
        } else if !store.variables.contains_key(key) {
            scope.found.notes.push((
                Topic::Remark,
                format!("it names a connection that Airflow did not have: `{key}`"),
            ));
        }
    }
    if task.is_mapped() {
        env.set("MAP_INDEX", Text::expression("item"));
    }
    // A sensor that is not known may remember its earlier pokes, unless Airflow rescheduled it too.
    let is_rescheduled = task.get("mode").and_then(|it| it.text()) == Some("reschedule");
    let polls = task.is_a("BaseSensorOperator") && (is_known(task) || is_rescheduled);
    let flags = [
        ("--poll", polls),
        ("--may-skip", may_skip_itself(task)),
        ("--is-read", dag.read.contains(&*task.id)),
        ("--has-retries", task.is_on("retries")),
    ];
    let flags = flags.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag);
    let end_of_flags = task.id.starts_with('-').then_some("--");
    let args = Vec::from_iter(flags.chain(end_of_flags).chain([&*task.id]).map(Text::literal));
    if !is_known(task) {
        scope.differs(format!("an operator that is not known runs its own code from the DAG's file, and fails if it needs Airflow's database: `{}`", task.operator));
    }
    scope.found.supplies.needs_runner = true;
    Ok(Map::of("extends", TEMPLATE)
        .with_some("poll_every", polls.then(|| sensors::pause(scope)).transpose()?)
        // It may have started a job elsewhere, which Remora cannot find.
        .with_some("on_worker_loss", (!is_known(task)).then_some("fail"))
        .with("env", env)
        .with("secrets", secrets)
        .with("with", Map::of("args", args)))
}

fn may_have_more(estate: &Estate) -> bool {
    estate.store.has_vault || !estate.airflow.has_database
}

/// As in `run_task.py`.
fn variable_name(prefix: &str, name: &str) -> String {
    let plain = name.chars().map(|c| match c {
        _ if c.is_ascii_alphanumeric() => c.to_string(),
        _ if c.is_ascii() => "_".to_owned(),
        _ => format!("u{:x}", u32::from(c)),
    });
    format!("{prefix}{}", String::from_iter(plain).to_uppercase())
}

/// The task template that a workflow's hosted tasks extend.
pub fn template(estate: &Estate, dag: &Dag, supplies: &mut Supplies) -> Map {
    let (airflow, [python, home, dags]) = (estate.airflow, VARIABLES);
    let mut variable = |name, value: &str| Text::expression(supplies.variable(name, value));
    let has_params = dag.takes_conf
        || dag.facts.params.iter().any(|(name, it)| super::params::can_declare(name, it));
    let start = dag.timing.start.as_ref().ok().filter(|it| !it.is_tick());
    let time = |moment: &Moment| Text::expression(moment.expression());
    let env = Map::of("AIRFLOW_HOME", variable(home, &airflow.home))
        .with("AIRFLOW_DAGS", variable(dags, &airflow.dags))
        .with("AIRFLOW_FILE", Text::literal(&dag.facts.file))
        .with("AIRFLOW_DAG", Text::literal(&dag.facts.id))
        .with("AIRFLOW_GRAPH", Text::literal(&dag.facts.graph))
        .with_some("AIRFLOW_PARAMS", has_params.then(|| Text::expression("params")))
        .with_some("AIRFLOW_START", start.map(time))
        .with_some(
            "AIRFLOW_END",
            start.and(dag.timing.end.as_ref().ok()).filter(|it| !it.is_tick()).map(time),
        );
    let settings = Map::of("interpreter", variable(python, &airflow.python))
        .with("file", format!("{FOLDER}/run_task.py"));
    Map::of(TEMPLATE, Map::of("uses", "python").with("with", settings).with("env", env))
}

/// The files of [`FOLDER`]. None ends in `.json`, which `remora apply` would read as a workflow.
pub fn files(estate: &Estate) -> [(String, String); 2] {
    let imported = json!({
        "version": estate.airflow.version,
        "settings": estate.airflow.settings,
        "names": estate.store.names,
        "may_have_more": may_have_more(estate),
    });
    [
        (format!("{FOLDER}/run_task.py"), include_str!("run_task.py").to_owned()),
        (format!("{FOLDER}/imported.txt"), format!("{imported:#}\n")),
    ]
}
