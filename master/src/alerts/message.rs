//! One message: the alerts of one event that go to a connection together.

use std::collections::BTreeSet;

use remora_api_types::{AlertDelivery, AlertSummary};
use remora_core::alert::Event;
use remora_store::WaitingAlert;
use serde_json::{Value, json};

use super::words::clipped;
use crate::PublicUrl;

/// The smallest message, WeCom's, must have room for its links and some words.
const LINK_LIMIT: usize = 600;
const LISTED_TEXT_CHARS: usize = 500;
const LOG_LINE_CHARS: usize = 1000;

pub struct Message {
    /// Oldest first, and never empty.
    pub alerts: Vec<WaitingAlert>,
    /// The last lines of the [lead](Self::lead)'s log.
    pub log: Vec<String>,
    pub public_url: Option<PublicUrl>,
}

impl Message {
    pub fn new(alerts: Vec<WaitingAlert>, public_url: Option<&PublicUrl>) -> Self {
        Self { alerts, log: Vec::new(), public_url: public_url.cloned() }
    }

    /// The alert that is told in full, and whose ID the message has. It is the newest, so that a
    /// receiver which drops repeats keeps a second try that has gained alerts.
    pub fn lead(&self) -> &WaitingAlert {
        self.alerts.last().expect("a message has an alert")
    }

    /// The page of the alert's run, or else of what it is about.
    pub fn link_to(&self, alert: &AlertSummary) -> Option<String> {
        let path = match alert {
            AlertSummary { run: Some(run), .. } => format!("/runs/{run}"),
            AlertSummary { workflow: Some(it), .. } => {
                let [namespace, name] = [&it.namespace, &it.name].map(|it| urlencoding::encode(it));
                format!("/workflows/{namespace}/{name}")
            }
            AlertSummary { worker: Some(_), .. } => "/workers".to_owned(),
            _ => "/alerts".to_owned(),
        };
        let base = self.public_url.as_ref()?;
        Some(base.link(if path.len() <= LINK_LIMIT { &path } else { "/alerts" }))
    }

    /// The page that lists the alerts of a folded message.
    pub fn link_to_all(&self) -> Option<String> {
        let base = self.public_url.as_ref().filter(|_| self.alerts.len() > 1)?;
        Some(base.link(&format!("/alerts?sent_with={}", self.alerts[0].alert.id)))
    }

    /// The body of a webhook that has no preset.
    pub fn json(&self) -> Value {
        let fields = |alert: &AlertSummary, chars| {
            json!({
                "id": alert.id,
                "at": alert.at,
                "event": alert.event,
                "workflow": alert.workflow,
                "run": alert.run,
                "date": alert.date,
                "message": clipped(&alert.message.to_string(), chars),
                "url": self.link_to(alert),
                "task": alert.task,
                "reason": alert.reason.as_ref().map(|reason| clipped(reason, chars)),
                "owner": alert.owner,
                "worker": alert.worker,
            })
        };
        let log = Vec::from_iter(self.log.iter().map(|line| clipped(line, LOG_LINE_CHARS)));
        let mut body = fields(&self.lead().alert, usize::MAX);
        body["log"] = (!log.is_empty()).then(|| log.join("\n")).into();
        body["count"] = self.alerts.len().into();
        body["alerts"] =
            self.alerts.iter().map(|it| fields(&it.alert, LISTED_TEXT_CHARS)).collect();
        body
    }
}

/// The alert's message without its task's name, which alerts with one cause do not share.
pub fn reason_of(alert: &AlertSummary) -> String {
    let message = alert.message.to_string();
    let rest = alert.task.as_ref().and_then(|task| message.strip_prefix(task)?.strip_prefix(": "));
    rest.unwrap_or(&message).to_owned()
}

/// An alert that has no row: a test, or the news that the database takes no writes.
pub fn unrecorded(
    namespace: &str,
    connection: &str,
    subject: &str,
    event: Event,
    message: &str,
) -> WaitingAlert {
    let alert = AlertSummary {
        id: 0,
        at: chrono::Utc::now(),
        namespace: namespace.to_owned(),
        workflow: None,
        owner: None,
        worker: None,
        run: None,
        date: None,
        task: None,
        reason: None,
        event,
        connection: connection.to_owned(),
        message: message.into(),
        delivery: AlertDelivery::Waiting,
        tries: 0,
        due_at: None,
        sent_at: None,
        sent_with: None,
        silence: None,
        error: None,
    };
    WaitingAlert { alert, subject: subject.to_owned(), reached: BTreeSet::new(), log: None }
}
