//! What the viewer needs before its first tile: the span, the problems, and the tracks with their titles.

use serde::Serialize;
use tracewell_model::{Ending, NO_TIME, Problem, Process, Trace, Track, TrackKind, Unit};

use super::order;
use crate::index::{Derived, Shows};
use crate::session::Snapshot;

#[derive(Serialize)]
pub struct Outline<'a> {
    generation: u64,
    title: &'a str,
    start_ns: String,
    duration: i128,
    min: i128,
    max: i128,
    slices: usize,
    samples: usize,
    untimed_samples: usize,
    counters: usize,
    complete: bool,
    selection: Option<String>,
    live: bool,
    problems: &'a [Problem],
    endings: Vec<Told<'a>>,
    processes: Processes,
    tracks: Tracks,
    derived: Tracks,
    order: Vec<u32>,
    quiet: Vec<u32>,
    flows: usize,
    profiles: Vec<Profile<'a>>,
}

#[derive(Serialize)]
struct Profile<'a> {
    unit: Unit,
    measure: Option<&'a str>,
    timed: bool,
}

#[derive(Serialize)]
struct Told<'a> {
    #[serde(flatten)]
    ending: &'a Ending,
    summary: String,
    abnormal: bool,
    fault_summary: Option<String>,
    failed_summaries: Vec<String>,
}

#[derive(Serialize)]
struct Processes {
    name: Vec<String>,
    detail: Vec<String>,
}

#[derive(Serialize)]
struct Tracks {
    process: Vec<u32>,
    name: Vec<String>,
    kind: Vec<&'static str>,
    rows: Vec<usize>,
}

pub fn of(snapshot: &Snapshot) -> Outline<'_> {
    let trace = &snapshot.trace;
    let relative = |time: i64| i128::from(time) - i128::from(snapshot.origin());
    let (name, detail) =
        trace.processes.iter().map(|process| process_titles(trace, process)).unzip();
    let (kind, rows) =
        trace.tracks.iter().zip(0..).map(|(track, id)| shape(snapshot, track, id)).unzip();
    let is_timed = |&track: &u32| trace.is_timed(&trace.tracks[track as usize]);
    let (order, quiet) = order::of(snapshot);
    Outline {
        generation: snapshot.generation,
        title: &snapshot.title,
        start_ns: snapshot.origin().to_string(),
        duration: trace.span.map_or(0, |span| relative(span.end)),
        min: trace.extent.map_or(0, |extent| relative(extent.start)),
        max: trace.extent.map_or(0, |extent| relative(extent.end)),
        slices: trace.slices.ts.len(),
        samples: trace.samples.ts.len(),
        untimed_samples: trace.samples.ts.iter().filter(|&&ts| ts == NO_TIME).count(),
        counters: trace.counters.ts.len(),
        complete: trace.is_complete(),
        selection: trace.describe_selection(),
        live: snapshot.is_live,
        problems: &trace.problems,
        endings: trace
            .endings()
            .map(|ending| Told {
                ending,
                summary: ending.summary(),
                abnormal: ending.is_abnormal(),
                fault_summary: ending.fault.as_ref().map(|fault| fault.summary()),
                failed_summaries: ending.failed.iter().map(|call| call.summary()).collect(),
            })
            .collect(),
        processes: Processes { name, detail },
        tracks: Tracks {
            process: trace.tracks.iter().map(|track| track.process).collect(),
            name: trace.tracks.iter().map(track_title).collect(),
            kind,
            rows,
        },
        derived: derived(trace, &snapshot.index.derived),
        order,
        quiet,
        flows: trace.flows.kind.len(),
        profiles: (trace.profiles().into_iter())
            .map(|it| Profile {
                unit: it.unit,
                measure: it.measure,
                timed: it.tracks.iter().all(is_timed),
            })
            .collect(),
    }
}

fn derived(trace: &Trace, tracks: &[Derived]) -> Tracks {
    let describe = |derived: &Derived| {
        let process = trace.tracks[derived.beside as usize].process;
        match derived.shows {
            Shows::Steps(..) => (process, "Steps".into(), "steps", 1),
            Shows::Utilisation(_, None) => (process, "Device utilisation".into(), "utilisation", 1),
            Shows::Utilisation(_, Some(device)) => {
                (process, format!("Device {device} utilisation"), "utilisation", 1)
            }
        }
    };
    let (process, name, kind, rows) = tracks.iter().map(describe).collect();
    Tracks { process, name, kind, rows }
}

fn shape(snapshot: &Snapshot, track: &Track, id: u32) -> (&'static str, usize) {
    match track.kind {
        TrackKind::Thread | TrackKind::Async => ("slices", track.content.len()),
        TrackKind::Samples => ("samples", 1 + snapshot.calls().rows_on(id).len()),
        TrackKind::Counter => ("counter", 1),
    }
}

/// A numeric id after the word for what it numbers; any other id speaks for itself.
fn titled(word: &str, id: Option<&str>) -> Option<String> {
    let id = id.filter(|id| !id.is_empty())?;
    Some(if id.parse::<i128>().is_ok() { format!("{word} {id}") } else { id.to_owned() })
}

pub fn process_titles(trace: &Trace, process: &Process) -> (String, String) {
    let source = &trace.sources[process.source as usize];
    let pid = process.pid.as_deref();
    let name = process
        .name
        .clone()
        .or_else(|| titled("process", pid))
        .unwrap_or_else(|| "(no process)".into());
    let file = std::path::Path::new(&source.path)
        .file_name()
        .filter(|_| trace.sources.len() > 1 && process.rank.is_none());
    let details = [
        process.rank.map(|rank| format!("rank {rank}")),
        process.labels.clone(),
        titled("pid", pid).filter(|_| process.name.is_some()),
        process.host.clone(),
        file.map(|file| file.display().to_string()),
    ];
    (name, details.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn track_title(track: &Track) -> String {
    let word = if track.stream.is_some() { "stream" } else { "thread" };
    let name = track.name.clone().filter(|name| !name.is_empty());
    let title =
        name.or_else(|| titled(word, track.tid.as_deref())).unwrap_or_else(|| "events".into());
    match track.kind {
        TrackKind::Samples => format!("{title} (samples)"),
        _ => title,
    }
}
