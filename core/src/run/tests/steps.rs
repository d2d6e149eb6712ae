//! Whatever goes through all of a large run's tasks does so in commits of a bounded size.

use TaskState::{Cancelled, Pending, Queued, Running, Succeeded, UpstreamFailed};

use super::*;

const STEP: usize = 10;
const MANY: usize = 95;

/// `first`, which is running, and the many tasks that need it.
fn fan(workflow: Value, more: Option<(&str, Value)>) -> Story {
    let many = (0..MANY).map(|n| (format!("t{n}"), json!({"needs": ["first"]})));
    let more = more.map(|(name, settings)| (name.to_owned(), settings));
    let mut story =
        Story::of(workflow, [("first".to_owned(), json!({}))].into_iter().chain(many).chain(more));
    story.step_size = STEP;
    story.assign("first");
    story
}

/// As [`fan`], once the many are queued and the last of them runs.
fn released(workflow: Value, more: Option<(&str, Value)>) -> Story {
    let mut story = fan(workflow, more);
    story.end("first", exit(0));
    story.finish_steps();
    story.assign("t94");
    story
}

impl Story {
    fn count(&self, state: TaskState) -> usize {
        self.tasks.values().filter(|task| task.state == state).count()
    }

    /// Also checks that no commit since the story began has written much more than a step. Returns
    /// how many commits it took.
    fn finish_steps(&mut self) -> usize {
        let commits = std::iter::from_fn(|| self.continue_postponed().then_some(())).count();
        assert!(self.most_written <= self.step_size + 2, "{} rows at once", self.most_written);
        commits
    }
}

#[test]
fn an_admission_queues_a_step_of_tasks_in_each_commit() {
    let mut story = Story::admitted((0..2500).map(|n| (n, json!({}))));
    assert_eq!((story.head.state, story.most_written), (RunState::Running, 0));
    assert_eq!((story.finish_steps(), story.count(Queued)), (3, 2500));
}

#[test]
fn an_end_reaches_a_step_of_its_dependents_in_each_commit() {
    for (code, state) in [(0, Queued), (1, UpstreamFailed)] {
        let mut story = fan(json!({}), None);
        story.end("first", exit(code));
        assert_eq!((story.finish_steps(), story.count(state)), (10, MANY));
        assert_eq!(story.head.state.has_ended(), code == 1);
    }
}

#[test]
fn the_first_commit_of_a_cancel_stops_what_runs_and_lets_nothing_start() {
    let mut story = released(json!({}), Some(("nap", json!({"control": {"sleep": "1s"}}))));
    let cost = story.apply(story.command(Verb::Cancel).into());
    assert_eq!(cost, Cost { loaded: 1, written: 1, round_trips: 1 });
    assert_eq!(story.attempts.last().unwrap().stop, Some(Cause::Cancel));

    assert_eq!(story.assign("t50").written, 0);
    story.now += Duration::from_secs(2);
    story.apply(Event::Wake { task: "nap".into() });
    story.end("t94", stopped());
    assert_eq!(story.states(["t50", "t94", "nap"]), [Queued, Cancelled, Cancelled]);
    story.finish_steps();
    assert_eq!((story.head.state, story.count(Cancelled)), (RunState::Cancelled, MANY + 1));
}

#[test]
fn a_cancel_in_the_middle_of_a_release_ends_it() {
    let mut story = fan(json!({}), None);
    story.end("first", exit(0));
    story.continue_postponed();
    story.cancel();
    story.finish_steps();
    assert_eq!((story.head.state, story.count(Cancelled)), (RunState::Cancelled, MANY));
}

#[test]
fn a_failure_stops_the_rest_in_steps_and_its_handler_waits_for_all() {
    let cleanup = json!({"needs": ["t0", "t94"], "flow": {"when": "all_done"}});
    let mut story = released(json!({"on_failure": "cancel"}), Some(("cleanup", cleanup)));
    story.run("t0", exit(1));
    assert_eq!(story.assign("t50").written, 0);
    assert!(matches!(story.ask(retry(RetryScope::Failed)), Some(Refusal::Stopping { .. })));
    story.finish_steps();
    assert_eq!(story.states(["t50", "t94", "cleanup"]), [Cancelled, Running, Pending]);
    story.end("t94", stopped());
    story.run("cleanup", exit(0));
    assert_eq!((story.state("cleanup"), story.head.state), (Succeeded, RunState::Failed));
}

#[test]
fn a_pause_and_a_resume_rewrite_the_queue_in_steps() {
    let mut story = released(json!({}), None);
    for verb in [Verb::Pause, Verb::Resume(Resume::default())] {
        story.ask(verb);
        assert_eq!(story.finish_steps(), 10);
    }
}

#[test]
fn a_retry_and_a_restart_after_a_cancel_write_their_resets_in_steps() {
    for (verb, queued) in [(retry(RetryScope::Failed), MANY), (Verb::restart(), 1)] {
        let mut story = released(json!({}), None);
        story.cancel();
        story.end("t94", stopped());
        story.finish_steps();
        assert_eq!(story.ask(verb), None);
        assert!(story.head.has_steps_left());
        assert_eq!((story.count(Cancelled), story.rows["t50"].state), (0, Cancelled));
        story.apply(Event::Admit);
        story.finish_steps();
        assert_eq!((story.count(Queued), &story.rows), (queued, &story.tasks));
    }
}
