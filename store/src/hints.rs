//! Wake-up calls between masters. Masters also poll, so a lost hint costs only time.

use remora_core::id::AttemptId;
use sqlx::postgres::PgListener;

use crate::{Result, Store};

pub(crate) const CHANNEL: &str = "remora";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Work is queued that the sender could not place.
    Work,
    /// This attempt's orders may have changed.
    Orders(AttemptId),
    /// Some workers are to try a connection. Unlike the others, this hint has no poll behind it, so
    /// the test times out if it is lost.
    ConnectionTest(i64),
}

impl Hint {
    /// The payload names the sending writer, so that its master can ignore its own hints.
    pub(crate) fn payload(self, writer: i64) -> String {
        match self {
            Self::Work => format!("{writer} "),
            Self::Orders(attempt) => format!("{writer} {attempt}"),
            Self::ConnectionTest(id) => format!("{writer} test {id}"),
        }
    }
}

pub struct Hints {
    listener: PgListener,
    own: String,
}

impl Store {
    /// Listens for the hints of every writer except this one.
    pub async fn hints(&self, writer: i64) -> Result<Hints> {
        let mut listener = PgListener::connect_with(&self.pool()).await?;
        // An eager listener would reconnect in a loop, with no pause.
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(Hints { listener, own: writer.to_string() })
    }
}

impl Hints {
    /// The next hint, or `None` if some may have been lost.
    pub async fn next(&mut self) -> Result<Option<Hint>> {
        while let Some(sent) = self.listener.try_recv().await? {
            let (writer, attempt) = sent.payload().split_once(' ').unwrap_or_default();
            if let Some(Ok(id)) = attempt.strip_prefix("test ").map(str::parse) {
                return Ok(Some(Hint::ConnectionTest(id)));
            }
            if writer != self.own {
                return Ok(Some(attempt.parse().map_or(Hint::Work, Hint::Orders)));
            }
        }
        Ok(None)
    }
}
