//! The HTTP client that `openidconnect` calls the provider with.

use std::net::IpAddr;
use std::pin::Pin;

use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{Certificate, Url};
use rustls::pki_types::CertificateDer;

use crate::TIMEOUT;

const ANSWER_LIMIT_BYTES: usize = 1 << 20;

pub struct Http(reqwest::Client);

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    #[error("{0} is not encrypted")]
    PlainText(Url),
    #[error("the answer has over {} MiB", ANSWER_LIMIT_BYTES >> 20)]
    TooLarge,
}

/// Secrets and tokens may cross only TLS, or loopback.
pub fn is_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    url.scheme() == "https" || url.scheme() == "http" && is_loopback
}

impl Http {
    /// With no `authorities`, it trusts the system's.
    pub fn new(issuer: &Url, authorities: &[CertificateDer<'_>]) -> reqwest::Result<Self> {
        let mut builder = reqwest::Client::builder();
        if issuer.scheme() == "http" {
            builder = builder.no_proxy();
        }
        if !authorities.is_empty() || issuer.scheme() == "http" {
            let certificates = authorities.iter().map(|der| Certificate::from_der(der));
            builder = builder.tls_certs_only(certificates.collect::<Result<Vec<_>, _>>()?);
        }
        // A redirect could take the client's secret elsewhere.
        builder.redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build().map(Self)
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let request = reqwest::Request::try_from(request)?;
        if !is_private(request.url()) {
            return Err(HttpError::PlainText(request.url().clone()));
        }
        let mut answer = self.0.execute(request).await?;
        let mut response = HttpResponse::default();
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        while let Some(piece) = answer.chunk().await? {
            if response.body().len() + piece.len() > ANSWER_LIMIT_BYTES {
                return Err(HttpError::TooLarge);
            }
            response.body_mut().extend_from_slice(&piece);
        }
        Ok(response)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = HttpError;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_is_only_for_loopback() {
        let is_private = |url: &str| is_private(&url.parse().unwrap());
        for url in
            ["https://id.example.com", "http://localhost:1", "http://[::1]", "http://127.0.0.2"]
        {
            assert!(is_private(url), "{url}");
        }
        for url in ["http://id.example.com", "http://127.0.0.1.example.com", "ftp://localhost"] {
            assert!(!is_private(url), "{url}");
        }
    }
}
