//! Sending alerts. Each is sent at least once: a master can die between the send and its record.
//!
//! A master takes a connection's turn, lets `core::alert::pace` choose the alerts of one message, and
//! sends that. One turn at a time for each connection keeps its messages in order and within its rate
//! limits, and a server that hangs delays no other's alerts.

mod channel;
mod chat;
pub(crate) mod database_disk;
mod log_tail;
mod message;
mod pagerduty;
mod smtp;
mod webhook;
mod words;

use std::sync::Arc;
use std::time::{Duration, Instant};

use remora_api_types::AlertDelivery;
use remora_core::alert::pace::{self, Plan, Policy, Waiting};
use remora_core::alert::{self, Event};
use remora_core::doctor::{self, Finding};
use remora_store::{FailedTry, Result, Turn, WaitingAlert};
use tokio::task::JoinSet;

use self::channel::{Channel, DeliveryFailure, SEND_TIMEOUT};
pub use self::channel::{check_connection, connection_types};
use self::message::Message;
use crate::{Master, pause};

/// How soon a retry, the end of a pause, or an alert that another master has left is noticed.
const INTERVAL: Duration = Duration::from_secs(2);
const TURNS_AT_ONCE: usize = 32;
/// Longer than reading a log and sending a message may take.
const TURN_LEASE: Duration = SEND_TIMEOUT.saturating_mul(2);

pub(crate) async fn run(master: Arc<Master>) {
    let (mut turns, alerts) = (JoinSet::new(), master.store.alerts());
    loop {
        let taking = alerts.take_turns((TURNS_AT_ONCE - turns.len()) as u16, TURN_LEASE);
        for turn in master.try_or_log("look for alerts", taking).await.unwrap_or_default() {
            let master = master.clone();
            turns.spawn(
                async move { master.try_or_log("send alerts", use_turn(&master, turn)).await },
            );
        }
        tokio::select! {
            Some(_) = turns.join_next() => {}
            () = pause(&master.wake.alerts, INTERVAL) => {
                master.try_or_log("end silences", alerts.review_ended_silences()).await;
            }
        }
    }
}

async fn use_turn(master: &Master, mut turn: Turn) -> Result<()> {
    let (began, store) = (Instant::now(), master.store.alerts());
    let mut alerts = store.waiting(&turn).await?;
    let waiting = Vec::from_iter(alerts.iter().map(for_pacing));
    let absent = || Err(format!("there is no connection {}", turn.connection));
    let channel = Channel::load(master, &turn.namespace, &turn.connection).await?;
    // An old run may still name a connection that has been deleted.
    let patience = if channel.is_some() { alert::PATIENCE } else { Duration::ZERO };
    let channel = channel.unwrap_or_else(absent);
    let policy = channel.as_ref().map_or(Policy { folds: true, rate_limits: &[] }, Channel::policy);

    let (ids, overtaken) = match turn.pace.plan(&waiting, policy, turn.now) {
        Some(Plan::Send { alerts, overtaken }) => (alerts, overtaken),
        Some(Plan::Hold { until }) => {
            return store.hold(&turn, &Vec::from_iter(waiting.iter().map(|it| it.id)), until).await;
        }
        None => return store.hold(&turn, &[], turn.now).await,
    };
    alerts.retain(|it| ids.contains(&it.alert.id));
    let (tries, mut message) =
        (alerts[0].alert.tries + 1, Message::new(alerts, master.public_url()));
    let sent = match &channel {
        Ok(channel) => {
            message.log = log_tail::read(&master.store, message.lead(), channel.log_lines()).await;
            channel.send(&message, Some((store, &turn))).await
        }
        Err(fault) => Err(fault.clone().into()),
    };

    let now = turn.now + began.elapsed();
    turn.pace.note_request(now);
    let (id, connection) = (ids[0], &turn.connection);
    let refusals = match sent {
        Ok(()) => None,
        Err(DeliveryFailure { error, is_final: true, .. }) => {
            tracing::warn!("alert {id} has reached only some of {connection}: {error}");
            Some(error)
        }
        Err(DeliveryFailure { error, reached, throttle, .. }) => {
            tracing::warn!("cannot send alert {id} to {connection}: {error}");
            let pause = alert::pause_after(tries).max(throttle);
            let failed = FailedTry { error: &error, patience, pause, throttle, reached: &reached };
            return store.mark_failed(&turn, &ids, failed).await;
        }
    };
    turn.pace.note_message(&Vec::from_iter(waiting.iter().filter(|it| ids.contains(&it.id))), now);
    store.mark_sent(&turn, &ids, &overtaken, refusals.as_deref()).await
}

fn for_pacing(WaitingAlert { alert, subject, reached, .. }: &WaitingAlert) -> Waiting {
    let is_clusters = alert.workflow.is_none();
    Waiting {
        id: alert.id,
        event: alert.event,
        subject: subject.clone(),
        is_outage: alert.event == Event::Failed || is_clusters && alert.event != Event::Recovered,
        cause: pace::cause(&message::reason_of(alert)),
        retry_at: alert.due_at.filter(|_| alert.delivery == AlertDelivery::Failing),
        reached: reached.clone(),
    }
}

impl Master {
    /// To call after queueing alerts or ending a silence.
    pub fn look_for_alerts(&self) {
        self.wake.alerts.notify_one();
    }

    /// Sends a test at once, whatever is silenced or waiting. `None` if there is no such connection.
    pub async fn send_test_alert(
        &self,
        namespace: &str,
        connection: &str,
        by: &str,
    ) -> Result<Option<std::result::Result<(), String>>> {
        let channel = match Channel::load(self, namespace, connection).await? {
            Some(Ok(channel)) => channel,
            unusable => return Ok(unusable.map(|fault| fault.map(drop))),
        };
        self.store.alerts().audit_test(namespace, connection, by).await?;
        let words =
            format!("{by} has sent this to try the connection {connection}. Nothing is wrong");
        let alert = message::unrecorded(namespace, connection, "test", Event::Test, &words);
        let sent = channel.send(&Message::new(vec![alert], self.public_url()), None).await;
        Ok(Some(sent.map_err(|failure| failure.error)))
    }

    /// For `remora doctor`, which sends nothing.
    pub(crate) async fn alert_findings(&self) -> Result<Vec<Finding>> {
        let mut connections = self.store.alerts().connections_in_use().await?;
        for it in &mut connections {
            match Channel::load(self, &it.namespace, &it.name).await? {
                Some(Ok(_)) => {}
                Some(Err(fault)) => it.fault = Some(fault),
                None => it.fault = Some("there is no such connection".to_owned()),
            }
        }
        Ok(doctor::alerts(&connections, self.public_url().is_some()))
    }
}
