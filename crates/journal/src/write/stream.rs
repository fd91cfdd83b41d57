//! One writer's chunk of events.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::Journal;
use super::claim::Claim;
use crate::layout::{Kind, State, chunk};
use crate::record::{Encoder, Record};

/// A chunk that is being filled. Dropping it seals it, except in a forked child.
pub struct Stream {
    claim: Claim,
    journal: Arc<Journal>,
    pid: u32,
    used: usize,
    clock: u64,
}

impl Stream {
    /// Claims a new chunk unless the recording has ended. Running out of space ends the recording.
    pub fn claim(journal: &Arc<Journal>) -> Option<Self> {
        if journal.state() == State::Ended {
            return None;
        }
        let claim = journal.claim(Kind::Events).map_err(|error| journal.fail(&error)).ok()?;
        Some(Self { journal: journal.clone(), claim, pid: std::process::id(), used: 0, clock: 0 })
    }

    /// Whether this process claimed the chunk, rather than inheriting it through a fork.
    pub fn is_own(&self) -> bool {
        self.pid == std::process::id()
    }

    /// Whether the file still has this chunk.
    #[inline(always)]
    fn is_intact(&self) -> bool {
        self.claim.mapping.u32(chunk::CRC).load(Relaxed) == self.claim.crc
    }

    /// Publishes a record. If that fails, the writer needs another chunk.
    #[inline(always)]
    pub fn push(&mut self, record: Record) -> bool {
        const ROOM: usize = chunk::TRAILER - chunk::RECORDS;
        if !self.is_intact() {
            return false;
        }
        // SAFETY: only the owner writes here, and readers look no further than the length.
        let room = unsafe {
            std::slice::from_raw_parts_mut(self.claim.mapping.start().add(chunk::RECORDS), ROOM)
        };
        let mut encoder = Encoder { room, used: self.used, clock: self.clock };
        record.encode(&mut encoder);
        if encoder.used > ROOM {
            return false;
        }
        (self.used, self.clock) = (encoder.used, encoder.clock);
        self.claim.mapping.u32(chunk::LENGTH).store(self.used as u32, Release);
        true
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !self.is_own() {
            return;
        }
        if self.is_intact() {
            self.journal.seal(&self.claim.mapping, self.claim.owner);
        } else {
            self.claim.mapping.detach();
        }
    }
}
