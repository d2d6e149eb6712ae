//! The alerts of a namespace and of the cluster: applying them, and who gets them.

use std::collections::{BTreeMap, BTreeSet};

use remora_api_types::{AlertRoute, Applied};
use remora_core::alert::{Event, Routes, RoutesKind};
use remora_core::doctor::AlertConnection;
use remora_core::word;
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::AlertStore;
use crate::{Apply, Result};

impl Apply<'_> {
    /// Replaces the namespace's default, or the cluster's alerts whichever namespace had them.
    pub(crate) async fn alert_routes(
        &self,
        tx: &mut PgConnection,
        Routes { kind, subscriptions }: &Routes,
    ) -> Result<Applied> {
        let mut events = BTreeMap::<_, BTreeSet<_>>::new();
        for it in subscriptions {
            events.entry(&it.connection).or_default().extend(it.events.iter().map(word));
        }
        let rows =
            events.iter().map(|(name, events)| json!({"connection": name, "events": events}));
        let (name, kind) =
            (if *kind == RoutesKind::Cluster { "alerts" } else { "defaults" }, kind.word());
        let delete = scalar!(
            "delete from alert_routes where kind = $kind and (kind = 'cluster' or namespace = $self.namespace)
             returning namespace || '/' || connection || ': ' || array_to_string(events, ', ')"
        );
        let old: BTreeSet<String> = delete.all(&mut *tx).await?.into_iter().collect();
        let insert = scalar!(
            "insert into alert_routes (kind, namespace, connection, events)
             select $kind, $self.namespace, connection, events from jsonb_populate_recordset(null::alert_routes, $rows)
             returning namespace || '/' || connection || ': ' || array_to_string(events, ', ')",
            rows = Json(Vec::from_iter(rows))
        );
        let new: BTreeSet<String> = insert.all(&mut *tx).await?.into_iter().collect();
        let removed = old.difference(&new).map(|line| format!("-{line}\n"));
        let diff = removed.chain(new.difference(&old).map(|line| format!("+{line}\n"))).collect();
        let is_created = old.is_empty() && !new.is_empty();
        self.compared(tx, kind, name, (!is_created).then_some(diff)).await
    }
}

impl AlertStore<'_> {
    pub async fn routes(self, namespaces: Option<&[String]>) -> Result<Vec<AlertRoute>> {
        let select = rows!(
            "select * from alert_routes where $namespaces::text[] is null or namespace = any($namespaces)
             order by kind, namespace, connection"
        );
        select.all(&self.pool()).await
    }

    /// The namespace and the name of each connection that can take alerts.
    pub async fn connections(self, namespaces: Option<&[String]>) -> Result<Vec<(String, String)>> {
        let select = sql!(
            "select namespace, name from connections
             where (type = 'webhook' or type = 'smtp' and settings ? 'to')
                and ($namespaces::text[] is null or namespace = any($namespaces))
             order by namespace, name"
        );
        select.all(&self.pool()).await
    }

    /// The connections that something alerts, or that have alerts unsent.
    pub async fn connections_in_use(self) -> Result<Vec<AlertConnection>> {
        rows!("{alert_connections.sql}").all(&self.pool()).await
    }

    /// The connections that are to hear of a full disk now. It only reads, so it works on such a disk.
    pub async fn told_of_full_disk(self) -> Result<Vec<(String, String)>> {
        let select = sql!(
            "select namespace, connection from alert_routes
             where kind = 'cluster' and 'disk_full' = any(events) and not exists (
                select from silences s
                where not is_reviewed and starts_at <= now() and now() < ends_at and s.namespace is null and worker is null
             )"
        );
        select.all(&self.pool()).await
    }

    /// Records a problem of the cluster that could not be recorded while it lasted, and its end.
    /// `told` has the connections that have heard of it meanwhile.
    pub async fn record_past_problem(
        self,
        problem: &str,
        (event, message): (Event, &str),
        told: &[String],
        ending: &str,
    ) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        for (event, message) in [(event, message), (Event::Recovered, ending)] {
            let report = sql!(
                "select from report_cluster_problem($problem, null, $event, $message)",
                event = word(&event)
            );
            report.execute(&mut *tx).await?;
        }
        let update = sql!(
            "update alerts set due_at = null, sent_at = now(), sent_with = id, tries = 1
             where subject = $problem and at = now() and event <> 'recovered' and connection = any($told)"
        );
        update.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}
