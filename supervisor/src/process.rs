//! Single processes, as `/proc` shows them.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use crate::files::found;

pub fn boot_id() -> io::Result<&'static str> {
    static ID: OnceLock<String> = OnceLock::new();
    if let Some(id) = ID.get() {
        return Ok(id);
    }
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(ID.get_or_init(|| id.trim_end().to_owned()))
}

/// Names one process for the length of a boot, even after its PID has gone to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pub pid: i32,
    pub start_ticks: u64,
}

impl ProcessIdentity {
    /// Only for a process that cannot have been reaped: the caller, or its child.
    pub fn of(pid: Pid) -> io::Result<Self> {
        let process = ProcessInfo::read(pid.as_raw_pid())?;
        process.map(|process| process.id).ok_or_else(|| Errno::SRCH.into())
    }

    /// An identity that is as old as this one, and acts as that of a process that has ended.
    pub fn without_process(self) -> Self {
        Self { pid: -1, ..self }
    }

    /// The process as it is now, unless it has been reaped.
    pub fn info(self) -> io::Result<Option<ProcessInfo>> {
        Ok(ProcessInfo::read(self.pid)?.filter(|process| process.id == self))
    }

    pub fn is_alive(self) -> io::Result<bool> {
        Ok(self.info()?.is_some_and(|process| process.alive))
    }

    /// A pidfd, unless the process has ended.
    pub fn pidfd(self) -> io::Result<Option<OwnedFd>> {
        let Some(pid) = Pid::from_raw(self.pid.max(0)) else { return Ok(None) };
        // Open first and compare after: the other order lets the PID change hands in between.
        let pidfd = pidfd_open(pid, PidfdFlags::empty());
        match (self.is_alive()?, pidfd) {
            (false, _) | (_, Err(Errno::SRCH)) => Ok(None),
            (true, pidfd) => Ok(Some(pidfd?)),
        }
    }

    /// Does nothing to a process that has ended or that may not be signalled, so the caller must
    /// check the effect.
    pub fn signal(self, signal: Signal) -> io::Result<()> {
        if let Some(pidfd) = self.pidfd()? {
            if_visible(pidfd_send_signal(pidfd, signal).map_err(Into::into))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessInfo {
    pub id: ProcessIdentity,
    pub parent: i32,
    pub session: i32,
    /// False for a zombie.
    pub alive: bool,
    pub frozen: bool,
}

impl ProcessInfo {
    pub fn all() -> io::Result<Vec<Self>> {
        let mut processes = Vec::new();
        for entry in fs::read_dir("/proc")? {
            if let Some(entry) = if_visible(entry)?
                && let Ok(pid) = entry.file_name().to_string_lossy().parse()
                && let Some(process) = Self::read(pid)?
            {
                processes.push(process);
            }
        }
        Ok(processes)
    }

    /// The process that was created last, if it is still there.
    pub fn newest() -> io::Result<Option<Self>> {
        let load = if_visible(fs::read_to_string("/proc/loadavg"))?.unwrap_or_default();
        let pid = load.split_whitespace().last().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        // The ID may be a thread's, and those have no pidfd.
        let pid = pid.filter(|&pid| pidfd_open(pid, PidfdFlags::empty()).is_ok());
        pid.map_or(Ok(None), |pid| Self::read(pid.as_raw_pid()))
    }

    pub fn read(pid: i32) -> io::Result<Option<Self>> {
        let stat = if_visible(fs::read(format!("/proc/{pid}/stat")))?;
        Ok(stat.and_then(|stat| Self::parse(pid, &String::from_utf8_lossy(&stat))))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The second field is the command's name, in parentheses, and may contain anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let (state, parent, threads, start_ticks) = (field(3)?, field(4)?, field(20)?, field(22)?);
        Some(Self {
            id: ProcessIdentity { pid, start_ticks: start_ticks.parse().ok()? },
            parent: parent.parse().ok()?,
            session: field(6)?.parse().ok()?,
            // A process whose first thread has ended reads as a zombie while the others run.
            alive: !matches!(state, "Z" | "X") || threads.parse::<u32>().ok()? > 1,
            frozen: matches!(state, "T" | "t"),
        })
    }

    /// Its name and its PID, for a message.
    pub fn label(&self) -> String {
        let name = fs::read(format!("/proc/{}/comm", self.id.pid)).unwrap_or_default();
        let name = String::from_utf8_lossy(&name).replace(char::is_control, "");
        format!("`{name}` (PID {})", self.id.pid)
    }

    /// Whether it was started with `variable`, given as `NAME=value`.
    pub fn has_in_environment(&self, variable: &str) -> io::Result<bool> {
        let environ = if_visible(fs::read(format!("/proc/{}/environ", self.id.pid)))?;
        Ok(environ.unwrap_or_default().split(|&byte| byte == 0).any(|v| v == variable.as_bytes()))
    }

    /// The text of its `/proc/PID/cgroup`; empty if it has gone.
    pub fn cgroups(&self) -> io::Result<String> {
        let cgroups = if_visible(fs::read(format!("/proc/{}/cgroup", self.id.pid)))?;
        Ok(String::from_utf8_lossy(&cgroups.unwrap_or_default()).into_owned())
    }

    /// Whether it shares the exclusive lock on a file. Having the file open is not enough.
    pub fn holds_lock(&self, path: &Path) -> io::Result<bool> {
        let Some(file) = found(fs::metadata(path))? else { return Ok(false) };
        let proc = Path::new("/proc").join(self.id.pid.to_string());
        let Some(fds) = if_visible(fs::read_dir(proc.join("fd")))? else { return Ok(false) };
        for fd in fds {
            // Names are compared first, since a `stat` of some other file could hang on its server.
            if let Some(fd) = if_visible(fd)?
                && let Some(target) = if_visible(fs::read_link(fd.path()))?
                && target.file_name() == path.file_name()
                && let Some(open) = if_visible(fs::metadata(fd.path()))?
                && (open.dev(), open.ino()) == (file.dev(), file.ino())
                && let Some(info) =
                    if_visible(fs::read_to_string(proc.join("fdinfo").join(fd.file_name())))?
                && info.lines().any(|line| line.starts_with("lock:") && line.contains("WRITE"))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// `None` if the process has gone or belongs to someone else. Other errors, such as running out of
/// descriptors, must not pass for its death.
fn if_visible<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
                || Errno::from_io_error(&error) == Some(Errno::SRCH) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, state: char, threads: u32) -> ProcessInfo {
        let stat =
            format!("9 ({name}) {state} 4 9 8 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 77 0\n");
        ProcessInfo::parse(9, &stat).unwrap()
    }

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let id = ProcessIdentity { pid: 9, start_ticks: 77 };
        let expected = ProcessInfo { id, parent: 4, session: 8, alive: true, frozen: false };
        assert_eq!(parse("a) Z 1 (b", 'S', 1), expected);
    }

    #[test]
    fn a_zombie_lives_while_it_has_other_threads() {
        assert!(!parse("java", 'Z', 1).alive);
        assert!(parse("java", 'Z', 2).alive);
    }
}
