//! What pressing a run's button does, to that run as it is now and to the runs around it.

use remora_core::run::{Action, Awaited, FanOut, RunHead, TaskRun, TaskState};
use remora_core::text;
use remora_core::text::Text;

use crate::pages::show;
use crate::v1::commands::UnlockedRun;

pub fn explanation(run: &UnlockedRun, action: Action, task: Option<&TaskRun>) -> Text {
    let head = &run.detail.head;
    let sentences = [
        task.and_then(|task| subject(action, task)),
        Some(effect(action, head.state.is_paused()).into()),
        task.filter(|_| action == Action::Mark).and_then(stopped_by_mark),
        on_sub_workflows(run, action),
        on_parent(head, action),
        held_by_pause(head, action),
    ];
    text::join(sentences.into_iter().flatten(), " ")
}

fn subject(action: Action, task: &TaskRun) -> Option<Text> {
    match (action, &task.awaits) {
        (Action::Mark, _) => Some(format!("It is {} now.", show::label(task.state)).into()),
        (Action::Approve | Action::Reject, Some(Awaited::Approval(Some(question)))) => {
            Some(format!("“{question}”").into())
        }
        _ => None,
    }
}

fn effect(action: Action, is_paused: bool) -> &'static str {
    match action {
        Action::Cancel => {
            "Every running attempt is stopped, and its application cancelled. Nothing more starts."
        }
        Action::Restart => {
            "What runs is stopped. Then every task runs again from the top, also those that have \
             succeeded."
        }
        Action::Pause => "Nothing more starts until it is resumed. Running tasks go on.",
        Action::Suspend => "It is paused, and each task that can take a savepoint stops with one.",
        Action::Savepoint => "Each running task that can take a savepoint does, and goes on.",
        Action::Resume => "It goes on, and a suspended task starts from its newest savepoint.",
        Action::Retry => "These tasks run again. What has succeeded stays, with its outputs.",
        Action::Mark => {
            "The task ends as you say, and the tasks after it go on from that. A running attempt \
             is stopped first."
        }
        Action::Approve if is_paused => "The task succeeds.",
        Action::Approve => "The task succeeds, and the run goes on.",
        Action::Reject => "The task fails, and is not retried.",
    }
}

fn stopped_by_mark(task: &TaskRun) -> Option<Text> {
    match (task.state, task.fan_out, task.child) {
        (TaskState::Waiting, Some(FanOut { count, ended, .. }), _) => Some(
            format!("Its items that have not ended are cancelled: {} of {count}.", count - ended)
                .into(),
        ),
        (TaskState::Waiting, _, Some(child)) => {
            Some(text!("Its sub-workflow, ", text::run(child), ", is cancelled."))
        }
        _ => None,
    }
}

fn on_sub_workflows(run: &UnlockedRun, action: Action) -> Option<Text> {
    let words = match action {
        Action::Cancel | Action::Restart => "Its live sub-workflows are cancelled: ",
        Action::Pause => "Its live sub-workflows are paused too: ",
        Action::Suspend => "Its live sub-workflows are only paused, and take no savepoint: ",
        Action::Resume => "Its sub-workflows go on too, unless somebody has paused them: ",
        _ => return None,
    };
    let waiting = run.tasks.values().filter(|task| task.state == TaskState::Waiting);
    let children = Vec::from_iter(waiting.filter_map(|task| task.child));
    (!children.is_empty()).then(|| text!(words, text::runs(&children), "."))
}

fn on_parent(head: &RunHead, action: Action) -> Option<Text> {
    let parent = head.parent.as_ref()?;
    let run = text::run(parent.run);
    match action {
        Action::Cancel => Some(text!(
            format!("If task {} of ", parent.task),
            run,
            " waits for this run, it fails."
        )),
        Action::Resume if parent.is_paused => Some(text!("Its parent, ", run, ", stays paused.")),
        _ => None,
    }
}

fn held_by_pause(head: &RunHead, action: Action) -> Option<Text> {
    let leads_to_work =
        matches!(action, Action::Approve | Action::Reject | Action::Retry | Action::Mark);
    let paused = text::run(head.pausing_parent().unwrap_or(head.id));
    (leads_to_work && head.state.is_paused())
        .then(|| text!("Nothing more starts until ", paused, " is resumed."))
}
