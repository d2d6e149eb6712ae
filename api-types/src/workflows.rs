//! Applying workflows, and their versions and ticks.

use std::collections::BTreeMap;

use remora_core::Timestamp;
use remora_core::id::WorkflowName;
use remora_core::run::RunState;
use remora_core::schedule::{Schedule, SkipReason};
use remora_core::workflow::OnlyTask;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    pub namespace: Option<String>,
    pub sources: Vec<SourceFile>,
    /// Archive the namespace's other workflows.
    #[serde(default)]
    pub prune: bool,
    #[serde(default)]
    pub dry_run: bool,
    /// For a dry run, the texts of the `changed_files` by their digests, so that it shows their lines.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, String>,
    /// Only the private master of `remora run` takes this, so it is no part of the API's document.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub only_task: Option<OnlyTask>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceFile {
    pub path: String,
    pub text: String,
    /// What each workflow's `files` came to, by the workflow's name.
    #[serde(default)]
    pub files: BTreeMap<String, Vec<File>>,
    /// The text of each iCalendar file that its calendars name, by the path as it is written there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub icalendars: BTreeMap<String, String>,
    /// The text of each file that it includes at any depth, by its path from this file's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub includes: BTreeMap<String, String>,
    /// Set if the file is kept in git. The editor then says so, and saves only when told to all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitOrigin>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitOrigin {
    /// The address of the remote `origin`, without credentials.
    pub repository: Option<String>,
    /// The file's path in the repository.
    pub path: String,
    /// The commit that was checked out.
    pub commit: Option<String>,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct File {
    /// Relative to a task's working directory.
    pub path: String,
    /// SHA-256, in hex. Empty for a folder or a link.
    pub digest: String,
    pub executable: bool,
    /// A folder is listed only if it is empty, or has a `mode`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folder: bool,
    /// Where it leads, if it is a symbolic link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// Its permissions, unless they are the usual 644 or 755.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u16>,
}

impl File {
    pub fn has_contents(&self) -> bool {
        !self.folder && self.link.is_none()
    }
}

/// A file's contents, if a dry run can show their lines.
pub fn diffable_text(bytes: Vec<u8>) -> Option<String> {
    let fits = bytes.len() <= crate::DIFFED_LIMIT_BYTES && !bytes.contains(&0);
    String::from_utf8(bytes).ok().filter(|_| fits)
}

/// One of a workflow's `files` that an update adds, changes or removes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    pub old: Option<File>,
    pub new: Option<File>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// Such as `workflow`, `connection`, `pool` or `variable`.
    pub kind: String,
    pub name: String,
    pub change: Change,
    pub version: Option<i32>,
    pub renamed_from: Option<String>,
    /// The `renamed_from` of a new workflow, if no workflow has that name.
    pub unknown_old_name: Option<String>,
    /// The first tick that will get a run.
    pub next_tick: Option<Timestamp>,
    /// Its `start` reaches back to ticks up to this one. Retention has deleted the record of which
    /// of them have run, so none does.
    pub forgotten_until: Option<Timestamp>,
    pub has_schedule: bool,
    pub is_disabled: bool,
    /// Due ticks of the old schedule that had no room to run, and now never will.
    pub dropped_ticks: u32,
    /// The secrets that it needs in order to run, and that are not set.
    pub missing_secrets: Vec<String>,
    /// The secret of its webhook, if that is not set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_webhook_secret: Option<String>,
    /// What a calendar covers, why a workflow that is not in the files has a new version, or whose edit
    /// a file replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The calendar, or the workflow's, ends soon or does not cover today.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The variables that it needs, and that are not set.
    #[serde(default)]
    pub missing_variables: Vec<String>,
    /// What an update changes, in a dry run.
    pub diff: Option<String>,
    /// In a dry run.
    #[serde(default)]
    pub changed_files: Vec<ChangedFile>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Created,
    Updated,
    #[default]
    Unchanged,
    Archived,
    /// It was archived.
    Restored,
    /// These variables are for another namespace.
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkflowState {
    Enabled,
    /// Neither its schedule nor its `after` starts it.
    Disabled,
    /// Nothing starts it. Its history stays, and an apply brings it back.
    Archived,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowSummary {
    pub namespace: String,
    pub name: String,
    pub version: i32,
    pub state: WorkflowState,
    pub description: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub owner: Option<String>,
    pub schedule: Option<Schedule>,
    /// The workflows whose success starts it, as its file names them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// The path of its webhook on any master, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
    /// Set if the file that was last applied is kept in git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitOrigin>,
    /// The name of its calendar.
    pub calendar: Option<String>,
    pub next_tick: Option<Timestamp>,
    /// While it is disabled, the first tick that it has not handled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_at_tick: Option<Timestamp>,
    pub last_run: Option<RunMark>,
    /// The latest ten, newest first.
    pub recent_runs: Vec<RunMark>,
}

impl WorkflowSummary {
    /// Judged by its recent runs.
    pub fn is_archived_with_live_runs(&self) -> bool {
        let is_live = |run: &RunMark| !run.state.has_ended() && run.state != RunState::Cancelling;
        self.state == WorkflowState::Archived && self.recent_runs.iter().any(is_live)
    }

    pub fn full_name(&self) -> WorkflowName {
        WorkflowName { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunMark {
    pub id: i64,
    pub state: RunState,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VersionSummary {
    pub version: i32,
    pub applied_by: String,
    pub applied_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VersionSource {
    #[serde(flatten)]
    pub summary: VersionSummary,
    /// The workflow's document, as it was written.
    pub source: String,
    pub files: Vec<File>,
}

/// A tick that made a run, or a range of ticks that made none.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ticks {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u32,
    pub run: Option<RunMark>,
    pub skipped: Option<SkipReason>,
}
