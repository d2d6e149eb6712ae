//! Every HTTP route and gRPC call, against every kind of caller.

use std::collections::BTreeSet;

use reqwest::Method;

use super::workers::{FakeWorker, block_on};
use super::{Browser, header};
use crate::harness::{Cluster, free_address, http, until};

/// Each row has a method, a path, the least role, and what an admin of another namespace gets:
///
/// - `refused`: 403;
/// - `filtered`: an answer without this namespace's things, though its own admin sees them there;
/// - `served`: an answer, since it has nothing of any namespace;
/// - a status: what anyone gets from a route for signing in, with no provider and no secret.
///
/// The rows are tried in order, so those that end something come last. A row ends with the values
/// for its `{action}`.
const TABLE: &str = "
    GET    /healthz                                                 anyone    served
    GET    /readyz                                                  anyone    served
    GET    /assets/{file}                                           anyone    served
    GET    /language                                                anyone    served
    GET    /sign-in                                                 anyone    served
    POST   /sign-in                                                 anyone    served
    POST   /sign-in/password                                        anyone    404
    GET    /sign-in/oidc                                            anyone    404
    GET    /sign-in/oidc/callback                                   anyone    404
    GET    /sign-in/command-line                                    anyone    401
    DELETE /sign-in/command-line                                    anyone    401
    POST   /hooks/{namespace}/{name}                                anyone    served
    GET    /metrics                                                 viewer    refused

    GET    /                                                        viewer    filtered
    GET    /workflows                                               viewer    filtered
    GET    /runs                                                    viewer    filtered
    GET    /pools                                                   viewer    filtered
    GET    /calendars                                               viewer    filtered
    GET    /variables                                               viewer    filtered
    GET    /map                                                     viewer    filtered
    GET    /backfills                                               viewer    filtered
    GET    /alerts                                                  viewer    filtered
    GET    /audit                                                   viewer    filtered
    GET    /workers                                                 viewer    served
    GET    /settings                                                viewer    served
    POST   /settings                                                viewer    served
    GET    /workflows/{namespace}/{name}                            viewer    refused
    GET    /workflows/{namespace}/{name}/source                     viewer    refused
    GET    /workflows/{namespace}/{name}/ticks                      viewer    refused
    GET    /workflows/{namespace}/{name}/lineage                    viewer    refused
    GET    /runs/{run}                                              viewer    refused
    GET    /runs/{run}/tasks/{task}/log                             viewer    refused
    GET    /runs/{run}/tasks/{task}/download                        viewer    refused
    GET    /runs/{run}/tasks/{task}/artifacts/file                  viewer    refused
    GET    /runs/{run}/tasks/{task}/artifacts/archive               viewer    refused

    GET    /api/v1/openapi.json                                     viewer    served
    GET    /api/v1/plugins                                          viewer    served
    GET    /api/v1/workers                                          viewer    served
    GET    /api/v1/zones                                            viewer    served
    POST   /api/v1/sign-in-links                                    viewer    served
    GET    /api/v1/workflows                                        viewer    filtered
    GET    /api/v1/runs                                             viewer    filtered
    GET    /api/v1/pools                                            viewer    filtered
    GET    /api/v1/calendars                                        viewer    filtered
    GET    /api/v1/map                                              viewer    filtered
    GET    /api/v1/backfills                                        viewer    filtered
    GET    /api/v1/alerts                                           viewer    filtered
    GET    /api/v1/audit                                            viewer    filtered
    GET    /api/v1/secrets                                          viewer    filtered
    GET    /api/v1/variables                                        viewer    filtered
    GET    /api/v1/variables?namespace=default                      viewer    refused
    GET    /api/v1/runs?workflow=payroll                            viewer    refused
    GET    /api/v1/runs?namespace=default                           viewer    refused
    GET    /api/v1/workflows?namespace=default                      viewer    refused
    GET    /api/v1/runs?backfill=1                                  viewer    refused
    GET    /api/v1/audit?workflow=payroll                           viewer    refused
    GET    /api/v1/secrets?namespace=default                        viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}                     viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/versions            viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/versions/{version}  viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/ticks               viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/params              viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/history             viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/lineage             viewer    refused
    GET    /api/v1/runs/{run}                                       viewer    refused
    GET    /api/v1/runs/{run}/summary                               viewer    refused
    GET    /api/v1/runs/{run}/tasks/{task}/log                      viewer    refused
    GET    /api/v1/runs/{run}/tasks/{task}/artifacts                viewer    refused
    GET    /api/v1/runs/{run}/tasks/{task}/artifacts/file           viewer    refused
    GET    /api/v1/runs/{run}/tasks/{task}/artifacts/archive        viewer    refused
    GET    /api/v1/backfills/{backfill}                             viewer    refused
    GET    /cascades/{cascade}                                      viewer    hidden
    GET    /api/v1/cascades/{cascade}                               viewer    refused

    POST   /api/v1/apply                                            operator  refused
    GET    /editor?namespace=default                                operator  refused
    GET    /editor/{namespace}/{name}                               operator  refused
    POST   /drafts/{namespace}/{action}                             operator  refused  vocabulary check file review save merge trial-form trial trial-state
    PUT    /api/v1/files/{digest}                                   operator  served
    PUT    /api/v1/secrets/{name}?namespace=default                 operator  refused
    DELETE /api/v1/secrets/{name}?namespace=default                 operator  refused
    PUT    /api/v1/variables/{name}?namespace=default               operator  refused
    DELETE /api/v1/variables/{name}?namespace=default               operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/tasks/{task}/render operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/runs                operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/backfills           operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/disable             operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/enable              operator  refused
    POST   /api/v1/backfills/{backfill}/cancel                      operator  refused
    POST   /api/v1/cascades/{cascade}/cancel                        operator  refused
    POST   /api/v1/runs/retry                                       operator  refused
    POST   /api/v1/runs/cancel                                      operator  refused
    GET    /matching-runs/{action}?namespace=default&               operator  refused  retry cancel
    POST   /matching-runs/{action}                                  operator  refused  retry cancel
    POST   /api/v1/runs/{run}/pause                                 operator  refused
    POST   /api/v1/runs/{run}/suspend                               operator  refused
    POST   /api/v1/runs/{run}/savepoint                             operator  refused
    POST   /api/v1/runs/{run}/resume                                operator  refused
    POST   /api/v1/runs/{run}/retry                                 operator  refused
    POST   /api/v1/runs/{run}/restart                               operator  refused
    POST   /api/v1/runs/{run}/cancel                                operator  refused
    POST   /api/v1/runs/{run}/tasks/{task}/mark                     operator  refused
    POST   /api/v1/runs/{run}/tasks/{task}/approve                  operator  refused
    POST   /api/v1/runs/{run}/tasks/{task}/reject                   operator  refused
    GET    /runs/{run}/{action}                                     operator  refused  pause suspend savepoint resume retry restart cancel mark approve reject
    POST   /runs/{run}/{action}                                     operator  refused  pause suspend savepoint resume retry restart cancel mark approve reject
    GET    /runs/{run}/cascade                                      runner    hidden
    POST   /runs/{run}/cascade                                      runner    hidden
    GET    /cascades/{cascade}/cancel                               runner    hidden
    POST   /cascades/{cascade}/cancel                               runner    hidden
    GET    /backfills/{backfill}/cancel                             operator  refused
    POST   /backfills/{backfill}/cancel                             operator  refused
    GET    /workflows/{namespace}/{name}/{action}                   operator  refused  trigger backfill disable enable archive
    POST   /workflows/{namespace}/{name}/{action}                   operator  refused  trigger backfill disable enable archive
    DELETE /api/v1/workflows/{namespace}/{name}                     operator  refused

    GET    /workers/{name}/{action}                                 admin     refused  drain undrain declare-dead
    POST   /workers/{name}/{action}                                 admin     refused  drain undrain declare-dead
    POST   /api/v1/workers/{name}/drain                             admin     refused
    POST   /api/v1/workers/{name}/undrain                           admin     refused
    POST   /api/v1/workers/{name}/declare-dead                      admin     refused
    GET    /api/v1/recovery                                         admin     refused
    POST   /api/v1/recovery/accept                                  admin     refused
    POST   /api/v1/checkups                                         admin     refused
    PUT    /api/v1/zones                                            admin     refused
    GET    /api/v1/tokens                                           admin     refused
    POST   /api/v1/tokens                                           admin     refused
    DELETE /api/v1/tokens/{name}                                    admin     refused
    GET    /login                                                   viewer    served
    POST   /login                                                   viewer    served
    POST   /sign-out                                                viewer    served

    RPC    Link                                                     worker    refused
    RPC    AppendLog                                                worker    refused
    RPC    FetchFile                                                worker    refused
    RPC    OfferArtifacts                                           worker    refused
    RPC    StoreArtifactPart                                        worker    refused
    RPC    ListArtifacts                                            worker    refused
    RPC    FetchArtifactPart                                        worker    refused
";

const ROLES: [&str; 4] = ["worker", "viewer", "operator", "admin"];

/// One thing of each kind, all named `payroll`.
const PAYROLL: &str = "
schedule: '0 0 * * *'
alerts: {connection: payroll, events: [failed]}
tasks: {payroll: {assert: 'false'}}
---
{kind: pool, name: payroll, slots: 1}
---
{kind: calendar, name: payroll}
---
{kind: variables, values: {payroll: x}}
---
{kind: connection, name: payroll, type: webhook, with: {url: 'http://NOWHERE/'}}";

struct Row {
    method: &'static str,
    path: &'static str,
    least: &'static str,
    elsewhere: &'static str,
    actions: Vec<&'static str>,
}

fn rows() -> impl Iterator<Item = Row> {
    TABLE.lines().filter_map(|line| match &Vec::from_iter(line.split_whitespace())[..] {
        &[method, path, least, elsewhere, ref actions @ ..] => {
            Some(Row { method, path, least, elsewhere, actions: actions.to_vec() })
        }
        [] => None,
        short => panic!("{short:?}"),
    })
}

fn filled(path: &str) -> String {
    let value = |segment| match segment {
        "namespace" => "default",
        "name" | "task" => "payroll",
        "run" | "backfill" | "cascade" | "version" | "digest" => "1",
        "file" => "base.css",
        "action" => "pause",
        text => text,
    };
    path.split(['{', '}']).map(value).collect()
}

/// A token, and a browser that has tried to sign in with it.
struct Caller {
    token: String,
    browser: Browser,
}

impl Caller {
    fn with(cluster: &Cluster, token: String) -> Self {
        Self { browser: Browser::sign_in(cluster, &token), token }
    }

    /// Being sent to sign in reads as 401.
    fn call(&self, method: &str, path: &str) -> (u16, String) {
        let body = match path.rsplit('/').next().unwrap() {
            "apply" => r#"{"namespace": "default", "sources": []}"#,
            "payroll?namespace=default" if method == "PUT" => r#"{"value": "hunter2"}"#,
            "backfills" if method == "POST" => r#"{"from": "2025-01-01", "to": "2025-01-01"}"#,
            _ if ["/api/v1/runs/retry", "/api/v1/runs/cancel"].contains(&path) => {
                r#"{"filter": {"namespace": "default"}, "dry_run": true}"#
            }
            "mark" => r#"{"state": "skipped", "reason": "why not"}"#,
            _ => "",
        };
        let request = match method {
            _ if path.starts_with("/api/") || path == "/metrics" => {
                let request = http()
                    .request(method.parse().unwrap(), format!("{}{path}", self.browser.url))
                    .body(body);
                if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
            }
            "POST" => self.browser.form(
                path,
                "state=skipped&reason=why&from=2025-01-01&to=2025-01-01&namespace=default",
            ),
            _ => self.browser.request(Method::GET, path),
        };
        let reply = request.send().unwrap();
        let is_sent_away = header(&reply, "location").starts_with("/sign-in")
            && header(&reply, "set-cookie").is_empty();
        (if is_sent_away { 401 } else { reply.status().as_u16() }, reply.text().unwrap())
    }
}

#[test]
fn every_route_and_call_checks_the_role_and_the_namespace() {
    let cluster = Cluster::new().with_secret_key();
    let _master = cluster.master(0);
    assert_has_every_row(&cluster);
    cluster
        .start("payroll", &PAYROLL.replace("NOWHERE", &free_address().to_string()))
        .ends("failed");
    cluster
        .remora(&["backfill", "payroll", "--from=2025-01-01", "--to=2025-01-01", "--cascade"])
        .ok();
    cluster.set_secret("payroll", "hunter2").ok();
    until("an alert", || cluster.remora(&["alerts"]).ok().contains("payroll"));

    let caller = |name: &str, flags: &str| Caller::with(&cluster, cluster.token(name, flags));
    let by_role = ROLES.map(|role| caller(&format!("a-{role}"), &format!("--role {role}")));
    let stranger = caller("stranger", "--role admin --namespace sales");
    let revoked = caller("revoked", "--role admin");
    cluster.remora(&["token", "revoke", "revoked"]).ok();
    let nobodies = [
        revoked,
        Caller::with(&cluster, "remora_guess".into()),
        Caller::with(&cluster, String::new()),
    ];

    for Row { method, path, least, elsewhere, actions } in rows().filter(|row| row.method != "RPC")
    {
        let mut paths = Vec::from_iter(
            actions
                .iter()
                .map(|action| filled(&path.replace("{action}", action)) + "?task=payroll"),
        );
        paths.extend(actions.is_empty().then(|| filled(path)));
        for path in &paths {
            let Some(least) = ROLES.iter().position(|role| *role == least) else {
                let expected =
                    elsewhere.parse().unwrap_or(if method == "POST" { 401 } else { 200 });
                assert_eq!(nobodies[2].call(method, path).0, expected, "{method} {path}");
                continue;
            };
            for nobody in &nobodies {
                assert_eq!(nobody.call(method, path).0, 401, "{method} {path}");
            }
            let (status, text) = stranger.call(method, path);
            assert_eq!(status == 403, elsewhere == "refused", "{method} {path}: {status}");
            assert!(status == 403 || !text.contains("payroll"), "{method} {path}: {text}");
            for (rank, caller) in by_role.iter().enumerate() {
                let (status, text) = caller.call(method, path);
                assert_eq!(
                    matches!(status, 401 | 403),
                    rank < least,
                    "{} {method} {path}: {text}",
                    ROLES[rank]
                );
                assert!(status < 500, "{method} {path}: {text}");
                assert!(
                    rank < least || elsewhere != "filtered" || text.contains("payroll"),
                    "{path}: {text}"
                );
            }
        }
    }

    for Row { path: call, .. } in rows().filter(|row| row.method == "RPC") {
        let refusal = |caller: &Caller| {
            block_on(FakeWorker::new(&cluster, &caller.token, "fake").refusal_of(call))
        };
        for nobody in &nobodies {
            assert!(refusal(nobody).contains("unknown or revoked"), "{call}");
        }
        for caller in by_role[1..].iter().chain([&stranger]) {
            assert!(refusal(caller).contains("is not a worker's"), "{call}");
        }
        assert!(!refusal(&by_role[0]).contains("token"), "{call}");
    }
}

/// The methods of a path are those that its router names when it refuses another.
fn assert_has_every_row(cluster: &Cluster) {
    let browser = Browser::sign_in(cluster, &cluster.admin_token);
    let mut served = BTreeSet::new();
    for path in remora_api::paths() {
        let probe = browser
            .request(Method::TRACE, &filled(&path))
            .bearer_auth(&cluster.admin_token)
            .send()
            .unwrap();
        assert_eq!(probe.status(), 405, "{path}");
        let methods = header(&probe, "allow").split(',').filter(|method| *method != "HEAD");
        served.extend(methods.map(|method| format!("{method} {path}")));
    }
    let contract = include_str!("../../../proto/remora/worker.proto");
    let calls =
        contract.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split('(').next());
    served.extend(calls.map(|call| format!("RPC {call}")));

    let listed = BTreeSet::from_iter(
        rows().map(|row| format!("{} {}", row.method, row.path.split('?').next().unwrap())),
    );
    let differing = Vec::from_iter(served.symmetric_difference(&listed));
    assert!(differing.is_empty(), "the table and the routes differ in {differing:?}");
}
