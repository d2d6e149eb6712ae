//! `remora import`.

mod airflow;
mod compare;
mod crontab;
mod dolphinscheduler;
mod estate;
pub mod handover;
mod output;
mod refresh;
mod rest;
mod staging;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::cli::import::Source;
use crate::failure::{Failure, Result, cannot_at};

const LIMIT_BYTES: u64 = 64 << 20;

pub fn import(source: Source) -> Result<()> {
    let catalog = crate::plugins::catalog();
    match source {
        Source::Dolphinscheduler(flags) => dolphinscheduler::import(flags, &catalog),
        Source::Airflow(flags) => airflow::import(flags, &catalog),
        Source::Crontab(flags) => crontab::import(flags, &catalog),
        Source::Compare(flags) => compare::compare(flags),
    }
}

fn read(file: &Path) -> Result<String> {
    let (mut bytes, name) = (Vec::new(), file.display());
    let read = File::open(file).and_then(|file| file.take(LIMIT_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(cannot_at("read", file))?;
    if bytes.len() as u64 > LIMIT_BYTES {
        refuse!("{name} is larger than {} MiB", LIMIT_BYTES >> 20);
    }
    String::from_utf8(bytes).map_err(|_| {
        Failure::refused(format!("{name} is not in UTF-8: save it again with that encoding"))
    })
}
