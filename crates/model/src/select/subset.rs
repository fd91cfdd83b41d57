//! Copies the kept rows of every table, and points them at one another's new places.

use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer};

use super::{Clipped, Kept};
use crate::{
    Counters, Flows, Frame, Ids, NO_TIME, NONE, Row, Samples, Slices, Trace, Track, TrackKind,
};

/// The old indexes of the kept rows of one table, ascending.
struct Rows(Vec<u32>);

impl Rows {
    fn new(count: usize, keep: impl Fn(usize) -> bool) -> Self {
        Self((0..count as u32).filter(|&at| keep(at as usize)).collect())
    }

    /// How many kept rows precede an old index, which is the new index of a kept one.
    fn before(&self, old: usize) -> usize {
        self.0.partition_point(|&at| (at as usize) < old)
    }

    fn index(&self, old: u32) -> u32 {
        if old == NONE { NONE } else { self.before(old as usize) as u32 }
    }

    fn each<'a, T>(&'a self, table: &'a [T]) -> impl Iterator<Item = &'a T> {
        self.0.iter().map(|&at| &table[at as usize])
    }

    fn column<T: ArrowNativeType>(&self, column: &[T]) -> ScalarBuffer<T> {
        self.each(column).copied().collect()
    }

    fn references(&self, column: &[u32], into: &Self) -> ScalarBuffer<u32> {
        self.each(column).map(|&old| into.index(old)).collect()
    }

    /// The ids that users see, given those that they saw.
    fn ids(self, earlier: Option<&Vec<u32>>) -> Vec<u32> {
        match earlier {
            Some(ids) => self.each(ids).copied().collect(),
            None => self.0,
        }
    }
}

/// Samples without a time are left out if the selection `is_timed`.
pub(super) fn of(trace: Trace, kept: &Kept, is_timed: bool, mut clipped: Vec<Clipped>) -> Trace {
    let points = |times: &[i64], tracks: &[u32]| {
        Rows::new(times.len(), |at| {
            kept.periods[tracks[at] as usize].as_ref().is_some_and(|periods| match times[at] {
                NO_TIME => !is_timed,
                ts => periods
                    .contains(ts.saturating_add(trace.process_of(tracks[at]).clock_offset_ns)),
            })
        })
    };
    let slices = Rows::new(kept.slices.len(), |at| kept.slices[at]);
    let counters = points(&trace.counters.ts, &trace.counters.track);
    let samples = points(&trace.samples.ts, &trace.samples.track);
    let row_slices = |row: &Row| slices.index(row.slices.start)..slices.index(row.slices.end);
    let rows = Rows::new(trace.rows.len(), |at| !row_slices(&trace.rows[at]).is_empty());
    let content = |track: &Track| {
        let table = match track.kind {
            TrackKind::Thread | TrackKind::Async => &rows,
            TrackKind::Samples => &samples,
            TrackKind::Counter => &counters,
        };
        table.before(track.content.start)..table.before(track.content.end)
    };
    let tracks = Rows::new(trace.tracks.len(), |at| !content(&trace.tracks[at]).is_empty());
    let mut processes = Rows(tracks.each(&trace.tracks).map(|track| track.process).collect());
    processes.0.dedup();
    let mut is_used = vec![false; trace.frames.len()];
    for &leaf in samples.each(&trace.samples.frame) {
        trace.stack(leaf).find(|&frame| std::mem::replace(&mut is_used[frame as usize], true));
    }
    let frames = Rows::new(is_used.len(), |at| is_used[at]);
    let flows = Rows::new(trace.flows.kind.len(), |at| {
        kept.slices[trace.flows.slice_out[at] as usize]
            && kept.slices[trace.flows.slice_in[at] as usize]
    });
    for part in &mut clipped {
        part.slice = slices.index(part.slice);
    }

    let (old, earlier) = (&trace.slices, trace.ids.as_ref());
    Trace {
        processes: processes.each(&trace.processes).cloned().collect(),
        tracks: (tracks.each(&trace.tracks))
            .map(|track| Track {
                process: processes.index(track.process),
                content: content(track),
                ..track.clone()
            })
            .collect(),
        rows: (rows.each(&trace.rows))
            .map(|row| Row { track: tracks.index(row.track), slices: row_slices(row), ..*row })
            .collect(),
        slices: Slices {
            ts: slices.column(&old.ts),
            dur: slices.column(&old.dur),
            self_dur: slices.column(&old.self_dur),
            label: slices.column(&old.label),
            track: slices.references(&old.track, &tracks),
            depth: slices.column(&old.depth),
            parent: slices.references(&old.parent, &slices),
            event: slices.column(&old.event),
            unfinished: BooleanBuffer::collect_bool(slices.0.len(), |at| {
                old.unfinished.value(slices.0[at] as usize)
            }),
        },
        counters: Counters {
            ts: counters.column(&trace.counters.ts),
            track: counters.references(&trace.counters.track, &tracks),
            value: counters.column(&trace.counters.value),
        },
        samples: Samples {
            ts: samples.column(&trace.samples.ts),
            track: samples.references(&trace.samples.track, &tracks),
            frame: samples.references(&trace.samples.frame, &frames),
            weight: samples.column(&trace.samples.weight),
            unit: samples.each(&trace.samples.unit).copied().collect(),
        },
        frames: frames
            .each(&trace.frames)
            .map(|frame| Frame { parent: frames.index(frame.parent), ..*frame })
            .collect(),
        flows: Flows {
            slice_out: flows.references(&trace.flows.slice_out, &slices),
            slice_in: flows.references(&trace.flows.slice_in, &slices),
            kind: flows.each(&trace.flows.kind).copied().collect(),
        },
        clipped,
        ids: Some(Ids {
            slices: slices.ids(earlier.map(|ids| &ids.slices)),
            tracks: tracks.ids(earlier.map(|ids| &ids.tracks)),
            processes: processes.ids(earlier.map(|ids| &ids.processes)),
            frames: frames.ids(earlier.map(|ids| &ids.frames)),
        }),
        ..trace
    }
}
