//! The statistics of a trace whose parts are each counted alone, and added up in any order.

use serde::{Deserialize, Serialize};
use tracewell_model::Trace;

use super::lengths::ROUNDING_ERROR;
use super::{Stats, copies, devices, functions, slices, tasks, uncounted};
use crate::coverage::Coverage;
use crate::parts::Order;

/// The figures of some parts. Only `devices` and Legion's entries grow with their number.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    slices: slices::Parts,
    /// With the mirrors.
    slice_count: u64,
    copies: copies::Parts,
    profiles: functions::Parts,
    devices: devices::Parts,
    /// Of tasks, and of the critical path.
    entries: [tasks::Parts; 2],
}

impl Tally {
    /// That of one part.
    pub fn of(trace: &Trace, order: Order) -> Self {
        Self {
            slices: slices::Parts::of(trace),
            slice_count: trace.slices.ts.len() as u64,
            copies: copies::Parts::of(trace),
            profiles: functions::Parts::of(trace, order),
            devices: devices::Parts::of(trace, order),
            entries: tasks::TABLES.map(|categories| tasks::Parts::of(trace, categories, order)),
        }
    }

    /// Rounds the lengths, so that it stays small however many slices it counts.
    pub fn round(&mut self) {
        self.slices.round();
    }

    /// Takes in other parts. The order in which they come changes no figure.
    pub fn add(&mut self, other: Self) {
        self.slices.add(other.slices);
        self.slice_count += other.slice_count;
        self.copies.add(other.copies);
        self.profiles.add(other.profiles);
        self.devices.add(other.devices);
        self.entries.iter_mut().zip(other.entries).for_each(|(all, new)| all.add(new));
    }

    /// The statistics of all its parts, which together last `duration_ns`.
    pub fn stats(&self, duration_ns: Option<u64>, coverage: Coverage) -> Stats<'_> {
        let ((kinds, slices), copies) = (self.slices.table(), self.copies.table());
        let [tasks, critical_path] = self.entries.each_ref().map(tasks::Parts::table);
        Stats {
            coverage,
            mirrors: uncounted(self.slice_count, &kinds),
            duration_ns,
            quantile_error: self.slices.is_rounded.then_some(ROUNDING_ERROR),
            kinds,
            slices,
            entries: [tasks.len(), critical_path.len()],
            tasks,
            critical_path,
            devices: self.devices.table(duration_ns.unwrap_or(0)),
            copy_names: copies.len(),
            copies,
            profiles: self.profiles.table(),
        }
    }
}
