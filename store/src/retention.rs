//! Deleting what is old. Each statement is small and waits for no run, so work goes on beside it.

use std::time::Duration;

use crate::{Result, Store};

const RUNS_AT_ONCE: i64 = 100;
const ROWS_AT_ONCE: i64 = 500;

/// For how long after a run's end things are kept. `None` is for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    /// With them go the versions, files and records that are as old.
    pub runs: Option<Duration>,
    pub logs: Option<Duration>,
    pub artifacts: Option<Duration>,
}

impl Store {
    /// Deletes a little. Returns whether there may be more.
    pub async fn expire(&self, Retention { runs, logs, artifacts }: Retention) -> Result<bool> {
        let pending = sql!("{delete_pending_rows.sql}", limit = ROWS_AT_ONCE);
        let requests = sql!("{expire_requests.sql}", limit = ROWS_AT_ONCE);
        let mut steps = vec![pending, requests];
        steps.extend([
            sql!("{clear_uploads.sql}"),
            sql!("{delete_discarded_artifacts.sql}", limit = ROWS_AT_ONCE),
            sql!("{discard_artifacts.sql}", age = artifacts, limit = RUNS_AT_ONCE),
        ]);
        if let Some(age) = runs {
            steps.extend([
                sql!("{expire_runs.sql}", age, limit = RUNS_AT_ONCE),
                sql!("{expire_records.sql}", age, limit = ROWS_AT_ONCE),
                sql!("{expire_files.sql}", age),
            ]);
        }
        if let Some(age) = logs {
            steps.push(sql!("{expire_logs.sql}", age, limit = RUNS_AT_ONCE));
        }
        for step in steps {
            if step.count(&self.pool()).await? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
