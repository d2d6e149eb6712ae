//! Calling the HTTP API of whichever master answers.

use std::cell::Cell;
use std::time::{Duration, Instant};

use remora_api_types as types;
use remora_api_types::operations::{self, Request};
use remora_core::id::RunId;
use remora_core::root_cause;
use remora_core::tls::with_advice;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::cli::Target;
use crate::failure::{Failure, Result};
use crate::servers::local::Announcement;
use crate::{contexts, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A master that has taken a request may work this long on it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// A run outlives its masters, so whoever follows it waits longer for one.
const PATIENCE_WHILE_FOLLOWING: Duration = Duration::from_secs(600);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// Every request has an idempotency key, so each is retried until a master has answered it.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    masters: Vec<Url>,
    token: String,
    patience: Cell<Duration>,
    /// The master that answered last, which is asked first.
    current: Cell<usize>,
}

impl Client {
    pub fn new(
        masters: Vec<Url>,
        token: String,
        authority: Option<&[u8]>,
        patience: Duration,
    ) -> Result<Self> {
        let http = reqwest::Client::builder().http1_only();
        let http = match authority {
            Some(pem) => http.tls_certs_only(Certificate::from_pem_bundle(pem)?),
            None if masters.iter().any(|url| url.scheme() == "https") => http,
            // The system's certificates take a while to read, and a host may have none.
            None => http.tls_certs_only([]),
        };
        let http = http
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .build()?;
        Ok(Self { http, masters, token, patience: Cell::new(patience), current: Cell::new(0) })
    }

    pub fn to(target: &Target) -> Result<Self> {
        // A standalone's token goes to that standalone alone.
        let local = Announcement::find()
            .filter(|local| target.url.iter().all(|url| url.as_str() == local.url));
        let of_context = contexts::resolve(target, local.is_some())?;
        let local = local.filter(|_| of_context.is_none());
        let Target { url, token, tls_ca, connect_timeout, .. } =
            of_context.as_ref().unwrap_or(target);
        let authority = tls::authority(tls_ca.as_deref(), url)?;
        let masters = match &local {
            Some(local) => vec![local.url.parse()?],
            None if url.is_empty() => {
                let advice = "no master to talk to: start `remora standalone`, run `remora login URL`, or set REMORA_URL and REMORA_TOKEN";
                return Err(Failure::Unreachable(advice.into()));
            }
            None => url.clone(),
        };
        let token = token.clone().map(Ok).or_else(|| local.map(|it| it.token())).transpose()?;
        Self::new(masters, token.unwrap_or_default(), authority.as_deref(), *connect_timeout)
    }

    /// A client for each master, that talks to no other.
    pub fn each(&self) -> Vec<(Url, Self)> {
        let alone =
            |url: &Url| Self { masters: vec![url.clone()], current: 0.into(), ..self.clone() };
        self.masters.iter().map(|url| (url.clone(), alone(url))).collect()
    }

    /// From now on, outlast an outage of the masters.
    pub fn be_patient(&self) {
        self.patience.set(self.patience.get().max(PATIENCE_WHILE_FOLLOWING));
    }

    pub async fn send<T: DeserializeOwned>(&self, request: Request<T>) -> Result<T> {
        json(self.call(&request, Ok).await?)
    }

    /// Sends a command for the run as it is now. So a repeat of it cannot reach a later generation,
    /// even if no master has recorded the first try.
    pub async fn command<T: DeserializeOwned>(&self, run: RunId, request: Request<T>) -> Result<T> {
        let generation = self.send(operations::get_run_summary(run)).await?.coming_generation();
        let fill =
            |builder: RequestBuilder| Ok(builder.header(types::GENERATION_HEADER, generation));
        json(self.call(&request, fill).await?)
    }

    /// Follows a list's cursors, up to `limit` items or to its end.
    pub async fn list<T: DeserializeOwned>(
        &self,
        request: Request<types::Page<T>>,
        limit: Option<u32>,
    ) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let left = limit.map_or(u32::MAX, |limit| limit.saturating_sub(items.len() as u32));
            let paging = types::PageQuery { cursor, limit: Some(left.min(types::PAGE_LIMIT)) };
            let page: types::Page<T> =
                json(self.call(&request, |builder| Ok(builder.query(&paging))).await?)?;
            cursor = page.next_cursor.filter(|_| page.items.len() < left as usize);
            items.extend(page.items);
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    /// A link to the master that answers, which signs a browser in.
    pub async fn sign_in_link(&self) -> Result<Url> {
        let link = self.send(operations::create_sign_in_link()).await?;
        Ok(self.page(&link.path))
    }

    /// A page of the master that answered last.
    pub fn page(&self, path: &str) -> Url {
        self.masters[self.current.get()].join(path.trim_start_matches('/')).expect("it is a path")
    }

    /// Calls the route of `remora login`, which is outside the API since it takes a secret that is not in force yet.
    pub async fn login<T: DeserializeOwned>(&self, method: Method) -> Result<T> {
        let path = types::login::ROUTE.trim_start_matches('/');
        let build = |master: &Url| Ok(self.http.request(method.clone(), master.join(path)?));
        json(self.on_any_master(build).await?)
    }

    /// Sends a request until some master gives it a verdict, which may be a refusal. `fill` may add
    /// what the operation's types do not cover, such as an upload.
    pub async fn call<T>(
        &self,
        request: &Request<T>,
        fill: impl Fn(RequestBuilder) -> Result<RequestBuilder>,
    ) -> Result<Answer> {
        let key = hex::encode(remora_store::random::<16>());
        let method: Method =
            request.method.to_uppercase().parse().expect("the table has only HTTP methods");
        let build = |master: &Url| {
            let mut url = master.clone();
            let path = ["api", "v1"].into_iter().chain(request.path.iter().map(String::as_str));
            url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(path);
            url.set_query(request.query.as_deref().filter(|query| !query.is_empty()));
            let mut builder = self.http.request(method.clone(), url);
            if let Some(json) = &request.json {
                builder = builder.header(CONTENT_TYPE, "application/json").body(json.clone());
            } else if method == Method::POST {
                // Some proxies answer 411 without it.
                builder = builder.header(CONTENT_LENGTH, 0);
            }
            fill(builder.header(types::IDEMPOTENCY_KEY_HEADER, &key))
        };
        self.on_any_master(build).await
    }

    async fn on_any_master(
        &self,
        build: impl Fn(&Url) -> Result<RequestBuilder>,
    ) -> Result<Answer> {
        let (began, mut has_said) = (Instant::now(), false);
        let mut troubles = vec![String::new(); self.masters.len()];
        loop {
            let first = self.current.get();
            for index in (first..self.masters.len()).chain(0..first) {
                let builder = build(&self.masters[index])?.bearer_auth(&self.token);
                match self.try_on(index, builder).await {
                    Ok(answer) => {
                        self.current.set(index);
                        return Ok(answer);
                    }
                    Err(trouble) => troubles[index] = format!("{}: {trouble}", self.masters[index]),
                }
            }
            let trouble = format!("cannot reach {}", troubles.join("; nor "));
            if began.elapsed() >= self.patience.get() {
                return Err(Failure::Unreachable(trouble));
            }
            if !std::mem::replace(&mut has_said, true) {
                let patience = humantime::format_duration(self.patience.get());
                crate::show::aside(format!("{trouble}; retrying for {patience}"));
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    async fn try_on(&self, index: usize, request: RequestBuilder) -> Result<Answer, String> {
        let answering = async { Answer::read(request.send().await?).await };
        let answer = tokio::select! {
            answer = answering => answer,
            error = self.until_frozen(index) => Err(error),
        };
        match answer {
            Ok(answer) if matches!(answer.status.as_u16(), 502..=504) => {
                Err(answer.failure().message.to_string())
            }
            Ok(answer) => Ok(answer),
            Err(error) => Err(with_advice(root_cause(&error).to_string())),
        }
    }

    /// A frozen master still accepts connections. This tells it from one that is only busy.
    async fn until_frozen(&self, index: usize) -> reqwest::Error {
        let health = self.masters[index].join("healthz").expect("the path is valid");
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let probe = self.http.get(health.clone()).timeout(2 * CONNECT_TIMEOUT);
            if let Err(error) = probe.send().await {
                return error;
            }
        }
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: reqwest::header::HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    async fn read(response: Response) -> reqwest::Result<Self> {
        let (status, headers) = (response.status(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await?.into() })
    }

    pub fn failure(&self) -> types::Failure {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| types::Failure {
            message: format!("the server answered {}; is it a Remora master?", self.status).into(),
            ..types::Failure::default()
        })
    }

    pub fn accepted(self) -> Result<Self> {
        match self.status {
            status if status.is_success() => Ok(self),
            StatusCode::UNAUTHORIZED => {
                refuse!("{}: run `remora login`, or set REMORA_TOKEN", self.failure().message)
            }
            _ => Err(Failure::Refused(self.failure().message.to_string())),
        }
    }
}

pub fn json<T: DeserializeOwned>(answer: Answer) -> Result<T> {
    let body = answer.accepted()?.body;
    // A reply with no content reads as `()`.
    serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
        .map_err(crate::failure::cannot("read the master's answer"))
}
