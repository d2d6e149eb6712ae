//! Whether a task runs: trigger rules, branches, skips and mapping.
//!
//! A task of Remora's cannot skip itself or another. So it succeeds with the output `skipped`, or with
//! the list `skip`, and the tasks after it have an `if` that reads those.

use std::collections::{BTreeMap, BTreeSet};

use super::description::{Length, Task};
use super::estate::Dag;
use super::scope::Scope;
use crate::Result;
use crate::text::{Text, quoted};
use crate::yaml::Map;

/// The tasks in the order of their file, but each after its needs. `None` if there is no such order.
pub fn in_order(tasks: &[Task]) -> Option<Vec<&Task>> {
    let mut missing = Vec::from_iter(tasks.iter().map(|task| task.needs.len()));
    let mut dependents = BTreeMap::<&str, Vec<usize>>::new();
    for (index, task) in tasks.iter().enumerate() {
        task.needs.iter().for_each(|need| dependents.entry(need).or_default().push(index));
    }
    let mut ready = BTreeSet::from_iter((0..tasks.len()).filter(|index| missing[*index] == 0));
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(&tasks[index]);
        for dependent in dependents.remove(&*tasks[index].id).unwrap_or_default() {
            missing[dependent] -= 1;
            ready.extend((missing[dependent] == 0).then_some(dependent));
        }
    }
    (order.len() == tasks.len()).then_some(order)
}

pub fn may_skip_itself(task: &Task) -> bool {
    let has_the_code = task.is_a("BashOperator") && task.mentions.contains("99");
    task.mentions.contains("AirflowSkipException")
        || ["soft_fail", "never_fail", "skip_on_exit_code"].iter().any(|name| task.is_on(name))
        || has_the_code && task.get("skip_on_exit_code").is_none()
}

fn skips_others(task: &Task) -> bool {
    task.is_a("SkipMixin") && !task.is_a("BaseSensorOperator")
}

/// The IDs of the tasks that may end as skipped in a run that succeeds.
pub fn skippable<'a>(order: &[&'a Task]) -> BTreeSet<&'a str> {
    let (mut found, mut skipping) = (BTreeSet::new(), BTreeSet::new());
    for task in order {
        let is_unsure = |need: &String| found.contains(&**need) || skipping.contains(&**need);
        let is_plain = ["all_success", "all_done", "none_failed"].contains(&task.trigger_rule());
        if !is_plain
            || task.is_mapped()
            || may_skip_itself(task)
            || task.needs.iter().any(is_unsure)
        {
            found.insert(&*task.id);
        }
        skipping.extend(skips_others(task).then_some(&*task.id));
    }
    found
}

/// The IDs of all the tasks that come after one.
pub fn descendants<'a>(dag: &Dag<'a>, id: &str) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    for task in &dag.order {
        if task.needs.iter().any(|need| need == id || found.contains(&**need)) {
            found.insert(&*task.id);
        }
    }
    found
}

/// For each task, the earlier ones whose output `skip` may name it.
pub fn skippers<'a>(dag: &Dag<'a>) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for skipper in dag.order.iter().filter(|task| skips_others(task)) {
        let is_short_circuit = skipper.is_a("ShortCircuitOperator");
        let skips_only_the_next = skipper.is_a("BranchMixIn")
            || skipper.is_a("BranchSQLOperator")
            || is_short_circuit && skipper.is_off("ignore_downstream_trigger_rules");
        let later =
            if skips_only_the_next { BTreeSet::new() } else { descendants(dag, &skipper.id) };
        for task in &dag.order {
            let is_skipped_too = |need: &String| {
                later.contains(&**need) && dag.task(need).is_ok_and(|need| !need.is_teardown)
            };
            let follows_its_needs = is_short_circuit
                && task.trigger_rule() == "all_success"
                && task.needs.iter().any(is_skipped_too);
            if task.needs.contains(&skipper.id) || later.contains(&*task.id) && !follows_its_needs {
                found.entry(&*task.id).or_default().push(&*skipper.id);
            }
        }
    }
    found
}

/// Conditions on how an earlier task ended, in Airflow's terms.
struct Ended<'a> {
    task: &'a Task,
    reference: String,
}

impl<'a> Ended<'a> {
    fn of(dag: &Dag<'a>, ids: &[String]) -> Result<Vec<Self>> {
        ids.iter()
            .map(|id| Ok(Self { task: dag.task(id)?, reference: dag.reference(id) }))
            .collect()
    }

    /// Neither it nor any of its items has skipped itself.
    fn has_not_skipped_itself(&self) -> Option<String> {
        may_skip_itself(self.task)
            .then(|| format!("{}.outputs.skipped is undefined", self.reference))
    }

    /// It, or one of its items, has succeeded.
    fn succeeded(&self) -> String {
        let it = &self.reference;
        match self.has_not_skipped_itself() {
            None => format!("{it}.succeeded"),
            Some(_) if self.task.is_mapped() => {
                format!(
                    "({it}.succeeded and none in {it}.outputs.skipped | default('[null]') | from_json)"
                )
            }
            Some(not_skipped) => format!("({it}.succeeded and {not_skipped})"),
        }
    }

    fn failed(&self) -> String {
        format!("{}.failed", self.reference)
    }

    fn is_not_skipped(&self) -> String {
        let more = self.has_not_skipped_itself().map(|it| format!(" and {it}")).unwrap_or_default();
        format!("({} or {}.succeeded{more})", self.failed(), self.reference)
    }

    /// It has succeeded or failed. Remora's `failed` also covers Airflow's `upstream_failed`.
    fn has_run(&self, dag: &Dag) -> Result<String> {
        let failed = match self.task.trigger_rule() {
            _ if self.task.needs.is_empty() => self.failed(),
            "all_success" | "none_failed" | "none_failed_min_one_success" => {
                let needs = Ended::of(dag, &self.task.needs)?;
                format!("{} and not {}", self.failed(), any(needs.iter().map(Ended::failed)))
            }
            "all_done" | "all_failed" | "one_failed" | "none_skipped" | "all_skipped" => {
                self.failed()
            }
            rule => {
                return Err(format!("its trigger rule is `one_done`, after a task with `{rule}`"));
            }
        };
        Ok(format!("{} or {failed}", self.succeeded()))
    }
}

fn any(conditions: impl Iterator<Item = String>) -> String {
    match &Vec::from_iter(conditions)[..] {
        [only] if !only.contains(" or ") => only.clone(),
        several => format!("({})", several.join(" or ")),
    }
}

/// The condition under which an asset's producer has updated it, beyond its success here.
pub fn has_updated(dag: &Dag, task: &Task) -> Option<String> {
    may_skip_itself(task).then(|| Ended { task, reference: dag.reference(&task.id) }.succeeded())
}

/// The keys `when` and `if`.
pub fn conditions(scope: &mut Scope, skippers: &[&str]) -> Result<Map> {
    let (dag, task) = (scope.dag, scope.task);
    let (needs, rule) = (Ended::of(dag, &task.needs)?, task.trigger_rule());
    let all = |condition: fn(&Ended) -> String| Vec::from_iter(needs.iter().map(condition));
    let one_succeeded = || vec![any(needs.iter().map(Ended::succeeded))];
    let (when, mut conditions) = match rule {
        "always" | "dummy" => return Ok(Map::default()),
        _ if needs.is_empty() => (None, Vec::new()),
        "all_success" => (None, needs.iter().filter_map(Ended::has_not_skipped_itself).collect()),
        "none_failed" => (Some("none_failed"), Vec::new()),
        "none_failed_min_one_success" | "none_failed_or_skipped" => {
            (Some("none_failed"), one_succeeded())
        }
        "one_success" if needs.iter().any(|it| may_skip_itself(it.task)) => {
            (Some("any_succeeded"), one_succeeded())
        }
        "one_success" => (Some("any_succeeded"), Vec::new()),
        "one_failed" => (Some("any_failed"), Vec::new()),
        "all_failed" => (Some("all_done"), all(|it| it.failed())),
        "all_done" => (Some("all_done"), Vec::new()),
        "none_skipped" => (Some("all_done"), all(|it| it.is_not_skipped())),
        "all_skipped" => {
            (Some("all_done"), all(|it| format!("not ({} or {})", it.succeeded(), it.failed())))
        }
        "all_done_min_one_success" => (Some("any_succeeded"), all(|it| it.is_not_skipped())),
        "one_done" => {
            let ran = needs.iter().map(|it| it.has_run(dag)).collect::<Result<Vec<_>>>()?;
            (Some("all_done"), vec![any(ran.into_iter())])
        }
        "all_done_setup_success" => {
            let setups =
                Vec::from_iter(needs.iter().filter(|it| it.task.is_setup).map(Ended::succeeded));
            (
                Some("all_done"),
                Vec::from_iter((!setups.is_empty()).then(|| any(setups.into_iter()))),
            )
        }
        _ => return Err(format!("its trigger rule is not known: `{rule}`")),
    };
    if !task.is_teardown {
        conditions.extend(Ended::of(dag, &task.setups)?.iter().map(Ended::succeeded));
    }
    for skipper in skippers {
        let skip = format!("{}.outputs.skip | default('[]') | from_json", dag.reference(skipper));
        conditions.push(format!("{} not in {skip}", quoted(&task.id)));
    }
    // Airflow skips a task that is mapped over nothing.
    for length in &task.expands {
        let count = count(dag, length)?;
        conditions.extend(
            count.parse::<u32>().map_or(true, |it| it == 0).then(|| format!("{count} > 0")),
        );
    }
    if rule.starts_with("one_") && needs.len() > 1 {
        scope.differs(format!("it waits for all its needs to end, which `{rule}` did not"));
    }
    let pushes = |id: &String| dag.task(id).is_ok_and(|it| it.mentions.contains("xcom_push"));
    if when.is_some_and(|it| it != "none_failed") && task.reads.iter().any(pushes) {
        scope.differs("it does not get the XComs that an earlier task pushed before it failed");
    }
    let counts_items = ["one_success", "one_done", "all_failed", "all_done_min_one_success"];
    if counts_items.contains(&rule) && needs.iter().any(|it| it.task.is_mapped()) {
        scope.differs(
            "its trigger rule takes a mapped task as failed if any of its items has failed",
        );
    }
    let condition = (!conditions.is_empty()).then(|| conditions.join(" and "));
    Ok(Map::default().with_some("when", when).with_some("if", condition))
}

/// The items of a `for_each`, which are Airflow's map indexes.
pub fn items(scope: &mut Scope) -> Result<Option<Text>> {
    let (dag, task) = (scope.dag, scope.task);
    let length = match &task.expands[..] {
        [] => return Ok(None),
        [_, _, ..] => return Err("it is mapped within a mapped group".to_owned()),
        _ if skips_others(task) => return Err("it is a mapped task that skips others".to_owned()),
        [length] => length,
    };
    if task.mapped_group.is_some() {
        let is_sibling = |it: &&&Task| it.mapped_group == task.mapped_group && it.id != task.id;
        let needs = Vec::from_iter(
            dag.order.iter().filter(is_sibling).filter(|it| task.needs.contains(&it.id)),
        );
        if !needs.is_empty()
            && (task.trigger_rule() != "all_success" || needs.iter().any(|it| may_skip_itself(it)))
        {
            return Err("in its mapped group, each item's way depends on how that item has ended"
                .to_owned());
        } else if !needs.is_empty() {
            scope.differs(
                "in its mapped group, it starts only once all items of its needs have succeeded",
            );
        }
    }
    Ok(Some(Text::expression(format!("range({}) | list", count(dag, length)?))))
}

fn count(dag: &Dag, length: &Length) -> Result<String> {
    let each = |parts: &[Length]| parts.iter().map(|it| count(dag, it)).collect::<Result<Vec<_>>>();
    Ok(match length {
        Length::Count(count) => count.to_string(),
        Length::Of(id) if dag.task(id)?.is_mapped() => {
            let values =
                format!("{}.outputs.return_value | default('[]') | from_json", dag.reference(id));
            format!("{values} | reject('none') | list | length")
        }
        Length::Of(id) => format!("{}.outputs.length | default('0') | int", dag.reference(id)),
        Length::Product(parts) => each(parts)?.join(" * "),
        Length::Sum(parts) => format!("({})", each(parts)?.join(" + ")),
        Length::Min(parts) => format!("[{}] | min", each(parts)?.join(", ")),
        Length::Max(parts) => format!("[{}] | max", each(parts)?.join(", ")),
        Length::Unknown => return Err("it is mapped over a value of unknown length".to_owned()),
    })
}
