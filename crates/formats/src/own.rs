//! What tracewell adds to the Chrome JSON and the Perfetto traces that it writes, so that they read
//! back as the same tables.
//!
//! Other viewers need small, distinct ids, and slices that nest within each thread. The file gives
//! them those, and keeps the true ones in fields that they ignore.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracewell_model::draft::{DraftProcess, DraftTrack, Selected};
use tracewell_model::{
    Clipped, Draft, FlowKind, Kind, Label, NO_TIME, TimeSpan, Trace, TrackKind, Unit,
};

use crate::export::Layout;
use crate::provenance::Provenance;

const VERSION: u32 = 1;

/// What is said once, before the events.
#[derive(Serialize, Deserialize)]
pub struct Header {
    version: u32,
    /// Each with the pid that it is written under.
    processes: Vec<(u32, DraftProcess)>,
    tracks: Vec<(Written, DraftTrack)>,
    #[serde(default)]
    provenance: Provenance,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    selection: Option<Bounds>,
    /// What was added to all times, for a format that has no negative ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shift_ns: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Bounds {
    span: Option<TimeSpan>,
}

/// How a track is written.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Written {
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

impl Header {
    pub fn of(trace: &Trace, layout: &Layout) -> Self {
        let tracks = trace.tracks.iter().enumerate().map(|(index, track)| {
            let lanes = &layout.lanes[index];
            let written = match track.kind {
                TrackKind::Thread | TrackKind::Async => {
                    Written::Slices(lanes.iter().map(|lane| lane.tid).collect())
                }
                TrackKind::Samples => Written::Samples {
                    tid: lanes[0].tid,
                    unit: trace.samples.unit[track.content.start],
                    timed: trace.is_timed(track),
                },
                TrackKind::Counter => Written::Counter(layout.counter_names[index].clone()),
            };
            (written, track.into())
        });
        let processes = trace.processes.iter().map(Into::into);
        Self {
            version: VERSION,
            processes: layout.pids.iter().copied().zip(processes).collect(),
            tracks: tracks.collect(),
            provenance: Provenance::of(trace),
            selection: trace.ids.as_ref().map(|_| Bounds { span: trace.span }),
            shift_ns: None,
        }
    }
}

/// What is said of one event.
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
    /// On a slice that has lost children to a selection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_dur: Option<i64>,
    /// On a slice that reaches out of a selection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected: Option<Part>,
}

/// The part of a slice that lies within a selection.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// From the slice's start.
    delay: i64,
    dur: i64,
    self_dur: i64,
}

/// Makes the marks of a trace's slices.
pub struct Marks<'a> {
    trace: &'a Trace,
    /// In a selection, the self time that a reader would work out for each slice.
    apparent_self_dur: Vec<i64>,
}

impl<'a> Marks<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        let slices = &trace.slices;
        let mut apparent_self_dur = Vec::new();
        if trace.ids.is_some() {
            apparent_self_dur = slices.dur.to_vec();
            for (&parent, dur) in slices.parent.iter().zip(&slices.dur) {
                if let Some(rest) = apparent_self_dur.get_mut(parent as usize) {
                    *rest -= dur;
                }
            }
        }
        Self { trace, apparent_self_dur }
    }

    /// Without its kind and its flows.
    pub fn of_slice(&self, slice: u32) -> Mark {
        let (slices, at) = (&self.trace.slices, slice as usize);
        let Clipped { ts, dur, self_dur, .. } = self.trace.within_selection(slice);
        let apparent = self.apparent_self_dur.get(at);
        Mark {
            unfinished: slices.unfinished.value(at),
            self_dur: Some(slices.self_dur[at]).filter(|ns| apparent.is_some_and(|sum| sum != ns)),
            selected: (dur < slices.dur[at]).then(|| Part {
                delay: ts - slices.ts[at],
                dur,
                self_dur,
            }),
            ..Mark::default()
        }
    }
}

/// Gathers the header and the marks of a file that is being read.
#[derive(Default)]
pub struct Own {
    header: Option<Header>,
    kinds: HashMap<u32, Kind>,
    unfinished: Vec<u32>,
    event_of: HashMap<u32, u32>,
    flows: Vec<(u32, u32, FlowKind)>,
    self_dur: Vec<(u32, i64)>,
    clipped: Vec<Clipped>,
}

impl Own {
    pub fn describe(&mut self, json: &str) {
        self.header = self.header.take().or_else(|| {
            serde_json::from_str(json).ok().filter(|header: &Header| header.version == VERSION)
        });
    }

    /// Whether tracewell wrote the file.
    pub fn has_header(&self) -> bool {
        self.header.is_some()
    }

    pub fn mark(&mut self, event: Option<u32>, mark: Mark) {
        self.kinds.extend(event.zip(mark.kind));
        self.unfinished.extend(event.filter(|_| mark.unfinished));
        self.event_of.extend(mark.id.zip(event));
        self.flows.extend(mark.flow);
        self.self_dur.extend(event.zip(mark.self_dur));
        if let Some((slice, Part { delay, dur, self_dur })) = event.zip(mark.selected) {
            self.clipped.push(Clipped { slice, ts: delay, dur, self_dur });
        }
    }

    /// `name` and `format` are those of the file.
    pub fn restore(self, draft: &mut Draft, name: &str, format: &str) {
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
        let Some(header) = self.header else { return };
        draft.correlations.clear();
        header.provenance.restore(draft, name, format);
        draft.base_ns = draft.base_ns.saturating_sub(header.shift_ns.unwrap_or(0));
        if let Some(Bounds { span }) = header.selection {
            draft.selected = Some(Selected::default());
            let window = &mut draft.window;
            (window.span, window.clipped, window.self_dur) = (span, self.clipped, self.self_dur);
        }

        let by_pid: HashMap<Option<String>, u32> =
            draft.processes.iter().map(|process| process.pid.clone()).zip(0..).collect();
        let last_source = draft.origins.len().saturating_sub(1) as u32;
        let processes: Vec<Option<u32>> = (header.processes.into_iter().zip(0..))
            .map(|((pid, process), sort_index)| {
                let index = *by_pid.get(&Some(pid.to_string()))?;
                let source = process.source.min(last_source);
                draft.processes[index as usize] = DraftProcess { source, sort_index, ..process };
                Some(index)
            })
            .collect();
        let mut written_tracks = WrittenTracks::of(draft);
        for ((written, track), sort_index) in header.tracks.into_iter().zip(0..) {
            if let Some(&Some(process)) = processes.get(track.process as usize) {
                let track = DraftTrack { process, sort_index, ..track };
                let track = written_tracks.gather(written, track, draft);
                draft.tracks.push(track);
            }
        }
    }
}

/// The draft's tracks as they were read: by process, by whether they are counters, and by tid or name.
struct WrittenTracks(HashMap<(u32, bool, String), usize>);

impl WrittenTracks {
    fn of(draft: &Draft) -> Self {
        let key = |track: &DraftTrack| {
            let is_counter = track.kind == TrackKind::Counter;
            let id = if is_counter { &track.name } else { &track.tid };
            (track.process, is_counter, id.clone().unwrap_or_default())
        };
        Self(draft.tracks.iter().map(key).zip(0..).collect())
    }

    /// Moves into `track` the events that were written for it.
    fn gather(&mut self, written: Written, mut track: DraftTrack, draft: &mut Draft) -> DraftTrack {
        let process = track.process;
        let mut find = |is_counter: bool, id: String| self.0.remove(&(process, is_counter, id));
        match written {
            Written::Slices(tids) => {
                if track.kind != TrackKind::Async {
                    track.kind = TrackKind::Thread;
                }
                for (tid, lane) in tids.into_iter().zip(0..) {
                    let Some(at) = find(false, tid.to_string()) else { continue };
                    let mut spans = std::mem::take(&mut draft.tracks[at].spans);
                    // A selection may lack the slices that kept the lanes from nesting.
                    if (track.kind == TrackKind::Async || draft.selected.is_some()) && lane > 0 {
                        draft.families.extend(spans.iter().map(|span| (span.event, lane)));
                    }
                    if lane == 0 { track.spans = spans } else { track.spans.append(&mut spans) }
                }
            }
            Written::Samples { tid, unit, timed } => {
                track.kind = TrackKind::Samples;
                if let Some(at) = find(false, tid.to_string()) {
                    track.samples = std::mem::take(&mut draft.tracks[at].samples);
                }
                for sample in &mut track.samples {
                    (sample.unit, sample.ts) = (unit, if timed { sample.ts } else { NO_TIME });
                }
            }
            Written::Counter(name) => {
                track.kind = TrackKind::Counter;
                if let Some(at) = find(true, name) {
                    track.values = std::mem::take(&mut draft.tracks[at].values);
                }
            }
        }
        track
    }
}
