//! The process that forks supervisors. Loading the program costs several times as much as most
//! tasks, so it is loaded once, and each supervisor is a fork of it.
//!
//! The worker asks for a supervisor by passing one end of a new socket to the fork server's stdin.
//! That socket is then the supervisor's [channel](crate::channel). Even a fork costs half as much as a
//! short task, so the worker keeps a supervisor that has finished for its next attempt. No supervisor
//! depends on the fork server. It outlives its worker only to record the exit of a task [whose
//! supervisor was killed](crate::orphans).

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{
    DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior, setsid,
};

use crate::channel::{Channel, Greeting};
use crate::data_dir::ATTEMPTS;
use crate::lifetime::{Fork, serve_attempts};
use crate::orphans::Orphans;
use crate::process::ProcessIdentity;
use crate::process_table::ProcessTable;
use crate::signals::SignalFd;
use crate::{DataDir, Supervisor, signals};

/// Bounds the wait for a fork server or a supervisor that is frozen.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(10);
/// How many supervisors may wait for an attempt.
const IDLE_LIMIT: usize = 64;

/// A worker's source of supervisors. Its process is started when it is first needed, and again if
/// it has died.
pub struct ForkServer {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    process: Mutex<Option<ServerProcess>>,
    /// The supervisors that have no attempt, the longest idle first. This lock is never held over a
    /// call that can wait.
    idle: Mutex<Vec<Channel>>,
}

impl ForkServer {
    /// The command must call [`serve`](Self::serve).
    pub fn new(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { command: Box::new(command), process: Mutex::default(), idle: Mutex::default() }
    }

    /// Has a supervisor forked ahead of need, so that the next start does not wait for one.
    pub fn prepare(&self, data_dir: &DataDir) -> io::Result<()> {
        self.prepare_for(&data_dir.path().join(ATTEMPTS))
    }

    pub(crate) fn prepare_for(&self, attempts_dir: &Path) -> io::Result<()> {
        if !self.idle.lock().unwrap().iter().any(|it| it.attempts_dir == attempts_dir) {
            self.keep(self.with_process(|process| process.request_fork(attempts_dir))?);
        }
        Ok(())
    }

    /// Keeps one of this server's supervisors for another attempt, if it has
    /// [finished](crate::News::Finished) and is fit for one. Never waits.
    pub fn take_back(&self, supervisor: Supervisor) {
        supervisor.into_idle().into_iter().for_each(|channel| self.keep(channel));
    }

    /// Lets all the idle supervisors end but one.
    pub fn shrink(&self) {
        self.idle.lock().unwrap().truncate(1);
    }

    fn keep(&self, channel: Channel) {
        let mut idle = self.idle.lock().unwrap();
        if idle.len() == IDLE_LIMIT {
            idle.remove(0);
        }
        idle.push(channel);
    }

    /// Anybody may have killed the fork server or an idle supervisor since the last start.
    pub(crate) fn take_supervisor(&self, attempts_dir: &Path) -> io::Result<(Channel, Greeting)> {
        let greet = |mut channel: Channel| channel.greeting().map(|greeting| (channel, greeting));
        self.end_process_if(|process| !matches!(process.child.try_wait(), Ok(None)));
        if let Some(Ok(ready)) = self.take_idle(attempts_dir).map(greet) {
            return Ok(ready);
        }
        let mut server_pid = None;
        let forked = self.with_process(|process| {
            server_pid = Some(process.child.id());
            process.request_fork(attempts_dir)
        });
        forked.and_then(greet).or_else(|_| {
            self.end_process_if(|process| Some(process.child.id()) == server_pid);
            self.with_process(|process| process.request_fork(attempts_dir)).and_then(greet)
        })
    }

    fn take_idle(&self, attempts_dir: &Path) -> Option<Channel> {
        let mut idle = self.idle.lock().unwrap();
        let latest = idle.iter().rposition(|it| it.attempts_dir == attempts_dir)?;
        Some(idle.remove(latest))
    }

    /// Its idle supervisors go with it, since nobody would record the exits of their orphans.
    fn end_process_if(&self, condition: impl FnOnce(&mut ServerProcess) -> bool) {
        if self.process.lock().unwrap().take_if(condition).is_some() {
            self.idle.lock().unwrap().clear();
        }
    }

    fn with_process<T>(
        &self,
        work: impl FnOnce(&mut ServerProcess) -> io::Result<T>,
    ) -> io::Result<T> {
        match &mut *self.process.lock().unwrap() {
            Some(process) => work(process),
            none => work(none.insert(ServerProcess::spawn((self.command)())?)),
        }
    }

    /// The main function of the fork server, and of each supervisor. Call it before any thread
    /// starts.
    ///
    /// A supervisor's exit code is its own; the task's is in the folder.
    pub fn serve() -> ExitCode {
        signals::block_all();
        // It fails only for a group's leader, which no terminal's signal reaches either.
        let _ = setsid();
        // A program that its user cannot read starts out undumpable. A task's process could then
        // not set up its user namespace, and the fork server holds no credential.
        let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
        match fork_supervisors() {
            Ok(Some(fork)) => serve_attempts(fork),
            Ok(None) => ExitCode::SUCCESS,
            Err(_) => ExitCode::FAILURE,
        }
    }
}

/// Returns in each new supervisor, and in the fork server once its worker and its children are gone.
fn fork_supervisors() -> io::Result<Option<Fork>> {
    set_child_subreaper(Some(getpid()))?;
    let (signal_fd, table, mut orphans) =
        (SignalFd::open()?, ProcessTable::new().ok().map(Rc::new), Orphans::default());
    let fork_server = ProcessIdentity::of(getpid())?;
    loop {
        if signal_fd.wait(io::stdin(), None)? {
            orphans.forget_all();
        }
        orphans.reap_children();
        let (socket, attempts_dir) = match next_request() {
            Ok(Some(request)) => request,
            Err(Errno::AGAIN) => continue,
            Ok(None) | Err(_) => break,
        };
        orphans.attempts_dirs.insert(attempts_dir);
        #[expect(unsafe_code)]
        // SAFETY: this process has a single thread. If it fails, the worker finds the socket closed.
        if unsafe { libc::fork() } == 0 {
            return Ok(Some(Fork { socket: socket.into(), fork_server, table }));
        }
    }
    while orphans.reap_children() {
        if signal_fd.wait(&signal_fd, None)? {
            orphans.forget_all();
        }
    }
    Ok(None)
}

/// A socket for a new supervisor, and the folder that holds its attempt. `None` once the worker is gone.
fn next_request() -> Result<Option<(OwnedFd, PathBuf)>, Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut passed, mut path) =
        (RecvAncillaryBuffer::new(&mut space), [0; libc::PATH_MAX as usize]);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let length = recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut path)], &mut passed, flags)?.bytes;
    let socket = match passed.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut sockets)) => sockets.next(),
        _ => None,
    };
    Ok(socket.map(|socket| (socket, OsStr::from_bytes(&path[..length]).into())))
}

struct ServerProcess {
    child: Child,
    requests: UnixStream,
}

impl ServerProcess {
    fn spawn(mut command: Command) -> io::Result<Self> {
        let (requests, theirs) = socket_pair()?;
        // A pipe that it inherited would stay open for as long as any supervisor lives.
        command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { child: command.spawn()?, requests })
    }

    fn request_fork(&self, attempts_dir: &Path) -> io::Result<Channel> {
        let (ours, theirs) = socket_pair()?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut passed, sockets) = (SendAncillaryBuffer::new(&mut space), [theirs.as_fd()]);
        passed.push(SendAncillaryMessage::ScmRights(&sockets));
        let path = IoSlice::new(attempts_dir.as_os_str().as_bytes());
        sendmsg(&self.requests, &[path], &mut passed, SendFlags::NOSIGNAL)?;
        Ok(Channel::new(ours, attempts_dir.to_owned()))
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    ours.set_write_timeout(Some(SOCKET_TIMEOUT))?;
    Ok((ours, theirs.into()))
}
