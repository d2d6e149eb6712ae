//! The parts of a task that a master acts on by itself: whether it runs, how often, and the kinds
//! of task that need no worker. All text here may be a template.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Params;
use crate::access::Approvers;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    pub when: When,
    /// The task's `if`.
    pub condition: Option<Box<Condition>>,
    pub for_each: Option<Box<ForEach>>,
    pub allow_failure: bool,
}

/// How its needs must have ended for a task to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    #[default]
    AllSucceeded,
    AllDone,
    AnyFailed,
    AnySucceeded,
    NoneFailed,
}

impl When {
    /// Whether the task is there to deal with a failure, so that `on_failure: cancel` spares it.
    pub fn handles_failure(self) -> bool {
        matches!(self, Self::AllDone | Self::AnyFailed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub template: String,
    /// The template reads `item`, so it is evaluated for each item and not for the task.
    pub is_per_item: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForEach {
    /// A list, or a template that gives one.
    pub items: Value,
    pub max_active: Option<u32>,
}

/// One item of a `for_each`. It runs as a task of its own, named like `load[3]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("{task}[{index}]")]
pub struct Item<'a> {
    pub task: &'a str,
    pub index: u32,
}

impl<'a> Item<'a> {
    pub fn named(name: &'a str) -> Option<Self> {
        let (task, digits) = name.strip_suffix(']')?.split_once('[')?;
        let index: u32 = digits.parse().ok()?;
        (index.to_string() == digits).then_some(Self { task, index })
    }

    /// The task that `name` is an item of, or else `name` itself.
    pub fn task_of(name: &'a str) -> &'a str {
        Self::named(name).map_or(name, |item| item.task)
    }

    /// The names of a task's first `count` items.
    pub fn names(task: &str, count: u32) -> impl Iterator<Item = String> {
        (0..count).map(move |index| Item { task, index }.to_string())
    }
}

/// What a task does that needs no worker and no slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Workflow {
        name: String,
        params: Params,
    },
    WaitFor {
        workflow: String,
        task: Option<String>,
        period: Period,
    },
    Assert {
        that: Vec<String>,
        message: Option<String>,
    },
    Sleep(String),
    SleepUntil(String),
    Approval {
        message: Option<String>,
        /// Left out when there are none, so that a version's digest stays as it was.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approvers: Option<Approvers>,
    },
}

/// Which runs a `wait_for` means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    SameDate,
    At(String),
    /// `Between(from, to)`. It is stored as a list.
    Between(String, String),
}
