//! The arguments that every operator takes: retries, limits, pools and the like.

use super::description::Task;
use super::flow;
use super::scope::Scope;
use super::value::{Value, duration};
use crate::Result;
use crate::text::Text;
use crate::yaml::Map;

/// Airflow's default for `max_active_tasks`.
pub const USUAL_ACTIVE_TASKS: i64 = 16;
/// Airflow's default for `max_task_retry_delay`, in seconds.
const LONGEST_RETRY_DELAY: f64 = 86_400.0;

/// The keys to go with `work`. Fails for an argument that is not known.
pub fn keys(scope: &mut Scope, work: &Map) -> Result<Map> {
    // The first are only for display, and the operator's conversion or `flow` sees to the others.
    scope.ignore(&["owner", "task_display_name", "map_index_template", "logger_name", "inlets"]);
    scope.ignore(&["allow_nested_operators", "trigger_rule", "do_xcom_push", "multiple_outputs"]);
    scope.ignore(&["pre_execute", "post_execute", "render_template_as_native_obj"]);
    note_what_is_left_behind(scope)?;
    wait_for_the_past(scope)?;
    let (placement, retries) = (placement(scope, work)?, retries(scope)?);
    let timeout = scope.number("execution_timeout")?.map(duration);
    let limit = scope.take("max_active_tis_per_dagrun").and_then(Value::integer);
    let limit = limit.into_iter().chain(active_tasks(scope)).min();
    let for_each =
        flow::items(scope)?.map(|items| Map::of("items", items).with_some("max_active", limit));
    if let Some(name) = scope.left_over(&scope.task.common) {
        return Err(format!("it has an argument that is not carried over: `{name}`"));
    }
    let (dag, task) = (scope.dag, scope.task);
    let is_last = || !dag.order.iter().any(|it| it.needs.contains(&task.id));
    let may_fail = task.is_teardown && !task.fails_run && is_last();
    // Airflow did not retry a trigger for a failure that it did not wait for.
    let is_retried = has_a_worker(work) || work.has("workflow") && !work.has("allow_failure");
    let takes_timeout = has_a_worker(work) || work.has("workflow") || work.has("wait_for");
    Ok(Map::default()
        .with_some("for_each", for_each)
        .with_some("allow_failure", may_fail.then_some(true))
        .and(placement)
        .and(if is_retried { retries } else { Map::default() })
        .with_some("timeout", timeout.filter(|_| takes_timeout)))
}

fn has_a_worker(work: &Map) -> bool {
    ["run", "uses", "extends"].iter().any(|key| work.has(key))
}

fn active_tasks(scope: &Scope) -> Option<i64> {
    scope.dag.facts.settings.get("max_active_tasks").and_then(Value::integer)
}

fn retries(scope: &mut Scope) -> Result<Map> {
    let (count, delay) =
        (scope.number("retries")?.unwrap_or(0.0) as i64, scope.number("retry_delay")?);
    // Airflow 2 has a flag where Airflow 3 has the factor.
    let backoff = scope.take("retry_exponential_backoff").filter(|it| it.is_truthy());
    let backoff = backoff.map(|it| it.number().unwrap_or(2.0));
    let longest = scope.number("max_retry_delay")?.unwrap_or(LONGEST_RETRY_DELAY);
    if count <= 0 {
        return Ok(Map::default());
    }
    let delay = delay.unwrap_or(0.0);
    Ok(Map::of("retries", count)
        .with(
            "retry_delay",
            duration(if backoff.is_some() { delay.max(1.0).min(longest) } else { delay }),
        )
        .with_some(
            "retry_backoff",
            backoff.map(|it| match it.fract() == 0.0 {
                true => serde_json::Value::from(it as i64),
                false => it.into(),
            }),
        )
        .with_some("max_retry_delay", backoff.map(|_| duration(longest))))
}

fn placement(scope: &mut Scope, work: &Map) -> Result<Map> {
    scope.ignore(&["priority_weight", "weight_rule", "task_concurrency"]);
    let queue = scope.constant("queue")?.filter(|it| *it != "default");
    let (user, pool) = (scope.constant("run_as_user")?, scope.constant("pool")?);
    let own_limit = scope.take("max_active_tis_per_dag").and_then(Value::integer);
    let slots = scope.number("pool_slots")?;
    if !has_a_worker(work) {
        return Ok(Map::default());
    }
    if let Some(queue) = queue {
        scope.supply(format!("a worker with the label `queue={queue}`"));
    }
    if let Some(user) = user {
        scope.supply(format!("a worker that may run tasks as `{user}`"));
    }
    if slots.is_some() {
        scope.differs("it takes one slot of its pool, whatever its `pool_slots`");
    }
    // A task has one pool here, so that must stand for the first of Airflow's limits.
    let (estate, dag) = (scope.estate, scope.dag);
    let mut limits = Vec::new();
    if let Some(pool) = pool.filter(|it| *it != "default_pool") {
        let slots = estate.store.pools.get(pool).copied();
        if slots.is_none() {
            scope.supply(format!(
                "the size of the pool `{pool}`: Airflow did not list it, so it has 1 slot"
            ));
        }
        limits.push(("pool", estate.name(pool), slots.unwrap_or(1)));
    }
    let own_name = format!("{}-{}", dag.name, dag.name_of(&scope.task.id));
    limits.extend(own_limit.map(|slots| ("max_active_tis_per_dag", own_name, slots)));
    let shared_limit = active_tasks(scope).filter(|it| *it != USUAL_ACTIVE_TASKS);
    limits.extend(
        shared_limit.map(|slots| ("max_active_tasks", format!("{}-tasks", dag.name), slots)),
    );
    // Airflow's -1 is no limit.
    let mut limits = limits.into_iter().filter(|(.., slots)| *slots >= 0);
    let pool = limits.next();
    if let Some((_, name, slots)) = &pool {
        if *slots == 0 || remora_core::workflow::check_name(name).is_err() {
            return Err(format!("its pool has no slots, or too long a name: `{name}`"));
        }
        scope.found.supplies.resource("pool", name, Map::of("slots", *slots));
    }
    for (setting, ..) in limits {
        scope.differs(format!("it has a pool, and so a second limit does not hold: `{setting}`"));
    }
    Ok(Map::default()
        .with_some("worker", queue.map(|it| Map::of("queue", it)))
        .with_some("run_as", user)
        .with_some("pool", pool.map(|(_, name, _)| name))
        .with_some("priority", Some(priority(scope)).filter(|it| *it != 0)))
}

/// Airflow's sum of weights, less what the default weights would give.
fn priority(scope: &mut Scope) -> i64 {
    let (dag, task) = (scope.dag, scope.task);
    let extra = |task: &Task| {
        task.get("priority_weight")
            .and_then(Value::integer)
            .map_or(0, |it| it.clamp(-9999, 9999) - 1)
    };
    let rule = task.get("weight_rule").map_or(Some("downstream"), Value::text);
    if !matches!(rule, Some("downstream" | "upstream" | "absolute")) {
        scope
            .differs("its priority is its `priority_weight`, and not what its `weight_rule` gives");
    }
    let weighted = dag.order.iter().filter(|it| extra(it) != 0 && it.id != task.id);
    let later = std::cell::LazyCell::new(|| flow::descendants(dag, &task.id));
    let counts = |other: &&&Task| match rule {
        Some("downstream") => later.contains(&*other.id),
        Some("upstream") => flow::descendants(dag, &other.id).contains(&*task.id),
        _ => false,
    };
    extra(task) + weighted.filter(counts).map(|it| extra(it)).sum::<i64>()
}

fn note_what_is_left_behind(scope: &mut Scope) -> Result<()> {
    let callbacks = [
        "on_execute_callback",
        "on_success_callback",
        "on_failure_callback",
        "on_retry_callback",
        "on_skipped_callback",
    ];
    for name in callbacks {
        if scope.is_on(name) {
            scope.differs(format!("a callback is not called, so use `alerts` or a task: `{name}`"));
        }
    }
    scope.ignore(&["email_on_retry", "email_on_failure"]);
    let is_silent = scope.task.is_off("email_on_retry") && scope.task.is_off("email_on_failure");
    if scope.is_on("email") && !is_silent {
        scope.differs("its failures are not mailed to its `email`: use `alerts`");
    }
    for (name, instead) in [("sla", "alert_after"), ("resources", "limits")] {
        if scope.is_on(name) {
            scope.differs(format!("a setting is left out: `{name}`. Use `{instead}`"));
        }
    }
    // Only an executor that makes a pod for each task reads it.
    let executor = format!(
        "{} {}",
        scope.estate.airflow.executor,
        scope.constant("executor")?.unwrap_or_default()
    );
    if scope.is_on("executor_config")
        && ["Kubernetes", "Ecs", "Batch"].iter().any(|it| executor.contains(it))
    {
        return Err(
            "it ran in a container of its own, which its `executor_config` describes".to_owned()
        );
    }
    // A start that has passed holds nothing back.
    let now = scope.estate.airflow.now.0.timestamp();
    if matches!(scope.task.get("start_date"), Some(Value::Time(start)) if *start <= now) {
        scope.ignore(&["start_date"]);
    }
    Ok(())
}

/// `depends_on_past`, as a wait for the same task at the tick before.
fn wait_for_the_past(scope: &mut Scope) -> Result<()> {
    scope.ignore(&["ignore_first_depends_on_past", "wait_for_past_depends_before_skipping"]);
    if !scope.is_on("depends_on_past") {
        return Ok(());
    }
    let (dag, task) = (scope.dag, scope.task);
    // Otherwise the run before need not be that of the tick before, and a skip counts as a success.
    let is_regular = dag.facts.timetable.catchup && !dag.skippable.contains(&*task.id);
    let ticks = dag.timing.ticks.as_ref().filter(|_| is_regular);
    let previous = ticks.and_then(|it| it.previous());
    let previous = previous
        .ok_or("it has `depends_on_past`, and its run before may be of any tick, or skipped")?;
    let wait = Map::of("workflow", &*dag.name)
        .with("task", dag.name_of(&task.id))
        .with("date", Text::expression(previous));
    scope.found.before.push(("last-time".to_owned(), Map::of("wait_for", wait)));
    scope.supply("a first success for `depends_on_past`: in the first run here, `remora mark` the task that ends in `-last-time`");
    Ok(())
}
