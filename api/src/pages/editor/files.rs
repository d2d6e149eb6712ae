//! What a draft's `files` come to. The editor has no folder to read, so they are those of the version
//! that it began as, with its changes laid over them.

use std::collections::BTreeMap;

use remora_api_types::{DIFFED_LIMIT_BYTES, FILES_PER_WORKFLOW, File};
use remora_core::workflow::{Problem, Span};
use sha2::{Digest, Sha256};

/// The files that `entries` name, sorted as an apply sorts them. Each entry comes with its place in the text.
pub fn shipped(
    entries: &[(&str, Span)],
    stored: &[File],
    changes: &BTreeMap<String, Option<String>>,
    problems: &mut Vec<Problem>,
) -> Vec<File> {
    let is_named = |path: &str| entries.iter().any(|(entry, _)| is_within(path, entry));
    let kept =
        stored.iter().filter(|it| is_named(&it.path) && changes.get(&it.path) != Some(&None));
    let mut files: BTreeMap<_, _> = kept.map(|file| (file.path.clone(), file.clone())).collect();
    for (path, text) in changes {
        let Some(text) = text.as_ref().filter(|_| is_named(path)) else { continue };
        let is_in_the_way = |other: &&File| match other.path == *path {
            true => !other.has_contents(),
            false => is_within(&other.path, path) || !other.folder && is_within(path, &other.path),
        };
        if let Some(other) = files.values().find(is_in_the_way) {
            let message = format!("`{path}` cannot be stored beside `{}`", other.path);
            problems.push(about_file(path, message));
        } else if text.len() > DIFFED_LIMIT_BYTES {
            let message =
                format!("the editor takes files of up to {} KiB", DIFFED_LIMIT_BYTES >> 10);
            problems.push(about_file(path, message));
        }
        let executable = text.starts_with("#!");
        let new = || File { path: path.clone(), executable, ..File::default() };
        files.entry(path.clone()).or_insert_with(new).digest = digest(text);
    }
    for &(entry, span) in entries {
        if entry != "." && !files.keys().any(|path| is_within(path, entry)) {
            let problem = Problem::error(span, format!("this workflow has no file `{entry}`"));
            problems.push(problem.with_help("add it with New file, or use `remora apply`"));
        } else if files.len() > FILES_PER_WORKFLOW {
            problems.push(Problem::error(
                span,
                format!("there are more than {FILES_PER_WORKFLOW} files"),
            ));
            break;
        }
    }
    files.into_values().collect()
}

pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// An error about a file as a whole.
pub fn about_file(path: &str, message: String) -> Problem {
    Problem { file: Some(path.to_owned()), ..Problem::error(Span::default(), message) }
}

/// Whether `path` is `entry` or below it, and stays in the working directory.
fn is_within(path: &str, entry: &str) -> bool {
    let is_below =
        path.strip_prefix(entry).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let is_plain =
        |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
    (entry == "." || is_below) && path.split('/').all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(entries: &[&str], changes: &[(&str, Option<&str>)]) -> (Vec<File>, Vec<String>) {
        let stored = ["jobs/a.sh", "jobs/b.sql", "jobs2"].map(|path| File {
            path: path.to_owned(),
            digest: "old".to_owned(),
            executable: path.ends_with("sh"),
            ..File::default()
        });
        let entries = Vec::from_iter(entries.iter().map(|entry| (*entry, Span::default())));
        let changes =
            changes.iter().map(|&(path, text)| (path.to_owned(), text.map(str::to_owned)));
        let mut problems = Vec::new();
        let files = shipped(&entries, &stored, &changes.collect(), &mut problems);
        (files, problems.into_iter().map(|it| it.message).collect())
    }

    #[test]
    fn changes_are_laid_over_the_stored_files() {
        let changes =
            [("jobs/a.sh", Some("new")), ("jobs/b.sql", None), ("jobs/c", Some("#!/bin/sh"))];
        let (files, problems) = outcome(&["jobs"], &changes);
        let found = Vec::from_iter(files.iter().map(|it| (&*it.path, it.executable)));
        assert_eq!((found, problems.len()), (vec![("jobs/a.sh", true), ("jobs/c", true)], 0));
        assert_eq!(files[0].digest, digest("new"));
    }

    #[test]
    fn no_file_is_missing_leads_outside_or_lies_below_another() {
        assert_eq!(outcome(&["job"], &[]).1, ["this workflow has no file `job`"]);
        assert_eq!(outcome(&["."], &[("../x", Some("")), ("/x", Some(""))]).0.len(), 3);
        assert_eq!(
            outcome(&["."], &[("jobs2/x", Some(""))]).1,
            ["`jobs2/x` cannot be stored beside `jobs2`"]
        );
        assert_eq!(
            outcome(&["."], &[("jobs", Some(""))]).1,
            ["`jobs` cannot be stored beside `jobs/a.sh`"]
        );
    }
}
