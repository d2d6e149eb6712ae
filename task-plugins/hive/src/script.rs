//! Runs a task's statements in a session that is on record.

use remora_plugin_sdk::sql::{self, Changes, Fault, Row, Statement};
use remora_plugin_sdk::{Attempt, EngineError, Result, Submitted};

use crate::error::Error;
use crate::product::Kind;
use crate::record::{Records, view_name};
use crate::session::Session;
use crate::sweep::{self, Purpose};
use crate::{Hive, effect, tags, variables};

/// Why a script has stopped before its end.
struct Stopped {
    /// The index of the statement.
    at: usize,
    error: Error,
}

pub async fn run(attempt: &Attempt<Hive>) -> Result<Submitted> {
    let settings = &attempt.settings;
    let conf: Vec<_> = settings.conf.iter().map(|(name, it)| (name.as_str(), &**it)).collect();
    let session = Session::open_any(attempt.connection()?, &conf).await;
    let mut session = session.map_err(EngineError::not_submitted)?;
    eprintln!("connected to {} at {}", session.product, session.server.address);
    let statements = match prepare(&mut session, attempt).await {
        Ok(statements) => statements,
        Err(error) => {
            session.close().await;
            return Err(error);
        }
    };

    let changes = Changes::of(&statements, settings.idempotent);
    let outcome = run_all(&mut session, attempt, &statements, &changes).await;
    // Otherwise a statement may be running, and the sweep needs the record to end it.
    if matches!(outcome, Ok(_) | Err(Stopped { error: Error::Refused(_), .. })) {
        finish(session, &attempt.key).await;
    }
    let row = outcome.map_err(|stopped| stopped.verdict(&statements, &changes))?;
    let outputs = sql::outputs(row).map_err(|rejected| changes.late_failure(rejected.0))?;
    Ok(Submitted { outputs, ..Submitted::default() })
}

/// Takes a session in which nothing runs off the record, and closes it. No sweep follows a success.
async fn finish(mut session: Session<'_>, key: &str) {
    let warehouse = session.warehouse;
    let removed = async { Records::of(&mut session).await?.remove(key).await }.await;
    session.close().await;
    // The connection may have been lost just now, or the script may have given up its rights.
    if removed.is_err()
        && let Err(error) = sweep::visit(warehouse, key, Purpose::End).await
    {
        eprintln!("the view {} is left behind: {error}", view_name(key));
    }
}

/// Reads the script in the server's dialect, sets the session up, and puts it on record.
async fn prepare(session: &mut Session<'_>, attempt: &Attempt<Hive>) -> Result<Vec<Statement>> {
    let statements = attempt.settings.source().statements(session.product.dialect());
    let statements = statements.map_err(EngineError::not_submitted)?;
    variables::check_all_set(&statements, attempt.settings.conf.keys())
        .map_err(EngineError::not_submitted)?;
    session.check_is_found().await.map_err(EngineError::not_submitted)?;
    session.use_database().await.map_err(EngineError::not_submitted)?;
    set_up(session, attempt).await.map_err(EngineError::not_submitted)?;

    let kind = session.product.kind;
    let mut records = Records::of(session).await.map_err(EngineError::not_submitted)?;
    let drops_record = |it: &&Statement| effect::drops_database(it, &records.database);
    if let Some(statement) = statements.iter().find(drops_record).filter(|_| kind == Kind::Hive) {
        return Err(EngineError::NotSubmitted(format!(
            "{} drops the database in which the session is on record: set the connection's \
             `session_database` to another",
            statement.place
        )));
    }
    // Any later failure is followed by a sweep, which could not end while this question is refused.
    records.exists(&attempt.key).await.map_err(EngineError::not_submitted)?;
    records.add(&attempt.key).await?;
    Ok(statements)
}

/// Makes the settings on which a stop relies.
async fn set_up(session: &mut Session<'_>, attempt: &Attempt<Hive>) -> Result<(), Error> {
    if session.product.kind == Kind::Spark {
        // Before Spark 4, the tasks of a cancelled statement are by default left to finish.
        return session.ask("SET spark.sql.thriftServer.interruptOnCancel=true").await.map(drop);
    }
    if let Some(remedy) = tags::add(session, &attempt.key).await? {
        let problem = format!("the session's YARN applications cannot carry the key: {remedy}");
        if session.warehouse.yarn.is_some() {
            return Err(Error::Refused(problem));
        }
        eprintln!("{problem}");
    }
    Ok(())
}

/// Returns the first row of the last statement.
async fn run_all(
    session: &mut Session<'_>,
    attempt: &Attempt<Hive>,
    statements: &[Statement],
    changes: &Changes<'_>,
) -> Result<Row, Stopped> {
    let mut first_row = Row::new();
    for (at, statement) in statements.iter().enumerate() {
        let place = &statement.place;
        let stopped = |error: Error| Stopped { at, error };
        changes.mark(at, attempt).map_err(|error| stopped(Error::Refused(error.to_string())))?;
        eprintln!("{place} starts");
        let done = session.run(&statement.text()).await.map_err(stopped)?;
        match done.rows {
            0 => eprintln!("{place} is done"),
            rows => eprintln!("{place} is done, rows: {rows}"),
        }
        first_row = done.first_row;
        let may_undo_set_up = statement.starts_with("reset")
            || statement.starts_with("set") && statement.text().contains(".tag");
        if may_undo_set_up {
            set_up(session, attempt).await.map_err(stopped)?;
        }
    }
    Ok(first_row)
}

impl Stopped {
    fn verdict(self, statements: &[Statement], changes: &Changes) -> EngineError {
        let fault = match self.error {
            Error::Refused(reason) if !effect::may_have_written(&statements[self.at], &reason) => {
                Fault::NoEffect(reason)
            }
            error => Fault::MayHaveEffect(error.to_string()),
        };
        changes.failure(self.at, fault)
    }
}
