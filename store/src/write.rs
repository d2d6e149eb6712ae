//! Turning the changes that `core` has made into rows.

use std::collections::BTreeSet;
use std::mem;

use remora_core::Timestamp;
use remora_core::attempt::{Attempt, Process};
use remora_core::batch::Queue;
use remora_core::history::{Entry, Kind};
use remora_core::id::{Incarnation, Key, RunId, WorkerId};
use remora_core::run::{Awaited, Changes, TaskRun, TaskState};
use remora_core::text::Piece;
use serde::Serialize;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::hints::CHANNEL;
use crate::locked_run::LockedRun;
use crate::versions::VersionId;
use crate::{Batch, Result, alerts, requests};

/// So that a large run's commit meets neither the statement timeout nor the limit of a JSON value.
const ROWS_PER_STATEMENT: usize = 10_000;

impl Batch<'_> {
    /// Collects the runs' changes. Audit entries and alerts are written at once, and the rest
    /// waits.
    pub(crate) async fn take_changes(&mut self) -> Result<Vec<(RunId, Changes)>> {
        let changes: Vec<_> =
            self.runs.iter_mut().map(|(&id, locked)| (id, locked.take_changes())).collect();
        let mut raised = Vec::new();
        for (id, changed) in &changes {
            let locked = self.runs.get_mut(id).expect("its changes have just been taken");
            if let Some(version) = changed.version {
                // This batch may still begin attempts, and their orders are made from it.
                let moved = VersionId { version, ..locked.version.id };
                locked.version = self.writer.store.version_cache.get(&mut self.db, moved).await?;
                let update = sql!(
                    "update runs set version = $version, params = $params where id = $id",
                    params = Json(&locked.run.head().params)
                );
                update.execute(&mut self.db).await?;
            }
            if changed.has_new_vars {
                let vars = Json(&locked.run.head().vars);
                sql!("update runs set vars = $vars where id = $id").execute(&mut self.db).await?;
            }
            let workflow = locked.version.id.workflow_id;
            for entry in &changed.history {
                if let Some(by) = &entry.by {
                    let run = Subject::Run { workflow, run: *id, task: entry.task.as_deref() };
                    run.audit(&mut self.db, by, &entry.message.to_string()).await?;
                }
            }
            for (request, answer) in &changed.answers {
                requests::record_answer(&mut self.db, *request, answer).await?;
            }
            raised.extend(changed.alerts.iter().map(|it| alerts::row(workflow, Some(*id), it)));
        }
        if !raised.is_empty() {
            // Whether a run has recovered depends on the others.
            self.write().await?;
            alerts::raise(&mut self.db, raised).await?;
        }
        Ok(changes)
    }

    /// Brings the rows up to date, usually with one statement. To call before any query that reads them.
    pub(crate) async fn write(&mut self) -> Result<()> {
        let changed = || self.runs.values().filter(|locked| locked.unwritten.is_some());
        if changed().next().is_none() && self.hints.is_empty() {
            return Ok(());
        }
        // First, since a try has the number of the one that it replaces.
        let (runs, keys): (Vec<_>, Vec<_>) = changed().flat_map(LockedRun::replaced_tries).unzip();
        if !keys.is_empty() {
            sql!("{delete_tries.sql}").execute(&mut self.db).await?;
        }
        // Before the attempts, which bind their connections to the record.
        let began = self.began();
        let begun = BTreeSet::from_iter(changed().flat_map(|it| it.connections_used_since(began)));
        if !begun.is_empty() {
            sql!("{record_late_variables.sql}", begun = Json(begun)).execute(&mut self.db).await?;
        }
        let mut heads = Vec::from_iter(changed().map(|locked| locked.run.head()));
        let attempts: Vec<_> = changed()
            .flat_map(|locked| locked.unwritten_attempts().map(|it| locked.attempt_row(it)))
            .collect();
        let tasks: Vec<_> = changed()
            .flat_map(|locked| locked.unwritten_tasks().map(|it| locked.task_row(it)))
            .collect();
        let history = Vec::from_iter(changed().flat_map(LockedRun::history_rows));
        let exports = Vec::from_iter(changed().flat_map(|it| it.export_rows(&self.writer.sinks)));
        let mut exports = exports.chunks(ROWS_PER_STATEMENT);
        let mut tasks = tasks.chunks(ROWS_PER_STATEMENT);
        let mut attempts = attempts.chunks(ROWS_PER_STATEMENT);
        let mut history = history.chunks(ROWS_PER_STATEMENT);
        loop {
            let write = sql!(
                "{write.sql}",
                heads = Json(mem::take(&mut heads)),
                tasks = Json(tasks.next().unwrap_or_default()),
                attempts = Json(attempts.next().unwrap_or_default()),
                history = Json(history.next().unwrap_or_default()),
                exports = Json(exports.next().unwrap_or_default()),
                reworked = Vec::from_iter(
                    changed().filter(|it| it.is_reworked()).map(|it| it.run.head().id)
                ),
                runs = Vec::from_iter(changed().map(|locked| locked.run.head().id)),
                hints =
                    Vec::from_iter(self.hints.drain(..).map(|hint| hint.payload(self.writer.id)))
            );
            write.execute(&mut self.db).await?;
            if tasks.len() + attempts.len() + history.len() + exports.len() == 0 {
                break;
            }
        }
        for locked in self.runs.values_mut() {
            if locked.unwritten.take().is_some() {
                locked.revision = Some(self.revision);
            }
        }
        Ok(())
    }
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct TaskRow<'a> {
    run_id: RunId,
    name: &'a str,
    facts: &'a TaskRun,
    state: TaskState,
    since: Option<Timestamp>,
    wake_at: Option<Timestamp>,
    route: Option<String>,
    rank: i32,
    pool: Option<String>,
    awaits: Option<&'static str>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct AttemptRow<'a> {
    run_id: RunId,
    key: Key,
    facts: &'a Attempt,
    task: &'a str,
    number: u32,
    open: bool,
    host: WorkerId,
    process: &'static str,
    holder: Option<Incarnation>,
    watcher: Option<Incarnation>,
    can_be_handed_over: bool,
    route: Option<String>,
    wake_at: Option<Timestamp>,
    pool: Option<String>,
    /// Its namespace and name, for which `write.sql` stores the settings.
    connection: Option<(&'a str, &'a str)>,
    /// The namespace and the names of all its connections, which `write.sql` binds to the run's variables.
    connections: Option<(&'a str, BTreeSet<&'a str>)>,
}

#[derive(Serialize)]
struct HistoryRow<'a> {
    run_id: RunId,
    #[serde(flatten)]
    entry: &'a Entry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pieces: Option<&'a [Piece]>,
}

impl LockedRun {
    fn task_row<'a>(&self, task: &'a TaskRun) -> TaskRow<'a> {
        let queue = self.queue_of(&task.name);
        let is_waiting = matches!(task.state, TaskState::Queued | TaskState::Waiting);
        let route = self.run.is_dispatchable(task).then(|| route_of(&queue));
        let pool = queue.pool.filter(|_| task.state.has_attempt());
        TaskRow {
            run_id: self.run.head().id,
            name: &task.name,
            facts: task,
            state: task.state,
            since: task.since.filter(|_| is_waiting || pool.is_some()),
            wake_at: task.next_wake(),
            route,
            rank: self.rank(task),
            pool,
            awaits: match task.awaits.as_ref().filter(|_| task.state == TaskState::Waiting) {
                _ if task.is_postponed => Some("budget"),
                _ if task.state == TaskState::Waiting && task.not_yet.is_some() => Some("sensor"),
                awaited => awaited.and_then(Awaited::stored_kind),
            },
        }
    }

    fn attempt_row<'a>(&'a self, attempt: &'a Attempt) -> AttemptRow<'a> {
        let watcher = attempt.watcher.as_ref().filter(|_| attempt.inquiry.is_some());
        let route = || route_of(&self.watchers_queue(attempt));
        AttemptRow {
            run_id: self.run.head().id,
            key: attempt.key,
            facts: attempt,
            task: &attempt.task,
            number: attempt.number,
            open: attempt.is_open(),
            host: attempt.host,
            process: match attempt.process {
                Process::Held { .. } => "held",
                Process::Orphaned { .. } => "orphaned",
                Process::Fencing { .. } => "fencing",
                Process::Ended(_) => "ended",
            },
            holder: attempt.holder(),
            watcher: watcher.map(|watcher| watcher.incarnation),
            can_be_handed_over: attempt.can_be_handed_over(),
            route: attempt.needs_watcher().then(route),
            wake_at: attempt.wake_at(),
            pool: self.pool_of(&attempt.task).filter(|_| attempt.process_may_be_working()),
            connection: self.version.connection_of(&attempt.task),
            connections: Some(self.definition(&attempt.task).connection_names())
                .filter(|names| !names.is_empty())
                .map(|names| (&*self.version.name.namespace, names)),
        }
    }

    /// The connections of the attempts that have begun since `time`, each with the run's ID.
    fn connections_used_since(&self, time: Timestamp) -> impl Iterator<Item = (RunId, &str)> {
        let begun = self.unwritten_attempts().filter(move |it| it.started_at >= time);
        let names = begun.flat_map(|it| self.definition(&it.task).connection_names());
        names.map(|name| (self.run.head().id, name))
    }

    fn replaced_tries(&self) -> impl Iterator<Item = (RunId, String)> {
        let keys = self.unwritten.iter().flat_map(|unwritten| &unwritten.replaced_tries);
        keys.map(|key| (self.run.head().id, key.to_string()))
    }

    /// Whether what the run was built on, or what others were, can have changed while its state has not.
    fn is_reworked(&self) -> bool {
        let mut history = self.unwritten.iter().flat_map(|unwritten| &unwritten.history);
        let is_met_wait = |task: &TaskRun| {
            task.state == TaskState::Succeeded && matches!(task.awaits, Some(Awaited::Upstream(_)))
        };
        history.any(|entry| matches!(entry.kind, Kind::Reset | Kind::RetryRequested | Kind::Marked))
            || self.unwritten_tasks().any(is_met_wait)
    }

    fn history_rows(&self) -> impl Iterator<Item = HistoryRow<'_>> {
        let entries = self.unwritten.iter().flat_map(|unwritten| &unwritten.history);
        entries.map(|entry| HistoryRow {
            run_id: self.run.head().id,
            entry,
            pieces: entry.message.typed_pieces(),
        })
    }
}

/// A queue as the `route` columns have it.
pub(crate) fn route_of(queue: &Queue) -> String {
    serde_json::to_string(queue).expect("a queue is plain text")
}
