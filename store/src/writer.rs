//! What a master's committer carries from one batch to the next. Losing it costs only time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use remora_core::id::RunId;
use remora_core::secret::sealed::Cipher;
use sqlx::PgConnection;
use tokio::sync::watch;

use crate::locked_run::LockedRun;
use crate::pipeline::Prepared;
use crate::primary::Sessions;
use crate::{Result, Sink, Store, random};

/// The cache is cleared when its runs take this much memory.
const CACHE_LIMIT_BYTES: usize = 64 << 20;
/// An idle writer keeps this much, so that the end of a long task need not load its run.
const IDLE_CACHE_LIMIT_BYTES: usize = 1 << 20;

pub struct Writer {
    pub(crate) store: Store,
    pub(crate) id: i64,
    pub(crate) fence_timeout: Duration,
    pub(crate) cipher: Arc<dyn Cipher>,
    /// Where the runs' milestones go.
    pub(crate) sinks: Vec<Sink>,
    /// A batch takes the connection, and gives it back by committing. A batch that fails or is
    /// dropped closes it, which rolls the transaction back.
    connection: Option<PgConnection>,
    /// What that connection has prepared.
    pub(crate) prepared: Prepared,
    /// Changes when connections are given up on.
    sessions: watch::Receiver<Sessions>,
    /// Live runs as this writer last committed them. An entry is used only if the run's row still
    /// has the same revision.
    cache: HashMap<RunId, LockedRun>,
    cache_bytes: usize,
}

impl Store {
    pub fn writer(&self, fence_timeout: Duration, cipher: Arc<dyn Cipher>) -> Writer {
        Writer {
            store: self.clone(),
            id: i64::from_ne_bytes(random()),
            fence_timeout,
            cipher,
            sinks: Vec::new(),
            connection: None,
            prepared: Prepared::default(),
            sessions: self.primary.sessions.subscribe(),
            cache: HashMap::new(),
            cache_bytes: 0,
        }
    }
}

impl Writer {
    #[must_use]
    pub fn exporting_to(self, sinks: Vec<Sink>) -> Self {
        Self { sinks, ..self }
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    pub fn clear_cache(&mut self) {
        (self.cache, self.cache_bytes) = Default::default();
    }

    pub fn note_idleness(&mut self) {
        if self.cache_bytes > IDLE_CACHE_LIMIT_BYTES {
            self.clear_cache();
        }
    }

    pub(crate) async fn connection(&mut self) -> Result<PgConnection> {
        let is_given_up = self.sessions.borrow_and_update().has_changed();
        match self.connection.take().filter(|_| !is_given_up) {
            Some(connection) => Ok(connection),
            None => {
                self.prepared = Prepared::default();
                Ok(self.store.pool().acquire().await?.detach())
            }
        }
    }

    pub(crate) fn take_cached(&mut self, run: RunId) -> Option<LockedRun> {
        self.cache.remove(&run).inspect(|locked| self.cache_bytes -= locked.bytes())
    }

    /// The runs must be those of a commit that the database has confirmed.
    pub(crate) fn put_back(
        &mut self,
        connection: PgConnection,
        runs: impl Iterator<Item = LockedRun>,
    ) {
        self.connection = Some(connection);
        for locked in runs {
            self.cache_bytes += locked.bytes();
            self.cache.insert(locked.id(), locked);
        }
        if self.cache_bytes > CACHE_LIMIT_BYTES {
            self.clear_cache();
        }
    }
}
