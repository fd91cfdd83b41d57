//! What the hot paths of a recording's samples do not tell: how much was not sampled, and which threads were.

use std::cmp::Reverse;

use super::Study;
use crate::explain::summary::Summary;
use crate::figures::share;
use crate::reading::length;
use crate::text::{percent, quoted};

/// A shorter recording is mostly its own start.
const LEAST_NS: i64 = 500_000_000;
/// Samples that cover less of the time than this do not say where it goes.
const THIN: f64 = 0.5;
/// A thread with less of the samples is not named.
const WORTH_NAMING: f64 = 0.15;

/// `tracks` hold samples that weigh nanoseconds.
pub(super) fn qualify(study: &Study, tracks: &[u32], summary: &mut Summary) {
    let (reading, trace, process) = (study.reading, study.reading.trace, study.worker.process);
    if trace.sources[trace.processes[process as usize].source as usize].original_format()
        != "tracewell"
    {
        return;
    }
    let weigh = |&track: &u32| {
        let track = &trace.tracks[track as usize];
        let weights = trace.samples.weight[track.content.clone()].iter().copied();
        (weights.fold(0, i64::saturating_add), track)
    };
    let mut threads: Vec<_> = tracks.iter().map(weigh).collect();
    threads.sort_by_key(|it| Reverse(it.0));
    let sampled = threads.iter().map(|it| it.0).fold(0, i64::saturating_add);
    let whole = length(&reading.extent(study.worker.team.iter().copied()));
    summary.thin_cover = Some(share(sampled, whole)).filter(|&it| it < THIN && whole >= LEAST_NS);

    threads.retain(|(weight, track)| {
        let file = |leaf: u32| Some(trace.frames.get(leaf as usize)?.file);
        let leaves = &trace.samples.frame[track.content.clone()];
        let mut files = leaves.iter().filter_map(|&leaf| file(leaf));
        track.process == process
            && share(*weight, sampled) >= WORTH_NAMING
            && files.any(|file| trace.names.strings.get(file).ends_with(".py"))
    });
    if threads.len() > 1 {
        let shares = threads.iter().map(|(weight, track)| {
            let name = track.name.as_deref().or(track.tid.as_deref()).unwrap_or_default();
            format!("{} has {}", quoted(name), percent(share(*weight, sampled)))
        });
        summary.notes.push(format!(
            "Python's threads take turns at the GIL, so a busy one slows the others. Of the samples, {}.",
            shares.collect::<Vec<_>>().join(", ")
        ));
    }
}
