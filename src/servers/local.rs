//! Where Remora keeps things for the current user, and how clients find a local standalone.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::failure::{Failure, Result, cannot_at};

pub fn data_home() -> Result<PathBuf> {
    home("XDG_DATA_HOME", ".local/share")
}

pub fn config_home() -> Result<PathBuf> {
    home("XDG_CONFIG_HOME", ".config")
}

pub fn cache_home() -> Result<PathBuf> {
    home("XDG_CACHE_HOME", ".cache")
}

fn home(variable: &str, default: &str) -> Result<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = set.or_else(|| Some(std::env::home_dir()?.join(default)));
    base.map(|base| base.join("remora"))
        .ok_or_else(|| Failure::refused(format!("set HOME or {variable}")))
}

pub fn make_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Locks a directory for as long as the file is open. `None` if another process has.
pub fn try_lock(dir: &Path) -> Result<Option<File>> {
    let lock = || {
        make_private_dir(dir)?;
        let file = File::open(dir)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    };
    lock().map_err(cannot_at("use", dir))
}

/// Writes a file that only its owner can read, whole or not at all. The returned file is locked.
pub fn write_private(path: &Path, contents: &str) -> Result<File> {
    let write = || {
        let dir = path.parent().unwrap_or(path);
        make_private_dir(dir)?;
        let file = NamedTempFile::new_in(dir)?;
        std::fs::write(&file, contents)?;
        file.as_file().lock()?;
        io::Result::Ok(file.persist(path)?)
    };
    write().map_err(cannot_at("write", path))
}

#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub url: String,
    /// The token itself stays where tasks cannot reach it.
    pub token_file: PathBuf,
}

impl Announcement {
    fn path() -> Result<PathBuf> {
        Ok(data_home()?.join("standalone.json"))
    }

    /// Holds while the file is open. So after a crash, no client sends the token to whoever has
    /// the port next.
    pub fn make(&self) -> Result<File> {
        write_private(&Self::path()?, &serde_json::to_string(self)?)
    }

    pub fn token(&self) -> Result<String> {
        let token = std::fs::read_to_string(&self.token_file).unwrap_or_default();
        if token.is_empty() {
            refuse!(
                "cannot read the standalone's token in {}. It is hidden from tasks: give a task a \
                 token of its own, in REMORA_TOKEN",
                self.token_file.display()
            );
        }
        Ok(token)
    }

    pub fn find() -> Option<Self> {
        let file = File::open(Self::path().ok()?).ok()?;
        let is_live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        serde_json::from_reader(io::BufReader::new(file)).ok().filter(|_| is_live)
    }
}
