//! Rows of named spans. Slices, the calls of flame charts and steps are each one such layer, so
//! tiles, searches and summaries are written once.

use std::ops::Range;

use tracewell_model::{Clipped, Row, Trace};

use super::Peaks;
use crate::session::Snapshot;

/// A span that the trace does not hold as a slice.
#[derive(Clone, Copy)]
pub struct Span {
    pub ts: i64,
    pub dur: i64,
    pub self_dur: i64,
    /// An id in the trace's strings.
    pub name: u32,
    /// The slice, or the first sample, that it stands for.
    pub id: u32,
}

pub struct Columns {
    rows: Vec<Row>,
    ts: Vec<i64>,
    dur: Vec<i64>,
    self_dur: Vec<i64>,
    name: Vec<u32>,
    id: Vec<u32>,
    longest: Peaks,
}

impl Columns {
    /// Takes each row's track, depth and spans, in order.
    pub fn new(given: impl IntoIterator<Item = (u32, u32, Vec<Span>)>) -> Self {
        let (mut rows, mut all) = (Vec::new(), (vec![], vec![], vec![], vec![], vec![]));
        for (track, depth, spans) in given {
            let start = all.0.len() as u32;
            all.extend(spans.iter().map(|it| (it.ts, it.dur, it.self_dur, it.name, it.id)));
            rows.push(Row { track, lane: 0, depth, slices: start..all.0.len() as u32 });
        }
        let (ts, dur, self_dur, name, id) = all;
        Self { longest: Peaks::new(dur.len(), |at| dur[at]), rows, ts, dur, self_dur, name, id }
    }

    pub fn layer<'a>(&'a self, trace: &'a Trace) -> Layer<'a> {
        let Self { rows, ts, dur, self_dur, longest, .. } = self;
        Layer { rows, ts, dur, self_dur, longest, trace, own: Some(self) }
    }
}

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub rows: &'a [Row],
    pub ts: &'a [i64],
    pub dur: &'a [i64],
    pub self_dur: &'a [i64],
    longest: &'a Peaks,
    trace: &'a Trace,
    own: Option<&'a Columns>,
}

impl Snapshot {
    pub fn slices(&self) -> Layer<'_> {
        let (trace, slices) = (&*self.trace, &self.trace.slices);
        let (ts, dur, self_dur) = (&slices.ts[..], &slices.dur[..], &slices.self_dur[..]);
        Layer {
            rows: &trace.rows,
            ts,
            dur,
            self_dur,
            longest: &self.index.longest,
            trace,
            own: None,
        }
    }

    /// What the samples' flame charts are made of.
    pub fn calls(&self) -> Layer<'_> {
        self.index.calls.layer(&self.trace)
    }
}

impl<'a> Layer<'a> {
    pub fn is_slices(&self) -> bool {
        self.own.is_none()
    }

    /// An id in the trace's strings.
    #[inline]
    pub fn name(&self, at: usize) -> u32 {
        self.own.map_or_else(|| self.trace.label(at as u32).name, |own| own.name[at])
    }

    /// The slice or the sample that a span stands for.
    pub fn id(&self, at: usize) -> u32 {
        self.own.map_or(at as u32, |own| own.id[at])
    }

    pub fn longest(&self, range: Range<usize>) -> usize {
        self.longest.greatest(range, |at| self.dur[at])
    }

    pub fn rows_on(&self, track: u32) -> &'a [Row] {
        let rows = &self.rows[self.rows.partition_point(|row| row.track < track)..];
        &rows[..rows.partition_point(|row| row.track == track)]
    }

    pub fn row_of(&self, at: usize) -> &'a Row {
        &self.rows[self.rows.partition_point(|row| row.ids().end <= at)]
    }

    /// The spans of `row` that start in `window` or reach into it.
    pub fn touching(&self, row: &Row, window: &Range<i64>) -> Range<usize> {
        let ids = row.ids();
        let before = |time| ids.start + self.ts[ids.clone()].partition_point(|&ts| ts < time);
        let first = before(window.start);
        let reaches_in =
            first > ids.start && self.ts[first - 1] + self.dur[first - 1] > window.start;
        first - usize::from(reaches_in)..before(window.end).max(first)
    }

    /// The part of a span that lies in the selection and in `window`, which it touches.
    #[inline]
    pub fn clip(&self, at: usize, window: &Range<i64>) -> Range<i64> {
        let Clipped { ts, dur, .. } = self.within_selection(at);
        let start = ts.max(window.start);
        start..(ts + dur).min(window.end).max(start)
    }

    /// A span as far as it lies in the selection.
    #[inline]
    pub fn within_selection(&self, at: usize) -> Clipped {
        match self.own {
            None => self.trace.within_selection(at as u32),
            Some(own) => Clipped {
                slice: at as u32,
                ts: own.ts[at],
                dur: own.dur[at],
                self_dur: own.self_dur[at],
            },
        }
    }
}
