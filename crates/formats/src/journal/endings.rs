//! How each process ended, what its threads were in, and how far their open slices run.

use std::collections::BTreeMap;

use tracewell_journal::Category;
use tracewell_model::{Ending, InFlight, Severity};

use super::definitions::{Definitions, Name};
use super::events::{Open, Replay};

/// A stack is cut to this many frames from its leaf.
const MOST_FRAMES: usize = 200;

/// What one thread was in.
#[derive(Default)]
struct Place {
    open: Vec<Open>,
    /// The time and the leaf of its last sample.
    seen: Option<(i64, u64)>,
}

pub(super) fn settle(replay: &mut Replay, is_finished: bool, is_live: bool) {
    let (definitions, draft) = (replay.definitions, &replay.builder.draft);
    let mut processes: Vec<BTreeMap<u64, Place>> =
        draft.processes.iter().map(|_| BTreeMap::new()).collect();
    let mut last_ts = vec![i64::MIN; processes.len()];
    let calls = replay.threads.values().flat_map(|thread| &thread.calls).map(|call| &call.1);
    for &open in calls.chain(replay.spans.values()) {
        let track = &draft.tracks[open.track as usize];
        let tid = track.tid.as_ref().and_then(|tid| tid.parse().ok()).unwrap_or(0);
        processes[track.process as usize].entry(tid).or_default().open.push(open);
    }
    for thread in replay.threads.values() {
        last_ts[thread.key.0 as usize] = last_ts[thread.key.0 as usize].max(thread.last_ts);
    }
    for (&(process, tid), &seen) in replay.seen.iter().filter(|(_, seen)| seen.1 != 0) {
        processes[process as usize].entry(tid).or_default().seen = Some(seen);
    }

    let now = replay.latest_ts();
    for ((mut threads, process), index) in
        processes.into_iter().zip(&definitions.processes).zip(0..)
    {
        for place in threads.values_mut() {
            place.open.sort_by_key(|&open| std::cmp::Reverse((replay.span(open).ts, open.at)));
        }
        let last_ts = last_ts[index as usize];
        let ended = match process.ending {
            Some((ticks, status)) => Some((replay.clock.ns(ticks), status)),
            // It came and went between two looks of the recorder.
            None => (is_finished && !process.is_watched && last_ts != i64::MIN)
                .then_some((last_ts, None)),
        };
        if let Some((end, status)) = ended {
            let ending = ending(replay, index, end, status, &threads);
            replay.builder.draft.endings.push(ending);
        }
        // The last call to begin needs a length to lie within the others.
        let end = ended.map_or(now, |ended| ended.0).max(last_ts.saturating_add(1));
        let open: Vec<Open> = threads.into_values().flat_map(|place| place.open).collect();
        open.iter().for_each(|&open| replay.leave_unfinished(open, end));
        // A healthy worker leaves by `os._exit`, and a daemon thread never leaves at all.
        let is_fault =
            ended.map_or(!is_finished, |ended| ended.1.is_some_and(|status| status != 0));
        let severity = if is_fault { Severity::Repair } else { Severity::Note };
        let count = if is_live && ended.is_none() { 0 } else { open.len() as u64 };
        replay.builder.draft.problems.add(severity, "unfinished", count, None, || {
            "a slice has no end; it is marked unfinished and runs to the end of its process".into()
        });
    }
}

fn ending(
    replay: &Replay,
    process: u32,
    end: i64,
    status: Option<i32>,
    threads: &BTreeMap<u64, Place>,
) -> Ending {
    let signal = status.map(|status| status & 0x7f).filter(|&signal| signal != 0);
    let definitions = replay.definitions;
    let in_flight = |(&tid, place): (&u64, &Place)| {
        let open = || place.open.iter().filter_map(|open| definitions.names.get(&open.name));
        let has_calls = open().any(|name| name.category != Category::Span);
        // A program that exits has left the stack of its last sample.
        let seen = place.seen.filter(|_| signal.is_some() && !has_calls);
        let sampled = seen.into_iter().flat_map(|(_, leaf)| stack(definitions, leaf));
        let names: Vec<&Name> = sampled.chain(open()).take(MOST_FRAMES).collect();
        Some(InFlight {
            track: definitions
                .thread_names
                .get(&(process, tid))
                .map_or(tid.to_string(), |name| (*name).into()),
            name: names.first()?.name.into(),
            stack: names.into_iter().map(spell).collect(),
            sampled_ns_before: seen.map(|(ts, _)| end.saturating_sub(ts).max(0)),
        })
    };
    let process = &replay.builder.draft.processes[process as usize];
    Ending {
        pid: process.pid.clone().unwrap_or_default(),
        name: process.name.clone().unwrap_or_default(),
        rank: process.rank,
        exit_code: status.filter(|_| signal.is_none()).map(|status| status >> 8 & 0xff),
        signal,
        in_flight: threads.iter().filter_map(in_flight).collect(),
    }
}

fn stack<'a>(definitions: &'a Definitions, leaf: u64) -> impl Iterator<Item = &'a Name<'a>> {
    let frames = std::iter::successors(definitions.frames.get(&leaf), |frame| {
        definitions.frames.get(&frame.0)
    });
    frames.filter_map(|frame| definitions.names.get(&frame.1))
}

fn spell(Name { name, file, line, .. }: &Name) -> String {
    match (file.is_empty(), line) {
        (true, _) => (*name).into(),
        (false, 0) => format!("{name} ({file})"),
        (false, _) => format!("{name} ({file}:{line})"),
    }
}
