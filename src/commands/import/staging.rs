//! Changing a folder all at once or not at all.
//!
//! Everything is first written to a hidden folder within it, where a full disk harms nothing, and
//! then renamed into place. An error or a signal removes whatever was made.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use remora_import::ledger::is_within_folder;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Result, cannot, cannot_at};
use crate::show;

/// Hidden, so that `remora apply` passes over one that `kill -9` has left. The next import removes it.
const WORK: &str = ".remora-import";
const INTERRUPTED: i32 = 130;

pub struct Staging {
    out: PathBuf,
    /// Held while anything is made, so that a signal's clean-up comes before or after.
    made: Arc<Mutex<Made>>,
    /// Keeps out another import.
    lock: Option<File>,
}

#[derive(Default)]
struct Made {
    work: Option<PathBuf>,
    /// The folders down to `out` that were not there, innermost first.
    folders: Vec<PathBuf>,
    scratch_files: usize,
    is_over: bool,
}

impl Made {
    fn clear(&mut self) {
        self.work.take().into_iter().for_each(|work| _ = fs::remove_dir_all(work));
        self.folders.drain(..).for_each(|folder| _ = fs::remove_dir(folder));
        self.is_over = true;
    }
}

/// Each rename that takes back a step of a commit.
type Undo = Vec<(PathBuf, PathBuf)>;

impl Staging {
    pub fn new(out: &Path) -> Result<Self> {
        let mut staging = Self { out: out.to_owned(), made: Arc::default(), lock: None };
        clear_on_signal(staging.made.clone()).map_err(cannot("wait for signals"))?;
        staging.lock = Some(staging.prepare()?);
        Ok(staging)
    }

    fn prepare(&self) -> Result<File> {
        let (out, mut made) = (&self.out, self.made());
        let missing = out.ancestors().take_while(|it| *it != Path::new("") && !it.exists());
        made.folders = missing.map(Path::to_owned).collect();
        let folder = fs::create_dir_all(out).and_then(|()| File::open(out));
        let folder = folder.map_err(cannot_at("write", out))?;
        // Some network file systems cannot lock a folder, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = folder.try_lock() {
            refuse!("another import is writing to {}", out.display());
        }
        let work = made.work.insert(out.join(WORK));
        _ = fs::remove_dir_all(&work);
        fs::create_dir(&work)
            .and_then(|()| fs::create_dir(work.join("new")))
            .map_err(cannot_at("write", out))?;
        Ok(folder)
    }

    fn made(&self) -> MutexGuard<'_, Made> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scratch_path(&self, made: &mut Made) -> PathBuf {
        made.scratch_files += 1;
        self.out.join(WORK).join(made.scratch_files.to_string())
    }

    /// A new file, which is gone afterwards.
    pub fn scratch_file(&self) -> Result<(File, PathBuf)> {
        let mut made = self.made();
        let path = self.scratch_path(&mut made);
        Ok((File::create(&path).map_err(cannot_at("write", &self.out))?, path))
    }

    /// Has `write` make the file that is to be at this path below the folder.
    pub fn add(&self, path: &str, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        if !is_within_folder(path) {
            refuse!("the path {} leads out of the folder", show::printable(path));
        }
        let create = || {
            let (_made, staged) = (self.made(), self.out.join(WORK).join("new").join(path));
            staged.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create(staged)
        };
        create()
            .and_then(|mut file| write(&mut file))
            .map_err(cannot_at("write", &self.out.join(path)))
    }

    /// Puts all that was added in its place, with the file named `last` last, and removes `obsolete`.
    pub fn commit(self, last: &str, obsolete: &[&str]) -> Result<()> {
        let (mut made, mut undo) = (self.made(), Undo::new());
        let mut steps = || {
            for path in obsolete.iter().map(|path| self.out.join(path)) {
                let aside = self.scratch_path(&mut made);
                fs::rename(&path, &aside).map_err(cannot_at("remove", &path))?;
                undo.push((aside, path));
            }
            self.merge(Path::new(""), last, &mut made, &mut undo)
        };
        let result = steps();
        match result {
            Ok(()) => made.folders.clear(),
            Err(_) => undo.iter().rev().for_each(|(from, to)| _ = fs::rename(from, to)),
        }
        made.clear();
        result
    }

    fn merge(&self, folder: &Path, last: &str, made: &mut Made, undo: &mut Undo) -> Result<()> {
        let staged = self.out.join(WORK).join("new");
        let names = fs::read_dir(staged.join(folder)).and_then(|entries| {
            entries.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()
        });
        let mut names = names.map_err(cannot_at("write", &self.out))?;
        names.sort_by_key(|name| name == last);
        for path in names.into_iter().map(|name| folder.join(name)) {
            let (new, place) = (staged.join(&path), self.out.join(&path));
            if new.is_dir() && place.is_dir() {
                self.merge(&path, last, made, undo)?;
                continue;
            }
            let mut back = (place.clone(), new.clone());
            if place.is_file() && new.is_file() {
                // A copy, so that there is no moment without the file.
                back = (self.scratch_path(made), place.clone());
                let keep = fs::copy(&place, &back.0).and_then(|_| place.metadata());
                let keep = keep.and_then(|old| fs::set_permissions(&new, old.permissions()));
                keep.map_err(cannot_at("write", &place))?;
            }
            fs::rename(&new, &place).map_err(cannot_at("write", &place))?;
            undo.push(back);
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.made().clear();
    }
}

fn clear_on_signal(made: Arc<Mutex<Made>>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = {
        let _within = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        });
        let mut made = made.lock().unwrap_or_else(PoisonError::into_inner);
        if !made.is_over {
            made.clear();
            show::aside("error: interrupted, so nothing was written");
        }
        std::process::exit(INTERRUPTED);
    });
    Ok(())
}
