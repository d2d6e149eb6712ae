//! OpenTelemetry traces and OpenLineage events.
//!
//! The commit that starts or ends something also stores its export, and a loop for each sink sends
//! the stored rows. So a run never waits for a server, and each export is sent at least once.

mod http;
mod ids;
mod lineage;
mod otlp;
mod settings;
#[cfg(test)]
mod tests;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use remora_core::doctor::{ExportHealth, Finding};
use remora_core::word;
use remora_store::{AttemptSnapshot, Export, ExportBatch, ExportProgress, Result, Sink, Store};
use tokio::time::{Instant, sleep};

use self::ids::Ids;
use self::lineage::Lineage;
use self::traces::Traces;
use crate::{Master, wire};

const INTERVAL: Duration = Duration::from_secs(1);
const TRIM_EVERY: Duration = Duration::from_secs(10);
const BATCH_LIMIT: u32 = 512;
/// No new request of a batch begins after this time, so the claim outlasts the batch.
const BATCH_TIME: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);
/// A request that makes the server fail this often in a row is dropped, or it would hold up all others.
const SERVER_ERRORS_LIMIT: u32 = 20;

/// What the environment asks for.
#[derive(Default)]
pub struct ExportSettings {
    traces: Option<Traces>,
    lineage: Option<Lineage>,
}

pub struct Exports {
    settings: ExportSettings,
    ids: Ids,
}

/// Why a request has not delivered its exports.
#[derive(Debug, PartialEq)]
enum Failure {
    /// The fault is not in the request, which is sent again.
    Unavailable { reason: String, asked_pause: Option<Duration> },
    /// The server has failed, perhaps because of the request.
    ServerError(String),
    /// The server will never take this many of the request's exports.
    Refused { reason: String, count: usize },
}

impl Failure {
    fn unavailable(reason: impl ToString) -> Self {
        Self::Unavailable { reason: reason.to_string(), asked_pause: None }
    }

    /// How many of the earlier `failures`, which had this `error`, count for this one. Those of an
    /// outage must not make a server that comes back with one 500 lose a request.
    fn share_of(&self, failures: u32, error: Option<&str>) -> u32 {
        match self {
            Self::ServerError(reason) if error != Some(reason.as_str()) => 0,
            _ => failures,
        }
    }

    fn reason(self) -> String {
        let (Self::Unavailable { reason, .. }
        | Self::ServerError(reason)
        | Self::Refused { reason, .. }) = self;
        reason
    }
}

impl ExportSettings {
    pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> std::result::Result<Self, String> {
        let variables = settings::Variables(variable);
        Ok(Self { traces: variables.traces()?, lineage: variables.lineage()? })
    }

    /// `None`, and no statement, if nothing is asked for.
    pub async fn open(self, store: &Store) -> Result<Option<Exports>> {
        if self.traces.is_none() && self.lineage.is_none() {
            return Ok(None);
        }
        Ok(Some(Exports { settings: self, ids: Ids::new(store.exports().salt().await?) }))
    }
}

impl Exports {
    /// The variables by which a task's own spans and events join those of its attempt.
    pub(crate) fn task_variables(&self, snapshot: &AttemptSnapshot) -> Vec<(&'static str, String)> {
        let ExportSettings { traces, lineage } = &self.settings;
        let traces = traces.iter().map(|it| it.task_variable(&self.ids, snapshot));
        traces.chain(lineage.iter().map(|it| it.task_variable(&self.ids, snapshot))).collect()
    }

    fn traces(&self) -> &Traces {
        self.settings.traces.as_ref().expect("only a sink that is set is sent to")
    }

    fn lineage(&self) -> &Lineage {
        self.settings.lineage.as_ref().expect("only a sink that is set is sent to")
    }
}

impl Master {
    pub(crate) fn sinks(&self) -> Vec<Sink> {
        let Some(Exports { settings, .. }) = &self.config.exports else { return Vec::new() };
        let traces = settings.traces.as_ref().map(|_| Sink::Traces);
        traces.into_iter().chain(settings.lineage.as_ref().map(|_| Sink::Lineage)).collect()
    }

    pub(crate) async fn export_findings(&self) -> Result<Vec<Finding>> {
        let Some(exports) = &self.config.exports else { return Ok(Vec::new()) };
        let mut findings = Vec::new();
        for sink in self.sinks() {
            let (variable, probe) = match sink {
                Sink::Traces => ("OTEL_EXPORTER_OTLP_ENDPOINT", exports.traces().probe().await),
                Sink::Lineage => ("OPENLINEAGE_URL", exports.lineage().probe().await),
            };
            let status = self.store.exports().status(sink).await?;
            let fault = probe.err().map(Failure::reason).or(status.error);
            let (waiting, loss) = (status.waiting, status.drop_reason);
            findings.push(
                ExportHealth { items: items(sink), variable, fault, waiting, loss }.finding(),
            );
        }
        Ok(findings)
    }

    /// Sends a batch, up to its first request that must be repeated.
    async fn send_exports(
        &self,
        exports: &Exports,
        sink: Sink,
        batch: &ExportBatch,
    ) -> ExportProgress {
        let link = |it: &Export| Some(self.public_url()?.link(&format!("/runs/{}", it.run)));
        let (began, mut progress) = (Instant::now(), ExportProgress::default());
        let per_request = if sink == Sink::Traces { batch.exports.len() } else { 1 };
        for request in batch.exports.chunks(per_request) {
            let sent = match sink {
                Sink::Traces => exports.traces().send(&exports.ids, request, &link).await,
                Sink::Lineage => exports
                    .lineage()
                    .send(&exports.ids, &request[0], link(&request[0]))
                    .await
                    .map(|()| 1),
            };
            let failures = if progress.done == 0 { batch.failures } else { 0 };
            let judged = sent.map_err(|failure| {
                let failures = failure.share_of(failures, batch.error.as_deref());
                judge(failure, failures, request.len())
            });
            let (delivered, dropped) = match judged {
                Ok(count) => (count, 0),
                Err(Verdict::Drop { reason, count }) => {
                    tracing::warn!("{count} of the {} are dropped: {reason}", items(sink));
                    progress.drop_reason = Some(wire::storable(&reason));
                    (request.len() - count, count)
                }
                Err(Verdict::Repeat { reason, pause }) => {
                    if failures == 0 {
                        tracing::warn!(
                            "cannot send {}, and runs go on; retrying: {reason}",
                            items(sink)
                        );
                    }
                    progress.failure = Some((wire::storable(&reason), pause));
                    break;
                }
            };
            self.metrics.exports_sent.with_label_values(&[word(&sink)]).inc_by(delivered as u64);
            self.metrics.exports_dropped.with_label_values(&[word(&sink)]).inc_by(dropped as u64);
            progress.done += request.len();
            if began.elapsed() > BATCH_TIME {
                break;
            }
        }
        if batch.failures > 0 && progress.failure.is_none() {
            tracing::info!("{} are being sent again", items(sink));
        }
        progress
    }
}

fn items(sink: Sink) -> &'static str {
    match sink {
        Sink::Traces => "spans",
        Sink::Lineage => "lineage events",
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Repeat { reason: String, pause: Duration },
    Drop { reason: String, count: usize },
}

/// What to do about a request of `size` exports, which had failed `failures` times before.
fn judge(failure: Failure, failures: u32, size: usize) -> Verdict {
    let pause = Duration::from_secs(u64::from(failures) + 1).min(LONGEST_PAUSE);
    match failure {
        Failure::Unavailable { reason, asked_pause } => {
            let asked = asked_pause.unwrap_or_default().min(LONGEST_ASKED_PAUSE);
            Verdict::Repeat { reason, pause: pause.max(asked) }
        }
        Failure::ServerError(reason) if failures + 1 < SERVER_ERRORS_LIMIT => {
            Verdict::Repeat { reason, pause }
        }
        Failure::ServerError(reason) => Verdict::Drop { reason, count: size },
        Failure::Refused { reason, count } => Verdict::Drop { reason, count: count.min(size) },
    }
}

pub(crate) async fn run(master: Arc<Master>, sink: Sink) {
    let exports = master.config.exports.as_ref().expect("a sink has its settings");
    let timeout = match sink {
        Sink::Traces => exports.traces().timeout,
        Sink::Lineage => lineage::TIMEOUT,
    };
    let (store, mut trimmed_at) = (master.store.exports(), None::<Instant>);
    loop {
        if trimmed_at.is_none_or(|at| at.elapsed() > TRIM_EVERY) {
            let dropped = master.try_or_log("drop old exports", store.trim(sink)).await;
            let counter = master.metrics.exports_dropped.with_label_values(&[word(&sink)]);
            counter.inc_by(dropped.unwrap_or(0).unsigned_abs());
            trimmed_at = Some(Instant::now());
        }
        let claim = store.claim(sink, BATCH_LIMIT, timeout + BATCH_TIME + 2 * INTERVAL);
        let mut has_more = false;
        if let Some(batch) = master.try_or_log("look for exports", claim).await.flatten() {
            let progress = master.send_exports(exports, sink, &batch).await;
            let finished =
                master.try_or_log("record exports", store.finish(&batch, &progress)).await;
            let is_whole = progress.done == batch.exports.len();
            has_more = finished.is_some() && (!is_whole || progress.done == BATCH_LIMIT as usize);
        }
        if !has_more {
            sleep(INTERVAL).await;
        }
    }
}
