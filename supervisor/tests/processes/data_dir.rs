use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use remora_supervisor::{DataDir, Error};

use crate::harness::{Attempt, NAME, unprivileged};

crate::trials![
    it_is_private_and_keeps_its_id,
    a_live_owner_is_named_and_a_task_does_not_inherit_the_lock,
    a_newer_format_is_refused,
    its_holder_can_tell_that_it_was_wiped,
    folder_names_cannot_escape,
    removal_copes_with_read_only_directories,
    the_trash_keeps_no_file_and_is_emptied_on_request,
];

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn it_is_private_and_keeps_its_id() {
    let temp = tempfile::tempdir().unwrap();
    let path = temp.path().join("a/b");
    let id = DataDir::open(&path).unwrap().id().to_owned();
    assert_eq!(hex::decode(&id).unwrap().len(), 16);
    assert_eq!(mode(&path), 0o700);

    let again = DataDir::open(&path.join("../b")).unwrap();
    assert_eq!((again.id(), again.path()), (&*id, &*path.canonicalize().unwrap()));
    fs::remove_dir_all(&path).unwrap();
    assert_ne!(DataDir::open(&path).unwrap().id(), id);
}

fn a_live_owner_is_named_and_a_task_does_not_inherit_the_lock() {
    let attempt = Attempt::new();
    let worker = attempt.start_in_worker("", "echo $$ > task; sleep 600");
    attempt.process("task");
    let error = DataDir::open(&attempt.data_dir).unwrap_err().to_string();
    assert!(error.contains(&format!("another worker (PID {})", worker.process.pid)), "{error}");

    drop(worker);
    assert_eq!(DataDir::open(&attempt.data_dir).unwrap().folder_names().unwrap(), [NAME]);
}

fn its_holder_can_tell_that_it_was_wiped() {
    let wipes: [fn(&Path); 3] = [
        |path| fs::remove_dir_all(path).unwrap(),
        |path| fs::remove_dir(path.join("attempts")).unwrap(),
        |path| {
            fs::remove_dir_all(path).unwrap();
            DataDir::open(path).unwrap();
        },
    ];
    for wipe in wipes {
        let temp = tempfile::tempdir().unwrap();
        let data_dir = DataDir::open(temp.path()).unwrap();
        data_dir.check_intact().unwrap();
        wipe(temp.path());
        assert!(matches!(data_dir.check_intact(), Err(Error::Wiped(_))));
    }
}

fn a_newer_format_is_refused() {
    let temp = tempfile::tempdir().unwrap();
    fs::write(temp.path().join("identity.json"), r#"{"format":2}"#).unwrap();
    assert!(matches!(DataDir::open(temp.path()), Err(Error::NewerFormat { found: 2, .. })));
}

fn folder_names_cannot_escape() {
    let temp = tempfile::tempdir().unwrap();
    let dir = DataDir::open(temp.path()).unwrap();
    for name in ["", ".", "..", "../x", "/x", "A", "a b", &"a".repeat(256)] {
        assert!(matches!(dir.folder(name), Err(Error::BadFolderName(_))), "{name}");
    }
    fs::write(temp.path().join("attempts/stray"), "").unwrap();
    assert!(dir.folder_names().unwrap().is_empty());
}

fn removal_copes_with_read_only_directories() {
    let attempt = Attempt::new();
    attempt.give_away();
    unprivileged(|| {
        attempt.folder.create().unwrap();
        let (work, outside) = (attempt.folder.work_dir(), attempt.data_dir.join("outside"));
        fs::create_dir_all(work.join("a/b/c")).unwrap();
        fs::create_dir(&outside).unwrap();
        symlink(&outside, work.join("a/link")).unwrap();
        for (dir, mode) in
            [(work.join("a/b"), 0), (work.join("a"), 0o500), (outside.clone(), 0o500)]
        {
            fs::set_permissions(dir, Permissions::from_mode(mode)).unwrap();
        }

        attempt.folder.remove().unwrap();
        attempt.folder.remove().unwrap();
        assert!(!attempt.folder.path().exists());
        assert_eq!(mode(&outside), 0o500);
    });
}

fn the_trash_keeps_no_file_and_is_emptied_on_request() {
    let attempt = Attempt::new();
    attempt.run(
        "mkdir -p a/b; touch a/b/c ../scratch/d ../e; ln -s ../../.. up; echo f | tee $REMORA_OUTPUT",
    );
    let dir = DataDir::open(&attempt.data_dir).unwrap();
    let left = || {
        let entries = walkdir::WalkDir::new(dir.path().join("trash")).min_depth(2);
        let entries = entries.sort_by_file_name().into_iter();
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().to_str().unwrap().to_owned()))
    };
    dir.trash().discard(&attempt.folder).unwrap();
    dir.trash().empty(|| false).unwrap();
    assert!(dir.folder_names().unwrap().is_empty());
    assert_eq!(left(), ["end", "scratch", "start", "work"]);

    // A late fence leaves a folder of the same name.
    attempt.folder.fence().unwrap();
    dir.trash().discard(&attempt.folder).unwrap();
    assert!(dir.folder_names().unwrap().is_empty());
    dir.trash().empty(|| true).unwrap();
    assert!(left().is_empty());
    dir.check_intact().unwrap();
}
