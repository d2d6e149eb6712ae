//! The order of a workflow's tasks, and the conditions under which each runs.

use std::collections::{BTreeMap, BTreeSet};

use super::branches::{self, Targets, joined};
use super::export::{self, Code};
use super::graph::Graph;
use super::policy;
use super::project::Workflow;
use super::scope::{Guard, Scope};
use super::tasks::{self, Work};
use crate::names::Names;
use crate::text::member;
use crate::yaml::Map;
use crate::{Result, draft};

/// Puts tasks in their places, each after all that it needs.
#[derive(Default)]
pub struct Layout {
    names: Names,
    /// Those whose failure a CONDITIONS task deals with.
    tolerated: BTreeSet<Code>,
    targets: BTreeMap<Code, Targets>,
    may_be_skipped: BTreeSet<Code>,
}

impl Layout {
    pub fn new(workflow: &Workflow, graph: &Graph) -> Self {
        let mut names = Names::default();
        workflow.task_names.values().for_each(|name| _ = names.claim(name));
        let checks = graph.tasks.iter().filter(|task| is_conditions_task(task));
        let tolerated = checks.flat_map(|task| graph.needs(task.code)).copied().collect();
        Self { names, tolerated, ..Self::default() }
    }

    /// The task, after those that do its checks and its waiting.
    pub fn place(&mut self, scope: &mut Scope) -> Vec<draft::Task> {
        let (task, task_names) = (scope.task, &scope.workflow.task_names);
        let name = &task_names[&task.code];
        let mut main = draft::Task {
            comment: task.description.clone(),
            original: original(task),
            ..draft::Task::passing(name.clone())
        };
        let conditions = self.conditions(scope);
        let mut stages = Vec::new();
        if *name != task.name {
            scope.remark(format!("it was named `{}`", task.name));
        }
        if task.is_disabled() && ["CONDITIONS", "SWITCH"].contains(&&*task.task_type) {
            main.give_up("it was disabled, and so chose no branch");
        } else if task.is_disabled() {
            scope.remark("it was disabled, and passes without doing anything");
            main.comment = format!("{}\nDisabled:\n{}", main.comment, main.original);
        } else if let Err(cause) = self.work(scope, &mut main, &mut stages) {
            main.give_up(&cause);
            (stages, scope.files, scope.guards) = Default::default();
        }
        if !main.is_given_up() {
            main.notes = std::mem::take(&mut scope.notes);
        }
        let check = |guard: Guard| draft::Task {
            work: guard.into(),
            ..draft::Task::passing(self.names.claim(&format!("{name}-check")))
        };
        let checks = Vec::from_iter(std::mem::take(&mut scope.guards).into_iter().map(check));
        stages.splice(..0, Some(checks).filter(|checks| !checks.is_empty()));
        stages.push(vec![main]);

        let needs = scope.graph.needs(task.code).iter().map(|it| task_names[it].clone());
        let (mut needs, mut conditions) = (Vec::from_iter(needs), conditions);
        for stage in &mut stages {
            for task in stage.iter_mut() {
                task.needs.retain(|need| !needs.contains(need));
                task.needs.splice(..0, needs.clone());
                task.conditions = conditions.clone();
            }
            (needs, conditions) =
                (stage.iter().map(|it| it.name.clone()).collect(), Map::default());
        }
        stages.into_iter().flatten().collect()
    }

    fn work(
        &mut self,
        scope: &mut Scope,
        main: &mut draft::Task,
        stages: &mut Vec<Vec<draft::Task>>,
    ) -> Result<()> {
        let (task, name) = (scope.task, main.name.clone());
        let mut helper = |suffix, work| draft::Task {
            work,
            ..draft::Task::passing(self.names.claim(&format!("{name}-{suffix}")))
        };
        if task.delay_time > 0 {
            stages.push(vec![helper("delay", Map::of("sleep", format!("{}m", task.delay_time)))]);
        }
        match tasks::work(scope)? {
            Work::OnWorker(work) => {
                main.work = policy::placement(scope)
                    .and(policy::retries(task))
                    .and(policy::timeout(scope))
                    .and(work);
            }
            Work::SubWorkflow(work) => {
                main.work = policy::retries(task).and(policy::timeout(scope)).and(work)
            }
            Work::Waits { mut waits, own_tasks } => {
                let timeout = policy::timeout(scope);
                if waits.len() > 1 && timeout.has("timeout") {
                    if self.tolerated.contains(&task.code) {
                        return Err(
                            "CONDITIONS cannot judge the timeout of several waits".to_owned()
                        );
                    }
                    scope.differs("its timeout applies to its last wait anew");
                }
                main.needs = own_tasks;
                if let Some(last) = waits.pop() {
                    main.work = timeout.clone().and(last);
                }
                let waits = waits.into_iter().map(|wait| helper("wait", timeout.clone().and(wait)));
                stages.extend(Some(Vec::from_iter(waits)).filter(|waits| !waits.is_empty()));
            }
            Work::Branch => {
                let branch = branches::branch(scope)?;
                self.targets.insert(task.code, branch.targets);
                main.work = branch.work;
            }
        }
        if self.tolerated.contains(&task.code) {
            main.work.set("allow_failure", true);
        }
        match scope.settings.unread().join(", ") {
            unread if unread.is_empty() => {}
            unread => scope.differs(format!("these settings are left out: {unread}")),
        }
        Ok(())
    }

    /// There, a task is skipped if its branch is not taken, or if all that it needs were skipped.
    fn conditions(&mut self, scope: &mut Scope) -> Map {
        let (code, needs) = (scope.task.code, scope.graph.needs(scope.task.code));
        let branches = needs.iter().filter(|need| self.targets.contains_key(need));
        let mut conditions = Vec::from_iter(branches.map(|branch| self.on_branch(*branch, scope)));
        // Only a CONDITIONS task gets past a failure. Any other that needs the task fails the run.
        for need in needs.intersection(&self.tolerated).filter(|_| !is_conditions_task(scope.task))
        {
            let message = format!("{} has failed", scope.workflow.task_names[need]);
            scope
                .guards
                .push(Guard { that: format!("not {}.failed", facts(scope, *need)), message });
        }
        let skippable = needs.intersection(&self.may_be_skipped).count();
        let is_join = needs.len() > 1 && skippable > 0;
        if is_join && skippable == needs.len() {
            let ran = needs.iter().flat_map(|&need| {
                let failed = self
                    .tolerated
                    .contains(&need)
                    .then(|| format!("{}.failed", facts(scope, need)));
                [format!("{}.succeeded", facts(scope, need))].into_iter().chain(failed)
            });
            conditions.push(joined("or", &Vec::from_iter(ran)));
        } else if is_join && conditions.is_empty() && !scope.is_since(3, 3) {
            scope.differs("it runs past a branch not taken, which up to 3.2 it did only if another of its needs ended later");
        }
        if !conditions.is_empty() || (skippable > 0 && !is_join) {
            self.may_be_skipped.insert(code);
        }
        let condition = (!conditions.is_empty()).then(|| joined("and", &conditions));
        Map::default()
            .with_some("when", is_join.then_some("none_failed"))
            .with_some("if", condition)
    }

    /// When the task is reached from a SWITCH or a CONDITIONS task that it needs.
    fn on_branch(&self, branch: Code, scope: &mut Scope) -> String {
        let (code, graph, name) =
            (scope.task.code, scope.graph, &scope.workflow.task_names[&branch]);
        let (needs, cases) = (graph.needs(code), self.targets[&branch].get(&code));
        let mut taken = cases.map_or("false".to_owned(), |cases| joined("or", cases));
        if needs.len() > 1 && self.may_be_skipped.contains(&branch) {
            taken = joined("or", &[format!("not {}.succeeded", facts(scope, branch)), taken]);
        }
        let earlier = graph.ancestors(branch);
        let others = needs.iter().filter(|need| **need != branch && !earlier.contains(need));
        let (detours, strangers): (Vec<Code>, Vec<Code>) =
            others.partition(|need| graph.ancestors(**need).contains(&branch));
        if !strangers.is_empty() || (cases.is_none() && detours.is_empty()) {
            scope.differs(format!("it runs only if `{name}` leads to it"));
        }
        let is_switch = graph.tasks.iter().any(|it| it.code == branch && it.task_type == "SWITCH");
        if is_switch
            && scope.is_before(3, 2)
            && (!detours.is_empty() || cases.is_some_and(|it| it.len() > 1))
        {
            scope.differs("the tasks after it run, which before 3.1.8 were skipped if a case not taken led to it");
        }
        if detours.is_empty() || (!is_switch && scope.is_since(3, 3)) {
            return taken;
        }
        // The task is both a branch, and where another branch comes back in.
        if is_switch && scope.is_since(3, 3) {
            scope.differs(
                "it also runs after another branch of its SWITCH, where 3.3 and later may skip it",
            );
        } else if !is_switch {
            scope.remark(format!(
                "it fails the run if it is reached through another branch of `{name}`, as it did"
            ));
            let message = format!("{name} has chosen another branch");
            scope.guards.push(Guard { that: taken.clone(), message });
        }
        let detours = detours.into_iter().map(|need| format!("{}.succeeded", facts(scope, need)));
        joined("or", &Vec::from_iter([taken].into_iter().chain(detours)))
    }
}

fn facts(scope: &Scope, task: Code) -> String {
    member("tasks", &scope.workflow.task_names[&task])
}

fn is_conditions_task(task: &export::Task) -> bool {
    task.task_type == "CONDITIONS" && !task.is_disabled()
}

fn original(task: &export::Task) -> String {
    let params = &task.task_params;
    let locals =
        params.local_params.iter().map(|it| format!("parameter {}: {}\n", it.name, it.value));
    let settings = params.of_type.iter().filter(|(key, _)| *key != "kubeConfig");
    let settings = settings.map(|(key, value)| format!("{key}: {}\n", export::as_text(value)));
    format!("taskType: {}\n{}", task.task_type, String::from_iter(locals.chain(settings)))
}
