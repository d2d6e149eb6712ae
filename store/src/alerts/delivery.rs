//! The queue of alerts. A master takes a connection's turn, sends it one message, and ends the turn.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use remora_api_types::AlertSummary;
use remora_core::Timestamp;
use remora_core::alert::pace::{FOLD_LIMIT, Pace};
use remora_core::id::AttemptId;
use remora_core::secret::names_in;
use remora_core::workflow::BoundConnection;
use serde::Deserialize;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::AlertStore;
use crate::{Result, SealedSecret, secrets, texts};

/// While alerts are held, a new one makes a master look at the queue at most this often.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// A master's right to send one connection its next message.
#[derive(Deserialize)]
pub struct Turn {
    pub namespace: String,
    pub connection: String,
    pub pace: Pace,
    /// The database's time as the turn began.
    pub now: Timestamp,
}

#[derive(Clone, Deserialize)]
pub struct WaitingAlert {
    #[serde(flatten)]
    pub alert: AlertSummary,
    /// A workflow's ID, or the name of one of the cluster's problems.
    pub subject: String,
    /// The recipients whom earlier tries have reached.
    pub reached: BTreeSet<String>,
    /// The attempt whose log tells most.
    pub log: Option<AttemptId>,
}

/// A connection as it is now, with its secrets.
#[derive(Deserialize)]
pub struct AlertChannel {
    pub bound: BoundConnection,
    #[serde(skip)]
    pub secrets: BTreeMap<String, SealedSecret>,
}

pub struct FailedTry<'a> {
    pub error: &'a str,
    /// Alerts that have waited for longer than this are given up.
    pub patience: Duration,
    /// Until these alerts are tried again.
    pub pause: Duration,
    /// Until the connection gets anything again.
    pub throttle: Duration,
    pub reached: &'a BTreeSet<String>,
}

impl AlertStore<'_> {
    /// Takes the turns of up to `limit` connections. They lapse after `lease`, should this master die.
    pub async fn take_turns(self, limit: u16, lease: Duration) -> Result<Vec<Turn>> {
        let turns = scalar!("{claim_alerts.sql}").all(&self.pool()).await?;
        Ok(turns.into_iter().map(|Json(turn)| turn).collect())
    }

    /// The connection's oldest unsent alerts, after those that a silence covers have been withheld.
    pub async fn waiting(self, turn: &Turn) -> Result<Vec<WaitingAlert>> {
        let select = scalar!(
            "{waiting_alerts.sql} select to_json(due) from (
                select {alert_summary.sql}, a.subject, a.reached,
                    case when log_key is not null then json_build_object('run', log_run, 'key', log_key) end as log
                from waiting a left join workflows w on w.id = a.workflow_id where covered_by is null order by a.id
             ) due",
            limit = FOLD_LIMIT
        );
        Ok(select.all(&self.pool()).await?.into_iter().map(|Json(alert)| alert).collect())
    }

    pub async fn channel(self, namespace: &str, name: &str) -> Result<Option<AlertChannel>> {
        let select = rows!(
            "select bound_connection(c, null) as bound from connections c where namespace = $namespace and name = $name"
        );
        let mut channel: Option<AlertChannel> = select.first(&self.pool()).await?;
        if let Some(AlertChannel { bound, secrets }) = &mut channel {
            let names = names_in(&bound.connection.with);
            *secrets = secrets::named(&self.pool(), namespace, &names).await?;
        }
        Ok(channel)
    }

    /// The size that an attempt's log has on its host, once its process has ended.
    pub async fn final_log_size(self, attempt: AttemptId) -> Result<Option<u64>> {
        let select = scalar!(
            "select (facts ->> 'log_size')::bigint from attempts where run_id = $attempt.run and key = $attempt.key"
        );
        Ok(select.first::<Option<i64>>(&self.pool()).await?.flatten().map(i64::cast_unsigned))
    }

    /// Ends a turn in which nothing was sent. These alerts are looked at again by `until`.
    pub async fn hold(self, turn: &Turn, ids: &[i64], until: Timestamp) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        // An alert that has failed keeps its own time, unless that has passed.
        let update = sql!(
            "update alerts set due_at = $until
             where id = any($ids) and due_at <> $until and (error is null or due_at <= now())"
        );
        update.execute(&mut *tx).await?;
        end_turn(&mut tx, turn, LOOK_AGAIN_AFTER).await?;
        Ok(tx.commit().await?)
    }

    /// Ends a turn whose message has arrived, for all but the recipients that `refusals` names.
    pub async fn mark_sent(
        self,
        turn: &Turn,
        ids: &[i64],
        overtaken: &[i64],
        refusals: Option<&str>,
    ) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        let update = sql!(
            "with sent as (
                update alerts set due_at = null, sent_at = now(), sent_with = ($ids::bigint[])[1], tries = tries + 1, error = $refusals
                where id = any($ids)
             ), overtaken as (
                update alerts set due_at = null, withheld = 'overtaken', error = null where id = any($overtaken)
             )
             -- Others may have been held only for these.
             update alerts set due_at = now()
             where namespace = $turn.namespace and connection = $turn.connection and due_at > now() and error is null
                and id <> all($ids) and id <> all($overtaken)"
        );
        update.execute(&mut *tx).await?;
        end_turn(&mut tx, turn, Duration::ZERO).await?;
        Ok(tx.commit().await?)
    }

    /// Ends a turn whose message has not arrived. The alerts that have waited too long are given up.
    pub async fn mark_failed(self, turn: &Turn, ids: &[i64], failed: FailedTry<'_>) -> Result<()> {
        let mut tx = self.pool().begin().await?;
        let update = sql!(
            "update alerts set due_at = case when queued_at > now() - $failed.patience::interval then now() + $failed.pause end,
                tries = tries + 1, error = $failed.error, reached = array(select distinct unnest(reached || $reached::text[]))
             where id = any($ids) and due_at is not null",
            reached = texts(failed.reached)
        );
        update.execute(&mut *tx).await?;
        end_turn(&mut tx, turn, failed.throttle).await?;
        Ok(tx.commit().await?)
    }
}

async fn end_turn(tx: &mut PgConnection, turn: &Turn, rest: Duration) -> Result<()> {
    let update = sql!(
        "update alert_turns set busy_until = now() + $rest, pace = $pace
         where namespace = $turn.namespace and connection = $turn.connection",
        pace = Json(&turn.pace)
    );
    update.execute(tx).await
}
