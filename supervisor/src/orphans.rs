//! The exit of a task whose supervisor was killed.
//!
//! The task's main process then becomes a child of the fork server, which alone can learn its exit
//! code. Without that code, a task that finishes before the fence would run again.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::{fs, io};

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::ending::in_doubt_outputs;
use crate::log::LogCopier;
use crate::process::ProcessInfo;
use crate::record::{AbortRecord, StartRecord};
use crate::supervise::record_exit;
use crate::{Folder, Status, signals};

#[derive(Default)]
pub struct Orphans {
    /// The folders that hold the attempts of the fork server's supervisors.
    pub attempts_dirs: BTreeSet<PathBuf>,
    by_main_process: HashMap<i32, Orphan>,
}

struct Orphan {
    folder: Folder,
    /// Keeps the pipe's contents, which would go with the last process that holds it.
    copier: Option<LogCopier>,
}

impl Orphans {
    /// Reaps the fork server's children that have ended, and tells whether any remain.
    pub fn reap_children(&mut self) -> bool {
        loop {
            let (pid, status) = match signals::ended_child() {
                Ok(Some(child)) => child,
                Ok(None) => return true,
                Err(_) => return false,
            };
            if signals::terminated() {
                self.forget_all();
            }
            // Record first: until then, the zombie tells a fence that there is an exit to wait for.
            match (self.by_main_process.remove(&pid.as_raw_pid()), status) {
                // Any other end may be the work of whoever killed the supervisor.
                (Some(orphan), Status::Code(0)) => _ = orphan.record(),
                (None, Status::Signal(_)) => _ = self.adopt_task_of(pid),
                _ => {}
            }
            let _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }

    /// For a request to terminate. A service manager signals the tasks too, which may well exit 0
    /// with their work undone.
    pub fn forget_all(&mut self) {
        self.by_main_process.clear();
    }

    /// Does nothing unless this process, which has yet to be reaped, was a supervisor at work.
    fn adopt_task_of(&mut self, killed: Pid) -> Option<()> {
        let killed = ProcessInfo::read(killed.as_raw_pid()).ok()??.id;
        let is_its_folder = |folder: &Folder| matches!(folder.read(), Ok(Some(StartRecord::Started(it))) if it.supervisor == killed);
        let entries = self.attempts_dirs.iter().flat_map(fs::read_dir).flatten().flatten();
        // The folders of its earlier attempts no longer name a main process.
        let (main, folder) = (entries.map(|entry| Folder::at(entry.path())).filter(is_its_folder))
            .find_map(|folder| Some((folder.main_process().ok()??, folder)))?;
        let copier = LogCopier::for_outsider(&folder);
        self.by_main_process.insert(main.pid, Orphan { folder, copier });
        Some(())
    }
}

impl Orphan {
    fn record(mut self) -> io::Result<()> {
        self.copier.as_mut().map_or(Ok(()), LogCopier::flush)?;
        let has_outputs = self.folder.outputs_path().metadata().is_ok_and(|file| file.len() > 0);
        if has_outputs && self.folder.masked_outputs_path().try_exists()? {
            let reason = "it exited with code 0, but its supervisor had been killed, and nothing \
                          else can mask the secrets in its outputs";
            // The work is done, so it must not be retried.
            fs::write(self.folder.masked_outputs_path(), in_doubt_outputs())?;
            self.folder.write_once(&AbortRecord { reason: reason.to_owned(), stopped: false })?;
        }
        record_exit(&self.folder, Status::Code(0))?;
        sync_in_child(&self.folder)
    }
}

/// A sync can take seconds, in which the fork server would record no other exit and fork nothing.
#[expect(unsafe_code)]
fn sync_in_child(folder: &Folder) -> io::Result<()> {
    // SAFETY: the fork server has a single thread, and the child returns to none of its code.
    match unsafe { libc::fork() } {
        -1 => folder.sync(),
        0 => unsafe {
            // The worker must find the fork server's socket closed once the fork server is dead.
            libc::close(libc::STDIN_FILENO);
            libc::_exit(folder.sync().is_err().into())
        },
        _ => Ok(()),
    }
}
