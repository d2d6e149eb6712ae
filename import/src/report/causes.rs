//! Groups notes by their cause, which is how their messages start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Note, Topic};

#[derive(Serialize)]
pub struct Cause<'a> {
    pub topic: Topic,
    /// With `…` for each name or number in which its notes differ.
    pub cause: String,
    pub workflows: usize,
    pub tasks: usize,
    #[serde(skip)]
    pub notes: Vec<&'a Note>,
}

/// By topic, and then with the cause that affects the most workflows first.
pub fn of(notes: &BTreeSet<Note>) -> Vec<Cause<'_>> {
    let mut groups = BTreeMap::<_, (Vec<Option<&str>>, Vec<_>)>::new();
    for note in notes {
        let words = opening(&note.message);
        let shape = Vec::from_iter(words.iter().map(|word| (!is_value(word)).then_some(*word)));
        let (shared, notes) = groups
            .entry((note.topic, shape))
            .or_insert_with(|| (words.iter().copied().map(Some).collect(), Vec::new()));
        for (shared, word) in shared.iter_mut().zip(words) {
            shared.take_if(|shared| *shared != word);
        }
        notes.push(note);
    }
    let mut causes = Vec::from_iter(groups.into_iter().map(|((topic, _), (shared, notes))| {
        let tasks = notes.iter().filter_map(|it| Some((&it.workflow, it.task.as_ref()?)));
        Cause {
            topic,
            cause: shared.into_iter().map(|word| word.unwrap_or("…")).collect(),
            workflows: BTreeSet::from_iter(notes.iter().map(|it| &it.workflow)).len(),
            tasks: BTreeSet::from_iter(tasks).len(),
            notes,
        }
    }));
    causes.sort_by_key(|cause| (cause.topic, Reverse(cause.workflows)));
    causes
}

fn is_value(word: &str) -> bool {
    word.starts_with('`') || word.bytes().all(|byte| byte.is_ascii_digit())
}

/// The message up to its first `: `, cut into words, quotations in backticks, and single signs.
fn opening(message: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), message);
    while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with(": ")) {
        let length = match first {
            '`' => rest[1..].find('`').map_or(rest.len(), |end| end + 2),
            _ if first.is_alphanumeric() => {
                rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len())
            }
            _ => first.len_utf8(),
        };
        words.push(&rest[..length]);
        rest = &rest[length..];
    }
    words
}
