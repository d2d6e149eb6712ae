//! The diff before saving, the save itself, and the merge when someone else has saved first.

use std::collections::BTreeMap;

use askama::Template;
use remora_core::text::Text;
use remora_store::{Edit, Origin, Provenance};
use similar::ChangeTag;
use tokio::task::block_in_place;

use super::check::Checked;
use super::diff::{self, FileDiff};
use super::draft::{Base, Draft, Saved, merged};
use super::{Asked, files};
use crate::pages::frame::Frame;
use crate::pages::{Page, render, to};
use crate::prelude::*;

#[derive(Template)]
#[template(path = "editor/review.html")]
struct Review {
    frame: Frame,
    outlook: Outlook,
    diffs: Vec<FileDiff>,
    /// Why the last try to save has failed, or why there can be none.
    refusal: Option<Text>,
}

enum Outlook {
    /// The diffs are what saving would change.
    Ready {
        applied: Box<Applied>,
        stored: Option<Provenance>,
    },
    /// Someone else has saved this version meanwhile, and the diffs are theirs.
    Overtaken(VersionSummary),
    Unchanged,
    Refused,
    /// The page of the saved workflow.
    Saved(String),
}

pub async fn review(asked: Asked) -> Page {
    show_review(asked, None).await
}

async fn show_review(asked: Asked, refusal: Option<Text>) -> Page {
    let (outlook, diffs, refusal) = match asked.outlook().await {
        Ok((outlook @ Outlook::Overtaken(_), diffs)) => (outlook, diffs, None),
        Ok((outlook, diffs)) => (outlook, diffs, refusal),
        Err(Error { failure, .. }) => (Outlook::Refused, Vec::new(), Some(failure.message)),
    };
    render(Review { frame: asked.frame, outlook, diffs, refusal })
}

pub async fn save(asked: Asked) -> Page {
    let checked = asked.check().await?;
    let name = WorkflowName::within(&asked.namespace, &checked.valid()?.name);
    let is_agreed = |name| asked.fields.contains_key(name);
    let edit = asked.edit(is_agreed("leave_git"), is_agreed("restore"));
    asked.store_files(&checked).await?;
    if let Err(Error { failure, .. }) = asked.apply(&checked, edit, false).await {
        // A save whose reply was lost is sent again, and is then in its own way.
        let latest = asked.latest(&name).await?.filter(|(_, it)| *it == checked.as_saved());
        if latest.is_none_or(|(summary, _)| Some(summary.version) == edit.base.map(|it| it.1)) {
            return show_review(asked, Some(failure.message)).await;
        }
    }
    asked.api.master.look_again();
    let outlook = Outlook::Saved(to::workflow(&name));
    render(Review { frame: asked.frame, outlook, diffs: Vec::new(), refusal: None })
}

/// The draft with the changes of the version in the field `onto`, which becomes its base.
pub async fn merge(asked: &Asked) -> Reply<Draft> {
    let Asked { api, namespace, draft, saved, fields, .. } = asked;
    let onto = draft.base.as_ref().zip(fields.get("onto").and_then(|it| it.parse().ok()));
    let (base, version) =
        onto.ok_or_else(|| Error::invalid("there is no version to merge with"))?;
    let base = Some(Base { version, ..base.clone() });
    let theirs = Saved::load(api, namespace, base.as_ref()).await?;
    let mut files = BTreeMap::new();
    for (path, yours) in &draft.files {
        let (before, after) = (saved.text_of(api, path).await?, theirs.text_of(api, path).await?);
        let text = match yours {
            _ if before == after && saved.file(path) == theirs.file(path) => yours.clone(),
            Some(yours) => {
                let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
                Some(block_in_place(|| merged(&before, yours, &after)))
            }
            // They have worked on a file that you have removed, so it stays.
            None => continue,
        };
        files.insert(path.clone(), text);
    }
    let text = block_in_place(|| merged(&saved.text, &draft.text, &theirs.text));
    Ok(Json(Draft { base, text, files }))
}

impl Checked {
    fn as_saved(&self) -> Saved {
        Saved::of(&self.source, self.files.clone())
    }
}

impl Asked {
    async fn outlook(&self) -> Result<(Outlook, Vec<FileDiff>)> {
        let mut stored = None;
        if let Some(base) = &self.draft.base {
            let name = base.workflow(&self.namespace);
            stored = self.api.store.workflows().provenance(&name).await?;
            if let Some((summary, theirs)) = self.latest(&name).await?
                && summary.version != base.version
            {
                let diffs =
                    diff::between(&self.api, &self.saved, &theirs, &BTreeMap::new()).await?;
                return Ok((Outlook::Overtaken(summary), diffs));
            }
        }
        let checked = self.check().await?;
        let applied = Box::new(self.apply(&checked, self.edit(true, true), true).await?);
        let diffs =
            diff::between(&self.api, &self.saved, &checked.as_saved(), &self.draft.files).await?;
        if diffs.is_empty() && applied.change != Change::Restored {
            return Ok((Outlook::Unchanged, diffs));
        }
        Ok((Outlook::Ready { applied, stored }, diffs))
    }

    async fn latest(&self, name: &WorkflowName) -> Result<Option<(VersionSummary, Saved)>> {
        let Some(now) = self.api.store.workflows().provenance(name).await? else { return Ok(None) };
        let found = self.api.store.versions().source(name, now.version).await?;
        Ok(found.map(|it| (it.summary, Saved::of(&it.source, it.files))))
    }

    fn edit(&self, may_leave_git: bool, may_restore: bool) -> Edit<'_> {
        let base = self.draft.base.as_ref().map(|base| (&*base.name, base.version));
        Edit { base, may_leave_git, may_restore }
    }

    async fn apply(&self, checked: &Checked, edit: Edit<'_>, dry_run: bool) -> Result<Applied> {
        let drafts = vec![checked.for_store(Origin::Editor(edit))?];
        let apply = remora_store::Apply { drafts, dry_run, ..self.empty_apply() };
        Ok(self.api.store.workflows().apply(&apply).await?.swap_remove(0))
    }

    pub(super) fn empty_apply(&self) -> remora_store::Apply<'_> {
        remora_store::Apply {
            namespace: &self.namespace,
            connections: Vec::new(),
            pools: Vec::new(),
            alert_routes: Vec::new(),
            calendars: Vec::new(),
            variables: BTreeMap::new(),
            rules: &*self.api.catalog.rules,
            drafts: Vec::new(),
            prune: false,
            dry_run: false,
            by: &self.api.caller.name,
            caller: &self.api.caller,
        }
    }

    /// Uploads the files that were typed, and keeps retention away from all of the draft's.
    pub(super) async fn store_files(&self, checked: &Checked) -> Result<()> {
        let (store, caller) = (self.api.store.files(), &self.api.caller);
        for file in &checked.files {
            let Some(Some(text)) = self.draft.files.get(&file.path) else { continue };
            if !text.is_empty() {
                store.store_chunk(&files::digest(text), 0, text.clone().into_bytes()).await?;
            }
            store.complete(&file.digest, text.len() as u64, caller).await?;
        }
        let stored = checked.files.iter().filter(|file| file.has_contents());
        let digests = Vec::from_iter(stored.map(|file| &*file.digest));
        if store.missing(&digests, &self.namespace, caller).await?.is_empty() {
            return Ok(());
        }
        Err(Error::conflict("some files of this version are no longer stored: use `remora apply`"))
    }
}
