//! What every page knows: who looks at it, how they want it, and where it is.

use std::borrow::Borrow;
use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri, header};
use cookie::Cookie;
use remora_core::Timestamp;
use remora_core::access::{Caller, Permission};
use remora_core::zone::Tz;

use super::language::Language;
use super::settings::{THEME_COOKIE, THEMES, ZONE_COOKIE};
use super::sign_in;
use crate::base_path::BasePath;

pub struct Frame {
    pub caller: Option<Caller>,
    /// The CSRF token, which every form sends back.
    pub csrf: String,
    pub zone: Tz,
    pub theme: &'static str,
    pub language: Language,
    pub base: BasePath,
    /// Without the base path.
    pub uri: Uri,
    pub now: Timestamp,
}

impl<S: Sync> FromRequestParts<S> for Frame {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let [theme, zone] = [THEME_COOKIE, ZONE_COOKIE].map(|name| cookie(&parts.headers, name));
        Ok(Self {
            caller: parts.extensions.get().cloned(),
            csrf: parts.extensions.get().map(sign_in::csrf_token).unwrap_or_default(),
            zone: zone.and_then(|zone| zone.parse().ok()).unwrap_or(Tz::UTC),
            theme: THEMES.into_iter().find(|it| Some(*it) == theme.as_deref()).unwrap_or(THEMES[0]),
            language: Language::of(&parts.headers),
            base: parts.extensions.get().cloned().unwrap_or_default(),
            uri: parts.uri.clone(),
            now: chrono::Utc::now(),
        })
    }
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    all_cookies(headers).find(|(found, _)| found == name).map(|(_, value)| value)
}

/// Each cookie's name and value.
pub fn all_cookies(headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
    // Another site on this host may have set a cookie that is not ASCII.
    let lines =
        headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.map(|cookie| (cookie.name().to_owned(), cookie.value().to_owned()))
}

/// A time behind any number of references, as templates pass them.
pub trait At {
    fn get(&self) -> Timestamp;
}

impl At for Timestamp {
    fn get(&self) -> Timestamp {
        *self
    }
}

impl<T: At> At for &T {
    fn get(&self) -> Timestamp {
        T::get(self)
    }
}

impl Frame {
    pub fn may_operate(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(Permission::Operate))
    }

    pub fn may_administer(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(Permission::Administer))
    }

    pub fn is_in(&self, section: &str) -> bool {
        self.uri.path().split('/').nth(1) == section.strip_prefix('/')
    }

    /// This page with one parameter set, or removed if the value is empty.
    pub fn with(&self, key: &str, value: impl ToString) -> String {
        self.with_all(&[(key, &value.to_string())])
    }

    /// As [`with`](Self::with), and back on the first page of the results.
    pub fn filtered(&self, key: &str, value: impl ToString) -> String {
        self.with_all(&[(key, &value.to_string()), ("cursor", ""), ("skip", "")])
    }

    pub fn with_task(&self, task: &str) -> String {
        self.with_all(&[("task", task), ("attempt", "")])
    }

    pub fn with_attempt(&self, task: &str, attempt: impl Borrow<u32>) -> String {
        self.with_all(&[("task", task), ("attempt", &attempt.borrow().to_string())])
    }

    pub fn with_all(&self, changes: &[(&str, &str)]) -> String {
        let mut pairs = self.parameters();
        pairs.retain(|(key, _)| changes.iter().all(|(changed, _)| key != changed));
        pairs.extend(changes.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        pairs.retain(|(_, value)| !value.is_empty());
        let query = serde_urlencoded::to_string(pairs).unwrap_or_default();
        format!("{}{}{query}", self.uri.path(), if query.is_empty() { "" } else { "?" })
    }

    /// A parameter of the page's address, or an empty string.
    pub fn parameter(&self, key: &str) -> String {
        self.parameters().into_iter().find(|(name, _)| name == key).unwrap_or_default().1
    }

    /// As [`parameter`](Self::parameter). An empty field of a form counts as none.
    pub fn given(&self, key: &str) -> Option<String> {
        Some(self.parameter(key).trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn parameters(&self) -> Vec<(String, String)> {
        serde_urlencoded::from_str(self.uri.query().unwrap_or_default()).unwrap_or_default()
    }
}
