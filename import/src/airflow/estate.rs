//! All the DAGs of an import, with what each must know of the others.

use std::collections::{BTreeMap, BTreeSet};

use super::assets::{self, Start};
use super::description::{self, Description, Installation, Store, Task};
use super::flow;
use super::moment::Moment;
use super::timing::{Patterns, Timing};
use super::value::Value;
use crate::Result;
use crate::names::Names;

/// Remora's limits for one variable, and, with room to spare, for those of a namespace.
const VARIABLE_LIMIT_BYTES: usize = 8 << 10;
const VARIABLES_LIMIT_BYTES: usize = 200 << 10;

pub struct Estate<'a> {
    pub airflow: &'a Installation,
    pub store: &'a Store,
    /// By their IDs.
    pub dags: BTreeMap<&'a str, Dag<'a>>,
    /// The variables whose values can be written. The others become secrets.
    pub plain_variables: BTreeMap<&'a str, &'a str>,
    /// The names here of Airflow's variables, connections and pools.
    names: BTreeMap<&'a str, String>,
}

pub struct Dag<'a> {
    pub facts: &'a description::Dag,
    pub name: String,
    pub timing: Timing,
    /// Each after those that it needs.
    pub order: Vec<&'a Task>,
    tasks: BTreeMap<&'a str, (&'a Task, String)>,
    /// The IDs of the tasks whose XComs another may read.
    pub read: BTreeSet<&'a str>,
    /// The IDs of the tasks that a run may skip.
    pub skippable: BTreeSet<&'a str>,
    /// Whether it has the parameters `conf` and `logical_date`.
    pub takes_conf: bool,
    pub takes_date: bool,
    pub start: Start<'a>,
    /// The workflows that each task starts, because it updates an asset.
    pub starts: BTreeMap<&'a str, BTreeSet<String>>,
}

impl<'a> Estate<'a> {
    pub fn of(description: &'a Description, workflow_names: &mut Names) -> Result<Self> {
        let Description { airflow, store, .. } = description;
        if !airflow.is_2() && !airflow.version.starts_with("3.") {
            return Err(format!("it is of Airflow {}, and not of 2 or 3", airflow.version));
        }
        let (mut dags, mut patterns) = (BTreeMap::new(), Patterns::new());
        for facts in &description.dags {
            let timing = Timing::of(&facts.timetable, airflow.now.0, &mut patterns);
            let dag = Dag::of(facts, workflow_names.claim(&facts.id), timing)?;
            if let Some(other) = dags.insert(&*facts.id, dag) {
                let (id, files) = (&facts.id, format!("{} and {}", other.facts.file, facts.file));
                return Err(format!("the DAG `{id}` is in both {files}: remove one"));
            }
        }
        for task in description.dags.iter().flat_map(|dag| &dag.tasks) {
            let target = task.get("trigger_dag_id").and_then(Value::text);
            if let Some(target) = target.and_then(|id| dags.get_mut(id)) {
                target.allow_for(task);
            }
        }
        assets::link(&mut dags);

        let (mut room, mut plain_variables) = (VARIABLES_LIMIT_BYTES, BTreeMap::new());
        for (key, value) in &store.variables {
            let Some(value) = value.as_deref().filter(|it| !it.contains('\0')) else { continue };
            if value.len() <= VARIABLE_LIMIT_BYTES && key.len() + value.len() <= room {
                room -= key.len() + value.len();
                plain_variables.insert(&**key, value);
            }
        }
        let mut taken = Names::default();
        super::hosted::VARIABLES.iter().for_each(|name| _ = taken.claim(name));
        let keys = store.variables.keys().chain(store.connections.keys()).chain(store.pools.keys());
        let keys = BTreeSet::from_iter(keys);
        // A variable from Airflow's environment is found in any case, and is one variable here.
        let in_lower_case = |key: &str| {
            let (lower, value) = store.variables.get_key_value(&key.to_lowercase())?;
            (lower != key && store.variables.get(key) == Some(value) && value.is_some())
                .then_some(&**lower)
        };
        let own = keys.iter().filter(|key| in_lower_case(key).is_none());
        let mut names = BTreeMap::from_iter(own.map(|key| (&***key, taken.claim(key))));
        for key in keys {
            let name = in_lower_case(key).and_then(|lower| names.get(lower)).cloned();
            names.extend(name.map(|name| (&**key, name)));
        }
        Ok(Self { airflow, store, dags, plain_variables, names })
    }

    /// The name here of a variable, a connection or a pool.
    pub fn name(&self, original: &str) -> String {
        self.names.get(original).cloned().unwrap_or_else(|| Names::default().claim(original))
    }

    pub fn dag(&self, id: &str) -> Result<&Dag<'a>> {
        self.dags.get(id).ok_or_else(|| format!("it names a DAG that is not in the import: `{id}`"))
    }
}

impl<'a> Dag<'a> {
    fn of(facts: &'a description::Dag, name: String, timing: Timing) -> Result<Self> {
        let mut names = Names::default();
        let tasks = facts.tasks.iter().map(|task| (&*task.id, (task, names.claim(&task.id))));
        let tasks = BTreeMap::from_iter(tasks);
        let order = flow::in_order(&facts.tasks);
        let order =
            order.ok_or_else(|| format!("the tasks of `{}` do not form a DAG", facts.id))?;
        let mentions_conf = facts.tasks.iter().any(|task| task.mentions.contains("conf"));
        Ok(Self {
            skippable: flow::skippable(&order),
            read: facts.tasks.iter().flat_map(|task| &task.reads).map(String::as_str).collect(),
            takes_conf: mentions_conf && !facts.params.contains_key("conf"),
            takes_date: false,
            start: Start::Otherwise,
            starts: BTreeMap::new(),
            facts,
            name,
            timing,
            order,
            tasks,
        })
    }

    /// Gives it the parameters with which a `TriggerDagRunOperator` starts it.
    fn allow_for(&mut self, trigger: &Task) {
        self.takes_conf |= trigger.is_on("conf") && !self.facts.params.contains_key("conf");
        let has_date = trigger.is_on("logical_date") || trigger.is_on("execution_date");
        let is_free = !self.facts.params.contains_key("logical_date");
        let has_no_ticks =
            ["NullTimetable", "OnceTimetable"].contains(&&*self.facts.timetable.class);
        if has_date && is_free && has_no_ticks {
            self.takes_date = true;
            (self.timing.start, self.timing.end) =
                (Ok(Moment::given_date()), Ok(Moment::given_date()));
        }
    }

    pub fn task(&self, id: &str) -> Result<&'a Task> {
        let found = self.tasks.get(id).map(|(task, _)| *task);
        found.ok_or_else(|| format!("it names a task that is not there: `{id}`"))
    }

    /// The name here of a task.
    pub fn name_of<'b>(&'b self, id: &'b str) -> &'b str {
        self.tasks.get(id).map_or(id, |(_, name)| name)
    }

    /// The task, in a template.
    pub fn reference(&self, id: &str) -> String {
        crate::text::member("tasks", self.name_of(id))
    }
}
