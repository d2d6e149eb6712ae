//! What the browser sends, and the stored version that it began as.

use std::collections::BTreeMap;

use remora_core::workflow::Includes;
use serde::{Deserialize, Serialize};
use similar::TextMerge;

use crate::prelude::*;
use crate::v1::file_diffs::stored_text;

/// Escaped for a form, a text of this size still fits a request's body.
const TEXT_LIMIT_BYTES: usize = 512 << 10;
/// The lines around the two sides of a conflict, which `merged` writes and the check refuses.
pub const CONFLICT_MARKS: [&str; 2] = ["<<<<<<< yours", ">>>>>>> theirs"];

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// `None` for a new workflow.
    pub base: Option<Base>,
    pub text: String,
    /// The other files that differ from the base's, by path. `None` removes one.
    pub files: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Base {
    pub name: String,
    pub version: i32,
}

impl Draft {
    pub fn read(json: &str) -> Result<Self> {
        let draft: Self = serde_json::from_str(json)
            .map_err(|error| Error::invalid(format!("the draft cannot be read: {error}")))?;
        check_size(&draft.text)?;
        if draft.files.len() > DIFFED_FILES_LIMIT {
            let message = format!("one edit may change at most {DIFFED_FILES_LIMIT} files");
            return Err(Error::invalid(message));
        }
        Ok(draft)
    }
}

pub fn check_size(text: &str) -> Result<()> {
    if text.len() <= TEXT_LIMIT_BYTES {
        return Ok(());
    }
    let kib = TEXT_LIMIT_BYTES >> 10;
    Err(Error::invalid(format!(
        "the editor takes a workflow of up to {kib} KiB: use `remora apply` for this one"
    )))
}

impl Base {
    pub fn workflow(&self, namespace: &str) -> WorkflowName {
        WorkflowName { namespace: namespace.to_owned(), name: self.name.clone() }
    }
}

/// A version, taken apart into the files that it was made from.
#[derive(Default, PartialEq)]
pub struct Saved {
    pub text: String,
    pub includes: BTreeMap<String, String>,
    pub files: Vec<File>,
}

impl Saved {
    pub fn of(source: &str, files: Vec<File>) -> Self {
        let (text, includes) = Includes::split(source);
        Self { text, includes: includes.texts, files }
    }

    /// Empty for a new workflow, and for a version that retention has deleted.
    pub async fn load(api: &Api, namespace: &str, base: Option<&Base>) -> Result<Self> {
        let Some(base) = base else { return Ok(Self::default()) };
        let found = api.store.versions().source(&base.workflow(namespace), base.version).await?;
        Ok(found.map(|it| Self::of(&it.source, it.files)).unwrap_or_default())
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }

    /// `None` unless the version has a small text at this path.
    pub async fn text_of(&self, api: &Api, path: &str) -> Result<Option<String>> {
        match (self.includes.get(path), self.file(path).filter(|file| file.has_contents())) {
            (Some(text), _) => Ok(Some(text.clone())),
            (None, Some(file)) => stored_text(api, &file.digest).await,
            (None, None) => Ok(None),
        }
    }
}

/// Both people's changes to `base`. Where they meet, the text has both sides between marks.
pub fn merged(base: &str, yours: &str, theirs: &str) -> String {
    let mut merge = TextMerge::from_lines(base, yours, theirs);
    merge.labels("before", "yours", "theirs").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_both_sides_and_marks_where_they_meet() {
        let base = "a: 1\nb: 2\nc: 3\n";
        assert_eq!(merged(base, "a: 9\nb: 2\nc: 3\n", "a: 1\nb: 2\nc: 8\n"), "a: 9\nb: 2\nc: 8\n");
        let [start, end] = CONFLICT_MARKS;
        assert_eq!(
            merged(base, "a: 9\nb: 2\nc: 3\n", "a: 7\nb: 2\nc: 3\n"),
            format!("{start}\na: 9\n=======\na: 7\n{end}\nb: 2\nc: 3\n")
        );
    }

    #[test]
    fn a_stored_source_comes_apart_into_its_files() {
        let source = "\u{feff}include: a.yaml\r\ntasks: {}\n---\n# The included file a.yaml\n---\ninclude: ../b.yaml\
                      \n---\n# The included file ../b.yaml\ndefaults: {}\r\n";
        let Saved { text, includes, .. } = Saved::of(source, Vec::new());
        assert_eq!(text, "include: a.yaml\ntasks: {}\n");
        assert_eq!(includes["a.yaml"], "---\ninclude: ../b.yaml\n");
        assert_eq!(includes["../b.yaml"], "defaults: {}\n");
    }
}
