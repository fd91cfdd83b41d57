//! Splits a trace by who did what.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracewell_model::{FlowKind, Kind, NONE, TrackKind};

use super::{Reading, length};
use crate::roles::Shape;

const MOST_HELPERS: usize = 16;

/// A process that drives devices or goes through steps, with what belongs to it.
#[derive(Debug, Default)]
pub(crate) struct Worker {
    pub process: u32,
    /// Whether it stands for what its source and rank have in common.
    pub leads: bool,
    /// All tracks of its source and rank.
    pub team: Vec<u32>,
    /// Its device work, each with the call that launched it or `NONE`.
    pub launched: Vec<(u32, u32)>,
    /// The slices that mark its steps, in order, with their numbers.
    pub steps: Vec<(u32, i64)>,
    /// The thread that runs its main loop.
    pub main: Option<u32>,
    /// The other threads that launch kernels, the busiest first.
    pub helpers: Vec<u32>,
}

impl Reading<'_> {
    /// The workers, by rank and source.
    pub fn workers(&self) -> Vec<Worker> {
        let trace = self.trace;
        let mut teams: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for id in 0..trace.tracks.len() as u32 {
            let process = trace.process_of(id);
            teams.entry((process.rank, process.source)).or_default().push(id);
        }
        let mut calls: HashMap<u32, u32> = HashMap::default();
        let flows = trace.flows.slice_out.iter().zip(&trace.flows.slice_in).zip(&trace.flows.kind);
        for ((&out, &into), &kind) in flows {
            if kind == FlowKind::Launch && self.is_host(self.track(out)) {
                let call = calls.entry(into).or_insert(out);
                *call = if self.kind(out) == Kind::Api { out } else { *call };
            }
        }
        let mut steps: HashMap<u32, Vec<(u32, i64)>> = HashMap::default();
        for step in trace.steps() {
            steps.entry(self.process(step.slice)).or_default().push((step.slice, step.number));
        }
        teams.into_values().flat_map(|team| self.split(team, &calls, &mut steps)).collect()
    }

    fn process(&self, slice: u32) -> u32 {
        self.trace.tracks[self.track(slice) as usize].process
    }

    /// One worker for each process that launches work. Where none does, the busiest stands for all.
    fn split(
        &self,
        team: Vec<u32>,
        calls: &HashMap<u32, u32>,
        steps: &mut HashMap<u32, Vec<(u32, i64)>>,
    ) -> Vec<Worker> {
        let tracks = &self.trace.tracks;
        let (mut launched, mut unowned) = (BTreeMap::<u32, Vec<_>>::new(), Vec::new());
        for &track in &team {
            let work: Vec<(u32, u32)> = (self.slices_on(track))
                .filter(|&slice| self.kind(slice).is_device_work())
                .map(|slice| (slice, calls.get(&slice).copied().unwrap_or(NONE)))
                .collect();
            match work.iter().find(|it| it.1 != NONE) {
                Some(&(_, call)) => launched.entry(self.process(call)).or_default().extend(work),
                None => unowned.extend(work),
            }
        }
        let size = |track: u32| match tracks[track as usize].kind {
            TrackKind::Samples => (0, tracks[track as usize].content.len()),
            _ if self.is_host(track) => (self.covered(track), 0),
            _ => (0, 0),
        };
        let process_of = |track: u32| tracks[track as usize].process;
        if launched.is_empty() {
            let rate = |&&track: &&u32| (steps.get(&process_of(track)).map(Vec::len), size(track));
            launched.extend(team.iter().rev().max_by_key(rate).map(|&it| (process_of(it), vec![])));
        }
        let worker = |((process, mut launched), place): ((u32, Vec<(u32, u32)>), usize)| {
            launched.append(&mut unowned);
            let mut launches: BTreeMap<u32, usize> = BTreeMap::new();
            for &(work, call) in &launched {
                if call != NONE && self.kind(work) == Kind::Kernel {
                    *launches.entry(self.track(call)).or_default() += 1;
                }
            }
            let mut steps = steps.remove(&process).unwrap_or_default();
            let threads = team.iter().copied().filter(|&it| process_of(it) == process);
            let is_first = |it: u32| tracks[it as usize].tid == self.trace.process_of(it).pid;
            let main = steps.first().map(|&(slice, _)| self.track(slice)).or_else(|| {
                let threads = threads.filter(|&it| self.is_host(it)).rev();
                threads.max_by_key(|&it| {
                    (launches.contains_key(&it), is_first(it), self.has_operators(it), size(it))
                })
            });
            steps.retain(|&(slice, _)| Some(self.track(slice)) == main);
            let mut helpers: Vec<u32> =
                launches.keys().copied().filter(|&it| Some(it) != main).collect();
            helpers.sort_by_key(|it| std::cmp::Reverse(launches[it]));
            helpers.truncate(MOST_HELPERS);
            Worker {
                process,
                leads: place == 0,
                team: team.clone(),
                launched,
                steps,
                main,
                helpers,
            }
        };
        launched.into_iter().zip(0..).map(worker).collect()
    }

    fn has_operators(&self, track: u32) -> bool {
        self.slices_on(track).any(|slice| self.shape(slice) == Shape::Operator)
    }

    /// The time that a track's outermost slices take.
    fn covered(&self, track: u32) -> i64 {
        let row = &self.trace.rows[self.trace.tracks[track as usize].content.start];
        row.slices.clone().map(|slice| length(&self.times(slice))).sum()
    }
}
