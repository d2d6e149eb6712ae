//! Listening for other masters' commits.

use std::sync::Arc;
use std::time::Duration;

use remora_store::{Hint, Hints};
use tokio::task::JoinSet;

use crate::{Master, connection_test};

pub async fn run(master: Arc<Master>, own_writer: i64) {
    loop {
        if let Some(hints) =
            master.try_or_log("listen for hints", master.store.hints(own_writer)).await
        {
            // Whatever was hinted before now has been missed.
            master.look_again();
            tokio::select! {
                () = follow(&master, hints) => {}
                () = master.store.given_up() => {}
            }
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn follow(master: &Arc<Master>, mut hints: Hints) {
    let mut tests = JoinSet::new();
    while let Ok(Some(hint)) = hints.next().await {
        match hint {
            Hint::Work => {}
            Hint::Orders(attempt) => master.links.hint(attempt),
            Hint::ConnectionTest(id) => {
                while tests.try_join_next().is_some() {}
                tests.spawn(connection_test::answer(master.clone(), id));
            }
        }
        master.wake.committer.notify_one();
    }
}
