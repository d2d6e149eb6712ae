//! The statements that write runs, tasks and attempts.
//!
//! Tasks and attempts go as an array for each column. PostgreSQL then parses only their `facts`, where a
//! JSON list of whole rows would cost it a quarter more.

use std::collections::BTreeSet;

use remora_core::Timestamp;
use remora_core::attempt::{Attempt, Process};
use remora_core::batch::Queue;
use remora_core::history::Entry;
use remora_core::id::RunId;
use remora_core::run::{Awaited, TaskRun, TaskState};
use remora_core::text::Piece;
use remora_core::word;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use sqlx::types::Json;

use crate::Result;
use crate::locked_run::LockedRun;
use crate::pipeline::Step;

/// A part of a run, such as a task.
pub(crate) type Of<'a, T> = (&'a LockedRun, &'a T);

type Facts = Json<Box<RawValue>>;

/// Two statements, so that an edge does not pay for what only a change of a run's state needs.
pub(crate) fn heads(changed: &[&LockedRun], revision: i64) -> Step {
    let heads = Json(Vec::from_iter(changed.iter().map(|locked| locked.run.head())));
    let runs = Vec::from_iter(heads.iter().map(|head| head.id));
    if !changed.iter().any(|locked| locked.concerns_other_runs()) {
        return step!("{update_runs.sql}");
    }
    step!(
        "with heads as (
            {update_runs.sql}
            returning runs.id, runs.version, runs.workflow_id, runs.date, runs.state, runs.trigger, runs.is_extra, runs.is_backfilling
         ), {tell_other_runs.sql}",
        reworked = Vec::from_iter(changed.iter().filter(|it| it.is_reworked()).map(|it| it.id()))
    )
}

pub(crate) fn tasks(tasks: &[Of<TaskRun>]) -> Result<Step> {
    let pool = |locked: &LockedRun, task: &TaskRun| {
        locked.pool_of(&task.name).filter(|_| task.state.has_attempt())
    };
    Ok(step!(
        "{write_tasks.sql}",
        runs = column(tasks, |locked, _| locked.id()),
        names = column(tasks, |_, task| task.name.as_str()),
        facts = facts(tasks)?,
        states = column(tasks, |_, task| word(&task.state)),
        since = sparse_column(tasks, |locked, task| {
            let is_waiting = matches!(task.state, TaskState::Queued | TaskState::Waiting);
            task.since.filter(|_| is_waiting || pool(locked, task).is_some())
        }),
        wake_at = sparse_column(tasks, |_, task| task.next_wake()),
        routes = sparse_column(tasks, |locked, task| {
            locked.run.is_dispatchable(task).then(|| route_of(&locked.queue_of(&task.name)))
        }),
        ranks = column(tasks, |locked, task| locked.rank(task)),
        pools = sparse_column(tasks, pool),
        awaits = sparse_column(tasks, |_, task| {
            match task.awaits.as_ref().filter(|_| task.state == TaskState::Waiting) {
                _ if task.is_postponed => Some("budget"),
                _ if task.state == TaskState::Waiting && task.not_yet.is_some() => Some("sensor"),
                awaited => awaited.and_then(Awaited::stored_kind),
            }
        })
    ))
}

/// Two statements, so that tasks without connections do not pay for them. Attempts that have started
/// since `began` are new.
pub(crate) fn attempts(attempts: &[Of<Attempt>], began: Timestamp) -> Result<Step> {
    #[derive(Serialize)]
    struct Uses<'a> {
        namespace: &'a str,
        /// The connection that the task's plugin gets.
        own: Option<&'a str>,
        all: BTreeSet<&'a str>,
    }

    let rows = AttemptColumns::of(attempts)?;
    let uses = sparse_column(attempts, |locked, attempt| {
        let all = locked.definition(&attempt.task).connection_names();
        let own = locked.version.connection_of(&attempt.task).map(|(_, name)| name);
        let namespace = &locked.version.name.namespace;
        (!all.is_empty()).then_some(Json(Uses { namespace, own, all }))
    });
    if uses.is_empty() {
        return Ok(step!(
            "insert into attempts (
                run_id, key, facts, task, number, open, host, process, holder, watcher, can_be_handed_over, route, wake_at, pool
             ) select {attempt_columns.sql} {update_stored_attempts.sql}"
        ));
    }
    let begun = attempts.iter().filter(|(_, attempt)| attempt.started_at >= began);
    let begun = begun.flat_map(|(locked, attempt)| {
        let names = locked.definition(&attempt.task).connection_names();
        names.into_iter().map(|name| (locked.id(), name))
    });
    Ok(step!(
        "with recorded as ({record_late_variables.sql}), new as (select {attempt_columns.sql}, unnest($uses::jsonb[]) as uses)
         {bind_connections.sql} {update_stored_attempts.sql}",
        begun = Json(BTreeSet::from_iter(begun))
    ))
}

struct AttemptColumns<'a> {
    runs: Vec<RunId>,
    keys: Vec<String>,
    facts: Vec<Facts>,
    tasks: Vec<&'a str>,
    numbers: Vec<i64>,
    open: Vec<bool>,
    hosts: Vec<String>,
    processes: Vec<&'static str>,
    holders: Vec<Option<String>>,
    watchers: Vec<Option<String>>,
    can_be_handed_over: Vec<bool>,
    routes: Vec<Option<String>>,
    wake_at: Vec<Option<Timestamp>>,
    pools: Vec<Option<String>>,
}

impl<'a> AttemptColumns<'a> {
    fn of(attempts: &[Of<'a, Attempt>]) -> Result<Self> {
        Ok(Self {
            runs: column(attempts, |locked, _| locked.id()),
            keys: column(attempts, |_, it| it.key.to_string()),
            facts: facts(attempts)?,
            tasks: column(attempts, |_, it| it.task.as_str()),
            numbers: column(attempts, |_, it| it.number.into()),
            open: column(attempts, |_, it| it.is_open()),
            hosts: column(attempts, |_, it| it.host.to_string()),
            processes: column(attempts, |_, it| match it.process {
                Process::Held { .. } => "held",
                Process::Orphaned { .. } => "orphaned",
                Process::Fencing { .. } => "fencing",
                Process::Ended(_) => "ended",
            }),
            holders: sparse_column(attempts, |_, it| Some(it.holder()?.to_string())),
            watchers: sparse_column(attempts, |_, it| {
                Some(it.watcher.as_ref().filter(|_| it.inquiry.is_some())?.incarnation.to_string())
            }),
            can_be_handed_over: column(attempts, |_, it| it.can_be_handed_over()),
            routes: sparse_column(attempts, |locked, it| {
                it.needs_watcher().then(|| route_of(&locked.watchers_queue(it)))
            }),
            wake_at: sparse_column(attempts, |_, it| it.wake_at()),
            pools: sparse_column(attempts, |locked, it| {
                locked.pool_of(&it.task).filter(|_| it.process_may_be_working())
            }),
        })
    }
}

pub(crate) fn history(entries: &[Of<Entry>]) -> Step {
    #[derive(Serialize)]
    struct Row<'a> {
        run_id: RunId,
        #[serde(flatten)]
        entry: &'a Entry,
        #[serde(skip_serializing_if = "Option::is_none")]
        pieces: Option<&'a [Piece]>,
    }

    let rows = column(entries, |locked, entry| Row {
        run_id: locked.id(),
        entry,
        pieces: entry.message.typed_pieces(),
    });
    step!(
        "insert into history (run_id, at, task, kind, message, by, pieces)
         select run_id, at, task, kind, message, by, pieces from jsonb_populate_recordset(null::history, $rows)",
        rows = Json(rows)
    )
}

fn column<'a, T, V>(rows: &[Of<'a, T>], value: impl Fn(&'a LockedRun, &'a T) -> V) -> Vec<V> {
    rows.iter().map(|&(locked, row)| value(locked, row)).collect()
}

/// Leaves out the nulls at the end, with which PostgreSQL pads a shorter array.
fn sparse_column<'a, T, V>(
    rows: &[Of<'a, T>],
    value: impl Fn(&'a LockedRun, &'a T) -> Option<V>,
) -> Vec<Option<V>> {
    let mut values = column(rows, value);
    values.truncate(values.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    values
}

/// Also counts them towards their runs' memory, which would otherwise take encoding them again.
fn facts<T: Serialize>(rows: &[Of<T>]) -> Result<Vec<Facts>> {
    let encode = |(locked, row): &Of<T>| {
        let json = to_raw_value(row)?;
        locked.count_text(json.get().len());
        Ok(Json(json))
    };
    rows.iter().map(encode).collect()
}

/// A queue as the `route` columns have it.
pub(crate) fn route_of(queue: &Queue) -> String {
    serde_json::to_string(queue).expect("a queue is plain text")
}
