//! The answers that are JSON. Each is bounded by what a screen can show, not by the trace.

pub mod area;
pub mod details;
pub mod findings;
pub mod flows;
pub mod namesakes;
mod order;
pub mod outline;
pub mod overview;
pub mod search;
pub mod shown;
pub mod stacks;
pub mod summary;
pub mod tree;

use serde::Serialize;

use crate::index::Layer;
use crate::session::Snapshot;

/// Where a slice is drawn.
#[derive(Serialize)]
pub struct Place {
    track: u32,
    row: usize,
    start: i64,
    end: i64,
}

impl Place {
    pub fn of(snapshot: &Snapshot, slice: u32) -> Self {
        let (trace, at) = (&snapshot.trace, slice as usize);
        let track = trace.slices.track[at];
        let start = snapshot.relative(track, trace.slices.ts[at]);
        let row = trace.row_of(slice) - trace.tracks[track as usize].content.start;
        Self { track, row, start, end: start.saturating_add(trace.slices.dur[at]) }
    }
}

/// What the details of a span are asked for by.
#[derive(Serialize)]
pub struct Event {
    r#type: &'static str,
    id: u32,
    row: u32,
}

impl Event {
    fn of(layer: Layer, at: usize) -> Self {
        match layer.is_slices() {
            true => Self { r#type: "slice", id: at as u32, row: 0 },
            false => Self { r#type: "sample", id: layer.id(at), row: layer.row_of(at).depth + 1 },
        }
    }
}

/// A name cut to what a table or a frame can show.
fn short(name: &str) -> &str {
    name.char_indices().nth(500).map_or(name, |(at, _)| &name[..at])
}
