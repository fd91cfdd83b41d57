//! Durations by kind and name. Mirrors are left out.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, Trace};

use super::lengths::Counts;
use crate::figures::{middle, ratio, sum};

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

/// The figures of one name that stay exact when its lengths are rounded.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sums {
    total_ns: u64,
    self_ns: u64,
    min_ns: u64,
    max_ns: u64,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        (self.min_ns, self.max_ns) = (self.min_ns.min(other.min_ns), self.max_ns.max(other.max_ns));
    }

    /// `nth` finds one among the `count` sorted lengths.
    fn stats(
        self,
        kind: Kind,
        name: &str,
        count: u64,
        nth: impl Fn(u64) -> Option<u64>,
    ) -> Option<NameStats<'_>> {
        let (Self { total_ns, self_ns, min_ns, max_ns }, (low, high)) =
            (self, middle(count, &nth)?);
        Some(NameStats {
            kind,
            name,
            count,
            total_ns,
            self_ns,
            mean_ns: total_ns.saturating_add(count / 2) / count,
            median_ns: low.midpoint(high).clamp(min_ns, max_ns),
            p99_ns: nth((count * 99).div_ceil(100) - 1)?.clamp(min_ns, max_ns),
            min_ns,
            max_ns,
            share: 0.0,
        })
    }
}

/// A kind and a name, the lengths of its slices, and their self time.
type Group<'a> = (Kind, &'a str, Vec<u64>, u64);

fn groups(trace: &Trace) -> Vec<Group<'_>> {
    let mirrors = trace.mirrors();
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
    let slices = trace.slices.label.iter().zip(0..);
    for (&label, slice) in slices.filter(|&(_, slice)| !mirrors.contains(trace, slice)) {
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
            let (min_ns, max_ns) = (*lengths.first()?, *lengths.last()?);
            let sums = Sums { total_ns: sum(lengths.iter().copied()), self_ns, min_ns, max_ns };
            sums.stats(kind, name, lengths.len() as u64, |at| lengths.get(at as usize).copied())
        })
        .collect();
    ranked(names)
}

/// Puts names in order, gives each its share, and sums them up by kind.
fn ranked(mut names: Vec<NameStats<'_>>) -> (Vec<KindStats>, Vec<NameStats<'_>>) {
    names.par_sort_unstable_by_key(|it| {
        (ORDER.iter().position(|&kind| kind == it.kind), Reverse((it.weight(), it.count)), it.name)
    });
    let kinds = names.chunk_by_mut(|a, b| a.kind == b.kind).map(|names| {
        let whole = sum(names.iter().map(NameStats::weight));
        names.iter_mut().for_each(|name| name.share = ratio(name.weight() as f64, whole as f64));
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

/// With more distinct lengths than this (some 250 MB of them), all are rounded.
const MOST_LENGTHS: usize = 1 << 23;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Parts {
    by_name: BTreeMap<(Kind, String), (Sums, Counts)>,
    distinct: usize,
    pub is_rounded: bool,
}

impl Parts {
    pub fn of(trace: &Trace) -> Self {
        let of_name = |(kind, name, lengths, self_ns): Group| {
            let (min_ns, max_ns) = (*lengths.iter().min()?, *lengths.iter().max()?);
            let sums = Sums { total_ns: sum(lengths.iter().copied()), self_ns, min_ns, max_ns };
            Some(((kind, name.to_owned()), (sums, Counts::of(lengths))))
        };
        let by_name: BTreeMap<_, _> = groups(trace).into_iter().filter_map(of_name).collect();
        Self {
            distinct: by_name.values().map(|it| it.1.distinct()).sum(),
            by_name,
            is_rounded: false,
        }
    }

    pub fn round(&mut self) {
        if !std::mem::replace(&mut self.is_rounded, true) {
            self.by_name.values_mut().for_each(|it| it.1.round());
            self.distinct = self.by_name.values().map(|it| it.1.distinct()).sum();
        }
    }

    pub fn add(&mut self, mut other: Self) {
        if self.is_rounded || other.is_rounded {
            self.round();
            other.round();
        }
        for (key, new) in other.by_name {
            let none = || (Sums { total_ns: 0, self_ns: 0, ..new.0 }, Counts::default());
            let (sums, lengths) = self.by_name.entry(key).or_insert_with(none);
            sums.add(new.0);
            self.distinct -= lengths.distinct();
            lengths.add(new.1);
            self.distinct += lengths.distinct();
        }
        if self.distinct > MOST_LENGTHS {
            self.round();
        }
    }

    pub fn table(&self) -> (Vec<KindStats>, Vec<NameStats<'_>>) {
        let names = self.by_name.iter().filter_map(|((kind, name), (sums, lengths))| {
            sums.stats(*kind, name, lengths.count(), |at| lengths.nth(at))
        });
        ranked(names.collect())
    }
}
