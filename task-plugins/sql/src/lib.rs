//! The `sql` plugin, for PostgreSQL and MySQL, and in `autocommit` for engines with no transactions.
//!
//! A server goes on with a statement after its client has died. So an attempt's one session is
//! tagged with the submission key, and is the application that a sweep finds and cancels.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod autocommit;
mod commit;
mod database;
mod export;
mod load;
mod mysql;
mod notices;
mod plan;
mod postgres;
mod session;
mod settings;
mod version;

use std::collections::BTreeMap;
use std::time::Duration;

use remora_plugin_sdk::sql::{self, Row};
use remora_plugin_sdk::{
    AppId, Attempt, EngineError, Plugin, Rejected, Result, State, Status, Submitted,
};
use tracing::instrument::WithSubscriber;

use crate::commit::{Committed, Work};
pub use crate::database::Database;
use crate::export::CsvFile;
use crate::notices::PostgresNotices;
use crate::plan::{Effect, Step};
use crate::session::{Done, engine_error, explain};
pub use crate::settings::Settings;

/// Runs SQL statements.
pub struct Sql;

type Outputs = BTreeMap<String, String>;

impl Plugin for Sql {
    const NAME: &'static str = "sql";
    type Settings = Settings;
    type Connection = Database;

    /// A session gets no statement until the server has confirmed its tag. Where only statements
    /// have one, `find` itself waits.
    const SETTLE_TIME: Duration = Duration::ZERO;

    const UNREPEATABLE: bool = true;

    /// With transactions, even a query may call a function that writes.
    fn is_unrepeatable(&self, attempt: &Attempt<Self>) -> bool {
        let engine = attempt.connection.as_ref().map(|it| it.engine);
        let script = engine.filter(|it| !it.has_transactions()).zip(attempt.settings.source());
        !attempt.settings.idempotent
            && script.is_none_or(|(engine, source)| source.may_change(engine.dialect()))
    }

    fn check(&self, settings: &Settings, has_connection: bool) -> Result<(), Rejected> {
        settings.check(has_connection).map_err(Rejected)
    }

    async fn submit(&self, attempt: &Attempt<Self>) -> Result<Submitted> {
        let outputs = if attempt.connection()?.engine.has_transactions() {
            submit_in_session(attempt).await.map_err(|error| match error {
                EngineError::InDoubt(reason) if attempt.settings.idempotent => {
                    EngineError::Rejected(reason)
                }
                other => other,
            })
        } else {
            autocommit::submit(attempt, &tag(attempt)).await
        };
        Ok(Submitted { outputs: outputs?, ..Submitted::default() })
    }

    async fn find(&self, attempt: &Attempt<Self>) -> Result<Vec<AppId>> {
        live(attempt, true).await
    }

    /// A server keeps no record of a session or a statement that has ended.
    async fn status(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<Status> {
        let is_live = live(attempt, false).await?.contains(id);
        if is_live { Ok(State::Live.into()) } else { Err(EngineError::Unknown) }
    }

    async fn cancel(&self, attempt: &Attempt<Self>, id: &AppId) -> Result<()> {
        let database = attempt.connection()?;
        if database.engine.has_transactions() {
            inquire(attempt, Some(id)).await.map(drop)
        } else {
            autocommit::kill(database, &tag(attempt)).await
        }
    }
}

async fn submit_in_session(attempt: &Attempt<Sql>) -> Result<Outputs> {
    let (settings, database) = (&attempt.settings, attempt.connection()?);
    let steps = plan::steps(settings, database.engine).map_err(EngineError::not_submitted)?;
    if let Some(load) = &settings.load {
        load::check_readable(load).map_err(EngineError::NotSubmitted)?;
    }
    let export = settings.export.as_ref().map(CsvFile::create).transpose();
    let mut export = export.map_err(EngineError::NotSubmitted)?;

    let (tag, is_atomic) = (tag(attempt), settings.transaction.unwrap_or(true));
    let mut session = database.connect(Some(&tag)).await.map_err(EngineError::not_submitted)?;
    // It is not refused, since servers such as Greenplum give an old version as their own.
    let version = session.version().await.unwrap_or_default();
    if let Some(message) = version::too_old(database.engine, &version) {
        eprintln!("WARNING: {message}");
    }
    let mut work = Work { session, database, tag, is_atomic };
    let running = run(&mut work, &steps, export.as_mut(), attempt);
    let outputs = running.with_subscriber(PostgresNotices).await;
    work.session.close().await;
    let outputs = outputs?;
    export.map_or(Ok(()), CsvFile::publish).map_err(|cause| {
        EngineError::InDoubt(format!("the statements have committed, but {cause}"))
    })?;
    Ok(outputs)
}

async fn live(attempt: &Attempt<Sql>, settles: bool) -> Result<Vec<AppId>> {
    let (database, tag) = (attempt.connection()?, tag(attempt));
    if database.engine.has_transactions() {
        return Ok(inquire(attempt, None).await?.iter().map(|id| AppId(id.to_string())).collect());
    }
    let is_running = autocommit::is_running(database, &tag, settles).await?;
    Ok(Vec::from_iter(is_running.then_some(AppId(tag))))
}

fn mark_in_doubt(attempt: &Attempt<Sql>) -> Result<()> {
    if attempt.settings.idempotent { Ok(()) } else { attempt.mark_in_doubt() }
}

fn tag(attempt: &Attempt<Sql>) -> String {
    format!("remora-{}", attempt.key)
}

/// Lists the attempt's sessions, and ends `to_end` if it is still one of them: IDs are reused.
async fn inquire(attempt: &Attempt<Sql>, to_end: Option<&AppId>) -> Result<Vec<u64>> {
    let mut session = attempt.connection()?.connect(None).await?;
    let asking = async {
        let ids = session.tagged(&tag(attempt)).await?;
        let to_end = to_end.and_then(|id| id.0.parse().ok()).filter(|id| ids.contains(id));
        if let Some(id) = to_end {
            session.end(id).await?;
        }
        Ok(ids)
    };
    let answer = asking.await;
    session.close().await;
    answer.map_err(engine_error)
}

/// After an error, closing the session rolls back what is open.
async fn run(
    work: &mut Work<'_>,
    steps: &[Step<'_>],
    mut export: Option<&mut CsvFile<'_>>,
    attempt: &Attempt<Sql>,
) -> Result<Outputs> {
    if work.is_atomic {
        let refusal = |error| EngineError::Rejected(format!("cannot begin: {}", explain(&error)));
        work.session.begin().await.map_err(refusal)?;
    }
    let mut first_row = Row::new();
    for (index, step) in steps.iter().enumerate() {
        let (statement, place) = match step {
            Step::Statement(statement) => (statement, &statement.place),
            Step::Load(load) => {
                let place = format!("the load into {}", load.table);
                eprintln!("{place} starts");
                // The script has ended the transaction, and a load must still be all or nothing.
                if !work.is_atomic {
                    work.session.begin().await.map_err(|error| work.failure(&place, &error))?;
                }
                let rows = load::load(&mut work.session, load).await;
                let rows = rows.map_err(|error| work.file_failure(&place, error))?;
                eprintln!("{place} is done, rows: {rows}");
                first_row = count_as_row(rows);
                continue;
            }
        };
        let (effect, is_last) =
            (Effect::of(statement, work.database.engine), index + 1 == steps.len());
        if is_last && !(work.is_atomic && effect == Effect::None) {
            mark_in_doubt(attempt)?;
        }
        eprintln!("{place} starts");
        if effect == Effect::Commits {
            let committed = work.commit(statement.text()).await?;
            eprintln!("{place} is done");
            match committed {
                _ if is_last => return Ok(BTreeMap::new()),
                Committed::AsUsual => work.is_atomic = false,
                Committed::SessionLost => {
                    return Err(EngineError::InDoubt(format!(
                        "{place} has committed, but the connection was lost, and the rest did not run"
                    )));
                }
            }
            continue;
        }
        work.is_atomic &= effect == Effect::None;
        let done = if let Some(file) = export.as_mut().filter(|_| is_last) {
            let rows = file.fill(&mut work.session, statement).await;
            let rows = rows.map_err(|error| work.file_failure(place, error))?;
            Done { rows, first_row: Some(count_as_row(rows)) }
        } else {
            let next = steps.get(index + 1).and_then(Step::statement);
            let done = work.session.run(statement, is_last).await;
            let done = done.map_err(|error| work.failure(place, &error))?;
            if !next.is_some_and(notices::asks_about_previous) {
                work.session.log_warnings().await.map_err(|error| work.failure(place, &error))?;
            }
            done
        };
        eprintln!("{place} is done, rows: {}", done.rows);
        first_row = done.first_row.unwrap_or_default();
    }
    let outputs = sql::outputs(first_row)?;
    mark_in_doubt(attempt)?;
    // Also without `transaction`: one that the script left open would be lost behind a success.
    work.commit("COMMIT".into()).await?;
    Ok(outputs)
}

/// A load and an export have one output, which is how many rows they moved.
fn count_as_row(rows: u64) -> Row {
    vec![("rows".to_owned(), Some(rows.to_string()))]
}
