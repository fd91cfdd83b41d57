//! Reads the Python stacks of a running CPython process from outside, without stopping it.
//!
//! A thread can make dozens of calls during one read of its memory. Two rules keep a profile true
//! all the same:
//!
//! - A stack that changes is never dropped, and never read again until it holds still. Both would
//!   favour code that makes no calls.
//! - A stack holds only frames that were live together. Where the innermost cannot be placed, the
//!   stack ends early and says so.
//!
//! The module `data_stack` does this for the frames that lie in a thread's data stack, and `linked`
//! for those that lie elsewhere. The offsets in CPython's structures are in `layouts.csv`, which
//! `print_layout.c` prints from each version's headers.

#![cfg(target_os = "linux")]

mod callers;
mod code;
mod data_stack;
mod frame;
mod layout;
mod lines;
mod linked;
mod locate;
mod memory;
mod objects;
mod repr;
mod snapshot;
mod stack;
mod threads;
mod top;

pub use code::Function;
pub use locate::Locator;
pub use repr::Local;
pub use stack::{Frame, Missed, Stack};
pub use threads::ThreadState;

use crate::code::CodeCache;
use crate::layout::{Layout, RuntimeLayout};
use crate::memory::Memory;
use crate::objects::Objects;

/// Why a process has no readable Python stacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No file that it has mapped is a CPython.
    #[error("it has not loaded CPython")]
    NotPython,
    /// Its CPython is not yet initialised, or no longer.
    #[error("its interpreter is not running")]
    NotRunning,
    /// Its CPython is of a version or a build whose layout is not known.
    #[error("{0}")]
    Unsupported(String),
}

/// The CPython runtime of one process.
pub struct Interpreter {
    memory: Memory,
    layout: &'static Layout,
    runtime: RuntimeLayout,
    /// The address of `_PyRuntime`.
    address: u64,
    codes: CodeCache,
    /// The address of `threading._active`, once that module is imported.
    named_threads: Option<u64>,
}

impl Interpreter {
    /// The 13 of 3.13.
    pub fn minor_version(&self) -> u8 {
        self.layout.minor
    }

    /// The first word of `sys.version`, such as `3.13.1`.
    pub fn version(&self) -> String {
        let objects = self.objects();
        let read = || {
            let main = *self.interpreters().last()?;
            let sys = self.memory.word(main + self.runtime.sys)?;
            let text = objects.text(objects.item(sys, "version")?)?;
            text.split(' ').next().map(String::from)
        };
        read().unwrap_or_else(|| format!("3.{}", self.layout.minor))
    }

    fn objects(&self) -> Objects {
        Objects { memory: self.memory, layout: self.layout }
    }
}
