//! The standard variables of OpenTelemetry and of OpenLineage. No error repeats an address or a
//! header, since those may hold a key.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::http::{Server, Tls};
use super::lineage::{self, Lineage};
use super::traces::{Collector, Traces};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A master that dies while it sends holds up the others for this long.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

/// A variable that is set.
struct Setting {
    name: String,
    value: String,
}

impl Variables<'_> {
    /// Both standards take an empty variable for one that is not set.
    fn get(&self, name: &str) -> Option<Setting> {
        let value = self.0(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Setting { name: name.to_owned(), value })
    }

    fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| it.is("true"))
    }

    /// The variable for traces comes before the one for all signals.
    fn otlp(&self, name: &str) -> Option<Setting> {
        let own = self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        own.or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    /// `None` without an endpoint. The standard's default, a collector on this host, would have
    /// every master store spans that nobody has asked for.
    pub fn traces(&self) -> Result<Option<Traces>, String> {
        let Some(endpoint) = self.otlp("ENDPOINT") else { return Ok(None) };
        let exporters = self.get("OTEL_TRACES_EXPORTER");
        let is_otlp =
            |it: Setting| it.value.split(',').any(|it| it.trim().eq_ignore_ascii_case("otlp"));
        if self.is_true("OTEL_SDK_DISABLED") || !exporters.is_none_or(is_otlp) {
            return Ok(None);
        }
        let timeout = self.otlp("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), |it| it.timeout())?;
        let headers = self.otlp("HEADERS").map_or(Ok(HeaderMap::new()), |it| it.headers())?;
        let (mut url, tls) = (endpoint.url()?, self.tls()?);
        let collector = match self.otlp("PROTOCOL").filter(|it| !it.is("http/protobuf")) {
            Some(protocol) if protocol.is("grpc") => Collector::grpc(&url, headers, &tls, timeout),
            Some(other) => return Err(other.fault("must be `http/protobuf` or `grpc`")),
            None => {
                if !endpoint.name.contains("TRACES") {
                    append(&mut url, "v1/traces");
                }
                Server::new(url, headers, &tls, timeout).map(Collector::Http)
            }
        };
        let collector =
            collector.map_err(|cause| endpoint.fault(&format!("cannot be used: {cause}")))?;
        Ok(Some(Traces { collector, timeout, resource: self.resource()?, ratio: self.ratio()? }))
    }

    fn tls(&self) -> Result<Tls, String> {
        let file = |name| self.otlp(name).map(|it| it.pem()).transpose();
        let identity = match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
            (Some(chain), Some(key)) => Some((chain, key)),
            (None, None) => None,
            _ => {
                let names =
                    "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY";
                return Err(format!("{names} go together"));
            }
        };
        Ok(Tls { authority: file("CERTIFICATE")?, identity })
    }

    fn resource(&self) -> Result<BTreeMap<String, String>, String> {
        let own = [("service.name", "remora"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource = BTreeMap::from(own.map(|(key, value)| (key.into(), value.into())));
        if let Some(attributes) = self.get("OTEL_RESOURCE_ATTRIBUTES") {
            resource.extend(attributes.pairs()?);
        }
        resource.extend(self.get("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it.value)));
        Ok(resource)
    }

    fn ratio(&self) -> Result<f64, String> {
        let Some(sampler) = self.get("OTEL_TRACES_SAMPLER") else { return Ok(1.0) };
        // A run's trace has no parent from outside.
        match sampler.value.to_lowercase().trim_start_matches("parentbased_") {
            "always_on" => Ok(1.0),
            "always_off" => Ok(0.0),
            "traceidratio" => self.get("OTEL_TRACES_SAMPLER_ARG").map_or(Ok(1.0), |it| {
                let ratio = it.value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.ok_or_else(|| it.fault("must be a number from 0 to 1"))
            }),
            _ => Err(sampler.fault("must be `always_on`, `always_off` or `traceidratio`, with or without `parentbased_`")),
        }
    }

    pub fn lineage(&self) -> Result<Option<Lineage>, String> {
        if self.is_true("OPENLINEAGE_DISABLED") {
            return Ok(None);
        }
        // OpenLineage's clients have a short name and a long one for each of these.
        let either = |short: &str, long: &str| {
            let long = self.get(&format!("OPENLINEAGE__TRANSPORT__{long}"));
            long.or_else(|| self.get(&format!("OPENLINEAGE_{short}")))
        };
        let Some(address) = either("URL", "URL") else { return Ok(None) };
        let mut url = address.url()?;
        append(
            &mut url,
            either("ENDPOINT", "ENDPOINT").as_ref().map_or("api/v1/lineage", |it| &it.value),
        );
        let mut headers = HeaderMap::new();
        if let Some(key) = either("API_KEY", "AUTH__APIKEY") {
            let value = secret_header(&format!("Bearer {}", key.value));
            headers.insert(
                AUTHORIZATION,
                value.ok_or_else(|| key.fault("cannot be sent in a header"))?,
            );
        }
        let server = Server::new(url, headers, &Tls::default(), lineage::TIMEOUT);
        let server = server.map_err(|cause| address.fault(&format!("cannot be used: {cause}")))?;
        let namespace = self.get("OPENLINEAGE_NAMESPACE").map_or("remora".into(), |it| it.value);
        Ok(Some(Lineage { server, namespace }))
    }
}

impl Setting {
    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn fault(&self, fault: &str) -> String {
        format!("{} {fault}", self.name)
    }

    fn url(&self) -> Result<Url, String> {
        let url = Url::parse(&self.value).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        url.ok_or_else(|| self.fault("must be an address that begins with http:// or https://"))
    }

    /// Zero stands for no limit, and every wait of a master has one.
    fn timeout(&self) -> Result<Duration, String> {
        match self.value.parse() {
            Ok(0) => Ok(LONGEST_TIMEOUT),
            Ok(milliseconds) => Ok(Duration::from_millis(milliseconds).min(LONGEST_TIMEOUT)),
            Err(_) => Err(self.fault("must be a whole number of milliseconds")),
        }
    }

    fn pem(&self) -> Result<Vec<u8>, String> {
        let unread = |error| self.fault(&format!("must name a file that can be read: {error}"));
        let text = std::fs::read_to_string(&self.value).map_err(unread)?;
        let start = text.find("-----BEGIN").ok_or_else(|| self.fault("must name a file in PEM"))?;
        Ok(text[start..].into())
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decode =
            |text: &str| percent_decode_str(text.trim()).decode_utf8().ok().map(String::from);
        let pair = |pair: &str| {
            let (key, value) = pair.split_once('=')?;
            decode(key).filter(|key| !key.is_empty()).zip(decode(value))
        };
        let pairs = self.value.split(',').filter(|it| !it.trim().is_empty()).map(pair);
        pairs
            .collect::<Option<_>>()
            .ok_or_else(|| self.fault("must be a list such as `key=value,key=value`"))
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (String, String)| {
            name.parse::<HeaderName>().ok().zip(secret_header(&value))
        };
        let headers: Option<_> = self.pairs()?.into_iter().map(header).collect();
        headers.ok_or_else(|| self.fault("has a header that cannot be sent"))
    }
}

fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn append(url: &mut Url, path: &str) {
    let path = format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/'));
    url.set_path(&path);
}
