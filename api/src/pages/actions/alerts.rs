//! What can be done about alerts.

use remora_core::access::Permission;
use remora_core::schedule::{parse_time, parse_timezone};
use remora_core::{text, word};
use serde::Deserialize;

use super::{Field, Form, FormAction, Input, NextPage, Preview, TOUCHED_SHOWN, Values, outdated};
use crate::prelude::*;
use crate::v1::alerts;
use crate::v1::idempotency::IdempotentId;

const BACK: &str = "/alerts";

#[derive(Deserialize)]
pub struct OnAlerts {
    action: Verb,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Verb {
    Test,
    Silence,
    Resend,
    Dismiss,
}

impl FormAction for OnAlerts {
    type Caller = Runner;

    async fn form(&self, api: Runner, values: &Values) -> Result<Form> {
        let form =
            |title: &str, explanation| Form::new(title.into(), explanation, title, BACK.into());
        match self.action {
            Verb::Test => {
                let explanation = "The connection gets one message now, also during a silence.";
                with_connections(form("Send a test", explanation), &api, values).await
            }
            Verb::Silence => {
                let explanation = "Alerts are recorded, and not sent. When the silence ends, those \
                                   whose problem is still there are sent.";
                Ok(form("Silence", explanation).with(silence_fields(&api, values)))
            }
            Verb::Resend => {
                with_given_up(form("Send again", "Each is tried for another day."), &api).await
            }
            Verb::Dismiss => {
                let explanation = "They are not sent, and the overview no longer counts them.";
                with_given_up(form("Dismiss", explanation), &api).await
            }
        }
    }

    async fn submit(&self, api: Runner, values: &Values, id: IdempotentId) -> NextPage {
        let shown =
            || Ok::<_, Error>(Body(AlertIds { ids: values.parsed("ids")?.unwrap_or_default() }));
        let changed = match self.action {
            Verb::Test => {
                let WorkflowName { namespace, name } =
                    api.workflow_named(&values.required("connection")?);
                let test = TestAlert { namespace: Some(namespace), connection: name };
                return match alerts::test_alert(api, Body(test)).await?.0.error {
                    Some(error) => {
                        Err(Error::conflict(format!("the test has not arrived: {error}")))
                    }
                    None => Ok(Some(format!("{BACK}?tested=1"))),
                };
            }
            Verb::Silence => {
                _ = alerts::create_silence(api, id, Body(new_silence(values)?)).await?;
                return Ok(Some(BACK.to_owned()));
            }
            Verb::Resend => alerts::resend_alerts(api, shown()?).await?,
            Verb::Dismiss => alerts::dismiss_alerts(api, shown()?).await?,
        };
        if changed.ids.is_empty() {
            return Err(outdated("someone has seen to these alerts"));
        }
        Ok(Some(BACK.to_owned()))
    }
}

async fn with_connections(mut form: Form, api: &Runner, values: &Values) -> Result<Form> {
    let connections = api.store.alerts().connections(api.reach()).await?;
    if connections.is_empty() {
        let refusal = "no connection takes alerts: apply one of the type `webhook` or `smtp`";
        (form.refusal, form.button) = (Some(refusal.into()), None);
        return Ok(form);
    }
    let names = connections.iter().map(|(namespace, name)| format!("{namespace}/{name}"));
    Ok(form.with([values.field("connection", "Connection", Input::Choice(names.collect()))]))
}

/// The form carries the IDs of the alerts that it lists, and acts on no other.
async fn with_given_up(mut form: Form, api: &Runner) -> Result<Form> {
    let filter = remora_store::AlertFilter {
        namespaces: api.reach(),
        delivery: Some(AlertDelivery::GivenUp),
        limit: TOUCHED_SHOWN as u32,
        ..Default::default()
    };
    let alerts = api.store.alerts().list(filter).await?;
    let item = |alert: &AlertSummary| {
        let about = alert.workflow.as_ref().map(ToString::to_string).or(alert.worker.clone());
        let (about, event) = (about.unwrap_or_default(), word(&alert.event));
        text!(alert.at, format!(" · {about} · {event} → {}", alert.connection))
    };
    let heading = format!("Given up: {}", remora_core::count(alerts.len(), "alert"));
    form.preview = Some(Preview { heading, items: alerts.iter().map(item).collect() });
    form.button.take_if(|_| alerts.is_empty());
    Ok(form.with([Field::seen("ids", &Vec::from_iter(alerts.iter().map(|alert| alert.id)))]))
}

fn silence_fields(api: &Runner, values: &Values) -> Vec<Field> {
    let line = |name, label| values.field(name, label, Input::Line("text"));
    let mut fields = vec![
        line("workflow", "Workflow"),
        line("namespace", "Namespace").hint("With no workflow, the whole namespace is silenced."),
    ];
    if api.caller.may(Permission::Administer) {
        fields.push(line("worker", "Or a worker"));
        fields.push(values.field("cluster", "Or the whole cluster", Input::Checkbox));
    }
    fields.extend([
        values
            .field("from", "Start", Input::Line("datetime-local"))
            .hint("Leave it empty to start now."),
        values.field_or("zone", "Time zone", Input::Line("text"), "UTC"),
        values.field_or("duration", "Length", Input::Line("text"), "2h").required(),
        line("reason", "Reason").required(),
    ]);
    fields
}

fn new_silence(values: &Values) -> Result<NewSilence> {
    let start = |text| parse_time(text, parse_timezone(values.get("zone").unwrap_or("UTC"))?);
    let starts_at = values.get("from").map(start).transpose();
    Ok(NewSilence {
        namespace: values.text("namespace"),
        workflow: values.text("workflow"),
        worker: values.text("worker"),
        cluster: values.get("cluster").is_some(),
        starts_at: starts_at.map_err(|error| Error::invalid(error.to_string()))?,
        duration: values.required("duration")?,
        reason: values.required("reason")?,
    })
}

#[derive(Deserialize)]
pub struct EndSilence {
    silence: i64,
}

impl FormAction for EndSilence {
    type Caller = Runner;

    async fn form(&self, api: Runner, _: &Values) -> Result<Form> {
        let silence = alerts::own_silence(&api, self.silence).await?;
        let title = format!("End the silence of {}", silence.scope());
        let explanation =
            "Alerts are sent again, also the withheld ones whose problem is still there.";
        Ok(Form::new(title, explanation, "End it", BACK.to_owned()))
    }

    async fn submit(&self, api: Runner, _: &Values, _: IdempotentId) -> NextPage {
        alerts::end_silence(api, Path(self.silence)).await?;
        Ok(Some(BACK.to_owned()))
    }
}
