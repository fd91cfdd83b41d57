//! The collectives of each rank, and which of them are one and the same.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, NONE};

use crate::reading::{Reading, Worker};
use crate::roles::{self, Role};

/// One rank's part in a collective.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    /// The slice's id.
    pub id: u32,
    /// The number of the annotated step that launched it.
    pub step: Option<i64>,
    pub times: Range<i64>,
}

/// Those of one name and group, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Series {
    pub name: String,
    pub group: Option<String>,
    pub parts: Vec<Part>,
}

/// A worker's collectives, on the host and on its devices, each with its launch or `NONE`.
pub(crate) fn slices(reading: &Reading, worker: &Worker) -> Vec<(u32, u32)> {
    let on_host = (worker.team.iter().copied())
        .filter(|&it| {
            reading.is_host(it) && reading.trace.tracks[it as usize].process == worker.process
        })
        .flat_map(|track| reading.slices_on(track))
        .filter(|&slice| reading.role(slice) == Role::Collective);
    let on_device = worker.launched.iter().filter(|it| reading.kind(it.0) == Kind::Collective);
    on_device.copied().chain(on_host.map(|slice| (slice, NONE))).collect()
}

/// The finished collectives that all their ranks leave together.
pub(crate) fn of(reading: &Reading, worker: &Worker) -> Vec<Series> {
    let (trace, mut slices) = (reading.trace, slices(reading, worker));
    slices.sort_by_key(|it| trace.slices.event[it.0 as usize]);
    let (mut series, mut args) = (BTreeMap::<_, Vec<Part>>::new(), trace.args.reader());
    let mut meets = foldhash::HashMap::default();
    for (slice, call) in slices {
        let name = trace.name(slice);
        if *meets.entry(name).or_insert_with(|| roles::meets(name)) && !reading.is_unfinished(slice)
        {
            let asked = reading.times(if call == NONE { slice } else { call }).start;
            let later = worker.steps.partition_point(|it| reading.times(it.0).start <= asked);
            let step = later.checked_sub(1).map(|it| worker.steps[it].1);
            let group = args.member(trace.slices.event[slice as usize], "Process Group Name");
            let part = Part { id: reading.id(slice), step, times: reading.times(slice) };
            series.entry((name, group)).or_default().push(part);
        }
    }
    let finish = |((name, group), mut parts): ((&str, _), Vec<Part>)| {
        parts.sort_by_key(|it| it.times.start);
        Series { name: name.into(), group, parts }
    };
    series.into_iter().map(finish).collect()
}

/// For each collective, its name and the parts of its ranks, by their index in `ranks`.
///
/// No clock is trusted: parts are paired by their order within a step, and only where all ranks
/// have equally many there.
pub(crate) fn matched<'a>(ranks: &[&'a [Series]]) -> Vec<(&'a str, Vec<(usize, &'a Part)>)> {
    let mut runs: BTreeMap<_, Vec<(usize, &[Part])>> = BTreeMap::new();
    for (rank, all) in ranks.iter().enumerate() {
        for series in *all {
            for run in series.parts.chunk_by(|a, b| a.step == b.step) {
                let key = (series.name.as_str(), &series.group, run[0].step);
                runs.entry(key).or_default().push((rank, run));
            }
        }
    }
    let mut matched = Vec::new();
    for ((name, ..), runs) in runs {
        let count = runs[0].1.len();
        if runs.len() > 1 && runs.windows(2).all(|it| it[0].0 != it[1].0 && it[1].1.len() == count)
        {
            let parts = |at| {
                runs.iter().map(|&(rank, run)| (rank, &run[at])).collect::<Vec<(usize, &Part)>>()
            };
            matched.extend((0..count).map(|at| (name, parts(at))));
        }
    }
    matched
}
