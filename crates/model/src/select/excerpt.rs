//! A selection that leaves the trace as it is.

use std::ops::Range;
use std::sync::Arc;

use super::{Kept, Periods, Selection, Unselectable, subset, words};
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
        let mut part = subset::of(self.without_args(), &kept, is_timed, clipped);
        part.note_selection(self.describe_area(&window, tracks));
        self.lend_args(Self { span, extent: span, ..part })
    }

    /// A copy of what [`Self::select`] would leave.
    pub fn selected(&self, selection: &Selection) -> Result<Self, Unselectable> {
        let (kept, window) = self.kept_by(selection)?;
        Ok(self.lend_args(self.without_args().narrow(selection, kept, &window)))
    }

    fn describe_area(&self, window: &Range<i64>, tracks: &[bool]) -> Option<String> {
        let since_start = |time: i64| {
            let span = self.span.filter(|_| time != i64::MIN && time != i64::MAX)?;
            Some(time.saturating_sub(span.start))
        };
        let (from, until) = (since_start(window.start), since_start(window.end));
        let chosen = tracks.iter().filter(|&&is_chosen| is_chosen).count();
        let tracks =
            (chosen < tracks.len()).then(|| format!("{chosen} of {} tracks", tracks.len()));
        words::joined([Selection { from, until, ..Selection::default() }.describe(), tracks], ", ")
    }

    /// Gives a part of this trace a copy of its slices' arguments.
    fn lend_args(&self, part: Self) -> Self {
        let mut events = part.slices.event.to_vec();
        events.sort_unstable();
        events.dedup();
        let (mut reader, mut writer) = (self.args.reader(), Writer::default());
        for event in events {
            if let Some(json) = reader.json(event) {
                writer.push(event, json.as_bytes());
            }
        }
        Self { args: std::mem::take(writer.finish()), ..part }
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
            clipped: self.clipped.clone(),
            selection: self.selection.clone(),
            ..*self
        }
    }
}
