//! An attempt's folder and the files in it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use remora_core::secret::Mask;

use crate::cgroup::Cgroup;
use crate::data_dir::{ATTEMPTS, RESERVE};
use crate::files::{found, make_dir, open_regular, with_reserve};
use crate::record::{Record, StartRecord};
use crate::{Error, MAX_OUTPUTS_BYTES};

/// The folder of one attempt. All state is on disk, so any number of processes may use it at once.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// The worker's cgroup, below which a start puts the attempt's.
    pub(crate) delegated: Option<Cgroup>,
}

impl Folder {
    pub(crate) fn named(data_dir: &Path, name: &str) -> Result<Self, Error> {
        let allowed = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'-');
        if !(1..=255).contains(&name.len()) || !name.bytes().all(allowed) {
            return Err(Error::BadFolderName(name.to_owned()));
        }
        Ok(Self::at(data_dir.join(ATTEMPTS).join(name)))
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path, delegated: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The task's working directory.
    pub fn work_dir(&self) -> PathBuf {
        self.path.join("work")
    }

    /// For files that the worker prepares for the task.
    pub fn scratch_dir(&self) -> PathBuf {
        self.path.join("scratch")
    }

    /// Removes tickets and keys once no process needs them, since the rest of the folder may have to
    /// wait long for a worker. What cannot be removed now goes with the folder.
    pub(crate) fn remove_credentials(&self) {
        let _ = fs::remove_dir_all(self.scratch_dir().join("credentials"));
    }

    /// For artifacts that are being fetched. The worker makes it when it has any.
    pub fn incoming_dir(&self) -> PathBuf {
        self.path.join("incoming")
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join("log")
    }

    /// The value of `$REMORA_OUTPUT`.
    pub fn outputs_path(&self) -> PathBuf {
        self.path.join("outputs")
    }

    /// This file exists, from before the launch, if the task has secrets.
    pub(crate) fn masked_outputs_path(&self) -> PathBuf {
        self.path.join("outputs.masked")
    }

    pub(crate) fn pipe_path(&self) -> PathBuf {
        self.path.join("log.pipe")
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.path.join("tree.lock")
    }

    pub(crate) fn reserve_path(&self) -> PathBuf {
        self.attempts_dir().with_file_name(RESERVE)
    }

    pub(crate) fn attempts_dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Makes the folder with its work and scratch directories. May be repeated.
    pub fn create(&self) -> io::Result<()> {
        make_dir(&self.path)?;
        make_dir(&self.work_dir())?;
        make_dir(&self.scratch_dir())
    }

    /// Makes just the folder, to hold a tombstone. It belongs to the worker even if root makes it.
    pub(crate) fn create_for_tombstone(&self) -> io::Result<()> {
        with_reserve(&self.reserve_path(), || make_dir(&self.path))?;
        let worker = fs::metadata(self.attempts_dir())?;
        if fs::symlink_metadata(&self.path)?.uid() != worker.uid() {
            lchown(&self.path, Some(worker.uid()), Some(worker.gid()))?;
        }
        Ok(())
    }

    /// The outputs, with any secrets masked.
    pub(crate) fn read_outputs(&self) -> io::Result<Vec<u8>> {
        read_capped(self.open_outputs()?)
    }

    pub(crate) fn read_unmasked_outputs(&self) -> io::Result<Vec<u8>> {
        read_capped(open_readable(&self.outputs_path())?)
    }

    /// Writes a masked copy of the outputs, which is read in place of the task's own file.
    pub(crate) fn mask_outputs(&self, mask: &Mask) -> io::Result<()> {
        let masked = mask.outputs(&self.read_unmasked_outputs()?);
        let draft = self.path.join("outputs.draft");
        fs::write(&draft, masked)?;
        fs::rename(draft, self.masked_outputs_path())
    }

    fn open_outputs(&self) -> io::Result<Option<File>> {
        let has_secrets = self.masked_outputs_path().try_exists()?;
        open_readable(&if has_secrets { self.masked_outputs_path() } else { self.outputs_path() })
    }

    /// Makes the records and the outputs survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        if let Some(outputs) = self.open_outputs()? {
            outputs.sync_all()?;
        }
        File::open(&self.path)?.sync_all()?;
        File::open(self.attempts_dir())?.sync_all()
    }

    /// Deletes the folder, if it exists, and its cgroup. That includes its records, so from here on
    /// it is up to the caller to refuse a late start.
    pub fn remove(&self) -> io::Result<()> {
        self.remove_cgroup();
        self.remove_directory()?;
        // Last, since a folder that is left must still be able to be fenced.
        self.remove_teardown()
    }

    /// A cgroup that stays costs little, and must not keep the disk from being cleared.
    pub(crate) fn remove_cgroup(&self) {
        if let Ok(Some(cgroup)) = self.cgroup() {
            let _ = cgroup.remove();
        }
    }

    pub(crate) fn remove_directory(&self) -> io::Result<()> {
        // The kernel then frees the directory when this closes, and not under its parent's lock,
        // which every start needs.
        let _open = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(&self.path);
        let remove = || {
            // First, since a `start` without its `end` would lead a fence to a supervisor that has
            // another attempt by now.
            match found(fs::remove_file(self.path.join(StartRecord::NAME))) {
                Err(error) if error.kind() != ErrorKind::IsADirectory => Err(error),
                _ => found(fs::remove_dir_all(&self.path)).map(drop),
            }
        };
        match remove() {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.make_directories_writable();
                remove()
            }
            other => other,
        }
    }

    /// Errors are ignored, since the removal that follows reports them.
    fn make_directories_writable(&self) {
        let mut pending = vec![self.path.clone()];
        while let Some(dir) = pending.pop() {
            let _ = fs::set_permissions(&dir, Permissions::from_mode(0o700));
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(dirs.map(|entry| entry.path()));
        }
    }
}

fn open_readable(path: &Path) -> io::Result<Option<File>> {
    match open_regular(path) {
        // The task has made the file unreadable, and that is permanent. An error would hide its
        // exit for ever.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        other => other,
    }
}

/// Reads one byte more than the limit, so that the caller can tell when it was passed.
fn read_capped(outputs: Option<File>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(file) = outputs {
        file.take(MAX_OUTPUTS_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
