//! The cookie that holds a browser's sign-in.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use remora_store::SIGN_IN_LIFETIME;

use crate::Api;
use crate::error::Result;
use crate::pages::frame::cookie;

/// The installation's ID follows it, so that two on one host do not sign each other out.
pub const PREFIX: &str = "remora_sign_in_";

async fn name(api: &Api) -> Result<&String> {
    let read = async || {
        let id = api.store.guarded(api.store.sign_ins().installation_id()).await?;
        Ok(format!("{PREFIX}{id}"))
    };
    api.signing_in.cookie_name.get_or_try_init(read).await
}

pub async fn secret(api: &Api, headers: &HeaderMap) -> Result<Option<String>> {
    Ok(cookie(headers, name(api).await?))
}

/// Gives a browser its new sign-in, and ends the one that this replaces.
pub async fn signed_in(
    api: &Api,
    headers: &HeaderMap,
    secret: &str,
    next: &str,
) -> Result<Response> {
    let name = name(api).await?;
    if let Some(replaced) = cookie(headers, name) {
        api.store.guarded(api.store.sign_ins().delete(&replaced)).await?;
    }
    let cookie = set_cookie(name, secret, SIGN_IN_LIFETIME.as_secs(), is_secure(api, headers));
    Ok(([cookie], Redirect::to(next)).into_response())
}

pub fn is_secure(api: &Api, headers: &HeaderMap) -> bool {
    // A form that was sent to a master's own address in plain text would lose a secure cookie.
    let is_plain =
        headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"http:"));
    api.has_tls
        || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https")
        || api.master.public_url().is_some_and(|url| url.is_https() && !is_plain)
}

/// Lax and not strict, or a link in a chat or a mail would open signed out.
pub fn set_cookie(
    name: &str,
    value: &str,
    seconds: u64,
    is_secure: bool,
) -> (header::HeaderName, String) {
    let age = cookie::time::Duration::seconds(seconds.cast_signed());
    let cookie = Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax);
    (header::SET_COOKIE, cookie.max_age(age).secure(is_secure).to_string())
}
