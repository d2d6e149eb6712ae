//! A run as a command's decision sees it, and which of its tasks a retry or a mark would reset.

use std::collections::{BTreeMap, BTreeSet};

use super::needs::{NeedOutcome, Needs};
use super::{
    Amended, Amendment, Refusal, Relatives, RetryScope, Run, RunHead, RunState, TaskRun, TaskState,
};
use crate::attempt::Attempt;
use crate::id::RunId;
use crate::workflow::{Control, Item, Outputs, Params, When, Workflow};

type Tasks = BTreeMap<String, TaskRun>;

pub struct Snapshot<'a> {
    pub head: &'a RunHead,
    pub workflow: &'a Workflow,
    /// Every task and item, unless the verb concerns only one task.
    pub tasks: &'a Tasks,
    /// At least the open attempts.
    pub attempts: Vec<&'a Attempt>,
    pub relatives: &'a Relatives,
}

/// What the decision on a command has worked out for its execution.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The tasks to reset to `pending`.
    pub reset: BTreeSet<String>,
    /// The tasks downstream of `reset` whose items, sub-workflow or approval no longer count.
    pub stale: BTreeSet<String>,
    /// Set if the run's version or its parameters change.
    pub amended: Option<Box<Amended>>,
    /// The tasks that an amendment changes, as they are before `reset` applies.
    pub carried: Vec<TaskRun>,
    /// The run's parameters after an amendment.
    pub params: Option<Params>,
    /// A newer run has done the work that is to run again; see [`super::superseded_by`].
    pub newer_run: Option<RunId>,
}

impl Run {
    pub(super) fn snapshot(&self) -> Snapshot<'_> {
        let Self { head, workflow, tasks, relatives, .. } = self;
        let attempts = self.attempts.values().flatten().collect();
        Snapshot { head, workflow, tasks, attempts, relatives }
    }
}

impl Snapshot<'_> {
    pub(super) fn plan_retry(
        &self,
        scope: &RetryScope,
        amendment: &Amendment,
    ) -> Result<Plan, Refusal> {
        self.check_is_not_stopping()?;
        match self.target(amendment)? {
            // The queued runs of a backfill would all meet the same fault.
            Some(target) if self.head.is_new() && *scope == RetryScope::Failed => {
                Ok(self.plan_fresh_start(target))
            }
            target => {
                self.check_has_started()?;
                match target {
                    Some(target) => self.plan_move(target, Some(scope)),
                    None => self.plan_reset(self.retried(scope)?, None),
                }
            }
        }
    }

    pub(super) fn retried(&self, scope: &RetryScope) -> Result<BTreeSet<String>, Refusal> {
        Ok(match scope {
            RetryScope::Failed => self.with_downstream(self.failures()?, |task| {
                was_passed_over(task) || self.has_handled_a_failure(task)
            }),
            RetryScope::Only(name) => self.with_downstream(self.retry_targets(name)?, |task| {
                task.state == TaskState::UpstreamFailed
            }),
            RetryScope::From(name) => self.with_downstream(self.retry_targets(name)?, |_| true),
        })
    }

    pub(super) fn plan_mark(
        &self,
        name: &str,
        is_forced: bool,
        outputs: &Outputs,
    ) -> Result<Plan, Refusal> {
        self.check_has_started()?;
        let task = self.find(name)?;
        if task.state.has_ended() {
            self.check_is_not_stopping()?;
            let mut reset = self.with_downstream(vec![name.to_owned()], was_passed_over);
            reset.remove(name);
            let has_news = outputs.iter().any(|(key, value)| task.outputs.get(key) != Some(value));
            let mut plan = self.plan_reset(reset, has_news.then_some(&task.name))?;
            // A mark on a void approval is itself the new answer.
            plan.reset.remove(name);
            return Ok(plan);
        }
        // The restart would discard the mark. A forced one still frees it from an attempt that is stuck.
        if self.head.state == RunState::Restarting && !is_forced {
            return Err(Refusal::Stopping { state: RunState::Restarting });
        }
        if is_forced && task.state == TaskState::Waiting && task.takes_time_to_stop() {
            return Err(Refusal::CannotForce { task: name.to_owned(), child: task.child });
        }
        Ok(Plan::default())
    }

    pub(super) fn check_has_started(&self) -> Result<(), Refusal> {
        if self.head.is_new() { Err(Refusal::NotStarted) } else { Ok(()) }
    }

    pub(super) fn check_is_not_stopping(&self) -> Result<(), Refusal> {
        let state = if self.head.is_aborting() { RunState::Cancelling } else { self.head.state };
        if state.is_stopping() { Err(Refusal::Stopping { state }) } else { Ok(()) }
    }

    pub fn newer_run(&self) -> Option<RunId> {
        self.relatives.newer_success.filter(|_| self.head.state.has_ended())
    }

    /// Makes the plan for resetting these tasks, unless what is downstream or a relative forbids it.
    /// The outputs of `marked` change without a reset, which concerns those tasks just as much.
    pub(super) fn plan_reset(
        &self,
        mut reset: BTreeSet<String>,
        marked: Option<&String>,
    ) -> Result<Plan, Refusal> {
        let void_approvals = self.void_approvals(reset.iter().chain(marked));
        let guards_work = |approval: &&String| {
            let after = self.downstream([*approval].into_iter(), |_| true);
            let is_reset = |task: &TaskRun| {
                reset.contains(&task.name) || task.item_names().any(|it| reset.contains(&it))
            };
            after.into_iter().any(|task| !task.state.has_ended() || is_reset(task))
        };
        let asked_anew: Vec<_> = void_approvals.iter().filter(guards_work).cloned().collect();
        reset.extend(asked_anew);
        let after = self.downstream(reset.iter().chain(marked), |_| true);
        if let Some(task) = after.iter().find(|task| task.state.is_under_way()) {
            return Err(Refusal::DownstreamNotEnded { task: task.name.clone() });
        }
        let is_part_way = |task: &&TaskRun| {
            let has_others = task.fan_out.is_some() || task.child.is_some();
            has_others || task.earlier_items > 0 || task.checkpoint.is_some()
        };
        let part_way = after.into_iter().filter(is_part_way).map(|task| task.name.clone());
        let stale: BTreeSet<_> = part_way.chain(void_approvals).collect();
        let whole = |name: String| match Item::named(&name) {
            Some(Item { task, .. }) if stale.contains(task) => task.to_owned(),
            _ => name,
        };
        let reset: BTreeSet<_> = reset.into_iter().map(whole).collect();
        let starts_over = |name: &str| {
            let declared = Item::task_of(name);
            let task = self.tasks.get(name);
            let is_done = task.is_some_and(|it| it.is_stale || it.state == TaskState::Succeeded);
            stale.contains(declared)
                || (is_done && (reset.contains(name) || reset.contains(declared)))
        };
        self.relatives.check(self.head, starts_over)?;
        Ok(Plan { reset, stale, newer_run: self.newer_run(), ..Plan::default() })
    }

    /// The approvals that were given before an output upstream of them changed, or is about to.
    pub(super) fn void_approvals<'n>(
        &self,
        changed: impl Iterator<Item = &'n String>,
    ) -> BTreeSet<String> {
        let read: BTreeSet<_> =
            self.workflow.tasks().flat_map(|(_, task)| &task.reads).map(String::as_str).collect();
        let is_read = |name: &&String| read.contains(Item::task_of(name));
        let stale = self.tasks.values().filter(|task| task.is_stale);
        let after = self.downstream(changed.filter(is_read), |_| true);
        stale.chain(after).filter(|it| self.is_approved(it)).map(|it| it.name.clone()).collect()
    }

    pub(super) fn is_approved(&self, task: &TaskRun) -> bool {
        let control = self.workflow.task(&task.name).and_then(|it| it.control.as_deref());
        task.state == TaskState::Succeeded && matches!(control, Some(Control::Approval { .. }))
    }

    pub(super) fn find(&self, name: &str) -> Result<&TaskRun, Refusal> {
        let fan_out = |name: &str| self.tasks.get(name)?.fan_out;
        let is_listed = |item: Item| fan_out(item.task).is_some_and(|it| item.index < it.count);
        let task = self.tasks.get(name).filter(|_| Item::named(name).is_none_or(is_listed));
        let task = task.filter(|_| self.workflow.task(name).is_some());
        task.ok_or_else(|| Refusal::NoSuchTask { task: name.to_owned() })
    }

    /// Whether the task is a failure handler that a retry should reset, to run again if the retry fails
    /// too. Not after a tolerated failure: that is not retried, and would trigger the handler twice.
    fn has_handled_a_failure(&self, task: &TaskRun) -> bool {
        self.workflow.task(&task.name).is_some_and(|it| it.flow.when == When::AnyFailed)
            && task.mark.is_none()
            && need_outcomes(self.workflow, self.tasks, &task.name)
                .all(|outcome| outcome != NeedOutcome::Tolerated)
    }

    fn unfinished_items(&self, task: &TaskRun) -> Vec<String> {
        let is_unfinished = |name: &String| {
            matches!(self.tasks[name].state, TaskState::Failed | TaskState::Cancelled)
        };
        task.item_names().filter(|_| !task.is_stale).filter(is_unfinished).collect()
    }

    /// The failed and cancelled tasks and items, from which a plain retry starts.
    fn failures(&self) -> Result<Vec<String>, Refusal> {
        let of_task = |(name, definition): (&str, &crate::workflow::Task)| {
            let task = &self.tasks[name];
            match (task.state, self.unfinished_items(task)) {
                (TaskState::Failed, _) if definition.flow.allow_failure => Vec::new(),
                (TaskState::Failed | TaskState::Cancelled, items) if items.is_empty() => {
                    vec![task.name.clone()]
                }
                (TaskState::Waiting, _) if task.stop.is_some() => Vec::new(),
                (TaskState::Failed | TaskState::Cancelled | TaskState::Waiting, items) => items,
                _ => Vec::new(),
            }
        };
        let failures: Vec<_> = self.workflow.tasks().flat_map(of_task).collect();
        // A cancel or a timeout can come after every task has succeeded. A retry then lets the run
        // succeed.
        let RunHead { state, ref tally, .. } = *self.head;
        if failures.is_empty() && state != RunState::Cancelled && !tally.has_timed_out {
            return Err(Refusal::NoFailedTask);
        }
        Ok(failures)
    }

    /// What a retry of this task resets: its failed items if it has any, or else the task itself.
    pub(super) fn retry_targets(&self, name: &str) -> Result<Vec<String>, Refusal> {
        let task = self.find(name)?;
        let items = self.unfinished_items(task);
        if !items.is_empty() && task.stop.is_none() {
            return Ok(items);
        }
        if !task.state.has_ended() && task.state != TaskState::Retrying {
            return Err(Refusal::TaskNotEnded { task: name.to_owned(), state: task.state });
        }
        if let Some(Item { task, .. }) = Item::named(name) {
            if self.tasks[task].is_stale {
                return Err(Refusal::StaleItems { task: task.to_owned() });
            }
        } else if let Some(definition) = self.workflow.task(name)
            && let needs = needs_of(self.workflow, self.tasks, name)
            && needs.have_all_ended(definition)
            && let Some((_, cause)) = needs.reason_not_to_run(definition.flow.when)
        {
            return Err(Refusal::NeedsNotMet { task: name.to_owned(), cause });
        }
        Ok(vec![name.to_owned()])
    }

    /// `roots`, and the ended tasks downstream of them, along the paths on which `is_taken` holds.
    pub(super) fn with_downstream(
        &self,
        roots: Vec<String>,
        is_taken: impl Fn(&TaskRun) -> bool,
    ) -> BTreeSet<String> {
        let after = self.downstream(roots.iter(), is_taken).into_iter();
        after.filter(|task| task.state.has_ended()).map(|it| it.name.clone()).chain(roots).collect()
    }

    fn downstream<'n>(
        &self,
        roots: impl Iterator<Item = &'n String>,
        is_taken: impl Fn(&TaskRun) -> bool,
    ) -> Vec<&TaskRun> {
        let mut frontier: Vec<_> = roots.map(|name| &self.tasks[Item::task_of(name)]).collect();
        let (mut seen, mut taken) = (BTreeSet::new(), Vec::new());
        while let Some(task) = frontier.pop() {
            let dependents = self.workflow.dependents(&task.name).iter();
            for task in dependents.filter(|it| seen.insert(*it)).map(|it| &self.tasks[it]) {
                if is_taken(task) {
                    frontier.push(task);
                    taken.push(task);
                }
            }
        }
        taken
    }
}

/// Whether the task did not run because of how its needs ended.
pub(super) fn was_passed_over(task: &TaskRun) -> bool {
    matches!(task.state, TaskState::UpstreamFailed | TaskState::Skipped) && task.mark.is_none()
}

/// Counts a task's needs afresh, from the states that they are in now.
pub(super) fn needs_of(workflow: &Workflow, tasks: &Tasks, name: &str) -> Needs {
    let mut needs = tasks[name].needs.uncounted();
    need_outcomes(workflow, tasks, name).for_each(|outcome| needs.count(outcome));
    needs
}

fn need_outcomes(
    workflow: &Workflow,
    tasks: &Tasks,
    name: &str,
) -> impl Iterator<Item = NeedOutcome> {
    let needs = workflow.task(name).into_iter().flat_map(|task| &task.needs);
    needs.filter_map(|need| NeedOutcome::of(&tasks[need], workflow.task(need)?))
}
