//! Filling a task's templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Error, ErrorKind, Output, State, Value};
use serde_json::{Value as Json, json};

use super::fuel::Fuel;
use super::variables::Vars;
use super::{cause, dates, invalid, lone_expression};
use crate::calendar::Calendar;
use crate::run::TaskState;
use crate::secret::sealed::{Cipher, NoCipher, Opener};
use crate::variable::Variables;
use crate::workflow::limits::{FILLED_LIMIT_BYTES, NESTING_LIMIT, VARIABLE_LIMIT_BYTES};
use crate::workflow::problem::list;
use crate::workflow::shape::{Shape, has_nul, to_text};
use crate::workflow::task::Place;
use crate::workflow::{Inputs, Outputs, Params, Task};
use crate::zone::Tz;

/// What templates see.
#[derive(Clone, Debug)]
pub struct Context<'a> {
    pub workflow: &'a str,
    pub task: &'a str,
    pub run_id: i64,
    pub date: NaiveDate,
    /// In the workflow's time zone, which the date filters work in.
    pub scheduled_at: DateTime<Tz>,
    pub calendar: Option<&'a Calendar>,
    pub params: &'a Params,
    /// The run's record.
    pub vars: &'a Variables,
    /// For an item of a `for_each`.
    pub item: Option<&'a Json>,
    /// The outputs of the tasks in [`Task::reads`]. A task that is missing has no outputs.
    pub outputs: BTreeMap<&'a str, &'a Outputs>,
    /// The states of the tasks in [`Task::reads`].
    pub states: BTreeMap<&'a str, TaskState>,
    /// Opens the secrets in outputs, and seals them again in what a template gives.
    pub cipher: &'a dyn Cipher,
}

impl Task {
    /// The inputs with their templates filled, or `None` if they have none.
    pub fn fill(&self, context: &Context) -> Result<Option<Inputs>, String> {
        if self.templates.is_empty() {
            return Ok(None);
        }
        let mut filler = Filler::new(context, &self.reads);
        let mut inputs = self.inputs.clone();
        for place in &self.templates {
            filler.fill(place, &mut inputs).map_err(|cause| format!("in `{place}`: {cause}"))?;
        }
        Ok(Some(inputs))
    }
}

/// A connection's settings, with the templates at `places` filled.
pub(in crate::workflow) fn fill_settings(
    settings: &Params,
    places: &[Place],
    vars: &Variables,
) -> Result<Json, String> {
    let mut filler = Filler::seeing(Value::from(Serde(json!({}))), vars, Opener::new(&NoCipher));
    let mut inputs = Inputs { with: settings.clone().into_iter().collect(), ..Inputs::default() };
    for place in places {
        filler.fill(place, &mut inputs).map_err(|cause| format!("in `{place}`: {cause}"))?;
    }
    Ok(inputs.with.into_iter().collect())
}

pub(super) struct Filler<'a> {
    names: Value,
    vars: Arc<Vars>,
    fuel: Fuel,
    outputs: BTreeMap<&'a str, &'a Outputs>,
    opener: Opener<'a>,
    filled_bytes: usize,
}

impl<'a> Filler<'a> {
    pub fn new(context: &Context<'a>, reads: &'a [String]) -> Self {
        static NONE: Outputs = Outputs::new();
        let outputs: BTreeMap<_, _> = (reads.iter().map(String::as_str))
            .map(|task| (task, context.outputs.get(task).copied().unwrap_or(&NONE)))
            .collect();
        let facts = |task: &str, outputs: &Outputs| {
            use TaskState::{Cancelled, Failed, Succeeded, UpstreamFailed};
            let state = context.states.get(task);
            let failed = matches!(state, Some(Failed | UpstreamFailed | Cancelled));
            json!({"outputs": outputs, "succeeded": state == Some(&Succeeded), "failed": failed})
        };
        let tasks: Json = outputs.iter().map(|(task, it)| (*task, facts(task, it))).collect();
        let mut names = json!({
            "workflow": context.workflow,
            "task": context.task,
            "params": context.params,
            "tasks": tasks,
            "run": {
                "id": context.run_id,
                "date": context.date,
                "scheduled_at": dates::time_text(context.scheduled_at),
            },
            dates::TIMEZONE: context.scheduled_at.timezone(),
        });
        if let Some(item) = context.item {
            names["item"] = item.clone();
        }
        let mut opener = Opener::new(context.cipher);
        opener.open_in(&mut names);
        let names = super::business::with_calendar(Value::from(Serde(names)), context.calendar);
        Self { outputs, ..Self::seeing(names, context.vars, opener) }
    }

    fn seeing(names: Value, vars: &Variables, opener: Opener<'a>) -> Self {
        let (vars, outputs, fuel) = (Vars::new(vars), BTreeMap::new(), Fuel::default());
        Self { names: vars.among(names), vars, outputs, opener, filled_bytes: 0, fuel }
    }

    fn fill(&mut self, place: &Place, inputs: &mut Inputs) -> Result<(), String> {
        const MISPLACED: &str = "the stored workflow has no template here";
        match place {
            Place::Env(name) => {
                let text = inputs.env.get_mut(name).ok_or(MISPLACED)?;
                *text = to_text(&self.value(text, &Shape::Text)?);
                if name.len() + text.len() > VARIABLE_LIMIT_BYTES {
                    let kib = VARIABLE_LIMIT_BYTES >> 10;
                    return Err(format!("a variable holds at most {kib} KiB"));
                }
            }
            Place::With { path, shape } => {
                let (key, below) = path.split_first().ok_or(MISPLACED)?;
                let setting = inputs.with.get_mut(key).and_then(|setting| descend(setting, below));
                let setting = setting.ok_or(MISPLACED)?;
                *setting = self.value(setting.as_str().ok_or(MISPLACED)?, shape)?;
                // As in the file, a setting that is null is not set.
                if setting.is_null() && below.is_empty() {
                    inputs.with.remove(key);
                }
            }
        }
        Ok(())
    }

    pub fn value(&mut self, source: &str, shape: &Shape) -> Result<Json, String> {
        self.opener.check()?;
        let mut value = self.open_value(source, shape).map_err(|cause| self.opener.mask(cause))?;
        self.opener.seal_in(&mut value);
        Ok(value)
    }

    /// Fills a template, and leaves the secrets in its result in the clear.
    fn open_value(&mut self, source: &str, shape: &Shape) -> Result<Json, String> {
        // YAML's block scalars end in a line break, which only text has any use for.
        let source = if *shape == Shape::Text { source } else { source.trim() };
        let value = self.evaluate(source);
        self.vars.check_lookups(source)?;
        let value = value.map_err(|error| self.explain(&error))?;
        if has_nul(&value) {
            return Err("the template gives a NUL character".to_owned());
        }
        self.filled_bytes += to_text(&value).len();
        if self.filled_bytes > FILLED_LIMIT_BYTES {
            return Err(too_large());
        }
        if value.is_null() { Ok(value) } else { shape.convert(value) }
    }

    /// Gives a value that may have sealed secrets in it another shape.
    pub fn convert(&mut self, mut value: Json, shape: &Shape) -> Result<Json, String> {
        self.opener.open_in(&mut value);
        let mut value = shape.convert(value).map_err(|cause| self.opener.mask(cause))?;
        self.opener.seal_in(&mut value);
        Ok(value)
    }

    fn evaluate(&self, source: &str) -> Result<Json, Error> {
        if let Some(expression) = lone_expression(source) {
            let value = self.fuel.evaluate(expression, self.names.clone())?;
            // An undefined value is left to rendering, whose error says which it is.
            if !value.is_undefined() {
                return to_json(&value);
            }
        }
        self.fuel.render(source, self.names.clone()).map(Json::String)
    }

    /// The likeliest undefined name is an output that was never written, so list those that were.
    fn explain(&self, error: &Error) -> String {
        let cause = cause(error);
        if error.kind() != ErrorKind::UndefinedError || !cause.contains("outputs") {
            return cause;
        }
        let is_named = |task: &str| {
            let forms = [format!(".{task}."), format!("{task}']"), format!("{task}\"]")];
            forms.iter().any(|form| cause.contains(form))
        };
        let any_named = self.outputs.keys().any(|task| is_named(task));
        let written = self.outputs.iter().filter(|(task, _)| !any_named || is_named(task)).take(5);
        written.fold(cause.clone(), |message, (task, outputs)| match outputs.len() {
            0 => format!("{message}; `{task}` wrote no outputs"),
            _ => format!("{message}; `{task}` wrote {}", list(outputs.keys().map(String::as_str))),
        })
    }
}

fn descend<'v>(value: &'v mut Json, path: &[String]) -> Option<&'v mut Json> {
    path.iter().try_fold(value, |value, step| match value {
        Json::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}

/// Prints a value as `PARAM_<NAME>` has it, where minijinja would print `True` and `None`.
pub(super) fn print(output: &mut Output, _: &mut State, value: &Value) -> Result<(), Error> {
    // Strict mode lets one undefined value come this far: an `if` with no `else`.
    if value.is_undefined() {
        return Ok(());
    }
    Ok(output.write_str(&to_text(&to_json(value)?))?)
}

/// Serializing would turn an undefined item into null, and unfold a lazy list of any length.
fn to_json(value: &Value) -> Result<Json, Error> {
    fn convert(value: &Value, depth: usize, bytes: &mut usize) -> Result<Json, Error> {
        *bytes += 1 + value.as_str().map_or(0, str::len);
        if *bytes > FILLED_LIMIT_BYTES || depth > NESTING_LIMIT {
            return Err(invalid(too_large()));
        }
        match value.kind() {
            ValueKind::Undefined => Err(Error::new(
                ErrorKind::UndefinedError,
                "a list or a map holds an undefined value, such as a missing one of the outputs",
            )),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.map(|item| convert(&item, depth + 1, bytes)).collect()
            }
            ValueKind::Map => (value.try_iter()?)
                .map(|key| {
                    let name = to_text(&convert(&key, depth + 1, bytes)?);
                    Ok((name, convert(&value.get_item(&key)?, depth + 1, bytes)?))
                })
                .collect(),
            // An integer beyond 64 bits keeps its digits as text.
            kind => (serde_json::to_value(value).ok())
                .or_else(|| value.is_integer().then(|| value.to_string().into()))
                .filter(|json| kind == ValueKind::None || !json.is_null())
                .ok_or_else(|| {
                    invalid(format!("`{value}` is not a value that a task can be given"))
                }),
        }
    }
    convert(value, 0, &mut 0)
}

fn too_large() -> String {
    let mib = FILLED_LIMIT_BYTES >> 20;
    format!("a task's templates may give at most {mib} MiB, nested {NESTING_LIMIT} deep")
}
