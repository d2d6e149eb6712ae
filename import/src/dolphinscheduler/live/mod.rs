//! A running DolphinScheduler, read through its REST API. The command does the I/O, as a [`Server`].
//!
//! All projects are read, also when only some are written. So names and `shared_with` do not depend
//! on which are picked.

mod alerts;
mod api;
mod connections;
mod environment;
mod files;
mod inherited;
mod jdbc;
mod links;
mod namespace;
mod records;
mod shared;
mod steps;
mod survey;

use std::collections::{BTreeMap, BTreeSet};

pub use api::{Download, Fault, Reply, Request, Server, WITHHELD};
use remora_core::workflow::Catalog;

use self::api::Api;
use self::links::Links;
use self::namespace::Namespace;
use self::shared::Shared;
use self::steps::Steps;
use self::survey::Survey;
use super::estate::{Estate, Place, Version};
use super::export::Code;
use super::project::Project;
use super::{Options, about_the_whole, release, schedule, workflow};
use crate::ledger::Ledger;
use crate::{Import, draft};

/// Lists the commands that apply the namespaces.
pub const STEPS_FILE: &str = "APPLY.md";

/// Imports the `picked` projects, those that they wait for, and those of the ledger. With none
/// picked, it imports all. The ledger gets the names that are given.
pub fn import(
    server: &dyn Server,
    picked: &[String],
    ledger: &mut Ledger,
    options: &Options,
    catalog: &Catalog,
) -> Result<(Import, Vec<String>), Fault> {
    let api = Api::new(server);
    let mut survey = Survey::take(&api, picked)?;
    // The API of 3.4 can look like that of 3.3.
    let api_of = |version: Version| version.min(Version { major: 3, minor: 3 });
    if let Some(named) = options.release.filter(|it| api_of(it.version) != api_of(survey.version)) {
        let (named, found) = (named.version, survey.version);
        return Err(Fault::Lasting(format!(
            "--release says {named}, but its API is that of {found}"
        )));
    }
    let namespaces = name_namespaces(&survey, ledger)?;
    let links = Links::new(&survey.workflows);
    let order = order(&mut survey, &links, picked, |code| ledger.has_folder(&namespaces[&code]));

    let mut estate = Estate {
        version: Some(survey.version),
        release: options.release,
        is_partial: survey.is_partial,
        places: places(&survey, &links, &namespaces, ledger),
        tenants: inherited::tenants(&survey),
        usual_environments: inherited::environments(&survey),
        ..Estate::default()
    };
    let shared = Shared::new(&survey, &mut estate, ledger, catalog);
    let written = BTreeSet::from_iter(order.iter().flat_map(|it| links.members.get(it)).flatten());
    let written = written.into_iter().map(|code| &survey.workflows[code]);
    estate.files = files::fetch(&api, survey.version, written)?;

    let project = Project::new(survey.workflows.values(), &estate, &options.params);
    let project = project.map_err(Fault::Lasting)?;
    let zone = options.timezone.or_else(|| schedule::shared_zone(survey.workflows.values()));
    let (waiters, early) = (links.waiters(), links.needed_early(&order));
    let mut drafts = draft::Drafts::new(catalog);
    let (mut resources, mut steps) = (Vec::new(), Steps::default());
    for &code in &order {
        let name = Some(namespaces[&code].clone());
        let mut namespace = Namespace::new(&namespaces[&code], code, &survey, &estate, &shared);
        for member in links.members.get(&code).into_iter().flatten() {
            let placed = project.workflow_in(*member, &name).map_err(Fault::Lasting)?;
            let mut draft = workflow::draft(&project, placed, zone, options.now);
            let waiters = waiters.get(member).into_iter().flatten().filter(|_| !placed.is_copy);
            let waiters = BTreeSet::from_iter(waiters.map(|it| &*namespaces[it]));
            draft.keys.set("shared_with", Vec::from_iter(waiters));
            namespace.complete(&mut draft, placed, catalog);
            if early.contains(member) && !placed.is_copy {
                steps.add_stand_in(&draft);
            }
            drafts.add(draft);
        }
        let (documents, unset) = namespace.finish();
        if links.members.contains_key(&code) || !documents.is_empty() {
            steps.add(&namespaces[&code], unset);
        }
        resources.extend(documents);
    }
    let mut warnings = std::mem::take(&mut survey.warnings);
    warnings.extend(shared.split_pools(&resources));
    let missed = release::note(&estate, survey.workflows.values());
    drafts.notes.extend(warnings.iter().map(String::as_str).chain(missed).map(about_the_whole));
    // Writing the drafts takes as much memory again.
    drop(project);
    drop((survey, estate));

    let mut import = drafts.finish(resources);
    import.files.extend(steps.files());
    Ok((import, warnings))
}

fn name_namespaces(survey: &Survey, ledger: &mut Ledger) -> Result<BTreeMap<Code, String>, Fault> {
    const KIND: &str = "project";
    let wanted = BTreeMap::from_iter(survey.projects.iter().map(|it| (it.code.0, &*it.name)));
    let known = ledger.named(KIND);
    if !known.is_empty() && !known.iter().any(|code| wanted.contains_key(code)) {
        let message = "it has none of the projects that the folder was imported from";
        return Err(Fault::Lasting(format!("{message}: choose another --out")));
    }
    Ok(ledger.name(KIND, &wanted).into_iter().map(|(code, name)| (Code(code), name)).collect())
}

/// The projects to write, in the order in which they can be applied.
fn order(
    survey: &mut Survey,
    links: &Links,
    picked: &[String],
    is_in_folder: impl Fn(Code) -> bool,
) -> Vec<Code> {
    let is_wanted = |it: &&records::Project| {
        picked.is_empty() || picked.contains(&it.name) || is_in_folder(it.code)
    };
    let wanted = Vec::from_iter(survey.projects.iter().filter(is_wanted).map(|it| it.code));
    let order = links.in_order(&wanted);
    let added = survey.projects.iter().filter(|it| !is_wanted(it) && order.contains(&it.code));
    let note = |it: &records::Project| {
        format!("the project `{}` is imported too: a picked one waits for it", it.name)
    };
    survey.warnings.extend(added.map(note));
    order
}

fn places(
    survey: &Survey,
    links: &Links,
    namespaces: &BTreeMap<Code, String>,
    ledger: &mut Ledger,
) -> BTreeMap<Code, Vec<Place>> {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for (project, members) in &links.members {
        let definitions = members.iter().map(|code| &survey.workflows[code].definition);
        let wanted = Vec::from_iter(definitions.map(|it| match it.project_code == *project {
            true => (it.code.0, it.name.clone()),
            false => (it.code.0, format!("{}-{}", namespaces[&it.project_code], it.name)),
        }));
        let wanted = wanted.iter().map(|(code, name)| (*code, name.as_str())).collect();
        for (code, name) in ledger.name(&format!("workflow of {}", project.0), &wanted) {
            let is_own = survey.workflows[&Code(code)].definition.project_code == *project;
            let (places, namespace) =
                (places.entry(Code(code)).or_default(), namespaces[project].clone());
            places.insert(if is_own { 0 } else { places.len() }, Place { namespace, name });
        }
    }
    places
}
