//! Each test makes a real cgroup below its own, and runs a worker there. Fences come from outside
//! that cgroup and as the worker's user, as they do over SSH.

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;

use remora_supervisor::{DataDir, Ending, Status};
use rustix::fs::{Access, XattrFlags, access, setxattr};
use rustix::process::geteuid;

use crate::harness::{self, Attempt, NAME, NOBODY, Spawned, unprivileged, until};

crate::trials![
    ; with "root or a delegated cgroup", if own_cgroup().is_some() =>
    unmarked_orphans_of_a_killed_supervisor_die,
    a_twin_from_another_data_directory_is_spared,
    a_tree_is_not_gone_until_its_cgroup_is_empty,
    a_cgroup_goes_with_the_folder_of_a_task_that_exited,
    only_a_delegated_and_writable_cgroup_is_used,
    a_task_runs_although_its_cgroup_cannot_be_made
];

/// Leaves a process with no key, no lock and no parent. It writes its PID to the file `$1`.
const ORPHAN: &str = r#"orphan() {
    (setsid env -i sh -c "$2"'
        echo $$ > $0; sleep 600; : > next-line' "$1" 187>&- <&- >&- 2>&- &)
}"#;

fn own_cgroup() -> Option<PathBuf> {
    let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = cgroups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let dirs = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(|it| Path::new(it).join(own));
    dirs.into_iter()
        .find(|dir| access(dir.join("cgroup.subtree_control"), Access::WRITE_OK).is_ok())
}

/// Enters the cgroup, starts the script and leaves it running.
pub fn worker(cgroup: &Path, data_dir: &Path, key: &str, script: &str) {
    fs::write(cgroup.join("cgroup.procs"), "0").unwrap();
    unprivileged(|| {
        let folder = DataDir::open(data_dir).unwrap().folder(NAME).unwrap();
        folder.create().unwrap();
        folder.start(harness::fork_server(), &harness::bash(&folder, key, script)).unwrap();
    });
}

/// Stands for a systemd service's cgroup. Dropping it kills what is left there, and removes it.
struct Service(PathBuf);

impl Service {
    fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("remora-test-").tempdir_in(own_cgroup().unwrap());
        Self(dir.unwrap().keep())
    }

    fn delegated() -> Self {
        Self::new().marked("1").writable()
    }

    fn marked(self, value: &str) -> Self {
        setxattr(&self.0, "user.delegate", value.as_bytes(), XattrFlags::empty()).unwrap();
        self
    }

    fn writable(self) -> Self {
        give_away(&self.0);
        give_away(&self.0.join("cgroup.procs"));
        self
    }

    fn start(&self, script: &str) -> Attempt {
        let attempt = Attempt::new();
        attempt.give_away();
        give_away(&attempt.data_dir.join("worker.lock"));
        let mut worker = Command::new("/proc/self/exe");
        worker.arg("--as-worker-in").args([&self.0, &attempt.data_dir]).arg(&attempt.key);
        assert!(worker.arg(format!("{ORPHAN}\n{script}")).status().unwrap().success());
        attempt
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        until("the test's cgroup is removed", || remove(&self.0));
    }
}

fn give_away(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), None).unwrap();
    }
}

fn children(cgroup: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(cgroup).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).collect()
}

fn remove(cgroup: &Path) -> bool {
    children(cgroup).iter().all(|child| remove(child)) && fs::remove_dir(cgroup).is_ok()
}

fn recorded_cgroup(attempt: &Attempt) -> Option<PathBuf> {
    attempt.started()["cgroup"].as_str().map(PathBuf::from)
}

fn fence(attempt: &Attempt) -> Ending {
    unprivileged(|| attempt.folder.fence().unwrap())
}

fn assert_succeeds(attempt: &Attempt) {
    until("it has exited", || attempt.exit().is_some());
    assert_eq!(attempt.exit().unwrap().status, Status::Code(0));
    assert_eq!(attempt.log(), "");
}

fn unmarked_orphans_of_a_killed_supervisor_die() {
    let service = Service::delegated();
    let attempt = service.start(
        r#"await cgroup; mkdir -p cgroup/a/b
        orphan plain; orphan nested 'echo 0 > cgroup/a/b/cgroup.procs || exit'
        echo $$ > task; exec sleep 600"#,
    );
    let link = attempt.folder.work_dir().join("cgroup");
    std::os::unix::fs::symlink(recorded_cgroup(&attempt).unwrap(), link).unwrap();
    let [plain, nested, task] = ["plain", "nested", "task"].map(|name| attempt.process(name));
    attempt.supervisor().kill();
    task.kill();
    assert_eq!(attempt.folder.probe().unwrap(), None);
    assert_eq!(fs::read_to_string(service.0.join("cgroup.subtree_control")).unwrap().trim(), "");

    assert_eq!(fence(&attempt), Ending::Killed);
    assert!(plain.has_ended() && nested.has_ended() && !attempt.has("next-line"));

    unprivileged(|| attempt.folder.remove().unwrap());
    assert!(children(&service.0).is_empty());
}

fn a_twin_from_another_data_directory_is_spared() {
    let service = Service::delegated();
    let [attempt, twin] = [(); 2].map(|()| service.start("orphan orphan; sleep 600"));
    let (orphan, spared) = (attempt.process("orphan"), twin.process("orphan"));
    attempt.supervisor().kill();

    assert_eq!(fence(&attempt), Ending::Killed);
    assert!(orphan.has_ended() && !spared.has_ended() && !spared.is_frozen());
}

fn a_tree_is_not_gone_until_its_cgroup_is_empty() {
    let service = Service::delegated();
    // Older than the supervisor, so no scan looks at it.
    let unseen = Spawned::new(Command::new("sleep").arg("600"));
    std::thread::sleep(std::time::Duration::from_millis(20));
    let attempt = service.start("echo $$ > task; exec sleep 600");
    let task = attempt.process("task");
    let procs = recorded_cgroup(&attempt).unwrap().join("cgroup.procs");
    fs::write(procs, unseen.process.pid.to_string()).unwrap();
    attempt.supervisor().kill();
    task.kill();
    assert_eq!(attempt.folder.probe().unwrap(), None);

    drop(unseen);
    until("it has vanished", || attempt.folder.probe().unwrap() == Some(Ending::Vanished));
}

fn a_cgroup_goes_with_the_folder_of_a_task_that_exited() {
    let service = Service::delegated();
    let attempt = service.start(&format!("grep -q '^0::.*/attempt-{NAME}-' /proc/self/cgroup"));
    assert_succeeds(&attempt);
    assert_eq!(children(&service.0), [recorded_cgroup(&attempt).unwrap()]);

    unprivileged(|| attempt.folder.remove().unwrap());
    assert!(children(&service.0).is_empty());
}

fn only_a_delegated_and_writable_cgroup_is_used() {
    // As below a user's own systemd, where every cgroup is that user's.
    let manager = Service::new().writable();
    let plain = Service(manager.0.join("plain.service"));
    fs::create_dir(&plain.0).unwrap();
    let read_only = Service::delegated();
    rustix::fs::chmod(&read_only.0, 0o500.into()).unwrap();
    for service in [plain.writable(), Service::new().marked("0").writable(), read_only] {
        let attempt = service.start("");
        assert_succeeds(&attempt);
        assert_eq!(attempt.started().get("cgroup"), None);
        assert!(children(&service.0).is_empty());
    }
}

fn a_task_runs_although_its_cgroup_cannot_be_made() {
    let service = Service::delegated();
    fs::write(service.0.join("cgroup.max.descendants"), "0").unwrap();
    assert_succeeds(&service.start(""));

    let attempt = service.start("echo $$ > task; exec sleep 600");
    let task = attempt.process("task");
    assert!(!recorded_cgroup(&attempt).unwrap().exists());
    attempt.supervisor().kill();
    assert_eq!(fence(&attempt), Ending::Killed);
    assert!(task.has_ended());
    attempt.folder.remove().unwrap();
}
