//! Chooses among the values that samples have.

use std::collections::BTreeSet;

use super::{Kept, Selection, Unselectable};
use crate::{Trace, TrackKind};

impl Selection {
    pub(super) fn check_measure(&self, present: BTreeSet<&str>) -> Result<(), Unselectable> {
        let Some(name) = self.measure.as_deref().filter(|name| !present.contains(name)) else {
            return Ok(());
        };
        Err(Unselectable(match Vec::from_iter(present).join(", ") {
            names if names.is_empty() => {
                format!("the trace names no measures, so {name} cannot be selected")
            }
            names => format!("the trace has no measure {name}; it has {names}"),
        }))
    }
}

impl Trace {
    /// The names of all that its samples measure, in use or not.
    pub fn measures(&self) -> BTreeSet<&str> {
        let all = self.tracks.iter().flat_map(|track| &track.measures);
        all.map(|measure| measure.name.as_str()).chain(self.measures_in_use()).collect()
    }

    /// The names of what the samples' weights measure.
    pub fn measures_in_use(&self) -> BTreeSet<&str> {
        self.tracks.iter().filter_map(|track| track.measure.as_deref()).collect()
    }

    pub(super) fn choose_measure(&mut self, name: &str, kept: &mut Kept) {
        let mut weights = self.samples.weight.to_vec();
        for (track, periods) in self.tracks.iter_mut().zip(&mut kept.periods) {
            if track.kind != TrackKind::Samples || track.measure.as_deref() == Some(name) {
                continue;
            }
            let Some(measure) = track.measures.iter().find(|measure| measure.name == name) else {
                *periods = None;
                continue;
            };
            weights[track.content.clone()].copy_from_slice(&measure.weights);
            self.samples.unit[track.content.clone()].fill(measure.unit);
            if track.name == track.measure {
                track.name = Some(name.to_owned());
            }
            track.measure = Some(name.to_owned());
        }
        self.samples.weight = weights.into();
    }
}
