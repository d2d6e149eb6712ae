//! The routes that change a run. Each turns its request into a [`Verb`], and passes on `core`'s answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::extract::FromRequestParts;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use remora_core::attempt::{self, Attempt};
use remora_core::id::RequestId;
use remora_core::run::{
    self, Accepted, Actor, Amendment, Command, Plan, Refusal, Relatives, RetryScope, Seen,
    Snapshot, TaskRun, Verb,
};
use remora_core::workflow::{Params, check_outputs};
use remora_store::{RunDetail, Version};

use super::idempotency::IdempotentId;
use super::{amendments, runs};
use crate::prelude::*;

const REASON_LIMIT_BYTES: usize = 2000;
const LOCATION_LIMIT_BYTES: usize = 2000;

type RunReply = Reply<RunSummary>;

pub async fn cancel(sender: Sender, Path(run): Path<RunId>) -> RunReply {
    sender.reply(run, Verb::Cancel).await
}

pub async fn pause(sender: Sender, Path(run): Path<RunId>) -> RunReply {
    sender.reply(run, Verb::Pause).await
}

pub async fn suspend(sender: Sender, Path(run): Path<RunId>) -> RunReply {
    sender.reply(run, Verb::Suspend).await
}

pub async fn savepoint(sender: Sender, Path(run): Path<RunId>, body: Body<Savepoint>) -> RunReply {
    sender.reply(run, Verb::Savepoint { task: body.0.task }).await
}

pub async fn restart(
    sender: Sender,
    Path(run): Path<RunId>,
    Body(Restart { generation, version, params, dry_run }): Body<Restart>,
) -> Reply<Restarted> {
    let sender = Sender { generation: generation.or(sender.generation), ..sender };
    let before = sender.summary(run).await?;
    if let Some(generation) = sender.generation.filter(|it| *it > before.coming_generation()) {
        return Err(Error::conflict(format!("run {run} has no generation {generation}")));
    }
    let amendment = amendments::read(&sender.api, &before, version, params).await?;
    let (is_plain, mut reset_tasks) = (amendment == Amendment::default(), Vec::new());
    let plan = if dry_run {
        let read = UnlockedRun::read(&sender.api, run).await?;
        let workflow = amendment.version.as_ref().map_or(&read.version.workflow, |it| &it.workflow);
        reset_tasks.extend(workflow.tasks().map(|(name, _)| name.to_owned()));
        read.dry_run(&sender.api, Verb::Restart(amendment))?
    } else {
        match sender.submit(run, Verb::Restart(amendment)).await? {
            Ok(plan) => plan,
            // The caller wants this generation restarted, and somebody has done so. That restart would
            // not have this one's version or parameters.
            Err(Refusal::Restarted) if is_plain => Plan::default(),
            Err(refusal) => return Err(Error::conflict(refusal.explain(run))),
        }
    };
    let run = sender.summary(run).await?;
    let amended = amendments::describe(&sender.api, &run, plan.amended).await?;
    Ok(Json(Restarted { run, reset_tasks, newer_run: plan.newer_run, amended }))
}

pub async fn resume(sender: Sender, Path(id): Path<RunId>, Body(body): Body<Resume>) -> RunReply {
    sender.reply(id, sender.resume(id, body).await?).await
}

pub async fn retry(
    sender: Sender,
    Path(id): Path<RunId>,
    Body(body): Body<Retry>,
) -> Reply<Repaired> {
    let (scope, run) = (retry_scope(body.only, body.from)?, sender.summary(id).await?);
    let mut amendment = amendments::read(&sender.api, &run, body.version, body.params).await?;
    amendment.takes_current_vars = body.current_vars;
    let verb = Verb::Retry { scope, amendment };
    if body.cascade {
        return super::cascades::retry_and_cascade(&sender, id, verb, body.dry_run).await.map(Json);
    }
    if !body.dry_run {
        return sender.send(id, verb).await.map(Json);
    }
    let run = UnlockedRun::read(&sender.api, id).await?;
    let plan = run.dry_run(&sender.api, verb)?;
    repaired(&sender.api, run.detail.summary, plan).await.map(Json)
}

pub(super) fn retry_scope(only: Option<String>, from: Option<String>) -> Result<RetryScope> {
    match (only, from) {
        (None, None) => Ok(RetryScope::Failed),
        (Some(task), None) => Ok(RetryScope::Only(task)),
        (None, Some(task)) => Ok(RetryScope::From(task)),
        (Some(_), Some(_)) => Err(Error::invalid("give `only` or `from`, not both")),
    }
}

pub async fn mark(
    sender: Sender,
    Path((run, task)): Path<(RunId, String)>,
    Body(Mark { state, reason, outputs, force }): Body<Mark>,
) -> Reply<Repaired> {
    let verb = Verb::Mark { task, state, reason, outputs, is_forced: force };
    sender.send(run, verb).await.map(Json)
}

pub async fn approve(
    sender: Sender,
    Path((run, task)): Path<(RunId, String)>,
    Body(Decision { reason }): Body<Decision>,
) -> RunReply {
    sender.reply(run, Verb::Review { task, is_approved: true, reason }).await
}

pub async fn reject(
    sender: Sender,
    Path((run, task)): Path<(RunId, String)>,
    Body(Decision { reason }): Body<Decision>,
) -> RunReply {
    sender.reply(run, Verb::Review { task, is_approved: false, reason }).await
}

/// All of a [`Command`] but its verb. As a handler's argument, it requires a runner.
pub struct Sender {
    pub api: Authorized,
    pub request: RequestId,
    /// With none, the run's generation when the request first came.
    pub generation: Option<u32>,
    pub seen: Option<Seen>,
}

impl Sender {
    /// Returns the run as it is after the command. A refusal is a conflict.
    pub async fn send(&self, run: RunId, verb: Verb) -> Result<Repaired> {
        let answer = self.submit(run, verb).await?;
        let plan = answer.map_err(|refusal| Error::conflict(refusal.explain(run)))?;
        repaired(&self.api, self.summary(run).await?, plan).await
    }

    /// Looks up the version that a resume names.
    pub async fn resume(&self, id: RunId, body: Resume) -> Result<Verb> {
        let run = self.summary(id).await?;
        let amendment = amendments::read(&self.api, &run, body.version, Params::new()).await?;
        Ok(Verb::Resume(run::Resume { amendment, savepoint: body.savepoint }))
    }

    async fn reply(&self, run: RunId, verb: Verb) -> RunReply {
        Ok(Json(self.send(run, verb).await?.run))
    }

    /// Has a master decide the command. Returns its plan, or its refusal.
    async fn submit(&self, id: RunId, verb: Verb) -> Result<std::result::Result<Plan, Refusal>> {
        let (Self { api, request, seen, .. }, run) = (self, self.summary(id).await?);
        self.check_arguments(id, &verb).await?;
        super::gates::check_command(api, &run, &verb).await?;
        // A restart that meets another under way is the same restart, and not the next.
        let now =
            if matches!(verb, Verb::Restart(_)) { run.generation } else { run.coming_generation() };
        let current = self.generation.unwrap_or(now);
        let requests = api.store.requests();
        let record = requests.begin_command(*request, current).await?;
        if let Some(plan) = record.plan() {
            return Ok(Ok(plan));
        }
        let command = Command::new(Actor::token(&api.caller.name), record.generation, verb);
        let command = Command { request: Some(record.command_id), seen: *seen, ..command };
        Ok(match api.master.command(id, command).await? {
            Ok(Accepted::Change(plan)) => Ok(plan),
            Ok(Accepted::NoChange) => Ok(Plan::default()),
            // The generation stays on record, so that no further repeat reaches the new one.
            Err(Refusal::Restarted) => Err(Refusal::Restarted),
            Err(refusal) if requests.withdraw_command(record.command_id).await? => Err(refusal),
            // Another try has been executed.
            Ok(Accepted::Repeat) | Err(_) => {
                Ok(requests.begin_command(*request, current).await?.plan().unwrap_or_default())
            }
        })
    }

    /// Rejects what would be wrong in any state of the run.
    async fn check_arguments(&self, run: RunId, verb: &Verb) -> Result<()> {
        if let Verb::Savepoint { task: Some(task) } | Verb::Review { task, .. } = verb {
            runs::detail(&self.api, run, Some(task)).await?;
        }
        match verb {
            Verb::Mark { reason, outputs, .. } => {
                check_reason(reason).and(check_outputs(outputs).map_err(Error::invalid))
            }
            Verb::Review { reason: Some(reason), .. } => check_reason(reason),
            Verb::Resume(run::Resume { savepoint: Some(location), .. }) => check_location(location),
            _ => Ok(()),
        }
    }

    async fn summary(&self, run: RunId) -> Result<RunSummary> {
        runs::summary(&self.api, run).await
    }
}

impl FromRequestParts<Api> for Sender {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
        let Ok(IdempotentId(request)) = IdempotentId::from_request_parts(parts, api).await;
        let Runner(api) = Runner::from_request_parts(parts, api).await?;
        let invalid = || Error::invalid(format!("{GENERATION_HEADER} must be a whole number"));
        let number = |value: &HeaderValue| value.to_str().ok()?.parse().ok();
        let header = parts.headers.get(GENERATION_HEADER);
        let generation = header.map(|value| number(value).ok_or_else(invalid)).transpose()?;
        Ok(Self { api, request, generation, seen: None })
    }
}

impl OperationInput for Sender {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Runner::operation_input(context, operation);
    }
}

/// A run that is read without its lock, for dry runs and buttons. It may change at any moment.
pub struct UnlockedRun {
    pub detail: RunDetail,
    pub version: Arc<Version>,
    pub tasks: BTreeMap<String, TaskRun>,
    relatives: Relatives,
}

impl UnlockedRun {
    pub async fn read(api: &Authorized, id: RunId) -> Result<Self> {
        let (detail, version) = runs::detail(api, id, None).await?;
        let (tasks, relatives) =
            (detail.all_tasks(&version.workflow), api.store.runs().relatives(&detail.head).await?);
        Ok(Self { detail, version, tasks, relatives })
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        let Self { detail: RunDetail { head, attempts, .. }, version, tasks, relatives } = self;
        let attempts = attempts.iter().collect();
        Snapshot { head, workflow: &version.workflow, tasks, attempts, relatives }
    }

    /// Those of these tasks whose work a retry may do a second time.
    pub fn in_doubt(&self, tasks: &BTreeSet<String>) -> Vec<String> {
        let latest = BTreeMap::from_iter(self.detail.attempts.iter().map(|it| (&it.task, it)));
        let is_doubted = |name: &&String| latest.get(name).is_some_and(|it| is_in_doubt(it));
        tasks.iter().filter(is_doubted).cloned().collect()
    }

    pub fn dry_run(&self, api: &Authorized, verb: Verb) -> Result<Plan> {
        let (actor, head) = (Actor::token(&api.caller.name), &self.detail.head);
        match self.snapshot().decide(&Command::new(actor, head.generation, verb)) {
            Ok(Accepted::Change(plan)) => Ok(plan),
            Ok(Accepted::NoChange | Accepted::Repeat) => Ok(Plan::default()),
            Err(refusal) => Err(Error::conflict(refusal.explain(head.id))),
        }
    }
}

/// Whether a retry after this attempt may do its work a second time.
pub fn is_in_doubt(attempt: &Attempt) -> bool {
    matches!(attempt.outcome, Some(attempt::Outcome::Unknown(_))) || attempt.may_still_be_working()
}

pub(super) async fn repaired(api: &Authorized, run: RunSummary, plan: Plan) -> Result<Repaired> {
    let amended = amendments::describe(api, &run, plan.amended).await?;
    let reset_tasks = plan.reset.into_iter().collect();
    Ok(Repaired { cascade: None, run, reset_tasks, newer_run: plan.newer_run, amended })
}

fn check_reason(reason: &str) -> Result<()> {
    if reason.trim().is_empty() || reason.len() > REASON_LIMIT_BYTES || reason.contains('\0') {
        return Err(Error::invalid(format!("give a reason, of up to {REASON_LIMIT_BYTES} bytes")));
    }
    Ok(())
}

fn check_location(text: &str) -> Result<()> {
    let is_line = !text.trim().is_empty() && !text.contains(char::is_control);
    if !is_line || text.len() > LOCATION_LIMIT_BYTES {
        let limit = format!("one line of 1 to {LOCATION_LIMIT_BYTES} bytes");
        return Err(Error::invalid(format!("a savepoint's location is {limit}")));
    }
    Ok(())
}
