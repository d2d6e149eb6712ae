//! What a worker puts off until no attempt has begun or ended for a moment.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use crate::{Worker, blocking};

const IDLE_AFTER: Duration = Duration::from_secs(1);

impl Worker {
    pub(crate) fn note_activity(&self) {
        self.activity.send_replace(());
    }

    /// Lets spare supervisors go, and empties the trash.
    pub(crate) async fn tidy_when_idle(self: &Arc<Self>) -> Infallible {
        let mut activity = self.activity.subscribe();
        loop {
            activity.mark_unchanged();
            tokio::time::sleep(IDLE_AFTER).await;
            let since = activity.clone();
            let is_idle = move || matches!(since.has_changed(), Ok(false));
            if is_idle() {
                self.fork_server.shrink();
                let emptied = blocking(self, |it| it.config.data_dir.trash().empty(is_idle)).await;
                if let Err(error) = emptied {
                    tracing::warn!("cannot remove what is left of old attempts' folders: {error}");
                }
                _ = activity.changed().await;
            }
        }
    }
}
