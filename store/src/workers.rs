//! Registration, leases and departures.

use std::collections::BTreeMap;
use std::time::Duration;

use remora_api_types::WorkerSummary;
use remora_core::access::WorkerScope;
use remora_core::id::{Incarnation, StreamId, TaskId, WorkerId};
use remora_core::word;
use remora_core::worker::{Departure, Holder, Offer, Probe, Silence};
use remora_core::workflow::PluginSchemas;
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::subjects::WorkerStore;
use crate::{Error, Result, fencing, hints, plugins, texts, tokens};

/// With no master listening for longer than this, the ticks that fell meanwhile count as missed.
pub(crate) const SHORTEST_OUTAGE: Duration = Duration::from_secs(5);

/// Renewing leases is small and frequent, so it is the first to tell that the database is silent.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(4);

/// How a master reaches a worker's host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ssh {
    pub user: String,
    pub host: String,
    pub port: u16,
    pub host_keys: Vec<String>,
    /// The path that the worker gives for its program. Masters never run it.
    pub binary: String,
    pub data_dir: String,
}

#[derive(Serialize)]
pub struct Registration {
    #[serde(flatten)]
    pub holder: Holder,
    pub stream: StreamId,
    pub offer: Offer,
    #[serde(skip)]
    pub plugins: Vec<PluginSchemas>,
    pub version: String,
    pub ssh: Option<Ssh>,
    pub leaving: bool,
    pub disk_full: bool,
    pub lease_ms: u64,
}

/// The worker that makes a log or file call. Workers may share a token, so the incarnation, which
/// only its own worker knows, tells them apart.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub token: &'a str,
    pub incarnation: Incarnation,
}

/// Why a registration is refused for now.
#[derive(Debug, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Conflict {
    #[error("a live worker with another data directory is named {0}: choose another --name")]
    Name(String),
    #[error(
        "worker {0} has this data directory, and was heard a moment ago; if this is a copy of it, give each worker its own"
    )]
    DataDir(String),
    #[error("the fence command is running for this worker's name or host, and must end first")]
    Fencing,
    #[error(
        "the data directory of worker {0} has attempts from a token that serves more than this one: let them end under such a token first"
    )]
    Scope(String),
}

#[derive(Deserialize)]
pub struct StoredWorker {
    pub id: WorkerId,
    pub name: String,
    pub incarnation: Incarnation,
    pub offer: Offer,
    pub ssh: Option<Ssh>,
}

impl WorkerStore<'_> {
    /// Makes this stream the worker's current one. A lost incarnation that is back lives again.
    pub async fn register(
        self,
        registration: &Registration,
        token: &str,
        scope: &WorkerScope,
    ) -> Result<Option<Conflict>> {
        let Holder { worker, ref name, incarnation } = registration.holder;
        let mut tx = self.pool().begin().await?;
        lock_name(&mut tx, name).await?;
        if fencing::blocks_registration(&mut tx, registration).await? {
            tx.commit().await?;
            return Ok(Some(Conflict::Fencing));
        }
        if !scope.is_unlimited() && !may_take_over(&mut tx, worker, scope).await? {
            return Ok(Some(Conflict::Scope(name.clone())));
        }
        let conflict = rows!("{registration_conflict.sql}").first(&mut *tx).await?;
        if conflict.is_none() {
            plugins::register(&mut tx, &registration.plugins).await?;
            let statement = sql!(
                "{register.sql}",
                registration = Json(registration),
                token_hash = tokens::hash(token)
            );
            statement.execute(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(conflict)
    }

    /// Moves the lease clock on by at most `step`, and renews the leases of the streams that
    /// were heard, each given with its last beat. Returns those that are still current, with their next.
    pub async fn renew_leases(
        self,
        step: Duration,
        heard: &BTreeMap<StreamId, u64>,
    ) -> Result<BTreeMap<StreamId, u64>> {
        let pool = self.pool();
        let renewal = scalar!(
            "{renew_leases.sql}",
            step_ms = step.as_millis() as i64,
            streams = texts(heard.keys()),
            beats = Vec::from_iter(heard.values().map(|beat| beat.cast_signed()))
        )
        .all(&pool);
        let current: Vec<Json<(StreamId, u64)>> =
            tokio::time::timeout(RENEWAL_TIMEOUT, renewal).await.map_err(|_| Error::Timeout)??;
        Ok(current.into_iter().map(|Json(renewed)| renewed).collect())
    }

    pub async fn live(self) -> Result<Vec<StoredWorker>> {
        rows!("select * from workers where departure is null").all(&self.pool()).await
    }

    /// The live workers that have no stream, or have not been heard for a third of their lease.
    pub async fn silent(self) -> Result<Vec<StoredWorker>> {
        let select = rows!(
            "select workers.* from workers, lease_clock
             where departure is null and (stream is null or elapsed_ms - heard_ms > lease_ms / 3)"
        );
        select.all(&self.pool()).await
    }

    /// The lost workers whose processes are still to be fenced.
    pub async fn unfenced(self) -> Result<Vec<StoredWorker>> {
        let select = rows!(
            "select * from workers
             where state = 'lost' and departure <> 'declared_dead'
                and exists (select from attempts where open and host = workers.id and process <> 'ended')"
        );
        select.all(&self.pool()).await
    }

    /// Decides whether a silent incarnation is lost, from its silence now and a probe.
    pub async fn judge(self, incarnation: Incarnation, probe: Probe) -> Result<Option<Departure>> {
        let mut tx = self.pool().begin().await?;
        let update = rows!(
            "update workers set seen_alive = seen_alive or $is_alive from lease_clock
             where incarnation = $incarnation and departure is null
             returning greatest(elapsed_ms - heard_ms, 0) as silent_ms, lease_ms, seen_alive",
            is_alive = probe == Probe::Alive
        );
        let silence: Option<Silence> = update.first(&mut *tx).await?;
        let departure = silence.and_then(|silence| silence.verdict(probe));
        if let Some(departure) = departure {
            depart(&mut *tx, incarnation, departure).await?;
        }
        tx.commit().await?;
        Ok(departure)
    }

    pub async fn depart(self, incarnation: Incarnation, departure: Departure) -> Result<()> {
        depart(&self.pool(), incarnation, departure).await
    }

    pub async fn end_stream(self, stream: StreamId) -> Result<()> {
        let update = sql!("update workers set stream = null where stream = $stream");
        update.execute(&self.pool()).await
    }

    /// For a master that is the only one, as it starts: no stream can have outlived the last
    /// master.
    pub async fn end_all_streams(self) -> Result<()> {
        sql!("update workers set stream = null").execute(&self.pool()).await
    }

    pub async fn mark_leaving(self, incarnation: Incarnation) -> Result<()> {
        let update = sql!("update workers set leaving = true where incarnation = $incarnation");
        update.execute(&self.pool()).await
    }

    pub async fn set_disk_full(self, incarnation: Incarnation, is_full: bool) -> Result<()> {
        let update =
            sql!("update workers set disk_full = $is_full where incarnation = $incarnation");
        update.execute(&self.pool()).await
    }

    pub async fn set_drained(self, name: &str, drained: bool, by: &str) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        lock_name(&mut tx, name).await?;
        // The worker's own master may be another.
        let update = sql!(
            "update workers set drained = $drained where name = $name and drained <> $drained and not is_removed returning pg_notify($channel, $hint)",
            channel = hints::CHANNEL,
            hint = hints::Hint::Work.payload(0)
        );
        if update.count(&mut *tx).await? > 0 {
            let verb = if drained { "drained" } else { "undrained" };
            Subject::Cluster.audit(&mut tx, by, &format!("{verb} worker {name}")).await?;
        }
        Ok(tx.commit().await?)
    }

    pub async fn ssh(self, worker: WorkerId) -> Result<Option<Ssh>> {
        let select = scalar!("select ssh from workers where id = $worker and ssh is not null");
        Ok(select.first(&self.pool()).await?.map(|Json(ssh)| ssh))
    }

    /// The tasks whose processes are not known to have ended, by the name of their host, oldest first.
    pub async fn slot_holders(
        self,
        namespaces: Option<&[String]>,
    ) -> Result<BTreeMap<String, Vec<TaskId>>> {
        let rows = sql!(
            "select facts ->> 'host_name', json_agg(json_build_object('run', run_id, 'task', task) order by run_id, task)
             from attempts where open and process <> 'ended' and ($namespaces::text[] is null or (
                select namespace from runs join workflows w on w.id = workflow_id where runs.id = run_id
             ) = any($namespaces))
             group by 1"
        );
        let rows: Vec<(String, Json<Vec<TaskId>>)> = rows.all(&self.pool()).await?;
        Ok(rows.into_iter().map(|(host, Json(tasks))| (host, tasks)).collect())
    }

    /// The latest worker of each name.
    pub async fn list(self) -> Result<Vec<WorkerSummary>> {
        rows!("{workers.sql}").all(&self.pool()).await
    }
}

/// Keeps any worker from registering under this name until the commit.
pub(crate) async fn lock_name(tx: &mut sqlx::PgConnection, name: &str) -> Result<()> {
    sql!("select pg_advisory_xact_lock(hashtext('remora register'), hashtext($name))")
        .execute(tx)
        .await
}

/// Whoever registers with a data directory's ID gets the orders for its attempts, with their secrets.
async fn may_take_over(
    db: &mut sqlx::PgConnection,
    worker: WorkerId,
    scope: &WorkerScope,
) -> Result<bool> {
    // Waits for a master that is assigning to it, so that the next statement sees those attempts.
    let lock = sql!("select from workers where id = $worker for update");
    lock.execute(&mut *db).await?;
    let earlier = scalar!(
        "select serves from workers w join tokens t on t.id = token_id
         where w.id = $worker and exists (select from attempts where open and host = w.id)"
    );
    let earlier = earlier.first(db).await?;
    Ok(earlier.is_none_or(|Json(earlier)| scope.covers(&earlier)))
}

async fn depart(
    db: impl PgExecutor<'_>,
    incarnation: Incarnation,
    departure: Departure,
) -> Result<()> {
    let update = sql!(
        "update workers set departure = $departure, stream = null,
            detached = case when $departure = 'detached' then incarnation else detached end
         where incarnation = $incarnation",
        departure = word(&departure)
    );
    update.execute(db).await
}
