//! Retrying or cancelling all the runs that match a filter.
//!
//! Each run gets a command of its own, which is decided, committed and audited like any other. Its
//! request ID follows from the request's and the run's, so a repeat after a crash gives no run the
//! command twice.

use remora_core::id::RequestId;
use remora_core::run::{RunState, Seen, Verb, superseded_by};
use remora_core::text;
use remora_core::text::Text;
use remora_store::{MatchingRun, Purpose};
use sha2::{Digest, Sha256};

use super::commands::{self, Sender, UnlockedRun};
use super::idempotency::IdempotentId;
use super::{amendments, runs};
use crate::prelude::*;

pub async fn retry_all(
    api: Runner,
    id: IdempotentId,
    Body(body): Body<RetryAll>,
) -> Listing<RunOutcome> {
    let (mut filter, cursor) = (body.filter.clone(), body.cursor.clone());
    check_is_narrowed(&filter)?;
    commands::retry_scope(body.only.clone(), body.from.clone())?;
    let is_of_one_workflow = filter.workflow.is_some() || filter.backfill.is_some();
    if matches!(body.version, Some(VersionChoice::Number(_))) && !is_of_one_workflow {
        return Err(Error::invalid(
            "a version's number needs one workflow: name it, or use `latest`",
        ));
    }
    filter.state.get_or_insert(RunState::Failed);
    let Page { items: matches, next_cursor } = find(&api, filter, Purpose::Retry, cursor).await?;
    let mut items = Vec::new();
    for matched in matches {
        let Some(mut outcome) = outcome_of(&api, &matched).await? else { continue };
        let sender = sender(&api, id, matched.id);
        if let Some(newer) = matched.replacement() {
            outcome.leave_out(text!(text::run(newer), " is newer, and for the same tick"));
        } else if let Err(error) = retry_as_listed(sender, &matched, &body, &mut outcome).await {
            outcome.record(Err(error))?;
        }
        items.push(RunOutcome { state: matched.state, ..outcome.0 });
    }
    Ok(Json(Page { items, next_cursor }))
}

/// A run may be retried by somebody else, and even fail again, before its turn comes. So it is read
/// and compared with the list, and its command holds only for what was read.
async fn retry_as_listed(
    mut sender: Sender,
    listed: &MatchingRun,
    body: &RetryAll,
    outcome: &mut Draft,
) -> Result<()> {
    let run = UnlockedRun::read(&sender.api, listed.id).await?;
    if let Some(change) = change_since(listed, &run) {
        outcome.leave_out(change.into());
        return Ok(());
    }
    let scope = commands::retry_scope(body.only.clone(), body.from.clone())?;
    let mut amendment =
        amendments::read(&sender.api, &run.detail.summary, body.version, body.params.clone())
            .await?;
    amendment.takes_current_vars = body.current_vars;
    let verb = Verb::Retry { scope, amendment };
    let plan = run.dry_run(&sender.api, verb.clone())?;
    if let Some(newer) = plan.newer_run {
        outcome.leave_out(superseded_by(newer));
        return Ok(());
    }
    outcome.0.in_doubt = run.in_doubt(&plan.reset);
    if body.dry_run {
        return outcome.record(commands::repaired(&sender.api, run.detail.summary, plan).await);
    }
    sender.seen = Some(run.snapshot().seen(&verb));
    let answer = sender.send(listed.id, verb).await;
    if answer.as_ref().is_err_and(|error| error.status.is_client_error()) {
        let run = UnlockedRun::read(&sender.api, listed.id).await?;
        if let Some(change) = change_since(listed, &run) {
            outcome.leave_out(change.into());
            return Ok(());
        }
    }
    outcome.record(answer)
}

fn change_since(listed: &MatchingRun, run: &UnlockedRun) -> Option<&'static str> {
    let head = &run.detail.head;
    let latest_command = head.tally.requests.first().copied();
    if latest_command != listed.latest_command || head.queued_at != listed.queued_at {
        return Some("somebody else has retried or changed it meanwhile");
    }
    (head.state != listed.state).then_some("its state has just changed")
}

pub async fn cancel_all(
    api: Runner,
    id: IdempotentId,
    Body(CancelAll { filter, dry_run, cursor }): Body<CancelAll>,
) -> Listing<RunOutcome> {
    check_is_narrowed(&filter)?;
    let Page { items: matches, next_cursor } = find(&api, filter, Purpose::Cancel, cursor).await?;
    let mut items = Vec::new();
    for matched in matches {
        let Some(mut outcome) = outcome_of(&api, &matched).await? else { continue };
        if outcome.0.state.has_ended() {
            outcome.leave_out("it has just ended".into());
        } else if !dry_run {
            let seen = Some(Seen::for_stopping(matched.queued_at));
            let sender = Sender { seen, ..sender(&api, id, matched.id) };
            outcome.record(sender.send(matched.id, Verb::Cancel).await)?;
        }
        items.push(RunOutcome { newer_version: None, ..outcome.0 });
    }
    Ok(Json(Page { items, next_cursor }))
}

/// A script whose variable is empty must not reach every run of the cluster.
fn check_is_narrowed(filter: &RunFilter) -> Result<()> {
    let is_empty = *filter == RunFilter::default();
    if is_empty { Err(Error::invalid("give at least one filter")) } else { Ok(()) }
}

/// The cursor is the range of IDs that is left, so runs that are made meanwhile are not reached.
async fn find(
    api: &Authorized,
    filter: RunFilter,
    purpose: Purpose,
    cursor: Option<String>,
) -> Result<Page<MatchingRun>> {
    let filter = runs::checked_filter(api, filter).await?;
    let paging = Paging::<(RunId, RunId)>::new(cursor, Some(RUNS_PER_REQUEST))?;
    let (low, high) = paging.key.unwrap_or((0, RunId::MAX));
    let matches = api.store.runs().matching(&filter, purpose, low..=high, paging.wanted()).await?;
    let rest = |last: &MatchingRun| match purpose {
        Purpose::Retry => (last.id + 1, last.highest),
        Purpose::Cancel => (low, last.id - 1),
    };
    Ok(paging.page(matches, rest).0)
}

/// For one run's part in a request to many.
pub fn sender(api: &Runner, IdempotentId(request): IdempotentId, run: RunId) -> Sender {
    let digest = Sha256::new_with_prefix(request.0).chain_update(run.to_be_bytes()).finalize();
    let request = RequestId(*digest.first_chunk().expect("it has 32 bytes"));
    Sender { api: api.0.clone(), request, generation: None, seen: None }
}

/// A run's outcome, which is `done` until something else is known.
struct Draft(RunOutcome);

/// `None` if retention has just deleted the run.
async fn outcome_of(api: &Authorized, matched: &MatchingRun) -> Result<Option<Draft>> {
    let run = api.store.runs().summary(matched.id).await?;
    Ok(run.map(|RunSummary { id, workflow, date, state, .. }| {
        let (outcome, (reason, reset_tasks, in_doubt, amended, newer_version)) =
            (Outcome::Done, Default::default());
        Draft(RunOutcome {
            id,
            workflow,
            date,
            state,
            outcome,
            reason,
            reset_tasks,
            in_doubt,
            amended,
            newer_version,
        })
    }))
}

impl Draft {
    fn leave_out(&mut self, reason: Text) {
        (self.0.outcome, self.0.reason) = (Outcome::LeftOut, Some(reason));
        self.0.in_doubt.clear();
    }

    /// A refusal concerns this run alone. Any other failure ends the request, which can be repeated.
    fn record(&mut self, answer: Result<Repaired>) -> Result<()> {
        let outcome = &mut self.0;
        match answer {
            Ok(repaired) => {
                outcome.newer_version = repaired.stays_behind();
                (outcome.reset_tasks, outcome.amended) = (repaired.reset_tasks, repaired.amended);
            }
            Err(Error { status, failure }) if status.is_client_error() => {
                (outcome.outcome, outcome.reason) = (Outcome::Refused, Some(failure.message));
                outcome.in_doubt.clear();
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
