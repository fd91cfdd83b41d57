//! Takes one thread's stack, by joining the frames of its data stack with those that lie elsewhere.

use std::sync::Arc;

use crate::callers::CallHistory;
use crate::code::{Code, Function};
use crate::frame::Resolved;
use crate::linked::{Chain, Follower, Linked};
use crate::snapshot::{Hints, Snapshot};
use crate::top::{self, Top};
use crate::{Interpreter, ThreadState};

/// A stack is read again only if none of it could be placed, or if it has outgrown what was copied.
const MAX_ATTEMPTS: usize = 8;

/// One call of a Python function.
#[derive(Clone)]
pub struct Frame {
    /// The line that runs.
    pub line: i32,
    /// Whether C code made the call. Its callees, up to the next such frame, share one native frame.
    pub is_entry: bool,
    pub(crate) address: u64,
    pub(crate) code: Arc<Code>,
}

impl Frame {
    /// What it runs.
    pub fn function(&self) -> &Function {
        &self.code.function
    }
}

/// The Python frames of a thread at one moment.
#[derive(Default)]
pub struct Stack {
    /// The outermost first.
    pub frames: Vec<Frame>,
    /// Whether the innermost frames changed too fast to be placed, and are left out.
    pub is_cut: bool,
    /// Whether the thread held the GIL.
    pub holds_gil: bool,
}

/// Why a thread has no stack to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missed {
    /// Its state is gone.
    Freed,
    /// Not even its outermost frame could be placed.
    Torn,
}

/// Collects frames from the root.
#[derive(Default)]
struct Builder {
    stack: Stack,
    linked: Vec<u64>,
    root: u64,
    follows_entry: bool,
}

impl Builder {
    fn push(&mut self, frame: &Resolved, minor: u8) {
        self.follows_entry |= minor < 11 || frame.head.is_entry;
        if frame.has_begun() {
            self.stack.frames.push(Frame {
                line: frame.code.lines.at(frame.instruction),
                is_entry: std::mem::take(&mut self.follows_entry),
                address: frame.head.address,
                code: frame.code.clone(),
            });
        }
    }

    /// Adds frames of the data stack and what lies between them, for as long as that can be placed.
    fn push_data_stack(
        &mut self,
        frames: &[Resolved],
        follower: &mut Follower,
        history: &mut CallHistory,
    ) {
        let (mut below, minor) = (0, follower.objects.layout.minor);
        for frame in frames {
            if frame.head.previous != below {
                match follower.follow(frame.head.previous).filter(|chain| chain.caller == below) {
                    Some(mut chain) => {
                        follower.cut_where_callers_alternate(&mut chain, true, history);
                        self.push_chain(&chain, minor);
                    }
                    None => self.stack.is_cut = true,
                }
            }
            if self.stack.is_cut {
                return;
            }
            self.push(frame, minor);
            below = frame.head.address;
        }
    }

    fn push_chain(&mut self, chain: &Chain, minor: u8) {
        if chain.caller == 0 {
            self.root = chain.frames.last().map_or(0, Linked::address);
        }
        self.linked.extend(chain.frames.iter().rev().map(Linked::address));
        for frame in chain.frames.iter().rev() {
            match frame {
                Linked::Python(frame) => self.push(frame, minor),
                Linked::Entry(_) => self.follows_entry = true,
            }
        }
        self.stack.is_cut |= chain.is_cut;
    }
}

impl Interpreter {
    /// The stack of a thread, which may be running.
    pub fn stack(&mut self, thread: &mut ThreadState) -> Result<Stack, Missed> {
        for attempts_left in (0..MAX_ATTEMPTS).rev() {
            let snapshot = self.snapshot(thread).ok_or(Missed::Freed)?;
            if !snapshot.is_whole && attempts_left > 0 {
                continue;
            }
            let mut stack = self.walk(&snapshot, &mut thread.hints);
            if !self.codes.check(self.objects()) {
                stack = self.walk(&snapshot, &mut thread.hints);
            }
            if let Some(stack) = stack {
                return Ok(stack);
            }
        }
        Err(Missed::Torn)
    }

    fn walk(&mut self, snapshot: &Snapshot, hints: &mut Hints) -> Option<Stack> {
        let (objects, minor) = (self.objects(), self.layout.minor);
        let Snapshot { data_stack, copies, linked, .. } = snapshot;
        let mut frames = data_stack.frames(copies, &mut self.codes, objects);
        let (codes, root) = (&mut self.codes, hints.root);
        let mut follower = Follower { objects, codes, data_stack, copied: linked, root };
        let top = top::find(snapshot, &mut frames, &mut follower, hints.had_generator);

        let mut builder = Builder::default();
        builder.push_data_stack(&frames, &mut follower, &mut hints.history);
        match top {
            Top::Linked(mut chain) if !builder.stack.is_cut => {
                follower.cut_where_callers_alternate(&mut chain, false, &mut hints.history);
                builder.push_chain(&chain, minor);
                hints.had_generator |= chain.has_python();
            }
            Top::Lost => builder.stack.is_cut = true,
            _ => {}
        }
        let Builder { mut stack, linked, root, .. } = builder;
        stack.is_cut |= !snapshot.is_whole;
        if stack.is_cut && stack.frames.is_empty() {
            return None;
        }
        hints.remember(linked, root);
        Some(Stack { holds_gil: snapshot.holds_gil, ..stack })
    }
}
