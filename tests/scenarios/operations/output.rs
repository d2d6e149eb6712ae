//! Floods of output, long logs and full disks.

use std::fs;

use rustix::process::Signal;

use super::{
    GATED, QUICK, ask, status_field, times_logged, unshared, until_marked, until_tidy, worker_of,
};
use crate::harness::{Cluster, Process, Run, is_root, until};

const MIB: usize = 1 << 20;
const HEAD: usize = 16 * MIB;
const TAIL: usize = 4 * MIB;

/// Text in which no two lines are alike.
fn numbered(bytes: usize) -> String {
    (0..bytes / 16).map(|n| format!("{n:015}\n")).collect()
}

fn whole_log(run: &Run) -> String {
    let outcome = run.cluster.remora(&["logs", &run.id, "print"]);
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
    outcome.stdout
}

/// The head, the number of bytes that the log says were cut, and the tail.
#[track_caller]
fn split_at_cut(log: &str) -> (&str, usize, &str) {
    let (head, rest) = log.split_once("\n[remora: ").expect("a note on what was cut");
    let (cut, tail) = rest.split_once(" bytes of this log were cut]\n").unwrap();
    assert!(!tail.contains("[remora: "), "one cut");
    assert_eq!(head.len(), HEAD);
    assert!((TAIL..TAIL + MIB).contains(&tail.len()), "a tail of {} bytes", tail.len());
    (head, cut.parse().unwrap(), tail)
}

fn peak_memory(process: &Process) -> usize {
    let peak = status_field(process.pid(), "VmHWM").unwrap();
    peak.trim_end_matches(" kB").parse::<usize>().unwrap() * 1024
}

#[test]
fn one_endless_line_of_gigabytes_delays_no_heartbeat_and_no_cancel() {
    let mut cluster = Cluster::new();
    cluster.master_flags.push("--worker-lease=9s".into());
    let master = cluster.master(0);
    let mut host = worker_of(&cluster, 0, "w1", "2");
    let flood = r#"
        tasks:
          print:
            run: |
              trap 'printf "last words"; exit' TERM
              head -c 1M /dev/zero | tr '\0' x > block
              printf "first words"
              blocks=$(printf 'block %.0s' $(seq 64))
              for n in $(seq 1000000); do cat $blocks || true; echo $((n * 64)) >> "$MARKS/mib"; done"#;
    let run = cluster.start("flood", flood);

    for mib in ["512", "1024", "1536", "2048"] {
        until_marked(&cluster, "mib", mib);
    }
    cluster.start("quick", QUICK).ends("succeeded");
    ask(&run, "cancel");

    run.ends("cancelled");
    assert_eq!(times_logged(host.worker(), "lost the link"), 0);
    for process in [&*host.worker(), &master] {
        assert!(peak_memory(process) < 128 * MIB, "{} bytes", peak_memory(process));
    }
    until_tidy(&host);
    let log = whole_log(&run);
    let (head, cut, tail) = split_at_cut(&log);
    assert!(head.starts_with("first wordsxxx") && tail.ends_with("last words"));
    assert!(cut > 2000 * MIB);
    let stored = cluster.postgres.query("select sum(length(data)) from log_chunks");
    assert!(stored.parse::<usize>().unwrap() < HEAD + TAIL + MIB);
}

/// Prints `first` bytes, waits for its gate, and prints the rest of the mark `text` at once.
fn printer(cluster: &Cluster, text: &str, first: usize) -> String {
    fs::write(cluster.marks.dir.join("text"), text).unwrap();
    format!(
        r#"
        tasks:
          print:
            run: |
              cd "$MARKS"; head -c {first} text; echo waiting >> printer
              until [ -e print.open ]; do sleep 0.05; done
              tail -c +{} text; echo done >> printer"#,
        first + 1
    )
}

#[test]
fn the_log_of_an_ended_attempt_is_whole_though_megabytes_were_left_to_ship() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = cluster.worker("w1");
    cluster.marks.open("print");

    let text = numbered(HEAD + TAIL);
    let run = cluster.start("whole", &printer(&cluster, &text, 1000));
    run.ends("succeeded");
    assert!(whole_log(&run) == text);

    let text = numbered(HEAD + 3 * TAIL + 16);
    let run = cluster.start("cut", &printer(&cluster, &text, 1000));
    run.ends("succeeded");
    let log = whole_log(&run);
    let (head, cut, tail) = split_at_cut(&log);
    assert!(text.starts_with(head) && text.ends_with(tail));
    assert_eq!(head.len() + cut + tail.len(), text.len());
}

#[test]
fn a_worker_that_is_back_fills_the_gap_that_a_visit_left() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let mut host = cluster.host("w1");
    cluster.start_worker(&mut host, &["--on-shutdown", "detach"]);
    // The visit's one large chunk lies across the end of the head.
    let text = numbered(HEAD + TAIL / 2 + 16);
    let run = cluster.start("job", &printer(&cluster, &text, 1000));
    until("the first bytes", || cluster.remora(&["logs", &run.id, "print"]).stdout.len() == 1000);

    host.worker().signal(Signal::TERM);
    host.worker().wait();
    host.sshd = None;
    cluster.marks.open("print");
    until_marked(&cluster, "printer", "done");
    host.start_sshd();

    run.ends("succeeded");
    let cut = text.len() - TAIL - 1000;
    let (head, tail) = (&text[..1000], &text[1000 + cut..]);
    assert!(
        whole_log(&run) == format!("{head}\n[remora: {cut} bytes of this log were cut]\n{tail}")
    );
    cluster.start_worker(&mut host, &[]);
    until_tidy(&host);
    assert!(whole_log(&run) == text);
}

#[test]
fn a_full_disk_fails_one_attempt_and_the_worker_waits_for_room() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let mut host = cluster.host("w1");
    let disk = cluster.path("disk");
    fs::create_dir(&disk).unwrap();
    let mut worker = cluster.worker_command(&host);
    worker.args(["--slots", "1"]).env("DISK", &disk).env("REMORA_DATA_DIR", disk.join("data"));
    let mut flags = Vec::from_iter((!is_root()).then_some("--map-root-user"));
    let mount = r#"mount -t tmpfs -o size=80m small "$DISK" && exec "$0" "$@""#;
    flags.extend(["--mount", "sh", "-c", mount]);
    host.worker = Some(Process::start(&mut unshared(&flags, &worker), host.dir.join("worker.log")));
    let filler = format!("/proc/{}/root{}/filler", host.worker().pid(), disk.display());
    cluster.apply("quick", QUICK);
    let inbox = crate::days::inbox::Inbox::start();
    cluster.apply("routes", &super::alerts::routed_to(&inbox, "cluster"));

    // One task meets the full disk, and one only leaves it full.
    for (task, then, state) in [("meets", "yes", "failed"), ("leaves", "true", "succeeded")] {
        let script = format!(r#"gated"; cat /dev/zero > "$DISK/filler" 2>&- || {then}"#);
        let run = cluster.start(task, &GATED.replace("work", task).replace("gated\"", &script));
        cluster.marks.started(task, 1);
        let queue = [(); 3].map(|()| cluster.trigger("quick"));
        cluster.marks.open(task);

        run.ends(state);
        if state == "failed" {
            let reason = run.task(task)["reason"].to_string();
            assert!(reason.contains("No space left") || reason.contains("disk"), "{reason}");
        }
        assert!(cluster.remora(&["workers"]).ok().contains("draining (disk full)"));
        queue.iter().for_each(|run| _ = run.until_waiting("quick", "worker"));
        inbox.post("the disk of worker w1 is full");

        fs::remove_file(&filler).unwrap();
        inbox.post("the disk of worker w1 has room again");
        queue.iter().for_each(|run| _ = run.ends("succeeded"));
        assert_eq!(cluster.worker_row("w1")["state"], "online");
    }
    assert_eq!(times_logged(host.worker(), "is full"), 2);
}
