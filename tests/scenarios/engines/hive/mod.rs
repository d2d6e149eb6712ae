//! The hive plugin, on Spark's Thrift server and on HiveServer2.

mod rig;
mod stories;

use serde_json::{Value, json};

use self::rig::Rig;
use crate::builtins::sql::cut::Proxy;
use crate::engines::server::Server;
use crate::engines::{assert_reason, ends, patiently};
use crate::harness::{Cluster, ask, free_address, get};

#[test]
#[ignore = "needs Spark and slapd: scripts/test --engines"]
fn spark_over_https_with_ldap_leaves_no_statement_running() {
    let rig = Rig::new(&json!({"transport": "http", "tls": true, "ldap": true}));
    stories::values_stay_values_and_come_back_as_outputs(&rig);
    stories::no_statement_runs_beside_its_retry(&rig, &json!({}));

    rig.assert_refused(&json!({"password": "wrong"}), "check `user` and `password`");
    rig.assert_refused(&json!({"http_path": "wrong"}), "check `http_path`");
    rig.assert_refused(&json!({"ca_file": "/absent.pem"}), "`ca_file` /absent.pem");
    rig.assert_refused(&json!({"database": "absent"}), "cannot use the database absent");
}

#[test]
#[ignore = "needs Spark and a KDC: scripts/test --engines"]
fn spark_with_kerberos_and_encryption_conforms() {
    let rig = Rig::with_kerberos(json!({"conf": {"hive.server2.thrift.sasl.qop": "auth-conf"}}));
    assert_eq!(rig.ask("select current_user() as who"), json!({"who": "etl"}));
    stories::a_failure_is_retried_only_if_nothing_has_changed(&rig);
    stories::no_statement_runs_beside_its_retry(&rig, &json!({}));
    stories::the_plugin_conforms(&rig);

    rig.assert_refused(&json!({"kerberos": null}), "the connection needs `kerberos`");
    rig.assert_refused(&json!({"service_principal": "other/_HOST"}), "check `service_principal`");
}

#[test]
#[ignore = "needs Spark: scripts/test --engines"]
fn spark_without_sasl_runs_a_file_as_windows_saves_it_and_is_refused_behind_a_load_balancer() {
    let options = json!({"conf": {"hive.server2.authentication": "NOSASL"}});
    let mut rig = Rig::new(&options);
    rig.connect(&json!({"sasl": false}));
    rig.cluster
        .write("long.sql", "\u{feff}-- rows\r\nselect repeat('a', 200) as a from range(3000);\r\n");
    let task = "files: [long.sql]\ntasks: {a: {uses: hive, with: {connection: warehouse, file: long.sql}}}";
    let run = rig.cluster.start("job", task);
    ends(&run, "succeeded");
    assert!(run.log("a", 1).contains("statement 1 (line 2 of long.sql) is done, rows: 3000"));

    let options = options.to_string();
    let env = [("REMORA_TEST_HIVE", options.as_ref())];
    let other = Server::in_folder(&rig.cluster, "hive", "other", &env);
    let address = |server: &Server| format!("127.0.0.1:{}", server.ready["port"]).parse().unwrap();
    let balancer = Proxy::by_turns(vec![address(&rig.server), address(&other)]);
    rig.assert_refused(
        &json!({"host": balancer.address.ip(), "port": balancer.address.port()}),
        "leads to several servers",
    );
}

#[test]
#[ignore = "needs HiveServer2 and a KDC: scripts/test --engines"]
fn hive_over_http_with_kerberos_leaves_no_statement_running() {
    let mut rig = Rig::with_kerberos(json!({"server": "hive-4", "transport": "http"}));
    rig.assert_refused(&json!({}), "needs `session_secret`");
    rig.connect(&json!({"session_secret": "random text"}));
    assert_eq!(rig.ask("select logged_in_user() as who"), json!({"who": "etl"}));
    stories::values_stay_values_and_come_back_as_outputs(&rig);
    stories::a_failure_is_retried_only_if_nothing_has_changed(&rig);
    stories::no_statement_runs_beside_its_retry(&rig, &json!({}));

    rig.assert_refused(&json!({"kerberos": null}), "whether the server needs `kerberos`");
    rig.assert_refused(&json!({"proxy_user": "boss"}), "proxy privilege of etl for boss");
    let run = rig.run(&json!({"script": "drop database default"}), "failed");
    assert_reason(&run, "a", "drops the database in which the session is on record");
}

#[test]
#[ignore = "needs HiveServer2 and YARN: scripts/test --engines"]
fn hive_is_found_in_zookeeper_and_its_tez_application_carries_the_key() {
    let cluster = Cluster::new();
    let yarn = Server::start(&cluster, "yarn");
    let resource_manager = yarn.fact("/resource_manager").to_owned();
    let options = json!({
        "server": "hive-4", "zookeeper": true, "tls": true,
        "hadoop_conf": yarn.fact("/env/HADOOP_CONF_DIR"),
        "conf": {"mapreduce.framework.name": "local"},
    });
    let mut rig = Rig::beside(cluster, Some(yarn), &options);
    let members = json!([free_address(), rig.server.fact("/zookeeper")]);
    rig.connect(&json!({
        "host": null, "port": null, "transport": null, "zookeeper": {"servers": members},
        "user": "etl", "yarn": {"resource_managers": [resource_manager], "user": "etl"},
    }));
    patiently("the server to list itself", || {
        rig.cluster.doctor().lines("connection").iter().all(|line| line.starts_with("ok"))
    });
    let run = rig.run(&json!({"script": "select 1 as one"}), "succeeded");
    assert!(run.log("a", 1).contains("Completed executing command"), "{}", run.log("a", 1));

    let gate = rig.gate("tez");
    let script = gate.script("set hive.query.tag=nightly; create table made as");
    let with = json!({"script": script, "conf": {"hive.execution.engine": "tez"}});
    let run = rig.start(&with, &json!({}));
    let application = || -> Value {
        let url = format!(
            "{}/ws/v1/cluster/apps",
            rig.neighbour.as_ref().unwrap().fact("/resource_manager")
        );
        get(&url, None).unwrap().json::<Value>().unwrap()["apps"]["app"][0].clone()
    };
    patiently("the application to be submitted", || {
        assert!(run.status()["ended_at"].is_null(), "{}", run.log("a", 1));
        !application().is_null()
    });
    let (running, key) = (application(), run.attempts("a", "submission_key").remove(0));
    let tags: Vec<_> = running["applicationTags"].as_str().unwrap().split(',').collect();
    assert!(tags.contains(&"nightly") && tags.contains(&key.as_str().unwrap()), "{running:#}");
    ask(&run, "cancel");
    ends(&run, "cancelled");
    assert!(application()["finishedTime"].as_u64() > Some(0), "{:#}", application());

    // To the server, this is a client whose host has lost power.
    let conf = json!({"hive.server2.close.session.on.disconnect": false});
    stories::no_statement_runs_beside_its_retry(&rig, &json!({"conf": conf}));
    stories::the_plugin_conforms(&rig);
    let elsewhere = json!({"zookeeper": {"servers": members, "namespace": "absent"}});
    rig.assert_refused(&elsewhere, "ZooKeeper lists no server in /absent");
    rig.assert_refused(&json!({"ca_file": null}), "TLS failed");
}
