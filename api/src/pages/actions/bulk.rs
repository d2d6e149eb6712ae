//! Retrying or cancelling all the runs that a filtered list shows.

use remora_core::id::RequestId;
use remora_core::text;
use remora_core::text::Text;
use remora_store::random;
use serde::Deserialize;

use super::{Form, FormAction, Input, NextPage, Preview, Values, outdated};
use crate::pages::lists::RUN_FILTERS;
use crate::pages::show;
use crate::prelude::*;
use crate::v1::bulk;
use crate::v1::idempotency::IdempotentId;

#[derive(Deserialize)]
pub struct OnMatchingRuns {
    action: Verb,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Retry,
    Cancel,
}

impl FormAction for OnMatchingRuns {
    type Caller = Runner;

    async fn form(&self, api: Runner, values: &Values) -> Result<Form> {
        let (verb, filter) = (format!("{:?}", self.action), query(values, &[]));
        let explanation = match self.action {
            Verb::Retry => "In each run, what has failed runs again. What has succeeded stays.",
            Verb::Cancel => "Each run's attempts are stopped, and nothing more starts.",
        };
        let title = format!("{verb} the runs that match");
        let carried = RUN_FILTERS.iter().chain(&["version"]);
        let mut form = Form::new(title, explanation, &verb, format!("/runs?{filter}"))
            .with(carried.map(|name| values.field(name, "", Input::Hidden)));
        let plan = self.send(api, values, IdempotentId(RequestId(random())), true).await?;
        let count = plan.items.iter().filter(|it| it.outcome == Outcome::Done).count();
        form.is_drastic = self.action == Verb::Cancel;
        form.button = (count > 0).then(|| format!("{verb} {}", show::count(count, "run")));
        if self.action == Verb::Retry {
            let (own, is_own) =
                (format!("/matching-runs/retry?{filter}"), values.get("version").is_none());
            form.choices = vec![
                ("Each on its own version", own.clone(), is_own),
                ("On the latest version", own + "&version=latest", !is_own),
            ];
        }
        if plan.next_cursor.is_some() {
            let command = verb.to_lowercase();
            let advice = format!("narrow the filter, or use `remora {command}`");
            form.refusal = Some(format!("over {RUNS_PER_REQUEST} runs match: {advice}").into());
            form.button = None;
        }
        Ok(Form { preview: Some(preview(&plan.items)), ..form })
    }

    async fn submit(&self, api: Runner, values: &Values, id: IdempotentId) -> NextPage {
        let plan = self.send(api.clone(), values, id, true).await?;
        if plan.next_cursor.is_some() || !preview(&plan.items).was_seen(values) {
            return Err(outdated("the list of runs has changed"));
        }
        let done = self.send(api, values, id, false).await?;
        let is_planned =
            |id| plan.items.iter().any(|it| it.id == id && it.outcome == Outcome::Done);
        match done.items.iter().find(|it| it.outcome == Outcome::Refused && is_planned(it.id)) {
            Some(run) => Err(Error::conflict(text!("not every run was reached: ", line(run)))),
            None => Ok(Some(format!("/runs?{}", query(values, &["state"])))),
        }
    }
}

impl OnMatchingRuns {
    async fn send(
        &self,
        api: Runner,
        values: &Values,
        id: IdempotentId,
        dry_run: bool,
    ) -> Result<Page<RunOutcome>> {
        api.listed_namespaces(values.text("namespace"))?;
        let filter = serde_urlencoded::from_str(&query(values, &[]))
            .map_err(|error| Error::invalid(format!("the filter: {error}")))?;
        let Json(page) = match self.action {
            Verb::Retry => {
                let version = values.parsed("version")?;
                let body = RetryAll { filter, version, dry_run, ..RetryAll::default() };
                bulk::retry_all(api, id, Body(body)).await?
            }
            Verb::Cancel => {
                bulk::cancel_all(api, id, Body(CancelAll { filter, dry_run, cursor: None })).await?
            }
        };
        Ok(page)
    }
}

/// The filter, as the query of an address.
fn query(values: &Values, except: &[&str]) -> String {
    let names = RUN_FILTERS.iter().filter(|name| !except.contains(name));
    let given = names.filter_map(|name| Some((name, values.get(name)?)));
    serde_urlencoded::to_string(Vec::from_iter(given)).unwrap_or_default()
}

fn preview(runs: &[RunOutcome]) -> Preview {
    let heading = format!("The filter matches {}", show::count(runs.len(), "run"));
    Preview { heading, items: runs.iter().map(line).collect() }
}

fn line(run: &RunOutcome) -> Text {
    let what = match &run.reason {
        Some(reason) => text!(format!(": {}, since ", show::label(run.outcome)), reason.clone()),
        None => Some(run.summary())
            .filter(|it| !it.is_empty())
            .map_or_else(Text::default, |it| format!(": {it}").into()),
    };
    text!(text::run(run.id), format!(" of {}, for {}", run.workflow, run.date), what)
}
