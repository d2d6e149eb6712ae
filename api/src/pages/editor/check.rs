//! Checking a draft as an apply would, and showing its problems and its graph.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use remora_core::workflow::{
    Catalog, Document, Includes, Problem, Severity, Source, Span, Spans, Workflow, check_together,
    parse_with,
};
use remora_store::Origin;
use serde_json::json;
use tokio::task::block_in_place;

use super::draft::CONFLICT_MARKS;
use super::{Asked, files};
use crate::pages::frame::Frame;
use crate::pages::graph::Graph;
use crate::pages::{Page, render, show};
use crate::prelude::*;
use crate::v1::apply::{refuse_expired, stored};

pub struct Checked {
    /// Set if the text by itself is in order, though what it names may not be.
    pub workflow: Option<Workflow>,
    pub problems: Vec<Problem>,
    pub includes: Includes,
    pub files: Vec<File>,
    /// What a version would keep: the text, and the files that it includes.
    pub source: String,
}

impl Checked {
    /// The workflow, unless the draft has an error.
    pub fn valid(&self) -> Result<&Workflow> {
        let error = self.problems.iter().find(|it| it.severity == Severity::Error);
        self.workflow.as_ref().filter(|_| error.is_none()).ok_or_else(|| {
            let first = error.map_or("", |it| &it.message);
            Error::invalid(format!("mend the errors first: {first}"))
        })
    }

    pub fn for_store<'a>(&'a self, origin: Origin<'a>) -> Result<remora_store::Draft<'a>> {
        let (files, source) = (self.files.clone(), self.source.clone());
        Ok(remora_store::Draft { workflow: self.valid()?, files, source, origin })
    }
}

impl Asked {
    pub(super) async fn catalog(&self) -> Result<Catalog> {
        Ok(Catalog::clone(&self.api.catalog).with_plugins(self.api.store.plugins().list().await?))
    }

    pub(super) async fn check(&self) -> Result<Checked> {
        let Self { api, namespace, draft, saved, .. } = self;
        let path = draft.base.as_ref().map(|base| format!("{}.yaml", base.name));
        let source = Source { path: path.unwrap_or_default(), text: draft.text.clone() };
        let includes = Includes::gather(&draft.text, |path| {
            let text = draft.files.get(path).cloned().unwrap_or(saved.includes.get(path).cloned());
            text.ok_or_else(|| "this workflow has no such file, so add it with New file".to_owned())
        });
        let catalog = self.catalog().await?;
        let mut parsed = [block_in_place(|| parse_with(&source, &includes, &catalog))];
        let is_readable = !parsed[0].has_errors();
        let stored = stored(api, namespace, &parsed, false).await?;
        block_in_place(|| check_together(&mut parsed, Some(&stored), &catalog));
        let [mut parsed] = parsed;
        refuse_expired(api, namespace, &mut parsed).await?;

        let (mut problems, mut files, mut whole) = (parsed.problems, Vec::new(), String::new());
        let workflow = match <[_; 1]>::try_from(parsed.documents) {
            _ if !is_readable => None,
            Ok([Document::Workflow { workflow, spans }]) => {
                let entries = workflow.files.iter().map(String::as_str).zip(spans.files.clone());
                files = files::shipped(
                    &Vec::from_iter(entries),
                    &saved.files,
                    &draft.files,
                    &mut problems,
                );
                problems.extend(
                    self.unused_files(&spans, &files).chain(self.other_name(&workflow, &spans)),
                );
                whole = includes.joined(&draft.text, &spans);
                Some(workflow)
            }
            _ => {
                let problem = Problem::error(
                    Span::default(),
                    "the editor takes one workflow, and no other document",
                );
                problems.push(
                    problem.with_help("connections, pools and calendars have pages of their own"),
                );
                None
            }
        };
        problems.iter_mut().for_each(|problem| includes.locate(&source, problem));
        // The marks explain whatever else is wrong, so they come first.
        problems.splice(..0, self.conflict_marks());
        Ok(Checked { workflow, problems, includes, files, source: whole })
    }

    /// With another name, saving would leave the old workflow running beside the new one.
    fn other_name(&self, workflow: &Workflow, spans: &Spans) -> Option<Problem> {
        let opened = &self.draft.base.as_ref()?.name;
        (workflow.name != *opened && workflow.renamed_from.as_ref() != Some(opened)).then(|| {
            Problem::error(spans.name, format!("this workflow is named {opened}"))
                .with_help(format!("to rename it, add `renamed_from: {opened}`"))
        })
    }

    /// A version keeps only the files that it names, so their text would be lost.
    fn unused_files(&self, spans: &Spans, shipped: &[File]) -> impl Iterator<Item = Problem> {
        let is_kept = |path: &String| {
            spans.includes.contains(path) || shipped.iter().any(|file| file.path == *path)
        };
        let unused =
            self.draft.files.iter().filter(move |(path, text)| text.is_some() && !is_kept(path));
        unused.map(|(path, _)| {
            files::about_file(path, format!("nothing names `{path}`, so it would not be saved"))
                .with_help("name it in `files` or `include`, or remove it")
        })
    }

    fn conflict_marks(&self) -> impl Iterator<Item = Problem> {
        let files =
            self.draft.files.iter().filter_map(|(path, text)| Some((Some(path), text.as_ref()?)));
        [(None, &self.draft.text)].into_iter().chain(files).filter_map(|(path, text)| {
            let (start, mark) =
                CONFLICT_MARKS.iter().find_map(|mark| Some((text.find(mark)?, mark)))?;
            let span = Span { start, end: start + mark.len() };
            let problem = Problem::error(span, "you have both changed these lines")
                .with_help("keep what is right, and delete the three lines with marks");
            Some(Problem { file: path.cloned(), ..problem })
        })
    }
}

#[derive(Template)]
#[template(path = "editor/checked.html")]
struct Shown {
    frame: Frame,
    problems: Vec<Placed>,
    graph: Option<Graph>,
    /// The paths of the draft's files and the texts of those that it includes, as JSON.
    files: String,
}

/// A problem with its place as a browser counts: by line, and in UTF-16 units within the line.
struct Placed {
    problem: Problem,
    from: (usize, usize),
    to: (usize, usize),
}

pub async fn show(asked: Asked) -> Page {
    let Checked { workflow, problems, includes, files, .. } = asked.check().await?;
    let Asked { frame, draft, saved, .. } = asked;
    let place = |problem: Problem| {
        let text = match &problem.file {
            Some(path) => {
                draft.files.get(path).and_then(Option::as_ref).or(includes.texts.get(path))
            }
            None => Some(&draft.text),
        };
        let at = |offset| line_and_column(text.map_or("", String::as_str), offset);
        Placed { from: at(problem.span.start), to: at(problem.span.end), problem }
    };
    let problems = problems.into_iter().map(place).collect();
    // While the text cannot be read, nobody knows which of the files it names.
    let files = if workflow.is_some() { &files } else { &saved.files };
    let mut paths: BTreeSet<_> =
        files.iter().filter(|it| it.has_contents()).map(|it| &it.path).collect();
    let unread = saved.includes.iter().filter(|_| workflow.is_none());
    let includes: BTreeMap<_, _> = unread.chain(&includes.texts).collect();
    paths.extend(includes.keys());
    let files = json!({"paths": paths, "includes": includes}).to_string();
    block_in_place(|| {
        let graph = workflow.as_ref().map(|workflow| Graph::of(workflow, None, &frame));
        render(Shown { frame, problems, graph, files })
    })
}

/// Lines count from 1, and columns from 0.
fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let last = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, last.encode_utf16().count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_counted_as_a_browser_does() {
        let text = "a: 1\n销售😀: x";
        assert_eq!(line_and_column(text, text.len() - 1), (2, 6));
        assert_eq!(line_and_column(text, 999), (2, 7));
    }
}
