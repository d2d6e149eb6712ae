//! `remora import compare`.

use std::collections::BTreeMap;

use chrono::{NaiveDate, Utc};
use remora_core::Timestamp;
use remora_core::schedule::parse_time;
use remora_core::workflow::{Catalog, Render, Source, Surroundings, Workflow, parse};
use remora_core::zone::Tz;
use remora_import::original::Schedule;
use remora_import::ticks::{self, Comparison, Difference, Imported, Tick};
use serde::Serialize;

use super::estate::{self, Member};
use crate::cli::import::cut_over::Compare;
use crate::failure::{Failure, Result};
use crate::show;

#[derive(Serialize)]
struct Compared {
    workflow: String,
    result: Outcome,
    /// Why the two could not be compared.
    problem: Option<String>,
    /// Whether the old schedule was on, if the import could tell.
    was_on: Option<bool>,
    #[serde(flatten)]
    ticks: Comparison,
    #[serde(skip)]
    zone: Tz,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Same,
    DiffersAtClockChanges,
    Differs,
    NotCompared,
}

pub fn compare(flags: Compare) -> Result<()> {
    let catalog = &crate::plugins::catalog();
    let after = flags.after.as_ref().map(|after| parse_time(after, Tz::UTC)).transpose()?;
    let after = after.unwrap_or_else(Utc::now);
    let count = flags.count.unwrap_or(if flags.selection.workflows.is_empty() { 1 } else { 10 });
    let members = estate::read(&flags.selection)?;
    // The workflows of an estate share a few schedules, and a comparison looks at a whole year.
    let mut known = BTreeMap::new();
    let is_scheduled = |member: &&Member| {
        member.original.is_some()
            || member.workflow.as_ref().is_some_and(|it| it.schedule.is_some())
    };
    let compared = Vec::from_iter(members.iter().filter(is_scheduled).map(|member| {
        let ticks = compare_one(member, catalog, after, count as usize, &mut known);
        let result = match ticks.as_ref().map(|ticks| ticks.differences.first()) {
            Err(_) => Outcome::NotCompared,
            Ok(None) => Outcome::Same,
            Ok(Some(first)) if first.is_at_clock_change => Outcome::DiffersAtClockChanges,
            Ok(Some(_)) => Outcome::Differs,
        };
        Compared {
            workflow: member.name.to_string(),
            result,
            problem: ticks.as_ref().err().cloned(),
            was_on: member.original.as_ref().and_then(|original| original.is_on),
            ticks: ticks.unwrap_or_default(),
            zone: member.workflow.as_ref().map_or(Tz::UTC, |workflow| workflow.timezone()),
        }
    }));
    show::data(flags.json, &compared, |compared| describe(compared));
    let listed_at = |member: &Member| match &member.original.as_ref()?.schedule {
        Schedule::Listed { stretches, .. } => Some(stretches.first()?.after),
        _ => None,
    };
    if let Some(time) = members.iter().find_map(listed_at) {
        show::aside(format!(
            "Airflow listed these ticks at {}: for later ones, import into another folder, and give --originals",
            show::time(time)
        ));
    }
    let passes = |it: &Compared| {
        it.result == Outcome::Same
            || it.result == Outcome::DiffersAtClockChanges && flags.allow_clock_changes
    };
    compared.iter().all(passes).then_some(()).ok_or(Failure::DidNotSucceed)
}

fn compare_one(
    Member { workflow, original, ds, .. }: &Member,
    catalog: &Catalog,
    after: Timestamp,
    count: usize,
    known: &mut BTreeMap<String, Result<Comparison, String>>,
) -> Result<Comparison, String> {
    let workflow =
        workflow.as_ref().ok_or("no file has it: if you renamed it, add `renamed_from`")?;
    let original = original.as_ref().ok_or("it has a schedule here, and had none there")?;
    let zone = workflow.timezone();
    let compare = || {
        let is_dag = matches!(original.schedule, Schedule::Listed { .. });
        let ds = ds.as_ref().map(|ds| Ds::read(ds, zone, catalog)).transpose()?;
        let date_of = |at: Timestamp| match &ds {
            Some(ds) => ds.of(at).map(Some),
            None if is_dag => Ok(None),
            None => Ok(Some(at.with_timezone(&zone).date_naive())),
        };
        let imported = Imported { schedule: workflow.schedule.as_ref(), date_of: &date_of };
        ticks::compare(&original.schedule, &imported, after, count)
    };
    let key = serde_json::json!([original.schedule, workflow.schedule, ds]).to_string();
    known.entry(key).or_insert_with(compare).clone()
}

/// A workflow whose one task gets a file's `x-ds`, so that it is filled as any template is.
struct Ds(Workflow);

impl Ds {
    fn read(template: &str, zone: Tz, catalog: &Catalog) -> Result<Self, String> {
        let text = format!(
            "timezone: {zone}\ntasks:\n  ds:\n    run: date\n    env:\n      DS:{template}\n"
        );
        let parsed = parse(&Source { path: "ds.yaml".to_owned(), text }, catalog);
        let workflow = parsed.workflows().next().filter(|_| !parsed.has_errors());
        let unread = || "its `x-ds` must be a template of the run's date, on one line".to_owned();
        workflow.map(|(workflow, _)| Self(workflow.clone())).ok_or_else(unread)
    }

    fn of(&self, tick: Timestamp) -> Result<NaiveDate, String> {
        let (workflow_name, vars) = (self.0.name.clone(), &Default::default());
        let around = Surroundings { workflow_name, vars, connections: &[], now: tick };
        let ds = self.0.render("ds", &Render::default(), &around)?.env.remove("DS");
        ds.and_then(|ds| ds.parse().ok()).ok_or_else(|| "its `x-ds` gives no date".to_owned())
    }
}

fn describe(compared: &[Compared]) -> String {
    let cells = |it: &Compared, tick: Option<&Tick>| match tick {
        Some(tick) => [tick.at.with_timezone(&it.zone).to_rfc3339(), show::or_dash(tick.date)],
        None => ["no tick".to_owned(), "-".to_owned()],
    };
    let row = |it: &Compared, original: Option<&Tick>, remora: Option<&Tick>, result: &str| {
        let sides = [cells(it, original), cells(it, remora)].concat();
        [vec![it.workflow.clone()], sides, vec![result.to_owned()]].concat()
    };
    let mut rows = Vec::new();
    for it in compared.iter().filter(|it| it.problem.is_none()) {
        let Comparison { original, remora, differences } = &it.ticks;
        let next =
            (0..original.len().max(remora.len()).max(1)).map(|n| (original.get(n), remora.get(n)));
        let next = Vec::from_iter(next);
        for &(theirs, ours) in &next {
            let is_same = theirs.zip(ours).map_or(theirs == ours, |(a, b)| a.agrees_with(b));
            rows.push(row(it, theirs, ours, if is_same { "same" } else { "DIFFERS" }));
        }
        for Difference { original, remora, is_at_clock_change } in differences {
            let result =
                if *is_at_clock_change { "DIFFERS as the clocks change" } else { "DIFFERS" };
            if !next.contains(&(original.as_ref(), remora.as_ref())) {
                rows.push(row(it, original.as_ref(), remora.as_ref(), result));
            }
        }
    }
    let header = ["WORKFLOW", "TICK THERE", "FOR", "TICK HERE", "FOR", "RESULT"];
    let mut lines = vec![show::table(header, rows.into_iter(), "no ticks were compared")];
    for Compared { workflow, problem, .. } in compared {
        let problem = problem.iter().map(|it| format!("{workflow} was not compared: {it}"));
        lines.extend(problem.map(|line| show::printable(&line)));
    }
    let totals = [
        (Outcome::Same, "the same"),
        (
            Outcome::DiffersAtClockChanges,
            "different only as the clocks change (--allow-clock-changes)",
        ),
        (Outcome::Differs, "different"),
        (Outcome::NotCompared, "not compared"),
    ];
    let totals = totals.into_iter().filter_map(|(outcome, words)| {
        let count = compared.iter().filter(|it| it.result == outcome).count();
        (count > 0).then(|| format!("{count} {words}"))
    });
    lines.push(format!(
        "{}: {}",
        show::count(compared.len(), "schedule"),
        show::join(totals, ", ")
    ));
    lines.join("\n")
}
