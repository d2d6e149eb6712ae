//! One workflow: its keys, and its tasks in their places.

use std::collections::BTreeSet;

use remora_core::Timestamp;
use remora_core::zone::Tz;

use super::export;
use super::graph::Graph;
use super::layout::Layout;
use super::parameters::varies;
use super::project::{Origin, Project, Workflow};
use super::scope::Scope;
use super::{outputs, schedule};
use crate::yaml::Map;
use crate::{Topic, draft};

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
        draft.notes.push((Topic::Remark, format!("it was named `{}`", definition.name)));
    }
    let description = Some(definition.description.trim()).filter(|it| !it.is_empty());
    let keys = Map::default()
        .with_some("description", description)
        .and(schedule::keys(
            workflow.export,
            project.estate.release,
            usual_zone,
            now,
            &mut draft.notes,
        ))
        .with("params", params(workflow, &mut draft.notes));

    let (mut layout, zone) =
        (Layout::new(workflow, &graph), schedule::zone_of(workflow.export, usual_zone));
    for task in &graph.tasks {
        let mut scope = Scope::new(project, workflow, &graph, task, zone);
        draft.tasks.extend(layout.place(&mut scope));
        draft.files.append(&mut scope.files);
        draft.copies.append(&mut scope.copies);
    }
    note_zone(&mut draft, schedule::own_zone(workflow.export), usual_zone);
    let keys = keys.with("outputs", outputs::of_workflow(workflow, &graph));
    let folder = workflow.folder();
    let shipped = draft
        .files
        .keys()
        .chain(draft.copies.keys())
        .map(|it| if it.starts_with(&format!("{folder}/")) { &folder } else { it });
    draft.keys = keys.with("files", Vec::from_iter(BTreeSet::from_iter(shipped.cloned())));
    draft
}

/// DolphinScheduler computes dates in the zone of its servers, which is `usual_zone` if that is known.
fn note_zone(draft: &mut draft::Workflow, own_zone: Option<Tz>, usual_zone: Option<Tz>) {
    let zone = own_zone.or(usual_zone).unwrap_or(Tz::UTC);
    let note = match (own_zone, usual_zone) {
        (None, _) => (
            // With nothing to go by, UTC is only a guess.
            if usual_zone.is_some() { Topic::Remark } else { Topic::Differs },
            format!("its dates are in `{zone}`: for another zone, import again with --timezone"),
        ),
        (Some(own), Some(usual)) if own != usual => (
            Topic::Differs,
            format!("its dates are in its schedule's zone, and no longer in the server's: `{own}`"),
        ),
        (Some(_), Some(_)) => return,
        (Some(own), None) => (
            Topic::Remark,
            format!(
                "its dates are in its schedule's zone, which must be the server's too: `{own}`"
            ),
        ),
    };
    for task in &mut draft.tasks {
        let mut text = String::new();
        task.work.clone().and(task.conditions.clone()).write(&mut text, 0);
        task.notes.extend(
            (text.contains("run.scheduled_at") || text.contains("run.date")).then(|| note.clone()),
        );
    }
}

fn params(workflow: &Workflow, notes: &mut Vec<(Topic, String)>) -> Map {
    let mut params = Map::default();
    for param in workflow.params.iter().filter(|it| it.is_declared()) {
        let (name, export::Parameter { name: original, value, .. }) =
            (&param.name, &param.original);
        if name != original {
            notes.push((Topic::Remark, format!("its parameter `{original}` is `{name}`")));
        }
        if param.origin == Origin::Parent {
            notes.push((
                Topic::Remark,
                format!("`{name}` is empty unless a parent or `-p` gives it"),
            ));
        }
        params.set(name, if varies(value) || !param.has_default() { "" } else { value });
    }
    params
}
