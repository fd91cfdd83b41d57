//! Writes nested slices into the final columns, ordered by track, row and time.
//!
//! The drafts' slices are freed before the derived columns are made, which keeps the peak at 52
//! bytes a slice.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use rayon::prelude::*;

use super::column;
use super::nest::Nesting;
use crate::draft::Span;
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

/// Where a part lies in the trace.
struct Place {
    track: u32,
    rows: Range<usize>,
    slices: Range<usize>,
}

/// The columns (with no slice marked unfinished) and the rows.
pub(super) fn lay_out(parts: Vec<Part>) -> (Slices, Vec<Row>) {
    let (mut rows, mut places, mut cursors) = (Vec::new(), Vec::new(), Vec::new());
    let mut count = 0;
    for part in &parts {
        let sizes = &part.nesting.rows;
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&row| (sizes[row].lane, sizes[row].depth));
        let (first_row, first_slice) = (rows.len(), count);
        let mut starts = vec![0; sizes.len()];
        for row in order {
            let size = &sizes[row];
            starts[row] = count - first_slice;
            rows.push(Row {
                lane: size.lane,
                depth: size.depth,
                slices: count..count + size.slices,
            });
            count += size.slices;
        }
        cursors.push(starts);
        let slices = first_slice as usize..count as usize;
        places.push(Place { track: part.track, rows: first_row..rows.len(), slices });
    }

    let count = count as usize;
    let (mut ts, mut dur) = (column(count), column(count));
    let (mut label, mut event) = (column(count), column(count));
    let pieces = (
        split(&mut ts, &places),
        split(&mut dur, &places),
        split(&mut label, &places),
        split(&mut event, &places),
    );
    (parts, cursors, pieces).into_par_iter().for_each(|(part, starts, (ts, dur, label, event))| {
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
    });

    let (mut self_dur, mut parent) = (column(count), column(count));
    let (mut track, mut depth) = (column(count), column(count));
    let pieces = (
        split(&mut self_dur, &places),
        split(&mut parent, &places),
        split(&mut track, &places),
        split(&mut depth, &places),
    );
    (&places, pieces).into_par_iter().for_each(|(place, (self_dur, parent, track, depth))| {
        let (rows, first) = (&rows[place.rows.clone()], place.slices.start);
        rayon::join(
            || link_parents(rows, first, &ts, &dur, parent, self_dur),
            || {
                track.fill(place.track);
                for row in rows {
                    depth[row.slices.start as usize - first..row.slices.end as usize - first]
                        .fill(row.depth);
                }
            },
        );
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

fn split<'a, T>(mut column: &'a mut [T], places: &[Place]) -> Vec<&'a mut [T]> {
    places.iter().filter_map(|place| column.split_off_mut(..place.slices.len())).collect()
}

/// Calls `write` with each slice and its index among those of its track.
fn scatter(part: &Part, row_starts: &[u32], mut write: impl FnMut(usize, &Span)) {
    let mut next = row_starts.to_vec();
    for (span, &row) in part.spans.iter().zip(&part.nesting.row_of) {
        let at = &mut next[row as usize];
        write(*at as usize, span);
        *at += 1;
    }
}

/// Fills one track's `parent` and `self_dur`, which start at slice `first`. Slices of a row do not
/// overlap, so a slice's parent is the last one in the row above to start no later than it does.
fn link_parents(
    rows: &[Row],
    first: usize,
    ts: &[i64],
    dur: &[i64],
    parent: &mut [u32],
    self_dur: &mut [i64],
) {
    self_dur.copy_from_slice(&dur[first..first + self_dur.len()]);
    let mut above = 0..0;
    for row in rows {
        let slices = row.slices.start as usize..row.slices.end as usize;
        if row.depth == 0 {
            parent[slices.start - first..slices.end - first].fill(NONE);
        } else {
            let mut owner = above.start;
            for slice in slices.clone() {
                while owner + 1 < above.end && ts[owner + 1] <= ts[slice] {
                    owner += 1;
                }
                parent[slice - first] = owner as u32;
                self_dur[owner - first] -= dur[slice];
            }
        }
        above = slices;
    }
}
