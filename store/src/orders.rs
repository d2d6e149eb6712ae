//! All that a master needs to give a worker its orders.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use remora_core::attempt::Attempt;
use remora_core::id::{AttemptId, Key, RunId, WorkerId};
use remora_core::log::HEAD_BYTES;
use remora_core::run::RunHead;
use remora_core::secret::names_for;
use remora_core::worker::Holder;
use remora_core::workflow::{BoundConnection, FilledConnections, Inputs};
use serde::Deserialize;
use serde_json::Value;
use sqlx::PgConnection;

use crate::pipeline::{Pipeline, Step};
use crate::receipts::{RunOrigin, Withheld};
use crate::secrets::SecretValue;
use crate::subjects::WorkerStore;
use crate::versions::VersionId;
use crate::{Result, SealedSecret, Store, Version, Writer, secrets, texts};

/// So that one statement's reply stays small, however many attempts are open.
pub const ATTEMPTS_PER_READ: usize = 1000;

/// An attempt as it was last committed, with all else that its orders are made from.
pub struct AttemptSnapshot {
    pub run: RunHead,
    pub(crate) origin: RunOrigin,
    pub attempt: Attempt,
    pub version: Arc<Version>,
    /// The task's inputs, if it had templates to fill.
    pub filled: Option<Inputs>,
    pub settings: TaskSettings,
    /// The offset from which the worker is to continue uploading the log.
    pub log_stored: u64,
}

/// The connection and the secrets that an attempt's task uses.
#[derive(Default)]
pub struct TaskSettings {
    /// The connection's settings when the attempt began, so that the attempt stays with its
    /// cluster.
    pub connection: Option<Value>,
    /// Why the connection has no settings: a variable that it reads is not set, or does not fit.
    pub connection_fault: Option<String>,
    /// All of the task's connections, as they were when the attempt began.
    pub connections: FilledConnections,
    /// The current settings, if they differ. They may be a corrected address of the same cluster.
    pub newer_connection: Option<Value>,
    /// The secrets that the task and its connection name, except any that are not set.
    pub secrets: BTreeMap<String, SealedSecret>,
    /// The values that those secrets had when the attempt began, where they differ.
    pub replaced_secrets: BTreeMap<String, SealedSecret>,
}

#[derive(Deserialize)]
pub(crate) struct Row {
    run_id: RunId,
    key: Key,
    run: Value,
    attempt: Value,
    #[serde(flatten)]
    version: VersionId,
    inputs: Value,
    /// With its templates unfilled. An attempt that an older release began has only this.
    connection: Option<Value>,
    connections: Option<Vec<BoundConnection>>,
    log_stored: u64,
}

impl WorkerStore<'_> {
    /// The open attempts that these workers host or watch.
    pub async fn attempts_of(self, workers: &[&Holder]) -> Result<Vec<AttemptId>> {
        let attempts = rows!(
            "select run_id as run, key from attempts where open and host = any($hosts)
             union all select run_id, key from attempts where watcher = any($watchers)",
            hosts = texts(workers.iter().map(|holder| holder.worker)),
            watchers = texts(workers.iter().map(|holder| holder.incarnation))
        );
        attempts.all(&self.pool()).await
    }
}

impl Writer {
    /// An attempt that cannot be parsed fails alone. Each page of attempts takes at most three round
    /// trips, on the writer's own connection, since the next commit waits for them.
    pub async fn snapshots(
        &mut self,
        workers: &[WorkerId],
        attempts: &[AttemptId],
    ) -> Result<(Withheld, Vec<(AttemptId, Result<AttemptSnapshot>)>)> {
        let (mut db, mut snapshots) = (self.connection().await?, Vec::new());
        let (mut withheld, mut pipeline) = (Withheld::default(), Pipeline::default());
        // With no attempts, there are still the workers to ask about.
        for page in
            attempts.chunks(ATTEMPTS_PER_READ).chain(attempts.is_empty().then_some(attempts))
        {
            let asking = pipeline.push(Withheld::query(workers, page));
            let reading = pipeline.push(attempts_query(page));
            let replies = pipeline.send(&mut db, &mut self.prepared).await?;
            let of_page: Withheld = replies.one(asking)?;
            withheld.workers.extend(of_page.workers);
            withheld.attempts.extend(of_page.attempts);
            let mut page = Vec::new();
            for row in replies.all::<Row>(reading)? {
                let id = AttemptId { run: row.run_id, key: row.key };
                match row.into_snapshot(&self.store, &mut db).await {
                    Err(error) if error.is_transient() => return Err(error),
                    snapshot => page.push((id, snapshot)),
                }
            }
            let mut parsed = Vec::from_iter(page.iter_mut().flat_map(|(_, snapshot)| snapshot));
            let used = parsed.iter().filter_map(|it| it.version.connection_of(&it.attempt.task));
            let (namespaces, names): (BTreeSet<_>, BTreeSet<_>) = used.unzip();
            if !names.is_empty() {
                let reading = pipeline.push(connections_query(&texts(namespaces), &texts(names)));
                let replies = pipeline.send(&mut db, &mut self.prepared).await?;
                add_newer_connections(&replies.all(reading)?, &mut parsed);
            }
            let namespaces = parsed.iter().map(|it| &*it.version.name.namespace).collect();
            let names = parsed.iter().flat_map(|it| it.secret_names()).collect();
            let found = secrets::find(&mut db, &namespaces, &names).await?;
            add_secrets(&found, &mut parsed);
            snapshots.extend(page);
        }
        self.put_back(db, std::iter::empty());
        Ok((withheld, snapshots))
    }
}

impl Row {
    pub async fn into_snapshot(
        self,
        store: &Store,
        db: &mut PgConnection,
    ) -> Result<AttemptSnapshot> {
        let bound = self.connections.iter().flatten();
        let connections = bound.map(|it| (it.connection.name.clone(), it.fill())).collect();
        let mut snapshot = AttemptSnapshot {
            origin: RunOrigin::deserialize(&self.run)?,
            run: serde_json::from_value(self.run)?,
            attempt: serde_json::from_value(self.attempt)?,
            version: store.version_cache.get(db, self.version).await?,
            filled: serde_json::from_value(self.inputs)?,
            settings: TaskSettings { connections, ..TaskSettings::default() },
            log_stored: self.log_stored,
        };
        let AttemptSnapshot { version, attempt, settings, .. } = &mut snapshot;
        let name = version.connection_of(&attempt.task).map(|(_, name)| name);
        match name.and_then(|name| settings.connections.get(name)).cloned() {
            Some(Ok(filled)) => settings.connection = Some(filled),
            Some(Err(fault)) => settings.connection_fault = Some(fault),
            // Without its connection, a plugin might fall back on a default address.
            None if let Some(name) = name.filter(|_| self.connections.is_some()) => {
                settings.connection_fault = Some(format!(
                    "the connection {name} has been deleted: add it again, or retry with `--version latest`"
                ));
            }
            None => settings.connection = self.connection,
        }
        Ok(snapshot)
    }
}

pub(crate) fn attempts_query(attempts: &[AttemptId]) -> Step {
    rows_step!(
        "{attempt_snapshots.sql}",
        runs = Vec::from_iter(attempts.iter().map(|id| id.run)),
        keys = texts(attempts.iter().map(|id| id.key))
    )
}

#[derive(Deserialize)]
pub(crate) struct CurrentConnection {
    namespace: String,
    name: String,
    bound: BoundConnection,
}

pub(crate) fn connections_query(namespaces: &[String], names: &[String]) -> Step {
    rows_step!(
        "select namespace, name, bound_connection(c, null) as bound from connections c
         where namespace = any($namespaces) and name = any($names)"
    )
}

pub(crate) fn add_newer_connections(
    current: &[CurrentConnection],
    snapshots: &mut [&mut AttemptSnapshot],
) {
    let current = current.iter().map(|it| ((&*it.namespace, &*it.name), it.bound.fill().ok()));
    let current = BTreeMap::from_iter(current);
    for AttemptSnapshot { version, attempt, settings, .. } in snapshots {
        let now = version.connection_of(&attempt.task).and_then(|it| current.get(&it)?.as_ref());
        // Nothing can have been started with a faulty connection, but its clean-up needs one. While a
        // worker could still launch the attempt, it gets none: the values are not those of the run.
        let is_cleaning_up = attempt.process.holder().is_none();
        if is_cleaning_up && now.is_some() && settings.connection_fault.take().is_some() {
            settings.connection = now.cloned();
        }
        settings.newer_connection = now.filter(|_| now != settings.connection.as_ref()).cloned();
    }
}

pub(crate) fn add_secrets(found: &[SecretValue], snapshots: &mut [&mut AttemptSnapshot]) {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for value in found {
        by_name.entry((&*value.secret.namespace, &*value.secret.name)).or_default().push(value);
    }
    for snapshot in snapshots {
        let (mut current, mut replaced) = (BTreeMap::new(), BTreeMap::new());
        for name in snapshot.secret_names() {
            let values = by_name.get(&(&*snapshot.version.name.namespace, name));
            for SecretValue { secret, replaced_at } in values.into_iter().flatten() {
                let chosen = match replaced_at {
                    None => &mut current,
                    Some(at) if *at > snapshot.attempt.started_at => &mut replaced,
                    Some(_) => continue,
                };
                chosen.entry(name.to_owned()).or_insert_with(|| secret.clone());
            }
        }
        (snapshot.settings.secrets, snapshot.settings.replaced_secrets) = (current, replaced);
    }
}

impl AttemptSnapshot {
    pub(crate) fn secret_names(&self) -> BTreeSet<&str> {
        let task = self.version.workflow.task(&self.attempt.task);
        let connections = self.settings.connection.iter().chain(&self.settings.newer_connection);
        let connections = connections.chain(self.settings.connections.values().flatten());
        task.map(|task| names_for(task, connections)).unwrap_or_default()
    }
}
