//! The routes under `/api/v1`.

pub mod alerts;
pub mod amendments;
pub mod apply;
pub mod artifacts;
pub mod audit;
pub mod backfills;
pub mod bulk;
pub mod calendars;
pub mod cascades;
mod checkup;
pub mod commands;
mod download;
pub mod file_diffs;
pub mod gates;
pub mod grants;
mod handover;
pub mod idempotency;
pub mod logs;
mod openapi;
pub mod own_tokens;
pub mod pools;
pub mod recovery;
pub mod resource_tests;
pub mod resources;
pub mod runs;
mod secrets;
pub mod status;
mod strictness;
pub mod tokens;
pub mod variables;
pub mod workers;
pub mod workflows;
mod zones;

use aide::axum::ApiRouter;
use aide::operation::OperationHandler;
use aide::{OperationInput, OperationOutput};
use axum::response::NoContent;
use axum::{Json, Router, middleware};
use strictness::{AcceptedInputs, refuse_other_inputs};

use crate::error::Result;
use crate::{Api, Routes, access, no_such_method, routed};

/// Each operation's handler has its name.
mod handlers {
    pub use super::{
        alerts::*, apply::*, artifacts::*, audit::*, backfills::*, bulk::*, calendars::*,
        cascades::*, checkup::*, commands::*, grants::*, handover::*, logs::*, openapi::*,
        own_tokens::*, pools::*, recovery::*, resource_tests::*, resources::*, runs::*, secrets::*,
        status::*, tokens::*, variables::*, workers::*, workflows::*, zones::*,
    };
}

/// A handler's output that a client can read as a `Reply`.
trait Gives<Reply> {}
impl<T> Gives<T> for Json<T> {}
impl<T, Output: Gives<T>> Gives<T> for Result<Output> {}
impl Gives<()> for NoContent {}
impl Gives<Vec<u8>> for logs::LogPage {}
impl Gives<Vec<u8>> for download::Download {}

/// Compiles only if the handler replies as its row in the table says.
fn check_reply<Reply, I: OperationInput, O: OperationOutput + Gives<Reply>>(
    _: impl OperationHandler<I, O>,
) {
}

/// Makes the router and the OpenAPI document, which takes the rest from each handler's signature.
macro_rules! serve {
    ($($method:ident $path:literal $name:ident $parameters:tt $(?$query:ident)? $(+$body:ident)?
        -> $reply:ty, $summary:literal;)*) => {
        pub fn routes() -> Routes {
            use remora_api_types::*;
            vec![$({
                check_reply::<$reply, _, _>(handlers::$name);
                let strict = middleware::from_fn_with_state(AcceptedInputs::of(handlers::$name), refuse_other_inputs);
                ($path, axum::routing::$method(handlers::$name).route_layer(strict))
            }),*]
        }

        fn documented() -> ApiRouter<Api> {
            ApiRouter::new()$(.api_route_with($path, aide::axum::routing::$method(handlers::$name), |mut path| {
                let operation = path.inner_mut().$method.as_mut().expect("it has just been added");
                operation.operation_id = Some(stringify!($name).to_owned());
                operation.summary = Some($summary.to_owned());
                path
            }))*
        }
    };
}

remora_api_types::for_each_operation!(serve);

pub fn router(api: &Api) -> Router<Api> {
    routed(routes())
        .route_layer(middleware::from_fn_with_state(api.clone(), idempotency::replay))
        .route_layer(middleware::from_fn_with_state(
            (api.clone(), crate::V1),
            crate::renamed::redirect,
        ))
        .method_not_allowed_fallback(no_such_method)
        .layer(middleware::from_fn_with_state(api.clone(), access::authenticate))
}
