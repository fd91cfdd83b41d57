//! Restores what tracewell added to a Chrome JSON or Perfetto file that it wrote.

use foldhash::HashMap;
use tracewell_model::parsed::{ParsedClip, ParsedProcess, ParsedTrack, Selected};
use tracewell_model::{FlowKind, Kind, Label, NO_TIME, Nanos, ParsedFile, SliceId, TrackKind};

use crate::schema::extension::{Header, Mark, SelectedPart, SelectionBounds, VERSION, Written};

/// Gathers the header and the marks of a file that is being read.
#[derive(Default)]
pub(crate) struct RoundTrip {
    header: Option<Header>,
    kinds: HashMap<u32, Kind>,
    unfinished: Vec<u32>,
    event_of: HashMap<SliceId, u32>,
    flows: Vec<(SliceId, SliceId, FlowKind)>,
    self_dur: Vec<(u32, i64)>,
    clipped: Vec<ParsedClip>,
}

impl RoundTrip {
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
        self.self_dur.extend(event.zip(mark.self_dur.map(Nanos::ns)));
        if let Some((slice, SelectedPart { delay, dur, self_dur })) = event.zip(mark.selected) {
            self.clipped.push(ParsedClip {
                slice,
                ts: delay.ns(),
                dur: dur.ns(),
                self_dur: self_dur.ns(),
            });
        }
    }

    /// `name` and `format` are those of the file.
    pub fn restore(self, parsed: &mut ParsedFile, name: &str, format: &str) {
        parsed.unfinished = self.unfinished;
        let link =
            |(out, into, kind)| Some((*self.event_of.get(&out)?, *self.event_of.get(&into)?, kind));
        parsed.links.extend(self.flows.iter().copied().filter_map(link));
        for span in parsed
            .tracks
            .iter_mut()
            .filter(|_| !self.kinds.is_empty())
            .flat_map(|track| &mut track.spans)
        {
            if let Some(&kind) = self.kinds.get(&span.event) {
                span.label =
                    parsed.names.intern_label(Label { kind, ..parsed.names.label(span.label) });
            }
        }
        let Some(header) = self.header else { return };
        parsed.correlations.clear();
        header.provenance.restore(parsed, name, format);
        parsed.base_ns = parsed.base_ns.saturating_sub(header.shift_ns.unwrap_or_default().ns());
        if let Some(SelectionBounds { span }) = header.selection {
            parsed.selected = Some(Selected::default());
            let window = &mut parsed.window;
            (window.span, window.clipped, window.self_dur) = (span, self.clipped, self.self_dur);
        }

        let by_pid: HashMap<Option<String>, u32> =
            parsed.processes.iter().map(|process| process.pid.clone()).zip(0..).collect();
        let last_source = parsed.origins.len().saturating_sub(1) as u32;
        let processes: Vec<Option<u32>> = (header.processes.into_iter().zip(0..))
            .map(|((pid, process), sort_index)| {
                let index = *by_pid.get(&Some(pid.to_string()))?;
                let source = process.source.min(last_source);
                parsed.processes[index as usize] = ParsedProcess { source, sort_index, ..process };
                Some(index)
            })
            .collect();
        let mut written_tracks = WrittenTracks::new(parsed);
        for ((written, track), sort_index) in header.tracks.into_iter().zip(0..) {
            if let Some(&Some(process)) = processes.get(track.process as usize) {
                let track = ParsedTrack { process, sort_index, ..track };
                let track = written_tracks.gather(written, track, parsed);
                parsed.tracks.push(track);
            }
        }
    }
}

/// The parsed file's tracks as they were read: by process, by whether they are counters, and by tid or name.
struct WrittenTracks(HashMap<(u32, bool, String), usize>);

impl WrittenTracks {
    fn new(parsed: &ParsedFile) -> Self {
        let key = |track: &ParsedTrack| {
            let is_counter = track.kind == TrackKind::Counter;
            let id = if is_counter { &track.name } else { &track.tid };
            (track.process, is_counter, id.clone().unwrap_or_default())
        };
        Self(parsed.tracks.iter().map(key).zip(0..).collect())
    }

    /// Moves into `track` the events that were written for it.
    fn gather(
        &mut self,
        written: Written,
        mut track: ParsedTrack,
        parsed: &mut ParsedFile,
    ) -> ParsedTrack {
        let process = track.process;
        let mut find = |is_counter: bool, id: String| self.0.remove(&(process, is_counter, id));
        match written {
            Written::Slices(tids) => {
                if track.kind != TrackKind::Async {
                    track.kind = TrackKind::Thread;
                }
                for (tid, lane) in tids.into_iter().zip(0..) {
                    let Some(at) = find(false, tid.to_string()) else { continue };
                    let mut spans = std::mem::take(&mut parsed.tracks[at].spans);
                    // A selection may lack the slices that kept the lanes from nesting.
                    if (track.kind == TrackKind::Async || parsed.selected.is_some()) && lane > 0 {
                        parsed.families.extend(spans.iter().map(|span| (span.event, lane)));
                    }
                    if lane == 0 { track.spans = spans } else { track.spans.append(&mut spans) }
                }
            }
            Written::Samples { tid, unit, timed } => {
                track.kind = TrackKind::Samples;
                if let Some(at) = find(false, tid.to_string()) {
                    track.samples = std::mem::take(&mut parsed.tracks[at].samples);
                }
                for sample in &mut track.samples {
                    (sample.unit, sample.ts) = (unit, if timed { sample.ts } else { NO_TIME });
                }
            }
            Written::Counter(name) => {
                track.kind = TrackKind::Counter;
                if let Some(at) = find(true, name) {
                    track.values = std::mem::take(&mut parsed.tracks[at].values);
                }
            }
        }
        track
    }
}
