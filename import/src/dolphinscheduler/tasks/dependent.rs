//! DEPENDENT, and the `dependence` that CONDITIONS shares with it.

use serde::Deserialize;

use super::Work;
use crate::Result;
use crate::dolphinscheduler::dates::shift;
use crate::dolphinscheduler::export::Code;
use crate::dolphinscheduler::scope::Scope;
use crate::text::Text;
use crate::yaml::Map;

const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Group<T> {
    relation: String,
    #[serde(rename = "dependTaskList", alias = "dependItemList")]
    pub members: Vec<T>,
}

impl<T> Group<T> {
    /// Whether one of several members is enough.
    pub fn is_choice(&self) -> bool {
        self.relation == "OR" && self.members.len() > 1
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    definition_code: Code,
    /// 0 for the workflow, and -1 for all its tasks.
    dep_task_code: Code,
    date_value: String,
    parameter_passing: bool,
}

pub fn dependent(scope: &mut Scope) -> Result<Work> {
    let groups: Group<Group<Item>> = scope.settings.parsed("dependence")?;
    if groups.is_choice() || groups.members.iter().any(Group::is_choice) {
        return Err("`wait_for` cannot wait for one of several".to_owned());
    }
    let (mut waits, mut own_tasks) = (Vec::new(), Vec::new());
    for item in groups.members.iter().flat_map(|group| &group.members) {
        if item.parameter_passing {
            return Err("`wait_for` passes on no outputs".to_owned());
        }
        let workflow = scope.project.workflow(item.definition_code)?;
        let task = (item.dep_task_code.0 > 0)
            .then(|| workflow.task_name(item.dep_task_code))
            .transpose()?;
        let period = period(&item.date_value)
            .ok_or_else(|| format!("the period `{}` is not known", item.date_value))?;
        match task.filter(|_| scope.name_of(workflow) == scope.workflow.name && period.is_empty()) {
            Some(task) => own_tasks.push(task.to_owned()),
            None => {
                let wait = Map::of("workflow", scope.name_of(workflow)).with_some("task", task);
                waits.push(Map::of("wait_for", wait.and(period)));
            }
        }
    }
    if !waits.is_empty() {
        scope.differs(
            "it waits until each tick of its period has succeeded in Remora, and does not fail when one \
             fails: backfill or `mark` what ran before the move",
        );
    }
    Ok(Work::Waits { waits, own_tasks })
}

/// The keys of `wait_for`.
fn period(name: &str) -> Option<Map> {
    let at = |date: String| Map::of("date", Text::expression(date));
    let between = |from: String, to: String| {
        Map::of("from", Text::expression(from)).with("to", Text::expression(to))
    };
    let (today, hour) = ("run.date", "run.scheduled_at | start_of('hour')");
    let (week, month) = ("run.date | start_of('week')", "run.date | start_of('month')");
    let count = |unit: &str| {
        let count = name.strip_prefix("last")?.trim_end_matches('s').strip_suffix(unit)?;
        count.parse::<u8>().ok().map(i64::from).filter(|count| *count > 0)
    };
    let weekday = (0..).zip(WEEKDAYS).find(|(_, day)| name.strip_prefix("last") == Some(day));
    Some(match (name, count("Hour"), count("Day"), weekday) {
        ("today", ..) => Map::default(),
        ("currentHour", ..) => between(hour.to_owned(), shift(hour, 1, "h")),
        ("thisWeek", ..) => between(week.to_owned(), today.to_owned()),
        ("lastWeek", ..) => between(shift(week, -7, "d"), shift(week, -1, "d")),
        ("thisMonth", ..) => between(month.to_owned(), today.to_owned()),
        ("thisMonthBegin", ..) => at(month.to_owned()),
        ("thisMonthEnd", ..) => at(shift(&shift(month, 1, "mo"), -1, "d")),
        ("lastMonth", ..) => between(shift(month, -1, "mo"), shift(month, -1, "d")),
        ("lastMonthBegin", ..) => at(shift(month, -1, "mo")),
        ("lastMonthEnd", ..) => at(shift(month, -1, "d")),
        (_, Some(hours), ..) => between(shift(hour, -hours, "h"), hour.to_owned()),
        (_, _, Some(1), _) => at(shift(today, -1, "d")),
        (_, _, Some(days), _) => between(shift(today, -days, "d"), shift(today, -1, "d")),
        (.., Some((index, _))) => at(shift(week, index - 7, "d")),
        _ => return None,
    })
}
