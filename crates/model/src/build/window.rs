//! Restores the clipped durations and the self times of the slices of a stored selection.

use foldhash::HashMap;

use super::prepare::Prepared;
use crate::parsed::ParsedClip;
use crate::{Clipped, Nanos, SliceId, Slices};

/// Corrects the self times, and returns the parts of the slices that reach out of the selection.
pub(super) fn restore(sources: &[Prepared], slices: &mut Slices) -> Vec<Clipped> {
    let (mut parts, mut self_durs) = (HashMap::default(), HashMap::default());
    let mut first_event = 0;
    for Prepared { file, .. } in sources {
        let number = |event: u32| (event < file.events).then(|| first_event + event);
        let window = &file.window;
        parts.extend(window.clipped.iter().filter_map(|part| Some((number(part.slice)?, *part))));
        self_durs
            .extend(window.self_dur.iter().filter_map(|&(event, ns)| Some((number(event)?, ns))));
        first_event += file.events;
    }
    if !self_durs.is_empty() {
        let self_dur = |slice: SliceId| match self_durs.get(&slices.event[slice]) {
            Some(&ns) => Nanos(ns).clamp(Nanos::ZERO, slices.dur[slice]),
            None => slices.self_dur[slice],
        };
        slices.self_dur = slices.ids().map(self_dur).collect();
    }
    if parts.is_empty() {
        return Vec::new();
    }
    let clip = |slice: SliceId| {
        let part: &ParsedClip = parts.get(&slices.event[slice])?;
        let delay = Nanos(part.ts).clamp(Nanos::ZERO, slices.dur[slice]);
        let dur = Nanos(part.dur).clamp(Nanos::ZERO, slices.dur[slice] - delay);
        let (ts, self_dur) =
            (slices.ts[slice] + delay, Nanos(part.self_dur).clamp(Nanos::ZERO, dur));
        Some(Clipped { slice, ts, dur, self_dur })
    };
    slices.ids().filter_map(clip).collect()
}
