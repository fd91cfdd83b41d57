//! Mirrors are slices that show other slices a second time. No count or sum may include them.
//!
//! A mirror is a device's copy of a host annotation, or an interval of Legion's critical path.

use crate::{Kind, SliceId, Trace, TrackId, legion};

/// The categories in which every slice is a mirror.
const CATEGORIES: [&str; 2] = ["gpu_user_annotation", legion::CRITICAL_PATH];

/// Which slices of a trace are mirrors. The default value has none.
#[derive(Debug, Default)]
pub struct Mirrors {
    /// For each label, whether its slices are mirrors on any track.
    anywhere: Vec<bool>,
    /// For each label, whether it is an annotation that shares its name with other slices. Its
    /// slices are then mirrors on a device's track.
    on_device: Vec<bool>,
}

impl Mirrors {
    /// Whether a slice of `trace` is a mirror.
    #[inline]
    pub fn contains(&self, trace: &Trace, slice: SliceId) -> bool {
        let label = trace.slices.label[slice].index();
        self.anywhere.get(label) == Some(&true)
            || self.on_device.get(label) == Some(&true) && is_on_device(trace, slice)
    }

    /// Whether these tracks hold a slice that is not a mirror. If not, the mirrors repeat nothing.
    pub fn has_other_slices(&self, trace: &Trace, tracks: impl Iterator<Item = TrackId>) -> bool {
        let mut slices = tracks.flat_map(|track| trace.slices_on(&trace.tracks[track]));
        slices.any(|slice| !self.contains(trace, slice))
    }
}

fn is_on_device(trace: &Trace, slice: SliceId) -> bool {
    trace.track_of(slice).device.is_some()
}

impl Trace {
    /// Finds the mirrors. A trace that holds no other slices is treated as having none.
    pub fn mirrors(&self) -> Mirrors {
        let labels = self.names.label_ids();
        let anywhere: Vec<bool> =
            labels.map(|label| CATEGORIES.contains(&self.names.category(label))).collect();
        let mirrors = Mirrors { on_device: self.repeated_annotations(&anywhere), anywhere };
        let has_other_slices = mirrors.has_other_slices(self, self.tracks.ids());
        if has_other_slices { mirrors } else { Mirrors::default() }
    }

    /// Computes [`Mirrors::on_device`]. It is empty if all annotations on devices are already
    /// `known` to be mirrors.
    fn repeated_annotations(&self, known: &[bool]) -> Vec<bool> {
        let is_annotation = |slice: SliceId| self.label(slice).kind == Kind::Annotation;
        let devices = self.tracks.iter().filter(|track| track.device.is_some());
        let is_undecided =
            |slice: SliceId| is_annotation(slice) && !known[self.slices.label[slice]];
        if !devices.flat_map(|track| self.slices_on(track)).any(is_undecided) {
            return Vec::new();
        }
        let mut has_original = vec![false; self.names.strings.ids().len()];
        for slice in self.slices.ids() {
            has_original[self.label(slice).name] |=
                !(is_annotation(slice) && is_on_device(self, slice));
        }
        let labels = self.names.labels().iter();
        labels.map(|label| label.kind == Kind::Annotation && has_original[label.name]).collect()
    }
}
