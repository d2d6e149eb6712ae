//! Runs and attempts as OpenTelemetry spans.

use std::collections::BTreeMap;
use std::time::Duration;

use prost::Message;
use remora_core::attempt::AttemptState;
use remora_core::run::{End, Milestone};
use remora_core::workflow::Item;
use remora_core::{Timestamp, time_text, word};
use remora_store::{AttemptSnapshot, Export};
use reqwest::Url;
use reqwest::header::HeaderMap;
use tonic::Code;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::Failure;
use super::http::{Server, Tls};
use super::ids::{Ids, Subject};
use super::otlp::{self, Attribute, Span};

pub struct Traces {
    pub collector: Collector,
    pub timeout: Duration,
    pub resource: BTreeMap<String, String>,
    /// The share of the runs that are traced, from 0 to 1.
    pub ratio: f64,
}

pub enum Collector {
    Http(Server),
    Grpc { channel: Channel, headers: HeaderMap },
}

impl Collector {
    pub fn grpc(
        url: &Url,
        headers: HeaderMap,
        tls: &Tls,
        timeout: Duration,
    ) -> Result<Self, String> {
        let cause = |error: tonic::transport::Error| remora_core::root_cause(&error).to_string();
        let mut endpoint =
            Endpoint::from_shared(url.origin().ascii_serialization()).map_err(cause)?;
        if url.scheme() == "https" {
            // An IPv6 address has brackets in a URL, and none in a certificate.
            let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            let config = ClientTlsConfig::new().domain_name(name);
            let config = match &tls.authority {
                Some(pem) => config.ca_certificate(Certificate::from_pem(pem)),
                None => config.with_native_roots(),
            };
            let identity = tls.identity.iter().map(|(chain, key)| Identity::from_pem(chain, key));
            let config = identity.fold(config, ClientTlsConfig::identity);
            endpoint = endpoint.tls_config(config).map_err(cause)?;
        }
        // Without pings, a connection to a host that has vanished would be used for many minutes.
        let endpoint =
            endpoint.connect_timeout(timeout).http2_keep_alive_interval(Duration::from_secs(300));
        Ok(Self::Grpc { channel: endpoint.connect_lazy(), headers })
    }

    async fn export(
        &self,
        request: otlp::Request,
        count: usize,
    ) -> Result<otlp::Response, Failure> {
        match self {
            Self::Http(server) => {
                let answer =
                    server.post("application/x-protobuf", request.encode_to_vec(), count).await?;
                Ok(otlp::Response::decode(&*answer).unwrap_or_default())
            }
            Self::Grpc { channel, headers } => {
                let mut client = tonic::client::Grpc::new(channel.clone());
                client.ready().await.map_err(Failure::unavailable)?;
                let mut request = tonic::Request::new(request);
                *request.metadata_mut() = MetadataMap::from_headers(headers.clone());
                let method = PathAndQuery::from_static(otlp::GRPC_METHOD);
                let answer =
                    client.unary(request, method, tonic_prost::ProstCodec::default()).await;
                answer
                    .map(tonic::Response::into_inner)
                    .map_err(|status| grpc_failure(&status, count))
            }
        }
    }
}

fn grpc_failure(status: &tonic::Status, count: usize) -> Failure {
    if let Some(source) = std::error::Error::source(status) {
        return Failure::unavailable(remora_core::root_cause(source));
    }
    // The collector's own words are left out, since they may repeat a header.
    let reason = format!("the collector answered {:?}", status.code());
    match status.code() {
        Code::InvalidArgument => Failure::Refused { reason, count },
        Code::Internal | Code::Unknown => Failure::ServerError(reason),
        _ => Failure::unavailable(reason),
    }
}

impl Traces {
    pub fn task_variable(&self, ids: &Ids, snapshot: &AttemptSnapshot) -> (&'static str, String) {
        let subject = Subject::launched(snapshot);
        let (trace, span) = (ids.trace(subject, snapshot.run.parent.as_ref()), ids.span(subject));
        let flags = u8::from(self.is_sampled(trace));
        ("TRACEPARENT", format!("00-{}-{}-{flags:02x}", hex::encode(trace), hex::encode(span)))
    }

    /// By the trace's ID, so that all masters agree. Its last 56 bits are the ones that samplers read.
    pub(super) fn is_sampled(&self, trace: [u8; 16]) -> bool {
        const VALUES: u128 = 1 << 56;
        u128::from_be_bytes(trace) % VALUES >= ((1.0 - self.ratio) * VALUES as f64) as u128
    }

    /// Returns how many spans it has sent, which leaves out those that are not sampled.
    pub(super) async fn send(
        &self,
        ids: &Ids,
        exports: &[Export],
        link: &(dyn Fn(&Export) -> Option<String> + Sync),
    ) -> Result<usize, Failure> {
        let is_sampled =
            |it: &&Export| self.is_sampled(ids.trace(Subject::of(it), it.parent.as_ref()));
        let spans = Vec::from_iter(
            exports.iter().filter(is_sampled).filter_map(|it| span(ids, it, link(it))),
        );
        let count = spans.len();
        if count > 0 {
            self.send_spans(spans).await?;
        }
        Ok(count)
    }

    /// A collector accepts a request with no spans.
    pub(super) async fn probe(&self) -> Result<(), Failure> {
        self.send_spans(Vec::new()).await
    }

    async fn send_spans(&self, spans: Vec<Span>) -> Result<(), Failure> {
        let count = spans.len();
        let attributes = self.resource.iter().map(|(key, value)| Attribute::text(key, value));
        let scope =
            otlp::Scope { name: "remora".into(), version: env!("CARGO_PKG_VERSION").into() };
        let resource_spans = vec![otlp::ResourceSpans {
            resource: Some(otlp::Resource { attributes: attributes.collect() }),
            scope_spans: vec![otlp::ScopeSpans { scope: Some(scope), spans }],
        }];
        let export = self.collector.export(otlp::Request { resource_spans }, count);
        let late = |_| Failure::unavailable(format!("no answer in {:?}", self.timeout));
        let answer = tokio::time::timeout(self.timeout, export).await.map_err(late)??;
        match answer.partial_success.filter(|it| it.rejected_spans > 0) {
            None => Ok(()),
            Some(otlp::PartialSuccess { rejected_spans, error_message }) => Err(Failure::Refused {
                reason: format!("the collector has rejected them: {error_message:.200}"),
                count: rejected_spans as usize,
            }),
        }
    }
}

/// `None` for a start.
fn span(ids: &Ids, export: &Export, link: Option<String>) -> Option<Span> {
    let Milestone { rerun, attempt, started_at, end } = &export.milestone;
    let End { at, state, reason } = end.as_ref()?;
    let mut attributes = vec![
        Attribute::text("remora.namespace", &export.workflow.namespace),
        Attribute::text("remora.workflow", &export.workflow),
        Attribute::integer("remora.workflow.version", export.version),
        Attribute::integer("remora.run.id", export.run),
        Attribute::integer("remora.run.rerun", *rerun),
        Attribute::text("remora.run.trigger", word(&export.trigger)),
        Attribute::text("remora.run.date", export.date),
        Attribute::text("remora.run.scheduled_at", time_text(export.scheduled_at)),
        Attribute::text("remora.state", word(state)),
    ];
    let mut optional =
        vec![("remora.workflow.owner", export.owner.clone()), ("remora.run.url", link)];
    let (name, parent) = match attempt {
        Some(attempt) => {
            attributes.push(Attribute::integer("remora.attempt", attempt.number));
            optional.extend([
                ("remora.task", Some(attempt.task.clone())),
                ("remora.task.uses", Some(attempt.uses.clone())),
                ("remora.worker", attempt.worker.clone()),
                ("remora.application.id", attempt.application.clone()),
            ]);
            // All items of a list have one name, since backends make a metric for each.
            let name = format!("{}.{}", export.workflow, Item::task_of(&attempt.task));
            (name, Some(Subject::rerun(export, *rerun)))
        }
        // A rerun is below the first go, so that the trace keeps one root.
        None => {
            let first = (*rerun > 0).then(|| Subject::rerun(export, 0));
            (export.workflow.to_string(), Subject::caller(export).or(first))
        }
    };
    attributes.extend(optional.into_iter().filter_map(|(key, it)| Some(Attribute::text(key, it?))));
    let status = matches!(state, AttemptState::Failed | AttemptState::Lost).then(|| otlp::Status {
        code: otlp::STATUS_ERROR,
        message: reason.clone().unwrap_or_else(|| word(state)),
    });
    let subject = Subject::of(export);
    Some(Span {
        trace_id: ids.trace(subject, export.parent.as_ref()).into(),
        span_id: ids.span(subject).into(),
        parent_span_id: parent.map(|it| ids.span(it).into()).unwrap_or_default(),
        name,
        kind: otlp::KIND_INTERNAL,
        start_time_unix_nano: nanoseconds(*started_at),
        end_time_unix_nano: nanoseconds(*at.max(started_at)),
        attributes,
        status,
        flags: otlp::FLAG_SAMPLED,
    })
}

fn nanoseconds(time: Timestamp) -> u64 {
    time.timestamp_nanos_opt().unwrap_or_default().unsigned_abs()
}
