//! The life of a supervisor process: one attempt after the other, for as long as it is fit.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines};
use std::mem::ManuallyDrop;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::rc::Rc;

use rustix::fs::Mode;
use rustix::process::{getpid, set_child_subreaper, setsid, umask};
use rustix::stdio::{dup2_stderr, dup2_stdin, stdout};
use serde::de::DeserializeOwned;

use crate::channel::{Greeting, SUMMARY_LOG_BYTES, is_readable, send_line};
use crate::data_dir::has_room_at;
use crate::hold::is_held;
use crate::inheritance::Inheritance;
use crate::process::ProcessIdentity;
use crate::process_table::ProcessTable;
use crate::record::{EndRecord, StartRecord};
use crate::signals::SignalFd;
use crate::supervise::{log_remark, supervise};
use crate::{Folder, Launch, Summary, signals};

/// Bounds what a supervisor's heap can gather.
const ATTEMPTS_LIMIT: u32 = 1000;

/// What a new supervisor keeps of the fork server's.
pub struct Fork {
    pub socket: UnixStream,
    pub fork_server: ProcessIdentity,
    pub table: Option<Rc<ProcessTable>>,
}

/// All that a supervisor keeps from one attempt to the next.
pub struct Context {
    pub me: ProcessIdentity,
    pub socket: UnixStream,
    pub signal_fd: SignalFd,
    pub table: Option<Rc<ProcessTable>>,
    /// `None` if it cannot be read, and the supervisor then takes one attempt.
    inheritance: Option<Inheritance>,
    umask: Mode,
}

/// The main function of a supervisor.
pub fn serve_attempts(fork: Fork) -> ExitCode {
    // Only its exit closes the socket, since the worker takes that for the supervisor's end.
    match Context::begin(fork).and_then(|it| ManuallyDrop::new(it).run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log_remark(format_args!("the supervisor failed: {error}"));
            ExitCode::FAILURE
        }
    }
}

impl Context {
    fn begin(Fork { socket, fork_server, table }: Fork) -> io::Result<Self> {
        // The worker must find the fork server's socket closed once the fork server is dead.
        dup2_stdin(File::open("/dev/null")?)?;
        let signal_fd = SignalFd::open()?;
        setsid()?;
        set_child_subreaper(Some(getpid()))?;
        let me = ProcessIdentity::of(getpid())?;
        let inheritance = Inheritance::note().ok();
        send_line(&socket, &Greeting { supervisor: me, fork_server })?;
        // The call that reads it also sets it, and each attempt sets it back.
        let umask = umask(Mode::empty());
        Ok(Self { me, socket, signal_fd, table, inheritance, umask })
    }

    fn run(&self) -> io::Result<()> {
        let mut lines = BufReader::new(&self.socket).lines();
        for number in 1.. {
            let Some(path) = receive_line::<OsString>(&mut lines) else { break };
            // A request to terminate that came while it was idle does not concern this task.
            while signals::terminated() {}
            umask(self.umask);
            let folder = &Folder::at(path.into());
            let dir = File::open(folder.path())?;
            dup2_stderr(File::options().append(true).open(folder.log_path())?)?;

            let Some(launch) = receive_line::<Launch>(&mut lines) else {
                return self.record_never_started(folder);
            };
            supervise(self, folder, &dir, &launch)?;
            // The hold is looked for only now that `tree.lock` has gone: see the crate's documentation.
            let is_fit = launch.allows_reuse()
                && number < ATTEMPTS_LIMIT
                && !is_held(&dir)
                && self.inheritance.as_ref().is_some_and(Inheritance::is_unchanged);
            if !(self.report(folder, is_fit)? && is_fit) {
                break;
            }
            // That is /dev/null. An open log would keep its room on the disk.
            dup2_stderr(stdout())?;
        }
        Ok(())
    }

    /// The worker died part of the way through the start, or gave this supervisor up.
    fn record_never_started(&self, folder: &Folder) -> io::Result<()> {
        if matches!(folder.read()?, Some(StartRecord::Started(it)) if it.supervisor == self.me) {
            folder.write_once(&EndRecord::NeverStarted)?;
        }
        Ok(())
    }

    /// Sends the summary, and tells whether it did. An attempt has one only if the folder shows
    /// that the supervisor has finished with it.
    fn report(&self, folder: &Folder, stays: bool) -> io::Result<bool> {
        let summary = || {
            let ending = folder.finished_ending().ok()??;
            let log = folder.read_log_tail(0, SUMMARY_LOG_BYTES as u64).ok()?;
            // A quota that is used up shows only in the reserve.
            let has_room =
                has_room_at(folder.path()).unwrap_or(false) && folder.reserve_path().exists();
            Some(Summary { ending, log, has_room, stays })
        };
        let is_sent = summary().is_some_and(|it| send_line(&self.socket, &it).is_ok());
        // With no worker to report it, the ending may have to wait on this disk for a long time.
        if !is_sent && is_readable(&self.socket) {
            folder.sync()?;
        }
        Ok(is_sent)
    }
}

fn receive_line<T: DeserializeOwned>(lines: &mut Lines<impl BufRead>) -> Option<T> {
    serde_json::from_str(&lines.next()?.ok()?).ok()
}
