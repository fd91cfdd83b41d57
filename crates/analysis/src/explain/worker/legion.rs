//! A Legion run: what its critical path is made of, and what the runtime costs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use tracewell_model::{Kind, legion};

use super::callers::{self, Part};
use super::portions;
use crate::explain::summary::{Observation, Summary};
use crate::explain::{Cause, HotPath};
use crate::figures::share;
use crate::reading::{Reading, Worker, length, overlap};
use crate::text::{brief, percent, quoted, span};

const RUNTIME: [&str; 5] = [
    legion::META_TASK,
    legion::MESSAGE,
    legion::PROFILING,
    legion::MAPPER_CALL,
    legion::RUNTIME_CALL,
];
const MOST: usize = 5;

/// A time, and its longest slice after that one's length.
type Sums = (i64, (i64, u32));

/// By cause and name.
#[derive(Default)]
struct Times<'a>(BTreeMap<(Cause, &'a str), Sums>);

impl<'a> Times<'a> {
    fn add(&mut self, cause: Cause, name: &'a str, ns: i64, slice: u32) {
        let (sum, longest) = self.0.entry((cause, name)).or_default();
        (*sum, *longest) = (sum.saturating_add(ns), (ns, slice).max(*longest));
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

/// The user's line that launched a slice's work, which Legate logs.
fn line_of(reading: &Reading, slice: u32) -> Option<String> {
    let (mut args, event) =
        (reading.trace.args.reader(), reading.trace.slices.event[slice as usize]);
    let (file, line) = (args.member(event, "file")?, args.member(event, "line")?);
    Some(brief(&format!("{}:{line}", file.rsplit('/').next()?)))
}

/// The tracks of the worker's run. A node that comes twice shows that there are others, at other times.
fn tracks_of_run(reading: &Reading, worker: &Worker) -> Vec<u32> {
    let trace = reading.trace;
    let mut tracks = vec![Vec::new(); trace.processes.len()];
    trace.tracks.iter().zip(0..).for_each(|(track, id)| tracks[track.process as usize].push(id));
    let rank = trace.processes[worker.process as usize].rank;
    if trace.processes.iter().filter(|it| it.rank == rank).count() > 1 {
        let own = reading.extent(worker.team.iter().copied());
        tracks.retain(|it| overlap(&reading.extent(it.iter().copied()), &own) > 0);
    }
    tracks.concat()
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
    let tracks = tracks_of_run(reading, worker);
    if tracks.len() < trace.tracks.len() {
        let source = &trace.sources[trace.processes[worker.process as usize].source as usize];
        let note = format!("The logs are of several runs; this is that of `{}`.", source.path);
        summary.notes.push(note);
    }
    let slices = tracks.iter().copied().flat_map(|it| reading.slices_on(it));
    for slice in slices.filter(|&it| causes[reading.label(it) as usize].is_some()) {
        let ns = trace.within_selection(slice).self_dur;
        let (sum, longest) = by_label.entry(reading.label(slice)).or_default();
        (*sum, *longest) = (sum.saturating_add(ns), (ns, slice).max(*longest));
    }
    let (mut running, mut by_name) = (Times::default(), HashMap::default());
    for (label, cause) in (0..).zip(&causes).filter_map(|(label, cause)| Some((label, (*cause)?))) {
        by_name.entry(names.name(label)).or_insert(cause);
        if let Some(&(ns, (_, slice))) = by_label.get(&label) {
            running.add(cause, names.name(label), ns, slice);
        }
    }
    let mut path = Times::default();
    for slice in path_track.into_iter().flat_map(|it| reading.slices_on(it)) {
        let cause = match trace.name(slice) {
            legion::IN_TRANSIT => Cause::Communication,
            legion::EVENT_LATENCY => Cause::LaunchBound,
            name => by_name.get(name).copied().unwrap_or(Cause::HostCompute),
        };
        path.add(cause, trace.name(slice), length(&reading.times(slice)), slice);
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
    let counted = path_track.map_or(tracks, |track| vec![track]);
    let hot = |&(ns, name, slice): &(i64, &str, u32)| {
        let part = |id: u32| Part { weight: trace.within_selection(id).self_dur, id };
        let launched = counted.iter().filter(|_| line_of(reading, slice).is_some());
        let alike = launched
            .flat_map(|&track| reading.slices_on(track))
            .filter(|&other| reading.label(other) == reading.label(slice));
        let line = |id: u32, level: usize| {
            (level == 0).then(|| line_of(reading, id)).flatten().map(|line| (line.clone(), line))
        };
        let (callers, caller_shares) =
            callers::heaviest(alike.map(part).collect(), total(&all), line, |line| line);
        let (name, share) = (brief(name), share(ns, total(&all)));
        HotPath { name, share, callers, caller_shares, slice: Some(reading.id(slice)) }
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
        let Some(top @ &(ns, name, _)) = parts.first() else { continue };
        let part = share(total(&parts), total(&all));
        let mut title = format!(
            "{subject} {} of {whole}, with {} in {}",
            percent(part),
            percent(share(ns, total(&all))),
            quoted(name)
        );
        title += &hot(top).within_caller("at", str::to_owned);
        if cause == Cause::HostCompute {
            title += &format!("; {overhead}");
        }
        // Off the critical path, nothing says what a cure would save.
        let saving = if is_work(cause) || path_track.is_none() { 0.0 } else { part };
        let evidence = parts.iter().take(MOST).map(|it| reading.id(it.2)).collect();
        if saving > 0.0 || cause == Cause::HostCompute || part >= 0.25 {
            summary.observations.push(Observation { cause, title, saving, evidence });
        }
    }
}
