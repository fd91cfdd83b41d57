//! Tiles of counters: in each bucket, the least, the greatest and the last value.

use std::ops::Range;

use super::Grid;
use crate::session::Snapshot;

/// An integer that orders as `value` does, with what cannot be drawn below everything.
pub(super) fn height(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    match bits {
        _ if !value.is_finite() => i64::MIN,
        0.. => bits,
        _ => bits ^ i64::MAX,
    }
}

pub(super) fn write(
    snapshot: &Snapshot,
    track: Range<usize>,
    grid: Grid,
    out: &mut Vec<u8>,
) -> usize {
    let (ts, values) = (&snapshot.trace.counters.ts[..], &snapshot.trace.counters.value[..]);
    let finite = |at: usize| Some(values[at]).filter(|value| value.is_finite());
    let bounds = |range: Range<usize>| {
        let least =
            finite(snapshot.index.lowest.greatest(range.clone(), |at| height(-values[at])))?;
        Some((least, finite(snapshot.index.highest.greatest(range, |at| height(values[at])))?))
    };
    let first = grid.first(ts, track.clone());
    let before = (first > track.start).then(|| finite(first - 1)).flatten().unwrap_or(f64::NAN);
    let (least, greatest) = bounds(track.clone()).unwrap_or_default();
    let (mut minima, mut maxima, mut lasts, mut buckets) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (bucket, group) in grid.buckets(ts, first..track.end) {
        if let Some((min, max)) = bounds(group.clone()) {
            minima.push(min);
            maxima.push(max);
            lasts.push(finite(group.end - 1).unwrap_or(max));
            buckets.push(bucket);
        }
    }
    let floats = [least, greatest, before].into_iter().chain(minima).chain(maxima).chain(lasts);
    out.extend(floats.flat_map(f64::to_le_bytes));
    out.extend(buckets.iter().flat_map(|bucket| bucket.to_le_bytes()));
    buckets.len()
}
