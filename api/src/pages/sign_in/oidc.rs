//! Signing in through OpenID Connect. The browser carries the flow in a sealed cookie, so any master
//! can finish it, and beginning one stores nothing.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use remora_identity::oidc::{FLOW_LIFETIME, Flow, Provider};

use super::{admit_person, audit_refusal, cookies, form, set_cookie, turn};
use crate::pages::frame::{Frame, cookie};
use crate::pages::to;
use crate::prelude::*;
use crate::providers::identity;

pub const BEGIN: &str = "/sign-in/oidc";
/// What is registered at the provider, after the public address.
pub const CALLBACK: &str = "/sign-in/oidc/callback";
/// The page to go on to must fit into the cookie, which holds 4 KB.
const LONGEST_NEXT_BYTES: usize = 2000;
/// Several tabs may be signing in at once. Each takes one of this many cookies, so they never pile up.
const FLOW_COOKIES: u8 = 8;

fn provider(api: &Api) -> Result<&Provider> {
    api.providers.oidc.as_ref().ok_or_else(|| Error::not_found("this master has no --oidc-issuer"))
}

fn flow_cookie(slot: u8) -> String {
    format!("remora_flow_{slot}")
}

pub async fn begin(State(api): State<Api>, frame: Frame, headers: HeaderMap) -> Result<Response> {
    let provider = provider(&api)?;
    let next = frame.given("next").filter(|next| next.len() <= LONGEST_NEXT_BYTES);
    let next = to::local(next.as_deref());
    let beginning = async {
        let _turn = turn(&api.signing_in.oidc_calls).await?;
        let begun = provider.begin(next).await?;
        let free = (0..FLOW_COOKIES).find(|slot| cookie(&headers, &flow_cookie(*slot)).is_none());
        let name = flow_cookie(free.unwrap_or(remora_store::random::<1>()[0] % FLOW_COOKIES));
        let is_secure = cookies::is_secure(&api, &headers);
        let cookie = set_cookie(&name, &begun.sealed_flow, FLOW_LIFETIME.as_secs(), is_secure);
        Ok(([cookie], Redirect::to(begun.url.as_str())).into_response())
    };
    Ok(beginning.await.unwrap_or_else(|error| form::refused(&api, &frame, next, error)))
}

pub async fn callback(
    State(api): State<Api>,
    frame: Frame,
    headers: HeaderMap,
) -> Result<Response> {
    let (provider, state) = (provider(&api)?, frame.parameter("state"));
    let found = (0..FLOW_COOKIES).map(flow_cookie).find_map(|name| {
        let flow = provider.flow(&cookie(&headers, &name)?, &state)?;
        Some((name, flow))
    });
    let Some((name, flow)) = found else {
        let message =
            "that sign-in is over, took too long, or was begun in another browser: begin again";
        return Ok(form::refused(&api, &frame, "/", Error::unauthorized(message)));
    };
    let next = flow.next.clone();
    let response = match finish(&api, provider, flow, &frame).await {
        Ok(secret) => cookies::signed_in(&api, &headers, &secret, &next).await?,
        Err(error) => {
            audit_refusal(&api, &format!("through {}", provider.host()), &error).await;
            form::refused(&api, &frame, &next, error)
        }
    };
    Ok((AppendHeaders([set_cookie(&name, "", 0, false)]), response).into_response())
}

async fn finish(api: &Api, provider: &Provider, flow: Flow, answer: &Frame) -> Result<String> {
    let Some(code) = answer.given("code") else {
        let parts = ["error", "error_description"].into_iter().filter_map(|key| answer.given(key));
        let reason = String::from_iter(Vec::from_iter(parts).join(": ").chars().take(300));
        return Err(Error::unauthorized(format!("the provider answered {reason}")));
    };
    let turn = turn(&api.signing_in.oidc_calls).await?;
    let signed_in = provider.finish(flow, &code).await?;
    drop(turn);
    let identity = identity(provider.issuer(), signed_in.account);
    admit_person(api, &identity, &signed_in.session, signed_in.is_renewable, provider.host()).await
}
