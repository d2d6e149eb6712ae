//! What the conversion of one task reads, and what it finds to be needed.

use std::collections::{BTreeMap, BTreeSet};

use super::description::Task;
use super::estate::{Dag, Estate};
use super::template::{self, Filled};
use super::value::Value;
use crate::draft::Resource;
use crate::text::{Text, member};
use crate::yaml::Map;
use crate::{Result, Topic};

/// What the workflows need beside their own files.
#[derive(Default)]
pub struct Supplies {
    pub needs_runner: bool,
    pub needs_context: bool,
    variables: BTreeMap<String, String>,
    /// Connections and pools, by their kind and their name.
    resources: BTreeMap<(&'static str, String), Map>,
}

impl Supplies {
    pub fn add(&mut self, more: Self) {
        self.needs_runner |= more.needs_runner;
        self.needs_context |= more.needs_context;
        self.variables.extend(more.variables);
        self.resources.extend(more.resources);
    }

    /// Returns the variable, for a template.
    pub fn variable(&mut self, name: &str, value: &str) -> String {
        self.variables.insert(name.to_owned(), value.to_owned());
        member("vars", name)
    }

    pub fn resource(&mut self, kind: &'static str, name: &str, keys: Map) {
        self.resources.insert((kind, name.to_owned()), Map::of("name", name).and(keys));
    }

    pub fn into_resources(self) -> Vec<Resource> {
        let values = Map::of("values", Map::from_iter(self.variables));
        let resources = self.resources.into_iter().map(|((kind, _), keys)| (kind, keys));
        let all = resources.chain((!values.is_empty()).then_some(("variables", values)));
        all.map(|(kind, keys)| Resource { namespace: None, kind, comment: String::new(), keys })
            .collect()
    }
}

#[derive(Default)]
pub struct Findings {
    pub notes: Vec<(Topic, String)>,
    pub supplies: Supplies,
    /// Those of the workflow, by their paths.
    pub files: BTreeMap<String, String>,
    /// Tasks to run before it, in order: an ending for the name of each, and its keys.
    pub before: Vec<(String, Map)>,
    /// Whether its script starts in an empty folder.
    pub needs_empty_folder: bool,
}

/// One that has given an error is dropped, with all its findings.
pub struct Scope<'a> {
    pub estate: &'a Estate<'a>,
    pub dag: &'a Dag<'a>,
    pub task: &'a Task,
    pub found: Findings,
    taken: BTreeSet<&'static str>,
}

impl<'a> Scope<'a> {
    pub fn new(estate: &'a Estate<'a>, dag: &'a Dag<'a>, task: &'a Task) -> Self {
        Self { estate, dag, task, found: Findings::default(), taken: BTreeSet::new() }
    }

    pub fn differs(&mut self, note: impl Into<String>) {
        self.found.notes.push((Topic::Differs, note.into()));
    }

    pub fn supply(&mut self, note: impl Into<String>) {
        self.found.notes.push((Topic::Supply, note.into()));
    }

    /// An argument, which then counts as carried over.
    pub fn take(&mut self, name: &'static str) -> Option<&'a Value> {
        self.taken.insert(name);
        self.task.get(name)
    }

    /// For arguments that change nothing of what the task does.
    pub fn ignore(&mut self, names: &[&'static str]) {
        self.taken.extend(names);
    }

    /// The first of these arguments that nothing has taken.
    pub fn left_over(&self, arguments: &'a BTreeMap<String, Value>) -> Option<&'a str> {
        arguments.keys().map(String::as_str).find(|name| !self.taken.contains(name))
    }

    pub fn is_on(&mut self, name: &'static str) -> bool {
        self.take(name).is_some_and(Value::is_truthy)
    }

    pub fn number(&mut self, name: &'static str) -> Result<Option<f64>> {
        let number =
            |it: &Value| it.number().ok_or_else(|| format!("its `{name}` is no plain number"));
        self.take(name).map(number).transpose()
    }

    /// An argument that is the same in every run.
    pub fn constant(&mut self, name: &'static str) -> Result<Option<&'a str>> {
        let value = self.take(name).filter(|it| it.is_truthy());
        value
            .map(|it| it.text().ok_or_else(|| format!("its `{name}` is no plain text")))
            .transpose()
    }

    pub fn filled(&mut self, name: &'static str) -> Result<Option<Filled>> {
        self.take(name).filter(|it| it.is_truthy()).map(|it| template::fill(it, self)).transpose()
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<Text>> {
        self.filled(name)?.as_ref().map(Filled::to_text).transpose()
    }

    pub fn texts(&mut self, name: &'static str) -> Result<Vec<Text>> {
        let items = self.take(name).map(Value::items).unwrap_or_default();
        items.iter().map(|item| template::fill(item, self)?.to_text()).collect()
    }

    /// An argument that is a dictionary of templates.
    pub fn members(&mut self, name: &'static str) -> Result<Vec<(&'a str, Filled)>> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Value::Map(members)) => {
                members.iter().map(|(key, it)| Ok((&**key, template::fill(it, self)?))).collect()
            }
            Some(_) => Err(format!("its `{name}` is no plain dictionary")),
        }
    }

    pub fn map(&mut self, name: &'static str) -> Result<Map> {
        self.members(name)?.iter().map(|(key, it)| Ok((key, it.to_text()?))).collect()
    }

    /// Asks for a secret, and returns its name.
    pub fn secret(&mut self, original: &str, ending: &str, what: &str) -> String {
        let name = format!("{}-{ending}", self.estate.name(original));
        self.supply(format!("the secret `{name}`: {what}"));
        name
    }

    /// Where the value of one of Airflow's variables is.
    pub fn variable(&mut self, key: &str) -> Variable {
        let name = self.estate.name(key);
        if let Some(value) = self.estate.plain_variables.get(key) {
            Variable::Plain(self.found.supplies.variable(&name, value))
        } else if self.estate.store.variables.contains_key(key) || self.estate.store.has_vault {
            Variable::Secret(self.secret(
                key,
                "variable",
                &format!("the value of Airflow's variable `{key}`"),
            ))
        } else {
            self.supply(format!("the variable `{name}`: Airflow had none of that name"));
            Variable::Plain(member("vars", &name))
        }
    }
}

pub enum Variable {
    /// An expression.
    Plain(String),
    /// The secret's name.
    Secret(String),
}
