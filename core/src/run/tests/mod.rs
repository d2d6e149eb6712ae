//! Stories of a run. Each event is applied as a master does: to a run that has only its head.

mod amendments;
mod budget;
mod checkpoints;
mod commands;
mod flow;
mod lifecycle;
mod milestones;
mod model;
mod relatives;
mod repair;
mod sensors;
mod steps;

use serde_json::{Value, json};

use super::*;
use crate::Timestamp;
use crate::attempt::tests::{ended, exit, stopped, task, worker};
use crate::attempt::{Capabilities, Cause, Ending, Exit, ExitStatus};
use crate::history::Kind;
use crate::worker::Departure;

struct Story {
    workflow: Arc<Workflow>,
    /// The latest version, once there is more than one.
    latest: Option<NewVersion>,
    now: Timestamp,
    head: RunHead,
    /// As a reader sees them.
    tasks: BTreeMap<String, TaskRun>,
    /// As they are stored, which is without the head's [`Resets`].
    rows: BTreeMap<String, TaskRun>,
    step_size: usize,
    /// The most tasks that one event has written.
    most_written: usize,
    attempts: Vec<Attempt>,
    history: Vec<Kind>,
    alerts: Vec<Alert>,
    milestones: Vec<Milestone>,
    calls: Vec<Call>,
    answers: Vec<(RequestId, Answer)>,
    /// For each event.
    budget: Budget,
    keys_made: u128,
    /// For the next event.
    relatives: Relatives,
}

/// How many tasks an event read and wrote, and in how many round trips it read them.
#[derive(Debug, Default, PartialEq)]
struct Cost {
    loaded: usize,
    written: usize,
    round_trips: usize,
}

impl Story {
    fn admitted<N: ToString>(tasks: impl IntoIterator<Item = (N, Value)>) -> Self {
        Self::of(json!({}), tasks)
    }

    /// With these keys of the workflow, in their stored form.
    fn of<N: ToString>(mut workflow: Value, tasks: impl IntoIterator<Item = (N, Value)>) -> Self {
        let tasks = tasks.into_iter().map(|(name, settings)| (name.to_string(), task(&settings)));
        (workflow["name"], workflow["tasks"]) = (json!("flow"), json!(tasks.collect::<Vec<_>>()));
        let now = Timestamp::UNIX_EPOCH;
        let mut story = Self {
            workflow: serde_json::from_value(workflow).unwrap(),
            latest: None,
            now,
            head: RunHead::queued(1, Trigger::Manual, now),
            tasks: BTreeMap::new(),
            rows: BTreeMap::new(),
            step_size: TASKS_PER_STEP,
            most_written: 0,
            attempts: Vec::new(),
            history: Vec::new(),
            alerts: Vec::new(),
            milestones: Vec::new(),
            calls: Vec::new(),
            answers: Vec::new(),
            budget: Budget::default(),
            keys_made: 0,
            relatives: Relatives::default(),
        };
        story.apply(Event::Admit);
        story
    }

    fn apply(&mut self, event: Event) -> Cost {
        let mut run = Run::new(self.head.clone(), self.workflow.clone(), Duration::from_secs(60))
            .with_milestones(true);
        let mut cost = Cost::default();
        run.set_budget(self.budget);
        run.set_step_size(self.step_size);
        self.latest.iter().for_each(|it| run.expect_version(it.workflow.clone()));
        *run.relatives_mut() = mem::take(&mut self.relatives);
        run.submit(event);
        while let Some(wanted) = run.advance(self.now) {
            let is_wanted = |it: &&Attempt| {
                wanted.whole
                    || wanted.attempts.contains(&it.key)
                    || (wanted.open_attempts && it.is_open())
            };
            let attempts: Vec<_> = self.attempts.iter().filter(is_wanted).cloned().collect();
            let mut names = wanted.tasks.clone();
            names.extend(attempts.iter().map(|attempt| attempt.task.clone()));
            names.extend(self.tasks.keys().filter(|_| wanted.whole).cloned());
            cost.loaded += names.len();
            cost.round_trips += 1;
            let tasks = names.iter().filter_map(|name| self.rows.get(name).cloned()).collect();
            run.supply(wanted, tasks, attempts);
        }
        let Changes {
            replaced_tries,
            head,
            tasks,
            attempts,
            history,
            alerts,
            milestones,
            calls,
            answers,
            ..
        } = run.take_changes();
        self.workflow = run.workflow().clone();
        cost.written = tasks.len();
        self.head = head.unwrap_or(self.head.clone());
        self.most_written = self.most_written.max(tasks.len());
        self.rows.extend(tasks.iter().map(|task| (task.name.clone(), task.clone())));
        self.tasks.extend(tasks.into_iter().map(|task| (task.name.clone(), task)));
        if !self.head.tally.resets.is_empty() {
            self.tasks = self.rows.clone();
            let resets = &self.head.tally.resets;
            self.tasks.values_mut().for_each(|task| resets.apply_to(&self.workflow, task));
        }
        self.attempts.retain(|old| attempts.iter().all(|new| new.key != old.key));
        self.attempts.retain(|old| !replaced_tries.contains(&old.key));
        self.attempts.extend(attempts);
        self.history.extend(history.iter().map(|entry| entry.kind));
        self.alerts.extend(alerts);
        self.milestones.extend(milestones);
        self.calls.extend(calls);
        self.answers.extend(answers);
        cost
    }

    fn assign(&mut self, task: &str) -> Cost {
        let key = Key(self.keys_made.to_be_bytes());
        self.keys_made += 1;
        let placement = Placement {
            capabilities_of_try: None,
            key,
            holder: worker(1),
            capabilities: Some(Capabilities::None),
            features: Default::default(),
        };
        self.apply(Event::Assign { task: task.to_owned(), placement })
    }

    fn end(&mut self, task: &str, ending: Ending) -> Cost {
        let key = self.attempts.iter().rfind(|attempt| attempt.task == task).unwrap().key;
        self.apply(Event::Attempt { key, event: ended(ending) })
    }

    fn run(&mut self, task: &str, ending: Ending) {
        self.assign(task);
        self.end(task, ending);
    }

    /// The latest attempt's host is lost, and stays out of reach past the fence timeout.
    fn lose_host(&mut self) {
        let key = self.attempts.last().unwrap().key;
        let (incarnation, departure) = (worker(1).incarnation, Departure::LeaseExpired);
        self.apply(Event::Attempt {
            key,
            event: attempt::Event::HolderGone { incarnation, departure },
        });
        for _ in 0..=61 {
            self.apply(Event::Attempt {
                key,
                event: attempt::Event::HostUnreachable("no route".into()),
            });
            self.now += Duration::from_secs(1);
        }
    }

    /// Does what the patrol does for postponed tasks and a walk, once. Returns whether there was any.
    fn continue_postponed(&mut self) -> bool {
        let postponed = self.tasks.values().filter(|task| task.is_postponed);
        let tasks: Vec<_> = postponed.map(|task| task.name.clone()).collect();
        (!tasks.is_empty() || self.head.has_steps_left()) && {
            self.apply(Event::Continue { tasks });
            true
        }
    }

    /// A new request, from somebody who sees the run as it is now.
    fn command(&self, verb: Verb) -> Command {
        let request = Some(RequestId((self.answers.len() as u128).to_be_bytes()));
        Command {
            actor: Actor::token("ann"),
            request,
            generation: self.head.generation,
            seen: None,
            verb,
        }
    }

    fn send(&mut self, command: Command) -> Answer {
        self.apply(command.into());
        self.answers.last().unwrap().1.clone()
    }

    /// Gives a command, and returns its refusal.
    fn ask(&mut self, verb: Verb) -> Option<Refusal> {
        self.send(self.command(verb)).err()
    }

    fn restart(&mut self, generation: u32) {
        _ = self.send(Command { generation, ..self.command(Verb::restart()) });
    }

    fn cancel(&mut self) {
        self.ask(Verb::Cancel);
    }

    /// Makes a repair, and admits the run if that has brought it back. Returns the refusal.
    fn repair(&mut self, verb: Verb) -> Option<Refusal> {
        let command = self.command(verb);
        let refusal = self.send(command.clone()).err();
        self.apply(Event::Admit);
        // A refusal is on no record, so once the stop has ended, a repeat is decided afresh.
        if matches!(refusal, Some(Refusal::Stopping { .. })) && self.head.state.has_ended() {
            return refusal;
        }
        let before = self.tasks.clone();
        _ = self.send(command);
        assert_eq!(self.tasks, before, "a repeat changes nothing");
        refusal
    }

    fn tell(&mut self, task: &str, event: ControlEvent) {
        let attempt = self.tasks[task].attempts;
        self.apply(Event::Control { task: task.to_owned(), attempt, event });
    }

    fn states<const N: usize>(&self, tasks: [&str; N]) -> [TaskState; N] {
        tasks.map(|task| self.state(task))
    }

    fn state(&self, task: &str) -> TaskState {
        self.tasks.get(task).map_or(TaskState::Pending, |task| task.state)
    }
}

/// It lasts for one piece of work, since its clock moves on whenever it is read.
fn tiny_budget() -> Budget {
    thread_local!(static READINGS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    Budget::new(Duration::from_secs(1), || {
        Duration::from_secs(READINGS.replace(READINGS.get() + 1))
    })
}

fn retry(scope: RetryScope) -> Verb {
    Verb::retry(scope)
}

fn review(task: &str, is_approved: bool) -> Verb {
    Verb::Review { task: task.to_owned(), is_approved, reason: None }
}

fn diamond() -> Story {
    let needs = |needs: &[&str]| json!({"needs": needs});
    Story::admitted([
        ("top", needs(&[])),
        ("left", needs(&["top"])),
        ("right", needs(&["top"])),
        ("bottom", needs(&["left", "right"])),
    ])
}

fn wrote(name: &str, value: &str) -> Ending {
    let outputs = Ok([(name.to_owned(), value.to_owned())].into());
    Ending::Exited(Exit { status: ExitStatus::Code(0), stopped: false, outputs, signalled: None })
}
