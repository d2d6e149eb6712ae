//! A workflow's `tasks`, and the `defaults` that they inherit.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::action::Action;
use super::artifacts::Choice;
use super::graph::{Graph, Link};
use super::settings::Templates;
use super::workflow::SMALLEST;
use super::{Reader, control};
use crate::workflow::limits::{INPUTS_LIMIT_BYTES, TASKS_LIMIT, VARIABLE_LIMIT_BYTES};
use crate::workflow::problem::quote;
use crate::workflow::task::{Place, default_savepoint_timeout};
use crate::workflow::template::{self, is_template};
use crate::workflow::yaml::{Entry, Kind, Map, Node, get, inherit, items};
use crate::workflow::{
    BackgroundWork, Backoff, IfUnreachable, Inputs, OnWorkerLoss, Params, PluginInfo, Problem,
    SavepointSignal, Span, Task,
};

/// The keys that every task may have.
pub(super) const FLOW_KEYS: &[&str] = &["needs", "when", "if", "for_each", "allow_failure"];
/// The keys of a task that can be tried again.
pub(super) const RETRY_KEYS: &[&str] =
    &["retries", "retry_delay", "retry_backoff", "max_retry_delay"];
const WORKER_KEYS: &[&str] = &[
    "run",
    "uses",
    "with",
    "env",
    "secrets",
    "worker",
    "connections",
    "run_as",
    "limits",
    "outputs",
    "artifacts",
    "artifacts_from",
    "pool",
    "priority",
    "timeout",
    "alert_after",
    "poll_every",
    "kill_grace",
    "background_work",
    "on_worker_loss",
    "if_unreachable",
    "max_worker_losses",
    "savepoint_signal",
    "savepoint_timeout",
];
pub(super) static KEYS: LazyLock<Vec<&str>> =
    LazyLock::new(|| [WORKER_KEYS, FLOW_KEYS, RETRY_KEYS, control::KEYS, &["extends"]].concat());
pub(super) const BACKGROUND_WORK: &[(&str, BackgroundWork)] =
    &[("fail", BackgroundWork::Fail), ("kill", BackgroundWork::Kill)];
pub(super) const ON_WORKER_LOSS: &[(&str, OnWorkerLoss)] = &[
    ("restart", OnWorkerLoss::Restart),
    ("reattach", OnWorkerLoss::Reattach),
    ("fail", OnWorkerLoss::Fail),
];
pub(super) const IF_UNREACHABLE: &[(&str, IfUnreachable)] = &[
    ("restart", IfUnreachable::Restart),
    ("wait", IfUnreachable::Wait),
    ("fail", IfUnreachable::Fail),
];
pub(super) const SAVEPOINT_SIGNAL: &[(&str, SavepointSignal)] = &[
    ("USR1", SavepointSignal::Usr1),
    ("USR2", SavepointSignal::Usr2),
    ("SIGUSR1", SavepointSignal::Usr1),
    ("SIGUSR2", SavepointSignal::Usr2),
];
const DEFAULT_KILL_GRACE: Duration = Duration::from_secs(10);
const DEFAULT_MAX_WORKER_LOSSES: u32 = 3;
const DEFAULT_MAX_RETRY_DELAY: Duration = Duration::from_secs(60 * 60);

pub(super) fn is_key(key: &str) -> bool {
    KEYS.contains(&key)
}

impl Reader<'_> {
    pub fn tasks(&mut self, workflow: &Map, span: Span, params: &Params) -> IndexMap<String, Task> {
        let nodes = self.map_at(workflow, "tasks");
        let span = workflow.get("tasks").map_or(span, |entry| entry.key_span);
        if nodes.is_empty()
            && get(workflow, "tasks").is_none_or(|node| matches!(node.kind, Kind::Map(_)))
        {
            self.problems.error(span, "the workflow has no tasks", SMALLEST);
        }
        if nodes.len() > TASKS_LIMIT {
            let message = format!("the workflow has more than {TASKS_LIMIT} tasks");
            self.problems.error(span, message, "split it");
            return IndexMap::new();
        }
        let defaults_bytes = get(workflow, "defaults").map_or(0, |node| node.size_bytes);
        if let Err(problem) = self.budget.spend(defaults_bytes.saturating_mul(nodes.len()), span) {
            self.problems.push(problem);
            return IndexMap::new();
        }

        let defaults = self.map_at(workflow, "defaults");
        self.check_keys(&defaults, &[WORKER_KEYS, FLOW_KEYS, RETRY_KEYS].concat());
        let default_with = self.map_at(&defaults, "with");
        let mut tasks = TaskReader {
            graph: Graph::new(&nodes),
            reader: self,
            params,
            defaults: &defaults,
            default_with: &default_with,
            plugins_used: BTreeMap::new(),
            artifact_choices: IndexMap::new(),
            current: Current::default(),
        };
        let mut by_name = IndexMap::with_capacity(nodes.len());
        for (index, (name, entry)) in nodes.iter().enumerate() {
            by_name.extend(tasks.task(index, name, entry).map(|task| (name.to_string(), task)));
        }
        // A task that could not be read might have used the default.
        if by_name.len() == nodes.len() {
            tasks.check_default_with_is_used();
            tasks.reader.resolve_artifact_sources(&mut by_name, &tasks.artifact_choices);
        }
        tasks.graph.check(&mut tasks.reader.problems);
        by_name
    }
}

pub(super) struct TaskReader<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    graph: Graph<'r>,
    pub params: &'r Params,
    defaults: &'r Map,
    pub default_with: &'r Map,
    pub plugins_used: BTreeMap<&'a str, &'a PluginInfo>,
    artifact_choices: IndexMap<String, Choice>,
    pub current: Current,
}

/// What the templates of the task that is being read can see, and what they have read.
#[derive(Default)]
pub(super) struct Current {
    index: usize,
    pub needs: Vec<String>,
    /// The items of its `for_each`, once they have been read.
    pub items: Option<Value>,
    reads: BTreeSet<String>,
    /// The templates in its `env` and `with`.
    pub templates: Templates,
}

impl TaskReader<'_, '_> {
    fn task(&mut self, index: usize, name: &str, entry: &Entry) -> Option<Task> {
        self.reader.check_name(name, entry.key_span);
        if entry.value.scalar().is_some() && !entry.value.is_null() {
            let help = format!("to run a script, write `{name}: {{run: ...}}`");
            self.reader.mismatch(&entry.value, "a task's keys", &help);
            return None;
        }
        let own =
            if entry.value.is_null() { Rc::default() } else { self.reader.map(&entry.value)? };
        self.reader.check_keys(&own, &KEYS);
        let control_key = control::KEYS.iter().copied().find(|key| own.contains_key(*key));
        let mut map = self.with_defaults(&own);
        if let Some(key) = control_key {
            self.drop_inapplicable_keys(key, &own, &mut map);
        }
        let map = &map;

        let needs = self.needs(index, map, !own.contains_key("needs"));
        self.current = Current { index, needs, ..Current::default() };
        let flow = self.flow(map, &own);
        let env = self.env(map);
        let secrets = self.secrets(map, &env);
        let connections = self.reader.script_connections(map);
        let action = match control_key {
            Some(key) => self.control(name, key, &map[key]),
            None => self.action(name, entry.key_span, map),
        };
        let (mut templates, nodes): (Vec<_>, Vec<_>) = self.current.templates.drain(..).unzip();
        for node in nodes {
            self.check_template(node.scalar().unwrap_or_default(), node.span);
        }
        // The order of keys in the file must not make a new version.
        templates.sort();
        if let Some(node) = get(map, "artifacts_from") {
            let is_inherited = !own.contains_key("artifacts_from");
            let choice = Choice { node: node.clone(), is_inherited };
            self.artifact_choices.insert(name.to_owned(), choice);
        }
        let worker = self.labels(map);
        let pool = get(map, "pool").and_then(|node| self.pool(node));

        let reader = &mut *self.reader;
        let [retries, max_worker_losses] =
            ["retries", "max_worker_losses"].map(|key| reader.count(get(map, key)?));
        let [retry_delay, kill_grace] =
            ["retry_delay", "kill_grace"].map(|key| reader.duration(get(map, key)?));
        let [timeout, alert_after, savepoint_timeout] = [
            ("timeout", "a timeout of zero would end every attempt"),
            ("alert_after", "with zero every task would run long"),
            ("savepoint_timeout", "a timeout of zero would fail every savepoint"),
        ]
        .map(|(key, if_zero)| reader.time_limit(get(map, key)?, if_zero));
        // A task without an action is still read to its end, for its other problems.
        let has_action = action.is_some();
        let Action { uses, connection, with, control } = action.unwrap_or_default();
        let Current { needs, reads, .. } = std::mem::take(&mut self.current);
        let poll_every = reader.poll_every(map, &uses, timeout);
        let task = Task {
            needs,
            flow,
            uses,
            control,
            connection,
            inputs: Inputs { env: env.into(), with: with.into_iter().collect() },
            reads: reads.into_iter().collect(),
            artifacts: reader.artifacts(map),
            artifact_sources: Vec::new(),
            secrets,
            connections,
            worker,
            pool,
            retry_backoff: reader.backoff(map, retry_delay.unwrap_or_default()),
            priority: get(map, "priority").and_then(|node| reader.priority(node)).unwrap_or(0),
            run_as: get(map, "run_as").and_then(|node| reader.fixed_text(node, "`run_as`")),
            limits: reader.task_limits(map),
            outputs: reader.task_outputs(map),
            retries: retries.unwrap_or(0),
            retry_delay: retry_delay.unwrap_or_default(),
            timeout,
            alert_after,
            poll_every,
            kill_grace: kill_grace.unwrap_or(DEFAULT_KILL_GRACE),
            savepoint_signal: get(map, "savepoint_signal")
                .and_then(|node| reader.choice(node, SAVEPOINT_SIGNAL)),
            savepoint_timeout: savepoint_timeout.unwrap_or_else(default_savepoint_timeout),
            background_work: reader.choice_at(map, "background_work", BACKGROUND_WORK),
            on_worker_loss: reader.choice_at(map, "on_worker_loss", ON_WORKER_LOSS),
            if_unreachable: reader.choice_at(map, "if_unreachable", IF_UNREACHABLE),
            max_worker_losses: max_worker_losses.unwrap_or(DEFAULT_MAX_WORKER_LOSSES),
            templates,
        };
        let task = has_action.then_some(task)?;
        if serde_json::to_vec(&task.inputs).is_ok_and(|json| json.len() > INPUTS_LIMIT_BYTES) {
            let message = format!("this task is larger than {} MiB", INPUTS_LIMIT_BYTES >> 20);
            let help = "move its script or its data to `files`";
            reader.problems.error(entry.key_span, message, help);
        }
        Some(task)
    }

    /// `with` waits until the plugin is known.
    fn with_defaults(&self, own: &Map) -> Map {
        let has_action = own.contains_key("run") || own.contains_key("uses");
        let mut map = own.clone();
        for (key, default) in self.defaults {
            match &**key {
                "with" => {}
                "run" | "uses" if has_action => {}
                _ => inherit(&mut map, key, default),
            }
        }
        map
    }

    fn needs(&mut self, index: usize, map: &Map, inherited: bool) -> Vec<String> {
        let mut needs = IndexSet::new();
        for node in items(get(map, "needs")) {
            let Some(name) = self.reader.text(node) else { continue };
            match self.graph.index_of(name) {
                // `defaults: {needs: setup}` is for every task but `setup`.
                Some(need) if need == index && inherited => {}
                Some(need) if needs.insert(name) => {
                    self.graph.needs[index].push(Link { to: need, span: node.span })
                }
                Some(_) => {}
                None if name.contains([',', ' ']) => {
                    let help = "write several as a list: `[a, b]`";
                    self.reader.mismatch(node, "the name of a task", help);
                }
                None => self.reader.problems.unknown(node.span, "task", name, self.graph.names()),
            }
        }
        needs.into_iter().map(str::to_owned).collect()
    }

    fn env(&mut self, map: &Map) -> BTreeMap<String, String> {
        let mut env = BTreeMap::new();
        for (name, entry) in self.reader.map_at(map, "env").iter() {
            if let Err(problem) = check_variable(name, entry) {
                self.reader.problems.push(problem);
            }
            let Some(text) = self.reader.text(&entry.value) else { continue };
            if is_template(text) {
                self.current.templates.push((Place::Env(name.to_string()), entry.value.clone()));
            }
            env.insert(name.to_string(), text.to_owned());
        }
        env
    }

    fn secrets(&mut self, map: &Map, env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut secrets = BTreeMap::new();
        let entries = self.reader.map_at(map, "secrets");
        for (variable, entry) in entries.iter().filter(|(_, entry)| !entry.value.is_null()) {
            if let Err(problem) = check_variable(variable, entry) {
                self.reader.problems.push(problem);
            } else if env.contains_key(&**variable) {
                let message = format!("{} is in both `env` and `secrets`", quote(variable));
                self.reader.problems.error(entry.key_span, message, "keep one of them");
            }
            secrets.extend(self.reader.name(&entry.value).map(|name| (variable.to_string(), name)));
        }
        secrets
    }

    fn labels(&mut self, map: &Map) -> BTreeMap<String, String> {
        let labels = self.reader.map_at(map, "worker");
        (labels.iter())
            .filter(|(_, entry)| !entry.value.is_null())
            .filter_map(|(name, entry)| {
                Some((name.to_string(), self.reader.fixed_text(&entry.value, "a label")?))
            })
            .collect()
    }

    fn pool(&mut self, node: &Node) -> Option<String> {
        let name = self.reader.name(node)?;
        self.reader.spans.pools.entry(name.clone()).or_insert(node.span);
        Some(name)
    }

    /// Notes the tasks that a template reads. Returns whether it reads `item`.
    pub fn check_template(&mut self, source: &str, span: Span) -> bool {
        let Current { index, needs, items, reads, .. } = &mut self.current;
        let found =
            template::check(source, span, self.params, items.as_ref(), &mut self.reader.problems);
        self.reader.check_optional_params(&found, span);
        self.reader.vars.add(found.vars);
        if found.any_need {
            reads.extend(needs.iter().cloned());
        }
        for name in found.named {
            match self.graph.index_of(&name) {
                Some(to) => self.graph.reads.push((*index, Link { to, span })),
                None => self.reader.problems.unknown(span, "task", &name, self.graph.names()),
            }
            reads.insert(name);
        }
        if found.calendar {
            self.reader.require_calendar("counting business days", span);
        }
        found.item
    }
}

impl Reader<'_> {
    fn backoff(&mut self, task: &Map, first_delay: Duration) -> Option<Backoff> {
        let limit = get(task, "max_retry_delay").and_then(|node| self.duration(node));
        let node = get(task, "retry_backoff")?;
        let factor = node.scalar().and_then(|text| text.parse().ok());
        let factor = factor.filter(|factor| (1.0..=100.0).contains(factor));
        let help = "with `2`, each delay is twice the last";
        let factor = self.expect(factor, node, "a factor from 1 to 100", help)?;
        if first_delay.is_zero() {
            let message = "`retry_backoff` has no delay to multiply";
            self.problems.error(node.span, message, "add `retry_delay`");
        }
        Some(Backoff { factor, limit: limit.unwrap_or(DEFAULT_MAX_RETRY_DELAY.max(first_delay)) })
    }

    fn priority(&mut self, node: &Node) -> Option<i16> {
        let priority = node.scalar().and_then(|text| text.parse().ok());
        self.expect(priority, node, "a priority", "write a whole number from -32768 to 32767")
    }
}

fn check_variable(name: &str, entry: &Entry) -> Result<(), Problem> {
    let valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let (cause, help) = if !valid {
        ("is not a valid name for a variable", "use A-Z, a-z, `_` and, after the first, 0-9")
    } else if name.starts_with("REMORA_") {
        ("starts with `REMORA_`, which is reserved", "choose another name")
    } else if name.len() + entry.value.scalar().map_or(0, str::len) > VARIABLE_LIMIT_BYTES {
        ("is too large for a variable", "move the value to `files`")
    } else {
        return Ok(());
    };
    Err(Problem::error(entry.key_span, format!("{} {cause}", quote(name))).with_help(help))
}
