//! What a master serves over HTTP: the API, the pages and the monitoring routes.
//!
//! The command line is a client of the API, and shares `remora-api-types` with it. A page calls the
//! API's handlers, so both have the same checks.
//!
//! This crate is internal to Remora. Only `remora-plugin-sdk` is a public Rust API.

mod access;
mod base_path;
mod concurrency;
mod error;
mod extract;
mod http_metrics;
mod limits;
mod monitoring;
mod pages;
mod paging;
mod prelude;
mod providers;
mod renamed;
mod v1;
mod webhooks;

use std::sync::Arc;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::{MethodRouter, any};
use axum::{Router, middleware};
pub use base_path::route_that_begins_with;
use error::Error;
pub use pages::OIDC_CALLBACK;
pub use providers::Providers;
use remora_core::workflow::Catalog;
use remora_master::Master;
use remora_store::Store;

const V1: &str = "/api/v1";
/// Requests use only these, so that they never take a connection that a lease or a commit needs.
const DATABASE_CONNECTIONS: u32 = 3;

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone)]
pub struct Api {
    master: Arc<Master>,
    store: Store,
    catalog: Arc<Catalog>,
    has_tls: bool,
    providers: Arc<Providers>,
    signing_in: Arc<pages::SigningIn>,
    concurrency: Arc<concurrency::ConcurrencyLimits>,
    scrapers: Arc<monitoring::Scrapers>,
    webhook_limits: Arc<webhooks::Limits>,
}

type Routes = Vec<(&'static str, MethodRouter<Api>)>;

/// Everything that a master serves on its one port, gRPC included.
pub fn router(
    master: Arc<Master>,
    catalog: Arc<Catalog>,
    providers: Arc<Providers>,
    has_tls: bool,
) -> Router {
    let (grpc, store) = (master.grpc(), master.store().with_own_pool(DATABASE_CONNECTIONS));
    let (concurrency, scrapers, webhook_limits, signing_in) = Default::default();
    let api = Api {
        master,
        store,
        catalog,
        has_tls,
        providers,
        signing_in,
        concurrency,
        scrapers,
        webhook_limits,
    };
    let no_such_route = any(async || {
        Error::not_found(format!("there is no such route; {V1}/openapi.json lists them"))
    });
    let base = api.master.public_url().map_or("", |url| url.path()).to_owned();
    let http = routed(monitoring::routes())
        .merge(routed(webhooks::routes()))
        .method_not_allowed_fallback(no_such_method)
        .route("/api/{*rest}", no_such_route)
        .merge(pages::router(&api))
        .nest(V1, v1::router(&api))
        .layer(middleware::map_response(with_headers))
        .layer(middleware::from_fn_with_state(api.clone(), http_metrics::count))
        .with_state(api);
    base_path::serve_under(&base, http).route_service("/remora.worker.v1.Master/{method}", grpc)
}

/// Every HTTP path, for the test that checks who may use each.
pub fn paths() -> impl Iterator<Item = String> {
    let own = [monitoring::routes(), webhooks::routes(), pages::open_routes(), pages::routes()]
        .into_iter()
        .flatten();
    own.map(|(path, _)| path.to_owned())
        .chain(v1::routes().into_iter().map(|(path, _)| format!("{V1}{path}")))
}

fn routed(routes: Routes) -> Router<Api> {
    routes.into_iter().fold(Router::new(), |router, (path, methods)| router.route(path, methods))
}

async fn no_such_method() -> Error {
    Error::new(StatusCode::METHOD_NOT_ALLOWED, "this route has no such method")
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
