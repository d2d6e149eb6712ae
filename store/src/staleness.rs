//! Keeping `run_inputs` and `stale_runs` true.
//!
//! A commit that changes a run with links to other workflows also leaves a row in `staleness_checks`. One
//! master at a time takes such rows and works out what follows, in one transaction. So a crash loses no
//! check, and of a run's new input and a rerun upstream, whichever is checked later sees the other.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use chrono::NaiveDate;
use remora_api_types::RunSummary;
use remora_core::id::{RunId, WorkflowName};
use remora_core::run::RunState;
use remora_core::schedule::Schedule;
use remora_core::staleness::{self, Input, Progress, StaleCall, Staleness, Upstream, UpstreamRun};
use remora_core::upstream::Window;
use remora_core::{Timestamp, alert};
use serde::Deserialize;
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::StalenessStore;
use crate::versions::VersionId;
use crate::{Result, Store, alerts, upstream};

const CHECKS_AT_ONCE: i64 = 100;

/// Where a run stands among the runs of its workflow.
#[derive(Deserialize)]
pub(crate) struct Standing {
    pub id: RunId,
    #[serde(flatten)]
    pub version: VersionId,
    #[serde(flatten)]
    pub workflow: WorkflowName,
    pub is_archived: bool,
    pub state: RunState,
    pub generation: u32,
    pub date: NaiveDate,
    pub scheduled_at: Timestamp,
    pub parent: Option<RunId>,
    schedule: Option<Schedule>,
    /// The newer runs for its date, newest first.
    newer: Vec<NewerRun>,
}

#[derive(Deserialize)]
pub(crate) struct NewerRun {
    pub id: RunId,
    scheduled_at: Timestamp,
    state: RunState,
}

impl Standing {
    pub async fn of(db: &mut PgConnection, ids: &[RunId]) -> Result<Vec<Self>> {
        rows!("{run_standing.sql}").all(db).await
    }

    /// Whether a run for the same date at this time does the work of the same tick.
    pub fn shares_tick_at(&self, time: Timestamp) -> bool {
        time == self.scheduled_at || staleness::is_whole_day(self.schedule.as_ref(), self.date)
    }

    pub fn replacements(&self) -> impl Iterator<Item = &NewerRun> {
        self.newer.iter().filter(|run| self.shares_tick_at(run.scheduled_at))
    }
}

/// What a run was built on.
pub(crate) struct Examined {
    pub inputs: Vec<Input>,
    pub calls: Vec<StaleCall>,
    stored: Vec<Input>,
    staleness: Option<Staleness>,
}

/// The windows that have been read, since many items can share one.
#[derive(Default)]
pub(crate) struct Upstreams(BTreeMap<(i64, Option<String>, Window), Upstream>);

impl Upstreams {
    /// Panics unless [`examine`] has read the input's window.
    pub fn of(&self, input: &Input) -> &Upstream {
        &self.0[&(input.target_id, input.target_task.clone(), input.period)]
    }

    async fn read(&mut self, db: &mut PgConnection, input: &Input) -> Result<&Upstream> {
        let (workflow_id, task) = (input.target_id, input.target_task.as_deref());
        let entry = match self.0.entry((workflow_id, input.target_task.clone(), input.period)) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let (awaited, found) = upstream::Awaited::read(db, workflow_id, input.period, None).await?;
        let (slots, ticks) = found.unwrap_or_default();
        let ticks = BTreeMap::from_iter(ticks.iter().map(|run| (run.id, run.scheduled_at)));
        let dates = || slots.iter().map(|slot| slot.date);
        let select = rows!("{upstream_work.sql}", first = dates().min(), last = dates().max());
        let mut runs: Vec<UpstreamRun> = select.all(db).await?;
        for UpstreamRun { past, .. } in &mut runs {
            // These are realigned, if the time zone rules have changed.
            past.scheduled_at = ticks.get(&past.id).copied().unwrap_or(past.scheduled_at);
        }
        Ok(entry.insert(Upstream { workflow: awaited.workflow, slots, runs }))
    }
}

/// Works out a run's inputs, and writes nothing. Unless `is_thorough`, an input that is as it was stored keeps
/// its cause, and its window is not read.
pub(crate) async fn examine(
    store: &Store,
    db: &mut PgConnection,
    standing: &Standing,
    upstreams: &mut Upstreams,
    is_thorough: bool,
) -> Result<Examined> {
    #[derive(Default, Deserialize)]
    struct Row {
        #[serde(flatten)]
        progress: Progress,
        stored: Vec<Input>,
        calls: Vec<StaleCall>,
        marked_calls: BTreeMap<String, Timestamp>,
    }

    let select = rows!("{run_progress.sql}", run = standing.id);
    let row: Option<Row> = select.first(&mut *db).await?;
    let Row { progress, stored, mut calls, marked_calls } = row.unwrap_or_default();
    let version = store.version_cache.get(db, standing.version).await?;
    calls.extend(progress.calls_made_anew(&version.workflow, marked_calls));
    let mut inputs = progress.inputs(&version.workflow, &stored);
    for input in &mut inputs {
        if is_thorough || !stored.contains(input) {
            let upstream = upstreams.read(db, input).await?;
            input.cause = upstream.cause(input, &standing.workflow.namespace);
        }
    }
    let staleness = Staleness::of(&version.workflow, &inputs, &calls);
    Ok(Examined { inputs, calls, stored, staleness })
}

/// The rows of `staleness_checks` for one run.
#[derive(Deserialize)]
struct Check {
    run: RunId,
    ids: Vec<i64>,
    has_changed: bool,
    is_thorough: bool,
    is_quiet: bool,
    at: Timestamp,
}

impl StalenessStore<'_> {
    /// Makes some of the checks that are due. Returns whether it has made any.
    pub async fn check(self) -> Result<bool> {
        let mut db = self.pool().acquire().await?;
        let is_due: bool = scalar!("select exists (table staleness_checks)").one(&mut *db).await?;
        if !is_due {
            return Ok(false);
        }
        let mut tx = sqlx::Connection::begin(&mut *db).await?;
        let lock = scalar!("select pg_try_advisory_xact_lock(hashtext('remora staleness'))");
        let is_locked: bool = lock.one(&mut *tx).await?;
        if !is_locked {
            return Ok(false);
        }
        let select = rows!(
            "select run_id as run, array_agg(id) as ids, bool_or(has_changed) as has_changed,
                not bool_and(has_changed) as is_thorough, bool_and(is_quiet) as is_quiet, min(at) as at
             from (select * from staleness_checks order by is_quiet, id limit $CHECKS_AT_ONCE) due
             group by run_id order by min(id)"
        );
        let checks: Vec<Check> = select.all(&mut *tx).await?;
        for check in &checks {
            sql!("delete from staleness_checks where id = any($check.ids)")
                .execute(&mut *tx)
                .await?;
            self.check_run(&mut tx, check).await?;
        }
        tx.commit().await?;
        Ok(!checks.is_empty())
    }

    async fn check_run(self, tx: &mut PgConnection, check: &Check) -> Result<()> {
        let &Check { run, has_changed, is_thorough, is_quiet, at, .. } = check;
        let Some(standing) = Standing::of(tx, &[run]).await?.pop() else { return Ok(()) };
        // A window that was read for another run may be older than this run's inputs.
        let mut upstreams = Upstreams::default();
        let Examined { inputs, stored, staleness, .. } =
            examine(self.store, tx, &standing, &mut upstreams, is_thorough).await?;
        if inputs != stored {
            store_inputs(tx, run, &inputs).await?;
        }
        let is_news = match staleness {
            Some(staleness) => mark(tx, &standing, &staleness, is_quiet).await?,
            None => sql!("delete from stale_runs where run_id = $run").count(&mut *tx).await? > 0,
        };
        if has_changed || is_news {
            sql!("{spread_staleness.sql}").execute(tx).await?;
        }
        Ok(())
    }

    /// The time of the newest check that a reader should wait for, to see what follows from a change that
    /// it has seen. A check that no master has made within a few seconds is not waited for.
    pub async fn newest_check(self, until: Option<Timestamp>) -> Result<Option<Timestamp>> {
        let select = scalar!(
            "select max(at) from staleness_checks
             where not is_quiet and at > now() - interval '3s' and at <= coalesce($until, now())"
        );
        select.one(&self.pool()).await
    }

    /// The runs that people take for good or that still go on, and that nothing has replaced. The latest to
    /// have become stale come first.
    pub async fn list(
        self,
        namespaces: Option<&[String]>,
        limit: u32,
    ) -> Result<Vec<(RunSummary, Timestamp)>> {
        let select = sql!(
            "select (select to_json(summary) from (select {run_summary.sql}) summary), marked.since
             from stale_runs marked join runs r on r.id = marked.run_id join workflows w on w.id = r.workflow_id
             where marked.replaced_by is null and r.parent_run is null and r.state not in ('failed', 'cancelled')
                and w.state <> 'archived' and ($namespaces::text[] is null or w.namespace = any($namespaces))
             order by marked.since desc, r.id limit $limit"
        );
        let found: Vec<(Json<RunSummary>, Timestamp)> = select.all(&self.pool()).await?;
        Ok(found.into_iter().map(|(Json(run), since)| (run, since)).collect())
    }
}

async fn store_inputs(tx: &mut PgConnection, run: RunId, inputs: &[Input]) -> Result<()> {
    let row = |input: &Input| {
        let (mut row, (first, last)) = (json!(input), input.period.dates());
        // A waived wait can have had any window, also one that PostgreSQL has no dates for.
        let storable = |year| NaiveDate::from_yo_opt(year, 1).expect("the year is in range");
        let [first, last] =
            [first, last].map(|date| json!(date.clamp(storable(1), storable(9999))));
        (row["run_id"], row["first"], row["last"]) = (run.into(), first, last);
        row
    };
    sql!("delete from run_inputs where run_id = $run").execute(&mut *tx).await?;
    let insert = sql!(
        "insert into run_inputs (run_id, task, target_id, target_task, period, first, last, read_at, is_waived, cause)
         select run_id, task, target_id, target_task, period, first, last, read_at, is_waived, cause
         from jsonb_populate_recordset(null::run_inputs, $inputs)",
        inputs = Json(Vec::from_iter(inputs.iter().map(row)))
    );
    insert.execute(tx).await
}

/// Returns whether the runs that were built on this one have something to learn.
async fn mark(
    tx: &mut PgConnection,
    standing: &Standing,
    Staleness { reason, origin, tasks }: &Staleness,
    is_quiet: bool,
) -> Result<bool> {
    let run = standing.id;
    let succeeded = standing.replacements().find(|newer| newer.state == RunState::Succeeded);
    let upsert = sql!(
        "with old as (select * from stale_runs where run_id = $run)
         insert into stale_runs (run_id, reason, origin, tasks, replaced_by, has_alerted)
         values ($run, $pieces, $origin, $tasks, $replaced_by, $is_quiet)
         on conflict (run_id) do update set reason = $pieces, origin = $origin, tasks = $tasks, replaced_by = $replaced_by
         returning not exists (select from old where old.tasks = $tasks),
            not has_alerted and not exists (
                select from cascade_steps where run_id = $run and state in ('pending', 'restarting')
            )",
        pieces = Json(&reason.0),
        origin = origin.as_ref().map(Json),
        tasks = crate::texts(tasks),
        replaced_by = succeeded.map(|newer| newer.id)
    );
    let (is_news, is_untold): (bool, bool) = upsert.one(&mut *tx).await?;
    let matters = standing.parent.is_none()
        && standing.replacements().next().is_none()
        && !standing.is_archived
        && !matches!(
            standing.state,
            RunState::Cancelling | RunState::Cancelled | RunState::Restarting
        );
    if is_untold && matters {
        alerts::raise_for_runs(tx, &[run], alert::Event::Stale, reason.clone()).await?;
        sql!("update stale_runs set has_alerted = true where run_id = $run").execute(tx).await?;
    }
    Ok(is_news)
}
