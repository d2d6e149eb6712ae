//! Turning ticks into runs. A tick's run or record commits with the cursor that passes it, under
//! the workflow's row lock, and a unique index stands behind that.

use std::collections::BTreeSet;
use std::time::Duration;

use remora_core::Timestamp;
use remora_core::alert::{self, Subscription};
use remora_core::run::{LogicalTime, NewRuns, Source};
use remora_core::schedule::{Due, Schedule, Skipped};
use serde::Deserialize;
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::runs::RunsToInsert;
use crate::subjects::TickStore;
use crate::versions::VersionId;
use crate::workers::SHORTEST_OUTAGE;
use crate::{Result, alerts};

#[derive(Default)]
pub struct FiredTicks {
    /// Some cursor moved, so more may be due at once.
    pub moved: bool,
    /// How long after its tick each run was made.
    pub lateness: Vec<Duration>,
    pub next_tick_in: Option<Duration>,
}

impl TickStore<'_> {
    /// Handles the due ticks of at most `limit` workflows.
    pub async fn fire_due(self, limit: u16) -> Result<FiredTicks> {
        let select = sql!(
            "select exists (select from workflows where next_tick <= now() and state = 'enabled'),
                ceil(1000 * extract(epoch from min(next_tick) - now()))::bigint
             from workflows where next_tick > now() and state = 'enabled'"
        );
        let (is_due, next_tick_in_ms): (bool, Option<i64>) = select.one(&self.pool()).await?;
        let next_tick_in = next_tick_in_ms.map(|ms| Duration::from_millis(ms.cast_unsigned()));
        // A tick's run may be lost, and about to be made again from a receipt.
        if !is_due || !self.store.phase().allows_new_work() {
            return Ok(FiredTicks { next_tick_in, ..FiredTicks::default() });
        }

        let mut tx = self.pool().begin().await?;
        let select = scalar!(
            "select id from workflows where next_tick <= now() and state = 'enabled'
             order by next_tick desc limit $limit for no key update skip locked"
        );
        let due: Vec<i64> = select.all(&mut *tx).await?;
        let fired = fire(&mut tx, &due).await?;
        tx.commit().await?;
        Ok(FiredTicks { moved: fired.is_some(), lateness: fired.unwrap_or_default(), next_tick_in })
    }
}

/// Handles the due ticks of workflows that the transaction has locked. If any cursor moved,
/// returns the lateness of the runs that were made.
pub(crate) async fn fire(
    tx: &mut PgConnection,
    workflows: &[i64],
) -> Result<Option<Vec<Duration>>> {
    #[derive(Deserialize)]
    struct Row {
        id: i64,
        version: i32,
        schedule: Schedule,
        alerts: Option<Vec<Subscription>>,
        cursor: Timestamp,
        now: Timestamp,
        undecided_tick: Option<Timestamp>,
        missed_before: Timestamp,
        live_runs: u32,
    }

    let due: Vec<Row> = rows!("{due_ticks.sql}").all(&mut *tx).await?;
    let (mut cursors, mut runs, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    let (mut raised, mut lateness) = (Vec::new(), Vec::new());
    for row in due {
        let Row { id, version, schedule, alerts, cursor, now, missed_before, live_runs, .. } = row;
        let due = Due { cursor: schedule.realigned(cursor, now), now, missed_before, live_runs };
        let plan = schedule.plan(due);
        if plan.cursor != Some(cursor) {
            cursors.push(json!({"id": id, "next_tick": plan.cursor}));
        }
        if let Some(tick) = plan.cursor.filter(|&it| it <= now && row.undecided_tick != Some(it))
            && let Some(doubt) = schedule.doubt_about(schedule.date_of(tick))
        {
            crate::calendars::report_undecided(tx, id, alerts.as_deref(), tick, doubt).await?;
        }
        lateness.extend(plan.runs.iter().map(|tick| (now - tick).to_std().unwrap_or_default()));
        let time =
            |&scheduled_at| LogicalTime { scheduled_at, date: schedule.date_of(scheduled_at) };
        let source = Source::Schedule { overlap: schedule.overlap };
        let new = NewRuns::new(source, plan.runs.iter().map(time));
        runs.push(RunsToInsert { version: VersionId { workflow_id: id, version }, new });
        for message in plan.skipped.iter().filter_map(Skipped::alert) {
            let alerts = alert::raise(alerts.as_deref(), alert::Event::TickSkipped, message);
            raised.extend(alerts.iter().map(|alert| alerts::row(id, None, alert)));
        }
        skipped.extend(plan.skipped.iter().map(|ticks| {
            json!({"workflow_id": id, "first": ticks.first, "last": ticks.last, "count": ticks.count, "reason": ticks.reason})
        }));
    }
    if cursors.is_empty() {
        return Ok(None);
    }
    let statement = sql!(
        "with wanted as (select jsonb_array_elements($runs)), made as ({insert_runs.sql}), {fire_ticks.sql}",
        cursors = Json(cursors),
        runs = Json(runs),
        skipped = Json(skipped)
    );
    statement.execute(&mut *tx).await?;
    alerts::raise(tx, raised).await?;
    Ok(Some(lateness))
}

/// What an apply can promise of a schedule.
pub(crate) struct NextTicks {
    /// The first tick that will get a run.
    pub next_tick: Option<Timestamp>,
    /// The schedule reaches back to ticks up to this one, which retention keeps from running.
    pub forgotten_until: Option<Timestamp>,
}

/// For a workflow that the transaction has locked. It leaves out the ticks that [`fire`] will.
pub(crate) async fn next_ticks(
    tx: &mut PgConnection,
    namespace: &str,
    name: &str,
    schedule: &Schedule,
    cursor: Timestamp,
) -> Result<NextTicks> {
    #[derive(Deserialize)]
    struct Row {
        now: Timestamp,
        forgotten_until: Option<Timestamp>,
        taken: BTreeSet<Timestamp>,
    }

    let select = rows!(
        "select now(), (select until from expired_ticks where workflow_id = w.id) as forgotten_until, array(
            select scheduled_at from runs
            where workflow_id = w.id and date >= $cursor::timestamptz::date - 1 and scheduled_at >= $cursor and (
                trigger = 'schedule' or trigger = 'backfill' and (started_at is not null or ended_at is null)
            )
         ) as taken
         from workflows w where namespace = $namespace and name = $name"
    );
    let Row { now, forgotten_until, taken } = select.one(tx).await?;
    let first = schedule.ticks_to_run(cursor, now).next();
    let forgotten_until = forgotten_until.filter(|&until| first.is_some_and(|it| it <= until));
    let cursor = forgotten_until.map_or(Some(cursor), |until| schedule.next_after(until));
    let next_tick =
        cursor.and_then(|it| schedule.ticks_to_run(it, now).find(|tick| !taken.contains(tick)));
    Ok(NextTicks { next_tick, forgotten_until })
}

/// Records ticks that a change to their workflow leaves without a run.
pub(crate) async fn record(tx: &mut PgConnection, workflow: i64, skipped: Skipped) -> Result<()> {
    let upsert = sql!(
        "insert into skipped_ticks (workflow_id, first, last, count, reason)
         values ($workflow, $skipped.first, $skipped.last, $count, $reason)
         on conflict (workflow_id, first) do update set last = $skipped.last, count = $count, reason = $reason
         where skipped_ticks.last < $skipped.last",
        count = skipped.count.cast_signed(),
        reason = remora_core::word(&skipped.reason)
    );
    upsert.execute(tx).await
}
