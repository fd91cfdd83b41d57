//! Lays each of the host's segments to a cause, and finds the work that it waits for.

use std::ops::Range;

use foldhash::HashMap;
use tracewell_model::{Kind, NONE, merged};

use super::graph::{Graph, Work, by_end};
use super::host::Segment;
use super::places::Places;
use crate::explain::Cause;
use crate::reading::{Reading, Worker, length, overlap};
use crate::roles::{Role, Shape};
use crate::steps::{Loop, Origin};

/// More time than this between two launches is not the cost of launching.
const LONG_NS: i64 = 500_000;
/// Less time than this between two calls of one sort is part of making them.
const GLUE_NS: i64 = 150_000;
/// How long a thread may take to wake once its work is done.
const WAKE_NS: i64 = 1_000_000;

pub(super) fn assign(
    reading: &Reading,
    worker: &Worker,
    steps: &Loop,
    places: &Places,
    graph: &mut Graph,
) {
    let has_device = !worker.launched.is_empty();
    by_role(reading, graph, has_device);
    let marks_waits =
        graph.host.iter().any(|it| it.role == Role::Drain && it.cause != Cause::HostCompute);
    unmarked_waits(graph, marks_waits);
    for segment in graph.host.iter_mut().filter(|it| is_open(it) && length(&it.times) >= LONG_NS) {
        (segment.role, segment.cause) = match places.sampled_role(&segment.times) {
            Role::Input => (Role::Input, Cause::InputWait),
            Role::Compile => (Role::Compile, Cause::Recompilation),
            Role::LikelyInput => (Role::LikelyInput, segment.cause),
            _ => continue,
        };
    }
    let issues = issues(reading, worker, graph);
    between_launches(reading, graph, steps, &issues, has_device);
}

/// Whether nothing has been laid to a segment yet.
fn is_open(segment: &Segment) -> bool {
    segment.cause == Cause::LaunchBound
}

/// The last work to end by `time` that had been launched by then.
fn last_done(work: &[Work], order: &[u32], time: i64) -> Option<u32> {
    order[..order.partition_point(|&it| work[it as usize].times.end <= time)].last().copied()
}

fn by_role(reading: &Reading, Graph { host, work }: &mut Graph, has_device: bool) {
    let order = by_end(work);
    let copies: HashMap<u32, u32> = (work.iter().zip(0..))
        .filter(|(it, _)| it.call != NONE && matches!(it.cause, Cause::Transfer | Cause::HostSync))
        .map(|(it, at)| (it.call, at))
        .collect();
    // The last call that copied: a framework makes a copy blocking by a wait right after it.
    let mut copied = (i64::MIN, Cause::HostSync);
    for segment in host {
        let done = |segment: &Segment| last_done(work, &order, segment.times.end);
        let blocker = |segment: &Segment| {
            done(segment).filter(|&it| work[it as usize].times.end > segment.times.start)
        };
        let is_call = segment.slice != NONE && reading.kind(segment.slice) == Kind::Api;
        match segment.role {
            Role::Input => segment.cause = Cause::InputWait,
            Role::Compile => segment.cause = Cause::Recompilation,
            Role::Collective => segment.cause = Cause::Communication,
            Role::Allocate => {
                segment.cause = Cause::Allocation;
                let name = reading.trace.name(segment.slice);
                if name.contains("Free") && !name.contains("Async") {
                    segment.awaits = blocker(segment).unwrap_or(NONE);
                }
            }
            Role::Drain | Role::Await => {
                let awaited =
                    if segment.role == Role::Drain { done(segment) } else { blocker(segment) };
                segment.awaits = awaited.unwrap_or(NONE);
                // A long wait for nothing that the trace shows is work that it does not show.
                let is_blind = length(&segment.times) >= LONG_NS && blocker(segment).is_none();
                segment.cause = match copied {
                    _ if !has_device || is_blind => Cause::HostCompute,
                    (end, cause) if segment.times.start < end.saturating_add(GLUE_NS) => cause,
                    _ => Cause::HostSync,
                };
            }
            _ if is_call => {
                copied.0 = i64::MIN;
                // A runtime's call does its waiting within the driver's.
                let mut calls =
                    reading.stack(segment.slice).take_while(|&it| reading.kind(it) == Kind::Api);
                if let Some(&at) = calls.find_map(|it| copies.get(&it)) {
                    let copy = &work[at as usize];
                    copied = (segment.times.end, copy.cause);
                    segment.cause = copy.cause;
                    // A copy of pageable memory returns once the last of it is staged.
                    let slack = length(&copy.times) / 10;
                    if copy.times.end <= segment.times.end + slack {
                        segment.awaits = at;
                    }
                }
            }
            _ => {}
        }
    }
}

/// A thread that shows no sign of life while work runs, and wakes as that ends, has waited for it.
///
/// Where the trace `marks_waits` for the device, that holds only for other threads' collectives.
fn unmarked_waits(Graph { host, work }: &mut Graph, marks_waits: bool) {
    let (order, busy) = (by_end(work), merged(work.iter().map(|it| it.times.clone()).collect()));
    for segment in host.iter_mut().filter(|it| is_open(it) && length(&it.times) >= LONG_NS) {
        let times = &segment.times;
        // A background collective ends by copying its result back.
        let done = &order[..order.partition_point(|&it| work[it as usize].times.end <= times.end)];
        let mut recent = done.iter().rev().take(4).map(|&it| (it, &work[it as usize]));
        let collective =
            recent.find(|(_, it)| it.cause == Cause::Communication && it.times.end > times.start);
        let Some(at) = collective.map(|it| it.0).or(done.last().copied()) else { continue };
        let awaited = &work[at as usize];
        let later = &busy[busy.partition_point(|it| it.end <= times.start)..];
        let during = later.iter().take_while(|it| it.start < times.end);
        let covered: i64 = during.map(|it| overlap(it, times)).sum();
        let (delay, is_collective) = (
            times.end - awaited.times.end,
            awaited.cause == Cause::Communication && awaited.call == NONE,
        );
        let runs_dry = busy
            .get(busy.partition_point(|it| it.end < awaited.times.end))
            .is_some_and(|it| it.end == awaited.times.end)
            && work.get(work.partition_point(|it| it.times.start < awaited.times.end)).is_none_or(
                |next| next.times.start >= times.end || next.launch >= Some(awaited.times.end),
            );
        let woke = if is_collective {
            delay < length(times) / 4
        } else {
            !marks_waits && runs_dry && delay < WAKE_NS.min(length(times) / 8)
        };
        if woke && 3 * covered > 2 * length(times) {
            segment.awaits = at;
            segment.cause = if is_collective { Cause::Communication } else { Cause::HostSync };
        }
    }
}

/// The host hands work over: by a launch or, where the trace has none, by calling an operator.
struct Issue {
    /// From the start of the operator to the end of the call.
    times: Range<i64>,
    /// How long the work runs.
    work_ns: i64,
}

fn issues(reading: &Reading, worker: &Worker, graph: &Graph) -> Vec<Issue> {
    let is_launched = |it: &&Work| {
        it.call != NONE && matches!(it.cause, Cause::DeviceCompute | Cause::Communication)
    };
    let issue = |work: &Work| Issue {
        times: reading.times(reading.operator(work.call)).start..reading.times(work.call).end,
        work_ns: length(&work.times),
    };
    let mut issues: Vec<Issue> = graph.work.iter().filter(is_launched).map(issue).collect();
    if issues.is_empty() {
        let operators = worker.main.into_iter().flat_map(|main| reading.slices_on(main));
        let operators = operators
            .filter(|&it| reading.shape(it) == Shape::Operator && reading.operator(it) == it);
        issues.extend(operators.map(|it| Issue { times: reading.times(it), work_ns: i64::MAX }));
    }
    issues.sort_by_key(|it| it.times.end);
    issues.dedup_by(|next, last| {
        let is_same = next.times.end == last.times.end;
        last.work_ns = last.work_ns.saturating_add(if is_same { next.work_ns } else { 0 });
        is_same
    });
    issues
}

/// Tells the cost of launching from other work, and input from the rest of that.
///
/// Input is what is named so, and whatever holds up the first launch of most steps.
fn between_launches(
    reading: &Reading,
    graph: &mut Graph,
    steps: &Loop,
    issues: &[Issue],
    has_device: bool,
) {
    let host = &mut graph.host;
    let (mut from, mut last_step) = (0, None);
    let (mut openings, mut held_up) = (Vec::new(), 0);
    let rest = Issue { times: i64::MAX..i64::MAX, work_ns: i64::MAX };
    for issue in issues.iter().chain([&rest]) {
        let until =
            from + host[from..].iter().take_while(|it| it.times.start < issue.times.end).count();
        let stretch = &mut host[from..until];
        glue(stretch);
        spread_over_operators(reading, stretch, issue);
        let is_free = |it: &Segment| is_open(it) && it.times.end <= issue.times.start;
        let sum = |stretch: &[Segment], counts: &dyn Fn(&Segment) -> bool| -> i64 {
            stretch.iter().filter(|it| counts(it)).map(|it| length(&it.times)).sum()
        };
        let step = steps.at(issue.times.start).filter(|_| steps.origin != Origin::None);
        if let Some(step) = step.filter(|&it| Some(it) != last_step) {
            let opens = steps.host[step.saturating_sub(1)].end.min(steps.host[step].start);
            let is_opening = |it: &Segment| is_free(it) && it.times.end > opens;
            if sum(stretch, &is_opening) >= LONG_NS {
                held_up += 1;
                openings
                    .extend((from..).zip(&*stretch).filter(|it| is_opening(it.1)).map(|it| it.0));
            }
        }
        last_step = step;
        let is_long = sum(stretch, &is_free) >= LONG_NS;
        for segment in stretch.iter_mut().filter(|it| is_open(it)) {
            if !has_device || is_long && is_free(segment) || length(&segment.times) >= 4 * LONG_NS {
                let recurs = has_device || steps.origin != Origin::None;
                let is_input = segment.role == Role::LikelyInput && recurs;
                segment.cause = if is_input { Cause::InputWait } else { Cause::HostCompute };
            }
        }
        let is_wasteful = sum(stretch, &is_open) / 4 * 3 > issue.work_ns;
        stretch.iter_mut().for_each(|it| it.is_wasteful = is_wasteful);
        from = until;
    }
    if 2 * held_up >= steps.host.len() {
        openings.into_iter().for_each(|at| host[at].cause = Cause::InputWait);
    }
}

/// An operator that launches nothing, and is there to wait or to copy, costs all its time.
fn spread_over_operators(reading: &Reading, stretch: &mut [Segment], next: &Issue) {
    let Some(start) = stretch.first().map(|it| it.times.start) else { return };
    let mut at = 0;
    while let Some(Segment { slice, cause, .. }) = stretch.get(at).cloned() {
        at += 1;
        if matches!(cause, Cause::HostSync | Cause::Transfer)
            && slice != NONE
            && reading.kind(slice) == Kind::Api
        {
            let times = reading.times(reading.operator(slice));
            if start <= times.start && times.end <= next.times.start {
                let [from, until] = [times.start, times.end]
                    .map(|time| stretch.partition_point(|it| it.times.start < time));
                let within = stretch[from..until].iter_mut().filter(|it| is_open(it));
                within.for_each(|it| it.cause = cause);
                at = at.max(until);
            }
        }
    }
}

/// Gives the brief time between two waits, copies or allocations to them.
fn glue(stretch: &mut [Segment]) {
    let mut last: Option<usize> = None;
    for at in 0..stretch.len() {
        let cause = stretch[at].cause;
        if is_open(&stretch[at]) {
            continue;
        }
        if let Some(last) = last.replace(at)
            && stretch[last].cause == cause
            && matches!(cause, Cause::HostSync | Cause::Transfer | Cause::Allocation)
            && stretch[at].times.start - stretch[last].times.end < GLUE_NS
        {
            stretch[last..at].iter_mut().for_each(|it| it.cause = cause);
        }
    }
}
