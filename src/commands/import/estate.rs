//! An imported folder as it is now: each workflow's file, with the schedule that it had before.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::id::WorkflowName;
use remora_core::workflow::{LinkKind, Workflow};
use remora_import::original::{self, Original};

use crate::cli::import::cut_over::Selection;
use crate::commands::apply;
use crate::failure::{Result, cannot_at};
use crate::show;
use crate::sources::Sources;

/// A workflow that starts by itself, or did.
pub struct Member {
    pub name: WorkflowName,
    /// `None` if no file has it any more.
    pub workflow: Option<Workflow>,
    /// `None` if it had no schedule.
    pub original: Option<Original>,
    /// What its file has after `x-ds:`, which is how an imported DAG's tasks get Airflow's `ds`.
    pub ds: Option<String>,
    /// Another workflow waits for its runs, or may.
    pub is_awaited: bool,
}

pub fn read(selection: &Selection) -> Result<Vec<Member>> {
    let Selection { dir, namespace, workflows, originals } = selection;
    let file = originals.clone().unwrap_or(dir.join(original::FILE));
    if originals.is_none() && !file.exists() && dir.is_dir() {
        refuse!(
            "{} has no {}: name the folder that `remora import` has written, and choose a project with --namespace",
            dir.display(),
            original::FILE
        );
    }
    let originals = original::read(&super::read(&file)?).map_err(cannot_at("read", &file))?;
    let mut projects = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, original) in originals {
        let (project, name) = name.split_once('/').map_or((None, &*name), |(a, b)| (Some(a), b));
        projects.entry(project.map(str::to_owned)).or_default().insert(name.to_owned(), original);
    }
    if let Some(wanted) = namespace.as_ref().filter(|_| !projects.contains_key(&None)) {
        let known = show::join(projects.keys().flatten(), ", ");
        projects.retain(|project, _| project.as_ref() == Some(wanted));
        if projects.is_empty() && !dir.join(wanted).is_dir() {
            refuse!("{} has no project {wanted}. Those with schedules are: {known}", dir.display());
        }
        projects.entry(Some(wanted.clone())).or_default();
    }

    let mut members = Vec::new();
    for (project, originals) in projects {
        let folder = project.as_ref().map_or(dir.clone(), |project| dir.join(project));
        let sources = Sources::read(&[folder], Vec::new())?;
        // Warnings are for `validate`, and would bury the result here.
        let has_errors = sources.parsed.iter().any(|parsed| parsed.has_errors());
        let sources = if has_errors { apply::shown(sources)? } else { sources };
        let namespace = project.or(namespace.clone()).unwrap_or(WorkflowName::from("").namespace);
        members.extend(of_project(&namespace, &sources, originals));
    }
    if let Some(unknown) = workflows.iter().find(|it| members.iter().all(|m| m.name.name != **it)) {
        refuse!("no workflow {unknown} in {} has a schedule, or had one", dir.display());
    }
    members.retain(|member| workflows.is_empty() || workflows.contains(&member.name.name));
    if members.is_empty() {
        refuse!("no workflow in {} had a schedule", dir.display());
    }
    Ok(members)
}

fn of_project(
    namespace: &str,
    sources: &Sources,
    mut originals: BTreeMap<String, Original>,
) -> Vec<Member> {
    let links = sources.workflows().flat_map(Workflow::links);
    let waits = links.filter(|link| link.kind != LinkKind::Workflow);
    let awaited = BTreeSet::from_iter(waits.map(|link| WorkflowName::within(namespace, link.name)));
    let mut members = Vec::new();
    let files = sources.files.iter().zip(&sources.parsed);
    for (file, workflow) in files.flat_map(|(file, it)| it.workflows().map(move |it| (file, it.0)))
    {
        let original = originals.remove(&workflow.name);
        let original = original.or_else(|| originals.remove(workflow.renamed_from.as_ref()?));
        if original.is_some() || workflow.schedule.is_some() || !workflow.after.is_empty() {
            let name = WorkflowName::within(namespace, &workflow.name);
            let is_awaited = awaited.contains(&name) || !workflow.shared_with.is_empty();
            let ds =
                file.text.lines().find_map(|line| line.strip_prefix("x-ds:")).map(str::to_owned);
            members.push(Member {
                name,
                workflow: Some(workflow.clone()),
                original,
                ds,
                is_awaited,
            });
        }
    }
    members.extend(originals.into_iter().map(|(name, original)| Member {
        name: WorkflowName::within(namespace, &name),
        workflow: None,
        original: Some(original),
        ds: None,
        is_awaited: false,
    }));
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members
}
