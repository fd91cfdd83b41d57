//! Narrows a trace to a time window, some steps or some ranks.

mod excerpt;
mod measures;
mod parts;
mod steps;
mod subset;
mod words;

use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use self::parts::Choices;
use crate::{NO_TIME, Problem, Severity, TimeSpan, Trace, TrackKind};

const UNTIMED: &str = "these samples carry no times, so no time window can be taken";
const EMPTY: &str = "no event lies within the selection";

/// What to keep. Each part that is given narrows it further.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// Nanoseconds from the trace's start.
    pub from: Option<i64>,
    /// Likewise, and not included.
    pub until: Option<i64>,
    /// By their numbers.
    pub steps: Option<RangeInclusive<i64>>,
    /// All, if empty.
    pub ranks: Vec<RangeInclusive<i32>>,
    /// The least length of a slice. Instants and unfinished slices stay, unless their parent goes.
    pub least_ns: Option<i64>,
    /// What the samples are to measure. Those that have no such value are left out.
    pub measure: Option<String>,
}

impl Selection {
    /// Whether what it keeps of one source depends on the times of the others.
    pub fn is_timed(&self) -> bool {
        self.from.is_some() || self.until.is_some() || self.steps.is_some()
    }

    /// Whether it leaves a trace as it is.
    pub fn is_everything(&self) -> bool {
        !self.is_timed()
            && self.ranks.is_empty()
            && self.least_ns.is_none()
            && self.measure.is_none()
    }

    fn has_rank(&self, rank: Option<i32>) -> bool {
        let is_chosen = |rank: i32| self.ranks.iter().any(|range| range.contains(&rank));
        self.ranks.is_empty() || rank.is_some_and(is_chosen)
    }

    fn check_ranks(&self, present: &[i32]) -> Result<(), Unselectable> {
        match self.ranks.iter().find(|range| !present.iter().any(|rank| range.contains(rank))) {
            Some(missing) => {
                Err(absent("rank", (*missing.start()).into(), present.iter().map(|&it| it.into())))
            }
            None => Ok(()),
        }
    }
}

/// A selection asks for what the trace does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unselectable(String);

/// The part of a slice that lies within a selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clipped {
    /// Its index.
    pub slice: u32,
    /// Where the part starts.
    pub ts: i64,
    /// Its length.
    pub dur: i64,
    /// Its length less that of the children's parts.
    pub self_dur: i64,
}

/// The same times, in order and without overlap.
pub fn merged(mut times: Vec<Range<i64>>) -> Vec<Range<i64>> {
    times.sort_by_key(|it| it.start);
    times.dedup_by(|next, last| {
        let joins = next.start <= last.end;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    times
}

/// Times on the corrected clock: disjoint, ascending and half-open.
#[derive(Clone, Debug)]
struct Periods(Vec<Range<i64>>);

impl Periods {
    fn new(mut periods: Vec<Range<i64>>) -> Self {
        periods.retain(|period| !period.is_empty());
        Self(merged(periods))
    }

    /// The parts that lie within `range`.
    fn within(&self, range: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let later = &self.0[self.0.partition_point(|period| period.end <= range.start)..];
        let touched = later.iter().take_while(move |period| period.start < range.end);
        touched.map(move |period| period.start.max(range.start)..period.end.min(range.end))
    }

    fn contains(&self, ts: i64) -> bool {
        self.within(ts..ts.saturating_add(1)).next().is_some()
    }
}

/// A selection worked out for one trace.
struct Kept {
    slices: Vec<bool>,
    /// For each track, the times that count on it. `None` if all of it is left out.
    periods: Vec<Option<std::sync::Arc<Periods>>>,
}

impl Trace {
    /// Keeps whole each slice that `selection` touches, and changes no id, depth or self time.
    pub fn select(self, selection: &Selection) -> Result<Self, Unselectable> {
        if selection.is_everything() {
            return Ok(self);
        }
        let (kept, window) = self.kept_by(selection)?;
        let mut trace = self.narrow(selection, kept, &window);
        if trace.tracks.is_empty() {
            let source =
                trace.sources.first().map(|source| source.path.clone()).unwrap_or_default();
            trace.problems.push(Selection::left_nothing(source));
        }
        Ok(trace)
    }

    /// What `selection` keeps by rank and step, and its window of time.
    fn kept_by(&self, selection: &Selection) -> Result<(Kept, Range<i64>), Unselectable> {
        let has_window = selection.from.or(selection.until).is_some();
        if self.span.is_none() && !self.tracks.is_empty() && has_window {
            return Err(Unselectable(UNTIMED.into()));
        }
        let window = self.window(selection);
        let ranks = || self.processes.iter().map(|process| process.rank);
        selection.check_ranks(&ranks().flatten().collect::<Vec<_>>())?;
        selection.check_measure(self.measures())?;
        let processes: Vec<bool> = ranks().map(|rank| selection.has_rank(rank)).collect();
        let kept = match &selection.steps {
            Some(numbers) => steps::keep(self, numbers, &processes, &window)?,
            None => self.keep_all(&processes, &window),
        };
        Ok((kept, window))
    }

    fn keep_all(&self, processes: &[bool], window: &Range<i64>) -> Kept {
        let periods = std::sync::Arc::new(Periods::new(vec![window.clone()]));
        let periods = (self.tracks.iter())
            .map(|track| processes[track.process as usize].then(|| periods.clone()));
        Kept { slices: vec![true; self.slices.ts.len()], periods: periods.collect() }
    }

    fn narrow(mut self, selection: &Selection, mut kept: Kept, window: &Range<i64>) -> Self {
        self.note_selection(selection.describe());
        if let Some(name) = &selection.measure {
            self.choose_measure(name, &mut kept);
        }
        let is_timed = selection.is_timed();
        for (at, keep) in kept.slices.iter_mut().enumerate().filter(|(_, keep)| **keep) {
            let Range { start, end } = self.corrected(at);
            *keep = kept.periods[self.slices.track[at] as usize].is_some()
                && start < window.end
                && (end > window.start || start >= window.start);
        }

        if let Some(least_ns) = selection.least_ns {
            self.drop_short(least_ns, &mut kept.slices);
        }

        let untimed = if is_timed { self.untimed_samples(&kept) } else { Vec::new() };
        let clipped = self.clip(&kept);
        let span = self.span_of(&kept, &clipped);
        let mut trace = subset::of(self, &kept, is_timed, clipped);
        (trace.span, trace.extent) = (span, span);
        trace.problems.extend(untimed);
        trace.selection = selection.clone();
        trace
    }

    /// The part of a slice that lies within the selection: all of it, unless it reaches out.
    pub fn within_selection(&self, slice: u32) -> Clipped {
        let (slices, at) = (&self.slices, slice as usize);
        match self.clipped.binary_search_by_key(&slice, |part| part.slice) {
            Ok(found) => self.clipped[found],
            Err(_) => Clipped {
                slice,
                ts: slices.ts[at],
                dur: slices.dur[at],
                self_dur: slices.self_dur[at],
            },
        }
    }

    fn drop_short(&self, least_ns: i64, kept: &mut [bool]) {
        let (slices, mut is_short) = (&self.slices, vec![false; kept.len()]);
        for (at, keep) in kept.iter_mut().enumerate() {
            is_short[at] = (1..least_ns).contains(&slices.dur[at]) && !slices.unfinished.value(at)
                || is_short.get(slices.parent[at] as usize) == Some(&true);
            *keep &= !is_short[at];
        }
    }

    /// A slice's times on the common timeline.
    fn corrected(&self, slice: usize) -> Range<i64> {
        let start = self.slices.ts[slice]
            .saturating_add(self.process_of(self.slices.track[slice]).clock_offset_ns);
        start..start.saturating_add(self.slices.dur[slice])
    }

    fn window(&self, Selection { from, until, .. }: &Selection) -> Range<i64> {
        let time = |since: &Option<i64>| Some(self.span?.start.saturating_add((*since)?));
        time(from).unwrap_or(i64::MIN)..time(until).unwrap_or(i64::MAX)
    }

    fn untimed_samples(&self, kept: &Kept) -> Vec<Problem> {
        let mut counts = std::collections::BTreeMap::new();
        for (track, _) in
            self.tracks.iter().zip(&kept.periods).filter(|(_, periods)| periods.is_some())
        {
            if track.kind == TrackKind::Samples && !self.is_timed(track) {
                *counts.entry(self.processes[track.process as usize].source).or_default() +=
                    track.content.len() as u64;
            }
        }
        let path = |source: u32| self.sources[source as usize].path.clone();
        let message = "a sample has no time, so the selection leaves it out";
        counts
            .into_iter()
            .map(|(source, count)| note(path(source), "untimed_samples", count, message))
            .collect()
    }

    /// The parts of the kept slices that reach out of their tracks' periods.
    fn clip(&self, kept: &Kept) -> Vec<Clipped> {
        let mut clipped: Vec<Clipped> = Vec::new();
        let mut index: HashMap<u32, usize> = HashMap::default();
        for (at, &keep) in kept.slices.iter().enumerate() {
            let parent = index.get(&self.slices.parent[at]).copied();
            let Some(periods) = kept.periods[self.slices.track[at] as usize]
                .as_ref()
                .filter(|_| keep || parent.is_some())
            else {
                continue;
            };
            // An earlier selection may have clipped it already.
            let earlier = self.within_selection(at as u32);
            let start = self.corrected(at).start.saturating_add(earlier.ts - self.slices.ts[at]);
            let whole = start..start.saturating_add(earlier.dur);
            let dur = periods.within(whole.clone()).map(|part| part.end - part.start).sum();
            if let Some(parent) = parent {
                clipped[parent].self_dur -= dur;
            }
            if keep && dur < self.slices.dur[at] {
                let late =
                    periods.within(whole.clone()).next().map_or(0, |part| part.start - whole.start);
                index.insert(at as u32, clipped.len());
                clipped.push(Clipped {
                    slice: at as u32,
                    ts: earlier.ts + late,
                    dur,
                    self_dur: dur,
                });
            }
        }
        for part in &mut clipped {
            part.self_dur = part.self_dur.min(self.within_selection(part.slice).self_dur);
        }
        clipped
    }

    /// From the first to the last kept time that lies within the selection. Outliers stay ignored.
    fn span_of(&self, kept: &Kept, clipped: &[Clipped]) -> Option<TimeSpan> {
        let whole = self.span?;
        let mut clipped = clipped.iter().peekable();
        let slices = (0..kept.slices.len()).filter(|&at| kept.slices[at]).filter_map(|at| {
            let times = self.corrected(at);
            if clipped.next_if(|part| part.slice as usize == at).is_none() {
                return Some(times);
            }
            let periods = kept.periods[self.slices.track[at] as usize].as_ref()?;
            periods.within(times).reduce(|first, last| first.start..last.end)
        });
        let points =
            [(&self.counters.ts, &self.counters.track), (&self.samples.ts, &self.samples.track)];
        let points = points
            .into_iter()
            .flat_map(|(times, tracks)| times.iter().zip(tracks))
            .filter_map(|(&ts, &track)| {
                let ts = Some(ts)
                    .filter(|&ts| ts != NO_TIME)?
                    .saturating_add(self.process_of(track).clock_offset_ns);
                kept.periods[track as usize].as_ref()?.contains(ts).then_some(ts..ts)
            });
        let spans =
            slices.chain(points).map(|times| TimeSpan { start: times.start, end: times.end });
        spans.filter(|span| span.union(whole) == whole).reduce(TimeSpan::union)
    }
}

fn note(source: String, kind: &'static str, count: u64, message: &str) -> Problem {
    Problem { count, ..Problem::new(source, Severity::Note, kind, message) }
}

fn absent(what: &str, wanted: i64, present: impl Iterator<Item = i64>) -> Unselectable {
    let mut present: Vec<i64> = present.collect();
    present.sort_unstable();
    present.dedup();
    let runs: Vec<String> = (present.chunk_by(|a, b| a + 1 == *b).take(20))
        .map(|run| match run {
            [first, .., last] => format!("{first}..{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    Unselectable(if runs.is_empty() {
        format!("the trace marks no {what}s, so {what} {wanted} cannot be selected")
    } else {
        format!("the trace has no {what} {wanted}; it has {}", runs.join(", "))
    })
}
