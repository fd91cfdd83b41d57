//! Addresses remembered between samples of a thread, so that the next sample needs only one read.

use crate::callers::CallHistory;
use crate::data_stack::DataStack;

const MAX_PREFETCHED: usize = 128;

/// The number of frames kept from earlier samples, because a suspended generator soon runs again.
const MAX_OLDER: usize = 4;

/// The addresses that one sample of a thread passes on to the next.
#[derive(Default)]
pub struct Hints {
    pub data_stack: DataStack,
    /// Recent locations of the top-frame pointer, the latest first.
    pub pointers: Vec<u64>,
    /// The frames outside the data stack, the innermost last.
    pub linked: Vec<u64>,
    /// The linked frame that had no caller.
    pub root: u64,
    /// Whether a generator or a coroutine has been on top.
    pub had_generator: bool,
    pub history: CallHistory,
}

impl Hints {
    pub fn remember(&mut self, mut linked: Vec<u64>, root: u64) {
        linked.drain(..linked.len().saturating_sub(MAX_PREFETCHED - MAX_OLDER));
        let older = self.linked.iter().rev().filter(|address| !linked.contains(address));
        let older: Vec<u64> = older.take(MAX_OLDER).copied().collect();
        linked.extend(older.into_iter().rev());
        (self.linked, self.root) = (linked, root);
    }
}
