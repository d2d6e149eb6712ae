//! `$REMORA_CACHE_DIR`: a folder that outlives attempts, where `python` keeps its environments.
//!
//! It is in the data directory because a task's `HOME` may be missing, shared between hosts, or
//! closed to it by the sandbox. Each user has a private one, so none runs what another has written.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use remora_supervisor::User;

pub const VARIABLE: &str = "REMORA_CACHE_DIR";

pub fn path(data_dir: &Path, user: Option<&User>) -> PathBuf {
    data_dir.join(user.map_or("cache".to_owned(), |user| format!("cache-{}", user.id())))
}

/// Called for each attempt, so that an operator may delete the folder.
pub fn create(path: &Path, user: Option<&User>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    user.map_or(Ok(()), |user| std::os::unix::fs::lchown(path, Some(user.id()), None))
}
