//! Keeping a supervisor to its attempt while somebody signals it.
//!
//! A hold is a read lock on the attempt's directory. Nobody can take a write lock on a directory, so
//! a hold is never refused and never waited for. The supervisor only asks whether there is one.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use libc::c_int;
use rustix::process::Signal;

use crate::Folder;
use crate::files::found;
use crate::record::{EndRecord, StartRecord, Started};

/// While this lives, the supervisor that it names takes no other attempt.
pub(crate) struct Hold {
    /// It names no living supervisor if that has finished with the attempt, and may have another.
    pub started: Started,
    _lock: File,
}

impl Folder {
    /// `None` unless the folder has a start.
    pub(crate) fn hold(&self) -> io::Result<Option<Hold>> {
        let Some(dir) = found(File::open(self.path()))? else { return Ok(None) };
        lock_call(&dir, libc::F_OFD_SETLK, libc::F_RDLCK)?;
        let is_finished = self.finished_exit()?.is_some();
        // A removal takes `start` first. So if it is still here, `end` was not missed because of one.
        let Some(StartRecord::Started(mut started)) = self.read()? else { return Ok(None) };
        if found(self.path().metadata())?.map(|it| it.ino()) != Some(dir.metadata()?.ino()) {
            return Ok(None);
        }
        if is_finished && started.is_reusable {
            started.supervisor = started.supervisor.without_process();
        }
        Ok(Some(Hold { started, _lock: dir }))
    }

    /// The exit, once the supervisor has seen its last descendant go and has deleted `tree.lock`.
    pub(crate) fn finished_exit(&self) -> io::Result<Option<EndRecord>> {
        match self.read()? {
            Some(end @ EndRecord::Exited(..)) if !self.lock_path().try_exists()? => Ok(Some(end)),
            _ => Ok(None),
        }
    }

    /// Runs `write`, and has the supervisor look at the folder afterwards, even if the caller dies
    /// in between: a supervisor that wakes and finds a hold keeps looking until that has gone.
    pub(crate) fn tell_supervisor(&self, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let hold = self.hold()?;
        let wake = || match &hold {
            // It thaws a frozen supervisor too.
            Some(Hold { started, .. }) if started.in_this_boot()? => {
                started.supervisor.signal(Signal::CONT)
            }
            _ => Ok(()),
        };
        wake()?;
        write()?;
        wake()
    }
}

/// Whether anybody has a hold on an attempt's directory. An error counts as one.
pub(crate) fn is_held(dir: &File) -> bool {
    !lock_call(dir, libc::F_OFD_GETLK, libc::F_WRLCK).is_ok_and(|kind| kind == libc::F_UNLCK)
}

/// Sets or tests a lock on the whole file, and returns the kind of lock that the kernel answers
/// with. Such a lock belongs to the open file, so the holds of one process are independent.
#[expect(unsafe_code)]
fn lock_call(file: &File, command: c_int, kind: c_int) -> io::Result<c_int> {
    // SAFETY: all zeroes are a valid `flock`, which covers the whole file. It outlives the call.
    unsafe {
        let mut lock = libc::flock { l_type: kind as libc::c_short, ..std::mem::zeroed() };
        match libc::fcntl(file.as_raw_fd(), command, &mut lock) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        }
    }
}
