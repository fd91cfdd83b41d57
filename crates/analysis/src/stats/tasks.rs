//! A Legion run's slices by name and variant, with the figures that `legion_prof statistics` gives.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tracewell_model::{Trace, legion};

use crate::figures::{ratio, sum};
use crate::parts::Order;

/// The categories whose slices have a variant.
pub const TASKS: [&str; 3] = [legion::TASK, legion::IMPLICIT_TASK, legion::KERNEL];

/// The categories of the table of tasks, and of that of the critical path.
pub(super) const TABLES: [&[&str]; 2] = [&TASKS, &[legion::CRITICAL_PATH]];

/// How many slices make a job for one thread.
const BLOCK: usize = 1 << 13;

/// The slices of one category, name and variant.
#[derive(Debug, Serialize)]
pub struct Entry<'a> {
    /// The category.
    pub category: &'a str,
    /// The name.
    pub name: &'a str,
    /// A task's variant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// How many slices.
    pub count: u64,
    /// The sum of their lengths.
    pub total_ns: u64,
    /// The same without their waits and calls.
    pub running_ns: u64,
    /// Their mean length.
    pub mean_ns: f64,
    /// The sample standard deviation of that.
    pub deviation_ns: f64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// Their part of the running time of all entries.
    pub share: f64,
}

/// The lengths and the running time, by label and variant.
type Groups = HashMap<(u32, Option<String>), (Vec<u64>, u64)>;

/// The entries of some categories, the longest running first.
pub fn of<'a>(trace: &'a Trace, categories: &[&str]) -> Vec<Entry<'a>> {
    let (names, slices) = (&trace.names, &trace.slices);
    let is_wanted: Vec<bool> = (0..names.labels().len() as u32)
        .map(|label| categories.contains(&names.category(label)))
        .collect();
    let mut wanted: Vec<u32> = (0..slices.ts.len() as u32)
        .filter(|&at| is_wanted[slices.label[at as usize] as usize])
        .collect();
    let has_variants = categories.iter().any(|category| TASKS.contains(category));
    if has_variants {
        wanted.par_sort_unstable_by_key(|&slice| slices.event[slice as usize]);
    }
    let group = |block: &[u32]| {
        let (mut groups, mut args) = (Groups::default(), trace.args.reader());
        for &slice in block {
            let variant = has_variants
                .then(|| args.member(slices.event[slice as usize], "variant"))
                .flatten();
            // Other producers have a category `task` too.
            if variant.is_some() == has_variants {
                let (part, (lengths, running)) = (
                    trace.within_selection(slice),
                    groups.entry((slices.label[slice as usize], variant)).or_default(),
                );
                lengths.push(part.dur as u64);
                *running = running.saturating_add(part.self_dur as u64);
            }
        }
        groups
    };
    let mut groups = Groups::default();
    for (key, (lengths, running)) in
        wanted.par_chunks(BLOCK).map(group).collect::<Vec<_>>().into_iter().flatten()
    {
        let all = groups.entry(key).or_default();
        all.0.extend(lengths);
        all.1 = all.1.saturating_add(running);
    }
    let whole = sum(groups.values().map(|&(_, running)| running));
    let entry = |((label, variant), (lengths, running_ns)): (_, (Vec<u64>, u64))| {
        let (count, total_ns) = (lengths.len() as f64, sum(lengths.iter().copied()));
        let mean_ns = total_ns as f64 / count;
        let squares: f64 = lengths.iter().map(|&length| (length as f64 - mean_ns).powi(2)).sum();
        Entry {
            category: names.category(label),
            name: names.name(label),
            variant,
            count: lengths.len() as u64,
            total_ns,
            running_ns,
            mean_ns,
            deviation_ns: ratio(squares, count - 1.0).sqrt(),
            min_ns: lengths.iter().copied().min().unwrap_or(0),
            max_ns: lengths.iter().copied().max().unwrap_or(0),
            share: ratio(running_ns as f64, whole as f64),
        }
    };
    let mut entries: Vec<Entry> = groups.into_iter().map(entry).collect();
    entries.sort_by_cached_key(|it| {
        (Reverse(it.running_ns), it.name, it.category, it.variant.clone())
    });
    entries
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Parts(Vec<(Order, Part)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Part {
    category: String,
    name: String,
    variant: Option<String>,
    count: u64,
    total_ns: u64,
    running_ns: u64,
    deviation_ns: f64,
    min_ns: u64,
    max_ns: u64,
}

impl Parts {
    pub fn of(trace: &Trace, categories: &[&str], order: Order) -> Self {
        let of_entry = |it: Entry| {
            let entry = Part {
                category: it.category.to_owned(),
                name: it.name.to_owned(),
                variant: it.variant,
                count: it.count,
                total_ns: it.total_ns,
                running_ns: it.running_ns,
                deviation_ns: it.deviation_ns,
                min_ns: it.min_ns,
                max_ns: it.max_ns,
            };
            (order, entry)
        };
        Self(of(trace, categories).into_iter().map(of_entry).collect())
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn table(&self) -> Vec<Entry<'_>> {
        fn key(it: &Part) -> (&str, &str, &Option<String>) {
            (&it.name, &it.category, &it.variant)
        }
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(order, it)| (key(it), *order));
        let whole = sum(all.iter().map(|it| it.1.running_ns));
        let entries = all.chunk_by(|a, b| key(&a.1) == key(&b.1)).map(|alike| {
            let (parts, first) = (|| alike.iter().map(|it| &it.1), &alike[0].1);
            let count = sum(parts().map(|it| it.count));
            let total_ns = sum(parts().map(|it| it.total_ns));
            let running_ns = sum(parts().map(|it| it.running_ns));
            let mean_ns = total_ns as f64 / count as f64;
            // The squares within each part, and those between the parts' means.
            let squares = parts().map(|it| {
                let count = it.count as f64;
                it.deviation_ns.powi(2) * (count - 1.0)
                    + (it.total_ns as f64 / count - mean_ns).powi(2) * count
            });
            Entry {
                category: &first.category,
                name: &first.name,
                variant: first.variant.clone(),
                count,
                total_ns,
                running_ns,
                mean_ns,
                deviation_ns: match alike {
                    [_] => first.deviation_ns,
                    _ => ratio(squares.sum(), count as f64 - 1.0).sqrt(),
                },
                min_ns: parts().map(|it| it.min_ns).min().unwrap_or(0),
                max_ns: parts().map(|it| it.max_ns).max().unwrap_or(0),
                share: ratio(running_ns as f64, whole as f64),
            }
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|it| Reverse(it.running_ns));
        entries
    }
}
