//! Durations by kind and name. Mirrors are left out.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, Trace};

use super::{TableRows, TableSummary};
use crate::figures::{ratio, sum};
use crate::shards::ShardKey;
use crate::stats::histogram::Histogram;
use crate::table::{Row, Table};
use crate::text::{counted, grouped, precise_percent, time};

/// Device work comes first, since most traces are taken to see it.
const KIND_ORDER: [Kind; 10] = [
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

/// If several shards together have more distinct durations than this, all durations are rounded.
const MAX_DISTINCT_DURATIONS: usize = 1 << 23;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    names: Vec<NameSummary>,
    /// Finds a name in `names`. The first merge builds it.
    #[serde(skip)]
    index: HashMap<(Kind, String), usize>,
    shard_count: usize,
    is_rounded: bool,
}

/// The slices of one kind and name. Rounding changes only `durations`.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct NameSummary {
    kind: Kind,
    name: String,
    total_ns: u64,
    self_ns: u64,
    min_ns: u64,
    max_ns: u64,
    durations: Histogram,
}

/// The slices of one kind and name in one shard.
struct Group<'a> {
    kind: Kind,
    name: &'a str,
    durations: Vec<u64>,
    self_ns: u64,
}

fn group_by_name(trace: &Trace) -> Vec<Group<'_>> {
    // Labels that differ only in their category share a group.
    let (mut groups, mut index) = (Vec::new(), HashMap::default());
    let group_of_label = trace.names.labels().iter().map(|label| {
        *index.entry((label.kind, label.name)).or_insert_with(|| {
            let name = trace.names.strings.get(label.name);
            groups.push(Group { kind: label.kind, name, durations: Vec::new(), self_ns: 0 });
            groups.len() - 1
        })
    });
    let group_of_label: Vec<usize> = group_of_label.collect();
    let mirrors = trace.mirrors();
    for slice in trace.slices.ids() {
        if !mirrors.contains(trace, slice) {
            let selected = trace.within_selection(slice);
            let group = &mut groups[group_of_label[trace.slices.label[slice]]];
            group.durations.push(selected.dur.ns() as u64);
            group.self_ns = group.self_ns.saturating_add(selected.self_dur.ns() as u64);
        }
    }
    groups
}

impl NameSummary {
    fn new(group: Group) -> Option<Self> {
        let durations = Histogram::new(group.durations);
        Some(Self {
            kind: group.kind,
            min_ns: durations.nth(0)?,
            max_ns: durations.max()?,
            name: group.name.into(),
            total_ns: durations.sum(),
            self_ns: group.self_ns,
            durations,
        })
    }

    fn merge(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.durations.merge(other.durations);
    }

    fn finish(self) -> Option<NameRow> {
        let Self { kind, name, total_ns, self_ns, min_ns, max_ns, durations } = self;
        let count = durations.count();
        Some(NameRow {
            kind,
            name,
            count,
            total_ns,
            self_ns,
            median_ns: durations.median()?.clamp(min_ns, max_ns),
            mean_ns: total_ns.saturating_add(count / 2) / count,
            p99_ns: durations.nth((count * 99).div_ceil(100) - 1)?.clamp(min_ns, max_ns),
            min_ns,
            max_ns,
            share: 0.0,
        })
    }
}

impl Summary {
    pub fn round(&mut self) {
        if !self.is_rounded {
            self.names.iter_mut().for_each(|name| name.durations.round());
            self.is_rounded = true;
        }
    }

    /// One shard is never rounded here, since it fitted in memory.
    fn round_if_too_large(&mut self) {
        let distinct = || self.names.iter().map(|name| name.durations.distinct()).sum::<usize>();
        if !self.is_rounded && self.shard_count > 1 && distinct() > MAX_DISTINCT_DURATIONS {
            self.round();
        }
    }

    fn merge_names(&mut self, others: Vec<NameSummary>) {
        for (position, name) in self.names.iter().enumerate().skip(self.index.len()) {
            self.index.insert((name.kind, name.name.clone()), position);
        }
        for other in others {
            let next = self.names.len();
            match *self.index.entry((other.kind, other.name.clone())).or_insert(next) {
                position if position == next => self.names.push(other),
                position => self.names[position].merge(other),
            }
        }
    }
}

impl TableSummary for Summary {
    type Rows = Rows;

    fn new(trace: &Trace, _: ShardKey) -> Self {
        let names = group_by_name(trace).into_par_iter().filter_map(NameSummary::new).collect();
        Self { names, shard_count: 1, ..Self::default() }
    }

    fn merge(&mut self, mut other: Self) {
        if self.is_rounded || other.is_rounded {
            self.round();
            other.round();
        }
        if self.names.is_empty() {
            self.names = other.names;
        } else {
            self.merge_names(other.names);
        }
        self.shard_count += other.shard_count;
        self.round_if_too_large();
    }

    fn finish(mut self, _: u64) -> Rows {
        self.names.par_iter_mut().for_each(|name| name.durations.compact());
        self.round_if_too_large();
        let mut slices: Vec<_> =
            self.names.into_par_iter().filter_map(NameSummary::finish).collect();
        slices.par_sort_unstable_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        let kinds = slices.chunk_by_mut(|a, b| a.kind == b.kind).map(finish_kind).collect();
        Rows { kinds, slices, is_rounded: self.is_rounded }
    }
}

/// Gives the names of one kind their shares, and adds them up.
fn finish_kind(names: &mut [NameRow]) -> KindRow {
    let whole = sum(names.iter().map(NameRow::weight));
    names.iter_mut().for_each(|name| name.share = ratio(name.weight() as f64, whole as f64));
    KindRow {
        kind: names[0].kind,
        count: sum(names.iter().map(|name| name.count)),
        names: names.len(),
        total_ns: sum(names.iter().map(|name| name.total_ns)),
        self_ns: sum(names.iter().map(|name| name.self_ns)),
    }
}

/// Steps and annotations only enclose work, so they are compared by total time, not by self time.
fn only_encloses(kind: Kind) -> bool {
    matches!(kind, Kind::Step | Kind::Annotation)
}

#[derive(Debug, Serialize)]
pub(crate) struct Rows {
    kinds: Vec<KindRow>,
    /// Grouped by kind, in the order of `kinds`.
    slices: Vec<NameRow>,
    #[serde(skip)]
    pub is_rounded: bool,
}

/// All slices of one kind.
#[derive(Debug, Serialize)]
struct KindRow {
    kind: Kind,
    count: u64,
    /// How many distinct names they have.
    names: usize,
    total_ns: u64,
    self_ns: u64,
}

/// The slices of one kind and name.
#[derive(Debug, Serialize)]
struct NameRow {
    kind: Kind,
    name: String,
    count: u64,
    total_ns: u64,
    self_ns: u64,
    mean_ns: u64,
    median_ns: u64,
    p99_ns: u64,
    min_ns: u64,
    max_ns: u64,
    /// Their fraction of the weight of their kind.
    share: f64,
}

impl NameRow {
    fn weight(&self) -> u64 {
        if only_encloses(self.kind) { self.total_ns } else { self.self_ns }
    }

    fn sort_key(&self) -> impl Ord {
        let kind = KIND_ORDER.iter().position(|&kind| kind == self.kind);
        (kind, Reverse(self.weight()), Reverse(self.count), &self.name)
    }

    fn text(&self) -> Row {
        let mut figures = vec![precise_percent(self.share), grouped(self.count)];
        let times = [self.total_ns, self.self_ns, self.mean_ns, self.median_ns, self.p99_ns];
        figures.extend(times.map(time));
        Row { figures, name: self.name.clone() }
    }
}

impl Rows {
    pub fn slice_count(&self) -> u64 {
        self.kinds.iter().map(|kind| kind.count).sum()
    }

    fn table(&self, kind: &KindRow) -> Table {
        let names = self.slices.iter().filter(|name| name.kind == kind.kind);
        let rows: Vec<Row> = names.map(NameRow::text).collect();
        let whole = match only_encloses(kind.kind) {
            true => format!("{} total", time(kind.total_ns)),
            false => format!("{} self", time(kind.self_ns)),
        };
        let count = counted(kind.count, "slice");
        Table {
            title: format!("{}: {count}, shares of {whole} time", kind.kind.as_str()),
            headers: &["share", "count", "total", "self", "mean", "median", "p99", "name"],
            omitted: kind.names - rows.len(),
            rows,
        }
    }
}

impl TableRows for Rows {
    const PRINT_ORDER: u32 = 40;

    fn keep_top(&mut self, limit: usize) {
        let (mut kind, mut seen) = (None, 0);
        self.slices.retain(|name| {
            seen = if kind.replace(name.kind) == Some(name.kind) { seen + 1 } else { 1 };
            seen <= limit
        });
    }

    fn tables(&self) -> Vec<Table> {
        self.kinds.iter().map(|kind| self.table(kind)).collect()
    }
}
