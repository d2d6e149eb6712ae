//! Building a request, and sending it.

use std::error::Error;
use std::path::Path;
use std::{fmt, iter};

use reqwest::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, Url, redirect, retry};

use crate::body::{self, Body};
use crate::reply::{Miss, Reply};
use crate::save::Download;
use crate::settings::{Headers, Service, Settings, is_whole_url, parse_url};

const REDIRECT_LIMIT: usize = 10;

pub struct Request<'a> {
    settings: &'a Settings,
    client: Client,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
}

impl<'a> Request<'a> {
    pub fn new(settings: &'a Settings, service: Option<&Service>) -> Result<Self, String> {
        let (method, url) = (settings.method.into(), url(settings, service)?);
        let body = match (&settings.body, &settings.json) {
            (Some(text), _) => Some((text.to_string(), "text/plain; charset=utf-8")),
            (_, json) => json.as_ref().map(|json| (json.to_string(), "application/json")),
        };
        let mut headers = HeaderMap::new();
        if let Some((_, content_type)) = body {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        let is_empty = body.as_ref().is_none_or(|(text, _)| text.is_empty());
        if is_empty && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            // Many servers answer 411 without it.
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        // Without this header, a server may choose any compression.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(service.map(|service| service.headers.0.clone()).unwrap_or_default());
        headers.extend(Headers::try_from(settings.headers.clone())?.0);
        let client = client(settings, &method, &url)
            .map_err(|error| format!("cannot set up HTTP: {}", root_cause(&error)))?;
        Ok(Self { settings, client, method, url, headers, body: body.map(|(text, _)| text) })
    }

    pub fn is_safe_to_repeat(&self) -> bool {
        self.method.is_idempotent()
            || self.headers.contains_key("idempotency-key")
            || self.settings.safe_to_repeat
    }

    pub async fn send(&self, scratch: &Path) -> Result<Reply, Miss> {
        let mut request = self.client.request(self.method.clone(), self.url.clone());
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        let sending = request.headers(self.headers.clone()).send();
        let mut response = sending.await.map_err(|error| self.miss(&error))?;

        let target = self.settings.save.as_deref();
        let download = target.map(|target| Download::begin(target, response.headers(), scratch));
        let mut download = download.transpose().map_err(Miss::Final)?;

        // Even a body that nobody needs is read to its end, since half a reply is no success.
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.miss(&error))? {
            let room = body::LIMIT_BYTES - bytes.len();
            if chunk.len() > room && self.settings.reads_body() {
                return Err(Miss::Final(body::too_long()));
            }
            bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
            download.iter_mut().try_for_each(|it| it.write(&chunk)).map_err(Miss::Final)?;
        }
        let saved = download.map_or(Ok(()), |download| download.finish(response.headers()));
        Ok(Reply {
            saved,
            status: response.status(),
            body: Body::decode(&bytes, response.headers()),
        })
    }

    fn miss(&self, error: &reqwest::Error) -> Miss {
        let cause = root_cause(error);
        if error.is_connect() {
            return Miss::NotYet(format!("cannot connect: {cause}"));
        }
        let mut reason = if error.is_timeout() {
            let limit = humantime::format_duration(self.settings.request_timeout());
            format!("no whole reply in {limit}, which is the `request_timeout`")
        } else {
            format!("no whole reply: {cause}")
        };
        if !self.method.is_safe() {
            reason += "; the server may have acted on the request";
        }
        Miss::NoReply(reason)
    }
}

/// Leaves out the query and the user, which can hold a token.
impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.method, self.url.origin().ascii_serialization(), self.url.path())
    }
}

fn url(settings: &Settings, service: Option<&Service>) -> Result<Url, String> {
    let text = settings.url.as_deref().unwrap_or_default();
    let base = service.map(|service| &service.base_url.0);
    let mut url = match base {
        Some(base) if text.is_empty() => base.clone(),
        Some(base) if !is_whole_url(text) => {
            let base = base.as_str().trim_end_matches('/');
            parse_url(&format!("{base}/{}", text.trim_start_matches('/')))?
        }
        _ => parse_url(text)?,
    };
    if base.is_some_and(|base| base.origin() != url.origin()) {
        let origin = url.origin().ascii_serialization();
        return Err(format!("`url` leads to {origin}, which is not the connection's origin"));
    }
    for segment in &settings.path {
        // No escape keeps these as they are.
        if matches!(&**segment, "" | "." | "..") || segment.contains(char::is_control) {
            return Err(format!("{:?} cannot be a segment of `path`", segment.0));
        }
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push(segment);
    }
    for (name, value) in &settings.query {
        url.query_pairs_mut().append_pair(name, value);
    }
    Ok(url)
}

fn client(settings: &Settings, method: &Method, url: &Url) -> reqwest::Result<Client> {
    // Any header may be a credential, so none leaves the origin.
    let (origin, is_safe) = (url.origin(), method.is_safe());
    let expected = settings.expect.clone();
    let redirects = redirect::Policy::custom(move |redirect| {
        let is_expected = expected.contains(&redirect.status().as_u16());
        if is_safe && !is_expected && redirect.url().origin() == origin {
            redirect::Policy::limited(REDIRECT_LIMIT).redirect(redirect)
        } else {
            redirect.stop()
        }
    });
    #[allow(deprecated, reason = "the other provider, aws-lc, needs more build tools")]
    let _already_set = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .http1_only()
        .user_agent(concat!("remora/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .retry(retry::never())
        .pool_max_idle_per_host(0);
    let limit = settings.request_timeout();
    let builder = match settings.waits_while_data_comes() {
        true => builder.connect_timeout(limit).read_timeout(limit),
        false => builder.timeout(limit),
    };
    // Plain HTTP must work on a host that has no CA certificates.
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }.build()
}

/// The outer errors say less, and quote the URL.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}
