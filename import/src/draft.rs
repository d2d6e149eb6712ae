//! Workflows on their way to files.

use std::collections::BTreeMap;
use std::ops::Range;

use remora_core::workflow::{Catalog, Problem, Severity, Source, parse};

pub use crate::finish::{Drafts, finish_with};
use crate::original::Original;
use crate::text::Text;
use crate::yaml::{Map, write_comment};
use crate::{Import, Result, Topic};

const CAUSE_LIMIT_BYTES: usize = 500;

#[derive(Default)]
pub struct Workflow {
    /// If it has one, its files go into a folder of that name.
    pub namespace: Option<String>,
    pub name: String,
    /// All but `name` and `tasks`.
    pub keys: Map,
    pub tasks: Vec<Task>,
    pub notes: Vec<(Topic, String)>,
    /// Those that go with it, by their paths.
    pub files: BTreeMap<String, String>,
    /// Those that the command copies byte for byte: the source of each, by its path.
    pub copies: BTreeMap<String, String>,
    /// Its schedule as the old scheduler had it.
    pub original: Option<Original>,
}

#[derive(Default)]
pub struct Task {
    pub name: String,
    pub comment: String,
    pub needs: Vec<String>,
    /// The keys that say whether it runs.
    pub conditions: Map,
    /// The other keys.
    pub work: Map,
    pub notes: Vec<(Topic, String)>,
    /// What it was made from. This becomes a comment if it cannot be carried over.
    pub original: String,
}

impl Task {
    /// One that only stands between others.
    pub fn passing(name: String) -> Self {
        Self { name, work: Map::of("assert", true), ..Self::default() }
    }

    /// Makes it a task that fails, and says why. It fails where it would have run.
    pub fn give_up(&mut self, cause: &str) {
        // It may quote the very thing that no file can hold.
        let cause =
            &cause[..cause.floor_char_boundary(CAUSE_LIMIT_BYTES)].replace(char::is_control, " ");
        let message = Text::literal(format!("not imported: {cause}"));
        let assert = Map::of("that", false).with("message", message);
        self.work = Map::of("assert", assert);
        self.comment = format!("{}\n{}", self.comment, std::mem::take(&mut self.original));
        self.notes = vec![(Topic::NotCarried, cause.to_owned())];
    }

    pub fn is_given_up(&self) -> bool {
        self.notes.iter().any(|(topic, _)| *topic == Topic::NotCarried)
    }
}

/// A connection, a pool or a set of variables.
#[derive(Clone)]
pub struct Resource {
    pub namespace: Option<String>,
    /// The value of its `kind`.
    pub kind: &'static str,
    pub comment: String,
    /// All but `kind`.
    pub keys: Map,
}

impl Resource {
    /// The file that it shares with the others of its kind.
    pub(crate) fn path(&self) -> String {
        format!("settings/{}s.yaml", self.kind.trim_end_matches('s'))
    }

    pub fn check(&self, catalog: &Catalog) -> Result<()> {
        let problems = parse(&Source { path: self.path(), text: self.write() }, catalog).problems;
        let error = problems.into_iter().find(|problem| problem.severity == Severity::Error);
        error.map_or(Ok(()), |error| Err(format!("Remora refuses it: {}", error.message)))
    }

    pub(crate) fn write(&self) -> String {
        let mut text = String::new();
        write_comment(&mut text, 0, self.comment.trim());
        Map::of("kind", self.kind).and(self.keys.clone()).write(&mut text, 0);
        text
    }
}

impl Workflow {
    /// The file, and where each task is in it.
    pub(crate) fn write(&self) -> (Source, Vec<Range<usize>>) {
        let mut text = String::new();
        Map::of("name", &*self.name).and(self.keys.clone()).write(&mut text, 0);
        text += "tasks:\n";
        let mut places = Vec::new();
        for task in &self.tasks {
            let start = text.len();
            write_comment(&mut text, 1, task.comment.trim());
            let keys = Map::of("needs", task.needs.clone());
            let keys = keys.and(task.conditions.clone()).and(task.work.clone());
            Map::of(&task.name, keys).write(&mut text, 1);
            places.push(start..text.len());
        }
        (Source { path: format!("{}.yaml", self.name), text }, places)
    }

    /// Gives up as little as removes these errors. Returns whether there were any.
    pub(crate) fn mend(&mut self, problems: &[Problem], places: &[Range<usize>]) -> bool {
        let mut faults = BTreeMap::new();
        for error in problems.iter().filter(|problem| problem.severity == Severity::Error) {
            let task = places.iter().position(|place| place.contains(&error.span.start));
            faults.entry(task).or_insert(format!("Remora refuses it: {}", error.message));
        }
        for (&task, cause) in faults.iter().rev() {
            match task.map(|task| &mut self.tasks[task]) {
                Some(task) if !task.is_given_up() => task.give_up(cause),
                // The fault is in when it runs, so it fails whenever it is reached.
                Some(task) if !task.conditions.is_empty() => task.conditions = Map::default(),
                _ => {
                    self.give_up(cause);
                    break;
                }
            }
        }
        !faults.is_empty()
    }

    pub fn give_up(&mut self, cause: &str) {
        let mut task = Task { name: "not-imported".to_owned(), ..Task::default() };
        task.give_up(cause);
        let (name, original) = (self.name.clone(), self.original.take());
        // Other namespaces may still wait for it.
        let keys = Map::default().with_some("shared_with", self.keys.get("shared_with").cloned());
        let namespace = self.namespace.take();
        *self = Self { namespace, name, keys, tasks: vec![task], original, ..Self::default() };
    }
}

/// Writes the workflows, after giving up whatever `remora validate` would refuse.
pub fn finish(workflows: Vec<Workflow>, catalog: &Catalog) -> Import {
    finish_with(workflows, Vec::new(), catalog)
}
