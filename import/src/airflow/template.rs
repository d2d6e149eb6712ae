//! Airflow's templates, worked out as far as they can be before a run.
//!
//! Only the names, methods and filters that are listed here are understood. Any other is an error, and
//! the task then runs from its DAG's file, where Airflow renders the template itself.

use serde_json::Value as Json;

use super::moment::{DATE, DAY, ISO_TIME, Moment, Shift, is_of_a_date};
use super::scope::{Scope, Variable};
use super::value::{Call, Loop, Syntax, Value};
use super::{context, hosted, params};
use crate::Result;
use crate::text::{Text, member, quoted};

/// A loop is written out, so this bounds a script's growth.
const PARTS_LIMIT: usize = 500;
const NUMBER_LIMIT: i64 = 1_000_000_000;

/// A template's text, with holes for what only a run knows.
#[derive(Clone, Default)]
pub struct Filled(pub Vec<Part>);

#[derive(Clone)]
pub enum Part {
    Literal(String),
    Hole(Hole),
}

#[derive(Clone, PartialEq)]
pub struct Hole {
    /// What to call a variable that holds it.
    pub name: String,
    /// In the language of templates, or a secret's name.
    pub expression: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer,
    /// Today's value has only letters, digits and `_`.
    Word,
    /// Today's value has nothing that a shell or SQL would read as code.
    Inert,
    /// It has.
    Code,
    /// Nothing is known of its value.
    Unknown,
    Secret,
}

impl Kind {
    pub fn of(example: &str) -> Self {
        let has_only =
            |signs: &str| example.chars().all(|c| c.is_alphanumeric() || signs.contains(c));
        match () {
            () if has_only("_") => Self::Word,
            () if has_only("_-:./+,@%= ") => Self::Inert,
            () => Self::Code,
        }
    }
}

impl Filled {
    fn literal(text: impl Into<String>) -> Self {
        Self(vec![Part::Literal(text.into())])
    }

    fn hole(name: &str, expression: String, kind: Kind) -> Self {
        Self(vec![Part::Hole(Hole { name: name.to_owned(), expression, kind })])
    }

    pub fn to_text(&self) -> Result<Text> {
        let text = |part: &Part| match part {
            Part::Literal(text) => Ok(Text::literal(text)),
            Part::Hole(Hole { kind: Kind::Secret, name, .. }) => {
                Err(format!("a template has a secret where none can stand: `{name}`"))
            }
            Part::Hole(hole) => Ok(Text::expression(&hole.expression)),
        };
        self.0.iter().map(text).collect()
    }

    /// The text with [`HOLE`] in each hole, and the holes.
    pub fn marked(&self) -> Result<(String, Vec<&Hole>)> {
        let (mut text, mut holes) = (String::new(), Vec::new());
        for part in &self.0 {
            match part {
                Part::Literal(it) if it.contains(HOLE) => {
                    return Err("its text has a NUL".to_owned());
                }
                Part::Literal(it) => text += it,
                Part::Hole(hole) => {
                    text.push(HOLE);
                    holes.push(hole);
                }
            }
        }
        Ok((text, holes))
    }
}

pub const HOLE: char = '\0';

/// What an expression comes to.
#[derive(Clone)]
enum Term {
    Text(Filled),
    Integer(i64),
    Seconds(i64),
    Time(Moment, String),
    /// A time in a format, and a name for it.
    Stamp(Moment, String, String),
    /// One of Airflow's objects, or something in one, such as `macros.ds_add`.
    Path(String),
}

struct Evaluator<'a, 'b> {
    scope: &'b mut Scope<'a>,
    /// The variables of the loops, the innermost last.
    counters: Vec<(String, i64)>,
}

pub fn fill(value: &Value, scope: &mut Scope) -> Result<Filled> {
    let mut evaluator = Evaluator { scope, counters: Vec::new() };
    match value {
        Value::Plain(Json::String(text)) => Ok(Filled::literal(text)),
        Value::Plain(number) if number.is_i64() => Ok(Filled::literal(number.to_string())),
        Value::Template(template) => {
            evaluator.check_environment()?;
            evaluator.print_all(&template.tree)
        }
        Value::Xcom { task, key } => evaluator.xcom(task, key),
        Value::Other(kind) => Err(format!("an argument is no plain text: it is a {kind}")),
        _ => Err("an argument is no plain text".to_owned()),
    }
}

/// The time that a template gives, if it gives one and nothing else.
pub fn time(value: &Value, scope: &mut Scope) -> Result<Text> {
    let mut evaluator = Evaluator { scope, counters: Vec::new() };
    let term = match value {
        Value::Time(seconds) => {
            let time =
                chrono::DateTime::from_timestamp(*seconds, 0).ok_or("its time is out of range")?;
            return Ok(Text::literal(time.to_rfc3339()));
        }
        Value::Template(template) if template.tree.len() == 1 => {
            evaluator.check_environment()?;
            Some(evaluator.term(&template.tree[0])?)
        }
        _ => None,
    };
    // Airflow reads a date alone in its default zone.
    let default_zone =
        evaluator.scope.estate.airflow.settings.get("AIRFLOW__CORE__DEFAULT_TIMEZONE");
    let reads_utc = default_zone.is_none_or(|it| it.eq_ignore_ascii_case("utc"));
    match term {
        Some(Term::Time(moment, _)) => Ok(Text::expression(moment.expression())),
        Some(Term::Stamp(moment, format, _)) if format == ISO_TIME && !moment.is_local => {
            Ok(Text::expression(moment.expression()))
        }
        Some(Term::Stamp(moment, format, _)) if format == DATE && reads_utc => {
            Ok(Text::expression(moment.format(DATE)?) + Text::literal("T00:00:00+00:00"))
        }
        _ => Err("a time is given in a way that is not known".to_owned()),
    }
}

fn unknown<T>(what: &str) -> Result<T> {
    Err(format!("a template has what Remora's do not: `{what}`"))
}

fn format_of(name: &str) -> Option<&'static str> {
    Some(match name {
        "ds" | "date" | "to_date_string" => DATE,
        "ds_nodash" => "%Y%m%d",
        "ts" | "isoformat" => ISO_TIME,
        "ts_nodash" => "%Y%m%dT%H%M%S",
        "ts_nodash_with_tz" => "%Y%m%dT%H%M%S+0000",
        "to_datetime_string" => "%Y-%m-%d %H:%M:%S",
        _ => return None,
    })
}

impl Evaluator<'_, '_> {
    fn check_environment(&self) -> Result<()> {
        let names = ["jinja_environment_kwargs", "render_template_as_native_obj"];
        let is_set = |name: &&str| {
            self.scope.dag.facts.settings.contains_key(*name) || self.scope.task.is_on(name)
        };
        names
            .into_iter()
            .find(is_set)
            .map_or(Ok(()), |name| Err(format!("its templates depend on `{name}`")))
    }

    fn print_all(&mut self, nodes: &[Syntax]) -> Result<Filled> {
        let mut parts = Vec::new();
        for node in nodes {
            let term = self.term(node)?;
            parts.extend(self.print(term)?.0);
        }
        Ok(Filled(parts))
    }

    fn print(&self, term: Term) -> Result<Filled> {
        match term {
            Term::Text(text) => Ok(text),
            Term::Integer(number) => Ok(Filled::literal(number.to_string())),
            Term::Time(moment, name) => {
                let separator = self.scope.estate.airflow.time_separator.to_string();
                self.print(Term::Stamp(moment, ISO_TIME.replace('T', &separator), name))
            }
            Term::Stamp(moment, format, _) if moment.is_local && format.contains("+00") => {
                unknown("in_timezone")
            }
            Term::Stamp(moment, format, name) => {
                let example = chrono::format::strftime::StrftimeItems::new(&format).parse();
                let expression = moment.format(&format)?;
                let example = example.map(|it| {
                    chrono::DateTime::UNIX_EPOCH.format_with_items(it.iter()).to_string()
                });
                let example = example.unwrap_or(format.clone());
                let is_integer = example.bytes().all(|it| it.is_ascii_digit());
                Ok(Filled::hole(
                    &name,
                    expression,
                    if is_integer { Kind::Integer } else { Kind::of(&example) },
                ))
            }
            Term::Seconds(_) => unknown("timedelta"),
            Term::Path(path) => unknown(&path),
        }
    }

    fn term(&mut self, node: &Syntax) -> Result<Term> {
        Ok(match node {
            Syntax::TemplateData { data } | Syntax::Const { value: Some(Json::String(data)) } => {
                Term::Text(Filled::literal(data))
            }
            Syntax::Const { value } => match value.as_ref().and_then(Json::as_i64) {
                Some(number) if number.unsigned_abs() < NUMBER_LIMIT.unsigned_abs() => {
                    Term::Integer(number)
                }
                _ => return unknown(&Json::from(value.clone()).to_string()),
            },
            Syntax::Output { nodes } | Syntax::Concat { nodes } => {
                Term::Text(self.print_all(nodes)?)
            }
            Syntax::Name { name } => self.name(name)?,
            Syntax::Getattr { node, attr } => {
                let owner = self.term(node)?;
                self.attribute(owner, attr)?
            }
            Syntax::Getitem { node, arg } => {
                let (owner, name) = (self.term(node)?, self.constant(arg)?);
                self.attribute(owner, &name)?
            }
            Syntax::Call(call) | Syntax::Filter(call)
                if call.dyn_args.or(call.dyn_kwargs).is_some() =>
            {
                return unknown("*");
            }
            Syntax::Call(call) => self.call(call)?,
            Syntax::Filter(call) => self.filter(call)?,
            Syntax::Neg { node } => Term::Integer(-self.integer(node)?),
            Syntax::Add { left, right } | Syntax::Sub { left, right } => {
                let sign = if matches!(node, Syntax::Add { .. }) { 1 } else { -1 };
                match (self.term(left)?, self.term(right)?) {
                    (Term::Time(moment, name), Term::Seconds(seconds)) if !moment.is_local => {
                        Term::Time(moment.shifted(Shift::Seconds(sign * seconds)), name)
                    }
                    _ => return unknown("+"),
                }
            }
            Syntax::For(it) => Term::Text(self.repeat(it)?),
            Syntax::Other => return Err("a template has logic, such as an `if`".to_owned()),
        })
    }

    fn integer(&mut self, node: &Syntax) -> Result<i64> {
        if let Term::Integer(number) = self.term(node)? {
            Ok(number)
        } else {
            unknown("a number that varies")
        }
    }

    fn constant(&mut self, node: &Syntax) -> Result<String> {
        let Term::Text(text) = self.term(node)? else {
            return unknown("an argument that is no text");
        };
        text.to_text()?
            .constant()
            .map_or_else(|| unknown("a name that varies"), |it| Ok(it.to_owned()))
    }

    fn repeat(&mut self, it: &Loop) -> Result<Filled> {
        let (Syntax::Name { name }, Syntax::Call(range), None, []) =
            (&it.target, &it.iter, it.test, &it.else_[..])
        else {
            return unknown("for");
        };
        let (Term::Path(function), [end]) = (self.term(&range.node)?, &range.args[..]) else {
            return unknown("for");
        };
        let (end, mut parts) = (self.integer(end)?, Vec::new());
        for index in 0..end {
            self.counters.push((name.clone(), index));
            parts.extend(self.print_all(&it.body)?.0);
            self.counters.pop();
            if function != "range" || parts.len().max(end as usize) > PARTS_LIMIT {
                return unknown("for");
            }
        }
        Ok(Filled(parts))
    }

    fn name(&mut self, name: &str) -> Result<Term> {
        let (dag, timing) = (self.scope.dag, &self.scope.dag.timing);
        let is_2 = self.scope.estate.airflow.is_2();
        if let Some((_, index)) = self.counters.iter().rfind(|(counter, _)| counter == name) {
            return Ok(Term::Integer(*index));
        } else if dag.facts.macros.iter().any(|it| it == name) {
            return Err(format!("a template has a macro of the DAG's own: `{name}`"));
        }
        let days = |count| timing.start.clone().map(|it| it.shifted(Shift::Seconds(count * DAY)));
        let stamp =
            |moment: Moment, format: &str| Term::Stamp(moment, format.to_owned(), name.to_owned());
        let date = if name.ends_with("_nodash") { "%Y%m%d" } else { DATE };
        Ok(match name {
            "data_interval_start" | "data_interval_end"
                if dag.facts.timetable.spans_other_runs() =>
            {
                return unknown(name);
            }
            "logical_date" | "data_interval_start" => Term::Time(days(0)?, name.to_owned()),
            "data_interval_end" => Term::Time(timing.end.clone()?, name.to_owned()),
            "ds" | "ds_nodash" | "ts" | "ts_nodash" | "ts_nodash_with_tz" => {
                stamp(days(0)?, format_of(name).unwrap_or(DATE))
            }
            "execution_date" if is_2 => Term::Time(days(0)?, name.to_owned()),
            "yesterday_ds" | "yesterday_ds_nodash" if is_2 => stamp(days(-1)?, date),
            "tomorrow_ds" | "tomorrow_ds_nodash" if is_2 => stamp(days(1)?, date),
            "next_ds" | "next_ds_nodash" if is_2 && timing.has_intervals => {
                stamp(timing.end.clone()?, date)
            }
            "next_execution_date" if is_2 && timing.has_intervals => {
                Term::Time(timing.end.clone()?, name.to_owned())
            }
            "task_instance_key_str" => {
                let mut parts =
                    Filled::literal(format!("{}__{}__", dag.facts.id, self.scope.task.id));
                let date = self.name("ds_nodash")?;
                parts.0.extend(self.print(date)?.0);
                Term::Text(parts)
            }
            "run_id" => {
                let id = context::run_id(self.scope.estate, dag)?;
                Term::Text(Filled::hole(name, id.to_expression(), Kind::Inert))
            }
            "task_instance" => Term::Path("ti".to_owned()),
            "ti" | "task" | "dag" | "dag_run" | "params" | "var" | "macros" | "range" => {
                Term::Path(name.to_owned())
            }
            _ => return unknown(name),
        })
    }

    fn attribute(&mut self, owner: Term, name: &str) -> Result<Term> {
        let literal = |text: &str| Ok(Term::Text(Filled::literal(text)));
        let path = match owner {
            Term::Path(path) => path,
            Term::Time(moment, _) => {
                let fields = [
                    ("year", "%Y"),
                    ("month", "%-m"),
                    ("day", "%-d"),
                    ("hour", "%-H"),
                    ("minute", "%-M"),
                ];
                let Some((_, format)) = fields.iter().find(|(it, _)| *it == name) else {
                    return unknown(name);
                };
                return Ok(Term::Stamp(moment, (*format).to_owned(), name.to_owned()));
            }
            _ => return unknown(name),
        };
        match (&*path, name) {
            ("dag" | "task" | "ti" | "dag_run", "dag_id") => literal(&self.scope.dag.facts.id),
            ("task" | "ti", "task_id") => literal(&self.scope.task.id),
            ("dag_run" | "ti", "run_id")
            | ("dag_run", "logical_date" | "data_interval_start" | "data_interval_end") => {
                self.name(name)
            }
            ("params", _) => self.param(name),
            ("var.value", _) if name != "get" => self.variable(name),
            _ => Ok(Term::Path(format!("{path}.{name}"))),
        }
    }

    fn param(&self, name: &str) -> Result<Term> {
        let (own, shared) =
            (self.scope.task.params.get(name), self.scope.dag.facts.params.get(name));
        let default = own.or(shared).and_then(|it| it.get("default"));
        let is_declared = own.is_none() && shared.is_some_and(|it| params::can_declare(name, it));
        let hole = |expression, kind| Ok(Term::Text(Filled::hole(name, expression, kind)));
        match default {
            // In Airflow, only a run's `conf` could override a task's own parameter.
            Some(Value::Plain(Json::String(text)))
                if shared.is_none() && !self.scope.dag.takes_conf =>
            {
                Ok(Term::Text(Filled::literal(text)))
            }
            Some(Value::Plain(json))
                if json.is_i64() && shared.is_none() && !self.scope.dag.takes_conf =>
            {
                Ok(Term::Text(Filled::literal(json.to_string())))
            }
            Some(Value::Plain(Json::String(text))) if is_declared => {
                hole(member("params", name), Kind::of(text))
            }
            Some(Value::Plain(json)) if is_declared && json.is_i64() => {
                hole(member("params", name), Kind::Integer)
            }
            Some(Value::Plain(Json::Bool(_))) if is_declared => {
                hole(format!("('True' if {} else 'False')", member("params", name)), Kind::Word)
            }
            _ => Err(format!("a template prints a parameter as only Python can: `{name}`")),
        }
    }

    fn variable(&mut self, key: &str) -> Result<Term> {
        let kind =
            self.scope.estate.plain_variables.get(key).map_or(Kind::Unknown, |it| Kind::of(it));
        Ok(Term::Text(match self.scope.variable(key) {
            Variable::Plain(expression) => Filled::hole(key, expression, kind),
            Variable::Secret(name) => Filled::hole(key, name, Kind::Secret),
        }))
    }

    fn xcom(&self, id: &str, key: &str) -> Result<Filled> {
        let dag = self.scope.dag;
        if dag.task(id)?.is_mapped()
            || !hosted::is_output(key)
            || !self.scope.task.reads.iter().any(|it| it == id)
        {
            return Err(format!(
                "a template reads an XCom that is no plain output: `{key}` of `{id}`"
            ));
        }
        let output = member(&format!("{}.outputs", dag.reference(id)), key);
        let name = if key == "return_value" { id } else { key };
        Ok(Filled::hole(name, format!("{output} | default('None')"), Kind::Unknown))
    }

    fn call(&mut self, call: &Call) -> Result<Term> {
        let Syntax::Getattr { node, attr: method } = &call.node else {
            return self.term(&call.node).and_then(|_| unknown("a call"));
        };
        let owner = self.term(node)?;
        let path =
            if let Term::Path(path) = &owner { format!("{path}.{method}") } else { method.clone() };
        let keyword = |name: &str| call.kwargs.iter().find(|it| it.key == name).map(|it| &it.value);
        let has_only = |names: &[&str]| call.kwargs.iter().all(|it| names.contains(&&*it.key));
        match (owner, &*path, &call.args[..]) {
            (_, "ti.xcom_pull", [] | [_]) if has_only(&["task_ids", "key", "dag_id"]) => {
                let Some(task) = call.args.first().or(keyword("task_ids")) else {
                    return unknown(&path);
                };
                let key = keyword("key").map(|it| self.constant(it)).transpose()?;
                let dag = keyword("dag_id").map(|it| self.constant(it)).transpose()?;
                if dag.is_some_and(|it| it != self.scope.dag.facts.id) {
                    return unknown("dag_id");
                }
                let task = self.constant(task)?;
                Ok(Term::Text(self.xcom(&task, key.as_deref().unwrap_or("return_value"))?))
            }
            (_, "macros.timedelta" | "macros.datetime.timedelta", []) => {
                Ok(Term::Seconds(self.seconds(call)?))
            }
            (Term::Time(moment, name), "add" | "subtract", [])
                if !moment.is_local || has_only(&["days", "weeks"]) =>
            {
                let seconds = self.seconds(call)? * if method == "add" { 1 } else { -1 };
                let shift = if moment.is_local {
                    Shift::Days(seconds / DAY)
                } else {
                    Shift::Seconds(seconds)
                };
                Ok(Term::Time(moment.shifted(shift), name))
            }
            _ if !has_only(&[]) => unknown(&path),
            (_, "macros.ds_add", [date, days]) => {
                let ((moment, name), days) = (self.date(date)?, self.integer(days)?);
                let name =
                    format!("{name}_{}_{}", if days < 0 { "minus" } else { "plus" }, days.abs());
                Ok(Term::Stamp(moment.shifted(Shift::Seconds(days * DAY)), DATE.to_owned(), name))
            }
            (_, "macros.ds_format", [date, from, to]) => {
                match (self.date(date)?, self.constant(from)?, self.constant(to)?) {
                    ((moment, name), from, to)
                        if from == DATE
                            && is_of_a_date(&to)
                            && !to.contains("%z")
                            && !to.contains("%Z") =>
                    {
                        Ok(Term::Stamp(moment, to, name))
                    }
                    _ => unknown(&path),
                }
            }
            (_, "var.value.get", [key]) => {
                let key = self.constant(key)?;
                if self.scope.estate.store.variables.contains_key(&key) {
                    self.variable(&key)
                } else {
                    unknown(&path)
                }
            }
            (_, "var.value.get", [key, default]) => {
                match (self.constant(key)?, self.constant(default)?) {
                    (key, _) if self.scope.estate.store.variables.contains_key(&key) => {
                        self.variable(&key)
                    }
                    _ if self.scope.estate.store.has_vault
                        || !self.scope.estate.airflow.has_database =>
                    {
                        unknown(&path)
                    }
                    (key, default) => {
                        let variable = member("vars", &self.scope.estate.name(&key));
                        let expression = format!("{variable} | default({})", quoted(&default));
                        Ok(Term::Text(Filled::hole(&key, expression, Kind::of(&default))))
                    }
                }
            }
            (Term::Time(moment, name), "strftime", [format]) => {
                Ok(Term::Stamp(moment, self.constant(format)?, name))
            }
            (Term::Time(mut moment, name), "in_timezone" | "in_tz", [zone]) => {
                moment.is_local = self.constant(zone)? == moment.zone().tz.name();
                if moment.is_local { Ok(Term::Time(moment, name)) } else { unknown(&path) }
            }
            (
                Term::Time(moment, name),
                "isoformat" | "date" | "to_date_string" | "to_datetime_string",
                [],
            ) => Ok(Term::Stamp(moment, format_of(method).unwrap_or(DATE).to_owned(), name)),
            _ => unknown(&path),
        }
    }

    /// An argument such as `ds`.
    fn date(&mut self, node: &Syntax) -> Result<(Moment, String)> {
        match self.term(node)? {
            Term::Stamp(moment, format, name) if format == DATE && !moment.is_local => {
                Ok((moment, name))
            }
            _ => unknown("a date that is not the run's"),
        }
    }

    /// The sum of keywords such as `days=1`.
    fn seconds(&mut self, call: &Call) -> Result<i64> {
        let units =
            [("weeks", 7 * DAY), ("days", DAY), ("hours", 3600), ("minutes", 60), ("seconds", 1)];
        let each = call.kwargs.iter().map(|keyword| {
            match units.iter().find(|(it, _)| *it == keyword.key) {
                Some((_, size)) => Ok(size * self.integer(&keyword.value)?),
                None => unknown(&keyword.key),
            }
        });
        each.sum()
    }

    fn filter(&mut self, call: &Call) -> Result<Term> {
        let (name, term) = (call.name.as_deref().unwrap_or_default(), self.term(&call.node)?);
        if self.scope.dag.facts.macros.iter().any(|it| it == name) || !call.kwargs.is_empty() {
            return Err(format!("a template has a filter of the DAG's own: `{name}`"));
        }
        match (term, name, &call.args[..]) {
            (
                Term::Time(moment, time),
                "ds" | "ds_nodash" | "ts" | "ts_nodash" | "ts_nodash_with_tz",
                [],
            ) => Ok(Term::Stamp(moment, format_of(name).unwrap_or(DATE).to_owned(), time)),
            (term, "string", []) => Ok(Term::Text(self.print(term)?)),
            (Term::Stamp(moment, format, time), "replace", [from, to]) if format == DATE => {
                match (self.constant(from)?, self.constant(to)?) {
                    (from, to) if from == "-" && !to.contains('%') => {
                        Ok(Term::Stamp(moment, DATE.replace('-', &to), time))
                    }
                    _ => unknown(name),
                }
            }
            _ => unknown(name),
        }
    }
}
