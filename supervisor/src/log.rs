//! An attempt's log: the pipe that feeds it, the hole that bounds it, and reading around the hole.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;

use remora_core::secret::{Mask, MaskedStream};
use rustix::fs::{CWD, FallocateFlags, Mode, OFlags, SeekFrom, fallocate, mkfifoat, open, seek};
use rustix::io::{Errno, ioctl_fionread};
use rustix::pipe::{SpliceFlags, splice};
use serde::{Deserialize, Serialize};

use crate::Folder;
use crate::files::open_regular;

const HEAD_BYTES: u64 = 16 << 20;
const TAIL_BYTES: u64 = 16 << 20;
/// The hole grows in whole blocks, even of huge pages: part of a block would only be zeroed.
const HOLE_STEP_BYTES: u64 = 4 << 20;
/// How often a read starts again because the hole has overtaken it.
const READ_TRIES: u32 = 8;

/// A stretch of a log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPiece {
    /// Later than was asked for if the bytes in between were cut.
    pub offset: u64,
    #[serde(with = "crate::remote::as_base64")]
    pub data: Vec<u8>,
    /// The size of the whole log when this piece was read, counting what was cut.
    pub size: u64,
}

/// Moves a task's output from its pipe to its log. While it exists, the pipe keeps its contents.
///
/// Only the supervisor may flush while the task's processes live. After that anyone may, without a
/// lock: one `splice` empties the pipe, so of several that race, all but one find nothing.
pub(crate) struct LogCopier {
    pipe: File,
    log: File,
    hole_end: u64,
    masked: Option<MaskedStream>,
}

impl LogCopier {
    /// Makes the pipe, and returns the task's end of it too. That end is also open for reading,
    /// so the pipe has a reader for as long as it has a writer, and never raises SIGPIPE.
    pub fn create(folder: &Folder, mask: Option<&Mask>) -> io::Result<(Self, File)> {
        mask.map_or(Ok(()), |mask| folder.mask_outputs(mask))?;
        mkfifoat(CWD, folder.pipe_path(), Mode::RUSR | Mode::WUSR)?;
        let copier = Self::open(folder, mask.cloned().map(Mask::stream))?;
        Ok((copier, open_no_follow(&folder.pipe_path(), OFlags::RDWR)?))
    }

    /// For a fence or a probe. Only the supervisor can mask secrets, so this is `None` for a task
    /// that has any.
    pub fn for_outsider(folder: &Folder) -> Option<Self> {
        let copier = Self::open(folder, None).ok()?;
        (!folder.masked_outputs_path().try_exists().ok()?).then_some(copier)
    }

    fn open(folder: &Folder, masked: Option<MaskedStream>) -> io::Result<Self> {
        Ok(Self {
            pipe: open_no_follow(&folder.pipe_path(), OFlags::RDWR | OFlags::NONBLOCK)?,
            log: open_no_follow(&folder.log_path(), OFlags::WRONLY | OFlags::NONBLOCK)?,
            hole_end: HEAD_BYTES,
            masked,
        })
    }

    /// Moves what is in the pipe now, so a flood cannot keep the caller here. Unless they are
    /// masked, the bytes never pass through this process, so its death loses none.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut pending = self.pending()?;
        if let Some(masked) = &mut self.masked {
            let mut piece = Vec::with_capacity(pending);
            (&self.pipe).take(pending as u64).read_to_end(&mut piece)?;
            let text = masked.push(&piece);
            return self.append(&text);
        }
        while pending > 0 {
            // `splice` refuses a file that is open for appending.
            let mut end = self.log_size()?;
            let flags = SpliceFlags::NONBLOCK;
            match splice(&self.pipe, None, &self.log, Some(&mut end), pending, flags) {
                Ok(0) | Err(Errno::AGAIN) => break,
                Ok(moved) => pending -= moved,
                Err(error) => return Err(error.into()),
            }
            self.punch_hole(end);
        }
        Ok(())
    }

    pub fn log_size(&self) -> io::Result<u64> {
        Ok(self.log.metadata()?.len())
    }

    /// Writes what was held back as the possible start of a secret.
    pub fn finish(&mut self) -> io::Result<()> {
        self.masked.as_mut().map(MaskedStream::finish).map_or(Ok(()), |rest| self.append(&rest))
    }

    fn append(&mut self, text: &[u8]) -> io::Result<()> {
        let end = self.log_size()?;
        self.log.write_all_at(text, end)?;
        self.punch_hole(end + text.len() as u64);
        Ok(())
    }

    /// Drops what is in the pipe now, so that the task does not block on a log that takes no more.
    pub fn discard(&mut self) -> io::Result<()> {
        io::copy(&mut (&self.pipe).take(self.pending()? as u64), &mut io::sink()).map(drop)
    }

    fn pending(&self) -> io::Result<usize> {
        Ok(ioctl_fionread(&self.pipe)? as usize)
    }

    fn punch_hole(&mut self, size: u64) {
        let hole = widest_hole(size);
        if hole.end > self.hole_end {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // A filesystem that cannot do this keeps everything.
            let _ = fallocate(&self.log, punch, hole.start, hole.end - hole.start);
            self.hole_end = hole.end;
        }
    }
}

/// Readable when there is output to move.
impl AsFd for LogCopier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

/// Follows no link, which a task may have left in the file's place.
fn open_no_follow(path: &Path, flags: OFlags) -> io::Result<File> {
    Ok(open(path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?.into())
}

impl Folder {
    /// Adds a line to the log by way of the pipe, which wakes a supervisor that no signal can reach.
    /// Never waits: a full pipe has woken it already.
    pub(crate) fn wake_by_remark(&self, text: &str) -> io::Result<()> {
        let mut pipe = open_no_follow(&self.pipe_path(), OFlags::RDWR | OFlags::NONBLOCK)?;
        pipe.write_all(format!("remora: {text}\n").as_bytes())
    }

    /// Reads up to `limit` bytes at `from`, or nothing at the log's end if it is shorter than that.
    /// A missing log is empty.
    ///
    /// A piece stops where a long log's middle was cut, and one asked for there begins after it.
    pub fn read_log(&self, from: u64, limit: usize) -> io::Result<LogPiece> {
        self.read_log_at(|_| from, limit as u64)
    }

    /// Reads from `from` to the end, or the last `limit` bytes if there are more.
    pub(crate) fn read_log_tail(&self, from: u64, limit: u64) -> io::Result<LogPiece> {
        self.read_log_at(|size| from.max(size.saturating_sub(limit)), limit)
    }

    fn read_log_at(&self, from: impl Fn(u64) -> u64, limit: u64) -> io::Result<LogPiece> {
        let mut piece = LogPiece::default();
        let Some(mut log) = open_regular(&self.log_path())? else { return Ok(piece) };
        let mut layout = Layout::of(&log)?;
        for _ in 0..READ_TRIES {
            let span = layout.span(from(layout.size), limit);
            piece = LogPiece { offset: span.start, data: Vec::new(), size: layout.size };
            log.seek(io::SeekFrom::Start(span.start))?;
            (&log).take(span.end - span.start).read_to_end(&mut piece.data)?;
            // The hole only grows, so what is outside it now was outside it during the read.
            layout = Layout::of(&log)?;
            if layout.span(span.start, span.end - span.start) == span {
                return Ok(piece);
            }
        }
        Ok(LogPiece { data: Vec::new(), ..piece })
    }
}

/// The range that may be punched out of a log of this size.
fn widest_hole(size: u64) -> Range<u64> {
    let end = size.saturating_sub(TAIL_BYTES) / HOLE_STEP_BYTES * HOLE_STEP_BYTES;
    HEAD_BYTES..end.max(HEAD_BYTES)
}

struct Layout {
    size: u64,
    hole: Range<u64>,
}

impl Layout {
    fn of(log: &File) -> io::Result<Self> {
        let size = log.metadata()?.len();
        let mut hole = widest_hole(size);
        if !hole.is_empty() {
            // A filesystem that compresses also makes holes of the zeros that a task prints.
            match seek(log, SeekFrom::Data(hole.start)) {
                Ok(data) => hole.end = hole.end.min(data),
                Err(Errno::NXIO) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self { size, hole })
    }

    /// The first unbroken stretch at or after `from`.
    fn span(&self, from: u64, limit: u64) -> Range<u64> {
        let start = if self.hole.contains(&from) { self.hole.end } else { from.min(self.size) };
        let before_hole = start < self.hole.start && !self.hole.is_empty();
        let end = if before_hole { self.hole.start } else { self.size };
        start..end.min(start.saturating_add(limit))
    }
}
