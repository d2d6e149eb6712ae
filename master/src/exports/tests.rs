use std::collections::HashMap;

use reqwest::StatusCode;

use super::traces::Collector;
use super::*;

const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1/otlp/");

fn read(variables: &[(&str, &str)]) -> std::result::Result<ExportSettings, String> {
    #[expect(deprecated, reason = "it is the provider that the program installs")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let variables = HashMap::<_, _>::from_iter(variables.iter().copied());
    ExportSettings::read(&|name| variables.get(name).map(|value| value.to_string()))
}

fn traces(variables: &[(&str, &str)]) -> Option<Traces> {
    read(variables).unwrap().traces
}

#[test]
fn the_standard_variables_turn_exports_on_and_off_and_give_their_addresses() {
    let url = |variables: &[_]| match traces(variables).unwrap().collector {
        Collector::Http(server) => server.url.to_string(),
        Collector::Grpc { .. } => unreachable!(),
    };
    assert_eq!(url(&[ENDPOINT]), "http://127.0.0.1:1/otlp/v1/traces");
    let own = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:2/in");
    assert_eq!(url(&[ENDPOINT, own]), own.1);
    assert!(traces(&[(ENDPOINT.0, " "), ("OTEL_SERVICE_NAME", "prod")]).is_none());
    assert!(traces(&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")]).is_none());
    assert!(traces(&[ENDPOINT, ("OTEL_TRACES_EXPORTER", "none")]).is_none());

    let attributes = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=lost, team = a%2Cb,");
    let resource = traces(&[ENDPOINT, attributes, ("OTEL_SERVICE_NAME", "prod")]).unwrap().resource;
    assert_eq!((&*resource["service.name"], &*resource["team"]), ("prod", "a,b"));

    let address = ("OPENLINEAGE_URL", "http://127.0.0.1:3/catalog");
    let lineage = read(&[address]).unwrap().lineage.unwrap();
    assert_eq!(lineage.server.url.as_str(), "http://127.0.0.1:3/catalog/api/v1/lineage");
    assert!(read(&[address, ("OPENLINEAGE_DISABLED", "true")]).unwrap().lineage.is_none());
}

#[test]
fn a_bad_variable_is_named_and_its_value_is_not() {
    for bad in [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "hunter2:4317"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0Aother: 1"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/no/such/hunter2"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OPENLINEAGE_URL", "hunter2"),
    ] {
        let error = read(&[ENDPOINT, bad]).err().unwrap();
        assert!(error.starts_with(bad.0) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_sampler_keeps_its_share_of_the_traces() {
    let kept = |sampler, ratio| {
        let sampling = [("OTEL_TRACES_SAMPLER", sampler), ("OTEL_TRACES_SAMPLER_ARG", ratio)];
        let traces = traces(&[ENDPOINT, sampling[0], sampling[1]]).unwrap();
        (0..=255).filter(|&byte| traces.is_sampled([byte; 16])).count()
    };
    assert_eq!(kept("parentbased_always_on", ""), 256);
    assert_eq!(kept("always_off", ""), 0);
    assert_eq!(kept("parentbased_traceidratio", "0.25"), 64);
}

#[test]
fn only_a_request_that_is_at_fault_is_dropped() {
    let pause = |status, asked: Option<u64>, failures| {
        let status = StatusCode::from_u16(status).unwrap();
        match judge(http::failure(status, asked.map(Duration::from_secs), 3), failures, 3) {
            Verdict::Repeat { pause, .. } => Some(pause.as_secs()),
            Verdict::Drop { count, .. } => {
                assert_eq!(count, 3);
                None
            }
        }
    };
    for status in [301, 401, 403, 404, 429, 502, 503] {
        assert_eq!([pause(status, None, 0), pause(status, None, 9999)], [Some(1), Some(30)]);
    }
    assert_eq!([pause(429, Some(90), 0), pause(429, Some(u64::MAX), 0)], [Some(90), Some(300)]);
    assert_eq!([pause(400, None, 0), pause(413, None, 0)], [None, None]);
    assert_eq!([pause(500, None, 0), pause(500, None, SERVER_ERRORS_LIMIT)], [Some(1), None]);
}

#[test]
fn the_tries_of_an_outage_do_not_count_against_a_request() {
    let answer = |status| http::failure(StatusCode::from_u16(status).unwrap(), None, 3);
    let share = |now, before| answer(now).share_of(50, Some(answer(before).reason().as_str()));
    assert_eq!([share(500, 503), share(500, 500), share(503, 503)], [0, 50, 50]);
}
