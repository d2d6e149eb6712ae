//! The alert that the database's own disk is full.
//!
//! It cannot be a row like the others. So each master that notices sends it from memory, and records
//! it once there is room, together with the `recovered` that ends it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use remora_core::alert::{self, Event};
use remora_core::doctor::DatabaseFault;
use remora_store::Result;
use tokio::time::sleep;

use super::channel::Channel;
use super::message::{self, Message};
use crate::Master;

pub const PROBLEM: &str = "the database's disk";
const FULL: &str = "the database's disk is full, so no task starts and no result is recorded";
const HAS_ROOM: &str = "the database's disk has room again";
const INTERVAL: Duration = Duration::from_secs(1);
/// A disk that is nearly full comes and goes, and that is one problem.
const OVER_AFTER: Duration = Duration::from_secs(10);

pub async fn watch(master: Arc<Master>) {
    let is_full = || master.store.fault() == Some(DatabaseFault::DiskFull);
    loop {
        while !is_full() {
            sleep(INTERVAL).await;
        }
        let (mut told, mut tries) = (Vec::new(), 0);
        let (mut full_at, mut try_at) = (Instant::now(), Instant::now());
        loop {
            if is_full() {
                full_at = Instant::now();
                if try_at <= full_at {
                    master.try_or_log("tell of the full disk", tell(&master, &mut told)).await;
                    tries += 1;
                    try_at = Instant::now() + alert::pause_after(tries);
                }
            } else if full_at.elapsed() > OVER_AFTER {
                let alerts = master.store.alerts();
                let record =
                    alerts.record_past_problem(PROBLEM, (Event::DiskFull, FULL), &told, HAS_ROOM);
                if master.try_or_log("record the full disk", record).await.is_some() {
                    break;
                }
            }
            sleep(INTERVAL).await;
        }
    }
}

/// Sends to the connections that are not among those `told`.
async fn tell(master: &Master, told: &mut Vec<String>) -> Result<()> {
    for (namespace, name) in master.store.alerts().told_of_full_disk().await? {
        if told.contains(&name) {
            continue;
        }
        let Some(Ok(channel)) = Channel::load(master, &namespace, &name).await? else { continue };
        let alert = message::unrecorded(&namespace, &name, PROBLEM, Event::DiskFull, FULL);
        match channel.send(&Message::new(vec![alert], master.public_url()), None).await {
            Err(failure) if !failure.is_final => {
                tracing::warn!("cannot tell {name} of the full disk: {}", failure.error);
            }
            _ => told.push(name),
        }
    }
    Ok(())
}
