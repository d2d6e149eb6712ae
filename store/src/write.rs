//! Turning the changes that `core` has made into rows.

use remora_core::id::RunId;
use remora_core::run::Changes;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::locked_run::LockedRun;
use crate::pipeline::Replies;
use crate::versions::VersionId;
use crate::{Batch, Result, alerts, requests, rows};

/// So that a large run's commit meets no statement timeout, and takes little memory on either side.
const ROWS_PER_STATEMENT: usize = 2000;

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

    /// Brings the rows up to date. To call before any query that reads them.
    pub(crate) async fn write(&mut self) -> Result<()> {
        self.queue_writes().await?;
        self.send().await.map(drop)
    }

    /// Sends the statements that are queued.
    pub(crate) async fn send(&mut self) -> Result<Replies> {
        self.pipeline.send(&mut self.db, &mut self.writer.prepared).await
    }

    /// Queues the statements that bring the rows up to date, so that a read or the commit can go with them.
    pub(crate) async fn queue_writes(&mut self) -> Result<()> {
        let began = self.began();
        let Self { runs, pipeline, db, writer, .. } = self;
        let changed = Vec::from_iter(runs.values().filter(|locked| locked.unwritten.is_some()));
        if changed.is_empty() {
            return Ok(());
        }
        self.prefetched = None;
        // First, since a try has the number of the one that it replaces.
        let (runs, keys): (Vec<_>, Vec<_>) =
            changed.iter().flat_map(|locked| locked.replaced_tries()).unzip();
        if !keys.is_empty() {
            pipeline.push(step!("{delete_tries.sql}"));
        }
        pipeline.push(rows::heads(&changed, self.revision));
        let tasks = parts(&changed, LockedRun::unwritten_tasks);
        let attempts = parts(&changed, LockedRun::unwritten_attempts);
        let history = parts(&changed, LockedRun::unwritten_history);
        let exports = Vec::from_iter(changed.iter().flat_map(|it| it.export_rows(&writer.sinks)));
        let mut tasks = tasks.chunks(ROWS_PER_STATEMENT);
        let mut attempts = attempts.chunks(ROWS_PER_STATEMENT);
        let mut history = history.chunks(ROWS_PER_STATEMENT);
        let mut exports = exports.chunks(ROWS_PER_STATEMENT);
        loop {
            pipeline.push(if let Some(tasks) = tasks.next() {
                rows::tasks(tasks)?
            } else if let Some(attempts) = attempts.next() {
                rows::attempts(attempts, began)?
            } else if let Some(history) = history.next() {
                rows::history(history)
            } else if let Some(exports) = exports.next().map(Json) {
                step!(
                    "insert into exports (sink, export)
                     select sink, export from jsonb_to_recordset($exports) new (sink text, export jsonb)
                     where sink <> 'lineage' or not is_trial_run((export ->> 'run')::bigint)"
                )
            } else {
                break;
            });
            if pipeline.ends_with_long_statement() {
                pipeline.send(db, &mut writer.prepared).await?;
            }
        }
        self.runs.values_mut().for_each(|locked| locked.note_write(self.revision));
        Ok(())
    }
}

fn parts<'a, T: 'a, I: Iterator<Item = &'a T>>(
    runs: &[&'a LockedRun],
    of: impl Fn(&'a LockedRun) -> I,
) -> Vec<rows::Of<'a, T>> {
    runs.iter().flat_map(|&locked| of(locked).map(move |part| (locked, part))).collect()
}
