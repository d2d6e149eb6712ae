//! Doris and StarRocks, which speak MySQL's protocol but have neither its locks nor its binding.
//!
//! A statement starts with the tag in a comment, which `SHOW PROCESSLIST` shows to its own user.
//! It is killed and its connection left alone, so that it stays listed until it has really ended,
//! also on a frontend that has passed it on to the leader.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use remora_plugin_sdk::sql::{Dialect, Fault, Statement};
use remora_plugin_sdk::{EngineError, Result};
use sqlx::{AssertSqlSafe, Column, Connection, Either, Executor, MySqlConnection, Row as _};

use super::{PROBES, Rows, several_servers};
use crate::database::{Database, Engine};
use crate::session::{engine_error, explain};
use crate::{mysql, version};

/// What makes Doris list the sessions of all its frontends: the newer name, and the older.
/// StarRocks does so by itself if it can.
const ALL_FRONTENDS: [&str; 2] = ["fetch_all_fe_for_system_table", "show_all_fe_connection"];

/// These servers give nearly all errors one number, so only the words tell them apart.
const REFUSALS: [&str; 10] = [
    "syntax error",
    "analyzing error",
    "mismatched input",
    "no viable alternative",
    "does not exist",
    "doesn't exist",
    "unknown column",
    "unknown database",
    "unknown table",
    "command denied",
];
/// The frontend has lost the leader, to which it had passed the statement on.
const LOST_LEADER: [&str; 4] = ["forward", "transport", "socket", "timed out"];

pub struct Server<'a> {
    database: &'a Database,
    session: MySqlConnection,
    comment: String,
}

/// A row of a `SHOW`, by its columns' names in lower case. Versions differ in which they have.
struct Listed(BTreeMap<String, String>);

impl Listed {
    fn get(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    fn runs(&self, comment: &str) -> bool {
        self.get("info").starts_with(comment) && !self.get("command").eq_ignore_ascii_case("sleep")
    }

    /// A query's ID is good on any frontend, and a session's only on its own.
    fn kill(&self) -> Option<String> {
        Some(match self.get("queryid") {
            "" => format!("KILL QUERY {}", self.get("id").parse::<u64>().ok()?),
            id => format!("KILL QUERY {}", Dialect::Doris.string(id)),
        })
    }
}

impl<'a> Server<'a> {
    pub async fn connect(database: &'a Database, tag: &str) -> Result<Self> {
        // The driver's own SET has forms that these servers refuse. They always speak UTF-8.
        let options = mysql::options(database).timezone(None).set_names(false);
        let session = database.within_timeout(MySqlConnection::connect_with(&options)).await?;
        let mut server = Self { database, session, comment: format!("/* {tag} */ ") };
        if database.engine == Engine::Doris {
            for variable in server.ask("SHOW VARIABLES LIKE '%all_fe%'").await? {
                let name = variable.get("variable_name");
                if ALL_FRONTENDS.contains(&name) {
                    server.ask(&format!("SET {name} = true")).await?;
                }
            }
        }
        Ok(server)
    }

    pub async fn prepare(&mut self) -> Result<()> {
        let engine = self.database.engine;
        for variable in self.ask("SHOW VARIABLES LIKE 'version_comment'").await? {
            if let Some(message) = version::too_old(engine, variable.get("value")) {
                return Err(EngineError::Rejected(message));
            }
        }
        let sessions = self.ask(&format!("{}SHOW PROCESSLIST", self.comment)).await?;
        let Some(own) = sessions.iter().find(|it| it.runs(&self.comment)) else {
            return Err(EngineError::Rejected(
                "SHOW PROCESSLIST does not show the comment that a statement starts with, so a \
                 statement could not be stopped: connect with no proxy that rewrites SQL"
                    .into(),
            ));
        };
        let is_own = |it: &Listed| ["id", "host"].iter().all(|key| it.get(key) == own.get(key));
        for _ in 0..PROBES {
            let mut probe = Self::connect(self.database, "").await?;
            let sessions = probe.ask("SHOW PROCESSLIST").await;
            probe.close().await;
            if !sessions?.iter().any(is_own) {
                return Err(several_servers(self.database));
            }
        }
        Ok(())
    }

    pub async fn run(
        &mut self,
        statement: &Statement,
        mut rows: Option<&mut Rows<'_, '_>>,
    ) -> Result<Option<u64>, Fault> {
        let (text, comment) = (statement.text(), &self.comment);
        let (mut returned, mut affected) = (0, 0);
        let mut results = self.session.fetch_many(AssertSqlSafe(format!("{comment}{text}")));
        while let Some(result) = results.try_next().await.map_err(fault)? {
            match result {
                Either::Left(end) => affected += end.rows_affected(),
                Either::Right(row) => {
                    returned += 1;
                    if let Some(rows) = rows.as_mut().filter(|rows| rows.wants_more()) {
                        let row = mysql::to_text(row).map_err(|error| error.to_string());
                        row.and_then(|row| rows.push(row)).map_err(Fault::MayHaveEffect)?;
                    }
                }
            }
        }
        drop(results);
        if let Some(rows) = rows.filter(|rows| rows.export.is_some() && returned == 0) {
            // The driver gives the names of columns only with a row.
            let sql =
                format!("{comment}SELECT q.* FROM (SELECT 1) o LEFT JOIN ({text}\n) q ON 1 = 0");
            let row = self.session.fetch_one(AssertSqlSafe(sql)).await.map_err(fault)?;
            rows.name_columns(row.columns().iter().map(Column::name))
                .map_err(Fault::MayHaveEffect)?;
        }
        Ok(Some(if returned > 0 { returned } else { affected }))
    }

    /// For each statement with the tag, the SQL that kills it.
    pub async fn running(&mut self) -> Result<Vec<String>> {
        let sessions = self.ask("SHOW PROCESSLIST").await?;
        let kills: Option<_> =
            sessions.iter().filter(|it| it.runs(&self.comment)).map(Listed::kill).collect();
        kills.ok_or_else(|| EngineError::Rejected("SHOW PROCESSLIST gives no Id".into()))
    }

    pub async fn kill(&mut self) -> Result<()> {
        for kill in self.running().await? {
            self.ask(&kill).await?;
        }
        Ok(())
    }

    pub async fn close(self) {
        _ = self.session.close().await;
    }

    async fn ask(&mut self, sql: &str) -> Result<Vec<Listed>> {
        let rows = self.session.fetch_all(AssertSqlSafe(sql)).await.map_err(engine_error)?;
        let listed = rows.iter().map(|row| {
            let values = row.columns().iter().map(|column| {
                // Another session's statement may be cut within a character.
                let bytes: &[u8] = row.try_get_unchecked(column.ordinal()).unwrap_or_default();
                (column.name().to_lowercase(), String::from_utf8_lossy(bytes).into_owned())
            });
            Listed(values.collect())
        });
        Ok(listed.collect())
    }
}

fn fault(error: sqlx::Error) -> Fault {
    match error {
        sqlx::Error::Database(_) => server_fault(explain(&error)),
        _ => Fault::MayStillRun(explain(&error)),
    }
}

fn server_fault(message: String) -> Fault {
    let words = message.to_lowercase();
    if REFUSALS.iter().any(|it| words.contains(it)) {
        Fault::NoEffect(message)
    } else if LOST_LEADER.iter().any(|it| words.contains(it)) {
        Fault::MayStillRun(message)
    } else {
        Fault::MayHaveEffect(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(columns: &[(&str, &str)]) -> Listed {
        Listed(columns.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn a_statement_is_killed_by_its_querys_id_if_the_server_lists_that() {
        let (comment, info) = ("/* remora-1 */ ", ("info", "/* remora-1 */ insert into t"));
        let doris = listed(&[("id", "7"), ("command", "Query"), ("queryid", "9f1c-a2"), info]);
        let starrocks = listed(&[("id", "7"), ("command", "Query"), info]);
        assert!(doris.runs(comment) && starrocks.runs(comment) && !doris.runs("/* remora-2 */ "));
        assert_eq!(doris.kill().unwrap(), "KILL QUERY '9f1c-a2'");
        assert_eq!(starrocks.kill().unwrap(), "KILL QUERY 7");
        // An idle session still shows its last statement.
        assert!(!listed(&[("id", "7"), ("command", "Sleep"), info]).runs(comment));
    }

    #[test]
    fn an_error_that_is_not_known_to_come_first_may_have_left_rows() {
        let kind = |message: &str| server_fault(message.to_owned());
        assert!(matches!(kind("Getting analyzing error. Detail message: x"), Fault::NoEffect(_)));
        assert!(matches!(kind("Table [t] does not exist in database [d]"), Fault::NoEffect(_)));
        assert!(matches!(
            kind("java.net.SocketException: Connection reset"),
            Fault::MayStillRun(_)
        ));
        assert!(matches!(kind("Unknown error"), Fault::MayHaveEffect(_)));
    }
}
