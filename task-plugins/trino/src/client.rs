//! Signed-in requests to the coordinator.

use std::collections::BTreeSet;
use std::time::Duration;

use remora_plugin_sdk::{EngineError, Result, http};
use reqwest::header::{AUTHORIZATION, CONNECTION, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::connection::{Coordinator, SignIn};
use crate::page::Page;

/// Earlier versions were named Presto, and have other names for their headers.
const OLDEST_VERSION: u32 = 351;
const TIMEOUT: Duration = Duration::from_secs(25);
/// The list of queries has the text of every recent one that the user may see.
const MAX_REPLY_MIB: usize = 128;
/// How many new connections must reach the same coordinator.
const PROBES: usize = 4;
const MAX_QUOTE_CHARS: usize = 300;

pub struct Client<'a> {
    pub coordinator: &'a Coordinator,
    http: reqwest::Client,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Vec<u8>,
}

impl<'a> Client<'a> {
    pub async fn new(coordinator: &'a Coordinator) -> Result<Self> {
        let http = http::client_trusting(&coordinator.url, coordinator.ca_file.as_deref()).await;
        let http = http.map_err(|error| EngineError::Rejected(format!("Trino {error}")))?;
        Ok(Self { coordinator, http })
    }

    /// Whether this is a coordinator that takes queries, and lets the user find them again.
    pub async fn check(&self) -> Result<()> {
        let reply = self.send(self.request(Method::GET, self.url(&["v1", "info"])).await?).await?;
        reply.json::<Info>()?.check()?;
        let queries = self.request(Method::GET, self.url(&["v1", "query"])).await?;
        self.send(queries.query(&[("state", "PLANNING")])).await?.json::<Vec<IgnoredAny>>()?;
        self.check_is_one_coordinator().await
    }

    /// Behind a gateway, a sweep could ask a cluster that does not have the query. A query's ID ends
    /// in its coordinator's. Trino starts none whose next page is not asked for, and soon forgets it.
    async fn check_is_one_coordinator(&self) -> Result<()> {
        let mut coordinators = BTreeSet::new();
        for _ in 0..PROBES {
            let request = self.request(Method::POST, self.url(&["v1", "statement"])).await?;
            // A load balancer keeps a connection on one server.
            let request = request.header(CONNECTION, "close").body("SELECT 1");
            let Page { id, .. } = self.send(request).await?.json()?;
            coordinators.insert(id.rsplit('_').next().unwrap_or_default().to_owned());
        }
        if coordinators.len() > 1 {
            return Err(EngineError::Rejected(format!(
                "{} leads to several clusters, so a query could not be stopped: give the address \
                 of one coordinator",
                self.coordinator.url
            )));
        }
        Ok(())
    }

    pub fn url(&self, path: &[&str]) -> Url {
        http::join(&self.coordinator.url, path)
    }

    pub fn page_of(&self, query: &str) -> Url {
        let mut url = self.url(&["ui", "query.html"]);
        url.set_query(Some(query));
        url
    }

    pub async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder> {
        let request = self.request_without_sign_in(method, url);
        Ok(match &self.coordinator.sign_in {
            SignIn::None => request,
            SignIn::Password { user, password } => request.basic_auth(user, Some(password)),
            SignIn::Token(token) => request.bearer_auth(token),
            SignIn::Kerberos { kerberos, service } => {
                request.header(AUTHORIZATION, kerberos.negotiate(service).await?)
            }
        })
    }

    pub fn request_without_sign_in(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.http.request(method, url).timeout(TIMEOUT);
        match &self.coordinator.user {
            Some(user) => request.header("X-Trino-User", &**user),
            None => request,
        }
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let no_answer = |error: reqwest::Error| {
            let (url, is_invalid) = (&self.coordinator.url, error.is_builder());
            let cause = http::cause(error);
            if is_invalid {
                EngineError::Rejected(format!("`user` or `token` cannot go in a header: {cause}"))
            } else {
                EngineError::Unreachable(format!("Trino at {url} cannot be reached: {cause}"))
            }
        };
        let response = request.send().await.map_err(no_answer)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = http::body_within(response, MAX_REPLY_MIB).await.map_err(no_answer)?;
        let too_long = || EngineError::Rejected(format!("Trino sent over {MAX_REPLY_MIB} MiB"));
        Ok(Reply { status, headers, body: body.ok_or_else(too_long)? })
    }
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.ok()?;
        serde_json::from_slice(&self.body).map_err(|_| {
            EngineError::Unreachable("the reply is not Trino's: check the connection's url".into())
        })
    }

    pub fn ok(&self) -> Result<()> {
        if self.status.is_success() {
            return Ok(());
        }
        // Trino explains a refusal in plain text, and a proxy in a page of HTML.
        let body = String::from_utf8_lossy(&self.body);
        let said = body.lines().next().unwrap_or_default().trim();
        let is_quotable = (1..=MAX_QUOTE_CHARS).contains(&said.len()) && !said.starts_with('<');
        let mut reason = format!("Trino answered {}", self.status);
        if is_quotable {
            reason += &format!(" ({said})");
        }
        Err(match self.status.as_u16() {
            401 => EngineError::Rejected(format!("{reason}: check how the connection signs in")),
            408 | 429 | 500.. => EngineError::Unreachable(reason),
            _ => EngineError::Rejected(reason),
        })
    }
}

/// The reply of `/v1/info`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    node_version: NodeVersion,
    coordinator: bool,
    starting: bool,
}

#[derive(Deserialize)]
struct NodeVersion {
    version: String,
}

impl Info {
    fn check(&self) -> Result<()> {
        // Such as `476`, a vendor's `476-e.1` or PrestoDB's `0.290`. A private build has no number.
        let version = &self.node_version.version;
        let number = version.split(['.', '-']).next().and_then(|it| it.parse::<u32>().ok());
        if number.is_some_and(|number| number < OLDEST_VERSION) {
            Err(EngineError::Rejected(format!(
                "this is Presto {version}, and Remora needs Trino {OLDEST_VERSION} or later"
            )))
        } else if !self.coordinator {
            Err(EngineError::Rejected("`url` names a worker of Trino, not its coordinator".into()))
        } else if self.starting {
            Err(EngineError::Unreachable("Trino is still starting".into()))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_started_coordinator_of_a_supported_version_passes() {
        let check = |version: &str, coordinator, starting| {
            let node_version = NodeVersion { version: version.into() };
            Info { node_version, coordinator, starting }.check().map_err(|it| it.to_string())
        };
        for version in ["351", "476", "462-e.3", "dev", "3f9a1c0"] {
            assert_eq!(check(version, true, false), Ok(()));
        }
        for version in ["350", "0.290-a1b2c3"] {
            let expected = format!("this is Presto {version}, and Remora needs Trino 351 or later");
            assert_eq!(check(version, true, false), Err(expected));
        }
        assert!(check("476", false, false).unwrap_err().contains("not its coordinator"));
        assert!(check("476", true, true).unwrap_err().contains("still starting"));
    }
}
