//! A worker's data directory: its lock, its ID and its folders.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::files::{found, is_full, make_dir};
use crate::user::allow_traversal;
use crate::{Error, Folder, Trash};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const ATTEMPTS: &str = "attempts";
pub(crate) const TEARDOWNS: &str = "teardowns";
pub(crate) const WORKER_LOCK: &str = "worker.lock";
pub(crate) const RESERVE: &str = "reserve";
const IDENTITY: &str = "identity.json";

const RESERVE_BYTES: usize = 64 * 1024;
/// With less than this free, a disk has no room for another attempt.
const MIN_FREE_BYTES: u64 = 64 << 20;
const MIN_FREE_INODES: u64 = 64;
/// A probe holds the lock for an instant, and a worker that was just killed for a little longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// A data directory, locked for as long as this value lives.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    id: String,
    delegated: Option<Cgroup>,
    trash: Trash,
    _lock: File,
}

impl DataDir {
    /// Locks the directory, creating it first if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = create(path).map_err(Error::io("create the data directory", path))?;
        let lock = lock(&path)?;
        let id = match read_id(&path)? {
            Some(id) => id,
            None => write_id(&path).map_err(Error::io("write", &path.join(IDENTITY)))?,
        };
        // A worker must be able to come back to a full disk, if only to clear it.
        let _ = restore_reserve(&path);
        Ok(Self {
            trash: Trash::open(&path),
            path,
            id,
            delegated: Cgroup::delegated(),
            _lock: lock,
        })
    }

    /// Lets tasks of other users reach their own folders, and nothing else here.
    pub fn admit_other_users(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let private = entry.metadata()?.permissions().mode() & 0o700;
            if entry.file_name() != ATTEMPTS {
                fs::set_permissions(entry.path(), Permissions::from_mode(private))?;
            }
        }
        allow_traversal(&self.path.join(ATTEMPTS))?;
        allow_traversal(&self.path)?;
        let is_closed =
            |dir: &&Path| dir.metadata().is_ok_and(|it| it.permissions().mode() & 0o001 == 0);
        match self.path.ancestors().find(is_closed) {
            Some(dir) => Err(io::Error::other(format!(
                "other users cannot pass through {}: choose another --data-dir",
                dir.display()
            ))),
            None => Ok(()),
        }
    }

    /// 32 random hex digits, which change only when the directory is wiped.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails with [`Error::Wiped`] once the directory has been deleted or replaced. Its records are
    /// gone then, so its worker can no longer tell how an attempt ended, or fence it.
    pub fn check_intact(&self) -> Result<(), Error> {
        // An error, as from a disk in trouble, proves nothing.
        let is_gone = |name| matches!(self.path.join(name).try_exists(), Ok(false));
        let has_other_id = read_id(&self.path).is_ok_and(|id| id.as_ref() != Some(&self.id));
        if has_other_id || is_gone(ATTEMPTS) || is_gone(WORKER_LOCK) {
            return Err(Error::Wiped(self.path.clone()));
        }
        Ok(())
    }

    /// Whether the disk has room for more attempts: 64 MiB and 64 inodes. If so, this also restores
    /// the reserve that a full disk used up.
    pub fn has_room(&self) -> io::Result<bool> {
        if !has_room_at(&self.path)? {
            return Ok(false);
        }
        match restore_reserve(&self.path) {
            Err(error) if is_full(&error) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// The folder with the attempts' teardowns, for a sandbox to hide. It is made if need be, since
    /// only what exists can be hidden.
    pub fn teardowns(&self) -> io::Result<PathBuf> {
        let path = self.path.join(TEARDOWNS);
        make_dir(&path).map(|()| path)
    }

    pub fn trash(&self) -> &Trash {
        &self.trash
    }

    /// Names a folder, which need not exist.
    pub fn folder(&self, name: &str) -> Result<Folder, Error> {
        let mut folder = Folder::named(&self.path, name)?;
        folder.delegated = self.delegated.clone();
        Ok(folder)
    }

    /// The folders that exist, sorted. Stray files are left out.
    pub fn folder_names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.path.join(ATTEMPTS))? {
            let entry = entry?;
            if let Ok(name) = entry.file_name().into_string()
                && self.folder(&name).is_ok()
                && (entry.file_type().is_ok_and(|kind| kind.is_dir()) || entry.path().is_dir())
            {
                names.push(name);
            }
        }
        names.sort();
        Ok(names)
    }
}

/// Whether the disk of this path has room for another attempt.
pub(crate) fn has_room_at(path: &Path) -> io::Result<bool> {
    has_free(path, MIN_FREE_BYTES, MIN_FREE_INODES)
}

pub(crate) fn has_free(path: &Path, bytes: u64, inodes: u64) -> io::Result<bool> {
    let disk = rustix::fs::statvfs(path)?;
    // A filesystem that makes inodes as it needs them counts none.
    let has_inodes = disk.f_files == 0 || disk.f_favail >= inodes;
    Ok(has_inodes && disk.f_bavail.saturating_mul(disk.f_frsize) >= bytes)
}

fn create(path: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    // A directory with other contents, or a volume that is not ours, keeps its mode.
    // The attempts are private either way.
    if fs::read_dir(path)?.next().is_none() {
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
    }
    make_dir(&path.join(ATTEMPTS))?;
    path.canonicalize()
}

fn restore_reserve(data_dir: &Path) -> io::Result<()> {
    let path = data_dir.join(RESERVE);
    let whole = found(fs::metadata(&path))?.is_some_and(|it| it.len() == RESERVE_BYTES as u64);
    if whole { Ok(()) } else { fs::write(path, vec![0; RESERVE_BYTES]) }
}

fn lock(data_dir: &Path) -> Result<File, Error> {
    let path = data_dir.join(WORKER_LOCK);
    let failed = Error::io("lock", &path);
    let mut file = File::options().create(true).append(true).open(&path).map_err(&failed)?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                sleep(Duration::from_millis(10));
            }
            Err(TryLockError::WouldBlock) => {
                let owner = fs::read_to_string(&path).ok().and_then(|pid| pid.trim().parse().ok());
                return Err(Error::InUse { path: data_dir.to_owned(), owner });
            }
        }
    }
    // The PID only serves the message above.
    let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
    Ok(file)
}

#[derive(Serialize, Deserialize)]
struct IdentityFile {
    format: u32,
    id: String,
}

/// Reads a data directory's ID without locking it.
pub(crate) fn read_id(data_dir: &Path) -> Result<Option<String>, Error> {
    /// The only field that every later format keeps.
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }

    let path = data_dir.join(IDENTITY);
    let failed = Error::io("read", &path);
    let Some(json) = found(fs::read(&path)).map_err(&failed)? else { return Ok(None) };
    let Header { format } = serde_json::from_slice(&json).map_err(|error| failed(error.into()))?;
    if format > FORMAT {
        return Err(Error::NewerFormat { path: data_dir.to_owned(), found: format });
    }
    let IdentityFile { id, .. } =
        serde_json::from_slice(&json).map_err(|error| failed(error.into()))?;
    Ok(Some(id))
}

/// 32 random hex digits.
pub fn random_id() -> String {
    let mut id = [0; 16];
    getrandom::fill(&mut id).expect("the kernel has a random number generator");
    hex::encode(id)
}

fn write_id(data_dir: &Path) -> io::Result<String> {
    let identity = IdentityFile { format: FORMAT, id: random_id() };

    let draft = data_dir.join(IDENTITY).with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(&identity)?)?;
    file.sync_all()?;
    fs::rename(draft, data_dir.join(IDENTITY))?;
    File::open(data_dir)?.sync_all()?;
    Ok(identity.id)
}
