//! What keeps one namespace's tasks, secrets and files from the tokens of another.

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Cluster, Host, Outcome, Run, http};
use crate::hosts::{finish_work, start_work};

fn start_in<'a>(cluster: &'a Cluster, namespace: &str) -> Run<'a> {
    cluster.write("job.yaml", "tasks: {work: {run: 'echo $REMORA_WORKER'}}");
    cluster.remora(&["apply", "job.yaml", "--namespace", namespace]).ok();
    cluster.trigger(&format!("{namespace}/job"))
}

fn worker_with(cluster: &Cluster, name: &str, token: &str) -> Host {
    let mut host = cluster.host(name);
    cluster.start_worker(&mut host, &["--token", token]);
    host
}

#[test]
fn a_worker_gets_tasks_only_from_the_namespaces_of_its_token() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let token = cluster.token("shop", "--role worker --namespace sales --namespace stock");
    let _confined = worker_with(&cluster, "shop", &token);

    let foreign = start_in(&cluster, "payroll");
    for namespace in ["sales", "stock"] {
        let run = start_in(&cluster, namespace);
        run.ends("succeeded");
        assert_eq!(run.log("work", 1), "shop");
    }

    assert!(foreign.until_waiting("work", "worker").contains("for the namespace payroll"));
    let _general = cluster.worker("general");
    foreign.ends("succeeded");
    assert_eq!(foreign.log("work", 1), "general");
    assert!(cluster.remora(&["token", "list"]).ok().contains("sales,stock"));

    let ann = cluster.token("ann", "--role operator --namespace sales");
    for args in [&["trigger", "job"][..], &["render", "job", "--task=work"]] {
        Outcome::of(cluster.command(args).env("REMORA_TOKEN", &ann))
            .fails(2, &["does not reach the namespace default", "`sales/job`"]);
    }
}

#[test]
fn a_worker_registers_only_the_labels_of_its_token() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let token = cluster.token("edge", "--role worker --label zone=a,zone=b --label rack=*");
    let mut host = cluster.host("w1");

    for label in ["zone=vault", "zone=*", "gpu=yes"] {
        Outcome::of(cluster.worker_command(&host).args(["--token", &token, "--label", label]))
            .fails(2, &[label, "rack=*, zone=a, zone=b"]);
    }
    cluster.start_worker(&mut host, &["--token", &token, "--label", "zone=b,rack=7"]);

    cluster.start("job", "tasks: {work: {run: 'true', worker: {zone: b}}}").ends("succeeded");
    let refused = cluster.remora(&["token", "create", "x", "--role=viewer", "--label=zone=a"]);
    refused.fails(2, &["only a worker's token"]);
}

#[test]
fn a_narrower_token_cannot_take_over_a_workers_attempts() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let token = cluster.token("shop", "--role worker --namespace sales");
    let mut host = cluster.worker("w1");
    let (run, _) = start_work(&cluster, "if_unreachable: wait");
    host.sshd = None;
    host.kill_worker();

    let mut command = cluster.worker_command(&host);
    let log = host.dir.join("narrow.log");
    let narrow = crate::harness::Process::start(command.args(["--token", &token]), log);
    narrow.until_logged("has attempts from a token that serves more");
    drop(narrow);

    cluster.start_worker(&mut host, &[]);
    finish_work(&run, 2);
    host.kill_worker();
    cluster.start_worker(&mut host, &["--token", &token]);
}

#[test]
fn a_token_for_a_namespace_that_has_nothing_comes_with_a_warning() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    start_in(&cluster, "sales");
    let create = |name, role, namespace, more: &[&str]| {
        let args = ["token", "create", name, "--role", role, "--namespace", namespace];
        cluster.remora(&[&args, more].concat())
    };
    let database = ["--database-url", &cluster.postgres.url()];

    create("a", "operator", "saels", &[]).fails(0, &["namespace saels", "did you mean `sales`"]);
    create("b", "worker", "sales,stock", &database).fails(0, &["namespace stock"]);
    assert_eq!(create("c", "viewer", "sales", &[]).stderr, "");
    assert_eq!(create("d", "viewer", "default", &[]).stderr, "");
    assert_eq!(create("e", "viewer", "sales,default", &[]).stderr, "");
}

#[test]
fn a_files_digest_is_of_no_use_in_another_namespace() {
    const JOB: &str = "files: [data.txt]\ntasks: {work: {run: cat data.txt}}";
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = cluster.worker("w1");
    let [payroll, sales] = ["payroll", "sales"]
        .map(|it| cluster.token(it, &format!("--role operator --namespace {it}")));
    cluster.write("data.txt", "salaries");
    cluster.write("job.yaml", JOB);
    cluster.remora(&["apply", "job.yaml", "--namespace", "payroll"]).ok();
    let [stored, unknown] = ["salaries", "other"].map(|it| hex::encode(Sha256::digest(it)));
    let call = |method, path: &str, token: &str| {
        http().request(method, format!("{}/api/v1/{path}", cluster.url(0))).bearer_auth(token)
    };
    let missing = |token: &str, digest: &str| {
        let files = json!({"job": [{"path": "data.txt", "digest": digest, "executable": false}]});
        let body = json!({"sources": [{"path": "job.yaml", "text": JOB, "files": files}]});
        let reply = call(Method::POST, "apply", token).json(&body).send().unwrap();
        (reply.status().as_u16(), reply.json::<Value>().unwrap().to_string().contains(digest))
    };

    // The answer does not even tell that the file exists.
    assert_eq!([missing(&sales, &stored), missing(&sales, &unknown)], [(409, true); 2]);
    let guess = call(Method::PUT, &format!("files/{stored}"), &sales).body("a guess").send();
    assert_eq!(guess.unwrap().status(), 400);
    assert_eq!(missing(&sales, &stored).0, 409);
    assert_eq!(missing(&payroll, &stored).0, 200, "an admin has applied it there");

    cluster.remora(&["apply", "job.yaml", "--token", &sales]).ok();
    let run = cluster.trigger("sales/job");
    run.ends("succeeded");
    assert_eq!(run.log("work", 1), "salaries");
    assert_eq!(cluster.postgres.query("select count(*) from file_chunks").trim(), "1");
}
