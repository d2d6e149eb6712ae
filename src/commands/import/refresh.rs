//! Bringing a folder up to date with a live source, without undoing anybody's edits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use remora_import::dolphinscheduler::live::STEPS_FILE;
use remora_import::ledger::{self, Change, Ledger};
use remora_import::{Import, Report, original};
use serde::Serialize;
use similar::TextDiff;

use super::output::{Content, contents, digest_on_disk, refuse_to_replace};
use super::staging::Staging;
use crate::failure::{Result, cannot_at};

/// After the path of an edited file, that of the source's newer version. `apply` passes over it.
const BESIDE: &str = ".new";
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// What differs from the last import.
#[derive(Default, Serialize)]
pub struct Changes {
    files: Vec<ChangedFile>,
    /// Whether each schedule that has been switched there is now on, by its workflow.
    switched: BTreeMap<String, bool>,
}

#[derive(Serialize)]
struct ChangedFile {
    path: String,
    change: Change,
    /// From the file in the folder to the source's version.
    diff: Option<String>,
}

/// An empty one if the folder has none.
pub fn read_ledger(out: &Path) -> Result<Ledger> {
    let path = out.join(ledger::FILE);
    match path.exists() {
        true => Ledger::read(&super::read(&path)?).map_err(cannot_at("read", &path)),
        false => Ok(Ledger::default()),
    }
}

/// With `dry_run`, it only finds the changes.
pub fn refresh(
    import: &Import,
    mut ledger: Ledger,
    out: &Path,
    staging: Staging,
    dry_run: bool,
) -> Result<Changes> {
    let last = std::mem::take(&mut ledger.digests);
    let new = BTreeMap::from_iter(contents(import));
    let mut changes = Changes { switched: switched(import, out), ..Changes::default() };
    for path in BTreeSet::from_iter(new.keys().copied().chain(last.keys().map(String::as_str))) {
        let (content, place) = (new.get(path).copied(), out.join(path));
        let is_report = Report::FILES.contains(&path) || path == STEPS_FILE;
        let (here, there) = (digest_on_disk(&place)?, content.map(Content::digest).transpose()?);
        let before = last.get(path).filter(|_| here.is_some() || !is_report).cloned();
        let beside = format!("{path}{BESIDE}");
        let (mut remembered, mut written) = (there.clone(), None);
        let change = match Change::of(before.as_deref(), here.as_deref(), there.as_deref()) {
            Some(Change::Conflict) if last.is_empty() => return refuse_to_replace(&place),
            Some(Change::Conflict) => {
                match digest_on_disk(&out.join(&beside))? {
                    // That one has been edited too, so the change waits until it is gone.
                    Some(other) if ![&before, &there].contains(&&Some(other.clone())) => {
                        remembered = before
                    }
                    _ => written = Some(&*beside),
                }
                Some(Change::Conflict)
            }
            Some(Change::Edited | Change::Deleted) if out.join(&beside).exists() => {
                Some(Change::Conflict)
            }
            change @ Some(Change::Added | Change::Changed) => {
                written = Some(path);
                change.filter(|_| !is_report)
            }
            Some(Change::Gone) => {
                remembered = before;
                Some(Change::Gone)
            }
            change => change,
        };
        if let Some((content, path)) = content.zip(written).filter(|_| !dry_run) {
            content.stage(path, &staging)?;
        }
        ledger.digests.extend(remembered.map(|digest| (path.to_owned(), digest)));
        if let Some(change) = change {
            let is_compared = matches!(change, Change::Changed | Change::Conflict) && !is_report;
            let diff = content.filter(|_| is_compared).and_then(|content| diff(&place, content));
            changes.files.push(ChangedFile { path: path.to_owned(), change, diff });
        }
    }
    if !dry_run {
        let obsolete = obsolete(&changes.files, &last, out)?;
        ledger.digests.retain(|path, _| !obsolete.contains(&&**path));
        Content::Text(&ledger.write()).stage(ledger::FILE, &staging)?;
        staging.commit(ledger::FILE, &obsolete)?;
        changes
            .files
            .retain(|file| ledger.digests.contains_key(&file.path) || file.change != Change::Gone);
    }
    Ok(changes)
}

/// The unedited resources that no workflow ships any more, which `apply` would take for workflows.
fn obsolete<'a>(
    files: &'a [ChangedFile],
    last: &BTreeMap<String, String>,
    out: &Path,
) -> Result<Vec<&'a str>> {
    let is_workflow = |path: &str| path.matches('/').count() == 1;
    let kept = files.iter().filter(|it| it.change >= Change::Conflict && is_workflow(&it.path));
    let kept =
        Vec::from_iter(kept.filter_map(|file| fs::read_to_string(out.join(&file.path)).ok()));
    let mut obsolete = Vec::new();
    for ChangedFile { path, .. } in files.iter().filter(|file| file.change == Change::Gone) {
        let within = path.split_once('/').map_or("", |(_, within)| within);
        if (within.starts_with("files/") || within.starts_with("resources/"))
            && [".json", ".yaml", ".yml"].iter().any(|it| within.to_lowercase().ends_with(it))
            && !kept.iter().any(|workflow| workflow.contains(within))
            && digest_on_disk(&out.join(path))?.as_ref() == last.get(path)
        {
            obsolete.push(&**path);
        }
    }
    Ok(obsolete)
}

fn diff(place: &Path, content: Content) -> Option<String> {
    const LIMIT_BYTES: u64 = 1 << 20;
    let text = |path: &Path| {
        path.metadata().ok().filter(|it| it.len() <= LIMIT_BYTES)?;
        fs::read_to_string(path).ok()
    };
    let (old, new) = match content {
        Content::Text(new) => (text(place)?, new.to_owned()),
        Content::CopyOf(source) => (text(place)?, text(source)?),
    };
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new);
    Some(diff.unified_diff().context_radius(1).to_string())
}

/// No workflow file says whether its schedule is on there, since each starts disabled.
fn switched(import: &Import, out: &Path) -> BTreeMap<String, bool> {
    let earlier = super::read(&out.join(original::FILE)).ok();
    let earlier = earlier.and_then(|text| original::read(&text).ok()).unwrap_or_default();
    let switched = import.report.originals.iter().filter_map(|(workflow, original)| {
        let is_on = original.is_on?;
        (earlier.get(workflow)?.is_on? != is_on).then(|| (workflow.clone(), is_on))
    });
    switched.collect()
}

impl Changes {
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for ChangedFile { path, change, diff } in &self.files {
            text += &match change {
                Change::Added => format!("new there: {path}\n"),
                Change::Changed => format!("changed there: {path}\n"),
                Change::Conflict => format!(
                    "changed there and here: {path} is kept. Merge {path}{BESIDE} into it, and \
                     remove that\n"
                ),
                Change::Gone => format!("no longer there: {path} is kept\n"),
                Change::Edited => format!("edited here: {path} is kept\n"),
                Change::Deleted => format!("deleted here: {path} is not written again\n"),
            };
            text.extend(diff.iter().flat_map(|it| it.lines()).map(|line| format!("    {line}\n")));
        }
        for (workflow, is_on) in &self.switched {
            text += &format!("switched {} there: {workflow}\n", if *is_on { "on" } else { "off" });
        }
        let is_ours = |file: &ChangedFile| matches!(file.change, Change::Edited | Change::Deleted);
        if self.switched.is_empty() && self.files.iter().all(is_ours) {
            text += "Nothing has changed there since the last import.\n";
        }
        text
    }
}
