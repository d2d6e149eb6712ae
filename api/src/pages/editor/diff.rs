//! How one version's files differ from another's, or from a draft's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use tokio::task::block_in_place;

use super::draft::Saved;
use crate::prelude::*;

const PATIENCE: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 3;

pub struct FileDiff {
    /// `None` for the workflow's own text.
    pub path: Option<String>,
    pub is_added: bool,
    pub is_removed: bool,
    /// The changed lines with those around them. Empty for a file whose lines cannot be shown.
    pub hunks: Vec<Vec<Line>>,
}

pub struct Line {
    pub tag: ChangeTag,
    pub number: usize,
    pub text: String,
}

/// `typed` has the texts of the files in `new` that are not stored yet.
pub async fn between(
    api: &Api,
    old: &Saved,
    new: &Saved,
    typed: &BTreeMap<String, Option<String>>,
) -> Result<Vec<FileDiff>> {
    let mut diffs = Vec::new();
    if old.text != new.text {
        let hunks = hunks(&old.text, &new.text);
        diffs.push(FileDiff { path: None, is_added: false, is_removed: false, hunks });
    }
    let [before, after] = [old, new].map(|it| BTreeSet::from_iter(&it.files));
    let mut changed: BTreeSet<_> = before.symmetric_difference(&after).map(|it| &it.path).collect();
    let included = old.includes.keys().chain(new.includes.keys());
    changed.extend(included.filter(|path| old.includes.get(*path) != new.includes.get(*path)));
    let mut left = DIFFED_FILES_LIMIT;
    for path in changed {
        let lacks = |it: &Saved| !it.includes.contains_key(path) && it.file(path).is_none();
        let mut diff = FileDiff {
            path: Some(path.clone()),
            is_added: lacks(old),
            is_removed: lacks(new),
            hunks: Vec::new(),
        };
        if !diff.is_removed && left > 0 {
            left -= 1;
            let after = match typed.get(path) {
                Some(text) => text.clone(),
                None => new.text_of(api, path).await?,
            };
            let before = old.text_of(api, path).await?.unwrap_or_default();
            diff.hunks = after.map(|after| hunks(&before, &after)).unwrap_or_default();
        }
        diffs.push(diff);
    }
    Ok(diffs)
}

fn hunks(old: &str, new: &str) -> Vec<Vec<Line>> {
    let diff = block_in_place(|| TextDiff::configure().timeout(PATIENCE).diff_lines(old, new));
    let lines = |group: Vec<_>| {
        let changes = group.iter().flat_map(|operation| diff.iter_changes(operation));
        Vec::from_iter(changes.map(|change| Line {
            tag: change.tag(),
            number: change.new_index().unwrap_or_default() + 1,
            text: change.value().trim_end_matches(['\r', '\n']).to_owned(),
        }))
    };
    diff.grouped_ops(CONTEXT_LINES).into_iter().map(lines).collect()
}
