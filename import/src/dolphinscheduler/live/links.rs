//! What joins projects: sub-workflows, which must be copied, and waits, which order the applies.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::dolphinscheduler::export::{Code, Task, Workflow, nested};

pub struct Links {
    /// The workflows of each project's namespace: its own, and copies of their sub-workflows.
    pub members: BTreeMap<Code, BTreeSet<Code>>,
    /// For each project, the workflows of other projects that it waits for, each with its project.
    pub awaited: BTreeMap<Code, BTreeMap<Code, Code>>,
}

impl Links {
    pub fn new(workflows: &BTreeMap<Code, Workflow>) -> Self {
        let (mut members, mut awaited) =
            (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        let mut pending =
            Vec::from_iter(workflows.values().map(|it| (it.definition.project_code, it)));
        while let Some((project, workflow)) = pending.pop() {
            if !members.entry(project).or_default().insert(workflow.definition.code) {
                continue;
            }
            for task in workflow.tasks.iter().filter(|task| !task.is_disabled()) {
                pending
                    .extend(task.child().and_then(|it| workflows.get(&it)).map(|it| (project, it)));
                let targets = waits(task).into_iter().filter_map(|code| workflows.get(&code));
                let targets = targets.map(|it| (it.definition.code, it.definition.project_code));
                awaited.entry(project).or_default().extend(targets.filter(|it| it.1 != project));
            }
        }
        Self { members, awaited }
    }

    fn upstream(&self, project: Code) -> BTreeSet<Code> {
        self.awaited.get(&project).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// These projects and all that they wait for, each after those it waits for, but in a circle.
    pub fn in_order(&self, projects: &[Code]) -> Vec<Code> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending = Vec::from_iter(projects.iter().rev().map(|&project| (project, false)));
        while let Some((project, is_ready)) = pending.pop() {
            if is_ready {
                order.push(project);
            } else if seen.insert(project) {
                pending.push((project, true));
                pending.extend(self.upstream(project).into_iter().rev().map(|it| (it, false)));
            }
        }
        order
    }

    /// The workflows that are waited for before this order reaches their project.
    pub fn needed_early(&self, order: &[Code]) -> BTreeSet<Code> {
        let (mut applied, mut early) = (BTreeSet::new(), BTreeSet::new());
        for project in order {
            let awaited = self.awaited.get(project).into_iter().flatten();
            early.extend(awaited.filter(|(_, of)| !applied.contains(of)).map(|(code, _)| *code));
            applied.insert(project);
        }
        early
    }

    /// For each workflow, the other projects that wait for it.
    pub fn waiters(&self) -> BTreeMap<Code, Vec<Code>> {
        let mut waiters = BTreeMap::<_, Vec<_>>::new();
        for (project, awaited) in &self.awaited {
            awaited.keys().for_each(|code| waiters.entry(*code).or_default().push(*project));
        }
        waiters
    }
}

/// The workflows that a DEPENDENT task names.
fn waits(task: &Task) -> Vec<Code> {
    let dependence =
        task.task_params.of_type.get("dependence").filter(|_| task.task_type == "DEPENDENT");
    let dependence: Value = dependence.and_then(|it| nested(it).ok()).unwrap_or_default();
    let groups = dependence["dependTaskList"].as_array().into_iter().flatten();
    let items = groups.flat_map(|group| group["dependItemList"].as_array().into_iter().flatten());
    items.filter_map(|item| item["definitionCode"].clone().try_into().ok()).collect()
}
