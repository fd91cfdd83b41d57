//! The JSON that JAX and TensorFlow make from an XPlane.
//!
//! It has no categories. A slice's kind follows from the names of its process and thread, which may
//! come after it, so kinds are settled once the whole file has been read.

use foldhash::HashSet;
use tracewell_model::{Draft, Kind, Label, TrackKind};

use super::{is_collective, number_after};

/// `steps` are the event numbers of the slices that carry a step number.
pub fn finish(draft: &mut Draft, steps: &HashSet<u32>) {
    let name_of =
        |process: u32| draft.processes[process as usize].name.as_deref().unwrap_or_default();
    let is_plane = |name: &str| name.contains("/host:") || name.contains("/device:");
    if !(0..draft.processes.len() as u32).map(name_of).any(is_plane) {
        return;
    }
    let calls: HashSet<u32> =
        draft.correlations.iter().map(|correlation| correlation.event).collect();
    for track in draft.tracks.iter_mut().filter(|track| track.kind == TrackKind::Thread) {
        let device = ["/device:GPU:", "/device:TPU:"]
            .iter()
            .find_map(|plane| number_after(name_of(track.process), plane));
        let line = track.name.as_deref().unwrap_or_default();
        let is_tpu = name_of(track.process).contains("/device:TPU:");
        if device.is_some() {
            (track.device, track.stream) = (device, number_after(line, "Stream #"));
        }
        for span in &mut track.spans {
            let name = draft.names.name(span.label);
            let kind = match device {
                None if steps.contains(&span.event) => Kind::Step,
                None if calls.contains(&span.event) => Kind::Api,
                None => continue,
                Some(_) if track.stream.is_some() => stream_kind(name),
                Some(_) if is_tpu && line == "XLA Ops" => operation_kind(name),
                // The other lines of a device show the same time again, grouped.
                Some(_) => Kind::Annotation,
            };
            span.label = draft.names.intern_label(Label { kind, ..draft.names.label(span.label) });
        }
    }
}

fn stream_kind(name: &str) -> Kind {
    match name {
        _ if name.starts_with("Memcpy") => Kind::Copy,
        _ if name.starts_with("Memset") => Kind::Memset,
        _ if is_collective(name) => Kind::Collective,
        _ => Kind::Kernel,
    }
}

fn operation_kind(name: &str) -> Kind {
    let collectives =
        ["all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-permute"];
    let is_collective =
        collectives.iter().any(|prefix| name.trim_start_matches('%').starts_with(prefix));
    if is_collective { Kind::Collective } else { Kind::Kernel }
}
