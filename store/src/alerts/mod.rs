//! Raising and listing alerts. `delivery` is the queue that masters send them from.

mod delivery;
mod incidents;
mod routes;
mod silences;

pub use delivery::{AlertChannel, FailedTry, Turn, WaitingAlert};
use remora_api_types::{AlertDelivery, AlertSummary};
use remora_core::alert::{Alert, Event};
use remora_core::id::{RunId, WorkflowName};
use remora_core::text::Text;
use remora_core::{count, word};
use serde_json::{Value, json};
pub use silences::SilenceToAdd;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::Result;
use crate::audit::Subject;
use crate::subjects::AlertStore;

#[derive(Default)]
pub struct AlertFilter<'a> {
    pub namespaces: Option<&'a [String]>,
    pub workflow: Option<&'a WorkflowName>,
    pub event: Option<Event>,
    pub delivery: Option<AlertDelivery>,
    pub is_unsent: bool,
    pub sent_with: Option<i64>,
    pub before: Option<i64>,
    pub limit: u32,
}

pub(crate) fn row(workflow_id: i64, run: Option<RunId>, alert: &Alert) -> Value {
    let mut row = json!(alert);
    (row["workflow_id"], row["run_id"]) = (workflow_id.into(), run.into());
    row["pieces"] = json!(alert.message.typed_pieces());
    row
}

pub(crate) async fn raise(tx: &mut PgConnection, rows: Vec<Value>) -> Result<()> {
    if !rows.is_empty() {
        sql!("{insert_alerts.sql}", alerts = Json(rows)).execute(tx).await?;
    }
    Ok(())
}

/// Alerts the subscribers of these runs' versions, for a cause that is not one of the runs' events.
pub(crate) async fn raise_for_runs(
    tx: &mut PgConnection,
    runs: &[RunId],
    event: Event,
    message: impl Into<Text>,
) -> Result<()> {
    let message = message.into();
    let subscribed = sql!(
        "select id, workflow_id, coalesce(alerts, 'null') from runs join versions using (workflow_id, version)
         where id = any($runs)"
    );
    let mut rows = Vec::new();
    for (run, workflow, Json::<Option<Vec<_>>>(subscriptions)) in subscribed.all(&mut *tx).await? {
        let raised = remora_core::alert::raise(subscriptions.as_deref(), event, message.clone());
        rows.extend(raised.iter().map(|alert| row(workflow, Some(run), alert)));
    }
    raise(tx, rows).await
}

impl AlertStore<'_> {
    /// Newest first.
    pub async fn list(self, filter: AlertFilter<'_>) -> Result<Vec<AlertSummary>> {
        let AlertFilter { namespaces, sent_with, limit, .. } = filter;
        let before = filter.before.unwrap_or(i64::MAX);
        let (event, delivery) =
            (filter.event.as_ref().map(word), filter.delivery.as_ref().map(word));
        let (namespace, name) = filter.workflow.map(|it| (&it.namespace, &it.name)).unzip();
        let is_unsent = filter.is_unsent || filter.delivery.is_some_and(AlertDelivery::is_unsent);
        // Three statements, so that each has its own plan and index.
        let select = if sent_with.is_some() {
            rows!(
                "select {alert_summary.sql} {alert_filter.sql} and sent_with = $sent_with and not $is_unsent
                 order by a.id desc limit $limit"
            )
        } else if is_unsent {
            rows!(
                "select {alert_summary.sql} {alert_filter.sql} and delivery in ('waiting', 'failing', 'given_up')
                 order by a.id desc limit $limit"
            )
        } else {
            rows!("select {alert_summary.sql} {alert_filter.sql} order by a.id desc limit $limit")
        };
        select.all(&self.pool()).await
    }

    /// Queues those of these alerts that were given up or dismissed. Returns the IDs of those.
    pub async fn resend(
        self,
        ids: &[i64],
        namespaces: Option<&[String]>,
        by: &str,
    ) -> Result<Vec<i64>> {
        let mut tx = self.pool().begin().await?;
        let update = sql!(
            "update alerts set due_at = now(), queued_at = now(), tries = 0, error = null, withheld = null
             where id = any($ids) and delivery in ('given_up', 'dismissed')
                and ($namespaces::text[] is null or namespace = any($namespaces))
             returning id, namespace"
        );
        let changed = update.all(&mut *tx).await?;
        let changed = audit_each_namespace(&mut tx, changed, "resent", by).await?;
        tx.commit().await?;
        Ok(changed)
    }

    /// Takes those of these alerts that were given up off the overview. Returns the IDs of those.
    pub async fn dismiss(
        self,
        ids: &[i64],
        namespaces: Option<&[String]>,
        by: &str,
    ) -> Result<Vec<i64>> {
        let mut tx = self.pool().begin().await?;
        let update = sql!(
            "update alerts set withheld = 'dismissed'
             where id = any($ids) and delivery = 'given_up' and ($namespaces::text[] is null or namespace = any($namespaces))
             returning id, namespace"
        );
        let changed = update.all(&mut *tx).await?;
        let changed = audit_each_namespace(&mut tx, changed, "dismissed", by).await?;
        tx.commit().await?;
        Ok(changed)
    }

    pub async fn audit_test(self, namespace: &str, connection: &str, by: &str) -> Result<()> {
        let message = format!("sent a test alert to {connection}");
        Subject::Namespace(namespace).audit(&mut *self.pool().acquire().await?, by, &message).await
    }
}

async fn audit_each_namespace(
    tx: &mut PgConnection,
    mut changed: Vec<(i64, String)>,
    verb: &str,
    by: &str,
) -> Result<Vec<i64>> {
    changed.sort_by(|one, other| one.1.cmp(&other.1));
    for alerts in changed.chunk_by(|one, other| one.1 == other.1) {
        let message = format!("{verb} {}", count(alerts.len(), "alert"));
        Subject::Namespace(&alerts[0].1).audit(tx, by, &message).await?;
    }
    Ok(changed.into_iter().map(|(id, _)| id).collect())
}
