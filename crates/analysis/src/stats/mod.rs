//! Where the time goes: by kind and name, by device, by copy and by function.
//!
//! Within a selection, a slice counts as far as it lies within it.
//!
//! Each table has a module, which works it out from a trace, or from the parts that a [`Tally`] adds up.

mod copies;
mod devices;
mod functions;
mod lengths;
mod slices;
mod tally;
pub mod tasks;

use serde::Serialize;
use tracewell_model::Trace;

pub use self::copies::Copies;
pub use self::devices::Device;
pub use self::functions::{Function, Profile};
pub use self::slices::{KindStats, NameStats};
pub use self::tally::Tally;
use crate::coverage::Coverage;

/// The statistics of a trace. Each list starts with its largest item.
#[derive(Debug, Serialize)]
pub struct Stats<'a> {
    /// What was lost, and what was selected.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// How many slices only repeat others, and are in no table of kinds.
    pub mirrors: u64,
    /// From the first event to the last, if any has a time.
    pub duration_ns: Option<u64>,
    /// If lengths were rounded, how far a median or a p99 may be off, as a part of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantile_error: Option<f64>,
    /// Each kind that occurs.
    pub kinds: Vec<KindStats>,
    /// By kind, in the order of `kinds`.
    pub slices: Vec<NameStats<'a>>,
    /// A Legion run's tasks, by variant.
    pub tasks: Vec<tasks::Entry<'a>>,
    /// What its critical path is made of.
    pub critical_path: Vec<tasks::Entry<'a>>,
    /// How many entries those two have.
    #[serde(skip)]
    pub entries: [usize; 2],
    /// In order of rank and number.
    pub devices: Vec<Device<'a>>,
    /// Copies and memsets, by name.
    pub copies: Vec<Copies<'a>>,
    /// How many names those have.
    #[serde(skip)]
    pub copy_names: usize,
    /// One for each unit and measure of the samples.
    pub profiles: Vec<Profile<'a>>,
}

/// How many of all `slices` are in none of `kinds`.
fn uncounted(slices: u64, kinds: &[KindStats]) -> u64 {
    slices - kinds.iter().map(|kind| kind.count).sum::<u64>()
}

impl<'a> Stats<'a> {
    /// Works them out.
    pub fn of(trace: &'a Trace) -> Self {
        let duration_ns = trace.span.map(|span| span.end.abs_diff(span.start));
        let ((kinds, slices), (devices, copies)) = rayon::join(
            || slices::of(trace),
            || (devices::of(trace, duration_ns.unwrap_or(0)), copies::of(trace)),
        );
        let [tasks, critical_path] = tasks::TABLES.map(|categories| tasks::of(trace, categories));
        Self {
            coverage: Coverage::of(trace),
            mirrors: uncounted(trace.slices.ts.len() as u64, &kinds),
            duration_ns,
            quantile_error: None,
            kinds,
            slices,
            entries: [tasks.len(), critical_path.len()],
            tasks,
            critical_path,
            devices,
            copy_names: copies.len(),
            copies,
            profiles: functions::of(trace),
        }
    }

    /// Keeps at most `most` names of each kind, tasks, copies, and functions of each profile.
    pub fn keep_top(&mut self, most: usize) {
        let mut seen = (None, 0);
        self.slices.retain(|name| {
            seen = (Some(name.kind), if seen.0 == Some(name.kind) { seen.1 + 1 } else { 1 });
            seen.1 <= most
        });
        self.tasks.truncate(most);
        self.critical_path.truncate(most);
        self.copies.truncate(most);
        self.profiles.iter_mut().for_each(|profile| profile.functions.truncate(most));
    }
}
