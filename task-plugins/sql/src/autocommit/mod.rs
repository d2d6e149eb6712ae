//! ClickHouse, Doris and StarRocks, where each statement commits by itself.
//!
//! They cannot tag a session, so each statement carries the tag, and the attempt's application is
//! whatever runs with it. What a statement has written stays, so a script that has changed
//! something is not run again unless its task says that it may be.

mod clickhouse;
mod doris;
mod rules;
mod tsv;

use std::time::{Duration, Instant};

use remora_plugin_sdk::sql::{self, Changes, Fault, Row, Statement};
use remora_plugin_sdk::{Attempt, EngineError, Result};

use crate::database::{Database, Engine};
use crate::export::CsvFile;
use crate::{Outputs, Sql, count_as_row};

/// How long a statement from a process that was just killed may take to be listed.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// How many new connections must find a task's session before it runs anything.
const PROBES: usize = 3;

enum Server<'a> {
    ClickHouse(clickhouse::Server<'a>),
    Doris(doris::Server<'a>),
}

impl<'a> Server<'a> {
    async fn connect(database: &'a Database, tag: &'a str) -> Result<Self> {
        Ok(match database.engine {
            Engine::ClickHouse => Self::ClickHouse(clickhouse::Server::new(database, tag).await?),
            _ => Self::Doris(doris::Server::connect(database, tag).await?),
        })
    }

    /// Makes sure that the statements will be seen to their end, and that a sweep would find them.
    async fn prepare(&mut self, statements: &[Statement]) -> Result<()> {
        match self {
            Self::ClickHouse(server) => server.prepare(statements).await,
            Self::Doris(server) => server.prepare().await,
        }
    }

    /// Runs a statement to its end. Returns how many rows it gave or wrote, if the server says.
    async fn run(
        &mut self,
        statement: &Statement,
        rows: Option<&mut Rows<'_, '_>>,
    ) -> Result<Option<u64>, Fault> {
        match self {
            Self::ClickHouse(server) => server.run(statement, rows).await,
            Self::Doris(server) => server.run(statement, rows).await,
        }
    }

    async fn is_running(&mut self) -> Result<bool> {
        match self {
            Self::ClickHouse(server) => server.is_running().await,
            Self::Doris(server) => Ok(!server.running().await?.is_empty()),
        }
    }

    async fn kill(&mut self) -> Result<()> {
        let killed = match self {
            Self::ClickHouse(server) => server.kill().await,
            Self::Doris(server) => server.kill().await,
        };
        // Servers refuse to kill what has just ended.
        if killed.is_err() && self.is_running().await? { killed } else { Ok(()) }
    }

    async fn close(self) {
        if let Self::Doris(server) = self {
            server.close().await;
        }
    }
}

/// Where the rows of the last statement go.
struct Rows<'a, 'f> {
    first: Option<Row>,
    export: Option<&'a mut CsvFile<'f>>,
}

impl Rows<'_, '_> {
    /// Whether a further row is of any use.
    fn wants_more(&self) -> bool {
        self.export.is_some() || self.first.is_none()
    }

    fn push(&mut self, row: Row) -> Result<(), String> {
        match &mut self.export {
            Some(file) => file.push(&row)?,
            None => _ = self.first.get_or_insert(row),
        }
        Ok(())
    }

    /// For a result with no rows.
    fn name_columns<'n>(
        &mut self,
        names: impl ExactSizeIterator<Item = &'n str>,
    ) -> Result<(), String> {
        self.export.as_mut().map_or(Ok(()), |file| file.write_header(names))
    }
}

pub async fn ping(database: &Database) -> Result<()> {
    let tag = format!("remora-ping-{:032x}", fastrand::u128(..));
    let mut server = Server::connect(database, &tag).await?;
    let prepared = server.prepare(&[]).await;
    server.close().await;
    prepared
}

pub async fn submit(attempt: &Attempt<Sql>, tag: &str) -> Result<Outputs> {
    let (settings, database) = (&attempt.settings, attempt.connection()?);
    let statements = rules::plan(settings, database.engine).map_err(EngineError::not_submitted)?;
    let export = settings.export.as_ref().map(CsvFile::create).transpose();
    let export = export.map_err(EngineError::NotSubmitted)?;
    let mut server = Server::connect(database, tag).await.map_err(EngineError::not_submitted)?;
    let outputs = run(&mut server, &statements, export, attempt).await;
    server.close().await;
    outputs
}

async fn run(
    server: &mut Server<'_>,
    statements: &[Statement],
    mut export: Option<CsvFile<'_>>,
    attempt: &Attempt<Sql>,
) -> Result<Outputs> {
    server.prepare(statements).await.map_err(EngineError::not_submitted)?;
    let changes = Changes::of(statements, attempt.settings.idempotent);
    let mut rows = Rows { first: None, export: export.as_mut() };
    for (index, statement) in statements.iter().enumerate() {
        let place = &statement.place;
        changes.mark(index, attempt)?;
        eprintln!("{place} starts");
        let count =
            server.run(statement, (index + 1 == statements.len()).then_some(&mut rows)).await;
        match count.map_err(|fault| changes.failure(index, fault))? {
            Some(count) => eprintln!("{place} is done, rows: {count}"),
            None => eprintln!("{place} is done"),
        }
    }
    let first_row = rows.first.unwrap_or_default();
    let outputs = match export {
        Some(mut file) => {
            let count = file.sync().and_then(|count| file.publish().map(|()| count));
            count.and_then(|count| sql::outputs(count_as_row(count)).map_err(|it| it.0))
        }
        None => sql::outputs(first_row).map_err(|it| it.0),
    };
    outputs.map_err(|cause| changes.late_failure(cause))
}

/// Whether a statement with the tag runs. With `settles`, a no also holds for one on its way.
pub async fn is_running(database: &Database, tag: &str, settles: bool) -> Result<bool> {
    let mut server = Server::connect(database, tag).await?;
    let mut answer = server.is_running().await;
    let settled = Instant::now() + SETTLE_TIME;
    while settles && answer == Ok(false) && Instant::now() < settled {
        tokio::time::sleep(SETTLE_TIME / 4).await;
        answer = server.is_running().await;
    }
    server.close().await;
    answer
}

pub async fn kill(database: &Database, tag: &str) -> Result<()> {
    let mut server = Server::connect(database, tag).await?;
    let killed = server.kill().await;
    server.close().await;
    killed
}

fn several_servers(database: &Database) -> EngineError {
    EngineError::Rejected(format!(
        "{}:{} leads to several servers that do not list each other's statements, so a statement \
         could not be stopped: give the address of one",
        database.host,
        database.port()
    ))
}
