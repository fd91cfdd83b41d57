//! Sums on stretches of time.

use std::ops::Range;

pub(crate) fn length(times: &Range<i64>) -> i64 {
    (times.end - times.start).max(0)
}

pub(crate) fn overlap(a: &Range<i64>, b: &Range<i64>) -> i64 {
    length(&(a.start.max(b.start)..a.end.min(b.end)))
}

pub(super) fn union(a: Range<i64>, b: Range<i64>) -> Range<i64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// The same times, in order and without overlap.
pub(crate) fn merged(mut times: Vec<Range<i64>>) -> Vec<Range<i64>> {
    times.sort_by_key(|it| it.start);
    times.dedup_by(|next, last| {
        let joins = next.start <= last.end;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    times
}
