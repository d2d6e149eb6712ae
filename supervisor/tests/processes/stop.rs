use std::time::Duration;

use remora_supervisor::{Ending, Status};

use crate::harness::{AN_HOUR, Attempt, until};

crate::trials![
    an_exit_after_a_stop_is_not_the_tasks_own,
    the_whole_tree_gets_sigterm_and_its_grace,
    sigkill_follows_the_grace,
    a_stop_reaches_a_frozen_tree,
    a_stop_right_after_the_start_is_not_lost,
    a_stop_survives_a_worker_that_died_before_signalling,
    a_stop_before_the_start_is_a_tombstone,
    an_exit_before_the_stop_wins,
];

fn an_exit_after_a_stop_is_not_the_tasks_own() {
    let attempt = Attempt::new();
    let supervisor = attempt.start("trap 'exit 0' TERM; echo $$ > task; await never");
    attempt.process("task");
    attempt.folder.stop(Duration::MAX).unwrap();
    attempt.folder.stop(AN_HOUR).unwrap();
    let exit = attempt.finish(supervisor);

    assert_eq!((&exit.status, exit.stopped), (&Status::Code(0), true));
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Exited(exit));
}

fn the_whole_tree_gets_sigterm_and_its_grace() {
    let attempt = Attempt::new();
    let supervisor = attempt.start(
        r#"export -f await
        (setsid bash -c 'trap "touch told; await go; touch tidied; exit" TERM
            echo $$ > daemon; await never' &)
        echo $$ > task; sleep 600; touch next-line"#,
    );
    let (task, _daemon) = (attempt.process("task"), attempt.process("daemon"));
    attempt.folder.stop(AN_HOUR).unwrap();
    until("both have had SIGTERM", || task.has_ended() && attempt.has("told"));
    assert_eq!(attempt.exit(), None);
    attempt.touch("go");

    assert_eq!(attempt.finish(supervisor).status, Status::Signal(15));
    assert!(attempt.has("tidied") && !attempt.has("next-line"));
}

fn sigkill_follows_the_grace() {
    let attempt = Attempt::new();
    let supervisor =
        attempt.start("trap '' TERM; sleep 600 & echo $! > child; wait; touch next-line");
    let child = attempt.process("child");
    attempt.folder.stop(Duration::from_millis(50)).unwrap();
    let exit = attempt.finish(supervisor);

    assert_eq!((exit.status, exit.stopped), (Status::Signal(9), true));
    assert!(child.has_ended() && !attempt.has("next-line"));
}

fn a_stop_reaches_a_frozen_tree() {
    let attempt = Attempt::new();
    let supervisor = attempt.start("trap 'exit 5' TERM; echo $$ > task; await never");
    attempt.process("task").freeze();
    attempt.supervisor().freeze();
    attempt.folder.stop(AN_HOUR).unwrap();
    assert_eq!(attempt.finish(supervisor).status, Status::Code(5));
}

fn a_stop_right_after_the_start_is_not_lost() {
    for delay_micros in (0..4000).step_by(200) {
        let attempt = Attempt::new();
        let supervisor = attempt.start("exec sleep 600");
        std::thread::sleep(Duration::from_micros(delay_micros));
        attempt.folder.stop(AN_HOUR).unwrap();
        assert!(attempt.finish(supervisor).stopped);
    }
}

fn a_stop_survives_a_worker_that_died_before_signalling() {
    let attempt = Attempt::new();
    let supervisor = attempt.start("echo $$ > task; exec sleep 600");
    attempt.process("task");
    attempt.plant("stop", r#"{"grace":{"secs":3600,"nanos":0}}"#);
    assert!(attempt.finish(supervisor).stopped);
}

fn a_stop_before_the_start_is_a_tombstone() {
    let attempt = Attempt::new();
    attempt.folder.stop(AN_HOUR).unwrap();
    assert!(attempt.try_start(&attempt.bash("")).is_none());
    assert_eq!(attempt.folder.fence().unwrap(), Ending::NeverStarted);
}

fn an_exit_before_the_stop_wins() {
    let attempt = Attempt::new();
    let supervisor = attempt.start("setsid sh -c ': > left; sleep 600' & await left; exit 0");
    until("the exit is on record", || attempt.record("end").is_some());
    attempt.folder.stop(AN_HOUR).unwrap();
    let exit = attempt.finish(supervisor);
    assert_eq!((exit.status, exit.stopped), (Status::Code(0), false));
}
