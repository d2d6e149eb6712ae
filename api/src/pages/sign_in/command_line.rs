//! The master's side of `remora login`, which [`remora_api_types::login`] describes.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::{Fields, out};
use crate::pages::frame::Frame;
use crate::pages::{Page, render};
use crate::prelude::*;

#[derive(Template)]
#[template(path = "sign_in/command_line.html")]
struct Confirmation {
    frame: Frame,
    stage: Stage,
}

enum Stage {
    Asking,
    WrongCode,
    Done,
}

#[derive(Deserialize)]
struct Link {
    request: login::Request,
}

fn request(frame: &Frame) -> Result<login::Request> {
    let link = serde_urlencoded::from_str(frame.uri.query().unwrap_or_default());
    let damaged = |_| Error::invalid("this link is incomplete: copy all of it from `remora login`");
    link.map(|Link { request }| request).map_err(damaged)
}

pub async fn form(_: Reader, frame: Frame) -> Page {
    request(&frame)?;
    render(Confirmation { frame, stage: Stage::Asking })
}

pub async fn confirm(
    api: Reader,
    frame: Frame,
    Extension(credential): Extension<Credential>,
    Extension(fields): Extension<Fields>,
) -> Result<Response> {
    let request = request(&frame)?;
    if !fields.get("code").is_some_and(|code| request.has_code(code)) {
        let page = render(Confirmation { frame, stage: Stage::WrongCode });
        return Ok((StatusCode::BAD_REQUEST, page).into_response());
    }
    if !api.store.sign_ins().extend_to_command_line(credential.secret(), &request.0).await? {
        return Err(Error::conflict(
            "somebody else has confirmed this link: run `remora login` again",
        ));
    }
    api.store.audit().sign_in(&api.caller.name, "signed a command line in").await;
    Ok(render(Confirmation { frame, stage: Stage::Done }).into_response())
}

/// The command line asks this until somebody has confirmed it, so an unknown secret is no refusal.
pub async fn status(State(api): State<Api>, headers: HeaderMap) -> Response {
    let asking = async {
        let secret = Credential::bearer(&headers)?;
        let caller =
            api.store.guarded(api.store.sign_ins().command_line_caller(secret.secret())).await?;
        Ok(Json(login::Status { name: caller.map(|caller| caller.name) }))
    };
    as_json(asking.await)
}

pub async fn sign_out(State(api): State<Api>, headers: HeaderMap) -> Response {
    let ending = async {
        out::end(&api, Credential::bearer(&headers)?.secret(), "signed a command line out").await?;
        Ok(NoContent)
    };
    as_json(ending.await)
}

/// Among the pages, a failure would otherwise be shown as one.
fn as_json(result: Result<impl IntoResponse>) -> Response {
    result.map_err(|error| (error.status, Json(error.failure))).into_response()
}
