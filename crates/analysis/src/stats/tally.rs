//! The statistics of a trace whose parts are each counted alone, and added up in any order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, Trace, Unit, legion};

use super::lengths::{Counts, ROUNDING_ERROR};
use super::{
    Copies, Device, Function, NameStats, Profile, Stats, copies, devices, functions, share, slices,
    sum, tasks,
};
use crate::parts::Order;

/// With more distinct lengths than this (some 250 MB of them), all are rounded.
const MOST_LENGTHS: usize = 1 << 23;

/// The figures of some parts. Only `devices` and Legion's entries grow with their number.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    slices: BTreeMap<(Kind, String), Slices>,
    distinct: usize,
    is_rounded: bool,
    copies: BTreeMap<String, Copied>,
    profiles: BTreeMap<(Unit, Option<String>), Sampled>,
    devices: Vec<(Order, Busy)>,
    /// Of tasks, and of the critical path.
    entries: [Vec<(Order, Entry)>; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Slices {
    total_ns: u64,
    self_ns: u64,
    min_ns: u64,
    max_ns: u64,
    lengths: Counts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Copied {
    count: u64,
    total_ns: u64,
    /// The time of those that have a size.
    sized_ns: u64,
    sizes: Counts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sampled {
    /// Where it first occurs.
    first: (Order, usize),
    samples: usize,
    weight: i64,
    /// By name and file: the own weight, and the total.
    functions: BTreeMap<(String, Option<String>), [i64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Busy {
    rank: Option<i32>,
    host: Option<String>,
    device: Option<i64>,
    span_ns: u64,
    compute_ns: u64,
    communication_ns: u64,
    copy_ns: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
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

impl Tally {
    /// That of one part.
    pub fn of(trace: &Trace, order: Order) -> Self {
        let of_name = |(kind, name, lengths, self_ns): slices::Group| {
            let (min_ns, max_ns) = (*lengths.iter().min()?, *lengths.iter().max()?);
            let (total_ns, lengths) = (sum(lengths.iter().copied()), Counts::of(lengths));
            Some(((kind, name.to_owned()), Slices { total_ns, self_ns, min_ns, max_ns, lengths }))
        };
        let of_copies = |(name, all): (&str, Vec<(Option<u64>, u64)>)| {
            let copied = Copied {
                count: all.len() as u64,
                total_ns: sum(all.iter().map(|it| it.1)),
                sized_ns: sum(all.iter().filter_map(|it| it.0.map(|_| it.1))),
                sizes: Counts::of(all.iter().filter_map(|it| it.0).collect()),
            };
            (name.to_owned(), copied)
        };
        let firsts = trace.profiles().into_iter().map(|it| (order, it.tracks[0] as usize));
        let of_profile = |(it, first): (Profile, _)| {
            let function = |it: &Function| {
                ((it.name.to_owned(), it.file.map(str::to_owned)), [it.own, it.total])
            };
            let functions = it.functions.iter().map(function).collect();
            let sampled = Sampled { first, samples: it.samples, weight: it.weight, functions };
            ((it.unit, it.measure.map(str::to_owned)), sampled)
        };
        let of_device = |it: Device| {
            let Device { rank, device, span_ns, compute_ns, communication_ns, copy_ns, .. } = it;
            let host = it.host.map(str::to_owned);
            (order, Busy { rank, host, device, span_ns, compute_ns, communication_ns, copy_ns })
        };
        let of_entry = |it: tasks::Entry| {
            let entry = Entry {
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
        let slices: BTreeMap<_, _> =
            slices::groups(trace).into_iter().filter_map(of_name).collect();
        Self {
            distinct: slices.values().map(|it| it.lengths.distinct()).sum(),
            slices,
            is_rounded: false,
            copies: copies::by_name(trace).into_iter().map(of_copies).collect(),
            profiles: functions::of(trace).into_iter().zip(firsts).map(of_profile).collect(),
            devices: devices::of(trace, 0).into_iter().map(of_device).collect(),
            entries: [&tasks::TASKS[..], &[legion::CRITICAL_PATH]]
                .map(|categories| tasks::of(trace, categories).into_iter().map(of_entry).collect()),
        }
    }

    /// Rounds the lengths, so that it stays small however many slices it counts.
    pub fn round(&mut self) {
        if !std::mem::replace(&mut self.is_rounded, true) {
            self.slices.values_mut().for_each(|it| it.lengths.round());
            self.distinct = self.slices.values().map(|it| it.lengths.distinct()).sum();
        }
    }

    /// Takes in other parts. The order in which they come changes no figure.
    pub fn add(&mut self, mut other: Self) {
        if self.is_rounded || other.is_rounded {
            self.round();
            other.round();
        }
        for (key, new) in other.slices {
            let none = || Slices { total_ns: 0, self_ns: 0, lengths: Counts::default(), ..new };
            let all = self.slices.entry(key).or_insert_with(none);
            all.total_ns = all.total_ns.saturating_add(new.total_ns);
            all.self_ns = all.self_ns.saturating_add(new.self_ns);
            (all.min_ns, all.max_ns) = (all.min_ns.min(new.min_ns), all.max_ns.max(new.max_ns));
            self.distinct -= all.lengths.distinct();
            all.lengths.add(new.lengths);
            self.distinct += all.lengths.distinct();
        }
        if self.distinct > MOST_LENGTHS {
            self.round();
        }
        for (name, new) in other.copies {
            let all = self.copies.entry(name).or_default();
            all.count += new.count;
            all.total_ns = all.total_ns.saturating_add(new.total_ns);
            all.sized_ns = all.sized_ns.saturating_add(new.sized_ns);
            all.sizes.add(new.sizes);
        }
        for (key, Sampled { first, samples, weight, functions }) in other.profiles {
            let none = Sampled { first, samples: 0, weight: 0, functions: BTreeMap::new() };
            let all = self.profiles.entry(key).or_insert(none);
            (all.first, all.samples) = (all.first.min(first), all.samples + samples);
            all.weight = all.weight.saturating_add(weight);
            for (key, new) in functions {
                let sums = all.functions.entry(key).or_default();
                *sums = [0, 1].map(|at| sums[at].saturating_add(new[at]));
            }
        }
        self.devices.extend(other.devices);
        self.entries.iter_mut().zip(other.entries).for_each(|(all, new)| all.extend(new));
    }

    /// The statistics of all its parts, which together last `duration_ns`.
    pub fn stats(&self, duration_ns: Option<u64>) -> Stats<'_> {
        let (kinds, slices) = slices::ranked(self.names());
        let [tasks, critical_path] = self.entries.each_ref().map(|it| entries(it));
        Stats {
            duration_ns,
            quantile_error: self.is_rounded.then_some(ROUNDING_ERROR),
            kinds,
            slices,
            entries: [tasks.len(), critical_path.len()],
            tasks,
            critical_path,
            devices: self.devices(duration_ns.unwrap_or(0)),
            copy_names: self.copies.len(),
            copies: self.copies(),
            profiles: self.profiles(),
        }
    }

    fn names(&self) -> Vec<NameStats<'_>> {
        let all = self.slices.iter().filter_map(|((kind, name), it)| {
            let &Slices { total_ns, self_ns, min_ns, max_ns, ref lengths } = it;
            let count = lengths.count();
            Some(NameStats {
                kind: *kind,
                name,
                count,
                total_ns,
                self_ns,
                median_ns: lengths.median()?.clamp(min_ns, max_ns),
                mean_ns: total_ns.saturating_add(count / 2) / count,
                p99_ns: lengths.nth((count * 99).div_ceil(100) - 1)?.clamp(min_ns, max_ns),
                min_ns,
                max_ns,
                share: 0.0,
            })
        });
        all.collect()
    }

    fn devices(&self, duration_ns: u64) -> Vec<Device<'_>> {
        let mut all: Vec<_> = self.devices.iter().collect();
        all.sort_by_key(|(order, it)| (it.rank.is_none(), it.rank, *order));
        let all = all.into_iter().map(|(_, it)| {
            let &Busy { rank, device, span_ns, compute_ns, communication_ns, copy_ns, .. } = it;
            let busy_ns = compute_ns + communication_ns + copy_ns;
            Device {
                rank,
                host: it.host.as_deref(),
                device,
                span_ns,
                busy_ns,
                compute_ns,
                communication_ns,
                copy_ns,
                share: share(busy_ns as f64, duration_ns as f64),
            }
        });
        all.collect()
    }

    fn copies(&self) -> Vec<Copies<'_>> {
        let all = self.copies.iter().map(|(name, it)| {
            let bytes = it.sizes.max().map(|_| it.sizes.sum());
            Copies {
                name,
                count: it.count,
                total_ns: it.total_ns,
                bytes,
                median_bytes: it.sizes.median(),
                max_bytes: it.sizes.max(),
                bytes_per_second: copies::rate(bytes, it.sized_ns),
            }
        });
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|it| Reverse(it.total_ns));
        all
    }

    fn profiles(&self) -> Vec<Profile<'_>> {
        let mut all: Vec<_> = self.profiles.iter().collect();
        all.sort_by_key(|(_, it)| (Reverse(it.samples), it.first));
        let all = all.into_iter().map(|((unit, measure), it)| {
            let functions = it.functions.iter().map(|((name, file), &[own, total])| {
                let [share, total_share] =
                    [own, total].map(|part| share(part as f64, it.weight as f64));
                Function { name, file: file.as_deref(), own, total, share, total_share }
            });
            let mut functions: Vec<_> = functions.collect();
            functions.sort_by_key(|it| Reverse((it.own, it.total)));
            Profile {
                unit: *unit,
                measure: measure.as_deref(),
                samples: it.samples,
                weight: it.weight,
                names: functions.len(),
                functions,
            }
        });
        all.collect()
    }
}

fn entries(all: &[(Order, Entry)]) -> Vec<tasks::Entry<'_>> {
    fn key(it: &Entry) -> (&str, &str, &Option<String>) {
        (&it.name, &it.category, &it.variant)
    }
    let mut all: Vec<_> = all.iter().collect();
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
        tasks::Entry {
            category: &first.category,
            name: &first.name,
            variant: first.variant.clone(),
            count,
            total_ns,
            running_ns,
            mean_ns,
            deviation_ns: match alike {
                [_] => first.deviation_ns,
                _ => share(squares.sum(), count as f64 - 1.0).sqrt(),
            },
            min_ns: parts().map(|it| it.min_ns).min().unwrap_or(0),
            max_ns: parts().map(|it| it.max_ns).max().unwrap_or(0),
            share: share(running_ns as f64, whole as f64),
        }
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|it| Reverse(it.running_ns));
    entries
}
