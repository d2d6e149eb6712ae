//! Workflow files on disk, and the files that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use remora_api_types::{File, SourceFile};
use remora_core::variable::Variables;
use remora_core::workflow::{
    self, BoundConnection, Catalog, Document, Includes, Parsed, PluginSchemas, Problem, Source,
    Span, Workflow, check_together, parse_with,
};
use walkdir::WalkDir;

use crate::failure::{Result, cannot_at};
use crate::{included, shipped};

/// Workflow files that have been read and checked as far as can be without a master.
pub struct Sources {
    pub files: Vec<SourceFile>,
    /// In the order of `files`.
    pub parsed: Vec<Parsed>,
    /// Where the contents with each digest are.
    pub contents: BTreeMap<String, PathBuf>,
}

impl Sources {
    pub fn read(paths: &[PathBuf], plugins: Vec<PluginSchemas>) -> Result<Self> {
        let catalog = crate::plugins::catalog().with_plugins(plugins);
        let mut found = Vec::new();
        for path in find(paths)? {
            let (source, parsed) = read(&path, &catalog)?;
            found.push((path, source, parsed));
        }
        // A file that another includes is read and checked with that one.
        let included: BTreeSet<_> =
            found.iter().flat_map(|(path, _, parsed)| included_paths(path, parsed)).collect();
        found.retain(|(path, _, parsed)| {
            parsed.documents.iter().any(is_more_than_a_map)
                || !path.canonicalize().is_ok_and(|path| included.contains(&path))
        });
        // In a folder, a .json or .yaml file that a workflow ships with its tasks is data.
        let shipped: Vec<_> =
            found.iter().flat_map(|(path, _, parsed)| shipped_paths(path, parsed)).collect();
        found.retain(|(path, _, parsed)| {
            parsed.documents.iter().any(is_more_than_a_map)
                || paths.contains(path)
                || !shipped.iter().any(|data| path.starts_with(data))
        });

        let mut sources = Self { files: Vec::new(), parsed: Vec::new(), contents: BTreeMap::new() };
        let mut origins = Vec::new();
        for (path, (source, includes), mut parsed) in found {
            let mut files = BTreeMap::new();
            for document in &parsed.documents {
                if let Document::Workflow { workflow, spans } = document {
                    let (folder, problems) = (folder_of(&path), &mut parsed.problems);
                    let collected = sources.collect(folder, workflow, &spans.files, problems);
                    files.insert(workflow.name.clone(), collected);
                }
            }
            let icalendars = parsed.read_calendar_files(|name| {
                read_icalendar(&folder_of(&path).join(name)).map_err(|error| error.to_string())
            });
            let Source { path, text } = source.clone();
            sources.files.push(SourceFile {
                path,
                text,
                files,
                icalendars,
                includes: includes.texts.clone(),
                git: None,
            });
            origins.push((source, includes));
            sources.parsed.push(parsed);
        }
        check_together(&mut sources.parsed, None, &catalog);
        for (parsed, (source, includes)) in sources.parsed.iter_mut().zip(&origins) {
            parsed.problems.iter_mut().for_each(|problem| includes.locate(source, problem));
        }
        Ok(sources)
    }

    pub fn workflows(&self) -> impl Iterator<Item = &Workflow> {
        self.parsed.iter().flat_map(Parsed::workflows).map(|(workflow, _)| workflow)
    }

    /// A connection that these files define, with those of `vars` that it names.
    pub fn connection(&self, name: &str, vars: &Variables) -> Option<BoundConnection> {
        let mut documents = self.parsed.iter().flat_map(|parsed| &parsed.documents);
        documents.find_map(|document| match document {
            Document::Connection { connection, .. } if connection.name == name => {
                let mut vars = vars.clone();
                vars.retain(|name, _| {
                    connection.templates.iter().any(|it| it.vars.names.contains(name))
                });
                Some(BoundConnection { connection: connection.clone(), vars })
            }
            _ => None,
        })
    }

    /// Ships `path`, which starts from the current folder, with a workflow as if its `files` had it.
    pub fn add_file(&mut self, workflow: &str, path: &str) -> Result<()> {
        let parts = Vec::from_iter(path.split('/').filter(|part| !matches!(*part, "" | ".")));
        if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
            refuse!("{path} must be below the current folder, at the path where the task reads it");
        }
        let (entries, mut added) = ([parts.join("/")], Vec::new());
        shipped::collect(Path::new("."), &entries[0], &entries, &mut added)
            .map_err(cannot_at("read", Path::new(path)))?;
        let stored = added.iter().filter(|file| file.has_contents());
        self.contents.extend(stored.map(|file| (file.digest.clone(), PathBuf::from(&file.path))));
        for files in self.files.iter_mut().filter_map(|source| source.files.get_mut(workflow)) {
            files.retain(|file| added.iter().all(|new| new.path != file.path));
            files.extend(added.iter().cloned());
        }
        Ok(())
    }

    fn collect(
        &mut self,
        folder: &Path,
        workflow: &Workflow,
        spans: &[Span],
        problems: &mut Vec<Problem>,
    ) -> Vec<File> {
        let mut files = Vec::new();
        for (entry, &span) in workflow.files.iter().zip(spans) {
            let known = files.len();
            if let Err(error) = shipped::collect(folder, entry, &workflow.files, &mut files) {
                let problem = Problem::error(span, format!("cannot store `{entry}`: {error}"));
                let help = "paths in `files` start from the workflow file's folder";
                problems.push(problem.with_help(help));
            }
            let new = files[known..].iter().filter(|file| file.has_contents());
            self.contents.extend(new.clone().map(|it| (it.digest.clone(), folder.join(&it.path))));
            let mut new = new.map(|file| &file.path);
            if let Some(script) = new.find(|path| is_windows_script(&folder.join(path))) {
                let problem = Problem::warning(span, format!("`{script}` has CRLF line ends"));
                problems.push(problem.with_help("files are stored as they are: save it with LF"));
            }
        }
        files
    }
}

/// The files that `paths` name, each once. Hidden files and folders within a folder are left out.
fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    for path in paths {
        fs::metadata(path).map_err(cannot_at("read", path))?;
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let mut has_any = false;
        let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
        for found in walk.filter_entry(|it| it.depth() == 0 || !is_hidden(it.file_name())) {
            let found = found?;
            let extension = found.path().extension().unwrap_or_default();
            let is_workflow =
                ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
            if !found.file_type().is_dir() && (is_workflow || found.depth() == 0) {
                has_any = true;
                if seen.insert(found.path().canonicalize().unwrap_or(found.path().to_owned())) {
                    files.push(found.into_path());
                }
            }
        }
        if !has_any {
            refuse!("{} holds no .yaml, .yml or .json file", path.display());
        }
    }
    Ok(files)
}

fn read(path: &Path, catalog: &Catalog) -> Result<((Source, Includes), Parsed)> {
    let mut bytes = Vec::new();
    // One byte past the limit is enough for the parser to refuse the file.
    fs::File::open(path)
        .and_then(|file| file.take(workflow::FILE_LIMIT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(cannot_at("read", path))?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let source = Source { path: path.display().to_string(), text };
    let includes = included::gather(folder_of(path), &source.text);
    let parsed = match std::str::from_utf8(&bytes) {
        Err(error) if bytes.len() <= workflow::FILE_LIMIT_BYTES => {
            let start = error.valid_up_to();
            let span = Span { start, end: start + char::REPLACEMENT_CHARACTER.len_utf8() };
            let problem = Problem::error(span, "this file is not in UTF-8")
                .with_help("save it again with the encoding UTF-8");
            Parsed { documents: Vec::new(), problems: vec![problem] }
        }
        _ => parse_with(&source, &includes, catalog),
    };
    Ok(((source, includes), parsed))
}

fn read_icalendar(path: &Path) -> io::Result<Vec<u8>> {
    let (mut bytes, limit) =
        (Vec::new(), remora_core::calendar::icalendar::FILE_LIMIT_BYTES as u64);
    fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Any map reads as a workflow, though as one with errors and no tasks, or as a library.
fn is_more_than_a_map(document: &Document) -> bool {
    match document {
        Document::Workflow { workflow, .. } => workflow.tasks().len() > 0,
        other => !matches!(other, Document::Library),
    }
}

/// The other files that this one includes, by their real paths.
fn included_paths(file: &Path, parsed: &Parsed) -> Vec<PathBuf> {
    let paths = parsed.workflows().flat_map(|(_, spans)| &spans.includes);
    let paths = paths.filter_map(|path| folder_of(file).join(path).canonicalize().ok());
    paths.filter(|path| file.canonicalize().is_ok_and(|own| own != *path)).collect()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn shipped_paths(file: &Path, parsed: &Parsed) -> Vec<PathBuf> {
    let entries = parsed.workflows().flat_map(|(workflow, _)| &workflow.files);
    // Shipping the whole folder must not hide a broken workflow beside this one.
    entries.filter(|entry| *entry != ".").map(|entry| folder_of(file).join(entry)).collect()
}

/// Linux would look for an interpreter whose name ends in a carriage return.
fn is_windows_script(path: &Path) -> bool {
    let mut line = Vec::new();
    let reading = fs::File::open(path).map(|file| io::BufReader::new(file.take(256)));
    _ = reading.and_then(|mut file| file.read_until(b'\n', &mut line));
    line.starts_with(b"#!") && line.ends_with(b"\r\n")
}
