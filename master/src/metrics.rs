//! Prometheus metrics. Counters and histograms tell what this master has done, so they are summed
//! over masters. Gauges are read from the database at each scrape, so every master has the same.

use prometheus::core::Collector;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry,
    TextEncoder,
};
use remora_store::Gauges;

use crate::HttpMetrics;

/// From a millisecond to an hour.
const SECONDS: [f64; 14] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0];

const HELP: &[(&str, &str)] = &[
    ("dispatch_delay_seconds", "From a task being queued to its assignment."),
    ("tick_lateness_seconds", "From a tick to its run being made."),
    ("commit_seconds", "How long a batch of changes took to commit."),
    ("runs_ended_total", "Runs that have ended."),
    ("attempts_ended_total", "Attempts that have ended."),
    ("workers_lost_total", "Workers that were found gone, or whose lease ran out."),
    ("adoptions_total", "Applications that another worker has taken over."),
    ("fences_total", "Attempts whose fence was confirmed."),
    ("unconfirmed_kills_total", "Attempts that were given up while they may still run."),
    ("database_errors_total", "Database calls that failed."),
    ("refused_tokens_total", "HTTP requests with an unknown or revoked token."),
    ("exports_sent_total", "Spans and lineage events that were delivered."),
    (
        "exports_dropped_total",
        "Spans and lineage events that were refused, or gave way to newer ones.",
    ),
    ("http_requests_total", "HTTP requests that were answered."),
    ("http_request_seconds", "From an HTTP request to the head of its answer."),
    ("http_requests_in_flight", "HTTP requests that are not answered yet."),
    ("unsent_exports", "Spans and lineage events that wait to be sent."),
    ("database_up", "Whether the database answered this scrape."),
    ("queued_tasks", "Tasks that wait for a worker, a slot or a pool."),
    ("queue_age_seconds", "How long the oldest queued task has waited."),
    ("tick_overdue_seconds", "The age of the oldest tick that is due and not handled."),
    ("open_unconfirmed_kills", "Given-up attempts that are still to be fenced."),
    ("failing_alerts", "Alerts that could not be sent yet."),
    ("recovery_holding", "1 while runs are held because the database has gone back in time."),
    ("slots", "The slots of the online workers."),
    ("processes", "Processes that are not known to have ended."),
    ("live_runs", "Runs that have not ended."),
    ("workers", "Workers, one for each name."),
];

pub struct Metrics {
    registry: Registry,
    pub(crate) dispatch_delay: Histogram,
    pub(crate) tick_lateness: Histogram,
    pub(crate) commit_time: Histogram,
    pub(crate) runs_ended: IntCounterVec,
    pub(crate) attempts_ended: IntCounterVec,
    pub(crate) workers_lost: IntCounter,
    pub(crate) adoptions: IntCounter,
    pub(crate) fences: IntCounter,
    pub(crate) unconfirmed_kills: IntCounter,
    pub(crate) exports_sent: IntCounterVec,
    pub(crate) exports_dropped: IntCounterVec,
    pub http: HttpMetrics,
    pub database_errors: IntCounter,
    pub refused_tokens: IntCounter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        let counter = |name| add(&registry, IntCounter::with_opts(options(name)));
        let histogram = |name| {
            let options = HistogramOpts::from(options(name)).buckets(SECONDS.into());
            add(&registry, Histogram::with_opts(options))
        };
        let by_label = |name, label, values: &[&str]| {
            let counters = add(&registry, IntCounterVec::new(options(name), &[label]));
            // From zero, or `increase()` would miss the first.
            values.iter().for_each(|value| _ = counters.with_label_values(&[value]));
            counters
        };
        let by_state = |name, states: &[&str]| by_label(name, "state", states);
        let by_sink = |name| by_label(name, "sink", &["traces", "lineage"]);
        let run_states = ["succeeded", "failed", "cancelled"];
        let attempt_states = ["succeeded", "failed", "cancelled", "suspended", "lost"];
        Self {
            dispatch_delay: histogram("dispatch_delay_seconds"),
            tick_lateness: histogram("tick_lateness_seconds"),
            commit_time: histogram("commit_seconds"),
            runs_ended: by_state("runs_ended_total", &run_states),
            attempts_ended: by_state("attempts_ended_total", &attempt_states),
            workers_lost: counter("workers_lost_total"),
            adoptions: counter("adoptions_total"),
            fences: counter("fences_total"),
            unconfirmed_kills: counter("unconfirmed_kills_total"),
            exports_sent: by_sink("exports_sent_total"),
            exports_dropped: by_sink("exports_dropped_total"),
            http: HttpMetrics::new(&registry),
            database_errors: counter("database_errors_total"),
            refused_tokens: counter("refused_tokens_total"),
            registry,
        }
    }

    /// The text for a scrape. There are no gauges while the database does not answer.
    pub fn render(&self, gauges: Option<Gauges>) -> String {
        let cluster = Registry::new();
        let gauge = |name: &str, value| add(&cluster, Gauge::with_opts(options(name))).set(value);
        gauge("database_up", gauges.is_some().into());
        if let Some(Gauges { totals, live_runs, workers }) = gauges {
            totals.iter().for_each(|(name, value)| gauge(name, *value));
            for (name, counts) in [("live_runs", live_runs), ("workers", workers)] {
                let gauges = add(&cluster, GaugeVec::new(options(name), &["state"]));
                for (state, count) in counts {
                    gauges.with_label_values(&[&state]).set(count);
                }
            }
        }
        let families = [cluster.gather(), self.registry.gather()].concat();
        let text = TextEncoder::new().encode_to_string(&families);
        text.expect("every family has a name and a metric")
    }
}

pub(crate) fn options(name: &str) -> Opts {
    let (_, help) = HELP.iter().find(|(known, _)| *known == name).expect("every metric is in HELP");
    Opts::new(name, *help).namespace("remora")
}

pub(crate) fn add<T: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<T>,
) -> T {
    let metric = metric.expect("its name is valid");
    registry.register(Box::new(metric.clone())).expect("its name is unique");
    metric
}
