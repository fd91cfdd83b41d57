//! What tracewell adds to the Chrome JSON and the Perfetto traces that it writes, so that they read
//! back as the same tables.
//!
//! Other viewers need small, distinct ids, and slices that nest within each thread. The file gives
//! them those, and keeps the true ones in fields that they ignore.

use serde::{Deserialize, Serialize};
use tracewell_model::parsed::{ParsedProcess, ParsedTrack};
use tracewell_model::{FlowKind, Kind, Nanos, SliceId, TimeSpan, Unit};

use super::provenance::Provenance;

/// The version of the header that is written.
pub const VERSION: u32 = 1;

/// The description of the trace, which comes once before the events.
#[derive(Serialize, Deserialize)]
pub struct Header {
    /// See [`VERSION`].
    pub version: u32,
    /// Each process, with the pid that it is written under.
    pub processes: Vec<(u32, ParsedProcess)>,
    /// Each track, with how it is written.
    pub tracks: Vec<(Written, ParsedTrack)>,
    /// The files that the trace was made from.
    #[serde(default)]
    pub provenance: Provenance,
    /// Present if the trace is a selection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<SelectionBounds>,
    /// What was added to all times, for a format that has no negative ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shift_ns: Option<Nanos>,
}

/// The extent of a selection.
#[derive(Serialize, Deserialize)]
pub struct SelectionBounds {
    /// Absent if the selection has no times.
    pub span: Option<TimeSpan>,
}

/// How a track is written.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Written {
    /// As a thread for each lane.
    Slices(Vec<u32>),
    /// As a thread of samples.
    Samples {
        /// The tid that it is written under.
        tid: u32,
        /// The unit of its weights.
        unit: Unit,
        /// Whether its samples have times.
        timed: bool,
    },
    /// As a counter of this name.
    Counter(String),
}

/// What is added to one event.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// The kind of the slice, if its name and category suggest another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// Whether the slice has no recorded end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// An id for a slice that a flow touches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<SliceId>,
    /// On a flow's start: the ids of its two slices, which a time alone may not single out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<(SliceId, SliceId, FlowKind)>,
    /// The self time of a slice that has lost children to a selection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_dur: Option<Nanos>,
    /// The selected part of a slice that reaches out of a selection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected: Option<SelectedPart>,
}

/// The part of a slice that lies within a selection.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SelectedPart {
    /// The time from the slice's start to this part's.
    pub delay: Nanos,
    /// The duration of this part.
    pub dur: Nanos,
    /// The self time within this part.
    pub self_dur: Nanos,
}
