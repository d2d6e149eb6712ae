//! OUT parameters, which become outputs.

use std::collections::BTreeMap;

use remora_core::workflow::check_name;

use super::export::{Parameter, Task};
use super::graph::Graph;
use super::project::Workflow;
use super::scope::Scope;
use super::tasks::sql::gives_one_row;
use crate::text::{Text, member};
use crate::yaml::Map;

/// The output that holds an HTTP task's reply.
pub const REPLY: &str = "response";

/// The output for a parameter. It is the same in every workflow, since a parent reads its child's.
pub fn name(parameter: &str) -> String {
    let spell = |c: char| match check_name(c.encode_utf8(&mut [0; 4])) {
        Ok(()) => c.to_string(),
        Err(_) if c == '.' => "--".to_owned(),
        Err(_) => format!("-{:x}-", u32::from(c)),
    };
    let name = String::from_iter(parameter.chars().map(spell));
    if name.starts_with("REMORA_") { format!("DS_{name}") } else { name }
}

/// What later tasks get if the task succeeds and leaves the output unset.
pub fn default<'a>(task: &Task, output: &'a Parameter) -> &'a str {
    // Only a NULL leaves a column of the one row unset, and DolphinScheduler passes on that word.
    if gives_one_row(task) { "null" } else { &output.value }
}

/// Up to 3.1, a script's defaults count only if it has set no value at all, and a query's never do.
pub fn unset(scope: &Scope, task: &Task, default: Text, fallback: &Text) -> Text {
    if scope.is_before(3, 2) && task.task_type == "SQL" && !gives_one_row(task) {
        return fallback.clone();
    }
    if !scope.is_before(3, 2) || task.task_type != "SHELL" || default == *fallback {
        return default;
    }
    let outputs = format!("{}.outputs", member("tasks", &scope.workflow.task_names[&task.code]));
    let (default, fallback) = (default.to_expression(), fallback.to_expression());
    Text::expression(format!("({default} if {outputs}['nothing-set'] is defined else {fallback})"))
}

/// A task's output. `fallback` is for a run that has gone past the task.
pub fn read(
    workflow: &Workflow,
    task: &Task,
    parameter: &str,
    default: &Text,
    fallback: &Text,
) -> Text {
    let facts = member("tasks", &workflow.task_names[&task.code]);
    let output = member(&format!("{facts}.outputs"), &name(parameter));
    let output = format!("{output} | default({})", default.to_expression());
    let is_branch = |task: &Task| matches!(&*task.task_type, "SWITCH" | "CONDITIONS");
    Text::expression(match default != fallback && workflow.export.tasks.iter().any(is_branch) {
        true => format!("({output} if {facts}.succeeded else {})", fallback.to_expression()),
        false => output,
    })
}

/// What `${TASK.response}` stands for.
pub fn http_reply(scope: &Scope, parameter: &str) -> Option<Text> {
    let name = parameter.strip_suffix(".response").filter(|_| !scope.is_since(3, 3))?;
    let task = scope.graph.tasks.iter().find(|it| it.name == name && it.task_type == "HTTP")?;
    let is_earlier = scope.graph.ancestors(scope.task.code).contains(&task.code);
    is_earlier.then(|| read(scope.workflow, task, REPLY, &Text::default(), &Text::default()))
}

/// The workflow's `outputs`. It needs them only if two tasks give the same name, since a parent
/// would then get neither value.
pub fn of_workflow(workflow: &Workflow, graph: &Graph) -> Map {
    let (mut outputs, mut has_rivals) = (BTreeMap::<String, Text>::new(), false);
    for task in &graph.tasks {
        for output in task.outputs() {
            let earlier = outputs.remove(&name(&output.name));
            has_rivals |= earlier.is_some();
            let earlier = earlier.unwrap_or_default();
            outputs
                .insert(name(&output.name), read(workflow, task, &output.name, &earlier, &earlier));
        }
    }
    if has_rivals { Map::from_iter(outputs) } else { Map::default() }
}

impl<'a> Scope<'a> {
    /// The earlier tasks that declare this output, in order.
    pub fn producers(&self, name: &str) -> Vec<(&'a Task, &'a Parameter)> {
        let declared =
            self.graph.tasks.iter().filter_map(|&task| {
                Some((task, task.outputs().find(|output| output.name == name)?))
            });
        let mut ancestors = None;
        let is_earlier = |(task, _): &(&Task, _)| {
            ancestors
                .get_or_insert_with(|| self.graph.ancestors(self.task.code))
                .contains(&task.code)
        };
        declared.filter(is_earlier).collect()
    }
}
