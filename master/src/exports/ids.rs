//! The IDs of traces, spans and lineage runs. They are digests of what a run has stored, so every
//! master gives the same, and an export that is sent twice can be told for a repeat.

use remora_core::Timestamp;
use remora_core::id::RunId;
use remora_core::run::Parent;
use remora_store::{AttemptSnapshot, Export};
use ring::digest::{SHA256, digest};

pub struct Ids {
    salt: String,
}

/// What a span, or a run in OpenLineage's sense, stands for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    run: RunId,
    /// The same for a run and its sub-workflows. It tells two runs apart that have had one ID, as
    /// after a restore.
    scheduled_at: Timestamp,
    /// `None` for the run itself.
    task: Option<&'a str>,
    /// Of the attempt, or of the rerun.
    number: u32,
}

impl<'a> Subject<'a> {
    pub fn of(export: &'a Export) -> Self {
        let run = Self::rerun(export, export.milestone.rerun);
        let attempt = export.milestone.attempt.as_ref();
        attempt.map_or(run, |it| Self { task: Some(&it.task), number: it.number, ..run })
    }

    pub fn rerun(export: &Export, number: u32) -> Self {
        Self { run: export.run, scheduled_at: export.scheduled_at, task: None, number }
    }

    /// The attempt that has called a sub-workflow.
    pub fn caller(export: &'a Export) -> Option<Self> {
        let &Parent { run, ref task, attempt: number, .. } = export.parent.as_ref()?;
        Some(Self { run, scheduled_at: export.scheduled_at, task: Some(task), number })
    }

    pub fn launched(AttemptSnapshot { run, attempt, .. }: &'a AttemptSnapshot) -> Self {
        let (task, number) = (Some(&*attempt.task), attempt.number);
        Self { run: run.id, scheduled_at: run.scheduled_at, task, number }
    }
}

impl Ids {
    pub fn new(salt: String) -> Self {
        Self { salt }
    }

    /// A run shares its trace with its reruns and its sub-workflows.
    pub fn trace(&self, subject: Subject, parent: Option<&Parent>) -> [u8; 16] {
        let run = parent.map_or(subject.run, Parent::root);
        self.bytes("trace", Subject { run, task: None, number: 0, ..subject })
    }

    pub fn span(&self, subject: Subject) -> [u8; 8] {
        self.bytes("span", subject)
    }

    /// A UUID of version 8, which is the one for a scheme of one's own.
    pub fn uuid(&self, subject: Subject) -> String {
        let mut bytes: [u8; 16] = self.bytes("lineage", subject);
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x80, bytes[8] & 0x3f | 0x80);
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
    }

    fn bytes<const N: usize>(&self, kind: &str, subject: Subject) -> [u8; N] {
        let Subject { run, scheduled_at, task, number } = subject;
        let (time, task) = (scheduled_at.timestamp(), task.unwrap_or_default());
        let text = format!("{} {kind} {run} {time} {number} {task}", self.salt);
        *digest(&SHA256, text.as_bytes()).as_ref().first_chunk().expect("a digest has 32 bytes")
    }
}
