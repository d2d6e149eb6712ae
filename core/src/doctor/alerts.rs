//! Whether alerts get through, and lead anywhere.

use serde::Deserialize;

use super::Check::Alerts;
use super::Finding;
use crate::count;

/// A connection that alerts go to.
#[derive(Debug, Deserialize)]
pub struct AlertConnection {
    pub namespace: String,
    pub name: String,
    pub has_cluster_alerts: bool,
    /// How many of its alerts have failed a try or been given up.
    pub unsent: u32,
    /// Why its settings cannot be used, or else why its latest alert was not sent.
    pub fault: Option<String>,
}

pub fn alerts(connections: &[AlertConnection], has_public_url: bool) -> Vec<Finding> {
    let faulty = connections.iter().filter_map(|it| {
        let AlertConnection { namespace, name, unsent, fault, .. } = it;
        let message = format!(
            "{namespace}/{name} takes no alerts, with {} unsent: {}",
            count(unsent, "alert"),
            fault.as_ref()?
        );
        let remedy = format!(
            "mend it, and try it with `remora alerts test {name} --namespace {namespace}`. \
             `remora alerts resend` or `dismiss` clears what was given up"
        );
        Some(Alerts.warning(message, remedy))
    });
    let mut findings = Vec::from_iter(faulty);
    if connections.is_empty() {
        return findings;
    }
    if findings.is_empty() {
        let all = count(connections.len(), "connection");
        findings.push(Alerts.ok(format!("no alert is stuck, on {all}")));
    }
    if !has_public_url {
        findings.push(Alerts.skipped("alerts have no links, since the master has no --public-url"));
    }
    if !connections.iter().any(|it| it.has_cluster_alerts) {
        let message = "nobody hears of a lost worker or a full disk: apply a `kind: cluster`";
        findings.push(Alerts.skipped(message));
    }
    findings
}
