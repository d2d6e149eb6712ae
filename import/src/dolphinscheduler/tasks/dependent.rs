//! DEPENDENT, and the `dependence` that CONDITIONS shares with it.

use serde::Deserialize;

use super::{Work, plugin};
use crate::Result;
use crate::dolphinscheduler::dates::shift;
use crate::dolphinscheduler::export::Code;
use crate::dolphinscheduler::schedule::ticks_twice_within;
use crate::dolphinscheduler::scope::Scope;
use crate::text::Text;
use crate::yaml::Map;

const TODAY: &str = "run.date";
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

impl Item {
    /// Whether its period goes on after the run's own time, and has several ticks of the other
    /// workflow. The original looked at the newest so far, and a `wait_for` would wait for all.
    fn includes_later_ticks(&self, scope: &Scope) -> bool {
        let unit = match &*self.date_value {
            "today" | "thisWeek" | "thisMonth" | "thisMonthBegin" | "thisMonthEnd" => "%F",
            "currentHour" => "%F %H",
            _ => return false,
        };
        let other = scope.project.workflow(self.definition_code);
        other.is_ok_and(|it| {
            it.export.definition.code != scope.workflow.export.definition.code
                && ticks_twice_within(it.export, unit)
        })
    }
}

pub fn dependent(scope: &mut Scope) -> Result<Work> {
    let groups: Group<Group<Item>> = scope.settings.parsed("dependence")?;
    let items = || groups.members.iter().flat_map(|group| &group.members);
    if items().any(|item| item.parameter_passing) {
        return Err("a wait passes on no outputs".to_owned());
    }
    let has_choice = groups.is_choice() || groups.members.iter().any(Group::is_choice);
    if has_choice || items().any(|item| item.includes_later_ticks(scope)) {
        return sensor(&groups, scope).map(Work::OnWorker);
    }
    let (mut waits, mut own_tasks) = (Vec::new(), Vec::new());
    for item in items() {
        let Wait { workflow, task, period } = Wait::of(item, scope)?;
        let is_today = period.from == TODAY;
        match task.clone().filter(|_| workflow == scope.workflow.name && is_today) {
            Some(task) => own_tasks.push(task),
            None => {
                let (is_one_date, template) = (period.from == period.to, Text::expression);
                let period = match is_one_date {
                    true => {
                        Map::default().with_some("date", (!is_today).then(|| template(period.from)))
                    }
                    false => Map::of("from", template(period.from)).with("to", template(period.to)),
                };
                let wait = Map::of("workflow", workflow).with_some("task", task);
                waits.push(Map::of("wait_for", wait.and(period)));
            }
        }
    }
    if !waits.is_empty() {
        scope.differs(
            "it waits until each tick of its period has succeeded in Remora, and does not fail when one \
             fails: record what ran before the move with `remora workflows record`",
        );
    }
    Ok(Work::Waits { waits, own_tasks })
}

/// For what no `wait_for`s can stand for, such as an OR: a task's `needs` are judged only once all have ended.
fn sensor(groups: &Group<Group<Item>>, scope: &mut Scope) -> Result<Map> {
    fn lines<T>(
        group: &Group<T>,
        mut each: impl FnMut(&T) -> Result<Vec<Text>>,
    ) -> Result<Vec<Text>> {
        let members = group.members.iter().map(&mut each).collect::<Result<Vec<_>>>()?;
        members.first().ok_or("it has an empty condition")?;
        if members.len() == 1 {
            return Ok(members.concat());
        }
        let heading = Text::literal(if group.is_choice() { "any of" } else { "all of" });
        let indented = members.concat().into_iter().map(|line| Text::literal("  ") + line);
        Ok([heading].into_iter().chain(indented).collect())
    }

    let mut line = |item: &Item| {
        let Wait { workflow, task, period } = Wait::of(item, scope)?;
        if workflow.contains('/') {
            scope.supply(format!("a token in `remora-viewer` that may also view `{workflow}`"));
        }
        let name = Text::literal(format!(
            "{workflow}{} ",
            task.map(|it| format!(":{it}")).unwrap_or_default()
        ));
        Ok(vec![
            name + Text::expression(period.from) + Text::literal(" ") + Text::expression(period.to),
        ])
    };
    let conditions = lines(groups, |group| lines(group, &mut line))?;
    let conditions = Text::from_iter(conditions.into_iter().map(|it| it + Text::literal("\n")));

    let policy: Policy = scope.settings.parsed("dependence")?;
    let waits_on = policy.failure_policy == "DEPENDENT_FAILURE_WAITING";
    if waits_on {
        scope.differs("after a failure of what it waits for, it waits on until its `timeout`");
    }
    scope.supply("the variable `remora-url`, with the address at which workers reach Remora's API");
    scope.supply("the secret `remora-viewer`, with a token of the role `viewer`");
    scope.differs("only runs in Remora count: record earlier ones with `remora workflows record`");
    let env = Map::of("API_URL", Text::expression("vars['remora-url']"))
        .with_some("ON_FAILURE", waits_on.then_some("wait"))
        .with("DEPENDS_ON", conditions);
    let file = scope.helper("dependent.py", include_str!("dependent.py"));
    Ok(Map::of(
        "poll_every",
        format!("{}s", policy.check_interval.filter(|it| *it > 0).unwrap_or(10)),
    )
    .with("env", env)
    .with("secrets", Map::of("API_TOKEN", "remora-viewer"))
    .and(plugin("python", Map::of("file", file))))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    /// In seconds.
    check_interval: Option<i64>,
    failure_policy: String,
}

struct Wait {
    workflow: String,
    task: Option<String>,
    period: Period,
}

impl Wait {
    fn of(item: &Item, scope: &mut Scope) -> Result<Self> {
        let workflow = scope.project.workflow(item.definition_code)?;
        let task = (item.dep_task_code.0 > 0).then(|| workflow.task_name(item.dep_task_code));
        let period = Period::named(&item.date_value)
            .ok_or_else(|| format!("the period `{}` is not known", item.date_value))?;
        if item.date_value == "thisMonthEnd" {
            scope.remark(
                "`thisMonthEnd` waits for the first of the month, as DolphinScheduler's does",
            );
        } else if item.date_value == "last24Hours" && scope.is_before(3, 0) {
            scope.differs(
                "`last24Hours` starts at 01:00 yesterday, where 2.0.8 and 2.0.9 took the 24 hours before the run",
            );
        }
        Ok(Self {
            workflow: scope.name_of(workflow),
            task: task.transpose()?.map(str::to_owned),
            period,
        })
    }
}

/// Two dates, both included, or two times, of which `to` is not. Each is an expression.
struct Period {
    from: String,
    to: String,
}

impl Period {
    fn named(name: &str) -> Option<Self> {
        let (hour, midnight) =
            ("run.scheduled_at | start_of('hour')", "run.scheduled_at | start_of('day')");
        let (week, month) = ("run.date | start_of('week')", "run.date | start_of('month')");
        let on = |date: String| (date.clone(), date);
        let count = |unit: &str| {
            let count = name.strip_prefix("last")?.trim_end_matches('s').strip_suffix(unit)?;
            count.parse::<u8>().ok().map(i64::from).filter(|count| *count > 0)
        };
        let weekday = (0..).zip(WEEKDAYS).find(|(_, day)| name.strip_prefix("last") == Some(day));
        let (from, to) = match (name, count("Hour"), count("Day"), weekday) {
            ("today", ..) => on(TODAY.to_owned()),
            ("currentHour", ..) => (hour.to_owned(), shift(hour, 1, "h")),
            // These are the hours from 01:00 yesterday, whatever the time of the run.
            ("last24Hours", ..) => {
                (shift(&shift(midnight, -1, "d"), 1, "h"), shift(midnight, 1, "h"))
            }
            ("thisWeek", ..) => (week.to_owned(), TODAY.to_owned()),
            ("lastWeek", ..) => (shift(week, -7, "d"), shift(week, -1, "d")),
            ("thisMonth", ..) => (month.to_owned(), TODAY.to_owned()),
            ("thisMonthBegin" | "thisMonthEnd", ..) => on(month.to_owned()),
            ("lastMonth", ..) => (shift(month, -1, "mo"), shift(month, -1, "d")),
            ("lastMonthBegin", ..) => on(shift(month, -1, "mo")),
            ("lastMonthEnd", ..) => on(shift(month, -1, "d")),
            (_, Some(hours), ..) => (shift(hour, -hours, "h"), hour.to_owned()),
            (_, _, Some(days), _) => (shift(TODAY, -days, "d"), shift(TODAY, -1, "d")),
            (.., Some((index, _))) => on(shift(week, index - 7, "d")),
            _ => return None,
        };
        Some(Self { from, to })
    }
}
