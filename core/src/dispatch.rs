//! Which worker gets which work.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{DEFAULT_NAMESPACE, TaskId};
use crate::run::{RunHead, TaskRun};
use crate::worker::{Feature, Holder, Offer};
use crate::workflow::{Item, Task, Workflow};

/// What a task requires of a worker. Tasks with equal requirements share a queue, so work that no worker
/// can take holds up nothing else. The `requirements` columns store this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Requirements {
    pub namespace: String,
    pub plugin: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<Feature>,
}

impl Requirements {
    pub fn new(namespace: &str, task: &Task) -> Self {
        Self {
            namespace: namespace.to_owned(),
            plugin: task.uses.clone(),
            labels: task.worker.clone(),
            run_as: task.run_as.clone(),
            features: Feature::required_by(task),
        }
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} plugin", self.plugin)?;
        for (name, value) in &self.labels {
            write!(f, " and the label {name}={value}")?;
        }
        self.run_as.iter().try_for_each(|user| write!(f, " and --run-as {user}"))?;
        self.features.iter().try_for_each(|feature| write!(f, " and support for {feature}"))?;
        let namespace = Some(&self.namespace).filter(|it| *it != DEFAULT_NAMESPACE);
        namespace.map_or(Ok(()), |namespace| write!(f, ", for the namespace {namespace}"))
    }
}

/// A run with more tasks than this, or a `for_each` with more items, could fill every slot for long.
const BULK_TASKS: usize = 1000;

/// A task's position among its namespace's: the lowest goes first. Backfills go after all other work. The
/// tasks of a very large run, and a sensor's later tries, go after others of their priority.
pub fn rank(workflow: &Workflow, task: &TaskRun, run: &RunHead) -> i32 {
    let priority = workflow.task(&task.name).map_or(0, |task| task.priority);
    let is_bulk = workflow.tasks().len() > BULK_TASKS
        || task.not_yet.is_some()
        || Item::named(&task.name).is_some_and(|item| item.index as usize >= BULK_TASKS);
    (i32::from(run.is_backfilling) << 18) - 2 * i32::from(priority) + i32::from(is_bulk)
}

/// A pool, and the tasks that hold its slots.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PoolLoad {
    pub namespace: String,
    pub name: String,
    pub slots: u32,
    pub holders: Vec<TaskId>,
    /// The lost workers on whose hosts an attempt that could not be killed keeps a slot.
    #[serde(default)]
    pub unconfirmed_on: Vec<String>,
}

impl PoolLoad {
    pub fn is_full(&self) -> bool {
        self.holders.len() >= self.slots as usize
    }
}

/// A worker that takes work, and what it holds now.
#[derive(Clone, Copy, Debug)]
pub struct Load<'a> {
    pub holder: &'a Holder,
    pub offer: &'a Offer,
    pub processes: u32,
    pub inquiries: u32,
}

impl Load<'_> {
    pub fn free_slots(&self) -> u32 {
        self.offer.slots.saturating_sub(self.processes)
    }
}

/// Gives a process to the worker with the most free slots.
pub fn place_process<'a>(workers: &mut [Load<'a>], wanted: &Requirements) -> Option<Load<'a>> {
    // Counting is cheap and matching is not, so only a worker that would be better is matched.
    let chosen = workers.iter_mut().rev().fold(None, |best: Option<&mut Load>, load| {
        let to_beat = best.as_deref().map_or(0, Load::free_slots);
        if load.free_slots() > to_beat && load.offer.serves(wanted) { Some(load) } else { best }
    })?;
    chosen.processes += 1;
    Some(*chosen)
}

/// Gives an inquiry to the worker with the fewest inquiries. Inquiries take no slot.
pub fn place_inquiry<'a>(workers: &mut [Load<'a>], wanted: &Requirements) -> Option<Load<'a>> {
    let fitting = workers.iter_mut().filter(|load| load.offer.serves(wanted));
    let chosen = fitting.min_by_key(|load| load.inquiries)?;
    chosen.inquiries += 1;
    Some(*chosen)
}
