//! What can be done to a run, or to one of its tasks.

use std::collections::HashMap;

use remora_core::attempt::Attempt;
use remora_core::run::{
    Action, Marked, Plan, RetryScope, RunState, TaskRun, TaskState, Verb, superseded_by,
};
use remora_core::text;
use remora_core::text::Text;
use remora_core::workflow::{Outputs, Params};
use serde::Deserialize;

use super::{Field, Form, FormAction, Input, NextPage, Preview, Values, amendment, effects};
use crate::pages::{show, to};
use crate::prelude::*;
use crate::v1::commands::{Sender, UnlockedRun, is_in_doubt};
use crate::v1::idempotency::IdempotentId;
use crate::v1::{amendments, runs};

#[derive(Deserialize)]
pub struct OnRun {
    run: RunId,
    action: Action,
}

const MARKS: &[(&str, &str)] =
    &[("succeeded", "Succeeded"), ("failed", "Failed"), ("skipped", "Skipped")];

impl FormAction for OnRun {
    type Caller = Runner;

    async fn form(&self, api: Runner, values: &Values) -> Result<Form> {
        let run = UnlockedRun::read(&api, self.run).await?;
        let summary = &run.detail.summary;
        // A mistake in the corrections shows once the form is sent, with the form to mend it in.
        let corrections = amendment::corrections(values).unwrap_or_default();
        let verb = self.amended(&api, summary, values, corrections).await?;
        let task = match &verb {
            Verb::Mark { task, .. } | Verb::Review { task, .. } => {
                Some(run.tasks.get(task).ok_or_else(|| runs::unknown_task(self.run, task))?)
            }
            Verb::Retry { .. } | Verb::Savepoint { .. } => {
                values.get("task").and_then(|name| run.tasks.get(name))
            }
            _ => None,
        };
        let within = task.map(|task| format!("{} in ", task.name)).unwrap_or_default();
        let button = format!("{:?}", self.action);
        let title = format!("{button} {within}run {} of {}", summary.id, summary.workflow);
        let mut form = Form::new(title, "", &button, self.page(values)).with([
            Field::seen("generation", &summary.generation),
            Field::seen("seen", &run.snapshot().seen(&verb)),
        ]);
        form.explanation = effects::explanation(&run, self.action, task);
        let line =
            |name, label, hint: &str| values.field(name, label, Input::Line("text")).hint(hint);
        let version = summary.version;
        let reason = line("reason", "Reason", "It goes into the run's history.");
        let mut form = match (self.action, task) {
            (Action::Cancel, _) => {
                Form { button: Some("Cancel the run".to_owned()), ..form.drastic() }
            }
            (Action::Restart, _) => {
                let (address, plan) =
                    (format!("/runs/{}/restart", self.run), run.dry_run(&api, verb.clone()));
                let form = amendment::offer(form.drastic(), summary, &address, values);
                let amended = plan.ok().and_then(|plan| plan.amended);
                let items = amendments::describe(&api, summary, amended)
                    .await?
                    .map(|it| amendment::lines(&it));
                let heading = "What changes".to_owned();
                Form { preview: items.map(|items| Preview { heading, items }), ..form }
            }
            (Action::Resume, _) => form.with([
                line("version", "Version", &format!("`latest` or a number, if not {version}.")),
                line("savepoint", "Savepoint", "Another location for the one suspended task."),
            ]),
            (Action::Retry, _) => {
                let plan = run.dry_run(&api, verb.clone());
                let amended = plan.as_ref().ok().and_then(|plan| plan.amended.clone());
                let amended = amendments::describe(&api, summary, amended).await?;
                let mut form = self.retry_form(form, &run, plan, values);
                if let Some((preview, amended)) = form.preview.as_mut().zip(amended) {
                    preview.items.extend(amendment::lines(&amended));
                }
                form
            }
            (Action::Mark, Some(task)) => {
                let can_force = task.state != TaskState::Waiting || !task.takes_time_to_stop();
                let force = values
                    .field("force", "Do not wait for a running attempt to end", Input::Checkbox)
                    .hint("It may then still be running when the tasks after it start.");
                form.with([
                    values.field("state", "As", Input::Select(MARKS)),
                    reason.required(),
                    values
                        .field("outputs", "Outputs", Input::Lines)
                        .hint("For the tasks after it to read: one `name=value` a line."),
                ])
                .with(can_force.then_some(force))
            }
            (Action::Approve | Action::Reject, _) => form.with([reason]),
            _ => form,
        };
        if let Some(newer) = run.snapshot().newer_run().filter(|_| verb.needs_relatives()) {
            form.explanation = text!(form.explanation, " Take care: ", superseded_by(newer), ".");
        }
        if let Some(refusal) = self.obstacle(&api, &run, verb, task) {
            form.refusal = Some(refusal);
            // Other parameters may lift the refusal of a restart.
            form.button.take_if(|_| self.action != Action::Restart || !is_amended(values));
        }
        Ok(form)
    }

    async fn submit(&self, api: Runner, values: &Values, id: IdempotentId) -> NextPage {
        let (generation, mut seen) = (values.parsed("generation")?, values.parsed("seen")?);
        if self.action == Action::Retry {
            // A retry that has shown no plan matches none.
            seen.get_or_insert_default();
        }
        let sender = Sender { api: api.0, request: id.0, generation, seen };
        let verb = match self.verb(values)? {
            Verb::Resume(_) => {
                let (version, savepoint) = (values.parsed("version")?, values.text("savepoint"));
                sender.resume(self.run, Resume { version, savepoint }).await?
            }
            Verb::Mark { task, .. } => Verb::Mark {
                task,
                state: values.parsed("state")?.ok_or_else(|| Error::invalid("choose a state"))?,
                reason: values.text("reason").unwrap_or_default(),
                outputs: outputs(values.get("outputs").unwrap_or_default())?,
                is_forced: values.get("force").is_some(),
            },
            Verb::Retry { .. } | Verb::Restart(_) => {
                let run = runs::summary(&sender.api, self.run).await?;
                self.amended(&sender.api, &run, values, amendment::corrections(values)?).await?
            }
            verb => verb,
        };
        sender.send(self.run, verb).await?;
        Ok(Some(self.page(values)))
    }
}

impl OnRun {
    /// The form's verb, without the arguments that are checked only once it is sent.
    fn verb(&self, values: &Values) -> Result<Verb> {
        Ok(match self.action {
            Action::Cancel => Verb::Cancel,
            Action::Restart => Verb::restart(),
            Action::Pause => Verb::Pause,
            Action::Suspend => Verb::Suspend,
            Action::Savepoint => Verb::Savepoint { task: values.text("task") },
            Action::Resume => Verb::Resume(Default::default()),
            Action::Retry => {
                let scope =
                    if values.get("only").is_some() { RetryScope::Only } else { RetryScope::From };
                Verb::retry(values.text("task").map_or(RetryScope::Failed, scope))
            }
            Action::Mark => {
                let (task, (reason, outputs, is_forced)) =
                    (values.required("task")?, Default::default());
                Verb::Mark { task, state: Marked::Succeeded, reason, outputs, is_forced }
            }
            Action::Approve | Action::Reject => Verb::Review {
                task: values.required("task")?,
                is_approved: self.action == Action::Approve,
                reason: values.text("reason"),
            },
        })
    }

    /// The form's verb. A retry or a restart gets the chosen version, and these corrections.
    async fn amended(
        &self,
        api: &Authorized,
        run: &RunSummary,
        values: &Values,
        corrections: Params,
    ) -> Result<Verb> {
        let mut verb = self.verb(values)?;
        if let Verb::Retry { amendment, .. } | Verb::Restart(amendment) = &mut verb {
            *amendment = amendments::read(api, run, values.parsed("version")?, corrections).await?;
            amendment.takes_current_vars = values.get("current_vars").is_some();
        }
        Ok(verb)
    }

    /// Why the button would do nothing now. A link to the form may be older than the run's state.
    fn obstacle(
        &self,
        api: &Authorized,
        run: &UnlockedRun,
        verb: Verb,
        task: Option<&TaskRun>,
    ) -> Option<Text> {
        let is_offered =
            || run.snapshot().allowed_actions(task.map(|it| &*it.name)).contains(&self.action);
        let head = &run.detail.head;
        let is_done = match self.action {
            // Its form has asked already.
            Action::Retry => return None,
            // It may need to be forced.
            Action::Mark if is_offered() => return None,
            Action::Mark | Action::Restart | Action::Savepoint => false,
            Action::Suspend => head.state == RunState::Suspending,
            _ => !is_offered(),
        };
        if let Err(Error { failure, .. }) = run.dry_run(api, verb) {
            return Some(failure.message);
        }
        let (subject, state, reason) = match task {
            Some(task) => {
                (task.name.as_str().into(), show::label(task.state), task.reason.as_ref())
            }
            None => (text::run(head.id), show::label(head.state), None),
        };
        let reason = reason.map(|it| format!(": {it}")).unwrap_or_default();
        is_done.then(|| {
            text!("there is nothing to do: ", subject, format!(" is already {state}{reason}"))
        })
    }

    fn page(&self, values: &Values) -> String {
        values.get("task").map_or(format!("/runs/{}", self.run), |task| to::task(self.run, task))
    }

    fn retry_form(
        &self,
        mut form: Form,
        run: &UnlockedRun,
        plan: Result<Plan>,
        values: &Values,
    ) -> Form {
        if let Some(parent) = run.detail.summary.parent {
            let advice =
                text!(" A retry of ", text::run(parent), ", its parent, retries both runs.");
            form.explanation = text!(form.explanation, advice);
        }
        if let Some(task) = values.get("task") {
            let (from, is_alone) =
                (to::task_action(self.run, "retry", task), values.get("only").is_some());
            form.choices = vec![
                ("With all after it", from.clone(), !is_alone),
                ("With only what it has blocked", from + "&only=1", is_alone),
            ];
            if run.snapshot().allowed_actions(None).contains(&Action::Retry) {
                form.choices.push((
                    "All that has failed",
                    format!("/runs/{}/retry", self.run),
                    false,
                ));
            }
        }
        let chosen = form.choices.iter().find(|(_, _, is_chosen)| *is_chosen);
        let address = chosen.map_or(format!("/runs/{}/retry", self.run), |it| it.1.clone());
        if let Some(version) = values.get("version") {
            for (_, address, _) in &mut form.choices {
                let separator = if address.contains('?') { '&' } else { '?' };
                *address += &format!("{separator}version={}", urlencoding::encode(version));
            }
        }
        let form = amendment::offer(form, &run.detail.summary, &address, values);
        let changed = run.snapshot().changed_vars(&run.version.workflow);
        let names = remora_core::some_of(&changed);
        let form = form.with((!changed.is_empty()).then(|| {
            values
                .field("current_vars", "Take the variables' current values", Input::Checkbox)
                .hint(&format!("Changed since the run recorded them: {names}."))
        }));
        let reset = match plan {
            Ok(plan) => plan.reset,
            Err(Error { failure, .. }) => {
                // Other parameters may lift the refusal.
                let button = form.button.filter(|_| is_amended(values));
                return Form { refusal: Some(failure.message), button, ..form };
            }
        };
        let latest: HashMap<_, _> = run.detail.attempts.iter().map(|it| (&it.task, it)).collect();
        let item = |name: &String| match run.tasks.get(name) {
            Some(task) => to_be_retried(task, latest.get(name).copied()),
            None => name.as_str().into(),
        };
        let heading = format!("{} will run again", show::count(reset.len(), "task"));
        Form { preview: Some(Preview { heading, items: reset.iter().map(item).collect() }), ..form }
    }
}

fn is_amended(values: &Values) -> bool {
    ["version", "params", "current_vars"].iter().any(|it| values.get(it).is_some())
}

fn to_be_retried(task: &TaskRun, latest: Option<&Attempt>) -> Text {
    let starts_over = task.is_stale || task.state == TaskState::Succeeded;
    let with = match (task.fan_out, task.child) {
        (Some(fan_out), _) if starts_over => {
            text!(", with all of its ", show::count(fan_out.count, "item"))
        }
        (_, Some(_)) if starts_over => ", as a whole new run of its sub-workflow".into(),
        // The sub-workflow has a task that only a person may retry, and the reason tells why.
        (_, Some(child)) if task.is_final => {
            let reason = text::reason(task.reason.as_deref().unwrap_or_default(), [child]);
            text!(", with what has failed: ", reason)
        }
        (_, Some(child)) => text!(", with what has failed in ", text::run(child)),
        _ if latest.is_some_and(is_in_doubt) => {
            ": its outcome is unknown, so its work may be done twice".into()
        }
        _ => Text::default(),
    };
    text!(format!("{} ({})", task.name, show::label(task.state)), with)
}

fn outputs(text: &str) -> Result<Outputs> {
    let pair = |line: &str| match line.split_once('=') {
        Some((name, value)) => Ok((name.trim().to_owned(), value.to_owned())),
        None => Err(Error::invalid(format!("write the output `{line}` as name=value"))),
    };
    text.lines().filter(|line| !line.trim().is_empty()).map(pair).collect()
}
