//! Running a draft without saving it.

use askama::Template;
use remora_core::run::Event;
use remora_core::schedule::parse_time;
use remora_core::text;
use remora_core::text::Text;
use remora_core::workflow::{Params, Workflow};
use remora_store::{NewRun, Origin, random};
use serde_json::Value;

use super::Asked;
use crate::pages::frame::Frame;
use crate::pages::sign_in::Fields;
use crate::pages::{Page, render, show};
use crate::prelude::*;
use crate::v1::idempotency::IdempotentId;
use crate::v1::{recovery, runs};

#[derive(Template)]
#[template(path = "editor/trial_form.html")]
struct Form {
    frame: Frame,
    /// `None` if the draft has errors.
    parameters: Option<Vec<(Parameter, String)>>,
    date: String,
    /// Makes a second click start nothing.
    nonce: String,
    refusal: Option<Text>,
}

#[derive(Template)]
#[template(path = "editor/trial.html")]
struct Trial {
    frame: Frame,
    run: RunSummary,
}

pub async fn form(asked: Asked, refusal: Option<Text>) -> Page {
    let checked = asked.check().await?;
    let Asked { frame, fields, .. } = asked;
    let with_value = |parameter: Parameter| {
        let sent = fields.get(&format!("param.{}", parameter.name)).cloned();
        let value = sent.unwrap_or_else(|| as_typed(&parameter.default));
        (parameter, value)
    };
    let (parameters, refusal) = match checked.valid() {
        Ok(workflow) => (Some(workflow.parameters().map(with_value).collect()), refusal),
        Err(Error { failure, .. }) => (None, Some(failure.message)),
    };
    let date = fields.get("date").cloned().unwrap_or_default();
    let nonce = fields.get("nonce").cloned().unwrap_or_else(|| hex::encode(random::<16>()));
    render(Form { frame, parameters, date, nonce, refusal })
}

pub async fn start(asked: Asked, credential: &Credential) -> Page {
    match trigger(&asked, credential).await {
        Ok(run) => render(Trial { frame: asked.frame, run }),
        Err(Error { failure, .. }) => form(asked, Some(failure.message)).await,
    }
}

pub async fn state(Asked { api, frame, fields, .. }: Asked) -> Page {
    let id = fields.get("run").and_then(|id| id.parse().ok());
    let run = runs::summary(&api, id.ok_or_else(|| Error::invalid("`run` is missing"))?).await?;
    render(Trial { frame, run })
}

async fn trigger(asked: &Asked, credential: &Credential) -> Result<RunSummary> {
    let Asked { api, namespace, fields, draft, .. } = asked;
    let checked = asked.check().await?;
    let workflow = checked.valid()?;
    let params = workflow.params_with(changed_params(workflow, fields)).map_err(Error::invalid)?;
    let zone = workflow.timezone();
    let date = fields.get("date").filter(|date| !date.is_empty());
    let scheduled_at = date.map(|date| parse_time(date, zone)).transpose();
    let scheduled_at = scheduled_at.map_err(|error| Error::invalid(error.to_string()))?;

    // A trial does real work, so it must not double that of a run which is under way.
    let name = draft.base.as_ref().map_or(&workflow.name, |base| &base.name);
    let name = WorkflowName::within(namespace, name);
    let date = scheduled_at.map(|at| at.with_timezone(&zone).date_naive());
    if let Some(run) = api.store.workflows().run_in_way_of_trial(&name, date).await? {
        return Err(Error::conflict(text!(
            text::run(run),
            " is under way for this date, or takes up `max_active_runs`: try when it has ended"
        )));
    }

    recovery::wait_for_replay(api).await?;
    asked.store_files(&checked).await?;
    let (apply, draft) = (asked.empty_apply(), checked.for_store(Origin::Trial)?);
    let version = &api.store.workflows().store_trial(&apply, &draft).await?;
    let IdempotentId(request_id) = IdempotentId::of(credential, format!("{fields:?}").as_bytes());
    let run = NewRun { version, params, scheduled_at, request_id, by: &api.caller.name };
    let (id, _) = api.store.runs().trigger(run).await?;
    // The run exists, and the patrol would admit it.
    _ = api.master.commit(id, Event::Admit).await;
    runs::summary(api, id).await
}

fn changed_params(workflow: &Workflow, fields: &Fields) -> Params {
    let changed = |Parameter { name, default, .. }| {
        let sent = fields.get(&format!("param.{name}")).filter(|it| **it != as_typed(&default))?;
        Some((name, Value::from(sent.as_str())))
    };
    workflow.parameters().filter_map(changed).collect()
}

fn as_typed(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
