//! From drafts to files that `remora apply` takes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use remora_core::id::WorkflowName;
use remora_core::workflow::{Catalog, Parsed, Source, Stored, check_together, parse};

use crate::draft::{Resource, Workflow};
use crate::yaml::Map;
use crate::{Import, Note, Report};

/// The drafts of one namespace, and what Remora reads in them.
#[derive(Default)]
struct Folder {
    workflows: Vec<Workflow>,
    /// For each workflow, where its tasks are in its file.
    places: Vec<Vec<Range<usize>>>,
    /// Each workflow, and then the files of `settings`.
    parsed: Vec<Parsed>,
    settings: BTreeMap<String, String>,
    /// The texts of the workflows' `files`, which keep only their paths. Many share a script.
    shipped: BTreeMap<String, String>,
}

/// Takes drafts one by one, and keeps each in little memory until all can be checked together.
pub struct Drafts<'a> {
    catalog: &'a Catalog,
    folders: BTreeMap<Option<String>, Folder>,
    /// Those that are about no single workflow.
    pub notes: Vec<Note>,
}

impl<'a> Drafts<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, folders: BTreeMap::new(), notes: Vec::new() }
    }

    pub fn add(&mut self, mut workflow: Workflow) {
        let (parsed, places) = valid_alone(&mut workflow, self.catalog);
        let folder = self.folders.entry(workflow.namespace.clone()).or_default();
        for (path, text) in &mut workflow.files {
            folder.shipped.insert(path.clone(), std::mem::take(text));
        }
        for task in &mut workflow.tasks {
            task.work.pack();
            task.original.shrink_to_fit();
            task.notes.shrink_to_fit();
        }
        workflow.tasks.shrink_to_fit();
        folder.workflows.push(workflow);
        folder.places.push(places);
        folder.parsed.push(parsed);
    }

    /// Writes the workflows and the resources, after giving up whatever Remora would refuse.
    ///
    /// A namespace must be complete: a task that names a connection, a pool or a workflow that is
    /// not there is given up too.
    pub fn finish(self, resources: Vec<Resource>) -> Import {
        write_all(self, resources)
    }
}

/// As [`Drafts::finish`], for drafts that are all at hand.
pub fn finish_with(
    workflows: Vec<Workflow>,
    resources: Vec<Resource>,
    catalog: &Catalog,
) -> Import {
    let mut drafts = Drafts::new(catalog);
    workflows.into_iter().for_each(|workflow| drafts.add(workflow));
    drafts.finish(resources)
}

fn write_all(drafts: Drafts, resources: Vec<Resource>) -> Import {
    let Drafts { catalog, mut folders, notes } = drafts;
    for resource in resources {
        let folder = folders.entry(resource.namespace.clone()).or_default();
        let text = folder.settings.entry(resource.path()).or_default();
        *text += if text.is_empty() { "" } else { "---\n" };
        *text += &resource.write();
    }
    for folder in folders.values_mut() {
        let sources = folder.settings.clone().into_iter().map(|(path, text)| Source { path, text });
        folder.parsed.extend(sources.map(|source| parse(&source, catalog)));
    }
    // Each round gives something up for good, and a workflow that is all given up is valid.
    while mend_together(&mut folders, catalog) {}

    let (mut files, mut copies, mut report) = (BTreeMap::new(), BTreeMap::new(), Report::default());
    folders.values_mut().for_each(|folder| folder.parsed.clear());
    for (namespace, Folder { workflows, settings, mut shipped, .. }) in folders {
        let prefix = namespace.map(|name| name + "/").unwrap_or_default();
        let within = |(path, value): (String, String)| (format!("{prefix}{path}"), value);
        files.extend(settings.into_iter().map(within));
        for workflow in workflows {
            let Source { path, text } = workflow.write().0;
            let own = workflow.files.keys().filter_map(|path| shipped.remove_entry(path));
            files.extend(own.chain([(path, text)]).map(within));
            copies.extend(workflow.copies.into_iter().map(within));
            let tasks = workflow.tasks.into_iter().map(|task| (task.name, task.notes));
            let name = format!("{prefix}{}", workflow.name);
            report.add(name, tasks, workflow.notes, workflow.original);
        }
    }
    report.notes.extend(notes);
    files.extend(report.files());
    Import { files, copies, report }
}

fn valid_alone(workflow: &mut Workflow, catalog: &Catalog) -> (Parsed, Vec<Range<usize>>) {
    loop {
        let (source, places) = workflow.write();
        let parsed = parse(&source, catalog);
        if !workflow.mend(&parsed.problems, &places) {
            return outline(workflow, catalog).unwrap_or((parsed, places));
        }
    }
}

/// The workflow without its scripts and their variables, unless it is not valid so. The checks across
/// files hold all workflows in memory at once, and need none of that.
fn outline(workflow: &mut Workflow, catalog: &Catalog) -> Option<(Parsed, Vec<Range<usize>>)> {
    let without_script = |work: &Map| {
        let mut work = work.clone().without("env");
        if work.has("run") {
            work.set("run", "true");
        } else if let Some(with) = work.map("with").filter(|with| with.has("script")).cloned() {
            work.set("with", with.without("params").with("script", "select 1"));
        }
        work
    };
    let mut others = Vec::from_iter(workflow.tasks.iter().map(|task| without_script(&task.work)));
    let mut swap = |workflow: &mut Workflow| {
        for (task, other) in workflow.tasks.iter_mut().zip(&mut others) {
            std::mem::swap(&mut task.work, other);
        }
    };
    swap(workflow);
    let (source, places) = workflow.write();
    swap(workflow);
    Some((parse(&source, catalog), places)).filter(|(parsed, _)| !parsed.has_errors())
}

/// Returns whether anything was given up.
fn mend_together(folders: &mut BTreeMap<Option<String>, Folder>, catalog: &Catalog) -> bool {
    let (mut stored, mut has_mended) = (linked_workflows(folders), false);
    for (namespace, Folder { workflows, places, parsed, .. }) in folders {
        stored.namespace = namespace.clone().unwrap_or_default();
        parsed.iter_mut().for_each(|file| file.problems.clear());
        check_together(parsed, namespace.as_ref().map(|_| &stored), catalog);
        for ((workflow, places), parsed) in workflows.iter_mut().zip(places).zip(parsed) {
            if workflow.mend(&parsed.problems, places) {
                (*parsed, *places) = valid_alone(workflow, catalog);
                has_mended = true;
            }
        }
    }
    has_mended
}

/// The workflows that a link from another namespace leads to, directly or through others.
fn linked_workflows(folders: &BTreeMap<Option<String>, Folder>) -> Stored {
    let mut all = BTreeMap::new();
    for (namespace, folder) in folders {
        let Some(namespace) = namespace else { continue };
        let workflows = folder.parsed.iter().flat_map(Parsed::workflows);
        all.extend(workflows.map(|(it, _)| (WorkflowName::within(namespace, &it.name), it)));
    }
    let targets = |name: &WorkflowName| {
        let links = all.get(name).into_iter().flat_map(|workflow| workflow.links());
        Vec::from_iter(links.map(|link| WorkflowName::within(&name.namespace, link.name)))
    };
    let foreign = |name: &WorkflowName| {
        Vec::from_iter(targets(name).into_iter().filter(|it| it.namespace != name.namespace))
    };
    let (mut stored, mut pending) =
        (Stored::default(), Vec::from_iter(all.keys().flat_map(foreign)));
    while let Some(name) = pending.pop() {
        if let Some(&workflow) = all.get(&name).filter(|_| !stored.workflows.contains_key(&name)) {
            pending.extend(targets(&name));
            stored.workflows.insert(name, Arc::new(workflow.clone()));
        }
    }
    stored
}
