//! Archiving a workflow. That leaves its live runs alone, so the form lists them and can cancel them.

use remora_core::Timestamp;
use remora_core::id::RequestId;
use remora_core::run::{Seen, Verb};
use remora_core::text;
use remora_core::text::Text;
use remora_store::{LiveRun, LiveWork, random};
use serde::{Deserialize, Serialize};

use super::{Field, Form, Input, NextPage, Preview, Values};
use crate::pages::{show, to};
use crate::prelude::*;
use crate::v1::commands::Sender;
use crate::v1::workflows;

/// Each run outside a backfill takes a command of its own to cancel.
const RUNS_LISTED: u32 = 200;

/// What the form showed, which is all that it cancels.
#[derive(Default, Serialize, Deserialize)]
struct Listed {
    backfills: Vec<BackfillId>,
    /// Each with the time when it was last queued.
    runs: Vec<(RunId, Timestamp)>,
}

impl Listed {
    fn of(live: &LiveWork) -> Self {
        let others = live.runs.iter().filter(|run| run.backfill.is_none());
        Self {
            backfills: live.backfills.iter().map(|(id, _)| *id).collect(),
            runs: others.map(|run| (run.id, run.queued_at)).collect(),
        }
    }
}

pub async fn form(api: &Operator, name: &WorkflowName, values: &Values) -> Result<Form> {
    let is_archived = workflows::summary(api, name).await?.state == WorkflowState::Archived;
    let live = api.store.runs().live_work(name, RUNS_LISTED).await?;
    let (explanation, button) = match is_archived {
        true => ("It is archived, and an apply brings it back.", "Cancel these runs"),
        false => {
            ("It gets no new runs. Its history stays, and an apply brings it back.", "Archive")
        }
    };
    let form = Form::new(format!("Archive {name}"), explanation, button, to::workflow(name));
    if live.count == 0 {
        return Ok(Form { button: form.button.clone().filter(|_| !is_archived), ..form.drastic() });
    }
    let cancel = match is_archived {
        true => Field::seen("cancel", &true),
        false => values
            .field("cancel", "Also cancel its live runs", Input::Checkbox)
            .hint("Otherwise they go on, and those that are queued still start."),
    };
    let form = form.drastic().with([Field::seen("listed", &Listed::of(&live)), cancel]);
    Ok(Form { preview: Some(preview(&live)), ..form })
}

pub async fn submit(api: Operator, name: WorkflowName, values: &Values) -> NextPage {
    let listed: Listed = values.parsed("listed")?.unwrap_or_default();
    _ = workflows::archive_workflow(api.clone(), Path(name.clone())).await?;
    if values.get("cancel").is_some() {
        cancel(&api, &name, &listed).await?;
    }
    Ok(Some(to::workflow(&name)))
}

async fn cancel(api: &Operator, name: &WorkflowName, listed: &Listed) -> Result<()> {
    let live =
        || async { api.store.runs().live_work(name, RUNS_LISTED).await.map(|it| Listed::of(&it)) };
    let Listed { backfills, runs } = live().await?;
    for &id in backfills.iter().filter(|id| listed.backfills.contains(id)) {
        api.store.backfills().cancel(id, &api.caller.name).await?;
    }
    api.master.look_again();
    for &(id, queued_at) in runs.iter().filter(|run| listed.runs.contains(run)) {
        let (request, seen) = (RequestId(random()), Some(Seen::for_stopping(queued_at)));
        let sender = Sender { api: api.0.clone(), request, generation: None, seen };
        match sender.send(id, Verb::Cancel).await {
            // A run that has just ended is refused. Any other is found below.
            Ok(_) | Err(Error { status: StatusCode::CONFLICT, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    let left = live().await?;
    if left.runs.is_empty() && left.backfills.iter().all(|id| listed.backfills.contains(id)) {
        return Ok(());
    }
    Err(Error::conflict("the listed runs are cancelled, but others are live: look again"))
}

fn preview(LiveWork { count, backfills, runs }: &LiveWork) -> Preview {
    let backfills = backfills.iter().map(|(id, count)| {
        Text::from(format!("backfill {id}, with {}", show::count(count, "live run")))
    });
    let runs = runs.iter().map(|LiveRun { id, state, date, .. }| {
        text!(text::run(*id), format!(", for {date} ({})", show::label(state)))
    });
    let heading = format!("It has {}", show::count(count, "live run"));
    Preview { heading, items: backfills.chain(runs).collect() }
}
