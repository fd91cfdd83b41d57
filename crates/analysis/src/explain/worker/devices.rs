//! What each device did, and what the host did while it did nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use tracewell_model::{Kind, merged};

use super::{Study, portions};
use crate::explain::{Cause, Device};
use crate::reading::{length, overlap};

type Piece = (Range<i64>, Kind);

/// The devices of a worker's source and rank.
pub(super) fn of(study: &Study) -> Vec<Device> {
    let (reading, trace) = (study.reading, study.reading.trace);
    let mut devices: BTreeMap<_, Vec<Piece>> = BTreeMap::new();
    for &track in &study.worker.team {
        let key = (&trace.process_of(track).host, trace.tracks[track as usize].device);
        for slice in reading.slices_on(track).filter(|&it| reading.kind(it).is_device_work()) {
            devices.entry(key).or_default().push((reading.times(slice), reading.kind(slice)));
        }
    }
    let describe = |((_, device), mut work): ((_, Option<i64>), Vec<Piece>)| {
        work.sort_by_key(|it| it.0.start);
        let of = |kinds: &[Kind]| {
            merged(work.iter().filter(|it| kinds.contains(&it.1)).map(|it| it.0.clone()).collect())
        };
        let total = |times: &[Range<i64>]| times.iter().map(length).sum::<i64>();
        let busy = of(&[Kind::Kernel, Kind::Collective, Kind::Copy, Kind::Memset]);
        let [compute_ns, collectives, both] =
            [&[Kind::Kernel][..], &[Kind::Collective], &[Kind::Kernel, Kind::Collective]]
                .map(|it| total(&of(it)));
        let span_ns = busy[busy.len() - 1].end - busy[0].start;
        // Copies between a host's own memories make no device.
        (device.is_some() || both > 0).then(|| Device {
            rank: trace.processes[study.worker.process as usize].rank,
            device,
            span_ns,
            compute_ns,
            communication_ns: both - compute_ns,
            copy_ns: total(&busy) - both,
            idle_ns: span_ns - total(&busy),
            overlapped_communication_ns: compute_ns + collectives - both,
            idle: portions(busy.windows(2).flat_map(|it| meanwhile(study, it[0].end..it[1].start))),
        })
    };
    devices.into_iter().filter_map(describe).collect()
}

fn meanwhile(study: &Study, gap: Range<i64>) -> impl Iterator<Item = (Cause, i64)> {
    let later = &study.graph.host[study.graph.segment_at(gap.start)..];
    let during = later.iter().take_while(move |it| it.times.start < gap.end);
    during.map(move |it| (it.cause, overlap(&it.times, &gap)))
}
