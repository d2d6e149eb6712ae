//! The commands that start a master, a worker or both.

mod connection;
mod embedded;
mod leftovers;
pub mod local;
pub mod master;
mod memory;
mod port;
mod providers;
pub mod run;
pub mod standalone;
pub mod worker;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::failure::Result;

/// SIGTERM and SIGINT, which from now on no longer end the process by themselves.
pub fn stop_signals() -> Result<mpsc::Receiver<()>> {
    let (sender, signals) = mpsc::channel(2);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, sender) = (signal(kind)?, sender.clone());
        tokio::spawn(async move {
            while signal.recv().await.is_some() && sender.send(()).await.is_ok() {}
        });
    }
    Ok(signals)
}
