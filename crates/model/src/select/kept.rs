//! Which slices and which times a selection keeps of one trace.

use std::ops::Range;
use std::sync::Arc;

use crate::{Nanos, SliceId, Timestamp, Trace, TrackId, merge_intervals};

/// A selection worked out for one trace.
pub(super) struct Kept {
    /// For each slice, whether it is kept.
    pub slices: Vec<bool>,
    /// For each track, the times that count on it, or `None` if the track is dropped.
    pub intervals: Vec<Option<Arc<Intervals>>>,
}

impl Kept {
    /// Keeps every slice, and counts `window` on each track that is chosen.
    pub fn window(
        trace: &Trace,
        window: Range<Timestamp>,
        chosen: impl Iterator<Item = bool>,
    ) -> Self {
        let intervals = Arc::new(Intervals::new(vec![window]));
        Self {
            slices: vec![true; trace.slices.len()],
            intervals: chosen.map(|is_chosen| is_chosen.then(|| intervals.clone())).collect(),
        }
    }

    /// Drops the slices that lie on a dropped track or do not touch `window`.
    pub fn drop_outside(&mut self, trace: &Trace, window: &Range<Timestamp>) {
        for (slice, keep) in trace.slices.ids().zip(&mut self.slices).filter(|(_, keep)| **keep) {
            let Range { start, end } = corrected_times(trace, slice);
            *keep = self.intervals[trace.slices.track[slice]].is_some()
                && start < window.end
                && (end > window.start || start >= window.start);
        }
    }

    /// Drops the slices that are shorter than `min_duration`, and their descendants.
    pub fn drop_short(&mut self, trace: &Trace, min_duration: Nanos) {
        let (slices, mut is_short) = (&trace.slices, vec![false; self.slices.len()]);
        for (slice, keep) in slices.ids().zip(&mut self.slices) {
            is_short[slice] = (Nanos(1)..min_duration).contains(&slices.dur[slice])
                && !slices.unfinished[slice]
                || trace.parent(slice).is_some_and(|parent| is_short[parent]);
            *keep &= !is_short[slice];
        }
    }

    /// The times that count on a track, unless it is dropped.
    pub fn intervals_on(&self, track: TrackId) -> Option<&Intervals> {
        self.intervals[track].as_deref()
    }
}

/// Half-open intervals on the corrected clock, sorted and disjoint.
pub(super) struct Intervals(pub Vec<Range<Timestamp>>);

impl Intervals {
    pub fn new(mut intervals: Vec<Range<Timestamp>>) -> Self {
        intervals.retain(|interval| !interval.is_empty());
        Self(merge_intervals(intervals))
    }

    /// The intersection with `range`.
    pub fn within(&self, range: Range<Timestamp>) -> impl Iterator<Item = Range<Timestamp>> {
        let later = &self.0[self.0.partition_point(|interval| interval.end <= range.start)..];
        let touched = later.iter().take_while(move |interval| interval.start < range.end);
        touched.map(move |interval| interval.start.max(range.start)..interval.end.min(range.end))
    }

    pub fn contains(&self, ts: Timestamp) -> bool {
        self.within(ts..ts.saturating_add(Nanos(1))).next().is_some()
    }

    /// Whether `range` encloses one of the intervals.
    pub fn has_one_within(&self, range: &Range<Timestamp>) -> bool {
        let next = self.0.get(self.0.partition_point(|interval| interval.start < range.start));
        next.is_some_and(|interval| interval.end <= range.end)
    }
}

/// Moves a time from a track's clock to the corrected clock, which all tracks share.
pub(super) fn corrected(trace: &Trace, track: TrackId, ts: Timestamp) -> Timestamp {
    ts.saturating_add(trace.process_of(track).clock_offset_ns)
}

/// A slice's start and end on the corrected clock.
pub(super) fn corrected_times(trace: &Trace, slice: SliceId) -> Range<Timestamp> {
    let start = corrected(trace, trace.slices.track[slice], trace.slices.ts[slice]);
    start..start.saturating_add(trace.slices.dur[slice])
}
