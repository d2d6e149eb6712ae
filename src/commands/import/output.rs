//! Putting an import's files into their folder.

use std::fs;
use std::path::Path;

use remora_import::Import;

use crate::cli::import::Target;
use crate::failure::{Result, cannot_at};
use crate::show;

/// Writes nothing if that would undo somebody's edits.
pub fn write(import: &Import, target: &Target) -> Result<()> {
    let files: Vec<_> =
        import.files.iter().map(|(path, text)| (target.out.join(path), text)).collect();
    let differs = |path: &Path, text: &str| fs::read(path).is_ok_and(|old| old != text.as_bytes());
    if let Some((path, _)) = files.iter().find(|(path, text)| differs(path, text)) {
        refuse!("{} exists: remove it, or choose another --out", path.display());
    }
    for (path, text) in files {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::write(&path, text)).map_err(cannot_at("write", &path))?;
    }
    for (path, source) in &import.copies {
        let path = target.out.join(path);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::copy(source, &path)).map_err(cannot_at("write", &path))?;
    }
    show::data(target.json, &import.report, |report| {
        show::join(report.to_string().lines().map(show::printable), "\n")
    });
    Ok(())
}
