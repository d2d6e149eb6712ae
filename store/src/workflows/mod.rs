//! Listing workflows, and switching them on and off.

mod handover;

use remora_api_types::{File, WorkflowState, WorkflowSummary};
use remora_core::access::Caller;
use remora_core::id::WorkflowName;
use remora_core::schedule::Schedule;
use remora_core::{Timestamp, word};
use serde::Deserialize;
use sqlx::PgConnection;

use crate::audit::Subject;
use crate::caseless::Caseless;
use crate::subjects::WorkflowStore;
use crate::{Error, Result, ticks};

#[derive(Default)]
pub struct WorkflowFilter<'a> {
    pub namespaces: Option<&'a [String]>,
    /// Words that must all be part of the name or of the description, in any case.
    pub search: Option<&'a str>,
    /// It must have all of these.
    pub tags: &'a [String],
    pub owner: Option<&'a str>,
    pub with_archived: bool,
    pub after: Option<&'a WorkflowName>,
    pub limit: u32,
}

/// A workflow's row, with its current version.
#[derive(Deserialize)]
pub(crate) struct Current {
    pub id: i64,
    pub state: WorkflowState,
    pub was_disabled: bool,
    pub version: i32,
    pub digest: String,
    pub source: String,
    pub files: Vec<File>,
    pub schedule: Option<Schedule>,
    pub next_tick: Option<Timestamp>,
    pub now: Timestamp,
}

impl WorkflowStore<'_> {
    /// In order of name.
    pub async fn list(self, filter: WorkflowFilter<'_>) -> Result<Vec<WorkflowSummary>> {
        let (owner, search) = (Caseless::new(filter.owner), Caseless::new(filter.search));
        let statement = rows!(
            "{workflows.sql}
             where (w.namespace, w.name) > ($after_namespace, $after_name) and ($namespaces::text[] is null or w.namespace = any($namespaces))
                and ($filter.with_archived or w.state <> 'archived') and not w.is_trial
                and w.tags @> $filter.tags::text[] and ($filter.owner::text is null or translate(w.owner, $owner.variants, $owner.folded) = $owner.text)
                and not exists (select from unnest($words::text[]) word
                    where strpos(translate(concat(w.namespace, '/', w.name, ' ', v.description), $search.variants, $search.folded), word) = 0)
             order by w.namespace, w.name limit $filter.limit",
            words = Vec::from_iter(search.text.split_whitespace()),
            after_namespace = filter.after.map_or("", |after| &after.namespace),
            after_name = filter.after.map_or("", |after| &after.name),
            namespaces = filter.namespaces
        );
        Ok(statement.all(&self.pool()).await?.into_iter().map(with_next_to_run).collect())
    }

    pub async fn summary(self, name: &WorkflowName) -> Result<Option<WorkflowSummary>> {
        let select =
            rows!("{workflows.sql} where w.namespace = $name.namespace and w.name = $name.name");
        Ok(select.first(&self.pool()).await?.map(with_next_to_run))
    }

    /// Does nothing if there is no such workflow.
    pub async fn set_state(
        self,
        name: &WorkflowName,
        state: WorkflowState,
        caller: &Caller,
    ) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        lock_namespace(&mut tx, &name.namespace).await?;
        let Some(current) = lock(&mut tx, &name.namespace, &name.name).await? else {
            return Ok(());
        };
        if current.state == WorkflowState::Archived && state != WorkflowState::Archived {
            return Err(Error::Refused(format!(
                "{name} is archived: apply its file to bring it back"
            )));
        }
        set_state(&mut tx, &current, state, &caller.name).await?;
        check_nothing_needs_archived(&mut tx, &[current.id], caller).await?;
        Ok(tx.commit().await?)
    }
}

/// The cursor also stops at the ticks of excluded dates and days off, which people do not mean by the next tick.
fn with_next_to_run(mut workflow: WorkflowSummary) -> WorkflowSummary {
    if let Some((schedule, cursor)) = workflow.schedule.as_ref().zip(workflow.next_tick) {
        workflow.next_tick = schedule.next_to_run(cursor);
    }
    workflow
}

/// Allows one change to a namespace at a time, since a new workflow has no row to lock yet.
pub(crate) async fn lock_namespace(tx: &mut PgConnection, namespace: &str) -> Result<()> {
    let lock = sql!("select pg_advisory_xact_lock(hashtext('remora apply'), hashtext($namespace))");
    lock.execute(tx).await
}

/// Locks a workflow for a change. Its due ticks are fired first, so that the change loses none.
pub(crate) async fn lock(
    tx: &mut PgConnection,
    namespace: &str,
    name: &str,
) -> Result<Option<Current>> {
    let select = scalar!(
        "select id from workflows where namespace = $namespace and name = $name for no key update"
    );
    let id: Option<i64> = select.first(&mut *tx).await?;
    let Some(id) = id else { return Ok(None) };
    while ticks::fire(tx, &[id]).await?.is_some() {}
    let select = rows!(
        "select w.id, w.state, was_disabled, w.version, digest, source, files, schedule, next_tick, now()
         from workflows w join versions v on v.workflow_id = w.id and v.version = w.version
         where w.id = $id"
    );
    select.first(tx).await
}

/// Returns the cursor, which stands still while the workflow is not enabled.
pub(crate) async fn set_state(
    tx: &mut PgConnection,
    current: &Current,
    state: WorkflowState,
    by: &str,
) -> Result<Option<Timestamp>> {
    if current.state == state {
        return Ok(current.next_tick);
    }
    let (cursor, skipped) = match current.schedule.as_ref().zip(current.next_tick) {
        Some((schedule, cursor)) if state == WorkflowState::Enabled => {
            schedule.reenabled(cursor, current.now)
        }
        _ => (current.next_tick, None),
    };
    if let Some(skipped) = skipped {
        ticks::record(tx, current.id, skipped).await?;
    }
    let update = sql!(
        "update workflows set state = $state, was_disabled = state = 'disabled', next_tick = $cursor, scheduled_since = now()
         where id = $current.id",
        state = word(&state)
    );
    update.execute(&mut *tx).await?;
    Subject::Workflow(current.id).audit(tx, by, &format!("{} it", word(&state))).await?;
    Ok(cursor)
}

pub(crate) async fn check_nothing_needs_archived(
    tx: &mut PgConnection,
    workflows: &[i64],
    caller: &Caller,
) -> Result<()> {
    let select = sql!(
        "select target.name, w.namespace, w.name, l.kind
         from workflows target join links l on l.target_id = target.id
            join workflows w on w.id = l.workflow_id and w.version = l.version
         where target.id = any($workflows) and target.state = 'archived' and w.state <> 'archived' limit 1"
    );
    let link: Option<(String, String, String, String)> = select.first(tx).await?;
    let Some((target, namespace, name, kind)) = link else { return Ok(()) };
    let user = crate::sharing::dependent_as_seen_by(caller, &WorkflowName { namespace, name });
    Err(Error::Refused(format!("{target} cannot be archived: {user} names it in `{kind}`")))
}
