//! A test for each page of docs/how-to. The page checks what its commands print, and the test adds
//! the faults, and the proof from outside Remora. The page on Spark is in `engines::yarn`.

use std::fs;
use std::process::Command;

use super::{HowTo, REPOSITORY, files_under};
use crate::authors::{PATH, Toys};
use crate::days::inbox::Inbox;
use crate::harness::{Cluster, Outcome};

#[track_caller]
fn read(cluster: &Cluster, file: &str) -> String {
    fs::read_to_string(cluster.path(file)).unwrap()
}

#[test]
fn each_page_has_a_test() {
    let sources = files_under("tests/scenarios", "rs").into_iter().map(fs::read_to_string);
    let sources: String = sources.map(Result::unwrap).collect();
    let pages = files_under("docs/how-to", "md");
    assert!(!pages.is_empty());
    for page in pages {
        let opening = format!("HowTo::open({:?}", page.file_stem().unwrap().to_str().unwrap());
        assert!(sources.contains(&opening), "no test follows {}", page.display());
        let text = fs::read_to_string(&page).unwrap();
        assert!(text.contains("```console\n$ "), "{} has no commands", page.display());
    }
}

#[test]
fn repair_last_nights_run() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));

    HowTo::open("repair-last-nights-run", &cluster).follow_to_the_end();

    assert_eq!(cluster.run("1").attempts("extract", "state"), ["succeeded"]);
    assert_eq!(cluster.run("1").attempts("load", "state"), ["failed", "succeeded"]);
    assert_eq!(cluster.run("2").attempts("load", "state"), ["failed"]);
    assert_eq!(cluster.run("3").attempts("extract", "version"), [1]);
    assert_eq!(cluster.run("3").attempts("load", "version"), [1, 2]);
}

#[test]
fn recover_when_a_host_is_gone() {
    let cluster = Cluster::new().impatient();
    let (_master, mut doomed) = (cluster.master(0), cluster.worker("w1"));
    let mut page = HowTo::open("recover-when-a-host-is-gone", &cluster);

    page.follow_until("See what waits");
    let _survivor = cluster.worker("w2");
    // The sshd goes first, so that no master reaches the host while it dies.
    doomed.sshd = None;
    drop(doomed);
    page.follow_until("Declare the host dead");
    assert_eq!(cluster.run("1").attempts("load", "state"), ["running"]);
    page.follow_to_the_end();

    assert_eq!(cluster.run("1").attempts("load", "state"), ["lost", "succeeded"]);
    assert_eq!(cluster.run("1").attempts("load", "worker"), ["w1", "w2"]);
}

#[test]
fn promote_a_workflow() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));
    let mut page = HowTo::open("promote-a-workflow", &cluster);

    page.follow_until("Promote it");
    cluster.remora(&["trigger", "prod/sales"]).fails(2, &["prod/sales"]);
    page.follow_to_the_end();

    assert_eq!(cluster.runs("staging/sales").len(), 1);
    assert!(!cluster.path("tmp/prod").exists());
    let promoted = cluster.remora(&["trigger", "prod/sales", "--date=2025-03-01"]).ok();
    assert_eq!(cluster.run(&promoted).ends("succeeded")["version"], 2);
    for (place, text) in [("mine", "7 rows\n"), ("staging", "42 rows\n"), ("prod", "42 orders\n")] {
        assert_eq!(read(&cluster, &format!("tmp/{place}/2025-03-01.txt")), text);
    }
}

#[test]
fn backfill_a_month() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));

    HowTo::open("backfill-a-month", &cluster).follow_to_the_end();

    for day in 1..=28 {
        assert_eq!(read(&cluster, &format!("tmp/totals/2025-02-{day:02}")), "loaded\n");
    }
    assert_eq!(cluster.runs("totals").len(), 29);
}

#[test]
fn wait_for_another_workflow() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));

    HowTo::open("wait-for-another-workflow", &cluster).follow_to_the_end();

    for workflow in ["orders", "report", "archive"] {
        let runs = cluster.runs(workflow);
        assert!(runs.len() == 1 && runs[0]["state"] == "succeeded", "{runs:#?}");
    }
}

#[test]
fn give_a_task_a_secret() {
    let cluster = Cluster::new().with_secret_key();
    let _servers = (cluster.master(0), cluster.worker("w1"));

    HowTo::open("give-a-task-a-secret", &cluster).follow_to_the_end();

    cluster.postgres.assert_lacks("correct-horse");
}

#[test]
fn be_told_of_failures() {
    let (cluster, inbox) = (Cluster::new().with_secret_key(), Inbox::start());
    let _servers = (cluster.master(0), cluster.worker("w1"));

    HowTo::open("be-told-of-failures", &cluster)
        .replacing("https://hooks.slack.com", &format!("http://{}", inbox.http))
        .follow_to_the_end();

    let texts = Vec::from_iter(inbox.posts().into_iter().map(|post| post["text"].to_string()));
    assert_eq!(texts.len(), 3, "{texts:?}");
    assert!(
        texts[0].contains("test") && texts[1].contains("failed") && texts[2].contains("succeeded"),
        "{texts:?}"
    );
}

#[test]
fn move_in_from_crontab() {
    let cluster = Cluster::new();
    let _servers = (cluster.master(0), cluster.worker("w1"));

    HowTo::open("move-in-from-crontab", &cluster).follow_to_the_end();

    assert_eq!(read(&cluster, "tmp/backups/notes.txt"), "keep me\n");
}

#[test]
fn write_a_plugin() {
    let mut cluster = Cluster::new();
    cluster.worker_env.push(("PATH".to_owned(), PATH.clone()));
    let (_master, mut host) = (cluster.master(0), cluster.host("w1"));
    let mut page = HowTo::open("write-a-plugin", &cluster);

    page.follow_until("Put it on the workers");
    cluster.start_worker(&mut host, &["--plugin-dir=plugins"]);
    page.follow_to_the_end();

    assert_eq!(cluster.run("1").task("count")["outputs"]["rows"], "2");
}

/// Starts from what release 0.1.0 stored, with its live runs.
#[test]
fn upgrade_a_cluster() {
    let release = format!("{REPOSITORY}/tests/releases/0.1.0");
    let stored = |name: &str| fs::read_to_string(format!("{release}/{name}")).unwrap();
    let record: serde_json::Value = serde_json::from_str(&stored("record.json")).unwrap();
    let recorded = |pointer: &str| record.pointer(pointer).unwrap().as_str().unwrap().to_owned();
    let mut cluster = Cluster::new().with_secret_key();
    cluster.admin_token = recorded("/admin_token");
    cluster.worker_token = recorded("/worker_token");
    cluster.worker_env.push(("PATH".to_owned(), PATH.clone()));
    cluster.postgres.empty();
    cluster.postgres.restore(&stored("database.sql"));
    let toys = Toys::new(&cluster.path(""), &["honest"]);
    let mut host = cluster.host("w1");
    let unpack = ["--no-same-owner", "-xzf", &format!("{release}/worker.tar.gz")];
    Outcome::of(Command::new("tar").args(unpack).current_dir(cluster.path(""))).ok();
    let mut page = HowTo::open("upgrade-a-cluster", &cluster)
        .with_env("REMORA_DATABASE_URL", cluster.postgres.url());

    page.follow_until("Upgrade the workers");
    let _master = cluster.master(0);
    cluster.start_worker(&mut host, &[&toys.flag()]);
    page.follow_to_the_end();

    assert!(read(&cluster, "before-upgrade.sql").contains("PostgreSQL database dump complete"));
    cluster.marks.open("interrupted");
    toys.set("open");
    cluster.run(&recorded("/runs/crashed")).ends("succeeded");
}
