//! From drafts to a trace.

mod crossings;
mod flows;
mod layout;
mod nest;
mod operations;
mod outliers;
mod pair;
mod prepare;
mod tracks;
mod window;

use arrow_buffer::BooleanBufferBuilder;
use rayon::prelude::*;

use self::prepare::{Prepared, prepare};
use crate::args::Args;
use crate::draft::Selected;
use crate::{
    Draft, Ids, MAX_EVENTS, Names, Selection, Severity, Slices, TimeSpan, Trace, WALL_CLOCK_NS,
};

/// How many slices of one track make a job for one thread.
const BLOCK: usize = 1 << 18;

/// The sources together hold more than [`MAX_EVENTS`].
#[derive(Debug, thiserror::Error)]
#[error("the traces hold {0} events together, and the limit is {MAX_EVENTS}; open fewer at once")]
pub struct TooManyEvents(pub u64);

impl Trace {
    /// One timeline of all `drafts`.
    pub fn build(mut drafts: Vec<Draft>) -> Result<Self, TooManyEvents> {
        let events = drafts.iter().map(|draft| u64::from(draft.events)).sum();
        if events > u64::from(MAX_EVENTS) {
            return Err(TooManyEvents(events));
        }
        drafts.sort_by_cached_key(|draft| {
            let rank = draft.least_rank();
            (rank.is_none(), rank)
        });
        // Among others, a stored selection is a trace like any other.
        let selected = match &mut drafts[..] {
            [only] => only.selected.take(),
            _ => None,
        };
        let mut prepared: Vec<Prepared> = drafts.into_par_iter().map(prepare).collect();
        let offsets = align_clocks(&mut prepared);

        let mut names = Names::default();
        let renumberings: Vec<_> = prepared
            .iter_mut()
            .map(|source| names.absorb(std::mem::take(&mut source.draft.names)))
            .collect();
        let mut tables = tracks::Tables::default();
        let mut args = Args::default();
        let mut first_event = 0;
        for ((source, ids), &offset) in prepared.iter_mut().zip(&renumberings).zip(&offsets) {
            tables.add(source, offset, ids, first_event);
            args.append(&mut source.draft.args, first_event);
            first_event += source.draft.events;
        }
        let ((mut slices, rows), ()) = rayon::join(
            || layout::lay_out(tables.parts),
            || {
                prepared
                    .par_iter_mut()
                    .zip(&renumberings)
                    .for_each(|(source, ids)| source.chain_flows(&names, ids))
            },
        );
        crossings::clear_self_times(&mut slices, &rows, &names);
        let links = resolve_events(&mut prepared, &mut slices, &names);
        let clipped = window::restore(&prepared, &mut slices);
        let (counters, samples) = tables.points.into_columns();

        let covered = || {
            prepared.iter().zip(&offsets).filter_map(|(source, &by)| Some((source.coverage?, by)))
        };
        let span =
            covered().map(|(coverage, by)| coverage.span.shifted(by)).reduce(TimeSpan::union);
        let extent =
            covered().map(|(coverage, by)| coverage.extent.shifted(by)).reduce(TimeSpan::union);
        let problems = prepared
            .into_iter()
            .flat_map(|Prepared { draft, .. }| draft.problems.into_rows(&draft.path))
            .collect();
        let sizes =
            [slices.ts.len(), tables.tracks.len(), tables.processes.len(), tables.frames.len()];
        let ids = selected.map(|Selected { ids, self_dur }| {
            let stored = [&ids.slices, &ids.tracks, &ids.processes, &ids.frames].map(Vec::len);
            if sizes == stored && self_dur.len() == sizes[0] {
                slices.self_dur = self_dur.into();
                return ids;
            }
            let [slices, tracks, processes, frames] = sizes.map(|size| (0..size as u32).collect());
            Ids { slices, tracks, processes, frames }
        });
        Ok(Self {
            ids,
            clipped,
            selection: Selection::default(),
            sources: tables.sources,
            processes: tables.processes,
            tracks: tables.tracks,
            rows,
            slices,
            counters,
            samples,
            frames: tables.frames,
            flows: flows::columns(links),
            names,
            args,
            problems,
            span,
            extent,
        })
    }
}

/// What is said of a source that [`starting_offsets`] moves.
pub const NO_WALL_CLOCK: &str =
    "has no wall clock, so the timeline starts it where the other sources start";

/// The clock offset of each source that has no wall clock, given where all start. It is to start where
/// those with one start or, if none has one, with the earliest.
pub fn starting_offsets(starts: &[Option<i64>]) -> Vec<Option<i64>> {
    let known = || starts.iter().flatten().copied();
    let first = known().min_by_key(|&start| (start < WALL_CLOCK_NS, start));
    let first = first.filter(|_| known().count() > 1);
    starts.iter().map(|own| Some(first? - own.filter(|&start| start < WALL_CLOCK_NS)?)).collect()
}

fn align_clocks(sources: &mut [Prepared]) -> Vec<i64> {
    let starts: Vec<_> = sources.iter().map(|source| Some(source.coverage?.span.start)).collect();
    let note = |(source, offset): (&mut Prepared, Option<i64>)| {
        let (problems, count) = (&mut source.draft.problems, offset.is_some().into());
        problems.add(Severity::Note, "no_wall_clock", count, None, || NO_WALL_CLOCK.into());
        offset.unwrap_or(0)
    };
    sources.iter_mut().zip(starting_offsets(&starts)).map(note).collect()
}

/// Settles all that names a slice by its event number: marks the unfinished and returns the links.
fn resolve_events(
    sources: &mut [Prepared],
    slices: &mut Slices,
    names: &Names,
) -> Vec<flows::Link> {
    let is_settled = |source: &Prepared| {
        source.unfinished.is_empty()
            && source.draft.links.is_empty()
            && source.draft.correlations.is_empty()
    };
    if sources.iter().all(is_settled) {
        return Vec::new();
    }
    let mut slice_of = vec![0; sources.iter().map(|source| source.draft.events as usize).sum()];
    for (slice, &event) in slices.event.iter().enumerate() {
        slice_of[event as usize] = slice as u32;
    }
    let mut unfinished = BooleanBufferBuilder::new(slices.ts.len());
    unfinished.append_n(slices.ts.len(), false);
    let (mut rest, mut links) = (&slice_of[..], Vec::new());
    for source in sources {
        let own;
        (own, rest) = rest.split_at(source.draft.events as usize);
        for &event in &source.unfinished {
            unfinished.set_bit(own[event as usize] as usize, true);
        }
        let found = flows::resolve(
            std::mem::take(&mut source.draft.links),
            &source.draft.correlations,
            own,
            slices,
            names,
        );
        if links.is_empty() { links = found } else { links.extend(found) }
    }
    slices.unfinished = unfinished.finish();
    links
}
