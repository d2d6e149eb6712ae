//! The work of each type of task.

pub mod dependent;
mod engines;
mod http;
mod kubernetes;
mod local;
mod sql;

use super::project::{Origin, Param};
use super::scope::Scope;
use crate::Result;
use crate::yaml::Map;

pub enum Work {
    OnWorker(Map),
    SubWorkflow(Map),
    /// A `wait_for` for each other workflow or period, and the tasks of its own run that it needs.
    Waits {
        waits: Vec<Map>,
        own_tasks: Vec<String>,
    },
    /// Its dependents carry the decision.
    Branch,
}

pub fn work(scope: &mut Scope) -> Result<Work> {
    let work = match &*scope.task.task_type {
        "SHELL" => local::shell(scope),
        "PYTHON" => local::python(scope),
        "SQL" => sql::sql(scope),
        "HTTP" => http::http(scope),
        "SPARK" => engines::spark(scope),
        "MR" => engines::mapreduce(scope),
        "FLINK" | "FLINK_STREAM" => engines::flink(scope),
        "SEATUNNEL" => engines::seatunnel(scope),
        "K8S" => kubernetes::kubernetes(scope),
        "SUB_PROCESS" | "SUB_WORKFLOW" => return sub_workflow(scope).map(Work::SubWorkflow),
        "DEPENDENT" => return dependent::dependent(scope),
        "CONDITIONS" | "SWITCH" => return Ok(Work::Branch),
        other => Err(format!("Remora has nothing like the task type {other}")),
    }?;
    let gives_outputs = ["SHELL", "PYTHON", "SQL"].contains(&&*scope.task.task_type);
    match scope.task.outputs().next().filter(|_| !gives_outputs) {
        Some(output) => Err(format!("a task of its type cannot give the output `{}`", output.name)),
        None => scope.surround(work).map(Work::OnWorker),
    }
}

fn plugin(name: &str, settings: Map) -> Map {
    Map::of("uses", name).with("with", settings)
}

/// A parent's parameters win over its child's own.
fn sub_workflow(scope: &mut Scope) -> Result<Map> {
    scope.settings.ignore(&["processDefinitionCode", "workflowDefinitionCode"]);
    let child = scope.child(scope.task.child().ok_or("it names no workflow")?)?;
    if !matches!(&*scope.task.worker_group, "" | "default") {
        scope.differs(format!(
            "its worker group {} does not pass to {}",
            scope.task.worker_group, child.name
        ));
    }
    let mut params = Map::default();
    for param in child.params.iter().filter(|it| it.is_declared()) {
        let name = &param.original.name;
        // The project's parameters rank below a child's own.
        let outranks = |it: &Param| it.origin != Origin::Project || param.origin != Origin::Own;
        if scope.workflow.params.iter().any(|it| it.original.name == *name && outranks(it))
            || scope.task.inputs().any(|it| it.name == *name)
            || !scope.producers(name).is_empty()
        {
            params.set(&param.name, scope.parameter(name)?);
        }
    }
    Ok(match params.is_empty() {
        true => Map::of("workflow", &*child.name),
        false => Map::of("workflow", Map::of("name", &*child.name).with("params", params)),
    })
}
