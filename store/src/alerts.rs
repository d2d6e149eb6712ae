//! The alerts that are still to be sent, and those that were.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remora_api_types::AlertSummary;
use remora_core::Timestamp;
use remora_core::alert::{Alert, Event};
use remora_core::id::RunId;
use remora_core::secret::names_in;
use remora_core::text::Text;
use remora_core::workflow::BoundConnection;
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::AlertStore;
use crate::{Result, SealedSecret, secrets};

/// An alert to send, with its connection as that is now.
#[derive(Deserialize)]
pub struct DueAlert {
    #[serde(flatten)]
    pub alert: AlertSummary,
    pub now: Timestamp,
    pub r#type: String,
    pub bound: BoundConnection,
    /// The recipients whom earlier tries have reached.
    pub reached: BTreeSet<String>,
    #[serde(skip)]
    pub secrets: BTreeMap<String, SealedSecret>,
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
        "select id, workflow_id, alerts from runs join versions using (workflow_id, version) where id = any($runs)"
    );
    let mut rows = Vec::new();
    for (run, workflow, Json::<Vec<_>>(subscriptions)) in subscribed.all(&mut *tx).await? {
        let raised = remora_core::alert::raise(&subscriptions, event, message.clone());
        rows.extend(raised.iter().map(|alert| row(workflow, Some(run), alert)));
    }
    raise(tx, rows).await
}

impl AlertStore<'_> {
    /// Takes up to `limit` alerts, one for each connection that is not `busy`. They are due again
    /// after `lease`, should this master die.
    pub async fn claim(
        self,
        limit: u16,
        lease: Duration,
        busy: &[String],
    ) -> Result<Vec<DueAlert>> {
        let mut db = self.pool().acquire().await?;
        let claim = scalar!(
            "{claim_alerts.sql} select to_json(due) from (
                select {alert_summary.sql}, now(), a.reached, c.type, bound_connection(c, null) as bound
                from a join workflows w on w.id = a.workflow_id join connections c on c.namespace = w.namespace and c.name = a.connection
                order by a.id
             ) due"
        );
        let mut due = Vec::from_iter(claim.all(&mut *db).await?.into_iter().map(|Json(due)| due));
        for DueAlert { alert, bound, secrets, .. } in &mut due {
            let settings = &bound.connection.with;
            *secrets =
                secrets::named(&mut *db, &alert.workflow.namespace, &names_in(settings)).await?;
        }
        Ok(due)
    }

    pub async fn mark_sent(self, id: i64, refusals: Option<&str>) -> Result<()> {
        sql!("update alerts set due_at = null, sent_at = now(), error = $refusals where id = $id")
            .execute(&self.pool())
            .await
    }

    /// Records a failed try. The next one comes after `pause`, and with none the alert is given up.
    pub async fn mark_failed(
        self,
        id: i64,
        error: &str,
        pause: Option<Duration>,
        reached: &BTreeSet<String>,
    ) -> Result<()> {
        let update = sql!(
            "update alerts set due_at = now() + $pause, error = $error,
                reached = array(select distinct unnest(reached || $reached::text[]))
             where id = $id and sent_at is null",
            reached = crate::texts(reached)
        );
        update.execute(&self.pool()).await
    }

    /// Newest first.
    pub async fn list(
        self,
        namespaces: Option<&[String]>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AlertSummary>> {
        let select = rows!(
            "select {alert_summary.sql} from alerts a join workflows w on w.id = a.workflow_id
             where a.id < $before and ($namespaces::text[] is null or w.namespace = any($namespaces)) order by a.id desc limit $limit",
            before = before.unwrap_or(i64::MAX)
        );
        select.all(&self.pool()).await
    }
}
