//! Restoring lost commits from what workers remember, and holding the runs for which that fails.
//!
//! With its orders a worker gets a [`Ticket`], which it keeps, as it keeps the process's ending.
//! Handed in, they wait in `receipts` until the run comes to that task again, and then take the
//! place of the assignment and of the report. So the ordinary rules do all the rest: outputs,
//! retries, lists and the applications on engines. A run starts no other attempt meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::attempt::{self, Attempt, Ending, Process};
use remora_core::id::{AttemptId, BackfillId, Key, RunId, WorkerId};
use remora_core::recovery::{Hold, Phase, Recovery};
use remora_core::run::{Event, Parent, Trigger};
use remora_core::text::Text;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::audit::Subject;
use crate::pipeline::Step;
use crate::subjects::RecoveryStore;
use crate::{AttemptSnapshot, Error, Result, texts, timeline};

/// Every attempt of a run carries its parameters and variables. A run with more cannot be made again.
const PARAMS_LIMIT_BYTES: usize = 16 << 10;
/// Longer than any transaction, so an attempt that began earlier than this before the loss is not lost.
const LONGEST_COMMIT: Duration = Duration::from_secs(60);
const REPLAYS_AT_ONCE: i64 = 1000;
const SHOWN_LIMIT: usize = 1000;
const AUDITED_LIMIT: usize = 10;

/// The columns of a run that its head lacks, and that making it again needs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunOrigin {
    triggered_by: Option<String>,
    request_id: Option<String>,
    overlap: Option<String>,
    is_undated: bool,
    is_extra: bool,
}

/// The workers and attempts that get no orders yet, because their rows may lack lost commits.
#[derive(Default, Deserialize)]
pub struct Withheld {
    /// Workers that have not handed in their receipts.
    pub workers: BTreeSet<WorkerId>,
    /// Attempts whose receipts have not been replayed.
    pub attempts: BTreeSet<AttemptId>,
}

impl Withheld {
    /// It must come before the reading of snapshots, since a receipt stops being withheld once the
    /// attempt's row has it.
    pub(crate) fn query(workers: &[WorkerId], attempts: &[AttemptId]) -> Step {
        rows_step!(
            "select array(select worker from owed_receipts where worker = any($workers)) as workers, array(
                select to_json(wanted) from unnest($runs::bigint[], $keys::text[]) wanted (run, key)
                where exists (select from receipts)
                    and exists (select from unsettled_receipts where run_id = wanted.run and key = wanted.key offset 0)
             ) as attempts",
            workers = texts(workers),
            runs = Vec::from_iter(attempts.iter().map(|id| id.run)),
            keys = texts(attempts.iter().map(|id| id.key))
        )
    }
}

/// What it takes to put an attempt, and its run, back on record.
#[derive(Serialize, Deserialize)]
pub struct Ticket<R = Value, A = Attempt> {
    pub run_id: RunId,
    /// A [`RunToRestore`], which only SQL reads.
    run: R,
    pub attempt: A,
}

/// A run's row, by column name.
#[derive(Serialize)]
struct RunToRestore<'a> {
    workflow: String,
    workflow_id: i64,
    version: i32,
    digest: &'a str,
    is_amended: bool,
    only_tasks: &'a Option<BTreeSet<String>>,
    trigger: Trigger,
    backfill: Option<BackfillId>,
    is_backfilling: bool,
    parent: &'a Option<Parent>,
    scheduled_at: Timestamp,
    date: NaiveDate,
    queued_at: Timestamp,
    late_at: Option<Timestamp>,
    params: Option<Box<RawValue>>,
    vars: Option<Box<RawValue>>,
    #[serde(flatten)]
    origin: &'a RunOrigin,
}

pub enum Receipt {
    Ticket(Box<Ticket>),
    Ending { ending: Ending, lacks_outputs: bool },
}

impl AttemptSnapshot {
    /// The JSON of its [`Ticket`]. `None` unless these orders let a worker start the process, or keep
    /// it running.
    pub fn ticket(&self) -> Option<Vec<u8>> {
        let Self { run: head, attempt, version, origin, .. } = self;
        let is_held = matches!(attempt.process, Process::Held { .. });
        (is_held && attempt.capabilities.is_some() && attempt.outcome.is_none()).then_some(())?;
        let is_default = |name, value| version.workflow.params.get(name) == Some(value);
        let own = head.params.iter().filter(|&(name, value)| !is_default(name, value));
        let params = to_raw_value(&BTreeMap::from_iter(own)).ok()?;
        let vars = to_raw_value(&head.vars).ok()?;
        let fits = params.get().len() + vars.get().len() <= PARAMS_LIMIT_BYTES;
        let run = RunToRestore {
            workflow: version.name.to_string(),
            workflow_id: version.id.workflow_id,
            version: version.id.version,
            digest: &version.digest,
            is_amended: !head.versions_used.is_empty(),
            only_tasks: &head.only_tasks,
            trigger: head.trigger,
            backfill: head.backfill,
            is_backfilling: head.is_backfilling,
            parent: &head.parent,
            scheduled_at: head.scheduled_at,
            date: head.date,
            queued_at: head.queued_at,
            late_at: head.late_at,
            params: fits.then_some(params),
            vars: fits.then_some(vars),
            origin,
        };
        serde_json::to_vec(&Ticket { run_id: head.id, run, attempt }).ok()
    }
}

impl RecoveryStore<'_> {
    /// Takes receipts that a worker owes, oldest first. `keep_runs` is the masters' retention.
    pub async fn hand_in(
        self,
        worker: WorkerId,
        receipts: Vec<(AttemptId, Receipt)>,
        keep_runs: Option<Duration>,
    ) -> Result<()> {
        let mut rows = BTreeMap::new();
        for (id, receipt) in receipts {
            let row = rows.entry(id).or_insert_with(|| json!({"run_id": id.run, "key": id.key}));
            match receipt {
                Receipt::Ticket(ticket) => {
                    (row["attempt"], row["run"]) = (json!(ticket.attempt), ticket.run);
                }
                // The first ending counts. A later one comes from a folder that a slow fence has
                // made again.
                Receipt::Ending { ending, lacks_outputs } if row["ending"].is_null() => {
                    (row["ending"], row["lacks_outputs"]) = (json!(ending), json!(lacks_outputs));
                }
                Receipt::Ending { .. } => {}
            }
        }
        let margin = keep_runs.map_or(LONGEST_COMMIT, |age| LONGEST_COMMIT.min(age / 2));
        let mut tx = self.pool().begin().await?;
        let statement = scalar!(
            "{hand_in.sql}",
            receipts = Json(Vec::from_iter(rows.into_values())),
            margin = Duration::from_millis(margin.as_millis() as u64)
        );
        let has_gone_back = statement.one(&mut *tx).await?;
        if has_gone_back {
            timeline::record_lost_commits(&mut tx, 1).await?;
            let awaited = sql!(
                "update owed_receipts set state = 'awaited' where worker = $worker and state = 'owed'"
            );
            awaited.execute(&mut *tx).await?;
            self.store.primary.set_phase(Phase::Checking);
        }
        Ok(tx.commit().await?)
    }

    /// Makes lost runs again, and returns the events for the receipts whose turn has come.
    pub async fn replay(self) -> Result<Vec<(RunId, Event)>> {
        #[derive(Deserialize)]
        struct Row {
            run_id: RunId,
            key: Key,
            attempt: Option<Attempt>,
            ending: Option<Ending>,
            is_on_record: bool,
            is_queued: bool,
            /// What was shipped after the database's time is gone, with the worker's folder.
            log_size: u64,
        }

        let mut db = self.pool().acquire().await?;
        sql!("{delete_settled_receipts.sql}").execute(&mut *db).await?;
        // One statement, so that no parent makes another child between the check and the insert.
        let restore = sql!(
            "with wanted as ({lost_runs.sql}), made as ({insert_runs.sql}) insert into history (run_id, at, kind, message)
             select id, now(), 'recovered', 'the run is made again from a worker''s receipt: the database had gone back in time'
             from made"
        );
        restore.execute(&mut *db).await?;
        let rows: Vec<Row> = rows!("{replay.sql}", limit = REPLAYS_AT_ONCE).all(&mut *db).await?;
        let mut events = Vec::new();
        for Row { run_id, key, attempt, ending, is_on_record, is_queued, log_size } in rows {
            let about = |event| Event::Attempt { key, event };
            let first = match attempt {
                _ if is_queued && !is_on_record => {
                    events.push((run_id, Event::Admit));
                    continue;
                }
                Some(attempt) if !is_on_record => Some(Event::Recover(Box::new(attempt))),
                attempt => attempt.and_then(|it| it.stop).map(attempt::Event::Stop).map(about),
            };
            let ended =
                ending.map(|ending| about(attempt::Event::ProcessEnded { ending, log_size }));
            events.extend(first.into_iter().chain(ended).map(|event| (run_id, event)));
        }
        events.dedup();
        Ok(events)
    }

    pub async fn status(self) -> Result<Recovery> {
        recovery(&mut *self.pool().acquire().await?).await
    }

    /// Lets the held runs go on, if the reasons to hold them still have this fingerprint.
    pub async fn release_held_runs(self, fingerprint: &str, by: &str) -> Result<Recovery> {
        let mut tx = self.pool().begin().await?;
        sql!("select from timeline for update").execute(&mut *tx).await?;
        let shown = recovery(&mut tx).await?;
        if shown.phase == Phase::Open {
            return Ok(shown);
        }
        if shown.phase != Phase::Holding || shown.fingerprint != fingerprint {
            let reason = "the reasons for holding runs have changed: run `remora recovery` again";
            return Err(Error::Refused(reason.to_owned()));
        }
        let runs_in_doubt = scalar!(
            "select id from runs where id in (select run_id from hold_reasons union select run_id from unsettled_receipts)
             order by id limit $SHOWN_LIMIT"
        );
        let runs_in_doubt: Vec<RunId> = runs_in_doubt.all(&mut *tx).await?;
        let accept = sql!(
            "with waived as (update owed_receipts set state = 'waived' where state in ('missing', 'awaited')),
                dropped as (
                    delete from receipts
                    where (run_id, key) in (select run_id, key from unsettled_receipts where not is_on_record)
                ),
                cleared as (delete from hold_reasons)
             update timeline set phase = 'open'"
        );
        accept.execute(&mut *tx).await?;
        let message = format!(
            "let held runs go on, in spite of: {}",
            shown.doubts[..shown.doubts.len().min(AUDITED_LIMIT)].join("; ")
        );
        let message = Text::from(message).with_runs(runs_in_doubt);
        Subject::Cluster.audit_text(&mut tx, by, &message).await?;
        let accepted = recovery(&mut tx).await?;
        tx.commit().await?;
        Ok(accepted)
    }

    /// `None` unless the run is held.
    pub async fn hold_of(self, run: RunId) -> Result<Option<Hold>> {
        if self.store.phase() != Phase::Holding {
            return Ok(None);
        }
        let select = rows!(
            "select changed_at as since, array(table unheard_hosts) as hosts
             from timeline where $run in (table held_runs)"
        );
        select.first(&self.pool()).await
    }
}

async fn recovery(db: &mut PgConnection) -> Result<Recovery> {
    let select = rows!(
        "select phase, changed_at, case when lost_beats > 0 then intact_until end as gone_back_to, '' as fingerprint,
            array(select id from held_runs where phase = 'holding' order by id limit $SHOWN_LIMIT) as held_runs,
            case phase when 'holding' then array({hold_reasons.sql}) else '{}' end as doubts
         from timeline"
    );
    let mut recovery: Recovery = select.one(db).await?;
    let digest = Sha256::digest(format!("{}\n{}", recovery.changed_at, recovery.doubts.join("\n")));
    recovery.fingerprint = hex::encode(&digest[..4]);
    recovery.doubts.truncate(SHOWN_LIMIT);
    Ok(recovery)
}
