//! `remora doctor` names what is broken, and stops once that is mended.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::authors::{PATH, Toys};
use crate::harness::{Checkup, Cluster, Outcome, free_address, remora, until};

#[test]
fn a_sound_cluster_passes_and_its_tasks_are_not_disturbed() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.doctor().has("workers", "warning", &["no worker", "remora worker"]);
    let (host, _other) = (cluster.worker("w1"), cluster.worker("w2"));
    let run = cluster.start("job", r#"tasks: {work: {run: 'bash "$MARKS/gated"'}}"#);
    cluster.marks.started("work", 1);

    let shown = cluster.remora(&["doctor"]).ok();

    for words in ["commits durably", "w1, w2: can be probed and fenced", "0 failures"] {
        assert!(shown.contains(words), "{words:?} is not in:\n{shown}");
    }
    cluster.marks.open("work");
    run.ends("succeeded");
    cluster.marks.assert_finished_once("work", 1);
    until("the tombstone to be cleared away", || {
        fs::read_dir(host.data_dir().join("attempts")).unwrap().count() == 0
    });
}

#[test]
fn each_way_in_which_fencing_breaks_gets_its_own_remedy() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let [mut down, locked, probing, misled, open] =
        ["down", "locked", "probing", "misled", "open"].map(|name| cluster.worker(name));
    let key = fs::read_to_string(cluster.path("master_key.pub")).unwrap();
    down.sshd = None;
    let keys = |host: &crate::harness::Host| host.dir.join("authorized_keys");
    let edit = |host, old, new| {
        fs::write(keys(host), fs::read_to_string(keys(host)).unwrap().replace(old, new)).unwrap();
    };
    fs::write(keys(&locked), "").unwrap();
    fs::write(keys(&open), &key).unwrap();
    edit(&probing, " fence ", " probe ");
    edit(&misled, "/data\"", "/other\"");
    let mut rekeyed = cluster.host("rekeyed");
    cluster.start_worker(&mut rekeyed, &["--ssh-host-key=down/host_key.pub"]);
    let mut bare = cluster.host("bare");
    let mut command = cluster.worker_command(&bare);
    command.env_remove("REMORA_SSH").env_remove("REMORA_SSH_HOST_KEY");
    cluster.start_worker_with(&mut bare, &mut command);

    let checkup = cluster.doctor();

    assert_eq!(checkup.code, Some(1));
    checkup.has("fencing", "failed down", &["refused", "start sshd"]);
    checkup.has("fencing", "failed probing", &["does not fence", "authorized_keys"]);
    checkup.has("fencing", "failed misled", &["only be used on", "misled/data\""]);
    checkup.has("fencing", "failed rekeyed", &["host key", "--ssh-host-key"]);
    checkup.has("fencing", "warning open", &["any program", "restrict"]);
    checkup.has("fencing", "warning bare", &["no --ssh", "nothing can prove its death"]);
    checkup.has("fencing", "failed locked", &["not accepted", "authorized_keys"]);

    let advice = checkup.lines("fencing").into_iter().find(|it| it.starts_with("failed locked"));
    let options = advice.unwrap().split('`').nth(1).unwrap().to_owned();
    fs::write(keys(&locked), format!("{options} {key}")).unwrap();
    cluster.doctor().has("fencing", "ok locked", &[]);

    fs::remove_file(cluster.path("master_key")).unwrap();
    cluster.doctor().has("fencing", "failed locked", &["cannot be read", "its --ssh-key"]);
    let keygen = ["-q", "-t", "ed25519", "-N", "hunter2", "-f", "master_key"];
    Outcome::of(Command::new("ssh-keygen").args(keygen).current_dir(cluster.dir.path())).ok();
    Outcome::of(&mut cluster.master_command(0)).fails(2, &["has a passphrase"]);
}

#[test]
fn a_lost_worker_whose_tasks_cannot_be_fenced_fails_until_it_is_declared_dead() {
    let cluster = Cluster::new().impatient();
    let (_master, mut host) = (cluster.master(0), cluster.worker("w1"));
    cluster.start("job", r#"tasks: {work: {run: 'bash "$MARKS/gated"', if_unreachable: wait}}"#);
    cluster.marks.started("work", 1);
    host.sshd = None;
    host.kill_worker();
    cluster.until_worker_is("w1", "lost");

    cluster.doctor().has("fencing", "failed w1 is lost", &["refused", "declare-dead"]);

    cluster.remora(&["workers", "declare-dead", "w1"]).ok();
    assert_eq!(cluster.doctor().lines("fencing"), [""; 0]);
}

#[test]
fn every_master_is_asked_with_its_own_keys() {
    let cluster = Cluster::with_room_for(3).with_secret_key();
    let _sound = cluster.master(0);
    let _host = cluster.worker("w1");
    cluster.set_secret("db", "hunter2").ok();
    let mut keyless = remora(cluster.dir.path());
    keyless.args(["master", "--listen", &cluster.addresses[1].to_string()]);
    let _keyless =
        cluster.start_master(1, keyless.args(["--database-url", &cluster.postgres.url()]));
    let ask = |flags: &[&str]| {
        cluster.remora(&[&["doctor", "--json", "--connect-timeout=1s"], flags].concat())
    };

    let checkup = Checkup::of(ask(&[]));
    assert_eq!(checkup.code, Some(1));
    checkup.has("fencing", "ok w1", &[]);
    checkup.has("fencing", "failed w1", &["no --ssh-key"]);
    checkup.has("secrets", "ok", &[]);
    checkup.has("secrets", "failed", &["1 of 1", "--secret-key-file"]);
    checkup.has("secrets", "warning", &["different keys"]);
    checkup.has("master", "failed", &[&cluster.url(2)]);
    assert_eq!(checkup.lines("workers"), [""; 0]);

    Checkup::of(ask(&["--url", &cluster.url(1)])).has("workers", "warning w1", &["REMORA_URL"]);
    assert_eq!(ask(&["--url", &cluster.url(2)]).code, Some(3));
    ask(&["--token", &cluster.worker_token]).fails(2, &["needs the role admin"]);
}

#[test]
fn a_database_that_can_lose_commits_or_is_away_fails() {
    let mut cluster = Cluster::with_own_server(1);
    cluster.postgres.query("alter role remora set synchronous_commit = off");
    let _master = cluster.master(0);

    let checkup = cluster.doctor();
    assert_eq!(checkup.code, Some(1));
    checkup.has("database", "failed", &["synchronous_commit is off", "role"]);

    cluster.postgres.crash();
    let checkup = Checkup::of(cluster.remora(&["doctor", "--json", "--connect-timeout=1s"]));
    assert_eq!(checkup.code, Some(3));
    checkup.has("master", "failed - cannot reach", &["database"]);
}

/// Sets one process's clock, and not the machine's.
const CLOCK: &str = r#"
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += atol(getenv("AHEAD"));
    return result;
}
"#;

#[test]
fn a_wrong_clock_is_found_on_the_host_that_has_it() {
    let cluster = Cluster::new();
    cluster.write("clock.c", CLOCK);
    let build = ["-shared", "-fPIC", "-o", "clock.so", "clock.c"];
    Outcome::of(Command::new("cc").args(build).current_dir(cluster.dir.path())).ok();
    let skew = |mut command: Command, seconds: &str| {
        command.env("LD_PRELOAD", cluster.path("clock.so")).env("AHEAD", seconds);
        command
    };
    let _master = cluster.start_master(0, &mut skew(cluster.master_command(0), "3600"));
    let (_right, mut wrong) = (cluster.worker("right"), cluster.host("wrong"));
    let mut command = skew(cluster.worker_command(&wrong), "-600");
    cluster.start_worker_with(&mut wrong, &mut command);

    let checkup = cluster.doctor();

    checkup.has("clock", "failed - is 3", &["ahead of", "NTP"]);
    checkup.has("clock", "ok right", &[]);
    checkup.has("clock", "failed wrong", &["behind"]);
}

#[test]
fn a_connection_is_tried_from_the_workers_that_would_use_it() {
    let mut cluster = Cluster::new().with_secret_key();
    cluster.worker_env.push(("PATH".to_owned(), PATH.clone()));
    let toys = Toys::new(cluster.dir.path(), &["tattles"]);
    let _master = cluster.master(0);
    let (_plain, mut edge) = (cluster.worker("plain"), cluster.host("edge"));
    cluster.start_worker(&mut edge, &["--label=zone=db", &toys.flag()]);
    cluster.set_secret("token", "a-wrong-token").ok();
    cluster.write("plugins/engine/token", "the-right-token");

    let sql = |address: std::net::SocketAddr, user: &str| json!({"engine": "postgres", "host": address.ip(), "port": address.port(), "database": cluster.postgres.database, "user": user});
    let (database, secret) = (cluster.postgres.address, |name| json!({"token": {"secret": name}}));
    let connections = [
        ("good", "sql", sql(database, "remora")),
        ("stranger", "sql", sql(database, "nobody")),
        ("spare", "sql", sql(free_address(), "remora")),
        ("toy", "toy", secret("token")),
        ("idle", "toy", secret("token")),
        ("unset", "toy", secret("none")),
        ("web", "http", json!({"base_url": format!("http://{}", free_address())})),
    ];
    let connections = connections.map(|(name, r#type, with)| {
        format!(
            "{}\n---\n",
            json!({"kind": "connection", "name": name, "type": r#type, "with": with})
        )
    });
    let tasks = "tasks:
  a: {uses: sql, with: {connection: good, script: select 1}, worker: {zone: db}}
  b: {uses: sql, with: {connection: stranger, script: select 1}}
  c: {uses: sql, with: {connection: good, script: select 1}, worker: {zone: moon}}
  d: {uses: tattles, with: {connection: toy, seconds: 1}}";
    cluster.apply("job", &(connections.concat() + tasks));

    let checkup = cluster.doctor();

    let expected: [(&str, &[&str]); 11] = [
        ("ok edge good answers", &[]),
        ("warning - good", &["zone=moon"]),
        ("failed edge stranger", &["\"nobody\" does not exist", "rights"]),
        ("failed plain stranger", &[]),
        ("warning edge spare", &["refused", "start the engine"]),
        ("warning plain spare", &[]),
        ("failed edge toy: bad token ***", &[]),
        ("skipped - idle", &[]),
        ("warning - unset", &["remora secret set none"]),
        ("skipped edge web", &[]),
        ("skipped plain web", &[]),
    ];
    for (start, words) in expected {
        checkup.has("connection", start, words);
    }
    assert_eq!(checkup.lines("connection").len(), expected.len());
    cluster.set_secret("token", "the-right-token").ok();
    cluster.doctor().has("connection", "ok edge toy answers", &[]);
}
