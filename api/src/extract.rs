//! axum's extractors, with their refusals in our error shape.

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::{Operation, ReferenceOr, RequestBody};
use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use remora_api_types::FILE_LIMIT_BYTES;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::limits::{self, Pieces};

pub struct Body<T>(pub T);
pub struct Path<T>(pub T);
pub struct Query<T>(pub T);
pub struct Upload(pub Pieces);

/// An empty body reads as `{}`.
impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let bytes = limits::read(parts.uri.path(), body).await?;
        let bytes = if bytes.is_empty() { b"{}" } else { bytes.trim_ascii_start() };
        // serde would also fill a struct from a list.
        if !bytes.starts_with(b"{") {
            return Err(Error::invalid("the body must be a JSON object"));
        }
        let json = axum::Json::from_bytes(bytes);
        json.map(|json| Self(json.0)).map_err(|refusal| Error::invalid(refusal.body_text()))
    }
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        Pieces::of(request.into_body(), FILE_LIMIT_BYTES).map(Self)
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|refusal| Error::invalid(explain(&refusal)))
    }
}

/// axum's own words name Rust's types. All that a path has it parse is numbers.
fn explain(refusal: &PathRejection) -> String {
    if let PathRejection::FailedToDeserializePathParams(failure) = refusal
        && let ErrorKind::ParseError { value, .. }
        | ErrorKind::ParseErrorAtKey { value, .. }
        | ErrorKind::ParseErrorAtIndex { value, .. } = failure.kind()
    {
        return format!(
            "the address has `{value}` where the number of something belongs, such as 7"
        );
    }
    refusal.body_text()
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|refusal| Error::invalid(refusal.body_text()))
    }
}

impl<T: JsonSchema + DeserializeOwned> OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::Json::<T>::operation_input(context, operation);
        if let Some(ReferenceOr::Item(body)) = &mut operation.request_body {
            body.required = serde_json::from_str::<T>("{}").is_err();
        }
    }
}

impl OperationInput for Upload {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        let schema = serde_json::json!({"type": "string", "format": "binary"});
        let bytes = serde_json::json!({"application/octet-stream": {"schema": schema}});
        let content = serde_json::from_value(bytes).expect("it is a map of media types");
        operation.request_body =
            Some(ReferenceOr::Item(RequestBody { content, ..RequestBody::default() }));
    }
}

/// `openapi` takes the parameters from the path itself.
impl<T> OperationInput for Path<T> {}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        extract::Query::<T>::operation_input(context, operation);
    }
}
