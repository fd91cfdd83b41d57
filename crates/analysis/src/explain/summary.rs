//! What is kept of one worker.

use serde::{Deserialize, Serialize};
use tracewell_model::Ending;

use super::{Cause, Device, HotPath, Portion, Steps};
use crate::collectives::Series;
use crate::text::span;

/// All that [`combine`](super::combine) needs to know of one process. It grows only with the number
/// of collectives. Slice ids are those of the trace that it was made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub(super) rank: Option<i32>,
    pub(super) framework: Framework,
    pub(super) steps: Steps,
    /// The host's time in the steps that are measured.
    pub(super) window: std::ops::Range<i64>,
    /// How many those are; 1 where there are none.
    pub(super) measured: usize,
    pub(super) devices: Vec<Device>,
    pub(super) critical_path: Vec<Portion>,
    pub(super) observations: Vec<Observation>,
    pub(super) hot_paths: Vec<HotPath>,
    /// Where it spends its time, other than waiting.
    pub(super) activities: Vec<Activity>,
    pub(super) collectives: Vec<Series>,
    /// The share of its time in which it does nothing but communicate.
    pub(super) exposed: f64,
    pub(super) last: Last,
    pub(super) endings: Vec<Ending>,
    /// Whether a stretch of its file is missing.
    pub(super) has_gap: bool,
    /// Whether the profiler recorded each Python call.
    pub(super) traces_calls: bool,
    /// The share of the time that its samples cover, if that is too little to judge by.
    pub(super) thin_cover: Option<f64>,
    /// What to know of this process before trusting its figures.
    pub(super) notes: Vec<String>,
}

impl Summary {
    /// Every slice id that it holds.
    pub(super) fn ids(&mut self) -> impl Iterator<Item = &mut u32> {
        let Last { slice, stuck, .. } = &mut self.last;
        (self.observations.iter_mut().flat_map(|it| &mut it.evidence))
            .chain(self.hot_paths.iter_mut().flat_map(|it| &mut it.slice))
            .chain(self.activities.iter_mut().flat_map(|it| &mut it.slice))
            .chain(self.collectives.iter_mut().flat_map(|it| &mut it.parts).map(|it| &mut it.id))
            .chain(slice)
            .chain(stuck.iter_mut().flat_map(|it| &mut it.slice))
    }
}

/// Words for times that were added up over the measured steps.
#[derive(Clone, Copy)]
pub(super) struct PerStep {
    pub measured: usize,
    /// None without steps.
    pub median_ns: Option<i64>,
}

impl PerStep {
    /// What to divide a total of `ns` by, and the words that follow. A mean that rare long steps lift
    /// above the usual step would seem not to fit into it, so the total is given instead.
    pub fn unit(self, ns: i64) -> (i64, String) {
        let steps = self.measured.max(1) as i64;
        match self.median_ns {
            None => (1, String::new()),
            Some(median) if ns / steps > median => (1, format!(" over {steps} steps")),
            Some(_) => (steps, " a step".into()),
        }
    }

    /// As in "3.20ms a step".
    pub fn describe(self, ns: i64) -> String {
        let (divisor, words) = self.unit(ns);
        span(ns / divisor) + &words
    }
}

/// Whose advice fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Framework {
    PyTorch,
    Jax,
    Legion,
    #[default]
    Other,
}

/// What one cause costs one worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Observation {
    pub cause: Cause,
    /// What happens, and where.
    pub title: String,
    pub saving: f64,
    pub evidence: Vec<u32>,
}

/// The time within slices or functions of one name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Activity {
    pub name: String,
    /// In all measured steps.
    pub ns: i64,
    /// Of several that hold the same time, the highest says most.
    pub telling: (bool, u32),
    pub slice: Option<u32>,
}

/// What a worker was in when its trace ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Last {
    /// Its main thread's place.
    pub place: Option<String>,
    pub slice: Option<u32>,
    /// How many collectives it had entered.
    pub entered: usize,
    /// What it was waiting for.
    pub stuck: Option<Stuck>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stuck {
    pub name: String,
    pub is_collective: bool,
    pub ns: i64,
    pub slice: Option<u32>,
}
