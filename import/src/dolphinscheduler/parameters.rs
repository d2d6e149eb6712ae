//! What a placeholder stands for in a task.

use super::dates::date;
use super::export::Parameter;
use super::placeholder::{Placeholder, parts};
use super::scope::Scope;
use crate::Result;
use crate::text::{Text, member};

/// Parameters name each other, and could do so without end.
const DEPTH_LIMIT: usize = 16;
const LOOKUP_LIMIT: usize = 10_000;
const VALUE_LIMIT_BYTES: usize = 120 << 10;

/// The places where a name is looked for, in order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Local,
    Upstream,
    Global,
}

/// The parameters whose values are being filled, outermost first.
type Expanding<'a> = [(&'a str, Level)];

impl Scope<'_> {
    /// Fails for a name that no parameter has.
    pub fn fill(&mut self, text: &str) -> Result<Text> {
        self.fill_within(text, &[])
    }

    /// What `${name}` stands for.
    pub fn parameter(&mut self, name: &str) -> Result<Text> {
        self.fill(&format!("${{{name}}}"))
    }

    /// `None` for a name that no parameter has.
    pub fn value(&mut self, placeholder: Placeholder) -> Result<Option<Text>> {
        match placeholder {
            Placeholder::Parameter(name) => self.look_up(name, &[]),
            Placeholder::Date(expression) => date(expression).map(Some),
        }
    }

    /// As DolphinScheduler names it, such as `INTEGER`.
    pub fn type_of(&self, name: &str) -> Option<&str> {
        self.declarations(name).next().map(|it| it.r#type.as_str())
    }

    /// Whether the text around the placeholders in one of its values meets the condition.
    pub fn may_be(&self, placeholder: Placeholder, condition: impl Fn(&str) -> bool) -> bool {
        let Placeholder::Parameter(name) = placeholder else { return false };
        let literal = |value| parts(value).map(|(text, found)| found.map_or(text, |_| "_"));
        self.declarations(name).any(|it| condition(&String::from_iter(literal(&it.value))))
    }

    fn declarations(&self, name: &str) -> impl Iterator<Item = &Parameter> {
        let upstream = self.graph.tasks.iter().flat_map(|task| task.outputs());
        let global = self.workflow.params.iter().map(|param| &param.original);
        let all = self.task.task_params.local_params.iter().chain(upstream).chain(global);
        all.filter(move |it| it.name == name)
    }

    fn fill_within(&mut self, text: &str, outer: &Expanding) -> Result<Text> {
        let mut filled = Text::default();
        for (part, placeholder) in parts(text) {
            let value = match placeholder {
                None => Text::literal(part),
                Some(Placeholder::Date(expression)) => date(expression)?,
                Some(Placeholder::Parameter(name)) => {
                    self.look_up(name, outer)?.ok_or_else(|| undefined(name))?
                }
            };
            filled = filled + value;
            if filled.size() > VALUE_LIMIT_BYTES {
                return Err(format!("a value is larger than {} KiB", VALUE_LIMIT_BYTES >> 10));
            }
        }
        Ok(filled)
    }

    fn look_up(&mut self, name: &str, outer: &Expanding) -> Result<Option<Text>> {
        self.lookups += 1;
        if outer.len() > DEPTH_LIMIT || self.lookups > LOOKUP_LIMIT {
            return Err("its parameters name each other too often".to_owned());
        }
        // A value that names its own parameter means that of the next level.
        let is_open = |level| !outer.iter().any(|it| it.0 == name && it.1 >= level);
        // A global's value is filled before any task runs.
        let sees_task = !outer.iter().any(|it| it.1 == Level::Global);
        let via = |level| [outer, &[(name, level)]].concat();

        let local = self.task.task_params.local_params.iter().find(|it| it.name == name);
        let local = local.filter(|_| sees_task && is_open(Level::Local));
        if let Some(local) = local.filter(|it| !it.value.is_empty()) {
            if !local.value.contains(&format!("${{{name}}}")) && !self.producers(name).is_empty() {
                self.differs(format!(
                    "its own `{name}` wins over an earlier task's, as in version 3.2"
                ));
            }
            return self.fill_within(&local.value, &via(Level::Local)).map(Some);
        }

        let mut value = match self.workflow.params.iter().find(|it| it.original.name == name) {
            Some(global) if is_open(Level::Global) => {
                let given = global.expression();
                Some(Text::expression(match varies(&global.original.value) {
                    false => given,
                    true => {
                        let default =
                            self.fill_within(&global.original.value, &via(Level::Global))?;
                        format!("({given} or {})", default.to_expression())
                    }
                }))
            }
            _ => self.built_in(name)?.or(local.map(|_| Text::default())),
        };
        let producers = self.producers(name);
        if sees_task && is_open(Level::Upstream) && !producers.is_empty() {
            if producers.len() > 1 {
                let tasks: Vec<_> = producers.iter().map(|(task, _)| task.as_str()).collect();
                self.differs(format!(
                    "`{name}` comes from the last of {} that sets it",
                    tasks.join(", ")
                ));
            }
            for (task, default) in producers {
                let default = match &*default {
                    "" => value.unwrap_or_default(),
                    default => self.fill_within(default, &via(Level::Upstream))?,
                };
                let output = member(&format!("{}.outputs", member("tasks", &task)), name);
                let default = default.to_expression();
                value = Some(Text::expression(format!("{output} | default({default})")));
            }
        }
        Ok(value)
    }

    /// The earlier tasks that declare this output, in order, each with its default.
    pub fn producers(&self, name: &str) -> Vec<(String, String)> {
        let declared = self.graph.tasks.iter().filter_map(|task| {
            Some((task.code, task.outputs().find(|output| output.name == name)?))
        });
        let mut ancestors = None;
        let earlier = declared.filter(|(code, _)| {
            ancestors.get_or_insert_with(|| self.graph.ancestors(self.task.code)).contains(code)
        });
        earlier
            .map(|(code, it)| (self.workflow.task_names[&code].clone(), it.value.clone()))
            .collect()
    }

    fn built_in(&mut self, name: &str) -> Result<Option<Text>> {
        let (workflow, task) = (&self.workflow.export.definition, self.task);
        let Some(built_in) = name.strip_prefix("system.") else { return Ok(None) };
        Ok(Some(match built_in {
            "biz.date" => date("yyyyMMdd-1")?,
            "biz.curdate" => date("yyyyMMdd")?,
            "datetime" => date("yyyyMMddHHmmss")?,
            "workflow.instance.id" => Text::expression("run.id"),
            "workflow.definition.name" => Text::literal(&workflow.name),
            "workflow.definition.code" => Text::literal(workflow.code.0.to_string()),
            "task.definition.name" => Text::literal(&task.name),
            "task.definition.code" => Text::literal(task.code.0.to_string()),
            "project.code" => Text::literal(workflow.project_code.0.to_string()),
            "project.name" => {
                Text::literal(workflow.project_name.as_ref().ok_or_else(|| undefined(name))?)
            }
            "task.instance.id" => {
                self.differs(format!("`${{{name}}}` is the run's number and the task's code, and the same for a retry"));
                Text::expression("run.id") + Text::literal(task.code.0.to_string())
            }
            _ => return Err(format!("nothing here stands for `${{{name}}}`")),
        }))
    }
}

/// A default cannot hold a template, so such a parameter's is empty, and each use has the rest.
pub fn varies(value: &str) -> bool {
    parts(value).any(|(_, placeholder)| placeholder.is_some())
}

pub fn undefined(name: &str) -> String {
    format!(
        "the export does not define `${{{name}}}`: if it is the project's, import again with -p {name}=VALUE"
    )
}
