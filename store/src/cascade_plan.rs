//! Finding the runs that a cascade rebuilds, by following what each run was built on.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use remora_api_types::{CascadePlan, LeftStale, Rebuild};
use remora_core::id::RunId;
use remora_core::run::Ancestor;
use remora_core::schedule::Schedule;
use remora_core::staleness::Input;
use remora_core::staleness::cascade::{self, Need, Redone, STEPS_LIMIT, Source, Step};
use serde::Deserialize;
use sqlx::PgConnection;

use crate::staleness::Standing;
use crate::{Error, Result};

/// An input whose dates touch those of a source.
#[derive(Deserialize)]
struct Dependent {
    run_id: RunId,
    has_parent: bool,
    #[serde(flatten)]
    input: Input,
    target_schedule: Option<Schedule>,
}

#[derive(Default)]
pub(crate) struct Planner<'a> {
    /// The only namespaces whose runs may be rebuilt.
    reach: Option<&'a [String]>,
    /// The runs that have been looked at, or that the cascade has already.
    seen: BTreeSet<RunId>,
    needs: BTreeMap<RunId, BTreeSet<Need>>,
    rebuilds: BTreeMap<RunId, Rebuild>,
    plan: CascadePlan,
}

impl<'a> Planner<'a> {
    pub fn new(reach: Option<&'a [String]>, members: impl IntoIterator<Item = RunId>) -> Self {
        Self { reach, seen: members.into_iter().collect(), ..Self::default() }
    }

    /// Plans to rebuild the runs `first`, and all that was built on them or on `sources`.
    pub async fn plan(
        mut self,
        db: &mut PgConnection,
        sources: &[Source],
        first: &[RunId],
    ) -> Result<(CascadePlan, Vec<Step>)> {
        let mut found = self.dependents(db, sources).await?;
        found.extend(first.iter().copied());
        while !found.is_empty() {
            let ids = Vec::from_iter(found.into_iter().filter(|run| self.seen.insert(*run)));
            let runs = Standing::of(db, &ids).await?;
            let next = Vec::from_iter(runs.iter().filter_map(|run| self.add(run, sources)));
            if self.rebuilds.len() > STEPS_LIMIT {
                return Err(Error::Refused(format!(
                    "the cascade would rebuild more than {STEPS_LIMIT} runs: take fewer dates"
                )));
            }
            found = self.dependents(db, &next).await?;
        }
        let Self { mut needs, mut rebuilds, mut plan, .. } = self;
        let steps = rebuilds.values().map(|&Rebuild { run, scheduled_at, .. }| Step {
            run,
            scheduled_at,
            needs: needs.remove(&run).unwrap_or_default(),
        });
        let steps = cascade::in_order(steps.collect());
        plan.runs = steps.iter().filter_map(|step| rebuilds.remove(&step.run)).collect();
        Ok((plan, steps))
    }

    /// Returns the run as a source of further rebuilds, unless it is left out.
    fn add(&mut self, run: &Standing, sources: &[Source]) -> Option<Source> {
        let &Standing { id, date, scheduled_at, state, version, .. } = run;
        let is_redone_by = |source: &Source| {
            (source.workflow_id, source.date) == (version.workflow_id, date)
                && source.redone == Redone::All
                && run.shares_tick_at(source.scheduled_at)
        };
        if run.replacements().next().is_some() || sources.iter().any(is_redone_by) {
            return None;
        }
        if self.reach.is_some_and(|reach| !reach.contains(&run.workflow.namespace)) {
            self.plan.out_of_reach += 1;
            return None;
        }
        let workflow = run.workflow.to_string();
        if let Some(reason) = cascade::reason_to_leave_out(state, run.is_archived) {
            self.plan.left_out.push(LeftStale { run: id, workflow, reason: reason.to_owned() });
            return None;
        }
        let rebuild =
            Rebuild { run: id, workflow, version: version.version, date, scheduled_at, state };
        self.rebuilds.insert(id, rebuild);
        let workflow_id = version.workflow_id;
        Some(Source { workflow_id, date, scheduled_at, run: Some(id), redone: Redone::All })
    }

    /// The runs that `sources` outdate. A wait in a sub-workflow counts for the run at the top.
    async fn dependents(
        &mut self,
        db: &mut PgConnection,
        sources: &[Source],
    ) -> Result<BTreeSet<RunId>> {
        let mut by_date = BTreeMap::<(i64, NaiveDate), Vec<&Source>>::new();
        for source in sources {
            by_date.entry((source.workflow_id, source.date)).or_default().push(source);
        }
        let (workflows, dates): (Vec<i64>, Vec<NaiveDate>) = by_date.keys().copied().unzip();
        let select = rows!(
            "select i.*, (select parent_run is not null from runs where id = i.run_id) as has_parent, v.schedule as target_schedule
             from (
                select workflow, min(date) as first, max(date) as last
                from unnest($workflows::bigint[], $dates::date[]) source (workflow, date) group by workflow
             ) span
                join run_inputs i on i.target_id = span.workflow and i.last >= span.first and i.first <= span.last
                join workflows w on w.id = span.workflow join versions v on v.workflow_id = w.id and v.version = w.version"
        );
        let dependents: Vec<Dependent> = select.all(&mut *db).await?;
        let mut found = BTreeSet::new();
        for Dependent { run_id, has_parent, input, target_schedule } in dependents {
            let (first, last) = input.period.dates();
            let near = by_date.range((input.target_id, first)..=(input.target_id, last));
            let mut outdating = Vec::from_iter(near.flat_map(|(_, sources)| sources));
            outdating.retain(|source| source.outdates(&input, target_schedule.as_ref()));
            if outdating.is_empty() {
                continue;
            }
            let top = if has_parent { top_of(db, run_id).await? } else { Some(run_id) };
            let Some(top) = top else { continue };
            let is_whole = input.target_task.is_none();
            let needs = outdating.iter().filter_map(|it| Some(Need { run: it.run?, is_whole }));
            self.needs.entry(top).or_default().extend(needs);
            found.insert(top);
        }
        Ok(found)
    }
}

/// The run that a sub-workflow descends from, unless that has moved on to another.
async fn top_of(db: &mut PgConnection, run: RunId) -> Result<Option<RunId>> {
    let ancestors: Vec<Ancestor> = rows!("{ancestors.sql}").all(db).await?;
    let is_current = ancestors.iter().all(|ancestor| ancestor.is_current);
    Ok(ancestors.iter().map(|ancestor| ancestor.run).min().filter(|_| is_current))
}
