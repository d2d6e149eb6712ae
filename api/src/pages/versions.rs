//! A workflow's source, and what has changed between any two of its versions.

use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use similar::{ChangeTag, TextDiff};
use tokio::task::block_in_place;

use super::frame::Frame;
use super::graph::Graph;
use super::lists::query;
use super::workflow::next_ticks;
use super::{Page, render, show, to};
use crate::prelude::*;
use crate::v1::{file_diffs, workflows};

const LINES_LIMIT: usize = 5000;
const CONTEXT_LINES: usize = 3;
const FILES_LISTED: usize = 200;
/// Any other file has a link to its own changes.
const FILES_COMPARED: usize = 10;
const DIFF_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Template)]
#[template(path = "workflow/source.html")]
struct Source<'a> {
    frame: Frame,
    workflow: WorkflowSummary,
    page: remora_api_types::Page<VersionSummary>,
    version: &'a VersionSource,
    /// Left out beside the changes, so that those are on the first screen.
    graph: Option<Graph>,
    changes: Option<Changes>,
}

struct Changes {
    from: i32,
    source: Vec<Line>,
    has_other_calendar: bool,
    files: Vec<FileChange>,
    more_files: usize,
}

struct FileChange {
    path: String,
    /// `added`, `removed` or `changed`.
    kind: &'static str,
    /// Its mode has changed, or what it links to.
    has_other_form: bool,
    contents: Contents,
}

enum Contents {
    Lines(Vec<Line>),
    NotText,
    NotCompared,
}

#[derive(Debug, PartialEq)]
enum Line {
    /// With its number in the newer text.
    Same(usize, String),
    Added(String),
    Removed(String),
    /// This many lines are the same, and are left out.
    Folded(usize),
    /// The changes go on past the limit.
    Cut,
}

pub async fn source(api: Reader, frame: Frame, Path(name): Path<WorkflowName>) -> Page {
    let workflow = workflows::summary(&api, &name).await?;
    let paged = query(&frame, &[])?;
    let Json(page) = workflows::list_versions(api.clone(), Path(name.clone()), paged).await?;
    let read = async |number| {
        let (source, parsed) = (
            api.store.versions().source(&name, number).await?,
            api.store.versions().get(&name, Some(number)).await?,
        );
        source
            .zip(parsed)
            .ok_or_else(|| Error::not_found(format!("{name} has no version {number}")))
    };
    let number = frame.parameter("version").parse().unwrap_or(workflow.version);
    let (version, parsed) = read(number).await?;
    let from = match frame.parameter("from").parse() {
        Ok(from) => Some(from),
        Err(_) if frame.given("diff").is_none() => None,
        Err(_) => {
            api.store.versions().list(&name, Some(number), 1).await?.pop().map(|it| it.version)
        }
    };
    let mut changes = None;
    if let Some(from) = from {
        let (old, old_parsed) = read(from).await?;
        let (files, more_files) =
            file_changes(&api, &old.files, &version.files, frame.given("file")).await?;
        let source = block_in_place(|| folded(&old.source, &version.source));
        let has_other_calendar = old_parsed.workflow.calendar != parsed.workflow.calendar;
        changes = Some(Changes { from, source, has_other_calendar, files, more_files });
    }
    block_in_place(|| {
        let graph = changes.is_none().then(|| Graph::of(&parsed.workflow, None, &frame));
        render(Source { frame, workflow, page, version: &version, graph, changes })
    })
}

impl Source<'_> {
    /// This page for another version, or with its changes in place of its source.
    fn address(&self, version: impl ToString, has_changes: bool) -> String {
        let (version, diff) = (version.to_string(), if has_changes { "1" } else { "" });
        self.frame.with_all(&[("version", &version), ("diff", diff), ("from", ""), ("file", "")])
    }
}

/// Returns the first of the changed files, and how many more there are. `wanted` is always compared.
async fn file_changes(
    api: &Api,
    old: &[File],
    new: &[File],
    wanted: Option<String>,
) -> Result<(Vec<FileChange>, usize)> {
    let mut pairs = BTreeMap::<_, [Option<&File>; 2]>::new();
    for (side, files) in [old, new].into_iter().enumerate() {
        files.iter().for_each(|file| pairs.entry(&file.path).or_default()[side] = Some(file));
    }
    pairs.retain(|_, [old, new]| old != new);
    let (more, mut changes) = (pairs.len().saturating_sub(FILES_LISTED), Vec::new());
    for (path, [old, new]) in pairs.into_iter().take(FILES_LISTED) {
        let digests =
            [old, new].map(|file| file.filter(|it| it.has_contents()).map(|it| &it.digest));
        let contents = if digests[0] == digests[1] {
            Contents::Lines(Vec::new())
        } else if changes.len() < FILES_COMPARED || wanted.as_ref() == Some(path) {
            let text = async |digest: Option<&String>| match digest {
                Some(digest) => file_diffs::stored_text(api, digest).await,
                None => Ok(Some(String::new())),
            };
            match text(digests[0]).await?.zip(text(digests[1]).await?) {
                Some((old, new)) => Contents::Lines(block_in_place(|| folded(&old, &new))),
                None => Contents::NotText,
            }
        } else {
            Contents::NotCompared
        };
        let kind = if old.is_none() {
            "added"
        } else if new.is_none() {
            "removed"
        } else {
            "changed"
        };
        let form = |file: &File| File { digest: String::new(), ..file.clone() };
        let has_other_form = old.zip(new).is_some_and(|(old, new)| form(old) != form(new));
        changes.push(FileChange { path: path.clone(), kind, has_other_form, contents });
    }
    Ok((changes, more))
}

/// The changed lines with a few around them. Empty if the texts are the same.
fn folded(old: &str, new: &str) -> Vec<Line> {
    let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old, new);
    let (mut lines, mut shown_until) = (Vec::new(), 0);
    for group in diff.grouped_ops(CONTEXT_LINES) {
        let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
        let skipped = first.new_range().start.saturating_sub(shown_until);
        lines.extend((skipped > 0).then_some(Line::Folded(skipped)));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            if lines.len() >= LINES_LIMIT {
                lines.push(Line::Cut);
                return lines;
            }
            let text = change.value().trim_end_matches(['\r', '\n']).to_owned();
            lines.push(match change.tag() {
                ChangeTag::Equal => Line::Same(change.new_index().unwrap_or_default() + 1, text),
                ChangeTag::Insert => Line::Added(text),
                ChangeTag::Delete => Line::Removed(text),
            });
        }
        shown_until = last.new_range().end;
    }
    let rest = new.lines().count().saturating_sub(shown_until);
    lines.extend((rest > 0 && !lines.is_empty()).then_some(Line::Folded(rest)));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_has_three_lines_around_it_and_the_rest_is_folded() {
        let old: String = (1..=450).map(|number| format!("line {number}\n")).collect();
        let lines = folded(&old, &old.replace("line 400\n", "other\n"));
        let same = |number| Line::Same(number, format!("line {number}"));
        assert_eq!(lines[..2], [Line::Folded(396), same(397)]);
        assert_eq!(lines[4..6], [Line::Removed("line 400".into()), Line::Added("other".into())]);
        assert_eq!(lines[8..], [same(403), Line::Folded(47)]);
        assert_eq!(folded(&old, &old), []);
        assert_eq!(folded("", &"x\n".repeat(LINES_LIMIT + 1)).last(), Some(&Line::Cut));
    }
}
