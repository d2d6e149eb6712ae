//! What the user must know of an import.

mod causes;
mod markdown;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::json;

use self::causes::Cause;
use crate::original::{self, Original};

const MARKDOWN_FILE: &str = "REPORT.md";
/// Not `.json`, which `remora apply` would read as a workflow.
const NOTES_FILE: &str = "NOTES.jsonl";

#[derive(Debug, Default)]
pub struct Report {
    pub workflows: Vec<String>,
    pub notes: BTreeSet<Note>,
    pub originals: BTreeMap<String, Original>,
    tasks: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Note {
    pub topic: Topic,
    pub workflow: String,
    pub task: Option<String>,
    /// Starts with its cause. Names and values are in backticks, or follow the first `: `, so that
    /// the notes of one cause are counted together.
    pub message: String,
}

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// It has become a task that fails.
    NotCarried,
    /// A connection, a file, a pool, a label or a value.
    Supply,
    /// It works, in another way.
    Differs,
    /// Worth knowing, though it changes nothing that runs, as with a new name.
    Remark,
}

/// Each workflow, or each task, is in exactly one of these.
#[derive(Clone, Copy, Default, Serialize)]
struct Tally {
    carried_over: usize,
    different: usize,
    to_rewrite: usize,
}

impl Tally {
    /// `noted` has the topic of each note, with the workflow or the task that it is about.
    fn of<T: Ord>(total: usize, noted: impl Iterator<Item = (T, Topic)>) -> Self {
        let mut gravest = BTreeMap::new();
        for (subject, topic) in
            noted.filter(|it| [Topic::NotCarried, Topic::Differs].contains(&it.1))
        {
            gravest.entry(subject).and_modify(|old| *old = topic.min(*old)).or_insert(topic);
        }
        let to_rewrite = gravest.values().filter(|topic| **topic == Topic::NotCarried).count();
        let carried_over = total.saturating_sub(gravest.len());
        Self { carried_over, different: gravest.len() - to_rewrite, to_rewrite }
    }
}

#[derive(Serialize)]
struct Counts {
    workflows: Tally,
    tasks: Tally,
    /// The workflows of each namespace.
    namespaces: BTreeMap<String, Tally>,
}

#[derive(Serialize)]
struct NoteWithCause<'a> {
    #[serde(flatten)]
    note: &'a Note,
    cause: &'a str,
}

impl Report {
    /// The files in which an import describes itself. Nobody edits them, and no run reads them.
    pub const FILES: [&str; 3] = [MARKDOWN_FILE, NOTES_FILE, original::FILE];

    /// Records a workflow, with the notes on each of its tasks, and those on the whole.
    pub fn add(
        &mut self,
        workflow: String,
        tasks: impl IntoIterator<Item = (String, Vec<(Topic, String)>)>,
        notes: Vec<(Topic, String)>,
        original: Option<Original>,
    ) {
        let of_tasks = tasks.into_iter().map(|(task, notes)| (Some(task), notes));
        for (task, notes) in of_tasks.chain([(None, notes)]) {
            self.tasks += usize::from(task.is_some());
            self.notes.extend(notes.into_iter().map(|(topic, message)| Note {
                topic,
                workflow: workflow.clone(),
                task: task.clone(),
                message,
            }));
        }
        self.originals.extend(original.map(|original| (workflow.clone(), original)));
        self.workflows.push(workflow);
    }

    /// The text of each of [`Self::FILES`].
    pub fn files(&self) -> [(String, String); 3] {
        let causes = causes::of(&self.notes);
        let notes = with_causes(&causes).into_iter().map(|note| format!("{}\n", json!(note)));
        [
            (MARKDOWN_FILE.to_owned(), self.to_string()),
            (NOTES_FILE.to_owned(), notes.collect()),
            (original::FILE.to_owned(), original::write(&self.originals)),
        ]
    }

    fn counts(&self) -> Counts {
        let mut namespaces = BTreeMap::<_, (usize, Vec<_>)>::new();
        for workflow in &self.workflows {
            namespaces.entry(namespace_of(workflow)).or_default().0 += 1;
        }
        // A note may also be about something else, such as a connection.
        let workflows = BTreeSet::from_iter(&self.workflows);
        let notes = self.notes.iter().filter(|note| workflows.contains(&note.workflow));
        for Note { workflow, topic, .. } in notes.clone() {
            namespaces.entry(namespace_of(workflow)).or_default().1.push((workflow, *topic));
        }
        let of_tasks =
            notes.clone().filter_map(|it| Some(((&it.workflow, it.task.as_ref()?), it.topic)));
        Counts {
            workflows: Tally::of(self.workflows.len(), notes.map(|it| (&it.workflow, it.topic))),
            tasks: Tally::of(self.tasks, of_tasks),
            namespaces: namespaces
                .into_iter()
                .map(|(name, (total, noted))| {
                    (name.to_owned(), Tally::of(total, noted.into_iter()))
                })
                .collect(),
        }
    }
}

fn namespace_of(workflow: &str) -> &str {
    workflow.split_once('/').map_or("default", |(namespace, _)| namespace)
}

fn with_causes<'a>(causes: &'a [Cause]) -> Vec<NoteWithCause<'a>> {
    let of_cause = |cause: &'a Cause| {
        cause.notes.iter().map(|note| NoteWithCause { note, cause: &cause.cause })
    };
    let mut notes = Vec::from_iter(causes.iter().flat_map(of_cause));
    notes.sort_by_key(|it| it.note);
    notes
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            counts: Counts,
            causes: &'a [Cause<'a>],
            workflows: &'a [String],
            notes: Vec<NoteWithCause<'a>>,
        }
        let (causes, workflows) = (&causes::of(&self.notes), &self.workflows);
        Json { counts: self.counts(), causes, workflows, notes: with_causes(causes) }
            .serialize(serializer)
    }
}
