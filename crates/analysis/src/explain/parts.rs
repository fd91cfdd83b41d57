//! The explanation of a trace whose parts were each summed up alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use tracewell_model::{Ending, MAX_EVENTS, Trace};

use super::summary::{Framework, Summary};
use super::{Explanation, combine, summarise};
use crate::coverage::Coverage;
use crate::text::brief;

/// A slice as a report lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// Shortened.
    pub name: String,
    /// That of its process.
    pub rank: Option<i32>,
    /// From the start of the trace.
    pub start_ns: i64,
    /// Its length.
    pub dur_ns: i64,
    source: u32,
}

impl Evidence {
    /// The slice that users know by `id`.
    pub fn of(trace: &Trace, id: u32) -> Option<Self> {
        Self::since(trace.span?.start, trace, id)
    }

    fn since(origin: i64, trace: &Trace, id: u32) -> Option<Self> {
        let at = trace.slice_of(id)? as usize;
        let process = trace.process_of(trace.slices.track[at]);
        let start = trace.slices.ts[at].saturating_add(process.clock_offset_ns);
        Some(Self {
            name: brief(trace.name(at as u32)),
            rank: process.rank,
            start_ns: start.saturating_sub(origin),
            dur_ns: trace.slices.dur[at],
            source: process.source,
        })
    }
}

/// What is kept of one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    summaries: Vec<Summary>,
    /// With those of ranks that are not selected: another part may have a process of theirs.
    endings: Vec<Ending>,
    ranks: BTreeSet<Option<i32>>,
    is_selection: bool,
    /// Each starts on the part's own clock.
    evidence: BTreeMap<u32, Evidence>,
}

/// A digest, and where its part lies in the whole.
pub struct Placed {
    /// The digest.
    pub digest: Digest,
    /// How many slices the part has before any selection.
    pub slices: u64,
    /// By source, what takes the part's times to the time since the trace's start.
    pub offsets: Vec<i64>,
}

impl Digest {
    /// With `for_report`, it describes each slice that may turn out to be evidence.
    pub fn of(trace: &Trace, for_report: bool) -> Self {
        let mut summaries = if trace.tracks.is_empty() { Vec::new() } else { summarise(trace) };
        let mut evidence = BTreeMap::new();
        for summary in &mut summaries {
            summary.endings.clear();
            if for_report {
                let describe = |id: &mut u32| Some((*id, Evidence::since(0, trace, *id)?));
                evidence.extend(summary.ids().filter_map(describe));
            }
        }
        Self {
            summaries,
            endings: trace.endings().filter(|it| it.is_abnormal()).cloned().collect(),
            ranks: trace.processes.iter().map(|it| it.rank).collect(),
            is_selection: trace.ids.is_some(),
            evidence,
        }
    }
}

/// What [`Explanation::of`] gives for all `parts` loaded together, and the slices that it may name.
pub fn combine_parts(
    parts: Vec<Placed>,
    coverage: Coverage,
) -> (Explanation, HashMap<u32, Evidence>) {
    let has_ids = parts.iter().map(|it| it.slices).sum::<u64>() <= MAX_EVENTS.into();
    let ranks: BTreeSet<_> = parts.iter().flat_map(|it| &it.digest.ranks).copied().collect();
    let (mut summaries, mut endings, mut evidence) = (Vec::new(), Vec::new(), HashMap::new());
    let mut first = 0;
    for Placed { mut digest, slices, offsets } in parts {
        if has_ids {
            digest.summaries.iter_mut().flat_map(Summary::ids).for_each(|id| *id += first);
            evidence.extend(digest.evidence.into_iter().map(|(id, it)| {
                let start_ns = it.start_ns.saturating_add(offsets[it.source as usize]);
                (id + first, Evidence { start_ns, ..it })
            }));
            first += slices as u32;
        }
        digest.endings.retain(|it| !digest.is_selection || ranks.contains(&it.rank));
        endings.append(&mut digest.endings);
        summaries.append(&mut digest.summaries);
    }
    // One framework speaks for a job, but a Legion run is summed up in a way of its own.
    let is_common = |it: Framework| !matches!(it, Framework::Other | Framework::Legion);
    if let Some(framework) = summaries.iter().map(|it| it.framework).find(|&it| is_common(it)) {
        let others = summaries.iter_mut().filter(|it| it.framework != Framework::Legion);
        others.for_each(|it| it.framework = framework);
    }
    summaries.sort_by_key(|it| it.rank);
    if summaries.is_empty() {
        summaries.push(Summary::default());
    }
    summaries[0].endings = endings;
    let mut explanation = combine(&summaries, coverage);
    if !has_ids {
        let note = "The files hold too many slices to be numbered together, so each id counts within its own rank's file.";
        explanation.notes.push(note.into());
    }
    (explanation, evidence)
}
