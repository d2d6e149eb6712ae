//! Moving a run to another version of its workflow, and correcting its parameters.
//!
//! `retry`, `resume` and `restart` each take an [`Amendment`]. For the first two, the run's tasks are
//! carried over to the new graph (`carry_over`), and the retry is then planned on that graph by the
//! ordinary rules. A restart keeps no task, so it only remembers the amendment until all have ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::snapshot::was_passed_over;
use super::{Plan, Refusal, RetryScope, Run, RunHead, RunState, Snapshot, TaskRun, TaskState};
use crate::attempt::{Attempt, Outcome};
use crate::history::Kind;
use crate::secret::sealed::hide_in;
use crate::workflow::{Item, NamedOutput, Params, Task, Workflow};
use crate::{Timestamp, some_of};

/// How much of a parameter's value the history shows.
const VALUE_SHOWN_BYTES: usize = 200;

/// The default amends nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amendment {
    pub version: Option<NewVersion>,
    /// The parameters to correct.
    pub params: Params,
    /// The sub-workflows that are retried with the run move to their latest versions too.
    pub follows_latest: bool,
    /// The run's variables take the values that its namespace has now.
    pub takes_current_vars: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewVersion {
    pub number: i32,
    pub workflow: Arc<Workflow>,
}

/// What an amendment does to a run, for people to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amended {
    pub from_version: i32,
    pub version: i32,
    /// The tasks that have succeeded and do not run again, and such items of unfinished lists.
    pub kept: Vec<String>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// The tasks that have succeeded, and are now defined otherwise or name a changed parameter or variable.
    pub changed: Vec<String>,
    /// The names of the parameters that change.
    pub params: Vec<String>,
    /// The names of the variables that change.
    #[serde(default)]
    pub vars: Vec<String>,
}

/// What a restart that is under way will go on with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestartWith {
    pub version: i32,
    pub params: Params,
}

/// How a task was defined, before a version removed it or gave it to another engine. Its earlier
/// attempts may still have something to clean up there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Former {
    definition: Task,
    until: Timestamp,
}

/// What a run becomes by an amendment that changes something.
pub(super) struct Target<'a> {
    pub version: i32,
    pub workflow: &'a Workflow,
    params: Params,
    pub changed_params: Vec<String>,
    pub changed_vars: Vec<String>,
    /// A person has given a parameter or a variable another value, and not only a version another default.
    has_corrections: bool,
    /// Its calendar makes other days business days.
    pub has_other_business_days: bool,
    /// The tasks of both versions that are defined otherwise, or name a changed parameter or variable.
    pub changed: BTreeSet<&'a str>,
}

impl Amendment {
    /// The words after the request in the history.
    pub(super) fn text(&self, plan: &Plan) -> String {
        let Some(Amended { from_version, version, params, .. }) = plan.amended.as_deref() else {
            return String::new();
        };
        let version = (version != from_version).then(|| format!(", on version {version}"));
        let names = Vec::from_iter(params.iter().filter(|name| self.params.contains_key(*name)));
        let params = (!names.is_empty()).then(|| format!(", with {} corrected", some_of(&names)));
        version.into_iter().chain(params).collect()
    }
}

impl RunHead {
    /// The version that an attempt began on. Release 0.1.0 did not record it.
    pub fn version_of(&self, attempt: &Attempt) -> i32 {
        attempt.version.or(self.versions_used.first().copied()).unwrap_or(self.version)
    }

    /// The other version that a restart under way will go on with; see [`Run::expect_version`].
    pub fn coming_version(&self) -> Option<i32> {
        self.tally.restart_with.as_ref().map(|it| it.version).filter(|it| *it != self.version)
    }

    fn note_version(&mut self, version: i32) {
        for version in [self.version, version] {
            if !self.versions_used.contains(&version) {
                self.versions_used.push(version);
            }
        }
    }
}

impl<'a> Snapshot<'a> {
    /// `None` if the run is already as the amendment asks.
    pub(super) fn target(&self, amendment: &'a Amendment) -> Result<Option<Target<'a>>, Refusal> {
        let (head, old) = (self.head, self.workflow);
        let other = amendment.version.as_ref().filter(|it| it.number != head.version);
        if other.is_none() && amendment.params.is_empty() && !amendment.takes_current_vars {
            return Ok(None);
        }
        let (version, new) = other.map_or((head.version, old), |it| (it.number, &*it.workflow));
        // A parameter that had the old version's default takes the new version's.
        let mut overrides = head.params.clone();
        overrides.retain(|name, value| {
            old.params.get(name) != Some(value) && new.params.contains_key(name)
        });
        overrides.extend(amendment.params.clone());
        let params = new
            .params_with(overrides)
            .map_err(|reason| Refusal::VersionRejectsParams { reason })?;
        let names: BTreeSet<_> = head.params.keys().chain(params.keys()).collect();
        let differs = |name: &&String| head.params.get(*name) != params.get(*name);
        let changed_params: Vec<_> = names.into_iter().filter(differs).cloned().collect();
        let changed_vars =
            if amendment.takes_current_vars { self.changed_vars(new) } else { Vec::new() };
        if other.is_none() && changed_params.is_empty() && changed_vars.is_empty() {
            return Ok(None);
        }
        if let Some(only) = &head.only_tasks {
            new.check_selection(only)
                .map_err(|reason| Refusal::VersionBreaksSelection { version, reason })?;
        }
        let calendars = old.calendar.as_ref().zip(new.calendar.as_ref());
        let has_other_business_days = calendars.is_some_and(|(old, new)| new.contradicts(old));
        let is_changed = |&(name, task): &(&str, &Task)| {
            old.task(name).is_some_and(|before| {
                before != task
                    || (has_other_business_days && task.counts_business_days())
                    || changed_params.iter().any(|param| task.mentions_param(param))
                    || changed_vars.iter().any(|var| self.uses_var(task, var))
            })
        };
        let changed = new.tasks().filter(is_changed).map(|(name, _)| name).collect();
        let has_corrections = !changed_vars.is_empty()
            || changed_params.iter().any(|it| amendment.params.contains_key(it));
        Ok(Some(Target {
            version,
            workflow: new,
            params,
            changed_params,
            changed_vars,
            has_corrections,
            changed,
            has_other_business_days,
        }))
    }
}

impl Snapshot<'_> {
    pub(super) fn plan_restart(&self, amendment: &Amendment) -> Result<Plan, Refusal> {
        self.check_has_started()?;
        self.relatives.check(self.head, |_| true)?;
        let plan = self.target(amendment)?.map(|target| self.plan_fresh_start(target));
        Ok(Plan { newer_run: self.newer_run(), ..plan.unwrap_or_default() })
    }

    /// Plans a move that keeps no task.
    pub(super) fn plan_fresh_start(&self, target: Target) -> Plan {
        let amended = Amended { kept: Vec::new(), ..self.describe(&target, &Plan::default()) };
        Plan { amended: Some(amended.into()), params: Some(target.params), ..Plan::default() }
    }

    /// Plans a retry of `scope` on the target, or with no scope a resume.
    pub(super) fn plan_move(
        &self,
        target: Target,
        scope: Option<&RetryScope>,
    ) -> Result<Plan, Refusal> {
        let mut carried = self.carry_over(&target)?;
        let mut tasks = self.tasks.clone();
        tasks.extend(carried.iter().map(|task| (task.name.clone(), task.clone())));
        let (workflow, attempts) = (target.workflow, self.attempts.clone());
        let is_added = |name: &&str| self.workflow.task(name).is_none();
        let added: Vec<_> = names(workflow).filter(is_added).map(str::to_owned).collect();

        // An approval covers neither other parameters nor the outputs of tasks that it never saw.
        let moved = Snapshot { workflow, tasks: &tasks, attempts: Vec::new(), ..*self };
        let mut void = moved.void_approvals(added.iter());
        let approved = tasks.values().filter(|it| target.has_corrections && moved.is_approved(it));
        void.extend(approved.map(|task| task.name.clone()));
        for name in void {
            let task = tasks.get_mut(&name).expect("it is one of these");
            task.is_stale = true;
            carried.push(task.clone());
        }

        let moved = Snapshot { workflow, tasks: &tasks, attempts, ..*self };
        let is_fresh = |name: &str| {
            carried.iter().any(|task| task.name == name && task.state == TaskState::Pending)
        };
        let mut reset = match scope {
            None => BTreeSet::new(),
            Some(RetryScope::Only(name)) if is_fresh(name) => BTreeSet::new(),
            Some(RetryScope::From(name)) if is_fresh(name) => {
                moved.with_downstream(vec![name.clone()], |_| true)
            }
            Some(scope) => match moved.retried(scope) {
                Err(Refusal::NoFailedTask) => BTreeSet::new(),
                retried => retried?,
            },
        };
        let undecided = self.decided_anew(&moved, &target, scope == Some(&RetryScope::Failed));
        reset.extend(moved.with_downstream(undecided, was_passed_over));
        let plan = moved.plan_reset(reset, None)?;

        let amended = self.describe(&target, &plan);
        if self.head.state == RunState::Succeeded && plan.reset.is_empty() && added.is_empty() {
            return Err(Refusal::NothingToRun { changed: amended.changed });
        }
        self.check_outputs(&target, &amended.kept)?;
        Ok(Plan { carried, amended: Some(amended.into()), params: Some(target.params), ..plan })
    }

    /// The ended tasks that did not succeed for a reason that the amendment may have taken away.
    fn decided_anew(&self, moved: &Snapshot, target: &Target, with_failures: bool) -> Vec<String> {
        let may_fail = |of: &Workflow, name: &str| of.task(name).map(|it| it.flow.allow_failure);
        let counts_otherwise = |need: &String| {
            may_fail(self.workflow, need) != may_fail(target.workflow, need)
                && moved.tasks[need].state == TaskState::Failed
        };
        let mut roots = Vec::new();
        for (name, definition) in target.workflow.tasks() {
            let (task, is_changed) = (&moved.tasks[name], target.changed.contains(name));
            if was_passed_over(task) && !task.is_left_out {
                let is_undecided = is_changed || definition.needs.iter().any(counts_otherwise);
                roots.extend(is_undecided.then(|| name.to_owned()));
            } else if with_failures
                && is_changed
                && definition.flow.allow_failure
                && (task.state, &task.mark) == (TaskState::Failed, &None)
            {
                // A plain retry leaves a tolerated failure alone, but this one has been mended.
                roots.extend(moved.retry_targets(name).unwrap_or_default());
            }
        }
        roots
    }

    fn describe(&self, target: &Target, plan: &Plan) -> Amended {
        let (old, new) = (self.workflow, target.workflow);
        let only_in = |these: &Workflow, other: &Workflow| -> Vec<_> {
            names(these).filter(|name| other.task(name).is_none()).map(str::to_owned).collect()
        };
        let has_succeeded = |name: &String| self.tasks[name].state == TaskState::Succeeded;
        let mut kept = Vec::new();
        for (name, definition) in new.tasks().filter(|(name, _)| old.task(name).is_some()) {
            let task = &self.tasks[name];
            let goes_on = task.item_names().any(|item| plan.reset.contains(&item));
            if task.state == TaskState::Succeeded && !goes_on {
                kept.push(name.to_owned());
            } else if definition.flow.for_each.is_some()
                && !task.is_stale
                && !plan.stale.contains(name)
            {
                kept.extend(task.item_names().filter(has_succeeded));
            }
        }
        kept.retain(|name| !plan.reset.contains(name));
        let is_changed = |name: &&String| target.changed.contains(Item::task_of(name));
        Amended {
            from_version: self.head.version,
            version: target.version,
            changed: kept.iter().filter(is_changed).cloned().collect(),
            kept,
            added: only_in(new, old),
            removed: only_in(old, new),
            params: target.changed_params.clone(),
            vars: target.changed_vars.clone(),
        }
    }

    /// Refuses a version that reads from a kept task what that task has not left. A template with a
    /// `default` would go on with a wrong value.
    fn check_outputs(&self, target: &Target, kept: &[String]) -> Result<(), Refusal> {
        let (version, old, new) = (target.version, self.workflow, target.workflow);
        let kept: BTreeSet<_> = kept.iter().map(String::as_str).collect();
        let has_dropped = |name: &str| {
            self.tasks[name].fan_out.is_some_and(|fan_out| fan_out.has_dropped_outputs)
        };
        if let Some(task) = kept.iter().find(|it| has_dropped(it) && new.reads_outputs_of(it)) {
            return Err(Refusal::VersionReadsDroppedOutputs { version, task: (*task).to_owned() });
        }
        let of_old = old.tasks().flat_map(|(_, task)| task.named_outputs());
        let read_before: BTreeSet<_> = of_old.chain(old.returned_outputs()).collect();
        let readers = new.tasks().filter(|(name, _)| !kept.contains(name));
        let mut read = readers.flat_map(|(_, it)| it.named_outputs()).chain(new.returned_outputs());
        let is_lacking = |it: &NamedOutput| {
            kept.contains(&*it.task)
                && !self.tasks[&it.task].outputs.contains_key(&it.output)
                && !read_before.contains(it)
        };
        match read.find(is_lacking) {
            Some(NamedOutput { task, output }) => {
                Err(Refusal::VersionReadsMissingOutput { version, task, output })
            }
            None => Ok(()),
        }
    }
}

impl Run {
    /// Supplies the workflow of [`RunHead::coming_version`], which the store must do with each lock.
    pub fn expect_version(&mut self, workflow: Arc<Workflow>) {
        self.coming_workflow = Some(workflow);
    }

    /// How a task is defined. For one that a version has removed, how it last was.
    pub fn definition(&self, name: &str) -> &Task {
        let declared = Item::task_of(name);
        let former = || Some(&self.tasks.get(declared)?.former.as_ref()?.definition);
        self.workflow.task(declared).or_else(former).expect("a run knows each of its tasks")
    }

    /// The definition by which an attempt is followed and cleaned up.
    pub fn definition_for(&self, attempt: &Attempt) -> &Task {
        let task = self.tasks.get(Item::task_of(&attempt.task));
        match task.and_then(|task| task.former.as_deref()) {
            Some(Former { definition, until }) if attempt.started_at < *until => definition,
            _ => self.definition(&attempt.task),
        }
    }

    /// Executes a plan that [`Snapshot::plan_move`] may have made, up to the tasks that it resets.
    pub(super) fn amend(&mut self, amendment: &Amendment, plan: &Plan) {
        let Some((amended, params)) = plan.amended.as_ref().zip(plan.params.clone()) else {
            return;
        };
        for carried in &plan.carried {
            let (name, now) = (&carried.name, self.now);
            self.tasks.entry(name.clone()).or_insert_with(|| TaskRun::pending(name));
            if carried.not_yet.is_none() {
                self.end_tries(name, Outcome::Cancelled);
            }
            let task = self.task_mut(name);
            let from = std::mem::replace(task, carried.clone()).state;
            if from != task.state {
                task.since = Some(now);
            }
            self.head.suspension.count(from, carried.state);
        }
        let workflow = amendment.version.as_ref().map_or(&self.workflow, |it| &it.workflow);
        self.adopt(amended.version, Arc::clone(workflow), params);
    }

    /// Has the sub-workflows of these tasks move to their latest versions, as the tasks go on with them.
    pub(super) fn let_children_follow(&mut self, names: &BTreeSet<String>) {
        for name in names {
            if self.tasks[name].child.is_some() {
                self.task_mut(name).follows_latest = true;
            }
        }
    }

    /// Keeps a restart's amendment until its tasks have ended.
    pub(super) fn amend_at_reset(&mut self, amendment: Amendment, plan: &Plan) {
        let version = plan.amended.as_ref().map(|amended| amended.version);
        let with = version.zip(plan.params.clone());
        self.head.tally.restart_with =
            with.map(|(version, params)| RestartWith { version, params });
        self.coming_workflow = amendment.version.map(|it| it.workflow);
        version.into_iter().for_each(|version| self.head.note_version(version));
    }

    pub(super) fn adopt_for_restart(&mut self) {
        let workflow = match self.head.coming_version() {
            Some(_) => self.coming_workflow.take().expect("it is supplied with the run's lock"),
            None => Arc::clone(&self.workflow),
        };
        if let Some(RestartWith { version, params }) = self.head.tally.restart_with.take() {
            self.adopt(version, workflow, params);
        }
    }

    /// The one way for a run to change its version or its parameters. It must be fully loaded.
    fn adopt(&mut self, version: i32, new: Arc<Workflow>, params: Params) {
        self.write_all_resets();
        let (old, until) = (Arc::clone(&self.workflow), self.now);
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for name in names(&new).filter(|name| old.task(name).is_none()) {
            self.tasks.entry(name.to_owned()).or_insert_with(|| TaskRun::pending(name));
            added.push(name);
        }
        for (name, before) in old.tasks() {
            let is_alike = |now: &Task| {
                (&now.uses, &now.connection, &now.worker)
                    == (&before.uses, &before.connection, &before.worker)
            };
            if !self.head.is_new() && !new.task(name).is_some_and(is_alike) {
                let former = Former { definition: before.clone(), until };
                self.task_mut(name).former = Some(Box::new(former));
            }
            removed.extend(new.task(name).is_none().then_some(name));
        }

        let mut parts = Vec::new();
        if version != self.head.version {
            parts.push(format!("moved from version {} to {version}", self.head.version));
        }
        for (what, names) in [("added", added), ("removed", removed)] {
            parts.extend((!names.is_empty()).then(|| format!("{what} {}", some_of(&names))));
        }
        for (name, value) in &params {
            if let Some(before) = self.head.params.get(name).filter(|it| *it != value) {
                parts.push(format!("{name} was {}, and is {}", shown(before), shown(value)));
            }
        }
        // Variables have entries of their own.
        if !parts.is_empty() {
            self.record(None, Kind::Amended, parts.join("; "));
        }

        self.head.note_version(version);
        (self.head.version, self.head.params, self.workflow) = (version, params, new);
        self.changes.version = Some(version);
    }
}

fn names(workflow: &Workflow) -> impl Iterator<Item = &str> {
    workflow.tasks().map(|(name, _)| name)
}

fn shown(value: &Value) -> String {
    let mut value = value.clone();
    hide_in(&mut value);
    let text = value.to_string();
    match text.floor_char_boundary(VALUE_SHOWN_BYTES) {
        cut if cut < text.len() => format!("{}...", &text[..cut]),
        _ => text,
    }
}
