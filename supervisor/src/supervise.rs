//! A supervisor's work on one attempt: it launches the task, records its exit, and sees its tree to
//! the end.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::time::{Duration, Instant, SystemTime};

use remora_core::secret::Mask;
use rustix::io::{Errno, FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::{Pid, WaitOptions, fchdir, getpid, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdout};

use crate::background::MainProcess;
use crate::channel::announce_output;
use crate::ending::KILL_TIMEOUT;
use crate::hold::is_held;
use crate::lifetime::Context;
use crate::log::LogCopier;
use crate::process::ProcessInfo;
use crate::record::{AbortRecord, EndRecord, ExitRecord, StopRecord};
use crate::sandbox::{HiddenPaths, Sandbox};
use crate::spawn::spawn;
use crate::tree::Tree;
use crate::{Error, Folder, Launch, Status, signals};

/// The descriptor of `tree.lock`. It avoids those that scripts pick: 3 to 9, round numbers, and
/// bash's own 255.
const LOCK_FD: RawFd = 187;
/// How long processes left behind get to end by themselves, as a `tee` does once it has flushed.
pub const LEFTOVER_GRACE: Duration = Duration::from_secs(1);
/// From SIGTERM to SIGKILL, unless a stop gives the grace.
const DEFAULT_GRACE: Duration = Duration::from_secs(3);
/// The supervisor is woken by signals. It polls only while it has a reason to expect a change that
/// may bring none.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The worker hears of new output this much later, so a flood makes few messages and a quick task none.
const ANNOUNCE_DELAY: Duration = Duration::from_millis(50);

/// Returns once the attempt's tree is gone. `dir` is the open folder.
pub fn supervise(
    context: &Context,
    folder: &Folder,
    dir: &File,
    launch: &Launch,
) -> io::Result<()> {
    // The supervisor locks and then looks for a fence, while a fence writes its record and then
    // looks at the lock. So even a fence that cannot see this process either prevents the launch or
    // knows that something lives. For the same reason, the pipe is made before the check.
    let lock = lock_tree(folder);
    let mask = (!launch.secrets.is_empty()).then(|| Mask::new(&launch.secrets));
    let pipe = LogCopier::create(folder, mask.as_ref());
    if folder.read::<EndRecord>()?.is_some() {
        return Ok(());
    }
    let task = match (&lock, pipe) {
        (Err(error), _) => Err(format!("cannot lock the attempt's folder: {error}")),
        (_, Err(error)) => Err(format!("cannot make the pipe for its output: {error}")),
        _ if folder.read::<StopRecord>()?.is_some() => Err("it was stopped first".to_owned()),
        (Ok(lock), Ok((copier, output))) => {
            start_task(folder, launch, lock, output).map(|task| (task, copier))
        }
    };
    match task {
        Ok((Launched { pid, hint }, copier)) => {
            let supervision = Supervision {
                folder,
                tree: Tree::below(context.me, context.table.clone()),
                task: Some(pid),
                session: (!launch.may_leave_work).then_some(pid),
                hint,
                terminated: false,
                copier,
                mask,
                aborted: false,
            };
            supervision.until_gone(context, dir)?;
        }
        Err(reason) => record_exit(folder, Status::NotLaunched(reason))?,
    }
    folder.remove_credentials();
    if launch.teardown.is_some() {
        // A helper that the command leaves behind must not pass for a member of the tree.
        lock.iter().try_for_each(|lock| fcntl_setfd(lock, FdFlags::CLOEXEC))?;
        if let Err(cause) = folder.tear_down() {
            log_remark(format_args!("the attempt cannot end until its work is removed: {cause}"));
        }
    }
    folder.sync_artifacts(&launch.artifacts);
    if lock.is_ok() {
        fs::remove_file(folder.lock_path())?;
    }
    Ok(())
}

/// Takes the tree's lock, on a descriptor that the task will inherit.
fn lock_tree(folder: &Folder) -> io::Result<OwnedFd> {
    let file = File::create(folder.lock_path())?;
    file.lock()?;
    let inherited = fcntl_dupfd_cloexec(file, LOCK_FD)?;
    fcntl_setfd(&inherited, FdFlags::empty())?;
    Ok(inherited)
}

/// The task's main process.
struct Launched {
    pid: Pid,
    /// A remark for the log, in case the task fails.
    hint: Option<String>,
}

/// Launches the task, or says why not.
fn start_task(
    folder: &Folder,
    launch: &Launch,
    lock: &OwnedFd,
    output: File,
) -> Result<Launched, String> {
    let cannot_limit = |error| format!("cannot put it in a cgroup with its limits: {error}");
    let enter_cgroup = match create_cgroup(folder, launch) {
        Err(error) if launch.limited.is_some() => return Err(cannot_limit(error)),
        // Without a cgroup, the tree can still be found by its key and its lock.
        created => created.ok(),
    };
    let become_user = launch.user.as_ref().map(|user| user.hand_over_folder(folder)).transpose();
    let become_user =
        become_user.map_err(|error| format!("cannot hand its folder to its user: {error}"))?;
    let work_dir = File::open(folder.work_dir())
        .map_err(|error| format!("cannot enter its working directory: {error}"))?;
    let spawn_in = |sandbox: Option<Sandbox>| {
        let (was_refused, is_unlimited) = (Cell::new(false), Cell::new(false));
        let prepare = || {
            dup2_stdout(&output)?;
            dup2_stderr(&output)?;
            fchdir(&work_dir)?;
            signals::isolate()?;
            let (pid, may_leave_work) = (getpid().as_raw_pid(), launch.may_leave_work);
            MainProcess { pid, may_leave_work }.note_in(lock);
            let entered = enter_cgroup.as_ref().map_or(Ok(()), |enter| enter());
            if launch.limited.is_some() {
                entered.inspect_err(|_| is_unlimited.set(true))?;
            }
            sandbox
                .as_ref()
                .map_or(Ok(()), Sandbox::enter)
                .inspect_err(|_| was_refused.set(true))?;
            become_user.as_ref().map_or(Ok(()), |switch| switch())
        };
        #[expect(unsafe_code)]
        // SAFETY: a supervisor has one thread and no handler. Besides system calls, `prepare` only
        // sets a flag, which is sound wherever it is cut short.
        match unsafe { spawn(launch, prepare) } {
            Err(refusal) if was_refused.get() => Err(refusal),
            Err(error) if is_unlimited.get() => Ok(Err(cannot_limit(error))),
            spawned => Ok(spawned.map_err(|error| cannot_run(&launch.program, &error))),
        }
    };
    if launch.hidden.is_empty() {
        let pid = spawn_in(launch.is_sandboxed.then(Sandbox::against_tracing).flatten());
        let pid = pid.map_err(|error| format!("cannot enter its sandbox: {error}"))??;
        return Ok(Launched { pid, hint: None });
    }
    let cannot_hide = |error| format!("cannot hide the worker's files from it: {error}");
    let hidden = HiddenPaths::resolve(&launch.hidden).map_err(cannot_hide)?;
    let no_mounts = match hidden.by_mounts().map(Some).and_then(spawn_in) {
        Ok(spawned) => return Ok(Launched { pid: spawned?, hint: None }),
        Err(refusal) => refusal,
    };
    let spawned = hidden.by_landlock().map(Some).and_then(spawn_in).map_err(|no_landlock| {
        format!(
            "cannot hide the worker's files from it with a mount namespace ({no_mounts}) or with \
             Landlock ({no_landlock}): allow one, or use --no-sandbox and no --hide"
        )
    })?;
    let closed: Vec<_> = hidden.ancestors().iter().map(|dir| dir.display().to_string()).collect();
    let hint = format!(
        "in case permission was denied: the task's sandbox lets it add or remove nothing directly in {}",
        closed.join(", ")
    );
    Ok(Launched { pid: spawned?, hint: Some(hint) })
}

/// Makes the attempt's cgroup with its limits, and returns a function that moves its caller into it.
fn create_cgroup(
    folder: &Folder,
    launch: &Launch,
) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
    let cgroup = folder.cgroup()?.ok_or(ErrorKind::NotFound)?;
    let enter = cgroup.create()?;
    launch.limited.iter().try_for_each(|limited| cgroup.set_limits(limited.limits))?;
    Ok(enter)
}

fn cannot_run(program: &str, error: &io::Error) -> String {
    let cause = match error.kind() {
        ErrorKind::NotFound => "the program, or its interpreter, was not found",
        ErrorKind::ArgumentListTooLong => "its arguments or environment are too long",
        ErrorKind::InvalidInput => "its arguments or environment contain a NUL character",
        _ => &error.to_string(),
    };
    // The reason has to fit in a record.
    format!("cannot run `{program:.120}`: {cause}")
}

pub fn record_exit(folder: &Folder, status: Status) -> io::Result<()> {
    // First, so that an exit with code 0 is never on record alone.
    folder.abort_if_out_of_memory()?.into_iter().for_each(log_remark);
    let stopped = folder.read::<StopRecord>()?.is_some();
    let unix_micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    let outputs_bytes = folder.read_outputs()?.len() as u64;
    let end = EndRecord::Exited(ExitRecord { status, stopped, unix_micros, outputs_bytes });
    folder.write_once(&end).map(drop)
}

/// Adds a line to the task's log. A full disk is no reason to stop supervising.
pub fn log_remark(text: impl Display) {
    let _ = io::stderr().write_all(format!("remora: {text}\n").as_bytes());
}

/// How far the ending of the tree has come.
#[derive(Clone, Copy)]
enum Phase {
    Running,
    /// The main process has exited, and others have not.
    Lingering {
        since: Instant,
    },
    /// SIGTERM was sent.
    Terminating {
        since: Instant,
        grace: Duration,
    },
    Killing {
        since: Instant,
    },
    /// SIGKILL has not helped, and the log says so. Leaving would hide the survivors from a fence.
    Stuck,
}

impl Phase {
    /// How long to sleep before the next step, unless something happens.
    fn time_to_next_step(self) -> Option<Duration> {
        match self {
            Self::Running => None,
            Self::Stuck => Some(POLL_INTERVAL),
            Self::Lingering { since } => Some(LEFTOVER_GRACE.saturating_sub(since.elapsed())),
            Self::Terminating { since, grace } => {
                Some(grace.saturating_sub(since.elapsed()).min(POLL_INTERVAL))
            }
            Self::Killing { .. } => Some(Duration::from_millis(20)),
        }
    }
}

/// Tells the worker that the log has grown, so that it need not look.
#[derive(Default)]
struct Announcer {
    announced_size: u64,
    due: Option<Instant>,
}

impl Announcer {
    /// Returns how soon to call it again.
    fn update(&mut self, context: &Context, log_size: u64) -> Option<Duration> {
        let now = Instant::now();
        if self.due.take_if(|due| *due <= now).is_some() {
            announce_output(&context.socket);
            self.announced_size = log_size;
        } else if log_size != self.announced_size {
            self.due.get_or_insert(now + ANNOUNCE_DELAY);
        }
        self.due.map(|due| due - now)
    }
}

struct Supervision<'a> {
    folder: &'a Folder,
    tree: Tree,
    /// The main process, until it has exited.
    task: Option<Pid>,
    /// The main process's session, if killing what it leaves there fails the attempt.
    session: Option<Pid>,
    /// See [`Launched::hint`].
    hint: Option<String>,
    /// The supervisor itself was asked to terminate.
    terminated: bool,
    copier: LogCopier,
    mask: Option<Mask>,
    /// The log could not be written.
    aborted: bool,
}

impl Supervision<'_> {
    fn until_gone(mut self, context: &Context, dir: &File) -> io::Result<()> {
        let (mut phase, mut announcer, mut timeout) = (Phase::Running, Announcer::default(), None);
        loop {
            self.terminated |= context.signal_fd.wait(&self.copier, timeout)?;
            let any_remain = self.reap_children()?;
            // After reaping, so that the last round copies all that the last process wrote.
            self.move_output();
            if !any_remain {
                self.write_or_abort(LogCopier::finish);
                self.mask_outputs();
                // A process that outlived the main one may have been killed since.
                self.folder.abort_if_out_of_memory()?.into_iter().for_each(log_remark);
                return Ok(());
            }
            // Asked before the records are read. Whoever writes one later has yet to signal.
            let must_poll = is_held(dir) || self.folder.awaits_savepoint();
            phase = self.advance(phase)?;
            let timeouts = [
                phase.time_to_next_step(),
                must_poll.then_some(POLL_INTERVAL),
                announcer.update(context, self.copier.log_size().unwrap_or(u64::MAX)),
            ];
            timeout = timeouts.into_iter().flatten().min();
        }
    }

    /// Empties the pipe into the log.
    fn move_output(&mut self) {
        if self.aborted {
            // It fails only if the task has read the pipe empty itself.
            let _ = self.copier.discard();
        }
        self.write_or_abort(LogCopier::flush);
    }

    fn mask_outputs(&mut self) {
        if let Some(mask) = self.mask.clone() {
            let folder = self.folder;
            self.write_or_abort(|_| folder.mask_outputs(&mask));
        }
    }

    /// Writes the task's log or outputs. If that fails, the attempt is aborted.
    fn write_or_abort(&mut self, write: impl FnOnce(&mut LogCopier) -> io::Result<()>) {
        if !self.aborted
            && let Err(error) = write(&mut self.copier)
        {
            self.aborted = true;
            // Without the record the attempt has vanished, which is no success either.
            let _ =
                self.folder.write_once(&AbortRecord::for_log(&error, self.stop_record().is_some()));
        }
    }

    /// Reaps the children that have ended, and tells whether any remain.
    fn reap_children(&mut self) -> io::Result<bool> {
        loop {
            let (pid, status) = match signals::ended_child() {
                Ok(Some(child)) => child,
                Ok(None) => return Ok(true),
                Err(error) if Errno::from_io_error(&error) == Some(Errno::CHILD) => {
                    return Ok(false);
                }
                Err(error) => return Err(error),
            };
            // Record first: until then, the zombie tells a fence that there is an exit to wait for.
            if self.task.take_if(|task| *task == pid).is_some() {
                self.record_main_exit(status);
            } else if self.task.is_none() {
                self.check_leftover(pid)?;
            }
            waitpid(Some(pid), WaitOptions::empty())?;
        }
    }

    /// A service manager that ends the supervisor ends the background work too, which then only
    /// seems to have finished by itself.
    fn check_leftover(&mut self, ended: Pid) -> io::Result<()> {
        self.terminated |= signals::terminated();
        if self.terminated
            && let Some(session) = self.session
            && let Some(process) = ProcessInfo::read(ended.as_raw_pid())?
            && process.session == session.as_raw_pid()
        {
            self.abort_for(&[process]);
        }
        Ok(())
    }

    /// Aborts the attempt if it has left background work. Call it before the tree is signalled.
    fn abort_if_work_is_left(&mut self) -> io::Result<()> {
        if let (None, Some(session)) = (self.task, self.session) {
            let work = self.tree.living_in(session.as_raw_pid())?;
            self.abort_for(&work);
        }
        Ok(())
    }

    fn abort_for(&self, background_work: &[ProcessInfo]) {
        if let Err(error) = self.folder.abort_for_background_work(background_work) {
            log_remark(format_args!("cannot record that background work was killed: {error}"));
        }
    }

    fn record_main_exit(&mut self, status: Status) {
        // An exit counts only once all the output before it is in the log.
        self.move_output();
        self.mask_outputs();
        if self.aborted {
            return;
        }
        if status != Status::Code(0) && self.stop_record().is_none() {
            self.hint.iter().for_each(log_remark);
        }
        // A service manager signals the task too, which may well exit 0 with its work undone.
        self.terminated |= signals::terminated();
        let recorded = if self.terminated && self.stop_record().is_none() {
            log_remark("the supervisor was told to terminate, so the task's exit does not count");
            self.folder.write_once(&EndRecord::Vanished).map(drop)
        } else {
            record_exit(self.folder, status)
        };
        if let Err(error) = recorded {
            log_remark(format_args!("cannot record the task's exit: {error}"));
        }
    }

    fn stop_record(&self) -> Option<StopRecord> {
        self.folder.read().ok().flatten()
    }

    fn advance(&mut self, phase: Phase) -> io::Result<Phase> {
        if let (Phase::Running, Some(task)) = (phase, self.task) {
            // A failure is retried in the next round, until the request reaches its deadline.
            let _ = self.folder.deliver_savepoint_order(task);
        }
        let now = Instant::now();
        let given_up = self.terminated || self.aborted;
        let grace = self.stop_record().map(|stop| stop.grace).or(given_up.then_some(DEFAULT_GRACE));
        let fenced = matches!(self.folder.read(), Ok(Some(EndRecord::Killed)));
        Ok(match (phase, grace) {
            // The fence may have died, or may still be at work. SIGTERM comes with SIGCONT, which
            // would thaw the processes that it has frozen.
            (Phase::Running | Phase::Lingering { .. } | Phase::Terminating { .. }, _) if fenced => {
                self.tree.kill()?;
                Phase::Killing { since: now }
            }
            (Phase::Running, Some(grace)) => {
                self.abort_if_work_is_left()?;
                self.tree.terminate()?;
                Phase::Terminating { since: now, grace }
            }
            (Phase::Running, None) if self.task.is_none() => Phase::Lingering { since: now },
            (Phase::Lingering { since }, _) if now - since >= LEFTOVER_GRACE => {
                self.abort_if_work_is_left()?;
                log_remark("the task has exited; ending the processes that it left behind");
                self.tree.terminate()?;
                Phase::Terminating { since: now, grace: DEFAULT_GRACE }
            }
            (Phase::Terminating { since, grace }, _) if now - since >= grace => {
                log_remark(format_args!("still running {grace:?} after SIGTERM; sending SIGKILL"));
                self.tree.kill()?;
                Phase::Killing { since: now }
            }
            (Phase::Killing { since }, _) if now - since >= KILL_TIMEOUT => {
                log_remark(Error::Survivors(self.tree.living()?));
                Phase::Stuck
            }
            (Phase::Killing { .. } | Phase::Stuck, _) => {
                self.tree.kill()?;
                phase
            }
            (Phase::Running | Phase::Lingering { .. } | Phase::Terminating { .. }, _) => phase,
        })
    }
}
