//! What a task gets from its supervisor, and another process can change.
//!
//! After `renice -p $PPID` or the like, a supervisor would pass the change on to later tasks. So it
//! takes another attempt only while all of this is as it was at first.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::process::{Pid, getppid, getpriority_process};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::files::found;

/// In `/proc/self`. A kernel may lack some.
const FILES: [&str; 4] = ["limits", "cgroup", "oom_score_adj", "coredump_filter"];
const IOPRIO_WHO_PROCESS: libc::c_int = 1;

pub struct Inheritance {
    files: Vec<File>,
    at_first: Settings,
}

#[derive(PartialEq)]
struct Settings {
    /// The fork server, which would record the task's exit if the supervisor were killed.
    parent: Option<Pid>,
    niceness: i32,
    cpus: CpuSet,
    scheduling_policy: libc::c_long,
    io_priority: libc::c_long,
    texts: Vec<u8>,
}

impl Inheritance {
    pub fn note() -> io::Result<Self> {
        let open = |name| found(File::open(format!("/proc/self/{name}"))).transpose();
        let files = FILES.into_iter().filter_map(open).collect::<io::Result<Vec<_>>>()?;
        Ok(Self { at_first: Settings::read(&files)?, files })
    }

    pub fn is_unchanged(&self) -> bool {
        Settings::read(&self.files).is_ok_and(|now| now == self.at_first)
    }
}

impl Settings {
    fn read(files: &[File]) -> io::Result<Self> {
        let (mut texts, mut page) = (Vec::new(), [0; 4096]);
        for file in files {
            let length = file.read_at(&mut page, 0)?;
            texts.extend_from_slice(&page[..length]);
        }
        #[expect(unsafe_code)]
        // SAFETY: both calls take and return numbers alone.
        let (scheduling_policy, io_priority) = unsafe {
            (
                libc::syscall(libc::SYS_sched_getscheduler, 0),
                libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0),
            )
        };
        let (niceness, cpus) = (getpriority_process(None)?, sched_getaffinity(None)?);
        Ok(Self { parent: getppid(), niceness, cpus, scheduling_policy, io_priority, texts })
    }
}
