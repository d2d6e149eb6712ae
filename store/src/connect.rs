//! Opening the database, and giving up on connections that have gone silent.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, Row, SqlSafeStr};

use crate::hosts::{Host, Hosts};
use crate::primary::{self, Primary};
use crate::sql::unprepared;
use crate::{Error, Result, Store, versions};

/// Append only: a released migration is never edited. Each one keeps older masters from writing, so
/// a change to a stored form, such as a new field in `facts`, needs one even if it is empty.
const MIGRATIONS: &[(&str, &str)] = &[
    ("start", include_str!("../../migrations/0001_start.sql")),
    ("fencing", include_str!("../../migrations/0002_fencing.sql")),
    ("values", include_str!("../../migrations/0003_values.sql")),
    ("access", include_str!("../../migrations/0004_access.sql")),
    ("database", include_str!("../../migrations/0005_database.sql")),
    ("limits", include_str!("../../migrations/0006_limits.sql")),
    ("commands", include_str!("../../migrations/0007_commands.sql")),
    ("upgrades", include_str!("../../migrations/0008_upgrades.sql")),
    ("replaced secrets", include_str!("../../migrations/0009_replaced_secrets.sql")),
    ("admission", include_str!("../../migrations/0010_admission.sql")),
    ("typed messages", include_str!("../../migrations/0011_typed_messages.sql")),
    ("mending", include_str!("../../migrations/0012_mending.sql")),
    ("staleness", include_str!("../../migrations/0013_staleness.sql")),
    ("variables", include_str!("../../migrations/0014_variables.sql")),
    ("artifacts", include_str!("../../migrations/0015_artifacts.sql")),
    ("sensors", include_str!("../../migrations/0016_sensors.sql")),
    ("calendars", include_str!("../../migrations/0017_calendars.sql")),
    ("task limits", include_str!("../../migrations/0018_task_limits.sql")),
    ("checkpoints", include_str!("../../migrations/0019_checkpoints.sql")),
    ("grants", include_str!("../../migrations/0020_grants.sql")),
    ("sign ins", include_str!("../../migrations/0021_sign_ins.sql")),
    ("alerts", include_str!("../../migrations/0022_alerts.sql")),
    ("editing", include_str!("../../migrations/0023_editing.sql")),
    ("upkeep", include_str!("../../migrations/0024_upkeep.sql")),
    ("exports", include_str!("../../migrations/0025_exports.sql")),
    ("pages", include_str!("../../migrations/0026_pages.sql")),
    ("commits", include_str!("../../migrations/0027_commits.sql")),
    ("large runs", include_str!("../../migrations/0028_large_runs.sql")),
];

/// Longer than the statement timeout, so it fires only for a connection that has gone silent.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

impl Store {
    /// Connects to the primary, and brings the schema up to date. Several masters may do so at once.
    pub async fn open(url: &str) -> Result<Self> {
        let hosts = Hosts::parse(url)?;
        let (host, mut connection) = primary::find(&hosts).await?;
        Self::bounded(refuse_shared_sessions(&host, &mut connection)).await?;
        let encoding: String =
            scalar!("select current_setting('server_encoding')").one(&mut connection).await?;
        if encoding != "UTF8" {
            return Err(Error::Encoding(encoding));
        }
        set_up_session(&mut connection, "").await?;
        unprepared(&mut connection, include_str!("../../migrations/exclude_older_masters.sql"))
            .await?;
        let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        Migrator::with_migrations(migrations.collect())
            .run_direct(None, &mut connection, false)
            .await?;
        versions::upgrade(&mut connection).await?;
        unprepared(&mut connection, "select pg_advisory_unlock_all()").await?;

        let versions = Arc::<versions::Cache>::default();
        let following = Primary::follow(hosts, (host, connection), versions.clone());
        let (primary, transfer_turn) = (Self::bounded(following).await?, Arc::default());
        Ok(Self { primary, pool: 0, version_cache: versions, objects: None, transfer_turn })
    }

    /// As [`open`](Self::open), after dropping everything in the database. For `remora run`'s own.
    pub async fn open_emptied(url: &str) -> Result<Self> {
        let mut connection = PgConnection::connect(url).await?;
        unprepared(&mut connection, "drop schema if exists public cascade; create schema public")
            .await?;
        connection.close().await?;
        Self::open(url).await
    }

    /// A store whose work neither waits for this one's connections nor takes them. The pool lasts
    /// as long as the process.
    #[must_use]
    pub fn with_own_pool(&self, connections: u32) -> Self {
        Self { pool: self.primary.add_pool(connections), ..self.clone() }
    }

    /// Gives up on work whose connection has gone silent, which TCP takes many minutes to notice.
    pub async fn bounded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(SILENCE_TIMEOUT, work).await.map_err(|_| Error::Timeout)?
    }

    /// As [`bounded`](Self::bounded), and a timeout gives up on every pool and on all other
    /// guarded work. What silences one connection, as a failover does, silences the others too,
    /// and each would keep its place in its pool for as long as it waits for its last reply.
    pub async fn guarded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut is_read_only = self.primary.is_read_only.subscribe();
        let result = tokio::select! {
            biased;
            true = async { is_read_only.wait_for(|it| *it).await.is_ok() } => {
                return Err(Error::ReadOnly(self.primary.host_names()));
            }
            () = self.given_up() => return Err(Error::Timeout),
            result = Self::bounded(work) => result,
        };
        if let Err(Error::Timeout) = result {
            self.primary.give_up_on_sessions();
        }
        result.inspect_err(|error| self.primary.note(error))
    }

    /// Returns when the connections that are open now have been given up on.
    pub async fn given_up(&self) {
        _ = self.primary.sessions.subscribe().changed().await;
    }

    pub(crate) fn pool(&self) -> PgPool {
        self.primary.sessions.borrow().pools[self.pool].clone()
    }
}

/// Applies `settings`, and declares the schema that this master knows, without which it cannot write
/// to an upgraded database: see `migrations/exclude_older_masters.sql`.
pub(crate) async fn set_up_session(db: &mut PgConnection, settings: &str) -> sqlx::Result<()> {
    let text = format!("set remora.schema_version = {}; {settings}", MIGRATIONS.len());
    unprepared(db, AssertSqlSafe(text)).await.map(drop)
}

/// Masters rely on their sessions' settings, locks, prepared statements and LISTEN. A pooler in
/// transaction mode shows itself by serving two clients from one session, or one from two.
async fn refuse_shared_sessions(host: &Host, first: &mut PgConnection) -> Result<()> {
    async fn session_of(db: &mut PgConnection) -> Result<i32> {
        Ok(unprepared(db, "select pg_backend_pid()").await?[0].try_get(0)?)
    }

    let mut second = host.options.connect().await?;
    let (mut of_first, mut of_second) = (BTreeSet::new(), BTreeSet::new());
    // Taking turns unevenly, since a pooler may hand out its sessions in rotation.
    for _ in 0..3 {
        of_first.extend([session_of(first).await?, session_of(first).await?]);
        of_second.insert(session_of(&mut second).await?);
    }
    second.close().await?;
    let are_own = of_first.len() == 1 && of_second.len() == 1 && of_first != of_second;
    are_own.then_some(()).ok_or(Error::SharedSessions)
}
