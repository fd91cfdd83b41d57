//! The host as one timeline: the slice that it was in at each moment.
//!
//! The timeline follows the main thread, except where a helper thread that launches kernels (such
//! as PyTorch's backward pass) works while the main thread is in nothing with a definite role.

use tracewell_model::{IdRange, Kind, Nanos, OptionalId, Row, SliceId, Timestamp, TrackId};

use super::work::WorkId;
use crate::explain::Cause;
use crate::intervals::{Interval, duration, intersection};
use crate::roles::{self, Layer, Role};
use crate::view::{TraceView, Worker};

/// The children of a shorter slice are looked at only if one is an API call or has a role.
const SHORT_SLICE: Nanos = Nanos::from_micros(100);
/// Further lanes of a thread are ignored.
const MAX_LANES: usize = 6;

/// An interval in which the host is in one slice.
#[derive(Clone, Debug)]
pub(in crate::explain) struct Segment {
    pub interval: Interval,
    /// The innermost slice or, under a slice with a definite role, that slice.
    pub slice: Option<SliceId>,
    pub role: Role,
    /// The cause that an attribution pass has found. Read it through [`Self::cause`].
    pub(super) attributed: Option<Cause>,
    /// The work that has to end before this segment can.
    pub awaits: Option<WorkId>,
    /// Whether it goes into launching work that takes clearly less time than the launch.
    pub(super) is_slow_launch: bool,
}

impl Segment {
    fn new(interval: Interval, slice: Option<SliceId>, role: Role) -> Self {
        Self { interval, slice, role, attributed: None, awaits: None, is_slow_launch: false }
    }

    /// Time that no pass has attributed is the ordinary cost of launching work.
    pub fn cause(&self) -> Cause {
        self.attributed.unwrap_or(Cause::LaunchBound)
    }

    /// The cause whose fix would remove this segment. Launches that keep up with the device stay.
    pub fn avoidable_cause(&self) -> Option<Cause> {
        self.attributed.or(self.is_slow_launch.then_some(Cause::LaunchBound))
    }
}

/// Whether a role covers everything below its slice.
fn is_definite(role: Role) -> bool {
    !matches!(role, Role::None | Role::LikelyInput)
}

/// Segments that cover all of the worker's time, in order. There is at least one.
pub(super) fn timeline(view: &TraceView, worker: &Worker) -> Vec<Segment> {
    let extent = view.extent(worker.rank_tracks.iter().copied());
    let whole = extent.start..extent.end.max(extent.start + Nanos(1));
    let main = || match worker.main_thread {
        Some(main) => thread_timeline(view, main, &whole),
        None => vec![Segment::new(whole.clone(), None, Role::None)],
    };
    let helpers = || {
        let timelines =
            worker.helper_threads.iter().map(|&track| thread_timeline(view, track, &whole));
        let first_busy = |a: &Segment, b: &Segment| if a.slice.is_some() { a } else { b }.clone();
        timelines.reduce(|a, b| merge(&a, &b, first_busy))
    };
    let (main, helpers) = rayon::join(main, helpers);
    let pick = |main: &Segment, helper: &Segment| {
        if helper.slice.is_none() || is_definite(main.role) { main } else { helper }.clone()
    };
    helpers.map(|helpers| merge(&main, &helpers, pick)).unwrap_or(main)
}

/// Where a thread's slices overlap without nesting, the one that started last is the innermost.
fn thread_timeline(view: &TraceView, track: TrackId, whole: &Interval) -> Vec<Segment> {
    let contents = Contents::new(view, track);
    let pick = |a: &Segment, b: &Segment| {
        let start = |segment: &Segment| segment.slice.map(|slice| view.start(slice));
        let (inner, outer) = if start(b) > start(a) { (b, a) } else { (a, b) };
        match outer.role {
            role if is_definite(role) => outer.clone(),
            role if inner.role == Role::None => Segment { role, ..inner.clone() },
            _ => inner.clone(),
        }
    };
    let lanes = view.rows(track).chunk_by(|a, b| a.lane == b.lane).take(MAX_LANES);
    let timelines = lanes.map(|lane| flatten(view, lane, &contents, whole));
    timelines.reduce(|a, b| merge(&a, &b, pick)).unwrap_or_default()
}

/// Merges two timelines that cover the same time. `pick` decides between overlapping segments.
fn merge(
    mut a: &[Segment],
    mut b: &[Segment],
    pick: impl Fn(&Segment, &Segment) -> Segment,
) -> Vec<Segment> {
    let mut merged: Vec<Segment> = Vec::with_capacity(a.len() + b.len());
    while let (Some(from_a), Some(from_b)) = (a.first(), b.first()) {
        let interval = intersection(&from_a.interval, &from_b.interval);
        a = &a[usize::from(from_a.interval.end == interval.end)..];
        b = &b[usize::from(from_b.interval.end == interval.end)..];
        let next = Segment { interval, ..pick(from_a, from_b) };
        match merged.last_mut() {
            Some(last) if (last.slice, last.role) == (next.slice, next.role) => {
                last.interval.end = next.interval.end;
            }
            _ => merged.push(next),
        }
    }
    merged
}

/// What each slice of a track is and holds.
struct Contents {
    slices: IdRange<SliceId>,
    contents: Vec<Content>,
}

#[derive(Clone, Copy)]
struct Content {
    role: Role,
    /// Whether a descendant is an API call or has a role.
    holds_detail: bool,
    /// Whether it compiles, or a descendant does that no jitted call has claimed.
    compiles: bool,
}

impl Contents {
    fn new(view: &TraceView, track: TrackId) -> Self {
        let slices = view.slices_on(track);
        let initial =
            |slice| Content { role: view.role(slice), holds_detail: false, compiles: false };
        let mut contents: Vec<Content> = slices.clone().map(initial).collect();
        for slice in slices.clone().rev() {
            let own = &mut contents[slices.offset_of(slice)];
            // A call that has to compile its function also traces it, which has no slice of its own.
            if own.compiles && roles::is_jitted_call(view.name(slice)) {
                (own.role, own.compiles) = (Role::Compile, false);
            } else {
                own.compiles |= own.role == Role::Compile;
            }
            let own = *own;
            if let Some(parent) = view.trace.parent(slice) {
                let parent = &mut contents[slices.offset_of(parent)];
                parent.holds_detail |=
                    own.holds_detail || own.role != Role::None || view.kind(slice) == Kind::Api;
                parent.compiles |= own.compiles;
            }
        }
        Self { slices, contents }
    }

    fn get(&self, slice: SliceId) -> Content {
        self.contents[self.slices.offset_of(slice)]
    }
}

/// A slice whose children are being walked.
#[derive(Clone, Copy)]
struct OpenSlice {
    slice: Option<SliceId>,
    role: Role,
    end: Timestamp,
}

/// Walks a lane's slices depth first. Each row is in order of time, so one cursor per row is enough.
fn flatten(view: &TraceView, lane: &[Row], contents: &Contents, whole: &Interval) -> Vec<Segment> {
    let mut cursors: Vec<IdRange<SliceId>> = lane.iter().map(Row::ids).collect();
    let mut timeline =
        TimelineBuilder { view, rest: whole.clone(), last_run: None, segments: Vec::new() };
    let mut open = vec![OpenSlice { slice: None, role: Role::None, end: whole.end }];
    while let Some(&parent) = open.last() {
        let cursor = cursors.get_mut(open.len() - 1);
        let Some(child) = cursor.and_then(|cursor| next_child(view, cursor, parent.slice)) else {
            timeline.advance(parent.end, parent.slice, parent.role);
            open.pop();
            continue;
        };
        let (interval, content) = (view.interval(child), contents.get(child));
        if interval.is_empty() {
            continue;
        }
        timeline.advance(interval.start, parent.slice, parent.role);
        let role = if content.role == Role::None { parent.role } else { content.role };
        if !is_definite(role) && (content.holds_detail || duration(&interval) >= SHORT_SLICE) {
            open.push(OpenSlice { slice: Some(child), role, end: interval.end });
        } else {
            timeline.advance(interval.end, Some(child), role);
        }
    }
    timeline.segments
}

/// Takes the next child of `parent` from a row, skipping the children of earlier slices.
fn next_child(
    view: &TraceView,
    cursor: &mut IdRange<SliceId>,
    parent: Option<SliceId>,
) -> Option<SliceId> {
    let (parents, wanted) = (&view.trace.slices.parent, OptionalId::<SliceId>::from(parent));
    while cursor.start < cursor.end && parent.is_some() && parents[cursor.start] < wanted {
        cursor.next();
    }
    if cursor.start < cursor.end && parents[cursor.start] == wanted { cursor.next() } else { None }
}

/// Short segments without a role are joined if they are in the same run.
#[derive(Clone, Copy, PartialEq)]
enum Run {
    Operator(SliceId),
    /// Python code outside any operator.
    Code,
}

struct TimelineBuilder<'a> {
    view: &'a TraceView<'a>,
    /// The time that no segment covers yet.
    rest: Interval,
    last_run: Option<Run>,
    segments: Vec<Segment>,
}

impl TimelineBuilder<'_> {
    /// Gives the time up to `until` to a slice.
    fn advance(&mut self, until: Timestamp, slice: Option<SliceId>, role: Role) {
        let interval = self.rest.start..until.min(self.rest.end);
        if interval.is_empty() {
            return;
        }
        self.rest.start = interval.end;
        let run = slice.filter(|_| role == Role::None).and_then(|slice| self.run_of(slice));
        let continues = std::mem::replace(&mut self.last_run, run) == run && run.is_some();
        match self.segments.last_mut() {
            Some(last) if continues && interval.end - last.interval.start < SHORT_SLICE => {
                last.interval.end = interval.end;
            }
            _ => self.segments.push(Segment::new(interval, slice, role)),
        }
    }

    fn run_of(&self, slice: SliceId) -> Option<Run> {
        match self.view.operator(slice) {
            _ if self.view.kind(slice) != Kind::Host => None,
            operator if self.view.layer(operator) == Layer::Operator => {
                Some(Run::Operator(operator))
            }
            _ => (self.view.layer(slice) == Layer::Code).then_some(Run::Code),
        }
    }
}
