//! One transaction: [`remora_core::batch`] on PostgreSQL, with logs, hints and the commit.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use remora_core::Timestamp;
use remora_core::attempt::Attempt;
use remora_core::batch::{Applied, Dispatch, FetchLimits, Placed, RunStorage, Size, apply_events};
use remora_core::id::{AttemptId, RunId, WorkerId};
use remora_core::log::Chunk;
use remora_core::run::{Changes, Event, TaskState};
use remora_store::{Batch, Fetch, Hint, Result, Version, Writer};
use tokio::time::Instant;

use crate::Master;
use crate::committer::{Origin, Submission};
use crate::delivery::ChangedAttempt;
use crate::pace::LONG_QUEUED;

pub struct Committed {
    /// For each submission, in their order.
    pub is_applied: Vec<bool>,
    /// The runs whose events are too costly for any batch.
    pub large: BTreeSet<RunId>,
    pub changes: Vec<(RunId, Changes)>,
    /// The attempts that have changed.
    pub attempts: BTreeMap<AttemptId, ChangedAttempt>,
    /// Those that it has begun, and whose tasks had long been queued.
    pub from_backlog: Vec<AttemptId>,
    pub versions: BTreeMap<RunId, Arc<Version>>,
    pub limited: BTreeSet<RunId>,
    pub began: Timestamp,
    pub now: Timestamp,
}

/// The failure that is recorded before a large run's commit, and stays if that commit never ends.
const UNFINISHED: &str =
    "a master stopped or stalled in the middle of one, and may have run out of memory";

/// Who makes a commit.
#[derive(Clone, Copy)]
pub enum Lane<'a> {
    /// The committer, which all runs wait for. It leaves these large ones alone.
    Shared { except: &'a [RunId] },
    /// A task beside it, for one large run.
    Large(RunId),
}

pub async fn transact(
    master: &Master,
    writer: &mut Writer,
    submissions: &[Submission],
    lane: Lane<'_>,
    dispatch: Option<&mut Dispatch>,
) -> Result<Committed> {
    let started = Instant::now();
    let (size, except) = match lane {
        Lane::Shared { except } => (Size::Bounded, except),
        Lane::Large(_) => (Size::Unbounded, &[][..]),
    };
    let is_allowed = |it: &Submission| master.may_apply(&it.event) && !except.contains(&it.run);
    let mut is_applied = Vec::from_iter(submissions.iter().map(is_allowed));
    let events = Vec::from_iter(chosen(submissions, &is_applied).map(|it| (it.run, &it.event)));
    let links = master.links.by_stream();
    let fetch = dispatch.as_ref().filter(|_| !links.is_empty()).map(|dispatch| Fetch {
        streams: links.keys().copied().collect(),
        limits: FetchLimits::first(0),
        except: dispatch.except.clone(),
    });
    let mut batch = writer.batch_for(&events, fetch).await?;
    if let Lane::Large(run) = lane {
        batch.lock(&[run].into()).await?;
        // Counted in advance, since a commit that kills its master cannot be counted afterwards.
        if batch.run(run).is_some() {
            master.store.commit_failures().count(run, UNFINISHED).await?;
        }
    }
    // The database may have changed while the batch waited for its connection.
    zip(&mut is_applied, submissions).for_each(|(flag, it)| *flag &= master.may_apply(&it.event));
    let events = chosen(submissions, &is_applied).map(|it| (it.run, &it.event)).collect();
    let Applied { runs, large, mut changes } =
        apply_events(&mut batch, events, size, clock).await?;
    zip(&mut is_applied, submissions).for_each(|(flag, it)| *flag &= runs.contains(&it.run));
    let logs: Vec<_> = chosen(submissions, &is_applied).filter_map(log_of).collect();
    batch.append_logs(&logs);

    let (mut queued_since, mut own_workers) = (Vec::new(), &BTreeSet::new());
    let mut from_backlog = Vec::new();
    if let Some(dispatch) = dispatch {
        let workers = links.iter().map(|(&stream, it)| (stream, (&it.holder, &it.offer))).collect();
        let placed = dispatch.place(&mut batch, &workers).await?;
        queued_since.extend(placed.iter().filter_map(|it| it.queued_since));
        from_backlog.extend(placed.iter().filter_map(|it| if_long_queued(it, batch.now())));
        changes.extend(dispatch.assign(&mut batch, placed, clock).await?);
        own_workers = &dispatch.workers;
    }

    let mut attempts = changed_attempts(&batch, &changes, &logs);
    let hints = hints(&batch, &changes, own_workers);
    let (versions, limited) = (batch.versions(), batch.limited());
    let (began, now) = (batch.began(), batch.now());
    let unread = attempts.iter().filter(|(_, it)| matches!(it, ChangedAttempt::Unread));
    let unread = Vec::from_iter(unread.map(|(&id, _)| id));
    for snapshot in batch.commit(hints, &unread).await? {
        let id = AttemptId { run: snapshot.run.id, key: snapshot.attempt.key };
        attempts.insert(id, ChangedAttempt::Snapshot(Box::new(snapshot)));
    }
    if !changes.is_empty() {
        master.metrics.commit_time.observe(started.elapsed().as_secs_f64());
    }
    for since in queued_since {
        master.metrics.dispatch_delay.observe((now - since).as_seconds_f64());
    }
    Ok(Committed {
        is_applied,
        large,
        changes,
        attempts,
        from_backlog,
        versions,
        limited,
        began,
        now,
    })
}

fn if_long_queued(placed: &Placed, now: Timestamp) -> Option<AttemptId> {
    let Event::Assign { placement, .. } = &placed.event else { return None };
    let id = AttemptId { run: placed.run, key: placement.key };
    (placed.queued_since? + LONG_QUEUED <= now).then_some(id)
}

fn clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

fn chosen<'a>(all: &'a [Submission], flags: &[bool]) -> impl Iterator<Item = &'a Submission> {
    zip(all, flags).filter_map(|(submission, &is_chosen)| is_chosen.then_some(submission))
}

fn log_of(submission: &Submission) -> Option<&(AttemptId, Chunk)> {
    if let Origin::Report(log) = &submission.origin { log.as_ref() } else { None }
}

pub fn attempts_in(changes: &[(RunId, Changes)]) -> impl Iterator<Item = (AttemptId, &Attempt)> {
    changes.iter().flat_map(|&(run, ref changes)| {
        changes.attempts.iter().map(move |attempt| (AttemptId { run, key: attempt.key }, attempt))
    })
}

fn changed_attempts(
    batch: &Batch,
    changes: &[(RunId, Changes)],
    logs: &[&(AttemptId, Chunk)],
) -> BTreeMap<AttemptId, ChangedAttempt> {
    let from_start = logs.iter().filter(|(_, chunk)| chunk.offset == 0);
    let stored: BTreeMap<_, _> = from_start.map(|(id, chunk)| (id, chunk.data.len())).collect();
    let describe = |id, attempt: &Attempt| {
        let stored = stored.get(&id).copied().unwrap_or(0) as u64;
        let is_log_stored = attempt.log_size == Some(stored);
        if !attempt.is_open() && attempt.concerns_only_its_host() && is_log_stored {
            return ChangedAttempt::Done;
        }
        batch.snapshot(id).map(Box::new).map_or(ChangedAttempt::Unread, ChangedAttempt::Snapshot)
    };
    attempts_in(changes).map(|(id, attempt)| (id, describe(id, attempt))).collect()
}

/// Wake-up calls for the other masters, whose workers may have new orders or new work.
fn hints(batch: &Batch, changes: &[(RunId, Changes)], own: &BTreeSet<WorkerId>) -> Vec<Hint> {
    let tasks = changes.iter().flat_map(|(run, changes)| {
        changes.tasks.iter().map(move |task| ((*run, &task.name), task.state))
    });
    let latest: BTreeMap<_, _> = tasks.collect();
    // The task that a pool's slot goes to may need a worker of another master.
    let has_work = latest.into_iter().any(|((run, task), state)| {
        state == TaskState::Queued || (!state.has_attempt() && batch.is_pooled(run, task))
    });
    let is_elsewhere =
        |attempt: &Attempt| !own.contains(&attempt.host) || !attempt.concerns_only_its_host();
    let orders = attempts_in(changes).filter(|(_, attempt)| is_elsewhere(attempt));
    orders.map(|(id, _)| Hint::Orders(id)).chain(has_work.then_some(Hint::Work)).collect()
}
