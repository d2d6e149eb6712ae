//! What traces and lineage events cost, and their bound. tests/tools/test_exports.py has their contents.

use std::net::TcpListener;

use remora_store::EXPORTS_LIMIT;

use super::proxy::{ENDED, Proxy};
use super::worker_of;
use crate::harness::{Cluster, get, until};

const CHAIN: &str = r#"
tasks:
  one: {run: 'echo "[$TRACEPARENT]" >> "$MARKS/contexts"'}
  two: {run: 'echo "[$TRACEPARENT]" >> "$MARKS/contexts"', needs: [one], env: {TRACEPARENT: own}}
"#;

#[test]
fn exports_add_no_round_trip_to_a_commit_and_a_server_that_hangs_loses_only_the_oldest() {
    let cluster = Cluster::new();
    let count = |sink: &str| {
        cluster.postgres.query(&format!("select count(*) from exports where sink = '{sink}'"))
    };
    let proxy = Proxy::to(&cluster);
    // Every statement of a sender binds the name of its sink.
    let of_senders = || proxy.statements_with("traces") + proxy.statements_with("lineage");
    of_senders();
    let mut master = proxy.master(&cluster, 0);
    let _host = worker_of(&cluster, 0, "w1", "1");
    cluster.start("chain", CHAIN).ends("succeeded");
    assert_eq!((of_senders(), count("traces"), count("lineage")), (0, "0".into(), "0".into()));
    assert_eq!(cluster.marks.lines("contexts"), ["[]", "[own]"]);
    master.kill();

    // It takes connections, and never answers.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.local_addr().unwrap());
    let proxy = Proxy::to(&cluster);
    let mut command = proxy.master_command(&cluster, 0);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &address).env("OPENLINEAGE_URL", &address);
    let mut master = cluster.start_master(0, command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "200"));
    cluster.trigger("chain").ends("succeeded");
    assert_eq!((count("traces"), count("lineage")), ("3".into(), "6".into()));
    let contexts = cluster.marks.lines("contexts");
    assert!(contexts[2].starts_with("[00-") && contexts[3] == "[own]", "{contexts:?}");
    // The edge from `one` to `two` takes one more statement, and no more round trips.
    let edge = &proxy.commits_of(ENDED)[0];
    assert_eq!((edge.round_trips, edge.statements), (2, 9));
    master.kill();

    let newest_of_the_run = cluster.postgres.query("select max(id) from exports");
    cluster.postgres.query(&format!(
        "insert into exports (sink, export) select sink, export
         from (select * from exports where sink = 'traces' limit 1) one, generate_series(1, {EXPORTS_LIMIT})"
    ));
    let _master = cluster.start_master(0, command.env_remove("OPENLINEAGE_URL"));
    until("the oldest to be counted as dropped", || {
        let metrics = get(&format!("{}/metrics", cluster.url(0)), Some(&cluster.admin_token));
        metrics.unwrap().text().unwrap().contains("exports_dropped_total{sink=\"traces\"} 3\n")
    });
    let left = format!(
        "select count(*), min(id) > {newest_of_the_run} from exports where sink = 'traces'"
    );
    assert_eq!(cluster.postgres.query(&left), format!("{EXPORTS_LIMIT}|t"));
    cluster.doctor().has("exports", "warning", &["spans cannot be sent, and 100000 wait"]);
}
