//! Requests that may be repeated: who is working on each, and what came of it.

use std::collections::BTreeSet;
use std::time::Duration;

use remora_core::access::Rights;
use remora_core::id::{RequestId, RunId};
use remora_core::run::{Accepted, Amended, Answer, Plan};
use serde::Deserialize;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::subjects::RequestStore;
use crate::{Error, Result, random};

pub enum Claim {
    /// The request is new, or an earlier try has left no reply.
    Granted,
    /// Another try of the same request is under way.
    Busy,
    /// With the rights of the caller whom the reply was for.
    Answered {
        reply: Vec<u8>,
        rights: Rights,
    },
    UsedByOtherRequest,
}

/// What is on record from the earlier tries of a command.
#[derive(Deserialize)]
pub struct CommandRecord {
    /// The ID that the tries share. It is not the request's own, because an idempotency key can be
    /// used again after a refusal or after its expiry, and then stands for a new command.
    pub command_id: RequestId,
    /// The run's generation at the first try.
    pub generation: u32,
    /// Set once a try has been accepted.
    reset_tasks: Option<BTreeSet<String>>,
    newer_run: Option<RunId>,
    amended: Option<Box<Amended>>,
}

impl CommandRecord {
    /// What the command did, if a try has been accepted.
    pub fn plan(&self) -> Option<Plan> {
        let reset = self.reset_tasks.clone()?;
        Some(Plan {
            reset,
            newer_run: self.newer_run,
            amended: self.amended.clone(),
            ..Plan::default()
        })
    }
}

impl RequestStore<'_> {
    pub async fn claim(self, id: RequestId, fingerprint: &[u8], lease: Duration) -> Result<Claim> {
        let claim = sql!(
            "with granted as (
                insert into requests as old (id, fingerprint, claimed_until) values ($id, $fingerprint, now() + $lease)
                on conflict (id) do update set claimed_until = excluded.claimed_until
                where old.fingerprint = $fingerprint and old.reply is null and (old.claimed_until > now()) is not true
                returning id
             )
             select exists (table granted), (select fingerprint = $fingerprint from requests where id = $id),
                (select reply from requests where id = $id), (select rights from requests where id = $id)"
        );
        let (is_granted, is_same, reply, rights): (_, _, _, Option<Json<Rights>>) =
            claim.one(&self.pool()).await?;
        let rights = rights.unwrap_or_default().0;
        Ok(match (is_granted, is_same, reply) {
            (true, _, _) => Claim::Granted,
            (false, Some(false), _) => Claim::UsedByOtherRequest,
            (false, _, Some(reply)) => Claim::Answered { reply, rights },
            (false, _, None) => Claim::Busy,
        })
    }

    pub async fn renew(self, id: RequestId, lease: Duration) -> Result<()> {
        let update = sql!(
            "update requests set claimed_until = now() + $lease where id = $id and claimed_until is not null"
        );
        update.execute(&self.pool()).await
    }

    /// Stores the reply, unless another try has stored one. Returns the reply to give: the stored
    /// one, if that was for a caller with the same rights.
    pub async fn answer(
        self,
        id: RequestId,
        reply: &[u8],
        rights: &Rights,
    ) -> Result<Option<Vec<u8>>> {
        let update = scalar!(
            "update requests set reply = coalesce(reply, $reply), rights = coalesce(rights, $rights), claimed_until = null
             where id = $id returning case when rights = $rights then reply else $reply end",
            rights = Json(rights)
        );
        update.first(&self.pool()).await
    }

    /// Frees the key of a request that was refused, unless its generation must stay on record.
    pub async fn release(self, id: RequestId) -> Result<()> {
        let release = sql!(
            "with kept as (update requests set claimed_until = null where id = $id and generation is not null)
             delete from requests where id = $id and reply is null and generation is null"
        );
        release.execute(&self.pool()).await
    }

    /// Records a command and the generation that it is for, unless an earlier try has.
    pub async fn begin_command(self, id: RequestId, generation: u32) -> Result<CommandRecord> {
        let upsert = rows!(
            "insert into requests as old (id, fingerprint, command_id, generation) values ($id, '', $command, $generation)
             on conflict (id) do update
             set command_id = coalesce(old.command_id, $command), generation = coalesce(old.generation, $generation)
             returning command_id, generation, reset_tasks, newer_run, amended",
            command = RequestId(random()),
            generation = generation.cast_signed()
        );
        upsert.one(&self.pool()).await
    }

    /// Takes a refused command off the record, so that no try that is still on its way can be
    /// executed. Returns `false` if one has been executed already.
    pub async fn withdraw_command(self, command: RequestId) -> Result<bool> {
        let update = scalar!(
            "update requests set generation = case when reset_tasks is not null then generation end,
                command_id = case when reset_tasks is not null then command_id end
             where command_id = $command returning reset_tasks is null"
        );
        Ok(update.first(&self.pool()).await?.unwrap_or(true))
    }
}

/// Records an accepted command in the transaction that executes it, so that no repeat is executed.
pub(crate) async fn record_answer(
    tx: &mut PgConnection,
    command: RequestId,
    answer: &Answer,
) -> Result<()> {
    let plan = match answer {
        Ok(Accepted::Change(plan)) => plan,
        Ok(Accepted::NoChange) => &Plan::default(),
        Ok(Accepted::Repeat) | Err(_) => return Ok(()),
    };
    let update = scalar!(
        "update requests set reset_tasks = $tasks, newer_run = $newer_run, amended = $amended
         where command_id = $command returning true",
        tasks = Vec::from_iter(plan.reset.iter().map(String::as_str)),
        newer_run = plan.newer_run,
        amended = plan.amended.as_ref().map(Json)
    );
    let is_on_record: Option<bool> = update.first(tx).await?;
    is_on_record.map(drop).ok_or(Error::Withdrawn(command))
}
