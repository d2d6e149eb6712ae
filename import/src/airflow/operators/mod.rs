//! The operators that become tasks of Remora's own.

mod bash;
mod dags;
mod http;
mod kubernetes;
pub mod sensors;
mod spark;
mod sql;
mod statements;

use super::scope::Scope;
use crate::Result;
use crate::yaml::Map;

/// `None` for an operator that is not among them. An error says why this task cannot be one.
pub fn work(scope: &mut Scope) -> Option<Result<Map>> {
    let task = scope.task;
    // Airflow runs a subclass's code only if the task has a callback or an asset.
    let has_more = ["on_execute_callback", "on_success_callback", "inlets"];
    let has_more = !task.outlets.is_empty() || has_more.iter().any(|it| task.is_on(it));
    let runs_code = has_more && !task.overrides.is_empty();
    if task.is_a("EmptyOperator") && !task.is_mapped() && !runs_code {
        return Some(Ok(Map::of("assert", true)));
    }
    let convert = match &**task.classes.first()? {
        "BashOperator" => bash::operator,
        "BashSensor" => bash::sensor,
        "DateTimeSensor" | "DateTimeSensorAsync" => sensors::date_time,
        "ExternalTaskSensor" | "ExternalTaskSensorAsync" => dags::sensor,
        "FileSensor" => sensors::file,
        "HiveOperator" => sql::hive,
        "HttpOperator" | "SimpleHttpOperator" => http::operator,
        "HttpSensor" => http::sensor,
        "KubernetesPodOperator" => kubernetes::pod,
        "SQLExecuteQueryOperator" | "PostgresOperator" | "MySqlOperator" => sql::query,
        "SparkSqlOperator" => spark::sql,
        "SparkSubmitOperator" => spark::submit,
        "SubDagOperator" => dags::subdag,
        "TimeDeltaSensor" | "TimeDeltaSensorAsync" => sensors::time_delta,
        "TriggerDagRunOperator" => dags::trigger,
        "WaitSensor" => sensors::wait,
        _ => return None,
    };
    Some(check(scope).and_then(|()| convert(scope)).and_then(|work| {
        match scope.left_over(&task.arguments) {
            Some(name) => Err(format!("it has an argument that Remora's own task lacks: `{name}`")),
            None => Ok(work),
        }
    }))
}

fn check(scope: &Scope) -> Result<()> {
    let task = scope.task;
    let hook =
        ["pre_execute", "post_execute", "multiple_outputs"].into_iter().find(|it| task.is_on(it));
    let gives_its_xcom = task.is_a("BashOperator") || task.is_off("do_xcom_push");
    if let Some(method) = task.overrides.first() {
        Err(format!("its class has code of its own: `{}.{method}`", task.operator))
    } else if let Some(name) = hook {
        Err(format!("it has an argument that Remora's own task lacks: `{name}`"))
    } else if task.is_mapped() {
        Err("it is mapped".to_owned())
    } else if scope.dag.read.contains(&*task.id)
        && !gives_its_xcom
        && !task.is_a("BaseSensorOperator")
    {
        Err("a later task reads its XCom".to_owned())
    } else {
        Ok(())
    }
}

fn plugin(name: &str, settings: Map) -> Map {
    Map::of("uses", name).with("with", settings)
}
