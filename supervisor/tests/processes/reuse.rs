//! Supervisors that take one attempt after the other.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::symlink;
use std::thread;

use remora_supervisor::{Ending, Exit, ForkServer, Launch, News, Status, Supervisor, User};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{
    AN_HOUR, Attempt, Process, await_end, fork_server_after, next_news, parent_of, until,
};

crate::trials![
    nothing_of_an_attempt_reaches_the_next,
    a_supervisor_that_was_changed_or_knows_a_secret_takes_no_other_attempt,
    a_late_fence_or_stop_leaves_the_next_attempt_alone,
    a_frozen_fence_keeps_the_supervisor_from_the_next_attempt,
    a_fence_that_races_an_exit_never_reaches_the_next_attempt,
    the_orphan_of_a_later_attempt_keeps_its_success,
    a_frozen_fork_server_loses_no_exit,
    a_silent_attempt_never_wakes_its_supervisor,
    output_is_announced_and_the_summary_is_what_the_folder_says,
    a_summary_does_not_vouch_for_a_disk_whose_reserve_is_used_up,
    a_supervisor_of_the_first_release_is_adopted_and_fenced;
    as root: a_user_does_not_reach_the_next_attempt
];

/// A worker's data directory and fork server.
struct Worker {
    server: ForkServer,
    first: Attempt,
}

impl Worker {
    fn new() -> Self {
        Self { server: fork_server_after(""), first: Attempt::new() }
    }

    fn start(&self, script: &str) -> (Attempt, Supervisor) {
        self.start_with(script, |launch| launch)
    }

    fn start_with(&self, script: &str, edit: impl Fn(Launch) -> Launch) -> (Attempt, Supervisor) {
        let attempt = self.first.sibling();
        attempt.folder.create().unwrap();
        let started = attempt.folder.start(&self.server, &edit(attempt.bash(script)));
        (attempt, started.unwrap().expect("the start was refused"))
    }

    fn finish(&self, (attempt, mut supervisor): (Attempt, Supervisor)) -> Attempt {
        while let News::Printed = next_news(&mut supervisor) {}
        self.server.take_back(supervisor);
        attempt
    }

    fn run(&self, script: &str) -> Attempt {
        self.finish(self.start(script))
    }
}

fn supervisor_of(attempt: &Attempt) -> Value {
    attempt.started()["supervisor"].clone()
}

#[track_caller]
fn assert_succeeded(attempt: &Attempt) {
    let ending = attempt.folder.fence().unwrap();
    let succeeded =
        matches!(ending, Ending::Exited(Exit { status: Status::Code(0), stopped: false, .. }));
    assert!(succeeded, "{ending:?}: {}", attempt.log());
}

/// Prints what a task is given, and what its supervisor has open.
const SURVEY: &str = r#"
    env | cut -d= -f1 | sort; echo "$PATH"; id; umask; ulimit -a; nice
    grep -E 'Sig(Blk|Ign)|ShdPnd|Cpus_allowed|NoNewPrivs' /proc/self/status
    cat /proc/self/oom_score_adj; ls -A . ../scratch /proc/self/fd; stat -c '%a %n' ../log.pipe
    ls /proc/$PPID/fd | wc -l"#;

/// Waits until the supervisor has closed what it needed for the start.
fn survey(worker: &Worker) -> Attempt {
    let (attempt, supervisor) = worker.start(&format!("echo ready; await go; {SURVEY}"));
    until("the supervisor copies output", || attempt.log() == "ready\n");
    attempt.touch("go");
    worker.finish((attempt, supervisor))
}

fn nothing_of_an_attempt_reaches_the_next() {
    let worker = Worker::new();
    let before = survey(&worker);
    let messy = worker.start_with(
        "touch file ../scratch/file; echo a=1 > $REMORA_OUTPUT; umask 777; ulimit -n 50
        kill -USR1 $PPID; setsid -f sh -c 'echo $$ > stray; exec sleep 600'; await go",
        |mut launch| {
            launch.env.extend([("EXTRA".into(), "1".into()), ("PATH".into(), "/bin".into())]);
            Launch { is_sandboxed: true, ..launch }
        },
    );
    let stray = messy.0.process("stray");
    messy.0.touch("go");
    let messy = worker.finish(messy);
    assert!(stray.has_ended());
    let after = survey(&worker);

    assert_eq!([&messy, &after].map(supervisor_of), [&before, &before].map(supervisor_of));
    assert_eq!(after.log(), before.log());
    assert_eq!(after.exit().unwrap().outputs, b"");
    let open = fs::read_dir(format!("/proc/{}/fd", after.supervisor().pid)).unwrap();
    let open: Vec<_> = open.map(|fd| fd.unwrap().path()).collect();
    until("the idle supervisor has closed the folder's files", || {
        open.iter().flat_map(fs::read_link).all(|it| !it.starts_with(&after.data_dir))
    });
}

fn a_user_does_not_reach_the_next_attempt() {
    let worker = Worker::new();
    let before = survey(&worker);
    let user = Some(User::named("nobody").unwrap());
    let other =
        worker.finish(worker.start_with("id -un", |it| Launch { user: user.clone(), ..it }));
    let after = survey(&worker);

    assert!(other.log().ends_with("nobody\n"), "{}", other.log());
    assert_eq!([&other, &after].map(supervisor_of), [&before, &before].map(supervisor_of));
    assert_eq!(after.log(), before.log());
}

fn a_supervisor_that_was_changed_or_knows_a_secret_takes_no_other_attempt() {
    let worker = Worker::new();
    let usual = survey(&worker).log();
    for (script, secrets) in [
        ("renice -n 19 -p $PPID", vec![]),
        ("prlimit --pid $PPID --nofile=300", vec![]),
        ("echo 999 > /proc/$PPID/oom_score_adj", vec![]),
        ("ionice -c 3 -p $PPID", vec![]),
        ("chrt --batch -p 0 $PPID", vec![]),
        ("", vec!["hunter2".to_owned()]),
    ] {
        let script = format!("await go; {script}");
        let started = worker.start_with(&script, |it| Launch { secrets: secrets.clone(), ..it });
        let supervisor = started.0.supervisor();
        started.0.touch("go");
        assert_succeeded(&worker.finish(started));
        until(&format!("the supervisor of `{script}` has ended"), || supervisor.has_ended());
    }
    assert_eq!(survey(&worker).log(), usual);
}

fn a_late_fence_or_stop_leaves_the_next_attempt_alone() {
    let worker = Worker::new();
    let old = worker.run("echo a=1 > $REMORA_OUTPUT");
    let ending = Ending::Exited(old.exit().unwrap());
    let next = worker.start("echo $$ > task; await go");
    let (task, supervisor) = (next.0.process("task"), next.0.supervisor());
    assert_eq!(supervisor_of(&next.0), supervisor_of(&old));

    for is_frozen in [false, true] {
        if is_frozen {
            supervisor.freeze();
        }
        assert_eq!(old.folder.fence().unwrap(), ending);
        old.folder.stop(AN_HOUR).unwrap();
        assert!(old.folder.attach().unwrap().is_none());
        assert_eq!(supervisor.is_frozen(), is_frozen);
    }
    old.folder.remove().unwrap();
    assert_eq!(old.folder.fence().unwrap(), Ending::NeverStarted);
    assert!(supervisor.is_frozen() && !task.has_ended());

    supervisor.signal(Signal::CONT);
    next.0.touch("go");
    assert_succeeded(&worker.finish(next));
}

fn a_frozen_fence_keeps_the_supervisor_from_the_next_attempt() {
    let worker = Worker::new();
    // Until the fence is caught with its hold, and before its verdict.
    let (old, fence) = loop {
        let old = worker.start("echo $$ > task; await go");
        old.0.process("task");
        if let Some(fence) = old.0.freeze_a_fence() {
            break (old, fence);
        }
    };
    let (task, supervisor) = (old.0.process("task"), old.0.supervisor());
    old.0.touch("go");
    // The fence may have frozen any of them. Were it quicker, the task would not finish at all.
    until("the attempt has finished", || {
        task.signal_group(Signal::CONT);
        supervisor.signal_if_alive(Signal::CONT);
        supervisor.has_ended()
    });
    let old = worker.finish(old);
    let next = worker.start("echo $$ > task; await go");
    next.0.process("task");
    assert_ne!(supervisor_of(&next.0), supervisor_of(&old));

    fence.process.signal(Signal::CONT);
    until("the fence has ended", || fence.process.has_ended());
    next.0.touch("go");
    assert_succeeded(&worker.finish(next));
    assert_succeeded(&old);
}

fn a_fence_that_races_an_exit_never_reaches_the_next_attempt() {
    let worker = Worker::new();
    for delay_micros in (0..6000).step_by(400) {
        let old = worker.start("");
        let folder = old.0.folder.clone();
        let fence = thread::spawn(move || {
            thread::sleep(std::time::Duration::from_micros(delay_micros));
            folder.fence().unwrap()
        });
        let old = worker.finish(old);
        let next = worker.start("await go");
        assert_eq!(Some(fence.join().unwrap()), old.folder.probe().unwrap());
        next.0.touch("go");
        assert_succeeded(&worker.finish(next));
    }
}

fn the_orphan_of_a_later_attempt_keeps_its_success() {
    let worker = Worker::new();
    let earlier = [(); 8].map(|()| worker.run("exit 3"));
    let (attempt, _supervisor) = worker.start("echo $$ > task; await go");
    let task = attempt.process("task");
    assert_eq!(supervisor_of(&attempt), supervisor_of(&earlier[0]));
    attempt.supervisor().kill();
    assert!(matches!(earlier[0].folder.fence().unwrap(), Ending::Exited(_)));
    attempt.touch("go");
    until("the task has ended", || task.has_ended());

    assert_succeeded(&attempt);
    assert_succeeded(&worker.run(""));
}

fn a_frozen_fork_server_loses_no_exit() {
    let worker = Worker::new();
    let (attempt, _supervisor) = worker.start("echo $$ > task; await go");
    let (task, supervisor) = (attempt.process("task"), attempt.supervisor());
    Process::open(parent_of(supervisor.pid)).freeze();
    supervisor.kill();
    attempt.touch("go");
    until("the task has ended", || task.has_ended());
    assert_succeeded(&attempt);
}

fn a_silent_attempt_never_wakes_its_supervisor() {
    let worker = Worker::new();
    let (attempt, mut supervisor) = worker.start("echo once; exec sleep 600");
    assert!(matches!(next_news(&mut supervisor), News::Printed));
    let pid = attempt.supervisor().pid;
    let wakes = || {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.lines().find(|line| line.starts_with("voluntary_ctxt")).unwrap().to_owned()
    };
    // With a poll each second, no two of these readings would agree.
    let last = RefCell::new(wakes());
    until("the supervisor sleeps on", || {
        thread::sleep(std::time::Duration::from_millis(1500));
        last.replace(wakes()) == *last.borrow()
    });
    assert!(supervisor.news().is_none());
}

fn output_is_announced_and_the_summary_is_what_the_folder_says() {
    let worker = Worker::new();
    let (attempt, mut supervisor) = worker.start(
        "echo one; await go; echo two; await end; seq 20000; head -c 1M /dev/zero > $REMORA_OUTPUT",
    );
    for (log, file) in [("one\n", "go"), ("one\ntwo\n", "end")] {
        assert!(matches!(next_news(&mut supervisor), News::Printed));
        assert_eq!(attempt.log(), log);
        attempt.touch(file);
    }
    let summary = loop {
        match next_news(&mut supervisor) {
            News::Printed => {}
            News::Finished(summary) => break summary,
            News::Gone => panic!("there is no summary"),
        }
    };
    assert!(Some(summary.ending) == attempt.folder.probe().unwrap());
    assert!(summary.log == attempt.folder.read_log(summary.log.offset, usize::MAX).unwrap());
    assert!(summary.log.offset > 0 && summary.log.data.ends_with(b"\n20000\n"));
}

fn a_summary_does_not_vouch_for_a_disk_whose_reserve_is_used_up() {
    let worker = Worker::new();
    for (script, has_room) in [("", true), ("rm ../../../reserve", false)] {
        let (_attempt, mut supervisor) = worker.start(script);
        let news = next_news(&mut supervisor);
        assert!(matches!(&news, News::Finished(it) if it.has_room == has_room), "{news:?}");
    }
}

/// Like that release's, a supervisor whose socket is closed ends with its attempt.
fn a_supervisor_of_the_first_release_is_adopted_and_fenced() {
    let worker = Worker::new();
    let [finishing, fenced] = [(); 2].map(|()| {
        let (attempt, _) = worker.start("echo $$ > task; await go");
        attempt.process("task");
        let start = attempt.record("start").unwrap();
        assert!(start.get("Started").is_none(), "an older fence would read it");
        let Value::Object(mut fields) = attempt.started() else { panic!("{start}") };
        fields.retain(|name, _| ["boot_id", "supervisor", "key"].contains(&name.as_str()));
        let path = attempt.folder.path().join("start");
        fs::remove_file(&path).unwrap();
        symlink(json!({"Started": fields}).to_string(), path).unwrap();
        attempt
    });
    let adopted = [&finishing, &fenced].map(|it| it.folder.attach().unwrap().unwrap());
    finishing.touch("go");
    assert_eq!(fenced.folder.fence().unwrap(), Ending::Killed);
    adopted.into_iter().for_each(await_end);
    assert_eq!(finishing.exit().unwrap().status, Status::Code(0));
}
