//! DolphinScheduler's workflows, of versions 2 and 3: from its exports, or [`live`].

mod branches;
mod cron;
mod date_pattern;
mod dates;
mod estate;
mod export;
mod graph;
mod layout;
pub mod live;
mod outputs;
mod parameters;
mod placeholder;
mod policy;
mod project;
mod release;
mod schedule;
mod scope;
mod scripts;
mod settings;
mod surroundings;
mod tasks;
mod workflow;
mod zone;

use std::collections::BTreeMap;

pub use export::Export;
pub use release::Release;
use remora_core::Timestamp;
use remora_core::workflow::Catalog;
use remora_core::zone::Tz;

use self::estate::Estate;
use self::project::Project;
use crate::{Import, Note, Result, Topic, draft};

pub struct Options {
    /// Those of the project, which no export has.
    pub params: BTreeMap<String, String>,
    /// For the workflows whose schedule names none, if the caller knows it.
    pub timezone: Option<Tz>,
    pub release: Option<Release>,
    pub now: Timestamp,
}

/// Workflows find each other across the exports.
pub fn import(exports: Vec<Export>, options: &Options, catalog: &Catalog) -> Result<Import> {
    let estate = Estate { release: options.release, ..Estate::default() };
    let workflows = exports.iter().flat_map(|export| &export.0);
    let project = Project::new(workflows.clone(), &estate, &options.params)?;
    let timezone = options.timezone.or_else(|| schedule::shared_zone(workflows.clone()));
    let mut drafts = draft::Drafts::new(catalog);
    drafts.notes.extend(release::note(&estate, workflows).map(about_the_whole));
    for it in &project.workflows {
        let mut draft = workflow::draft(&project, it, timezone, options.now);
        draft.notes.extend(surroundings::lacking_in(it.export));
        drafts.add(draft);
    }
    // Writing the drafts takes as much memory again.
    drop(project);
    drop(exports);
    Ok(drafts.finish(Vec::new()))
}

/// A difference that is no single workflow's.
fn about_the_whole(message: &str) -> Note {
    let (workflow, message) = ("DolphinScheduler".to_owned(), message.to_owned());
    Note { topic: Topic::Differs, workflow, task: None, message }
}
