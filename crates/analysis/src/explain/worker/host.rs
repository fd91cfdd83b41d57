//! The host as one line of work: what it was in at each moment.
//!
//! That is the main thread, except where a helper that launches kernels (PyTorch's backward pass, say)
//! works while the main thread is in nothing of note.

use std::ops::Range;

use tracewell_model::{Kind, NONE};

use crate::explain::Cause;
use crate::reading::{Reading, Worker, length};
use crate::roles::{self, Role};

/// What lies within a shorter slice is looked at only if it holds a call or has a role.
const BRIEF_NS: i64 = 100_000;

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
    /// Whether it goes into launching work that takes much less time than that.
    pub is_wasteful: bool,
}

impl Segment {
    fn new(times: Range<i64>, slice: u32, role: Role) -> Self {
        Self { times, slice, role, cause: Cause::LaunchBound, awaits: NONE, is_wasteful: false }
    }
}

/// Segments that cover `whole`, in order.
pub(super) fn line(reading: &Reading, worker: &Worker, whole: Range<i64>) -> Vec<Segment> {
    let mut line = match worker.main {
        Some(main) => flatten(reading, main, &whole),
        None => vec![Segment::new(whole.clone(), NONE, Role::None)],
    };
    let mut helping: Vec<Segment> = (worker.helpers.iter())
        .flat_map(|&helper| flatten(reading, helper, &whole))
        .filter(|it| it.slice != NONE)
        .collect();
    if !helping.is_empty() {
        helping.sort_by_key(|it| it.times.start);
        line = overlay(line, &helping);
    }
    line
}

fn overlay(main: Vec<Segment>, mut helping: &[Segment]) -> Vec<Segment> {
    let mut line = Vec::with_capacity(main.len() + helping.len());
    for segment in main {
        let Range { start: mut reached, end } = segment.times;
        let mut add = |like: &Segment, times: Range<i64>| {
            line.extend((!times.is_empty()).then(|| Segment { times, ..like.clone() }));
        };
        while let [help, rest @ ..] = helping
            && matches!(segment.role, Role::None | Role::LikelyInput)
            && help.times.start < end
        {
            let part = help.times.start.max(reached)..help.times.end.min(end).max(reached);
            add(&segment, reached..part.start);
            reached = part.end;
            add(help, part);
            if help.times.end > end {
                break;
            }
            helping = rest;
        }
        add(&segment, reached..end);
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

/// Walks a thread's calls depth first. Each row is in order of time, so a cursor for each will do.
fn flatten(reading: &Reading, track: u32, whole: &Range<i64>) -> Vec<Segment> {
    let (trace, all) = (reading.trace, reading.slices_on(track));
    let rows = trace.rows[trace.tracks[track as usize].content.clone()].iter();
    let mut cursors: Vec<Range<u32>> =
        rows.filter(|row| row.lane == 0).map(|row| row.slices.clone()).collect();
    let notes = survey(reading, all.clone());
    let (mut line, mut reached) = (Vec::new(), whole.start);
    let mut advance = |until: i64, slice: u32, role: Role| {
        let until = until.min(whole.end);
        if until > reached {
            line.push(Segment::new(reached..until, slice, role));
            reached = until;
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
        let (times, (own, holds)) = (reading.times(child), notes[(child - all.start) as usize]);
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
