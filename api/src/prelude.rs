//! What handlers take and give: callers, extractors, the API's JSON types and its errors.

pub use axum::Json;
pub use axum::http::StatusCode;
pub use axum::response::NoContent;
pub use remora_api_types::*;
pub use remora_core::id::WorkflowName;

pub use crate::Api;
pub use crate::access::{Administrator, Authorized, Credential, Operator, Reader, Runner};
pub use crate::error::{Error, Result};
pub use crate::extract::{Body, Path, Query};
pub use crate::paging::{Paged, Paging};

pub type Reply<T> = Result<Json<T>>;
pub type Listing<T> = Reply<Page<T>>;
