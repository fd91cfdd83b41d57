//! A Legion run: what its critical path is made of, and what the runtime costs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use tracewell_model::{Kind, legion};

use super::portions;
use crate::explain::summary::{Observation, Summary};
use crate::explain::{Cause, HotPath};
use crate::reading::{Reading, Worker, length, share};
use crate::text::{brief, percent, quoted, span};

const RUNTIME: [&str; 5] = [
    legion::META_TASK,
    legion::MESSAGE,
    legion::PROFILING,
    legion::MAPPER_CALL,
    legion::RUNTIME_CALL,
];
const MOST: usize = 5;

/// A time, and the length and id of its longest slice.
type Sums = (i64, (i64, u32));

/// By cause and name.
#[derive(Default)]
struct Times<'a>(BTreeMap<(Cause, &'a str), Sums>);

impl<'a> Times<'a> {
    fn add(&mut self, cause: Cause, name: &'a str, ns: i64, id: u32) {
        let (sum, longest) = self.0.entry((cause, name)).or_default();
        (*sum, *longest) = (sum.saturating_add(ns), (ns, id).max(*longest));
    }

    /// The time, name and longest slice of each name of some causes, largest first.
    fn of(&self, is_wanted: impl Fn(Cause) -> bool) -> Vec<(i64, &'a str, u32)> {
        let wanted = self.0.iter().filter(|(key, sums)| is_wanted(key.0) && sums.0 > 0);
        let mut all: Vec<_> = wanted.map(|(key, sums)| (sums.0, key.1, sums.1.1)).collect();
        all.sort_by_key(|it| Reverse(it.0));
        all
    }
}

fn total(times: &[(i64, &str, u32)]) -> i64 {
    times.iter().fold(0, |sum, it| sum.saturating_add(it.0))
}

pub(super) fn path_track(reading: &Reading) -> Option<u32> {
    let is_on_path =
        |slice| reading.trace.names.category(reading.label(slice)) == legion::CRITICAL_PATH;
    (0..reading.trace.tracks.len() as u32)
        .find(|&it| reading.slices_on(it).next().is_some_and(is_on_path))
}

/// The worker that has the critical path, or else the first, speaks for all nodes.
pub(super) fn describe(reading: &Reading, worker: &Worker, summary: &mut Summary) {
    let (trace, names) = (reading.trace, &reading.trace.names);
    let path_track = path_track(reading);
    if !worker.leads || !worker.team.contains(&path_track.unwrap_or(0)) {
        return;
    }
    let cause_of = |label: u32| match (names.label(label).kind, names.category(label)) {
        (Kind::Kernel, _) => Some(Cause::DeviceCompute),
        (Kind::Copy | Kind::Memset, _) => Some(Cause::Transfer),
        (_, legion::TASK | legion::IMPLICIT_TASK) => Some(Cause::HostCompute),
        (_, category) => RUNTIME.contains(&category).then_some(Cause::LaunchBound),
    };
    let causes: Vec<Option<Cause>> = (0..names.labels().len() as u32).map(cause_of).collect();
    let mut by_label: HashMap<u32, Sums> = HashMap::default();
    for slice in
        (0..trace.slices.ts.len() as u32).filter(|&it| causes[reading.label(it) as usize].is_some())
    {
        let ns = trace.within_selection(slice).self_dur;
        let (sum, longest) = by_label.entry(reading.label(slice)).or_default();
        (*sum, *longest) = (sum.saturating_add(ns), (ns, reading.id(slice)).max(*longest));
    }
    let (mut running, mut by_name) = (Times::default(), HashMap::default());
    for (label, cause) in (0..).zip(&causes).filter_map(|(label, cause)| Some((label, (*cause)?))) {
        by_name.entry(names.name(label)).or_insert(cause);
        if let Some(&(ns, (_, id))) = by_label.get(&label) {
            running.add(cause, names.name(label), ns, id);
        }
    }
    let mut path = Times::default();
    for slice in path_track.into_iter().flat_map(|it| reading.slices_on(it)) {
        let cause = match trace.name(slice) {
            "(message in transit)" => Cause::Communication,
            "(event latency)" => Cause::LaunchBound,
            name => by_name.get(name).copied().unwrap_or(Cause::HostCompute),
        };
        path.add(cause, trace.name(slice), length(&reading.times(slice)), reading.id(slice));
    }
    summary.critical_path = portions(path.0.iter().map(|(key, sums)| (key.0, sums.0)));

    let is_work = |cause| matches!(cause, Cause::HostCompute | Cause::DeviceCompute);
    let overhead = format!(
        "the runtime runs for {} in all, the tasks for {}",
        span(total(&running.of(|it| it == Cause::LaunchBound))),
        span(total(&running.of(is_work)))
    );
    let (times, whole) = match path_track {
        Some(_) => (&path, "the critical path"),
        None => (&running, "all running time"),
    };
    let all = times.of(|_| true);
    let hot = |&(ns, name, id): &(i64, &str, u32)| HotPath {
        name: brief(name),
        share: share(ns, total(&all)),
        callers: Vec::new(),
        slice: Some(id),
    };
    summary.hot_paths = all.iter().take(MOST).map(hot).collect();
    let subjects = [
        (Cause::LaunchBound, "The runtime's overhead takes"),
        (Cause::Transfer, "Copies and fills take"),
        (Cause::Communication, "Messages between nodes take"),
        (Cause::DeviceCompute, "GPU kernels take"),
        (Cause::HostCompute, "Tasks take"),
    ];
    for (cause, subject) in subjects {
        let parts = times.of(|it| it == cause);
        let Some(&(ns, name, _)) = parts.first() else { continue };
        let part = share(total(&parts), total(&all));
        let mut title = format!(
            "{subject} {} of {whole}, with {} in {}",
            percent(part),
            percent(share(ns, total(&all))),
            quoted(name)
        );
        if cause == Cause::HostCompute {
            title += &format!("; {overhead}");
        }
        // Off the critical path, nothing says what a cure would save.
        let saving = if is_work(cause) || path_track.is_none() { 0.0 } else { part };
        let evidence = parts.iter().take(MOST).map(|it| it.2).collect();
        if saving > 0.0 || cause == Cause::HostCompute || part >= 0.25 {
            summary.observations.push(Observation { cause, title, saving, evidence });
        }
    }
}
