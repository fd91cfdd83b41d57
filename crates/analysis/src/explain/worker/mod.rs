//! Sums up one worker.

mod activities;
mod blame;
mod callers;
mod devices;
mod graph;
mod host;
mod hot;
mod last;
mod legion;
mod observations;
mod places;
mod samples;

use std::collections::BTreeMap;

use tracewell_model::NONE;

use self::graph::Graph;
use self::places::Places;
use super::summary::{Framework, PerStep, Summary};
use super::{Cause, Portion, Steps, Stretch};
use crate::collectives;
use crate::coverage::has_gap;
use crate::reading::{Reading, Worker, length};
use crate::roles::{self, Shape};
use crate::steps::{Loop, Origin};

/// The most step lengths that a summary keeps.
const MOST_STEPS: usize = 1000;

/// One worker, worked out.
struct Study<'a> {
    reading: &'a Reading<'a>,
    worker: &'a Worker,
    steps: Loop,
    places: Places<'a>,
    graph: Graph,
}

impl<'a> Study<'a> {
    fn of(reading: &'a Reading<'a>, worker: &'a Worker) -> Self {
        let whole = reading.extent(worker.team.iter().copied());
        let (host, (work, steps, places)) = rayon::join(
            || host::line(reading, worker, whole.start..whole.end.max(whole.start + 1)),
            || {
                (
                    graph::work(reading, worker),
                    Loop::of(reading, worker),
                    Places::of(reading, worker),
                )
            },
        );
        let mut graph = Graph::new(host, work);
        blame::assign(reading, worker, &steps, &places, &mut graph);
        Self { reading, worker, steps, places, graph }
    }

    /// Some time in the steady steps, as that of one.
    fn per_step(&self, ns: i64) -> i64 {
        ns / self.steps.steady().len() as i64
    }

    /// Some time in the steady steps, for a title.
    fn describe_time(&self, ns: i64) -> String {
        let median_ns = (self.steps.origin != Origin::None).then(|| self.steps.median_ns());
        PerStep { measured: self.steps.steady().len(), median_ns }.describe(ns)
    }
}

pub(super) fn summarise(reading: &Reading, worker: &Worker) -> Summary {
    let (trace, study) = (reading.trace, Study::of(reading, worker));
    let process = &trace.processes[worker.process as usize];
    let mut summary = Summary {
        rank: process.rank,
        framework: framework(reading),
        window: study.steps.host_window(),
        measured: study.steps.steady().len(),
        has_gap: has_gap(trace, worker.process),
        ..Summary::default()
    };
    let devices = || if worker.leads { devices::of(&study) } else { Vec::new() };
    if summary.framework == Framework::Legion {
        summary.devices = devices();
        legion::describe(reading, worker, &mut summary);
        return summary;
    }
    if study.steps.origin != Origin::None {
        let mut lengths_ns = study.steps.lengths();
        let median_ns = Some(study.steps.median_ns());
        let Loop { warm_up, origin, has_stub, cut_off, .. } = &study.steps;
        let count = lengths_ns.len() + cut_off + usize::from(*has_stub);
        if *cut_off > 0 {
            summary.notes.push(format!(
                "The figures cover {} of the {count} steps, since the device's events may be missing from the rest.",
                lengths_ns.len()
            ));
        }
        lengths_ns.truncate(MOST_STEPS);
        summary.steps = Steps { count, median_ns, warm_up: *warm_up, from: *origin, lengths_ns };
    }
    let ((path, devices), observations) = rayon::join(
        || (study.graph.critical_path(&study.steps.window()), devices()),
        || observations::of(&study),
    );
    let is_sampled_only = worker.main.is_none() && worker.launched.is_empty();
    if !is_sampled_only {
        summary.critical_path = portions(path.iter().map(|it| (it.cause, length(&it.times))));
    }
    (summary.devices, summary.observations) = (devices, observations);
    if worker.launched.is_empty() {
        hot::describe(&study, &mut summary);
    }
    if process.rank.is_some() {
        summary.collectives = collectives::of(reading, worker);
        summary.exposed = observations::exposed(&study);
        summary.activities = activities::of(&study);
    }
    summary.last = last::of(&study);
    let mut on_main = worker.main.into_iter().flat_map(|main| reading.slices_on(main));
    summary.traces_calls = on_main.any(|slice| reading.shape(slice) == Shape::Code);
    summary
}

pub(super) fn critical_path(reading: &Reading, worker: &Worker) -> Vec<Stretch> {
    // A Legion log has its own, as a track.
    if framework(reading) == Framework::Legion {
        let Some(track) =
            legion::path_track(reading).filter(|it| worker.leads && worker.team.contains(it))
        else {
            return Vec::new();
        };
        let times = reading.extent([track].into_iter());
        return vec![Stretch {
            track,
            start_ns: reading.origin + times.start,
            end_ns: reading.origin + times.end,
        }];
    }
    let study = Study::of(reading, worker);
    let whole = study.steps.host[0].start..study.steps.window().end;
    let place = |it: graph::Stretch| {
        let track = if it.slice == NONE { worker.main? } else { reading.track(it.slice) };
        let [start_ns, end_ns] = [it.times.start, it.times.end].map(|it| it + reading.origin);
        Some(Stretch { track, start_ns, end_ns })
    };
    let mut path: Vec<Stretch> =
        study.graph.critical_path(&whole).into_iter().filter_map(place).collect();
    path.dedup_by(|next, last| {
        let joins = next.track == last.track;
        last.end_ns = if joins { next.end_ns } else { last.end_ns };
        joins
    });
    path
}

/// Adds up times by cause, largest first.
fn portions(times: impl Iterator<Item = (Cause, i64)>) -> Vec<Portion> {
    let mut sums: BTreeMap<Cause, i64> = BTreeMap::new();
    times.for_each(|(cause, ns)| *sums.entry(cause).or_default() += ns);
    let mut portions: Vec<_> = sums.into_iter().map(|(cause, ns)| Portion { cause, ns }).collect();
    portions.retain(|it| it.ns > 0);
    portions.sort_by_key(|it| -it.ns);
    portions
}

fn framework(reading: &Reading) -> Framework {
    let (trace, names) = (reading.trace, &reading.trace.names);
    let of_label = |label: u32| match names.category(label) {
        tracewell_model::legion::META_TASK | tracewell_model::legion::CRITICAL_PATH => {
            Some(Framework::Legion)
        }
        _ if names.name(label).starts_with("aten::") => Some(Framework::PyTorch),
        _ => roles::is_jitted_call(names.name(label)).then_some(Framework::Jax),
    };
    let of_file = |file: u32| match names.strings.get(file) {
        file if file.contains("/torch/") => Some(Framework::PyTorch),
        file => file.contains("/jax/").then_some(Framework::Jax),
    };
    let labelled = (0..names.labels().len() as u32).find_map(of_label);
    labelled.or_else(|| trace.frames.iter().find_map(|it| of_file(it.file))).unwrap_or_default()
}
