//! One side of a comparison: its steps, and what each name takes in each.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracewell_model::calls::{CallTree, Profile};
use tracewell_model::{Frame, Kind, NO_TIME, NONE, Strings, Trace, Unit};

use super::names::stable;
use super::spread::Spread;
use crate::coverage::{Coverage, is_gap};
use crate::figures::median;
use crate::reading::{Reading, Worker, length};
use crate::steps::{Loop, Origin};

/// A stable name, and a kind or `sample`.
pub(super) type Key = (String, &'static str);

/// What the slices, or the samples, of one name take.
#[derive(Clone, Debug, Default)]
pub(super) struct Cost {
    /// In one step, as the mean of the workers.
    pub amount: Spread,
    /// Likewise.
    pub count: f64,
    /// Whether they are a thread's slices, which take their time from those around them.
    pub is_nested: bool,
}

/// The steady steps of a trace. Where it has none, all of it is one.
pub(super) struct Run {
    /// Of the slowest worker.
    pub lengths: Vec<i64>,
    pub has_steps: bool,
    pub coverage: Coverage,
    /// Whether a stretch of the trace is missing.
    pub has_gap: bool,
    /// Whether the measured steps launch any.
    pub has_device_work: bool,
    pub costs: BTreeMap<Key, Cost>,
    /// What the samples' weights are in, where those are no times and there is nothing else.
    pub unit: Unit,
    /// The steady slices' own time by call path, or else the samples'.
    pub tree: CallTree,
    /// What turns the tree's weights into those of one step.
    pub per_step: f64,
}

impl Run {
    /// Without `by_steps`, all of the trace is one step whatever it has.
    pub fn of(trace: &Trace, by_steps: bool) -> Self {
        let reading = Reading::of(trace);
        let workers = reading.workers();
        let mut loops: Vec<(&Worker, Loop)> =
            workers.iter().map(|it| (it, Loop::of(&reading, it))).collect();
        let has_steps = by_steps && loops.iter().any(|it| it.1.origin != Origin::None);
        loops.retain(|it| !has_steps || it.1.origin != Origin::None);
        let steady = |steps: &Loop| steps.lengths()[steps.steady()].to_vec();
        let lengths = match has_steps {
            true => {
                loops.iter().map(|it| steady(&it.1)).max_by_key(|it| median(it.iter().copied()))
            }
            false => Some(vec![length(&reading.extent(0..trace.tracks.len() as u32))]),
        };
        let mut run = Self {
            lengths: lengths.unwrap_or_default(),
            has_steps,
            coverage: Coverage::of(trace),
            has_gap: trace.problems.iter().any(is_gap),
            has_device_work: false,
            costs: BTreeMap::new(),
            unit: Unit::Nanoseconds,
            tree: CallTree::default(),
            per_step: 1.0,
        };
        // All workers are compared over as many steps as each has.
        let count =
            loops.iter().filter(|_| has_steps).map(|it| it.1.steady().len()).min().unwrap_or(1);
        let workers = if has_steps { loops.len() as f64 } else { 1.0 };
        run.per_step = 1.0 / (workers * count as f64);
        let step_of = |steps: &Loop, time: i64| match has_steps {
            true => steps.at(time)?.checked_sub(steps.host.len() - count),
            false => Some(0),
        };
        let profile = trace.profiles().into_iter().next();
        let mut sums = Sums::default();
        for (worker, steps) in &loops {
            run.add_slices(&reading, worker, &mut sums, &|time| step_of(steps, time));
            let tracks = profile
                .iter()
                .flat_map(|it| &it.tracks)
                .filter(|it| worker.leads && worker.team.binary_search(it).is_ok());
            for at in tracks.flat_map(|&it| trace.tracks[it as usize].content.clone()) {
                let (samples, ts) = (&trace.samples, trace.samples.ts[at]);
                let step = step_of(
                    steps,
                    if ts == NO_TIME { -1 } else { reading.time(samples.track[at], ts) },
                );
                // Weights that are no times are never listed beside times.
                let is_comparable =
                    samples.unit[at] == Unit::Nanoseconds || trace.slices.ts.is_empty();
                if let Some((step, leaf)) =
                    step.filter(|_| is_comparable).zip(trace.frames.get(samples.frame[at] as usize))
                {
                    sums.add((leaf.name, None), step, samples.weight[at]);
                }
            }
        }
        let mut by_stable: BTreeMap<_, (Amounts, u64, bool)> = BTreeMap::new();
        for ((name, kind), (amounts, calls)) in sums.by_name {
            let key = (stable(trace.names.strings.get(name)), kind.map_or("sample", Kind::as_str));
            let all = by_stable.entry(key).or_default();
            all.0.extend(amounts);
            all.1 += calls;
            all.2 = kind.is_some_and(|kind| !kind.is_device_work());
            run.has_device_work |= kind.is_some_and(Kind::is_device_work);
        }
        for (key, (mut amounts, calls, is_nested)) in by_stable {
            amounts.sort_unstable();
            let sum =
                |step: &[(usize, i64)]| step.iter().map(|it| it.1 as f64).sum::<f64>() / workers;
            let amount = Spread::of(amounts.chunk_by(|a, b| a.0 == b.0).map(sum), count);
            let count = calls as f64 / (workers * count as f64);
            run.costs.insert(key, Cost { amount, count, is_nested });
        }
        if let Some(profile) = profile.filter(|_| trace.slices.ts.is_empty()) {
            run.take_samples(trace, &profile);
        }
        run
    }

    fn add_slices(
        &mut self,
        reading: &Reading,
        worker: &Worker,
        sums: &mut Sums,
        step_of: &dyn Fn(i64) -> Option<usize>,
    ) {
        let trace = reading.trace;
        let mut add = |slice: u32, asked: u32, parent: u32| {
            let frame =
                Frame { parent, name: trace.label(slice).name, file: Strings::EMPTY, line: None };
            let node = *sums.nodes.entry((parent, frame.name)).or_insert_with(|| {
                self.tree.nodes.push(frame);
                self.tree.own.push(0);
                self.tree.nodes.len() as u32 - 1
            });
            if let Some(step) = step_of(reading.times(asked).start) {
                let ns = reading.own_time(slice);
                sums.add((frame.name, Some(reading.kind(slice))), step, ns);
                self.tree.own[node as usize] = self.tree.own[node as usize].saturating_add(ns);
            }
            node
        };
        for track in worker.team.iter().copied().filter(|&it| worker.leads && reading.is_host(it)) {
            let (slices, mut nodes) = (reading.slices_on(track), Vec::new());
            for slice in slices.clone() {
                let parent = trace.slices.parent[slice as usize];
                let above =
                    if parent == NONE { NONE } else { nodes[(parent - slices.start) as usize] };
                nodes.push(if reading.kind(slice).is_device_work() {
                    above
                } else {
                    add(slice, slice, above)
                });
            }
        }
        for &(work, call) in &worker.launched {
            add(work, if call == NONE { work } else { call }, NONE);
        }
    }

    /// A profile without slices is as long as its samples weigh.
    fn take_samples(&mut self, trace: &Trace, profile: &Profile) {
        self.tree = trace.sample_tree(profile);
        self.unit = profile.unit;
        if self.unit != Unit::Nanoseconds || self.lengths == [0] {
            self.lengths = vec![self.tree.weight()];
        }
    }
}

/// Amounts, each with its step.
type Amounts = Vec<(usize, i64)>;

#[derive(Default)]
struct Sums {
    /// By name and kind, which samples lack: the amounts in the steps, and how many slices or samples.
    by_name: HashMap<(u32, Option<Kind>), (Amounts, u64)>,
    /// The tree's nodes, by parent and name.
    nodes: HashMap<(u32, u32), u32>,
}

impl Sums {
    fn add(&mut self, key: (u32, Option<Kind>), step: usize, amount: i64) {
        let (by_step, count) = self.by_name.entry(key).or_default();
        match by_step.last_mut() {
            Some(last) if last.0 == step => last.1 = last.1.saturating_add(amount),
            _ => by_step.push((step, amount)),
        }
        *count += 1;
    }
}
