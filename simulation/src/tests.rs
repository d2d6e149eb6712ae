//! The search through seeds, and the proof that it would notice a missing safeguard.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, thread};

use crate::promises::{Broken, Promise};
use crate::world::{Sabotage, World};

const SEEDS: u64 = 4_000;

/// What the seeds must reach, each at least once in a thousand.
const SITUATIONS: &[&str] = &[
    "history: adopted",
    "history: amended",
    "history: approved",
    "history: artifacts_lost",
    "history: fenced",
    "history: handed_over",
    "history: host_unreachable",
    "history: marked",
    "history: reattached",
    "history: rejected",
    "history: reset",
    "history: restarted",
    "history: restored",
    "history: retry_requested",
    "history: retrying",
    "history: savepoint_failed",
    "history: savepoint_taken",
    "history: suspended",
    "history: swept",
    "history: timed_out",
    "history: unconfirmed_kill",
    "alert: failed",
    "alert: host_unreachable",
    "alert: late",
    "alert: recovered",
    "alert: unconfirmed_kill",
    "alert: worker_lost",
    "departure: declared_dead",
    "departure: detached",
    "departure: lease_expired",
    "departure: process_gone",
    "departure: restarted",
    "departure: shut_down",
    "run: cancelled",
    "run: failed",
    "run: succeeded",
    "success: driver",
    "success: follower",
    "success: none",
    "success: submitter",
    "tick: missed",
    "tick: overlap",
    "a tombstone stopped a late start",
    "a fence found an exit record",
    "an upload waited for the store",
    "artifacts were fetched over SSH",
    "only the second find saw the application",
    "an answer came from an earlier epoch",
    "a batch was applied twice",
    "a lost incarnation came back",
    "a run was replaced",
    "an added task ran",
    "a parameter was corrected",
    "a run took a variable's current value",
    "a run kept a variable's old value",
    "a task with limits passed a worker over",
    "a restart changed the version once its tasks had stopped",
    "another master had a lock",
    "a stop went in steps",
    "an abort went in steps",
    "a reset went in steps",
    "a release went in steps",
    "a command came between two steps",
    "namespaces competed for a slot",
    "a sub-workflow was called",
    "a full pool held a task back",
    "a backfill made a run",
    "a longer calendar let held ticks go on",
    "a wait for another workflow was met",
    "a success started another workflow",
    "a run became stale",
    "a cascade rebuilt a run",
    "a success was run again on request",
    "a mark did not wait for an attempt",
    "a restart came during a restart",
    "a cancel came during recovery",
    "an attempt timed out",
    "a sensor said not yet",
    "a wait ended between two tries",
    "a sensor's later try lost its worker",
    "an outcome was unknown",
    "an exit won over a stop",
    "a failed driver's application read succeeded",
    "a process exited 0 after its application was killed",
    "two copies ran after an unconfirmed kill",
    "an operator freed a waiting task",
    "the fence command switched a host off",
    "a late submit was cancelled",
    "an application that may have been forgotten was not submitted again",
    "clean-up reached its limit",
];

#[test]
fn the_promises_hold_under_any_fault() {
    if let Some(seed) = number_from("REMORA_SIM_SEED") {
        let (story, broken) = replay(seed);
        println!("{story}");
        return assert_eq!(broken, None);
    }
    let seeds = number_from("REMORA_SIM_SEEDS").unwrap_or(SEEDS);
    let reached = search(seeds, None).unwrap_or_else(|(seed, broken)| {
        panic!("{}\n\n{broken}\nreplay it with REMORA_SIM_SEED={seed}", replay(seed).0)
    });
    println!("of {seeds} seeds, so many reached each situation: {reached:#?}");
    for situation in SITUATIONS {
        let count = reached.get(*situation).copied().unwrap_or(0);
        assert!(count >= seeds / 1000, "only {count} of {seeds} seeds reached: {situation}");
    }
}

#[test]
fn a_seed_always_tells_the_same_story() {
    assert_eq!(replay(7), replay(7));
    assert_ne!(replay(7), replay(8));
}

#[test]
fn without_the_epoch_check_an_application_is_abandoned() {
    assert_breaks(Sabotage::NoEpochCheck, &[Promise::P2, Promise::P4]);
}

#[test]
fn without_the_tombstone_a_fenced_attempt_starts() {
    assert_breaks(Sabotage::NoTombstone, &[Promise::P2, Promise::P3]);
}

#[test]
fn without_the_second_find_an_application_is_abandoned() {
    assert_breaks(Sabotage::NoSecondFind, &[Promise::P2, Promise::P4]);
}

#[track_caller]
fn assert_breaks(sabotage: Sabotage, promises: &[Promise]) {
    let (seed, broken) = search(25 * SEEDS, Some(sabotage)).expect_err("no promise was broken");
    println!("seed {seed}: {broken}");
    assert!(promises.contains(&broken.promise), "seed {seed}: {broken}");
    assert_eq!(replay(seed).1, None, "seed {seed} fails without the sabotage too");
}

/// Returns how many seeds reached each situation, or the lowest seed that breaks a promise.
fn search(seeds: u64, sabotage: Option<Sabotage>) -> Result<BTreeMap<String, u64>, (u64, Broken)> {
    let (next, end) = (AtomicU64::new(0), AtomicU64::new(seeds));
    let (reached, failures) = (Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let explore = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|&n| n < end.load(Relaxed)) {
            let mut world = World::new(seed, sabotage);
            if let Some(broken) = world.play() {
                end.fetch_min(seed, Relaxed);
                failures.lock().unwrap().insert(seed, broken);
            }
            let mut reached = reached.lock().unwrap();
            world.reached.into_iter().for_each(|name| *reached.entry(name).or_default() += 1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(explore);
        }
    });
    failures.into_inner().unwrap().pop_first().map_or(Ok(reached.into_inner().unwrap()), Err)
}

fn replay(seed: u64) -> (String, Option<Broken>) {
    let mut world = World::new(seed, None);
    world.trace = Some(vec![world.scenario.to_string()]);
    let broken = world.play();
    (world.trace.unwrap_or_default().join("\n"), broken)
}

fn number_from(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}")))
}
