//! Follows what was waited for, backwards through the dependency graph.

use tracewell_model::{SliceId, Timestamp};

use super::graph::Graph;
use super::work::WorkId;
use crate::explain::Cause;
use crate::intervals::Interval;

/// An interval of the critical path.
pub(super) struct Link {
    pub interval: Interval,
    pub slice: Option<SliceId>,
    pub cause: Cause,
}

/// The critical path from the start of `window` to its end.
pub(super) fn find(graph: &Graph, window: &Interval) -> Vec<Link> {
    let mut walk =
        Walk { graph, rest: window.clone(), segment: graph.host.len() - 1, path: Vec::new() };
    let last = (graph.work.iter())
        .rposition(|work| work.interval.end == window.end && !work.interval.is_empty());
    let mut current = last.map(WorkId::new);
    while !walk.rest.is_empty() {
        current = match current {
            Some(work) => walk.through_work(work),
            None => walk.through_host(),
        };
    }
    walk.path.reverse();
    walk.path
}

/// Each move returns the work to continue with, or `None` to continue on the host.
struct Walk<'a> {
    graph: &'a Graph,
    /// The part of the window that the path has not reached yet.
    rest: Interval,
    /// The index of the last segment that may start within `rest`.
    segment: usize,
    path: Vec<Link>,
}

impl Walk<'_> {
    fn through_work(&mut self, id: WorkId) -> Option<WorkId> {
        let work = self.graph.work(id);
        let last = self.graph.dependencies(work).max_by_key(|dependency| dependency.met);
        self.back_to(
            last.map_or(work.interval.start, |last| last.met),
            Some(work.slice),
            work.cause,
        );
        last?.work
    }

    fn through_host(&mut self) -> Option<WorkId> {
        let (graph, now) = (self.graph, self.rest.end);
        while self.segment > 0 && graph.host[self.segment].interval.start >= now {
            self.segment -= 1;
        }
        let segment = &graph.host[self.segment];
        let end_of = |work: WorkId| graph.work(work).interval.end;
        let blocker = segment
            .awaits
            .filter(|&work| segment.interval.start < end_of(work) && end_of(work) < now);
        let start = blocker.map_or(segment.interval.start, end_of);
        let start = if start < now { start } else { self.rest.start };
        self.back_to(start, segment.slice, segment.cause());
        blocker
    }

    fn back_to(&mut self, time: Timestamp, slice: Option<SliceId>, cause: Cause) {
        let interval = time.clamp(self.rest.start, self.rest.end)..self.rest.end;
        self.rest.end = interval.start;
        if !interval.is_empty() {
            self.path.push(Link { interval, slice, cause });
        }
    }
}
