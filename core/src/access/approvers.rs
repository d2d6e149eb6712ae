//! Approvals that name who may give them, and the ways around them that are closed to others.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Caller, Permission};
use crate::run::TaskState;
use crate::workflow::{Control, Item, When, Workflow};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approvers {
    /// In lower case.
    pub people: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    /// Tokens that belong to no person.
    pub tokens: BTreeSet<String>,
}

impl Approvers {
    /// A token that is named like a person is not that person, and nor is the reverse.
    pub fn admit(&self, caller: &Caller) -> bool {
        match &caller.person {
            Some(person) => {
                self.people.contains(&caller.name)
                    || person.groups.iter().any(|group| self.groups.contains(group))
            }
            None => self.tokens.contains(&caller.name),
        }
    }
}

/// As in `ann or the group finance`.
impl fmt::Display for Approvers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let groups = self.groups.iter().map(|name| format!("the group {name}"));
        let tokens = self.tokens.iter().map(|name| format!("the token {name}"));
        let all = self.people.iter().cloned().chain(groups).chain(tokens);
        f.write_str(&Vec::from_iter(all).join(" or "))
    }
}

/// The approvals of a workflow that a caller may not give.
pub struct ClosedGates<'a> {
    workflow: &'a Workflow,
    gates: Vec<(&'a str, &'a Approvers)>,
}

impl<'a> ClosedGates<'a> {
    pub fn of(workflow: &'a Workflow, caller: &Caller) -> Self {
        let gates = workflow.tasks().filter_map(|(name, task)| match task.control.as_deref()? {
            Control::Approval { approvers: Some(approvers), .. } => Some((name, approvers)),
            _ => None,
        });
        Self { workflow, gates: gates.filter(|(_, approvers)| !approvers.admit(caller)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.gates.is_empty()
    }

    /// Whether the caller may approve or reject `task`.
    pub fn check_review(&self, task: &str) -> Result<(), String> {
        match self.gates.iter().find(|(gate, _)| *gate == Item::task_of(task)) {
            Some((gate, approvers)) => Err(format!("only {approvers} may decide on {gate}")),
            None => Ok(()),
        }
    }

    /// A mark on the approval would stand in for it. One on a task behind it that has not begun would
    /// let the tasks after that one start without it.
    pub fn check_mark(
        &self,
        task: &str,
        state_of: impl Fn(&str) -> Option<TaskState>,
    ) -> Result<(), String> {
        use TaskState::{Cancelled, Pending, Skipped, Succeeded, UpstreamFailed};

        self.check_review(task)?;
        let has_begun =
            !matches!(state_of(task), None | Some(Pending | Skipped | UpstreamFailed | Cancelled));
        self.check_not_behind(Item::task_of(task), |gate| {
            has_begun || state_of(gate) == Some(Succeeded)
        })
    }

    /// Marking a task as skipped also skips an approval after it, and a task behind that one with
    /// `when: none_failed` would then start.
    pub fn check_skip(
        &self,
        task: &str,
        state_of: impl Fn(&str) -> Option<TaskState>,
    ) -> Result<(), String> {
        let when = |name: &str| self.workflow.task(name).map(|task| task.flow.when);
        let skipped = self.behind(Item::task_of(task), |name| {
            !matches!(when(name), Some(When::NoneFailed | When::AllDone))
        });
        let would_open = |gate: &str| {
            skipped.contains(gate)
                && state_of(gate) != Some(TaskState::Succeeded)
                && self.behind(gate, |_| true).iter().any(|it| when(it) == Some(When::NoneFailed))
        };
        match self.gates.iter().find(|(gate, _)| would_open(gate)) {
            Some((gate, approvers)) => {
                Err(format!("that would also skip {gate}, which only {approvers} may approve"))
            }
            None => Ok(()),
        }
    }

    /// Whether the caller may give other parameters to a run that stays on an `earlier` version. That is
    /// new work, so it must not get past an approval that has been added or narrowed since.
    pub fn check_corrections(&self, earlier: &ClosedGates) -> Result<(), String> {
        match self.gates.iter().find(|(gate, _)| earlier.check_review(gate).is_ok()) {
            Some((gate, approvers)) => Err(format!(
                "{gate} now needs the approval of {approvers}, so other parameters take the latest version"
            )),
            None => Ok(()),
        }
    }

    /// Whether the caller may have only these tasks run. Each must still come after its approvals,
    /// which takes all the tasks in between too.
    pub fn check_selection(&self, selected: &BTreeSet<String>) -> Result<(), String> {
        selected.iter().try_for_each(|task| {
            self.check_not_behind(task, |gate| {
                selected.contains(gate)
                    && self.behind(gate, |it| selected.contains(it)).contains(&**task)
            })
        })
    }

    /// Whether the caller may move a run of this workflow back to an earlier version, which may not ask
    /// for the approval. An operator could apply that version again anyway.
    pub fn check_move_back(&self, caller: &Caller, namespace: &str) -> Result<(), String> {
        match self.gates.first().filter(|_| !caller.may_in(Permission::Operate, namespace)) {
            Some((gate, approvers)) => Err(format!(
                "{gate} needs the approval of {approvers}, so only they or an operator may choose an earlier version"
            )),
            None => Ok(()),
        }
    }

    fn check_not_behind(&self, task: &str, is_met: impl Fn(&str) -> bool) -> Result<(), String> {
        let is_in_the_way = |gate| !is_met(gate) && self.behind(gate, |_| true).contains(task);
        match self.gates.iter().find(|(gate, _)| is_in_the_way(gate)) {
            Some((gate, approvers)) => {
                Err(format!("{task} comes after {gate}, which only {approvers} may approve"))
            }
            None => Ok(()),
        }
    }

    /// The tasks after `gate`, by way of those that `is_included` accepts.
    fn behind(&self, gate: &str, is_included: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let (mut found, mut left) = (BTreeSet::new(), vec![gate.to_owned()]);
        while let Some(name) = left.pop() {
            for next in self.workflow.dependents(&name) {
                if is_included(next) && found.insert(next.clone()) {
                    left.push(next.clone());
                }
            }
        }
        found
    }
}
