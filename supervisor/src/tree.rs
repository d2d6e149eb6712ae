//! Finding and signalling all the processes of an attempt.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid};

use crate::Folder;
use crate::cgroup::Cgroup;
use crate::files::is_locked;
use crate::process::{ProcessIdentity, ProcessInfo};
use crate::process_table::ProcessTable;
use crate::record::Started;
use crate::start::KEY_VARIABLE;

/// How long to chase a tree that grows as it is frozen, before signalling what has been found.
const FREEZE_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a round of SIGKILL checks the newest process. That takes a few milliseconds.
const NEW_PROCESS_CHECKS: u32 = 100;

/// The processes of an attempt. The calling process is never among them.
pub struct Tree {
    supervisor: ProcessIdentity,
    markers: Option<Markers>,
    /// The shared scan of `/proc`. Only a supervisor has one, and drops it after an error.
    table: Option<Rc<ProcessTable>>,
    /// Processes that were once found in the tree. They stay members after their parent has died.
    known: HashSet<ProcessIdentity>,
}

/// What a process inherits from its supervisor, and keeps when that is gone.
struct Markers {
    variable: String,
    lock_path: PathBuf,
    cgroup: Option<Cgroup>,
}

impl Markers {
    fn are_on(&self, process: &ProcessInfo) -> io::Result<bool> {
        Ok(self.cgroup.as_ref().map_or(Ok(false), |cgroup| cgroup.contains(process))?
            || process.has_in_environment(&self.variable)?
            || process.holds_lock(&self.lock_path)?)
    }

    /// Whether the lock is held or the cgroup is populated. The kernel knows that even of a process
    /// that a scan missed.
    fn are_in_use(&self) -> io::Result<bool> {
        Ok(is_locked(&self.lock_path)?
            || self.cgroup.as_ref().map_or(Ok(false), Cgroup::is_populated)?)
    }
}

impl Tree {
    /// The tree as its supervisor finds it. Orphans fall to a subreaper, so every member is a
    /// descendant.
    pub fn below(supervisor: ProcessIdentity, table: Option<Rc<ProcessTable>>) -> Self {
        Self { supervisor, markers: None, table, known: HashSet::from([supervisor]) }
    }

    /// The tree as a fence or a probe finds it, by its markers. `None` if the machine has restarted
    /// since the start.
    pub fn of(folder: &Folder, started: &Started) -> io::Result<Option<Self>> {
        let variable = format!("{KEY_VARIABLE}={}", started.key);
        let cgroup = started.cgroup.clone();
        let markers = Some(Markers { variable, lock_path: folder.lock_path(), cgroup });
        Ok(started
            .in_this_boot()?
            .then(|| Self { markers, ..Self::below(started.supervisor, None) }))
    }

    /// The members, zombies included, each after its parent.
    pub fn scan(&mut self) -> io::Result<Vec<ProcessInfo>> {
        let processes = self.candidates()?;
        let mut members = members(&processes, |process| self.recognises(process))?;
        self.known.extend(members.iter().map(|member| member.id));
        let caller = getpid().as_raw_pid();
        members.retain(|member| member.id.pid != caller);
        Ok(members)
    }

    /// A superset of the members.
    fn candidates(&mut self) -> io::Result<Vec<ProcessInfo>> {
        if let Some(table) = self.table.take()
            && let Ok(mut below) = table.descendants(self.known.iter().map(|member| member.pid))
        {
            self.table = Some(table);
            below.extend(self.supervisor.info()?);
            return Ok(below);
        }
        // Only a process that is no older than the supervisor could descend from it.
        let mut processes = ProcessInfo::all()?;
        processes.retain(|process| process.id.start_ticks >= self.supervisor.start_ticks);
        Ok(processes)
    }

    /// Whether the process is a member in its own right, whoever its parent is.
    fn recognises(&self, process: &ProcessInfo) -> io::Result<bool> {
        Ok(match &self.markers {
            _ if self.known.contains(&process.id) => true,
            Some(markers) if process.alive => markers.are_on(process)?,
            _ => false,
        })
    }

    /// The PIDs of the living members.
    pub fn living(&mut self) -> io::Result<Vec<i32>> {
        Ok(self.scan()?.iter().filter(|member| member.alive).map(|member| member.id.pid).collect())
    }

    pub fn living_in(&mut self, session: i32) -> io::Result<Vec<ProcessInfo>> {
        Ok(self.scan()?.into_iter().filter(|it| it.alive && it.session == session).collect())
    }

    pub fn is_gone(&mut self) -> io::Result<bool> {
        Ok(self.shows_nobody()? && !self.has_markers_in_use()?)
    }

    /// Whether it lives although no member can be found, as from another PID namespace.
    pub fn is_out_of_sight(&mut self) -> io::Result<bool> {
        Ok(self.shows_nobody()? && self.has_markers_in_use()?)
    }

    fn shows_nobody(&mut self) -> io::Result<bool> {
        Ok(!self.supervisor.is_alive()? && self.living()?.is_empty())
    }

    fn has_markers_in_use(&self) -> io::Result<bool> {
        self.markers.as_ref().map_or(Ok(false), Markers::are_in_use)
    }

    /// Sends SIGTERM to every member, as if at one instant.
    pub fn terminate(&mut self) -> io::Result<()> {
        for member in self.freeze()?.iter().rev() {
            member.signal(Signal::TERM)?;
            member.signal(Signal::CONT)?;
        }
        Ok(())
    }

    /// One round of SIGKILL. The supervisor is spared, so that orphans keep falling to it, where
    /// they can be found. Returns whether only the frozen supervisor remains.
    pub fn kill(&mut self) -> io::Result<bool> {
        let frozen = self.freeze()?;
        // Children first: a parent's death can orphan a process group, which the kernel then thaws.
        for member in frozen.iter().rev().filter(|&&member| member != self.supervisor) {
            member.signal(Signal::KILL)?;
        }
        Ok(!self.freeze_new_processes()? && frozen == [self.supervisor])
    }

    /// Freezes members as they are born, and tells whether there were any. A process that forks
    /// and exits, over and over, has a new PID before any scan is through.
    fn freeze_new_processes(&mut self) -> io::Result<bool> {
        let known_before = self.known.len();
        for _ in 0..NEW_PROCESS_CHECKS {
            if let Some(process) = ProcessInfo::newest()?
                && process.id.start_ticks >= self.supervisor.start_ticks
                && process.id.pid != getpid().as_raw_pid()
                && !self.known.contains(&process.id)
                && (self.is_supervisors_child(&process)? || self.recognises(&process)?)
            {
                process.id.signal(Signal::STOP)?;
                self.known.insert(process.id);
            }
        }
        Ok(self.known.len() > known_before)
    }

    fn is_supervisors_child(&self, process: &ProcessInfo) -> io::Result<bool> {
        Ok(process.parent == self.supervisor.pid && self.supervisor.is_alive()?)
    }

    /// Sends SIGSTOP until a scan finds nobody new, and returns the living members, parents first.
    /// They are frozen in that order because a shell with job control moves on when its child stops.
    pub fn freeze(&mut self) -> io::Result<Vec<ProcessIdentity>> {
        let mut deadline = None;
        let mut seen = HashSet::new();
        loop {
            let members = self.scan()?;
            // Counted from the first scan's end, which on a busy host can be long in coming.
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + FREEZE_TIMEOUT);
            // A new zombie counts as growth: it may have forked just before it ended.
            let seen_before = seen.len();
            for member in &members {
                if seen.insert(member.id) && member.alive {
                    member.id.signal(Signal::STOP)?;
                }
            }
            if seen.len() == seen_before || Instant::now() >= deadline {
                return Ok(members.iter().filter(|m| m.alive).map(|m| m.id).collect());
            }
        }
    }
}

/// The processes that are `marked` or descend from one that is, each after its parent.
fn members(
    processes: &[ProcessInfo],
    marked: impl Fn(&ProcessInfo) -> io::Result<bool>,
) -> io::Result<Vec<ProcessInfo>> {
    let by_pid: HashMap<_, _> = processes.iter().map(|p| (p.id.pid, p.id)).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for process in processes {
        // A scan takes time. A "parent" younger than its child has only taken over the PID.
        let parent = by_pid.get(&process.parent);
        let parent = parent.filter(|parent| parent.start_ticks <= process.id.start_ticks);
        children.entry(parent.copied()).or_default().push(process);
    }

    let mut members = Vec::new();
    let mut pending = vec![(None, false)];
    while let Some((parent, parent_is_member)) = pending.pop() {
        for process in children.remove(&parent).unwrap_or_default() {
            let is_member = parent_is_member || marked(process)?;
            if is_member {
                members.push(*process);
            }
            pending.push((Some(process.id), is_member));
        }
    }
    Ok(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Processes are given as (PID, parent, start time).
    fn member_pids(table: &[(i32, i32, u64)], marked: &[i32]) -> Vec<i32> {
        let process = |&(pid, parent, start_ticks)| ProcessInfo {
            id: ProcessIdentity { pid, start_ticks },
            parent,
            session: 0,
            alive: true,
            frozen: false,
        };
        let processes: Vec<_> = table.iter().map(process).collect();
        let members = members(&processes, |process| Ok(marked.contains(&process.id.pid)));
        members.unwrap().iter().map(|member| member.id.pid).collect()
    }

    #[test]
    fn parents_come_first_even_when_pids_have_wrapped() {
        let table = [(2, 3, 7), (3, 900, 7), (4, 800, 7), (800, 1, 5), (900, 800, 6)];
        assert_eq!(member_pids(&table, &[2, 900]), [900, 3, 2]);
    }

    #[test]
    fn a_member_does_not_adopt_the_children_of_its_pids_last_owner() {
        assert_eq!(member_pids(&[(5, 6, 10), (6, 1, 20)], &[6]), [6]);
    }
}
