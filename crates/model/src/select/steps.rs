//! Selects by step: the steps' host slices, the slices that enclose them, and the device work that
//! they launched.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::kept::{Intervals, Kept, corrected_times};
use crate::{Kind, Nanos, Process, SliceId, SourceId, Timestamp, Trace};

/// Processes with the same source and rank share their steps.
#[derive(PartialEq, Eq, Hash)]
struct RankKey {
    source: SourceId,
    rank: Option<i32>,
}

impl RankKey {
    fn new(process: &Process) -> Self {
        Self { source: process.source, rank: process.rank }
    }
}

/// When the selected steps of one rank run.
struct StepIntervals {
    all: Intervals,
    in_window: Arc<Intervals>,
}

impl StepIntervals {
    fn new(times: Vec<Range<Timestamp>>, window: &Range<Timestamp>) -> Self {
        let all = Intervals::new(times);
        Self { in_window: Arc::new(Intervals(all.within(window.clone()).collect())), all }
    }
}

/// The corrected times of the slice that marks a step. An instant counts as one nanosecond.
pub(super) fn step_times(trace: &Trace, slice: SliceId) -> Range<Timestamp> {
    let Range { start, end } = corrected_times(trace, slice);
    start..end.max(start.saturating_add(Nanos(1)))
}

/// What belongs to the steps with these `numbers` in the chosen `processes`.
///
/// A rank that marks no steps uses `fallback`, the times of the selected steps of all ranks.
pub(super) fn keep(
    trace: &Trace,
    numbers: &RangeInclusive<i64>,
    processes: &[bool],
    window: &Range<Timestamp>,
    fallback: &[Range<Timestamp>],
) -> Kept {
    let by_rank = intervals_by_rank(trace, numbers, processes, window);
    let fallback = StepIntervals::new(fallback.to_vec(), window);
    let whole_window = Arc::new(Intervals::new(vec![window.clone()]));

    let mut kept = Kept { slices: vec![false; trace.slices.len()], intervals: Vec::new() };
    let mut enclosing = Vec::new();
    for ((id, track), is_launched) in trace.tracks.with_ids().zip(launched_tracks(trace)) {
        let steps = by_rank.get(&RankKey::new(trace.process_of(id))).unwrap_or(&fallback);
        // Device work belongs to the step that launched it, whenever it ran.
        let counted = if is_launched { &whole_window } else { &steps.in_window };
        kept.intervals.push(processes[track.process].then(|| counted.clone()));
        if is_launched {
            continue;
        }
        for slice in trace.slices_on(track) {
            let times = corrected_times(trace, slice);
            kept.slices[slice] = steps.all.contains(times.start);
            if steps.all.has_one_within(&times) {
                enclosing.push(slice);
            }
        }
    }
    for (call, work) in launches(trace) {
        kept.slices[work] |= kept.slices[call];
    }
    // A slice that merely encloses a step is added only now, so that its launches are not kept.
    for slice in enclosing {
        kept.slices[slice] = true;
    }
    for slice in trace.slices.ids().rev() {
        if kept.slices[slice]
            && let Some(parent) = trace.parent(slice)
        {
            kept.slices[parent] = true;
        }
    }
    kept
}

/// Has an entry for each chosen rank that marks steps, even if none of them is selected.
fn intervals_by_rank(
    trace: &Trace,
    numbers: &RangeInclusive<i64>,
    processes: &[bool],
    window: &Range<Timestamp>,
) -> HashMap<RankKey, StepIntervals> {
    let mut times: HashMap<RankKey, Vec<Range<Timestamp>>> = HashMap::default();
    for step in trace.steps() {
        let process = trace.track_of(step.slice).process;
        if processes[process] {
            let times = times.entry(RankKey::new(&trace.processes[process])).or_default();
            times.extend(numbers.contains(&step.number).then(|| step_times(trace, step.slice)));
        }
    }
    times.into_iter().map(|(rank, times)| (rank, StepIntervals::new(times, window))).collect()
}

/// Each flow from the host to a device, as the host's call and the device's work.
fn launches(trace: &Trace) -> impl Iterator<Item = (SliceId, SliceId)> {
    let on_device = |slice: SliceId| {
        trace.track_of(slice).device.is_some() || trace.label(slice).kind.is_device_work()
    };
    let flows = trace.flows.slice_out.iter().copied().zip(trace.flows.slice_in.iter().copied());
    flows.filter(move |&(call, work)| !on_device(call) && on_device(work))
}

/// For each track, whether it holds launched work and is not a host thread.
fn launched_tracks(trace: &Trace) -> Vec<bool> {
    let mut is_launched = vec![false; trace.tracks.len()];
    for (_, work) in launches(trace) {
        is_launched[trace.slices.track[work]] = true;
    }
    let is_on_host = |slice| matches!(trace.label(slice).kind, Kind::Host | Kind::Api | Kind::Step);
    for (track, is_launched) in trace.tracks.iter().zip(&mut is_launched) {
        *is_launched =
            *is_launched && (track.device.is_some() || !trace.slices_on(track).any(is_on_host));
    }
    is_launched
}
