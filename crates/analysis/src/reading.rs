//! A trace as the analyses read it: on one clock, clipped to the selection, and split by who did what.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use tracewell_model::{Clipped, FlowKind, Kind, NONE, Trace, TrackKind};

use crate::roles::{self, Role, Shape};

/// No sum of a few times overflows, as none is further than this (two years) from the start.
const LONGEST: i64 = 1 << 56;

const MOST_HELPERS: usize = 16;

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
    /// The outermost operator at or around each slice, or `NONE`.
    operators: OnceLock<Vec<u32>>,
}

/// A process that drives devices or goes through steps, with what belongs to it.
#[derive(Debug, Default)]
pub(crate) struct Worker {
    pub process: u32,
    /// Whether it stands for what its source and rank have in common.
    pub leads: bool,
    /// All tracks of its source and rank.
    pub team: Vec<u32>,
    /// Its device work, each with the call that launched it or `NONE`.
    pub launched: Vec<(u32, u32)>,
    /// The slices that mark its steps, in order, with their numbers.
    pub steps: Vec<(u32, i64)>,
    /// The thread that runs its main loop.
    pub main: Option<u32>,
    /// The other threads that launch kernels, the busiest first.
    pub helpers: Vec<u32>,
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
        self.trace.ids.as_ref().map_or(slice, |ids| ids.slices[slice as usize])
    }

    pub fn slices_on(&self, track: u32) -> Range<u32> {
        let all = self.trace.slices_on(&self.trace.tracks[track as usize]);
        all.start as u32..all.end as u32
    }

    /// A track's slices that overlap others without nesting in them. PyTorch's annotations do so
    /// where Python calls are recorded, since each starts within one call and ends within another.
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
        Some(operators[slice as usize]).filter(|&it| it != NONE).unwrap_or(slice)
    }

    fn find_operators(&self) -> Vec<u32> {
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

    /// The workers, by rank and source.
    pub fn workers(&self) -> Vec<Worker> {
        let trace = self.trace;
        let mut teams: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for id in 0..trace.tracks.len() as u32 {
            let process = trace.process_of(id);
            teams.entry((process.rank, process.source)).or_default().push(id);
        }
        let mut calls: HashMap<u32, u32> = HashMap::default();
        let flows = trace.flows.slice_out.iter().zip(&trace.flows.slice_in).zip(&trace.flows.kind);
        for ((&out, &into), &kind) in flows {
            if kind == FlowKind::Launch && self.is_host(self.track(out)) {
                let call = calls.entry(into).or_insert(out);
                *call = if self.kind(out) == Kind::Api { out } else { *call };
            }
        }
        let mut steps: HashMap<u32, Vec<(u32, i64)>> = HashMap::default();
        for step in trace.steps() {
            steps.entry(self.process(step.slice)).or_default().push((step.slice, step.number));
        }
        teams.into_values().flat_map(|team| self.split(team, &calls, &mut steps)).collect()
    }

    fn process(&self, slice: u32) -> u32 {
        self.trace.tracks[self.track(slice) as usize].process
    }

    /// One worker for each process that launches work. Where none does, the busiest stands for all.
    fn split(
        &self,
        team: Vec<u32>,
        calls: &HashMap<u32, u32>,
        steps: &mut HashMap<u32, Vec<(u32, i64)>>,
    ) -> Vec<Worker> {
        let tracks = &self.trace.tracks;
        let (mut launched, mut unowned) = (BTreeMap::<u32, Vec<_>>::new(), Vec::new());
        for &track in &team {
            let work: Vec<(u32, u32)> = (self.slices_on(track))
                .filter(|&slice| self.kind(slice).is_device_work())
                .map(|slice| (slice, calls.get(&slice).copied().unwrap_or(NONE)))
                .collect();
            match work.iter().find(|it| it.1 != NONE) {
                Some(&(_, call)) => launched.entry(self.process(call)).or_default().extend(work),
                None => unowned.extend(work),
            }
        }
        let size = |track: u32| match tracks[track as usize].kind {
            TrackKind::Samples => (0, tracks[track as usize].content.len()),
            _ if self.is_host(track) => (self.covered(track), 0),
            _ => (0, 0),
        };
        let process_of = |track: u32| tracks[track as usize].process;
        if launched.is_empty() {
            let rate = |&&track: &&u32| (steps.get(&process_of(track)).map(Vec::len), size(track));
            launched.extend(team.iter().rev().max_by_key(rate).map(|&it| (process_of(it), vec![])));
        }
        let worker = |((process, mut launched), place): ((u32, Vec<(u32, u32)>), usize)| {
            launched.append(&mut unowned);
            let mut launches: BTreeMap<u32, usize> = BTreeMap::new();
            for &(work, call) in &launched {
                if call != NONE && self.kind(work) == Kind::Kernel {
                    *launches.entry(self.track(call)).or_default() += 1;
                }
            }
            let mut steps = steps.remove(&process).unwrap_or_default();
            let threads = team.iter().copied().filter(|&it| process_of(it) == process);
            let is_first = |it: u32| tracks[it as usize].tid == self.trace.process_of(it).pid;
            let main = steps.first().map(|&(slice, _)| self.track(slice)).or_else(|| {
                let threads = threads.filter(|&it| self.is_host(it)).rev();
                threads.max_by_key(|&it| {
                    (launches.contains_key(&it), is_first(it), self.has_operators(it), size(it))
                })
            });
            steps.retain(|&(slice, _)| Some(self.track(slice)) == main);
            let mut helpers: Vec<u32> =
                launches.keys().copied().filter(|&it| Some(it) != main).collect();
            helpers.sort_by_key(|it| std::cmp::Reverse(launches[it]));
            helpers.truncate(MOST_HELPERS);
            Worker {
                process,
                leads: place == 0,
                team: team.clone(),
                launched,
                steps,
                main,
                helpers,
            }
        };
        launched.into_iter().zip(0..).map(worker).collect()
    }

    fn has_operators(&self, track: u32) -> bool {
        self.slices_on(track).any(|slice| self.shape(slice) == Shape::Operator)
    }

    /// The time that a track's outermost slices take.
    fn covered(&self, track: u32) -> i64 {
        let row = &self.trace.rows[self.trace.tracks[track as usize].content.start];
        row.slices.clone().map(|slice| length(&self.times(slice))).sum()
    }
}

pub(crate) fn length(times: &Range<i64>) -> i64 {
    (times.end - times.start).max(0)
}

pub(crate) fn overlap(a: &Range<i64>, b: &Range<i64>) -> i64 {
    length(&(a.start.max(b.start)..a.end.min(b.end)))
}

fn union(a: Range<i64>, b: Range<i64>) -> Range<i64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// The same times, in order and without overlap.
pub(crate) fn merged(mut times: Vec<Range<i64>>) -> Vec<Range<i64>> {
    times.sort_by_key(|it| it.start);
    times.dedup_by(|next, last| {
        let joins = next.start <= last.end;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    times
}

/// The middle value, or halfway between the middle two; 0 of none.
pub(crate) fn median(values: impl IntoIterator<Item = i64>) -> i64 {
    let mut values: Vec<i64> = values.into_iter().collect();
    values.sort_unstable();
    values.get(values.len() / 2).map_or(0, |it| it.midpoint(values[(values.len() - 1) / 2]))
}

/// `part` over `whole`, or 0 of nothing.
pub(crate) fn share(part: i64, whole: i64) -> f64 {
    if whole <= 0 { 0.0 } else { part as f64 / whole as f64 }
}
