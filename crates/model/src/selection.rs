//! What a user asks to keep of a trace: a time window, steps, ranks, a minimum duration or a
//! measure. [`Trace::select`](crate::Trace::select) applies it.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// How many runs of consecutive numbers an error message lists.
const MAX_LISTED_RUNS: usize = 20;

/// What to keep of a trace. Each field that is set narrows it further.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The start of the time window, counted from the trace's start.
    pub from: Option<Nanos>,
    /// The exclusive end of the time window, counted from the trace's start.
    pub until: Option<Nanos>,
    /// The numbers of the steps to keep.
    pub steps: Option<RangeInclusive<i64>>,
    /// The ranks to keep. An empty list keeps all.
    pub ranks: Vec<RangeInclusive<i32>>,
    /// Shorter slices are dropped with their children. Instants and unfinished slices are exempt.
    pub min_duration_ns: Option<Nanos>,
    /// The measure that gives the samples their weights. Samples without it are dropped.
    pub measure: Option<String>,
}

/// A selection asks for something that the trace does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SelectionError(String);

impl Selection {
    /// Whether it selects by time, so that what it keeps of one source depends on the others.
    pub fn is_timed(&self) -> bool {
        self.has_window() || self.steps.is_some()
    }

    /// Whether it leaves a trace unchanged.
    pub fn is_everything(&self) -> bool {
        !self.is_timed()
            && self.ranks.is_empty()
            && self.min_duration_ns.is_none()
            && self.measure.is_none()
    }

    /// A description such as "steps 5..7, rank 0", or `None` if it keeps everything.
    pub fn describe(&self) -> Option<String> {
        let time = |time: Nanos| format!("{:?}", Duration::from_nanos(time.ns().max(0) as u64));
        let window = match (self.from.map(time), self.until.map(time)) {
            (Some(from), Some(until)) => Some(format!("from {from} until {until}")),
            (Some(from), None) => Some(format!("from {from}")),
            (None, until) => until.map(|until| format!("until {until}")),
        };
        let phrases = [
            describe_ranges("step", self.steps.as_slice()),
            describe_ranges("rank", &self.ranks),
            window,
            self.min_duration_ns.map(|min| format!("slices of at least {}", time(min))),
            self.measure.as_ref().map(|name| format!("the measure {name}")),
        ];
        join_present(phrases, ", ")
    }

    pub(crate) fn has_window(&self) -> bool {
        self.from.is_some() || self.until.is_some()
    }

    pub(crate) fn has_rank(&self, rank: Option<i32>) -> bool {
        let is_chosen = |rank: i32| self.ranks.iter().any(|range| range.contains(&rank));
        self.ranks.is_empty() || rank.is_some_and(is_chosen)
    }

    /// Fails if a range of ranks matches none that is `present`.
    pub(crate) fn check_ranks(&self, present: &[i32]) -> Result<(), SelectionError> {
        match self.ranks.iter().find(|range| !present.iter().any(|rank| range.contains(rank))) {
            Some(missing) => {
                let present = present.iter().map(|&rank| rank.into());
                Err(SelectionError::missing("rank", (*missing.start()).into(), present))
            }
            None => Ok(()),
        }
    }

    /// Fails if the measure is not `present`.
    pub(crate) fn check_measure(&self, present: BTreeSet<&str>) -> Result<(), SelectionError> {
        let Some(name) = self.measure.as_deref().filter(|name| !present.contains(name)) else {
            return Ok(());
        };
        Err(SelectionError(match Vec::from_iter(present).join(", ") {
            names if names.is_empty() => {
                format!("the trace names no measures, so {name} cannot be selected")
            }
            names => format!("the trace has no measure {name}; it has {names}"),
        }))
    }
}

impl SelectionError {
    /// A time window was asked for, and the trace has no timestamps.
    pub(crate) fn untimed() -> Self {
        Self("these samples carry no times, so no time window can be taken".into())
    }

    /// The step or rank `wanted` is not among those that are `present`.
    pub(crate) fn missing(noun: &str, wanted: i64, present: impl Iterator<Item = i64>) -> Self {
        let present = Vec::from_iter(BTreeSet::from_iter(present));
        let runs: Vec<String> = (present.chunk_by(|a, b| a + 1 == *b).take(MAX_LISTED_RUNS))
            .map(|run| match run {
                [first, .., last] => format!("{first}..{last}"),
                _ => run[0].to_string(),
            })
            .collect();
        Self(if runs.is_empty() {
            format!("the trace marks no {noun}s, so {noun} {wanted} cannot be selected")
        } else {
            format!("the trace has no {noun} {wanted}; it has {}", runs.join(", "))
        })
    }
}

/// Joins the phrases that are present, or returns `None` if none is.
pub(crate) fn join_present(
    phrases: impl IntoIterator<Item = Option<String>>,
    separator: &str,
) -> Option<String> {
    phrases.into_iter().flatten().reduce(|text, phrase| text + separator + &phrase)
}

fn describe_ranges<T: Display + PartialEq>(
    noun: &str,
    ranges: &[RangeInclusive<T>],
) -> Option<String> {
    let is_single = |range: &RangeInclusive<T>| range.start() == range.end();
    let written = ranges.iter().map(|range| match is_single(range) {
        true => Some(range.start().to_string()),
        false => Some(format!("{}..{}", range.start(), range.end())),
    });
    let plural = if matches!(ranges, [only] if is_single(only)) { "" } else { "s" };
    join_present(written, ",").map(|list| format!("{noun}{plural} {list}"))
}
