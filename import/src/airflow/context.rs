//! The `AIRFLOW_CTX_` variables, which Airflow gives to every program that a task starts.

use super::estate::{Dag, Estate};
use super::moment::{ISO_TIME, Moment};
use super::scope::Scope;
use super::value::Value;
use crate::Result;
use crate::text::Text;
use crate::yaml::Map;

/// The name of the task template.
const TEMPLATE: &str = "context";
/// A line of shell, since no template knows the attempt.
pub const EXPORT_TRY: &str = "export AIRFLOW_CTX_TRY_NUMBER=$REMORA_ATTEMPT\n";

/// The keys that give a task the variables, and its own `env`.
pub fn keys(scope: &mut Scope, env: Map) -> Map {
    let (dag, task) = (scope.dag, scope.task);
    if let Err(cause) = dates(scope.estate, dag) {
        scope.differs(format!(
            "the programs that it starts get no date and no run ID in `AIRFLOW_CTX_` variables: {cause}"
        ));
    }
    scope.found.supplies.needs_context = true;
    // A task has no `owner` if that is the default, which a setting can change.
    let default = if dag.facts.owner.contains(", ") { "airflow" } else { shared_owner(dag) };
    let owner = task.get("owner").and_then(Value::text).unwrap_or(default);
    let addresses = task.get("email").map(Value::items).unwrap_or_default();
    let email = Vec::from_iter(addresses.iter().filter_map(Value::text)).join(",");
    let own = [
        ("AIRFLOW_CTX_TASK_ID", &*task.id, dag.name_of(&task.id)),
        ("AIRFLOW_CTX_DAG_OWNER", owner, shared_owner(dag)),
        ("AIRFLOW_CTX_DAG_EMAIL", &*email, ""),
    ];
    let own = own.into_iter().filter(|(_, value, shared)| value != shared);
    let env = own.fold(env, |env, (name, value, _)| env.with(name, Text::literal(value)));
    Map::of("extends", TEMPLATE).with("env", env)
}

/// The task template, with what a workflow's tasks share.
pub fn template(estate: &Estate, dag: &Dag) -> Map {
    let env = Map::of("AIRFLOW_CTX_DAG_ID", Text::literal(&dag.facts.id))
        .with("AIRFLOW_CTX_DAG_OWNER", Text::literal(shared_owner(dag)))
        .with("AIRFLOW_CTX_TASK_ID", Text::expression("task"))
        .and(dates(estate, dag).unwrap_or_default());
    Map::of(TEMPLATE, Map::of("env", env))
}

fn shared_owner<'a>(dag: &Dag<'a>) -> &'a str {
    dag.facts.owner.split(", ").next().unwrap_or_default()
}

fn dates(estate: &Estate, dag: &Dag) -> Result<Map> {
    let name = if estate.airflow.is_2() { "EXECUTION_DATE" } else { "LOGICAL_DATE" };
    let date = Text::expression(in_iso(&dag.timing.start)?);
    Ok(Map::of(&format!("AIRFLOW_CTX_{name}"), date)
        .with("AIRFLOW_CTX_DAG_RUN_ID", run_id(estate, dag)?))
}

pub fn run_id(estate: &Estate, dag: &Dag) -> Result<Text> {
    let kind = if dag.facts.timetable.class == "NullTimetable" { "manual" } else { "scheduled" };
    let time = if estate.airflow.is_2() { &dag.timing.start } else { &dag.timing.end };
    Ok(Text::literal(format!("{kind}__")) + Text::expression(in_iso(time)?))
}

fn in_iso(moment: &Result<Moment>) -> Result<String> {
    moment.clone()?.format(ISO_TIME)
}
