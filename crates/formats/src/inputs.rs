//! From the paths that the user named to the files that are read.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::found::{self, Found, Origin};
use crate::{Cause, Error, Options, Progress};

const STANDARD_INPUT: &str = "-";

/// A file that is to be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    path: PathBuf,
    /// What messages call it.
    pub name: String,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    /// When it was last written.
    pub modified: Option<SystemTime>,
    /// Its absolute path.
    pub absolute: PathBuf,
    /// That of the file or folder that the user named for it.
    pub chosen: PathBuf,
}

impl Input {
    fn new(path: PathBuf, file: Option<Metadata>, chosen: &Path) -> Self {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let modified = file.as_ref().and_then(|file| file.modified().ok());
        Self {
            name: name_of(&path),
            size: file.map(|file| file.len()),
            modified: modified.filter(|&time| time >= SystemTime::UNIX_EPOCH),
            absolute: absolute(&path),
            chosen: absolute(chosen),
            path,
        }
    }

    pub(crate) fn read(&self, options: Options, progress: &Progress) -> Vec<Found> {
        let origin = Origin {
            name: self.name.clone(),
            is_named: self.absolute == self.chosen,
            path: self.size.map(|_| self.path.clone()),
        };
        if self.path == Path::new(STANDARD_INPUT) {
            return found::read(origin, Box::new(progress.count(io::stdin(), None)), options);
        }
        let file = match File::open(&self.path) {
            Ok(file) => file,
            Err(error) => return vec![self.skip(error.into())],
        };
        let length = || file.metadata().ok().filter(Metadata::is_file).map(|file| file.len());
        let before = length();
        let mut found = found::read(origin, Box::new(progress.count(&file, self.size)), options);
        // To a reader, that is only an early end, and perhaps one between two events.
        if let Some((before, after)) = before.zip(length()).filter(|(before, after)| after < before)
        {
            let message =
                format!("the file shrank from {before} to {after} bytes while it was read");
            if !found::lose(&mut found, &self.name, "shrank", &message) {
                return vec![self.skip(io::Error::other(message).into())];
            }
        }
        found
    }

    pub(crate) fn skip(&self, cause: Cause) -> Found {
        Found {
            name: self.name.clone(),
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
            Ok(metadata) => {
                inputs.push(Input::new(path.clone(), metadata.is_file().then_some(metadata), path))
            }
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
            Ok((metadata, path)) => inputs.push(Input::new(path, Some(metadata), folder)),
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
