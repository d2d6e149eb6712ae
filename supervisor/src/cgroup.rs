//! A cgroup (v2) for each attempt: the one marker that a process keeps whatever it clears or closes.
//!
//! An attempt with [limits](crate::limits) has its cgroup in another place than the others.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access, getxattr};
use rustix::io::Errno;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use crate::files::found;
use crate::process::{ProcessIdentity, ProcessInfo};

/// How systemd marks the cgroup of a unit with `Delegate=yes`. Only root can read `trusted.*`.
const DELEGATION_MARKS: [&str; 2] = ["user.delegate", "trusted.delegate"];
/// A child's path has to fit in a record, which on XFS has 1024 bytes.
const MAX_PARENT_BYTES: usize = 400;
/// The child that takes a cgroup's own processes, so that it can hand out controllers.
pub const OTHERS: &str = "remora-others";

/// A cgroup's directory, which need not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// This process's cgroup, if it is delegated. Being able to write there, as root always is,
    /// does not make it ours.
    pub fn delegated() -> Option<Self> {
        Self::own_directories().into_iter().filter_map(Self::for_children).find(Self::is_delegated)
    }

    /// This process's cgroup under each mount, as it was before any move into [`OTHERS`].
    pub fn own_directories() -> Vec<PathBuf> {
        let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
        let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let Some(own) = v2_path(&own) else { return Vec::new() };
        let own = own.parent().filter(|_| own.ends_with(OTHERS)).unwrap_or(own);
        directories(&String::from_utf8_lossy(&mounts), own).collect()
    }

    /// `None` if the path is too long to record a child's.
    pub fn for_children(dir: PathBuf) -> Option<Self> {
        (dir.as_os_str().len() <= MAX_PARENT_BYTES).then_some(Self(dir))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn is_delegated(&self) -> bool {
        let mark = |name| {
            let mut value = [0];
            getxattr(&self.0, name, &mut value).ok().map(|_| value == *b"1")
        };
        DELEGATION_MARKS.into_iter().find_map(mark).unwrap_or_else(|| self.was_handed_over())
            && [&self.0, &self.procs()].iter().all(|&path| access(path, Access::WRITE_OK).is_ok())
    }

    /// Before version 251, systemd sets no mark that the worker's user can read. But it gives that
    /// user the cgroup, and keeps the one above. Below a user's own manager, both are the user's.
    fn was_handed_over(&self) -> bool {
        let is_mine = |dir: &Path| dir.metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
        !geteuid().is_root() && is_mine(&self.0) && self.0.parent().is_some_and(|up| !is_mine(up))
    }

    /// Names an attempt's cgroup. A supervisor serves one data directory, so its identity makes the
    /// name unique for this boot, although another may have a folder of the same name.
    pub fn child(&self, folder: &Path, supervisor: ProcessIdentity) -> Self {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let ProcessIdentity { pid, start_ticks } = supervisor;
        Self(self.0.join(format!("attempt-{name:.100}-{pid}-{start_ticks}")))
    }

    /// Makes the cgroup, and returns a function that moves its caller into it. The supervisor stays
    /// outside, so the cgroup is empty by the time that an exit can be read.
    pub fn create(&self) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
        fs::create_dir(&self.0)?;
        let procs = File::options().write(true).open(self.procs())?;
        Ok(move || (&procs).write_all(b"0"))
    }

    fn procs(&self) -> PathBuf {
        self.0.join("cgroup.procs")
    }

    /// Whether the process is in this attempt's cgroup or below it. The process is asked, since a
    /// PID from `cgroup.procs` could change hands before its start time is read. Only the unique
    /// name is compared: the rest of the path depends on the reader's cgroup namespace.
    pub fn contains(&self, process: &ProcessInfo) -> io::Result<bool> {
        let is_mine = |name| Some(name) == self.0.file_name();
        Ok(v2_path(&process.cgroups()?).is_some_and(|path| path.iter().any(is_mine)))
    }

    /// Whether anything lives in it or below it, even a process that no scan can see.
    pub fn is_populated(&self) -> io::Result<bool> {
        match found(fs::read_to_string(self.0.join("cgroup.events"))) {
            // It was removed during the read, so it was empty.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => Ok(false),
            events => Ok(events?.is_some_and(|it| it.lines().any(|line| line == "populated 1"))),
        }
    }

    /// Removes it, with any that the task made below it. The kernel refuses while one is populated.
    pub fn remove(&self) -> io::Result<()> {
        let entries = walkdir::WalkDir::new(&self.0).contents_first(true).into_iter().flatten();
        entries.filter(|it| it.file_type().is_dir()).try_for_each(|it| fs::remove_dir(it.path()))
    }
}

/// The v2 entry of a `/proc/PID/cgroup`.
fn v2_path(cgroups: &str) -> Option<&Path> {
    cgroups.lines().find_map(|line| line.strip_prefix("0::")).map(Path::new)
}

/// Where the mounts of a `mountinfo` show a cgroup. A mount may show only part of the hierarchy.
fn directories(mounts: &str, cgroup: &Path) -> impl Iterator<Item = PathBuf> {
    mounts.lines().filter(|line| line.contains(" - cgroup2 ")).filter_map(move |line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        Some(Path::new(mount_point).join(cgroup.strip_prefix(root).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_under_each_v2_mount_that_shows_it() {
        let mounts = "\
            45 36 0:41 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,name=systemd\n\
            46 36 0:42 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n\
            47 36 0:42 /system /elsewhere rw - cgroup2 none rw\n\
            48 36 0:42 /system.slice /part rw - cgroup2 none rw\n";
        let own = v2_path("1:name=systemd:/other\n0::/system.slice/a.service\n").unwrap();
        let expected = ["/sys/fs/cgroup/unified/system.slice/a.service", "/part/a.service"];
        assert_eq!(directories(mounts, own).collect::<Vec<_>>(), expected.map(PathBuf::from));
    }
}
