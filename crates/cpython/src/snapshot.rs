//! Copies all that a thread's stack is likely to be made of in one system call.
//!
//! The data stack comes first. Reading memory delays the thread's next write to it, so anything
//! read earlier would make the moments of calls and returns look more common than they are.

use crate::callers::CallHistory;
use crate::data_stack::DataStack;
use crate::frame::Head;
use crate::memory::{Batch, Copies};
use crate::{Interpreter, ThreadState};

const MAX_PREFETCHED: usize = 128;
/// Of the frames of earlier samples. A generator that was suspended will soon run again.
const MAX_OLDER: usize = 4;
const MAX_POINTERS: usize = 4;

/// What one sample of a thread leaves for the next.
#[derive(Default)]
pub struct Hints {
    data_stack: DataStack,
    /// Where the address of the top frame was found lately, the latest first.
    pointers: Vec<u64>,
    /// The frames outside the data stack, the innermost last.
    linked: Vec<u64>,
    /// The one of them that had no caller.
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

pub struct Snapshot {
    pub data_stack: DataStack,
    /// Whether that holds all the thread's chunks.
    pub is_whole: bool,
    pub copies: Copies,
    /// The address of the top frame, just after the data stack was copied.
    pub top: u64,
    /// Whether it was the same a moment later.
    pub is_steady: bool,
    /// Where that address was read. In 3.11 and 3.12 that is on the C stack, and moves with each call from C.
    pub pointer: u64,
    /// By address.
    pub linked: Vec<Head>,
    pub holds_gil: bool,
}

impl Interpreter {
    /// There is none if the thread's state has been freed.
    pub(crate) fn snapshot(&self, thread: &mut ThreadState) -> Option<Snapshot> {
        let (layout, runtime, hints) = (self.layout, &self.runtime, &thread.hints);
        let mut batch = Batch::default();
        hints.data_stack.add_to(&mut batch);
        let state = batch.add(thread.address, layout.thread_size());
        let mut add_each = |addresses: &[u64], length| -> Vec<usize> {
            addresses.iter().map(|&address| batch.add(address, length)).collect()
        };
        let on_c_stack = if layout.cframe_top.is_some() { &hints.pointers[..] } else { &[] };
        let tops = add_each(on_c_stack, 8);
        let addresses: Vec<u64> = hints.linked.iter().rev().copied().collect();
        let heads = add_each(&addresses, layout.frame_size());
        let gil = add_each(&[thread.gil], runtime.gil_locked.max(runtime.gil_holder) + 8)[0];
        let again = add_each(&hints.pointers[..hints.pointers.len().min(1)], 8);
        let copies = self.memory.copy(&batch);

        let state = copies.get(state).filter(|&state| thread.is_described_by(state, layout))?;
        let hints = &mut thread.hints;
        let word = |index: &usize| Some(copies.get(*index)?.u64(0));
        let (pointer, top) = match layout.cframe_top {
            None => (thread.address + layout.thread_top, Some(state.u64(layout.thread_top))),
            Some(offset) => {
                let pointer = state.u64(layout.thread_top).wrapping_add(offset);
                let known = hints.pointers.iter().position(|&known| known == pointer);
                (pointer, known.map_or_else(|| self.memory.word(pointer), |at| word(&tops[at])))
            }
        };
        let later = match hints.pointers.first() == Some(&pointer) {
            true => again.first().and_then(word),
            false => self.memory.word(pointer),
        };
        hints.pointers.retain(|&known| known != pointer);
        hints.pointers.insert(0, pointer);
        hints.pointers.truncate(MAX_POINTERS);
        let (data_stack, is_whole) = hints.data_stack.update(state, &copies, self.objects());

        let head = |(address, index)| Some(Head::new(address, copies.get(index)?, layout));
        let mut linked: Vec<Head> = addresses.into_iter().zip(heads).filter_map(head).collect();
        linked.sort_unstable_by_key(|head| head.address);
        let holds_gil = copies.get(gil).is_some_and(|gil| {
            gil.i32(runtime.gil_locked) == 1 && gil.u64(runtime.gil_holder) == thread.address
        });
        Some(Snapshot {
            data_stack,
            is_whole,
            top: top?,
            is_steady: top == later,
            pointer,
            copies,
            linked,
            holds_gil,
        })
    }
}
