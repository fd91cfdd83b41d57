//! Slices that show other slices a second time, and that no count or sum may include.
//!
//! A mirror is a device's copy of a host's annotation, or a stretch of Legion's critical path.

use crate::{Kind, Trace, legion};

/// The categories in which every slice is a mirror.
const CATEGORIES: [&str; 2] = ["gpu_user_annotation", legion::CRITICAL_PATH];

/// Which slices of a trace are mirrors. By default, none is.
#[derive(Debug, Default)]
pub struct Mirrors {
    /// By label.
    anywhere: Vec<bool>,
    /// By label: annotations that are named like other slices, and so mirror them on a device's track.
    on_device: Vec<bool>,
}

impl Mirrors {
    /// Whether a slice of `trace` is one.
    #[inline]
    pub fn contains(&self, trace: &Trace, slice: u32) -> bool {
        let label = trace.slices.label[slice as usize] as usize;
        self.anywhere.get(label) == Some(&true)
            || self.on_device.get(label) == Some(&true) && is_on_device(trace, slice)
    }

    /// Whether these tracks hold any other slice. Where they do not, mirrors repeat nothing.
    pub fn have_company(&self, trace: &Trace, tracks: impl Iterator<Item = u32>) -> bool {
        let mut slices = tracks.flat_map(|track| trace.slices_on(&trace.tracks[track as usize]));
        slices.any(|slice| !self.contains(trace, slice as u32))
    }
}

fn is_on_device(trace: &Trace, slice: u32) -> bool {
    trace.tracks[trace.slices.track[slice as usize] as usize].device.is_some()
}

impl Trace {
    /// Finds them. A trace that holds nothing else has none.
    pub fn mirrors(&self) -> Mirrors {
        let labels = 0..self.names.labels().len() as u32;
        let anywhere: Vec<bool> =
            labels.map(|label| CATEGORIES.contains(&self.names.category(label))).collect();
        let mirrors = Mirrors { on_device: self.repeated_annotations(&anywhere), anywhere };
        let has_company = mirrors.have_company(self, 0..self.tracks.len() as u32);
        if has_company { mirrors } else { Mirrors::default() }
    }

    /// Empty if all annotations on devices are `known` to be mirrors.
    fn repeated_annotations(&self, known: &[bool]) -> Vec<bool> {
        let is_annotation = |slice: u32| self.label(slice).kind == Kind::Annotation;
        let devices = self.tracks.iter().filter(|track| track.device.is_some());
        let is_doubtful =
            |slice: usize| is_annotation(slice as u32) && !known[self.slices.label[slice] as usize];
        if !devices.flat_map(|track| self.slices_on(track)).any(is_doubtful) {
            return Vec::new();
        }
        let mut has_original = vec![false; self.names.strings.ids().len()];
        for slice in 0..self.slices.ts.len() as u32 {
            has_original[self.label(slice).name as usize] |=
                !(is_annotation(slice) && is_on_device(self, slice));
        }
        let labels = self.names.labels().iter();
        labels
            .map(|label| label.kind == Kind::Annotation && has_original[label.name as usize])
            .collect()
    }
}
