//! `convert --to parquet` into a folder. The files appear only once all are written.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use tracewell_formats::Temporary;
use tracewell_model::{Severity, Trace};

use super::{Flags, Work, task};
use crate::input::{self, Input};

pub fn write(input: &Input, flags: &Flags, folder: &Path) -> Result<()> {
    let failed = |error: io::Error| failed(folder, &error);
    let _new =
        (!folder.exists()).then(|| Temporary::unless_filled(folder)).transpose().map_err(failed)?;
    let mut names = fs::read_dir(folder).map_err(failed)?.flatten().map(|it| it.file_name());
    ensure!(
        names.all(|name| name.as_encoded_bytes().starts_with(b".")),
        "{} is not empty, and its files would open as a part of this trace; name a new folder",
        folder.display()
    );
    // Readers pass over what is hidden.
    let ((), pending) = Temporary::within(folder, |path| fs::create_dir(path)).map_err(failed)?;
    let place = std::path::absolute(&*pending).map_err(failed)?;
    let combined = flags.run_apart(input, Work::Store(place.clone()))?;
    input::warn_of(&combined.problems);
    input.check_for(&combined.problems)?;

    // A file that did not open has no part that could tell of it.
    let mut rest = Trace::build(Vec::new())?;
    let is_empty = fs::read_dir(&place).map_err(failed)?.next().is_none();
    rest.problems = if is_empty { combined.problems } else { combined.skipped };
    if is_empty || rest.problems.iter().any(|it| it.severity == Severity::Loss) {
        task::store(&rest, &place, "problems.parquet")?;
    }
    let files = fs::read_dir(&place).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut names: Vec<_> = files.map_err(failed)?.iter().map(fs::DirEntry::file_name).collect();
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    // Some of the files would pass for the whole trace.
    Temporary::undisturbed(|| {
        let moved =
            names.iter().try_for_each(|name| fs::rename(place.join(name), folder.join(name)));
        moved.inspect_err(|_| names.iter().for_each(|name| _ = fs::remove_file(folder.join(name))))
    })
    .map_err(failed)
}

/// Removes the parts that have been written so far.
pub(super) fn clear(pending: &Path) -> Result<()> {
    let cleared = fs::read_dir(pending)
        .and_then(|mut all| all.try_for_each(|it| fs::remove_file(it?.path())));
    cleared.map_err(|error| failed(pending, &error))
}

fn failed(folder: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {error}", folder.display())
}
