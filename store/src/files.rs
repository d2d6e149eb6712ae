//! The files that are stored with workflows. They move in chunks, so memory stays flat.

use remora_core::access::{Caller, Permission};
use remora_core::id::AttemptId;

use crate::objects::Contents;
use crate::subjects::FileStore;
use crate::{Result, Sender, tokens};

/// Who owns the files that a confined caller uploads: their only namespace. An upload names none, so
/// with several it is the caller, under a name that no namespace can have, until an apply uses it.
fn owner(caller: &Caller) -> Option<String> {
    Some(match (&caller.reach(Permission::Operate)?[..], &caller.person) {
        ([only], _) => only.clone(),
        (_, Some(person)) => format!("person {}", person.id),
        (_, None) => format!("token {}", caller.name),
    })
}

impl FileStore<'_> {
    /// Which of these digests `caller` has yet to upload for `namespace`. The others now belong to
    /// that namespace too, and retention keeps away from them for a while.
    ///
    /// A caller that reaches every namespace can read any stored file anyway. For a confined one,
    /// a file of another namespace is as good as absent.
    pub async fn missing(
        self,
        digests: &[&str],
        namespace: &str,
        caller: &Caller,
    ) -> Result<Vec<String>> {
        let missing = scalar!(
            "with kept as (
                update files set stored_at = now()
                where digest = any($digests)
                    and ($reaches_all_namespaces or exists (
                        select from file_owners o where o.digest = files.digest and namespace in ($namespace, $uploader)
                    ))
                returning digest
             ), owned as (insert into file_owners (digest, namespace) select digest, $namespace from kept on conflict do nothing)
             select unnest($digests::text[]) except select digest from kept",
            reaches_all_namespaces = caller.reach(Permission::Operate).is_none(),
            uploader = owner(caller)
        );
        missing.all(&self.pool()).await
    }

    /// Stores part of a file whose contents have been checked against `digest`.
    pub async fn store_chunk(self, digest: &str, start: u64, data: Vec<u8>) -> Result<()> {
        // From here on, retention keeps away from the chunks that are there, and knows of the new ones.
        let touch = sql!(
            "with upload as (insert into uploads (digest) values ($digest) on conflict (digest) do update set touched_at = now() returning digest)
             update files set stored_at = now() where digest = (table upload)"
        );
        touch.execute(&self.pool()).await?;
        let stem = format!("files/{digest}/{start}");
        let (data, object) = self.store.put_contents(&stem, data).await?;
        let insert = sql!(
            "insert into file_chunks (digest, start, data, object) values ($digest, $start, $data, $object) on conflict do nothing"
        );
        insert.execute(&self.pool()).await
    }

    /// `uploader` has sent all of it, and so may use it.
    pub async fn complete(self, digest: &str, size: u64, uploader: &Caller) -> Result<()> {
        let statement = sql!(
            "with file as (
                insert into files (digest, size) values ($digest, $size)
                on conflict (digest) do update set stored_at = now() returning digest
             )
             insert into file_owners (digest, namespace) select digest, $owner from file where $owner::text is not null
             on conflict do nothing",
            owner = owner(uploader)
        );
        statement.execute(&self.pool()).await
    }

    /// Whether the file belongs to the workflow of an attempt that is open on this worker.
    pub async fn may_fetch(
        self,
        sender: Sender<'_>,
        attempt: AttemptId,
        digest: &str,
    ) -> Result<bool> {
        let check = scalar!(
            "{senders_attempt.sql} select exists (
                select from senders_attempt join runs on runs.id = $attempt.run join versions v using (workflow_id)
                where is_host and open and v.files @> jsonb_build_array(jsonb_build_object('digest', $digest::text))
             )",
            token_hash = tokens::hash(sender.token)
        );
        check.one(&self.pool()).await
    }

    /// The chunk that begins at `start`, or `None` at the end of the file.
    pub async fn chunk(self, digest: &str, start: u64) -> Result<Option<Vec<u8>>> {
        let select =
            sql!("select data, object from file_chunks where digest = $digest and start = $start");
        let row: Option<Contents> =
            self.store.in_turn(async { select.first(&self.pool()).await }).await?;
        let Some(contents) = row else { return Ok(None) };
        self.store.read_contents(contents).await.map(Some)
    }
}
