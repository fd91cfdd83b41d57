//! The dependency graph of one worker, its critical path, and its replay with one cause removed.
//!
//! Work depends on its launch, on the work before it in its stream, and on work of other streams that
//! it was seen to wait for. The host depends on itself and on the work that it awaits. Each edge keeps
//! the delay that it was seen to have, so a replay that removes nothing gives back the trace.

use std::ops::Range;

use foldhash::HashMap;
use tracewell_model::{Kind, NONE};

use super::host::Segment;
use crate::explain::Cause;
use crate::reading::{Reading, Worker, length};
use crate::roles::Role;
use crate::steps::Loop;

/// The delay from a launch to its work, where the trace does not show it.
const LAUNCH_NS: i64 = 10_000;
/// Likewise from one piece of work to the next that is queued.
const QUEUE_NS: i64 = 1_500;
/// Work that starts this soon after other work has ended may have waited for it.
const HAND_OVER_NS: i64 = 30_000;
/// A shorter copy to the host fetches a value: its cost is the wait, not the bytes.
const READ_BACK_NS: i64 = 50_000;

/// What a device does, or a collective that a thread does in the background.
#[derive(Clone, Debug)]
pub(super) struct Work {
    pub times: Range<i64>,
    pub slice: u32,
    /// The call that launched it, or `NONE`.
    pub call: u32,
    /// When the host asked for it, unless it seems to have been queued all along.
    pub launch: Option<i64>,
    pub cause: Cause,
    /// The work before it in its stream, and work of another that it waits for. Or `NONE`.
    after: [u32; 2],
    /// The index of the segment that holds its launch, if it has one.
    issuer: u32,
}

pub(super) struct Graph {
    pub host: Vec<Segment>,
    /// By start.
    pub work: Vec<Work>,
}

/// A stretch of the critical path.
pub(in crate::explain) struct Stretch {
    pub times: Range<i64>,
    /// Or `NONE`.
    pub slice: u32,
    pub cause: Cause,
}

/// The indexes of some work, by end.
pub(super) fn by_end(work: &[Work]) -> Vec<u32> {
    let mut order: Vec<u32> = (0..work.len() as u32).collect();
    order.sort_by_key(|&at| work[at as usize].times.end);
    order
}

pub(super) fn work(reading: &Reading, worker: &Worker) -> Vec<Work> {
    let in_background = (worker.team.iter().copied())
        .filter(|&track| reading.is_host(track) && Some(track) != worker.main)
        .filter(|&track| reading.trace.tracks[track as usize].process == worker.process)
        .flat_map(|track| reading.slices_on(track))
        .filter(|&slice| reading.role(slice) == Role::Collective);
    let all = worker.launched.iter().copied().chain(in_background.map(|slice| (slice, NONE)));
    let describe = |(slice, call)| {
        let times = reading.times(slice);
        let cause = match (reading.kind(slice), reading.role(slice)) {
            (Kind::Collective, _) | (_, Role::Collective) => Cause::Communication,
            (_, Role::Download) if length(&times) < READ_BACK_NS => Cause::HostSync,
            (_, Role::Upload | Role::Download) => Cause::Transfer,
            _ => Cause::DeviceCompute,
        };
        let launch = (call != NONE).then(|| reading.times(call).start.min(times.start));
        Work { times, slice, call, launch, cause, after: [NONE; 2], issuer: NONE }
    };
    let mut work: Vec<Work> = all.map(describe).collect();
    work.sort_by_key(|it| it.times.start);

    let (order, mut last_on) = (by_end(&work), HashMap::default());
    let mut ended = 0;
    for at in 0..work.len() {
        let (start, track) = (work[at].times.start, reading.track(work[at].slice));
        let before = last_on.insert(track, at as u32).unwrap_or(NONE);
        let free = work.get(before as usize).map(|it| it.times.end);
        if work[at].launch.is_none() && free.is_none_or(|free| start - free > HAND_OVER_NS) {
            work[at].launch = Some(start);
        }
        ended +=
            order[ended..].iter().take_while(|&&it| work[it as usize].times.end <= start).count();
        let (this, ready) = (&work[at], free.max(work[at].launch).unwrap_or(start));
        let is_awaited = |other: &Work| {
            let held_up = start - ready > HAND_OVER_NS && start - other.times.end < HAND_OVER_NS;
            reading.track(other.slice) != track
                && (other.launch <= this.launch || this.launch.is_none())
                && (held_up || this.cause == Cause::Communication)
        };
        let mut recent = order[..ended].iter().copied().rev().take(4);
        let other = recent.find(|&it| (it as usize) < at && is_awaited(&work[it as usize]));
        work[at].after = [before, other.unwrap_or(NONE)];
    }
    work
}

impl Graph {
    pub fn new(host: Vec<Segment>, mut work: Vec<Work>) -> Self {
        let mut graph = Self { host, work: Vec::new() };
        for work in &mut work {
            work.issuer = work.launch.map_or(NONE, |it| graph.segment_at(it) as u32);
        }
        graph.work = work;
        graph
    }

    /// The index of the segment that holds a time.
    pub fn segment_at(&self, time: i64) -> usize {
        self.host.partition_point(|it| it.times.start <= time).saturating_sub(1)
    }

    /// When a piece of work's launch, its stream and the other stream were each ready for it.
    fn ready(&self, work: &Work) -> [Option<i64>; 3] {
        let [own, other] = work.after.map(|it| Some(self.work.get(it as usize)?.times.end));
        [work.launch, own, other]
    }

    /// How long the steady steps would take without `cured`.
    pub fn replay(&self, steps: &Loop, cured: &[Cause]) -> i64 {
        let mut replay = Replay {
            graph: self,
            cured,
            starts: vec![self.host[0].times.start],
            ends: Vec::with_capacity(self.work.len()),
        };
        let mut ends = vec![0; steps.host.len()];
        for work in &self.work {
            let end = replay.run(work);
            replay.ends.push(end);
            if let Some(step) =
                work.launch.filter(|_| work.call != NONE).and_then(|it| steps.at(it))
            {
                ends[step] = end.max(ends[step]);
            }
        }
        let mut reached = 0;
        for (end, host) in ends.iter_mut().zip(&steps.host) {
            reached = replay.host_time(host.end).max(*end).max(reached);
            *end = reached;
        }
        let before = steps.steady().start.checked_sub(1);
        reached - before.map_or_else(|| replay.host_time(steps.host[0].start), |it| ends[it])
    }

    /// The chain of what was waited for, from the end of `window` back to its start, in order of time.
    pub fn critical_path(&self, window: &Range<i64>) -> Vec<Stretch> {
        let (mut path, mut now, mut segments) = (Vec::new(), window.end, &self.host[..]);
        let mut on = self.work.iter().rposition(|it| it.times.end == now && !it.times.is_empty());
        let mut back_to = |now: &mut i64, start: i64, slice, cause| {
            let start = start.clamp(window.start, *now);
            path.extend((start < *now).then_some(Stretch { times: start..*now, slice, cause }));
            *now = start;
        };
        while now > window.start {
            if let Some(work) = on.map(|at| &self.work[at]) {
                let ready = self.ready(work);
                let last = (0..3).max_by_key(|&edge| ready[edge]).unwrap_or(0);
                back_to(&mut now, ready[last].unwrap_or(work.times.start), work.slice, work.cause);
                on = last
                    .checked_sub(1)
                    .map(|it| work.after[it])
                    .filter(|&it| it != NONE)
                    .map(|it| it as usize);
            } else {
                while segments.len() > 1 && segments[segments.len() - 1].times.start >= now {
                    segments = &segments[..segments.len() - 1];
                }
                let segment = &segments[segments.len() - 1];
                let awaited = self.work.get(segment.awaits as usize).map(|it| it.times.end);
                let blocked = awaited.filter(|&end| end > segment.times.start && end < now);
                let start = blocked.unwrap_or(segment.times.start);
                let start = if start < now { start } else { window.start };
                back_to(&mut now, start, segment.slice, segment.cause);
                on = blocked.map(|_| segment.awaits as usize);
            }
        }
        path.reverse();
        path
    }
}

/// New times, worked out in the order of the old ones.
struct Replay<'a> {
    graph: &'a Graph,
    cured: &'a [Cause],
    /// Of the host's segments.
    starts: Vec<i64>,
    /// Of the work.
    ends: Vec<i64>,
}

impl Replay<'_> {
    fn removes(&self, segment: &Segment) -> bool {
        self.cured.contains(&segment.cause)
            && (segment.cause != Cause::LaunchBound || segment.is_wasteful)
    }

    /// When the host gets to where it was at `time`.
    fn host_time(&mut self, time: i64) -> i64 {
        self.time_in(self.graph.segment_at(time), time)
    }

    /// The same, given the index of the segment that holds it.
    fn time_in(&mut self, at: usize, time: i64) -> i64 {
        let host = &self.graph.host;
        let into = (time - host[at].times.start).max(0);
        let is_past = into >= length(&host[at].times);
        while self.starts.len() <= at + usize::from(is_past) {
            let last = self.starts.len() - 1;
            self.starts.push(self.end_of(&host[last], self.starts[last]));
        }
        match self.removes(&host[at]) {
            _ if is_past => self.starts[at + 1],
            true => self.starts[at],
            false => self.starts[at] + into,
        }
    }

    fn end_of(&self, segment: &Segment, start: i64) -> i64 {
        let (own, awaits) = (length(&segment.times), segment.awaits as usize);
        match self.ends.get(awaits) {
            _ if self.removes(segment) => start,
            None => start + own,
            Some(done) => match segment.times.end - self.graph.work[awaits].times.end {
                delay if delay < own => start.max(*done) + delay.max(0),
                delay => (start + own).max(done + delay.min(LAUNCH_NS)),
            },
        }
    }

    /// When a piece of work ends.
    fn run(&mut self, work: &Work) -> i64 {
        let graph = self.graph;
        let issuer = graph.host.get(work.issuer as usize);
        // A compiler tries kernels out, and those go with it.
        let cured_issuer = issuer.filter(|it| self.removes(it)).map(|it| it.cause);
        let is_gone =
            self.cured.contains(&work.cause) || cured_issuer == Some(Cause::Recompilation);
        let is_fused = cured_issuer == Some(Cause::LaunchBound);
        let (old, [own, other]) =
            (graph.ready(work), work.after.map(|it| self.ends.get(it as usize).copied()));
        let new = [work.launch.map(|it| self.time_in(work.issuer as usize, it)), own, other];
        let last = old.iter().copied().max().flatten();
        let through = |edge: usize| {
            let (seen, usual) =
                (work.times.start - old[edge]?, [LAUNCH_NS, QUEUE_NS, QUEUE_NS][edge]);
            let delay = match old[edge] == last {
                _ if is_gone || is_fused => seen.min(0),
                true => seen,
                false => seen.min(usual),
            };
            Some(new[edge]? + delay)
        };
        let start = (0..3).filter_map(through).max().unwrap_or(work.times.start);
        start + if is_gone { 0 } else { length(&work.times) }
    }
}
