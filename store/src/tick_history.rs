//! What became of a workflow's ticks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use remora_api_types::Ticks;
use remora_core::Timestamp;
use remora_core::id::WorkflowName;
use remora_core::schedule::{Schedule, Skipped};
use serde::Deserialize;
use serde_json::json;
use sqlx::types::Json;

use crate::Result;
use crate::subjects::TickStore;

impl TickStore<'_> {
    /// What became of a workflow's latest ticks, newest first. `None` if there is no such workflow.
    pub async fn history(
        self,
        workflow: &WorkflowName,
        before: Option<Timestamp>,
        limit: u32,
    ) -> Result<Option<Vec<Ticks>>> {
        #[derive(Deserialize)]
        struct Range {
            #[serde(flatten)]
            skipped: Skipped,
            runs: BTreeSet<Timestamp>,
        }

        #[derive(Deserialize)]
        struct Row {
            id: i64,
            schedule: Option<Schedule>,
            stopped_cursor: Option<Timestamp>,
            now: Timestamp,
        }

        let mut tx = self.pool().begin_with("begin isolation level repeatable read").await?;
        let select = rows!(
            "select w.id, v.schedule, case when w.state = 'disabled' then w.next_tick end as stopped_cursor, now()
             from workflows w join versions v on v.workflow_id = w.id and v.version = w.version
             where (w.namespace, w.name) = ($workflow.namespace, $workflow.name)"
        );
        let row: Option<Row> = select.first(&mut *tx).await?;
        let Some(Row { id, schedule, stopped_cursor, now }) = row else { return Ok(None) };
        let disabled = (schedule.zip(stopped_cursor))
            .and_then(|(schedule, cursor)| schedule.passed_while_disabled(cursor, now));
        let disabled = Json(Vec::from_iter(disabled.map(
            |it| json!({"first": it.first, "last": it.last, "count": it.count, "reason": it.reason}),
        )));
        let mut ticks: Vec<Ticks> = rows!("{tick_runs.sql}").all(&mut *tx).await?;
        let ranges: Vec<Range> = rows!("{skipped_ticks.sql}", disabled).all(&mut *tx).await?;
        let schedules = scalar!(
            "select to_json(array(
                select schedule from versions where workflow_id = $id and schedule is not null group by schedule order by max(version) desc
             ))"
        );
        let Json::<Vec<Schedule>>(schedules) = schedules.one(&mut *tx).await?;
        tx.commit().await?;

        for Range { skipped, runs } in ranges {
            let left =
                if runs.is_empty() { vec![skipped] } else { skipped.without(&runs, &schedules) };
            ticks.extend(left.into_iter().map(|Skipped { first, last, count, reason }| Ticks {
                first,
                last,
                count,
                run: None,
                skipped: Some(reason),
            }));
        }
        ticks.retain(|ticks| before.is_none_or(|before| ticks.first < before));
        ticks.sort_by_key(|ticks| Reverse(ticks.first));
        ticks.truncate(limit as usize);
        Ok(Some(ticks))
    }
}
