//! Puts the ranks' clocks together: all ranks leave a collective at nearly the same moment.

use std::collections::BTreeMap;

use tracewell_model::{NO_TIME, TimeSpan, Trace};

use crate::collectives::{self, Series};
use crate::reading::{Reading, median};

/// Fewer collectives say too little.
const FEWEST: usize = 3;
/// A smaller offset between two hosts is left alone.
const LEAST_NS: i64 = 50_000;
/// Likewise where nothing says that the hosts differ.
const LEAST_ON_ONE_HOST_NS: i64 = 2_000_000;

/// Adds to `clock_offset_ns` of each source whose collectives end clearly apart from the first rank's.
pub fn align(trace: &mut Trace) {
    let shifts = shifts(trace);
    if shifts.values().all(|&shift| shift == 0) {
        return;
    }
    let of_track = |track: u32| shifts.get(&trace.process_of(track).source).copied().unwrap_or(0);
    (trace.span, trace.extent) =
        (moved(trace, trace.span, &of_track), moved(trace, trace.extent, &of_track));
    for process in &mut trace.processes {
        let shift = shifts.get(&process.source).copied().unwrap_or(0);
        process.clock_offset_ns = process.clock_offset_ns.saturating_add(shift);
    }
}

/// By source.
fn shifts(trace: &Trace) -> BTreeMap<u32, i64> {
    let mut shifts = BTreeMap::new();
    let mut ranks: Vec<_> =
        trace.processes.iter().filter_map(|it| Some((it.rank?, it.source))).collect();
    ranks.sort_unstable();
    ranks.dedup();
    // A rank that comes twice shows that the files are of different runs.
    if ranks.iter().all(|it| it.1 == ranks[0].1) || ranks.windows(2).any(|it| it[0].0 == it[1].0) {
        return shifts;
    }
    let reading = Reading::of(trace);
    let mut workers = reading.workers();
    workers.retain(|it| it.leads && trace.processes[it.process as usize].rank.is_some());
    let series: Vec<Vec<Series>> = workers.iter().map(|it| collectives::of(&reading, it)).collect();
    let matched = collectives::matched(&series.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let process = |worker: usize| &trace.processes[workers[worker].process as usize];
    // For each rank, how much later than it the lowest rank of each collective left that.
    let mut gaps: Vec<Vec<(usize, i64)>> = vec![Vec::new(); workers.len()];
    for (_, parts) in &matched {
        let (first, lead) = parts[0];
        parts[1..]
            .iter()
            .for_each(|(at, part)| gaps[*at].push((first, lead.times.end - part.times.end)));
    }
    for (worker, gaps) in gaps.iter().enumerate() {
        let shift_of = |at: usize| shifts.get(&process(at).source).copied().unwrap_or(0);
        let seen = || gaps.iter().map(|&(other, gap)| gap + shift_of(other));
        let shift = median(seen());
        let spread = median(seen().map(|it| (it - shift).abs()));
        let host = &process(worker).host;
        let mate = (0..worker).find(|&it| host.is_some() && process(it).host == *host);
        let (base, least) = match mate {
            Some(mate) => (shift_of(mate), LEAST_ON_ONE_HOST_NS),
            None if host.is_none() => (0, LEAST_ON_ONE_HOST_NS),
            None => (0, LEAST_NS),
        };
        let is_clear = gaps.len() >= FEWEST && (shift - base).abs() > least.max(3 * spread);
        shifts.entry(process(worker).source).or_insert(if is_clear { shift } else { base });
    }
    shifts
}

/// The span that the events within `span` have once their tracks are shifted.
fn moved(trace: &Trace, span: Option<TimeSpan>, shift: &dyn Fn(u32) -> i64) -> Option<TimeSpan> {
    let (span, slices) = (span?, &trace.slices);
    let offsets: Vec<(i64, i64)> = (0..trace.tracks.len() as u32)
        .map(|track| (trace.process_of(track).clock_offset_ns, shift(track)))
        .collect();
    let ends = slices.ts.iter().zip(&slices.dur).map(|(ts, dur)| ts.saturating_add(*dur));
    let points = [
        (&slices.ts, &slices.track),
        (&trace.counters.ts, &trace.counters.track),
        (&trace.samples.ts, &trace.samples.track),
    ];
    let times = points.into_iter().flat_map(|(times, tracks)| times.iter().copied().zip(tracks));
    let place = |(ts, &track): (i64, &u32)| {
        let (offset, shift) = offsets[track as usize];
        let old = Some(ts.saturating_add(offset))
            .filter(|it| ts != NO_TIME && (span.start..=span.end).contains(it))?;
        Some(TimeSpan { start: old.saturating_add(shift), end: old.saturating_add(shift) })
    };
    times.chain(ends.zip(&slices.track)).filter_map(place).reduce(TimeSpan::union)
}
