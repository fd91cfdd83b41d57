//! The arrows on screen.

use rayon::prelude::*;
use serde_json::{Value, json};
use tracewell_model::FlowKind;

use super::Place;
use super::area::Area;
use crate::session::Snapshot;

/// More than this would hide the slices.
const MOST: usize = 150;

/// The launches that start or end in `area` and the other flows that do both, or
/// null if they are too many to draw.
pub fn within(snapshot: &Snapshot, area: &Area) -> Value {
    let (slices, flows) = (&snapshot.trace.slices, &snapshot.trace.flows);
    let tracks = area.tracks(snapshot).into_iter().zip(0..);
    let windows: Vec<_> = tracks
        .map(|(is_chosen, id)| if is_chosen { area.on(snapshot, id) } else { 0..0 })
        .collect();
    let ends = |at: usize| [flows.slice_out[at], flows.slice_in[at]];
    let is_within =
        |id: u32| windows[slices.track[id as usize] as usize].contains(&slices.ts[id as usize]);
    let is_drawn = |&at: &usize| match flows.kind[at] {
        FlowKind::Launch => ends(at).into_iter().any(is_within),
        _ => ends(at).into_iter().all(is_within),
    };
    let all = (0..flows.kind.len()).into_par_iter();
    let mut found: Vec<usize> = all.filter(is_drawn).take_any(MOST + 1).collect();
    found.sort_unstable();
    let arrows = found.iter().map(|&at| ends(at).map(|id| Place::of(snapshot, id)));
    json!((found.len() <= MOST).then(|| arrows.collect::<Vec<_>>()))
}
