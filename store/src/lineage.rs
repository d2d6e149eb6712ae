//! What a workflow needs and what needs it, by the links of the current versions.

use std::collections::BTreeSet;

use remora_api_types::{Dependency, Lineage};
use remora_core::id::WorkflowName;
use remora_core::workflow::{Control, LinkKind, Period};
use serde::Deserialize;

use crate::Result;
use crate::subjects::WorkflowStore;
use crate::versions::VersionId;

const DEPENDENCIES_LIMIT: usize = 2000;

#[derive(Deserialize)]
struct LinkRow {
    #[serde(flatten)]
    version: VersionId,
    user: WorkflowName,
    kind: LinkKind,
    task: String,
    target_id: i64,
    target: WorkflowName,
    target_task: Option<String>,
}

impl WorkflowStore<'_> {
    /// With `reach`, a workflow of another namespace is named only where a file within reach names it, and
    /// nothing beyond it is. Those that depend on this one are only counted.
    pub async fn lineage(
        self,
        workflow: &WorkflowName,
        reach: Option<&[String]>,
    ) -> Result<Lineage> {
        let needs = self.dependencies(workflow, reach, true).await?;
        let mut needed_by = self.dependencies(workflow, reach, false).await?;
        let is_cut_short = needs.len().max(needed_by.len()) == DEPENDENCIES_LIMIT;
        let is_foreign = |it: &mut Dependency| {
            reach.is_some_and(|reach| !reach.contains(&WorkflowName::from(&*it.workflow).namespace))
        };
        let foreign = needed_by.extract_if(.., is_foreign).map(|it| it.workflow);
        let out_of_reach = BTreeSet::from_iter(foreign).len();
        Ok(Lineage { workflow: workflow.to_string(), needs, needed_by, out_of_reach, is_cut_short })
    }

    /// Nearest first.
    async fn dependencies(
        self,
        workflow: &WorkflowName,
        reach: Option<&[String]>,
        is_upstream: bool,
    ) -> Result<Vec<Dependency>> {
        let mut db = self.pool().acquire().await?;
        let select = scalar!(
            "select id from workflows where namespace = $workflow.namespace and name = $workflow.name"
        );
        let mut frontier: Vec<i64> = select.all(&mut *db).await?;
        let mut seen = BTreeSet::from_iter(frontier.iter().copied());
        let is_reached = |name: &WorkflowName| reach.is_none_or(|it| it.contains(&name.namespace));
        let (mut found, mut depth) = (Vec::new(), 0);
        while !frontier.is_empty() && found.len() < DEPENDENCIES_LIMIT {
            let select = rows!(
                "select l.workflow_id, l.version, l.kind, l.task, l.target_id, l.target_task,
                    json_build_object('namespace', w.namespace, 'name', w.name) as user,
                    json_build_object('namespace', target.namespace, 'name', target.name) as target
                 from links l join workflows w on w.id = l.workflow_id and w.version = l.version
                    join workflows target on target.id = l.target_id
                 where $is_upstream and l.workflow_id = any($frontier)
                    or not $is_upstream and l.target_id = any($frontier) and w.state <> 'archived'
                 order by w.namespace, w.name, target.namespace, target.name, l.task limit $room",
                room = DEPENDENCIES_LIMIT - found.len()
            );
            let links: Vec<LinkRow> = select.all(&mut *db).await?;
            (frontier, depth) = (Vec::new(), depth + 1);
            for LinkRow { version, user, kind, task, target_id, target, target_task } in links {
                let (next, next_name) =
                    if is_upstream { (target_id, &target) } else { (version.workflow_id, &user) };
                if is_reached(next_name) && seen.insert(next) {
                    frontier.push(next);
                }
                let task = Some(task).filter(|task| !task.is_empty() && is_reached(&user));
                let version = self.store.version_cache.get(&mut db, version).await?;
                let definition = task.as_ref().and_then(|task| version.workflow.task(task));
                let window = match definition.and_then(|task| task.control.as_deref()) {
                    Some(Control::WaitFor { period: Period::At(at), .. }) => Some(at.clone()),
                    Some(Control::WaitFor { period: Period::Between(from, to), .. }) => {
                        Some(format!("{from} to {to}"))
                    }
                    _ => None,
                };
                let (workflow, needs) = (user.to_string(), target.to_string());
                let needed_task = target_task;
                found.push(Dependency { workflow, needs, kind, task, needed_task, window, depth });
            }
        }
        Ok(found)
    }
}
