//! A table by event.
//!
//! Realm reuses an event's slot with the next generation in its low bits, so ids come in runs. Pages
//! of neighbours keep the table small and its look-ups in the cache.

use foldhash::HashMap;
use tracewell_model::NONE;

const PAGE: u64 = 16;

/// An index for each event, or [`NONE`].
#[derive(Default)]
pub(super) struct ByEvent {
    index: HashMap<u64, u32>,
    pages: Vec<[u32; PAGE as usize]>,
}

impl ByEvent {
    /// Sets the index of an event, and returns the previous one.
    #[inline]
    pub fn set(&mut self, event: u64, value: u32) -> u32 {
        let page = *self.index.entry(event / PAGE).or_insert_with(|| {
            self.pages.push([NONE; PAGE as usize]);
            self.pages.len() as u32 - 1
        });
        std::mem::replace(&mut self.pages[page as usize][(event % PAGE) as usize], value)
    }

    #[inline]
    pub fn get(&self, event: u64) -> u32 {
        self.index
            .get(&(event / PAGE))
            .map_or(NONE, |&page| self.pages[page as usize][(event % PAGE) as usize])
    }
}
