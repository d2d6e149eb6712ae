//! Putting an import's files into their folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use remora_import::{Import, Report};
use sha2::{Digest, Sha256};

use super::staging::Staging;
use crate::cli::import::Target;
use crate::failure::{Result, cannot_at};
use crate::show;

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Text(&'a str),
    CopyOf(&'a Path),
}

impl Content<'_> {
    pub fn digest(self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(hex::encode(Sha256::digest(text))),
            Self::CopyOf(path) => digest_of(path).map_err(cannot_at("read", path)),
        }
    }

    pub fn stage(self, path: &str, staging: &Staging) -> Result<()> {
        staging.add(path, |file| match self {
            Self::Text(text) => file.write_all(text.as_bytes()),
            Self::CopyOf(source) => {
                io::copy(&mut File::open(source)?, file)?;
                file.set_permissions(fs::metadata(source)?.permissions())
            }
        })
    }
}

/// Each file of an import, by its path.
pub fn contents(import: &Import) -> impl Iterator<Item = (&str, Content<'_>)> {
    let texts = import.files.iter().map(|(path, text)| (&**path, Content::Text(text)));
    texts.chain(import.copies.iter().map(|(path, from)| (&**path, Content::CopyOf(from.as_ref()))))
}

/// `None` if there is no such file.
pub fn digest_on_disk(path: &Path) -> Result<Option<String>> {
    match digest_of(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        digest => digest.map(Some).map_err(cannot_at("read", path)),
    }
}

fn digest_of(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), [0; 1 << 14]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            read => hash.update(&buffer[..read]),
        }
    }
}

pub fn refuse_to_replace<T>(path: &Path) -> Result<T> {
    refuse!("{} exists: remove it, or choose another --out", path.display())
}

/// For an import from files, which cannot tell an edit from another input. So it writes nothing if
/// a file has other contents.
pub fn write(import: &Import, target: &Target) -> Result<()> {
    let staging = Staging::new(&target.out)?;
    let (mut has_new, mut other_report) = (false, None);
    for (path, content) in contents(import) {
        let (place, is_report) = (target.out.join(path), Report::FILES.contains(&path));
        match digest_on_disk(&place)? {
            None => has_new |= !is_report,
            Some(old) if old == content.digest()? => continue,
            Some(_) if is_report => other_report = Some(place),
            Some(_) => return refuse_to_replace(&place),
        }
        content.stage(path, &staging)?;
    }
    // With the same workflows, it is an earlier report of the same input.
    if let Some(place) = other_report.filter(|_| has_new) {
        return refuse_to_replace(&place);
    }
    staging.commit("", &[])?;
    show::data(target.json, &import.report, |report| printable(&report.to_string()));
    Ok(())
}

pub fn printable(text: &str) -> String {
    show::join(text.lines().map(show::printable), "\n")
}
