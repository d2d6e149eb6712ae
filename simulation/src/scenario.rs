//! What a seed sets up: a workflow, a cluster and a choice of faults.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use remora_core::Timestamp;
use remora_core::attempt::{Capabilities, Features};
use remora_core::run::TASKS_PER_STEP;
use remora_core::schedule::{Catchup, Cron, Overlap, Schedule};
use remora_core::worker::{Feature, Offer};
use remora_core::workflow::{Task, Workflow};
use serde_json::{Value, json};

use crate::faults::{Fault, HostFault, PauseCommand};
use crate::operator::RepairCommand::{Mark, Retry, RetryFrom, RetryOnly};
use crate::values::with_values;
use crate::versions::mended;
use crate::world::{CALM, Time, timestamp};

const TICK_INTERVAL: Time = 20;
const PLUGINS: [&str; 4] = ["shell", "submitter", "follower", "driver"];

pub struct Scenario {
    pub workflow: Arc<Workflow>,
    /// Its second version, in the seeds that have one.
    pub mended: Option<Arc<Workflow>>,
    /// The sub-workflow. Its tasks have names of their own.
    pub child: Arc<Workflow>,
    /// It waits for the main workflow, and may come `after` it.
    pub report: Arc<Workflow>,
    /// Another namespace's, which competes with the others for slots.
    pub night: Arc<Workflow>,
    pub night_runs: u32,
    /// How many tasks one commit goes through. Mostly so few that faults fall between the steps.
    pub step_size: usize,
    pub manual_runs: u32,
    pub manual_reports: u32,
    /// Of the one pool, which all workflows share.
    pub pool_slots: usize,
    pub masters: usize,
    pub fence_timeout: Duration,
    pub has_fence_command: bool,
    pub hosts: Arc<[HostSetup]>,
    /// Each seed has only some kinds, so that rare combinations are not drowned out.
    pub faults: Vec<Fault>,
    pub seconds_per_fault: usize,
    pub longest_fault: Time,
    pub longest_work: Time,
    /// How many messages in a hundred are lost, how many repeated, and how many late.
    pub mishaps: u32,
    /// Whether rows pass through JSON, which is slow.
    pub serializes: bool,
}

#[derive(Debug)]
pub struct HostSetup {
    pub offer: Offer,
    pub has_ssh: bool,
}

impl Scenario {
    /// Whether the schedule, if there is one, starts out past its calendar's end. A sixth do.
    pub fn has_short_calendar(&self) -> bool {
        (self.masters, self.pool_slots) == (2, 2)
    }

    pub fn random(rng: &mut Rng) -> Self {
        let schedule = (rng.u32(..5) == 0).then(|| random_schedule(rng));
        let size = rng.usize(1..=if schedule.is_some() { 2 } else { 5 });
        let has_flow = rng.u32(..3) == 0;
        let task = |n| {
            let task = random_task(n, rng);
            json!([name(n), if has_flow { with_flow(task, rng) } else { task }])
        };
        let tasks: Vec<_> = (0..size).map(task).collect();
        let mut workflow = json!({"name": "flow", "schedule": schedule, "tasks": tasks});
        if has_flow {
            workflow["on_failure"] = json!(pick(rng, ["continue", "continue", "cancel"]));
            workflow["timeout"] =
                json!((rng.u32(..4) == 0).then(|| Duration::from_secs(rng.u64(10..90))));
            workflow["max_active_runs"] = json!(pick(rng, [None, Some(1), Some(2)]));
            workflow["deadline"] = json!(Duration::from_secs(rng.u64(10..90)));
        }
        let child = json!({"name": "child", "tasks": [["x", random_task(0, rng)], ["y", random_task(0, rng)]]});
        let report = random_report(schedule.is_some(), rng);
        let share = rng.u32(2..=6);
        // These choices draw on a copy, so they do not shift the rest of the seed's story.
        let mut aside = rng.clone().fork();
        let mut scenario = Self {
            night: with_alerts(random_night(&mut aside)),
            night_runs: pick(&mut aside, [0, 0, 0, 0, 1, 2]),
            step_size: pick(&mut aside, [1, 1, 2, TASKS_PER_STEP]),
            workflow: with_alerts(workflow),
            mended: None,
            child: with_alerts(child),
            report: with_alerts(report),
            manual_reports: u32::from(rng.u32(..4) == 0),
            pool_slots: rng.usize(1..=2),
            manual_runs: if schedule.is_some() { 0 } else { rng.u32(1..=2) },
            masters: rng.usize(1..=3),
            fence_timeout: Duration::from_secs(pick(rng, [2, 2, 15])),
            has_fence_command: rng.u32(..3) == 0,
            hosts: (0..rng.usize(1..=3)).map(|n| random_host(n, rng)).collect(),
            faults: Fault::ALL.into_iter().filter(|_| rng.u32(..8) < share).collect(),
            seconds_per_fault: pick(rng, [3, 6, 12]),
            longest_fault: pick(rng, [20, 60, 90]),
            longest_work: pick(rng, [8, 20, 20, 90]),
            mishaps: pick(rng, [0, 5, 25]),
            serializes: rng.u32(..10) == 0,
        };
        // Themes that chance alone would seldom give their due.
        match rng.u32(..10) {
            0 => {
                scenario.faults =
                    [HostFault::Partition, HostFault::WorkerFreeze].map(Fault::Host).into();
                (scenario.longest_fault, scenario.longest_work) = (90, 90);
            }
            1 => {
                let commands = [PauseCommand::Suspend, PauseCommand::Resume].map(Fault::Pause);
                scenario.faults.extend(commands.repeat(4));
                scenario.longest_work = 90;
            }
            2 => {
                let commands = [Retry, RetryOnly, RetryFrom, Mark].map(Fault::Repair);
                scenario.faults.extend(commands.repeat(3));
            }
            theme @ (3 | 5) if rng.bool() => {
                if theme == 5 {
                    scenario.workflow = restarting_at_any_risk(&scenario.workflow);
                }
                scenario.faults = vec![Fault::Host(HostFault::Partition)];
                (scenario.longest_fault, scenario.longest_work) = (90, 90);
                (scenario.has_fence_command, scenario.seconds_per_fault) = (false, 25);
                scenario.fence_timeout = Duration::from_secs(2);
                scenario.hosts = (0..3).map(|n| random_host(n, rng)).collect();
            }
            4 => {
                scenario.mended = Some(mended(&scenario.workflow, random_task(0, rng)));
                scenario.faults.extend([Fault::ChangeVersion].repeat(6));
            }
            6 => {
                scenario.workflow = with_values(&scenario.workflow);
                scenario.faults.extend([Fault::SetVariable, Fault::CorrectValues].repeat(4));
            }
            _ => {}
        }
        scenario
    }

    pub fn task(&self, name: &str) -> &Task {
        self.workflows().into_iter().chain(&self.mended).find_map(|it| it.task(name)).unwrap()
    }

    pub fn workflows(&self) -> [&Arc<Workflow>; 4] {
        [&self.workflow, &self.child, &self.report, &self.night]
    }
}

/// The output that each submitter declares, and in which its application gives its own ID.
pub const APP_OUTPUT: &str = "app";

/// Those of a workflow that has a schedule.
pub fn ticks() -> impl Iterator<Item = Timestamp> {
    (0..CALM).step_by(TICK_INTERVAL as usize).map(timestamp)
}

pub fn capabilities(task: &Task) -> Capabilities {
    match task.uses.as_str() {
        "submitter" => Capabilities::Submitter,
        "follower" => Capabilities::Follower,
        "driver" => Capabilities::Driver,
        _ => Capabilities::None,
    }
}

pub fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

fn name(task: usize) -> char {
    char::from(b'a' + task as u8)
}

fn random_task(index: usize, rng: &mut Rng) -> Value {
    let uses = if rng.u32(..5) == 0 { "shell" } else { pick(rng, PLUGINS) };
    let mut task = json!({
        "needs": (0..index).filter(|_| rng.u32(..3) == 0).map(name).collect::<Vec<_>>(),
        "uses": uses,
        "connection": (uses != "shell" || rng.bool()).then_some("engine"),
        "inputs": {},
        "outputs": if uses == "submitter" { json!([APP_OUTPUT]) } else { json!([]) },
        "artifacts": if rng.u32(..4) == 0 { json!(["out"]) } else { json!([]) },
        "worker": if rng.u32(..6) == 0 { json!({"disk": "big"}) } else { json!({}) },
        "pool": (rng.u32(..4) == 0).then_some("pool"),
        "priority": rng.i16(-1..=1),
        "retries": rng.u32(..=2),
        "retry_delay": Duration::from_secs(pick(rng, [0, 4])),
        "timeout": (rng.u32(..3) == 0).then(|| Duration::from_secs(rng.u64(3..60))),
        "kill_grace": Duration::from_secs(3),
        "savepoint_timeout": Duration::from_secs(pick(rng, [6, 30])),
        "on_worker_loss": pick(rng, ["restart", "restart", "reattach", "reattach", "fail"]),
        "if_unreachable": pick(rng, ["restart", "restart", "wait", "wait", "fail"]),
        "max_worker_losses": pick(rng, [0, 1, 3, 3]),
    });
    // The choice draws on a copy, so it does not shift the rest of the seed's story.
    if task["connection"].is_null() && rng.clone().bool() {
        task["poll_every"] = json!(Duration::from_secs(pick(rng, [1, 7])));
    }
    if rng.clone().u32(..6) == 0 {
        task["limits"] = json!({"memory_bytes": 1 << 30});
    }
    task
}

/// The workflow with scripts for tasks, which start again elsewhere while their host is out of reach.
fn restarting_at_any_risk(workflow: &Workflow) -> Arc<Workflow> {
    let keys = json!({
        "uses": "shell", "connection": null, "outputs": [], "worker": {}, "pool": null, "timeout": null,
        "poll_every": null, "on_worker_loss": "restart", "if_unreachable": "restart", "max_worker_losses": 3,
    });
    let mut workflow = json!(workflow);
    for task in workflow["tasks"].as_array_mut().unwrap() {
        task[1].as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    }
    Arc::new(serde_json::from_value(workflow).unwrap())
}

fn with_flow(mut task: Value, rng: &mut Rng) -> Value {
    let is_root = task["needs"] == json!([]);
    let when =
        pick(rng, ["all_succeeded", "all_succeeded", "all_done", "any_failed", "none_failed"]);
    task["flow"] = json!({
        "when": if is_root { "all_succeeded" } else { when },
        "allow_failure": rng.u32(..5) == 0,
        "condition": (rng.u32(..10) == 0).then(|| json!({"template": "{{ false }}", "is_per_item": false})),
        "for_each": (rng.u32(..4) == 0).then(|| json!({"items": [1, 2], "max_active": rng.u32(1..=2)})),
    });
    task["control"] = match rng.u32(..8) {
        0 => json!({"sleep": "5s"}),
        1 | 2 => json!({"workflow": {"name": "child", "params": {}}}),
        3 if rng.bool() => json!({"approval": {}}),
        3 => json!({"assert": {"that": [pick(rng, ["{{ true }}", "{{ false }}"])]}}),
        _ => Value::Null,
    };
    task
}

fn random_report(is_scheduled: bool, rng: &mut Rng) -> Value {
    let window = json!({"between": [timestamp(0), timestamp(CALM)]});
    let period = if is_scheduled { window } else { json!("same_date") };
    let (mut wait, mut work) = (random_task(0, rng), random_task(0, rng));
    wait["control"] = json!({"wait_for": {"workflow": "flow", "period": period}});
    work["needs"] = json!(["w"]);
    let after = Vec::from_iter((!is_scheduled && rng.u32(..4) == 0).then_some("flow"));
    json!({"name": "report", "after": after, "tasks": [["w", wait], ["z", work]]})
}

/// Pools and connections belong to the default namespace, so these tasks use none.
fn random_night(rng: &mut Rng) -> Value {
    let task = |name| {
        let mut task = random_task(0, rng);
        let keys = json!({"uses": "shell", "connection": null, "outputs": [], "pool": null});
        task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        json!([name, task])
    };
    json!({"name": "night", "tasks": (["p", "q", "r"].map(task))})
}

fn with_alerts(mut workflow: Value) -> Arc<Workflow> {
    let events =
        ["failed", "late", "recovered", "worker_lost", "unconfirmed_kill", "host_unreachable"];
    workflow["alerts"] = json!([{"connection": "hook", "events": events}]);
    Arc::new(serde_json::from_value(workflow).unwrap())
}

fn random_schedule(rng: &mut Rng) -> Schedule {
    let cron: Cron = format!("*/{TICK_INTERVAL} * * * * *").parse().unwrap();
    Schedule {
        catchup: pick(rng, [Catchup::None, Catchup::Latest, Catchup::All]),
        overlap: pick(rng, [Overlap::Queue, Overlap::Skip, Overlap::Allow, Overlap::Replace]),
        end: Some(timestamp(CALM - 1)),
        cron,
        timezone: remora_core::zone::Tz::UTC,
        start: None,
        exclude: Default::default(),
        business_days: None,
    }
}

fn random_host(index: usize, rng: &mut Rng) -> HostSetup {
    let label = (index == 0 || rng.bool()).then(|| ("disk".to_owned(), "big".to_owned()));
    let is_supported = |feature: &Feature| index != 1 || *feature != Feature::MemoryLimit;
    let offer = Offer {
        capabilities_of_tries: Default::default(),
        namespaces: Default::default(),
        slots: rng.u32(1..=4),
        labels: label.into_iter().collect(),
        plugins: PLUGINS.map(str::to_owned).into(),
        fixed_capabilities: BTreeMap::from([("shell".to_owned(), Capabilities::None)]),
        users: Default::default(),
        supports: Feature::ALL.iter().copied().filter(is_supported).collect(),
        lacks: BTreeMap::new(),
        features: BTreeMap::from([(
            "submitter".to_owned(),
            Features { savepoints: true, refuses_duplicates: false },
        )]),
    };
    HostSetup { offer, has_ssh: rng.u32(..4) > 0 }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Workflow { on_failure, timeout, max_active_runs, .. } = &*self.workflow;
        writeln!(
            f,
            "on_failure {on_failure:?}, timeout {timeout:?}, max_active_runs {max_active_runs:?}"
        )?;
        for (name, task) in
            self.workflows().into_iter().chain(&self.mended).flat_map(|it| it.tasks())
        {
            let Task { uses, connection, needs, retries, timeout, pool, .. } = task;
            let Task { on_worker_loss, if_unreachable, max_worker_losses, flow, control, .. } =
                task;
            writeln!(
                f,
                "task {name}: {uses}, connection {connection:?}, needs {needs:?}, retries \
                 {retries}, timeout {timeout:?}, on_worker_loss {on_worker_loss:?} up to \
                 {max_worker_losses}, if_unreachable {if_unreachable:?}, pool {pool:?}, {flow:?}, \
                 {control:?}, poll_every {:?}",
                task.poll_every
            )?;
        }
        if let Some(Schedule { catchup, overlap, .. }) = &self.workflow.schedule {
            writeln!(f, "every {TICK_INTERVAL}s, catchup {catchup:?}, overlap {overlap:?}")?;
        }
        for (index, HostSetup { offer, has_ssh }) in self.hosts.iter().enumerate() {
            writeln!(f, "w{index}: {} slots, {:?}, SSH {has_ssh}", offer.slots, offer.labels)?;
        }
        let Self { masters, fence_timeout, mishaps, step_size, .. } = self;
        writeln!(f, "steps of {step_size}")?;
        writeln!(f, "{masters} masters, fence timeout {fence_timeout:?}, {mishaps}% mishaps")
    }
}
