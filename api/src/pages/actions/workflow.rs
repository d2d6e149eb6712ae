//! What can be done to a workflow, and to a backfill of it.

use remora_core::access::Permission;
use remora_core::backfill::Plan;
use remora_core::id::RequestId;
use remora_core::text;
use remora_core::text::Text;
use remora_core::workflow::{ParamType, Params, Workflow};
use remora_core::zone::Tz;
use remora_store::random;
use serde::Deserialize;
use serde_json::Value;

use super::{Field, Form, FormAction, Input, NextPage, Preview, Values, archive, outdated};
use crate::pages::{show, to};
use crate::prelude::*;
use crate::v1::idempotency::IdempotentId;
use crate::v1::{backfills, runs, workflows};

#[derive(Deserialize)]
pub struct OnWorkflow {
    namespace: String,
    name: String,
    action: Verb,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Trigger,
    Backfill,
    Enable,
    Disable,
    Archive,
}

const RERUNS: &[(&str, &str)] = &[
    ("none", "Leave them out"),
    ("failed", "Run again those that failed or were cancelled"),
    ("all", "Run them all again"),
];

impl FormAction for OnWorkflow {
    type Caller = Runner;

    async fn form(&self, api: Runner, values: &Values) -> Result<Form> {
        let name = self.name();
        let (verb, explanation) = match self.action {
            Verb::Archive => return archive::form(&archivist(&api)?, &name, values).await,
            Verb::Trigger => ("Trigger", "A run starts now, on the current version."),
            Verb::Backfill => {
                ("Backfill", "Each tick on these days gets a run. You see the list first.")
            }
            Verb::Enable => (
                "Enable",
                "Its schedule or its `after` starts it again. The ticks that passed meanwhile are \
                 not run.",
            ),
            Verb::Disable => (
                "Disable",
                "Neither its schedule nor its `after` starts it. Its live runs go on, and it can \
                 still be triggered.",
            ),
        };
        let version = workflows::current_version(&api, &name).await?;
        let (workflow, seen) = (&version.workflow, Field::seen("version", &version.number()));
        let mut form = Form::new(format!("{verb} {name}"), explanation, verb, to::workflow(&name));
        form.refusal = unknown_parameter(workflow, values);
        let (zone, params) = (workflow.timezone(), parameter_fields(workflow, values));
        Ok(match self.action {
            Verb::Enable if workflow.schedule.as_ref().is_some_and(|it| it.start.is_some()) => {
                let explanation = "Its schedule starts it again. It has a `start`, so `catchup` \
                                   decides which of the ticks that passed meanwhile are run.";
                Form { explanation: explanation.into(), ..form.with([seen]) }
            }
            Verb::Enable => form.with([seen]),
            Verb::Disable | Verb::Archive => form,
            Verb::Trigger => {
                let hint = format!(
                    "The date or time that the run stands for, in {zone}, such as `2027-01-04` or \
                     `2027-01-04 02:30`. Left empty, it is now."
                );
                let date = values.field("date", "Date", Input::Line("text")).hint(&hint);
                form.with([seen, date].into_iter().chain(params))
            }
            Verb::Backfill => {
                let hint = format!("Whole days in {zone}, both included.");
                let fields = [
                    seen,
                    values.field("from", "From", Input::Line("date")).required(),
                    values.field("to", "To", Input::Line("date")).required().hint(&hint),
                    values.field("rerun", "Ticks that have had a run", Input::Select(RERUNS)),
                    values
                        .field("tasks", "Only these tasks", Input::Line("text"))
                        .hint("Names, separated by commas. Such a run ends no `wait_for` and starts no `after`."),
                    values.field("downstream", "And all tasks after them", Input::Checkbox),
                    values.field_or("max_active", "Runs at once", Input::Line("number"), "1"),
                    values.field("cascade", "Also rebuild the runs that were built on these days", Input::Checkbox),
                ];
                let form = Form { button: Some("Preview".to_owned()), ..form };
                self.with_plan(form.with(fields.into_iter().chain(params)), api, values, zone)
                    .await?
            }
        })
    }

    async fn submit(&self, api: Runner, values: &Values, id: IdempotentId) -> NextPage {
        let name = Path(self.name());
        if let Some(shown) = values.parsed::<i32>("version")?
            && shown != workflows::current_version(&api, &name.0).await?.number()
        {
            return Err(outdated("the workflow has a new version"));
        }
        _ = match self.action {
            Verb::Trigger => {
                let params = self.changed_parameters(&api, values).await?;
                let request = Body(Trigger { params, date: values.text("date") });
                let run = runs::trigger(api, name, id, request).await?;
                return Ok(Some(format!("/runs/{}", run.id)));
            }
            Verb::Backfill => {
                let planned = self.backfill(api.clone(), values, id, true).await?;
                if values.get("planned").is_none() {
                    return Ok(None);
                }
                let zone =
                    workflows::current_version(&api, &self.name()).await?.workflow.timezone();
                if !preview(&planned, zone).was_seen(values) {
                    return Err(outdated("the list of runs has changed"));
                }
                let planned = self.backfill(api, values, id, false).await?;
                let overview = planned.cascade.and_then(|it| it.id).map(|_| "/".to_owned());
                return Ok(planned.id.map(|id| to::filtered("/runs", "backfill", id)).or(overview));
            }
            Verb::Enable => workflows::enable_workflow(api, name).await?,
            Verb::Disable => workflows::disable_workflow(api, name).await?,
            Verb::Archive => return archive::submit(archivist(&api)?, name.0, values).await,
        };
        Ok(Some(to::workflow(&self.name())))
    }
}

impl OnWorkflow {
    fn name(&self) -> WorkflowName {
        WorkflowName { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    async fn changed_parameters(&self, api: &Authorized, values: &Values) -> Result<Params> {
        let defaults = &workflows::current_version(api, &self.name()).await?.workflow.params;
        let sent =
            values.0.iter().filter_map(|(name, value)| Some((name.strip_prefix("param.")?, value)));
        let changed = sent
            .filter(|(name, value)| defaults.get(*name).is_none_or(|it| as_typed(it) != **value));
        Ok(changed.map(|(name, value)| (name.to_owned(), value.as_str().into())).collect())
    }

    async fn with_plan(
        &self,
        mut form: Form,
        api: Runner,
        values: &Values,
        zone: Tz,
    ) -> Result<Form> {
        if values.get("from").is_none() {
            return Ok(form);
        }
        match self.backfill(api, values, IdempotentId(RequestId(random())), true).await {
            Ok(planned) => {
                let preview = preview(&planned, zone);
                if !preview.items.is_empty() {
                    form.fields.push(Field::seen("planned", &true));
                    form.button =
                        Some(format!("Start {}", show::count(preview.items.len(), "run")));
                }
                form.preview = Some(preview);
            }
            Err(Error { status: StatusCode::BAD_REQUEST | StatusCode::CONFLICT, failure }) => {
                form.refusal = Some(failure.message)
            }
            Err(error) => return Err(error),
        }
        Ok(form)
    }

    async fn backfill(
        &self,
        api: Runner,
        values: &Values,
        id: IdempotentId,
        dry_run: bool,
    ) -> Result<Planned> {
        let days = values.parsed("from")?.zip(values.parsed("to")?);
        let (from, to) = days.ok_or_else(|| Error::invalid("give the first day and the last"))?;
        let request = Backfill {
            from,
            to,
            max_active: values.parsed("max_active")?,
            rerun: values.parsed("rerun")?.unwrap_or_default(),
            only: (values.get("tasks").unwrap_or_default().split([',', ' ']))
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect(),
            downstream: values.get("downstream").is_some(),
            params: self.changed_parameters(&api, values).await?,
            cascade: values.get("cascade").is_some(),
            dry_run,
        };
        Ok(backfills::backfill(api, Path(self.name()), id, Body(request)).await?.0)
    }
}

fn archivist(api: &Runner) -> Result<Operator> {
    api.requiring(Permission::Operate).map(Operator)
}

/// A link may name a parameter that has no field, and whose value would be lost unnoticed.
fn unknown_parameter(workflow: &Workflow, values: &Values) -> Option<Text> {
    let mut named = values.0.keys().filter_map(|name| name.strip_prefix("param."));
    let unknown = named.find(|name| !workflow.params.contains_key(*name))?;
    let reason =
        workflow.params_with(Params::from_iter([(unknown.to_owned(), Value::Null)])).err()?;
    Some(format!("a value in the link is not used: {reason}").into())
}

/// The ticks are in the workflow's zone, as the days were typed.
fn preview(Planned { plan: Plan { runs, left_out }, cascade, .. }: &Planned, zone: Tz) -> Preview {
    let reasons = [
        (left_out.succeeded, "that succeeded"),
        (left_out.failed, "that failed or were cancelled"),
        (left_out.live, "with a live run"),
        (left_out.not_due, "not due yet"),
        (left_out.days_off, if left_out.days_off == 1 { "day off" } else { "days off" }),
    ];
    let reasons = reasons.iter().filter(|(count, _)| *count > 0);
    let reasons: String = reasons.map(|(count, why)| format!("; left out {count} {why}")).collect();
    let item = |run: &remora_core::backfill::Planned| {
        let repeats = run.repeats.map(|id| text!(", repeats ", text::run(id)));
        let at = run.scheduled_at.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S");
        text!(format!("{at} ({zone})"), repeats.unwrap_or_default())
    };
    let heading = format!("{} will be made{reasons}", show::count(runs.len(), "run"));
    let mut preview = Preview { heading, items: runs.iter().map(item).collect() };
    if let Some(CascadePlan { runs, left_out, out_of_reach, .. }) = cascade {
        let (rebuilt, left) =
            (show::count(runs.len(), "run"), left_out.len() + *out_of_reach as usize);
        preview.heading += &format!("; {rebuilt} will be rebuilt, and {left} left stale");
        preview.items.extend(runs.iter().map(|Rebuild { run, workflow, date, .. }| {
            text!("restarts ", text::run(*run), format!(" of {workflow}, for {date}"))
        }));
    }
    preview
}

fn parameter_fields(workflow: &Workflow, values: &Values) -> impl Iterator<Item = Field> {
    let heading =
        (!workflow.params.is_empty()).then(|| values.field("", "Parameters", Input::Heading));
    heading.into_iter().chain(workflow.parameters().map(|it| parameter_field(&it, values)))
}

/// The browser checks only that a required field is filled in. The rest is left to the server, so
/// that the form refuses what the API does, in the same words.
fn parameter_field(Parameter { name, default, rule }: &Parameter, values: &Values) -> Field {
    let choices = |texts: Vec<String>| {
        Input::Choice(default.is_null().then(String::new).into_iter().chain(texts).collect())
    };
    let (input, kind) = match rule.kind {
        ParamType::List | ParamType::Map => (Input::Lines, "As JSON"),
        _ if !rule.choices.is_empty() => (choices(rule.choice_texts()), ""),
        ParamType::Boolean => (choices(vec!["true".to_owned(), "false".to_owned()]), ""),
        ParamType::Integer => (Input::Line("text"), "A whole number"),
        ParamType::Number => (Input::Line("text"), "A number"),
        ParamType::Date => (Input::Line("date"), "A date"),
        ParamType::String if as_typed(default).contains('\n') => (Input::Lines, ""),
        ParamType::String => (Input::Line("text"), ""),
    };
    let limits = match rule.range() {
        Some(range) => format!(" {range}"),
        None if rule.choices.is_empty() => String::new(),
        None => format!(", with items from {}", rule.choice_texts().join(", ")),
    };
    let kind = (!kind.is_empty()).then(|| format!("{kind}{limits}."));
    let description = rule.description.as_deref().map(str::trim);
    let hint = [description, kind.as_deref(), rule.required.then_some("Required.")];
    let hint = Vec::from_iter(hint.into_iter().flatten()).join(" ");
    let field = values.field_or(&format!("param.{name}"), name, input, &as_typed(default));
    Field { is_required: rule.required, ..field.hint(&hint) }
}

fn as_typed(default: &Value) -> String {
    if default.is_null() { String::new() } else { show::value(default) }
}

#[derive(Deserialize)]
pub struct CancelBackfill {
    backfill: BackfillId,
}

impl FormAction for CancelBackfill {
    type Caller = Runner;

    async fn form(&self, api: Runner, _: &Values) -> Result<Form> {
        let backfill = backfills::summary(&api, self.backfill).await?;
        let title = format!("Cancel backfill {} of {}", backfill.id, backfill.workflow);
        let back = to::filtered("/runs", "backfill", backfill.id);
        let explanation = "Its live runs are cancelled, and no more start.";
        let mut form = Form::new(title, explanation, "Cancel the backfill", back).drastic();
        let live = backfill.runs.iter().filter(|(state, _)| !state.has_ended());
        let runs = live
            .map(|(state, count)| format!("{}: {}", show::label(state), show::count(count, "run")));
        let cascade = backfill.cascade.map(|id| format!("cascade {id}, if it has not ended"));
        let items = Vec::from_iter(runs.chain(cascade).map(Text::from));
        if items.is_empty() {
            form.refusal = Some(format!("backfill {} has already ended", backfill.id).into());
            form.button = None;
        } else {
            form.preview = Some(Preview { heading: "What is cancelled".to_owned(), items });
        }
        Ok(form)
    }

    async fn submit(&self, api: Runner, _: &Values, _: IdempotentId) -> NextPage {
        let backfill = backfills::cancel_backfill(api, Path(self.backfill)).await?;
        Ok(Some(to::filtered("/runs", "backfill", backfill.id)))
    }
}
