//! Sizes and bandwidth of copies and memsets.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, Trace, json};

use super::lengths::Counts;
use crate::figures::sum;

/// The copies or memsets of one name. Each counts whole, since its size cannot be divided.
#[derive(Debug, Serialize)]
pub struct Copies<'a> {
    /// The name, without any size in it.
    pub name: &'a str,
    /// How many.
    pub count: u64,
    /// The sum of their lengths.
    pub total_ns: u64,
    /// The sum of the sizes that the file gives, if it gives any.
    pub bytes: Option<u64>,
    /// Their median.
    pub median_bytes: Option<u64>,
    /// The largest.
    pub max_bytes: Option<u64>,
    /// `bytes` over the time of the copies that have a size.
    pub bytes_per_second: Option<f64>,
}

/// unitrace ends the name in `[SIZE]`.
fn split_size(name: &str) -> (&str, Option<u64>) {
    let sized = name
        .strip_suffix(']')
        .and_then(|name| name.rsplit_once('['))
        .and_then(|(name, size)| Some((name, Some(size.parse().ok()?))));
    sized.unwrap_or((name, None))
}

/// Most producers have an argument `bytes`. XLA lists `size:N` or `num_bytes:N` among some details.
fn size_in(args: &str) -> Option<u64> {
    json::members(args)?.into_iter().find_map(|(key, value)| match &*key {
        "bytes" => json::value_text(value).parse().ok(),
        _ if key.ends_with("_details") => {
            json::value_text(value).split_whitespace().find_map(|word| {
                word.strip_prefix("size:").or(word.strip_prefix("num_bytes:"))?.parse().ok()
            })
        }
        _ => None,
    })
}

/// The size and the length of each.
fn by_name(trace: &Trace) -> HashMap<&str, Vec<(Option<u64>, u64)>> {
    let slices = &trace.slices;
    let mut copies: Vec<u32> = (0..slices.ts.len() as u32)
        .filter(|&slice| matches!(trace.label(slice).kind, Kind::Copy | Kind::Memset))
        .collect();
    copies.sort_unstable_by_key(|&slice| slices.event[slice as usize]);
    let (mut by_name, mut args) = (HashMap::<_, Vec<_>>::default(), trace.args.reader());
    for slice in copies {
        let (name, size) = split_size(trace.name(slice));
        let size = size.or_else(|| size_in(&args.json(slices.event[slice as usize])?));
        by_name.entry(name).or_default().push((size, slices.dur[slice as usize] as u64));
    }
    by_name
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sums {
    count: u64,
    total_ns: u64,
    /// The time of those that have a size.
    sized_ns: u64,
    sizes: Counts,
}

impl Sums {
    fn of(copies: &[(Option<u64>, u64)]) -> Self {
        Self {
            count: copies.len() as u64,
            total_ns: sum(copies.iter().map(|&(_, dur)| dur)),
            sized_ns: sum(copies.iter().filter_map(|&(size, dur)| size.map(|_| dur))),
            sizes: Counts::of(copies.iter().filter_map(|&(size, _)| size).collect()),
        }
    }

    fn stats<'a>(&self, name: &'a str) -> Copies<'a> {
        let bytes = self.sizes.max().map(|_| self.sizes.sum());
        let timed = bytes.filter(|_| self.sized_ns > 0);
        Copies {
            name,
            count: self.count,
            total_ns: self.total_ns,
            bytes,
            median_bytes: self.sizes.median(),
            max_bytes: self.sizes.max(),
            bytes_per_second: timed.map(|bytes| bytes as f64 * 1e9 / self.sized_ns as f64),
        }
    }
}

fn ranked(mut all: Vec<Copies<'_>>) -> Vec<Copies<'_>> {
    all.sort_unstable_by_key(|copies| (Reverse(copies.total_ns), copies.name));
    all
}

pub(super) fn of(trace: &Trace) -> Vec<Copies<'_>> {
    ranked(by_name(trace).into_iter().map(|(name, all)| Sums::of(&all).stats(name)).collect())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Parts(BTreeMap<String, Sums>);

impl Parts {
    pub fn of(trace: &Trace) -> Self {
        Self(by_name(trace).into_iter().map(|(name, all)| (name.into(), Sums::of(&all))).collect())
    }

    pub fn add(&mut self, other: Self) {
        for (name, new) in other.0 {
            let all = self.0.entry(name).or_default();
            all.count += new.count;
            all.total_ns = all.total_ns.saturating_add(new.total_ns);
            all.sized_ns = all.sized_ns.saturating_add(new.sized_ns);
            all.sizes.add(new.sizes);
        }
    }

    pub fn table(&self) -> Vec<Copies<'_>> {
        ranked(self.0.iter().map(|(name, sums)| sums.stats(name)).collect())
    }
}
