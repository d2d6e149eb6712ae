use std::time::SystemTime;
use std::{fs, thread};

use remora_supervisor::{Ending, Error, Launch, MAX_OUTPUTS_BYTES, Status};
use rustix::process::Signal;

use crate::harness::{
    Attempt, Process, await_end, fork_server, fork_server_after, only_child, until,
};

crate::trials![
    the_exit_has_the_code_the_outputs_and_the_time,
    death_by_signal_is_recorded,
    a_program_that_cannot_run_says_why,
    the_task_inherits_nothing_of_its_workers_signals_or_stdin,
    the_environment_is_exact_and_stays_off_the_disk,
    a_key_that_the_task_would_not_carry_is_refused,
    of_many_starts_one_wins,
    a_task_outlives_its_worker,
    tasks_run_whatever_befalls_the_fork_server_or_its_spare,
    a_worker_killed_in_mid_start_has_started_nothing,
    outputs_are_bounded,
    a_fifo_for_outputs_blocks_nobody,
    a_tee_gets_to_flush,
    leftovers_are_ended_and_the_exit_stands,
    kill_0_does_not_reach_the_supervisor,
    a_terminated_supervisor_records_no_success,
    a_task_that_finishes_after_its_supervisor_was_killed_keeps_its_success,
    a_task_that_is_killed_after_it_said_in_doubt_is_not_taken_for_unfinished,
    a_finished_task_whose_outputs_nobody_can_mask_is_in_doubt,
    the_log_is_read_in_pieces,
];

fn the_exit_has_the_code_the_outputs_and_the_time() {
    let attempt = Attempt::new();
    let before = SystemTime::now();
    let exit =
        attempt.run("echo out; echo err >&2; echo n=1 >> $REMORA_OUTPUT; touch here; exit 3");

    assert_eq!((&exit.status, exit.stopped), (&Status::Code(3), false));
    assert_eq!(exit.outputs, b"n=1\n");
    assert!((before..=SystemTime::now()).contains(&exit.at));
    assert_eq!(attempt.log(), "out\nerr\n");
    assert!(attempt.has("here"));
    assert!(attempt.folder.attach().unwrap().is_none());
    attempt.folder.sync().unwrap();
    assert_eq!(attempt.folder.fence().unwrap(), Ending::Exited(exit));
}

fn death_by_signal_is_recorded() {
    assert_eq!(Attempt::new().run("kill -KILL $$").status, Status::Signal(9));
}

fn a_program_that_cannot_run_says_why() {
    for (program, arg, cause) in [
        (
            "no-such-program",
            String::new(),
            "`no-such-program`: the program, or its interpreter, was",
        ),
        ("/etc/passwd", String::new(), "Permission denied"),
        ("true", "x".repeat(4 << 20), "too long"),
        ("true", "a\0b".to_owned(), "NUL"),
        (&"é".repeat(5000), String::new(), "too long"),
    ] {
        let attempt = Attempt::new();
        let launch = Launch { program: program.into(), args: vec![arg], ..attempt.bash("") };
        let status = attempt.finish(attempt.launch(&launch)).status;
        assert!(matches!(&status, Status::NotLaunched(why) if why.contains(cause)), "{status:?}");
    }
}

fn the_task_inherits_nothing_of_its_workers_signals_or_stdin() {
    let attempt = Attempt::new();
    let script = "cat; exec grep -E 'SigBlk|SigIgn' /proc/self/status";
    let _worker = attempt.start_in_worker("trap '' HUP INT PIPE CHLD", script);
    until("the exit", || attempt.exit().is_some());

    // The C library keeps signals 32 and 33 to itself.
    let mask = |line: &str| u64::from_str_radix(&line[8..], 16).unwrap() & !(0b11 << 31);
    assert_eq!(attempt.log().lines().map(mask).collect::<Vec<_>>(), [0, 0]);
}

fn the_environment_is_exact_and_stays_off_the_disk() {
    let attempt = Attempt::new();
    let mut launch = attempt.bash(
        r#"printf %s "$SECRET" | wc -c; echo "${HOME-no home}"
        grep -rlF -D skip "${SECRET:0:7}" .. /proc/$PPID/cmdline /proc/$PPID/environ
        ls -l .. | grep -F "${SECRET:0:7}""#,
    );
    launch.env.insert("SECRET".into(), "hunter2\n\"$(x)".into());
    attempt.finish(attempt.launch(&launch));

    assert_eq!(attempt.log(), "13\nno home\n");
    assert!(!format!("{launch:?}").contains("hunter2"));
}

fn a_key_that_the_task_would_not_carry_is_refused() {
    let attempt = Attempt::new();
    let launch = Launch { key: "another".into(), ..attempt.bash("") };
    let start = attempt.folder.start(fork_server(), &launch);
    assert!(matches!(start, Err(Error::BadKey)));
}

fn of_many_starts_one_wins() {
    let attempt = Attempt::new();
    let launch = attempt.bash("echo ran");
    let mut started = 0;
    thread::scope(|scope| {
        for start in [(); 8].map(|()| scope.spawn(|| attempt.try_start(&launch))) {
            if let Some(supervisor) = start.join().unwrap() {
                started += 1;
                assert_eq!(attempt.finish(supervisor).status, Status::Code(0));
            }
        }
    });
    assert_eq!((started, attempt.log().as_str()), (1, "ran\n"));
    assert!(attempt.try_start(&launch).is_none());
}

fn a_task_outlives_its_worker() {
    let attempt = Attempt::new();
    let worker = attempt.start_in_worker("", "echo $$ > task; await go; echo n=1 > $REMORA_OUTPUT");
    attempt.process("task");
    drop(worker);

    let supervisor = attempt.folder.attach().unwrap().unwrap();
    assert_eq!(attempt.exit(), None);
    attempt.touch("go");
    let exit = attempt.finish(supervisor);
    assert_eq!((exit.status, exit.outputs), (Status::Code(0), b"n=1\n".to_vec()));
}

fn tasks_run_whatever_befalls_the_fork_server_or_its_spare() {
    let home = tempfile::tempdir().unwrap();
    let pid_file = home.path().join("pid");
    let fork_server = fork_server_after(&format!("echo $$ > '{}'", pid_file.display()));
    let first = Attempt::new();
    let start = |script| {
        let attempt = first.sibling();
        attempt.folder.create().unwrap();
        let start = attempt.folder.start(&fork_server, &attempt.bash(script)).unwrap();
        let supervisor = start.expect("the start was refused");
        (attempt, supervisor)
    };
    let run = || {
        let (attempt, supervisor) = start("await go");
        let used = attempt.supervisor();
        attempt.touch("go");
        assert_eq!(attempt.finish(supervisor).status, Status::Code(0));
        until("only the spare is left", || used.has_ended());
    };
    let fork_server_pid = || fs::read_to_string(&pid_file).unwrap().trim().parse().unwrap();

    run();
    only_child(fork_server_pid()).kill();
    run();
    only_child(fork_server_pid()).signal(Signal::TERM);
    run();

    let (older, supervisor) = start("await go");
    Process::open(fork_server_pid()).kill();
    run();
    run();
    older.touch("go");
    assert_eq!(older.finish(supervisor).status, Status::Code(0));
}

fn a_worker_killed_in_mid_start_has_started_nothing() {
    let attempt = Attempt::new();
    let worker = attempt.start_in_worker(crate::harness::FROZEN, "touch ran");
    let supervisor = attempt.supervisor();
    until("the supervisor is frozen", || supervisor.is_frozen());
    drop(worker);
    supervisor.signal(Signal::CONT);
    until("the supervisor has ended", || supervisor.has_ended());

    assert_eq!(attempt.folder.fence().unwrap(), Ending::NeverStarted);
    assert!(!attempt.has("ran"));
}

fn outputs_are_bounded() {
    let exit = Attempt::new().run("truncate -s 10G $REMORA_OUTPUT");
    assert_eq!(exit.outputs.len(), MAX_OUTPUTS_BYTES + 1);
}

fn a_fifo_for_outputs_blocks_nobody() {
    let attempt = Attempt::new();
    let exit = attempt.run("mkfifo $REMORA_OUTPUT");
    assert_eq!((exit.status, exit.outputs), (Status::Code(0), vec![]));
    attempt.folder.sync().unwrap();
}

fn a_tee_gets_to_flush() {
    let attempt = Attempt::new();
    attempt.run("exec > >(tac); echo last; echo first");
    assert!(attempt.log().starts_with("first\nlast\n"), "{}", attempt.log());
}

fn leftovers_are_ended_and_the_exit_stands() {
    let attempt = Attempt::new();
    let supervisor = attempt
        .start("(trap '' TERM; setsid env -i sleep 600 & echo $! > daemon); await go; exit 4");
    let daemon = attempt.process("daemon");
    attempt.touch("go");
    let exit = attempt.finish(supervisor);

    assert_eq!((exit.status, exit.stopped), (Status::Code(4), false));
    assert!(daemon.has_ended());
    assert!(attempt.log().contains("left behind") && attempt.log().contains("SIGKILL"));
}

fn kill_0_does_not_reach_the_supervisor() {
    let exit = Attempt::new().run("trap '' TERM; kill 0; exit 0");
    assert_eq!((exit.status, exit.stopped), (Status::Code(0), false));
}

fn a_terminated_supervisor_records_no_success() {
    // As a service manager does, and with the task's exit there before the supervisor looks.
    for task_is_signalled_too in [false, true] {
        let attempt = Attempt::new();
        let handle = attempt.start("trap 'exit 0' TERM; echo $$ > task; await never");
        let (task, supervisor) = (attempt.process("task"), attempt.supervisor());
        supervisor.freeze();
        supervisor.signal(Signal::TERM);
        if task_is_signalled_too {
            task.signal(Signal::TERM);
            until("the task has ended", || task.has_ended());
        }
        supervisor.signal(Signal::CONT);
        await_end(handle);

        assert!(task.has_ended());
        assert_eq!(attempt.exit(), None);
        assert_eq!(attempt.folder.fence().unwrap(), Ending::Vanished);
    }
}

fn a_task_that_finishes_after_its_supervisor_was_killed_keeps_its_success() {
    let ending_after = |last_line: &str| {
        let attempt = Attempt::new();
        let script = format!("echo $$ > task; await go; echo a=1 > $REMORA_OUTPUT; {last_line}");
        let worker = attempt.start_in_worker("", &script);
        let task = attempt.process("task");
        worker.process.kill();
        attempt.supervisor().kill();
        attempt.touch("go");
        until("the task has ended", || task.has_ended());
        attempt.folder.fence().unwrap()
    };
    let Ending::Exited(exit) = ending_after("true") else { panic!("the exit is lost") };
    assert_eq!((exit.status, exit.outputs), (Status::Code(0), b"a=1\n".into()));

    let Ending::Exited(exit) = ending_after("sleep 600 &") else { panic!("the exit is lost") };
    assert!(matches!(exit.status, Status::Aborted(reason) if reason.contains("background")));
    assert_eq!(ending_after("kill -9 $$"), Ending::Vanished);
}

fn a_task_that_is_killed_after_it_said_in_doubt_is_not_taken_for_unfinished() {
    let ending_after = |outputs: &str| {
        let attempt = Attempt::new();
        attempt.start(&format!("printf '{outputs}' > $REMORA_OUTPUT; echo $$ > task; await never"));
        attempt.process("task");
        attempt.folder.fence().unwrap()
    };
    let Ending::Exited(exit) = ending_after("a=1\nREMORA_IN_DOUBT=yes\n") else {
        panic!("it reads as unfinished")
    };
    assert_eq!(exit.outputs, b"REMORA_IN_DOUBT=true");
    assert_eq!(ending_after("REMORA_IN_DOUBT=yes\nREMORA_IN_DOUBT=\n"), Ending::Killed);
}

fn a_finished_task_whose_outputs_nobody_can_mask_is_in_doubt() {
    let attempt = Attempt::new();
    let script = "echo $$ > task; await go; echo a=hunter2 > $REMORA_OUTPUT";
    attempt.launch(&Launch { secrets: vec!["hunter2".into()], ..attempt.bash(script) });
    let task = attempt.process("task");
    attempt.supervisor().kill();
    attempt.touch("go");
    until("the task has ended", || task.has_ended());

    let Ending::Exited(exit) = attempt.folder.fence().unwrap() else { panic!("the exit is lost") };
    assert!(matches!(exit.status, Status::Aborted(_)));
    assert_eq!(exit.outputs, b"REMORA_IN_DOUBT=true");
}

fn the_log_is_read_in_pieces() {
    let attempt = Attempt::new();
    let read = |from, limit| {
        let piece = attempt.folder.read_log(from, limit).unwrap();
        (piece.offset, String::from_utf8(piece.data).unwrap(), piece.size)
    };
    assert_eq!(read(0, 4), (0, String::new(), 0));
    attempt.folder.create().unwrap();
    fs::write(attempt.folder.log_path(), "0123456789").unwrap();
    assert_eq!(read(2, 4), (2, "2345".into(), 10));
    assert_eq!(read(8, usize::MAX), (8, "89".into(), 10));
    assert_eq!(read(u64::MAX, 4), (10, String::new(), 10));
}
