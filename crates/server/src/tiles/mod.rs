//! Tiles: what one stretch of one track looks like at one zoom. Their cost follows the number of
//! buckets, not the number of events.

mod counters;
mod slices;

use std::hash::BuildHasher;
use std::ops::Range;

use rayon::prelude::*;
use tracewell_model::{Trace, TrackKind};

use crate::peaks::Peaks;
use crate::session::Snapshot;

const BUCKETS: i128 = 512;
const BAND_ROWS: usize = 8;

/// What makes tiles cheap, built once for each trace.
pub struct Index {
    longest: Peaks,
    highest: Peaks,
    lowest: Peaks,
    /// For each of the trace's strings.
    colours: Vec<u8>,
}

impl Index {
    pub fn new(trace: &Trace) -> Self {
        let (dur, values, strings) =
            (&trace.slices.dur[..], &trace.counters.value[..], &trace.names.strings);
        let colour = |id| foldhash::quality::FixedState::default().hash_one(strings.get(id)) as u8;
        Self {
            longest: Peaks::new(dur.len(), |at| dur[at]),
            highest: Peaks::new(values.len(), |at| counters::height(values[at])),
            lowest: Peaks::new(values.len(), |at| counters::height(-values[at])),
            colours: strings.ids().into_par_iter().map(colour).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Key {
    pub track: u32,
    band: u32,
    level: u32,
    index: i64,
}

impl Key {
    pub fn parse(text: &str) -> Option<Self> {
        let [track, band, level, index] = text.split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let key = Self {
            track: track.parse().ok()?,
            band: band.parse().ok()?,
            level: level.parse().ok()?,
            index: index.parse().ok()?,
        };
        // No tile so far out holds anything, and its times would not fit.
        (key.level <= 62 && (i128::from(key.index) << key.level).abs() <= 1 << 70).then_some(key)
    }
}

/// Appends the tile to `out`.
pub fn write(snapshot: &Snapshot, key: Key, out: &mut Vec<u8>) {
    let track = &snapshot.trace.tracks[key.track as usize];
    let grid = Grid {
        start: snapshot.origin_on(key.track) + (i128::from(key.index) << key.level) * BUCKETS,
        level: key.level,
    };
    let head = out.len();
    out.extend([0; 8]);
    let content = track.content.clone();
    let entries = match track.kind {
        TrackKind::Thread | TrackKind::Async => {
            let rows = snapshot.trace.rows[content]
                .iter()
                .skip(key.band as usize * BAND_ROWS)
                .take(BAND_ROWS);
            slices::write_rows(snapshot, rows, grid, out)
        }
        TrackKind::Samples => {
            slices::write_samples(snapshot, if key.band == 0 { content } else { 0..0 }, grid, out)
        }
        TrackKind::Counter => counters::write(snapshot, content, grid, out),
    };
    out.resize(out.len().next_multiple_of(8), b' ');
    let header = [(out.len() - head) as u32, entries as u32];
    out[head..head + 8].copy_from_slice(header.map(u32::to_le_bytes).as_flattened());
}

/// A tile's buckets, on the clock of its track.
#[derive(Clone, Copy)]
struct Grid {
    start: i128,
    level: u32,
}

impl Grid {
    /// The first of the sorted `times` in `range` that is not before the tile.
    fn first(self, times: &[i64], range: Range<usize>) -> usize {
        range.start + times[range].partition_point(|&ts| i128::from(ts) < self.start)
    }

    /// Each bucket that holds any of the `times` from [`Self::first`] on, and the ones that it holds.
    fn buckets(
        self,
        times: &[i64],
        mut rest: Range<usize>,
    ) -> impl Iterator<Item = (u16, Range<usize>)> {
        std::iter::from_fn(move || {
            let later = &times[rest.clone()];
            let bucket = (i128::from(*later.first()?) - self.start) >> self.level;
            if bucket >= BUCKETS {
                return None;
            }
            let end = (self.start + ((bucket + 1) << self.level)).min(i64::MAX.into()) as i64;
            // Galloping makes the search cost the logarithm of the bucket's size, not of the row's.
            let mut reach = 1;
            while later.get(reach).is_some_and(|&ts| ts < end) {
                reach *= 2;
            }
            let count = reach / 2
                + later[reach / 2..reach.min(later.len())].partition_point(|&ts| ts < end);
            rest.start += count;
            Some((bucket as u16, rest.start - count..rest.start))
        })
    }

    /// A time in 64ths of a bucket from the tile's start, clamped to the tile.
    fn position(self, ts: i64) -> u16 {
        (((i128::from(ts) - self.start) * 64) >> self.level).clamp(0, BUCKETS * 64) as u16
    }
}
