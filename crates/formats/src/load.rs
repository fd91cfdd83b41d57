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
        let may_open = |result: &Option<Vec<Found>>| {
            result.as_ref().is_none_or(|found| found.iter().any(|it| it.result.is_ok()))
        };
        let listing = Listing::new(
            inputs
                .iter()
                .zip(&results)
                .filter(|(_, result)| may_open(result))
                .map(|(input, _)| input.absolute.clone()),
        );
        let reason = |input: &Input| listing.reason(&input.absolute, &input.chosen);
        let due: Vec<usize> = (0..inputs.len())
            .filter(|&at| results[at].is_none() && reason(&inputs[at]).is_none())
            .collect();
        if due.is_empty() {
            let passed_over = |input: &Input| {
                vec![input.skip(Cause::Superseded(reason(input).unwrap_or_default()))]
            };
            return inputs
                .iter()
                .zip(results)
                .flat_map(|(input, result)| result.unwrap_or_else(|| passed_over(input)))
                .collect();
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

/// The most telling error when no input gave a trace.
fn nothing_read(paths: &[PathBuf], found: Vec<Found>) -> Error {
    let failures = found
        .into_iter()
        .filter_map(|found| Some((found.is_unrelated(), found.name, found.result.err()?)));
    let telling = failures
        .filter(|(is_unrelated, _, cause)| !is_unrelated || matches!(cause, Cause::Mistaken(_)))
        .min_by_key(|&(is_unrelated, ..)| is_unrelated);
    match telling {
        Some((_, name, cause)) => Error::Input { name, cause },
        None => Error::Input {
            name: paths.first().map(|path| inputs::name_of(path)).unwrap_or_default(),
            cause: Cause::NoTraceInside("a folder"),
        },
    }
}
