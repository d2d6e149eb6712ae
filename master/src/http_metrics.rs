//! The metrics of HTTP requests.

use std::time::Instant;

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Registry};

use crate::metrics::{add, options};

const SECONDS: [f64; 10] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];
/// The status that nginx and others count for a client that has left before the answer.
const CLIENT_LEFT: u16 = 499;

pub struct HttpMetrics {
    requests: IntCounterVec,
    seconds: HistogramVec,
    in_flight: IntGauge,
}

/// A request that is counted when this is dropped.
pub struct RequestUnderWay<'a> {
    metrics: &'a HttpMetrics,
    method: &'static str,
    route: &'static str,
    began: Instant,
    status: u16,
}

impl HttpMetrics {
    pub(crate) fn new(registry: &Registry) -> Self {
        let labels = ["method", "route", "status"];
        let seconds = HistogramOpts::from(options("http_request_seconds")).buckets(SECONDS.into());
        Self {
            requests: add(registry, IntCounterVec::new(options("http_requests_total"), &labels)),
            seconds: add(registry, HistogramVec::new(seconds, &labels[..2])),
            in_flight: add(registry, IntGauge::with_opts(options("http_requests_in_flight"))),
        }
    }

    /// The labels are static so that no client can add one.
    pub fn begin(&self, method: &'static str, route: &'static str) -> RequestUnderWay<'_> {
        self.in_flight.inc();
        RequestUnderWay { metrics: self, method, route, began: Instant::now(), status: CLIENT_LEFT }
    }
}

impl RequestUnderWay<'_> {
    pub fn answered(mut self, status: u16) {
        self.status = status;
    }
}

impl Drop for RequestUnderWay<'_> {
    fn drop(&mut self) {
        let Self { metrics, method, route, began, status } = *self;
        metrics.in_flight.dec();
        metrics.requests.with_label_values(&[method, route, &status.to_string()]).inc();
        metrics.seconds.with_label_values(&[method, route]).observe(began.elapsed().as_secs_f64());
    }
}
