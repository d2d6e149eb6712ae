//! What a task and a connection may say.

use std::collections::BTreeMap;
use std::time::Duration;

use remora_plugin_sdk::{Connection, Text};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// An HTTP request, and what its reply must be.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The default is GET.
    #[serde(default)]
    pub(crate) method: Method,
    /// A whole URL or, with a connection, what follows its `base_url`.
    pub(crate) url: Option<Text>,
    /// Segments to add to the URL's path. Each is escaped, so it stays one segment.
    #[serde(default)]
    pub(crate) path: Vec<Text>,
    /// Parameters to add to the URL's query, escaped.
    #[serde(default)]
    pub(crate) query: BTreeMap<String, Text>,
    /// Request headers. They win over the connection's.
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, Text>,
    /// A body of text.
    pub(crate) body: Option<Text>,
    /// A body to send as JSON.
    pub(crate) json: Option<Value>,
    /// The statuses that mean success. The default is 200 to 299.
    #[serde(default)]
    #[schemars(inner(range(min = 200, max = 599)))]
    pub(crate) expect: Vec<u16>,
    /// Accepts every status, in place of `expect`, so that the body alone decides.
    #[serde(default)]
    pub(crate) any_status: bool,
    /// Text that the reply's body must have in it.
    pub(crate) body_has: Option<Text>,
    /// Text that the reply's body must not have in it. An empty body does not pass.
    pub(crate) body_lacks: Option<Text>,
    /// For each output, a JSON pointer into the reply, such as `/items/0/id`.
    #[serde(default)]
    pub(crate) outputs: BTreeMap<String, String>,
    /// A file in the working directory to save the reply's body as.
    pub(crate) save: Option<Text>,
    /// How long one request may take, with its reply. The default is `1m`, or with `save` a minute of silence.
    request_timeout: Option<Span>,
    /// Lets a retry or a restart send a POST or a PATCH again that got no reply.
    #[serde(default)]
    pub(crate) safe_to_repeat: bool,
    /// Repeats the request until the reply is as expected.
    pub(crate) poll: Option<Poll>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Method {
    #[default]
    Get,
    Head,
    Options,
    Post,
    Put,
    Patch,
    Delete,
}

impl From<Method> for reqwest::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Head => Self::HEAD,
            Method::Options => Self::OPTIONS,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
        }
    }
}

/// Values, by the JSON pointer at which to look for them.
pub(crate) type Values = BTreeMap<String, Vec<Text>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Poll {
    /// The reply is ready when each JSON pointer leads to one of its values.
    #[serde(default)]
    pub until: Values,
    /// The task fails as soon as any JSON pointer leads to one of its values.
    #[serde(default)]
    pub fail_on: Values,
    /// The pause between requests. The default is `10s`.
    every: Option<Span>,
    /// How long to go on. The default is `1h`.
    limit: Option<Span>,
    /// Allows repeating a POST, PUT, PATCH or DELETE.
    #[serde(default)]
    safe_to_repeat: bool,
}

impl Poll {
    pub fn every(&self) -> Duration {
        self.every.map_or(Duration::from_secs(10), |span| span.0)
    }

    pub fn limit(&self) -> Option<Duration> {
        self.limit.map(|span| span.0)
    }
}

impl Settings {
    pub(crate) fn request_timeout(&self) -> Duration {
        self.request_timeout.map_or(Duration::from_secs(60), |span| span.0)
    }

    /// Whether `request_timeout` limits only a silence. No default would suit a download of any size.
    pub(crate) fn waits_while_data_comes(&self) -> bool {
        self.save.is_some() && self.request_timeout.is_none()
    }

    pub(crate) fn check_repeating(&self, poll: &Poll) -> Result<(), String> {
        let method = reqwest::Method::from(self.method);
        if method.is_safe() || poll.safe_to_repeat {
            return Ok(());
        }
        Err(format!(
            "polling would repeat a {method}: if that does no harm, set `poll.safe_to_repeat`"
        ))
    }

    /// The JSON pointers that are followed in the reply.
    pub(crate) fn pointers(&self) -> impl Iterator<Item = &String> {
        let polled = self.poll.iter().flat_map(|poll| poll.until.keys().chain(poll.fail_on.keys()));
        self.outputs.values().chain(polled)
    }

    /// Whether the reply is judged by its body, which must then be read whole.
    pub(crate) fn reads_body(&self) -> bool {
        self.body_has.is_some() || self.body_lacks.is_some() || self.pointers().next().is_some()
    }

    pub(crate) fn check(&self, has_connection: bool) -> Result<(), String> {
        let method = reqwest::Method::from(self.method);
        if self.url.is_none() && !has_connection {
            return Err("give a `url`, or a `connection`".into());
        }
        if self.body.is_some() && self.json.is_some() {
            return Err("give `body` or `json`, and not both".into());
        }
        if self.any_status && !self.expect.is_empty() {
            return Err("give `expect` or `any_status`, and not both".into());
        }
        if method.is_safe() && (self.body.is_some() || self.json.is_some()) {
            return Err(format!("a {method} has no body: set `method`, for example to POST"));
        }
        self.poll.iter().try_for_each(|poll| self.check_repeating(poll))?;
        self.save.iter().try_for_each(|path| crate::save::check_path(path))?;
        if self.save.is_some() && method == reqwest::Method::HEAD {
            return Err("the reply to a HEAD has no body to `save`".into());
        }
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        if let Some(name) = self.outputs.keys().find(|name| name.is_empty() || !is_name(name)) {
            return Err(format!(
                "the output {name:?} needs a name of letters, digits, `_` and `-`"
            ));
        }
        // A template may yet become a pointer.
        let is_pointer = |text: &str| text.is_empty() || text.starts_with(['/', '{']);
        match self.pointers().find(|text| !is_pointer(text)) {
            Some(text) => Err(format!("`{text}` is not a JSON pointer, such as `/items/0/id`")),
            None => Ok(()),
        }
    }
}

/// A length of time, such as `30s` or `2h`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Text")]
#[schemars(with = "Text")]
struct Span(Duration);

impl TryFrom<Text> for Span {
    type Error = String;

    fn try_from(text: Text) -> Result<Self, String> {
        let allowed = Duration::from_millis(100)..=Duration::from_secs(30 * 24 * 3600);
        let span = humantime::parse_duration(&text).ok().filter(|span| allowed.contains(span));
        span.map(Self).ok_or_else(|| format!("`{text}` is not a time from `100ms` to `30d`"))
    }
}

/// A web service.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// What a task's `url` is added to.
    pub(crate) base_url: BaseUrl,
    /// Headers for every request, such as `Authorization`. They are sent to no other origin.
    #[serde(default)]
    pub(crate) headers: Headers,
}

impl Connection for Service {
    const TYPE: Option<&'static str> = Some("http");
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct BaseUrl(pub Url);

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = parse_url(&text)?;
        match url.query().or(url.fragment()) {
            Some(_) => Err("a base URL has no `?` or `#`".into()),
            None => Ok(Self(url)),
        }
    }
}

/// Errors leave the text out, since a URL can hold a token.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    if !is_whole_url(text) {
        return Err("the URL must start with http:// or https://".into());
    }
    // The parser would drop these, and so ask for something else.
    if text.trim().contains(char::is_control) {
        return Err("the URL has a line break or another control character in it".into());
    }
    Url::parse(text).map_err(|error| format!("the URL cannot be read: {error}"))
}

pub(crate) fn is_whole_url(text: &str) -> bool {
    let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, Text>")]
#[schemars(with = "BTreeMap<String, Text>")]
pub(crate) struct Headers(pub HeaderMap);

impl TryFrom<BTreeMap<String, Text>> for Headers {
    type Error = String;

    fn try_from(headers: BTreeMap<String, Text>) -> Result<Self, String> {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let key = HeaderName::try_from(&name)
                .map_err(|_| format!("{name:?} cannot be the name of a header"))?;
            // Space around a value means nothing in HTTP, and a token from a file ends in some.
            let value = HeaderValue::from_str(value.trim()).map_err(|_| {
                format!("the header {name} has a line break or another control character in it")
            })?;
            map.try_append(key, value).map_err(|_| "there are too many headers")?;
        }
        Ok(Self(map))
    }
}
