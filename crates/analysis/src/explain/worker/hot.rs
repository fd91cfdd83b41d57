//! The hot paths of a program that drives no device.

use std::cmp::Reverse;

use foldhash::HashMap;
use tracewell_model::{Kind, NONE, TrackKind, Unit};

use super::Study;
use crate::explain::summary::{Observation, Summary};
use crate::explain::{Cause, HotPath};
use crate::reading::{length, overlap, share};
use crate::roles::{self, Role, Shape};
use crate::steps::Origin;
use crate::text::{percent, quoted};

const MOST: usize = 5;
const MOST_CALLERS: usize = 4;

/// For each name: its sum, and its largest single part with where that is.
struct Sums<Key>(HashMap<Key, (i64, (i64, Reverse<u32>))>);

impl<Key: std::hash::Hash + Eq> Sums<Key> {
    fn add(&mut self, key: Key, amount: i64, at: u32) {
        let (sum, largest) = self.0.entry(key).or_insert((0, (amount, Reverse(at))));
        (*sum, *largest) = (sum.saturating_add(amount), (amount, Reverse(at)).max(*largest));
    }

    /// The share of each of the largest, and where it is.
    fn top(self) -> impl Iterator<Item = (f64, u32)> {
        let mut all: Vec<_> = self.0.into_values().filter(|it| it.0 > 0).collect();
        let whole = all.iter().fold(0, |sum: i64, it| sum.saturating_add(it.0));
        all.sort_unstable_by_key(|&it| Reverse(it));
        all.into_iter().take(MOST).map(move |(sum, (_, at))| (share(sum, whole), at.0))
    }
}

/// Adds the hot paths, and the finding that describes them.
pub(super) fn describe(study: &Study, summary: &mut Summary) {
    let (reading, trace) = (study.reading, study.reading.trace);
    let is_ours = |track: &u32| study.worker.team.binary_search(track).is_ok();
    let profile = trace.profiles().into_iter().find(|it| it.tracks.iter().any(is_ours));
    let mut on_main = study.worker.main.into_iter().flat_map(|main| reading.slices_on(main));
    // Calls and operators are measured, where samples only estimate.
    let is_measured = on_main.any(|it| matches!(reading.shape(it), Shape::Code | Shape::Operator));
    let mut whole = "the time";
    match profile.filter(|_| !is_measured) {
        Some(profile) => {
            let tracks: Vec<u32> = profile.tracks.iter().copied().filter(is_ours).collect();
            let weights = by_stack(study, &tracks);
            summary.hot_paths = of_samples(study, &weights);
            whole = if profile.unit == Unit::Bytes { "the bytes" } else { "the samples" };
            if study.worker.main.is_none() && profile.unit != Unit::Bytes {
                summary.observations = input(study, &tracks).into_iter().collect();
            }
        }
        None => summary.hot_paths = of_slices(study),
    }
    if let Some(HotPath { name, share, callers, .. }) = summary.hot_paths.first() {
        let caller =
            callers.first().map(|it| format!(", under {}", quoted(it))).unwrap_or_default();
        summary.observations.push(Observation {
            cause: Cause::HostCompute,
            title: format!("{} takes {} of {whole}{caller}", quoted(name), percent(*share)),
            saving: 0.0,
            evidence: summary.hot_paths.iter().filter_map(|it| it.slice).collect(),
        });
    }
}

/// The weight of each stack.
fn by_stack(study: &Study, tracks: &[u32]) -> HashMap<u32, i64> {
    let (trace, mut weights) = (study.reading.trace, HashMap::<u32, i64>::default());
    for at in tracks.iter().flat_map(|&it| trace.tracks[it as usize].content.clone()) {
        let sum = weights.entry(trace.samples.frame[at]).or_default();
        *sum = sum.saturating_add(trace.samples.weight[at]);
    }
    weights.remove(&NONE);
    weights
}

fn of_samples(study: &Study, weights: &HashMap<u32, i64>) -> Vec<HotPath> {
    let (trace, mut sums) = (study.reading.trace, Sums(HashMap::default()));
    for (&leaf, &weight) in weights {
        let frame = trace.frames[leaf as usize];
        if trace.names.strings.get(frame.name) != "(idle)" {
            sums.add((frame.name, frame.file), weight, leaf);
        }
    }
    let path = |(share, leaf)| HotPath {
        name: study.places.frame(leaf),
        share,
        callers: trace
            .stack(leaf)
            .skip(1)
            .take(MOST_CALLERS)
            .map(|it| study.places.frame(it))
            .collect(),
        slice: None,
    };
    sums.top().map(path).collect()
}

/// The samples of the main thread, or else of all, that lie in a framework's input pipeline.
fn input(study: &Study, tracks: &[u32]) -> Option<Observation> {
    let trace = study.reading.trace;
    let weights =
        by_stack(study, study.places.samples.as_ref().map_or(tracks, std::slice::from_ref));
    let mut is_input = HashMap::default();
    let mut within = |leaf: u32| {
        trace.stack(leaf).any(|frame| {
            let name = trace.frames[frame as usize].name;
            *is_input
                .entry(name)
                .or_insert_with(|| roles::of_code(trace.names.strings.get(name)) == Role::Input)
        })
    };
    let inside: Vec<(i64, u32)> =
        weights.iter().filter(|it| within(*it.0)).map(|it| (*it.1, *it.0)).collect();
    let place = study.places.frame(study.places.own_frame(inside.iter().max()?.1)?);
    let sum = |weights: &mut dyn Iterator<Item = i64>| weights.fold(0, i64::saturating_add);
    let saving = share(sum(&mut inside.iter().map(|it| it.0)), sum(&mut weights.values().copied()));
    let title =
        format!("Getting input takes {} of the samples, in {}", percent(saving), quoted(&place));
    Some(Observation {
        cause: Cause::InputWait,
        title,
        saving: saving.clamp(0.0, 1.0),
        evidence: Vec::new(),
    })
}

fn of_slices(study: &Study) -> Vec<HotPath> {
    let (reading, trace, window) = (study.reading, study.reading.trace, study.steps.host_window());
    let tracks = |is_wanted: &dyn Fn(u32) -> bool| -> Vec<u32> {
        study.worker.team.iter().copied().filter(|&it| is_wanted(it)).collect()
    };
    let mut threads = tracks(&|it| reading.is_host(it));
    if threads.is_empty() {
        threads = tracks(&|it| trace.tracks[it as usize].kind == TrackKind::Async);
    }
    let mut waited: HashMap<u32, i64> = HashMap::default();
    for segment in study.graph.host.iter().filter(|it| it.awaits != NONE) {
        *waited.entry(segment.slice).or_default() += length(&segment.times);
    }
    let mut sums = Sums(HashMap::default());
    for slice in threads.into_iter().flat_map(|it| reading.slices_on(it)) {
        let waits = reading.kind(slice) == Kind::Wait
            || matches!(reading.role(slice), Role::Await | Role::Collective);
        if !waits
            && (study.steps.origin == Origin::None || overlap(&reading.times(slice), &window) > 0)
        {
            let key =
                if reading.kind(slice) == Kind::Step { NONE } else { trace.label(slice).name };
            let waited = waited.get(&slice).copied().unwrap_or(0);
            sums.add(key, (reading.own_time(slice) - waited).max(0), slice);
        }
    }
    let name = |slice: u32| study.places.name(slice);
    let path = |(share, slice)| HotPath {
        name: match reading.kind(slice) {
            Kind::Step => "(the step's own code)".into(),
            _ => name(slice),
        },
        share,
        callers: trace.ancestors(slice).take(MOST_CALLERS).map(name).collect(),
        slice: Some(reading.id(slice)),
    };
    sums.top().map(path).collect()
}
