//! Alerts as an HTTP POST.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Utc;
use remora_core::alert::pace::{Policy, RateLimit};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Client, Response, StatusCode, Url, redirect};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::channel::DeliveryFailure;
use super::chat;
use super::message::Message;
use super::pagerduty::{self, Incidents};

const REPLY_LIMIT_BYTES: usize = 16 << 10;
const CA_FILE_LIMIT_BYTES: u64 = 4 << 20;
/// After a 429, in seconds: without a `Retry-After`, and at most.
const USUAL_THROTTLE: u64 = 60;
const LONGEST_THROTTLE: u64 = 600;

/// A URL that takes alerts as JSON.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// Where to POST. If it holds a token, as a chat robot's does, give it as a secret.
    url: String,
    /// Headers for each request.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The service whose format and limits the messages keep to.
    preset: Option<Preset>,
    /// For `dingtalk` and `feishu`: what the robot checks signatures with. Give it as a secret.
    signing_secret: Option<String>,
    /// For `pagerduty`: the integration key. Give it as a secret.
    routing_key: Option<String>,
    /// A PEM file on the masters, with more CA certificates.
    ca_file: Option<String>,
    /// With `false`, each alert is a message of its own, however many there are.
    fold: Option<bool>,
    /// How many of a log's last lines an alert has. The default is 10.
    pub log_lines: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Slack,
    DingTalk,
    Feishu,
    WeCom,
    Teams,
    PagerDuty,
}

impl Preset {
    /// What each service documents. The two that allow the least keep a little room for tests.
    fn rate_limits(self) -> &'static [RateLimit] {
        match self {
            Self::Slack => &[RateLimit { requests: 1, seconds: 1 }],
            Self::DingTalk | Self::WeCom => &[RateLimit { requests: 18, seconds: 60 }],
            Self::Feishu => {
                &[RateLimit { requests: 5, seconds: 1 }, RateLimit { requests: 100, seconds: 60 }]
            }
            Self::Teams => &[
                RateLimit { requests: 4, seconds: 1 },
                RateLimit { requests: 60, seconds: 30 },
                RateLimit { requests: 100, seconds: 3600 },
                RateLimit { requests: 150, seconds: 7200 },
            ],
            Self::PagerDuty => &[RateLimit { requests: 120, seconds: 60 }],
        }
    }
}

impl Webhook {
    /// A fault that names a setting is not reported at `apply` if that setting is a secret, since its
    /// value is not known then. So these name only settings whose value is at fault, or that are absent.
    pub fn check(&self) -> Result<(), String> {
        let is_pagerduty = self.preset == Some(Preset::PagerDuty);
        let can_sign = matches!(self.preset, Some(Preset::DingTalk | Preset::Feishu));
        let fault = match (&self.signing_secret, &self.routing_key) {
            (Some(_), _) if !can_sign => "only DingTalk and Feishu take a signing secret",
            (_, Some(_)) if !is_pagerduty => "only PagerDuty takes a routing key",
            (_, None) if is_pagerduty => "PagerDuty needs a `routing_key`",
            _ => return self.headers().and(self.url().map(drop)),
        };
        Err(fault.to_owned())
    }

    pub fn policy(&self) -> Policy {
        let rate_limits = self.preset.map(Preset::rate_limits).unwrap_or_default();
        Policy { folds: self.fold.unwrap_or(true), rate_limits }
    }

    fn url(&self) -> Result<Url, String> {
        let url =
            Url::parse(self.url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or("`url` is not a web address".to_owned())
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (&String, &String)| {
            let header = name.parse::<HeaderName>().ok().zip(value.parse().ok());
            header.ok_or(format!("the header {name:?} cannot be sent"))
        };
        self.headers.iter().map(header).collect()
    }

    fn client(&self, url: &Url) -> Result<Client, String> {
        let client = Client::builder().http1_only().redirect(redirect::Policy::none());
        let client = match &self.ca_file {
            // A host that only speaks plain HTTP may well have no CA certificates.
            _ if url.scheme() != "https" => client.tls_certs_only([]),
            Some(file) => client.tls_certs_merge(
                authorities(file)
                    .map_err(|it| format!("cannot read the `ca_file` {file}: {it}"))?,
            ),
            None => client,
        };
        client.build().map_err(cause)
    }

    pub async fn send(
        &self,
        message: &Message,
        incidents: Option<Incidents<'_>>,
    ) -> Result<(), DeliveryFailure> {
        let url = self.url()?;
        let mut poster = Poster { webhook: self, client: self.client(&url)?, url };
        let secret = self.signing_secret.as_deref().map(str::trim);
        let body = match self.preset {
            None => message.json(),
            Some(Preset::Slack) => chat::slack(message),
            Some(Preset::WeCom) => chat::wecom(message),
            Some(Preset::Teams) => chat::teams(message),
            Some(Preset::DingTalk) => {
                if let Some(secret) = secret {
                    chat::sign_for_dingtalk(&mut poster.url, secret, Utc::now());
                }
                chat::dingtalk(message)
            }
            Some(Preset::Feishu) => {
                let mut body = chat::feishu(message);
                if let Some(secret) = secret {
                    chat::sign_for_feishu(&mut body, secret, Utc::now());
                }
                body
            }
            Some(Preset::PagerDuty) => {
                let key = self.routing_key.as_deref().unwrap_or_default().trim();
                return pagerduty::send(&poster, key, message, incidents).await;
            }
        };
        poster.post(&body).await
    }
}

pub struct Poster<'a> {
    webhook: &'a Webhook,
    client: Client,
    url: Url,
}

impl Poster<'_> {
    pub async fn post(&self, body: &Value) -> Result<(), DeliveryFailure> {
        let (preset, mut request) = (self.webhook.preset, self.client.post(self.url.clone()));
        if preset.is_some() {
            // DingTalk wants the character set named.
            let json = HeaderValue::from_static("application/json; charset=utf-8");
            request = request.header(CONTENT_TYPE, json);
        }
        let request = request.json(body).headers(self.webhook.headers()?);
        let response = request.send().await.map_err(cause)?;
        let (status, throttle) = (response.status(), throttle(&response));
        // An error quotes only what a service documents, since any other answer may be private.
        let reply = if preset.is_some() { start_of(response).await? } else { String::new() };
        let verdicts = match preset {
            Some(Preset::DingTalk) => Some(chat::DINGTALK),
            Some(Preset::Feishu) => Some(chat::FEISHU),
            Some(Preset::WeCom) => Some(chat::WECOM),
            _ => None,
        };
        let failure = match verdicts.map(|it| it.read(&reply).ok_or(it)) {
            Some(Ok(Err(failure))) => Some(failure),
            _ if !status.is_success() => {
                let why = pagerduty::refusal(&reply).filter(|_| preset == Some(Preset::PagerDuty));
                let why = why.map(|why| format!(": {why}")).unwrap_or_default();
                Some(format!("the server answered {status}{why}").into())
            }
            Some(Err(verdicts)) => Some(verdicts.unreadable()),
            _ => chat::teams_failure(&reply).filter(|_| preset == Some(Preset::Teams)),
        };
        failure
            .map_or(Ok(()), |it| Err(DeliveryFailure { throttle: throttle.max(it.throttle), ..it }))
    }
}

fn throttle(response: &Response) -> Duration {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return Duration::ZERO;
    }
    let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    Duration::from_secs(asked.unwrap_or(USUAL_THROTTLE).min(LONGEST_THROTTLE))
}

async fn start_of(mut response: Response) -> Result<String, String> {
    let mut bytes = Vec::new();
    while bytes.len() < REPLY_LIMIT_BYTES
        && let Some(chunk) = response.chunk().await.map_err(cause)?
    {
        bytes.extend(chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn authorities(file: &str) -> Result<Vec<Certificate>, String> {
    let about = std::fs::metadata(file).map_err(|error| error.to_string())?;
    if !about.is_file() || about.len() > CA_FILE_LIMIT_BYTES {
        return Err("it is not a file of certificates".to_owned());
    }
    let pem = std::fs::read(file).map_err(|error| error.to_string())?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    found.ok_or("it has no certificate in PEM".to_owned())
}

/// Without the URL, which may hold a token.
fn cause(error: reqwest::Error) -> String {
    remora_core::root_cause(&error.without_url()).to_string()
}
