//! Numbers the processes and tracks of all sources in display order, and gathers their content.

use super::layout::Part;
use super::prepare::Prepared;
use crate::draft::{Draft, DraftTrack};
use crate::names::Renumbering;
use crate::{Counters, Frame, NO_TIME, NONE, Process, Samples, Source, Track, TrackKind, Unit};

/// The tables that grow as sources are added.
#[derive(Default)]
pub(super) struct Tables<'a> {
    pub sources: Vec<Source>,
    pub processes: Vec<Process>,
    pub tracks: Vec<Track>,
    pub frames: Vec<Frame>,
    pub parts: Vec<Part<'a>>,
    pub points: Points,
    rows: usize,
}

/// The columns of counters and samples.
#[derive(Default)]
pub(super) struct Points {
    counters: (Vec<i64>, Vec<u32>, Vec<f64>),
    samples: SampleColumns,
}

/// Time, track, frame, weight and unit.
type SampleColumns = (Vec<i64>, Vec<u32>, Vec<u32>, Vec<i64>, Vec<Unit>);

impl Points {
    pub fn into_columns(self) -> (Counters, Samples) {
        let (ts, track, value) = self.counters;
        let counters = Counters { ts: ts.into(), track: track.into(), value: value.into() };
        let (ts, track, frame, weight, unit) = self.samples;
        let samples = Samples {
            ts: ts.into(),
            track: track.into(),
            frame: frame.into(),
            weight: weight.into(),
            unit,
        };
        (counters, samples)
    }
}

impl<'a> Tables<'a> {
    /// Takes the sources, processes, tracks and frames out of `prepared`.
    pub fn add(
        &mut self,
        prepared: &mut Prepared,
        clock_offset_ns: i64,
        ids: &'a Renumbering,
        first_event: u32,
    ) {
        let draft = &mut prepared.draft;
        let first_source = self.sources.len() as u32;
        self.sources.extend(sources(draft));
        let first_frame = self.frames.len() as u32;
        let frame_id = |frame: u32| if frame == NONE { NONE } else { frame + first_frame };
        self.frames.extend(draft.frames.drain(..).map(|frame| Frame {
            parent: frame_id(frame.parent),
            name: ids.strings[frame.name as usize],
            file: ids.strings[frame.file as usize],
            line: frame.line,
        }));

        let mut order: Vec<usize> =
            (0..draft.tracks.len()).filter(|&at| has_events(&draft.tracks[at])).collect();
        order.sort_by_cached_key(|&at| {
            let track = &draft.tracks[at];
            let process = &draft.processes[track.process as usize];
            let of_thread = matches!(track.kind, TrackKind::Thread | TrackKind::Samples);
            (
                (process.sort_index, id_order(&process.pid), track.process),
                (!of_thread, track.sort_index, id_order(&track.tid), track.kind, &track.name),
            )
        });

        let (mut last_process, mut base_ns) = (NONE, 0);
        for at in order {
            let track = std::mem::take(&mut draft.tracks[at]);
            if std::mem::replace(&mut last_process, track.process) != track.process {
                let process = std::mem::take(&mut draft.processes[track.process as usize]);
                base_ns = draft.base_ns.saturating_sub(process.clock_offset_ns);
                self.processes.push(Process {
                    source: (first_source + process.source).min(self.sources.len() as u32 - 1),
                    host: process.host.or_else(|| draft.host.clone()),
                    rank: process.rank.or(draft.rank),
                    clock_offset_ns: clock_offset_ns.saturating_add(process.clock_offset_ns),
                    pid: process.pid,
                    name: process.name,
                    labels: process.labels,
                });
            }
            let id = self.tracks.len() as u32;
            let Points { counters, samples } = &mut self.points;
            let (end, length) = match track.kind {
                TrackKind::Counter => {
                    counters
                        .extend(track.values.iter().map(|&(ts, value)| (ts + base_ns, id, value)));
                    (counters.0.len(), track.values.len())
                }
                TrackKind::Samples => {
                    let (rows, time) =
                        (track.samples.iter(), |ts| if ts == NO_TIME { ts } else { ts + base_ns });
                    samples.extend(
                        rows.map(|s| (time(s.ts), id, frame_id(s.frame), s.weight, s.unit)),
                    );
                    (samples.0.len(), track.samples.len())
                }
                TrackKind::Thread | TrackKind::Async => {
                    let nesting = std::mem::take(&mut prepared.nestings[at]);
                    let rows = nesting.rows.len();
                    let (spans, labels) = (track.spans, &ids.labels[..]);
                    self.parts.push(Part {
                        track: id,
                        spans,
                        nesting,
                        base_ns,
                        first_event,
                        labels,
                    });
                    self.rows += rows;
                    (self.rows, rows)
                }
            };
            self.tracks.push(Track {
                process: self.processes.len() as u32 - 1,
                kind: track.kind,
                tid: track.tid,
                name: track.name,
                device: track.device,
                stream: track.stream,
                measure: track.measure,
                measures: track.measures,
                content: end - length..end,
            });
        }
        draft.tracks = Vec::new();
    }
}

fn sources(draft: &mut Draft) -> Vec<Source> {
    if !draft.origins.is_empty() {
        return std::mem::take(&mut draft.origins);
    }
    let ranks = || draft.processes.iter().filter_map(|process| process.rank).chain(draft.rank);
    let rank = ranks().min().filter(|&least| ranks().all(|rank| rank == least));
    let endings = std::mem::take(&mut draft.endings);
    vec![Source {
        path: draft.path.clone(),
        format: draft.format.into(),
        rank,
        endings,
        ..Source::default()
    }]
}

fn has_events(track: &DraftTrack) -> bool {
    !(track.spans.is_empty() && track.values.is_empty() && track.samples.is_empty())
}

/// Numbers by value, then texts, then no id. Shorter texts come first, so `stream 7` is above `stream 20`.
fn id_order(id: &Option<String>) -> (i128, usize, Option<&str>) {
    match id {
        Some(text) => (text.parse().unwrap_or(i128::MAX - 1), text.len(), Some(text)),
        None => (i128::MAX, 0, None),
    }
}
