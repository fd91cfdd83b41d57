//! Replays the dependency graph with some causes removed, to estimate what a fix would save.
//!
//! Each dependency keeps its observed delay, so a replay that removes nothing reproduces the trace.

use tracewell_model::{Nanos, Timestamp};

use super::graph::Graph;
use super::host::Segment;
use super::work::Work;
use crate::explain::Cause;
use crate::intervals::duration;
use crate::steps::MainLoop;

/// The delay from a launch to its work, if the trace does not show it.
const LAUNCH_DELAY: Nanos = Nanos::from_micros(10);
/// The delay from one piece of work to the next that is queued, if the trace does not show it.
const QUEUE_DELAY: Nanos = Nanos(1_500);

/// How long the measured steps would take without the `fixed` causes.
pub(super) fn measured_time(graph: &Graph, steps: &MainLoop, fixed: &[Cause]) -> Nanos {
    let mut replay = Replay {
        graph,
        fixed,
        segment_starts: vec![graph.host[0].interval.start],
        work_ends: Vec::with_capacity(graph.work.len()),
    };
    let mut step_ends = vec![Timestamp::ZERO; steps.host.len()];
    for (work, &segment) in graph.work.iter().zip(&graph.launch_segments) {
        let end = replay.run(work, segment as usize);
        replay.work_ends.push(end);
        if let Some(step) = work.launch.and(work.launch_time).and_then(|time| steps.step_at(time)) {
            step_ends[step] = end.max(step_ends[step]);
        }
    }
    let mut reached = Timestamp::ZERO;
    for (end, on_host) in step_ends.iter_mut().zip(&steps.host) {
        reached = replay.host_time(on_host.end).max(*end).max(reached);
        *end = reached;
    }
    match steps.last_unmeasured() {
        Some(step) => reached - step_ends[step],
        None => reached - replay.host_time(steps.host[0].start),
    }
}

/// The new times, which are computed in the order of the old ones.
struct Replay<'a> {
    graph: &'a Graph,
    fixed: &'a [Cause],
    segment_starts: Vec<Timestamp>,
    work_ends: Vec<Timestamp>,
}

impl Replay<'_> {
    /// The fixed cause that removes a segment, if any does.
    fn removed_by(&self, segment: &Segment) -> Option<Cause> {
        segment.avoidable_cause().filter(|cause| self.fixed.contains(cause))
    }

    /// When the host gets to where it was at `time`.
    fn host_time(&mut self, time: Timestamp) -> Timestamp {
        self.time_in_segment(self.graph.segment_at(time), time)
    }

    /// Like [`Self::host_time`], given the index of the segment that holds `time`.
    fn time_in_segment(&mut self, index: usize, time: Timestamp) -> Timestamp {
        let host = &self.graph.host;
        let elapsed = (time - host[index].interval.start).max(Nanos::ZERO);
        let is_past = elapsed >= duration(&host[index].interval);
        while self.segment_starts.len() <= index + usize::from(is_past) {
            let last = self.segment_starts.len() - 1;
            self.segment_starts.push(self.segment_end(&host[last], self.segment_starts[last]));
        }
        match self.removed_by(&host[index]) {
            _ if is_past => self.segment_starts[index + 1],
            Some(_) => self.segment_starts[index],
            None => self.segment_starts[index] + elapsed,
        }
    }

    fn segment_end(&self, segment: &Segment, start: Timestamp) -> Timestamp {
        if self.removed_by(segment).is_some() {
            return start;
        }
        let unblocked_end = start + duration(&segment.interval);
        let Some(awaited) = segment.awaits else { return unblocked_end };
        let Some(&done) = self.work_ends.get(awaited.index()) else { return unblocked_end };
        let wake_delay = segment.interval.end - self.graph.work(awaited).interval.end;
        let was_blocked = wake_delay < duration(&segment.interval);
        if was_blocked {
            start.max(done) + wake_delay.max(Nanos::ZERO)
        } else {
            unblocked_end.max(done + wake_delay.min(LAUNCH_DELAY))
        }
    }

    /// When a piece of work ends.
    fn run(&mut self, work: &Work, launch_segment: usize) -> Timestamp {
        let graph = self.graph;
        let launcher_fix =
            work.launch_time.and_then(|_| self.removed_by(&graph.host[launch_segment]));
        // A compiler tries kernels out, and those are removed with it.
        let is_removed =
            self.fixed.contains(&work.cause) || launcher_fix == Some(Cause::Recompilation);
        let is_fused = launcher_fix == Some(Cause::LaunchBound);
        let last_met = graph.dependencies(work).map(|dependency| dependency.met).max();
        let earliest_starts = graph.dependencies(work).map(|dependency| {
            let (met, usual_delay) = match dependency.work {
                Some(other) => (self.work_ends[other.index()], QUEUE_DELAY),
                None => (self.time_in_segment(launch_segment, dependency.met), LAUNCH_DELAY),
            };
            let observed_delay = work.interval.start - dependency.met;
            if is_removed || is_fused {
                met + observed_delay.min(Nanos::ZERO)
            } else if Some(dependency.met) == last_met {
                met + observed_delay
            } else {
                met + observed_delay.min(usual_delay)
            }
        });
        let start = earliest_starts.max().unwrap_or(work.interval.start);
        if is_removed { start } else { start + duration(&work.interval) }
    }
}
