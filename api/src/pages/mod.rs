//! The pages. They are rendered here, from `templates/`, and work without the scripts in `assets/`,
//! which keep a page fresh, move the graph and follow a log.

mod access;
mod actions;
mod alerts;
mod artifacts;
mod assets;
mod audit;
mod cascade;
mod editor;
mod frame;
mod gantt;
mod graph;
mod grid;
mod holders;
mod language;
mod layout;
mod lineage;
mod lists;
mod logs;
mod map;
mod overview;
mod resources;
mod rights;
mod run;
mod settings;
mod show;
mod sign_in;
mod to;
mod versions;
mod wording;
mod workers;
mod workflow;

use askama::Template;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use frame::Frame;
use remora_api_types::{ResourceKind, RunSummary, login};
use remora_core::text::Text;
pub use sign_in::SigningIn;
pub use sign_in::oidc::CALLBACK as OIDC_CALLBACK;

use crate::error::{Error, Result};
use crate::{Api, Routes, routed};

type Page = Result<Html<String>>;

/// The routes that need no sign-in.
pub fn open_routes() -> Routes {
    vec![
        ("/sign-in", get(sign_in::form::show).post(sign_in::form::with_token)),
        ("/sign-in/password", post(sign_in::password::sign_in)),
        (sign_in::oidc::BEGIN, get(sign_in::oidc::begin)),
        (OIDC_CALLBACK, get(sign_in::oidc::callback)),
        (login::ROUTE, get(sign_in::command_line::status).delete(sign_in::command_line::sign_out)),
        ("/sign-out", post(sign_in::out::sign_out)),
        ("/language", get(language::switch)),
        ("/assets/{file}", get(assets::asset)),
    ]
}

pub fn routes() -> Routes {
    vec![
        ("/", get(overview::overview)),
        ("/workflows", get(lists::workflows)),
        ("/workflows/{namespace}/{name}", get(grid::grid)),
        ("/workflows/{namespace}/{name}/source", get(versions::source)),
        ("/workflows/{namespace}/{name}/ticks", get(workflow::ticks)),
        ("/workflows/{namespace}/{name}/lineage", get(lineage::lineage)),
        ("/workflows/{namespace}/{name}/{action}", actions::route::<actions::OnWorkflow>()),
        ("/editor", get(editor::new)),
        ("/editor/{namespace}/{name}", get(editor::open)),
        ("/drafts/{namespace}/{action}", post(editor::answer)),
        ("/runs", get(lists::runs)),
        ("/matching-runs/{action}", actions::route::<actions::OnMatchingRuns>()),
        ("/chosen-runs/{action}", actions::chosen_runs()),
        ("/runs/{run}", get(run::run)),
        ("/runs/{run}/cascade", actions::route::<actions::StartCascade>()),
        ("/runs/{run}/{action}", actions::route::<actions::OnRun>()),
        ("/runs/{run}/tasks/{task}/log", get(crate::v1::logs::get_log)),
        ("/runs/{run}/tasks/{task}/download", get(logs::download)),
        ("/runs/{run}/tasks/{task}/artifacts/file", get(crate::v1::artifacts::get_artifact_file)),
        (
            "/runs/{run}/tasks/{task}/artifacts/archive",
            get(crate::v1::artifacts::get_artifact_archive),
        ),
        ("/workers", get(workers::list)),
        ("/workers/{name}/tasks", get(workers::tasks)),
        ("/workers/{name}/{action}", actions::route::<actions::OnWorker>()),
        ("/map", get(map::map)),
        ("/cascades/{cascade}", get(cascade::cascade)),
        ("/cascades/{cascade}/cancel", actions::route::<actions::CancelCascade>()),
        ("/connections", resources::list(ResourceKind::Connection)),
        ("/variables", resources::list(ResourceKind::Variable)),
        ("/secrets", resources::list(ResourceKind::Secret)),
        ("/pools", resources::list(ResourceKind::Pool)),
        ("/calendars", resources::list(ResourceKind::Calendar)),
        ("/resources/{kind}/new", actions::route::<actions::NewResource>()),
        ("/resources/{kind}/{namespace}/{name}", get(resources::one)),
        ("/resources/{kind}/{namespace}/{name}/test", post(resources::test)),
        ("/resources/{kind}/{namespace}/{name}/{action}", actions::route::<actions::OnResource>()),
        ("/backfills", get(lists::backfills)),
        ("/backfills/{backfill}/cancel", actions::route::<actions::CancelBackfill>()),
        ("/alerts", get(alerts::alerts)),
        ("/alerts/{action}", actions::route::<actions::OnAlerts>()),
        ("/silences/{silence}/end", actions::route::<actions::EndSilence>()),
        ("/audit", get(audit::audit)),
        ("/tokens", get(access::tokens)),
        ("/tokens/new", get(access::token_form).post(access::make_token)),
        ("/tokens/{name}/revoke", actions::route::<actions::RevokeToken>()),
        ("/grants", get(access::grants)),
        ("/grants/{action}", actions::route::<actions::OnGrant>()),
        ("/people", get(access::people)),
        ("/people/{name}/remove", actions::route::<actions::RemovePerson>()),
        ("/settings", get(settings::form).post(settings::save)),
        (login::PAGE, get(sign_in::command_line::form).post(sign_in::command_line::confirm)),
    ]
}

pub fn router(api: &Api) -> Router<Api> {
    routed(routes())
        .route_layer(middleware::from_fn_with_state((api.clone(), ""), crate::renamed::redirect))
        .fallback(async || Error::not_found("there is no such page"))
        .layer(middleware::from_fn(show_failure))
        .layer(middleware::from_fn_with_state(api.clone(), sign_in::authenticate))
        .merge(routed(open_routes()))
        .layer(middleware::from_fn(show_failure))
}

/// Has the reasons of these runs link the sub-workflows that they name.
async fn link_reasons(api: &Api, runs: Vec<&mut RunSummary>) -> Result<()> {
    let reasons =
        Vec::from_iter(runs.into_iter().filter_map(|run| Some((run.id, run.reason.as_mut()?))));
    Ok(api.store.runs().type_sub_workflows(reasons).await?)
}

fn render(page: impl Template) -> Page {
    let failure = |error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}"));
    page.render().map(Html).map_err(failure)
}

#[derive(Template)]
#[template(path = "failure.html")]
struct Failure {
    frame: Frame,
    status: StatusCode,
    message: Text,
}

/// Turns a failure in the API's shape into a page, with as much of a frame as is known here.
async fn show_failure(frame: Frame, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    match response.extensions_mut().remove() {
        Some(Error { status, failure }) => {
            (status, render(Failure { frame, status, message: failure.message })).into_response()
        }
        None => response,
    }
}
