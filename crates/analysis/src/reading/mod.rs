//! A trace as the analyses read it: on one clock, and clipped to the selection.

mod intervals;
mod workers;

use std::ops::Range;
use std::sync::OnceLock;

use tracewell_model::{Clipped, Kind, NONE, Trace, TrackKind};

use self::intervals::union;
pub(crate) use self::intervals::{covered, length, overlap};
pub(crate) use self::workers::Worker;
use crate::roles::{self, Role, Shape};

/// No sum of a few times overflows, as none is further than this (two years) from the start.
const LONGEST: i64 = 1 << 56;

pub(crate) struct Reading<'a> {
    pub trace: &'a Trace,
    /// Where the trace starts. All times here count from it.
    pub origin: i64,
    length: i64,
    /// By label.
    roles: Vec<(Shape, Role)>,
    /// Likewise.
    kinds: Vec<Kind>,
    /// The clock offset of each track.
    offsets: Vec<i64>,
    /// The outermost operator at or around each slice, or `NONE`. Empty if there is none.
    operators: OnceLock<Vec<u32>>,
}

impl<'a> Reading<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        let (origin, end) = trace.span.map_or((0, 0), |span| (span.start, span.end));
        let offset = |track| trace.process_of(track).clock_offset_ns;
        Self {
            trace,
            origin,
            length: end.saturating_sub(origin).clamp(0, LONGEST),
            roles: roles::of(&trace.names),
            kinds: trace.names.labels().iter().map(|it| it.kind).collect(),
            offsets: (0..trace.tracks.len() as u32).map(offset).collect(),
            operators: OnceLock::new(),
        }
    }

    #[inline]
    pub fn time(&self, track: u32, ts: i64) -> i64 {
        let corrected = ts.saturating_add(self.offsets[track as usize]);
        corrected.saturating_sub(self.origin).clamp(0, self.length)
    }

    #[inline]
    pub fn times(&self, slice: u32) -> Range<i64> {
        let (slices, track) = (&self.trace.slices, self.track(slice));
        let (mut ts, mut dur) = (slices.ts[slice as usize], slices.dur[slice as usize]);
        if !self.trace.clipped.is_empty() {
            Clipped { ts, dur, .. } = self.trace.within_selection(slice);
        }
        self.time(track, ts)..self.time(track, ts.saturating_add(dur))
    }

    #[inline]
    pub fn track(&self, slice: u32) -> u32 {
        self.trace.slices.track[slice as usize]
    }

    #[inline]
    pub fn label(&self, slice: u32) -> u32 {
        self.trace.slices.label[slice as usize]
    }

    #[inline]
    pub fn kind(&self, slice: u32) -> Kind {
        self.kinds[self.label(slice) as usize]
    }

    #[inline]
    pub fn shape(&self, slice: u32) -> Shape {
        self.roles[self.label(slice) as usize].0
    }

    #[inline]
    pub fn role(&self, slice: u32) -> Role {
        self.roles[self.label(slice) as usize].1
    }

    pub fn is_unfinished(&self, slice: u32) -> bool {
        self.trace.slices.unfinished.value(slice as usize)
    }

    /// The id that users know a slice by.
    pub fn id(&self, slice: u32) -> u32 {
        self.trace.shown_id(slice)
    }

    pub fn slices_on(&self, track: u32) -> Range<u32> {
        let all = self.trace.slices_on(&self.trace.tracks[track as usize]);
        all.start as u32..all.end as u32
    }

    /// A track's slices that overlap others without nesting in them.
    pub fn loose(&self, track: u32) -> Range<u32> {
        let rows = &self.trace.rows[self.trace.tracks[track as usize].content.clone()];
        let end = self.slices_on(track).end;
        rows.get(rows.partition_point(|row| row.lane == 0)).map_or(end, |row| row.slices.start)..end
    }

    /// A slice's time without that of its children. A loose annotation whose children
    /// lie in another lane has none.
    pub fn own_time(&self, slice: u32) -> i64 {
        let names_others = matches!(self.kind(slice), Kind::Annotation | Kind::Step);
        let part = self.trace.within_selection(slice);
        let is_bare = names_others && part.self_dur == part.dur;
        if is_bare && self.loose(self.track(slice)).contains(&slice) { 0 } else { part.self_dur }
    }

    /// A slice and those that enclose it, innermost first. Nothing for `NONE`.
    pub fn stack(&self, slice: u32) -> impl Iterator<Item = u32> {
        let own = (slice != NONE).then_some(slice);
        own.into_iter().flat_map(|slice| [slice].into_iter().chain(self.trace.ancestors(slice)))
    }

    /// The outermost operator around a slice, or else the slice.
    #[inline]
    pub fn operator(&self, slice: u32) -> u32 {
        let operators = self.operators.get_or_init(|| self.find_operators());
        operators.get(slice as usize).copied().filter(|&it| it != NONE).unwrap_or(slice)
    }

    fn find_operators(&self) -> Vec<u32> {
        if self.roles.iter().all(|it| it.0 != Shape::Operator) {
            return Vec::new();
        }
        let mut operators: Vec<u32> = Vec::with_capacity(self.trace.slices.parent.len());
        for (&parent, slice) in self.trace.slices.parent.iter().zip(0..) {
            operators.push(match operators.get(parent as usize) {
                Some(&above) if above != NONE => above,
                _ if self.shape(slice) == Shape::Operator => slice,
                _ => NONE,
            });
        }
        operators
    }

    /// Whether a track is a thread of a program, and not a device's or the profiler's own.
    pub fn is_host(&self, track: u32) -> bool {
        let (it, trace) = (&self.trace.tracks[track as usize], self.trace);
        it.kind == TrackKind::Thread
            && it.device.is_none()
            && trace.names.category(self.label(self.slices_on(track).start)) != "Trace"
    }

    /// From the first time on some tracks to the last.
    pub fn extent(&self, tracks: impl Iterator<Item = u32>) -> Range<i64> {
        let trace = self.trace;
        let of_track = |id: u32| {
            let track = &trace.tracks[id as usize];
            let ends = [track.content.start, track.content.end - 1];
            match track.kind {
                TrackKind::Samples if trace.samples.ts[ends[0]] != tracewell_model::NO_TIME => {
                    let [first, last] = ends.map(|at| self.time(id, trace.samples.ts[at]));
                    Some(first..last)
                }
                TrackKind::Thread | TrackKind::Async => (trace.rows[track.content.clone()].iter())
                    .map(|row| {
                        self.times(row.slices.start).start..self.times(row.slices.end - 1).end
                    })
                    .reduce(union),
                TrackKind::Counter => {
                    let [first, last] = ends.map(|at| self.time(id, trace.counters.ts[at]));
                    Some(first..last)
                }
                TrackKind::Samples => None,
            }
        };
        tracks.filter_map(of_track).reduce(union).unwrap_or(0..0)
    }
}
