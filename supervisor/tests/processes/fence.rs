use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;
use std::thread;
use std::time::Duration;

use remora_supervisor::{Ending, Error, Exit, Status};
use rustix::process::Signal;

use crate::harness::{Attempt, NOBODY, Spawned, await_end, unprivileged, until};

crate::trials![
    a_fence_before_the_start_forbids_it,
    daemons_die_with_or_without_their_supervisor,
    the_supervisor_gives_away_a_daemon_with_no_marks,
    no_further_line_of_a_script_runs,
    a_forking_loop_is_ended,
    a_process_that_keeps_changing_its_pid_is_ended,
    an_exit_that_a_frozen_supervisor_has_not_seen_wins,
    an_exit_wins_over_a_fence_during_the_clean_up,
    no_task_exits_by_itself_once_a_fence_has_recorded_its_kill,
    a_worker_frozen_in_mid_start_holds_nothing_up,
    a_fence_racing_a_start_leaves_nothing_running,
    concurrent_fences_agree,
    the_supervisor_finishes_the_work_of_a_fence_that_died,
    the_supervisor_kills_a_silent_task_for_a_fence_that_cannot_see_it,
    a_tree_that_died_unseen_has_vanished,
    bystanders_are_spared,
    a_reboot_confirms_death,
    an_exit_whose_outputs_a_power_cut_lost_does_not_count;
    as root: survivors_are_named
];

fn a_fence_before_the_start_forbids_it() {
    let attempt = Attempt::new();
    assert_eq!(attempt.folder.fence().unwrap(), Ending::NeverStarted);
    assert!(attempt.try_start(&attempt.bash("")).is_none());
    assert_eq!(attempt.folder.fence().unwrap(), Ending::NeverStarted);
}

fn daemons_die_with_or_without_their_supervisor() {
    for signal in [Signal::CONT, Signal::STOP, Signal::KILL] {
        let attempt = Attempt::new();
        let supervisor = attempt.start(
            r#"trap '' TERM; exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
            (setsid bash -c 'echo $$ > both-marks; exec sleep 600' &)
            (setsid env -i bash -c 'echo $$ > lock-only; exec sleep 600' &)
            (setsid bash -c 'echo $$ > key-only; exec sleep 600' 187>&- &)
            setsid env -i bash -c 'echo $$ > descent-only; exec sleep 600' 187>&- &
            echo $$ > task; wait"#,
        );
        let names = ["both-marks", "lock-only", "key-only", "descent-only", "task"];
        let processes = names.map(|name| attempt.process(name));
        match signal {
            Signal::KILL => attempt.supervisor().kill(),
            other => attempt.supervisor().signal(other),
        }
        assert_eq!(attempt.folder.probe().unwrap(), None);

        assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
        for (name, process) in names.iter().zip(processes) {
            assert!(process.has_ended(), "{name} survived");
        }
        await_end(supervisor);
        assert_eq!(attempt.exit(), None);
        assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
    }
}

fn the_supervisor_gives_away_a_daemon_with_no_marks() {
    let attempt = Attempt::new();
    attempt.start("(setsid env -i bash -c 'echo $$ > daemon; exec sleep 600' 187>&- &); sleep 600");
    let daemon = attempt.process("daemon");
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
    assert!(daemon.has_ended());
}

fn no_further_line_of_a_script_runs() {
    let step = "bash -c 'echo $$ > step; exec sleep 600'";
    let scripts = [
        format!("({step}; : > next-line); : > next-line"),
        format!("set -m; trap ': > next-line' HUP CHLD EXIT; {step}; : > next-line"),
        format!("{step} | (read -r; : > next-line)"),
        format!("(read -r; : > next-line) < <({step})"),
    ];
    for script in scripts.iter().cycle().take(20) {
        let attempt = Attempt::new();
        attempt.start(script);
        attempt.process("step");
        assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
        assert!(!attempt.has("next-line"), "{script}");
    }
}

/// Fences a script that never rests, with its supervisor and without. The script's processes share
/// a lock of their own, which shows whether any is left.
fn fence_busy(script: &str) {
    for kill_supervisor in [false, true] {
        let attempt = Attempt::new();
        attempt.start(&format!("exec 9> witness; flock 9; {script}"));
        until("it is busy", || attempt.has("busy"));
        if kill_supervisor {
            attempt.supervisor().kill();
        }
        assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
        File::open(attempt.folder.work_dir().join("witness")).unwrap().try_lock().unwrap();
    }
}

fn a_forking_loop_is_ended() {
    fence_busy(
        "for ((i = 0; i < 20000; i++)); do (setsid sleep 2 &); ((i == 30)) && : > busy; done",
    );
}

fn a_process_that_keeps_changing_its_pid_is_ended() {
    fence_busy(
        r#"echo '[ "$1" = 30 ] && : > busy; [ "$1" = 50000 ] || exec sh hop $(($1 + 1)) &' > hop
        sh hop 0; sleep 600"#,
    );
}

fn assert_succeeded(ending: &Ending) {
    let succeeded =
        matches!(ending, Ending::Exited(Exit { status: Status::Code(0), stopped: false, .. }));
    assert!(succeeded, "{ending:?}");
}

fn an_exit_that_a_frozen_supervisor_has_not_seen_wins() {
    let attempt = Attempt::new();
    attempt.start("echo $$ > task; await go");
    let task = attempt.process("task");
    attempt.supervisor().freeze();
    attempt.touch("go");
    until("the task has ended", || task.has_ended());
    assert_succeeded(&attempt.folder.fence().unwrap());
}

fn no_task_exits_by_itself_once_a_fence_has_recorded_its_kill() {
    for _ in 0..10 {
        let attempt = Attempt::new();
        attempt.start("echo $$ > task; until [ -L ../end ]; do :; done; : > finished");
        attempt.process("task");

        assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
        assert!(!attempt.folder.work_dir().join("finished").exists());
    }
}

fn an_exit_wins_over_a_fence_during_the_clean_up() {
    let attempt = Attempt::new();
    attempt.start("trap '' TERM; setsid sh -c 'echo $$ > leftover; exec sleep 600' & await go");
    let (leftover, supervisor) = (attempt.process("leftover"), attempt.supervisor());
    attempt.touch("go");
    until("the exit is on record", || attempt.record("end").is_some());
    supervisor.kill();
    assert_eq!(attempt.exit(), None, "the tree is not gone yet");

    assert_succeeded(&attempt.folder.fence().unwrap());
    assert!(leftover.has_ended());
    assert!(attempt.exit().is_some());
}

fn a_worker_frozen_in_mid_start_holds_nothing_up() {
    let attempt = Attempt::new();
    let worker = attempt.start_in_worker(crate::harness::FROZEN, "touch ran");
    worker.process.freeze();
    let supervisor = attempt.supervisor();

    assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
    assert!(supervisor.has_ended() && !worker.process.has_ended() && !attempt.has("ran"));
}

fn a_fence_racing_a_start_leaves_nothing_running() {
    for delay_micros in (0..3000).step_by(50) {
        let attempt = Attempt::new();
        let (start, ending) = thread::scope(|scope| {
            let start = scope.spawn(|| attempt.try_start(&attempt.bash("exec sleep 600")));
            thread::sleep(Duration::from_micros(delay_micros));
            let ending = attempt.folder.fence().unwrap();
            (start.join().unwrap(), ending)
        });
        match (start, &ending) {
            (None, Ending::NeverStarted) => {}
            (Some(supervisor), Ending::Killed) => await_end(supervisor),
            other => panic!("{other:?}"),
        }
        assert_eq!(attempt.folder.probe().unwrap(), Some(ending));
    }
}

fn concurrent_fences_agree() {
    let attempt = Attempt::new();
    attempt.start("echo $$ > task; sleep 600; : > next-line");
    attempt.process("task");
    thread::scope(|scope| {
        for fence in [(); 4].map(|()| scope.spawn(|| attempt.folder.fence().unwrap())) {
            assert_eq!(fence.join().unwrap(), Ending::Killed);
        }
    });
    assert!(!attempt.has("next-line"));
}

fn the_supervisor_finishes_the_work_of_a_fence_that_died() {
    let attempt = Attempt::new();
    let supervisor = attempt.start("echo $$ > task; sleep 600");
    attempt.process("task");
    attempt.plant("end", r#""Killed""#);
    await_end(supervisor);
    assert_eq!(attempt.folder.probe().unwrap(), Some(Ending::Killed));
}

fn the_supervisor_kills_a_silent_task_for_a_fence_that_cannot_see_it() {
    let attempt = Attempt::new();
    let _supervisor = attempt.start("echo $$ > task; exec sleep 600");
    let task = attempt.process("task");
    // A fence looks at no process that is older than the supervisor. So it finds only the lock, as it
    // would from another PID namespace.
    attempt.rewrite_start(|start| start["supervisor"]["start_ticks"] = u64::MAX.into());

    assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
    assert!(task.has_ended());
    assert!(attempt.log().contains("a fence cannot see the task's processes"));
}

/// An attempt whose supervisor and task were killed.
fn vanished() -> Attempt {
    let attempt = Attempt::new();
    attempt.start("echo $$ > task; exec sleep 600");
    let task = attempt.process("task");
    attempt.supervisor().kill();
    task.kill();
    attempt
}

fn a_tree_that_died_unseen_has_vanished() {
    let attempt = vanished();
    assert_eq!(attempt.folder.probe().unwrap(), Some(Ending::Vanished));
    assert_eq!(attempt.record("end"), None, "a probe writes nothing");
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Vanished);
}

fn bystanders_are_spared() {
    let attempt = vanished();
    // It has the supervisor's PID, a key that begins the same, and the lock file open.
    let mut sleep = Command::new("sleep");
    sleep.arg("600").env("REMORA_SUBMISSION_KEY", format!("{}0", attempt.key));
    let bystander =
        Spawned::new(sleep.stdin(File::open(attempt.folder.path().join("tree.lock")).unwrap()));
    attempt.rewrite_start(|start| {
        start["supervisor"]["pid"] = bystander.process.pid.into();
        // A real recycling takes longer than the clock tick that these two may share.
        start["supervisor"]["start_ticks"] =
            (start["supervisor"]["start_ticks"].as_u64().unwrap() - 1).into();
    });

    assert!(attempt.folder.attach().unwrap().is_none());
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Vanished);
    assert!(!bystander.process.has_ended() && !bystander.process.is_frozen());
}

fn a_reboot_confirms_death() {
    let attempt = Attempt::new();
    attempt.start("echo $$ > twin; exec sleep 60");
    // The live tree plays processes of the next boot, alike down to PID and start time.
    let twin = attempt.process("twin");
    let this_boot = attempt.started();
    attempt.rewrite_start(|start| start["boot_id"] = "earlier".into());
    let (attached, ending) = (attempt.folder.attach(), attempt.folder.fence());
    attempt.rewrite_start(|start| *start = this_boot);

    assert!(attached.unwrap().is_none());
    assert_eq!(ending.unwrap(), Ending::Vanished);
    assert!(!twin.has_ended());
}

fn an_exit_whose_outputs_a_power_cut_lost_does_not_count() {
    let attempt = Attempt::new();
    attempt.run("echo n=1 > $REMORA_OUTPUT");
    attempt.rewrite_start(|start| start["boot_id"] = "earlier".into());
    assert_succeeded(&attempt.folder.fence().unwrap());
    fs::write(attempt.folder.outputs_path(), "").unwrap();
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Vanished);
}

fn survivors_are_named() {
    let attempt = Attempt::new();
    attempt.start("echo $$ > task; exec sleep 600");
    let task = attempt.process("task");
    attempt.give_away();
    // The user may read the folder, and neither record a verdict nor signal root's processes.
    chown(attempt.folder.path(), Some(NOBODY), None).unwrap();
    fs::set_permissions(attempt.folder.path(), Permissions::from_mode(0o500)).unwrap();

    let fenced = unprivileged(|| attempt.folder.fence());
    assert!(
        matches!(&fenced, Err(Error::Survivors(pids)) if pids.contains(&task.pid)),
        "{fenced:?}"
    );
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Killed);
}
