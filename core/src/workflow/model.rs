//! Workflows, connections and pools, once read and checked.
//!
//! A workflow's JSON is its stored form. The same file always gives the same JSON, and versions
//! outlive releases: a field added here needs a default under which old versions keep their meaning.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{ConnectionTemplates, Control, GivenOutputs, Item, Params, Task, Webhook};
use crate::alert::Subscription;
use crate::calendar::Calendar;
use crate::schedule::Schedule;
use crate::variable::VariableUses;
use crate::zone::Tz;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub name: String,
    pub r#type: String,
    pub with: Value,
    /// Set if `with` reads variables; see [`BoundConnection`](super::BoundConnection).
    pub templates: Option<ConnectionTemplates>,
}

/// A limit on how many of a namespace's tasks run at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    pub slots: u32,
}

#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub owner: Option<String>,
    pub schedule: Option<Schedule>,
    /// The time zone of a workflow that has no schedule.
    pub(super) timezone: Option<Tz>,
    /// A copy of the calendar that it names, as that was when this version was made.
    pub calendar: Option<Calendar>,
    /// The `days_off: run` of a workflow that has no schedule.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub(crate) runs_on_days_off: bool,
    /// The defaults; see [`Workflow::params_with`].
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// What `typed_params` demands. The default of such a parameter is null if it has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub param_rules: BTreeMap<String, super::ParamRule>,
    /// Paths below the workflow file's folder, with no `..` or trailing `/`. `.` is the folder.
    pub files: Vec<String>,
    /// The workflows whose success for a date starts this one.
    pub after: Vec<String>,
    pub webhook: Option<Webhook>,
    /// The other namespaces whose workflows may depend on this one. `*` stands for all.
    pub shared_with: Vec<String>,
    /// The time from a run's start until it is stopped.
    pub timeout: Option<Duration>,
    /// The time from a run's tick until it is late.
    pub deadline: Option<Duration>,
    pub max_active_runs: Option<u32>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub on_failure: OnFailure,
    /// `None` leaves them to the namespace's default.
    pub alerts: Option<Vec<Subscription>>,
    /// The template of each of a run's outputs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
    /// The variables that its templates name.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub vars: VariableUses,
    /// What its one task reads of tasks that it does not have; see [`Workflow::with_only`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub given_outputs: GivenOutputs,
    /// Only an apply acts on this, so it is no part of a version.
    #[serde(skip)]
    pub renamed_from: Option<String>,
    /// No part of a version either. Only the apply that creates the workflow acts on it.
    #[serde(skip)]
    pub starts_disabled: bool,
    pub(super) tasks: Tasks,
}

/// What a task's failure does to the rest of its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Continue,
    Cancel,
}

/// A reference to another workflow.
#[derive(Clone, Copy, Debug)]
pub struct Link<'a> {
    pub kind: LinkKind,
    /// Empty for [`LinkKind::After`].
    pub task: &'a str,
    /// As written: without a namespace, it is in the workflow's own.
    pub name: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    After,
    WaitFor,
    Workflow,
}

impl Workflow {
    /// The tasks, in the order of the file.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = (&str, &Task)> {
        self.tasks.by_name.iter().map(|(name, task)| (name.as_str(), task))
    }

    /// An item of a `for_each` has the definition of its task.
    pub fn task(&self, name: &str) -> Option<&Task> {
        match Item::named(name) {
            None => self.tasks.by_name.get(name),
            Some(item) => self.task(item.task).filter(|task| task.flow.for_each.is_some()),
        }
    }

    /// The task at this position in the file.
    pub fn task_at(&self, index: usize) -> Option<(&str, &Task)> {
        self.tasks.by_name.get_index(index).map(|(name, task)| (name.as_str(), task))
    }

    pub fn index_of(&self, task: &str) -> Option<usize> {
        self.tasks.by_name.get_index_of(task)
    }

    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        let after = self.after.iter().map(|name| Link { kind: LinkKind::After, task: "", name });
        after.chain(self.tasks().filter_map(|(task, definition)| {
            let (kind, name) = match definition.control.as_deref()? {
                Control::Workflow { name, .. } => (LinkKind::Workflow, name),
                Control::WaitFor { workflow, .. } => (LinkKind::WaitFor, workflow),
                _ => return None,
            };
            Some(Link { kind, task, name })
        }))
    }

    pub fn is_shared_with(&self, namespace: &str) -> bool {
        self.shared_with.iter().any(|shared| shared == namespace || shared == "*")
    }

    /// The tasks that need this one directly.
    pub fn dependents(&self, name: &str) -> &[String] {
        self.tasks.by_name.get_index_of(name).map_or(&[], |index| &self.tasks.dependents[index])
    }

    /// Whether a schedule or an `after` makes its runs. Only a run that was made for a date then
    /// stands for that date, and one that was merely triggered on it does not.
    pub fn starts_by_itself(&self) -> bool {
        self.schedule.is_some() || !self.after.is_empty()
    }

    pub fn timezone(&self) -> Tz {
        let of_schedule = self.schedule.as_ref().map(|schedule| schedule.timezone);
        of_schedule.or(self.timezone).unwrap_or(Tz::UTC)
    }
}

/// Stored as a list, because JSON objects promise no order.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tasks {
    by_name: IndexMap<String, Task>,
    /// Parallel to `by_name`.
    dependents: Vec<Vec<String>>,
}

impl Tasks {
    pub fn new(by_name: IndexMap<String, Task>) -> Self {
        let mut dependents = vec![Vec::new(); by_name.len()];
        for (name, task) in &by_name {
            for index in task.needs.iter().filter_map(|need| by_name.get_index_of(need)) {
                dependents[index].push(name.clone());
            }
        }
        Self { by_name, dependents }
    }

    /// For changes that leave `needs` as they are.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&String, &mut Task)> {
        self.by_name.iter_mut()
    }
}

impl Serialize for Tasks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        indexmap::map::serde_seq::serialize(&self.by_name, serializer)
    }
}

impl<'de> Deserialize<'de> for Tasks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        indexmap::map::serde_seq::deserialize(deserializer).map(Self::new)
    }
}
