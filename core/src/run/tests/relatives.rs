//! What a run does for the sake of other runs.

use super::flow::returned;
use super::*;

fn failed() -> Story {
    let mut story = Story::admitted([("a", json!({}))]);
    story.run("a", exit(1));
    story
}

#[test]
fn a_run_is_not_brought_back_beside_a_run_that_does_its_work() {
    let ancestor = |state, is_current| Relatives {
        ancestors: vec![Ancestor { run: 7, state, task: "call".into(), child: 1, is_current }],
        ..Relatives::default()
    };
    let cases = || {
        [
            (Relatives { same_tick: Some(2), ..Relatives::default() }, RunState::Failed),
            (ancestor(Some(RunState::Restarting), true), RunState::Failed),
            (ancestor(Some(RunState::Running), false), RunState::Failed),
            (ancestor(Some(RunState::Failed), true), RunState::Queued),
        ]
    };
    for verb in [retry(RetryScope::Failed), Verb::restart()] {
        for (relatives, state) in cases() {
            let mut story = Story { relatives, ..failed() };
            let refusal = story.ask(verb.clone());
            assert_eq!(story.head.state, state);
            assert_eq!(refusal.is_some(), state == RunState::Failed);
        }
    }
}

#[test]
fn the_end_of_a_sub_workflow_that_is_live_again_is_void() {
    let call = json!({"control": {"workflow": {"name": "child", "params": {}}}});
    let mut story = Story::admitted([("call", call)]);
    story.tell("call", ControlEvent::ChildCreated(Ok(2)));
    story.relatives.revived_calls.insert("call".into());
    story.tell("call", returned(RunState::Failed));
    assert_eq!(story.state("call"), TaskState::Waiting);
}

#[test]
fn a_run_yields_only_while_it_is_idle_and_its_timeout_goes_on() {
    let wait = json!({"control": {"wait_for": {"workflow": "flow", "period": "same_date"}}});
    let tasks = [("wait", wait), ("beside", json!({})), ("next", json!({"needs": ["wait"]}))];
    let mut story = Story::of(json!({"timeout": {"secs": 100, "nanos": 0}}), tasks);
    let timeout_at = story.head.timeout_at;
    story.apply(Event::Yield { to: 2 });
    assert_eq!(story.head.state, RunState::Running);

    story.run("beside", exit(0));
    story.apply(Event::Yield { to: 2 });
    story.tell("wait", ControlEvent::UpstreamSucceeded);
    story.assign("next");
    assert_eq!((story.head.state, story.state("next")), (RunState::Queued, TaskState::Queued));

    story.now += Duration::from_secs(50);
    story.apply(Event::Admit);
    assert_eq!((story.head.timeout_at, story.head.tally.yields_to), (timeout_at, None));
    story.run("next", exit(0));
    assert_eq!(story.head.state, RunState::Succeeded);
}

fn sub_workflow() -> Story {
    let mut story = Story::admitted([("a", json!({}))]);
    let parent =
        Parent { run: 7, task: "call".into(), attempt: 1, depth: 1, is_paused: false, root: None };
    story.head.parent = Some(parent);
    story
}

impl Story {
    /// Tells the run twice, as two masters may. Returns its state.
    fn hear_of_pause(&mut self, is_paused: bool) -> RunState {
        self.apply(Event::PauseFromParent { is_paused });
        self.apply(Event::PauseFromParent { is_paused });
        self.head.state
    }
}

#[test]
fn a_sub_workflow_is_paused_and_resumed_with_its_parent() {
    let mut story = sub_workflow();
    assert_eq!(story.hear_of_pause(true), RunState::Paused);
    story.assign("a");
    assert_eq!((story.state("a"), story.head.pausing_parent()), (TaskState::Queued, Some(7)));
    assert_eq!(story.hear_of_pause(false), RunState::Running);
    assert_eq!(story.history, [Kind::Paused, Kind::Resumed]);

    // One that is queued or restarted under a paused parent starts nothing either.
    story.run("a", exit(1));
    story.ask(retry(RetryScope::Failed));
    assert_eq!(story.hear_of_pause(true), RunState::Queued);
    story.apply(Event::Admit);
    assert_eq!(story.head.state, RunState::Paused);
    story.restart(0);
    assert_eq!((story.head.state, story.head.generation), (RunState::Paused, 1));
    assert_eq!(story.hear_of_pause(false), RunState::Running);
}

#[test]
fn what_a_person_does_to_a_sub_workflow_comes_before_its_parents_pause() {
    let mut story = sub_workflow();
    story.ask(Verb::Pause);
    assert_eq!([story.hear_of_pause(true), story.hear_of_pause(false)], [RunState::Paused; 2]);

    let mut story = sub_workflow();
    story.hear_of_pause(true);
    story.ask(Verb::Resume(Resume::default()));
    assert_eq!(story.hear_of_pause(true), RunState::Running);
    story.ask(Verb::Pause);
    assert_eq!(story.hear_of_pause(false), RunState::Paused);

    // It has ended during the pause, and never hears of the resume.
    let mut story = sub_workflow();
    story.assign("a");
    story.hear_of_pause(true);
    story.end("a", exit(1));
    story.repair(retry(RetryScope::Failed));
    assert_eq!(story.head.state, RunState::Running);
}
