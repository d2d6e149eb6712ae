use remora_supervisor::{Ending, ForkServer};
use rustix::process::getpid;
use std::cell::{Cell, RefCell};
use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, LazyLock};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use remora_supervisor::{DataDir, Exit, Folder, Launch, News, Supervisor, random_id};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Signal, Uid, geteuid, kill_process_group, pidfd_open, pidfd_send_signal,
};
use serde_json::Value;
use tempfile::TempDir;

pub const NAME: &str = "7-0123abcd";
pub const NOBODY: u32 = 65534;
/// A grace that no test waits out.
pub const AN_HOUR: Duration = Duration::from_secs(3600);

/// One attempt in a data directory of its own. Dropping it kills whatever is left.
pub struct Attempt {
    pub folder: Folder,
    pub data_dir: PathBuf,
    pub data_dir_id: String,
    pub key: String,
    temp: Arc<TempDir>,
}

impl Attempt {
    pub fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    pub fn under(parent: &Path) -> Self {
        let temp = TempDir::new_in(parent).unwrap();
        let dir = DataDir::open(temp.path()).unwrap();
        Self {
            folder: dir.folder(NAME).unwrap(),
            data_dir: dir.path().to_owned(),
            data_dir_id: dir.id().to_owned(),
            // Random, like the ID.
            key: dir.id().to_owned(),
            temp: Arc::new(temp),
        }
    }

    /// Another attempt in the same data directory.
    pub fn sibling(&self) -> Self {
        let key = random_id();
        Self {
            folder: DataDir::open(&self.data_dir).unwrap().folder(&key).unwrap(),
            data_dir: self.data_dir.clone(),
            data_dir_id: self.data_dir_id.clone(),
            key,
            temp: self.temp.clone(),
        }
    }

    pub fn bash(&self, script: &str) -> Launch {
        bash(&self.folder, &self.key, script)
    }

    pub fn try_start(&self, launch: &Launch) -> Option<Supervisor> {
        self.folder.create().unwrap();
        self.folder.start(fork_server(), launch).unwrap()
    }

    pub fn launch(&self, launch: &Launch) -> Supervisor {
        self.try_start(launch).expect("the start was refused")
    }

    /// The exit, once the whole tree is gone.
    pub fn exit(&self) -> Option<Exit> {
        match self.folder.probe().unwrap() {
            Some(Ending::Exited(exit)) => Some(exit),
            _ => None,
        }
    }

    pub fn start(&self, script: &str) -> Supervisor {
        self.launch(&self.bash(script))
    }

    /// Starts the script from another process. Its fork server runs `prelude` first, unless that is
    /// [`FROZEN`].
    pub fn start_in_worker(&self, prelude: &str, script: &str) -> Spawned {
        let mut worker = Command::new("/proc/self/exe");
        worker.arg("--as-worker").arg(&self.data_dir).args([prelude, &self.key, script]);
        let worker = Spawned::new(&mut worker);
        until("the start is on record", || self.record("start").is_some());
        worker
    }

    pub fn run(&self, script: &str) -> Exit {
        self.finish(self.start(script))
    }

    pub fn finish(&self, supervisor: Supervisor) -> Exit {
        await_end(supervisor);
        self.exit().unwrap_or_else(|| panic!("no exit; log: {}", self.log()))
    }

    pub fn log(&self) -> String {
        String::from_utf8(self.folder.read_log(0, 1 << 20).unwrap().data).unwrap()
    }

    pub fn has(&self, file: &str) -> bool {
        self.folder.work_dir().join(file).exists()
    }

    pub fn touch(&self, file: &str) {
        fs::write(self.folder.work_dir().join(file), "").unwrap();
    }

    /// Waits for the task to write a PID to `file`, and takes hold of that process.
    pub fn process(&self, file: &str) -> Process {
        let read = || fs::read_to_string(self.folder.work_dir().join(file)).unwrap_or_default();
        until(file, || read().ends_with('\n'));
        Process::open(read().trim().parse().unwrap())
    }

    pub fn supervisor(&self) -> Process {
        let pid = self.started()["supervisor"]["pid"].as_i64();
        Process::open(pid.unwrap().try_into().unwrap())
    }

    pub fn record(&self, name: &str) -> Option<Value> {
        let json = fs::read_link(self.folder.path().join(name)).ok()?;
        Some(serde_json::from_str(json.to_str().unwrap()).unwrap())
    }

    /// The fields of the `start` record, whichever its variant.
    pub fn started(&self) -> Value {
        fields_of(&mut self.record("start").unwrap()).take()
    }

    /// Leaves a record as a writer does that has woken the supervisor, and dies before it can wake
    /// it again.
    pub fn plant(&self, name: &str, json: &str) {
        let hold = fs::File::open(self.folder.path()).unwrap();
        let shared = libc::flock {
            l_type: libc::F_RDLCK as libc::c_short,
            l_whence: 0,
            l_start: 0,
            l_len: 0,
            l_pid: 0,
        };
        #[expect(unsafe_code)]
        // SAFETY: the description outlives the call.
        let locked = unsafe { libc::fcntl(hold.as_raw_fd(), libc::F_OFD_SETLK, &shared) };
        assert_eq!(locked, 0);
        let supervisor = self.supervisor();
        supervisor.signal(Signal::CONT);
        until("the supervisor has looked, and sleeps again", || {
            let status = fs::read_to_string(format!("/proc/{}/status", supervisor.pid)).unwrap();
            status.contains("ShdPnd:\t0000000000000000") && status.contains("State:\tS")
        });
        symlink(json, self.folder.path().join(name)).unwrap();
    }

    /// Starts a fence in a process of its own, and freezes it once it has its hold. `None` if it had
    /// come to its verdict by then.
    pub fn freeze_a_fence(&self) -> Option<Spawned> {
        let mut fence = Command::new("/proc/self/exe");
        fence.arg("--as-fence").arg(&self.data_dir).arg(self.folder.path().file_name()?);
        let fence = Spawned::new(&mut fence);
        let supervisor = self.supervisor();
        while !fence.process.has_ended() && self.record("end").is_none() {
            // The first signal that a fence sends.
            if supervisor.is_frozen() {
                fence.process.signal(Signal::STOP);
                until("it is frozen", || fence.process.is_frozen() || fence.process.has_ended());
                return self.record("end").is_none().then_some(fence);
            }
        }
        None
    }

    /// Stands in for a reboot or a recycled PID, which cannot be had on demand.
    pub fn rewrite_start(&self, edit: impl FnOnce(&mut Value)) {
        let mut record = self.record("start").unwrap();
        edit(fields_of(&mut record));
        let path = self.folder.path().join("start");
        fs::remove_file(&path).unwrap();
        symlink(record.to_string(), path).unwrap();
    }

    /// Hands the data directory to the user of [`unprivileged`].
    pub fn give_away(&self) {
        if geteuid().is_root() {
            for dir in [self.data_dir.clone(), self.data_dir.join("attempts")] {
                chown(dir, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
    }
}

fn fields_of(start: &mut Value) -> &mut Value {
    start.as_object_mut().unwrap().values_mut().next().unwrap()
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let _ = self.folder.fence();
    }
}

pub fn fork_server() -> &'static ForkServer {
    static FORK_SERVER: LazyLock<ForkServer> = LazyLock::new(|| fork_server_after(""));
    &FORK_SERVER
}

/// One whose process runs `prelude` first.
pub fn fork_server_after(prelude: &str) -> ForkServer {
    let script = format!("{prelude}\nexec \"$0\" --as-fork-server");
    let is_plain = prelude.is_empty();
    ForkServer::new(move || {
        let mut command = Command::new(if is_plain { "/proc/self/exe" } else { "bash" });
        match is_plain {
            true => command.arg("--as-fork-server"),
            // With a socket as its stdin, bash would read ~/.bashrc, and run what that starts.
            false => command.args(["--norc", "-c", &script]).arg(std::env::current_exe().unwrap()),
        };
        command
    })
}

/// The one child of a process, once it has one that waits.
pub fn only_child(parent: i32) -> Process {
    let find = || {
        let mut stats = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("stat"));
        stats.find_map(|path| {
            let stat = fs::read_to_string(path).ok()?;
            let is_it = stat.rsplit_once(") ")?.1.starts_with(&format!("S {parent} "));
            stat.split(' ').next()?.parse().ok().filter(|_| is_it)
        })
    };
    let found = Cell::new(None);
    until("it has a child that waits", || {
        found.set(find());
        found.get().is_some()
    });
    Process::open(found.get().unwrap())
}

pub fn bash(folder: &Folder, key: &str, script: &str) -> Launch {
    let env = [
        ("PATH", "/usr/bin:/bin"),
        ("REMORA_SUBMISSION_KEY", key),
        ("REMORA_OUTPUT", folder.outputs_path().to_str().unwrap()),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let script = format!("await() {{ until [ -e \"$1\" ]; do sleep 0.01; done; }}\n{script}");
    Launch {
        artifacts: Vec::new(),
        user: None,
        may_leave_work: false,
        is_sandboxed: false,
        hidden: Vec::new(),
        limited: None,
        teardown: None,
        secrets: Vec::new(),
        program: "bash".into(),
        args: vec!["-c".into(), script],
        env: env.into(),
        key: key.into(),
    }
}

/// Has the supervisor frozen before it is given its work.
pub const FROZEN: &str = ": frozen";

/// Holds the data directory, starts the script and waits to be killed.
pub fn worker(data_dir: &Path, prelude: &str, key: &str, script: &str) {
    let dir = DataDir::open(data_dir).unwrap();
    let folder = dir.folder(NAME).unwrap();
    folder.create().unwrap();
    let mut launch = bash(&folder, key, script);
    // More than a socket holds, so the start lasts until the supervisor reads.
    launch.args.extend(vec!["x".repeat(100_000); 10]);
    let fork_server = fork_server_after(if prelude == FROZEN { "" } else { prelude });
    if prelude == FROZEN {
        fork_server.prepare(&dir).unwrap();
        only_child(only_child(getpid().as_raw_pid()).pid).freeze();
    }
    folder.start(&fork_server, &launch).unwrap();
    sleep(Duration::from_secs(600));
}

pub struct Process {
    pub pid: i32,
    pidfd: OwnedFd,
}

impl Process {
    pub fn open(pid: i32) -> Self {
        Self { pid, pidfd: pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()).unwrap() }
    }

    pub fn has_ended(&self) -> bool {
        is_readable(&self.pidfd)
    }

    pub fn signal(&self, signal: Signal) {
        pidfd_send_signal(&self.pidfd, signal).unwrap();
    }

    pub fn signal_if_alive(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.pidfd, signal);
    }

    pub fn signal_group(&self, signal: Signal) {
        if !self.has_ended() {
            let _ = kill_process_group(Pid::from_raw(self.pid).unwrap(), signal);
        }
    }

    pub fn is_frozen(&self) -> bool {
        fs::read_to_string(format!("/proc/{}/stat", self.pid)).is_ok_and(|it| it.contains(") T "))
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        until("the process is frozen", || self.is_frozen());
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
        until("the process has ended", || self.has_ended());
    }
}

/// A child that is killed when dropped.
pub struct Spawned {
    child: Child,
    pub process: Process,
}

impl Spawned {
    pub fn new(command: &mut Command) -> Self {
        let child = command.spawn().unwrap();
        Self { process: Process::open(child.id().cast_signed()), child }
    }
}

impl Drop for Spawned {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn is_readable(fd: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())).unwrap() == 1
}

pub fn next_news(supervisor: &mut Supervisor) -> News {
    let (supervisor, news) = (RefCell::new(supervisor), RefCell::new(None));
    until("the supervisor has news", || {
        news.replace(supervisor.borrow_mut().news());
        news.borrow().is_some()
    });
    news.into_inner().unwrap()
}

pub fn await_end(mut supervisor: Supervisor) {
    while let News::Printed = next_news(&mut supervisor) {}
}

pub fn parent_of(pid: i32) -> i32 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(1).unwrap().parse().unwrap()
}

#[track_caller]
pub fn until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting: {what}");
        sleep(Duration::from_millis(2));
    }
}

/// Runs `action` as a user to whom permissions apply.
pub fn unprivileged<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    let drop_root_and_act = || {
        if geteuid().is_root() {
            rustix::thread::set_thread_uid(Uid::from_raw(NOBODY)).unwrap();
        }
        action()
    };
    thread::scope(|scope| scope.spawn(drop_root_and_act).join().unwrap())
}
