//! Many requests at once, and the work that goes on beside them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use reqwest::Method;
use serde_json::Value;

use super::{GATED, QUICK, worker_of};
use crate::harness::{Cluster, DEADLINE, get, until};

/// Sends the head of a request, and leaves the rest to the caller.
fn begin(cluster: &Cluster, line: &str, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(cluster.addresses[0]).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    let token = &cluster.admin_token;
    let headers = format!("host: x\r\nauthorization: Bearer {token}\r\ncontent-length: {length}");
    write!(stream, "{line} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream
}

fn status_of(stream: &mut TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into_owned()
}

#[test]
fn reads_that_take_every_connection_they_can_get_delay_no_lease_and_no_commit() {
    let cluster = Cluster::new();
    let (_master, postgres) = (cluster.master(0), &cluster.postgres);
    let _host = worker_of(&cluster, 0, "w1", "1");
    let run = cluster.start("job", &GATED.replace("}}", "}, next: {needs: work, run: 'true'}}"));
    cluster.marks.started("work", 1);
    postgres.query("create table thaw ()");

    thread::scope(|scope| {
        scope.spawn(|| {
            postgres.query(
                "do $$ begin
                    lock table audit;
                    while not exists (select from thaw) and clock_timestamp() < now() + interval '90s' loop
                        perform pg_sleep(0.05);
                    end loop;
                 end $$",
            )
        });
        let sessions = |event: &str| {
            postgres.query(&format!(
                "select count(*) from pg_stat_activity
             where datname = current_database() and wait_event = '{event}'"
            ))
        };
        until("the lock", || sessions("PgSleep") == "1");
        let _readers = [(); 40].map(|()| begin(&cluster, "GET /api/v1/audit", 0));
        until("the reads to stall", || sessions("relation") == "3");
        let stalled = "select min(query_start) from pg_stat_activity
             where datname = current_database() and wait_event = 'relation'";
        let since = postgres.query(stalled);

        let heard = postgres.query("select heard_at from workers");
        until("a renewal", || postgres.query("select heard_at from workers") != heard);
        cluster.marks.open("work");
        until("the run", || postgres.query("select state from runs") == "succeeded");
        assert_eq!((sessions("relation"), postgres.query(stalled)), ("3".to_owned(), since));
        postgres.query("insert into thaw default values");
    });
    run.ends("succeeded");
    cluster.marks.assert_finished_once("work", 1);
}

#[test]
fn a_crowd_that_reads_a_large_run_gets_all_of_it_and_each_only_what_is_its_own() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    let each = "{for_each: '{{ range(9000) }}', run: 'true', worker: {absent: x}}";
    let large = cluster.start("large", &format!("tasks: {{each: {each}}}"));
    let colleague = cluster.token("colleague", "--role viewer --namespace default");
    cluster.write("own.yaml", QUICK);
    cluster.remora(&["apply", "own.yaml", "--namespace", "sales"]).ok();
    let outsider = cluster.token("outsider", "--role viewer --namespace sales");
    let url = format!("{}/api/v1/runs/{}", cluster.url(0), large.id);
    let _never_reads = begin(&cluster, &format!("GET /api/v1/runs/{}", large.id), 0);

    thread::scope(|scope| {
        for token in [&cluster.admin_token, &colleague, &outsider].repeat(8) {
            let (url, is_outsider) = (&url, *token == outsider);
            scope.spawn(move || {
                let reply = get(url, Some(token)).unwrap();
                assert_eq!(reply.status(), if is_outsider { 404 } else { 200 });
                assert_eq!(reply.text().unwrap().contains("each[8999]"), !is_outsider);
            });
        }
        cluster.start("quick", QUICK).ends("succeeded");
    });

    // A shared reply is never older than the request.
    cluster.remora(&["cancel", &large.id]).ok();
    let status: Value = get(&url, Some(&colleague)).unwrap().json().unwrap();
    assert!(
        matches!(status["state"].as_str(), Some("cancelling" | "cancelled")),
        "{}",
        status["state"]
    );
    large.ends("cancelled");
}

#[test]
fn applies_take_turns_and_one_that_is_slow_to_arrive_keeps_out_no_other() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let mut slow = begin(&cluster, "POST /api/v1/apply", 2);
    slow.write_all(b"{").unwrap();

    let wrong = serde_json::json!({"sources": [{"path": "a.yaml", "text": "tasks: {a: {}}"}]});
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                let reply = cluster.api(Method::POST, "apply").json(&wrong).send().unwrap();
                assert!(reply.text().unwrap().contains("nothing was applied"));
            });
        }
        cluster.apply("job", QUICK);
    });
    slow.write_all(b"]").unwrap();
    assert_eq!(status_of(&mut slow), "400");
}
