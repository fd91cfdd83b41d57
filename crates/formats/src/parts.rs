//! Reads the inputs one file at a time, each into traces of its own, for what cannot be held whole.
//!
//! Which files are read, and what is said of the others, is as in [`load`](crate::load).

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tracewell_model::{Problem, Trace};

use crate::found::{Found, Opened};
pub use crate::inputs::Input as File;
pub use crate::parallel::blocking as side_by_side;
use crate::{Cause, Error, Options, Progress, inputs, load};

/// A file or an archive's member that gave no trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    /// What is said of it, if another input is a trace.
    pub problem: Problem,
    /// What is said if none is, unless that would not help. The least is the most telling.
    error: Option<(bool, String)>,
}

impl Skipped {
    fn of(found: Found) -> Result<Opened, Box<Self>> {
        let error = found.result.as_ref().err().filter(|_| found.is_telling());
        let error = error.map(|cause| (found.is_unrelated(), cause.to_string()));
        found.into_opened().map_err(|problem| Box::new(Self { problem, error }))
    }
}

/// One trace in a file.
pub struct Part {
    /// What problems call it.
    pub name: String,
    /// A whole trace has its parts in order of this, with those that have none last.
    pub rank: Option<i32>,
    /// Its ids count from 0.
    pub trace: Trace,
}

/// What a file holds.
pub enum Held {
    /// A trace.
    Part(Box<Part>),
    /// A node's log, which makes sense only with those of the other nodes.
    Log,
    /// No trace.
    Skipped(Skipped),
}

/// The files that `paths` lead to, and those that are passed over unread.
pub fn list(paths: &[PathBuf]) -> Result<(Vec<File>, Vec<Skipped>), Error> {
    let (files, skipped) = inputs::expand(paths)?;
    Ok((files, skipped.into_iter().filter_map(|it| Skipped::of(it).err()).map(|it| *it).collect()))
}

/// What is in a file: one thing, or several in an archive.
pub fn read(file: &File, options: Options) -> impl Iterator<Item = Result<Held, Error>> {
    file.read(options, &Progress::default()).into_iter().map(|found| {
        Ok(match Skipped::of(found) {
            Ok(Opened::Trace(mut draft)) => {
                // Among others, a stored selection is a trace like any other.
                draft.selected = None;
                let (name, rank) = (draft.path.clone(), draft.least_rank());
                Held::Part(Box::new(Part { name, rank, trace: Trace::build(vec![*draft])? }))
            }
            Ok(Opened::Node(_)) => Held::Log,
            Err(skipped) => Held::Skipped(*skipped),
        })
    })
}

/// For each file, why it need not be read, as long as those that `may_open` do open.
pub fn copies(files: &[File], may_open: impl Fn(usize) -> bool) -> Vec<Option<Skipped>> {
    let skip = |(file, reason): (&File, Option<String>)| {
        Skipped::of(file.skip(Cause::Superseded(reason?))).err().map(|it| *it)
    };
    files.iter().zip(load::reasons(files, may_open)).map(skip).collect()
}

/// The most telling error when no input gave a trace.
pub fn nothing_read(paths: &[PathBuf], skipped: Vec<Skipped>) -> Error {
    let telling = skipped.into_iter().filter_map(|it| Some((it.error?, it.problem.source)));
    match telling.min_by_key(|((is_unrelated, _), _)| *is_unrelated) {
        Some(((_, cause), name)) => Error::Input { name, cause: Cause::Unsupported(cause) },
        None => load::no_trace_inside(paths),
    }
}
