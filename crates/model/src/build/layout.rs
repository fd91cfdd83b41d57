//! Writes nested slices into the final columns, sorted by track, row and time.
//!
//! The parsed slices are freed before the derived columns are made, which keeps peak memory at 52
//! bytes for each slice.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use rayon::prelude::*;

use super::SLICES_PER_JOB;
use super::nest::Nesting;
use crate::parsed::{RowSize, Span};
use crate::{Column, IdRange, NONE, Row, SliceId, Slices, TrackId};

/// One track's slices, with what is needed to convert its source's numbers to the trace's.
pub(super) struct TrackSlices<'a> {
    pub track: TrackId,
    pub spans: Vec<Span>,
    pub nesting: Nesting,
    pub base_ns: i64,
    pub first_event: u32,
    pub labels: &'a [u32],
}

/// Returns the columns, with no slice marked unfinished yet, and the rows.
pub(super) fn lay_out(tracks: Vec<TrackSlices>) -> (Slices, Vec<Row>) {
    let mut rows = Vec::new();
    let row_starts: Vec<Vec<u32>> =
        tracks.iter().map(|slices| place_rows(slices, &mut rows)).collect();
    let count = rows.last().map_or(0, |row| row.slices.end.index());

    let (mut ts, mut dur, mut label, mut event) =
        (vec![0; count], vec![0; count], vec![0; count], vec![0; count]);
    let pieces = (
        split(&mut ts, &tracks),
        split(&mut dur, &tracks),
        split(&mut label, &tracks),
        split(&mut event, &tracks),
    );
    (tracks, row_starts, pieces).into_par_iter().for_each(
        |(slices, starts, (ts, dur, label, event))| {
            rayon::join(
                || {
                    scatter(&slices, &starts, |at, span| {
                        ts[at] = span.ts + slices.base_ns;
                        label[at] = slices.labels[span.label as usize];
                    })
                },
                || {
                    scatter(&slices, &starts, |at, span| {
                        dur[at] = span.dur;
                        event[at] = span.event + slices.first_event;
                    })
                },
            );
        },
    );

    let (mut self_dur, mut parent, mut track, mut depth) =
        (vec![0; count], vec![0; count], vec![0; count], vec![0; count]);
    let blocks = (
        self_dur.par_chunks_mut(SLICES_PER_JOB),
        parent.par_chunks_mut(SLICES_PER_JOB),
        track.par_chunks_mut(SLICES_PER_JOB),
        depth.par_chunks_mut(SLICES_PER_JOB),
    );
    blocks.into_par_iter().enumerate().for_each(|(index, (self_dur, parent, track, depth))| {
        let block = index * SLICES_PER_JOB..index * SLICES_PER_JOB + parent.len();
        let first_row = rows.partition_point(|row| row.indexes().end <= block.start);
        for (at, row) in rows
            .iter()
            .enumerate()
            .skip(first_row)
            .take_while(|(_, row)| row.indexes().start < block.end)
        {
            let ids = row.indexes().start.max(block.start)..row.indexes().end.min(block.end);
            let local = || ids.start - block.start..ids.end - block.start;
            track[local()].fill(row.track.raw());
            depth[local()].fill(row.depth);
            match row.depth {
                0 => parent[local()].fill(NONE),
                _ => find_parents(
                    &ts[ids.clone()],
                    &ts,
                    rows[at - 1].indexes(),
                    &mut parent[local()],
                ),
            }
            let below = rows.get(at + 1).filter(|next| next.depth > 0).map_or(0..0, Row::indexes);
            subtract_children(ids.clone(), below, &ts, &dur, &mut self_dur[local()]);
        }
    });

    let slices = Slices {
        ts: Column::from_raw(ts),
        dur: Column::from_raw(dur),
        self_dur: Column::from_raw(self_dur),
        label: Column::from_raw(label),
        track: Column::from_raw(track),
        depth: Column::from_raw(depth),
        parent: Column::from_raw(parent),
        event: Column::from_raw(event),
        unfinished: BooleanBuffer::new_unset(count).into(),
    };
    (slices, rows)
}

/// Appends a track's rows by lane and depth. Returns where each starts among the track's slices.
fn place_rows(slices: &TrackSlices, rows: &mut Vec<Row>) -> Vec<u32> {
    let sizes = &slices.nesting.rows;
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&row| (sizes[row].lane, sizes[row].depth));
    let first = rows.last().map_or(0, |row| row.slices.end.raw());
    let (mut starts, mut count) = (vec![0; sizes.len()], 0);
    for row in order {
        let RowSize { lane, depth, slices: size } = sizes[row];
        starts[row] = count;
        rows.push(Row {
            track: slices.track,
            lane,
            depth,
            slices: IdRange::new(SliceId::new(first + count), SliceId::new(first + count + size)),
        });
        count += size;
    }
    starts
}

fn split<'a, T>(mut column: &'a mut [T], tracks: &[TrackSlices]) -> Vec<&'a mut [T]> {
    tracks.iter().filter_map(|slices| column.split_off_mut(..slices.spans.len())).collect()
}

/// Calls `write` with each slice and its index among those of its track.
fn scatter(slices: &TrackSlices, row_starts: &[u32], mut write: impl FnMut(usize, &Span)) {
    if slices.nesting.row_of.is_empty() {
        return slices.spans.iter().enumerate().for_each(|(at, span)| write(at, span));
    }
    let mut next = row_starts.to_vec();
    for (span, &row) in slices.spans.iter().zip(&slices.nesting.row_of) {
        let at = &mut next[row as usize];
        write(*at as usize, span);
        *at += 1;
    }
}

/// Slices of a row do not overlap, so a parent is the last one `above` to start no later than its child.
fn find_parents(starts: &[i64], ts: &[i64], above: Range<usize>, parents: &mut [u32]) {
    let mut next = above.start + ts[above.clone()].partition_point(|&ts| ts <= starts[0]);
    for (&start, parent) in starts.iter().zip(parents) {
        while next < above.end && ts[next] <= start {
            next += 1;
        }
        *parent = next as u32 - 1;
    }
}

/// The children of a slice are those `below` that start within it.
fn subtract_children(
    ids: Range<usize>,
    below: Range<usize>,
    ts: &[i64],
    dur: &[i64],
    self_dur: &mut [i64],
) {
    let mut child = below.start + ts[below.clone()].partition_point(|&start| start < ts[ids.start]);
    for (id, self_dur) in ids.zip(self_dur) {
        let mut rest = dur[id];
        while child < below.end && ts[child] < ts[id] + dur[id] {
            rest -= dur[child];
            child += 1;
        }
        *self_dur = rest;
    }
}
