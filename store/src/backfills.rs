//! Backfills. All the runs of one are made at once, queued, and admission does the rest.

use std::collections::BTreeSet;

use chrono::NaiveDate;
use remora_api_types::{BackfillSummary, Planned};
use remora_core::access::Caller;
use remora_core::backfill::{self, Rerun};
use remora_core::id::{BackfillId, RequestId};
use remora_core::run::{LogicalTime, NewRuns, Source};
use remora_core::upstream::Window;
use remora_core::workflow::Params;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::cascades::{self, CascadeRequest, NewCascade};
use crate::subjects::BackfillStore;
use crate::{Error, Result, Version, upstream};

pub struct NewBackfill<'a> {
    pub version: &'a Version,
    pub from: NaiveDate,
    pub to: NaiveDate,
    pub max_active: u32,
    pub rerun: Rerun,
    pub params: Params,
    /// The tasks to run, if not all.
    pub only: Option<BTreeSet<String>>,
    pub dry_run: bool,
    pub request_id: RequestId,
    pub by: &'a str,
    /// Who asks to rebuild what was built on these days too.
    pub cascade: Option<&'a Caller>,
}

impl BackfillStore<'_> {
    /// A repeat of a request finds the backfill that it has made.
    pub async fn create(self, new: NewBackfill<'_>) -> Result<Planned> {
        let NewBackfill { version, from, to, by, .. } = new;
        let slots = Window::Days(from, to).slots_of(&version.workflow);
        let (slots, workflow) = (slots.map_err(Error::Refused)?, version.id.workflow_id);
        let mut tx = self.pool().begin().await?;
        // The lock keeps ticks and other backfills from making the same runs meanwhile.
        let horizon = scalar!(
            "select least(now(), case when state = 'enabled' then next_tick end)
             from workflows where id = $workflow for no key update"
        );
        let horizon = horizon.one(&mut *tx).await?;
        let earlier = sql!(
            "select id, plan from backfills where workflow_id = $workflow and request_id = $new.request_id"
        );
        if let Some((id, Json(plan))) = earlier.first(&mut *tx).await? {
            let cascade = cascades::earlier(&mut tx, workflow, new.request_id).await?;
            return Ok(Planned { id, plan, cascade });
        }
        let only = new.only.as_ref().map(crate::texts);
        let runs = match &only {
            None => upstream::runs_on_dates(&mut tx, workflow, &slots, None).await?,
            Some(only) => {
                let dates = || slots.iter().map(|slot| slot.date);
                let select =
                    rows!("{runs_of_tasks.sql}", first = dates().min(), last = dates().max());
                select.all(&mut *tx).await?
            }
        };
        let mut plan = backfill::plan(&slots, &runs, new.rerun, horizon);
        plan.left_out.days_off = version.workflow.days_off_between(from, to);
        let (request_id, dry_run, max_active) = (new.request_id, new.dry_run, new.max_active);
        let (caller, tasks) = (new.cascade, new.only.clone());
        let cascade = |backfill, made: &[_]| {
            caller.map(|caller| NewCascade {
                request: CascadeRequest { caller, request_id, dry_run },
                workflow,
                sources: cascades::sources_of_backfill(
                    workflow,
                    &slots,
                    &plan,
                    made,
                    tasks.clone(),
                ),
                first: Vec::new(),
                backfill,
                max_active,
                awaits_command: false,
            })
        };
        if dry_run || plan.runs.is_empty() {
            let cascade = cascades::create_if_asked(&mut tx, cascade(None, &[])).await?;
            tx.commit().await?;
            return Ok(Planned { id: None, plan, cascade });
        }
        let insert = scalar!(
            "insert into backfills (workflow_id, first, last, max_active, plan, request_id, created_by, only_tasks)
             values ($workflow, $from, $to, $max_active, $plan, $new.request_id, $by, $only) returning id",
            max_active = new.max_active.cast_signed(),
            plan = Json(&plan)
        );
        let id: BackfillId = insert.one(&mut *tx).await?;
        let times =
            plan.runs.iter().map(|it| LogicalTime { scheduled_at: it.scheduled_at, date: it.date });
        let source = Source::Backfill { id, by, params: new.params, only: new.only };
        let made = crate::runs::insert(&mut tx, version.id, NewRuns::new(source, times)).await?;
        let of = only.map(|only| format!(", of only {}", remora_core::some_of(&only)));
        let message =
            format!("started backfill {id}, from {from} to {to}{}", of.unwrap_or_default());
        Subject::Workflow(workflow).audit(&mut tx, by, &message).await?;
        let cascade = cascades::create_if_asked(&mut tx, cascade(Some(id), &made)).await?;
        tx.commit().await?;
        Ok(Planned { id: Some(id), plan, cascade })
    }

    /// Newest first.
    pub async fn list(
        self,
        namespaces: Option<&[String]>,
        before: Option<BackfillId>,
        limit: u32,
    ) -> Result<Vec<BackfillSummary>> {
        let last = before.map_or(BackfillId::MAX, |id| id.saturating_sub(1));
        let all = rows!("{backfills.sql}", last_id = last, namespaces, limit);
        all.all(&self.pool()).await
    }

    pub async fn summary(self, id: BackfillId) -> Result<Option<BackfillSummary>> {
        let found = self.list(None, Some(id.saturating_add(1)), 1).await?;
        Ok(found.into_iter().find(|backfill| backfill.id == id))
    }

    /// No more of the backfill's runs are admitted, and the patrol cancels those that are live.
    pub async fn cancel(self, id: BackfillId, by: &str) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        let update = scalar!(
            "update backfills set cancelled_by = $by, cancelled_at = now()
             where id = $id and (exists (select from runs where backfill = $id and ended_at is null)
                or exists (select from cascades where backfill = $id and ended_at is null))
             returning workflow_id"
        );
        if let Some(workflow) = update.first(&mut *tx).await? {
            let message = format!("cancelled backfill {id}");
            let own = scalar!("select id from cascades where backfill = $id").all(&mut *tx).await?;
            cascades::cancel(&mut tx, &own, by).await?;
            Subject::Workflow(workflow).audit(&mut tx, by, &message).await?;
        }
        Ok(tx.commit().await?)
    }
}
