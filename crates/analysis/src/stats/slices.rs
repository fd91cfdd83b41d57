//! Durations by kind and name.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;
use tracewell_model::{Kind, Trace};

use super::{median, share, sum};

/// Device work comes first, since it is what most traces are taken for.
const ORDER: [Kind; 10] = [
    Kind::Step,
    Kind::Kernel,
    Kind::Collective,
    Kind::Copy,
    Kind::Memset,
    Kind::Api,
    Kind::Task,
    Kind::Host,
    Kind::Wait,
    Kind::Annotation,
];

/// All slices of one kind.
#[derive(Debug, Serialize)]
pub struct KindStats {
    /// The kind.
    pub kind: Kind,
    /// How many slices.
    pub count: u64,
    /// How many names they have.
    pub names: usize,
    /// The sum of their lengths.
    pub total_ns: u64,
    /// The same without their children.
    pub self_ns: u64,
}

/// The slices of one kind and name.
#[derive(Debug, Serialize)]
pub struct NameStats<'a> {
    /// The kind.
    pub kind: Kind,
    /// The name.
    pub name: &'a str,
    /// How many slices.
    pub count: u64,
    /// The sum of their lengths.
    pub total_ns: u64,
    /// The same without their children.
    pub self_ns: u64,
    /// Their mean length, rounded.
    pub mean_ns: u64,
    /// Their median length.
    pub median_ns: u64,
    /// The least length that 99% of them do not exceed.
    pub p99_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// Their part of the kind's self time. For steps and annotations, which only enclose work, of its total.
    pub share: f64,
}

impl NameStats<'_> {
    fn weight(&self) -> u64 {
        if matches!(self.kind, Kind::Step | Kind::Annotation) {
            self.total_ns
        } else {
            self.self_ns
        }
    }
}

/// A kind and a name, the lengths of its slices, and their self time.
pub(super) type Group<'a> = (Kind, &'a str, Vec<u64>, u64);

pub(super) fn groups(trace: &Trace) -> Vec<Group<'_>> {
    // Labels that differ only in category share a group.
    let (mut groups, mut index) = (Vec::new(), HashMap::default());
    let group_of: Vec<usize> = (trace.names.labels().iter())
        .map(|&label| {
            *index.entry((label.kind, label.name)).or_insert_with(|| {
                groups.push((label.kind, trace.names.strings.get(label.name), Vec::new(), 0_u64));
                groups.len() - 1
            })
        })
        .collect();
    for (&label, slice) in trace.slices.label.iter().zip(0..) {
        let (part, (_, _, lengths, own)) =
            (trace.within_selection(slice), &mut groups[group_of[label as usize]]);
        lengths.push(part.dur as u64);
        *own = own.saturating_add(part.self_dur as u64);
    }
    groups
}

pub(super) fn of(trace: &Trace) -> (Vec<KindStats>, Vec<NameStats<'_>>) {
    let names = (groups(trace).into_par_iter())
        .filter_map(|(kind, name, mut lengths, self_ns)| {
            lengths.par_sort_unstable();
            let (median_ns, count, total_ns) =
                (median(&lengths)?, lengths.len(), sum(lengths.iter().copied()));
            Some(NameStats {
                kind,
                name,
                count: count as u64,
                total_ns,
                self_ns,
                mean_ns: total_ns.saturating_add(count as u64 / 2) / count as u64,
                median_ns,
                p99_ns: lengths[(count * 99).div_ceil(100) - 1],
                min_ns: lengths[0],
                max_ns: lengths[count - 1],
                share: 0.0,
            })
        })
        .collect();
    ranked(names)
}

/// Puts names in order, gives each its share, and sums them up by kind.
pub(super) fn ranked(mut names: Vec<NameStats<'_>>) -> (Vec<KindStats>, Vec<NameStats<'_>>) {
    names.par_sort_unstable_by_key(|it| {
        (ORDER.iter().position(|&kind| kind == it.kind), Reverse((it.weight(), it.count)), it.name)
    });
    let kinds = names.chunk_by_mut(|a, b| a.kind == b.kind).map(|names| {
        let whole = sum(names.iter().map(NameStats::weight));
        names.iter_mut().for_each(|name| name.share = share(name.weight() as f64, whole as f64));
        let all = |figure: fn(&NameStats) -> u64| sum(names.iter().map(figure));
        KindStats {
            kind: names[0].kind,
            count: all(|it| it.count),
            names: names.len(),
            total_ns: all(|it| it.total_ns),
            self_ns: all(|it| it.self_ns),
        }
    });
    (kinds.collect(), names)
}
