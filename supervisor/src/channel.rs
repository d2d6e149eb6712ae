//! The socket between a worker and a supervisor that it has started, and the worker's end of it.
//!
//! Each message is a line of JSON. The supervisor sends a [`Greeting`] once. Then, for each attempt,
//! the worker sends the folder's path and the [`Launch`](crate::Launch), and the supervisor sends an
//! empty line whenever the log has grown, and a [`Summary`] at the end. The folder says all of that
//! too, so nothing is lost with the socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde::{Deserialize, Serialize};

use crate::process::ProcessIdentity;
use crate::{Ending, LogPiece};

/// The most log that a [`Summary`] carries.
pub const SUMMARY_LOG_BYTES: usize = 32 << 10;
const READ_BYTES: usize = 1024;
/// Bounds the wait for the last steps of a supervisor's exit.
const EXIT_TIMEOUT: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub supervisor: ProcessIdentity,
    pub fork_server: ProcessIdentity,
}

/// What a worker needs to report an attempt, without going to the disk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    /// As [`Folder::probe`](crate::Folder::probe) gives it.
    pub ending: Ending,
    /// The end of the log.
    pub log: LogPiece,
    /// False if the task may have left the disk too full for more attempts.
    pub has_room: bool,
    /// The supervisor waits for another attempt.
    pub(crate) stays: bool,
}

#[derive(Debug)]
pub enum News {
    /// The log has grown.
    Printed,
    /// The attempt is over, and its whole tree is gone.
    Finished(Box<Summary>),
    /// The supervisor has ended. The folder tells what became of the attempt.
    Gone,
}

/// A worker's end of the socket. A supervisor with no attempt ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Channel {
    pub socket: UnixStream,
    /// Where the fork server looks for this supervisor's attempt, should the supervisor be killed.
    pub attempts_dir: PathBuf,
    greeting: Option<Greeting>,
}

impl Channel {
    pub fn new(socket: UnixStream, attempts_dir: PathBuf) -> Self {
        Self { socket, attempts_dir, greeting: None }
    }

    /// Waits for the greeting of a new supervisor. Fails if the supervisor has ended.
    pub fn greeting(&mut self) -> io::Result<Greeting> {
        let missing = || io::Error::other("no process could be made for it");
        let greeting = match self.greeting {
            Some(greeting) => greeting,
            None => {
                let line = BufReader::new(&self.socket).lines().next().ok_or_else(missing)??;
                *self.greeting.insert(serde_json::from_str(&line)?)
            }
        };
        // A supervisor with no attempt sends nothing more, so only its end makes this readable.
        if is_readable(&self.socket) { Err(missing()) } else { Ok(greeting) }
    }

    /// The kernel closes a process's socket a moment before that process has ended. A fence in between
    /// would find a living supervisor, and call an aborted attempt killed.
    fn await_exit(&self) {
        if let Some(Ok(Some(pidfd))) = self.greeting.map(|it| it.supervisor.pidfd()) {
            let mut fds = [PollFd::new(&pidfd, PollFlags::IN)];
            let _ = rustix::io::retry_on_intr(|| poll(&mut fds, Some(&EXIT_TIMEOUT)));
        }
    }
}

/// The supervisor of one attempt. Its descriptor becomes readable when there is [`News`]. Dropping
/// it harms nothing: the supervisor sees the attempt through, and then ends.
#[derive(Debug)]
pub struct Supervisor(Handle);

#[derive(Debug)]
enum Handle {
    Own {
        channel: Channel,
        unread: Vec<u8>,
        /// It has finished, and waits for another attempt.
        is_idle: bool,
    },
    /// The pidfd of one that has lost its socket, and so ends with this attempt.
    Adopted(OwnedFd),
}

impl Supervisor {
    pub(crate) fn own(channel: Channel) -> Self {
        Self(Handle::Own { channel, unread: Vec::new(), is_idle: false })
    }

    pub(crate) fn adopted(pidfd: OwnedFd) -> Self {
        Self(Handle::Adopted(pidfd))
    }

    /// Whether it sends [`News::Printed`]. One that an earlier worker started cannot.
    pub fn announces_output(&self) -> bool {
        matches!(self.0, Handle::Own { .. })
    }

    /// Waits only for an exit that is under way. After `None`, wait until the descriptor is readable.
    pub fn news(&mut self) -> Option<News> {
        let (channel, unread, is_idle) = match &mut self.0 {
            Handle::Adopted(pidfd) => return is_readable(pidfd).then_some(News::Gone),
            Handle::Own { channel, unread, is_idle } => (channel, unread, is_idle),
        };
        while !unread.ends_with(b"\n") {
            unread.reserve(READ_BYTES);
            match recv(&channel.socket, spare_capacity(unread), RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return None,
                Ok((0, _)) | Err(_) => {
                    channel.await_exit();
                    return Some(News::Gone);
                }
                Ok(_) => {}
            }
        }
        let lines = std::mem::take(unread);
        if lines.trim_ascii().is_empty() {
            return Some(News::Printed);
        }
        let summary: Option<Box<Summary>> = serde_json::from_slice(&lines).ok();
        *is_idle = summary.as_ref().is_some_and(|it| it.stays);
        Some(summary.map_or(News::Gone, News::Finished))
    }

    pub(crate) fn into_idle(self) -> Option<Channel> {
        match self.0 {
            Handle::Own { channel, is_idle: true, .. } => Some(channel),
            _ => None,
        }
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Handle::Own { channel, .. } => channel.socket.as_fd(),
            Handle::Adopted(pidfd) => pidfd.as_fd(),
        }
    }
}

impl AsRawFd for Supervisor {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

pub(crate) fn is_readable(fd: impl AsFd) -> bool {
    let mut fds = [PollFd::new(&fd, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut fds, Some(&Timespec::default()))) != Ok(0)
}

/// Sends one line of JSON, with one system call if it fits in the socket.
pub(crate) fn send_line(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

/// Never waits: a worker whose socket is full has such lines to read already.
pub(crate) fn announce_output(socket: &UnixStream) {
    let _ = send(socket, b"\n", SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}
