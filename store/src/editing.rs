//! What the editor adds to an apply: the guard against overwriting, where a workflow comes from, and trials.

use std::sync::Arc;

use chrono::NaiveDate;
use remora_api_types::{Applied, Change, GitOrigin, WorkflowState};
use remora_core::id::{RunId, WorkflowName};
use serde::Deserialize;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::WorkflowStore;
use crate::versions::VersionId;
use crate::{Apply, Draft, Error, Result, Version, workflows};

/// Where a draft comes from.
#[derive(Clone, Copy, Default)]
pub enum Origin<'a> {
    #[default]
    File,
    Git(&'a GitOrigin),
    Editor(Edit<'a>),
    /// The editor, for a trial run alone.
    Trial,
}

/// What the person in the editor has seen and agreed to.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    /// The name and the version that the text began as. `None` for a new workflow.
    pub base: Option<(&'a str, i32)>,
    pub may_leave_git: bool,
    pub may_restore: bool,
}

#[derive(Clone, Deserialize)]
pub struct Provenance {
    pub version: i32,
    pub state: WorkflowState,
    pub git: Option<GitOrigin>,
    /// Who has saved the workflow in the editor since a file was last applied.
    pub edited_by: Option<String>,
}

impl Draft<'_> {
    /// Its name in `workflows`.
    pub(crate) fn row_name(&self, namespace: &str) -> String {
        let name = WorkflowName::within(namespace, &self.workflow.name);
        if matches!(self.origin, Origin::Trial) { name.of_trials().name } else { name.name }
    }

    /// The editor's text has no other home, so even a changed comment makes a version.
    pub(crate) fn has_text_to_keep(&self, stored_source: &str) -> bool {
        matches!(self.origin, Origin::Editor(_) | Origin::Trial) && self.source != stored_source
    }
}

async fn provenance(
    db: &mut PgConnection,
    namespace: &str,
    name: &str,
) -> Result<Option<Provenance>> {
    let select = rows!(
        "select version, state, git, edited_by from workflows where namespace = $namespace and name = $name"
    );
    select.first(db).await
}

impl WorkflowStore<'_> {
    pub async fn provenance(self, name: &WorkflowName) -> Result<Option<Provenance>> {
        provenance(&mut *self.pool().acquire().await?, &name.namespace, &name.name).await
    }

    /// Stores a draft of [`Origin::Trial`] as a version of its workflow's trials.
    pub async fn store_trial(self, apply: &Apply<'_>, draft: &Draft<'_>) -> Result<Arc<Version>> {
        let (namespace, name) = (apply.namespace, draft.row_name(apply.namespace));
        let mut tx = self.pool().begin().await?;
        workflows::lock_namespace(&mut tx, namespace).await?;
        let workflow = draft.workflow.for_trial();
        let workflow = apply.with_calendar(&mut tx, &workflow).await?;
        let draft = Draft { workflow: &workflow, ..draft.clone() };
        let current = workflows::lock(&mut tx, namespace, &name).await?;
        apply.store_version(&mut tx, &draft, current.as_ref(), &mut Applied::default()).await?;
        apply.link(&mut tx, &draft).await?;
        let hide = sql!(
            "update workflows set state = 'archived', is_trial = true where namespace = $namespace and name = $name
             returning id, version"
        );
        let (workflow_id, version): (i64, i32) = hide.one(&mut *tx).await?;
        tx.commit().await?;
        let id = VersionId { workflow_id, version };
        self.store.version_cache.get(&mut *self.pool().acquire().await?, id).await
    }

    /// A live run of the workflow beside which a run by hand would have to wait: one for `date`, or one
    /// of those that take up `max_active_runs`.
    pub async fn run_in_way_of_trial(
        self,
        name: &WorkflowName,
        date: Option<NaiveDate>,
    ) -> Result<Option<RunId>> {
        let select = scalar!(
            "select r.id from workflows w, lateral (
                select id, date, count(*) over () as active from runs
                where workflow_id = w.id and ended_at is null and state <> 'queued'
             ) r
             where w.namespace = $name.namespace and w.name = $name.name
                and (r.date = $date::date or r.active >= w.max_active_runs)
             order by r.id limit 1"
        );
        select.first(&self.pool()).await
    }
}

impl Apply<'_> {
    /// Refuses an edit that would replace what its author has not seen. The namespace must be locked.
    pub(crate) async fn check_edit(&self, tx: &mut PgConnection, draft: &Draft<'_>) -> Result<()> {
        let Origin::Editor(Edit { base, may_leave_git, may_restore }) = draft.origin else {
            return Ok(());
        };
        let workflow = draft.workflow;
        for name in workflow.renamed_from.iter().chain([&workflow.name]) {
            if base.is_none_or(|(opened, _)| opened != name)
                && let Some(other) = provenance(tx, self.namespace, name).await?
                // A file may keep its `renamed_from` for ever. That takes nothing from an archived namesake.
                && !(other.state == WorkflowState::Archived
                    && base.is_some_and(|(opened, _)| *opened == workflow.name))
            {
                return Err(Error::Refused(format!(
                    "there is a workflow {name} already: choose another name, or edit that one"
                )));
            }
        }
        let Some((name, version)) = base else { return Ok(()) };
        let refusal = match provenance(tx, self.namespace, name).await? {
            None => format!("{name} has been renamed meanwhile, so nothing was saved"),
            Some(now) if now.version != version => {
                format!("{name} has got version {} meanwhile, so nothing was saved", now.version)
            }
            Some(now) if now.git.is_some() && !may_leave_git => {
                format!("{name} comes from git, so nothing was saved")
            }
            Some(now) if now.state == WorkflowState::Archived && !may_restore => {
                format!("{name} is archived, so nothing was saved")
            }
            Some(_) => return Ok(()),
        };
        Err(Error::Refused(refusal))
    }

    /// Records where the workflow has come from, and says so if a file takes the place of an edit.
    pub(crate) async fn record_origin(
        &self,
        tx: &mut PgConnection,
        draft: &Draft<'_>,
        applied: &mut Applied,
    ) -> Result<()> {
        let name = &draft.workflow.name;
        let git = match draft.origin {
            // The mark of git stays, since the next apply from there will replace the edit.
            Origin::Editor(_) | Origin::Trial => {
                let update = sql!(
                    "update workflows set edited_by = $self.by where namespace = $self.namespace and name = $name"
                );
                return update.execute(tx).await;
            }
            Origin::Git(git) => Some(Json(git)),
            Origin::File => None,
        };
        let update = scalar!(
            "update workflows w set git = $git, edited_by = null from workflows old
             where w.namespace = $self.namespace and w.name = $name and old.id = w.id
                and (w.git is distinct from $git or w.edited_by is not null)
             returning old.edited_by"
        );
        let edited_by: Option<Option<String>> = update.first(tx).await?;
        if let Some(by) = edited_by.flatten().filter(|_| applied.change != Change::Unchanged) {
            applied.note = Some(format!(
                "this replaces what {by} saved in the editor, which stays among its versions"
            ));
        }
        Ok(())
    }
}
