//! Serving under the path of `--public-url`, such as `/remora`.
//!
//! Handlers and templates write every address from the root. This layer takes the path off each
//! request, and puts it on the addresses in each response, so that no page can forget it. A request
//! without the path is served too: a proxy may have removed it, and probes come directly.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use cookie::Cookie;

use crate::error::{Error, Result};

/// For a page that shows an address as text.
#[derive(Clone, Default)]
pub struct BasePath(pub String);

/// `base` is empty, or has a slash at its start and none at its end.
pub fn serve_under(base: &str, router: Router) -> Router {
    if base.is_empty() {
        return router;
    }
    // The outer router is there because a layer on the inner one would run after its routing.
    let layer = middleware::from_fn_with_state(Arc::from(base), translate_addresses);
    Router::new().fallback_service(router).layer(layer)
}

/// A route that makes `base` unusable: a request for it could not be told from one under `base`.
pub fn route_that_begins_with(base: &str) -> Option<String> {
    let begins_with_base = |route: &String| {
        let mut own = route.split('/');
        base.split('/').all(|it| own.next().is_some_and(|own| own == it || own.starts_with('{')))
    };
    crate::paths().find(begins_with_base).filter(|_| !base.is_empty())
}

async fn translate_addresses(
    State(base): State<Arc<str>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    if let Some(uri) = without_base(&base, request.uri()) {
        *request.uri_mut() = uri;
    }
    request.extensions_mut().insert(BasePath(base.to_string()));
    let (mut parts, body) = next.run(request).await.into_parts();
    for (name, value) in &mut parts.headers {
        let moved = match (name, value.to_str()) {
            (&header::LOCATION, Ok(to)) if to.starts_with('/') => Some(format!("{base}{to}")),
            (&header::SET_COOKIE, Ok(cookie)) => cookie_under(&base, cookie),
            _ => None,
        };
        if let Some(moved) = moved.and_then(|moved| HeaderValue::try_from(moved).ok()) {
            *value = moved;
        }
    }
    // Logs and artifacts are never served as HTML, so this changes only our own pages.
    let content_type = parts.headers.get(header::CONTENT_TYPE);
    if !content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html")) {
        return Ok(Response::from_parts(parts, body));
    }
    let page = to_bytes(body, usize::MAX).await;
    let page = page.map_err(|it| Error::new(StatusCode::INTERNAL_SERVER_ERROR, it.to_string()))?;
    parts.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(parts, Body::from(page_under(&base, &String::from_utf8_lossy(&page)))))
}

/// `None` if the address is not under `base`.
fn without_base(base: &str, uri: &Uri) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix(base)?;
    let rest = match rest.chars().next() {
        Some('/') => rest.parse(),
        Some('?') | None => format!("/{rest}").parse(),
        Some(_) => return None,
    };
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = rest.ok();
    Uri::from_parts(parts).ok()
}

/// Keeps a cookie from the other sites behind the same proxy.
fn cookie_under(base: &str, cookie: &str) -> Option<String> {
    let mut cookie = Cookie::parse(cookie).ok()?;
    cookie.set_path(format!("{base}{}", cookie.path()?.trim_end_matches('/')));
    Some(cookie.to_string())
}

/// Templates escape every quotation mark in a value, so `="/` can only begin an attribute of ours.
fn page_under(base: &str, page: &str) -> String {
    let (mut moved, mut copied) = (String::with_capacity(page.len() + page.len() / 8), 0);
    for (at, _) in page.match_indices("=\"/") {
        let name = page[..at].rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_address = ["href", "src", "action", "formaction"].contains(&name)
            || name.starts_with("data-") && name.ends_with("-url");
        if is_address {
            let value = at + "=\"".len();
            moved.extend([&page[copied..value], base]);
            copied = value;
        }
    }
    moved + &page[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_segments_are_taken_off_a_request() {
        let rest = |uri: &str| without_base("/a/b", &uri.parse().unwrap()).map(|it| it.to_string());
        assert_eq!(rest("/a/b/runs/7?task=x").unwrap(), "/runs/7?task=x");
        assert_eq!(rest("/a/b").unwrap(), "/");
        assert_eq!(rest("/a/b?x=1").unwrap(), "/?x=1");
        assert_eq!((rest("/a/bc"), rest("/runs/a/b")), (None, None));
    }

    #[test]
    fn addresses_in_a_page_are_moved_and_values_are_not() {
        let page = |base: &str| {
            format!(
                "<a\nhref=\"{base}/\" data-check-url=\"{base}/check\">href=&#34;/tmp&#34;</a>\
                 <input value=\"/tmp\" title=\"/tmp\"><a href=\"https://rm/\"><use href=\"#good\"/>"
            )
        };
        assert_eq!(page_under("/remora", &page("")), page("/remora"));
    }

    #[test]
    fn a_cookie_keeps_its_other_attributes() {
        let moved = cookie_under("/remora", "a=b; HttpOnly; Secure; Path=/; Max-Age=5");
        assert_eq!(moved.unwrap(), "a=b; HttpOnly; Secure; Path=/remora; Max-Age=5");
    }
}
