//! What people do through the pages. Each action is a form that says what will happen, and a post
//! to the same address that calls the API's handler. A form carries what it showed, and is refused
//! if that no longer holds.

mod access;
mod alerts;
mod amendment;
mod archive;
mod bulk;
mod cascade;
mod chosen;
mod effects;
mod field;
mod resource;
mod resource_fields;
mod run;
mod worker;
mod workflow;

pub use access::{OnGrant, RemovePerson, RevokeToken};
pub use alerts::{EndSilence, OnAlerts};
use askama::Template;
use axum::Extension;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
pub use bulk::OnMatchingRuns;
pub use cascade::{CancelCascade, StartCascade};
pub use chosen::chosen_runs;
use field::{Field, Input};
use remora_core::text::Text;
use remora_store::random;
pub use resource::{NewResource, OnResource};
pub use run::OnRun;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
pub use worker::OnWorker;
pub use workflow::{CancelBackfill, OnWorkflow};

use super::frame::Frame;
use super::sign_in::Fields;
use super::{Page, render};
use crate::Api;
use crate::access::Credential;
use crate::error::{Error, Result};
use crate::extract::Path;
use crate::v1::idempotency::IdempotentId;

const TOUCHED_SHOWN: usize = 200;
/// With those that open on request.
const TOUCHED_LISTED: usize = 10_000;

/// A form and its effect. It is deserialized from the page's path.
pub trait FormAction: DeserializeOwned + Send + Sync + 'static {
    type Caller: FromRequestParts<Api> + Clone + Send + Sync;

    /// `values` are from the address at first, and then as they were last sent.
    fn form(&self, api: Self::Caller, values: &Values)
    -> impl Future<Output = Result<Form>> + Send;

    fn submit(
        &self,
        api: Self::Caller,
        values: &Values,
        id: IdempotentId,
    ) -> impl Future<Output = NextPage> + Send;
}

/// The page to go to, or `None` to show the form again.
type NextPage = Result<Option<String>>;

#[derive(Default)]
pub struct Form {
    title: String,
    explanation: Text,
    /// Links to variants of the form: a label, an address, and whether it is this one.
    choices: Vec<(&'static str, String, bool)>,
    /// More such links, to the versions that the action can move its run to.
    versions: Vec<(&'static str, String, bool)>,
    fields: Vec<Field>,
    preview: Option<Preview>,
    /// Why the action cannot be done now.
    refusal: Option<Text>,
    /// The label of the submit button. With none, the form cannot be sent.
    button: Option<String>,
    is_drastic: bool,
    back: String,
}

impl Form {
    fn new(title: String, explanation: &str, button: &str, back: String) -> Self {
        let (explanation, button) = (explanation.into(), Some(button.to_owned()));
        Self { title, explanation, button, back, ..Self::default() }
    }

    fn drastic(self) -> Self {
        Self { is_drastic: true, ..self }
    }

    fn with(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.fields.extend(fields);
        self
    }
}

/// What an action will touch.
pub struct Preview {
    heading: String,
    items: Vec<Text>,
}

impl Preview {
    fn digest(&self) -> String {
        hex::encode(Sha256::digest(serde_json::json!(self.items).to_string()))
    }

    /// Whether this is what the form showed.
    fn was_seen(&self, values: &Values) -> bool {
        values.get("preview") == Some(&self.digest())
    }
}

/// The refusal of a form whose subject is no longer as it was shown.
fn outdated(what: &str) -> Error {
    Error::conflict(format!("{what}, so nothing was done: look again"))
}

pub struct Values(Fields);

impl Values {
    /// An empty field counts as none.
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    fn required(&self, name: &str) -> Result<String> {
        self.text(name).ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }

    /// Parses a field as JSON, such as a number, or failing that as text.
    fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |text: &str| {
            serde_json::from_str(text).or_else(|_| serde_json::from_value(text.into()))
        };
        let unusable = |_| Error::invalid(format!("`{name}` cannot have this value"));
        self.get(name).map(read).transpose().map_err(unusable)
    }
}

#[derive(Template)]
#[template(path = "action.html")]
struct Shown {
    frame: Frame,
    form: Form,
    /// Makes a second click, or a reload, do nothing.
    nonce: String,
}

pub fn route<A: FormAction>() -> MethodRouter<Api> {
    get(open::<A>).post(send::<A>)
}

async fn open<A: FormAction>(api: A::Caller, frame: Frame, Path(action): Path<A>) -> Page {
    let form = action.form(api, &Values(frame.parameters().into_iter().collect())).await?;
    render(Shown { frame, form, nonce: hex::encode(random::<16>()) })
}

async fn send<A: FormAction>(
    api: A::Caller,
    frame: Frame,
    Path(action): Path<A>,
    Extension(credential): Extension<Credential>,
    Extension(fields): Extension<Fields>,
) -> Result<Response> {
    // The fields are part of the ID, so going back and sending other values is a new request.
    let request_id = IdempotentId::of(&credential, format!("{} {fields:?}", frame.uri).as_bytes());
    // The address's other parameters only prefilled the form. Using them would check a cleared box again.
    let subject =
        frame.parameters().into_iter().filter(|(name, _)| name == "task" || name == "only");
    let values = Values(subject.chain(fields).collect());
    let (status, refusal) = match action.submit(api.clone(), &values, request_id).await {
        Ok(Some(next)) => return Ok(Redirect::to(&next).into_response()),
        Ok(None) => (StatusCode::OK, None),
        Err(Error { status, failure }) => (status, Some(failure.message)),
    };
    let mut form = action.form(api, &values).await?;
    form.refusal = refusal.or(form.refusal);
    let nonce = values.text("nonce").unwrap_or_default();
    Ok((status, render(Shown { frame, form, nonce })).into_response())
}
