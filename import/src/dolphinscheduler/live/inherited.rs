//! The tenant and the environment of a run, which a sub-workflow takes from its parent.

use std::collections::{BTreeMap, BTreeSet};

use super::survey::Survey;
use crate::dolphinscheduler::estate::Inherited;
use crate::dolphinscheduler::export::{Code, Task, Workflow};
use crate::dolphinscheduler::project::NESTING_LIMIT;

/// A tenant is `None` if it is that of a user whom the token does not see, and empty if tasks run
/// as DolphinScheduler's own user.
pub fn tenants(survey: &Survey) -> BTreeMap<Code, Inherited<Option<String>>> {
    let named = |tenant: &str| (!matches!(tenant, "" | "default")).then(|| tenant.to_owned());
    let users = BTreeMap::from_iter(survey.users.iter().map(|it| (it.id, &it.tenant_code)));
    // Up to 3.2, `default` stands for the tenant of whoever starts the run.
    let of_user = |id| match users.get(&id) {
        None if survey.is_partial && !survey.version.is_at_least(3, 3) => None,
        tenant => Some(tenant.and_then(|it| named(it)).unwrap_or_default()),
    };
    // Before 3.2 a workflow has its own, which holds whoever starts it.
    let fixed = |workflow: &Workflow| named(&workflow.definition.tenant_code).map(Some);
    let own = |workflow: &Workflow| match &workflow.schedule {
        Some(schedule) => named(&schedule.tenant_code).or_else(|| of_user(schedule.user_id)),
        None => of_user(workflow.definition.user_id),
    };
    hand_down(&survey.workflows, fixed, own, |_| None)
}

/// For the tasks that name none.
pub fn environments(survey: &Survey) -> BTreeMap<Code, Inherited<Option<Code>>> {
    let named = |code: Code| (code.0 > 0).then_some(code);
    let own = |workflow: &Workflow| named(workflow.schedule.as_ref()?.environment_code);
    hand_down(&survey.workflows, |_| None, own, |task| named(task.environment_code).map(Some))
}

/// A workflow with a schedule or with no parent has its `own` value, and any other that of its
/// parents, or of their tasks. What is `fixed` overrides both.
fn hand_down<T: Clone + Ord>(
    workflows: &BTreeMap<Code, Workflow>,
    fixed: impl Fn(&Workflow) -> Option<T>,
    own: impl Fn(&Workflow) -> T,
    of_task: impl Fn(&Task) -> Option<T>,
) -> BTreeMap<Code, Inherited<T>> {
    let mut calls = Vec::new();
    for (parent, workflow) in workflows {
        for task in workflow.tasks.iter().filter(|task| !task.is_disabled()) {
            let child =
                task.child().and_then(|it| workflows.get(&it)).filter(|it| fixed(it).is_none());
            calls.extend(child.map(|child| (*parent, of_task(task), child.definition.code)));
        }
    }
    let children = BTreeSet::from_iter(calls.iter().map(|(.., child)| *child));
    let first = |workflow: &Workflow| {
        let starts_itself =
            workflow.schedule.is_some() || !children.contains(&workflow.definition.code);
        fixed(workflow).or_else(|| starts_itself.then(|| own(workflow)))
    };
    let mut values: BTreeMap<_, BTreeSet<T>> =
        workflows.iter().map(|(code, it)| (*code, first(it).into_iter().collect())).collect();
    for _ in 0..NESTING_LIMIT {
        for (parent, of_task, child) in &calls {
            let given = of_task.clone().map_or_else(|| values[parent].clone(), |it| [it].into());
            values.entry(*child).or_default().extend(given);
        }
    }
    let chosen = |(code, workflow): (&Code, &Workflow)| {
        let value = first(workflow).or_else(|| values[code].last().cloned());
        let value = value.unwrap_or_else(|| own(workflow));
        (*code, Inherited { value, varies: values[code].len() > 1 })
    };
    workflows.iter().map(chosen).collect()
}
