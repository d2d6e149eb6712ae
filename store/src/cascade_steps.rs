//! Moving cascades on. A step's restart is decided in one commit and executed by another, and is sent
//! again until the run shows it. So any master can go on from the rows.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use remora_core::Timestamp;
use remora_core::id::RunId;
use remora_core::run::{Actor, Command, DetachedChild, Event, RunState, Verb};
use remora_core::staleness::cascade::{
    Candidate, CascadeId, Member, Members, Redone, Source, StepState, Verdict,
};
use remora_core::staleness::overlap::{Outlook, Overlap};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::cascade_plan::Planner;
use crate::staleness::{Standing, Upstreams, examine};
use crate::subjects::CascadeStore;
use crate::{Error, Result, admission, cascades};

#[derive(Deserialize)]
struct Cascade {
    id: CascadeId,
    max_active: u32,
    reach: Option<Vec<String>>,
    created_by: String,
}

#[derive(Deserialize)]
struct StepRow {
    #[serde(flatten)]
    member: Member,
    note: Option<String>,
    generation: Option<u32>,
    date: NaiveDate,
    scheduled_at: Timestamp,
    is_restart_over: bool,
}

#[derive(PartialEq, Serialize)]
struct StepUpdate {
    run_id: RunId,
    state: StepState,
    note: Option<String>,
    generation: Option<u32>,
}

fn members(rows: &[StepRow]) -> Members {
    let member = |StepRow { member, is_restart_over, .. }: &StepRow| {
        let state = if *is_restart_over { StepState::Restarted } else { member.state };
        (member.run, Member { state, ..member.clone() })
    };
    rows.iter().map(member).collect()
}

impl StepRow {
    async fn of(db: &mut PgConnection, id: CascadeId) -> Result<Vec<Self>> {
        rows!("{cascade_members.sql}").all(db).await
    }

    fn stored(&self) -> StepUpdate {
        let Member { run, state, .. } = self.member;
        StepUpdate { run_id: run, state, note: self.note.clone(), generation: self.generation }
    }
}

impl CascadeStore<'_> {
    /// The cascades to move on.
    pub async fn open(self) -> Result<Vec<CascadeId>> {
        if !self.store.phase().allows_new_work() {
            return Ok(Vec::new());
        }
        let select = sql!("select id, is_armed from cascades where ended_at is null order by id");
        let open: Vec<(CascadeId, bool)> = select.all(&self.pool()).await?;
        if open.iter().any(|(_, is_armed)| !is_armed) {
            self.settle_retries(None).await?;
        }
        Ok(open.into_iter().map(|(id, _)| id).collect())
    }

    /// Decides the steps that can be decided. Returns the restarts that are due.
    pub async fn advance(self, id: CascadeId) -> Result<Vec<(RunId, Event)>> {
        let mut tx = self.pool().begin().await?;
        let lock = rows!(
            "select id, max_active, reach, created_by from cascades
             where id = $id and is_armed and ended_at is null for no key update skip locked"
        );
        let cascade: Option<Cascade> = lock.first(&mut *tx).await?;
        let Some(cascade) = cascade else { return Ok(Vec::new()) };
        let rows = StepRow::of(&mut tx, id).await?;
        let mut under_way = BTreeMap::<i64, u32>::new();
        let mut overlap = Overlap(BTreeMap::from([(id, members(&rows))]));
        for member in overlap.0[&id].values() {
            if member.is_under_way() && member.state != StepState::Source {
                *under_way.entry(member.workflow_id).or_default() += 1;
            }
        }
        let others =
            scalar!("select other from overlapping_cascades($id) other where other <> $id");
        let others: Vec<CascadeId> = others.all(&mut *tx).await?;
        for other in others {
            overlap.0.insert(other, members(&StepRow::of(&mut tx, other).await?));
        }

        let (mut updates, mut restarts, mut is_moving) = (Vec::new(), Vec::new(), false);
        for row in &rows {
            let mut member = overlap.0[&id][&row.member.run].clone();
            let mut step = StepUpdate { state: member.state, ..row.stored() };
            if member.state == StepState::Pending {
                let taken = under_way.entry(member.workflow_id).or_default();
                let limit = if member.runs_alone { 1 } else { cascade.max_active };
                let (verdict, generation) = match member.obstacle(&overlap.0[&id]) {
                    Some(obstacle) => (obstacle, None),
                    None if *taken >= limit => {
                        (Verdict::Wait("it waits for its turn".into()), None)
                    }
                    None => match overlap.obstacle(id, member.run) {
                        Some(obstacle) => (obstacle, None),
                        None => self.judge(&mut tx, member.run).await?,
                    },
                };
                is_moving |= matches!(verdict, Verdict::Wait(_));
                (step.state, step.note) = match verdict {
                    Verdict::Restart => (StepState::Restarting, None),
                    Verdict::Wait(note) | Verdict::Held(note) => (StepState::Pending, Some(note)),
                    Verdict::Unneeded(note) => {
                        match cascade.other_that_restarted(&mut tx, member.run).await? {
                            // The step is done only once that rebuild has succeeded.
                            Some(other) => {
                                let note = format!("cascade {other} has restarted it");
                                // The run's state in `member` may be from before that restart.
                                member.run_state = RunState::Restarting;
                                *taken += 1;
                                (StepState::Restarted, Some(note))
                            }
                            None => (StepState::Unneeded, Some(note)),
                        }
                    }
                    Verdict::Drop(note) => (StepState::Dropped, Some(note)),
                };
                if step.state == StepState::Restarting {
                    (step.generation, *taken) = (generation, *taken + 1);
                }
            } else if member.state == StepState::Restarting {
                // A run for the same tick may have come since, for which the restart is refused.
                let standing = Standing::of(&mut tx, &[member.run]).await?.pop();
                if let Some(newer) = standing.as_ref().and_then(|it| it.replacements().next()) {
                    step.state = StepState::Unneeded;
                    step.note = Some(format!("run {} has taken its place", newer.id));
                }
            }
            if let (StepState::Restarting, Some(generation)) = (step.state, step.generation) {
                let actor = Actor::Cascade { id, started_by: cascade.created_by.clone() };
                restarts
                    .push((member.run, Command::new(actor, generation, Verb::restart()).into()));
            }
            member.state = step.state;
            is_moving |= member.is_under_way();
            overlap.0.entry(id).or_default().insert(member.run, member);
            updates.extend((step != row.stored()).then_some(step));
        }
        store_steps(&mut tx, id, &updates).await?;

        let is_pending = overlap.0[&id].values().any(|member| member.state == StepState::Pending);
        if is_pending && !is_moving {
            is_moving = self.moves_elsewhere(&mut tx, overlap.outlook(id)).await?;
        }
        let has_ended = !is_moving && !is_pending && !cascade.extend(&mut tx, &rows).await?;
        let update = sql!(
            "update cascades set ended_at = case when $has_ended then now() end, blocked_at = case when $is_blocked then now() end
             where id = $id and ($has_ended or $is_blocked <> (blocked_at is not null) or is_repaired_since(id, blocked_at))",
            is_blocked = is_pending && !is_moving
        );
        update.execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(restarts)
    }

    /// Whether another cascade is about to do what this one waits for.
    async fn moves_elsewhere(self, db: &mut PgConnection, outlook: Outlook) -> Result<bool> {
        let Outlook::DependsOn(runs) = outlook else { return Ok(true) };
        for run in runs {
            if !matches!(self.judge(db, run).await?, (Verdict::Held(_), _)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The verdict on a pending step, and the generation that it is about. The reads are in an order
    /// in which a change between two of them leads to no second rebuild.
    async fn judge(self, db: &mut PgConnection, run: RunId) -> Result<(Verdict, Option<u32>)> {
        let tree = with_sub_workflows(db, run).await?;
        let (mut upstreams, mut inputs) = (Upstreams::default(), Vec::new());
        let (mut generation, mut has_outdated_call) = (None, false);
        for standing in Standing::of(db, &tree).await? {
            let examined = examine(self.store, db, &standing, &mut upstreams, true).await?;
            has_outdated_call |= examined.calls.iter().any(|call| call.has_run_again);
            inputs.extend(examined.inputs);
            generation = generation.or((standing.id == run).then_some(standing.generation));
        }
        let awaits_after = scalar!(
            "select exists (
                select from runs r join links l using (workflow_id, version)
                    join successes s on s.workflow_id = l.target_id and s.date = r.date
                where r.id = $run and r.trigger <> 'after' and l.kind = 'after'
             )"
        );
        let awaits_after = awaits_after.one(&mut *db).await?;
        let Some(standing) = Standing::of(db, &[run]).await?.pop() else {
            return Ok((Verdict::Unneeded("it has been deleted".to_owned()), None));
        };
        let detached: Vec<DetachedChild> =
            rows!("{orphaned_sub_workflows.sql}").all(&mut *db).await?;
        let same_tick = match standing.state.has_ended() {
            true => admission::same_tick_as(db, run, false).await?,
            false => None,
        };
        let candidate = Candidate {
            state: standing.state,
            is_archived: standing.is_archived,
            replaced_by: standing.replacements().next().map(|newer| newer.id),
            in_the_way: same_tick.or(detached.first().map(|child| child.run)),
            awaits_after,
            has_outdated_call,
            inputs: inputs.iter().map(|input| (input.clone(), upstreams.of(input))).collect(),
        };
        Ok((candidate.verdict(), generation))
    }
}

impl Cascade {
    /// Another cascade that has restarted the run since this one began.
    async fn other_that_restarted(
        &self,
        db: &mut PgConnection,
        run: RunId,
    ) -> Result<Option<CascadeId>> {
        let select = scalar!(
            "select s.cascade_id from cascade_steps s join runs r on r.id = s.run_id
             where s.run_id = $run and s.state in ('restarting', 'restarted') and r.generation > s.generation
                and s.decided_at > (select created_at from cascades where id = $self.id)
             order by s.decided_at desc limit 1"
        );
        select.first(db).await
    }

    /// Adds the runs that were built on old data while the cascade was under way. Returns whether it goes on.
    async fn extend(&self, tx: &mut PgConnection, rows: &[StepRow]) -> Result<bool> {
        let is_unchecked = scalar!(
            "select exists (select from staleness_checks where not is_quiet and at <= (
                select max(r.ended_at) from cascade_steps s join runs r on r.id = s.run_id where s.cascade_id = $self.id
             ))"
        );
        let is_unchecked: bool = is_unchecked.one(&mut *tx).await?;
        if is_unchecked {
            return Ok(true);
        }
        let source = |&StepRow { ref member, date, scheduled_at, .. }: &StepRow| Source {
            workflow_id: member.workflow_id,
            date,
            scheduled_at,
            run: Some(member.run),
            redone: Redone::Nothing,
        };
        let sources = Vec::from_iter(rows.iter().map(source));
        let planner = Planner::new(self.reach.as_deref(), rows.iter().map(|row| row.member.run));
        let steps = match planner.plan(tx, &sources, &[]).await {
            Ok((_, steps)) => steps,
            // Too many to take on. They are shown as stale, and have raised their alerts.
            Err(Error::Refused(_)) => Vec::new(),
            Err(error) => return Err(error),
        };
        cascades::add_steps(tx, self.id, &[], &steps).await?;
        Ok(!steps.is_empty())
    }
}

pub(crate) async fn with_sub_workflows(db: &mut PgConnection, run: RunId) -> Result<Vec<RunId>> {
    let tree = scalar!(
        "with recursive tree (id) as (
            select $run::bigint
            union
            select (facts ->> 'child')::bigint from tree join tasks on run_id = tree.id where facts ? 'child'
         )
         select id from tree"
    );
    tree.all(db).await
}

async fn store_steps(tx: &mut PgConnection, id: CascadeId, steps: &[StepUpdate]) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    // The checks raise the alerts that were held back while a rebuild was coming.
    let update = sql!(
        "with updated as (
            update cascade_steps s
            set state = new.state, note = new.note, generation = new.generation, decided_at = now()
            from jsonb_populate_recordset(null::cascade_steps, $steps) new
            where s.cascade_id = $id and s.run_id = new.run_id
            returning s.run_id, s.state
         )
         insert into staleness_checks (run_id, has_changed) select run_id, false from updated where state = 'dropped'",
        steps = Json(steps)
    );
    update.execute(tx).await
}
