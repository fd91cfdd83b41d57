//! The host as one line of work: what it was in at each moment.
//!
//! That is the main thread, except where a helper that launches kernels (PyTorch's backward pass, say)
//! works while the main thread is in nothing of note.

use std::ops::Range;

use tracewell_model::{Kind, NONE, Row};

use crate::explain::Cause;
use crate::reading::{Reading, Worker, length};
use crate::roles::{self, Role, Shape};

/// What lies within a shorter slice is looked at only if it holds a call or has a role.
const BRIEF_NS: i64 = 100_000;
/// A track with more lanes is no thread of calls.
const MOST_LANES: usize = 6;

/// A stretch in which the host is in one slice.
#[derive(Clone, Debug)]
pub(super) struct Segment {
    pub times: Range<i64>,
    /// The innermost slice or, under a role that covers all below it, the one with that role. Or `NONE`.
    pub slice: u32,
    pub role: Role,
    /// What the time is laid to. `LaunchBound` is the ordinary work of issuing launches.
    pub cause: Cause,
    /// The work that has to end before this can, or `NONE`.
    pub awaits: u32,
    /// Whether it goes into launching work that takes clearly less time than that.
    pub is_wasteful: bool,
}

impl Segment {
    fn is_noted(&self) -> bool {
        !matches!(self.role, Role::None | Role::LikelyInput)
    }

    fn new(times: Range<i64>, slice: u32, role: Role) -> Self {
        Self { times, slice, role, cause: Cause::LaunchBound, awaits: NONE, is_wasteful: false }
    }
}

/// Segments that cover `whole`, in order.
pub(super) fn line(reading: &Reading, worker: &Worker, whole: Range<i64>) -> Vec<Segment> {
    let main = || match worker.main {
        Some(main) => of_thread(reading, main, &whole),
        None => vec![Segment::new(whole.clone(), NONE, Role::None)],
    };
    let helping = || {
        let helpers = worker.helpers.iter().map(|&helper| of_thread(reading, helper, &whole));
        helpers.reduce(|a, b| merge(&a, &b, |a, b| if a.slice == NONE { b } else { a }.clone()))
    };
    let (main, helping) = rayon::join(main, helping);
    let pick = |main: &Segment, help: &Segment| {
        if help.slice == NONE || main.is_noted() { main } else { help }.clone()
    };
    helping.map(|helping| merge(&main, &helping, pick)).unwrap_or(main)
}

/// Where a thread's slices overlap without nesting, the one that started last is the innermost.
fn of_thread(reading: &Reading, track: u32, whole: &Range<i64>) -> Vec<Segment> {
    let rows = &reading.trace.rows[reading.trace.tracks[track as usize].content.clone()];
    let notes = survey(reading, reading.slices_on(track));
    let pick = |a: &Segment, b: &Segment| {
        let start = |it: &Segment| (it.slice != NONE).then(|| reading.times(it.slice).start);
        let (inner, outer) = if start(b) > start(a) { (b, a) } else { (a, b) };
        match outer.role {
            _ if outer.is_noted() => outer.clone(),
            role if inner.role == Role::None => Segment { role, ..inner.clone() },
            _ => inner.clone(),
        }
    };
    let lanes = rows.chunk_by(|a, b| a.lane == b.lane).take(MOST_LANES);
    let lines = lanes.map(|lane| flatten(reading, lane, &notes, rows[0].slices.start, whole));
    lines.reduce(|a, b| merge(&a, &b, pick)).unwrap_or_default()
}

/// Two lines over the same times as one, of what `pick` makes of each pair of their segments.
fn merge(
    mut a: &[Segment],
    mut b: &[Segment],
    pick: impl Fn(&Segment, &Segment) -> Segment,
) -> Vec<Segment> {
    let mut line: Vec<Segment> = Vec::with_capacity(a.len() + b.len());
    while let (Some(x), Some(y)) = (a.first(), b.first()) {
        let times = x.times.start.max(y.times.start)..x.times.end.min(y.times.end);
        a = &a[usize::from(x.times.end == times.end)..];
        b = &b[usize::from(y.times.end == times.end)..];
        let next = Segment { times, ..pick(x, y) };
        match line.last_mut() {
            Some(last) if (last.slice, last.role) == (next.slice, next.role) => {
                last.times.end = next.times.end;
            }
            _ => line.push(next),
        }
    }
    line
}

/// The role of each of a track's slices, and whether anything of note lies within it.
fn survey(reading: &Reading, slices: Range<u32>) -> Vec<(Role, bool)> {
    let mut notes: Vec<_> = slices.clone().map(|slice| (reading.role(slice), false)).collect();
    let mut compiles = vec![false; notes.len()];
    for slice in slices.clone().rev() {
        let at = (slice - slices.start) as usize;
        // A call that has to compile its function also traces it, which has no slice of its own.
        if compiles[at] && roles::is_jitted_call(reading.trace.name(slice)) {
            (notes[at].0, compiles[at]) = (Role::Compile, false);
        } else {
            compiles[at] |= notes[at].0 == Role::Compile;
        }
        let parent = reading.trace.slices.parent[slice as usize];
        if parent != NONE {
            let above = (parent - slices.start) as usize;
            notes[above].1 |=
                notes[at].1 || notes[at].0 != Role::None || reading.kind(slice) == Kind::Api;
            compiles[above] |= compiles[at];
        }
    }
    notes
}

/// Walks a lane's calls depth first. Each row is in order of time, so a cursor for each will do.
///
/// `notes` are the survey of the track, whose slices start at `first`.
fn flatten(
    reading: &Reading,
    lane: &[Row],
    notes: &[(Role, bool)],
    first: u32,
    whole: &Range<i64>,
) -> Vec<Segment> {
    let trace = reading.trace;
    let mut cursors: Vec<Range<u32>> = lane.iter().map(|row| row.slices.clone()).collect();
    let (mut line, mut reached, mut last_sort) = (Vec::<Segment>::new(), whole.start, None);
    // Brief, plain pieces of one operator, or of Python code outside any, are kept as one.
    let sort_of = |slice: u32| match reading.operator(slice) {
        _ if reading.kind(slice) != Kind::Host => None,
        operator if reading.shape(operator) == Shape::Operator => Some(operator),
        _ => (reading.shape(slice) == Shape::Code).then_some(NONE),
    };
    let mut advance = |until: i64, slice: u32, role: Role| {
        let times = reached..until.min(whole.end);
        if times.is_empty() {
            return;
        }
        reached = times.end;
        let sort = (slice != NONE && role == Role::None).then(|| sort_of(slice)).flatten();
        let is_alike = std::mem::replace(&mut last_sort, sort) == sort && sort.is_some();
        match line.last_mut() {
            Some(last) if is_alike && reached - last.times.start < BRIEF_NS => {
                last.times.end = reached
            }
            _ => line.push(Segment::new(times, slice, role)),
        }
    };
    let mut open = vec![(NONE, Role::None, whole.end)];
    while let Some(&(parent, role, end)) = open.last() {
        let child = cursors.get_mut(open.len() - 1).and_then(|cursor| {
            let parent_of = |slice: u32| trace.slices.parent[slice as usize];
            while cursor.start < cursor.end && parent != NONE && parent_of(cursor.start) < parent {
                cursor.start += 1;
            }
            if cursor.start < cursor.end && parent_of(cursor.start) == parent {
                cursor.next()
            } else {
                None
            }
        });
        let Some(child) = child else {
            advance(end, parent, role);
            open.pop();
            continue;
        };
        let (times, (own, holds)) = (reading.times(child), notes[(child - first) as usize]);
        if times.is_empty() {
            continue;
        }
        advance(times.start, parent, role);
        match own {
            Role::None | Role::LikelyInput => {
                let role = if own == Role::None { role } else { own };
                if holds || length(&times) >= BRIEF_NS {
                    open.push((child, role, times.end));
                } else {
                    advance(times.end, child, role);
                }
            }
            _ => advance(times.end, child, own),
        }
    }
    line
}
