//! What tracewell adds to the Chrome JSON that it writes, so that it reads back as the same tables.
//!
//! Other viewers need small, distinct ids, and slices that nest within each thread. The file gives
//! them those, and keeps the true ones under keys that they ignore.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracewell_model::draft::{DraftProcess, DraftTrack};
use tracewell_model::{Draft, FlowKind, Kind, Label, NO_TIME, TrackKind, Unit};

use super::tracks::Tracks;

pub const VERSION: u32 = 1;

/// The member `tracewell` beside the events.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    /// Each with the pid that it is written under.
    pub processes: Vec<(u32, DraftProcess)>,
    pub tracks: Vec<(Written, DraftTrack)>,
}

/// How a track is written.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Written {
    /// As a thread for each lane.
    Slices(Vec<u32>),
    Samples {
        tid: u32,
        unit: Unit,
        timed: bool,
    },
    /// Under this name.
    Counter(String),
}

/// The member `tracewell` of an event.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// Where name and category would suggest another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// On a slice that a flow touches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    /// On a flow's start: the ids of its two slices, which a time alone may not single out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<(u32, u32, FlowKind)>,
}

#[derive(Default)]
pub struct Own {
    header: Option<Header>,
    kinds: HashMap<u32, Kind>,
    unfinished: Vec<u32>,
    event_of: HashMap<u32, u32>,
    flows: Vec<(u32, u32, FlowKind)>,
}

impl Own {
    pub fn describe(&mut self, json: &str) {
        self.header = self.header.take().or_else(|| {
            serde_json::from_str(json).ok().filter(|header: &Header| header.version == VERSION)
        });
    }

    pub fn mark(&mut self, event: Option<u32>, mark: Mark) {
        self.kinds.extend(event.zip(mark.kind));
        self.unfinished.extend(event.filter(|_| mark.unfinished));
        self.event_of.extend(mark.id.zip(event));
        self.flows.extend(mark.flow);
    }

    /// Says whether tracewell wrote the file.
    pub fn restore(self, draft: &mut Draft, tracks: &mut Tracks) -> bool {
        draft.unfinished = self.unfinished;
        let link =
            |(out, into, kind)| Some((*self.event_of.get(&out)?, *self.event_of.get(&into)?, kind));
        draft.links.extend(self.flows.iter().copied().filter_map(link));
        for span in draft
            .tracks
            .iter_mut()
            .filter(|_| !self.kinds.is_empty())
            .flat_map(|track| &mut track.spans)
        {
            if let Some(&kind) = self.kinds.get(&span.event) {
                span.label =
                    draft.names.intern_label(Label { kind, ..draft.names.label(span.label) });
            }
        }
        let Some(header) = self.header else { return false };
        draft.correlations.clear();
        let processes: Vec<u32> = (header.processes.into_iter().zip(0..))
            .map(|((pid, process), sort_index)| {
                let index = tracks.process(draft, pid.to_string().as_bytes());
                draft.processes[index as usize] = DraftProcess { source: 0, sort_index, ..process };
                index
            })
            .collect();
        for ((written, track), sort_index) in header.tracks.into_iter().zip(0..) {
            if let Some(&process) = processes.get(track.process as usize) {
                let track =
                    gather(written, DraftTrack { process, sort_index, ..track }, draft, tracks);
                draft.tracks.push(track);
            }
        }
        true
    }
}

/// Moves into `track` the events that were written for it.
fn gather(
    written: Written,
    mut track: DraftTrack,
    draft: &mut Draft,
    tracks: &mut Tracks,
) -> DraftTrack {
    let mut find = |kind, key: String, draft: &mut Draft| {
        tracks.track(draft, track.process, kind, Some(key)) as usize
    };
    match written {
        Written::Slices(tids) => {
            track.kind =
                if track.kind == TrackKind::Async { TrackKind::Async } else { TrackKind::Thread };
            for (tid, lane) in tids.into_iter().zip(0..) {
                let at = find(TrackKind::Thread, tid.to_string(), draft);
                let mut spans = std::mem::take(&mut draft.tracks[at].spans);
                if track.kind == TrackKind::Async && lane > 0 {
                    draft.families.extend(spans.iter().map(|span| (span.event, lane)));
                }
                if lane == 0 { track.spans = spans } else { track.spans.append(&mut spans) }
            }
        }
        Written::Samples { tid, unit, timed } => {
            let at = find(TrackKind::Thread, tid.to_string(), draft);
            (track.kind, track.samples) =
                (TrackKind::Samples, std::mem::take(&mut draft.tracks[at].samples));
            for sample in &mut track.samples {
                (sample.unit, sample.ts) = (unit, if timed { sample.ts } else { NO_TIME });
            }
        }
        Written::Counter(name) => {
            let at = find(TrackKind::Counter, name, draft);
            (track.kind, track.values) =
                (TrackKind::Counter, std::mem::take(&mut draft.tracks[at].values));
        }
    }
    track
}
