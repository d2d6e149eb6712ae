//! Changing, testing and deleting resources; removing workers; old addresses; aborted uploads.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{GATED, worker_of};
use crate::access::Browser;
use crate::harness::{Cluster, Outcome, end_tasks, free_address, http, until};

fn run(cluster: &Cluster, command: &str) -> Outcome {
    cluster.remora(&Vec::from_iter(command.split(' ')))
}

fn run_as(cluster: &Cluster, token: &str, command: &str) -> Outcome {
    let words = Vec::from_iter(command.split(' '));
    Outcome::of(cluster.command(&words).env("REMORA_TOKEN", token))
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|it| text.contains(it)), "{words:?} are not all in:\n{text}");
}

#[test]
fn two_people_cannot_overwrite_each_other_and_a_runner_changes_nothing() {
    let cluster = Cluster::new().with_secret_key();
    let _master = cluster.master(0);
    let [ann, bo, runner] = [("ann", "operator"), ("bo", "operator"), ("cy", "runner")]
        .map(|(name, role)| cluster.token(name, &format!("--role {role}")));
    let db = "{kind: connection, name: db, type: sql,
               with: {engine: postgres, host: first, database: d, user: u, password: hunter2}}";
    cluster.apply("db", db);

    let shown = run_as(&cluster, &ann, "connection show db").ok();
    assert_has(&shown, &["host: first", "(hidden)", "comes from a file", "nothing uses it"]);
    // As an editor on Windows saves it.
    let saved = format!("\u{feff}{}", shown.replace("first", "anns").replace('\n', "\r\n"));
    cluster.write("ann.yaml", saved);
    cluster.write("bo.yaml", shown.replace("first", "bos"));
    for outcome in ["updated", "unchanged"] {
        assert_has(&run_as(&cluster, &ann, "connection set db ann.yaml").ok(), &[outcome]);
    }
    run_as(&cluster, &bo, "connection set db bo.yaml")
        .fails(2, &["ann has changed", "--overwrite"]);
    run_as(&cluster, &bo, "connection set db db.yaml").fails(2, &["exists already"]);
    run_as(&cluster, &bo, "connection set other bo.yaml").fails(2, &["`name: other`"]);
    let stored = "select settings ->> 'host' || ' ' || (settings ->> 'password') from connections";
    assert_eq!(cluster.postgres.query(stored), "anns hunter2");
    assert_has(&run(&cluster, "apply db.yaml").stderr, &["undoes what ann has changed"]);

    cluster.write("office.yaml", "{kind: calendar, name: x, years: {from: 1970, to: 2100}}");
    for command in ["var set x 1", "pool set x 1", "calendar set x office.yaml"] {
        run(&cluster, command).ok();
    }
    cluster.set_secret("x", "first-value").ok();
    cluster.apply("job", "{calendar: x, tasks: {a: {pool: x, secrets: {S: x}, run: 'true', env: {V: '{{ vars.x }}'}}}}");
    let holiday = run(&cluster, "calendar show x").ok() + "\nholidays: [2027-01-01]";
    for (kind, text) in [
        ("variable", "2"),
        ("secret", "second-value"),
        ("pool", "{kind: pool, name: x, slots: 2}"),
        ("calendar", holiday.as_str()),
    ] {
        let path = format!("resources/{kind}/x");
        let seen: Value = cluster.api(Method::GET, &path).send().unwrap().json().unwrap();
        assert_eq!(seen["used_by"], json!([{"kind": "workflow", "name": "job"}]));
        assert!(!seen.to_string().contains("first-value"));
        let put = |text: &str| {
            let body = json!({"text": text, "revision": seen["revision"]});
            cluster.api(Method::PUT, &path).json(&body).send().unwrap().status().as_u16()
        };
        let (one, other) = (text, text.replace("2027", "2028").replace("2}", "3}") + " ");
        let mut statuses = std::thread::scope(|scope| {
            [one, &other].map(|text| scope.spawn(move || put(text))).map(|it| it.join().unwrap())
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 409], "{kind}");
        let command = if kind == "variable" { "var" } else { kind };
        let revision = seen["revision"].as_str().unwrap();
        run(&cluster, &format!("{command} delete x --if-revision {revision}"))
            .fails(2, &["has changed"]);
        run(&cluster, &format!("{command} delete x")).fails(2, &["used by the workflow job"]);
        assert_has(&run(&cluster, &format!("{command} list")).ok(), &["the workflow job"]);
        assert_has(&run(&cluster, &format!("{command} test x")).stdout, &[" x"]);
        for verb in ["delete", "test"] {
            run_as(&cluster, &runner, &format!("{command} {verb} x")).fails(2, &["runner"]);
        }
    }
    assert_eq!(
        run(&cluster, "workflows --json").json()[0]["version"],
        2,
        "it follows its calendar"
    );
    assert_has(&run(&cluster, "calendar test x --date 2027-01-02").ok(), &["is a day off"]);
    for command in ["var set x 3", "connection set db bo.yaml --overwrite"] {
        run_as(&cluster, &runner, command).fails(2, &["runner"]);
    }
    assert!(!run_as(&cluster, &runner, "connection show db").ok().contains("host"));

    run(&cluster, "workflows delete job").ok();
    for command in ["var", "secret", "pool", "calendar"] {
        run(&cluster, &format!("{command} delete x")).ok();
        assert_eq!(run(&cluster, &format!("{command} list --json")).json(), json!([]));
    }
    run(&cluster, "apply job.yaml").fails(2, &["unknown pool"]);
    assert_has(&run(&cluster, "audit").ok(), &["deleted the pool x", "updated the connection db"]);
}

#[test]
fn a_deletion_strands_neither_a_live_run_nor_one_that_is_retried_later() {
    let cluster = Cluster::new().with_secret_key();
    let _servers = (cluster.master(0), cluster.worker("w1"));
    let connection = |with: &str| {
        let address = free_address();
        let with = format!(
            "engine: postgres, host: {}, port: {}, database: d, user: u{with}",
            address.ip(),
            address.port()
        );
        cluster
            .apply("db", &format!("{{kind: connection, name: db, type: sql, with: {{{with}}}}}"));
    };
    connection(", password: {secret: old}");
    cluster.set_secret("old", "hunter2").ok();
    run(&cluster, "pool set one 1").ok();
    let job = cluster.start(
        "job",
        r#"tasks:
            work: {run: 'bash "$MARKS/gated"', pool: one, connections: [db]}
            pooled: {run: 'true', pool: one, needs: work}
            query: {uses: sql, needs: pooled, with: {connection: db, script: select 1}}"#,
    );
    cluster.marks.started("work", 1);
    assert_has(&run(&cluster, "pool show one").ok(), &["held by work of run 1 of job"]);
    cluster.write(
        "http.yaml",
        format!(
            "{{kind: connection, name: db, type: http, with: {{base_url: '{}'}}}}",
            cluster.url(0)
        ),
    );
    run(&cluster, "connection set db http.yaml --overwrite").fails(2, &["its type cannot change"]);

    connection("");
    cluster.apply("job", "tasks: {work: {run: 'true'}}");
    let deletions = ["pool delete one", "connection delete db", "secret delete old"];
    for command in deletions {
        run(&cluster, command).fails(2, &["used by run 1 of job"]);
    }
    run(&cluster, "cancel 1").ok();
    job.ends("cancelled");
    until("the attempt to close", || {
        cluster.postgres.query("select count(*) from attempts where open") == "0"
    });
    for command in deletions {
        run(&cluster, command).ok();
    }

    run(&cluster, "mark 1 work succeeded --reason seen").ok();
    run(&cluster, "retry 1").ok();
    let reason = job.ends("failed")["reason"].to_string();
    assert_has(&reason, &["the connection db has been deleted"]);
    assert_eq!(job.task("pooled")["state"], "succeeded");
}

#[test]
fn a_connection_is_tested_from_workers_of_any_master_and_its_secret_goes_only_where_it_may() {
    let cluster = Cluster::with_room_for(2).with_secret_key();
    let _masters = [0, 1].map(|index| cluster.master(index));
    let test = |command: &str| run(&cluster, &format!("{command} --url {}", cluster.url(0)));
    let address = cluster.postgres.address;
    let with = json!({
        "engine": "postgres", "host": address.ip(), "port": address.port(), "user": "{{ vars.user }}",
        "database": cluster.postgres.database, "password": {"secret": "pw"},
    });
    cluster.apply(
        "db",
        &json!({"kind": "connection", "name": "db", "type": "sql", "with": with}).to_string(),
    );
    let fails = |command: &str, words: &[&str]| {
        let outcome = test(command);
        assert_eq!(outcome.code, Some(1), "{outcome:?}");
        assert_has(&outcome.stdout, words);
    };
    fails("connection test db", &["variable"]);
    run(&cluster, "var set user remora").ok();
    fails("connection test db", &["pw"]);
    cluster.set_secret("pw", "hunter2").ok();
    fails("connection test db", &["no live worker"]);

    let _workers = [worker_of(&cluster, 0, "near", "1"), worker_of(&cluster, 1, "far", "1")];
    test("connection test db").fails(2, &["name the worker", "far, near"]);
    assert_eq!(test("connection test db --worker far").ok(), "ok       far: db answers");
    cluster.apply("job", "tasks: {q: {uses: sql, with: {connection: db, script: select 1}}}");
    assert_has(&test("secret test pw").ok(), &["can read the secret pw", "far, near: db answers"]);
    run(&cluster, "var set user nobody").ok();
    fails("var test user", &["failed   far, near: db", "nobody"]);
    cluster.apply(
        "job",
        "tasks: {q: {uses: sql, worker: {zone: db}, with: {connection: db, script: select 1}}}",
    );
    test("connection test db --worker far").fails(2, &["no live worker that could run"]);
}

#[test]
fn a_drain_outlasts_a_new_data_directory_and_a_lost_worker_is_removed() {
    let cluster = Cluster::new().impatient();
    let _master = cluster.master(0);
    let mut host = cluster.worker("w1");
    let job = cluster.start("job", GATED);
    cluster.marks.started("work", 1);
    let drained = run(&cluster, "workers drain w1").ok();
    assert_eq!(drained, "drained worker w1: it gets no new tasks, and still runs 1 task");
    run(&cluster, "workers remove w1").fails(2, &["is alive"]);
    host.sshd = None;
    host.kill_worker();
    cluster.until_worker_is("w1", "lost");
    run(&cluster, "workers remove w1").fails(2, &["may still run", "declare-dead w1"]);

    let mut other = cluster.host("other");
    cluster.start_worker(&mut other, &["--name", "w1"]);
    let row = cluster.worker_row("w1");
    assert_eq!((&row["state"], &row["stranded"]), (&json!("draining"), &json!(1)));
    let browser = Browser::sign_in(&cluster, &cluster.admin_token);
    let page = |path: &str| browser.get(path).text().unwrap();
    assert_has(&page("/workers"), &["/workers/w1/declare-dead", "an earlier worker", "· job"]);
    other.kill_worker();
    cluster.until_worker_is("w1", "lost");
    run(&cluster, "workers undrain w1").ok();
    assert_has(&page("/"), &["Worker w1"]);

    end_tasks(&host.data_dir());
    let declared = run(&cluster, "workers declare-dead w1").ok();
    assert_eq!(declared, "declared worker w1 dead, and released 1 task");
    assert_has(&run(&cluster, "workers").ok(), &["lost (declared dead)"]);
    assert!(!page("/").contains("Worker w1"));
    assert_has(&page("/workers?declared=w1"), &["No task waits for the host of w1 any more."]);
    assert_eq!(run(&cluster, "workers remove w1").ok(), "removed worker w1");
    assert_eq!(cluster.worker_row("w1"), Value::Null);
    run(&cluster, "workers remove w1").fails(2, &["there is no worker w1"]);

    // Its return must not be taken for a database that has gone back in time.
    cluster.start_worker(&mut other, &["--name", "w1"]);
    cluster.marks.open("work");
    job.ends("succeeded");
    assert_eq!(cluster.worker_row("w1")["state"], "online");
    assert_eq!(cluster.postgres.query("select lost_beats from timeline"), "0");
}

#[test]
fn an_old_address_leads_to_the_renamed_workflow_until_another_takes_the_name() {
    const SECRET: &str = "a-token-of-some-length";
    let cluster = Cluster::new().with_secret_key();
    let _master = cluster.master(0);
    cluster.set_secret("hook", SECRET).ok();
    let rest = "webhook: {token: hook, id: /id}\ntasks: {a: {assert: 'true'}}";
    cluster.apply("first", rest);
    cluster.apply("second", &format!("renamed_from: first\n{rest}"));
    cluster.apply("日报", &format!("renamed_from: second\n{rest}"));
    let new = "%E6%97%A5%E6%8A%A5";

    let browser = Browser::sign_in(&cluster, &cluster.admin_token);
    for (old, new) in [
        ("/workflows/default/first", format!("/workflows/default/{new}")),
        (
            "/workflows/default/second/source?version=1",
            format!("/workflows/default/{new}/source?version=1"),
        ),
        ("/audit?workflow=first&by=admin", format!("/audit?by=admin&workflow=default%2F{new}")),
        ("/runs?workflow=first", format!("/runs?workflow=default%2F{new}")),
    ] {
        assert_eq!(browser.get(old).headers()["location"], &new);
        assert_eq!(browser.get(&new).status(), 200);
    }
    let moved = cluster.api(Method::GET, "workflows/default/first/ticks").send().unwrap();
    assert_eq!(moved.headers()["location"], &format!("/api/v1/workflows/default/{new}/ticks"));
    run(&cluster, "workflows delete first").fails(2, &["it is now named 日报"]);
    let hook = http().post(format!("{}/hooks/default/first", cluster.url(0))).bearer_auth(SECRET);
    assert_eq!(hook.body(r#"{"id": "1"}"#).send().unwrap().status(), 200);
    assert_eq!(cluster.runs("日报").len(), 1);

    let stranger =
        Browser::sign_in(&cluster, &cluster.token("s", "--role admin --namespace sales"));
    let refused = stranger.get("/workflows/default/first");
    assert!(refused.status().is_client_error() && !refused.text().unwrap().contains("日报"));
    cluster.apply("first", rest);
    assert_eq!(browser.get("/workflows/default/first").status(), 200);
    let missing = cluster.api(Method::GET, "workflows/default/first/versions/9").send().unwrap();
    assert_eq!(missing.status(), 404);
}

#[test]
fn an_upload_that_no_apply_has_used_is_cleared_with_no_retention_flag() {
    let cluster = Cluster::new();
    let mut master = cluster.master(0);
    let upload = |contents: &'static str| {
        let path = format!("files/{}", hex::encode(Sha256::digest(contents)));
        cluster.api(Method::PUT, &path).body(contents).send()
    };
    cluster.write("job.sh", "used");
    cluster.apply("job", "{files: [job.sh], tasks: {a: {run: cat job.sh}}}");
    assert_eq!(upload("whole").unwrap().status(), 204);
    // This leaves what a master does that dies between a file's chunks and its row.
    cluster.postgres.query(
        "create function stall() returns trigger language plpgsql as 'begin raise exception ''lost''; end';
         create trigger stall before insert on files execute function stall()",
    );
    assert_eq!(upload("cut off").unwrap().status(), 500);
    master.kill();
    cluster.postgres.query(
        "drop trigger stall on files;
         update uploads set touched_at = now() - interval '61m'; update files set stored_at = now() - interval '61m'",
    );
    let stored =
        "select string_agg(convert_from(data, 'UTF8'), ', ' order by data) from file_chunks";
    assert_eq!(cluster.postgres.query(stored), "cut off, used, whole");

    master = cluster.master(0);
    until("the uploads to be settled", || {
        cluster.postgres.query("select count(*) from uploads") == "0"
    });
    assert_eq!(cluster.postgres.query(stored), "used");
    assert_eq!(upload("under way").unwrap().status(), 204);
    fs::write(cluster.path("job.sh"), "cut off").unwrap();
    run(&cluster, "apply job.yaml").ok();
    assert_eq!(cluster.postgres.query(stored), "cut off, under way, used");
    drop(master);
}
