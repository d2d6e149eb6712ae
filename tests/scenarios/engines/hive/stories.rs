//! What must hold on every server and transport.

use serde_json::{Value, json};

use super::rig::{Rig, changed};
use crate::engines::{assert_reason, connection, ends};
use crate::harness::{Host, ask, free_address};

pub fn values_stay_values_and_come_back_as_outputs(rig: &Rig) {
    let word = r#"it's \ ${env:HOME} -- ; "é" 数"#;
    let script = "
        create table t_:{day} (n int) partitioned by (dt string); -- one; statement
        alter table t_:{day} add partition (dt = :day);
        insert overwrite table t_:{day} partition (dt = :day) select :n;
        create view v as select n, dt, :n > 1 as big, cast(null as int) as nothing from t_:{day};
        select v.*, :word as word, cast(1.10 as decimal(5, 2)) as price, cast(2.5 as double) as half,
               unhex('00ff') as bytes, '${hiveconf:my.colour}' as colour
        from v where dt = :day";
    let params = json!({"day": "20270331", "n": 7, "word": word});
    let with = json!({"script": script, "params": params, "conf": {"my.colour": "red"}});
    let run = rig.run(&with, "succeeded");
    let row = json!({
        "n": "7", "dt": "20270331", "big": "true", "word": word, "price": "1.10", "half": "2.5",
        "bytes": "0x00ff", "colour": "red",
    });
    assert_eq!(run.task("a")["outputs"], row);
    assert!(run.log("a", 1).contains("statement 5 (line 6) is done, rows: 1"));
    rig.cluster.doctor().has("connection", "ok first warehouse", &[]);
}

pub fn a_failure_is_retried_only_if_nothing_has_changed(rig: &Rig) {
    let run = rig.run(&json!({"script": "select 1;\nselect * from absent"}), "failed");
    assert_reason(&run, "a", "statement 2 (line 2)");
    assert_reason(&run, "a", "absent");
    assert_eq!(run.attempts("a", "state"), ["failed", "failed"]);

    // The row that fails is in a later page, and its statement is not the last.
    let script = "create table once (n int);
        select assert_true(pos < 1100) from (select posexplode(split(space(1200), ' '))) rows_;
        select 1";
    let run = rig.run(&json!({"script": script}), "failed");
    assert_reason(&run, "a", "outcome unknown: statement 2");
    assert_reason(&run, "a", "what statement 1 (line 1) did stays done");
    assert_eq!(run.attempts("a", "state"), ["failed"]);
}

/// `with` has more settings for each task.
pub fn no_statement_runs_beside_its_retry(rig: &Rig, with: &Value) {
    let script = |script: String| changed(with, &json!({"script": script}));
    let doomed = |name: &str| -> (Host, Value) {
        let mut host = rig.cluster.host(name);
        rig.cluster.start_worker(&mut host, &["--label", "zone=db"]);
        (host, json!({"worker": {"zone": "db"}}))
    };

    // A killed worker, and then a cancel.
    let (gate, (mut first, keys)) = (rig.gate("killed"), doomed("doomed"));
    let run = rig.start(&script(gate.script("")), &keys);
    gate.until_starts(&run, 1);
    let (mut second, _) = doomed("spare");
    first.kill_worker();
    gate.until_starts(&run, 2);
    assert_eq!(gate.ledger(), ["start", "end", "start"]);
    ask(&run, "cancel");
    ends(&run, "cancelled");
    assert_eq!(gate.ledger(), ["start", "end", "start", "end"]);
    assert_eq!(run.attempts("a", "state"), ["lost", "cancelled"]);

    // An INSERT that may have committed is ended too, and is not repeated.
    let gate = rig.gate("insert");
    let insert = "create table if not exists words (word string); insert into words";
    let run = rig.start(&script(gate.script(insert)), &keys);
    gate.until_starts(&run, 1);
    let _third = doomed("third");
    second.kill_worker();
    ends(&run, "failed");
    assert_reason(&run, "a", "outcome unknown");
    assert_eq!(gate.ledger(), ["start", "end"]);
    gate.open();
    assert_eq!(rig.ask("select * from words"), json!({}));

    // Only the asking task's own session is on record.
    let is_spark = run.log("a", 1).contains("connected to Spark SQL");
    let database = if is_spark { "global_temp" } else { "default" };
    let views = format!("show views in {database} like 'remora_session_*'");
    let views = if is_spark { views } else { views.replace('*', "%") };
    let log = rig.run(&json!({"script": views}), "succeeded").log("a", 1);
    assert!(log.lines().any(|line| line.ends_with("is done, rows: 1")), "{log}");

    let gate = rig.gate("late");
    let keys = json!({"timeout": "15s", "retries": 20, "retry_delay": "0s"});
    let run = rig.start(&script(gate.script("")), &keys);
    gate.until_starts(&run, 2);
    assert_eq!(gate.ledger()[..3], ["start", "end", "start"]);
    gate.open();
    ends(&run, "succeeded");
    assert!(run.attempts("a", "reason")[0].as_str().unwrap().contains("timed out"));
    assert_eq!(run.task("a")["outputs"], json!({"word": "passed"}));
}

pub fn the_plugin_conforms(rig: &Rig) {
    let nowhere = json!({"host": "localhost", "port": free_address().port(), "zookeeper": null});
    let task = r#"
params: {fail: false}
tasks:
  job:
    uses: hive
    with:
      connection: warehouse
      script: |
        select reflect('java.lang.Thread', 'sleep', 2000L) as pause;
        select assert_true(not :fail) as nothing
      params: {fail: "{{ params.fail }}"}"#;
    let yaml = [
        connection("warehouse", "hive", &rig.with),
        connection("unreachable", "hive", &changed(&rig.with, &nowhere)),
        task.to_owned(),
    ];
    let checks =
        ["find has nothing", "an engine that is down", "work that fails", "nothing is left"];
    rig.cluster.assert_conforms(&yaml.join("---\n"), &checks);
}
