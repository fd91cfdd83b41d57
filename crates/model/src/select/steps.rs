//! What belongs to some steps: their host slices, those that enclose them, and the device work that
//! they launched.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::{Kept, Periods, Unselectable, absent};
use crate::steps::Step;
use crate::{Kind, NONE, Process, Trace};

/// The processes of one rank of one source go through their steps together.
fn team(process: &Process) -> (u32, Option<i32>) {
    (process.source, process.rank)
}

/// Those of the slice that marks a step. An instant takes a nanosecond.
pub(super) fn times(trace: &Trace, slice: u32) -> Range<i64> {
    let Range { start, end } = trace.corrected(slice as usize);
    start..end.max(start.saturating_add(1))
}

pub(super) fn keep(
    trace: &Trace,
    numbers: &RangeInclusive<i64>,
    processes: &[bool],
    window: &Range<i64>,
) -> Result<Kept, Unselectable> {
    let mut steps = trace.steps();
    steps.retain(|step| {
        processes[trace.tracks[trace.slices.track[step.slice as usize] as usize].process as usize]
    });
    let chosen = steps.iter().filter(|step| numbers.contains(&step.number));
    let of_any: Vec<_> = chosen.map(|step| times(trace, step.slice)).collect();
    if of_any.is_empty() {
        return Err(absent("step", *numbers.start(), steps.iter().map(|step| step.number)));
    }
    Ok(keep_among(trace, &steps, numbers, processes, window, &of_any))
}

/// A source that marks no steps goes by the times `of_any` other.
pub(super) fn keep_among(
    trace: &Trace,
    steps: &[Step],
    numbers: &RangeInclusive<i64>,
    processes: &[bool],
    window: &Range<i64>,
    of_any: &[Range<i64>],
) -> Kept {
    let slices = &trace.slices;
    let track_of = |slice: u32| &trace.tracks[slices.track[slice as usize] as usize];
    let mut times: HashMap<_, Vec<Range<i64>>> = HashMap::default();
    for step in steps.iter().filter(|step| processes[track_of(step.slice).process as usize]) {
        let times =
            times.entry(team(trace.process_of(slices.track[step.slice as usize]))).or_default();
        if numbers.contains(&step.number) {
            times.push(self::times(trace, step.slice));
        }
    }
    let with_window = |times| {
        let periods = Periods::new(times);
        (Arc::new(Periods(periods.within(window.clone()).collect())), periods)
    };
    let of_any = with_window(of_any.to_vec());
    let of_team: HashMap<_, _> =
        times.into_iter().map(|(team, times)| (team, with_window(times))).collect();

    // Launches say what belongs on a device, whenever it ran. Everywhere else, time does.
    let (flows, on_device) = (&trace.flows, |slice: u32| {
        track_of(slice).device.is_some() || trace.label(slice).kind.is_device_work()
    });
    let launches = || {
        flows
            .slice_out
            .iter()
            .zip(&flows.slice_in)
            .filter(|&(&out, &into)| !on_device(out) && on_device(into))
    };
    let mut is_launched = vec![false; trace.tracks.len()];
    for (_, &into) in launches() {
        is_launched[slices.track[into as usize] as usize] = true;
    }

    let any_time = Arc::new(Periods::new(vec![window.clone()]));
    let mut kept = Kept { slices: vec![false; slices.ts.len()], periods: Vec::new() };
    let mut enclosing = Vec::new();
    for (track, is_launched) in trace.tracks.iter().zip(is_launched) {
        let is_hosts =
            |at: usize| matches!(trace.label(at as u32).kind, Kind::Host | Kind::Api | Kind::Step);
        let is_launched =
            is_launched && (track.device.is_some() || !trace.slices_on(track).any(is_hosts));
        let (in_window, periods) =
            of_team.get(&team(&trace.processes[track.process as usize])).unwrap_or(&of_any);
        let counted = if is_launched { &any_time } else { in_window };
        kept.periods.push(processes[track.process as usize].then(|| counted.clone()));
        for at in trace.slices_on(track).filter(|_| !is_launched) {
            let times = trace.corrected(at);
            kept.slices[at] = periods.contains(times.start);
            let next =
                periods.0.get(periods.0.partition_point(|period| period.start < times.start));
            if next.is_some_and(|period| period.end <= times.end) {
                enclosing.push(at);
            }
        }
    }
    for (&out, &into) in launches() {
        kept.slices[into as usize] |= kept.slices[out as usize];
    }
    for at in enclosing {
        kept.slices[at] = true;
    }
    for at in (0..slices.ts.len()).rev() {
        if kept.slices[at] && slices.parent[at] != NONE {
            kept.slices[slices.parent[at] as usize] = true;
        }
    }
    kept
}
