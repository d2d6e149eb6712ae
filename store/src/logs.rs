//! Attempts' logs.

use std::collections::BTreeMap;

use remora_core::id::AttemptId;
use remora_core::log::{Chunk, HEAD_BYTES, TAIL_BYTES};

use crate::pipeline::Step;
use crate::subjects::LogStore;
use crate::{Batch, Result, Sender, texts, tokens};

/// A log is read a page at a time, and chunks are split where a page ends.
pub(crate) const PAGE_BYTES: u64 = 1 << 20;
const _: () = assert!(HEAD_BYTES.is_multiple_of(PAGE_BYTES), "the head ends with a page");

fn appends(attempt: AttemptId, chunk: &Chunk) -> Vec<Step> {
    let (mut offset, mut rest, mut steps) = (chunk.offset, &chunk.data[..], Vec::new());
    while !rest.is_empty() {
        let room = (PAGE_BYTES - offset % PAGE_BYTES) as usize;
        let (piece, later) = rest.split_at(room.min(rest.len()));
        steps.push(step!("{append_log.sql}"));
        (offset, rest) = (offset.saturating_add(piece.len() as u64), later);
    }
    steps
}

impl Batch<'_> {
    /// Most chunks are a quick task's whole log, so all first chunks share one statement.
    pub fn append_logs(&mut self, chunks: &[&(AttemptId, Chunk)]) {
        let mut firsts = BTreeMap::new();
        for (attempt, chunk) in chunks {
            let is_first =
                chunk.offset == 0 && (1..=PAGE_BYTES).contains(&(chunk.data.len() as u64));
            if is_first && !firsts.contains_key(attempt) {
                firsts.insert(attempt, &chunk.data[..]);
            } else {
                appends(*attempt, chunk).into_iter().for_each(|step| _ = self.pipeline.push(step));
            }
        }
        if !firsts.is_empty() {
            self.pipeline.push(step!(
                "{insert_first_log_chunks.sql}",
                runs = Vec::from_iter(firsts.keys().map(|attempt| attempt.run)),
                keys = texts(firsts.keys().map(|attempt| attempt.key)),
                data = Vec::from_iter(firsts.into_values())
            ));
        }
    }
}

impl LogStore<'_> {
    /// Whether this worker is the attempt's host or its watcher.
    pub async fn may_append(self, sender: Sender<'_>, attempt: AttemptId) -> Result<bool> {
        let check = scalar!(
            "{senders_attempt.sql} select exists (table senders_attempt)",
            token_hash = tokens::hash(sender.token)
        );
        check.one(&self.pool()).await
    }

    pub async fn append(self, attempt: AttemptId, chunk: &Chunk) -> Result<()> {
        let mut db = self.pool().acquire().await?;
        for step in appends(attempt, chunk) {
            step.execute(&mut db).await?;
        }
        Ok(())
    }

    /// The offset up to which an attempt's log has been stored.
    pub async fn stored_until(self, attempt: AttemptId) -> Result<u64> {
        let finish = scalar!(
            "select coalesce(max(finish), 0) from log_chunks where run_id = $attempt.run and key = $attempt.key"
        );
        finish.one(&self.pool()).await.map(i64::cast_unsigned)
    }

    /// A page of the chunks that reach past `from`, in order of offset.
    pub async fn chunks(self, attempt: AttemptId, from: u64) -> Result<Vec<Chunk>> {
        let statement = sql!("{log_page.sql}", from = i64::try_from(from).unwrap_or(i64::MAX));
        let mut chunks = Vec::new();
        for (offset, data, object) in statement.all::<(i64, _, _)>(&self.pool()).await? {
            let data = self.store.read_contents((data, object)).await?;
            chunks.push(Chunk { offset: offset.cast_unsigned(), data });
        }
        Ok(chunks)
    }
}
