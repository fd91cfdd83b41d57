//! From the paths that the user named to the files that are read.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::container::Stream;
use crate::found::{self, Found, Origin};
use crate::{Cause, Error, Options, Progress};

const STANDARD_INPUT: &str = "-";

pub(crate) struct Input {
    path: PathBuf,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    /// `path`, and the file or folder that the user named for it, as absolute paths.
    pub absolute: PathBuf,
    pub chosen: PathBuf,
}

impl Input {
    fn new(path: PathBuf, size: Option<u64>, chosen: &Path) -> Self {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { absolute: absolute(&path), chosen: absolute(chosen), path, size }
    }

    pub fn read(&self, options: Options, progress: &Progress) -> Vec<Found> {
        let stream: Stream = match self.path == Path::new(STANDARD_INPUT) {
            true => Box::new(io::stdin()),
            false => match File::open(&self.path) {
                Ok(file) => Box::new(file),
                Err(error) => return vec![self.skip(error.into())],
            },
        };
        let origin = Origin {
            name: name_of(&self.path),
            is_named: self.absolute == self.chosen,
            path: self.size.map(|_| self.path.clone()),
        };
        found::read(origin, Box::new(progress.count(stream, self.size)), options)
    }

    pub fn skip(&self, cause: Cause) -> Found {
        Found {
            name: name_of(&self.path),
            is_named: self.absolute == self.chosen,
            result: Err(cause),
        }
    }
}

/// What messages call an input.
pub fn name_of(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Every file that `paths` lead to, whether it is read or not.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    Ok(expand(paths)?
        .0
        .into_iter()
        .filter(|input| input.size.is_some())
        .map(|input| input.path)
        .collect())
}

/// The files under `paths`, each once, and those that were passed over.
pub(crate) fn expand(paths: &[PathBuf]) -> Result<(Vec<Input>, Vec<Found>), Error> {
    let (mut inputs, mut skipped) = (Vec::new(), Vec::new());
    for path in paths {
        if path == Path::new(STANDARD_INPUT) {
            inputs.push(Input::new(path.clone(), None, path));
            continue;
        }
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => walk(path, &mut inputs, &mut skipped),
            Ok(metadata) => inputs.push(Input::new(
                path.clone(),
                metadata.is_file().then_some(metadata.len()),
                path,
            )),
            Err(error) => return Err(Error::Input { name: name_of(path), cause: error.into() }),
        }
    }
    let mut seen = HashSet::new();
    inputs.retain(|input| {
        let is_new =
            seen.insert(fs::canonicalize(&input.path).unwrap_or_else(|_| input.path.clone()));
        if !is_new {
            skipped.push(input.skip(Cause::Superseded("is among the inputs twice".into())));
        }
        is_new
    });
    Ok((inputs, skipped))
}

fn walk(folder: &Path, inputs: &mut Vec<Input>, skipped: &mut Vec<Found>) {
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(visible)
    {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, _)) if !metadata.is_file() => {}
            Ok((metadata, path)) => inputs.push(Input::new(path, Some(metadata.len()), folder)),
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                let input = Input::new(error.path().unwrap_or(folder).to_owned(), None, folder);
                skipped.push(
                    input.skip(error.into_io_error().map_or(Cause::Unknown, Cause::Unreadable)),
                );
            }
        }
    }
}
