//! The work of each type of task.

mod datax;
pub mod dependent;
mod engines;
mod hive;
mod http;
mod kubernetes;
mod local;
mod login;
mod remote;
pub mod sql;
mod sqoop;

use super::export::{Task, as_text};
use super::placeholder::is_name_char;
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
    refuse_unreadable_names(scope)?;
    let work = match &*scope.task.task_type {
        "SHELL" => local::shell(scope),
        "PYTHON" => local::python(scope),
        "SQL" => sql::sql(scope),
        "PROCEDURE" => sql::procedure(scope),
        "HIVECLI" => hive::hive_cli(scope),
        "DATAX" => datax::datax(scope),
        "SQOOP" => sqoop::sqoop(scope),
        "REMOTESHELL" => remote::remote_shell(scope),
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
    let gives_outputs =
        ["SHELL", "PYTHON", "SQL", "PROCEDURE", "REMOTESHELL"].contains(&&*scope.task.task_type);
    match scope.task.outputs().next().filter(|_| !gives_outputs) {
        Some(output) => Err(format!("a task of its type cannot give the output `{}`", output.name)),
        None => scope.surround(work).map(Work::OnWorker),
    }
}

/// Whether the text is in the task's settings or parameters.
fn mentions(task: &Task, text: &str) -> bool {
    let params = &task.task_params;
    params.of_type.values().any(|it| as_text(it).contains(text))
        || params.local_params.iter().any(|it| it.value.contains(text))
}

/// A placeholder with such a name would be taken for plain text.
fn refuse_unreadable_names(scope: &Scope) -> Result<()> {
    let outputs = scope.graph.tasks.iter().flat_map(|task| task.outputs());
    let globals = scope.workflow.params.iter().map(|it| &it.original);
    let mut names = scope.task.inputs().chain(outputs).chain(globals).map(|it| &it.name);
    match names.find(|name| {
        !name.chars().all(is_name_char) && mentions(scope.task, &format!("${{{name}}}"))
    }) {
        Some(name) => Err(format!("the parameter `{name}` has signs in its name: rename it there")),
        None => Ok(()),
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
    for own in scope.task.inputs().filter(|it| !it.value.is_empty()) {
        scope.remark(format!("its own value of `{}` is not passed on, nor was it there", own.name));
    }
    if scope.task.outputs().next().is_some() && scope.is_before(3, 2) {
        scope.differs("it passes on its child's outputs, which up to 3.1 were often lost");
    }
    let mut params = Map::default();
    for param in child.params.iter().filter(|it| it.is_declared()) {
        let name = &param.original.name;
        // The project's parameters rank below a child's own.
        let outranks = |it: &Param| it.origin != Origin::Project || param.origin != Origin::Own;
        if scope.workflow.params.iter().any(|it| it.original.name == *name && outranks(it))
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
