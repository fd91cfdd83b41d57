//! What a worker was in when its trace ended.

use tracewell_model::{Kind, NONE};

use super::Study;
use crate::collectives;
use crate::explain::summary::{Last, Stuck};
use crate::roles::{self, Role};
use crate::text::quoted;

/// A sample shows a wait in a collective only once the stack has stood still this long.
const STILL_NS: i64 = 1_000_000_000;

pub(super) fn of(study: &Study) -> Last {
    let (reading, trace, worker) = (study.reading, study.reading.trace, study.worker);
    let end = reading.extent(worker.team.iter().copied()).end;
    // What is open at the end, and what started last, is the last of its row.
    let rows =
        worker.main.map_or(&[][..], |it| &trace.rows[trace.tracks[it as usize].content.clone()]);
    let on_main = || rows.iter().map(|row| row.slices.end - 1);
    let open = on_main()
        .filter(|&it| reading.is_unfinished(it))
        .max_by_key(|&it| trace.slices.depth[it as usize]);
    let stuck_in = |slice: u32, is_collective| Stuck {
        name: quoted(trace.name(slice)),
        is_collective,
        ns: end - reading.times(slice).start,
        slice: Some(reading.id(slice)),
    };
    let collectives: Vec<u32> =
        collectives::slices(reading, worker).into_iter().map(|it| it.0).collect();
    let latest = collectives.iter().map(|&it| reading.times(it).start).max();
    let collective = (collectives.iter().copied().filter(|&it| reading.is_unfinished(it)))
        .min_by_key(|&it| reading.times(it).start)
        .or_else(|| reading.stack(open.unwrap_or(NONE)).find(|&it| roles::meets(trace.name(it))));
    let is_wait = |&it: &u32| {
        reading.kind(it) == Kind::Wait || matches!(reading.role(it), Role::Drain | Role::Await)
    };
    let unfinished = worker.launched.iter().map(|it| it.0).filter(|&it| reading.is_unfinished(it));
    let wait = reading.stack(open.unwrap_or(NONE)).find(is_wait).map(|wait| {
        let oldest = unfinished.min_by_key(|&it| reading.times(it).start);
        Stuck { ns: stuck_in(wait, false).ns, ..stuck_in(oldest.unwrap_or(wait), false) }
    });

    let samples = study.places.samples_in(&(0..i64::MAX));
    let leaf = samples.clone().last().map(|at| trace.samples.frame[at]);
    let sampled = leaf.and_then(|leaf| {
        let name = |frame: u32| trace.names.strings.get(trace.frames[frame as usize].name);
        let frame = trace.stack(leaf).filter(|&it| roles::meets(name(it))).last()?;
        let within = |&at: &usize| trace.stack(trace.samples.frame[at]).any(|it| it == frame);
        let first = samples.clone().rev().take_while(within).last()?;
        let ns = trace.samples.ts[samples.end - 1] - trace.samples.ts[first];
        (ns >= STILL_NS).then(|| Stuck {
            name: quoted(name(frame)),
            is_collective: true,
            ns,
            slice: None,
        })
    });

    // A thread that waits is not sampled, but how its process ended says what it was in.
    let process = &trace.processes[worker.process as usize];
    let ending = trace.sources[process.source as usize]
        .endings
        .iter()
        .find(|it| it.is_abnormal() && process.pid.as_ref() == Some(&it.pid));
    let frames = ending.and_then(|it| it.in_flight.first()).map_or(&[][..], |it| &it.stack);
    let silent = frames
        .iter()
        .map(|it| roles::function_of(it))
        .rfind(|it| roles::meets(it))
        .and_then(|name| {
            let ns = end - reading.extent(study.places.samples.into_iter().chain(worker.main)).end;
            (ns >= STILL_NS).then(|| Stuck {
                name: quoted(name),
                is_collective: true,
                ns,
                slice: None,
            })
        });
    let is_own =
        |frame: &&String| frame.rsplit_once(" (").is_some_and(|it| !roles::is_library(it.1));
    let ended_in = frames.iter().find(is_own).map(|it| quoted(it));

    let slice = open.or_else(|| on_main().max_by_key(|&it| reading.times(it).start));
    let own_frame = leaf.and_then(|leaf| study.places.own_frame(leaf));
    let place =
        ended_in.or(own_frame.map(|it| quoted(&study.places.frame(it)))).filter(|_| open.is_none());
    // Work that is merely slow to be reported is followed by more launches.
    let collective = collective.map(|it| {
        let stuck = stuck_in(it, true);
        Stuck { ns: stuck.ns.min(end - latest.unwrap_or(0)), ..stuck }
    });
    Last {
        place: place.or_else(|| slice.map(|it| study.places.describe(it, &reading.times(it)))),
        slice: slice.map(|it| reading.id(it)),
        entered: collectives.len(),
        stuck: collective.or(sampled).or(silent).or(wait),
    }
}
