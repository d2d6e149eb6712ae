//! Putting off the dear part of a folder's removal until the worker is idle.
//!
//! Freeing a directory's block can cost more than a short task, most of all on a disk that is
//! mounted with `discard`. So a folder loses its files at once, and only its empty directories and
//! its records wait in the trash. Nothing in the trash is ever used again.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Folder;
use crate::data_dir::has_free;
use crate::files::{found, make_dir};

const TRASH: &str = "trash";
/// With this many in the trash, which is 32 MiB on ext4, a folder is removed at once.
const FOLDERS_LIMIT: usize = 2048;
/// So is one on a disk with less than this free, where the trash might take a task's room.
const AMPLE_BYTES: u64 = 512 << 20;
const AMPLE_INODES: u64 = 32 * FOLDERS_LIMIT as u64;

#[derive(Debug)]
pub struct Trash {
    dir: PathBuf,
    folders: AtomicUsize,
}

impl Trash {
    pub(crate) fn open(data_dir: &Path) -> Self {
        let dir = data_dir.join(TRASH);
        // Without the directory, folders are removed at once.
        let _ = make_dir(&dir);
        Self { folders: fs::read_dir(&dir).map_or(0, Iterator::count).into(), dir }
    }

    /// Has the effect of [`Folder::remove`].
    pub fn discard(&self, folder: &Folder) -> io::Result<()> {
        let has_room = self.folders.load(Relaxed) < FOLDERS_LIMIT
            && has_free(&self.dir, AMPLE_BYTES, AMPLE_INODES).unwrap_or(false);
        if !has_room {
            return folder.remove();
        }
        folder.remove_cgroup();
        let to = self.dir.join(folder.path().file_name().unwrap_or_default());
        if remove_files(folder).and_then(|()| fs::rename(folder.path(), to)).is_err() {
            return folder.remove();
        }
        self.folders.fetch_add(1, Relaxed);
        folder.remove_teardown()
    }

    /// Removes one folder after the other, for as long as `may_go_on` says so. One that cannot be
    /// removed holds up no other.
    pub fn empty(&self, may_go_on: impl Fn() -> bool) -> io::Result<()> {
        let mut result = Ok(());
        for entry in found(fs::read_dir(&self.dir))?.into_iter().flatten() {
            if !may_go_on() {
                break;
            }
            match Folder::at(entry?.path()).remove_directory() {
                Ok(()) => _ = self.folders.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1)),
                Err(error) => result = Err(error),
            }
        }
        result
    }
}

/// Leaves the records, and the directories at the top of the folder with nothing in them.
fn remove_files(folder: &Folder) -> io::Result<()> {
    for entry in fs::read_dir(folder.path())? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if kind.is_dir() {
            fs::read_dir(entry.path())?.try_for_each(|inner| remove_entry(&inner?))?;
        } else if !kind.is_symlink() {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn remove_entry(entry: &fs::DirEntry) -> io::Result<()> {
    let path = entry.path();
    if entry.file_type()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
