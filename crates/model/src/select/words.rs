//! Says what was selected.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Selection;
use crate::Trace;

impl Selection {
    /// As in "steps 5..7, rank 0". None if it keeps everything.
    pub fn describe(&self) -> Option<String> {
        let time = |ns: i64| format!("{:?}", Duration::from_nanos(ns.max(0) as u64));
        let window = match (self.from.map(time), self.until.map(time)) {
            (Some(from), Some(until)) => Some(format!("from {from} until {until}")),
            (Some(from), None) => Some(format!("from {from}")),
            (None, until) => until.map(|until| format!("until {until}")),
        };
        let parts = [
            numbers("step", self.steps.as_slice()),
            numbers("rank", &self.ranks),
            window,
            self.least_ns.map(|least| format!("slices of at least {}", time(least))),
            self.measure.as_ref().map(|name| format!("the measure {name}")),
        ];
        joined(parts, ", ")
    }
}

impl Trace {
    /// Which part of a larger trace this is, if it was selected now or before it was converted.
    pub fn describe_selection(&self) -> Option<String> {
        let all: BTreeSet<&String> = self.sources.iter().flat_map(|it| &it.selection).collect();
        joined(all.into_iter().cloned().map(Some), "; ")
            .or_else(|| self.ids.as_ref().map(|_| "a stored part of a larger trace".into()))
    }

    /// Has each source remember it, so that a converted file can say so too.
    pub(super) fn note_selection(&mut self, description: Option<String>) {
        for source in &mut self.sources {
            source.selection =
                joined([source.selection.take(), description.clone()], "; of that, ");
        }
    }
}

pub(super) fn joined(
    parts: impl IntoIterator<Item = Option<String>>,
    separator: &str,
) -> Option<String> {
    parts.into_iter().flatten().reduce(|text, part| text + separator + &part)
}

fn numbers<T: Display + PartialEq>(noun: &str, ranges: &[RangeInclusive<T>]) -> Option<String> {
    let is_single = |range: &RangeInclusive<T>| range.start() == range.end();
    let written = ranges.iter().map(|range| match is_single(range) {
        true => Some(range.start().to_string()),
        false => Some(format!("{}..{}", range.start(), range.end())),
    });
    let ending = if matches!(ranges, [only] if is_single(only)) { "" } else { "s" };
    joined(written, ",").map(|list| format!("{noun}{ending} {list}"))
}
