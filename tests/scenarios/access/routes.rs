//! Every HTTP route and gRPC call, and who may use it. `route_checks.rs` tries them.

/// Each row has a method, a path, the least role, and what someone gets who has that role only in other
/// namespaces:
///
/// - `refused`: 403, the same as for a namespace that does not exist;
/// - `hidden`: 404, the same as for a number that does not exist;
/// - `filtered`: an answer without this namespace's names, though its own people see them there;
/// - `served`: an answer, since it has nothing of any namespace;
/// - a status: what anyone gets from a route for signing in, with no provider and no secret.
///
/// The rows are tried in order, so those that end something come last. A row ends with the values
/// for its `{action}`. `{namespace}` and `{name}` are filled in, also in queries and bodies.
pub const TABLE: &str = "
    GET    /healthz                                                        anyone    served
    GET    /readyz                                                         anyone    served
    GET    /assets/{file}                                                  anyone    served
    GET    /language                                                       anyone    303
    GET    /sign-in                                                        anyone    served
    POST   /sign-in                                                        anyone    served
    POST   /sign-in/password                                               anyone    404
    GET    /sign-in/oidc                                                   anyone    404
    GET    /sign-in/oidc/callback                                          anyone    404
    GET    /sign-in/command-line                                           anyone    401
    DELETE /sign-in/command-line                                           anyone    401
    POST   /hooks/{namespace}/{name}                                       anyone    served
    GET    /metrics                                                        viewer    refused

    GET    /                                                               viewer    filtered
    GET    /workflows                                                      viewer    filtered
    GET    /runs                                                           viewer    filtered
    GET    /pools                                                          viewer    filtered
    GET    /calendars                                                      viewer    filtered
    GET    /connections                                                    viewer    filtered
    GET    /secrets                                                        viewer    filtered
    GET    /resources/{kind}/{namespace}/{name}                            viewer    refused
    GET    /workers/{name}/tasks                                           viewer    served
    GET    /variables                                                      viewer    filtered
    GET    /map                                                            viewer    filtered
    GET    /backfills                                                      viewer    filtered
    GET    /alerts                                                         viewer    filtered
    GET    /audit                                                          viewer    filtered
    GET    /workers                                                        viewer    served
    GET    /settings                                                       viewer    served
    POST   /settings                                                       viewer    served
    GET    /workflows/{namespace}/{name}                                   viewer    refused
    GET    /workflows/{namespace}/{name}/source                            viewer    refused
    GET    /workflows/{namespace}/{name}/ticks                             viewer    refused
    GET    /workflows/{namespace}/{name}/lineage                           viewer    refused
    GET    /runs/{run}                                                     viewer    hidden
    GET    /runs/{run}/tasks/{task}/log                                    viewer    hidden
    GET    /runs/{run}/tasks/{task}/download                               viewer    hidden
    GET    /runs/{run}/tasks/{task}/artifacts/file                         viewer    hidden
    GET    /runs/{run}/tasks/{task}/artifacts/archive                      viewer    hidden

    GET    /api/v1/openapi.json                                            viewer    served
    GET    /api/v1/plugins                                                 viewer    served
    GET    /api/v1/workers                                                 viewer    served
    GET    /api/v1/zones                                                   viewer    served
    POST   /api/v1/sign-in-links                                           viewer    served
    GET    /api/v1/me                                                      worker    served
    GET    /tokens                                                         viewer    served
    GET    /api/v1/workflows                                               viewer    filtered
    GET    /api/v1/runs                                                    viewer    filtered
    GET    /api/v1/pools                                                   viewer    filtered
    GET    /api/v1/calendars                                               viewer    filtered
    GET    /api/v1/map                                                     viewer    filtered
    GET    /api/v1/backfills                                               viewer    filtered
    GET    /api/v1/alerts                                                  viewer    filtered
    GET    /api/v1/alerts?workflow={namespace}/{name}                      viewer    refused
    GET    /api/v1/alerts/routes                                           viewer    filtered
    GET    /api/v1/silences                                                viewer    filtered
    POST   /api/v1/silences                                                runner    refused
    POST   /api/v1/alerts/test                                             runner    refused
    POST   /api/v1/alerts/resend                                           runner    served
    POST   /api/v1/alerts/dismiss                                          runner    served
    GET    /alerts/{action}                                                runner    filtered test
    GET    /alerts/{action}                                                runner    served   silence resend dismiss
    POST   /alerts/{action}                                                runner    refused  test silence
    POST   /alerts/{action}                                                runner    served   resend dismiss
    GET    /silences/{silence}/end                                         runner    hidden
    POST   /silences/{silence}/end                                         runner    hidden
    DELETE /api/v1/silences/{silence}                                      runner    hidden
    GET    /api/v1/audit                                                   viewer    filtered
    GET    /api/v1/secrets                                                 viewer    filtered
    GET    /api/v1/resources/{kind}                                        viewer    filtered
    GET    /api/v1/resources/{kind}?namespace={namespace}                  viewer    refused
    GET    /api/v1/resources/{kind}/{name}?namespace={namespace}           viewer    refused
    GET    /api/v1/variables                                               viewer    filtered
    GET    /api/v1/variables?namespace={namespace}                         viewer    refused
    GET    /api/v1/runs?workflow={namespace}/{name}                        viewer    refused
    GET    /api/v1/runs?namespace={namespace}                              viewer    refused
    GET    /api/v1/workflows?namespace={namespace}                         viewer    refused
    GET    /api/v1/runs?backfill={backfill}                                viewer    hidden
    GET    /api/v1/audit?workflow={namespace}/{name}                       viewer    refused
    GET    /audit?workflow={namespace}/{name}                              viewer    refused
    GET    /runs?workflow={namespace}/{name}                               viewer    refused
    GET    /runs?namespace={namespace}                                     viewer    refused
    GET    /runs?backfill={backfill}                                       viewer    hidden
    GET    /workflows?namespace={namespace}                                viewer    refused
    GET    /api/v1/audit?run={run}                                         viewer    filtered
    GET    /audit?run={run}                                                viewer    filtered
    GET    /api/v1/secrets?namespace={namespace}                           viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}                            viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/versions                   viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/versions/{version}         viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/ticks                      viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/params                     viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/history                    viewer    refused
    GET    /api/v1/workflows/{namespace}/{name}/lineage                    viewer    refused
    GET    /api/v1/runs/{run}                                              viewer    hidden
    GET    /api/v1/runs/{run}/summary                                      viewer    hidden
    GET    /api/v1/runs/{run}/tasks/{task}/log                             viewer    hidden
    GET    /api/v1/runs/{run}/tasks/{task}/artifacts                       viewer    hidden
    GET    /api/v1/runs/{run}/tasks/{task}/artifacts/file                  viewer    hidden
    GET    /api/v1/runs/{run}/tasks/{task}/artifacts/archive               viewer    hidden
    GET    /api/v1/backfills/{backfill}                                    viewer    hidden
    GET    /cascades/{cascade}                                             viewer    hidden
    GET    /api/v1/cascades/{cascade}                                      viewer    hidden

    POST   /api/v1/apply                                                   operator  refused
    GET    /editor?namespace={namespace}                                   operator  refused
    GET    /editor/{namespace}/{name}                                      operator  refused
    POST   /drafts/{namespace}/{action}                                    operator  refused  vocabulary check file review save merge trial-form trial trial-state
    PUT    /api/v1/files/{digest}                                          operator  served
    PUT    /api/v1/secrets/{name}?namespace={namespace}                    operator  refused
    DELETE /api/v1/secrets/{name}?namespace={namespace}                    operator  refused
    POST   /api/v1/resources/{kind}/{name}/test?namespace={namespace}      operator  refused
    PUT    /api/v1/resources/{kind}/{name}?namespace={namespace}           operator  refused
    GET    /resources/{kind}/new                                           operator  served
    POST   /resources/{kind}/new                                           operator  refused
    POST   /resources/{kind}/{namespace}/{name}/test                       operator  refused
    GET    /resources/{kind}/{namespace}/{name}/{action}                   operator  refused  change delete
    POST   /resources/{kind}/{namespace}/{name}/{action}                   operator  refused  change delete
    DELETE /api/v1/resources/{kind}/{name}?namespace={namespace}           operator  refused
    GET    /chosen-runs/{action}?run.{run}=on                              runner    hidden   retry restart pause resume cancel
    POST   /chosen-runs/{action}                                           runner    hidden   retry restart pause resume cancel
    PUT    /api/v1/variables/{name}?namespace={namespace}                  operator  refused
    DELETE /api/v1/variables/{name}?namespace={namespace}                  operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/tasks/{task}/render        operator  refused
    POST   /api/v1/workflows/{namespace}/{name}/runs                       runner    refused
    POST   /api/v1/workflows/{namespace}/{name}/backfills                  runner    refused
    POST   /api/v1/workflows/{namespace}/{name}/disable                    runner    refused
    POST   /api/v1/workflows/{namespace}/{name}/enable                     runner    refused
    POST   /api/v1/workflows/{namespace}/{name}/enable-from                runner    refused
    POST   /api/v1/workflows/{namespace}/{name}/recorded-runs              runner    refused
    POST   /api/v1/backfills/{backfill}/cancel                             runner    hidden
    POST   /api/v1/cascades/{cascade}/cancel                               runner    hidden
    POST   /api/v1/runs/retry                                              runner    refused
    POST   /api/v1/runs/cancel                                             runner    refused
    GET    /matching-runs/{action}?namespace={namespace}                   runner    refused  retry cancel
    POST   /matching-runs/{action}                                         runner    refused  retry cancel
    POST   /api/v1/runs/{run}/pause                                        runner    hidden
    POST   /api/v1/runs/{run}/suspend                                      runner    hidden
    POST   /api/v1/runs/{run}/savepoint                                    runner    hidden
    POST   /api/v1/runs/{run}/resume                                       runner    hidden
    POST   /api/v1/runs/{run}/retry                                        runner    hidden
    POST   /api/v1/runs/{run}/restart                                      runner    hidden
    POST   /api/v1/runs/{run}/cancel                                       runner    hidden
    POST   /api/v1/runs/{run}/tasks/{task}/mark                            runner    hidden
    POST   /api/v1/runs/{run}/tasks/{task}/approve                         runner    hidden
    POST   /api/v1/runs/{run}/tasks/{task}/reject                          runner    hidden
    GET    /runs/{run}/{action}                                            runner    hidden   pause suspend savepoint resume retry restart cancel mark approve reject
    POST   /runs/{run}/{action}                                            runner    hidden   pause suspend savepoint resume retry restart cancel mark approve reject
    GET    /runs/{run}/cascade                                             runner    hidden
    POST   /runs/{run}/cascade                                             runner    hidden
    GET    /cascades/{cascade}/cancel                                      runner    hidden
    POST   /cascades/{cascade}/cancel                                      runner    hidden
    GET    /backfills/{backfill}/cancel                                    runner    hidden
    POST   /backfills/{backfill}/cancel                                    runner    hidden
    GET    /workflows/{namespace}/{name}/{action}                          runner    refused  trigger backfill disable enable
    POST   /workflows/{namespace}/{name}/{action}                          runner    refused  trigger backfill disable enable
    GET    /workflows/{namespace}/{name}/{action}                          operator  refused  archive
    POST   /workflows/{namespace}/{name}/{action}                          operator  refused  archive
    DELETE /api/v1/workflows/{namespace}/{name}                            operator  refused

    GET    /workers/{name}/{action}                                        admin     refused  drain undrain declare-dead remove
    POST   /workers/{name}/{action}                                        admin     refused  drain undrain declare-dead remove
    DELETE /api/v1/workers/{name}                                          admin     refused
    POST   /api/v1/workers/{name}/drain                                    admin     refused
    POST   /api/v1/workers/{name}/undrain                                  admin     refused
    POST   /api/v1/workers/{name}/declare-dead                             admin     refused
    GET    /api/v1/recovery                                                admin     refused
    POST   /api/v1/recovery/accept                                         admin     refused
    POST   /api/v1/checkups                                                admin     refused
    PUT    /api/v1/zones                                                   admin     refused
    GET    /api/v1/tokens                                                  admin     refused
    POST   /api/v1/tokens                                                  admin     refused
    DELETE /api/v1/tokens/{name}                                           admin     refused
    GET    /tokens/new                                                     admin     refused
    POST   /tokens/new                                                     admin     refused
    GET    /tokens/{name}/revoke                                           admin     refused
    POST   /tokens/{name}/revoke                                           admin     refused
    GET    /api/v1/me/tokens                                               person    refused
    POST   /api/v1/me/tokens                                               person    refused
    DELETE /api/v1/me/tokens/{name}                                        person    refused
    GET    /grants                                                         admin     filtered
    GET    /grants?group=accountants                                       admin     filtered
    GET    /api/v1/grants                                                  admin     filtered
    GET    /api/v1/grants/test?group=accountants                           admin     filtered
    GET    /api/v1/grants?namespace={namespace}                            admin     refused
    GET    /grants/{action}?namespace={namespace}&kind=group&name=x        admin     refused  set delete
    POST   /grants/{action}                                                admin     refused  set delete
    PUT    /api/v1/grants?namespace={namespace}&group=accountants          admin     refused
    PUT    /api/v1/grants?everywhere=true&group=accountants                admin     refused
    DELETE /api/v1/grants?namespace={namespace}&group=accountants          admin     refused
    GET    /people                                                         admin     refused
    GET    /people/{name}/remove                                           admin     refused
    POST   /people/{name}/remove                                           admin     refused
    GET    /api/v1/people                                                  admin     refused
    DELETE /api/v1/people/{name}                                           admin     refused
    GET    /login                                                          viewer    served
    POST   /login                                                          viewer    served
    POST   /sign-out                                                       anyone    401

    RPC    Link                                                            worker    refused
    RPC    AppendLog                                                       worker    refused
    RPC    FetchFile                                                       worker    refused
    RPC    OfferArtifacts                                                  worker    refused
    RPC    StoreArtifactPart                                               worker    refused
    RPC    ListArtifacts                                                   worker    refused
    RPC    FetchArtifactPart                                               worker    refused
";

/// One thing of each kind, all named `payroll`. The workflow depends on one of the outsiders' own.
pub const PAYROLL: &str = "
schedule: '0 0 * * *'
alerts: {connection: payroll, events: [failed]}
tasks: {payroll: {assert: 'false'}, feed: {needs: payroll, wait_for: sales/feed}}
---
{kind: pool, name: payroll, slots: 1}
---
{kind: namespace, alerts: payroll}
---
{kind: calendar, name: payroll}
---
{kind: variables, values: {payroll: x}}
---
{kind: connection, name: payroll, type: webhook, with: {url: 'http://NOWHERE/'}}";

/// A body that gets a request to the API as far as the check of its namespace.
pub fn body_for(path: &str) -> &'static str {
    match path.split('?').next().unwrap().rsplit('/').take(2).collect::<Vec<_>>()[..] {
        ["apply", _] => r#"{"namespace": "{namespace}", "sources": []}"#,
        ["{name}", "secrets" | "variables"] => r#"{"value": "hunter2"}"#,
        ["{name}", "{kind}"] => r#"{"text": ""}"#,
        ["enable-from" | "recorded-runs", _] => {
            r#"{"from": "2025-01-01T00:00:00Z", "dry_run": true}"#
        }
        ["backfills", _] => r#"{"from": "2025-01-01", "to": "2025-01-01"}"#,
        [_, "runs"] => r#"{"filter": {"namespace": "{namespace}"}, "dry_run": true}"#,
        ["silences", _] => r#"{"namespace": "{namespace}", "duration": "1h", "reason": "why"}"#,
        ["test", "alerts"] => r#"{"namespace": "{namespace}", "connection": "{name}"}"#,
        ["resend" | "dismiss", _] => r#"{"ids": [1]}"#,
        ["mark", _] => r#"{"state": "skipped", "reason": "why not"}"#,
        ["grants", _] => r#"{"role": "viewer"}"#,
        ["tokens", _] => r#"{"name": "{name}", "role": "viewer"}"#,
        _ => "",
    }
}

/// The same for a form.
pub fn form_for(path: &str) -> &'static str {
    match path.split('/').nth(1).unwrap() {
        "alerts" => "namespace={namespace}&connection={namespace}/{name}&duration=1h&reason=why",
        "chosen-runs" => "run.{run}=on",
        "grants" => "namespace={namespace}&kind=group&name=x&role=viewer",
        _ => "state=skipped&reason=why&from=2025-01-01&to=2025-01-01&namespace={namespace}",
    }
}
