//! What `remora doctor` makes of the facts that masters gather: what is wrong, and how to mend it.

mod access;
mod alerts;
mod calendars;
mod database;
mod exports;
mod features;
mod hosts;
mod providers;
pub mod resources;
#[cfg(test)]
mod tests;
mod zones;

use std::collections::BTreeSet;

pub use access::{expiring_token, no_grants};
pub use alerts::{AlertConnection, alerts};
pub use calendars::calendar;
pub use database::{DatabaseFault, DatabaseSettings, other_primaries};
pub use exports::ExportHealth;
pub use features::missing_features;
pub use hosts::{Fencing, Ping, Skew, SshStage};
use indexmap::IndexMap;
pub use providers::{directory_server, oidc_provider};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use zones::zone_rules;

/// What one master has found.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Checkup {
    pub findings: Vec<Finding>,
    /// The live workers, which any master can fence.
    pub workers: BTreeSet<String>,
    /// The live workers that are linked to this master. No other can ask about their clocks and
    /// connections.
    pub linked: BTreeSet<String>,
    /// Identifies the master's secret key without revealing it.
    pub key_fingerprint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub check: Check,
    pub verdict: Verdict,
    /// The worker that the finding is about, if any.
    pub worker: Option<String>,
    pub message: String,
    /// How to mend the problem.
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Master,
    Database,
    Secrets,
    Workers,
    Clock,
    Fencing,
    Connection,
    Zones,
    Calendars,
    Access,
    Pools,
    Variables,
    Storage,
    Alerts,
    Exports,
    SignIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Skipped,
    Warning,
    Failed,
}

impl Check {
    fn ok(self, message: impl Into<String>) -> Finding {
        let message = message.into();
        Finding { check: self, verdict: Verdict::Ok, worker: None, message, remedy: None }
    }

    fn skipped(self, message: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Skipped, ..self.ok(message) }
    }

    fn warning(self, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Warning, remedy: Some(remedy.into()), ..self.ok(message) }
    }

    fn failed(self, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Failed, ..self.warning(message, remedy) }
    }
}

impl Finding {
    #[must_use]
    pub fn about(self, worker: &str) -> Self {
        Self { worker: Some(worker.to_owned()), ..self }
    }
}

/// Merges findings that differ only in their host, and gives the hosts' names with each.
pub fn fold(findings: &[Finding]) -> Vec<(Finding, String)> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for finding in findings {
        let group = groups.entry(Finding { worker: None, ..finding.clone() });
        let master = (finding.check == Check::Clock).then_some("the master");
        group.or_default().extend(finding.worker.as_deref().or(master));
    }
    groups.into_iter().map(|(finding, hosts)| (finding, crate::some_of(&hosts))).collect()
}

pub fn silent_master(reason: &str) -> Finding {
    if let Some(fault) = DatabaseFault::named_in(reason) {
        return fault.finding();
    }
    let remedy = "start it, or correct its address in REMORA_URL. If it runs, its log says what it \
                  waits for, such as its database";
    Check::Master.failed(reason, remedy)
}

/// `faults` has the reason for each of the secrets that a master cannot open.
pub fn secrets(total: usize, faults: &[String]) -> Option<Finding> {
    let remedy = "give every master the same --secret-key-file, with the keys that were in use. \
                  If a key is lost, set its secrets again";
    let Some(first) = faults.first() else {
        return (total > 0).then(|| Check::Secrets.ok("its key opens every secret"));
    };
    let message = format!("it cannot open {} of {total} secrets; {first}", faults.len());
    Some(Check::Secrets.failed(message, remedy))
}

/// `fault` is why a master could not write an object and read it back.
pub fn object_store(fault: Option<String>) -> Finding {
    let remedy = "check --object-store and its credentials. Until then, tasks with files or \
                  artifacts wait, and logs stay in the database";
    match fault {
        None => Check::Storage.ok("it can write to the object store, and read from it"),
        Some(fault) => Check::Storage.failed(fault, remedy),
    }
}

/// The findings that come from comparing the masters' checkups.
pub fn together(checkups: &[&Checkup]) -> Vec<Finding> {
    let keys: BTreeSet<_> = checkups.iter().map(|checkup| &checkup.key_fingerprint).collect();
    let other_keys = Check::Secrets.warning(
        "the masters have different keys, so one may not open what another has stored",
        "give them all the same --secret-key-file",
    );
    let differences = [(keys.len() > 1).then_some(other_keys), exports::differences(checkups)];
    differences.into_iter().flatten().chain(unchecked_workers(checkups)).collect()
}

fn unchecked_workers(checkups: &[&Checkup]) -> Vec<Finding> {
    let workers: BTreeSet<_> = checkups.iter().flat_map(|checkup| &checkup.workers).collect();
    if workers.is_empty() && !checkups.is_empty() {
        let remedy = "start `remora worker`; its log says why it cannot register";
        return vec![Check::Workers.warning("no worker is online, so no task can run", remedy)];
    }
    let unasked = Check::Workers.warning(
        "is not linked to a master that answered, so its clock and connections were not checked",
        "list every master in REMORA_URL, each by its own address",
    );
    let is_asked = |worker: &String| checkups.iter().any(|it| it.linked.contains(worker));
    workers.into_iter().filter(|it| !is_asked(it)).map(|it| unasked.clone().about(it)).collect()
}
