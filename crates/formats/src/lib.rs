//! Reads traces: finds the files, takes off their compression, recognises each format by its content
//! and hands the drafts to the model.
//!
//! A reader keeps every whole event and reports the rest as problems. Only an input with nothing
//! recognisable in it is an [`Error`].

mod chrome;
pub mod container;
mod error;
mod gzip;
mod inputs;
mod progress;
mod registry;

use std::io::Read;
use std::path::PathBuf;

use rayon::prelude::*;
use tracewell_model::{Draft, Trace};

pub use chrome::{MAX_EVENT_BYTES, MAX_NESTING};
pub use error::{Cause, Error};
pub use progress::Progress;

/// How to divide the work. No option changes the result.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many threads parse.
    pub threads: usize,
    /// How many bytes each takes at a time.
    pub chunk_bytes: usize,
    /// Whether to use the widest vector instructions that this processor has.
    pub widest_simd: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: rayon::current_num_threads(), chunk_bytes: 1 << 20, widest_simd: true }
    }
}

/// Reads files, folders and `-` into one timeline.
///
/// An input that is no trace becomes a problem of the result, as long as another one is.
pub fn load(paths: &[PathBuf], options: Options, progress: &Progress) -> Result<Trace, Error> {
    let (inputs, mut skipped) = inputs::expand(paths)?;
    progress.set_total(inputs.iter().map(|input| input.size).sum());
    // A large file among small ones gets a share of the threads to match.
    let total = progress.total().unwrap_or(0).max(1);
    let results: Vec<_> = inputs
        .par_iter()
        .map(|input| {
            let share = input.size.map_or(1.0, |size| size as f64 / total as f64).min(1.0);
            let options =
                Options { threads: (options.threads as f64 * share).ceil() as usize, ..options };
            read(&input.name, progress.count(input.open()?), options)
        })
        .collect();

    let (mut drafts, mut failures) = (Vec::new(), Vec::new());
    for (input, result) in inputs.iter().zip(results) {
        match result {
            Ok(draft) => drafts.push(draft),
            Err(cause) => failures.push((input, cause)),
        }
    }
    if drafts.is_empty() {
        return Err(inputs::nothing_read(paths, failures));
    }
    skipped.extend(failures.iter().map(|(input, cause)| input.problem(cause)));
    let mut trace = Trace::build(drafts)?;
    trace.problems.extend(skipped);
    trace.problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
    Ok(trace)
}

/// Reads one stream, compressed or not. `name` is what problems call it.
pub fn read<'a>(
    name: &str,
    stream: impl Read + Send + 'a,
    options: Options,
) -> Result<Draft, Cause> {
    let content = container::open(Box::new(stream))?;
    let format = registry::recognise(content.head())?;
    let draft = (format.read)(Box::new(content), options)?;
    Ok(Draft { path: name.to_owned(), format: format.name, ..draft })
}
