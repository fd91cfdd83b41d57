//! From the paths that the user named to the files that are read.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tracewell_model::{Problem, Severity};
use walkdir::WalkDir;

use crate::{Cause, Error};

const STANDARD_INPUT: &str = "-";

pub(crate) struct Input {
    pub name: String,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    path: PathBuf,
    /// Whether the user named it, rather than its folder.
    named: bool,
}

impl Input {
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(if self.path == Path::new(STANDARD_INPUT) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        })
    }

    /// Other files are expected in a folder. A broken trace is a loss wherever it lies.
    pub fn problem(&self, cause: &Cause) -> Problem {
        let unrelated = !self.named && matches!(cause, Cause::Unknown | Cause::Mistaken(_));
        let severity = if unrelated { Severity::Note } else { Severity::Loss };
        skipped(&self.path, severity, cause)
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

fn skipped(path: &Path, severity: Severity, reason: impl ToString) -> Problem {
    let message = format!("skipped: it {}", reason.to_string());
    Problem {
        source: name_of(path),
        severity,
        kind: "skipped_file",
        count: 1,
        offset: None,
        message,
    }
}

/// The files under `paths`, each once, and a problem for each that was passed over.
pub(crate) fn expand(paths: &[PathBuf]) -> Result<(Vec<Input>, Vec<Problem>), Error> {
    let (mut inputs, mut problems) = (Vec::new(), Vec::new());
    for path in paths {
        let input = |size| Input { name: name_of(path), size, path: path.clone(), named: true };
        if path == Path::new(STANDARD_INPUT) {
            inputs.push(input(None));
            continue;
        }
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => walk(path, &mut inputs, &mut problems),
            Ok(metadata) => inputs.push(input(metadata.is_file().then_some(metadata.len()))),
            Err(error) => return Err(Error::Input { name: name_of(path), cause: error.into() }),
        }
    }
    let mut seen = HashSet::new();
    inputs.retain(|input| {
        let is_new =
            seen.insert(fs::canonicalize(&input.path).unwrap_or_else(|_| input.path.clone()));
        if !is_new {
            problems.push(skipped(&input.path, Severity::Note, "is among the inputs twice"));
        }
        is_new
    });
    Ok((inputs, problems))
}

fn walk(folder: &Path, inputs: &mut Vec<Input>, problems: &mut Vec<Problem>) {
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
            Ok((_, path)) if is_jax_copy(&path) => {
                problems.push(skipped(
                    &path,
                    Severity::Note,
                    "is JAX's copy of the trace beside it",
                ));
            }
            Ok((metadata, path)) => {
                inputs.push(Input {
                    name: name_of(&path),
                    size: Some(metadata.len()),
                    path,
                    named: false,
                });
            }
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                let cause = error.into_io_error().map_or(Cause::Unknown, Cause::Unreadable);
                problems.push(skipped(&path, Severity::Loss, cause));
            }
        }
    }
}

/// With `create_perfetto_trace`, JAX writes the events of `HOST.trace.json.gz` a second time.
fn is_jax_copy(path: &Path) -> bool {
    let is_original =
        |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().ends_with(b".trace.json.gz");
    path.ends_with("perfetto_trace.json.gz")
        && path
            .parent()
            .and_then(|folder| folder.read_dir().ok())
            .is_some_and(|list| list.flatten().any(is_original))
}

/// The most telling error when no input gave a trace.
pub(crate) fn nothing_read(paths: &[PathBuf], failures: Vec<(&Input, Cause)>) -> Error {
    let telling =
        failures.into_iter().find(|(input, cause)| input.named || !matches!(cause, Cause::Unknown));
    match telling {
        Some((input, cause)) => Error::Input { name: input.name.clone(), cause },
        None => Error::Input {
            name: paths.first().map(|path| name_of(path)).unwrap_or_default(),
            cause: Cause::NoTraceInFolder,
        },
    }
}
