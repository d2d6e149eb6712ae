//! Attempts on hosts that have no worker, declaring those hosts dead, and removing their workers.

use std::collections::BTreeSet;

use remora_core::id::TaskId;
use serde::Deserialize;
use sqlx::PgConnection;

use crate::audit::Subject;
use crate::subjects::WorkerStore;
use crate::{Error, Result};

/// An attempt whose process is not known to have ended, or whose artifacts are not stored yet, on a
/// host whose worker is not connected.
#[derive(Deserialize)]
pub struct StrandedAttempt {
    #[serde(flatten)]
    pub task: TaskId,
    pub number: u32,
}

impl WorkerStore<'_> {
    /// The attempts that [`declare_dead`](Self::declare_dead) would release.
    pub async fn stranded_attempts(self, name: &str) -> Result<Vec<StrandedAttempt>> {
        stranded(&mut *self.pool().acquire().await?, name).await
    }

    /// The names of the lost workers whose hosts do not answer a fence. A new worker may reuse one.
    pub async fn unreachable(self) -> Result<BTreeSet<String>> {
        let names = scalar!(
            "select name from workers where departure <> 'declared_dead' and exists (
                select from attempts
                where open and host = workers.id
                    and coalesce(facts #>> '{process,fencing,visits,trouble}', facts #>> '{upload,pending,sender,ssh,trouble}') is not null
             )"
        );
        Ok(BTreeSet::from_iter(names.all(&self.pool()).await?))
    }

    /// Covers every data directory that has had this name, but for one that is connected. It is
    /// refused unless `is_covered` holds for the attempts there. Returns how many those were.
    pub async fn declare_dead(
        self,
        name: &str,
        by: &str,
        is_covered: impl Fn(&[StrandedAttempt]) -> bool,
    ) -> Result<usize> {
        let mut tx = self.pool().begin().await?;
        // Its row locks keep the worker from registering, and so from taking more, until the commit.
        let update = sql!(
            "update workers set departure = 'declared_dead', stream = null from lease_clock
             where name = $name and not is_removed and (stream is null or elapsed_ms - heard_ms > lease_ms / 3)"
        );
        if update.count(&mut *tx).await? == 0 {
            return Ok(0);
        }
        let attempts = stranded(&mut tx, name).await?;
        if !is_covered(&attempts) {
            let reason = "the tasks on its host have changed, so nothing was done: look again";
            return Err(Error::Refused(reason.to_owned()));
        }
        Subject::Cluster.audit(&mut tx, by, &format!("declared worker {name} dead")).await?;
        tx.commit().await?;
        Ok(attempts.len())
    }

    /// Takes a name off the list until a worker registers under it again. Returns whether it was there.
    pub async fn remove(self, name: &str, by: &str) -> Result<bool> {
        let mut tx = self.pool().begin().await?;
        crate::workers::lock_name(&mut tx, name).await?;
        let update = sql!(
            "update workers set is_removed = true, drained = false where name = $name and not is_removed
             returning departure is null, departure <> 'declared_dead' and exists (
                select from attempts
                where open and host = workers.id and (process <> 'ended' or facts #> '{upload,pending}' is not null)
             )"
        );
        let rows: Vec<(bool, Option<bool>)> = update.all(&mut *tx).await?;
        if rows.iter().any(|(is_live, _)| *is_live) {
            return Err(Error::Refused(format!("worker {name} is alive: stop it first")));
        }
        if rows.iter().any(|(_, has_tasks)| *has_tasks == Some(true)) {
            return Err(Error::Refused(format!(
                "tasks may still run on the host of worker {name}: bring it back, or run \
                 `remora workers declare-dead {name}` first"
            )));
        }
        if !rows.is_empty() {
            let end_alerts = sql!(
                "select report_cluster_problem(problem || $name::text, $name, 'recovered', 'worker ' || $name || ' was removed')
                 from unnest(array['worker ', 'the disk of worker ']) problem"
            );
            end_alerts.execute(&mut *tx).await?;
            Subject::Cluster.audit(&mut tx, by, &format!("removed worker {name}")).await?;
        }
        tx.commit().await?;
        Ok(!rows.is_empty())
    }
}

async fn stranded(db: &mut PgConnection, name: &str) -> Result<Vec<StrandedAttempt>> {
    let select = rows!(
        "select run_id as run, task, number from workers w, lease_clock, attempts
         where w.name = $name and (stream is null or elapsed_ms - heard_ms > lease_ms / 3)
            and open and host = w.id and (process <> 'ended' or facts #> '{upload,pending}' is not null)
         order by run_id, task, number"
    );
    select.all(db).await
}
