//! PagerDuty's Events API v2.
//!
//! A message about one workflow has that workflow's key, so PagerDuty adds a second failure to the open
//! incident. A folded message about several opens one incident for them all, which is resolved once each
//! has recovered. The store remembers which subjects each incident stands for.

use std::collections::BTreeSet;

use remora_core::alert::Event;
use remora_core::word;
use remora_store::Turn;
use remora_store::subjects::AlertStore;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::channel::DeliveryFailure;
use super::database_disk;
use super::message::Message;
use super::webhook::Poster;
use super::words::{Words, clipped, untagged};

/// 1,024, less the mark of a cut, and with room for characters that count twice.
const SUMMARY_CHARS: usize = 500;

/// Where incidents are recorded. A message that has no row has no record either.
pub type Incidents<'a> = (AlertStore<'a>, &'a Turn);

pub async fn send(
    poster: &Poster<'_>,
    routing_key: &str,
    message: &Message,
    incidents: Option<Incidents<'_>>,
) -> Result<(), DeliveryFailure> {
    let subjects = BTreeSet::from_iter(message.alerts.iter().map(|it| it.subject.clone()));
    let (subjects, event) = (Vec::from_iter(subjects), message.lead().alert.event);
    let resolve = |key: &str| json!({"routing_key": routing_key, "event_action": "resolve", "dedup_key": key});
    let unrecorded = |error| format!("the incident cannot be recorded: {error}");

    if event != Event::Recovered {
        let key = key_of(message, &subjects, event);
        if let Some((store, turn)) = incidents.filter(|_| !is_warning(event)) {
            store.open_incident(turn, &key, &subjects).await.map_err(unrecorded)?;
        }
        poster.post(&trigger(routing_key, &key, message)).await?;
        return if event == Event::Test { poster.post(&resolve(&key)).await } else { Ok(()) };
    }
    // That incident was opened while nothing could be recorded.
    if let Some(disk) = subjects.iter().find(|it| *it == database_disk::PROBLEM) {
        poster
            .post(&resolve(&key_of(message, std::slice::from_ref(disk), Event::DiskFull)))
            .await?;
    }
    let Some((store, turn)) = incidents else { return Ok(()) };
    for key in store.recover_incidents(turn, &subjects).await.map_err(unrecorded)? {
        poster.post(&resolve(&key)).await?;
        store.close_incident(turn, &key).await.map_err(unrecorded)?;
    }
    Ok(())
}

/// No `recovered` follows these. So each opens an incident of its own, or only the first would page.
fn is_warning(event: Event) -> bool {
    matches!(event, Event::Late | Event::TickSkipped | Event::Stale | Event::RunningLong)
}

/// The same for each try. It differs between installations, which may share a service.
fn key_of(message: &Message, subjects: &[String], event: Event) -> String {
    let (first, lead) = (&message.alerts[0].alert, &message.lead().alert);
    let about = match subjects {
        [subject] if !is_warning(event) => json!([subject, lead.workflow]),
        _ => json!([first.id, first.at]),
    };
    let installation = message.public_url.as_ref().map(ToString::to_string);
    let digest = digest(&SHA256, json!([installation, about]).to_string().as_bytes());
    format!("remora-{}-{}", word(&event), hex::encode(&digest.as_ref()[..16]))
}

fn trigger(routing_key: &str, key: &str, message: &Message) -> Value {
    let (alert, words) = (&message.lead().alert, Words::of(message, untagged));
    let severity = match alert.event {
        Event::Test | Event::Recovered => "info",
        Event::Late | Event::TickSkipped | Event::Stale | Event::RunningLong => "warning",
        Event::Failed | Event::WorkerLost | Event::HostUnreachable => "error",
        Event::UnconfirmedKill | Event::DiskFull => "critical",
    };
    let summary = format!("{}: {}", words.headline, words.details[0]).replace('\n', " ");
    let source = alert.workflow.as_ref().map(ToString::to_string).or(alert.worker.clone());
    let links = words.links.iter().map(|(text, href)| json!({"href": href, "text": text}));
    json!({
        "routing_key": routing_key,
        "event_action": "trigger",
        "dedup_key": key,
        "client": "Remora",
        "links": Vec::from_iter(links),
        "payload": {
            "summary": clipped(&summary, SUMMARY_CHARS),
            "source": untagged(source.as_deref().unwrap_or("remora")),
            "severity": severity,
            "timestamp": remora_core::time_text(alert.at),
            "group": alert.namespace,
            "class": alert.event,
            "custom_details": {
                "message": words.details[0],
                "task": alert.task.as_deref().map(untagged),
                "owner": alert.owner.as_deref().map(untagged),
                "log": words.log.join("\n"),
                "count": message.alerts.len(),
                "causes": words.causes.join("\n"),
                "see": words.command,
            },
        },
    })
}

/// Why PagerDuty has refused an event, if the reply says so.
pub fn refusal(reply: &str) -> Option<String> {
    let reply: Value = serde_json::from_str(reply).ok()?;
    let errors = reply["errors"].as_array()?.iter().filter_map(Value::as_str);
    Some(clipped(&Vec::from_iter(errors).join("; "), SUMMARY_CHARS))
}
