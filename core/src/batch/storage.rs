//! What a batch needs of the database. PostgreSQL provides it in `remora-store`, and the
//! simulation in memory.
//!
//! Each value of these traits is one open transaction, and every read sees what the transaction
//! has changed so far. No method waits for a lock that another master holds.

#![expect(async_fn_in_trait, reason = "every caller knows the type, and so whether it is `Send`")]

use std::collections::{BTreeMap, BTreeSet};

use super::{DispatchCandidates, FetchLimits, SlotsHeld};
use crate::admission::AdmissionQueue;
use crate::id::{Key, RunId, StreamId, WorkerId};
use crate::recovery::Phase;
use crate::run::{Ancestor, Call, Changes, Relatives, Run, Wanted};

pub trait RunStorage {
    type Error;

    /// Locks those of these runs that no other master holds.
    async fn lock(&mut self, runs: &BTreeSet<RunId>) -> Result<(), Self::Error>;

    fn locked(&self) -> Vec<RunId>;

    /// `None` unless the run is locked.
    fn run(&mut self, id: RunId) -> Option<&mut Run>;

    /// Drops a run from which no changes have been taken, with the events that it was given.
    fn forget(&mut self, id: RunId);

    /// [`Run::advance`], by the database's clock.
    fn advance(&mut self, id: RunId) -> Option<Wanted>;

    /// Gives each run the tasks and attempts that it wants.
    async fn load(&mut self, wants: Vec<(RunId, Wanted)>) -> Result<(), Self::Error>;

    /// Takes the changes of every locked run, and stores them.
    async fn store_changes(&mut self) -> Result<Vec<(RunId, Changes)>, Self::Error>;

    /// Makes the run of a sub-workflow, or says why there can be none.
    async fn make_child(&mut self, call: &Call) -> Result<Result<RunId, String>, Self::Error>;

    /// Whether other runs can keep this locked one queued.
    fn is_limited(&self, id: RunId) -> bool;

    /// Takes the admission lock of these runs' workflows, and returns the live runs of each
    /// workflow whose lock it got.
    async fn lock_admission(
        &mut self,
        runs: &BTreeSet<RunId>,
    ) -> Result<Vec<AdmissionQueue>, Self::Error>;
}

pub trait RelativesStorage: RunStorage {
    /// The ID of a locked run's workflow.
    fn workflow_of(&self, run: RunId) -> i64;

    /// Takes the lock that a backfill, a tick and an `after` need to make a run of the workflow.
    async fn lock_workflow(&mut self, workflow: i64) -> Result<bool, Self::Error>;

    async fn ancestors(&mut self, run: RunId) -> Result<Vec<Ancestor>, Self::Error>;

    /// Locks these runs without reading them, and returns whether it got them all.
    async fn lock_unread(&mut self, runs: &[RunId]) -> Result<bool, Self::Error>;

    /// The runs of the same tick and the ancestors are read only if `revives`.
    async fn relatives(&mut self, run: RunId, revives: bool) -> Result<Relatives, Self::Error>;

    /// Those of these tasks whose sub-workflow's run is live.
    async fn live_calls(
        &mut self,
        tasks: Vec<(RunId, String)>,
    ) -> Result<Vec<(RunId, String)>, Self::Error>;
}

pub trait DispatchStorage: RunStorage {
    fn phase(&self) -> Phase;

    /// A submission key that was never used.
    fn new_key(&mut self) -> Key;

    /// The workers on these streams, none of which can change streams until the commit, and the
    /// front of each queue. The runs in `except`, and those that a recovery holds, are left out.
    async fn dispatch_candidates(
        &mut self,
        streams: &[StreamId],
        limits: &FetchLimits,
        except: &[RunId],
    ) -> Result<DispatchCandidates, Self::Error>;

    /// Locks those of these pools that no other master holds, and returns the free slots of each.
    async fn lock_pools(
        &mut self,
        pools: Vec<String>,
    ) -> Result<BTreeMap<String, usize>, Self::Error>;

    /// Whose processes take up the slots of these workers. To call after `dispatch_candidates`.
    async fn slots_held(&mut self, workers: &[WorkerId]) -> Result<Vec<SlotsHeld>, Self::Error>;

    /// The runs that have [steps left](crate::run::RunHead::has_steps_left) and
    /// [start no tasks](crate::run::RunHead::starts_tasks). Their tasks may still be in the queues.
    async fn halted_runs(&mut self) -> Result<Vec<RunId>, Self::Error>;

    /// The runs that a recovery keeps from starting tasks.
    async fn runs_on_hold(&mut self) -> Result<Vec<RunId>, Self::Error>;
}
