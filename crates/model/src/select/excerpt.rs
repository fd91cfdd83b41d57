//! A selection that leaves the trace as it is.

use std::ops::Range;
use std::sync::Arc;

use super::{Kept, Periods, subset};
use crate::Trace;
use crate::args::{Args, Writer};

impl Trace {
    /// A copy of what touches `window`, on the corrected clock, on the tracks that are chosen.
    pub fn excerpt(&self, window: Range<i64>, tracks: &[bool]) -> Self {
        let is_timed = window != (i64::MIN..i64::MAX);
        let periods = Arc::new(Periods::new(vec![window.clone()]));
        let is_kept = |at: usize| {
            let Range { start, end } = self.corrected(at);
            tracks[self.slices.track[at] as usize]
                && start < window.end
                && (end > window.start || start >= window.start)
        };
        let kept = Kept {
            slices: (0..self.slices.ts.len()).map(is_kept).collect(),
            periods: tracks.iter().map(|&is_chosen| is_chosen.then(|| periods.clone())).collect(),
        };
        let clipped = self.clip(&kept);
        let span = self.span_of(&kept, &clipped);
        let part = subset::of(self.without_args(), &kept, is_timed, clipped);

        let mut events = part.slices.event.to_vec();
        events.sort_unstable();
        events.dedup();
        let (mut reader, mut writer) = (self.args.reader(), Writer::default());
        for event in events {
            if let Some(json) = reader.json(event) {
                writer.push(event, json.as_bytes());
            }
        }
        Self { args: std::mem::take(writer.finish()), span, extent: span, ..part }
    }

    /// Shares the columns, and copies the small tables.
    fn without_args(&self) -> Self {
        Self {
            sources: self.sources.clone(),
            processes: self.processes.clone(),
            tracks: self.tracks.clone(),
            rows: self.rows.clone(),
            slices: self.slices.clone(),
            counters: self.counters.clone(),
            samples: self.samples.clone(),
            frames: self.frames.clone(),
            flows: self.flows.clone(),
            names: self.names.clone(),
            args: Args::default(),
            problems: self.problems.clone(),
            ids: self.ids.clone(),
            clipped: Vec::new(),
            ..*self
        }
    }
}
