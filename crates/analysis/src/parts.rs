//! Fits together the parts of a trace that were each read alone, as loading them together would.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tracewell_model::{
    Choices, NO_WALL_CLOCK, Problem, Selection, Severity, TimeSpan, Trace, Unselectable,
    starting_offsets,
};

use crate::clocks::{self, Marks};

/// Where a part comes in the whole: whether it has no rank, its rank, its file, and its place in that.
pub type Order = (bool, Option<i32>, usize, usize);

/// What the others need to know of a part, before any selection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// What problems call it.
    pub name: String,
    /// The path of its first source.
    pub first_source: String,
    /// How many ids it takes.
    pub slices: u64,
    problems: Vec<Problem>,
    /// By source.
    spans: Vec<Option<TimeSpan>>,
    marks: Marks,
    choices: Choices,
}

impl Outline {
    /// Works it out.
    pub fn of(name: String, trace: &Trace, selection: &Selection) -> Self {
        Self {
            name,
            first_source: trace.sources.first().map(|it| it.path.clone()).unwrap_or_default(),
            slices: trace.slices.ts.len() as u64,
            problems: trace.problems.clone(),
            spans: clocks::spans(trace),
            marks: Marks::of(trace),
            choices: trace.choices(selection),
        }
    }
}

/// What a part needs to know of the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    /// What to add to the clock offset of each of its sources.
    pub offsets: Vec<i64>,
    span: Option<TimeSpan>,
    /// When the selected steps are.
    steps: Vec<Range<i64>>,
}

impl Setting {
    /// Puts a part on the common timeline, and selects from it.
    pub fn select(&self, mut trace: Trace, selection: &Selection) -> Trace {
        trace.shift_sources(|source| self.offsets.get(source as usize).copied());
        trace.span = self.span;
        trace.select_part(selection, &self.steps)
    }
}

/// The trace that some parts make.
pub struct Whole {
    /// As [`Setting::offsets`], for each part.
    pub offsets: Vec<Vec<i64>>,
    /// Those of all parts, in order.
    pub problems: Vec<Problem>,
    span: Option<TimeSpan>,
    steps: Vec<Range<i64>>,
}

impl Whole {
    /// `parts` are in their [`Order`].
    pub fn of(parts: &[&Outline], selection: &Selection) -> Result<Self, Unselectable> {
        let start = |it: &&Outline| it.spans.iter().flatten().map(|span| span.start).min();
        let starting = starting_offsets(&parts.iter().map(start).collect::<Vec<_>>());
        let mut problems = Vec::new();
        let mut marks = Vec::new();
        for (part, offset) in parts.iter().zip(&starting) {
            let own = part.problems.iter();
            let earlier = own.take_while(|it| it.source == part.name && it.kind != "loose_flow");
            let (earlier, later) = part.problems.split_at(earlier.count());
            problems.extend_from_slice(earlier);
            problems.extend(offset.map(|_| {
                Problem::new(part.name.clone(), Severity::Note, "no_wall_clock", NO_WALL_CLOCK)
            }));
            problems.extend_from_slice(later);
            marks.push((&part.marks, part.spans.len(), offset.unwrap_or(0)));
        }
        let offsets = clocks::offsets(&marks);
        let span = join(parts.iter().zip(&offsets).map(|(it, by)| (&it.spans[..], &by[..])));
        let choices: Vec<_> =
            parts.iter().zip(&offsets).map(|(it, by)| (&it.choices, &by[..])).collect();
        let steps = selection.survey(span, &choices)?;
        Ok(Self { offsets, problems, span, steps })
    }

    /// That of the part with this index.
    pub fn setting(&self, part: usize) -> Setting {
        Setting { offsets: self.offsets[part].clone(), span: self.span, steps: self.steps.clone() }
    }
}

/// The span of some parts, from the spans of their sources and what each is shifted by.
pub fn join<'a>(
    parts: impl Iterator<Item = (&'a [Option<TimeSpan>], &'a [i64])>,
) -> Option<TimeSpan> {
    let shifted = |(span, &by): (&Option<TimeSpan>, &i64)| Some((*span)?.shifted(by));
    parts.flat_map(|(spans, by)| spans.iter().zip(by)).filter_map(shifted).reduce(TimeSpan::union)
}
