//! The supervisor's signal handling.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::time::Duration;

use libc::{c_int, sigset_t};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::Status;

/// The signals by which a service manager or a person asks a process to end.
const TERMINATING: [c_int; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];

/// Blocks every signal, to be taken by [`SignalFd::wait`], and restores the default dispositions: an ignored
/// signal would stay ignored in the task, and an ignored SIGCHLD would discard its exit status.
pub fn block_all() {
    block_only(1..=libc::SIGRTMAX());
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: this installs no handler. It fails, harmlessly, for signals that cannot be changed.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Gives this process an empty signal mask, and a session of its own so that `kill 0` in a script
/// does not reach the supervisor.
pub fn isolate() -> io::Result<()> {
    rustix::process::setsid()?;
    block_only([]);
    Ok(())
}

/// A signalfd, readable while a signal of interest is pending.
pub struct SignalFd(OwnedFd);

impl SignalFd {
    pub fn open() -> io::Result<Self> {
        // SAFETY: the set is valid for the call.
        match unsafe { libc::signalfd(-1, &set_of(of_interest()), libc::SFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and has no other owner.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// Sleeps until a child ends, a signal of interest comes, `output` is readable, or the time is
    /// up. Tells whether this process was asked to terminate.
    pub fn wait(&self, output: impl AsFd, timeout: Option<Duration>) -> io::Result<bool> {
        let timeout = timeout.map(TryInto::try_into).transpose().map_err(io::Error::other)?;
        let mut fds = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(&output, PollFlags::IN)];
        match poll(&mut fds, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(take(of_interest())),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn of_interest() -> impl Iterator<Item = c_int> {
    TERMINATING.into_iter().chain([libc::SIGCHLD, libc::SIGCONT])
}

/// Whether a request to terminate has come that [`SignalFd::wait`] has not reported.
pub fn terminated() -> bool {
    take(TERMINATING)
}

/// A child that has ended, if there is one. It is left as a zombie.
pub fn ended_child() -> io::Result<Option<(Pid, Status)>> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes are a valid `siginfo_t`, with PID 0. `waitid` leaves it so, or fills in the
    // fields of a SIGCHLD, which are the ones read here.
    let (pid, code, number) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        if libc::waitid(libc::P_ALL, 0, &mut info, options) == -1 {
            return Err(io::Error::last_os_error());
        }
        (info.si_pid(), info.si_code, info.si_status())
    };
    let status =
        if code == libc::CLD_EXITED { Status::Code(number) } else { Status::Signal(number) };
    Ok(Pid::from_raw(pid).map(|pid| (pid, status)))
}

/// Takes one of the signals if any is pending, and tells whether it was a request to terminate.
fn take(signals: impl IntoIterator<Item = c_int>) -> bool {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the timeout are valid for the call, and the details may be null.
    TERMINATING.contains(&unsafe { libc::sigtimedwait(&set_of(signals), null_mut(), &timeout) })
}

fn block_only(signals: impl IntoIterator<Item = c_int>) {
    // SAFETY: the set is valid for the call, and the old mask may be null.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(signals), null_mut()) };
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: `sigemptyset` initialises the set, and `sigaddset` refuses a signal out of range.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}
