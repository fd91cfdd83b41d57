//! The head of a frame, as it was copied.

use std::sync::Arc;

use crate::code::{Code, CodeCache};
use crate::layout::Layout;
use crate::memory::Bytes;
use crate::objects::Objects;

/// Where a frame lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// In its thread's data stack. From 3.11, every frame of a plain function does.
    Thread,
    /// In a generator or a coroutine, or before 3.11 in an object of its own.
    Heap,
    /// On the C stack. From 3.12, such a frame marks where C code called Python. It runs no function.
    Entry,
    /// The memory holds no live frame.
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub address: u64,
    pub code: u64,
    /// The caller's address.
    pub previous: u64,
    /// An address from 3.11, and before that an offset.
    instruction: u64,
    pub owner: Owner,
    /// Whether the frame says that it is live, as opposed to saying nothing. From 3.11 to 3.13 it
    /// does so while it runs or calls C code, and later never.
    pub is_executing: bool,
    /// In 3.11, whether C code called it.
    pub is_entry: bool,
    /// Which copy of the instructions a free-threaded build runs.
    thread_index: u64,
}

/// A frame whose code is known.
#[derive(Clone)]
pub struct Resolved {
    pub head: Head,
    pub code: Arc<Code>,
    /// In code units from the start. It is -1 before the first.
    pub instruction: i64,
}

impl Head {
    pub fn new(address: u64, bytes: Bytes, layout: &Layout) -> Self {
        let owner = match layout.frame_owner.map(|offset| bytes.u8(offset)) {
            Some(0) => Owner::Thread,
            None | Some(1) => Owner::Heap,
            Some(3 | 4) if layout.minor >= 12 => Owner::Entry,
            Some(_) => Owner::None,
        };
        let is_executing = match (layout.frame_state, layout.frame_stack_top) {
            (Some(state), _) => Some(bytes.u8(state).into()) == layout.state_executing,
            (_, stack_top) => stack_top.is_some_and(|offset| bytes.i32(offset) == -1),
        };
        Self {
            address,
            // From 3.14 the lowest bits of a reference are a tag.
            code: bytes.u64(layout.frame_code) & !3,
            previous: bytes.u64(layout.frame_previous),
            instruction: bytes.u64(layout.frame_instruction),
            owner,
            is_executing,
            is_entry: layout.frame_is_entry.is_some_and(|offset| bytes.u8(offset) != 0),
            thread_index: layout.frame_thread_index.map_or(0, |at| bytes.i32(at) as u32).into(),
        }
    }

    /// Fails if the memory holds no frame, or one that is half written.
    pub fn resolve(self, codes: &mut CodeCache, objects: Objects) -> Option<Resolved> {
        let (layout, code) = (objects.layout, codes.get(self.code, objects)?);
        let instruction = match (layout.code_units, layout.code_thread_units) {
            (None, _) if layout.minor == 10 => (self.instruction as i32).into(),
            (None, _) => i64::from(self.instruction as i32) >> 1,
            (Some(units), copies) => {
                let start = match copies.filter(|_| self.thread_index != 0) {
                    Some(copies) => objects
                        .field(objects.field(self.code, copies)?, 8 + 8 * self.thread_index)?,
                    None => self.code + units,
                };
                let instruction = self.instruction.wrapping_sub(start) as i64 >> 1;
                (-1..code.length).contains(&instruction).then_some(instruction)?
            }
        };
        Some(Resolved { head: self, code, instruction })
    }
}

impl Resolved {
    pub fn has_returned(&self) -> bool {
        self.code.returns.binary_search(&self.instruction).is_ok()
    }

    /// Python's own tracebacks leave out a frame that has not, and so the interpreter's helper frames.
    pub fn has_begun(&self) -> bool {
        self.head.owner == Owner::Heap || self.instruction >= self.code.first_traceable
    }
}
