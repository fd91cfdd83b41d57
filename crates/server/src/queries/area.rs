//! A stretch of time on some tracks.

use std::ops::{Range, RangeInclusive};

use serde::Deserialize;

use crate::session::Snapshot;

/// What is not given does not narrow it.
#[derive(Clone, Default, Deserialize, PartialEq)]
pub struct Area {
    from: Option<i64>,
    until: Option<i64>,
    tracks: Option<Tracks>,
}

/// Written as `0-3,7`.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(try_from = "String")]
struct Tracks(Vec<RangeInclusive<usize>>);

impl TryFrom<String> for Tracks {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let ranges = text.split(',').filter(|part| !part.is_empty()).map(range);
        ranges.collect::<Option<_>>().map(Self).ok_or(format!("{text:?} is no list like 0-3,7"))
    }
}

impl Area {
    pub fn is_timed(&self) -> bool {
        self.from.or(self.until).is_some()
    }

    /// For each track, whether it is chosen.
    pub fn tracks(&self, snapshot: &Snapshot) -> Vec<bool> {
        let mut chosen = vec![self.tracks.is_none(); snapshot.trace.tracks.len()];
        for range in self.tracks.iter().flat_map(|tracks| &tracks.0) {
            let end = range.end().saturating_add(1).min(chosen.len());
            chosen[end.min(*range.start())..end].fill(true);
        }
        chosen
    }

    /// Tells the slices that its sums leave out: mirrors, unless its tracks hold nothing else.
    pub fn leaves_out<'a>(&self, snapshot: &'a Snapshot) -> impl Fn(usize) -> bool + use<'a> {
        let (trace, mirrors) = (&*snapshot.trace, &snapshot.index.mirrors);
        let chosen = (0..).zip(self.tracks(snapshot)).filter(|&(_, is_chosen)| is_chosen);
        let has_company = mirrors.have_company(trace, chosen.map(|(track, _)| track));
        move |slice| has_company && mirrors.contains(trace, slice as u32)
    }

    /// Its times on a track's clock.
    pub fn on(&self, snapshot: &Snapshot, track: u32) -> Range<i64> {
        self.window(|time| snapshot.absolute(track, time))
    }

    /// Its times on the corrected clock.
    pub fn corrected(&self, snapshot: &Snapshot) -> Range<i64> {
        self.window(|time| time.saturating_add(snapshot.origin()))
    }

    fn window(&self, convert: impl Fn(i64) -> i64) -> Range<i64> {
        let start = self.from.map_or(i64::MIN, &convert);
        start..self.until.map_or(i64::MAX, &convert).max(start)
    }
}
