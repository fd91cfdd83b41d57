//! A worker's steps: from its annotations, or else from the repetition of its work.

mod repetition;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tracewell_model::{Kind, NONE};

use crate::coverage::has_gap;
use crate::figures::median;
use crate::reading::{Reading, Worker, length};

/// A first step that takes this many times as long as the later ones is warm-up.
const WARM_UP: f64 = 1.5;
/// How far down a thread's calls a loop is looked for.
const DEEPEST: usize = 24;

/// Where the steps come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The program marked them.
    Annotations,
    /// The work repeats.
    Repetition,
    /// There are none, and the whole trace counts as one.
    #[default]
    None,
}

/// Never empty.
#[derive(Debug)]
pub(crate) struct Loop {
    pub origin: Origin,
    /// Each step on the host, in order.
    pub host: Vec<Range<i64>>,
    /// When each step's host part, and all the work that it launched, was done.
    pub ends: Vec<i64>,
    /// How many steps at the start are warm-up.
    pub warm_up: usize,
    /// Whether a last step was left out, since the profiler stopped as that began.
    pub has_stub: bool,
    /// How many more at the end were left out, since the file was cut before their device work.
    pub cut_off: usize,
}

impl Loop {
    pub fn of(reading: &Reading, worker: &Worker) -> Self {
        let annotated = worker.steps.iter().map(|&(slice, _)| reading.times(slice));
        let (mut origin, mut host) = (Origin::Annotations, Vec::<Range<i64>>::new());
        for times in annotated.filter(|times| !times.is_empty()) {
            if host.last().is_none_or(|last| last.end <= times.start) {
                host.push(times);
            }
        }
        let has_stub = host.split_last().is_some_and(|(last, rest)| {
            let mut launches = worker.launched.iter().filter(|it| it.1 != NONE);
            10 * length(last) < rest.iter().map(length).min().unwrap_or(0)
                && rest.len() + launches.clone().count() > 1
                && !launches.any(|it| last.contains(&reading.times(it.1).start))
        });
        host.truncate(host.len() - usize::from(has_stub));
        let cut_off = cut_off(reading, worker, &host);
        host.truncate(host.len() - cut_off);
        if host.is_empty() {
            (origin, host) = (Origin::Repetition, inferred(reading, worker));
        }
        if host.is_empty() {
            origin = Origin::None;
            host.push(reading.extent(worker.team.iter().copied()));
        }
        let ends = host.iter().map(|it| it.end).collect();
        let mut steps = Self { origin, host, ends, warm_up: 0, has_stub, cut_off };
        for &(work, call) in worker.launched.iter().filter(|it| it.1 != NONE) {
            if let Some(step) = steps.at(reading.times(call).start) {
                steps.ends[step] = steps.ends[step].max(reading.times(work).end);
            }
        }
        (1..steps.ends.len())
            .for_each(|at| steps.ends[at] = steps.ends[at].max(steps.ends[at - 1]));
        let lengths = steps.lengths();
        let usual = median(lengths[lengths.len() / 2..].iter().copied()) as f64;
        let early = lengths[..lengths.len() / 2].iter();
        steps.warm_up = early.take_while(|&&it| it as f64 > WARM_UP * usual).count();
        steps
    }

    /// The step that the host is in. The time between two steps belongs to the second.
    pub fn at(&self, time: i64) -> Option<usize> {
        let step = self.host.partition_point(|it| it.end <= time);
        (step < self.host.len() && time >= self.host[0].start).then_some(step)
    }

    /// From the end of each step to the end of the next.
    pub fn lengths(&self) -> Vec<i64> {
        let before = [self.host[0].start].into_iter().chain(self.ends.iter().copied());
        self.ends.iter().zip(before).map(|(end, before)| end - before).collect()
    }

    /// The median length of the steps that are measured.
    pub fn median_ns(&self) -> i64 {
        median(self.lengths()[self.steady()].iter().copied())
    }

    /// The steps that are measured. A first step starts on an empty device, so it counts only among few.
    pub fn steady(&self) -> Range<usize> {
        self.warm_up.max(usize::from(self.host.len() > 2))..self.host.len()
    }

    /// The host's time in the steady steps.
    pub fn host_window(&self) -> Range<i64> {
        let before = self.steady().start.checked_sub(1);
        before.map_or(self.host[0].start, |it| self.host[it].end)
            ..self.host[self.host.len() - 1].end
    }

    /// The time that the steady steps take.
    pub fn window(&self) -> Range<i64> {
        let before = self.steady().start.checked_sub(1);
        before.map_or(self.host[0].start, |it| self.ends[it])..self.ends[self.ends.len() - 1]
    }
}

/// How many `steps` of a cut file may lack device work: the last that has any, and all after it.
/// Profilers write the device's events last, so the host's go on long after those end.
fn cut_off(reading: &Reading, worker: &Worker, steps: &[Range<i64>]) -> usize {
    if !has_gap(reading.trace, worker.process) {
        return 0;
    }
    let asked_at =
        |&(work, call): &(u32, u32)| reading.times(if call == NONE { work } else { call }).start;
    let Some(last) = worker.launched.iter().map(asked_at).max() else { return 0 };
    steps.len().saturating_sub(steps.partition_point(|step| step.end <= last).max(1))
}

/// Whether most of the time after the first step lies in steps of about the usual length.
fn is_regular(steps: &[Range<i64>]) -> bool {
    let lengths = || steps.iter().skip(1).map(length);
    let usual = median(lengths());
    let regular: i64 = lengths().filter(|it| (usual / 2..=usual * 2).contains(it)).sum();
    3 * regular > 2 * lengths().sum::<i64>()
}

/// From the order of the launches, or else from the outermost calls that repeat.
fn inferred(reading: &Reading, worker: &Worker) -> Vec<Range<i64>> {
    let cut = |slices: &[u32], names: &[u32]| -> Vec<Range<i64>> {
        let bounds = repetition::bounds(names);
        let mut reached = bounds.first().map_or(0, |&first| reading.times(slices[first]).start);
        let step = |&end: &usize| {
            let start = reached;
            reached = reached.max(reading.times(slices[end - 1]).end);
            start..reached
        };
        let steps: Vec<_> = bounds.iter().skip(1).map(step).filter(|it| !it.is_empty()).collect();
        if is_regular(&steps) { steps } else { Vec::new() }
    };
    let mut launches: Vec<(u32, u32)> = (worker.launched.iter())
        .filter(|it| reading.kind(it.0) != Kind::Memset)
        .map(|&(work, call)| (if call == NONE { work } else { call }, reading.label(work)))
        .collect();
    launches.sort_by_cached_key(|it| reading.times(it.0).start);
    let (calls, names): (Vec<u32>, Vec<u32>) = launches.into_iter().unzip();
    let steps = cut(&calls, &names);
    let Some(main) = worker.main.filter(|_| steps.len() < 2) else { return steps };
    let whole = length(&reading.extent([main].into_iter()));
    let rows = &reading.trace.rows[reading.trace.tracks[main as usize].content.clone()];
    let of_row = |row: &tracewell_model::Row| {
        let calls = row.slices.clone().filter(|&slice| !reading.times(slice).is_empty());
        let (calls, names): (Vec<u32>, Vec<u32>) = calls.map(|it| (it, reading.label(it))).unzip();
        cut(&calls, &names)
    };
    let rows = rows.iter().take(DEEPEST);
    let is_main_loop = |steps: &Vec<Range<i64>>| 3 * steps.iter().map(length).sum::<i64>() > whole;
    rows.map(of_row).find(is_main_loop).unwrap_or_default()
}
