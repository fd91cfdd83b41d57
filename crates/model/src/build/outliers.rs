//! Finds the time that a source covers, and the stray times far outside it.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::BLOCK;
use crate::draft::{DraftTrack, Span};
use crate::{NO_TIME, TimeSpan};

const HOUR: i64 = 3_600_000_000_000;

/// The times of one source.
#[derive(Clone, Copy)]
pub(super) struct Coverage {
    /// Without the outliers.
    pub span: TimeSpan,
    /// With them.
    pub extent: TimeSpan,
    /// Events with a time outside `span`.
    pub outliers: u64,
}

pub(super) fn coverage(tracks: &[DraftTrack]) -> Option<Coverage> {
    let blocks = tracks.par_iter().flat_map(|track| track.spans.par_chunks(BLOCK));
    let of_spans = blocks.filter_map(|spans| spans.iter().map(time).reduce(TimeSpan::union));
    let of_points = tracks.par_iter().filter_map(|track| points(track).reduce(TimeSpan::union));
    let extent = of_spans.chain(of_points).reduce_with(TimeSpan::union)?;
    if extent.end - extent.start < HOUR {
        return Some(Coverage { span: extent, extent, outliers: 0 });
    }
    let span = core(&clusters(tracks));
    let outliers = tracks.iter().flat_map(times).filter(|time| time.union(span) != span).count();
    Some(Coverage { span, extent, outliers: outliers as u64 })
}

fn time(span: &Span) -> TimeSpan {
    TimeSpan { start: span.ts, end: span.end() }
}

fn points(track: &DraftTrack) -> impl Iterator<Item = TimeSpan> {
    let times = track.values.iter().map(|&(ts, _)| ts).chain(track.samples.iter().map(|s| s.ts));
    times.filter(|&ts| ts != NO_TIME).map(|ts| TimeSpan { start: ts, end: ts })
}

fn times(track: &DraftTrack) -> impl Iterator<Item = TimeSpan> {
    track.spans.iter().map(time).chain(points(track))
}

/// The starts and ends in each hour that has any: their span and their number.
fn clusters(tracks: &[DraftTrack]) -> Vec<(TimeSpan, usize)> {
    let mut hours = BTreeMap::new();
    for ts in tracks.iter().flat_map(times).flat_map(|time| [time.start, time.end]) {
        let point = TimeSpan { start: ts, end: ts };
        let (span, count) = hours.entry(ts.div_euclid(HOUR)).or_insert((point, 0));
        *span = span.union(point);
        *count += 1;
    }
    hours.into_values().collect()
}

/// Grows the fullest cluster until what is left on each side is both tiny and very far away.
fn core(clusters: &[(TimeSpan, usize)]) -> TimeSpan {
    let count = |part: &[(TimeSpan, usize)]| part.iter().map(|(_, count)| count).sum::<usize>();
    let total = count(clusters);
    let few = (total / 100).max(8).min((total - 1) / 2);
    let fullest = (0..clusters.len()).max_by_key(|&at| clusters[at].1).unwrap_or(0);
    let (mut first, mut last) = (fullest, fullest);
    let (mut before, mut after) = (count(&clusters[..first]), count(&clusters[last + 1..]));
    loop {
        let span = clusters[first].0.union(clusters[last].0);
        let belongs = |other: TimeSpan| {
            let gap = (span.start - other.end).max(other.start - span.end);
            // A clock that was never read gives 0, which is suspect even at a short distance.
            let least = if other.start == 0 { HOUR } else { 24 * HOUR };
            before + after > few || gap < least || gap / 1000 < span.end - span.start
        };
        if before > 0
            && belongs(clusters[first - 1].0)
            && (before + after <= few || before >= after)
        {
            first -= 1;
            before -= clusters[first].1;
        } else if after > 0 && belongs(clusters[last + 1].0) {
            last += 1;
            after -= clusters[last].1;
        } else {
            return span;
        }
    }
}
