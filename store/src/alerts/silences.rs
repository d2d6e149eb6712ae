//! Silences: times in which alerts are recorded, and not sent.

use remora_api_types::Silence;
use remora_core::id::{RequestId, WorkflowName};
use remora_core::{Timestamp, text};

use crate::audit::Subject;
use crate::subjects::AlertStore;
use crate::{Error, Result};

/// Every waiting alert is compared with each silence that has not ended.
const OPEN_SILENCES_LIMIT: i64 = 200;

/// With no namespace and no worker, it covers everything.
pub struct SilenceToAdd<'a> {
    pub namespace: Option<&'a str>,
    pub workflow: Option<&'a WorkflowName>,
    pub worker: Option<&'a str>,
    /// By default now.
    pub starts_at: Option<Timestamp>,
    pub duration: std::time::Duration,
    pub reason: &'a str,
    pub request: RequestId,
    pub by: &'a str,
}

fn audited_under(namespace: Option<&str>) -> Subject<'_> {
    namespace.map_or(Subject::Cluster, Subject::Namespace)
}

impl AlertStore<'_> {
    pub async fn add_silence(self, new: SilenceToAdd<'_>) -> Result<Silence> {
        let SilenceToAdd { namespace, worker, starts_at, duration, reason, by, .. } = new;
        let request = new.request;
        let mut tx = self.pool().begin().await?;
        let open = scalar!(
            "select count(*) from silences where not is_reviewed and namespace is not distinct from $namespace"
        );
        if open.one::<i64>(&mut *tx).await? >= OPEN_SILENCES_LIMIT {
            let refusal =
                format!("there are {OPEN_SILENCES_LIMIT} silences already: end some first");
            return Err(Error::Refused(refusal));
        }
        let insert = sql!(
            "insert into silences (namespace, workflow_id, worker, starts_at, ends_at, reason, created_by, request_id)
             select $namespace, (select id from workflows where namespace = $namespace and name = $name), $worker,
                start, start + $duration, $reason, $by, $request
             from greatest($starts_at::timestamptz, now()) start
             on conflict (request_id) do update set request_id = excluded.request_id
             returning id, xmax = 0",
            name = new.workflow.map(|workflow| &workflow.name)
        );
        let (id, is_new): (i64, bool) = insert.one(&mut *tx).await?;
        let select = rows!("{silence_summary.sql} and s.id = $id", namespaces = None::<&[String]>);
        let silence: Silence = select.one(&mut *tx).await?;
        if is_new {
            let what = format!("silenced {} until ", silence.scope());
            let message = text!(what, silence.ends_at, format!(": {reason}"));
            audited_under(namespace).audit_text(&mut tx, by, &message).await?;
        }
        tx.commit().await?;
        Ok(silence)
    }

    /// Those that are in force or still to come, newest first.
    pub async fn silences(
        self,
        namespaces: Option<&[String]>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<Silence>> {
        let select = rows!(
            "{silence_summary.sql} and not is_reviewed and ends_at > now() and s.id < $before order by s.id desc limit $limit",
            before = before.unwrap_or(i64::MAX)
        );
        select.all(&self.pool()).await
    }

    pub async fn silence(self, id: i64, namespaces: Option<&[String]>) -> Result<Option<Silence>> {
        rows!("{silence_summary.sql} and s.id = $id").first(&self.pool()).await
    }

    /// Returns false if it had ended already.
    pub async fn end_silence(self, silence: &Silence, by: &str) -> Result<bool> {
        let mut tx = self.pool().begin().await?;
        let update =
            sql!("update silences set ends_at = now() where id = $silence.id and ends_at > now()");
        let has_ended = update.count(&mut *tx).await? > 0;
        if has_ended {
            let message = format!("ended the silence of {}", silence.scope());
            audited_under(silence.namespace.as_deref()).audit(&mut tx, by, &message).await?;
        }
        tx.commit().await?;
        Ok(has_ended)
    }

    /// Queues what the silences that have ended withheld, where the problem is still there.
    pub async fn review_ended_silences(self) -> Result<()> {
        sql!("{review_silences.sql}").execute(&self.pool()).await
    }
}
