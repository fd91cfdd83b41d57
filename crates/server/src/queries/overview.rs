//! The whole trace at a glance.

use rayon::prelude::*;
use serde_json::{Value, json};
use tracewell_model::{NO_TIME, TrackKind};

use crate::index::Shows;
use crate::session::Snapshot;

const BUCKETS: usize = 500;

/// For each of equal parts of the trace: the events that start in it, and how busy the devices are.
pub fn of(snapshot: &Snapshot) -> Value {
    let trace = &snapshot.trace;
    let duration = trace.span.map_or(0, |span| i128::from(span.end) - i128::from(span.start)) + 1;
    let edge =
        |track: u32, at: usize| snapshot.origin_on(track) + duration * at as i128 / BUCKETS as i128;
    let rows = trace.rows.par_iter().map(|row| (row.track, &trace.slices.ts[row.ids()]));
    let samples = trace.tracks.par_iter().enumerate().filter_map(|(id, track)| {
        let times =
            (track.kind == TrackKind::Samples).then(|| &trace.samples.ts[track.content.clone()])?;
        (times[0] != NO_TIME).then_some((id as u32, times))
    });
    let add = |mut events: Vec<usize>, (track, times): (u32, &[i64])| {
        let origin = snapshot.origin_on(track);
        let mut rest = &times[times.partition_point(|&ts| i128::from(ts) < origin)..];
        while let Some(&ts) = rest.first()
            && let at = ((i128::from(ts) - origin) * BUCKETS as i128 / duration) as usize
            && at < BUCKETS
        {
            let end = edge(track, at + 1);
            let count = rest.partition_point(|&ts| i128::from(ts) < end).max(1);
            events[at] += count;
            rest = &rest[count..];
        }
        events
    };
    let none = || vec![0; BUCKETS];
    let events = (rows.chain(samples).fold(none, add))
        .reduce(none, |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect());

    let devices: Vec<_> = (snapshot.index.derived.iter())
        .filter_map(|derived| match &derived.shows {
            Shows::Utilisation(busy, _) => Some((derived.beside, busy)),
            Shows::Steps(..) => None,
        })
        .collect();
    let percent = |at: usize| {
        let busy = devices.iter().map(|&(track, busy)| {
            let (from, to) = (edge(track, at), edge(track, at + 1));
            100 * (busy.until(to) - busy.until(from)) / (to - from).max(1)
        });
        (busy.sum::<i128>() / devices.len() as i128) as u8
    };
    let utilisation = (!devices.is_empty()).then(|| (0..BUCKETS).map(percent).collect::<Vec<_>>());
    json!({"events": events, "utilisation": utilisation})
}
