//! One workflow: its keys, and its tasks in their places.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::Timestamp;
use remora_core::zone::Tz;

use super::branches::{self, Targets, joined};
use super::export::{self, Code};
use super::graph::Graph;
use super::parameters::varies;
use super::project::{Origin, Project, Workflow};
use super::scope::Scope;
use super::tasks::{self, Work};
use super::{policy, schedule};
use crate::names::Names;
use crate::text::member;
use crate::yaml::Map;
use crate::{Result, Topic, draft};

pub fn draft(
    project: &Project,
    workflow: &Workflow,
    usual_zone: Option<Tz>,
    now: Timestamp,
) -> draft::Workflow {
    let mut draft = draft::Workflow {
        namespace: workflow.namespace.clone(),
        name: workflow.name.clone(),
        original: schedule::original(workflow.export, usual_zone),
        ..Default::default()
    };
    let graph = match Graph::new(workflow.export) {
        Ok(graph) => graph,
        Err(cause) => {
            draft.give_up(&cause);
            return draft;
        }
    };
    let definition = &workflow.export.definition;
    if workflow.name != definition.name {
        draft.notes.push((Topic::Differs, format!("it was named `{}`", definition.name)));
    }
    let description = Some(definition.description.trim()).filter(|it| !it.is_empty());
    let keys = Map::default()
        .with_some("description", description)
        .and(schedule::keys(workflow.export, usual_zone, now, &mut draft.notes))
        .with("params", params(workflow, &mut draft.notes));

    let mut layout = Layout::new(workflow, &graph);
    for task in &graph.tasks {
        let mut scope = Scope::new(project, workflow, &graph, task);
        draft.tasks.extend(layout.place(&mut scope));
        draft.files.append(&mut scope.files);
        draft.copies.append(&mut scope.copies);
    }
    let folder = workflow.folder();
    let shipped = draft
        .files
        .keys()
        .chain(draft.copies.keys())
        .map(|it| if it.starts_with(&format!("{folder}/")) { &folder } else { it });
    draft.keys = keys.with("files", Vec::from_iter(BTreeSet::from_iter(shipped.cloned())));
    draft
}

fn params(workflow: &Workflow, notes: &mut Vec<(Topic, String)>) -> Map {
    let mut params = Map::default();
    for param in workflow.params.iter().filter(|it| it.is_declared()) {
        let (name, export::Parameter { name: original, value, .. }) =
            (&param.name, &param.original);
        if name != original {
            notes.push((Topic::Differs, format!("its parameter `{original}` is `{name}`")));
        }
        if param.origin == Origin::Parent {
            notes.push((
                Topic::Differs,
                format!("`{name}` is empty unless a parent or `-p` gives it"),
            ));
        }
        params.set(name, if varies(value) || !param.has_default() { "" } else { value });
    }
    params
}

/// Puts tasks in their places, each after all that it needs.
#[derive(Default)]
struct Layout {
    names: Names,
    /// Those whose failure a CONDITIONS task deals with.
    tolerated: BTreeSet<Code>,
    /// For each task, those of them whose failure keeps it from running.
    blockers: BTreeMap<Code, BTreeSet<Code>>,
    targets: BTreeMap<Code, Targets>,
    may_be_skipped: BTreeSet<Code>,
}

impl Layout {
    fn new(workflow: &Workflow, graph: &Graph) -> Self {
        let mut names = Names::default();
        workflow.task_names.values().for_each(|name| _ = names.claim(name));
        let checks = graph.tasks.iter().filter(|task| is_conditions_task(task));
        let tolerated = checks.flat_map(|task| graph.needs(task.code)).copied().collect();
        Self { names, tolerated, ..Self::default() }
    }

    /// The task, after those that do its waiting.
    fn place(&mut self, scope: &mut Scope) -> Vec<draft::Task> {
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
            scope.differs(format!("it was named `{}`", task.name));
        }
        if task.is_disabled() && ["CONDITIONS", "SWITCH"].contains(&&*task.task_type) {
            main.give_up("it was disabled, and so chose no branch");
        } else if task.is_disabled() {
            scope.differs("it was disabled, and passes without doing anything");
            main.comment = format!("{}\nDisabled:\n{}", main.comment, main.original);
        } else if let Err(cause) = self.work(scope, &mut main, &mut stages) {
            main.give_up(&cause);
            (stages, scope.files) = Default::default();
        }
        if !main.is_given_up() {
            main.notes = std::mem::take(&mut scope.notes);
        }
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
                if waits.len() > 1 && !timeout.is_empty() {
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
            Work::Branch => _ = self.targets.insert(task.code, branches::targets(scope)?),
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
        let task_names = &scope.workflow.task_names;
        let facts = |need: &Code| member("tasks", &task_names[need]);
        let mut conditions = Vec::new();
        for need in needs {
            if let Some(targets) = self.targets.get(need) {
                let taken =
                    targets.get(&code).map_or("false".to_owned(), |targets| joined("or", targets));
                if needs.len() > 1 || !targets.contains_key(&code) {
                    scope.differs(format!("it runs only if {} leads to it", task_names[need]));
                }
                conditions.push(match needs.len() > 1 && self.may_be_skipped.contains(need) {
                    true => joined("or", &[format!("not {}.succeeded", facts(need)), taken]),
                    false => taken,
                });
            }
        }
        let skippable = needs.intersection(&self.may_be_skipped).count();
        let is_join = needs.len() > 1 && skippable > 0;
        let mut blockers: BTreeSet<_> = needs
            .intersection(&self.tolerated)
            .filter(|_| !is_conditions_task(scope.task))
            .copied()
            .collect();
        let inherited = needs.iter().flat_map(|need| &self.blockers[need]).copied();
        // A blocked task is skipped, which only a join would pass over.
        let asked: BTreeSet<_> =
            inherited.clone().filter(|_| is_join).chain(blockers.clone()).collect();
        conditions.extend(asked.iter().map(|blocker| format!("not {}.failed", facts(blocker))));
        blockers.extend(inherited);
        self.blockers.insert(code, blockers);
        if is_join && skippable == needs.len() {
            let ran = needs.iter().flat_map(|need| {
                let failed =
                    self.tolerated.contains(need).then(|| format!("{}.failed", facts(need)));
                [format!("{}.succeeded", facts(need))].into_iter().chain(failed)
            });
            conditions.push(joined("or", &Vec::from_iter(ran)));
        }
        if !conditions.is_empty() || (skippable > 0 && !is_join) {
            self.may_be_skipped.insert(code);
        }
        let condition = (!conditions.is_empty()).then(|| joined("and", &conditions));
        Map::default()
            .with_some("when", is_join.then_some("none_failed"))
            .with_some("if", condition)
    }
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
