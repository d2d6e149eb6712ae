//! Posting an export, and what the answer means.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Client, Identity, Response, StatusCode, Url, redirect};

use super::Failure;

const ANSWER_LIMIT_BYTES: usize = 64 << 10;

/// The contents of PEM files.
#[derive(Default)]
pub struct Tls {
    pub authority: Option<Vec<u8>>,
    /// A certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub struct Server {
    client: Client,
    pub url: Url,
}

impl Server {
    pub fn new(url: Url, headers: HeaderMap, tls: &Tls, timeout: Duration) -> Result<Self, String> {
        let build = || {
            let client = Client::builder().redirect(redirect::Policy::none()).timeout(timeout);
            let client = client.user_agent(concat!("remora/", env!("CARGO_PKG_VERSION")));
            let client = match &tls.authority {
                Some(pem) => client.tls_certs_only(Certificate::from_pem_bundle(pem)?),
                // A host that only speaks plain HTTP may well have no CA certificates.
                None if url.scheme() == "http" => client.tls_certs_only([]),
                None => client,
            };
            let client = match &tls.identity {
                Some((chain, key)) => {
                    client.identity(Identity::from_pem(&[chain, &b"\n"[..], key].concat())?)
                }
                None => client,
            };
            client.default_headers(headers).build()
        };
        Ok(Self { client: build().map_err(cause)?, url })
    }

    /// Posts `count` exports, and returns the answer's body.
    pub async fn post(&self, kind: &str, body: Vec<u8>, count: usize) -> Result<Vec<u8>, Failure> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, kind).body(body);
        let mut answer = request.send().await.map_err(unreachable)?;
        if !answer.status().is_success() {
            return Err(failure(answer.status(), asked_pause(&answer), count));
        }
        // The server has taken the exports, whatever becomes of its answer.
        let mut body = Vec::new();
        while body.len() < ANSWER_LIMIT_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            body.extend(chunk);
        }
        Ok(body)
    }

    /// Any answer will do, since only a real export is sure to be accepted.
    pub async fn reach(&self) -> Result<(), Failure> {
        self.client.head(self.url.clone()).send().await.map(drop).map_err(unreachable)
    }
}

/// A wrong address or key is somebody's to mend, so the exports wait for that too.
pub(super) fn failure(status: StatusCode, asked_pause: Option<Duration>, count: usize) -> Failure {
    let reason = format!("the server answered {status}");
    match status.as_u16() {
        400 | 409 | 413 | 422 => Failure::Refused { reason, count },
        500 => Failure::ServerError(reason),
        _ => Failure::Unavailable { reason, asked_pause },
    }
}

fn asked_pause(answer: &Response) -> Option<Duration> {
    answer.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

fn unreachable(error: reqwest::Error) -> Failure {
    Failure::unavailable(cause(error))
}

/// Without the URL, which may hold a password.
fn cause(error: reqwest::Error) -> String {
    remora_core::root_cause(&error.without_url()).to_string()
}
