//! What a run reports of its starts and ends, and how long it and its waits have taken.

use super::*;
use crate::word;

impl Story {
    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    fn seconds_run(&self) -> i64 {
        let RunHead { started_at, ended_at, tally, .. } = &self.head;
        tally.reruns.time_run(*started_at, ended_at.unwrap_or(self.now)).unwrap().num_seconds()
    }

    /// The milestones since the last call, as in `load#1 failed 0-3`.
    fn reported(&mut self) -> Vec<String> {
        let line = |Milestone { rerun, attempt, started_at, end }| {
            let subject = attempt.map_or(format!("run/{rerun}"), |it: AttemptLabel| {
                format!("{}#{}", it.task, it.number)
            });
            let start = Timestamp::timestamp(&started_at);
            end.map_or(format!("{subject} starts {start}"), |End { at, state, .. }| {
                format!("{subject} {} {start}-{}", word(&state), at.timestamp())
            })
        };
        self.milestones.drain(..).map(line).collect()
    }
}

#[test]
fn a_retry_is_a_rerun_and_the_time_before_it_does_not_count() {
    let mut story = Story::admitted([("load", json!({}))]);
    story.assign("load");
    story.pass(1);
    story.end("load", exit(1));
    let first = ["run/0 starts 0", "load#1 starts 0", "load#1 failed 0-1", "run/0 failed 0-1"];
    assert_eq!(story.reported(), first);

    story.pass(30);
    story.ask(retry(RetryScope::Failed));
    story.pass(9);
    assert_eq!((story.head.state, story.seconds_run()), (RunState::Queued, 1));
    story.apply(Event::Admit);
    story.assign("load");
    story.pass(2);
    story.end("load", exit(0));
    let second = ["run/1 starts 40", "load#2 starts 40", "load#2 succeeded 40-42"];
    assert_eq!(story.reported(), [&second[..], &["run/1 succeeded 40-42"]].concat());
    story.pass(100);
    assert_eq!(story.seconds_run(), 3);

    // A restart that is cancelled in the queue still has a start for its end.
    story.restart(0);
    story.pass(5);
    story.cancel();
    assert_eq!(story.reported(), ["run/2 starts 147", "run/2 cancelled 147-147"]);
    assert_eq!(story.seconds_run(), 3);
}

#[test]
fn a_restart_of_a_live_run_goes_on_within_it() {
    let mut story = Story::admitted([("load", json!({}))]);
    story.assign("load");
    story.reported();
    story.pass(4);
    story.restart(0);
    story.end("load", stopped());
    story.run("load", exit(0));
    let attempts = ["load#1 cancelled 0-4", "load#2 starts 4", "load#2 succeeded 4-4"];
    assert_eq!(story.reported(), [&attempts[..], &["run/0 succeeded 0-4"]].concat());
}
