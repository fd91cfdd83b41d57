//! What one packet's data is read with.

use tracewell_model::TrackKind;

use super::clocks::Clocks;
use super::sequence::Sequence;
use super::tracks::{TrackRef, Tracks};
use crate::builder::Builder;
use crate::schema::perfetto::MONOTONIC;

pub(super) struct Scope<'a> {
    pub builder: &'a mut Builder,
    pub tracks: &'a mut Tracks,
    pub clocks: &'a mut Clocks,
    pub sequence: &'a mut Sequence,
    pub machine: u64,
    /// The process that wrote the packet.
    pub pid: Option<i64>,
    pub ts: Option<i64>,
    pub offset: u64,
}

impl Scope<'_> {
    #[inline]
    pub fn track(&mut self, track_ref: TrackRef, kind: TrackKind, name: u32) -> u32 {
        self.tracks.get(
            track_ref,
            kind,
            name,
            self.pid.map(|pid| (self.machine, pid)),
            self.builder,
        )
    }

    /// Reads a legacy timestamp, in microseconds.
    pub fn microseconds(&mut self, microseconds: i64) -> Option<i64> {
        self.clocks.time(MONOTONIC, microseconds.saturating_mul(1000), &mut self.sequence.clocks)
    }

    pub fn lose_time(&mut self) {
        self.builder.report_loss(
            "no_time",
            Some(self.offset),
            "an event has no time, or counts from one that was lost, and was skipped",
        );
    }
}
