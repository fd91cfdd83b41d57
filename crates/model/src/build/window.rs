//! Gives the slices of a stored selection the lengths and self times that they had in it.

use foldhash::HashMap;

use super::prepare::Prepared;
use crate::{Clipped, Slices};

/// Corrects the self times, and returns the parts of the slices that reach out of the selection.
pub(super) fn restore(sources: &[Prepared], slices: &mut Slices) -> Vec<Clipped> {
    let (mut parts, mut self_durs) = (HashMap::default(), HashMap::default());
    let mut first_event = 0;
    for Prepared { draft, .. } in sources {
        let number = |event: u32| (event < draft.events).then(|| first_event + event);
        let window = &draft.window;
        parts.extend(window.clipped.iter().filter_map(|part| Some((number(part.slice)?, *part))));
        self_durs
            .extend(window.self_dur.iter().filter_map(|&(event, ns)| Some((number(event)?, ns))));
        first_event += draft.events;
    }
    if !self_durs.is_empty() {
        let self_dur = |at: usize| match self_durs.get(&slices.event[at]) {
            Some(&ns) => ns.clamp(0, slices.dur[at]),
            None => slices.self_dur[at],
        };
        slices.self_dur = (0..slices.ts.len()).map(self_dur).collect();
    }
    if parts.is_empty() {
        return Vec::new();
    }
    let clip = |at: usize| {
        let part: &Clipped = parts.get(&slices.event[at])?;
        let delay = part.ts.clamp(0, slices.dur[at]);
        let dur = part.dur.clamp(0, slices.dur[at] - delay);
        let (ts, self_dur) = (slices.ts[at] + delay, part.self_dur.clamp(0, dur));
        Some(Clipped { slice: at as u32, ts, dur, self_dur })
    };
    (0..slices.ts.len()).filter_map(clip).collect()
}
