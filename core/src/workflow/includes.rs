//! The files that a workflow file includes.
//!
//! A merged task has nodes from several files. So that a [`Span`] can stay a plain range, the
//! included texts count as if they followed the including file's, in the order of their paths.
//! [`Includes::locate`] turns such a range back into a file and a range within it.

use std::collections::BTreeMap;

use super::limits::{FILE_LIMIT_BYTES, INCLUDES_LIMIT};
use super::problem::Problems;
use super::yaml::{self, Budget, Kind, get, items};
use super::{Problem, Source, Span, Spans};

/// In a version's source, this and a path come before each included file.
const HEADING: &str = "\n---\n# The included file ";

/// The paths start from the folder of the workflow file, also those that an included file names.
#[derive(Clone, Debug, Default)]
pub struct Includes {
    pub texts: BTreeMap<String, String>,
    /// Why a file could not be read.
    faults: BTreeMap<String, String>,
}

impl From<BTreeMap<String, String>> for Includes {
    fn from(texts: BTreeMap<String, String>) -> Self {
        Self { texts, faults: BTreeMap::new() }
    }
}

impl Includes {
    /// Has `read` fetch each file that `text` includes, at any depth.
    pub fn gather(text: &str, mut read: impl FnMut(&str) -> Result<String, String>) -> Self {
        let (mut includes, mut bytes) = (Self::default(), 0);
        let mut wanted = paths_in(text, "");
        while let Some(path) = wanted.pop() {
            if includes.texts.contains_key(&path) || includes.faults.contains_key(&path) {
                continue;
            }
            let text = if includes.texts.len() >= INCLUDES_LIMIT {
                Err(format!("a file may include at most {INCLUDES_LIMIT} others"))
            } else {
                read(&path)
            };
            match text {
                Ok(text) if bytes + text.len() <= FILE_LIMIT_BYTES => {
                    bytes += text.len();
                    wanted.extend(paths_in(&text, &path));
                    includes.texts.insert(path, text);
                }
                Ok(_) => {
                    let mib = FILE_LIMIT_BYTES >> 20;
                    let fault = format!("the included files are larger than {mib} MiB together");
                    includes.faults.insert(path, fault);
                }
                Err(fault) => _ = includes.faults.insert(path, fault),
            }
        }
        includes
    }

    /// Gives a problem that lies in an included file its `file`, and its span there.
    pub fn locate(&self, source: &Source, problem: &mut Problem) {
        let Span { start, end } = problem.span;
        let holder = self.placed(source).filter(|(offset, ..)| *offset <= start).last();
        if let (None, Some((offset, path, _))) = (&problem.file, holder) {
            problem.file = Some(path.to_owned());
            problem.span = Span { start: start - offset, end: end - offset };
        }
    }

    /// A workflow's document followed by the files that it includes, for people to read.
    pub fn whole_text(&self, source: &Source, spans: &Spans) -> String {
        self.joined(source.document_at(spans.name), spans)
    }

    /// `document`, followed by the files that it includes.
    pub fn joined(&self, document: &str, spans: &Spans) -> String {
        let mut whole = document.to_owned();
        for (path, text) in self.texts.iter().filter(|(path, _)| spans.includes.contains(*path)) {
            let text = text.trim_start_matches('\u{feff}');
            whole = format!("{}{HEADING}{path}\n{text}", whole.trim_end());
        }
        whole
    }

    /// The document and the files of a [`joined`](Self::joined) text, with LF for line ends.
    pub fn split(whole: &str) -> (String, Self) {
        let whole = whole.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut parts = Vec::from_iter(whole.split(HEADING).map(str::to_owned));
        // Each heading has taken the line end before it.
        parts.iter_mut().rev().skip(1).for_each(|part| part.push('\n'));
        let files = parts[1..].iter().filter_map(|part| part.split_once('\n'));
        let texts = files.map(|(path, text)| (path.to_owned(), text.to_owned()));
        (parts[0].clone(), Self::from(BTreeMap::from_iter(texts)))
    }

    /// An included file's text, and the offset at which its spans begin.
    pub(super) fn get(&self, source: &Source, path: &str) -> Result<(usize, &str), &str> {
        let found = self.placed(source).find(|(_, other, _)| *other == path);
        let fault = || self.faults.get(path).map_or("it was not sent with this file", |it| it);
        found.map(|(offset, _, text)| (offset, text)).ok_or_else(fault)
    }

    /// Each file's offset, path and text. One byte lies between two, for a span at a file's end.
    fn placed(&self, source: &Source) -> impl Iterator<Item = (usize, &str, &str)> + use<'_> {
        self.texts.iter().scan(source.text.len() + 1, |next, (path, text)| {
            let offset = *next;
            *next += text.len() + 1;
            Some((offset, path.as_str(), text.as_str()))
        })
    }
}

/// The paths that the file at `from` includes. What is wrong with it is reported when it is read.
fn paths_in(text: &str, from: &str) -> Vec<String> {
    if !text.contains("include") {
        return Vec::new();
    }
    let mut paths = Vec::new();
    for document in yaml::load(text, &mut Budget::new(), &mut Problems::default()) {
        let Kind::Map(map) = &document.kind else { continue };
        let named = items(get(map, "include")).iter().filter_map(|node| node.scalar());
        paths.extend(named.filter_map(|path| resolve(from, path).ok()));
    }
    paths
}

/// The path that the file at `from` means by `written`, from the workflow file's folder.
pub(super) fn resolve(from: &str, written: &str) -> Result<String, &'static str> {
    if written.starts_with('/') {
        return Err("is absolute");
    }
    if written.contains('\\') {
        return Err("has `\\` for `/`");
    }
    let folder = from.rsplit_once('/').map_or("", |(folder, _)| folder);
    let mut parts = Vec::new();
    for part in folder.split('/').chain(written.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() { Err("names no file") } else { Ok(parts.join("/")) }
}
