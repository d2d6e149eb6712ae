//! Leading from a renamed workflow's old address to its new one.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use remora_core::access::Caller;
use urlencoding::{decode, encode};

use crate::access::usual_namespace;
use crate::prelude::*;

/// Looks for a new name only after a 404, so that no other request pays for it. The redirect is
/// temporary, since another workflow may take the old name. A change is never passed on: whoever
/// archives or triggers the old name may not mean the workflow that has been renamed.
pub async fn redirect(
    State((api, prefix)): State<(Api, &'static str)>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (uri, is_read) = (request.uri().clone(), request.method().is_safe());
    let response = next.run(request).await;
    if response.status() != StatusCode::NOT_FOUND {
        return Ok(response);
    }
    let named = Address::of(&uri, &usual_namespace(&caller));
    let Some((old, address)) = named.filter(|(old, _)| caller.reaches(&old.namespace)) else {
        return Ok(response);
    };
    let Some(new) = api.store.workflows().renamed_to(&old).await? else { return Ok(response) };
    let error = Error::not_found(format!("there is no workflow {old}: it is now named {new}"));
    match HeaderValue::try_from(format!("{prefix}{}", address.with(&new))) {
        Ok(location) if is_read => {
            let moved = StatusCode::TEMPORARY_REDIRECT;
            Ok((moved, [(header::LOCATION, location)], Json(error.failure)).into_response())
        }
        _ => Err(error),
    }
}

/// An address, without the workflow that it names.
enum Address {
    /// What follows `/workflows/NAMESPACE/NAME`.
    Below(String),
    /// A list with `?workflow=`.
    Filtered { path: String, others: Vec<(String, String)> },
}

impl Address {
    fn of(uri: &Uri, usual_namespace: &str) -> Option<(WorkflowName, Self)> {
        if let Some(rest) = uri.path_and_query()?.as_str().strip_prefix("/workflows/") {
            let (namespace, rest) = rest.split_once('/')?;
            let (name, below) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            let (namespace, name) = (decode(namespace).ok()?.into(), decode(name).ok()?.into());
            return Some((WorkflowName { namespace, name }, Self::Below(below.to_owned())));
        }
        let mut others: Vec<(String, String)> = serde_urlencoded::from_str(uri.query()?).ok()?;
        let (_, name) = others.remove(others.iter().position(|(key, _)| key == "workflow")?);
        let namespace = others.iter().find(|(key, value)| key == "namespace" && !value.is_empty());
        let name =
            WorkflowName::within(namespace.map_or(usual_namespace, |it| it.1.as_str()), &name);
        Some((name, Self::Filtered { path: uri.path().to_owned(), others }))
    }

    fn with(self, workflow: &WorkflowName) -> String {
        let WorkflowName { namespace, name } = workflow;
        match self {
            Self::Below(rest) => format!("/workflows/{}/{}{rest}", encode(namespace), encode(name)),
            Self::Filtered { path, mut others } => {
                others.push(("workflow".to_owned(), format!("{namespace}/{name}")));
                format!("{path}?{}", serde_urlencoded::to_string(others).unwrap_or_default())
            }
        }
    }
}
