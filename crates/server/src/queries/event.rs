//! How responses refer to slices and samples.

use serde::Serialize;
use tracewell_model::SliceId;

use crate::index::Layer;
use crate::snapshot::Snapshot;

const MAX_NAME_CHARACTERS: usize = 500;

/// Where a slice is drawn.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Position {
    pub end: i64,
    pub row: usize,
    pub start: i64,
    pub track: u32,
}

impl Position {
    pub fn new(snapshot: &Snapshot, slice: SliceId) -> Self {
        let trace = &snapshot.trace;
        let track = trace.slices.track[slice];
        let start = snapshot.relative(track, trace.slices.ts[slice]);
        let end = start.saturating_add(trace.slices.dur[slice]);
        let row = trace.row_of(slice) - trace.tracks[track].content.start;
        Self { track: track.raw(), row, start: start.ns(), end: end.ns() }
    }
}

/// Identifies a slice or a sampled call in a request for its details.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct EventRef {
    id: u32,
    row: u32,
    r#type: EventType,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
enum EventType {
    Slice,
    Sample,
}

impl EventRef {
    pub fn new(layer: Layer, at: usize) -> Self {
        match layer.is_slices() {
            true => Self { r#type: EventType::Slice, id: at as u32, row: 0 },
            false => Self {
                r#type: EventType::Sample,
                id: layer.id(at),
                row: layer.row_of(at).depth + 1,
            },
        }
    }
}

/// Cuts a name to what a table or a frame can show.
pub fn truncate_name(name: &str) -> &str {
    name.char_indices().nth(MAX_NAME_CHARACTERS).map_or(name, |(at, _)| &name[..at])
}
