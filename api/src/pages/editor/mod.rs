//! The editor. A draft lives in the browser, which posts all of it with each question, so any master
//! can answer and none keeps anything. `assets/editor.js` is the other end.

mod check;
mod diff;
mod draft;
mod files;
mod review;
mod trial;
mod vocabulary;

use askama::Template;
use axum::Extension;
use axum::response::{IntoResponse, Redirect, Response};
use draft::{Base, Draft, Saved};
use remora_core::id::DEFAULT_NAMESPACE;
use remora_store::Provenance;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::sign_in::Fields;
use super::{Page, render, to};
use crate::prelude::*;
use crate::v1::workflows;

const STARTER: &str = include_str!("starter.yaml");

#[derive(Template)]
#[template(path = "editor/page.html")]
struct Editor {
    frame: Frame,
    namespace: String,
    /// The namespaces to offer for a new workflow.
    namespaces: Vec<String>,
    /// `None` for a new workflow.
    stored: Option<(WorkflowName, Provenance)>,
    /// The draft to begin with, as JSON.
    draft: String,
}

impl Editor {
    /// The failed run whose page has led here. It is offered the new version once that is saved.
    fn mended_run(&self) -> Option<RunId> {
        self.frame.parameter("run").parse().ok()
    }
}

pub async fn new(api: Operator, frame: Frame) -> Page {
    let namespaces = api.reach().unwrap_or_default().to_vec();
    let usual = namespaces.first().map_or(DEFAULT_NAMESPACE, String::as_str).to_owned();
    let namespace = api.chosen_namespace(frame.given("namespace").or(Some(usual)))?;
    let draft = json(&Draft { text: STARTER.to_owned(), ..Draft::default() });
    render(Editor { frame, namespace, namespaces, stored: None, draft })
}

pub async fn open(api: Operator, frame: Frame, Path(name): Path<WorkflowName>) -> Result<Response> {
    api.check_workflow(&name)?;
    if name.is_trial() {
        let tried = name.without_trial();
        let is_saved = api.store.workflows().provenance(&tried).await?.is_some();
        let new = || to::filtered("/editor", "namespace", &name.namespace);
        return Ok(Redirect::to(&if is_saved { address(&tried) } else { new() }).into_response());
    }
    let provenance = api.store.workflows().provenance(&name).await?;
    let provenance = provenance.ok_or_else(|| workflows::unknown(&name))?;
    let base = Some(Base { name: name.name.clone(), version: provenance.version });
    let Saved { text, .. } = Saved::load(&api, &name.namespace, base.as_ref()).await?;
    draft::check_size(&text)?;
    let (namespace, draft) =
        (name.namespace.clone(), json(&Draft { base, text, ..Draft::default() }));
    let stored = Some((name, provenance));
    Ok(render(Editor { frame, namespace, namespaces: Vec::new(), stored, draft }).into_response())
}

/// The editor's page for a workflow.
pub fn address(name: &WorkflowName) -> String {
    to::workflow(name).replacen("/workflows", "/editor", 1)
}

/// The editor's page for a run in which something has failed, if the visitor may change its workflow.
pub fn address_to_mend(frame: &Frame, run: &RunSummary) -> Option<String> {
    let name = WorkflowName::from(&*run.workflow);
    let is_offered =
        run.reason.is_some() && !name.is_trial() && frame.may_operate_in(&name.namespace);
    is_offered.then(|| to::filtered(&address(&name), "run", run.id))
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    Vocabulary,
    Check,
    File,
    Review,
    Save,
    Merge,
    TrialForm,
    Trial,
    TrialState,
}

/// A question about a draft, from someone who may apply in its namespace.
struct Asked {
    api: Operator,
    frame: Frame,
    namespace: String,
    fields: Fields,
    draft: Draft,
    /// The version that the draft began as.
    saved: Saved,
}

pub async fn answer(
    api: Operator,
    frame: Frame,
    Path((namespace, question)): Path<(String, Question)>,
    Extension(credential): Extension<Credential>,
    Extension(fields): Extension<Fields>,
) -> Result<Response> {
    let namespace = api.chosen_namespace(Some(namespace))?;
    let draft = fields.get("draft").map(|json| Draft::read(json)).transpose()?.unwrap_or_default();
    let saved = Saved::load(&api, &namespace, draft.base.as_ref()).await?;
    let asked = Asked { api, frame, namespace, fields, draft, saved };
    Ok(match question {
        Question::Vocabulary => vocabulary::gather(&asked).await.into_response(),
        Question::Check => check::show(asked).await.into_response(),
        Question::File => {
            let path = asked.fields.get("path").map_or("", String::as_str);
            Json(asked.saved.text_of(&asked.api, path).await?).into_response()
        }
        Question::Review => review::review(asked).await.into_response(),
        Question::Save => review::save(asked).await.into_response(),
        Question::Merge => review::merge(&asked).await.into_response(),
        Question::TrialForm => trial::form(asked, None).await.into_response(),
        Question::Trial => trial::start(asked, &credential).await.into_response(),
        Question::TrialState => trial::state(asked).await.into_response(),
    })
}

fn json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}
