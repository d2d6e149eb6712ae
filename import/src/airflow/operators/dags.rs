//! The operators that start another DAG, or wait for one.

use chrono::TimeDelta;

use super::sensors;
use crate::Result;
use crate::airflow::estate::Dag;
use crate::airflow::moment::{DAY, Moment, Shift, the_only};
use crate::airflow::scope::Scope;
use crate::airflow::value::{Value, duration};
use crate::airflow::{params, template};
use crate::text::Text;
use crate::yaml::{Map, Node};

fn states<'a>(scope: &mut Scope<'a>, name: &'static str, default: &'a str) -> Vec<&'a str> {
    scope.take(name).map_or(vec![default], |it| {
        it.items().iter().map(|it| it.text().unwrap_or_default()).collect()
    })
}

pub fn trigger(scope: &mut Scope) -> Result<Map> {
    // Each call is a new run here, which a retry continues.
    scope.ignore(&[
        "poke_interval",
        "deferrable",
        "reset_dag_run",
        "note",
        "openlineage_inject_parent_info",
    ]);
    let target = scope.estate.dag(scope.constant("trigger_dag_id")?.ok_or("it names no DAG")?)?;
    if target.facts.is_paused == Some(true) {
        scope.differs("the DAG that it triggers was paused, and now runs all the same");
    }
    let mut values = conf(scope, target)?;
    let date =
        scope.take("logical_date").or(scope.take("execution_date")).filter(|it| it.is_truthy());
    match date {
        Some(date) if target.takes_date => values.set("logical_date", template::time(date, scope)?),
        Some(_) => return Err("it gives a date to a DAG that has a schedule".to_owned()),
        None if target.takes_date || target.timing.start.as_ref().is_ok_and(Moment::is_tick) => {
            scope.differs("the DAG that it triggers gets this run's tick as its date, and not the present time");
        }
        None => {
            return Err(
                "the DAG that it triggers has data intervals, so its `ds` would be a tick behind"
                    .to_owned(),
            );
        }
    }
    let (allowed, failed) =
        (states(scope, "allowed_states", "success"), states(scope, "failed_states", "failed"));
    let waits = scope.is_on("wait_for_completion");
    let may_fail = !waits || allowed.contains(&"failed") && !failed.contains(&"failed");
    if !waits {
        scope.differs(
            "it waits for the run that it triggers, so its own run and later tasks wait too",
        );
    } else if !allowed.contains(&"success")
        || failed.contains(&"success")
        || !may_fail && !failed.contains(&"failed")
    {
        return Err("it waits for other states than success and failure".to_owned());
    }
    let call = match values.is_empty() {
        true => Node::from(&*target.name),
        false => Map::of("name", &*target.name).with("params", values).into(),
    };
    Ok(Map::default().with_some("allow_failure", may_fail.then_some(true)).with("workflow", call))
}

/// The parameters that stand for `conf`, which in Airflow also overrides the DAG's own.
fn conf(scope: &mut Scope, target: &Dag) -> Result<Map> {
    let members = match scope.take("conf") {
        None => return Ok(Map::default()),
        Some(Value::Map(members)) if target.takes_conf => members,
        Some(_) => return Err("its `conf` is no plain dictionary".to_owned()),
    };
    let (mut own, mut conf) = (Map::default(), Map::default());
    for (name, value) in members {
        // Airflow renders a template to text, and a lone expression would keep its type here.
        let node = value.to_node(&mut |leaf| {
            let text = template::fill(leaf, scope)?.to_text()?;
            match leaf {
                Value::Xcom { .. } => {
                    Err("its `conf` has an XCom, whose type would be lost".to_owned())
                }
                _ if text.constant().is_some() => Ok(text.into()),
                _ => Ok(Text::expression(format!("{} | string", text.to_expression())).into()),
            }
        })?;
        if target.facts.params.get(name).is_some_and(|it| params::can_declare(name, it)) {
            own.set(name, node.clone());
        }
        conf.set(name, node);
    }
    Ok(own.with("conf", conf))
}

pub fn subdag(scope: &mut Scope) -> Result<Map> {
    scope.ignore(&["subdag"]);
    sensors::limit(scope)?;
    let target = scope.estate.dag(&format!("{}.{}", scope.dag.facts.id, scope.task.id))?;
    Ok(Map::of("workflow", &*target.name))
}

pub fn sensor(scope: &mut Scope) -> Result<Map> {
    // `apply` checks that the other workflow and its tasks are there.
    scope.ignore(&[
        "check_existence",
        "poll_interval",
        "exponential_backoff",
        "max_wait",
        "external_task_id",
    ]);
    let target = scope.estate.dag(scope.constant("external_dag_id")?.ok_or("it names no DAG")?)?;
    if scope.is_on("execution_date_fn") {
        return Err("only its `execution_date_fn` knows which run it waits for".to_owned());
    } else if states(scope, "allowed_states", "success") != ["success"] {
        return Err("it waits for another state than success".to_owned());
    } else if scope.is_on("failed_states") {
        scope.differs("if what it waits for fails, it goes on waiting until that is repaired or its timeout passes");
    }
    let ids: Vec<&str> =
        match (scope.take("external_task_ids"), scope.constant("external_task_group_id")?) {
            (Some(ids), _) => ids
                .items()
                .iter()
                .map(Value::text)
                .collect::<Option<_>>()
                .ok_or("the tasks that it waits for vary")?,
            (None, Some(group)) => {
                let ids = target.facts.groups.get(group).filter(|it| !it.is_empty());
                ids.ok_or_else(|| format!("it names a group that is not there: `{group}`"))?
                    .iter()
                    .map(|it| &**it)
                    .collect()
            }
            (None, None) => Vec::new(),
        };
    if let Some(id) =
        ids.iter().find(|id| target.task(id).map_or(true, crate::airflow::flow::may_skip_itself))
    {
        return Err(format!(
            "it waits for a task that is not there, or that succeeds here when it skips itself: `{id}`"
        ));
    }
    let delta = scope.number("execution_delta")?.unwrap_or(0.0).clamp(-1e10, 1e10) as i64;
    let (date, timeout) = (date(scope, target, delta)?, duration(sensors::limit(scope)?));
    let wait = |id: Option<&&str>| {
        let wait =
            Map::of("workflow", &*target.name).with_some("task", id.map(|id| target.name_of(id)));
        Map::of("timeout", &*timeout).with("wait_for", wait.with_some("date", date.clone()))
    };
    let others = &ids[..ids.len().saturating_sub(1)];
    scope
        .found
        .before
        .extend(others.iter().map(|id| (target.name_of(id).to_owned(), wait(Some(id)))));
    Ok(wait(ids.last()))
}

/// The tick of the other workflow's run whose logical date is `delta` seconds before this run's.
fn date(scope: &mut Scope, target: &Dag, delta: i64) -> Result<Option<Text>> {
    let own = scope.dag;
    let is_by_hand = |dag: &Dag| dag.facts.timetable.class == "NullTimetable" && !dag.takes_date;
    if is_by_hand(own) && is_by_hand(target) && delta % DAY == 0 {
        scope.differs("it waits for a run of the same day, where Airflow wanted the same instant");
        return Ok((delta != 0)
            .then(|| Text::expression(format!("run.date | shift('{}d')", -delta / DAY))));
    }
    let unclear = "the run that it waits for is not always the same time away";
    let (Some(ticks), Some(theirs)) = (&own.timing.ticks, &target.timing.ticks) else {
        return Err(unclear.to_owned());
    };
    let reach = TimeDelta::seconds(
        target.facts.timetable.interval.filter(|it| (0.0..1e10).contains(it)).unwrap_or(0.0) as i64,
    );
    let next = |time| theirs.cron.next_after(time, theirs.zone.tz);
    let offsets =
        own.facts.timetable.stretches.iter().flat_map(|it| &it.ticks).map(|(at, logical)| {
            let logical = logical.0 - TimeDelta::seconds(delta);
            let tick = if target.timing.has_intervals { logical } else { logical + reach };
            let tick = next(tick - TimeDelta::seconds(1)).filter(|it| *it == tick)?;
            Some(
                (if target.timing.has_intervals { next(tick)? } else { tick } - at.0).num_seconds(),
            )
        });
    // With the same schedule, each run waits for the run of its own tick, wherever the clocks put that.
    let is_alike = |dag: &Dag| {
        (dag.timing.has_intervals, dag.facts.timetable.interval.filter(|it| *it != 0.0))
    };
    let is_same = delta == 0
        && ticks.cron == theirs.cron
        && ticks.zone.tz == theirs.zone.tz
        && is_alike(own) == is_alike(target);
    let offset = if is_same { 0 } else { the_only(offsets).flatten().ok_or(unclear)? };
    Ok(Some(Text::expression(
        Moment::tick(ticks.zone).shifted(Shift::Seconds(offset)).expression(),
    )))
}
