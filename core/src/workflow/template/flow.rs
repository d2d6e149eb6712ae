//! Filling the templates that a master acts on itself.

use serde_json::Value as Json;

use super::fill::{Context, Filler};
use super::{is_template, lone_expression};
use crate::Timestamp;
use crate::run::Awaited;
use crate::schedule::parse_time;
use crate::secret::sealed::hidden;
use crate::upstream::Window;
use crate::workflow::limits::{DURATION_LIMIT, ITEMS_LIMIT};
use crate::workflow::problem::quote;
use crate::workflow::shape::{Shape, to_text};
use crate::workflow::{Condition, Control, Outputs, Period, Task, Workflow};

impl Task {
    /// Whether the task's `env` or `with` has any templates.
    pub fn has_templates(&self) -> bool {
        !self.templates.is_empty()
    }

    /// Why the task's `if` keeps the task, or this item of it, from running.
    pub fn skip_reason(&self, context: &Context) -> Result<Option<String>, String> {
        let is_asked = |condition: &&Condition| condition.is_per_item == context.item.is_some();
        let Some(condition) = self.flow.condition.as_deref().filter(is_asked) else {
            return Ok(None);
        };
        let holds = Filler::new(context, &self.reads).holds("if", &condition.template)?;
        Ok((!holds).then(|| explain_false(&condition.template, context)))
    }

    /// The items of the task's `for_each`.
    pub fn items(&self, context: &Context) -> Result<Option<Vec<Json>>, String> {
        let Some(for_each) = &self.flow.for_each else { return Ok(None) };
        let mut filler = Filler::new(context, &self.reads);
        let items = filler.whole("for_each", &for_each.items)?;
        match filler.convert(items, &Shape::List(Box::new(Shape::Any))) {
            Ok(Json::Array(items)) if items.len() <= ITEMS_LIMIT => Ok(Some(items)),
            Ok(_) => Err(format!("`for_each` has more than {ITEMS_LIMIT} items")),
            Err(cause) => Err(format!("in `for_each`: {cause}; give JSON, or use `| split(',')`")),
        }
    }

    /// What a task with a `control` is to wait for. `None` if it has succeeded at once.
    pub fn awaited(&self, context: &Context, now: Timestamp) -> Result<Option<Awaited>, String> {
        let (mut filler, key) = (Filler::new(context, &self.reads), self.uses.as_str());
        let zone = context.scheduled_at.timezone();
        let within = |cause: String| format!("in `{key}`: {}", hidden(&cause));
        let Some(control) = self.control.as_deref() else { return Ok(None) };
        Ok(Some(match control {
            Control::Workflow { params, .. } => {
                let filled =
                    params.iter().map(|(name, it)| Ok((name.clone(), filler.whole(key, it)?)));
                Awaited::Run { params: filled.collect::<Result<_, String>>()? }
            }
            Control::WaitFor { period, .. } => Awaited::Upstream(match period {
                Period::SameDate => Window::Days(context.date, context.date),
                Period::At(at) => Window::at(&filler.text(key, at)?, zone).map_err(within)?,
                Period::Between(from, to) => {
                    let (from, to) = (filler.text(key, from)?, filler.text(key, to)?);
                    Window::between(&from, &to, zone).map_err(within)?
                }
            }),
            Control::Assert { that, message } => {
                for template in that {
                    if !filler.holds(key, template)? {
                        let cause = explain_false(template, context);
                        let Some(message) = message else { return Err(cause) };
                        return Err(format!("{}: {cause}", hidden(&filler.text(key, message)?)));
                    }
                }
                return Ok(None);
            }
            Control::Sleep(duration) => {
                let text = filler.text(key, duration)?;
                let duration =
                    humantime::parse_duration(&text).ok().filter(|it| *it <= DURATION_LIMIT);
                let mismatch =
                    || within(format!("{} is not a duration such as `90s`", quote(&text)));
                Awaited::Time(now + duration.filter(|_| !text.contains('M')).ok_or_else(mismatch)?)
            }
            Control::SleepUntil(time) => {
                let time = parse_time(&filler.text(key, time)?, zone);
                Awaited::Time(time.map_err(|error| within(error.message))?)
            }
            Control::Approval { message, .. } => {
                let message = message.as_ref().map(|it| filler.text(key, it)).transpose()?;
                Awaited::Approval(message.map(|message| hidden(&message).into_owned()))
            }
        }))
    }
}

impl Workflow {
    /// Whether one of the workflow's templates may read the outputs of the task `name`.
    pub fn reads_outputs_of(&self, name: &str) -> bool {
        self.tasks().any(|(_, task)| task.reads.iter().any(|read| read == name))
            || self.outputs.values().any(|it| it.contains(name) || it.contains("tasks["))
    }

    /// A run's `outputs`. The context has those of every task.
    pub fn fill_outputs(&self, context: &Context) -> Result<Outputs, String> {
        let reads: Vec<_> = context.outputs.keys().map(|task| (*task).to_owned()).collect();
        let mut filler = Filler::new(context, &reads);
        let fill = |(name, template): (&String, &String)| {
            Ok((name.clone(), filler.text(&format!("outputs.{name}"), template)?))
        };
        self.outputs.iter().map(fill).collect()
    }
}

impl Filler<'_> {
    /// A value with every template in it filled.
    fn whole(&mut self, key: &str, value: &Json) -> Result<Json, String> {
        match value {
            Json::String(text) if is_template(text) => {
                self.value(text, &Shape::Any).map_err(|cause| format!("in `{key}`: {cause}"))
            }
            Json::Array(items) => items.iter().map(|item| self.whole(key, item)).collect(),
            Json::Object(map) => {
                map.iter().map(|(name, it)| Ok((name, self.whole(key, it)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }

    fn text(&mut self, key: &str, template: &str) -> Result<String, String> {
        self.whole(key, &template.into()).map(|value| to_text(&value))
    }

    /// Only true and false count: the output `0` would otherwise be true, as any text is.
    fn holds(&mut self, key: &str, template: &str) -> Result<bool, String> {
        let value = Shape::Boolean.convert(self.whole(key, &template.into())?);
        Ok(value.map_err(|cause| format!("in `{key}`: {cause}"))? == true)
    }
}

/// Says that a condition is false, with the outputs that it names.
fn explain_false(template: &str, context: &Context) -> String {
    let expression = lone_expression(template).unwrap_or(template).trim();
    let outputs = context.outputs.iter().flat_map(|(task, outputs)| {
        let named = outputs.iter().filter(|(name, _)| expression.contains(&**name));
        named.map(move |(name, value)| format!("; {task} wrote {name}={}", quote(value)))
    });
    format!("{} is false{}", quote(expression), outputs.take(5).collect::<String>())
}
