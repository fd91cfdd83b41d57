//! Groups a Legion run's slices by name and variant, as `legion_prof statistics` does.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tracewell_model::{LabelId, SliceId, Trace, legion};

use crate::figures::{ratio, sum};
use crate::shards::ShardKey;

/// The categories whose slices have a variant.
pub const TASKS: [&str; 3] = [legion::TASK, legion::IMPLICIT_TASK, legion::KERNEL];

/// How many slices one thread groups at a time.
const BLOCK: usize = 1 << 13;

/// The slices of one category, name and variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Their category.
    pub category: String,
    /// Their name.
    pub name: String,
    /// The variant, if they are tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// How many slices there are.
    pub count: u64,
    /// The sum of their durations.
    pub total_ns: u64,
    /// The sum of their durations without their waits and calls.
    pub running_ns: u64,
    /// Their mean duration.
    pub mean_ns: f64,
    /// The sample standard deviation of their durations.
    pub deviation_ns: f64,
    /// The shortest duration.
    pub min_ns: u64,
    /// The longest duration.
    pub max_ns: u64,
    /// Their fraction of the running time of all entries.
    pub share: f64,
}

/// The entries of some categories in one trace, with the longest running first.
pub fn entries(trace: &Trace, categories: &[&str]) -> Vec<Entry> {
    EntrySummary::new(trace, categories, ShardKey::default()).finish()
}

/// The entries of each shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct EntrySummary {
    entries: Vec<EntryInShard>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct EntryInShard {
    shard: ShardKey,
    entry: Entry,
}

impl EntrySummary {
    pub fn new(trace: &Trace, categories: &[&str], shard: ShardKey) -> Self {
        let mut groups: Vec<_> = group_by_variant(trace, categories).into_iter().collect();
        groups.sort_unstable_by_key(|(key, _)| key.label);
        let entries = groups.into_iter().map(|(key, group)| group.into_entry(trace, key));
        Self { entries: entries.map(|entry| EntryInShard { shard, entry }).collect() }
    }

    pub fn merge(&mut self, other: Self) {
        self.entries.extend(other.entries);
    }

    pub fn finish(mut self) -> Vec<Entry> {
        // Sums of floats depend on their order, so the shards are sorted too.
        self.entries.sort_by(|a, b| (a.entry.key(), a.shard).cmp(&(b.entry.key(), b.shard)));
        let all: Vec<Entry> = self.entries.into_iter().map(|found| found.entry).collect();
        let whole = sum(all.iter().map(|entry| entry.running_ns));
        let mut entries: Vec<_> = all.chunk_by(|a, b| a.key() == b.key()).map(pooled).collect();
        for entry in &mut entries {
            entry.share = ratio(entry.running_ns as f64, whole as f64);
        }
        entries.sort_by_key(|entry| Reverse(entry.running_ns));
        entries
    }
}

impl Entry {
    fn key(&self) -> (&str, &str, Option<&str>) {
        (&self.name, &self.category, self.variant.as_deref())
    }
}

/// Pools the entries that several shards have for one key.
fn pooled(entries: &[Entry]) -> Entry {
    if let [only] = entries {
        return only.clone();
    }
    let count = sum(entries.iter().map(|entry| entry.count));
    let total_ns = sum(entries.iter().map(|entry| entry.total_ns));
    let mean_ns = total_ns as f64 / count as f64;
    let squares = entries.iter().map(|entry| {
        let within = entry.deviation_ns.powi(2) * (entry.count as f64 - 1.0);
        let between = (entry.mean_ns - mean_ns).powi(2) * entry.count as f64;
        within + between
    });
    Entry {
        count,
        total_ns,
        running_ns: sum(entries.iter().map(|entry| entry.running_ns)),
        mean_ns,
        deviation_ns: ratio(squares.sum(), count as f64 - 1.0).sqrt(),
        min_ns: entries.iter().map(|entry| entry.min_ns).min().unwrap_or(0),
        max_ns: entries.iter().map(|entry| entry.max_ns).max().unwrap_or(0),
        ..entries[0].clone()
    }
}

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    label: LabelId,
    variant: Option<String>,
}

#[derive(Default)]
struct Group {
    durations: Vec<u64>,
    running_ns: u64,
}

impl Group {
    fn add(&mut self, durations: impl IntoIterator<Item = u64>, running_ns: u64) {
        self.durations.extend(durations);
        self.running_ns = self.running_ns.saturating_add(running_ns);
    }

    fn into_entry(self, trace: &Trace, key: GroupKey) -> Entry {
        let durations = || self.durations.iter().copied();
        let (count, total_ns) = (self.durations.len() as u64, sum(durations()));
        let mean_ns = total_ns as f64 / count as f64;
        let squares = durations().map(|ns| (ns as f64 - mean_ns).powi(2)).sum();
        Entry {
            category: trace.names.category(key.label).into(),
            name: trace.names.name(key.label).into(),
            variant: key.variant,
            count,
            total_ns,
            running_ns: self.running_ns,
            mean_ns,
            deviation_ns: ratio(squares, count as f64 - 1.0).sqrt(),
            min_ns: durations().min().unwrap_or(0),
            max_ns: durations().max().unwrap_or(0),
            share: 0.0,
        }
    }
}

fn slices_in(trace: &Trace, categories: &[&str]) -> Vec<SliceId> {
    let is_wanted: Vec<bool> = trace
        .names
        .label_ids()
        .map(|label| categories.contains(&trace.names.category(label)))
        .collect();
    if !is_wanted.contains(&true) {
        return Vec::new();
    }
    let slices = trace.slices.ids();
    slices.filter(|&slice| is_wanted[trace.slices.label[slice]]).collect()
}

fn group_by_variant(trace: &Trace, categories: &[&str]) -> HashMap<GroupKey, Group> {
    let mut slices = slices_in(trace, categories);
    let event = |slice: SliceId| trace.slices.event[slice];
    let has_variants = categories.iter().any(|category| TASKS.contains(category));
    if has_variants {
        // Arguments are fastest to read in the order of the events.
        slices.par_sort_unstable_by_key(|&slice| event(slice));
    }
    let group_block = |block: &[SliceId]| {
        let (mut groups, mut args) = (HashMap::<_, Group>::default(), trace.args.reader());
        for &slice in block {
            let variant = has_variants.then(|| args.member(event(slice), "variant")).flatten();
            // Other producers also have a category `task`, but without variants.
            if variant.is_some() == has_variants {
                let key = GroupKey { label: trace.slices.label[slice], variant };
                let selected = trace.within_selection(slice);
                groups
                    .entry(key)
                    .or_default()
                    .add([selected.dur.ns() as u64], selected.self_dur.ns() as u64);
            }
        }
        groups
    };
    let blocks: Vec<_> = slices.par_chunks(BLOCK).map(group_block).collect();
    let mut groups = HashMap::<_, Group>::default();
    for (key, group) in blocks.into_iter().flatten() {
        groups.entry(key).or_default().add(group.durations, group.running_ns);
    }
    groups
}
