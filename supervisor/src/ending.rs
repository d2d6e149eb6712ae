//! Ending an attempt from outside its supervisor, and learning how it ended.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use remora_core::attempt::IN_DOUBT_OUTPUT;
use remora_core::workflow::parse_outputs;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::background::MainProcess;
use crate::log::LogCopier;
use crate::process::{ProcessIdentity, ProcessInfo};
use crate::record::{AbortRecord, EndRecord, ExitRecord, StartRecord, Started, StopRecord};
use crate::tree::Tree;
use crate::{Error, Folder, Signalled};

/// [`Exit::outputs`] is one byte longer than this if the task wrote more.
pub const MAX_OUTPUTS_BYTES: usize = 256 * 1024;

/// How long processes get to die of SIGKILL before they are reported as survivors.
pub(crate) const KILL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a process gets to stop, or to be reaped, before a fence judges.
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How the task's main process ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub status: Status,
    /// A stop came first, so the status is not the task's own.
    pub stopped: bool,
    pub at: SystemTime,
    /// The contents of `$REMORA_OUTPUT`; empty unless that is a regular, readable file.
    #[serde(with = "crate::remote::as_base64")]
    pub outputs: Vec<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signalled: Option<Signalled>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(i32),
    Signal(i32),
    /// The program did not run, and why.
    NotLaunched(String),
    /// The supervisor gave the attempt up because its log could not be written, work that it left
    /// in the background was killed, or it ran out of memory. It may have done any part of its work.
    Aborted(String),
}

/// How an attempt ended. In every case, none of its processes runs or ever will.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    NeverStarted,
    /// A fence ended it.
    Killed,
    /// It ended without an exit record: the machine restarted, or the supervisor was signalled.
    Vanished,
    /// It ended by itself, or after a stop.
    Exited(Exit),
}

impl Folder {
    /// Has the supervisor send SIGTERM to the whole tree, and SIGKILL after `grace`. Returns at
    /// once. If it is repeated, the first grace stands. Before a start, it leaves a tombstone.
    pub fn stop(&self, grace: Duration) -> io::Result<()> {
        if !self.forbid_start()? {
            return Ok(());
        }
        self.tell_supervisor(|| self.write_once(&StopRecord { grace }).map(drop))
    }

    /// The ending, or `None` while something runs or still could. Kills nothing. If
    /// there is none although the supervisor has ended, [`fence`](Self::fence) finishes the job.
    pub fn probe(&self) -> io::Result<Option<Ending>> {
        let started = match self.read()? {
            None => return Ok(None),
            Some(StartRecord::Tombstone) => return Ok(Some(Ending::NeverStarted)),
            Some(StartRecord::Started(started)) => started,
        };
        if self.owes_teardown(&started)? {
            return Ok(None);
        }
        // The usual case needs no search.
        if let Some(end) = self.finished_exit()? {
            return self.ending(&started, end).map(Some);
        }
        if let Some(mut tree) = Tree::of(self, &started)? {
            if !tree.is_gone()? {
                return Ok(None);
            }
            self.await_exit_record(&started)?;
        }
        // A fence that has just killed the last orphan may still hold its output in the pipe.
        copy_last_output(LogCopier::for_outsider(self).as_mut());
        self.ending(&started, self.read()?.unwrap_or(EndRecord::Vanished)).map(Some)
    }

    /// Makes sure that nothing of the attempt runs, now or later: leaves a tombstone, kills the
    /// whole tree, waits until it is gone, and runs any teardown. May be repeated, and gives the
    /// same answer.
    ///
    /// After any error the kill is unconfirmed.
    pub fn fence(&self) -> Result<Ending, Error> {
        let failed = Error::io("fence", self.path());
        if !self.forbid_start().map_err(&failed)? {
            return Ok(Ending::NeverStarted);
        }
        let hold = self.hold().and_then(|hold| hold.ok_or_else(being_removed)).map_err(&failed)?;
        let started = hold.started.clone();
        let mut tree = Tree::of(self, &started).map_err(&failed)?;
        let verdict = self.freeze_and_judge(&started, tree.as_mut()).map_err(&failed)?;
        // The tree is killed even if the disk takes no record. The `start` record already forbids
        // another start, so the only loss is that a later fence says "vanished".
        let _ = self.write_once(&verdict);
        if let Some(tree) = &mut tree {
            // The kill goes ahead without this record too.
            let _ = self.abort_if_session_lives(tree);
            // Only its supervisor can kill such a tree, and does once it has woken and read the verdict.
            if matches!(verdict, EndRecord::Killed) && tree.is_out_of_sight().unwrap_or(false) {
                let _ = self.wake_by_remark(
                    "a fence cannot see the task's processes, and asks their supervisor to kill them",
                );
            }
        }
        // Opened before the kill, since a pipe's contents go with the last process that holds it.
        let mut copier = LogCopier::for_outsider(self);
        if let Some(tree) = &mut tree
            && !kill(tree, started.supervisor, copier.as_mut()).map_err(&failed)?
        {
            // Thawed, the supervisor ends by itself when the survivors do.
            let survivors = tree.living().map_err(&failed)?;
            started.supervisor.signal(Signal::CONT).map_err(&failed)?;
            return Err(Error::Survivors(survivors));
        }
        self.remove_credentials();
        if self.owes_teardown(&started).map_err(&failed)? {
            self.tear_down().map_err(Error::Teardown)?;
        }
        let end = self.read().map_err(&failed)?.unwrap_or(verdict);
        self.ending(&started, end).map_err(&failed)
    }

    /// Leaves a tombstone, and tells whether a start came first.
    fn forbid_start(&self) -> io::Result<bool> {
        if self.read::<StartRecord>()?.is_none() {
            self.create_for_tombstone()?;
            self.write_once(&StartRecord::Tombstone)?;
        }
        match self.read()? {
            Some(StartRecord::Started(_)) => Ok(true),
            Some(StartRecord::Tombstone) => Ok(false),
            None => Err(being_removed()),
        }
    }

    /// Freezes the tree, and returns the record that a fence writes unless there is an ending
    /// already.
    fn freeze_and_judge(
        &self,
        started: &Started,
        tree: Option<&mut Tree>,
    ) -> io::Result<EndRecord> {
        let Some(tree) = tree else { return Ok(EndRecord::Vanished) };
        // Frozen first, or the task could finish after a verdict that has it run again.
        tree.freeze()?;
        // The supervisor records an exit before it reaps the process. So its zombie child may
        // be a task that has finished, and so may one that the signal has yet to stop.
        let deadline = Instant::now() + RECORD_TIMEOUT;
        let supervisor = started.supervisor;
        for child in tree.scan()?.iter().filter(|process| process.parent == supervisor.pid) {
            while let Some(child) = child.id.info()?
                && !child.frozen
                && supervisor.is_alive()?
                && Instant::now() < deadline
            {
                if !child.alive {
                    supervisor.signal(Signal::CONT)?;
                }
                sleep(POLL_INTERVAL);
            }
        }
        self.await_exit_record(started)?;
        Ok(if tree.is_gone()? { EndRecord::Vanished } else { EndRecord::Killed })
    }

    /// Waits for the record of a main process that has exited. Its supervisor writes that before it
    /// reaps the process, and so does the fork server for an orphan. If they are too slow this fails,
    /// since any verdict could have a finished task run again. The tree must be frozen or gone.
    fn await_exit_record(&self, started: &Started) -> io::Result<()> {
        let began = Instant::now();
        let Some(MainProcess { pid, .. }) = self.main_process()? else { return Ok(()) };
        while let Some(main) = ProcessInfo::read(pid)?.filter(|it| it.session == pid && !it.frozen)
            && self.read::<EndRecord>()?.is_none()
        {
            let mut recorders = started.fork_server.into_iter().chain([started.supervisor]);
            match recorders.find(|recorder| recorder.pid == main.parent) {
                Some(recorder) if !main.alive && recorder.is_alive()? => {
                    if began.elapsed() >= KILL_TIMEOUT {
                        let pid = recorder.pid;
                        return Err(io::Error::other(format!(
                            "the task has exited, and PID {pid} has not recorded that yet"
                        )));
                    }
                    recorder.signal(Signal::CONT)?;
                }
                _ if began.elapsed() >= RECORD_TIMEOUT => break,
                // The supervisor's living children have had their time to stop.
                _ if main.alive && started.supervisor.is_alive()? => break,
                _ => {}
            }
            sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// For the supervisor: what a probe would say, unless that takes a search or a teardown.
    pub(crate) fn finished_ending(&self) -> io::Result<Option<Ending>> {
        match (self.read()?, self.finished_exit()?) {
            (Some(StartRecord::Started(started)), Some(end))
                if !self.owes_teardown(&started)? =>
            {
                self.ending(&started, end).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn ending(&self, started: &Started, end: EndRecord) -> io::Result<Ending> {
        if let EndRecord::Vanished = end {
            // With its supervisor gone, only the cgroup can still tell why the task died.
            let _ = self.abort_if_out_of_memory();
        }
        if let EndRecord::Exited(..) | EndRecord::Vanished = end
            && let Some(AbortRecord { reason, stopped }) = self.read()?
        {
            let (status, at) = (Status::Aborted(reason), self.written_at::<AbortRecord>()?);
            // A supervisor that has given up no longer masks outputs, so they may lack the flag.
            let outputs =
                if self.is_in_doubt()? { in_doubt_outputs() } else { self.read_outputs()? };
            let signalled = self.signalled()?;
            return Ok(Ending::Exited(Exit { status, stopped, at, outputs, signalled }));
        }
        Ok(match end {
            EndRecord::NeverStarted => Ending::NeverStarted,
            EndRecord::Killed => self.unless_in_doubt(Ending::Killed)?,
            EndRecord::Vanished => self.unless_in_doubt(Ending::Vanished)?,
            EndRecord::Exited(ExitRecord { status, stopped, unix_micros, outputs_bytes }) => {
                let outputs = self.read_outputs()?;
                // A power cut can keep the record and lose the outputs, or cut background work
                // short after an exit with code 0. Neither counts as a success.
                let is_incomplete = (outputs.len() as u64) < outputs_bytes
                    || (status == Status::Code(0) && self.lock_path().try_exists()?);
                if is_incomplete && !started.in_this_boot()? {
                    return self.unless_in_doubt(Ending::Vanished);
                }
                let at = SystemTime::UNIX_EPOCH + Duration::from_micros(unix_micros);
                Ending::Exited(Exit { status, stopped, at, outputs, signalled: self.signalled()? })
            }
        })
    }

    /// A task that was cut short after it said that its work may be done must not simply start
    /// again. Its other outputs stay here, since nobody has masked them.
    fn unless_in_doubt(&self, ending: Ending) -> io::Result<Ending> {
        if !self.is_in_doubt()? {
            return Ok(ending);
        }
        Ok(Ending::Exited(Exit {
            status: Status::Aborted("its work may have been done by then".to_owned()),
            stopped: false,
            at: self.outputs_path().metadata()?.modified()?,
            outputs: in_doubt_outputs(),
            signalled: None,
        }))
    }

    fn is_in_doubt(&self) -> io::Result<bool> {
        let outputs = parse_outputs(&self.read_unmasked_outputs()?).unwrap_or_default();
        Ok(outputs.get(IN_DOUBT_OUTPUT).is_some_and(|flag| !flag.trim().is_empty()))
    }
}

fn being_removed() -> io::Error {
    io::Error::other("the folder is being removed")
}

pub(crate) fn in_doubt_outputs() -> Vec<u8> {
    format!("{IN_DOUBT_OUTPUT}=true").into()
}

/// Kills the tree, and tells whether it went in time.
fn kill(
    tree: &mut Tree,
    supervisor: ProcessIdentity,
    mut copier: Option<&mut LogCopier>,
) -> io::Result<bool> {
    let deadline = Instant::now() + KILL_TIMEOUT;
    while !tree.is_gone()? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        if tree.kill()? {
            // The log first, since the worker takes the log to be complete once the supervisor has
            // ended.
            copy_last_output(copier.as_deref_mut());
            supervisor.signal(Signal::KILL)?;
        }
        sleep(POLL_INTERVAL);
    }
    copy_last_output(copier);
    Ok(true)
}

/// Saves the last output of a task whose processes are gone. An ending does not depend on it.
fn copy_last_output(copier: Option<&mut LogCopier>) {
    let _ = copier.map(LogCopier::flush);
}
