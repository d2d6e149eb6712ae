//! Stories of sensors.

use super::*;
use crate::attempt::{ERROR_OUTPUT, Outcome, POLL_EVERY_OUTPUT, POLL_LIMIT_OUTPUT, ProcessOrder};
use crate::dispatch::rank;

const MINUTE: Duration = Duration::from_secs(60);

fn sensor(mut settings: Value) -> Story {
    settings["poll_every"] = json!(MINUTE);
    Story::admitted([("wait", settings)])
}

fn failed_with(outputs: &[(&str, &str)]) -> Ending {
    let outputs = Ok(outputs.iter().map(|&(name, it)| (name.to_owned(), it.to_owned())).collect());
    let Ending::Exited(plain) = exit(1) else { unreachable!() };
    Ending::Exited(Exit { outputs, ..plain })
}

impl Story {
    fn tell_try(&mut self, event: attempt::Event) {
        self.apply(Event::Attempt { key: self.attempts.last().unwrap().key, event });
    }

    fn not_yet(&mut self, line: &str) {
        self.assign("wait");
        self.tell_try(attempt::Event::LastOutput(format!("looking\n{line}\n")));
        self.end("wait", exit(1));
    }

    /// Moves the clock to the task's `wake_at`, and returns how many minutes the run has had by then.
    fn sleep(&mut self) -> i64 {
        self.now = self.tasks["wait"].wake_at.unwrap();
        self.apply(Event::Wake { task: "wait".to_owned() });
        (self.now - Timestamp::UNIX_EPOCH).num_minutes()
    }

    fn outcomes(&self) -> Vec<(u32, Outcome)> {
        self.attempts.iter().map(|it| (it.number, it.outcome.clone().unwrap())).collect()
    }
}

#[test]
fn any_number_of_tries_is_one_attempt_with_no_history() {
    let mut story = sensor(json!({}));
    let first_rank = rank(&story.workflow, &story.tasks["wait"], &story.head);
    for minute in 1..=500 {
        story.not_yet("no file");
        assert_eq!(story.state("wait"), TaskState::Waiting);
        assert_eq!(story.outcomes(), [(1, Outcome::NotYet)]);
        story.apply(Event::Wake { task: "wait".to_owned() });
        story.assign("wait");
        assert_eq!(story.state("wait"), TaskState::Waiting, "it is too early");
        assert_eq!(story.sleep(), minute);
    }
    assert!(rank(&story.workflow, &story.tasks["wait"], &story.head) > first_rank);
    story.run("wait", wrote("file", "a.csv"));

    assert_eq!((story.head.state, story.history.len()), (RunState::Succeeded, 0));
    assert_eq!(story.outcomes(), [(1, Outcome::Succeeded)]);
    assert_eq!(story.attempts[0].try_number(), 501);
    assert_eq!(story.tasks["wait"].outputs["file"], "a.csv");
}

#[test]
fn any_other_failure_uses_a_retry() {
    for failure in [exit(2), failed_with(&[(ERROR_OUTPUT, "no such table")])] {
        let mut story = sensor(json!({"retries": 1}));
        for _ in 0..2 {
            story.not_yet("no file");
            story.sleep();
            story.run("wait", failure.clone());
        }
        assert_eq!(story.history, [Kind::Retrying, Kind::Failed]);
        assert!(matches!(story.outcomes()[..], [(1, Outcome::Failed(_)), (2, Outcome::Failed(_))]));
    }
}

#[test]
fn the_timeout_covers_all_attempts_and_no_retry_follows_it() {
    let mut story = sensor(json!({"retries": 5, "timeout": MINUTE * 5 / 2}));
    story.not_yet("first");
    story.sleep();
    story.run("wait", exit(2));
    story.not_yet("second");
    story.sleep();
    story.not_yet("third");
    assert_eq!(story.sleep(), 2);

    let reason = "timed out after 2m 30s: third";
    assert_eq!(story.head.reason, Some(format!("wait: {reason}")));
    assert_eq!(story.outcomes()[1], (2, Outcome::Failed(reason.to_owned())));

    story.repair(retry(RetryScope::Failed));
    story.not_yet("again");
    assert_eq!((story.sleep(), story.state("wait")), (3, TaskState::Queued));
    assert_eq!(story.attempts.last().unwrap().number, 3);
}

#[test]
fn the_timeout_also_passes_in_the_queue_in_a_retry_delay_and_in_a_try() {
    let waiting = || {
        let mut story =
            sensor(json!({"retries": 1, "retry_delay": MINUTE * 60, "timeout": MINUTE * 5}));
        story.not_yet("no file");
        story.sleep();
        story
    };
    let (mut queued, mut retrying, mut trying) = (waiting(), waiting(), waiting());
    retrying.run("wait", exit(2));
    assert_eq!([queued.sleep(), retrying.sleep()], [5, 5]);
    trying.assign("wait");
    trying.now += MINUTE * 4;
    trying.tell_try(attempt::Event::Wake);
    trying.end("wait", stopped());

    let reasons = [queued, retrying, trying].map(|story| story.head.reason.unwrap());
    let with_line = "wait: timed out after 5m: no file";
    assert_eq!(reasons, [with_line, "wait: timed out after 5m", with_line]);
}

#[test]
fn a_cancel_ends_the_attempt_between_tries_and_during_one() {
    let (mut between, mut during) = (sensor(json!({})), sensor(json!({})));
    between.not_yet("no file");
    between.cancel();
    during.assign("wait");
    during.cancel();
    during.end("wait", exit(1));
    for story in [between, during] {
        assert_eq!(story.head.state, RunState::Cancelled);
        assert_eq!(story.outcomes(), [(1, Outcome::Cancelled)]);
    }
}

#[test]
fn a_late_report_of_a_replaced_try_changes_nothing() {
    let mut story = sensor(json!({}));
    story.not_yet("no file");
    let key = story.attempts[0].key;
    story.sleep();
    story.assign("wait");
    let before = (story.tasks.clone(), story.attempts.clone());
    story.apply(Event::Attempt { key, event: ended(exit(1)) });
    assert_eq!((story.tasks, story.attempts), before);
}

#[test]
fn a_plugin_that_polls_sets_the_pause_and_a_limit_for_each_attempt() {
    let mut story = Story::admitted([("wait", json!({"retries": 1}))]);
    let asks =
        [(ERROR_OUTPUT, "still running"), (POLL_EVERY_OUTPUT, "2m"), (POLL_LIMIT_OUTPUT, "3m")];
    let minutes = [(); 4].map(|()| {
        story.run("wait", failed_with(&asks));
        story.sleep()
    });
    assert_eq!(minutes, [2, 3, 5, 6]);
    let failed = Outcome::Failed("it was not ready in 3m: still running".to_owned());
    assert_eq!(story.outcomes(), [(1, failed.clone()), (2, failed)]);
    assert_eq!(story.head.state, RunState::Failed);
}

#[test]
fn a_receipt_puts_back_a_later_try_and_no_earlier_one() {
    let (mut lost, mut restored) = (sensor(json!({})), sensor(json!({})));
    let tickets = [(); 4].map(|()| {
        lost.assign("wait");
        let ticket = lost.attempts[0].clone();
        lost.end("wait", exit(1));
        lost.sleep();
        ticket
    });
    restored.not_yet("no file");
    restored.sleep();
    restored.not_yet("no file");

    restored.apply(Event::Recover(Box::new(tickets[0].clone())));
    assert_eq!(restored.state("wait"), TaskState::Waiting);
    restored.apply(Event::Recover(Box::new(tickets[3].clone())));
    restored.end("wait", exit(0));
    assert_eq!(restored.outcomes(), [(1, Outcome::Succeeded)]);
}

#[test]
fn only_a_try_starts_without_declaring_whether_it_is_unrepeatable() {
    let placement = Placement {
        key: Key([1; 16]),
        holder: worker(1),
        capabilities: None,
        capabilities_of_try: Some(Capabilities::None),
        features: Default::default(),
    };
    let plain = Story::admitted([("wait", json!({}))]);
    for (mut story, order) in
        [(sensor(json!({})), ProcessOrder::Run), (plain, ProcessOrder::Declare)]
    {
        story.apply(Event::Assign { task: "wait".to_owned(), placement: placement.clone() });
        assert_eq!(story.attempts[0].orders_for(&worker(1)).process, Some(order));
    }
}
