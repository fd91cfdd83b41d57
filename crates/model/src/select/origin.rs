//! Has each source remember which part of it was selected, so that a converted file can say so.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Selection;
use crate::Trace;

impl Selection {
    /// As the command line spells it.
    pub(super) fn as_flags(&self) -> String {
        fn range<T: Display + PartialEq>(range: &RangeInclusive<T>) -> String {
            match (range.start(), range.end()) {
                (first, last) if first == last => first.to_string(),
                (first, last) => format!("{first}..{last}"),
            }
        }
        let time = |ns: i64| format!("{:?}", Duration::from_nanos(ns.unsigned_abs()));
        let ranks: Vec<String> = self.ranks.iter().map(range).collect();
        let flags = [
            ("from", self.from.map(time)),
            ("until", self.until.map(time)),
            ("step", self.steps.as_ref().map(range)),
            ("rank", (!ranks.is_empty()).then(|| ranks.join(","))),
            ("min-duration", self.least_ns.map(time)),
            ("measure", self.measure.clone()),
        ];
        let given =
            flags.into_iter().filter_map(|(flag, text)| Some(format!("--{flag} {}", text?)));
        given.collect::<Vec<_>>().join(" ")
    }
}

impl Trace {
    /// Adds `description` to each source's [`selection`](crate::Source::selection).
    pub fn note_selection(&mut self, description: &str) {
        for source in &mut self.sources {
            source.selection = Some(match source.selection.take() {
                Some(earlier) => format!("{earlier}, then {description}"),
                None => description.to_owned(),
            });
        }
    }

    /// The selections that its sources have been through, now or before they were converted.
    pub fn applied_selection(&self) -> Option<String> {
        let all: BTreeSet<&str> =
            self.sources.iter().filter_map(|source| source.selection.as_deref()).collect();
        (!all.is_empty()).then(|| Vec::from_iter(all).join("; "))
    }
}
