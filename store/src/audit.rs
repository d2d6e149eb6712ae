//! Who has done what.

use remora_api_types::{AuditEntry, AuditKind};
use remora_core::id::{RunId, WorkflowName};
use remora_core::text::Text;
use remora_core::word;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::Result;
use crate::subjects::AuditStore;

/// Anyone can cause sign-ins and refusals, so each name has room for only so many of either. Those
/// whose name is not proven share one, and so cannot crowd out the entries of a known caller.
const VISITS_PER_MINUTE: u32 = 30;
const VISITS_KEPT: u32 = 1000;
const VISIT_LIMIT_CHARS: usize = 500;
const UNKNOWN_CALLER: &str = "(unknown)";

#[derive(Default)]
pub struct AuditFilter<'a> {
    pub namespaces: Option<&'a [String]>,
    pub workflow: Option<&'a WorkflowName>,
    pub run: Option<RunId>,
    pub by: Option<&'a str>,
    pub kind: Option<AuditKind>,
    /// Also what was done to runs.
    pub with_runs: bool,
    /// Also what concerns no namespace: tokens, workers, sign-ins and refusals.
    pub with_cluster: bool,
    pub before: Option<i64>,
    pub limit: u32,
}

/// What something was done to.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Cluster,
    Namespace(&'a str),
    Workflow(i64),
    Run { workflow: i64, run: RunId, task: Option<&'a str> },
}

impl Subject<'_> {
    pub async fn audit(self, tx: &mut PgConnection, by: &str, message: &str) -> Result<()> {
        self.audit_text(tx, by, &message.into()).await
    }

    /// For a message that names a run or a time.
    pub async fn audit_text(self, tx: &mut PgConnection, by: &str, message: &Text) -> Result<()> {
        let (namespace, workflow, run, task) = match self {
            Self::Cluster => (None, None, None, None),
            Self::Namespace(namespace) => (Some(namespace), None, None, None),
            Self::Workflow(workflow) => (None, Some(workflow), None, None),
            Self::Run { workflow, run, task } => (None, Some(workflow), Some(run), task),
        };
        let insert = sql!(
            "insert into audit (by, namespace, workflow_id, run_id, task, message, pieces)
             values ($by, coalesce($namespace, (select namespace from workflows where id = $workflow)), $workflow, $run, $task, $message, $pieces)",
            message = message.to_string(),
            pieces = message.typed_pieces().map(Json)
        );
        insert.execute(tx).await
    }
}

impl AuditStore<'_> {
    /// Lists that someone has signed in or out.
    pub async fn sign_in(self, by: &str, message: &str) {
        self.visit(AuditKind::SignIn, by, message).await;
    }

    /// Lists a refused request or sign-in. `by` is `None` unless the caller has proven their name.
    pub async fn refusal(self, by: Option<&str>, message: &str) {
        self.visit(AuditKind::Refusal, by.unwrap_or(UNKNOWN_CALLER), message).await;
    }

    /// The answer to the caller does not depend on this entry, so a failure is only logged.
    async fn visit(self, kind: AuditKind, by: &str, message: &str) {
        let printable = message.chars().map(|c| if c.is_control() { ' ' } else { c });
        let message = String::from_iter(printable.take(VISIT_LIMIT_CHARS));
        let insert = sql!("{audit_visit.sql}", kind = word(&kind));
        if let Err(error) = self.store.guarded(insert.execute(&self.pool())).await {
            tracing::warn!("the audit trail lacks an entry for {by}: {message}: {error}");
        }
    }

    /// Newest first.
    pub async fn list(self, filter: AuditFilter<'_>) -> Result<Vec<AuditEntry>> {
        let AuditFilter { namespaces, by, with_runs, with_cluster, limit, .. } = filter;
        let (before, kind) = (filter.before.unwrap_or(i64::MAX), filter.kind.as_ref().map(word));
        // Several statements, so that each has its own plan and index.
        let query = match (filter.workflow, filter.run) {
            (None, None) => rows!("{audit.sql} order by id desc limit $limit"),
            (None, Some(run)) => rows!("{audit.sql} and run_id = $run order by id desc limit $limit"),
            (Some(workflow), run) => rows!(
                "{audit.sql} and ($run::bigint is null or run_id = $run)
                    and workflow_id = (select id from workflows where (namespace, name) = ($workflow.namespace, $workflow.name))
                 order by id desc limit $limit"
            ),
        };
        query.all(&self.pool()).await
    }
}
