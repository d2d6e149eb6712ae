//! Alerts, to local servers.

use serde_json::json;

use super::inbox::Inbox;
use super::{assert_has, column};
use crate::harness::{Cluster, free_address, until};

fn connect(cluster: &Cluster, inbox: &Inbox) {
    let with = json!({"url": format!("http://{}/hook", inbox.http)});
    cluster.apply("ops", &format!("kind: connection\nname: ops\ntype: webhook\nwith: {with}"));
}

#[test]
fn an_alert_outlives_a_dead_master_and_a_server_that_is_down() {
    let (cluster, inbox) = (Cluster::new(), Inbox::start());
    let mut master = cluster.master(0);
    connect(&cluster, &inbox);
    inbox.set_down(true);
    let run =
        cluster.start("job", "alerts: ops\nparams: {ok: false}\ntasks: {t: {assert: params.ok}}");
    run.ends("failed");
    until("a failed try", || cluster.remora(&["alerts"]).ok().contains("503 Service Unavailable"));
    master.kill();
    inbox.set_down(false);
    let _master = cluster.master(0);

    let post = inbox.post("failed");
    assert_eq!((&post["workflow"], post["run"].to_string()), (&json!("job"), run.id.clone()));
    assert_eq!(post["message"], "t: `params.ok` is false");

    // Only the second of these follows the failure.
    for date in [&["--date=2020-01-01"][..], &[], &[]] {
        cluster.remora(&[&["trigger", "job", "-p", "ok=true", "--wait"], date].concat()).ok();
    }
    cluster.remora(&["mark", &run.id, "t", "succeeded", "--reason=by hand"]).ok();
    until("all to be sent", || {
        inbox.posts().iter().map(|post| post["count"].as_u64().unwrap()).sum::<u64>() == 3
    });
    let alerts = cluster.remora(&["alerts", "--json"]).json();
    assert_eq!(column(&alerts, "event"), ["recovered", "recovered", "failed"]);
    assert_eq!(column(&alerts, "run"), [1, 3, 1]);
}

#[test]
fn a_run_that_never_starts_is_late_and_a_skipped_tick_is_told() {
    let (cluster, inbox) = (Cluster::new(), Inbox::start());
    let _master = cluster.master(0);
    connect(&cluster, &inbox);
    let schedule = "schedule: {cron: '* * * * * ?', overlap: skip}";
    cluster.apply(
        "job",
        &format!("{schedule}\ndeadline: 2s\nalerts: ops\ntasks: {{t: {{run: 'true'}}}}"),
    );
    assert_has(&inbox.post(r#""late""#)["message"], "0 of 1 tasks have ended");
    assert_has(&inbox.post("tick_skipped")["message"], "would have overlapped");

    cluster
        .apply("queued", "max_active_runs: 1\ndeadline: 1s\nalerts: ops\ntasks: {t: {sleep: 1h}}");
    let [_, second] = [0, 1].map(|_| cluster.trigger("queued"));
    assert_eq!(inbox.post("it has not started")["run"].to_string(), second.id);
}

#[test]
fn a_lost_worker_a_wait_for_its_host_and_an_unconfirmed_kill_are_told() {
    let (cluster, inbox) = (Cluster::new().impatient(), Inbox::start());
    let (_master, mut host) = (cluster.master(0), cluster.worker("w1"));
    connect(&cluster, &inbox);
    let alerts =
        "alerts: {connection: ops, events: [worker_lost, host_unreachable, unconfirmed_kill]}";
    let tasks = crate::hosts::gated(&[("work", "if_unreachable: restart"), ("careful", "")]);
    cluster.start("job", &format!("{alerts}\n{tasks}"));
    for task in ["work", "careful"] {
        cluster.marks.started(task, 1);
    }
    host.sshd = None;
    host.kill_worker();

    assert_has(&inbox.post("worker_lost")["message"], ": worker w1 was lost");
    let message = &inbox.post("host_unreachable")["message"];
    assert_has(message, "careful: the host of worker w1 cannot be reached");
    assert_has(message, "remora workers declare-dead w1");
    inbox.post("unconfirmed_kill");
}

#[test]
fn slack_and_mail_get_a_tasks_words_as_text_and_no_secret_shows() {
    let (cluster, inbox) = (Cluster::new().with_secret_key(), Inbox::start());
    let (_master, _host) = (cluster.master(0), cluster.worker("w1"));
    cluster.set_secret("slack", &format!("http://{}/T0KEN-0F-SLACK", inbox.http)).ok();
    cluster.set_secret("mail", "hunter2").ok();
    let mail = json!({
        "host": inbox.smtp.ip(), "port": inbox.smtp.port(), "tls": "none",
        "user": "remora", "password": {"secret": "mail"},
        "from": "Remora <remora@example.com>", "to": ["a@example.com", "b@example.com"],
    });
    let connections = format!(
        "{{kind: connection, name: slack, type: webhook, with: {{url: {{secret: slack}}, preset: slack}}}}\n---\n\
         {{kind: connection, name: mail, type: smtp, with: {mail}}}\n---\n"
    );
    cluster.write("bad.yaml", connections.replace("b@example.com", "b"));
    cluster.remora(&["apply", "bad.yaml"]).fails(2, &["`to` is not a mail address"]);
    let task = r#"{run: 'echo "REMORA_ERROR=<!channel> & co" >> "$REMORA_OUTPUT"; false'}"#;
    cluster
        .start("job", &format!("{connections}alerts: [slack, mail]\ntasks: {{t: {task}}}"))
        .ends("failed");

    assert_has(
        &inbox.post("failed")["text"],
        r"t: &lt;!channel&gt; &amp; co\nSee: remora status 1",
    );
    let mail = inbox.mail();
    for words in [
        "AUTH PLAIN AHJlbW9yYQBodW50ZXIy",
        "RCPT TO:<b@example.com>",
        "Subject: [Remora] job, run 1",
        "t: <!channel> & co",
    ] {
        assert_has(&mail, words);
    }
    cluster.postgres.assert_lacks("T0KEN-0F-SLACK");
}

#[test]
fn a_server_that_hangs_holds_up_no_other() {
    let (cluster, inbox) = (Cluster::new(), Inbox::start());
    let _master = cluster.master(0);
    let silent = std::net::TcpListener::bind(free_address()).unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    cluster.apply(
        "silent",
        &format!("{{kind: connection, name: silent, type: webhook, with: {{url: '{url}'}}}}"),
    );
    connect(&cluster, &inbox);
    cluster.apply("noisy", "alerts: silent\ntasks: {t: {assert: false}}");
    let backfill = ["backfill", "noisy", "--from=2025-01-01", "--to=2025-02-09", "--wait"];
    assert_eq!(cluster.remora(&backfill).code, Some(1));

    cluster.start("job", "alerts: ops\ntasks: {t: {assert: false}}");
    inbox.post("failed");
    let tries = column(&cluster.remora(&["alerts", "--json"]).json(), "tries");
    assert!(tries.iter().filter(|tries| **tries == 0).count() > 30, "{tries:?}");
}

#[test]
fn a_recipient_that_is_refused_or_put_off_keeps_a_mail_from_no_other() {
    let (cluster, inbox) = (Cluster::new(), Inbox::start());
    let _master = cluster.master(0);
    let mail = json!({
        "host": inbox.smtp.ip(), "port": inbox.smtp.port(), "tls": "none",
        "hello_name": "m1.example.com", "from": "remora@example.com",
        "to": ["gone@example.com", "grey@example.com", "ada@example.com"],
    });
    let connection = format!("{{kind: connection, name: mail, type: smtp, with: {mail}}}");
    inbox.set_down(true);
    cluster
        .start("job", &format!("{connection}\n---\nalerts: mail\ntasks: {{t: {{assert: false}}}}"));

    let first = inbox.mail();
    assert_has(&first, "EHLO m1.example.com");
    assert_has(&first, "RCPT TO:<ada@");
    inbox.set_down(false);
    let second = inbox.mail();
    assert!(second.contains("RCPT TO:<grey@") && !second.contains("RCPT TO:<ada@"), "{second}");
    until("the record", || {
        cluster.remora(&["alerts"]).ok().contains("sent, but gone@example.com was refused")
    });
}
