//! The keys that tasks of any type have.

use super::export::Task;
use super::scope::Scope;
use crate::yaml::Map;

pub fn retries(task: &Task) -> Map {
    let (retries, minutes) = (task.fail_retry_times, task.fail_retry_interval);
    Map::default()
        .with_some("retries", (retries > 0).then_some(retries))
        .with_some("retry_delay", (retries > 0 && minutes > 0).then(|| format!("{minutes}m")))
}

pub fn timeout(scope: &mut Scope) -> Map {
    let task = scope.task;
    if task.timeout_flag != "OPEN" || task.timeout <= 0 {
        return Map::default();
    } else if !task.timeout_notify_strategy.contains("FAILED") {
        scope.remark("its `alert_after` warns only those whom `alerts` name for `running_long`");
        return Map::of("alert_after", format!("{}m", task.timeout));
    }
    Map::of("timeout", format!("{}m", task.timeout))
}

/// Where a task runs, and how soon. What it leaves at the default, its schedule decides.
pub fn placement(scope: &mut Scope) -> Map {
    let (task, schedule) = (scope.task, scope.workflow.export.schedule.as_ref());
    let mut groups = [&task.worker_group].into_iter().chain(schedule.map(|it| &it.worker_group));
    let group = groups.find(|group| !matches!(group.as_str(), "" | "default"));
    if let Some(group) = group {
        scope.supply(format!("a worker with --label group={group}"));
    }
    // The quota is in percent of a core, and the memory in mebibytes.
    let limits = Map::default()
        .with_some(
            "memory",
            (task.memory_max > 0).then(|| format!("{}MiB", task.memory_max.max(4))),
        )
        .with_some(
            "cpu",
            (task.cpu_quota > 0).then(|| format!("{}m", task.cpu_quota.saturating_mul(10))),
        );
    if !limits.is_empty() {
        scope.supply("a worker that can enforce `limits`: remove them if `task.resource.limit.state` was off");
    }
    if task.is_cache == "YES" {
        scope.differs("it runs each time: no result is cached");
    }
    // The run's priority counts before the task's.
    let priority = 10 * schedule.map_or(0, |it| rank(&it.priority)) + rank(&task.task_priority);
    Map::of("worker", Map::default().with_some("group", group.cloned()))
        .with("limits", limits)
        .with_some("priority", (priority != 0).then_some(priority))
}

fn rank(priority: &str) -> i64 {
    match priority {
        "HIGHEST" => 2,
        "HIGH" => 1,
        "LOW" => -1,
        "LOWEST" => -2,
        _ => 0,
    }
}
