//! What the orders of a batch's new attempts are made from, with no round trip after its commit.

use std::collections::BTreeSet;

use remora_core::id::AttemptId;
use remora_core::secret::names_for;
use serde::Deserialize;

use crate::locked_run::LockedRun;
use crate::orders::{self, Row};
use crate::pipeline::{Place, Replies};
use crate::secrets::SecretValue;
use crate::{ATTEMPTS_PER_READ, AttemptSnapshot, Batch, Result, SealedSecret, TaskSettings, texts};

/// Finds the names of the secrets in a connection's settings. One that it misses only costs a later read.
const REFERENCES: &str = r#"lax $.**."$secret""#;

/// The places of the statements that go with the commit.
pub(crate) struct Reads {
    attempts: Place,
    connections: Place,
    secrets: Place,
}

impl Batch<'_> {
    /// Only for an attempt that this batch has begun, and that needs no connection or secret.
    pub fn snapshot(&self, id: AttemptId) -> Option<AttemptSnapshot> {
        let LockedRun { run, version, origin, .. } = self.runs.get(&id.run)?;
        let attempt = run.attempt(id.key).filter(|attempt| attempt.started_at >= self.began())?;
        let task = run.workflow().task(&attempt.task)?;
        (task.connection_names().is_empty() && task.secrets.is_empty()).then_some(())?;
        Some(AttemptSnapshot {
            run: run.head().clone(),
            origin: origin.clone(),
            attempt: attempt.clone(),
            version: version.clone(),
            filled: run.task(&attempt.task)?.inputs.clone(),
            settings: TaskSettings::default(),
            log_stored: 0,
        })
    }

    /// Queues the reads for those of these attempts that this batch has begun.
    pub(crate) fn queue_reads(&mut self, attempts: &[AttemptId]) -> Option<Reads> {
        let (mut begun, began) = (Vec::new(), self.began());
        let (mut namespaces, mut connections, mut names) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for &id in attempts.iter().take(ATTEMPTS_PER_READ) {
            let Some(locked) = self.runs.get(&id.run) else { continue };
            if let Some(attempt) = locked.run.attempt(id.key).filter(|it| it.started_at >= began) {
                let task = locked.definition(&attempt.task);
                begun.push(id);
                namespaces.insert(&locked.version.name.namespace);
                connections.extend(task.connection_names());
                names.extend(names_for(task, []));
            }
        }
        let (namespaces, connections, names) =
            (texts(namespaces), texts(connections), texts(names));
        (!begun.is_empty()).then(|| Reads {
            attempts: self.pipeline.push(orders::attempts_query(&begun)),
            connections: self.pipeline.push(orders::connections_query(&namespaces, &connections)),
            secrets: self.pipeline.push(rows_step!("{secrets_of_tasks.sql}")),
        })
    }

    /// Leaves out an attempt that lacks anything. The ordinary read then finds that, or says what is wrong.
    pub(crate) async fn read_snapshots(
        &mut self,
        reads: Reads,
        replies: &Replies,
    ) -> Result<Vec<AttemptSnapshot>> {
        #[derive(Deserialize)]
        struct Secret {
            namespace: String,
            name: String,
            #[serde(with = "hex")]
            sealed: Vec<u8>,
        }

        let mut snapshots = Vec::new();
        for row in replies.all::<Row>(reads.attempts)? {
            snapshots.extend(row.into_snapshot(&self.writer.store, &mut self.db).await.ok());
        }
        let value = |Secret { namespace, name, sealed }| SecretValue {
            secret: SealedSecret { namespace, name, sealed },
            replaced_at: None,
        };
        let secrets = Vec::from_iter(replies.all(reads.secrets)?.into_iter().map(value));
        let mut borrowed = Vec::from_iter(&mut snapshots);
        orders::add_newer_connections(&replies.all(reads.connections)?, &mut borrowed);
        orders::add_secrets(&secrets, &mut borrowed);
        snapshots.retain(|it| it.secret_names().len() == it.settings.secrets.len());
        Ok(snapshots)
    }
}
