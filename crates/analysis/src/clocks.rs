//! Puts the ranks' clocks together: all ranks leave a collective at nearly the same moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracewell_model::{NO_TIME, TimeSpan, Trace};

use crate::collectives::{self, Series};
use crate::figures::median;
use crate::reading::Reading;

/// Fewer collectives say too little.
const FEWEST: usize = 3;
/// A smaller offset between two hosts is left alone.
const LEAST_NS: i64 = 50_000;
/// Likewise where nothing says that the hosts differ.
const LEAST_ON_ONE_HOST_NS: i64 = 2_000_000;
/// Clocks are taken to be no further apart than this (two years), so no sum overflows.
const FURTHEST_NS: i64 = 1 << 56;

/// Adds to `clock_offset_ns` of each source whose collectives end clearly apart from the first rank's.
pub fn align(trace: &mut Trace) {
    if !are_one_job(ranks(trace)) {
        return;
    }
    let shifts = shifts(&Marks::of(trace).leaders.iter().map(|it| (it, 0, 0)).collect::<Vec<_>>());
    if shifts.values().all(|&shift| shift == 0) {
        return;
    }
    let of_track = |track: u32| shifts.get(&trace.process_of(track).source).copied().unwrap_or(0);
    (trace.span, trace.extent) =
        (moved(trace, trace.span, &of_track), moved(trace, trace.extent, &of_track));
    trace.shift_sources(|source| shifts.get(&source).copied());
}

/// What one trace can tell of its clocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Marks {
    ranks: Vec<(i32, u32)>,
    leaders: Vec<Leader>,
}

/// The process that speaks for a rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Leader {
    rank: i32,
    source: u32,
    host: Option<String>,
    /// What the times of `series` count from.
    origin: i64,
    series: Vec<Series>,
}

impl Marks {
    pub fn of(trace: &Trace) -> Self {
        let (reading, ranks) = (Reading::of(trace), ranks(trace));
        let workers = if ranks.is_empty() { Vec::new() } else { reading.workers() };
        let leaders = workers.iter().filter(|it| it.leads).filter_map(|worker| {
            let process = &trace.processes[worker.process as usize];
            Some(Leader {
                rank: process.rank?,
                source: process.source,
                host: process.host.clone(),
                origin: reading.origin,
                series: collectives::of(&reading, worker),
            })
        });
        Self { ranks, leaders: leaders.collect() }
    }
}

/// The clock offset of each source of some parts. Each comes with its number of sources, and with
/// an offset to start from.
pub(crate) fn offsets(parts: &[(&Marks, usize, i64)]) -> Vec<Vec<i64>> {
    let (mut ranks, mut leaders, mut firsts) = (Vec::new(), Vec::new(), vec![0]);
    for &(marks, sources, offset) in parts {
        let first = firsts[firsts.len() - 1];
        ranks.extend(marks.ranks.iter().map(|&(rank, source)| (rank, first + source)));
        leaders.extend(marks.leaders.iter().map(|it| (it, first, offset)));
        firsts.push(first + sources as u32);
    }
    leaders.sort_by_key(|it| it.0.rank);
    let shifts = if are_one_job(ranks) { shifts(&leaders) } else { BTreeMap::new() };
    let of_part = |(&(.., offset), ends): (&(_, _, i64), &[u32])| {
        let shift = |source| shifts.get(&source).copied().unwrap_or(0);
        (ends[0]..ends[1]).map(|source| offset.saturating_add(shift(source))).collect()
    };
    parts.iter().zip(firsts.windows(2)).map(of_part).collect()
}

/// The part of the trace's span that each source covers.
pub fn spans(trace: &Trace) -> Vec<Option<TimeSpan>> {
    if trace.sources.len() == 1 {
        return vec![trace.span];
    }
    let mut spans = vec![None; trace.sources.len()];
    let Some(span) = trace.span else { return spans };
    let mut cover = |track: u32, ts: i64| {
        let (point, source) = (TimeSpan { start: ts, end: ts }, trace.process_of(track).source);
        let own: &mut Option<TimeSpan> = &mut spans[source as usize];
        *own = Some(own.map_or(point, |it| it.union(point)));
    };
    times_within(trace, span).for_each(|(track, ts)| cover(track, ts));
    // A selection's window may end within slices.
    for part in &trace.clipped {
        let track = trace.slices.track[part.slice as usize];
        let start = part.ts.saturating_add(trace.process_of(track).clock_offset_ns);
        for ts in [start, start.saturating_add(part.dur)] {
            cover(track, ts.clamp(span.start, span.end));
        }
    }
    spans
}

/// With the source of each.
fn ranks(trace: &Trace) -> Vec<(i32, u32)> {
    trace.processes.iter().filter_map(|it| Some((it.rank?, it.source))).collect()
}

fn are_one_job(mut ranks: Vec<(i32, u32)>) -> bool {
    ranks.sort_unstable();
    ranks.dedup();
    // A rank that comes twice shows that the files are of different runs.
    ranks.iter().any(|it| it.1 != ranks[0].1) && ranks.windows(2).all(|it| it[0].0 != it[1].0)
}

/// By source. Each of `workers` comes with what to add to its source's number, and to its times.
fn shifts(workers: &[(&Leader, u32, i64)]) -> BTreeMap<u32, i64> {
    let (mut shifts, mut hosts) = (BTreeMap::new(), BTreeMap::new());
    let series: Vec<&[Series]> = workers.iter().map(|it| &it.0.series[..]).collect();
    let matched = collectives::matched(&series);
    let source = |worker: usize| workers[worker].0.source + workers[worker].1;
    let origin = |worker: usize| workers[worker].0.origin.saturating_add(workers[worker].2);
    // For each rank, how much later than it the lowest rank of each collective left that.
    let mut gaps: Vec<Vec<(usize, i64)>> = vec![Vec::new(); workers.len()];
    for (_, parts) in &matched {
        let (first, lead) = parts[0];
        for (at, part) in &parts[1..] {
            let apart = origin(first).saturating_sub(origin(*at)).clamp(-FURTHEST_NS, FURTHEST_NS);
            gaps[*at].push((first, apart + lead.times.end - part.times.end));
        }
    }
    for (worker, gaps) in gaps.iter().enumerate() {
        let shift_of = |at: usize| shifts.get(&source(at)).copied().unwrap_or(0);
        let seen = || gaps.iter().map(|&(other, gap)| gap + shift_of(other));
        let shift = median(seen());
        let spread = median(seen().map(|it| (it - shift).abs()));
        let host = &workers[worker].0.host;
        let mate = host.as_ref().map(|it| *hosts.entry(it).or_insert(worker));
        let mate = mate.filter(|&it| it != worker);
        let (base, least) = match mate {
            Some(mate) => (shift_of(mate), LEAST_ON_ONE_HOST_NS),
            None if host.is_none() => (0, LEAST_ON_ONE_HOST_NS),
            None => (0, LEAST_NS),
        };
        let is_clear = gaps.len() >= FEWEST && (shift - base).abs() > least.max(3 * spread);
        shifts.entry(source(worker)).or_insert(if is_clear { shift } else { base });
    }
    shifts
}

/// The span that the events within `span` have once their tracks are shifted.
fn moved(trace: &Trace, span: Option<TimeSpan>, shift: &dyn Fn(u32) -> i64) -> Option<TimeSpan> {
    let shifts: Vec<i64> = (0..trace.tracks.len() as u32).map(shift).collect();
    let times = times_within(trace, span?);
    let times = times.map(|(track, ts)| ts.saturating_add(shifts[track as usize]));
    times.map(|ts| TimeSpan { start: ts, end: ts }).reduce(TimeSpan::union)
}

/// The track and the corrected time of each start, end, value and sample within `span`.
fn times_within(trace: &Trace, span: TimeSpan) -> impl Iterator<Item = (u32, i64)> {
    let slices = &trace.slices;
    let offsets: Vec<i64> =
        (0..trace.tracks.len() as u32).map(|it| trace.process_of(it).clock_offset_ns).collect();
    let ends = slices.ts.iter().zip(&slices.dur).map(|(ts, dur)| ts.saturating_add(*dur));
    let points = [
        (&slices.ts, &slices.track),
        (&trace.counters.ts, &trace.counters.track),
        (&trace.samples.ts, &trace.samples.track),
    ];
    let times = points.into_iter().flat_map(|(times, tracks)| times.iter().copied().zip(tracks));
    times.chain(ends.zip(&slices.track)).filter_map(move |(ts, &track)| {
        let corrected = ts.saturating_add(offsets[track as usize]);
        (ts != NO_TIME && (span.start..=span.end).contains(&corrected))
            .then_some((track, corrected))
    })
}
