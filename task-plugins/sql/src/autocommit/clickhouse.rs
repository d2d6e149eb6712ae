//! ClickHouse, over HTTP. A statement's `query_id` is the tag and a number.

use std::time::Duration;

use remora_plugin_sdk::sql::{Dialect, Fault, Statement};
use remora_plugin_sdk::{EngineError, Result, http};
use reqwest::header::CONNECTION;
use reqwest::{Client, RequestBuilder, Response, Url};

use super::{PROBES, Rows, rules, several_servers, tsv};
use crate::database::{Database, Engine, Tls};
use crate::version;

/// For Remora's own queries.
const ASK_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_LIMIT_BYTES: usize = 4 << 10;

const SESSION_NOT_FOUND: u32 = 372;
/// A server may let go of the session only after it has answered the request before.
const SESSION_IS_LOCKED: u32 = 373;
const LOCKED_TRIES: usize = 200;
const LOCKED_PAUSE: Duration = Duration::from_millis(50);

/// Errors that come before any row is written: of syntax, names, types of arguments, settings,
/// permissions, the session, and too many queries. After any other, earlier blocks stay.
const REFUSALS: [u32; 22] = [
    16,
    20,
    42,
    43,
    46,
    47,
    57,
    60,
    62,
    81,
    82,
    115,
    164,
    192,
    193,
    194,
    202,
    215,
    SESSION_NOT_FOUND,
    SESSION_IS_LOCKED,
    497,
    516,
];

/// An error keeps its code when it comes from a shard, a host of `ON CLUSTER` or a materialized
/// view. These words then mark it, and the other shards, hosts or tables may have been written.
const PASSED_ON: [&str; 4] =
    ["Received from", "Insertion status", "There was an error on", "while pushing to view"];

/// While one of these is 0, a statement returns before its work is done. Each with a value that waits.
const WAITS: [(&str, u8); 3] =
    [("insert_distributed_sync", 1), ("mutations_sync", 2), ("wait_for_async_insert", 1)];

pub struct Server<'a> {
    database: &'a Database,
    tag: &'a str,
    url: Url,
    client: Client,
    /// How many statements it has been sent.
    sent: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Session {
    None,
    New,
    /// The server refuses the request unless it has the session.
    Existing,
}

enum Error {
    /// Nothing was sent.
    NoConnection(String),
    Server {
        code: u32,
        message: String,
    },
    /// The reply was lost, or came from something else, such as a proxy.
    NoAnswer(String),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() {
            return Self::NoConnection(http::cause(error));
        }
        Self::NoAnswer(format!("the connection was lost: {}", http::cause(error)))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::NoConnection(cause) => Self::NoEffect(format!("cannot connect: {cause}")),
            Error::Server { code, message }
                if REFUSALS.contains(&code) && !PASSED_ON.iter().any(|it| message.contains(it)) =>
            {
                Self::NoEffect(message)
            }
            Error::Server { message, .. } | Error::NoAnswer(message) => {
                Self::MayHaveEffect(message)
            }
        }
    }
}

impl<'a> Server<'a> {
    pub async fn new(database: &'a Database, tag: &'a str) -> Result<Self> {
        let (host, port) = (&database.host, database.port());
        let has_tls = match database.tls {
            Tls::Disable => false,
            // HTTP cannot ask whether the server has it.
            Tls::Prefer => matches!(port, 443 | 8443),
            Tls::Require | Tls::Verify => true,
        };
        let host = match host.parse::<std::net::Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => host.to_string(),
        };
        let url =
            Url::parse(&format!("{}://{host}:{port}/", if has_tls { "https" } else { "http" }));
        let url = url.ok().filter(|_| !host.contains(['/', '@', '?', '#', '\\']));
        let url =
            url.ok_or_else(|| EngineError::Rejected("`host` is no name or address".into()))?;
        let client = http::client_trusting(&url, database.ca_file.as_deref()).await;
        let client = client.map_err(|error| EngineError::Rejected(format!("{host} {error}")))?;
        Ok(Self { database, tag, url, client, sent: 0 })
    }

    pub async fn prepare(&self, statements: &[Statement]) -> Result<()> {
        let version = self.ask("SELECT version()", Session::New).await?;
        if let Some(message) = version::too_old(Engine::ClickHouse, &version) {
            return Err(EngineError::Rejected(message));
        }
        for _ in 0..PROBES {
            self.ask("SELECT 1", Session::Existing).await?;
        }
        // As a parameter of each request, it would undo the script's own USE.
        let database = self.database.database.replace('\\', "\\\\").replace('`', "\\`");
        self.ask(&format!("USE `{database}`"), Session::Existing).await?;
        self.is_running().await.map_err(|error| match error {
            EngineError::Rejected(cause) => EngineError::Rejected(format!(
                "the user needs SELECT on system.processes, for a statement to be stopped: {cause}"
            )),
            other => other,
        })?;
        // A user who may only read can change no setting.
        if statements.iter().any(rules::changes) {
            self.set_waits(statements).await
        } else {
            Ok(())
        }
    }

    async fn set_waits(&self, statements: &[Statement]) -> Result<()> {
        let names = WAITS.map(|(name, _)| Dialect::ClickHouse.string(name)).join(", ");
        let sql = format!("SELECT name, value FROM system.settings WHERE name IN ({names})");
        let settings = self.ask(&sql, Session::Existing).await?;
        for (name, value) in WAITS {
            if settings.lines().any(|line| line.split_once('\t') == Some((name, "0"))) {
                self.ask(&format!("SET {name} = {value}"), Session::Existing).await?;
            }
        }
        let is_mutation = |statement: &&Statement| {
            let words = statement.words();
            statement.starts_with("alter")
                && !words.iter().any(|word| word == "ttl")
                && words.iter().any(|word| word == "delete" || word == "update")
        };
        match statements.iter().find(is_mutation) {
            Some(mutation) if !settings.contains("mutations_sync") => {
                Err(EngineError::Rejected(format!(
                    "{}: this server has no `mutations_sync`, so the task would end before the \
                     rows have changed: upgrade ClickHouse, or drop or replace a partition",
                    mutation.place
                )))
            }
            _ => Ok(()),
        }
    }

    pub async fn run(
        &mut self,
        statement: &Statement,
        rows: Option<&mut Rows<'_, '_>>,
    ) -> Result<Option<u64>, Fault> {
        self.sent += 1;
        let (mut sql, id) = (statement.text(), format!("{}-{}", self.tag, self.sent));
        let is_query = rules::is_query(statement);
        if is_query && rows.is_some() {
            // The server then refuses a FORMAT of the script's own, which could not be read.
            sql += &format!("\nFORMAT {}", tsv::FORMAT);
        }
        let request = || {
            let query = [("query_id", &*id), ("default_format", tsv::FORMAT)];
            self.request(&sql, Session::Existing).query(&query)
        };
        let mut reply = send(request).await?;
        let written = written_rows(&reply).filter(|_| statement.starts_with("insert"));
        let Some(rows) = rows else {
            while reply.chunk().await.map_err(Error::from)?.is_some() {}
            return Ok(written);
        };
        let mut reader = tsv::Reader::default();
        while let Some(chunk) = reply.chunk().await.map_err(Error::from)? {
            reader.read(&chunk, rows).map_err(Fault::MayHaveEffect)?;
        }
        Ok(reader.finish(rows).map_err(Fault::MayHaveEffect)?.or(written))
    }

    pub async fn is_running(&self) -> Result<bool> {
        let sql = format!("SELECT count() FROM system.processes WHERE {}", self.is_tagged());
        let count = self.ask(&sql, Session::None).await?.trim().parse::<u64>();
        let unreadable = |_| self.explain(Error::NoAnswer("this is not ClickHouse's reply".into()));
        Ok(count.map_err(unreadable)? > 0)
    }

    pub async fn kill(&self) -> Result<()> {
        let sql = format!("KILL QUERY WHERE {} ASYNC", self.is_tagged());
        self.ask(&sql, Session::None).await.map(drop)
    }

    fn is_tagged(&self) -> String {
        format!("query_id LIKE {}", Dialect::ClickHouse.string(&format!("{}-%", self.tag)))
    }

    /// Runs a short query of Remora's own.
    async fn ask(&self, sql: &str, session: Session) -> Result<String> {
        let query = [("default_format", "TabSeparated")];
        let reply = send(|| self.request(sql, session).query(&query).timeout(ASK_TIMEOUT)).await;
        let body = http::body(reply.map_err(|error| self.explain(error))?).await;
        let body = body.map_err(|error| self.explain(Error::NoAnswer(error.0)))?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    fn request(&self, sql: &str, session: Session) -> RequestBuilder {
        let Database { user, password, .. } = self.database;
        // Otherwise the status is 200 as soon as there is a row, whatever comes of the statement.
        let mut query = vec![("wait_end_of_query", "1")];
        query.extend((session != Session::None).then_some(("session_id", self.tag)));
        query.extend((session == Session::Existing).then_some(("session_check", "1")));
        // A kept connection could close as a statement is sent, which would leave that in doubt.
        let request = self.client.post(self.url.clone()).header(CONNECTION, "close");
        request.basic_auth(user, password.as_deref()).query(&query).body(sql.to_owned())
    }

    fn explain(&self, error: Error) -> EngineError {
        let Database { host, user, .. } = self.database;
        let with =
            |cause| format!("cannot query {host}:{} as {user}: {cause}", self.database.port());
        match error {
            Error::Server { code: SESSION_NOT_FOUND, .. } => several_servers(self.database),
            Error::Server { message, .. } => EngineError::Rejected(with(message)),
            Error::NoConnection(cause) | Error::NoAnswer(cause) => {
                EngineError::Unreachable(with(cause))
            }
        }
    }
}

async fn send(request: impl Fn() -> RequestBuilder) -> Result<Response, Error> {
    for _ in 1..LOCKED_TRIES {
        match check(request().send().await?).await {
            Err(Error::Server { code: SESSION_IS_LOCKED, .. }) => {}
            answer => return answer,
        }
        tokio::time::sleep(LOCKED_PAUSE).await;
    }
    check(request().send().await?).await
}

async fn check(mut reply: Response) -> Result<Response, Error> {
    let status = reply.status();
    // A server that is set to send its progress in headers has sent its status before them.
    if status.is_success() && !reply.headers().contains_key("x-clickhouse-exception-code") {
        return Ok(reply);
    }
    let mut body = Vec::new();
    while body.len() < ERROR_LIMIT_BYTES
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(ERROR_LIMIT_BYTES);
    let message = String::from_utf8_lossy(&body).trim().to_owned();
    let number = message.strip_prefix("Code: ").and_then(|rest| rest.split([',', '.']).next());
    Err(match number.and_then(|number| number.parse().ok()) {
        Some(code) => Error::Server { code, message },
        None => Error::NoAnswer(format!("{status}: {message}")),
    })
}

fn written_rows(reply: &Response) -> Option<u64> {
    let summary = reply.headers().get("x-clickhouse-summary")?.as_bytes();
    http::field::<String>(summary, "/written_rows")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_by_one_shard_host_or_view_may_have_left_rows_in_the_others() {
        let is_refusal = |code: u32, message: &str| {
            let error = Error::Server { code, message: message.to_owned() };
            matches!(Fault::from(error), Fault::NoEffect(_))
        };
        assert!(is_refusal(60, "Table web.hits does not exist"));
        assert!(!is_refusal(241, "Memory limit exceeded"));
        assert!(!is_refusal(202, "Received from ch2:9000. Too many simultaneous queries"));
        assert!(!is_refusal(60, "There was an error on [ch2:9000]: Code: 60"));
        assert!(!is_refusal(60, "Table web.pages does not exist: while pushing to view web.daily"));
    }
}
