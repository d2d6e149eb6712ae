//! Making, showing and cancelling cascades. `cascade_steps` moves them on.

use std::collections::{BTreeMap, BTreeSet};

use remora_api_types::{CascadePlan, CascadeSummary};
use remora_core::access::{Caller, Permission};
use remora_core::backfill;
use remora_core::id::{BackfillId, RequestId, RunId};
use remora_core::staleness::cascade::{CascadeId, Redone, STEPS_LIMIT, Source, Step, StepState};
use remora_core::upstream::Slot;
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::cascade_plan::Planner;
use crate::cascade_steps::with_sub_workflows;
use crate::staleness::{Standing, Upstreams, examine};
use crate::subjects::CascadeStore;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct CascadeRequest<'a> {
    pub caller: &'a Caller,
    pub request_id: RequestId,
    pub dry_run: bool,
}

pub(crate) struct NewCascade<'a> {
    pub request: CascadeRequest<'a>,
    pub workflow: i64,
    pub sources: Vec<Source>,
    /// Stale runs to rebuild, with what was built on them.
    pub first: Vec<RunId>,
    pub backfill: Option<BackfillId>,
    pub max_active: u32,
    /// It begins only if the command with the request's ID is accepted.
    pub awaits_command: bool,
}

/// The cascade that an earlier try of a request has made.
pub(crate) async fn earlier(
    db: &mut PgConnection,
    workflow: i64,
    request: RequestId,
) -> Result<Option<CascadePlan>> {
    let select = sql!(
        "select id, plan from cascades where workflow_id = $workflow and request_id = $request"
    );
    let found: Option<(CascadeId, Json<CascadePlan>)> = select.first(db).await?;
    Ok(found.map(|(id, Json(plan))| CascadePlan { id: Some(id), ..plan }))
}

pub(crate) async fn create_if_asked(
    tx: &mut PgConnection,
    cascade: Option<NewCascade<'_>>,
) -> Result<Option<CascadePlan>> {
    let Some(cascade) = cascade else { return Ok(None) };
    cascade.create(tx).await.map(Some)
}

impl NewCascade<'_> {
    pub async fn create(self, tx: &mut PgConnection) -> Result<CascadePlan> {
        let Self { request, workflow, sources, first, backfill, awaits_command, .. } = self;
        let CascadeRequest { caller, request_id, dry_run } = request;
        if let Some(plan) = earlier(tx, workflow, request_id).await? {
            return Ok(plan);
        }
        let started = Vec::from_iter(sources.iter().filter_map(|source| source.run));
        let reach = caller.reach(Permission::Run);
        let planner = Planner::new(reach.as_deref(), started.iter().copied());
        let (plan, steps) = planner.plan(tx, &sources, &first).await?;
        if dry_run || (started.is_empty() && steps.is_empty()) {
            return Ok(plan);
        }
        let insert = scalar!(
            "insert into cascades (workflow_id, backfill, request_id, plan, max_active, reach, is_armed, created_by)
             values ($workflow, $backfill, $request_id, $plan, $max_active, $reach, not $awaits_command, $caller.name)
             returning id",
            plan = Json(&plan),
            max_active = self.max_active.cast_signed()
        );
        let id: CascadeId = insert.one(&mut *tx).await?;
        add_steps(tx, id, &started, &steps).await?;
        if !awaits_command {
            audit_start(tx, id, workflow, &caller.name).await?;
        }
        Ok(CascadePlan { id: Some(id), ..plan })
    }
}

/// Every slot of a backfill, as a source of rebuilds. `made` has the runs of `plan`, unless this is a dry run.
pub(crate) fn sources_of_backfill(
    workflow_id: i64,
    slots: &[Slot],
    plan: &backfill::Plan,
    made: &[RunId],
    only: Option<BTreeSet<String>>,
) -> Vec<Source> {
    let redone = only.map_or(Redone::All, Redone::Tasks);
    let planned = plan.runs.iter().enumerate();
    let runs = BTreeMap::from_iter(planned.map(|(n, it)| (it.scheduled_at, made.get(n).copied())));
    let source = |&Slot { at: scheduled_at, date, .. }: &Slot| {
        let (run, redone) = match runs.get(&scheduled_at) {
            Some(&run) => (run, redone.clone()),
            None => (None, Redone::Nothing),
        };
        Source { workflow_id, date, scheduled_at, run, redone }
    };
    slots.iter().map(source).collect()
}

pub(crate) async fn add_steps(
    tx: &mut PgConnection,
    cascade: CascadeId,
    sources: &[RunId],
    steps: &[Step],
) -> Result<()> {
    let sources = sources.iter().map(|run| json!([run, StepState::Source, []]));
    let steps = steps.iter().map(|step| json!([step.run, StepState::Pending, step.needs]));
    let insert = sql!(
        "insert into cascade_steps (cascade_id, run_id, state, needs, position)
         select $cascade, (step ->> 0)::bigint, step ->> 1, step -> 2,
            place + (select coalesce(max(position), 0) from cascade_steps where cascade_id = $cascade)
         from jsonb_array_elements($rows) with ordinality new (step, place)",
        rows = Json(Vec::from_iter(sources.chain(steps)))
    );
    insert.execute(tx).await
}

async fn audit_start(tx: &mut PgConnection, id: CascadeId, workflow: i64, by: &str) -> Result<()> {
    Subject::Workflow(workflow).audit(tx, by, &format!("started cascade {id}")).await
}

/// Ends the cascades that are open among `ids`. Rebuilds that have begun go on.
pub(crate) async fn cancel(tx: &mut PgConnection, ids: &[CascadeId], by: &str) -> Result<bool> {
    let end = sql!(
        "update cascades set cancelled_by = $by, ended_at = now(), blocked_at = null
         where id = any($ids) and ended_at is null returning id, workflow_id"
    );
    let ended: Vec<(CascadeId, i64)> = end.all(&mut *tx).await?;
    for &(id, workflow) in &ended {
        // The checks raise the alerts that were held back while a rebuild was coming.
        let drop = sql!(
            "with dropped as (
                update cascade_steps s set state = case when is_restarted then 'restarted' else 'dropped' end,
                    note = case when not is_restarted then 'the cascade was cancelled' end
                from (
                    select run_id, coalesce(r.state = 'restarting' or r.generation > open.generation, false) as is_restarted
                    from cascade_steps open join runs r on r.id = run_id
                    where cascade_id = $id and open.state in ('pending', 'restarting')
                ) open
                where s.cascade_id = $id and s.run_id = open.run_id returning s.run_id
             )
             insert into staleness_checks (run_id, has_changed) select run_id, false from dropped"
        );
        drop.execute(&mut *tx).await?;
        Subject::Workflow(workflow).audit(tx, by, &format!("cancelled cascade {id}")).await?;
    }
    Ok(!ended.is_empty())
}

impl CascadeStore<'_> {
    /// The cascade that an earlier try of a retry has made, and whether that had tasks to run again.
    pub async fn earlier(
        self,
        run: RunId,
        request: RequestId,
    ) -> Result<Option<(CascadePlan, bool)>> {
        let mut db = self.pool().acquire().await?;
        let select = sql!(
            "select workflow_id, exists (
                select from cascade_steps s join cascades c on c.id = s.cascade_id
                where s.run_id = $run and s.state = 'source' and c.request_id = $request
             )
             from runs where id = $run"
        );
        let found: Option<(i64, bool)> = select.first(&mut *db).await?;
        let Some((workflow, is_retried)) = found else { return Ok(None) };
        Ok(earlier(&mut db, workflow, request).await?.map(|plan| (plan, is_retried)))
    }

    /// To call before the retry that resets these tasks is sent. The commit that accepts the retry is then
    /// all that the cascade needs to begin. With `None` there is no retry, and what is stale is rebuilt.
    pub async fn of_retry(
        self,
        run: RunId,
        reset: Option<BTreeSet<String>>,
        request: CascadeRequest<'_>,
    ) -> Result<CascadePlan> {
        let mut tx = self.pool().begin().await?;
        let standing = Standing::of(&mut tx, &[run]).await?.pop();
        let Standing { version, date, scheduled_at, .. } =
            standing.ok_or_else(|| Error::Refused(format!("run {run} has just been deleted")))?;
        let is_stale = scalar!("select exists (select from stale_runs where run_id = $run)");
        let (is_stale, awaits_command): (bool, _) =
            (is_stale.one(&mut *tx).await?, reset.is_some());
        let source = Source {
            workflow_id: version.workflow_id,
            date,
            scheduled_at,
            run: awaits_command.then_some(run),
            redone: reset.map_or(Redone::Nothing, Redone::Tasks),
        };
        let first = if is_stale && !awaits_command {
            let reach = request.caller.reach(Permission::Run);
            self.with_stale_upstream(&mut tx, run, reach.as_deref()).await?
        } else {
            Vec::new()
        };
        let cascade = NewCascade {
            request,
            workflow: version.workflow_id,
            sources: vec![source],
            first,
            backfill: None,
            max_active: 1,
            awaits_command,
        };
        let plan = cascade.create(&mut tx).await?;
        tx.commit().await?;
        Ok(plan)
    }

    /// The run, and the stale runs that it was built on at any depth, without which a rebuild would
    /// leave it stale. It looks no further than the first run outside the namespaces `reach`.
    async fn with_stale_upstream(
        self,
        db: &mut PgConnection,
        run: RunId,
        reach: Option<&[String]>,
    ) -> Result<Vec<RunId>> {
        let (mut found, mut unread) = (BTreeSet::from([run]), vec![run]);
        let mut upstreams = Upstreams::default();
        // The planner refuses a cascade that is past the limit.
        while let Some(next) = unread.pop().filter(|_| found.len() <= STEPS_LIMIT) {
            let tree = with_sub_workflows(db, next).await?;
            for standing in Standing::of(db, &tree).await? {
                if reach.is_some_and(|reach| !reach.contains(&standing.workflow.namespace)) {
                    continue;
                }
                let examined = examine(self.store, db, &standing, &mut upstreams, true).await?;
                for input in &examined.inputs {
                    let stale = upstreams.of(input).stale_runs();
                    unread.extend(stale.into_iter().filter(|id| found.insert(*id)));
                }
            }
        }
        Ok(Vec::from_iter(found))
    }

    /// Begins the cascades whose retry has been accepted. `refused` is one whose retry has not.
    pub async fn settle_retries(self, refused: Option<CascadeId>) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        let arm = sql!(
            "update cascades c set is_armed = true
             where ended_at is null and not is_armed
                and exists (select from requests where id = c.request_id and reset_tasks is not null)
             returning id, workflow_id, created_by"
        );
        let armed: Vec<(CascadeId, i64, String)> = arm.all(&mut *tx).await?;
        for (id, workflow, by) in armed {
            audit_start(&mut tx, id, workflow, &by).await?;
        }
        let delete = sql!(
            "delete from cascades
             where ended_at is null and not is_armed and (id = $refused or created_at < now() - interval '1h')"
        );
        delete.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Returns it with the namespace in which it began. With `namespaces`, the runs of others are only counted.
    pub async fn summary(
        self,
        id: CascadeId,
        namespaces: Option<&[String]>,
    ) -> Result<Option<(String, CascadeSummary)>> {
        let select = sql!("{cascade_summary.sql}");
        let found: Option<(String, Json<CascadeSummary>)> = select.first(&self.pool()).await?;
        Ok(found.map(|(namespace, Json(summary))| (namespace, summary)))
    }

    /// Returns `false` if it had ended.
    pub async fn cancel(self, id: CascadeId, by: &str) -> Result<bool> {
        let mut tx = self.pool().begin().await?;
        let was_open = cancel(&mut tx, &[id], by).await?;
        tx.commit().await?;
        Ok(was_open)
    }
}
