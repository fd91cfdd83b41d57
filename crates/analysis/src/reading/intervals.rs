//! Sums on stretches of time.

use std::ops::Range;

use tracewell_model::merged;

pub(crate) fn length(times: &Range<i64>) -> i64 {
    (times.end - times.start).max(0)
}

pub(crate) fn overlap(a: &Range<i64>, b: &Range<i64>) -> i64 {
    length(&(a.start.max(b.start)..a.end.min(b.end)))
}

/// The time that some stretches cover within `window`. What several cover at once counts once.
pub(crate) fn covered(times: impl Iterator<Item = Range<i64>>, window: &Range<i64>) -> i64 {
    merged(times.collect()).iter().map(|times| overlap(times, window)).sum()
}

pub(super) fn union(a: Range<i64>, b: Range<i64>) -> Range<i64> {
    a.start.min(b.start)..a.end.max(b.end)
}
