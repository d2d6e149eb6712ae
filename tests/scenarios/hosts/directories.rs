//! A data directory is a worker's identity: wiped, doubled, or with folders that no master knows.

use std::fs;

use super::{assert_told, finish_work, start_work, until_tidy};
use crate::harness::{Cluster, Outcome, Process, end_tasks, is_alive, until};

#[test]
fn a_wiped_directory_never_passes_for_a_confirmed_kill() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, first) = start_work(&cluster, "if_unreachable: wait");
    host.sshd = None;
    host.kill_worker();
    fs::rename(host.data_dir(), cluster.path("gone")).unwrap();
    host.start_sshd();

    cluster.start_worker(&mut host, &[]);

    until("the reason", || run.until_waiting("work", "host").contains("it was wiped"));
    assert!(is_alive(first));
    assert_eq!(run.attempts("work", "state"), ["running"]);

    // The declaration covers the old directory, and spares the live worker of the same name.
    end_tasks(&cluster.path("gone"));
    assert_eq!(
        cluster.remora(&["workers", "declare-dead", "w1"]).ok(),
        "declared the earlier worker w1 dead, and released 1 task"
    );
    finish_work(&run, 2);
    assert_told(&run, "work", "unconfirmed_kill", "taken for dead");
}

#[test]
fn a_worker_whose_directory_is_wiped_under_it_stops_and_says_why() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "if_unreachable: fail");

    fs::remove_dir_all(host.data_dir()).unwrap();
    cluster.marks.open("work");

    assert!(!host.worker().wait().success());
    assert!(host.worker().log().contains("was wiped"));
    run.ends("failed");
    assert_told(&run, "work", "host_unreachable", "there is no data directory");
    assert_eq!(cluster.marks.starts("work").len(), 1);
}

#[test]
fn the_history_tells_of_an_exit_that_was_lost_with_its_folder() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "on_worker_loss: fail");

    for folder in fs::read_dir(host.data_dir().join("attempts")).unwrap() {
        fs::remove_dir_all(folder.unwrap().path()).unwrap();
    }
    cluster.marks.open("work");

    run.ends("failed");
    assert_told(&run, "work", "fenced", "left no exit record");
}

#[test]
fn a_live_workers_directory_is_refused_and_so_is_a_copy() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "");
    let second = || {
        let mut command = cluster.worker_command(&host);
        command.arg("--name=w2");
        command
    };

    Outcome::of(&mut second()).fails(2, &[host.data_dir().to_str().unwrap()]);
    cluster.write("copy/identity.json", fs::read(host.data_dir().join("identity.json")).unwrap());
    let mut copy = Process::start(second().arg("--data-dir=copy"), cluster.path("copy.log"));
    copy.until_logged("worker w1 has this data directory");
    copy.kill();

    finish_work(&run, 1);
    assert_eq!(run.history("work"), [""; 0]);
}

#[test]
fn what_no_master_knows_is_fenced() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let (_, task) = start_work(&cluster, "on_worker_loss: reattach");
    host.sshd = None;
    host.kill_worker();

    // As after starting over with an empty database. A copy of the template would pass for a restore.
    let restored = Cluster::with_own_server(1);
    let _restored_master = restored.master(0);
    assert!(is_alive(task));
    restored.start_worker(&mut host, &[]);

    until_tidy(&host);
    assert!(!is_alive(task));
    assert_eq!(cluster.marks.lines("work.finished"), [""; 0]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_live_workers_name_is_refused_from_another_directory() {
        let cluster = Cluster::new();
        let _master = cluster.master(0);
        let host = cluster.worker("w1");
        let (run, _) = start_work(&cluster, "");

        let mut command = cluster.worker_command(&host);
        command.arg("--data-dir").arg(cluster.path("elsewhere"));

        Outcome::of(&mut command).fails(2, &["another data directory is named w1", "--name"]);
        finish_work(&run, 1);
        assert_eq!(run.history("work"), [""; 0]);
    }
}
