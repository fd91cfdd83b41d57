//! Writes nested slices into the final columns, ordered by track, row and time.
//!
//! The drafts' slices are freed before the derived columns are made, which keeps the peak at 52
//! bytes a slice.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use rayon::prelude::*;

use super::BLOCK;
use super::nest::Nesting;
use crate::draft::{RowSize, Span};
use crate::{NONE, Row, Slices};

/// One track's slices, with what turns its source's numbers into the trace's.
pub(super) struct Part<'a> {
    pub track: u32,
    pub spans: Vec<Span>,
    pub nesting: Nesting,
    pub base_ns: i64,
    pub first_event: u32,
    pub labels: &'a [u32],
}

/// The columns (with no slice marked unfinished) and the rows.
pub(super) fn lay_out(parts: Vec<Part>) -> (Slices, Vec<Row>) {
    let mut rows = Vec::new();
    let row_starts: Vec<Vec<u32>> = parts.iter().map(|part| place_rows(part, &mut rows)).collect();
    let count = rows.last().map_or(0, |row| row.slices.end as usize);

    let (mut ts, mut dur, mut label, mut event) =
        (vec![0; count], vec![0; count], vec![0; count], vec![0; count]);
    let pieces = (
        split(&mut ts, &parts),
        split(&mut dur, &parts),
        split(&mut label, &parts),
        split(&mut event, &parts),
    );
    (parts, row_starts, pieces).into_par_iter().for_each(
        |(part, starts, (ts, dur, label, event))| {
            rayon::join(
                || {
                    scatter(&part, &starts, |at, span| {
                        ts[at] = span.ts + part.base_ns;
                        label[at] = part.labels[span.label as usize];
                    })
                },
                || {
                    scatter(&part, &starts, |at, span| {
                        dur[at] = span.dur;
                        event[at] = span.event + part.first_event;
                    })
                },
            );
        },
    );

    let (mut self_dur, mut parent, mut track, mut depth) =
        (vec![0; count], vec![0; count], vec![0; count], vec![0; count]);
    let blocks = (
        self_dur.par_chunks_mut(BLOCK),
        parent.par_chunks_mut(BLOCK),
        track.par_chunks_mut(BLOCK),
        depth.par_chunks_mut(BLOCK),
    );
    blocks.into_par_iter().enumerate().for_each(|(index, (self_dur, parent, track, depth))| {
        let block = index * BLOCK..index * BLOCK + parent.len();
        let first_row = rows.partition_point(|row| row.ids().end <= block.start);
        for (at, row) in rows
            .iter()
            .enumerate()
            .skip(first_row)
            .take_while(|(_, row)| row.ids().start < block.end)
        {
            let ids = row.ids().start.max(block.start)..row.ids().end.min(block.end);
            let local = || ids.start - block.start..ids.end - block.start;
            track[local()].fill(row.track);
            depth[local()].fill(row.depth);
            match row.depth {
                0 => parent[local()].fill(NONE),
                _ => find_parents(&ts[ids.clone()], &ts, rows[at - 1].ids(), &mut parent[local()]),
            }
            let below = rows.get(at + 1).filter(|next| next.depth > 0).map_or(0..0, Row::ids);
            subtract_children(ids.clone(), below, &ts, &dur, &mut self_dur[local()]);
        }
    });

    let slices = Slices {
        ts: ts.into(),
        dur: dur.into(),
        self_dur: self_dur.into(),
        label: label.into(),
        track: track.into(),
        depth: depth.into(),
        parent: parent.into(),
        event: event.into(),
        unfinished: BooleanBuffer::new_unset(count),
    };
    (slices, rows)
}

/// Appends a part's rows by lane and depth. Returns where each starts among the part's slices.
fn place_rows(part: &Part, rows: &mut Vec<Row>) -> Vec<u32> {
    let sizes = &part.nesting.rows;
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&row| (sizes[row].lane, sizes[row].depth));
    let first = rows.last().map_or(0, |row| row.slices.end);
    let (mut starts, mut count) = (vec![0; sizes.len()], 0);
    for row in order {
        let RowSize { lane, depth, slices } = sizes[row];
        starts[row] = count;
        rows.push(Row {
            track: part.track,
            lane,
            depth,
            slices: first + count..first + count + slices,
        });
        count += slices;
    }
    starts
}

fn split<'a, T>(mut column: &'a mut [T], parts: &[Part]) -> Vec<&'a mut [T]> {
    parts.iter().filter_map(|part| column.split_off_mut(..part.spans.len())).collect()
}

/// Calls `write` with each slice and its index among those of its track.
fn scatter(part: &Part, row_starts: &[u32], mut write: impl FnMut(usize, &Span)) {
    if part.nesting.row_of.is_empty() {
        return part.spans.iter().enumerate().for_each(|(at, span)| write(at, span));
    }
    let mut next = row_starts.to_vec();
    for (span, &row) in part.spans.iter().zip(&part.nesting.row_of) {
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
        let mut own = dur[id];
        while child < below.end && ts[child] < ts[id] + dur[id] {
            own -= dur[child];
            child += 1;
        }
        *self_dur = own;
    }
}
