//! What a dry run shows of the changes in a workflow's `files`.
//!
//! A dry run stores nothing, so the new contents cannot be uploaded. Its reply lists the changed
//! files, and a client that wants to see their lines repeats it with their texts.

use std::collections::BTreeMap;
use std::time::Duration;

use similar::TextDiff;
use tokio::task::block_in_place;

use crate::prelude::*;

const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

/// Adds a line for each changed file to the diffs, and below it the file's changed lines.
pub async fn add(
    api: &Api,
    applied: &mut [Applied],
    texts: &BTreeMap<String, String>,
) -> Result<()> {
    let mut left = DIFFED_FILES_LIMIT;
    for Applied { diff, changed_files, .. } in applied {
        for ChangedFile { path, old, new } in &*changed_files {
            let diff = diff.get_or_insert_default();
            let sign = if old.is_none() {
                '+'
            } else if new.is_none() {
                '-'
            } else {
                '~'
            };
            let note = old.as_ref().zip(new.as_ref()).and_then(|(old, new)| other_change(old, new));
            let [old, new] = [old, new].map(|file| file.as_ref().filter(|it| it.has_contents()));
            let (old, new) = (old.map(|it| &it.digest), new.map(|it| &it.digest));
            *diff += &format!("{sign} file {path}{}\n", note.unwrap_or_default());
            let Some(new) = new.filter(|new| old != Some(new)) else { continue };
            let new = texts.get(new).filter(|text| left > 0 && text.len() <= DIFFED_LIMIT_BYTES);
            let old = match (old, new) {
                (Some(digest), Some(_)) => stored_text(api, digest).await?,
                _ => Some(String::new()),
            };
            let Some((old, new)) = old.zip(new) else {
                *diff += "  (its lines are not shown: it is not text, or there is too much)\n";
                continue;
            };
            left -= 1;
            *diff += &block_in_place(|| {
                let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, new);
                lines.unified_diff().to_string()
            });
        }
    }
    Ok(())
}

/// What has changed about a file beside its contents.
fn other_change(old: &File, new: &File) -> Option<String> {
    let describe = |file: &File| match &file.link {
        Some(target) => format!("a link to {target}"),
        None => {
            let usual = if file.executable || file.folder { 0o755 } else { 0o644 };
            let folder = if file.folder { "a folder with " } else { "" };
            format!("{folder}mode {:o}", file.mode.unwrap_or(usual))
        }
    };
    let (old, new) = (describe(old), describe(new));
    (old != new).then(|| format!(" (from {old} to {new})"))
}

/// `None` unless the file is a small text.
pub async fn stored_text(api: &Api, digest: &str) -> Result<Option<String>> {
    // A chunk is larger than the limit, so a file that is small enough is whole in its first.
    let bytes = api.store.files().chunk(digest, 0).await?.unwrap_or_default();
    Ok(diffable_text(bytes))
}
