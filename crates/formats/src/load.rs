//! Reads all inputs side by side into one trace.

use std::path::PathBuf;

use tracewell_model::Trace;

use crate::copies::Listing;
use crate::found::{Found, Opened};
use crate::inputs::{self, Input};
use crate::{Cause, Error, Options, Progress, legion, parallel};

/// Reads files, folders, archives and `-` into one timeline.
///
/// An input that is no trace becomes a problem of the result, as long as another one is.
pub fn load(paths: &[PathBuf], options: Options, progress: &Progress) -> Result<Trace, Error> {
    let (inputs, skipped) = inputs::expand(paths)?;
    let mut found = read_all(&inputs, options, progress);
    found.extend(skipped);
    if found.iter().all(|found| found.result.is_err()) {
        return Err(nothing_read(paths, found));
    }
    let (mut drafts, mut logs, mut problems) = (Vec::new(), Vec::new(), Vec::new());
    for found in found {
        match found.into_opened() {
            Ok(Opened::Trace(draft)) => drafts.push(*draft),
            Ok(Opened::Node(log)) => logs.push(*log),
            Err(problem) => problems.push(problem),
        }
    }
    drafts.extend(legion::drafts(logs)?);
    let mut trace = Trace::build(drafts)?;
    trace.problems.extend(problems);
    trace.problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
    Ok(trace)
}

/// A copy is read only if what it copies turns out not to open, so this may take a few rounds.
fn read_all(inputs: &[Input], options: Options, progress: &Progress) -> Vec<Found> {
    let mut results: Vec<Option<Vec<Found>>> = inputs.iter().map(|_| None).collect();
    loop {
        let reasons = reasons(inputs, |at| {
            results[at].as_ref().is_none_or(|found| found.iter().any(|it| it.result.is_ok()))
        });
        let due: Vec<usize> = (0..inputs.len())
            .filter(|&at| results[at].is_none() && reasons[at].is_none())
            .collect();
        if due.is_empty() {
            let found = |((input, result), reason): ((&Input, Option<_>), Option<String>)| {
                result.unwrap_or_else(|| {
                    vec![input.skip(Cause::Superseded(reason.unwrap_or_default()))]
                })
            };
            return inputs.iter().zip(results).zip(reasons).flat_map(found).collect();
        }
        let total: Option<u64> = due.iter().map(|&at| inputs[at].size).sum();
        progress.set_total(total);
        let read = |&at: &usize| {
            // A large file among small ones gets a share of the threads to match.
            let share = inputs[at]
                .size
                .zip(total)
                .map_or(1.0, |(size, total)| size as f64 / total.max(1) as f64);
            let threads = ((options.threads as f64 * share).ceil() as usize).max(1);
            (at, inputs[at].read(Options { threads, ..options }, progress))
        };
        for (at, found) in parallel::blocking(due.iter(), options.threads.min(due.len()), read) {
            results[at] = Some(found);
        }
    }
}

/// Why each input need not be read, if those that `may_open` do.
pub(crate) fn reasons(inputs: &[Input], may_open: impl Fn(usize) -> bool) -> Vec<Option<String>> {
    let hopeful = (0..inputs.len()).filter(|&at| may_open(at));
    let listing = Listing::new(hopeful.map(|at| inputs[at].absolute.clone()));
    inputs.iter().map(|input| listing.reason(&input.absolute, &input.chosen)).collect()
}

/// The most telling error when no input gave a trace.
fn nothing_read(paths: &[PathBuf], found: Vec<Found>) -> Error {
    match found.into_iter().filter(Found::is_telling).min_by_key(Found::is_unrelated) {
        Some(Found { name, result: Err(cause), .. }) => Error::Input { name, cause },
        _ => no_trace_inside(paths),
    }
}

pub(crate) fn no_trace_inside(paths: &[PathBuf]) -> Error {
    Error::Input {
        name: paths.first().map(|path| inputs::name_of(path)).unwrap_or_default(),
        cause: Cause::NoTraceInside("a folder"),
    }
}
