//! What a placeholder stands for in a task.

use std::ops::Add;

use super::date_pattern::depends_on_locale;
use super::dates::date;
use super::export::{Parameter, Task};
use super::outputs;
use super::placeholder::{Placeholder, parts};
use super::scope::{Guard, Scope};
use crate::Result;
use crate::text::Text;

/// Parameters name each other, and could do so without end.
const DEPTH_LIMIT: usize = 16;
const LOOKUP_LIMIT: usize = 10_000;
const VALUE_LIMIT_BYTES: usize = 120 << 10;

#[derive(Clone, Default)]
pub struct Value {
    pub text: Text,
    /// What it is while each parameter has its default. Only `$[...]` is left in it.
    pub source: String,
    /// The source, with digits for its dates. It tells how a language would read the value.
    pub example: String,
    /// An earlier task gives some of it, so the source and the example say little.
    pub is_from_task: bool,
}

impl Value {
    fn literal(text: &str) -> Self {
        Self::known_as(Text::literal(text), text)
    }

    fn known_as(text: Text, source: &str) -> Self {
        Self { text, source: source.to_owned(), example: source.to_owned(), is_from_task: false }
    }
}

impl Add for Value {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            text: self.text + more.text,
            source: self.source + &more.source,
            example: self.example + &more.example,
            is_from_task: self.is_from_task || more.is_from_task,
        }
    }
}

/// The places where a name is looked for.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Local,
    Upstream,
    Global,
}

/// A parameter whose value is being filled.
#[derive(Clone, Copy)]
struct Expanding<'a> {
    name: &'a str,
    level: Level,
    value: &'a str,
}

impl Scope<'_> {
    /// Fails for a name that no parameter has.
    pub fn fill(&mut self, text: &str) -> Result<Text> {
        Ok(self.fill_within(text, &[])?.text)
    }

    /// What `${name}` stands for.
    pub fn parameter(&mut self, name: &str) -> Result<Text> {
        Ok(self.required(Placeholder::Parameter(name))?.text)
    }

    /// `None` for a name that no parameter has.
    pub fn value(&mut self, placeholder: Placeholder) -> Result<Option<Value>> {
        match placeholder {
            Placeholder::Parameter(name) => self.look_up(name, &[]),
            Placeholder::Date(expression) => self.date(expression).map(Some),
        }
    }

    pub fn required(&mut self, placeholder: Placeholder) -> Result<Value> {
        self.value(placeholder)?.ok_or_else(|| undefined(placeholder.name()))
    }

    /// Whether only dates change it from run to run.
    pub fn is_fixed(&mut self, value: &Value) -> Result<bool> {
        Ok(self.fill(&value.source)? == value.text)
    }

    /// The value's source, for a place that takes no variable. The task then fails in a run that
    /// gives the parameter another value.
    pub fn pin(&mut self, name: &str, value: Value) -> Result<String> {
        if value.is_from_task {
            return Err(format!("an earlier task's output would be pasted in as code: `{name}`"));
        }
        let default = self.fill(&value.source)?;
        let that = format!("{} == {}", value.text.to_expression(), default.to_expression());
        if default != value.text && !self.guards.iter().any(|it| it.that == that) {
            let message =
                format!("the default of `{name}` is written into the task: edit it there");
            self.differs(format!(
                "it fails unless `{name}` has its default, which is written into it"
            ));
            self.guards.push(Guard { that, message });
        }
        Ok(value.source)
    }

    /// As DolphinScheduler names it, such as `INTEGER`.
    pub fn type_of(&self, name: &str) -> Option<&str> {
        self.levels().into_iter().find_map(|level| match level {
            Level::Local => Some(self.local(name)?.r#type.as_str()),
            Level::Upstream => Some(self.producers(name).pop()?.1.r#type.as_str()),
            Level::Global => {
                let global = self.workflow.params.iter().find(|it| it.original.name == name)?;
                Some(global.original.r#type.as_str())
            }
        })
    }

    /// Whether a global parameter is the only one of this name.
    pub fn is_only_global(&self, name: &str) -> bool {
        self.local(name).is_none() && self.producers(name).is_empty()
    }

    fn date(&mut self, expression: &str) -> Result<Value> {
        let date = date(expression, self.zone)?;
        if depends_on_locale(expression) {
            self.remark(format!(
                "`$[{expression}]` is as in an American locale: English names, and weeks from Sunday"
            ));
        }
        if self.is_of_3_1() && self.has_no_parameters() {
            self.differs(
                "its dates are the run's, which 3.1 did not give to a task with no parameters",
            );
        }
        let source = format!("$[{expression}]");
        Ok(Value { text: date.text, source, example: date.example, is_from_task: false })
    }

    fn is_of_3_1(&self) -> bool {
        self.is_since(3, 1) && self.is_before(3, 2)
    }

    fn has_no_parameters(&self) -> bool {
        if !self.workflow.params.is_empty() || self.task.inputs().next().is_some() {
            return false;
        }
        let ancestors = self.graph.ancestors(self.task.code);
        let mut earlier = self.graph.tasks.iter().filter(|it| ancestors.contains(&it.code));
        earlier.all(|it| it.outputs().next().is_none())
    }

    fn fill_within(&mut self, text: &str, outer: &[Expanding]) -> Result<Value> {
        let mut filled = Value::default();
        for (part, placeholder) in parts(text) {
            let value = match placeholder {
                None => Value::literal(part),
                Some(Placeholder::Date(expression)) => self.date(expression)?,
                Some(Placeholder::Parameter(name)) => match self.look_up(name, outer)? {
                    Some(value) => value,
                    None if !outer.is_empty() && self.is_for_bash(name) => {
                        Value::literal(&format!("${{{name}?}}"))
                    }
                    None => return Err(undefined(name)),
                },
            };
            filled = filled + value;
            if filled.text.size().max(filled.source.len()) > VALUE_LIMIT_BYTES {
                return Err(format!("a value is larger than {} KiB", VALUE_LIMIT_BYTES >> 10));
            }
        }
        Ok(filled)
    }

    /// A name such as `HOME` in a value is left for the script's shell.
    fn is_for_bash(&self, name: &str) -> bool {
        self.task.task_type == "SHELL" && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    }

    /// Where DolphinScheduler looks for a name in this task, in order. The first place that has it
    /// wins, even with an empty value.
    fn levels(&self) -> Vec<Level> {
        use Level::{Global, Local, Upstream};

        match &*self.task.task_type {
            "SWITCH" if self.is_before(3, 2) => vec![Global, Upstream],
            "SWITCH" => vec![Upstream, Local, Global],
            // Its own parameters only name what is passed on.
            "SUB_PROCESS" | "SUB_WORKFLOW" => vec![Upstream, Global],
            _ if self.is_since(3, 3) => vec![Upstream, Local, Global],
            _ => vec![Local, Upstream, Global],
        }
    }

    /// A task's own output is no parameter of its script, except in version 2.
    fn local(&self, name: &str) -> Option<&Parameter> {
        let mut locals = self.task.task_params.local_params.iter().rev();
        locals.find(|it| it.name == name && (!it.is_output() || self.is_before(3, 0)))
    }

    fn look_up(&mut self, name: &str, outer: &[Expanding]) -> Result<Option<Value>> {
        self.lookups += 1;
        if outer.len() > DEPTH_LIMIT || self.lookups > LOOKUP_LIMIT {
            return Err("its parameters name each other too often".to_owned());
        }
        let mut levels = self.levels();
        // A value that names its own parameter means that of the next level.
        if let Some(own) = outer.iter().rev().find(|it| it.name == name) {
            let passed = levels.iter().position(|it| *it == own.level);
            levels.drain(..passed.map_or(levels.len(), |at| at + 1));
        }
        // Up to 3.1, a value that starts with `$` is filled from the globals first.
        if self.is_before(3, 2) && outer.last().is_some_and(|it| it.value.starts_with('$')) {
            levels.sort_by_key(|level| *level != Level::Global);
        }
        if outer.is_empty() {
            self.note_rival(name);
        }
        self.first_among(name, &levels, outer)
    }

    /// Says so where releases differ, and the import cannot tell which this was.
    fn note_rival(&mut self, name: &str) {
        let is_global = self.workflow.params.iter().any(|it| it.original.name == name);
        let is_switch = self.task.task_type == "SWITCH";
        if self.producers(name).is_empty() {
            return;
        }
        let rule = if is_switch && is_global && self.is_of_3_1() {
            "the global parameter wins over an earlier task's, as it did up to 3.1.8"
        } else if is_switch && is_global && !self.is_release_known() {
            "an earlier task's parameter wins over the global one, as it does from 3.1.9 on"
        } else if !is_switch && is_global && self.is_before(3, 0) && self.local(name).is_none() {
            "an earlier task's parameter wins over the global one, as it does in 2.0.9"
        } else if self.is_since(3, 3) && !is_global && self.local(name).is_none() {
            "it gets an earlier task's output that it does not declare, which 3.3 and later may not pass on"
        } else {
            return;
        };
        self.differs(format!("{rule}: `{name}`"));
    }

    fn first_among(
        &mut self,
        name: &str,
        levels: &[Level],
        outer: &[Expanding],
    ) -> Result<Option<Value>> {
        let Some((&level, later)) = levels.split_first() else {
            let was_filled = outer.iter().any(|it| it.value.starts_with('$'));
            if self.is_of_3_1() && name.starts_with("system.biz.") && !was_filled {
                self.differs(format!(
                    "`${{{name}}}` is filled in, which 3.1 did only in a parameter that starts with `$`"
                ));
            }
            return self.built_in(name);
        };
        let fill = |scope: &mut Self, value: &str| {
            scope.fill_within(value, &[outer, &[Expanding { name, level, value }]].concat())
        };
        let global = self.workflow.params.iter().find(|it| it.original.name == name);
        match (level, self.local(name).cloned(), global) {
            (Level::Local, Some(local), _) => fill(self, &local.value).map(Some),
            (Level::Global, _, Some(global)) => {
                let (default, given) = (fill(self, &global.original.value)?, global.expression());
                let text = Text::expression(match varies(&global.original.value) {
                    false => given,
                    true => format!("({given} or {})", default.text.to_expression()),
                });
                Ok(Some(Value { text, ..default }))
            }
            (Level::Upstream, ..) => {
                let (mut value, producers) =
                    (self.first_among(name, later, outer)?, self.producers(name));
                self.note_race(name, &producers);
                for (task, output) in producers {
                    let default = fill(self, outputs::default(task, output))?;
                    let fallback = value.map(|it| it.text).unwrap_or_default();
                    let default = outputs::unset(self, task, default.text, &fallback);
                    let text = outputs::read(self.workflow, task, name, &default, &fallback);
                    value = Some(Value { text, is_from_task: true, ..fill(self, &output.value)? });
                }
                Ok(value)
            }
            _ => self.first_among(name, later, outer),
        }
    }

    /// Between tasks that run side by side, DolphinScheduler goes by the time of their ends.
    fn note_race(&mut self, name: &str, producers: &[(&Task, &Parameter)]) {
        let Some(((last, _), earlier @ [_, ..])) = producers.split_last() else { return };
        let ancestors = self.graph.ancestors(last.code);
        if earlier.iter().any(|(task, _)| !ancestors.contains(&task.code)) {
            let tasks = producers.iter().map(|(task, _)| &*self.workflow.task_names[&task.code]);
            let tasks = Vec::from_iter(tasks).join(", ");
            self.differs(format!("`{name}` comes from the last of these that has run: {tasks}"));
        }
    }

    fn built_in(&mut self, name: &str) -> Result<Option<Value>> {
        let (workflow, task) = (&self.workflow.export.definition, self.task);
        let Some(built_in) = name.strip_prefix("system.") else {
            let reply = outputs::http_reply(self, name);
            return Ok(reply.map(|text| Value { text, is_from_task: true, ..Value::default() }));
        };
        let number = |text| Value { is_from_task: true, ..Value::known_as(text, "1") };
        Ok(Some(match built_in {
            "biz.date" => self.date("last_day(yyyyMMdd)")?,
            "biz.curdate" => self.date("yyyyMMdd")?,
            "datetime" => self.date("yyyyMMddHHmmss")?,
            "workflow.instance.id" => number(Text::expression("run.id | string")),
            "workflow.definition.name" => Value::literal(&workflow.name),
            "workflow.definition.code" => Value::literal(&workflow.code.0.to_string()),
            "task.definition.name" => Value::literal(&task.name),
            "task.definition.code" => Value::literal(&task.code.0.to_string()),
            "project.code" => Value::literal(&workflow.project_code.0.to_string()),
            "project.name" => {
                Value::literal(workflow.project_name.as_ref().ok_or_else(|| undefined(name))?)
            }
            "task.instance.id" => {
                self.differs(format!("`${{{name}}}` is the run's number and the task's code, and the same for a retry"));
                number(Text::expression("run.id") + Text::literal(task.code.0.to_string()))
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
