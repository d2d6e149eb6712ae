//! Each test runs again in a process of its own, where a small filesystem is mounted.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use remora_supervisor::{DataDir, Ending, Status};

use crate::harness::{AN_HOUR, Attempt, until};

crate::trials![
    a_full_disk_can_be_fenced,
    a_full_disk_ends_a_task_that_prints,
    an_exit_whose_output_was_lost_is_no_success,
    a_log_may_be_longer_than_its_disk,
    a_filesystem_without_holes_keeps_everything,
    room_is_bytes_and_inodes_and_restores_the_reserve,
];

const TINY: &str = "-t tmpfs -o size=1m,nr_inodes=50";
const SMALL: &str = "-t tmpfs -o size=80m,nr_inodes=200";
const MOUNT_VARIABLE: &str = "REMORA_TEST_MOUNT";

fn on_disk(name: &str, options: &str, test: impl FnOnce(&Path)) {
    if let Some(mount) = std::env::var_os(MOUNT_VARIABLE) {
        test(Path::new(&mount));
        return println!("ran on its disk");
    }
    let mount = tempfile::tempdir().unwrap();
    let script = format!(r#"mount {options} small "${MOUNT_VARIABLE}" && exec "$0" --exact "$1""#);
    let mut unshare = Command::new("unshare");
    unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    unshare.args(["--mount", "sh", "-c", &script]).arg(std::env::current_exe().unwrap());
    unshare.arg(format!("disk::{name}")).env(MOUNT_VARIABLE, mount.path());
    let output = unshare.output().unwrap();
    let ran = String::from_utf8_lossy(&output.stdout).contains("ran on its disk");
    assert!(output.status.success() && ran, "{output:?}");
}

/// Leaves neither a block nor an inode.
fn fill(mount: &Path) {
    let full = (0..).find_map(|n| fs::write(mount.join(format!("{n}")), [0; 1 << 16]).err());
    assert_eq!(full.unwrap().kind(), ErrorKind::StorageFull);
    use_up_inodes(mount);
}

fn use_up_inodes(dir: &Path) {
    while tempfile::NamedTempFile::new_in(dir).is_ok_and(|file| file.keep().is_ok()) {}
}

fn aborted() -> Status {
    Status::Aborted("the disk of the data directory is full".into())
}

fn a_full_disk_can_be_fenced() {
    on_disk("a_full_disk_can_be_fenced", TINY, |mount| {
        let [running, finishing, unstarted] = [(); 3].map(|()| Attempt::under(mount));
        running.start("echo $$ > task; exec sleep 600");
        let supervisor = finishing.start("echo $$ > task; await ../../../../full");
        let task = running.process("task");
        finishing.process("task");
        unstarted.folder.create().unwrap();
        fs::write(mount.join("filling"), "").unwrap();

        fill(mount);
        fs::rename(mount.join("filling"), mount.join("full")).unwrap();
        assert_eq!(finishing.finish(supervisor).status, Status::Code(0));

        fill(mount);
        assert_eq!(unstarted.folder.fence().unwrap(), Ending::NeverStarted);

        fs::remove_file(running.data_dir.join("reserve")).unwrap();
        fill(mount);
        assert_eq!(running.folder.fence().unwrap(), Ending::Killed);
        assert!(task.has_ended());
    });
}

fn a_full_disk_ends_a_task_that_prints() {
    on_disk("a_full_disk_ends_a_task_that_prints", TINY, |mount| {
        let attempt = Attempt::under(mount);
        // The trap prints more than the pipe holds.
        let exit = attempt.run("trap 'seq 100000; : > tidied; exit 0' TERM; yes; : > next-line");

        assert_eq!((&exit.status, exit.stopped), (&aborted(), false));
        assert!(attempt.has("tidied") && !attempt.has("next-line"));
        assert!(attempt.log().starts_with("y\ny\n"));
        assert_eq!(attempt.folder.fence().unwrap(), Ending::Exited(exit));
    });
}

fn an_exit_whose_output_was_lost_is_no_success() {
    on_disk("an_exit_whose_output_was_lost_is_no_success", TINY, |mount| {
        let [before, after] = [(); 2].map(|()| Attempt::under(mount));
        let first = before.start("echo $$ > task; await go; echo lost");
        let second = after.start(
            "trap '' TERM; (await go; echo lost) & trap 'exit 0' TERM; echo $! > leftover; wait",
        );
        let (task, leftover) = (before.process("task"), after.process("leftover"));
        // A stop gives the leftover all the time that it needs.
        after.folder.stop(AN_HOUR).unwrap();
        until("the exit is on record", || after.record("end").is_some());
        let supervisors = [before.supervisor(), after.supervisor()];
        for (attempt, supervisor) in [&before, &after].iter().zip(&supervisors) {
            supervisor.freeze();
            attempt.touch("go");
        }
        until("both have ended", || task.has_ended() && leftover.has_ended());

        for (attempt, handle) in [(&before, first), (&after, second)] {
            fill(mount);
            attempt.supervisor().signal(rustix::process::Signal::CONT);
            assert_eq!(attempt.finish(handle).status, aborted());
        }
    });
}

fn a_log_may_be_longer_than_its_disk() {
    on_disk("a_log_may_be_longer_than_its_disk", "-t tmpfs -o size=38m", |mount| {
        assert_eq!(Attempt::under(mount).run("yes | head -c 200M").status, Status::Code(0));
    });
}

fn a_filesystem_without_holes_keeps_everything() {
    on_disk("a_filesystem_without_holes_keeps_everything", "-t ramfs", |mount| {
        let attempt = Attempt::under(mount);
        assert_eq!(attempt.run("yes | head -c 40M").status, Status::Code(0));
        assert!(attempt.folder.read_log(0, usize::MAX).unwrap().data == b"y\n".repeat(20 << 20));
    });
}

fn room_is_bytes_and_inodes_and_restores_the_reserve() {
    on_disk("room_is_bytes_and_inodes_and_restores_the_reserve", SMALL, |mount| {
        let dir = DataDir::open(mount).unwrap();
        let (reserve, clutter) = (mount.join("reserve"), mount.join("clutter"));
        let use_up_bytes = |dir: &Path| fs::write(dir.join("big"), vec![0; 17 << 20]).unwrap();
        assert!(dir.has_room().unwrap());
        // So little room is not spent on the trash.
        let folder = dir.folder("old").unwrap();
        folder.create().unwrap();
        dir.trash().discard(&folder).unwrap();
        assert!(!folder.path().exists() && !mount.join("trash/old").exists());
        for use_up in [use_up_bytes, use_up_inodes] {
            fs::create_dir(&clutter).unwrap();
            use_up(&clutter);
            fs::remove_file(&reserve).unwrap();
            assert!(!dir.has_room().unwrap() && !reserve.exists());

            fs::remove_dir_all(&clutter).unwrap();
            assert!(dir.has_room().unwrap());
            assert_eq!(fs::metadata(&reserve).unwrap().len(), 64 << 10);
        }
    });
}
