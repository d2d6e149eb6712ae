//! The one loop that changes runs. A batch is whatever arrived during the last commit.
//!
//! Nothing is acted on before it is committed. If the reply to a commit is lost, the batch is
//! simply applied again, which every event allows.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use remora_core::Timestamp;
use remora_core::batch::{Dispatch, Turns};
use remora_core::history::Kind;
use remora_core::id::{AttemptId, RequestId, RunId};
use remora_core::log::Chunk;
use remora_core::run::{Answer, Awaited, Changes, Event, RunHead, RunState, TaskState};
use remora_store::{Error, Writer};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::batch::{Committed, Lane, attempts_in, transact};
use crate::delivery::ChangedAttempt;
use crate::pace::Pace;
use crate::steps::Steps;
use crate::{Master, on_own_thread, patrol};

pub const BATCH_LIMIT: usize = 1024;
/// Events that wait for another master's locks stay in the batch, and must leave room for others.
const BACKLOG_LIMIT: usize = 16 * BATCH_LIMIT;
/// How long a run whose assignments cannot be committed is left out of dispatch.
const PAUSE_IN_DISPATCH: Duration = Duration::from_secs(2);
/// How often orders are read again, in case a hint from another master was lost.
const SLOW_POLL: Duration = Duration::from_secs(5);
/// A batch that fails after this long may be too large, so its runs are then tried one by one.
const SUSPICIOUSLY_LONG: Duration = Duration::from_secs(8);
pub const PAUSE_IN_OUTAGE: Duration = Duration::from_millis(200);
/// The pause before asking again for a run that another master has locked. It doubles each time.
const FIRST_LOCK_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_LOCK_PAUSE: Duration = Duration::from_millis(100);
/// An event that has waited this long is dropped. Its source sends it again.
const SUBMISSION_LIFETIME: Duration = Duration::from_secs(60);

/// Tells that an event is committed, with the answer if the event was a command.
type Reply = oneshot::Receiver<Option<Answer>>;

pub struct Submission {
    pub run: RunId,
    pub event: Event,
    pub origin: Origin,
    committed: oneshot::Sender<Option<Answer>>,
    at: Instant,
}

impl Submission {
    fn request(&self) -> Option<RequestId> {
        if let Event::Command(command) = &self.event { command.request } else { None }
    }
}

pub enum Origin {
    /// A person has asked for it, so it is tried even if its run is set aside.
    Person,
    /// One of the master's loops has found it in the rows.
    Rows,
    /// A report on an attempt, with a piece of its log to commit beside it.
    Report(Option<(AttemptId, Chunk)>),
}

#[derive(Debug, thiserror::Error)]
#[error("the request could not be committed; the master's log has the cause")]
pub struct NotCommitted;

impl Master {
    /// Queues an event. The receiver hears of the commit.
    pub(crate) async fn submit(&self, run: RunId, event: Event, origin: Origin) -> Reply {
        let ((committed, receiver), at) = (oneshot::channel(), Instant::now());
        _ = self.inbox.send(Submission { run, event, origin, committed, at }).await;
        receiver
    }

    /// Drops what is too old, and what is for a run that is set aside. Its source sends it again.
    pub(crate) fn drop_unwanted(&self, batch: &mut Vec<Submission>) {
        let set_aside = self.set_aside.lock().unwrap();
        batch.retain(|it| it.at.elapsed() < SUBMISSION_LIFETIME);
        batch.retain(|it| matches!(it.origin, Origin::Person) || !set_aside.contains(&it.run));
    }

    pub(crate) async fn count_failure(&self, run: RunId, failure: &Failure) {
        if failure.is_caused_by_batch() {
            let counting = self.store.commit_failures().count(run, &failure.reason);
            self.try_or_log("count a failure", counting).await;
            self.wake.patrol.notify_one();
        }
    }
}

pub async fn run(master: Arc<Master>, writer: Writer, mut inbox: mpsc::Receiver<Submission>) {
    // A run that has brought masters down must not get at this one before the first patrol.
    let finding = master.store.commit_failures().set_aside_runs();
    let set_aside = master.try_or_log("find the runs that are set aside", finding).await;
    master.set_aside.lock().unwrap().extend(set_aside.unwrap_or_default());
    let mut committer = Committer::new(master.clone(), writer);
    let mut batch = Vec::new();
    let mut pause_for_lock = None::<Duration>;
    let mut slow_poll = Instant::now();
    loop {
        let room = BATCH_LIMIT.min(BACKLOG_LIMIT.saturating_sub(batch.len()));
        tokio::select! {
            biased;
            _ = inbox.recv_many(&mut batch, room), if room > 0 => {}
            () = master.wake.committer.notified() => {}
            () = sleep(pause_for_lock.unwrap_or_default()), if pause_for_lock.is_some() => {}
            () = committer.steps.changed(committer.large.is_empty()) => {}
            () = sleep(SLOW_POLL) => {
                committer.writer.note_idleness();
                committer.steps.disconnect();
            }
        }
        committer.pace.gather(&mut inbox, &mut batch).await;
        if slow_poll.elapsed() >= SLOW_POLL {
            slow_poll = Instant::now();
            master.links.mark_stale();
        }
        master.drop_unwanted(&mut batch);
        drop_repeats(&mut batch);

        let is_done = committer.commit_next(&mut batch).await;
        // A step and a large commit take turns, so that they need only one connection.
        if committer.large.is_empty() {
            committer.steps.start(&master);
        }
        // The pause grows only while the committer waits for a lock, and not while it makes
        // progress.
        pause_for_lock.take_if(|_| mem::take(&mut committer.has_changed_tasks));
        pause_for_lock = (!is_done).then(|| {
            pause_for_lock.map_or(FIRST_LOCK_PAUSE, |last| LONGEST_LOCK_PAUSE.min(last * 2))
        });
    }
}

/// The patrol asks again for each run that is still queued or has postponed tasks, which must not
/// fill the backlog.
fn drop_repeats(batch: &mut Vec<Submission>) {
    let (mut admitted, mut continued) = (BTreeSet::new(), BTreeSet::new());
    batch.retain(|it| match it.event {
        Event::Admit => admitted.insert(it.run) || !it.committed.is_closed(),
        Event::Continue { .. } => continued.insert(it.run),
        _ => true,
    });
}

struct Committer {
    master: Arc<Master>,
    writer: Writer,
    pace: Pace,
    /// Runs that are left out of dispatch after a failure, and since when.
    undispatched: BTreeMap<RunId, Instant>,
    /// The runs whose events are too much for a batch, in the order of their turns.
    large: Vec<RunId>,
    /// Commits the events of the first run in `large`.
    large_commit: JoinSet<()>,
    steps: Steps,
    turns: Turns,
    has_changed_tasks: bool,
}

pub struct Failure {
    is_transient: bool,
    reason: String,
    after: Duration,
}

impl Failure {
    /// Whether the batch's own events may have caused the failure, rather than an outage.
    fn is_caused_by_batch(&self) -> bool {
        !self.is_transient || self.after >= SUSPICIOUSLY_LONG
    }
}

impl Committer {
    fn new(master: Arc<Master>, writer: Writer) -> Self {
        let (undispatched, large, large_commit, steps, turns) = Default::default();
        Self {
            master,
            writer,
            pace: Pace::default(),
            undispatched,
            large,
            large_commit,
            steps,
            turns,
            has_changed_tasks: false,
        }
    }

    /// Leaves in `batch` what is to be tried again, and returns whether all is done.
    async fn commit_next(&mut self, batch: &mut Vec<Submission>) -> bool {
        self.undispatched.retain(|_, since| since.elapsed() < PAUSE_IN_DISPATCH);
        if self.large_commit.try_join_next().is_some() {
            self.large.remove(0);
            self.start_large_commit(batch);
        }
        if let Some(step) = self.steps.collect() {
            if !self.large.contains(&step.run) {
                self.large.push(step.run);
            }
            batch.push(step);
        }
        self.steps.take_from(batch, &self.large);
        let mut dispatch = self.dispatch(None);
        match self.commit("commit a batch", batch, Some(&mut dispatch)).await {
            Ok(delivered) => {
                return delivered
                    && batch.is_empty()
                    && !dispatch.has_work_left
                    && self.large.is_empty()
                    && self.undispatched.is_empty();
            }
            Err(failure) if !failure.is_caused_by_batch() => sleep(PAUSE_IN_OUTAGE).await,
            Err(_) => self.commit_singly(batch, dispatch.touched).await,
        }
        false
    }

    fn dispatch(&self, only: Option<RunId>) -> Dispatch {
        let set_aside = self.master.set_aside.lock().unwrap();
        let except = self.undispatched.keys().chain(&*set_aside).copied();
        Dispatch { except: except.chain(self.busy_runs()).collect(), only, ..Dispatch::default() }
    }

    /// The runs that are committed beside the committer.
    fn busy_runs(&self) -> Vec<RunId> {
        self.large.iter().copied().chain(self.steps.current()).collect()
    }

    fn start_large_commit(&mut self, batch: &mut Vec<Submission>) {
        if !self.large_commit.is_empty() || self.steps.current().is_some() {
            return;
        }
        // Somebody is waiting for the answer to a request, such as a cancel.
        let requests = || batch.iter().filter(|it| matches!(it.origin, Origin::Person));
        self.large.sort_by_cached_key(|&run| requests().all(|it| it.run != run));
        if let Some(&run) = self.large.first() {
            self.steps.disconnect();
            let own = batch.extract_if(.., |it| it.run == run).collect();
            self.large_commit.spawn(on_own_thread(commit_large(self.master.clone(), run, own)));
        }
    }

    /// Keeps a run whose events or assignments cannot be committed from holding up the others.
    async fn commit_singly(&mut self, batch: &mut Vec<Submission>, dispatched: BTreeSet<RunId>) {
        let mut by_run = BTreeMap::<RunId, Vec<Submission>>::new();
        for submission in batch.drain(..) {
            by_run.entry(submission.run).or_default().push(submission);
        }
        let mut runs = by_run.into_iter();
        for (run, mut submissions) in runs.by_ref() {
            let what = format!("apply the events of run {run}");
            match self.commit(&what, &mut submissions, None).await {
                Ok(_) => batch.append(&mut submissions),
                Err(failure) => {
                    self.master.count_failure(run, &failure).await;
                    if failure.is_transient {
                        batch.append(&mut submissions);
                        batch.extend(runs.flat_map(|(_, submissions)| submissions));
                        return;
                    }
                }
            }
        }
        for run in dispatched {
            let what = format!("start the tasks of run {run}");
            let mut dispatch = self.dispatch(Some(run));
            if let Err(failure) = self.commit(&what, &mut Vec::new(), Some(&mut dispatch)).await {
                if !failure.is_caused_by_batch() {
                    return;
                }
                self.undispatched.insert(run, Instant::now());
                self.master.count_failure(run, &failure).await;
            }
        }
    }

    /// Commits, then sends orders. Returns whether those could be sent.
    async fn commit(
        &mut self,
        what: &str,
        batch: &mut Vec<Submission>,
        mut dispatch: Option<&mut Dispatch>,
    ) -> Result<bool, Failure> {
        let lane = Lane::Shared { except: &self.busy_runs() };
        dispatch.iter_mut().for_each(|it| mem::swap(&mut it.turns, &mut self.turns));
        let committed =
            apply(&self.master, &mut self.writer, what, batch, lane, dispatch.as_deref_mut()).await;
        dispatch.iter_mut().for_each(|it| mem::swap(&mut it.turns, &mut self.turns));
        let mut committed = committed?;
        self.has_changed_tasks |= committed.changes.iter().any(|(_, it)| !it.tasks.is_empty());
        self.pace.note_commit(committed.attempts.keys(), &committed.from_backlog);
        self.large.extend(&committed.large);
        self.start_large_commit(batch);
        for (id, attempt) in attempts_in(&committed.changes) {
            let is_done = matches!(committed.attempts[&id], ChangedAttempt::Done);
            self.master.observer.saw_attempt(id, attempt, is_done);
        }
        let delivered =
            self.master.deliver(&mut self.writer, mem::take(&mut committed.attempts)).await;
        _ = self.master.journal.send(committed).await;
        Ok(delivered)
    }
}

/// Commits a large run's events as another master would: with a writer of its own, and with hints
/// in place of dispatch and orders.
async fn commit_large(master: Arc<Master>, run: RunId, mut batch: Vec<Submission>) {
    let failures = master.store.commit_failures();
    let mut writer = master.writer();
    let what = format!("apply the events of run {run}");
    while !batch.is_empty() {
        match apply(&master, &mut writer, &what, &mut batch, Lane::Large(run), None).await {
            Ok(committed) => {
                if committed.versions.contains_key(&run) {
                    master.try_or_log("count a failure", failures.clear(run)).await;
                }
                _ = master.journal.send(committed).await;
            }
            // The try was counted in advance, and the database's fault is not the run's.
            Err(failure) if !failure.is_caused_by_batch() => {
                master.try_or_log("count a failure", failures.clear(run)).await;
            }
            Err(Failure { is_transient, reason, .. }) => {
                master.try_or_log("count a failure", failures.explain(run, &reason)).await;
                if !is_transient {
                    break;
                }
            }
        }
        if !batch.is_empty() {
            sleep(LONGEST_LOCK_PAUSE).await;
            master.drop_unwanted(&mut batch);
        }
    }
}

/// Commits, then acts. Leaves in `batch` what was not committed.
pub async fn apply(
    master: &Arc<Master>,
    writer: &mut Writer,
    what: &str,
    batch: &mut Vec<Submission>,
    lane: Lane<'_>,
    dispatch: Option<&mut Dispatch>,
) -> Result<Committed, Failure> {
    let began = Instant::now();
    let transaction = master.try_database(what, transact(master, writer, batch, lane, dispatch));
    let (is_transient, reason) = match AssertUnwindSafe(transaction).catch_unwind().await {
        Ok(Ok(committed)) => {
            after_commit(master, batch, &committed);
            return Ok(committed);
        }
        Ok(Err(error @ Error::Withdrawn(command))) => {
            batch.retain(|it| it.request() != Some(command));
            (true, error.to_string())
        }
        Ok(Err(error)) => {
            // The commit may have happened all the same, and its orders have not been sent.
            master.links.mark_stale();
            (error.is_transient(), error.to_string())
        }
        Err(panic) => (false, format!("a bug in Remora: {}", message_of(&*panic))),
    };
    Err(Failure { is_transient, reason, after: began.elapsed() })
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("see the master's log")
}

fn after_commit(master: &Arc<Master>, batch: &mut Vec<Submission>, committed: &Committed) {
    let mut is_applied = committed.is_applied.iter();
    for submission in batch.extract_if(.., |_| is_applied.next() == Some(&true)) {
        let changes = committed.changes.iter().filter(|(run, _)| *run == submission.run);
        let mut answers = changes.flat_map(|(_, it)| &it.answers);
        let answer = answers.find(|(id, _)| Some(*id) == submission.request());
        _ = submission.committed.send(answer.map(|(_, answer)| answer.clone()));
    }
    for (run, changes) in &committed.changes {
        if needs_patrol(changes, committed.limited.contains(run), committed.now) {
            master.wake.patrol.notify_one();
        }
        if concerns_waits(changes) {
            master.wake.upstream.notify_one();
            master.wake.staleness.notify_one();
        }
        if !changes.alerts.is_empty() {
            master.wake.alerts.notify_one();
        }
        for &(key, visit) in &changes.visits {
            let attempt = changes.attempts.iter().find(|attempt| attempt.key == key);
            master.visit(*run, attempt.expect("a visit moves its attempt's due time"), visit);
        }
    }
}

/// Whether these changes give the patrol something to do before its next round.
fn needs_patrol(changes: &Changes, is_limited: bool, now: Timestamp) -> bool {
    let is_awaited_end =
        |head: &RunHead| head.state.has_ended() && (is_limited || head.parent.is_some());
    // Its sub-workflows follow.
    let is_pause = |kind| matches!(kind, Kind::Paused | Kind::Resumed | Kind::SavepointRequested);
    let of_tasks = changes.tasks.iter().filter_map(|task| task.wake_at);
    let of_attempts = changes.attempts.iter().filter_map(|attempt| attempt.wake_at());
    let of_run = changes.head.iter().flat_map(|head| [head.late_at, head.timeout_at]).flatten();
    of_tasks.chain(of_attempts).chain(of_run).any(|deadline| deadline <= now + patrol::INTERVAL)
        || changes.head.iter().any(|it| is_awaited_end(it) || it.tally.yields_to.is_some())
        || changes.head.iter().any(RunHead::has_steps_left)
        || changes.history.iter().any(|entry| is_pause(entry.kind))
        || changes.tasks.iter().any(|task| task.is_postponed)
        || changes.tasks.iter().any(|task| task.state == TaskState::Waiting && task.child.is_some())
}

/// Whether a wait for another workflow has begun, or may be over.
fn concerns_waits(changes: &Changes) -> bool {
    changes.head.as_ref().is_some_and(|head| head.state == RunState::Succeeded)
        || changes.tasks.iter().any(|task| {
            task.state == TaskState::Waiting && matches!(task.awaits, Some(Awaited::Upstream(_)))
        })
}
