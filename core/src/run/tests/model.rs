//! Random graphs, with random failures, orders and cancels, against a model that knows no order.

use TaskState::{Cancelled, Failed, Skipped, Succeeded, UpstreamFailed};
use fastrand::Rng;

use super::*;
use crate::workflow::Item;

const SEEDS: u64 = 1500;

#[derive(Clone, Debug)]
struct Node {
    needs: Vec<usize>,
    when: &'static str,
    condition: bool,
    allow_failure: bool,
    retries: u32,
    /// How often it fails before it succeeds: once for the task, or once for each of its items.
    failures: Vec<u32>,
    kind: Work,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Process,
    Items { max_active: u32 },
    Approval,
    SubWorkflow,
}

impl Node {
    fn random(index: usize, rng: &mut Rng) -> Self {
        let needs: Vec<_> = (0..index).filter(|_| rng.usize(..index) < 2).collect();
        let rules = ["all_succeeded", "all_done", "any_failed", "any_succeeded", "none_failed"];
        let items = Work::Items { max_active: rng.u32(1..=3) };
        let kind = rng
            .choice([Work::Process, Work::Process, items, Work::Approval, Work::SubWorkflow])
            .unwrap();
        let count = if kind == items { rng.usize(0..=4) } else { 1 };
        Self {
            when: rules[if needs.is_empty() || rng.bool() { 0 } else { rng.usize(..rules.len()) }],
            condition: rng.u32(..8) > 0,
            allow_failure: rng.u32(..6) == 0,
            retries: if kind == Work::Approval { 0 } else { rng.u32(..=1) },
            failures: (0..count).map(|_| rng.choice([0, 0, 0, 0, 1, 2]).unwrap()).collect(),
            needs,
            kind,
        }
    }

    fn settings(&self) -> Value {
        let mut flow = json!({
            "when": self.when,
            "allow_failure": self.allow_failure,
            "condition": {"template": format!("{{{{ {} }}}}", self.condition), "is_per_item": false},
        });
        let mut control = Value::Null;
        match self.kind {
            Work::Process => {}
            Work::Items { max_active } => {
                flow["for_each"] = json!({"items": self.failures, "max_active": max_active})
            }
            Work::Approval => control = json!({"approval": {}}),
            Work::SubWorkflow => control = json!({"workflow": {"name": "child", "params": {}}}),
        }
        let needs: Vec<_> = self.needs.iter().map(usize::to_string).collect();
        json!({"needs": needs, "flow": flow, "control": control, "retries": self.retries})
    }
}

/// The reference: each task's end follows from those of its needs.
fn predict(nodes: &[Node]) -> Vec<TaskState> {
    let mut ends: Vec<TaskState> = Vec::new();
    for node in nodes {
        let any = |holds: &dyn Fn(TaskState, bool) -> bool| {
            node.needs.iter().any(|&need| holds(ends[need], nodes[need].allow_failure))
        };
        let is_blocked =
            any(&|end, is_allowed| end == UpstreamFailed || (end == Failed && !is_allowed));
        let may_run = match node.when {
            "all_succeeded" => !is_blocked && !any(&|end, _| end == Skipped),
            "any_failed" => any(&|end, _| end == Failed || end == UpstreamFailed),
            "any_succeeded" => any(&|end, _| end == Succeeded),
            "none_failed" => !is_blocked,
            _ => true,
        };
        ends.push(match (may_run, node.condition) {
            (false, _) if is_blocked => UpstreamFailed,
            (false, _) | (_, false) => Skipped,
            _ if node.failures.iter().any(|&failures| failures > node.retries) => Failed,
            _ => Succeeded,
        });
    }
    ends
}

fn has_failed(nodes: &[Node], ends: &[TaskState]) -> bool {
    nodes.iter().zip(ends).any(|(node, end)| *end == Failed && !node.allow_failure)
}

impl Story {
    /// Lets one task take a step, and returns whether any could.
    fn step(&mut self, nodes: &[Node], rng: &mut Rng) -> bool {
        self.step_a_task(nodes, rng) || self.continue_postponed()
    }

    fn step_a_task(&mut self, nodes: &[Node], rng: &mut Rng) -> bool {
        if rng.bool() && self.continue_postponed() {
            return true;
        }
        let can_step = |task: &&TaskRun| {
            task.state.is_under_way() && task.fan_out.is_none() && !task.is_postponed
        };
        let Some(task) =
            rng.choice(self.tasks.values().filter(can_step).collect::<Vec<_>>()).cloned()
        else {
            return false;
        };
        let Item { task: index, index: item } =
            Item::named(&task.name).unwrap_or(Item { task: &task.name, index: 0 });
        let node = &nodes[index.parse::<usize>().unwrap()];
        let (is_stopped, fails) = (
            task.stop.is_some() || self.head.state.is_stopping(),
            task.attempts <= node.failures[item as usize],
        );
        let event = match (node.kind, task.state) {
            // A walk has yet to come to it.
            (Work::Approval | Work::SubWorkflow, TaskState::Queued) => return false,
            (_, TaskState::Queued) => return self.assign(&task.name).written > 0,
            (Work::Approval, _) => {
                return self.ask(review(&task.name, !fails)).is_none();
            }
            (Work::SubWorkflow, _) => {
                let own_end = if fails { RunState::Failed } else { RunState::Succeeded };
                let state = if is_stopped { RunState::Cancelled } else { own_end };
                ControlEvent::ChildEnded {
                    state,
                    reason: None,
                    outputs: Default::default(),
                    is_final: false,
                }
            }
            _ => {
                return self
                    .end(&task.name, if is_stopped { stopped() } else { exit(fails.into()) })
                    .written
                    > 0;
            }
        };
        self.tell(&task.name, event);
        true
    }

    fn answer_calls(&mut self) {
        while let Some(Call { parent, .. }) = self.calls.pop() {
            self.tell(&parent.task, ControlEvent::ChildCreated(Ok(2)));
        }
    }

    /// Takes up to so many steps, and checks each.
    fn play(&mut self, nodes: &[Node], steps: usize, rng: &mut Rng) {
        for step in 0.. {
            self.answer_calls();
            for (index, node) in nodes.iter().enumerate() {
                let Work::Items { max_active } = node.kind else { continue };
                let name = index.to_string();
                let items = Item::names(&name, node.failures.len() as u32);
                assert!(
                    items.filter(|item| self.state(item).is_under_way()).count()
                        <= max_active as usize
                );
            }
            self.assert_none_runs_beside_an_ancestor(nodes);
            let sizes = || self.tasks.values().map(Size::of);
            let (items, bytes) =
                (sizes().map(|it| it.items).sum(), sizes().map(|it| it.bytes).sum());
            assert_eq!(self.head.tally.size, Size { items, bytes });
            if step == steps || !self.step(nodes, rng) {
                return;
            }
        }
    }

    fn assert_none_runs_beside_an_ancestor(&self, nodes: &[Node]) {
        let (states, mut is_clear) = (self.ends(nodes), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            is_clear.push(node.needs.iter().all(|&it| is_clear[it] && states[it].has_ended()));
            assert!(
                is_clear[index] || !states[index].is_under_way(),
                "{index}: {states:?} {nodes:#?}"
            );
        }
    }

    fn ends(&self, nodes: &[Node]) -> Vec<TaskState> {
        (0..nodes.len()).map(|index| self.state(&index.to_string())).collect()
    }
}

fn story_of(seed: u64, on_failure: &str) -> (Story, Vec<Node>, Rng) {
    let mut rng = Rng::with_seed(seed);
    let nodes: Vec<_> = (0..rng.usize(1..=9)).map(|index| Node::random(index, &mut rng)).collect();
    let mut story =
        Story::of(json!({"on_failure": on_failure}), nodes.iter().map(Node::settings).enumerate());
    if seed.is_multiple_of(3) {
        story.budget = tiny_budget();
    }
    if seed % 5 < 2 {
        story.step_size = 1 + seed as usize % 5;
    }
    (story, nodes, rng)
}

#[test]
fn a_run_ends_as_the_model_predicts_in_any_order() {
    for seed in 0..SEEDS {
        let (mut story, nodes, mut rng) = story_of(seed, "continue");
        story.play(&nodes, 1000, &mut rng);

        let predicted = predict(&nodes);
        assert_eq!(story.ends(&nodes), predicted, "seed {seed}: {nodes:#?}");
        let state =
            if has_failed(&nodes, &predicted) { RunState::Failed } else { RunState::Succeeded };
        assert_eq!(story.head.state, state, "seed {seed}");
    }
}

#[test]
fn a_cancel_keeps_what_has_ended_and_ends_all_else() {
    for seed in 0..SEEDS {
        let (mut story, nodes, mut rng) = story_of(seed, "continue");
        story.play(&nodes, rng.usize(..12), &mut rng);
        let (before, state) = (story.ends(&nodes), story.head.state);
        let has_failed_item = |index: usize| {
            let task = story.tasks.get(&index.to_string());
            task.is_some_and(|task| task.item_names().any(|item| story.state(&item) == Failed))
        };
        let expected: Vec<_> =
            (predict(&nodes).into_iter().enumerate())
                .map(|(index, end)| {
                    if before[index].has_ended() || has_failed_item(index) {
                        end
                    } else {
                        Cancelled
                    }
                })
                .collect();

        story.cancel();
        story.play(&nodes, 1000, &mut rng);
        assert_eq!(story.ends(&nodes), expected, "seed {seed}: {nodes:#?}");
        assert_eq!(
            story.head.state,
            if state.has_ended() { state } else { RunState::Cancelled },
            "seed {seed}"
        );
    }
}

#[test]
fn on_failure_cancel_fails_the_same_runs_and_a_retry_completes_them_with_nothing_done_twice() {
    for seed in 0..SEEDS {
        let (mut story, mut nodes, mut rng) = story_of(seed, "cancel");
        story.play(&nodes, 1000, &mut rng);
        let fails = has_failed(&nodes, &predict(&nodes));
        assert_eq!(
            story.head.state,
            if fails { RunState::Failed } else { RunState::Succeeded },
            "seed {seed}"
        );

        let before = story.tasks.clone();
        nodes.iter_mut().for_each(|node| node.failures.fill(0));
        story.repair(retry(RetryScope::Failed));
        story.play(&nodes, 1000, &mut rng);
        assert_eq!(story.head.state, RunState::Succeeded, "seed {seed}: {nodes:#?}");
        // A handler is decided again, and a list that comes after a failure starts over.
        let is_kept = |task: &&TaskRun| {
            let item = Item::named(&task.name);
            let node = &nodes[item.map_or(&*task.name, |it| it.task).parse::<usize>().unwrap()];
            node.when != "any_failed"
                && (item.is_none() || matches!(node.when, "all_succeeded" | "none_failed"))
        };
        for task in before.values().filter(|task| task.state == Succeeded).filter(is_kept) {
            let after = TaskRun { is_stale: false, ..story.tasks[&task.name].clone() };
            assert_eq!(&after, task, "seed {seed}");
        }
    }
}

#[test]
fn a_run_ends_whatever_is_repaired_on_the_way() {
    for seed in 0..SEEDS {
        let (mut story, nodes, mut rng) = story_of(seed, ["continue", "cancel"][seed as usize % 2]);
        for _ in 0..6 {
            story.play(&nodes, rng.usize(..8), &mut rng);
            let task = rng.choice(story.tasks.keys()).unwrap().clone();
            let state = rng.choice([Marked::Succeeded, Marked::Failed, Marked::Skipped]).unwrap();
            story.repair(match rng.u32(..4) {
                0 => retry(RetryScope::Failed),
                1 => retry(RetryScope::Only(task)),
                2 => retry(RetryScope::From(task)),
                _ => repair::mark(&task, state, rng.bool()),
            });
        }
        story.play(&nodes, 1000, &mut rng);
        assert!(story.head.state.has_ended(), "seed {seed}: {:#?}", story.tasks);
    }
}

#[test]
fn a_run_ends_on_whatever_graph_it_is_moved_to_and_keeps_its_successes() {
    let mut moves = 0;
    for seed in 0..SEEDS / 3 {
        let (mut story, mut nodes, mut rng) = story_of(seed, "continue");
        for number in 2..6 {
            for _ in 0..rng.usize(..16) {
                story.answer_calls();
                story.step(&nodes, &mut rng);
            }
            story.answer_calls();
            let node = |index| match nodes.get(index).filter(|_| rng.u32(..4) > 0) {
                Some(node) => Node::clone(node),
                None => Node::random(index, &mut rng),
            };
            let count = 1.max(nodes.len() + seed as usize % 3 - 1);
            let new: Vec<_> = (0..count).map(node).collect();
            let workflow = Story::admitted(new.iter().map(Node::settings).enumerate()).workflow;
            let version = Some(NewVersion { number, workflow });
            let amendment = Amendment { version, ..Amendment::default() };
            let before = story.tasks.clone();
            if story.repair(Verb::Retry { scope: RetryScope::Failed, amendment }).is_some() {
                continue;
            }
            for (index, node) in new.iter().enumerate().take(nodes.len()) {
                let name = index.to_string();
                let has_succeeded = before.get(&name).is_some_and(|it| it.state == Succeeded);
                // A handler is decided again, and an approval that no longer counts asks again.
                let is_void =
                    node.kind == Work::Approval && has_succeeded && before[&name].is_stale;
                let is_kept = has_succeeded && node.when != "any_failed" && !is_void;
                assert!(!is_kept || story.state(&name) == Succeeded, "seed {seed}: {name}");
            }
            (nodes, moves) = (new, moves + 1);
        }
        story.answer_calls();
        while story.step(&nodes, &mut rng) {
            story.answer_calls();
        }
        assert!(story.head.state.has_ended(), "seed {seed}: {:#?}", story.tasks);
        assert!(story.tasks.values().all(|it| !it.state.is_under_way()), "seed {seed}");
    }
    assert!(moves > SEEDS / 3);
}
