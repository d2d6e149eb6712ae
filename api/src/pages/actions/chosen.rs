//! One command to each of the runs that were chosen in a list.
//!
//! Each run's command carries what the form showed of that run, and is decided by itself. So some may
//! be refused, and the answer is a page that says what became of each.

use std::collections::{BTreeMap, BTreeSet};

use axum::Extension;
use axum::routing::{MethodRouter, get};
use remora_core::run::{Accepted, Actor, Command, RetryScope, Seen, Verb, superseded_by};
use remora_core::text::Text;
use remora_core::{some_of, text};
use serde::Deserialize;

use super::{Field, Form, Preview, Shown, TOUCHED_SHOWN, Values};
use crate::pages::frame::Frame;
use crate::pages::sign_in::Fields;
use crate::pages::{Page, render, show, to};
use crate::prelude::*;
use crate::v1::commands::{Sender, UnlockedRun};
use crate::v1::idempotency::IdempotentId;
use crate::v1::{bulk, runs};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Retry,
    Restart,
    Pause,
    Resume,
    Cancel,
}

impl Action {
    fn verb(self) -> Verb {
        match self {
            Self::Retry => Verb::retry(RetryScope::Failed),
            Self::Restart => Verb::restart(),
            Self::Pause => Verb::Pause,
            Self::Resume => Verb::Resume(Default::default()),
            Self::Cancel => Verb::Cancel,
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::Retry => "In each run, what has failed runs again. What has succeeded stays.",
            Self::Restart => "Each run is stopped, and then all its tasks run again from the top.",
            Self::Pause => "Nothing more starts in these runs. Running tasks go on.",
            Self::Resume => "Each run goes on.",
            Self::Cancel => "Each run's attempts are stopped, and nothing more starts.",
        }
    }

    fn form(self, values: &Values) -> Form {
        let back = values.get("next").map_or("/runs", |next| to::local(Some(next))).to_owned();
        let form = Form::new(format!("{self:?} the chosen runs"), self.explanation(), "", back);
        Form { button: None, is_drastic: matches!(self, Self::Restart | Self::Cancel), ..form }
    }
}

pub fn chosen_runs() -> MethodRouter<Api> {
    get(open).post(send)
}

/// The runs that have a field `run.ID`, oldest first, each with that field's value.
async fn chosen<'a>(
    api: &Authorized,
    values: &'a Values,
) -> Result<BTreeMap<RunId, (RunSummary, &'a str)>> {
    let field = |(name, value): (&String, &'a String)| {
        Some((name.strip_prefix("run.")?.parse::<RunId>().ok()?, value.as_str()))
    };
    let fields = Vec::from_iter(values.0.iter().filter_map(field));
    if fields.len() > TOUCHED_SHOWN {
        return Err(Error::invalid(format!("choose at most {TOUCHED_SHOWN} runs")));
    }
    let mut chosen = BTreeMap::new();
    for (id, value) in fields {
        chosen.insert(id, (runs::summary(api, id).await?, value));
    }
    Ok(chosen)
}

async fn open(api: Runner, frame: Frame, Path(action): Path<Action>) -> Page {
    let values = Values(frame.parameters().into_iter().collect());
    let (mut form, mut items) = (action.form(&values), Vec::new());
    // The runs that the command reaches, by itself or through a parent. A parent has the lower ID.
    let mut reached = Vec::new();
    for (id, (summary, _)) in chosen(&api, &values).await? {
        let run = UnlockedRun::read(&api, id).await?;
        // A parent's resume does not end a pause that a person has given to the sub-workflow.
        let leader = match action {
            Action::Resume => run.detail.head.pausing_parent(),
            _ => summary.parent,
        };
        if let Some(parent) = leader.filter(|parent| reached.contains(parent)) {
            reached.push(id);
            items.push(line(&summary, left_out(text!("it follows ", text::run(parent)))));
            continue;
        }
        let effect = match effect(&api, &run, action) {
            Ok(effect) => {
                let seen = (run.detail.head.generation, run.snapshot().seen(&action.verb()));
                form.fields.push(Field::seen(&format!("run.{id}"), &seen));
                reached.push(id);
                effect
            }
            Err(reason) => left_out(reason),
        };
        items.push(line(&summary, effect));
    }
    let count = form.fields.len();
    form.button = (count > 0).then(|| format!("{action:?} {}", show::count(count, "run")));
    form.refusal = items.is_empty().then(|| "choose some runs in the list first".into());
    form.fields.push(values.field("next", "", super::Input::Hidden));
    let heading = format!("You have chosen {}", show::count(items.len(), "run"));
    form.preview = Some(Preview { heading, items });
    render(Shown { frame, form, nonce: hex::encode(remora_store::random::<16>()) })
}

/// What the command would do to a run, or why it is left out.
fn effect(api: &Authorized, run: &UnlockedRun, action: Action) -> std::result::Result<Text, Text> {
    let (head, state) = (&run.detail.head, show::label(run.detail.head.state));
    let command = Command::new(Actor::token(&api.caller.name), head.generation, action.verb());
    match run.snapshot().decide(&command).map_err(|refusal| refusal.explain(head.id))? {
        Accepted::Change(plan) => match plan.newer_run {
            Some(newer) => Err(superseded_by(newer)),
            None if action == Action::Retry => Ok(retry_effect(run, &plan.reset)),
            None => Ok(format!("it is {state}").into()),
        },
        Accepted::NoChange | Accepted::Repeat => Err(format!("it is {state}").into()),
    }
}

/// With the warnings that the form for a single run gives.
fn retry_effect(run: &UnlockedRun, reset: &BTreeSet<String>) -> Text {
    let head = &run.detail.head;
    let mut parts = vec![Text::from(format!("to run again: {}", some_of(&Vec::from_iter(reset))))];
    parts.extend(RunOutcome::warning_of(&run.in_doubt(reset)).map(Text::from));
    if head.state.is_paused() {
        let paused = text::run(head.pausing_parent().unwrap_or(head.id));
        parts.push(text!("nothing starts until ", paused, " is resumed"));
    }
    text::join(parts, "; ")
}

async fn send(
    api: Runner,
    frame: Frame,
    Path(action): Path<Action>,
    Extension(credential): Extension<Credential>,
    Extension(fields): Extension<Fields>,
) -> Page {
    let request = IdempotentId::of(&credential, format!("{} {fields:?}", frame.uri).as_bytes());
    let values = Values(fields);
    let mut runs = Vec::from_iter(chosen(&api, &values).await?.into_values());
    // So that no queued run starts in the place of one that is stopped.
    if matches!(action, Action::Cancel | Action::Pause) {
        runs.reverse();
    }
    let (mut items, mut refused) = (Vec::new(), 0);
    for (run, seen) in &runs {
        let (generation, seen): (u32, Seen) = serde_json::from_str(seen)
            .map_err(|_| Error::invalid("this form cannot be read: go back, and reload it"))?;
        let sender = bulk::sender(&api, request, run.id);
        let sender = Sender { generation: Some(generation), seen: Some(seen), ..sender };
        match sender.send(run.id, action.verb()).await {
            Ok(_) => items.push(line(run, "done".into())),
            Err(error) if error.status.is_client_error() => {
                items.insert(refused, line(run, text!("refused, since ", error.failure.message)));
                refused += 1;
            }
            // A reload goes on from here, and gives no run the command twice.
            Err(error) => return Err(error),
        }
    }
    let mut form = action.form(&values);
    let heading =
        format!("Done for {} of {}", runs.len() - refused, show::count(runs.len(), "run"));
    form.refusal = (refused > 0).then(|| "some runs have changed, and were left alone".into());
    form.preview = Some(Preview { heading, items });
    render(Shown { frame, form, nonce: String::new() })
}

fn left_out(reason: Text) -> Text {
    text!("left out, since ", reason)
}

fn line(run: &RunSummary, what: Text) -> Text {
    text!(text::run(run.id), format!(" of {}, for {}: ", run.workflow, run.date), what)
}
