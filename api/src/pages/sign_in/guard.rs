//! Who is signed in, and keeping other sites from acting for them.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use sha2::{Digest, Sha256};

use super::{cookies, form};
use crate::access::{Credential, admit};
use crate::error::{Error, Result};
use crate::pages::frame::Frame;
use crate::pages::to;
use crate::{Api, limits};

/// A posted form. Behind [`authenticate`], it has been checked to come from one of our pages.
pub type Fields = BTreeMap<String, String>;

/// Runs before every page except those of [`crate::pages::open_routes`].
pub async fn authenticate(
    State(api): State<Api>,
    frame: Frame,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let credential =
        Credential::SignIn(cookies::secret(&api, &parts.headers).await?.unwrap_or_default());
    let back = parts.uri.path_and_query().map_or("/", |back| back.as_str());
    let caller = match credential.caller(&api).await {
        Err(Error { status: StatusCode::UNAUTHORIZED, .. }) => {
            let form = if back == "/" {
                "/sign-in".to_owned()
            } else {
                to::filtered("/sign-in", "next", back)
            };
            return Ok(Redirect::to(&form).into_response());
        }
        // The form lets them go on with a token.
        Err(error) if crate::providers::is_outage(&error) => {
            return Ok(form::refused(&api, &frame, back, error));
        }
        caller => caller?,
    };
    if !parts.method.is_safe() {
        let fields = posted(&api, &parts, body).await?;
        check_csrf(&fields, &credential)?;
        parts.extensions.insert(fields);
    }
    admit(&api, credential, caller, Request::from_parts(parts, Body::empty()), next).await
}

pub fn check_csrf(fields: &Fields, credential: &Credential) -> Result<()> {
    // Digests are compared, so the time taken tells nothing of the token.
    if fields.get("csrf").map(Sha256::digest) == Some(Sha256::digest(csrf_token(credential))) {
        return Ok(());
    }
    let message = "this form is from before you signed in: go back, and reload it";
    Err(Error::new(StatusCode::FORBIDDEN, message))
}

pub fn csrf_token(credential: &Credential) -> String {
    hex::encode(Sha256::new().chain_update("csrf ").chain_update(credential.secret()).finalize())
}

pub async fn posted(api: &Api, parts: &Parts, body: Body) -> Result<Fields> {
    let header =
        |name: &str| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            let host = header("host").or(parts.uri.authority().map(|authority| authority.as_str()));
            // A proxy may not pass the host on.
            origin.split_once("://").is_some_and(|(_, origin)| Some(origin) == host)
                || api.master.public_url().is_some_and(|url| url.origin() == origin)
        }
        // Not a browser.
        (None, None) => true,
    };
    if !is_own {
        return Err(Error::new(StatusCode::FORBIDDEN, "this form was sent from another site"));
    }
    let body = limits::read(parts.uri.path(), body).await?;
    let fields: Fields =
        serde_urlencoded::from_bytes(&body).map_err(|error| Error::invalid(error.to_string()))?;
    // Browsers send every line end as CRLF.
    Ok(fields.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect())
}
