//! Stores each shard as a Parquet file in a directory. The files appear only once all are written.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tracewell_model::{Problem, Severity, Trace};
use tracewell_sys::{OutputError, Temporary};

use crate::execute::{Work, store_shard};
use crate::{Dataset, Error};

/// Parquet files that are written but still hidden. They are removed unless they are [published](Self::publish).
pub struct StagedDirectory {
    /// What the readers noticed, repaired or lost.
    pub problems: Vec<Problem>,
    directory: PathBuf,
    staging: Temporary,
    /// The directory itself, if it is new. It is dropped after `staging`.
    _created: Option<Temporary>,
}

impl Dataset {
    /// Writes a Parquet file for each shard into `directory`, which must be new or empty.
    pub fn stage_parquet_directory(&self, directory: &Path) -> Result<StagedDirectory, Error> {
        let failed = |error: io::Error| OutputError::new(directory, error);
        let created = (!directory.exists()).then(|| Temporary::unless_filled(directory));
        let created = created.transpose().map_err(failed)?;
        if !visible_names(directory).map_err(failed)?.is_empty() {
            return Err(Error::DirectoryNotEmpty(directory.to_owned()));
        }
        // Readers skip hidden entries.
        let ((), staging) =
            Temporary::within(directory, |path| fs::create_dir(path)).map_err(failed)?;
        let absolute = std::path::absolute(&*staging).map_err(failed)?;
        let summaries = self.summarise(Work::Store(absolute.clone()))?;

        // A file that did not open has no shard to hold its problem.
        let is_empty = visible_names(&absolute).map_err(failed)?.is_empty();
        let mut rest = Trace::build(Vec::new())?;
        rest.problems = if is_empty { summaries.problems.clone() } else { summaries.skipped };
        if is_empty || rest.problems.iter().any(|problem| problem.severity == Severity::Loss) {
            store_shard(&rest, &absolute, "problems.parquet")?;
        }
        let (problems, directory) = (summaries.problems, directory.to_owned());
        Ok(StagedDirectory { problems, directory, staging, _created: created })
    }
}

impl StagedDirectory {
    /// Moves all files into the directory, or none: a part of them would pass for the whole trace.
    pub fn publish(self) -> Result<(), Error> {
        let failed = |error: io::Error| OutputError::new(&self.directory, error);
        let names = visible_names(&self.staging).map_err(failed)?;
        let publish = |name| fs::rename(self.staging.join(name), self.directory.join(name));
        let withdraw = |name| _ = fs::remove_file(self.directory.join(name));
        let moved = Temporary::undisturbed(|| {
            names.iter().try_for_each(publish).inspect_err(|_| names.iter().for_each(withdraw))
        });
        Ok(moved.map_err(failed)?)
    }
}

fn visible_names(directory: &Path) -> io::Result<Vec<OsString>> {
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name()));
    let mut names: Vec<OsString> = entries.collect::<io::Result<_>>()?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    Ok(names)
}
