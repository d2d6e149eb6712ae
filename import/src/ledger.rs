//! What a live import remembers in its folder: the names that it gave, and the files that it wrote.
//! So the next one can tell a change at the source from a person's edit.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::workflow::check_name;
use serde::{Deserialize, Serialize};

use crate::names::Names;
use crate::{Result, with_unix_lines};

/// Not `.json`, which `remora apply` would read as a workflow.
pub const FILE: &str = "IMPORTED.jsonl";

#[derive(Default)]
pub struct Ledger {
    /// By the kind of thing, and then by its ID there.
    names: BTreeMap<String, BTreeMap<i64, String>>,
    /// The digest of each file as the source last had it, by its path.
    pub digests: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Name { kind: String, id: i64, name: String },
    File { file: String, sha256: String },
}

/// What has become of a file since the last import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// It is written.
    Added,
    /// It is written anew, since nobody has edited it.
    Changed,
    /// It has changed on both sides. It is kept, and the source's version is written beside it.
    Conflict,
    /// The source no longer has it. It is kept, since its workflow may be the one that runs by now.
    Gone,
    /// Only a person has changed it, so it is kept.
    Edited,
    /// A person has deleted it, so it is not written again.
    Deleted,
}

impl Change {
    /// From a file's digests: at the source last time, in the folder, and at the source now.
    pub fn of(last: Option<&str>, here: Option<&str>, there: Option<&str>) -> Option<Self> {
        Some(match (here, there) {
            _ if here == there => return None,
            (_, None) => Self::Gone,
            (None, _) if last.is_none() => Self::Added,
            _ if here == last => Self::Changed,
            _ if there != last => Self::Conflict,
            (None, _) => Self::Deleted,
            _ => Self::Edited,
        })
    }
}

impl Ledger {
    pub fn read(text: &str) -> Result<Self> {
        let (mut ledger, text) = (Self::default(), with_unix_lines(text));
        for (number, line) in (1..).zip(text.lines()).filter(|(_, it)| !it.trim().is_empty()) {
            match serde_json::from_str(line) {
                Ok(Line::Name { kind, id, name }) if check_name(&name).is_ok() => {
                    ledger.names.entry(kind).or_default().insert(id, name);
                }
                Ok(Line::File { file, sha256 }) if is_within_folder(&file) => {
                    ledger.digests.insert(file, sha256);
                }
                _ => return Err(format!("line {number} is not as an import writes it")),
            }
        }
        Ok(ledger)
    }

    pub fn write(&self) -> String {
        let names = self.names.iter().flat_map(|(kind, names)| {
            names.iter().map(|(&id, name)| Line::Name {
                kind: kind.clone(),
                id,
                name: name.clone(),
            })
        });
        let files =
            self.digests.clone().into_iter().map(|(file, sha256)| Line::File { file, sha256 });
        names.chain(files).map(|line| format!("{}\n", serde_json::json!(line))).collect()
    }

    pub(crate) fn has_folder(&self, folder: &str) -> bool {
        let prefix = format!("{folder}/");
        self.digests.range(prefix.clone()..).next().is_some_and(|(it, _)| it.starts_with(&prefix))
    }

    /// The IDs of that kind that have been given a name.
    pub(crate) fn named(&self, kind: &str) -> Vec<i64> {
        self.names.get(kind).into_iter().flat_map(BTreeMap::keys).copied().collect()
    }

    /// A name for each ID: the one that it had before, or else one that is made from the wanted one.
    /// The name of something that is gone is free, so what is made anew there takes its place here.
    pub(crate) fn name(
        &mut self,
        kind: &str,
        wanted: &BTreeMap<i64, &str>,
    ) -> BTreeMap<i64, String> {
        let known = self.names.entry(kind.to_owned()).or_default();
        let (mut names, mut given) = (Names::default(), BTreeMap::new());
        for (id, name) in known.iter().filter(|(id, _)| wanted.contains_key(id)) {
            given.insert(*id, names.keep(name));
        }
        // A name that needs no change goes first, so that `a b` does not take that of `a-b`.
        let mut new = Vec::from_iter(wanted.iter().filter(|(id, _)| !known.contains_key(id)));
        new.sort_by_cached_key(|(_, name)| Names::default().claim(name) != **name);
        given.extend(new.into_iter().map(|(id, name)| (*id, names.claim(name))));
        let taken = BTreeSet::from_iter(given.values());
        known.retain(|_, name| !taken.contains(name));
        known.extend(given.clone());
        given
    }
}

/// Whether a path can only lead downwards.
pub fn is_within_folder(path: &str) -> bool {
    path.split('/').all(|step| !matches!(step, "" | "." | "..") && !step.contains('\0'))
}
