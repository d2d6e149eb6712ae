//! `wait_for` and `after`. Both follow from the runs' rows, so a crash loses neither.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::admission::deadlock::WaitGraph;
use remora_core::calendar::Calendar;
use remora_core::id::{RunId, WorkflowName};
use remora_core::run::{ControlEvent, Event, LogicalTime, NewRuns, RunState, Source};
use remora_core::schedule::{Schedule, SkipReason, Skipped, start_of_day};
use remora_core::text;
use remora_core::text::Text;
use remora_core::upstream::{self, PastRun, Slot, Window};
use serde::Deserialize;
use sqlx::types::Json;
use sqlx::{Connection, PgConnection};

use crate::subjects::UpstreamStore;
use crate::versions::VersionId;
use crate::{Result, Version};

const SUCCESSES_AT_ONCE: i64 = 200;

#[derive(Deserialize)]
struct Wait {
    run: RunId,
    workflow_id: i64,
    has_parent: bool,
    task: String,
    attempt: u32,
    #[serde(flatten)]
    target: Target,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Target {
    target_id: i64,
    target_task: Option<String>,
    window: Window,
}

/// How far the runs of a [`Target`] have got.
enum Progress {
    Met,
    Unmeetable(String),
    Lacking { shortfall: Text, awaited: Vec<AwaitedRun> },
}

/// A live run that must succeed before a wait can end.
#[derive(Deserialize)]
struct AwaitedRun {
    id: RunId,
    workflow_id: i64,
    state: RunState,
}

/// The live run of a sub-workflow.
#[derive(Deserialize)]
struct ChildRun {
    #[serde(flatten)]
    run: AwaitedRun,
    parent: RunId,
    parent_workflow_id: i64,
    parent_is_queued: bool,
    is_at_work: bool,
}

impl UpstreamStore<'_> {
    /// An event for each `wait_for` that is over, and for each run that keeps its own from ending.
    pub async fn wait_events(self) -> Result<Vec<(RunId, Event)>> {
        let (waits, progress) = self.waits(None).await?;
        let (mut events, mut graph) = (Vec::new(), WaitGraph::default());
        for Wait { run, task, attempt, target, .. } in &waits {
            let event = match &progress[target] {
                Progress::Met => ControlEvent::UpstreamSucceeded,
                Progress::Unmeetable(reason) => ControlEvent::UpstreamImpossible(reason.clone()),
                Progress::Lacking { awaited, .. } => {
                    graph.awaited.entry(*run).or_default().extend(awaited.iter().map(|it| it.id));
                    continue;
                }
            };
            events.push((*run, Event::Control { task: task.clone(), attempt: *attempt, event }));
        }
        let waiting_children = waits.iter().filter(|wait| wait.has_parent).map(|wait| wait.run);
        let runs: BTreeSet<_> =
            waiting_children.chain(graph.awaited.values().flatten().copied()).collect();
        let mut children = Vec::<ChildRun>::new();
        if !runs.is_empty() {
            let select = rows!("{related_sub_workflows.sql}", runs = Vec::from_iter(runs));
            children = select.all(&self.pool()).await?;
        }
        for child in &children {
            graph.add_sub_workflow(child.parent, child.run.id);
            graph.at_work.extend(child.is_at_work.then_some(child.run.id));
            graph.yielded.extend(child.parent_is_queued.then_some(child.parent));
        }
        events.retain(|(run, _)| !graph.is_held_back(*run));
        graph.at_work.extend(events.iter().map(|(run, _)| *run));

        // Only a run of its own workflow can keep a run queued.
        let waiting_workflows: BTreeSet<_> = (waits.iter().map(|wait| wait.workflow_id))
            .chain(children.iter().map(|child| child.parent_workflow_id))
            .collect();
        let is_suspect = |run: &&AwaitedRun| {
            run.state == RunState::Queued && waiting_workflows.contains(&run.workflow_id)
        };
        let mut queued = BTreeSet::new();
        for progress in progress.values() {
            if let Progress::Lacking { awaited, .. } = progress {
                queued.extend(awaited.iter().filter(is_suspect).map(|run| run.id).max());
            }
        }
        let newest_children: BTreeMap<_, _> = (children.iter().filter(|it| is_suspect(&&it.run)))
            .map(|child| (child.parent, child.run.id))
            .collect();
        queued.extend(newest_children.into_values());
        for run in queued {
            let obstacle = self.store.runs().obstacle(run).await?;
            graph.kept_out_by.extend(obstacle.map(|obstacle| (run, obstacle.runs().to_vec())));
        }
        events.extend(graph.yields().into_iter().map(|(run, to)| (run, Event::Yield { to })));
        Ok(events)
    }

    /// What each of a run's waiting tasks still lacks.
    pub async fn shortfalls(self, run: RunId) -> Result<BTreeMap<String, Text>> {
        let (waits, progress) = self.waits(Some(run)).await?;
        let shortfall = |wait: Wait| match &progress[&wait.target] {
            Progress::Met => None,
            Progress::Unmeetable(reason) => Some((wait.task, reason.as_str().into())),
            Progress::Lacking { shortfall, .. } => Some((wait.task, shortfall.clone())),
        };
        Ok(waits.into_iter().filter_map(shortfall).collect())
    }

    async fn waits(self, run: Option<RunId>) -> Result<(Vec<Wait>, BTreeMap<Target, Progress>)> {
        let mut db = self.pool().acquire().await?;
        let waits: Vec<Wait> = rows!("{waits.sql}", run).all(&mut *db).await?;
        let mut known = BTreeMap::new();
        for Wait { target, .. } in &waits {
            if !known.contains_key(target) {
                let progress = match progress(&mut db, target).await? {
                    Progress::Met => progress_of_rebuilds(&mut db, target).await?,
                    other => other,
                };
                known.insert(target.clone(), progress);
            }
        }
        Ok((waits, known))
    }

    /// Makes the runs that recent successes start. Returns whether it has looked at any.
    pub async fn follow_successes(self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Follower {
            #[serde(flatten)]
            version: VersionId,
            targets: Vec<i64>,
            is_disabled: bool,
        }

        if !self.store.phase().allows_new_work() {
            return Ok(false);
        }
        let mut db = self.pool().acquire().await?;
        let select = sql!(
            "select id, workflow_id, date, is_backfilling from successes order by id limit $SUCCESSES_AT_ONCE"
        );
        let successes: Vec<(i64, i64, NaiveDate, bool)> = select.all(&mut *db).await?;
        for &(id, workflow, date, is_backfilling) in &successes {
            let select = rows!(
                "select l.workflow_id, l.version, w.state = 'disabled' as is_disabled, array(
                    select target_id from links
                    where workflow_id = l.workflow_id and version = l.version and kind = 'after'
                 ) as targets
                 from links l join workflows w on w.id = l.workflow_id and w.version = l.version
                 where l.target_id = $workflow and l.kind = 'after' and w.state <> 'archived'"
            );
            let followers: Vec<Follower> = select.all(&mut *db).await?;
            for Follower { version, targets, is_disabled } in followers {
                if !have_all_succeeded(&mut db, &targets, date).await? {
                    continue;
                }
                let version = self.store.version_cache.get(&mut db, version).await?;
                match is_disabled {
                    true => record_disabled(&mut db, &version, date).await?,
                    false => start_after(&mut db, &version, date, is_backfilling).await?,
                }
            }
            // Last, since all of the above may be repeated.
            sql!("delete from successes where id = $id").execute(&mut *db).await?;
        }
        Ok(!successes.is_empty())
    }
}

async fn have_all_succeeded(
    db: &mut PgConnection,
    targets: &[i64],
    date: NaiveDate,
) -> Result<bool> {
    for &target_id in targets {
        let target = Target { target_id, target_task: None, window: Window::Days(date, date) };
        if !matches!(progress(db, &target).await?, Progress::Met) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Records a date for which `after` would have started a workflow that is disabled.
async fn record_disabled(db: &mut PgConnection, version: &Version, date: NaiveDate) -> Result<()> {
    let at = start_of_day(date, version.workflow.timezone());
    let skipped = Skipped { first: at, last: at, count: 1, reason: SkipReason::Disabled };
    crate::ticks::record(db, version.id.workflow_id, skipped).await
}

async fn start_after(
    db: &mut PgConnection,
    Version { id, workflow, .. }: &Version,
    date: NaiveDate,
    is_backfilling: bool,
) -> Result<()> {
    let mut tx = db.begin().await?;
    // A backfill of this workflow holds the same lock.
    let lock = sql!("select from workflows where id = $id.workflow_id for no key update");
    lock.execute(&mut *tx).await?;
    if let Some(reason) = workflow.reason_to_skip(date) {
        crate::calendars::record_skipped_date(&mut tx, id.workflow_id, workflow, date, reason)
            .await?;
        return Ok(tx.commit().await?);
    }
    let time = LogicalTime { scheduled_at: start_of_day(date, workflow.timezone()), date };
    crate::runs::insert(&mut tx, *id, NewRuns::new(Source::After { is_backfilling }, [time]))
        .await?;
    Ok(tx.commit().await?)
}

/// A workflow that others wait for.
#[derive(Deserialize)]
pub(crate) struct Awaited {
    #[serde(flatten)]
    pub workflow: WorkflowName,
    schedule: Option<Schedule>,
    run_days: Option<Calendar>,
    next_tick: Option<Timestamp>,
    has_after: bool,
}

impl Awaited {
    /// Also returns the slots that the window stands for, and their runs. The inner error is for a window
    /// that is too large.
    pub async fn read(
        db: &mut PgConnection,
        workflow_id: i64,
        window: Window,
        task: Option<&str>,
    ) -> Result<(Self, std::result::Result<(Vec<Slot>, Vec<PastRun>), String>)> {
        let select = rows!(
            "select w.namespace, w.name, v.schedule, v.run_days, w.next_tick, exists (
                select from links where workflow_id = w.id and version = w.version and kind = 'after'
             ) as has_after
             from workflows w join versions v on v.workflow_id = w.id and v.version = w.version
             where w.id = $workflow_id"
        );
        let awaited: Self = select.one(&mut *db).await?;
        let (first, last) = window.dates();
        let schedules = rows!("{past_schedules.sql}").all(&mut *db).await?;
        let slots = match window.awaited_slots(awaited.schedule.as_ref(), &schedules) {
            Ok(slots) => slots,
            Err(reason) => return Ok((awaited, Err(reason))),
        };
        let runs = runs_on_dates(db, workflow_id, &slots, task).await?;
        let slots = match &awaited.run_days {
            Some(calendar) => calendar.awaited_slots(slots, &runs),
            None => slots,
        };
        Ok((awaited, Ok((slots, runs))))
    }
}

/// Holds a wait whose runs have succeeded while a cascade has yet to rebuild one of them. A wait for one
/// task is not held, since the rebuild may itself be waiting for the run that waits.
async fn progress_of_rebuilds(db: &mut PgConnection, target: &Target) -> Result<Progress> {
    #[derive(Deserialize)]
    struct Rebuild {
        run: RunId,
        cascade: i64,
        awaited: Vec<AwaitedRun>,
    }

    let &Target { target_id: workflow_id, target_task: None, window } = target else {
        return Ok(Progress::Met);
    };
    let (first, last) = window.dates();
    let (from, to) = match window {
        Window::Times(from, to) => (Some(from), Some(to)),
        Window::Days(..) => (None, None),
    };
    let rebuild: Option<Rebuild> = rows!("{rebuilds_in_window.sql}").first(db).await?;
    Ok(rebuild.map_or(Progress::Met, |Rebuild { run, cascade, awaited }| {
        let shortfall =
            text!(text::run(run), format!(" is stale, and cascade {cascade} will rebuild it"));
        Progress::Lacking { shortfall, awaited }
    }))
}

async fn progress(db: &mut PgConnection, target: &Target) -> Result<Progress> {
    let &Target { target_id: workflow_id, ref target_task, window } = target;
    let (Awaited { schedule, run_days, next_tick, has_after, .. }, found) =
        Awaited::read(db, workflow_id, window, target_task.as_deref()).await?;
    let (slots, runs) = match found {
        Ok(found) => found,
        Err(reason) => return Ok(Progress::Unmeetable(format!("in `wait_for`: {reason}"))),
    };
    let (first, last) = window.dates();
    let Some(mut shortfall) = upstream::shortfall(&slots, &runs) else { return Ok(Progress::Met) };
    if let Some(advice) = schedule.and_then(|it| upstream::advice(&slots, &runs, &it, next_tick)) {
        shortfall = text!(shortfall, "; ", advice);
    }
    if let Some(advice) = run_days.and_then(|calendar| calendar.advice(&slots, &runs)) {
        shortfall = text!(shortfall, "; ", advice);
    }
    let newest = upstream::fill(&slots, &runs).into_iter().filter_map(|(_, run)| run);
    let mut awaited: Vec<_> = (newest.filter(|run| !run.state.has_ended()))
        .map(|&PastRun { id, state, .. }| AwaitedRun { id, workflow_id, state })
        .collect();
    if has_after {
        let before = rows!("{live_upstream_runs.sql}");
        awaited.extend(before.all(db).await?);
    }
    Ok(Progress::Lacking { shortfall, awaited })
}

/// The runs that could fill these slots.
pub(crate) async fn runs_on_dates(
    db: &mut PgConnection,
    workflow: i64,
    slots: &[Slot],
    task: Option<&str>,
) -> Result<Vec<PastRun>> {
    let dates = || slots.iter().map(|slot| slot.date);
    let (first, last) = (dates().min(), dates().max());
    let mut runs: Vec<PastRun> = rows!("{runs_on_dates.sql}").all(&mut *db).await?;
    // A run that is at no slot may have been made under older time zone rules.
    let ticks: BTreeSet<_> = slots.iter().map(|slot| slot.at).collect();
    let others = runs.iter_mut().filter(|it| !ticks.contains(&it.scheduled_at));
    let mut others: BTreeMap<_, _> = others.map(|it| (it.id, it)).collect();
    let ids = Vec::from_iter(others.keys().copied());
    if ids.is_empty() || slots.iter().all(|slot| slot.is_whole_day) {
        return Ok(runs);
    }
    let select = sql!(
        "select v.schedule, array_agg(r.id) from runs r join versions v using (workflow_id, version)
         where r.id = any($ids) and r.trigger in ('schedule', 'backfill') and v.schedule is not null
         group by v.schedule"
    );
    let by_schedule: Vec<(Json<Schedule>, Vec<RunId>)> = select.all(db).await?;
    for (Json(schedule), ids) in by_schedule {
        let schedule = Schedule { start: None, end: None, ..schedule };
        for run in ids.iter().filter_map(|id| others.remove(id)) {
            run.scheduled_at = schedule.realigned_tick(run.scheduled_at);
        }
    }
    Ok(runs)
}
