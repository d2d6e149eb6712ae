//! What scripts do, and what follows when one fails.

use serde_json::json;

use super::Rig;
use crate::engines::{assert_reason, ends};

pub fn values_names_and_the_session_reach_trino(rig: &Rig) {
    let awkward = "it's \\ ${env:HOME} -- ; \"é\" ?\n:day";
    let script = "
        create schema sales; use memory.sales;
        create table \"orders_:{day}\" (note varchar, day date, amount bigint);
        insert into \"orders_:{day}\" values (:note, date :day, :amount), (:nothing, null, 1);
        set session query_priority = 7;
        prepare total from select max(note) as note, max(day) as day, sum(amount) as amount,
            0.10 as rate, true as flag, null as absent, array[1, 2] as list, current_timezone() as zone,
            timestamp '2027-01-02 03:04:05.678901' as at from \"orders_:{day}\";
        start transaction read only;
        execute total";
    let params = json!({"day": "2027-01-31", "note": awkward, "amount": 9007199254740992_i64, "nothing": null});
    let session = json!({"query_max_run_time": "9 m"});
    let with =
        json!({"script": script, "params": params, "session": session, "client_tags": ["etl"]});
    let run = rig.start("values", json!({"with": with}));
    ends(&run, "succeeded");
    let expected = json!({
        "note": awkward, "day": "2027-01-31", "amount": "9007199254740993", "rate": "0.10",
        "flag": "true", "list": "[1,2]", "zone": "UTC", "at": "2027-01-02 03:04:05.678901",
    });
    assert_eq!(run.task("job")["outputs"], expected);
    let log = run.log("job", 1);
    assert!(log.contains("statement 4 (line 4) is done, rows: 2"), "{log}");
    let queries = rig.queries_of(&run);
    assert_eq!(queries.len(), 9, "eight statements and the closing COMMIT");
    let last = &queries.iter().find(|query| query["query"] == "COMMIT").unwrap()["session"];
    assert_eq!(
        last["systemProperties"],
        json!({"query_priority": "7", "query_max_run_time": "9 m"})
    );
    assert_eq!(last["clientTags"], json!(["etl"]));

    // As an editor on Windows saves it, and with a result of several pages.
    let many = "select a * 10000 + b as n, rpad('', 100, 'x') as pad\r\n\
        from unnest(sequence(0, 3)) x(a), unnest(sequence(1, 10000)) y(b) order by n; -- all\r\n";
    rig.cluster.write("many.sql", format!("\u{feff}{many}"));
    let run = rig.start("many", json!({"with": {"file": rig.cluster.path("many.sql")}}));
    ends(&run, "succeeded");
    assert_eq!(run.task("job")["outputs"]["n"], "1");
    assert!(run.log("job", 1).contains("is done, rows: 40000"));
}

pub fn a_failure_is_retried_unless_that_would_repeat_a_change(rig: &Rig) {
    rig.outputs("table", json!({"script": "create table once (n bigint)"}));
    let start = |name, with| rig.start(name, json!({"retries": 1, "retry_delay": 0, "with": with}));
    let halfway = "insert into once values 1; select 1 / 0";
    let first = start("first", json!({"script": "insert into once select n from absent"}));
    let second = start("second", json!({"script": halfway}));
    let script = "drop table if exists anew; create table anew as select 1 as n; select 1 / 0";
    let idempotent = start("idempotent", json!({"script": script, "idempotent": true}));
    let other_user = start("other", json!({"script": "set session authorization admin"}));

    for (run, attempts, words) in [
        (&first, 2, "'memory.default.absent' does not exist (TABLE_NOT_FOUND)"),
        (&second, 1, "(DIVISION_BY_ZERO); what statement 1 (line 1) did stays done"),
        (&idempotent, 2, "statement 3 (line 1): "),
        (&other_user, 2, "another user's queries"),
    ] {
        ends(run, "failed");
        assert_reason(run, "job", words);
        assert_eq!(run.attempts("job", "state").len(), attempts, "{words}");
    }
    assert_eq!(rig.rows_in("once"), "1");
}
