//! Starting a cascade from a run, and cancelling one.

use remora_core::id::RequestId;
use remora_core::text;
use remora_store::random;
use serde::Deserialize;

use super::{Form, FormAction, NextPage, Preview, Values, outdated};
use crate::pages::{show, to};
use crate::prelude::*;
use crate::v1::commands::{self, Sender};
use crate::v1::idempotency::IdempotentId;
use crate::v1::{cascades, runs};

/// `retry RUN --cascade`.
#[derive(Deserialize)]
pub struct StartCascade {
    run: RunId,
}

impl StartCascade {
    async fn retry(&self, api: &Runner, request: RequestId, dry_run: bool) -> Result<Repaired> {
        let sender = Sender { api: api.0.clone(), request, generation: None, seen: None };
        let body = Retry { cascade: true, dry_run, ..Retry::default() };
        Ok(commands::retry(sender, Path(self.run), Body(body)).await?.0)
    }
}

impl FormAction for StartCascade {
    type Caller = Runner;

    async fn form(&self, api: Runner, _: &Values) -> Result<Form> {
        let run = runs::summary(&api, self.run).await?;
        let title = format!("Rebuild from run {} of {}", run.id, run.workflow);
        let explanation = "Each of these runs starts again from the top, once all that it was \
                           built on has succeeded. It keeps its version and its parameters.";
        let back = format!("{}&date={}", to::filtered("/map", "workflow", &run.workflow), run.date);
        let mut form = Form::new(title, explanation, "Start the cascade", back);
        match self.retry(&api, RequestId(random()), true).await {
            Ok(planned) => {
                let has_rebuilds = planned.cascade.as_ref().is_some_and(|it| !it.runs.is_empty());
                if !has_rebuilds && planned.reset_tasks.is_empty() {
                    let nothing = "There is nothing to rebuild from this run.";
                    (form.button, form.explanation) = (None, nothing.into());
                }
                form.preview = Some(preview(&planned)).filter(|it| !it.items.is_empty());
            }
            Err(Error { status: StatusCode::BAD_REQUEST | StatusCode::CONFLICT, failure }) => {
                (form.button, form.refusal) = (None, Some(failure.message));
            }
            Err(error) => return Err(error),
        }
        Ok(form)
    }

    async fn submit(&self, api: Runner, values: &Values, id: IdempotentId) -> NextPage {
        let cascade_of = |it: &Repaired| it.cascade.as_ref()?.id;
        let planned = self.retry(&api, id.0, true).await?;
        // A second click finds the first one's cascade.
        if cascade_of(&planned).is_none() && !preview(&planned).was_seen(values) {
            return Err(outdated("the runs to rebuild have changed"));
        }
        let started = self.retry(&api, id.0, false).await?;
        let id =
            cascade_of(&started).ok_or_else(|| outdated("the runs to rebuild have changed"))?;
        Ok(Some(format!("/cascades/{id}")))
    }
}

fn preview(Repaired { run, reset_tasks, cascade, .. }: &Repaired) -> Preview {
    let none = CascadePlan::default();
    let CascadePlan { runs, left_out, out_of_reach, .. } = cascade.as_ref().unwrap_or(&none);
    let retried =
        reset_tasks.iter().map(|task| text!(format!("retries {task} in "), text::run(run.id)));
    let rebuilt = runs.iter().map(|Rebuild { run, workflow, date, state, .. }| {
        let verb = if state.has_ended() { "restarts " } else { "stops and restarts " };
        text!(verb, text::run(*run), format!(" of {workflow}, for {date}"))
    });
    let left = left_out.iter().map(|LeftStale { run, workflow, reason }| {
        text!("leaves out ", text::run(*run), format!(" of {workflow}: {reason}"))
    });
    let others = (*out_of_reach > 0).then(|| {
        format!("leaves out {} in other namespaces", show::count(out_of_reach, "run")).into()
    });
    let heading = format!("{} will be rebuilt", show::count(runs.len(), "run"));
    Preview { heading, items: retried.chain(rebuilt).chain(left).chain(others).collect() }
}

#[derive(Deserialize)]
pub struct CancelCascade {
    cascade: CascadeId,
}

impl FormAction for CancelCascade {
    type Caller = Runner;

    async fn form(&self, api: Runner, _: &Values) -> Result<Form> {
        let cascade = cascades::own_summary(&api, self.cascade).await?;
        let (title, back) =
            (format!("Cancel cascade {}", cascade.id), format!("/cascades/{}", cascade.id));
        let explanation =
            "No more rebuilds start, and their runs stay stale. Those that have begun go on.";
        Ok(Form::new(title, explanation, "Cancel the cascade", back).drastic())
    }

    async fn submit(&self, api: Runner, _: &Values, _: IdempotentId) -> NextPage {
        let cascade = cascades::cancel_cascade(api, Path(self.cascade)).await?;
        Ok(Some(format!("/cascades/{}", cascade.id)))
    }
}
