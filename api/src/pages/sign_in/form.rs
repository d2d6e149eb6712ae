//! The sign-in page, and signing in with a token or with a link.

use askama::Template;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Redirect, Response};
use remora_core::access::Permission;

use super::guard::posted;
use super::{audit, audit_refusal, cookies, oidc};
use crate::access::check_permission;
use crate::pages::frame::Frame;
use crate::pages::{render, to};
use crate::prelude::*;

#[derive(Template)]
#[template(path = "sign_in/form.html")]
pub struct Form<'a> {
    frame: &'a Frame,
    next: &'a str,
    refusal: Option<String>,
    single_sign_on: Option<SingleSignOn<'a>>,
    has_directory: bool,
    /// What was typed as the name.
    pub name: &'a str,
    /// The token's field is folded away where there is a provider.
    pub shows_token: bool,
}

struct SingleSignOn<'a> {
    host: &'a str,
    link: String,
}

impl<'a> Form<'a> {
    pub fn new(api: &'a Api, frame: &'a Frame, next: &'a str) -> Self {
        // The provider sends the browser to the public address, so the flow's cookie must be set there.
        let provider = api.providers.oidc.as_ref().zip(api.master.public_url());
        let single_sign_on = provider.map(|(provider, url)| SingleSignOn {
            host: provider.host(),
            link: url.link(&to::filtered(oidc::BEGIN, "next", next)),
        });
        let has_directory = api.providers.ldap.is_some();
        let shows_token = !api.providers.any();
        Self { frame, next, refusal: None, single_sign_on, has_directory, name: "", shows_token }
    }

    pub fn refusing(mut self, Error { status, failure }: Error) -> Response {
        self.refusal = Some(failure.message.to_string());
        self.shows_token |= status.is_server_error();
        (status, render(self)).into_response()
    }
}

pub fn refused(api: &Api, frame: &Frame, next: &str, error: Error) -> Response {
    Form::new(api, frame, next).refusing(error)
}

/// With the `code` of a link, it signs in at once.
pub async fn show(
    State(api): State<Api>,
    frame: Frame,
    method: Method,
    headers: HeaderMap,
) -> Result<Response> {
    let next = frame.given("next");
    let next = to::local(next.as_deref());
    // A link checker's HEAD request must not use up the code.
    let Some(code) = frame.given("code").filter(|_| method == Method::GET) else {
        return Ok(render(Form::new(&api, &frame, next)).into_response());
    };
    let Some(secret) = api.store.guarded(api.store.sign_ins().redeem_link(&code)).await? else {
        let own = cookies::secret(&api, &headers).await?.unwrap_or_default();
        if Credential::SignIn(own).caller(&api).await.is_ok() {
            return Ok(Redirect::to(next).into_response());
        }
        let error = Error::unauthorized("that link has been used, or is over an hour old");
        audit_refusal(&api, "with a link", &error).await;
        return Ok(refused(&api, &frame, next, error));
    };
    // Whoever is signed in stays so, unless the link works.
    match audit(&api, &Credential::SignIn(secret.clone()), "signed in with a link").await {
        Ok(()) => cookies::signed_in(&api, &headers, &secret, next).await,
        Err(Error { status: StatusCode::UNAUTHORIZED, .. }) => {
            let error =
                Error::unauthorized("the token that made that link is revoked or has expired");
            audit_refusal(&api, "with a link", &error).await;
            Ok(refused(&api, &frame, next, error))
        }
        Err(error) => Err(error),
    }
}

pub async fn with_token(
    State(api): State<Api>,
    frame: Frame,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let fields = posted(&api, &parts, body).await?;
    let next = to::local(fields.get("next").map(String::as_str));
    let token = fields.get("token").map_or("", |token| token.trim());
    let signing_in = async {
        // This also lists an unknown token in the audit trail.
        let caller = Credential::Token(token.to_owned()).caller(&api).await?;
        if let Err(error) = check_permission(&caller, Permission::Read) {
            audit_refusal(&api, "with a token", &error).await;
            return Err(error);
        }
        let secret = api.store.guarded(api.store.sign_ins().create(token)).await?;
        let secret = secret.ok_or_else(|| Error::unauthorized("the token is revoked"))?;
        api.store.audit().sign_in(&caller.name, "signed in with a token").await;
        cookies::signed_in(&api, &parts.headers, &secret, next).await
    };
    Ok(signing_in.await.unwrap_or_else(|error| {
        let mut form = Form::new(&api, &frame, next);
        form.shows_token = true;
        form.refusing(error)
    }))
}
