//! A selection from a trace that is never loaded whole, but one part at a time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{EMPTY, Periods, Selection, UNTIMED, Unselectable, absent, note, steps};
use crate::{Problem, TimeSpan, Trace};

/// What one part has of the things that a selection asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choices {
    has_events: bool,
    ranks: Vec<i32>,
    measures: Vec<String>,
    /// Of the chosen ranks, and only if steps are asked for.
    steps: Vec<i64>,
    /// When the chosen steps are, by source.
    times: Vec<(u32, Range<i64>)>,
}

impl Trace {
    /// What `selection` needs to know of this part.
    pub fn choices(&self, selection: &Selection) -> Choices {
        let mut ranks: Vec<i32> = self.processes.iter().filter_map(|it| it.rank).collect();
        ranks.dedup();
        let (mut numbers, mut times) = (Vec::new(), Vec::new());
        if let Some(chosen) = &selection.steps {
            for step in self.steps() {
                let process = self.process_of(self.slices.track[step.slice as usize]);
                if selection.has_rank(process.rank) {
                    numbers.push(step.number);
                    if chosen.contains(&step.number) {
                        times.push((process.source, steps::times(self, step.slice)));
                    }
                }
            }
        }
        let measures = self.measures().into_iter().map(str::to_owned).collect();
        Choices { has_events: !self.tracks.is_empty(), ranks, measures, steps: numbers, times }
    }

    /// As [`Self::select`], for a part that may hold nothing of what is asked for. Its `span` must be
    /// that of the whole, and `steps` are what [`Selection::survey`] gave.
    pub fn select_part(self, selection: &Selection, steps: &[Range<i64>]) -> Self {
        if selection.is_everything() {
            return self;
        }
        let window = self.window(selection);
        let processes: Vec<bool> =
            self.processes.iter().map(|it| selection.has_rank(it.rank)).collect();
        let kept = match &selection.steps {
            Some(numbers) => {
                steps::keep_among(&self, &self.steps(), numbers, &processes, &window, steps)
            }
            None => self.keep_all(&processes, &window),
        };
        self.narrow(selection, kept, &window)
    }
}

impl Selection {
    /// Fails as [`Trace::select`] would on the whole. Returns when the chosen steps are in any part.
    ///
    /// Each part comes with the clock offset that each of its sources has been given since.
    pub fn survey(
        &self,
        span: Option<TimeSpan>,
        parts: &[(&Choices, &[i64])],
    ) -> Result<Vec<Range<i64>>, Unselectable> {
        let all = || parts.iter().map(|it| it.0);
        if span.is_none() && all().any(|it| it.has_events) && self.from.or(self.until).is_some() {
            return Err(Unselectable(UNTIMED.into()));
        }
        self.check_ranks(&all().flat_map(|it| &it.ranks).copied().collect::<Vec<_>>())?;
        self.check_measure(all().flat_map(|part| &part.measures).map(String::as_str).collect())?;
        let times = parts.iter().flat_map(|(choices, offsets)| {
            choices.times.iter().map(|(source, times)| {
                let by = offsets[*source as usize];
                times.start.saturating_add(by)..times.end.saturating_add(by)
            })
        });
        let Periods(times) = Periods::new(times.collect());
        match &self.steps {
            Some(numbers) if times.is_empty() => {
                Err(absent("step", *numbers.start(), all().flat_map(|it| &it.steps).copied()))
            }
            _ => Ok(times),
        }
    }

    /// What is said of a selection that keeps nothing. `source` is the trace's first.
    pub fn left_nothing(source: String) -> Problem {
        note(source, "empty_selection", 1, EMPTY)
    }
}
