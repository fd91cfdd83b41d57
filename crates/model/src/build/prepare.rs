//! Everything that can be done to one source without knowing the others.

use foldhash::HashMap;
use rayon::prelude::*;

use super::crossings::Roles;
use super::flows;
use super::nest::{self, Nesting};
use super::operations;
use super::outliers::{self, Coverage};
use super::pair::{Paired, pair};
use crate::draft::{DraftTrack, FlowPoint, Span};
use crate::names::Renumbering;
use crate::{Draft, MAX_TIME, NO_TIME, Names, Problems, Severity, TimeSpan, TrackKind};

/// A draft whose slices all have a length and a row, and whose tracks are in time order.
pub(super) struct Prepared {
    pub draft: Draft,
    /// One for each of the draft's tracks.
    pub nestings: Vec<Nesting>,
    /// The event numbers of the slices whose end was never seen.
    pub unfinished: Vec<u32>,
    /// The bound flow points of each track.
    points: Vec<Vec<FlowPoint>>,
    /// With the base time added.
    pub coverage: Option<Coverage>,
}

pub(super) fn prepare(mut draft: Draft) -> Prepared {
    let paired = draft
        .tracks
        .par_iter_mut()
        .map(|track| pair(&mut track.spans, std::mem::take(&mut track.ends), &draft.names))
        .reduce(Paired::default, Paired::join);
    let paired_async = operations::place(&mut draft);
    let Paired { strays, with_args } = paired.join(paired_async);
    draft.args.set_ends(with_args);
    if let Some(first) = strays.iter().min_by_key(|end| end.offset) {
        draft.problems.add(
            Severity::Loss,
            "end_without_begin",
            strays.len() as u64,
            Some(first.offset),
            || {
                let name = draft.names.name(first.label);
                format!("an end (\"{name:.80}\") has no begin, so its slice is missing")
            },
        );
    }

    let coverage = outliers::coverage(&draft.tracks);
    let source_end = coverage.map_or(0, |coverage| coverage.span.end);
    let roles = Roles::of(&draft.names);
    let (nestings, unfinished): (Vec<Nesting>, Vec<Vec<u32>>) = draft
        .tracks
        .par_iter_mut()
        .map(|track| {
            let unfinished = finish_open(&mut track.spans, source_end);
            let keeps_families = track.kind == TrackKind::Async || draft.window.span.is_some();
            let families = keeps_families.then_some(&draft.families);
            (arrange(track, families, roles.as_ref()), unfinished)
        })
        .unzip();
    let mut unfinished = unfinished.concat();

    let points =
        draft.tracks.iter_mut().map(|track| std::mem::take(&mut track.flow_points)).collect();

    let problems = &mut draft.problems;
    problems.add(Severity::Repair, "unfinished", unfinished.len() as u64, None, || {
        "a slice has no end; it is marked unfinished and runs to the end of the trace".into()
    });
    let coverage = coverage.map(|coverage| rebase(coverage, &mut draft.base_ns, problems));
    unfinished.append(&mut draft.unfinished);
    if let Some(Coverage { extent, .. }) = coverage {
        drop_impossible_offsets(&mut draft, extent);
    }
    let coverage = coverage.map(|coverage| match draft.window.span {
        Some(span) if span.start <= span.end && span.union(coverage.extent) == coverage.extent => {
            Coverage { span, extent: span, ..coverage }
        }
        _ => coverage,
    });
    Prepared { draft, nestings, unfinished, points, coverage }
}

impl Prepared {
    /// Turns `points` into links, once the draft's names have moved into the trace's.
    pub fn chain_flows(&mut self, names: &Names, ids: &Renumbering) {
        let name_of = |label: u32| names.label(ids.labels[label as usize]).name;
        let (links, loose) = flows::chain(std::mem::take(&mut self.points).concat(), name_of);
        self.draft.links.extend(links);
        self.draft.problems.add(Severity::Note, "loose_flow", loose, None, || {
            "a flow event has no partner, or no slice at its time, so it links nothing".into()
        });
    }
}

/// Runs the slices without an end to `source_end`, and returns their event numbers.
fn finish_open(spans: &mut [Span], source_end: i64) -> Vec<u32> {
    let open = spans.par_iter_mut().with_min_len(super::BLOCK).filter(|span| span.dur < 0);
    open.map(|span| {
        span.dur = (source_end - span.ts).max(0);
        span.event
    })
    .collect()
}

fn arrange(
    track: &mut DraftTrack,
    families: Option<&HashMap<u32, u32>>,
    roles: Option<&Roles>,
) -> Nesting {
    track.values.sort_by_key(|&(ts, _)| ts);
    track.samples.sort_by_key(|sample| sample.ts);
    // Weights are matched to samples by their place, which a lost sample would upset.
    let untimed = track.samples.partition_point(|sample| sample.ts == NO_TIME);
    let is_untimed = untimed > 0 && untimed == track.samples.len();
    track.measures.retain(|measure| is_untimed && measure.weights.len() == untimed);
    if !track.rows.is_empty() && nest::is_laid_out(&track.spans, &track.rows) {
        return Nesting { row_of: Vec::new(), rows: std::mem::take(&mut track.rows) };
    }
    nest::sort(&mut track.spans);
    let DraftTrack { spans, flow_points, .. } = track;
    let displaced =
        |roles: &Roles| Some(roles.displaced(spans)).filter(|events| !events.is_empty());
    let nest = || match families {
        Some(families) => nest::nest(spans, |span| families.get(&span.event).copied().unwrap_or(0)),
        None => {
            match roles.and_then(displaced) {
                Some(displaced) => nest::nest(spans, |span| {
                    if displaced.contains(&span.event) { nest::DISPLACED } else { 0 }
                }),
                None => nest::nest(spans, |_| 0),
            }
        }
    };
    rayon::join(nest, || flows::bind(flow_points, spans)).0
}

fn rebase(coverage: Coverage, base_ns: &mut i64, problems: &mut Problems) -> Coverage {
    problems.add(Severity::Note, "outlier", coverage.outliers, None, || {
        "an event's time is far from all others; it is kept, but the trace's start and end ignore it".into()
    });
    let extent = coverage.extent.shifted(*base_ns);
    if extent.start < -MAX_TIME || extent.end > MAX_TIME {
        problems.add(Severity::Repair, "base_time", 1, None, || {
            format!("the base time {base_ns} would put events out of range, and is not added")
        });
        *base_ns = 0;
        return coverage;
    }
    Coverage { span: coverage.span.shifted(*base_ns), extent, ..coverage }
}

/// `extent` includes the clock offsets, which the trace's own times will not.
fn drop_impossible_offsets(draft: &mut Draft, extent: TimeSpan) {
    for offset in draft.processes.iter_mut().map(|process| &mut process.clock_offset_ns) {
        let fits = |ts: i64| (-MAX_TIME..=MAX_TIME).contains(&ts.saturating_sub(*offset));
        if !(fits(extent.start) && fits(extent.end)) {
            draft.problems.add(Severity::Repair, "clock_offset", 1, None, || {
                format!("the clock offset {offset} would put events out of range, and is left out")
            });
            *offset = 0;
        }
    }
}
