//! The calls of HiveServer2's `TCLIService`. The numbers are those of the fields in its definition.

use std::time::Duration;

use crate::connection::Warehouse;
use crate::error::{Error, Result};
use crate::rows::Page;
use crate::server::Server;
use crate::thrift::Value;
use crate::transport::Channel;

const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// Hive compiles a statement within the call that starts it, and scans a table within a fetch.
const WORK_TIMEOUT: Duration = Duration::from_secs(6 * 60 * 60);
const PAGE_ROWS: i64 = 500;
const MESSAGE_LIMIT_CHARS: usize = 1500;

/// Version 8 has results by column, and is the last in which they are never an opaque blob.
const PROTOCOL_V8: i32 = 7;
const PROTOCOL_V6: i32 = 5;

pub enum Info {
    DbmsName = 17,
    DbmsVersion = 18,
}

#[derive(Clone, Copy)]
pub enum Fetch {
    Rows = 0,
    Log = 1,
}

/// A session's public ID and its secret. Whoever has it can act in the session, from any connection.
#[derive(Clone, Copy, PartialEq)]
pub struct SessionHandle(pub [u8; 32]);

impl SessionHandle {
    fn value(self) -> Value {
        let (id, secret) = self.0.split_at(16);
        let parts = vec![(1, Value::Bytes(id.into())), (2, Value::Bytes(secret.into()))];
        Value::Struct(vec![(1, Value::Struct(parts))])
    }
}

/// A statement on the server.
pub struct Operation(Value);

pub enum Progress {
    Running,
    Finished {
        has_rows: bool,
    },
    /// The server sets the state a moment before it sets the reason.
    Failed {
        reason: Option<String>,
    },
    /// Something other than the statement itself has ended it, perhaps as it was committing.
    Interrupted {
        how: &'static str,
    },
}

pub struct Client<'a>(Channel<'a>);

impl<'a> Client<'a> {
    pub async fn connect(warehouse: &'a Warehouse, server: &Server) -> Result<Self> {
        Channel::connect(warehouse, server).await.map(Self)
    }

    pub fn is_usable(&self) -> bool {
        self.0.is_usable()
    }

    pub async fn open_session(
        &mut self,
        user: Option<&str>,
        configuration: &[(String, String)],
    ) -> Result<SessionHandle> {
        let pairs =
            configuration.iter().map(|(name, it)| (name.as_str().into(), it.as_str().into()));
        let mut request = vec![(1, Value::I32(PROTOCOL_V8)), (4, Value::Map(pairs.collect()))];
        request.extend(user.map(|user| (2, user.into())));
        let reply = self.call("OpenSession", request, CALL_TIMEOUT).await?;
        if reply.i32(&[2]) < Some(PROTOCOL_V6) {
            return Err(Error::Refused("this server is older than Hive 0.13".into()));
        }
        let parts = [1, 2].map(|part| reply.bytes(&[3, 1, part]).unwrap_or_default()).concat();
        parts.try_into().map(SessionHandle).map_err(|_| Error::malformed("it names no session"))
    }

    /// Also ends the session's statements. A session that the server does not have counts as closed.
    pub async fn close_session(&mut self, session: SessionHandle) -> Result<()> {
        match self.call("CloseSession", vec![(1, session.value())], CALL_TIMEOUT).await {
            Err(Error::Refused(reason)) if reason.contains("Session does not exist") => Ok(()),
            closed => closed.map(drop),
        }
    }

    /// GetInfo would not tell, since Spark answers that without looking for the session.
    pub async fn has_session(&mut self, session: SessionHandle) -> Result<bool> {
        match self.call("GetCatalogs", vec![(1, session.value())], CALL_TIMEOUT).await {
            Ok(reply) => {
                if let Some(operation) = reply.get(&[2]) {
                    _ = self.close_operation(Operation(operation.clone())).await;
                }
                Ok(true)
            }
            Err(Error::Refused(reason)) => Ok(!reason.contains("Invalid SessionHandle")),
            Err(error) => Err(error),
        }
    }

    pub async fn info(&mut self, session: SessionHandle, info: Info) -> Result<String> {
        let request = vec![(1, session.value()), (2, Value::I32(info as i32))];
        Ok(self.call("GetInfo", request, CALL_TIMEOUT).await?.text(&[2, 1]).unwrap_or_default())
    }

    pub async fn start(&mut self, session: SessionHandle, sql: &str) -> Result<Operation> {
        let in_background = Value::Bool(true);
        let request = vec![(1, session.value()), (2, sql.into()), (4, in_background)];
        let reply = self.call("ExecuteStatement", request, WORK_TIMEOUT).await?;
        reply.get(&[2]).cloned().map(Operation).ok_or_else(|| Error::malformed("it has no handle"))
    }

    /// The server holds this call for up to a few seconds while the statement runs.
    pub async fn progress(&mut self, operation: &Operation) -> Result<Progress> {
        let request = vec![(1, operation.0.clone())];
        let reply = self.call("GetOperationStatus", request, CALL_TIMEOUT).await?;
        Ok(match reply.i32(&[2]).ok_or_else(|| Error::malformed("it has no state"))? {
            2 => {
                let has_rows = reply.bool(&[9]).or(operation.0.bool(&[3])).unwrap_or(false);
                Progress::Finished { has_rows }
            }
            3 => Progress::Interrupted { how: "somebody cancelled it on the server" },
            4 => Progress::Interrupted { how: "the server closed it" },
            5 => Progress::Failed { reason: reply.text(&[5]).map(|it| without_trace(&it)) },
            6 => Progress::Interrupted { how: "the server has lost track of it" },
            8 => Progress::Interrupted { how: "it ran into the server's own timeout" },
            _ => Progress::Running,
        })
    }

    /// The next page, which is empty at the end. Servers do not set `hasMoreRows` truthfully.
    pub async fn fetch(&mut self, operation: &Operation, what: Fetch) -> Result<Page> {
        let request = vec![
            (1, operation.0.clone()),
            (2, Value::I32(0)),
            (3, Value::I64(PAGE_ROWS)),
            (4, Value::I16(what as i16)),
        ];
        let limit = if matches!(what, Fetch::Rows) { WORK_TIMEOUT } else { CALL_TIMEOUT };
        Page::new(
            self.call("FetchResults", request, limit).await?.list(&[3, 3]).unwrap_or_default(),
        )
    }

    pub async fn column_names(&mut self, operation: &Operation) -> Result<Vec<String>> {
        let request = vec![(1, operation.0.clone())];
        let reply = self.call("GetResultSetMetadata", request, CALL_TIMEOUT).await?;
        let columns = reply.list(&[2, 1]).unwrap_or_default();
        Ok(columns.iter().map(|column| column.text(&[1]).unwrap_or_default()).collect())
    }

    pub async fn close_operation(&mut self, operation: Operation) -> Result<()> {
        self.call("CloseOperation", vec![(1, operation.0)], CALL_TIMEOUT).await.map(drop)
    }

    async fn call(
        &mut self,
        method: &str,
        request: Vec<(i16, Value)>,
        limit: Duration,
    ) -> Result<Value> {
        let reply = self.0.call(method, Value::Struct(request), limit).await?;
        match reply.i32(&[1, 1]).ok_or_else(|| Error::malformed("it has no status"))? {
            0..=2 => Ok(reply),
            _ => Err(Error::Refused(match reply.text(&[1, 5]) {
                Some(reason) => without_trace(&reason),
                None => format!("{method} failed, and the server gave no reason"),
            })),
        }
    }
}

/// An error's own words and its root cause, without the stack frames between them.
fn without_trace(message: &str) -> String {
    let head = message.split("\n\tat ").next().unwrap_or_default();
    let head = head.trim_start_matches("org.apache.hive.service.cli.HiveSQLException: ").trim();
    let mut text: String = head.chars().take(MESSAGE_LIMIT_CHARS).collect();
    let root = message.lines().filter_map(|line| line.strip_prefix("Caused by: ")).next_back();
    if let Some(root) = root.filter(|root| !text.contains(root)) {
        text = format!("{text}; caused by {root}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::without_trace;

    #[test]
    fn an_error_keeps_its_words_and_its_root_cause() {
        let message = "org.apache.hive.service.cli.HiveSQLException: Job failed\n\tat a.B(B.java:1)\n\
                       Caused by: x.Middle: m\n\tat c\nCaused by: x.Root: disk full\n\tat d";
        assert_eq!(without_trace(message), "Job failed; caused by x.Root: disk full");
        assert_eq!(without_trace("x.Root: a\n\tat b\nCaused by: x.Root: a"), "x.Root: a");
    }
}
