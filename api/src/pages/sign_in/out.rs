//! Signing a browser out. Its cookie goes whatever else is away, so this route needs no sign-in.

use std::time::Duration;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use remora_store::EndedSignIn;
use tokio::time::{sleep, timeout};

use super::guard::{check_csrf, posted};
use super::{cookies, set_cookie};
use crate::pages::frame::{Frame, all_cookies};
use crate::pages::render;
use crate::prelude::*;

/// How long a person waits for a provider that may be away.
const PROVIDER_PATIENCE: Duration = Duration::from_secs(5);
const DATABASE_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// What is left to do once the cookie is gone.
pub enum Left {
    Nothing,
    /// Signing out of the provider, at this address.
    Provider(String),
    ProviderIsAway,
    DatabaseIsAway,
}

#[derive(Template)]
#[template(path = "sign_in/out.html")]
struct SignedOut {
    frame: Frame,
    left: Left,
}

pub async fn sign_out(State(api): State<Api>, frame: Frame, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let fields = posted(&api, &parts, body).await?;
    // A master that has not reached its database yet knows our cookie by the form's CSRF value.
    let own_name = api.signing_in.cookie_name.get().map_or(cookies::PREFIX, String::as_str);
    let held = all_cookies(&parts.headers).filter(|(name, _)| name.starts_with(own_name));
    let held = held.map(|(name, secret)| {
        check_csrf(&fields, &Credential::SignIn(secret.clone())).map(|()| (name, secret))
    });
    let Some((name, secret)) = held.reduce(Result::or).transpose()? else {
        return Ok(Redirect::to("/sign-in").into_response());
    };
    let left = match end(&api, &secret, "signed out").await {
        Ok(left) => left,
        Err(_) => {
            tokio::spawn(end_later(api, secret));
            Left::DatabaseIsAway
        }
    };
    let cookie = [set_cookie(&name, "", 0, false)];
    // The content security policy forbids a form's redirect to another site, but not a page's.
    let onward = match &left {
        Left::Nothing => return Ok((cookie, Redirect::to("/sign-in")).into_response()),
        Left::Provider(url) => Some([(header::REFRESH, format!("0; url={url}"))]),
        Left::ProviderIsAway | Left::DatabaseIsAway => None,
    };
    Ok((cookie, onward, render(SignedOut { frame, left })).into_response())
}

/// Deletes a sign-in, and gives its refresh token back unless something else depends on it.
pub async fn end(api: &Api, secret: &str, message: &str) -> Result<Left> {
    let ended = api.store.guarded(api.store.sign_ins().delete(secret)).await?;
    let Some(EndedSignIn { name, provider, renewal, is_session_over, .. }) = ended else {
        return Ok(Left::Nothing);
    };
    api.store.audit().sign_in(&name, message).await;
    let oidc =
        api.providers.oidc.as_ref().filter(|oidc| provider.as_deref() == Some(oidc.issuer()));
    let Some((oidc, renewal)) = oidc.zip(renewal) else { return Ok(Left::Nothing) };
    Ok(match timeout(PROVIDER_PATIENCE, oidc.sign_out(&renewal, is_session_over)).await {
        Ok(Ok(url)) => url.map_or(Left::Nothing, |url| Left::Provider(url.into())),
        _ => Left::ProviderIsAway,
    })
}

/// So that a copy of the cookie stops working too.
async fn end_later(api: Api, secret: String) {
    let Ok(_place) = api.signing_in.late_sign_outs.try_acquire() else { return };
    let retrying = async {
        while end(&api, &secret, "signed out").await.is_err() {
            sleep(RETRY_INTERVAL).await;
        }
    };
    _ = timeout(DATABASE_PATIENCE, retrying).await;
}
