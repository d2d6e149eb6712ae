//! Every operation under `/api/v1`, in one table. It makes the server's router, the OpenAPI document,
//! and the functions below, with which a client builds a [`Request`].

use std::marker::PhantomData;

use crate::*;

/// Gives the table to a macro. Each row has the method and the path, the operation's name with the
/// path's parameters, its `?Query` and its `+Body` if it takes them, its reply, and its summary.
#[macro_export]
macro_rules! for_each_operation {
    ($callback:ident) => {
        $callback! {
            post "/apply" apply() +Apply -> Vec<Applied>, "Store workflows, connections and pools: all of them, or none";
            put "/files/{digest}" store_file(digest: &str) -> (), "Upload a file that an apply has found missing, under its SHA-256 in hex";
            get "/plugins" list_plugins() -> Page<PluginSchemas>, "List the executable plugins that workers have registered";

            get "/workflows" list_workflows() ?WorkflowQuery -> Page<WorkflowSummary>, "List workflows, by name";
            get "/workflows/{namespace}/{name}" get_workflow(namespace: &str, name: &str) -> WorkflowSummary, "Show a workflow";
            delete "/workflows/{namespace}/{name}" archive_workflow(namespace: &str, name: &str) -> WorkflowSummary, "Archive a workflow";
            post "/workflows/{namespace}/{name}/enable" enable_workflow(namespace: &str, name: &str) -> WorkflowSummary, "Let its schedule, its `after` or its webhook start it";
            post "/workflows/{namespace}/{name}/enable-from" enable_workflow_from(namespace: &str, name: &str) +EnableFrom -> EnabledFrom, "Enable it as of a time, and run the ticks that have passed since";
            post "/workflows/{namespace}/{name}/recorded-runs" record_runs(namespace: &str, name: &str) +RanElsewhere -> Planned, "Record that dates have succeeded in another scheduler";
            post "/workflows/{namespace}/{name}/disable" disable_workflow(namespace: &str, name: &str) -> WorkflowSummary, "Keep its schedule, its `after` and its webhook from starting it";
            get "/workflows/{namespace}/{name}/versions" list_versions(namespace: &str, name: &str) -> Page<VersionSummary>, "List its versions, newest first";
            get "/workflows/{namespace}/{name}/versions/{version}" get_version(namespace: &str, name: &str, version: i32) -> VersionSource, "Show a version's source";
            get "/workflows/{namespace}/{name}/params" list_params(namespace: &str, name: &str) -> Page<Parameter>, "List its parameters, with their types and defaults";
            get "/workflows/{namespace}/{name}/ticks" list_ticks(namespace: &str, name: &str) -> Page<Ticks>, "List what became of its ticks, newest first";
            get "/workflows/{namespace}/{name}/history" list_workflow_history(namespace: &str, name: &str) -> Page<AuditEntry>, "List who has changed it, newest first";
            post "/workflows/{namespace}/{name}/tasks/{task}/render" render_task(namespace: &str, name: &str, task: &str) +Render -> Rendered, "Show a task as it would be launched, with its secrets hidden";
            get "/workflows/{namespace}/{name}/lineage" get_lineage(namespace: &str, name: &str) -> Lineage, "Show what it needs, and what needs it";
            get "/map" get_map() ?MapQuery -> WorkflowMap, "Show all workflows, what each needs, and its state for one date";
            post "/workflows/{namespace}/{name}/runs" trigger(namespace: &str, name: &str) +Trigger -> RunSummary, "Start a run";
            post "/workflows/{namespace}/{name}/backfills" backfill(namespace: &str, name: &str) +Backfill -> Planned, "Run it for past dates";

            get "/runs" list_runs() ?RunQuery -> Page<RunSummary>, "List runs, newest first";
            post "/runs/retry" retry_all() +RetryAll -> Page<RunOutcome>, "Retry the runs that match a filter, oldest first";
            post "/runs/cancel" cancel_all() +CancelAll -> Page<RunOutcome>, "Cancel the runs that match a filter, newest first";
            get "/runs/{run}" get_run(run: RunId) -> Status, "Show a run, with its tasks and its history";
            get "/runs/{run}/summary" get_run_summary(run: RunId) -> RunSummary, "Show a run without its tasks";
            post "/runs/{run}/cancel" cancel(run: RunId) -> RunSummary, "Stop a run";
            post "/runs/{run}/restart" restart(run: RunId) +Restart -> Restarted, "Stop what runs, then run again from the top";
            post "/runs/{run}/pause" pause(run: RunId) -> RunSummary, "Start nothing more";
            post "/runs/{run}/suspend" suspend(run: RunId) -> RunSummary, "Pause, and stop with a savepoint each task that can take one";
            post "/runs/{run}/savepoint" savepoint(run: RunId) +Savepoint -> RunSummary, "Take a savepoint without stopping";
            post "/runs/{run}/resume" resume(run: RunId) +Resume -> RunSummary, "Let a paused or suspended run go on";
            post "/runs/{run}/retry" retry(run: RunId) +Retry -> Repaired, "Run tasks again";
            post "/runs/{run}/tasks/{task}/mark" mark(run: RunId, task: &str) +Mark -> Repaired, "Give a task an end by hand";
            post "/runs/{run}/tasks/{task}/approve" approve(run: RunId, task: &str) +Decision -> RunSummary, "Let a task that waits for an approval succeed";
            post "/runs/{run}/tasks/{task}/reject" reject(run: RunId, task: &str) +Decision -> RunSummary, "Let a task that waits for an approval fail";
            get "/runs/{run}/tasks/{task}/log" get_log(run: RunId, task: &str) ?LogQuery -> Vec<u8>, "Read up to 1 MiB of an attempt's log";
            get "/runs/{run}/tasks/{task}/artifacts" list_artifacts(run: RunId, task: &str) ?ArtifactQuery -> Artifacts, "List what a task has published";
            get "/runs/{run}/tasks/{task}/artifacts/file" get_artifact_file(run: RunId, task: &str) ?DownloadQuery -> Vec<u8>, "Download one file that a task has published";
            get "/runs/{run}/tasks/{task}/artifacts/archive" get_artifact_archive(run: RunId, task: &str) ?DownloadQuery -> Vec<u8>, "Download what a task has published, as a tar archive";

            get "/backfills" list_backfills() -> Page<BackfillSummary>, "List backfills, newest first";
            get "/backfills/{backfill}" get_backfill(id: BackfillId) -> BackfillSummary, "Show a backfill's progress";
            post "/backfills/{backfill}/cancel" cancel_backfill(id: BackfillId) -> BackfillSummary, "Cancel a backfill's runs";
            get "/cascades/{cascade}" get_cascade(id: CascadeId) -> CascadeSummary, "Show a cascade's runs, and what each waits for";
            post "/cascades/{cascade}/cancel" cancel_cascade(id: CascadeId) -> CascadeSummary, "Start no more of a cascade's rebuilds";
            get "/pools" list_pools() -> Page<PoolLoad>, "List pools, and what holds their slots";
            get "/calendars" list_calendars() -> Page<CalendarSummary>, "List calendars, with their days";
            get "/alerts" list_alerts() ?AlertQuery -> Page<AlertSummary>, "List alerts, newest first";
            get "/alerts/routes" list_alert_routes() -> Page<AlertRoute>, "List who is told by `kind: namespace` and `kind: cluster`";
            post "/alerts/test" test_alert() +TestAlert -> TestedAlert, "Send a test to a connection, and wait for its server's answer";
            post "/alerts/resend" resend_alerts() +AlertIds -> AlertIds, "Try those of these alerts again that were given up";
            post "/alerts/dismiss" dismiss_alerts() +AlertIds -> AlertIds, "Take those of these alerts that were given up off the overview";
            get "/silences" list_silences() -> Page<Silence>, "List the silences that are in force or still to come";
            post "/silences" create_silence() +NewSilence -> Silence, "Send no alerts for a while";
            delete "/silences/{silence}" end_silence(id: i64) -> (), "End a silence now";
            get "/audit" list_audit() ?AuditQuery -> Page<AuditEntry>, "List who has done what, newest first";

            get "/workers" list_workers() -> Page<WorkerSummary>, "List workers";
            post "/workers/{name}/drain" drain(name: &str) -> WorkerSummary, "Give a worker no new tasks";
            post "/workers/{name}/undrain" undrain(name: &str) -> WorkerSummary, "Give a drained worker tasks again";
            post "/workers/{name}/declare-dead" declare_dead(name: &str) -> DeclaredDead, "Vouch that nothing runs on a lost worker's host";
            delete "/workers/{name}" remove_worker(name: &str) -> (), "Take a lost or stopped worker off the list";
            get "/recovery" get_recovery() -> Recovery, "Show what is in doubt after the database has gone back in time";
            post "/recovery/accept" accept_doubts() +AcceptDoubts -> Recovery, "Let the runs that are held for those doubts go on";
            post "/checkups" checkup() -> Checkup, "Have this master check its database, clocks, fencing and connections";
            get "/zones" get_zones() -> ZoneFiles, "Show the time zone rules that all masters use";
            put "/zones" set_zones() +ZoneFiles -> (), "Give all masters another release of the time zone rules";

            get "/resources/{kind}" list_resources(kind: ResourceKind) ?ResourceQuery -> Page<Resource>, "List the resources of a kind, with what uses each. The kind is `connection`, `variable`, `secret`, `pool` or `calendar`";
            get "/resources/{kind}/{name}" get_resource(kind: ResourceKind, name: &str) ?InNamespace -> ResourceDetail, "Show a resource, with its revision and all that uses it";
            put "/resources/{kind}/{name}" set_resource(kind: ResourceKind, name: &str) ?InNamespace +ResourceChange -> Vec<Applied>, "Add a resource, or replace one revision of it";
            delete "/resources/{kind}/{name}" delete_resource(kind: ResourceKind, name: &str) ?DeleteResourceQuery -> (), "Delete a resource that nothing uses";
            post "/resources/{kind}/{name}/test" test_resource(kind: ResourceKind, name: &str) ?InNamespace +ResourceTest -> Tested, "Test a resource";
            get "/variables" list_variables() ?VariableQuery -> Page<Variable>, "List variables, with their values";
            put "/variables/{name}" set_variable(name: &str) ?InNamespace +VariableValue -> (), "Give a variable a value";
            delete "/variables/{name}" delete_variable(name: &str) ?DeleteVariableQuery -> (), "Delete a variable";
            get "/secrets" list_secrets() ?SecretQuery -> Page<SecretSummary>, "List the names of secrets";
            put "/secrets/{name}" set_secret(name: &str) ?InNamespace +SecretValue -> (), "Store a secret";
            delete "/secrets/{name}" delete_secret(name: &str) ?DeleteSecretQuery -> (), "Delete a secret";
            get "/tokens" list_tokens() -> Page<Token>, "List the tokens that have not been revoked";
            post "/tokens" create_token() +TokenRequest -> NewToken, "Make a token";
            delete "/tokens/{name}" revoke_token(name: &str) ?OfPerson -> (), "End a token";
            get "/me" get_me() -> Me, "Show who the caller is, with their roles";
            get "/me/tokens" list_own_tokens() -> Page<Token>, "List a signed-in person's own tokens";
            post "/me/tokens" create_own_token() +TokenRequest -> NewToken, "Make a token that acts for a signed-in person";
            delete "/me/tokens/{name}" revoke_own_token(name: &str) -> (), "End one of a signed-in person's own tokens";
            get "/grants" list_grants() ?GrantQuery -> Page<Grant>, "List the roles of people and groups";
            put "/grants" set_grant() ?GrantKey +GrantRole -> Granted, "Give a person or a group a role";
            delete "/grants" delete_grant() ?GrantKey -> (), "Take a role away";
            get "/grants/test" test_grants() ?GrantTest -> TestedGrants, "Show the roles that a person or a member of a group gets";
            get "/people" list_people() -> Page<PersonSummary>, "List who has signed in through a provider";
            delete "/people/{name}" remove_person(name: &str) -> (), "Sign a person out, and delete their tokens and grants";
            post "/sign-in-links" create_sign_in_link() -> SignInLink, "Make a link that signs a browser in, once, as the caller";
            get "/openapi.json" get_openapi() -> serde_json::Map<String, serde_json::Value>, "This document";
        }
    };
}

/// A request that is ready to send, and whose reply is a `Reply`.
pub struct Request<Reply> {
    /// In lower case.
    pub method: &'static str,
    /// The segments below `/api/v1`, not yet escaped.
    pub path: Vec<String>,
    pub query: Option<String>,
    pub json: Option<Vec<u8>>,
    reply: PhantomData<Reply>,
}

fn fill(path: &str, mut values: impl Iterator<Item = String>) -> Vec<String> {
    let fill =
        |part: &str| if part.starts_with('{') { values.next() } else { Some(part.to_owned()) };
    path.split('/').skip(1).map(fill).map(|part| part.expect("a row has each parameter")).collect()
}

macro_rules! requests {
    ($($method:ident $path:literal $name:ident($($parameter:ident: $type:ty),*)
        $(?$query:ident)? $(+$body:ident)? -> $reply:ty, $summary:literal;)*) => {$(
        #[doc = $summary]
        pub fn $name($($parameter: $type,)* $(query: &$query,)? $(body: &$body)?) -> Request<$reply> {
            Request {
                method: stringify!($method),
                path: fill($path, [$($parameter.to_string()),*].into_iter()),
                query: None $(.or(Some(serde_urlencoded::to_string::<&$query>(query).expect("it is flat"))))?,
                json: None $(.or(Some(serde_json::to_vec::<$body>(body).expect("its keys are text"))))?,
                reply: PhantomData,
            }
        }
    )*};
}

for_each_operation!(requests);
