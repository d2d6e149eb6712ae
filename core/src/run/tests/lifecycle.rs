//! Needs, retries, losses, cancels and restarts.

use super::*;

fn chain(length: usize) -> Story {
    let needs = |link: usize| Vec::from_iter(link.checked_sub(1).map(|need| need.to_string()));
    Story::admitted((0..length).map(|link| (link, json!({"needs": needs(link)}))))
}

#[test]
fn a_task_waits_for_all_its_needs_and_a_repeated_report_counts_once() {
    let mut story = diamond();
    story.run("top", exit(0));
    story.run("left", exit(0));
    story.end("left", exit(0));
    assert_eq!(story.state("bottom"), TaskState::Pending);
    story.run("right", exit(0));
    story.run("bottom", exit(0));
    assert_eq!(story.head.state, RunState::Succeeded);
}

#[test]
fn a_failure_dooms_what_needs_it_and_spares_the_rest() {
    let mut story = diamond();
    story.run("top", exit(0));
    story.run("left", exit(1));
    assert_eq!(story.head.state, RunState::Running);
    story.run("right", exit(0));
    assert_eq!(
        story.states(["right", "bottom"]),
        [TaskState::Succeeded, TaskState::UpstreamFailed]
    );
    assert_eq!(story.head.state, RunState::Failed);
}

#[test]
fn a_retry_waits_out_its_delay() {
    let delay = Duration::from_secs(30);
    let mut story = Story::admitted([("a", json!({"retries": 1, "retry_delay": delay}))]);
    story.run("a", exit(1));
    story.apply(Event::Wake { task: "a".to_owned() });
    assert_eq!(story.state("a"), TaskState::Retrying);
    story.now += delay;
    story.apply(Event::Wake { task: "a".to_owned() });
    story.run("a", exit(1));
    assert_eq!((story.head.state, story.attempts.len()), (RunState::Failed, 2));
}

#[test]
fn a_loss_uses_no_retry_and_has_a_bound_of_its_own() {
    for (settings, attempts) in
        [(json!({"max_worker_losses": 2}), 3), (json!({"on_worker_loss": "fail"}), 1)]
    {
        let mut story = Story::admitted([("a", settings)]);
        for _ in 0..attempts {
            assert_eq!(story.state("a"), TaskState::Queued);
            story.run("a", Ending::Killed);
        }
        assert_eq!((story.head.state, story.tasks["a"].failures), (RunState::Failed, 0));
    }
}

#[test]
fn a_cancel_waits_for_live_attempts_and_starts_nothing_again() {
    let mut story = diamond();
    story.assign("top");
    story.cancel();
    assert_eq!(story.head.state, RunState::Cancelling);
    assert_eq!(story.attempts[0].stop, Some(Cause::Cancel));
    story.end("top", Ending::Vanished);
    story.assign("top");
    assert_eq!((story.head.state, story.attempts.len()), (RunState::Cancelled, 1));
}

#[test]
fn a_restart_resets_once_and_only_after_every_attempt_has_ended() {
    let mut story = diamond();
    story.run("top", exit(0));
    story.assign("left");
    story.assign("right");
    story.restart(0);
    story.end("left", exit(1));
    story.restart(0);
    assert_eq!((story.head.state, story.head.generation), (RunState::Restarting, 0));

    story.end("right", stopped());
    story.restart(0);
    assert_eq!((story.head.state, story.head.generation), (RunState::Running, 1));
    assert_eq!((story.state("top"), story.state("left")), (TaskState::Queued, TaskState::Pending));
    assert_eq!(story.history.iter().filter(|&&kind| kind == Kind::Reset).count(), 1);
}

#[test]
fn a_cancel_overrules_a_restart_that_is_under_way() {
    let mut story = diamond();
    story.assign("top");
    story.restart(0);
    story.cancel();
    story.end("top", stopped());
    assert_eq!((story.head.state, story.head.generation), (RunState::Cancelled, 0));
}

#[test]
fn an_event_loads_only_the_tasks_that_it_touches() {
    let mut story = chain(10_000);
    assert_eq!(story.tasks.len(), 1);
    assert_eq!(story.assign("0"), Cost { loaded: 1, written: 1, round_trips: 1 });
    assert_eq!(story.end("0", exit(0)), Cost { loaded: 2, written: 2, round_trips: 2 });

    let roots = (0..9_999).map(|root| root.to_string());
    let sink = ("sink".to_owned(), json!({"needs": roots.clone().collect::<Vec<_>>()}));
    let mut story = Story::admitted(roots.map(|root| (root, json!({}))).chain([sink]));
    while story.continue_postponed() {}
    story.assign("5000");
    assert_eq!(story.end("5000", exit(0)), Cost { loaded: 2, written: 2, round_trips: 2 });
}

#[test]
fn a_failure_spreads_down_a_long_chain_in_few_round_trips() {
    let mut story = chain(10_000);
    story.assign("0");
    let cost = story.end("0", exit(1));
    assert_eq!(cost, Cost { loaded: 1001, written: 1001, round_trips: 2 });
    let steps = std::iter::from_fn(|| story.continue_postponed().then_some(())).count();
    assert_eq!((steps, story.most_written), (9, 1001));
    assert_eq!(story.head.state, RunState::Failed);
}

#[test]
fn a_late_exit_of_0_spares_the_rerun_that_has_not_begun() {
    let mut story = diamond();
    story.assign("top");
    story.lose_host();
    assert_eq!(story.state("top"), TaskState::Queued);
    story.end("top", exit(0));
    assert_eq!(
        [story.state("top"), story.state("left")],
        [TaskState::Succeeded, TaskState::Queued]
    );

    let mut story = diamond();
    story.assign("top");
    story.lose_host();
    story.restart(0);
    story.end("top", exit(0));
    assert_eq!(story.state("top"), TaskState::Queued, "the restart asked for it again");
}

#[test]
fn a_restart_never_overlaps_a_task_that_must_fail_if_unreachable() {
    let mut story = Story::admitted([("load", json!({"if_unreachable": "fail"}))]);
    story.assign("load");
    story.restart(0);
    story.lose_host();
    assert_eq!((story.head.state, story.head.generation), (RunState::Cancelled, 0));
    assert_eq!(story.state("load"), TaskState::Failed);
}

#[test]
fn each_retry_waits_longer_up_to_a_limit() {
    let seconds = Duration::from_secs;
    let backoff = json!({"factor": 3.0, "limit": seconds(60)});
    let mut story = Story::admitted([(
        "a",
        json!({"retries": 9, "retry_delay": seconds(10), "retry_backoff": backoff}),
    )]);
    for delay in [10, 30, 60, 60] {
        story.run("a", exit(1));
        story.now += seconds(delay);
        assert_eq!(story.tasks["a"].wake_at, Some(story.now));
        story.apply(Event::Wake { task: "a".to_owned() });
    }
}

#[test]
fn a_task_that_runs_long_says_so_once_across_its_retries_and_goes_on() {
    let (half, alerts) =
        (Duration::from_secs(30), json!([{"connection": "ops", "events": ["running_long"]}]));
    let settings = json!({"retries": 2, "alert_after": 2 * half});
    let mut story = Story::of(json!({"alerts": alerts}), [("a", settings)]);
    // Time in the queue before the first start does not count.
    story.now += 10 * half;
    for (told, ending) in [(0, exit(1)), (1, exit(1)), (1, exit(0))] {
        story.assign("a");
        story.now += half;
        story.apply(Event::Wake { task: "a".to_owned() });
        assert_eq!((story.alerts.len(), story.state("a")), (told, TaskState::Running));
        story.end("a", ending);
    }
    assert_eq!(story.alerts[0].message.to_string(), "a: it has not ended after 1m");
    assert_eq!((story.head.state, story.tasks["a"].next_wake()), (RunState::Succeeded, None));
}

#[test]
fn a_run_that_times_out_is_stopped_and_fails_and_a_late_one_says_so_once() {
    let alerts = json!([{"connection": "ops", "events": ["late", "failed"]}]);
    let mut story = Story::of(
        json!({"timeout": Duration::from_secs(60), "alerts": alerts}),
        [("a", json!({}))],
    );
    story.head.late_at = Some(story.now + Duration::from_secs(30));
    story.assign("a");
    for state in [RunState::Running, RunState::Cancelling] {
        story.now += Duration::from_secs(30);
        story.apply(Event::Expire);
        assert_eq!(story.head.state, state);
    }
    story.end("a", stopped());

    assert_eq!(story.head.state, RunState::Failed);
    let told: Vec<_> = story.alerts.iter().map(|alert| alert.message.to_string()).collect();
    let late = "it was due at 1970-01-01T00:00:30Z, and 0 of 1 tasks have ended";
    assert_eq!(told, [late, "the run timed out after 1m"]);
}

#[test]
fn a_lost_attempt_is_put_back_only_in_its_turn_and_only_once() {
    let mut before = diamond();
    before.assign("top");
    let top = before.attempts[0].clone();
    before.end("top", wrote("rows", "7"));
    before.assign("left");
    let left = before.attempts[1].clone();
    let recover = |attempt: &Attempt| Event::Recover(Box::new(attempt.clone()));

    let mut story = diamond();
    story.apply(recover(&left));
    assert_eq!(story.attempts, []);
    story.apply(recover(&top));
    story.end("top", wrote("rows", "7"));
    story.apply(recover(&left));
    assert_eq!(story.tasks, before.tasks);
    let order = story.attempts[1].orders_for(&worker(1)).process;
    assert_eq!(order, Some(attempt::ProcessOrder::Attach), "it is not started again");

    story.end("left", Ending::Killed);
    story.apply(recover(&left));
    assert_eq!(story.state("left"), TaskState::Queued);
    assert_eq!(story.history.iter().filter(|kind| **kind == Kind::Recovered).count(), 2);
}

#[test]
fn after_a_restart_a_key_that_was_to_be_used_again_is_looked_for() {
    let mut story = Story::admitted([("load", json!({}))]);
    let features = attempt::Features { refuses_duplicates: true, ..Default::default() };
    let assign = |story: &mut Story, key| {
        let capabilities = Some(Capabilities::Submitter);
        let placement =
            Placement { key, holder: worker(1), capabilities, capabilities_of_try: None, features };
        story.apply(Event::Assign { task: "load".to_owned(), placement });
    };
    let first = Key([1; 16]);
    assign(&mut story, first);
    story.restart(0);
    story.end("load", stopped());
    let (epoch, answer) = (story.attempts[0].epoch, attempt::Answer::NoneFound);
    story.apply(Event::Attempt { key: first, event: attempt::Event::Answered { epoch, answer } });

    assign(&mut story, Key([2; 16]));
    story.now += Duration::from_secs(3600);
    story.apply(Event::Attempt { key: first, event: attempt::Event::Wake });

    let attempt = |number| story.attempts.iter().find(|it| it.number == number).unwrap();
    assert_eq!(attempt(1).inquiry, Some(attempt::Inquiry::Sweep));
    assert_ne!(attempt(2).submission_key(), first);
}
