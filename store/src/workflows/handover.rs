//! Taking a workflow over from another scheduler, so that each tick runs on exactly one side.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use remora_api_types::{EnableFrom, EnabledFrom, Planned, RanElsewhere, WorkflowState};
use remora_core::Timestamp;
use remora_core::backfill::{self, Rerun};
use remora_core::id::{BackfillId, WorkflowName};
use remora_core::run::{LogicalTime, Mark, Marked, NewRuns, Source, Tally, TaskRun, TaskState};
use remora_core::schedule::{Catchup, Due, MAX_LIVE_RUNS, Overlap, Schedule};
use remora_core::upstream::Window;
use sqlx::types::Json;

use super::{lock, lock_namespace};
use crate::audit::Subject;
use crate::subjects::WorkflowStore;
use crate::versions::VersionId;
use crate::{Error, Result, Version, runs, ticks, upstream};

/// One request records no more tasks than this, so that its transaction stays short.
const RECORDED_TASKS_LIMIT: usize = 100_000;

const REASON: &str = "it ran in another scheduler";

impl WorkflowStore<'_> {
    /// Enables a workflow as of a time. The ticks that have passed since get their runs in the same
    /// commit, whatever `catchup` and `overlap` say, since no other scheduler will run them.
    pub async fn enable_from(
        self,
        name: &WorkflowName,
        EnableFrom { from, dry_run }: EnableFrom,
        by: &str,
    ) -> Result<EnabledFrom> {
        let mut tx = self.pool().begin().await?;
        lock_namespace(&mut tx, &name.namespace).await?;
        let current = lock(&mut tx, &name.namespace, &name.name).await?;
        let Some(current) = current.filter(|it| it.state != WorkflowState::Archived) else {
            return Err(Error::Refused(format!("{name} is archived")));
        };
        let next_to_run = |cursor: Option<_>| current.schedule.as_ref()?.next_to_run(cursor?);
        if current.state == WorkflowState::Enabled {
            let next_tick = next_to_run(current.next_tick);
            return Ok(EnabledFrom { was_enabled: true, late_ticks: Vec::new(), next_tick });
        }
        let (mut late_ticks, mut cursor) = (Vec::new(), None);
        if let Some(schedule) = &current.schedule {
            let (catchup, overlap) = (Catchup::All, Overlap::Queue);
            let due = Due { cursor: from, now: current.now, missed_before: from, live_runs: 0 };
            let plan = Schedule { catchup, overlap, ..schedule.clone() }.plan(due);
            if plan.cursor.is_some_and(|it| it <= current.now && !schedule.is_undecided(it)) {
                return Err(Error::Refused(format!(
                    "more than {MAX_LIVE_RUNS} ticks of {name} have passed since then: \
                     enable it from a later time, and backfill the rest"
                )));
            }
            let taken = scalar!(
                "select scheduled_at from dated_runs
                 where workflow_id = $current.id and date >= $from::timestamptz::date - 1 and trigger in ('schedule', 'backfill')"
            );
            let taken = BTreeSet::<Timestamp>::from_iter(taken.all(&mut *tx).await?);
            late_ticks = Vec::from_iter(plan.runs.into_iter().filter(|it| !taken.contains(it)));
            cursor = plan.cursor;
            if !dry_run {
                let until = current.now.min(from - TimeDelta::nanoseconds(1));
                let before =
                    current.next_tick.and_then(|it| schedule.passed_while_disabled(it, until));
                for skipped in before.into_iter().chain(plan.skipped) {
                    ticks::record(&mut tx, current.id, skipped).await?;
                }
                let time =
                    |&at: &Timestamp| LogicalTime { scheduled_at: at, date: schedule.date_of(at) };
                let new = NewRuns::new(Source::Schedule { overlap }, late_ticks.iter().map(time));
                let version = VersionId { workflow_id: current.id, version: current.version };
                runs::insert(&mut tx, version, new).await?;
            }
        }
        if !dry_run {
            let update = sql!(
                "update workflows set state = 'enabled', was_disabled = true, next_tick = $cursor, scheduled_since = now()
                 where id = $current.id"
            );
            update.execute(&mut *tx).await?;
            let message = format!("enabled it from {}", remora_core::time_text(from));
            Subject::Workflow(current.id).audit(&mut tx, by, &message).await?;
            tx.commit().await?;
        }
        Ok(EnabledFrom { was_enabled: false, late_ticks, next_tick: next_to_run(cursor) })
    }

    /// Gives each past tick in the window that has no run one that has succeeded, with nothing run.
    /// They are a backfill's runs, so that neither the schedule nor `after` runs those dates again.
    pub async fn record_runs(
        self,
        version: &Version,
        window: Window,
        request: &RanElsewhere,
        by: &str,
    ) -> Result<Planned> {
        let (workflow, definition) = (version.id.workflow_id, &version.workflow);
        let slots = window.slots_of(definition).map_err(Error::Refused)?;
        let mut tx = self.pool().begin().await?;
        // As for a backfill, the lock keeps ticks from making the same runs meanwhile.
        let horizon = scalar!(
            "select least(now(), case when state = 'enabled' then next_tick end)
             from workflows where id = $workflow for no key update"
        );
        let horizon = horizon.one(&mut *tx).await?;
        let past = upstream::runs_on_dates(&mut tx, workflow, &slots, None).await?;
        let plan = backfill::plan(&slots, &past, Rerun::None, horizon);
        if plan.runs.len() * definition.tasks().len() > RECORDED_TASKS_LIMIT {
            return Err(Error::Refused(format!(
                "those runs of {} have more than {RECORDED_TASKS_LIMIT} tasks: record fewer dates at a time",
                version.name
            )));
        }
        let dates = plan.runs.first().zip(plan.runs.last()).map(|(a, b)| (a.date, b.date));
        let Some((first, last)) = dates.filter(|_| !request.dry_run) else {
            return Ok(Planned { id: None, plan, cascade: None });
        };
        let insert = scalar!(
            "insert into backfills (workflow_id, first, last, max_active, plan, created_by)
             values ($workflow, $first, $last, 1, $plan, $by) returning id",
            plan = Json(&plan)
        );
        let id: BackfillId = insert.one(&mut *tx).await?;
        let times =
            plan.runs.iter().map(|it| LogicalTime { scheduled_at: it.scheduled_at, date: it.date });
        let source = Source::Backfill { id, by, params: definition.params.clone(), only: None };
        let made = runs::insert(&mut tx, version.id, NewRuns::new(source, times)).await?;

        let mark = Mark {
            state: Marked::Succeeded,
            by: by.to_owned(),
            reason: REASON.to_owned(),
            outputs: Default::default(),
        };
        let tasks = Vec::from_iter(definition.tasks().map(|(name, _)| TaskRun {
            state: TaskState::Succeeded,
            mark: Some(mark.clone()),
            reason: Some(mark.to_string()),
            ..TaskRun::pending(name)
        }));
        let end = sql!(
            "{end_recorded_runs.sql}",
            tally = Json(Tally { ended_tasks: tasks.len() as u32, ..Tally::default() }),
            tasks = Json(&tasks),
            reason = REASON,
            start_followers = request.start_followers
        );
        end.execute(&mut *tx).await?;
        let count = remora_core::count(made.len(), "run");
        let message = format!("recorded {count} of another scheduler, from {first} to {last}");
        Subject::Workflow(workflow).audit(&mut tx, by, &message).await?;
        tx.commit().await?;
        Ok(Planned { id: Some(id), plan, cascade: None })
    }
}
