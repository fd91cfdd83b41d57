//! The hot paths of a program that drives no device.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use tracewell_model::{Kind, NONE, TrackKind, Unit};

use super::callers::{self, Part};
use super::{Study, samples};
use crate::diff::stable;
use crate::explain::summary::{Observation, Summary};
use crate::explain::{Cause, HotPath};
use crate::figures::share;
use crate::reading::{length, overlap};
use crate::roles::{self, Role, Shape};
use crate::steps::Origin;
use crate::text::{brief, percent, quoted};

const MOST: usize = 5;

/// For each function, the parts of its own time or weight.
struct Sums<Key>(HashMap<Key, Vec<Part>>);

/// One of the functions that take most.
struct Hot {
    weight: i64,
    /// The slice or stack of its largest part.
    largest: u32,
    parts: Vec<Part>,
}

impl<Key: std::hash::Hash + Eq> Sums<Key> {
    fn add(&mut self, key: Key, weight: i64, id: u32) {
        self.0.entry(key).or_default().push(Part { weight, id });
    }

    fn top(self) -> impl Iterator<Item = Hot> {
        let rank = |part: &Part| (part.weight, Reverse(part.id));
        let hot = |parts: Vec<Part>| {
            let weight = parts.iter().map(|part| part.weight).fold(0, i64::saturating_add);
            let largest = parts.iter().map(rank).max().filter(|_| weight > 0)?;
            Some(((weight, largest), Hot { weight, largest: largest.1.0, parts }))
        };
        let mut all: Vec<_> = self.0.into_values().filter_map(hot).collect();
        all.sort_unstable_by_key(|&(order, _)| Reverse(order));
        all.into_iter().take(MOST).map(|(_, hot)| hot)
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
            if profile.unit == Unit::Nanoseconds {
                samples::qualify(study, &tracks, summary);
            }
            whole = if profile.unit == Unit::Bytes { "the bytes" } else { "the samples" };
            if study.worker.main.is_none() && profile.unit != Unit::Bytes {
                summary.observations = input(study, &tracks).into_iter().collect();
            }
        }
        None => {
            summary.hot_paths = of_slices(study);
            if study.worker.main.is_none() && summary.hot_paths.is_empty() {
                samples::qualify(study, &[], summary);
            }
        }
    }
    if let Some(hot @ HotPath { name, share, .. }) = summary.hot_paths.first() {
        let caller = hot.within_caller("under", quoted);
        let comma = if caller.starts_with(" under") { "," } else { "" };
        let telling = summary.hot_paths.iter().filter(|it| it.share >= share / 100.0);
        summary.observations.push(Observation {
            cause: Cause::HostCompute,
            title: format!("{} takes {} of {whole}{comma}{caller}", quoted(name), percent(*share)),
            saving: 0.0,
            evidence: telling.filter_map(|it| it.slice).collect(),
        });
    }
}

/// The weight of each stack, the empty one too.
fn by_stack(study: &Study, tracks: &[u32]) -> HashMap<u32, i64> {
    let (trace, mut weights) = (study.reading.trace, HashMap::<u32, i64>::default());
    for at in tracks.iter().flat_map(|&it| trace.tracks[it as usize].content.clone()) {
        let sum = weights.entry(trace.samples.frame[at]).or_default();
        *sum = sum.saturating_add(trace.samples.weight[at]);
    }
    weights
}

fn of_samples(study: &Study, weights: &HashMap<u32, i64>) -> Vec<HotPath> {
    let (trace, mut sums) = (study.reading.trace, Sums(HashMap::default()));
    // Idle samples and empty stacks are no hot path, but part of the whole, as in `stats`.
    let whole = weights.values().copied().fold(0, i64::saturating_add);
    for (&leaf, &weight) in weights.iter().filter(|&(&leaf, _)| leaf != NONE) {
        let frame = trace.frames[leaf as usize];
        if trace.names.strings.get(frame.name) != "(idle)" {
            sums.add((frame.name, frame.file), weight, leaf);
        }
    }
    let caller = |leaf: u32, level: usize| {
        // A library's layers would fill the line before it got to code that the user can change.
        let has_own = trace.stack(leaf).any(|frame| study.places.is_own(frame));
        let callers = trace.stack(leaf).skip(1);
        let id = callers.filter(|&frame| !has_own || study.places.is_own(frame)).nth(level)?;
        let frame = trace.frames[id as usize];
        Some(((frame.name, frame.file), id))
    };
    let path = |Hot { weight, largest, parts }| {
        let (callers, caller_shares) =
            callers::heaviest(parts, whole, caller, |frame| study.places.frame(frame));
        let (name, share) = (study.places.frame(largest), share(weight, whole));
        HotPath { name, share, callers, caller_shares, slice: None }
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

/// How much of a slice's own time does not count: that in which it waits, or which is not in a measured step.
fn uncounted(study: &Study, threads: &[u32]) -> HashMap<u32, i64> {
    let (reading, trace, window) = (study.reading, study.reading.trace, study.steps.host_window());
    let parent = |slice: u32| trace.slices.parent[slice as usize];
    let mut times: HashMap<u32, i64> = HashMap::default();
    let mut add = |slice: u32, ns: i64| {
        let sum = times.entry(slice).or_default();
        *sum = sum.saturating_add(ns);
    };
    let has_steps = study.steps.origin != Origin::None;
    let within =
        |times: &Range<i64>| if has_steps { overlap(times, &window) } else { length(times) };
    for segment in study.graph.host.iter().filter(|it| it.awaits != NONE) {
        add(segment.slice, within(&segment.times));
    }
    // On the CPU, XLA marks a wait for a result only by a brief slice at each end.
    let labels = 0..trace.names.labels().len() as u32;
    let is_mark: Vec<bool> =
        labels.map(|label| trace.names.name(label).ends_with("Buffer::Await")).collect();
    for slices in threads.iter().map(|&it| reading.slices_on(it)) {
        for slice in slices.clone() {
            let (own, above, next) = (reading.times(slice), parent(slice), slice + 1);
            let outside = length(&own) - within(&own);
            if outside > 0 && within(&own) > 0 {
                add(slice, outside);
            }
            if outside > 0 && above != NONE && within(&reading.times(above)) > 0 {
                add(above, -outside);
            }
            let label = reading.label(slice);
            if is_mark[label as usize]
                && next < slices.end
                && (reading.label(next), parent(next)) == (label, above)
            {
                add(above, within(&(own.end..reading.times(next).start)));
            }
        }
    }
    times
}

/// What a slice runs under.
#[derive(PartialEq, Eq, Hash)]
enum Caller {
    /// XLA's own threads run its operations, whose names say little without that of their function.
    Module(String),
    Slice(u32),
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
    let uncounted = uncounted(study, &threads);
    let (mut sums, mut whole) = (Sums(HashMap::default()), 0_i64);
    let key =
        |slice: u32| if reading.kind(slice) == Kind::Step { NONE } else { trace.label(slice).name };
    for slice in threads.into_iter().flat_map(|it| reading.slices_on(it)) {
        let waits = reading.kind(slice) == Kind::Wait
            || matches!(reading.role(slice), Role::Await | Role::Collective);
        if !waits
            && (study.steps.origin == Origin::None || overlap(&reading.times(slice), &window) > 0)
        {
            let less = uncounted.get(&slice).copied().unwrap_or(0).max(0);
            let own = reading.own_time(slice).saturating_sub(less).max(0);
            whole = whole.saturating_add(own);
            sums.add(key(slice), own, slice);
        }
    }
    let name = |caller: Caller| match caller {
        Caller::Module(name) => brief(&name),
        // It stands for all steps, whatever their numbers.
        Caller::Slice(slice) if reading.kind(slice) == Kind::Step => {
            brief(&stable(trace.name(slice)))
        }
        Caller::Slice(slice) => study.places.name(slice),
    };
    let path = |Hot { weight, largest, parts }| {
        let mut args = trace.args.reader();
        let mut module = |slice: u32| args.member(trace.slices.event[slice as usize], "hlo_module");
        let has_module = module(largest).is_some();
        let caller = |slice: u32, level: usize| match level.checked_sub(has_module.into()) {
            Some(level) => (trace.ancestors(slice).nth(level))
                .map(|above| (Caller::Slice(key(above)), Caller::Slice(above))),
            None => module(slice).map(|name| (Caller::Module(name.clone()), Caller::Module(name))),
        };
        let (callers, caller_shares) = callers::heaviest(parts, whole, caller, name);
        HotPath {
            name: match reading.kind(largest) {
                Kind::Step => "(the step's own code)".into(),
                _ => study.places.name(largest),
            },
            share: share(weight, whole),
            callers,
            caller_shares,
            slice: Some(reading.id(largest)),
        }
    };
    sums.top().map(path).collect()
}
