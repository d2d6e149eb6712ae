//! Stories of one attempt. The simulation tries the orders of events that nobody thought of.

mod artifacts;
mod outputs;

use serde_json::{Value, json};

use super::Capabilities::{Driver, Follower, Submitter};
use super::*;
use crate::workflow::{Outputs, OutputsRead};

const FENCE_TIMEOUT: Duration = Duration::from_secs(60);
const HOUR: u64 = 60 * 60;

pub(crate) fn task(settings: &Value) -> workflow::Task {
    let seconds = Duration::from_secs;
    let mut task = json!({
        "uses": "shell", "inputs": {}, "retries": 0, "retry_delay": seconds(0),
        "kill_grace": seconds(10), "on_worker_loss": "restart", "if_unreachable": "restart",
        "max_worker_losses": 3,
    });
    task.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    serde_json::from_value(task).unwrap()
}

pub(crate) fn worker(number: u8) -> Holder {
    let id = [number; 16];
    Holder { worker: WorkerId(id), name: format!("w{number}"), incarnation: Incarnation(id) }
}

pub(crate) fn ended(ending: Ending) -> Event {
    Event::ProcessEnded { ending, log_size: 0 }
}

pub(crate) fn exit(code: i32) -> Ending {
    let status = ExitStatus::Code(code);
    Ending::Exited(Exit { status, stopped: false, outputs: Ok(Outputs::new()), signalled: None })
}

pub(crate) fn stopped() -> Ending {
    let status = ExitStatus::Code(0);
    Ending::Exited(Exit { status, stopped: true, outputs: Ok(Outputs::new()), signalled: None })
}

/// An attempt on worker 1.
struct Story {
    task: workflow::Task,
    attempt: Attempt,
    now: Timestamp,
    history: Vec<Kind>,
    is_superseded: bool,
    is_abandoned: bool,
    outputs_read: OutputsRead,
}

impl Story {
    fn new(capabilities: Capabilities, settings: Value) -> Self {
        let (task, now) = (task(&settings), Timestamp::UNIX_EPOCH);
        let placement = Placement {
            capabilities_of_try: None,
            key: Key([0; 16]),
            holder: worker(1),
            capabilities: Some(capabilities),
            features: Features::default(),
        };
        let mut cx = Context::new(&task, FENCE_TIMEOUT, now);
        let attempt = Attempt::new("load".to_owned(), 1, placement, &mut cx);
        let (history, outputs_read) = Default::default();
        Self {
            task,
            attempt,
            now,
            history,
            is_superseded: false,
            is_abandoned: false,
            outputs_read,
        }
    }

    fn submitted(capabilities: Capabilities) -> Self {
        let mut story = Self::new(capabilities, json!({}));
        story.answer(Answer::Found("app".to_owned()));
        story
    }

    fn apply(&mut self, event: Event) -> Option<Visit> {
        let outputs_read = || self.outputs_read.clone();
        let mut cx = Context::new(&self.task, FENCE_TIMEOUT, self.now);
        cx.outputs_read = &outputs_read;
        (cx.is_superseded, cx.is_abandoned) = (self.is_superseded, self.is_abandoned);
        self.attempt.apply(event, &mut cx);
        self.history.extend(cx.history.iter().map(|(kind, _)| *kind));
        cx.visit
    }

    fn answer(&mut self, answer: Answer) {
        self.apply(Event::Answered { epoch: self.attempt.epoch, answer });
    }

    fn end_app(&mut self, ending: AppEnding) {
        self.answer(Answer::Ended { ending, diagnostics: String::new(), url: None, outputs: None });
    }

    fn lose_worker(&mut self) -> Option<Visit> {
        let incarnation = worker(1).incarnation;
        self.apply(Event::HolderGone { incarnation, departure: Departure::LeaseExpired })
    }

    /// Time passes with a master there, and every visit gives this news.
    fn pass(&mut self, seconds: u64, news: &Event) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            let is_due = self.attempt.wake_at().is_some_and(|at| at <= self.now);
            if is_due && self.apply(Event::Wake).is_some() {
                self.apply(news.clone());
            }
        }
    }

    fn return_from_outage(&mut self, seconds: u64) -> Option<Visit> {
        self.now += Duration::from_secs(seconds);
        self.apply(Event::Wake)
    }

    /// The outcome, once any sweep has found nothing.
    fn outcome(&mut self) -> &'static str {
        self.answer(Answer::Swept(Vec::new()));
        match self.attempt.outcome {
            None => "none yet",
            Some(Outcome::Succeeded) => "succeeded",
            Some(Outcome::Failed(_)) => "failed",
            Some(Outcome::Unknown(_)) => "unknown",
            Some(Outcome::Cancelled) => "cancelled",
            Some(Outcome::Lost) => "lost",
            Some(Outcome::Suspended) => "suspended",
            Some(Outcome::NotYet) => "not yet",
        }
    }
}

fn outputs(pairs: &[(&str, &str)]) -> Outputs {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn exit_with(status: ExitStatus, pairs: &[(&str, &str)]) -> Event {
    let outputs = Ok(outputs(pairs));
    ended(Ending::Exited(Exit { status, stopped: false, outputs, signalled: None }))
}

fn unreachable() -> Event {
    Event::HostUnreachable("no route to host".to_owned())
}

#[test]
fn a_plain_process_is_judged_by_its_own_exit() {
    for (stop, ending, outcome) in [
        (None, exit(0), "succeeded"),
        (None, exit(1), "failed"),
        (None, Ending::Rejected("no such file".to_owned()), "failed"),
        (None, Ending::Vanished, "lost"),
        (None, Ending::NeverStarted, "lost"),
        (Some(Cause::Cancel), stopped(), "cancelled"),
        (Some(Cause::Timeout), stopped(), "failed"),
        (Some(Cause::Cancel), exit(0), "succeeded"),
        (Some(Cause::Timeout), exit(0), "succeeded"),
    ] {
        let mut story = Story::new(Capabilities::None, json!({}));
        story.apply(stop.map_or(Event::Wake, Event::Stop));
        story.apply(ended(ending.clone()));
        assert_eq!(story.outcome(), outcome, "{stop:?}, {ending:?}");
    }
}

#[test]
fn an_application_and_its_process_are_judged_together() {
    use AppEnding::{Cancelled, Failed, Forgotten, Succeeded};

    for (capabilities, process, app, outcome) in [
        (Submitter, exit(1), Succeeded, "succeeded"),
        (Submitter, exit(0), Failed, "failed"),
        (Submitter, exit(0), Cancelled, "failed"),
        (Submitter, exit(0), Forgotten, "unknown"),
        (Follower, exit(1), Succeeded, "unknown"),
        (Follower, exit(0), Failed, "failed"),
        (Driver, exit(0), Succeeded, "succeeded"),
        // YARN says this of a driver that fails, of one that gets SIGKILL, and of one that lives on.
        (Driver, exit(1), Succeeded, "failed"),
        (Driver, Ending::Killed, Failed, "lost"),
        (Driver, exit(0), Cancelled, "failed"),
        (Driver, Ending::Vanished, Succeeded, "lost"),
        (Driver, Ending::Vanished, Forgotten, "unknown"),
    ] {
        for process_is_first in [true, false] {
            let mut story = Story::submitted(capabilities);
            story.apply(if process_is_first { ended(process.clone()) } else { Event::Wake });
            story.end_app(app);
            story.apply(ended(process.clone()));
            assert_eq!(story.outcome(), outcome, "{capabilities:?}, {process:?}, {app:?}");
        }
    }
}

#[test]
fn a_followers_application_that_succeeded_is_never_retried() {
    let status = ExitStatus::Signal(9);
    let oom = Ending::Exited(Exit {
        status,
        stopped: false,
        outputs: Ok(Outputs::new()),
        signalled: None,
    });
    for death in [oom, Ending::Vanished] {
        let mut story = Story::submitted(Follower);
        story.apply(ended(death.clone()));
        story.end_app(AppEnding::Succeeded);
        assert_eq!(story.outcome(), "succeeded", "it died while it only followed");

        let mut story = Story::submitted(Follower);
        story.end_app(AppEnding::Succeeded);
        story.apply(ended(death));
        assert_eq!(story.outcome(), "unknown", "it may have had more to do");
    }
}

#[test]
fn a_follower_that_is_stopped_after_its_application_is_no_success() {
    for (cause, outcome) in [(Cause::Timeout, "unknown"), (Cause::Cancel, "cancelled")] {
        let mut story = Story::submitted(Follower);
        story.end_app(AppEnding::Succeeded);
        story.apply(Event::Stop(cause));
        story.apply(ended(stopped()));
        assert_eq!(story.attempt.inquiry, Some(Inquiry::Sweep), "it may have started another");
        assert_eq!(story.outcome(), outcome);
    }
}

#[test]
fn a_detached_process_has_the_fence_timeout_to_submit_and_is_then_left_alone() {
    let detached = || {
        let mut story = Story::new(Driver, json!({}));
        let incarnation = worker(1).incarnation;
        story.apply(Event::HolderGone { incarnation, departure: Departure::Detached });
        story.pass(59, &Event::ProcessRunning);
        assert_eq!(story.attempt.inquiry, Some(Inquiry::Find));
        story
    };
    let mut story = detached();
    story.pass(1, &Event::ProcessRunning);
    assert_eq!(story.attempt.inquiry, Some(Inquiry::FindOnce));

    let mut story = detached();
    story.answer(Answer::Found("app".to_owned()));
    story.pass(HOUR, &Event::ProcessRunning);
    assert!(matches!(story.attempt.process, Process::Orphaned { .. }));
}

#[test]
fn a_host_that_is_declared_dead_is_still_fenced_if_it_answers() {
    let mut story = Story::new(Capabilities::None, json!({"on_worker_loss": "reattach"}));
    story.lose_worker();
    story.apply(Event::ProcessRunning);
    assert_eq!(story.apply(Event::HostDeclaredDead), Some(Visit::Fence));
    assert_eq!(story.outcome(), "none yet");
    story.apply(ended(Ending::Killed));
    assert_eq!(story.outcome(), "lost");
    assert!(!story.history.contains(&Kind::UnconfirmedKill));
}

#[test]
fn a_submit_that_reached_no_engine_fails_without_a_search() {
    let mut story = Story::new(Submitter, json!({"connection": "db"}));
    let outputs = Ok(Outputs::from([(NOT_SUBMITTED_OUTPUT.to_owned(), "true".to_owned())]));
    story.apply(ended(Ending::Exited(Exit {
        status: ExitStatus::Code(1),
        stopped: false,
        outputs,
        signalled: None,
    })));
    assert!(!story.attempt.is_open());
    assert_eq!(story.outcome(), "failed");
}

#[test]
fn a_driver_that_got_sigterm_is_cancelled_though_its_application_reads_succeeded() {
    let mut story = Story::submitted(Driver);
    story.apply(Event::Stop(Cause::Cancel));
    story.end_app(AppEnding::Succeeded);
    assert_eq!(story.outcome(), "none yet");
    story.apply(ended(stopped()));
    assert_eq!(story.outcome(), "cancelled");
}

#[test]
fn an_application_is_adopted_and_its_process_left_alone() {
    let mut story = Story::submitted(Follower);
    assert_eq!(story.lose_worker(), Some(Visit::Probe));
    story.apply(Event::WatcherAssigned(worker(2)));
    story.pass(HOUR, &Event::ProcessRunning);

    assert_eq!(story.history, [Kind::Submitted, Kind::WorkerLost, Kind::Adopted]);
    assert!(matches!(story.attempt.process, Process::Orphaned { .. }));
    let inquiry = story.attempt.orders_for(&worker(2)).inquiry;
    assert_eq!(inquiry, Some((Inquiry::Watch("app".to_owned()), story.attempt.epoch)));
}

#[test]
fn the_submit_gap_closes_with_a_find_a_fence_and_another_find() {
    let mut story = Story::new(Submitter, json!({}));
    story.lose_worker();
    assert_eq!(story.attempt.inquiry, Some(Inquiry::FindOnce));
    let early = Event::Answered { epoch: story.attempt.epoch, answer: Answer::NoneFound };
    assert_eq!(story.apply(early.clone()), Some(Visit::Fence));

    story.apply(ended(Ending::Killed));
    story.apply(early);
    assert_eq!(story.attempt.inquiry, Some(Inquiry::FindLast), "a repeated answer is stale");
    story.answer(Answer::NoneFound);
    assert_eq!(story.outcome(), "lost");
}

#[test]
fn a_submitter_that_exits_0_without_an_application_has_no_known_outcome() {
    let mut story = Story::new(Submitter, json!({}));
    story.apply(ended(exit(0)));
    story.answer(Answer::Trouble("connection refused".to_owned()));
    assert_eq!(story.outcome(), "none yet");
    story.answer(Answer::NoneFound);
    assert_eq!(story.outcome(), "unknown");
}

#[test]
fn if_unreachable_decides_after_the_fence_timeout() {
    for (policy, outcome) in [("restart", "lost"), ("fail", "lost"), ("wait", "none yet")] {
        let mut story = Story::new(Capabilities::None, json!({"if_unreachable": policy}));
        assert_eq!(story.lose_worker(), Some(Visit::Fence));
        story.apply(unreachable());
        story.pass(59, &unreachable());
        assert_eq!(story.outcome(), "none yet");
        story.pass(1, &unreachable());
        assert_eq!(story.outcome(), outcome);
        assert!(story.attempt.is_open(), "fencing goes on");

        story.apply(Event::HostDeclaredDead);
        assert_eq!(story.outcome(), "lost");
        assert!(story.history.contains(&Kind::UnconfirmedKill) && !story.attempt.is_open());
    }
}

#[test]
fn time_without_a_master_does_not_use_up_the_wait_for_a_reattach() {
    for waited in [5, 59] {
        let mut story = Story::new(Capabilities::None, json!({"on_worker_loss": "reattach"}));
        story.lose_worker();
        story.pass(waited, &Event::ProcessRunning);
        assert_ne!(story.return_from_outage(HOUR), Some(Visit::Fence));
        story.pass(9, &Event::ProcessRunning);

        story.apply(Event::HostBack(worker(1).incarnation));
        assert_eq!(story.attempt.orders_for(&worker(1)).process, Some(ProcessOrder::Attach));
    }
}

#[test]
fn the_wait_for_a_reattach_still_ends_after_an_outage() {
    let mut story = Story::new(Capabilities::None, json!({"on_worker_loss": "reattach"}));
    story.lose_worker();
    story.pass(20, &Event::ProcessRunning);
    story.return_from_outage(HOUR);
    story.pass(35, &Event::ProcessRunning);
    assert!(matches!(story.attempt.process, Process::Orphaned { .. }));
    story.pass(5, &Event::ProcessRunning);
    assert!(matches!(story.attempt.process, Process::Fencing { .. }));
}

#[test]
fn time_without_a_master_does_not_use_up_the_fence_timeout() {
    let mut story = Story::new(Capabilities::None, json!({}));
    story.lose_worker();
    story.apply(unreachable());
    story.return_from_outage(HOUR);
    story.apply(unreachable());
    story.pass(55, &unreachable());
    assert_eq!(story.outcome(), "none yet");
    story.pass(5, &unreachable());
    assert_eq!(story.outcome(), "lost");
}

#[test]
fn an_exit_proves_nothing_once_a_sweep_has_run_under_the_process() {
    for (sweeper, code, outcome) in [(2, 0, "unknown"), (2, 1, "lost"), (1, 0, "succeeded")] {
        let mut story = Story::new(Capabilities::None, json!({"connection": "yarn"}));
        story.lose_worker();
        story.pass(90, &unreachable());
        story.apply(Event::WatcherAssigned(worker(sweeper)));
        story.apply(ended(exit(code)));
        assert_eq!(story.outcome(), outcome, "swept by w{sweeper}, code {code}");
    }
}

#[test]
fn the_fence_command_is_asked_for_only_after_the_fence_timeout_and_its_word_ends_the_wait() {
    let mut story = Story::new(Capabilities::None, json!({"if_unreachable": "wait"}));
    story.lose_worker();
    story.apply(unreachable());
    let mut visits = Vec::new();
    for second in 1..=65 {
        story.now += Duration::from_secs(1);
        if let Some(visit) = story.apply(Event::Wake) {
            visits.push((second, visit));
            story.apply(unreachable());
        }
    }
    let of_host = visits.iter().filter(|(_, visit)| *visit == Visit::FenceHost);
    assert_eq!(Vec::from_iter(of_host.map(|(second, _)| *second)), [60, 61, 62, 63, 64, 65]);
    assert!(story.attempt.awaits_host(&story.task));

    story.apply(Event::HostOff);
    assert_eq!(story.outcome(), "lost");
    assert_eq!(story.history, [Kind::WorkerLost, Kind::HostUnreachable, Kind::Fenced]);
}

#[test]
fn no_host_is_switched_off_for_a_process_that_only_followed_its_application() {
    let mut story = Story::submitted(Follower);
    story.lose_worker();
    story.pass(90, &unreachable());
    story.end_app(AppEnding::Succeeded);
    assert_eq!(story.outcome(), "succeeded");
    assert!(!story.attempt.process_may_be_working());
    assert_eq!(story.return_from_outage(11), Some(Visit::Fence));
}

#[test]
fn an_unconfirmed_kill_keeps_its_pool_slot_until_it_is_confirmed() {
    let mut story = Story::new(Capabilities::None, json!({}));
    story.lose_worker();
    story.pass(90, &unreachable());
    assert_eq!(story.outcome(), "lost");
    assert!(story.attempt.process_may_be_working());
    story.apply(ended(Ending::Killed));
    assert!(!story.attempt.process_may_be_working());
}

#[test]
fn an_absent_application_is_submitted_again_only_if_its_submitter_was_seen_to_be_cut_short() {
    for (news, outcome) in [
        (ended(Ending::Killed), "lost"),
        (ended(Ending::NeverStarted), "lost"),
        (ended(Ending::Vanished), "unknown"),
        (Event::HostOff, "unknown"),
        (Event::HostDeclaredDead, "unknown"),
        (unreachable(), "unknown"),
    ] {
        let mut story = Story::new(Submitter, json!({}));
        story.lose_worker();
        story.answer(Answer::NoneFound);
        story.pass(90, &unreachable());
        story.apply(news.clone());
        story.answer(Answer::NoneFound);
        assert_eq!(story.outcome(), outcome, "{news:?}");
    }

    // Its worker was looking all along, and would have seen an application.
    let mut story = Story::new(Submitter, json!({}));
    story.apply(ended(Ending::Vanished));
    story.answer(Answer::NoneFound);
    assert_eq!(story.outcome(), "lost");
}

#[test]
fn a_late_submit_is_looked_for_as_long_as_a_later_attempt_lives() {
    let mut story = Story::new(Submitter, json!({}));
    story.apply(ended(Ending::Killed));
    story.answer(Answer::NoneFound);
    story.return_from_outage(60);
    story.answer(Answer::Swept(Vec::new()));
    assert!(story.attempt.may_submit_late(&story.task) && !story.attempt.is_open());

    story.is_superseded = true;
    for seconds in [0, 10, 60, 48 * HOUR] {
        story.return_from_outage(seconds);
        assert_eq!(story.attempt.inquiry, Some(Inquiry::Sweep), "after {seconds}s more");
        story.answer(Answer::Swept(Vec::new()));
        assert!(story.attempt.wake_at().is_some_and(|at| at > story.now));
    }

    story.is_superseded = false;
    story.return_from_outage(60);
    story.answer(Answer::Swept(vec!["late".to_owned()]));
    assert!(story.history.contains(&Kind::Swept) && !story.attempt.is_open());
}

#[test]
fn a_late_submit_of_a_cancelled_task_is_looked_for_until_the_fence_timeout() {
    for refuses_duplicates in [false, true] {
        let mut story = Story::new(Submitter, json!({}));
        story.attempt.features.refuses_duplicates = refuses_duplicates;
        story.apply(Event::Stop(Cause::Cancel));
        story.apply(ended(stopped()));
        story.answer(Answer::NoneFound);
        assert_eq!(story.outcome(), "cancelled");

        story.return_from_outage(59);
        story.answer(Answer::Swept(vec!["late".to_owned()]));
        assert!(story.history.contains(&Kind::Swept) && story.attempt.is_open());
        story.return_from_outage(10);
        story.answer(Answer::Swept(Vec::new()));
        assert!(!story.attempt.is_open());
    }
}

#[test]
fn a_failed_submit_hands_on_its_key_while_a_retry_is_left_whatever_its_number() {
    for (retries, has_spare_key) in [(1, true), (0, false)] {
        let mut story = Story::new(Submitter, json!({"retries": retries}));
        (story.attempt.features.refuses_duplicates, story.attempt.number) = (true, 3);
        story.apply(ended(exit(1)));
        story.answer(Answer::NoneFound);
        assert_eq!(story.attempt.spare_key().is_some(), has_spare_key);
        assert_eq!(story.attempt.is_open(), !has_spare_key);
    }
}

#[test]
fn a_timeout_after_the_work_may_be_done_is_an_unknown_outcome() {
    for (flag, outcome) in [("true", "unknown"), ("", "failed")] {
        let mut story = Story::new(Capabilities::None, json!({}));
        story.apply(Event::Stop(Cause::Timeout));
        let Ending::Exited(mut exit) = stopped() else { unreachable!() };
        exit.outputs = Ok([(IN_DOUBT_OUTPUT.to_owned(), flag.to_owned())].into());
        story.apply(ended(Ending::Exited(exit)));
        assert_eq!(story.outcome(), outcome);
    }
}

#[test]
fn unrepeatable_work_whose_record_is_lost_with_its_host_is_not_restarted() {
    for (is_unrepeatable, if_unreachable, end, outcome) in [
        (true, "wait", Event::HostOff, "unknown"),
        (true, "wait", Event::HostDeclaredDead, "unknown"),
        (true, "wait", ended(Ending::Killed), "lost"),
        (true, "restart", Event::HostOff, "lost"),
        (false, "wait", Event::HostOff, "lost"),
    ] {
        let mut story = Story::new(Capabilities::None, json!({"if_unreachable": if_unreachable}));
        story.attempt.capabilities = None;
        story.apply(Event::Declared { capabilities: Capabilities::None, is_unrepeatable });
        story.lose_worker();
        story.apply(unreachable());
        story.apply(end.clone());
        assert_eq!(story.outcome(), outcome, "{is_unrepeatable}, {if_unreachable}, {end:?}");
    }
}

#[test]
fn a_visit_that_began_before_the_fence_timeout_leaves_the_fence_command_its_turn() {
    for on_worker_loss in ["restart", "reattach"] {
        let mut story = Story::new(Capabilities::None, json!({"on_worker_loss": on_worker_loss}));
        story.lose_worker();
        story.apply(unreachable());
        story.pass(59, &unreachable());
        story.now += Duration::from_secs(3);
        assert_eq!(story.apply(unreachable()), Some(Visit::FenceHost));
        assert_eq!(story.outcome(), "none yet");
        story.apply(Event::HostOff);
        assert_eq!(story.outcome(), "lost");
        assert!(!story.history.contains(&Kind::UnconfirmedKill));
    }
}

#[test]
fn a_client_that_dies_while_its_applications_end_waits_for_it_is_no_success() {
    for is_orphaned in [false, true] {
        let mut story = Story::submitted(Follower);
        if is_orphaned {
            story.lose_worker();
            story.apply(Event::WatcherAssigned(worker(2)));
        }
        story.answer(Answer::AwaitsProcess);
        story.apply(exit_with(ExitStatus::Signal(9), &[]));
        story.end_app(AppEnding::Succeeded);
        assert_eq!(story.outcome(), "unknown", "{is_orphaned}");
    }
}

#[test]
fn an_attempt_that_a_forced_mark_has_left_is_given_up_after_a_day() {
    let mut story = Story::submitted(Submitter);
    story.apply(ended(exit(0)));
    story.is_abandoned = true;
    story.apply(Event::Stop(Cause::Cancel));
    story.answer(Answer::Trouble("no such host".to_owned()));
    assert_eq!(story.attempt.wake_at(), Some(story.now + Duration::from_secs(24 * HOUR)));
    story.return_from_outage(24 * HOUR);
    assert_eq!(story.outcome(), "unknown");
    assert!(!story.attempt.is_open());
}
