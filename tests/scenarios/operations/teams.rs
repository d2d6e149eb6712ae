//! Several teams on one cluster: grants, approvers, tokens that expire, and the audit trail.

use serde_json::{Value, json};

use crate::harness::{Cluster, get, http, until};

const NAP: &str = "tasks: {nap: {sleep: 1h}}";

fn apply_to(cluster: &Cluster, namespace: &str, yaml: &str) {
    cluster.write("job.yaml", yaml);
    cluster.remora(&["apply", "job.yaml", "--namespace", namespace]).ok();
}

fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap_or("-").to_owned()).collect()
}

#[test]
fn a_person_has_the_role_of_their_grants_in_each_namespace() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    ["sales", "stock", "vault"].iter().for_each(|namespace| apply_to(&cluster, namespace, NAP));
    let (ann, lead) = (cluster.person("ann", "shop"), cluster.person("lead", ""));
    let as_ann = |command: &str| cluster.with_token(&ann, command);
    let as_lead = |command: &str| cluster.with_token(&lead, command);
    let as_admin = |command: &str| cluster.with_token(&cluster.admin_token, command);
    as_ann("runs").fails(2, &["has no role yet"]);
    cluster.doctor().has("access", "warning", &["no grant"]);

    let database = format!("--database-url {}", cluster.postgres.url());
    cluster.grant(&format!("admin --person Lead --namespace sales {database}"));
    as_admin(&format!("grant list --context dev {database}")).fails(2, &["and a database"]);
    cluster.grant("runner --group shop --namespace stock");
    as_lead("grant set operator --person ann --namespace sales").ok();
    as_lead("grant set admin --person lead --everywhere").fails(2, &["admin everywhere"]);
    as_lead("grant set admin --person lead --namespace stock").fails(2, &["does not reach"]);
    as_lead("grant set worker --person ann --namespace sales").fails(2, &["not for people"]);
    as_lead("grant set viewer --group Shop --namespace sales").fails(0, &["matches nobody"]);
    let roles = |outcome: crate::harness::Outcome| outcome.json()["roles"]["namespaces"].take();
    assert_eq!(roles(as_lead("grant test --person ann --json")), json!({"sales": "operator"}));
    let all = json!({"sales": "operator", "stock": "runner"});
    assert_eq!(roles(as_admin("grant test --person ann --json")), all);
    assert_eq!(roles(as_ann("whoami --json")), all);

    assert_eq!(column(&as_ann("workflows --json").json(), "namespace"), ["sales", "stock"]);
    let run = as_ann("trigger stock/job").ok();
    as_ann(&format!("cancel {run}")).ok();
    as_ann("apply job.yaml --namespace stock").fails(2, &["runner", "takes the role operator"]);
    as_ann("apply job.yaml").fails(2, &["name the namespace"]);
    // An upload names no namespace, and she has two.
    cluster.grant("operator --group shop --namespace stock");
    cluster.write("data.txt", "x");
    cluster.write("job.yaml", format!("files: [data.txt]\n{NAP}"));
    as_ann("apply job.yaml --namespace stock").ok();
    let trail = as_ann(&format!("audit --run {run} --json")).json();
    assert_eq!(column(&trail, "by"), ["ann", "ann"]);
    assert_eq!(as_lead(&format!("audit --run {run} --json")).json(), json!([]));
    assert_eq!(column(&as_lead("audit --workflow job --json").json(), "namespace"), ["sales"]);

    // Her token follows her rights, and ends with her.
    as_admin("grant delete --group shop --namespace stock").ok();
    as_ann(&format!("status {run}")).fails(2, &[&format!("there is no run {run}")]);
    cluster.postgres.query("update people set is_lapsed = true where name = 'ann'");
    as_ann("runs").fails(2, &["until its person signs in again"]);
    as_admin("people remove ann").ok();
    as_ann("runs").fails(2, &["unknown or revoked"]);
    assert_eq!(column(&as_admin("grant list --json").json(), "name"), ["Shop", "lead"]);
}

#[test]
fn only_its_approvers_get_a_run_past_an_approval() {
    const TASKS: &str = "
params: {sum: small}
tasks:
  gate: {approval: {APPROVERS}}
  pay: {needs: gate, assert: 'true'}";
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.grant("runner --group staff --everywhere");
    let (ann, bo) = (cluster.person("ann", "staff,finance"), cluster.person("bo", "staff"));
    cluster.apply("job", &TASKS.replace("APPROVERS", ""));
    let run = cluster.start("job", &TASKS.replace("APPROVERS", "approvers: {groups: finance}"));
    assert!(run.until_waiting("gate", "approval").contains("the decision of the group finance"));

    for command in [
        "approve 1 gate",
        "reject 1 gate",
        "mark 1 gate succeeded --reason=x",
        "mark 1 pay succeeded --reason=x",
        "restart 1 --version 1",
        "backfill job --from 2025-01-01 --to 2025-01-01 --only pay",
    ] {
        cluster.with_token(&bo, command).fails(2, &["the group finance"]);
    }
    cluster.remora(&["approve", "1", "gate"]).fails(2, &["only the group finance"]);
    let page = |token| crate::access::Browser::sign_in(&cluster, token).get("/runs/1?task=gate");
    let offers_it = |token| page(token).text().unwrap().contains("/approve?task=gate");
    assert!(offers_it(&ann) && !offers_it(&bo));

    cluster.with_token(&ann, "approve 1 gate").ok();
    run.ends("succeeded");
    assert_eq!(run.task("gate")["outputs"]["approved_by"], "ann");

    cluster.apply("job", &TASKS.replace("APPROVERS", "approvers: {groups: board}"));
    let restart = "restart 1 --param sum=large";
    cluster.with_token(&ann, restart).fails(2, &["now needs the approval of the group board"]);
    cluster.with_token(&ann, &format!("{restart} --version latest")).ok();
}

#[test]
fn an_idempotency_key_belongs_to_the_person() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    apply_to(&cluster, "sales", NAP);
    cluster.grant("operator --group staff --namespace sales");
    let (ann, bo) = (cluster.person("ann", "staff"), cluster.person("bo", "staff"));
    let trigger = |token: &str| {
        let request = http().post(format!("{}/api/v1/workflows/sales/job/runs", cluster.url(0)));
        let reply = request.bearer_auth(token).header("Idempotency-Key", "monday").send().unwrap();
        (reply.status().as_u16(), reply.json::<Value>().unwrap()["id"].as_i64())
    };

    let first = trigger(&ann);
    assert_eq!(first, (200, Some(1)));
    assert_eq!(trigger(&cluster.token_of("ann", "same", "operator")), first);
    assert_eq!(trigger(&cluster.token_of("ann", "narrower", "runner")), first);
    assert_ne!(trigger(&bo), first);
    assert_eq!(cluster.runs("sales/job").len(), 2);

    // The stored reply is not for someone who has since lost the namespace.
    cluster.grant("runner --person ann --namespace stock");
    cluster.remora(&["grant", "delete", "--group=staff", "--namespace=sales"]).ok();
    assert_eq!(trigger(&ann), (403, None));
}

#[test]
fn a_token_shows_its_last_use_and_ends_when_it_expires() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let ci = cluster.token("ci", "--role runner --namespace sales,stock --expires-in 30d");
    let mut host = cluster.host("w1");
    let edge = cluster.token("edge", "--role worker --expires-in 30d");
    cluster.start_worker(&mut host, &["--token", &edge]);
    let listed = || {
        let tokens = cluster.remora(&["token", "list", "--json"]).json();
        tokens.as_array().unwrap().iter().find(|it| it["name"] == "ci").unwrap().clone()
    };
    assert!(listed()["last_used_at"].is_null());
    let browser = crate::access::Browser::sign_in(&cluster, &ci);
    assert!(listed()["last_used_at"].is_string());
    assert_eq!(listed()["namespaces"], json!(["sales", "stock"]));
    assert_eq!(browser.get("/runs").status(), 200);

    let pass_days = |days| {
        cluster.postgres.query(&format!(
            "update tokens set created_at = created_at - interval '{days}d', expires_at = expires_at - interval '{days}d'"
        ))
    };
    pass_days(29);
    cluster.doctor().has("access", "warning - the token ci", &["expires at"]);
    cluster.with_token(&ci, "runs").ok();
    pass_days(2);

    cluster.with_token(&ci, "runs").fails(2, &["the token ci expired at"]);
    assert_eq!(browser.get("/runs").status(), 303);
    host.worker().until_logged("the token edge expired at");
    assert_eq!(listed()["is_expired"], true);
    cluster.with_token(&cluster.token("ci", "--role viewer"), "runs").ok();
}

#[test]
fn refusals_are_listed_for_admins_and_cannot_fill_the_database() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.start("job", NAP);
    let outsider = cluster.token("outsider", "--role operator --namespace sales");
    let read = |path: &str, token: &str| {
        get(&format!("{}/api/v1/{path}", cluster.url(0)), Some(token)).unwrap().status()
    };
    let refusals = |by: &str| {
        let flags = ["audit", "--kind=refusal", "--json", "--limit=2000", "--by", by];
        column(&cluster.remora(&flags).json(), "message")
    };

    assert_eq!([read("runs/1", &outsider), read("runs/2", &outsider)], [404, 404]);
    assert_eq!([read("runs", "remora_guess"), read("runs", "remora_other")], [401, 401]);
    let hidden = "was refused GET /runs/1: the token outsider does not reach the namespace default";
    assert_eq!(refusals("outsider"), [hidden]);
    assert_eq!(refusals("(unknown)")[0], "an unknown token was used");
    assert_eq!(cluster.with_token(&outsider, "audit --json").json(), json!([]));

    cluster.postgres.query(
        "insert into audit (kind, by, message, at)
         select 'refusal', 'outsider', 'old', now() - interval '1h' from generate_series(1, 1500)",
    );
    let mut namespaces = 0..;
    until("the minute's entries to run out", || {
        for namespace in namespaces.by_ref().take(40) {
            assert_eq!(read(&format!("runs?namespace=n{namespace}"), &outsider), 403);
        }
        refusals("outsider")[0].ends_with("(more in this minute are not listed)")
    });
    assert_eq!(refusals("outsider").len(), 1000);
    assert!(!refusals("(unknown)").is_empty(), "one name does not crowd out another");
}
