//! Keeps a chain of linked frames from mixing two stacks.
//!
//! The frames are read one after another. One whose caller changes meanwhile may never have led to
//! the inner frame under that caller, so the chain must end there.

use foldhash::HashMap;

use crate::frame::Head;
use crate::linked::{COPIES, Chain, Follower, Linked};

/// Of a stack's frames, this many are watched for a change of caller.
const MAX_WATCHED: usize = 64;
const MAX_REMEMBERED: usize = 4096;

/// By a frame's address, the one function and caller that it has had, or nothing if it has had several.
#[derive(Default)]
pub struct CallHistory(HashMap<u64, Option<(u64, u64)>>);

impl CallHistory {
    /// Returns whether the frame has ever had another function or caller.
    fn note(&mut self, head: &Head) -> bool {
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        let known = self.0.entry(head.address).or_insert(Some(call(head)));
        known.take_if(|known| *known != call(head));
        known.is_none()
    }
}

fn call(head: &Head) -> (u64, u64) {
    (head.code, head.previous)
}

fn head(frame: &Linked) -> Option<&Head> {
    match frame {
        Linked::Python(frame) => Some(&frame.head),
        Linked::Entry(_) => None,
    }
}

impl Follower<'_> {
    /// Ends the chain at the outermost frame that may have had another caller when it made its call.
    pub fn cut_where_callers_alternate(
        &self,
        chain: &mut Chain,
        has_callee: bool,
        history: &mut CallHistory,
    ) {
        let reuses_frames = self.objects.layout.minor < 11;
        let mut cut = None;
        let watched = chain.frames.iter().enumerate().skip(usize::from(!has_callee));
        for (index, frame) in watched.take(MAX_WATCHED) {
            let Some(frame) = head(frame) else { continue };
            let copies = self.copies(frame.address, COPIES);
            let is_other = |copy: &&Head| match self.is_live(copy) {
                true => call(copy) != call(frame),
                // Recursive functions pass their frames on to one another.
                false => reuses_frames && copy.code != frame.code,
            };
            let is_shared = history.note(frame);
            if let Some(other) = copies.iter().find(is_other) {
                history.note(other);
                cut = Some(index);
                continue;
            }
            let callee = index.checked_sub(1).and_then(|inner| head(&chain.frames[inner]));
            if reuses_frames && is_shared && callee.is_some_and(|it| !self.see_call(frame, it)) {
                cut = Some(index);
            }
            if copies.iter().all(|copy| self.is_live(copy)) {
                // It has stayed, and with it all its callers, so one more read of those is exact.
                let changed = self.outermost_changed(&chain.frames[index + 1..]);
                cut = changed.map(|outer| index + 1 + outer).or(cut);
                break;
            }
        }
        if let Some(index) = cut {
            chain.frames.drain(..index);
            chain.is_cut = true;
        }
    }

    /// Whether `callee` is seen live between two reads of `caller`, with both as they were.
    fn see_call(&self, caller: &Head, callee: &Head) -> bool {
        let expected = [caller, callee].into_iter().cycle().take(2 * COPIES + 1);
        let matches = self.are_unchanged(expected);
        matches.windows(3).step_by(2).any(|reads| reads == [true; 3])
    }

    fn outermost_changed(&self, frames: &[Linked]) -> Option<usize> {
        let indexed = frames.iter().enumerate().take(MAX_WATCHED);
        let (indexes, heads): (Vec<usize>, Vec<&Head>) =
            indexed.filter_map(|(index, frame)| Some((index, head(frame)?))).unzip();
        let last = self.are_unchanged(heads.into_iter()).iter().rposition(|&is_same| !is_same)?;
        Some(indexes[last])
    }

    /// Reads the frames again, in one system call.
    fn are_unchanged<'a>(&self, frames: impl Iterator<Item = &'a Head> + Clone) -> Vec<bool> {
        let layout = self.objects.layout;
        let addresses = frames.clone().map(|frame| frame.address);
        let copies = self.objects.memory.copy_each(addresses, layout.frame_size());
        let is_same = |frame: &Head, copy: Head| {
            // The root has no caller, and is not yet known as the root in a thread's first stack.
            call(&copy) == call(frame) && (copy.previous == 0 || self.is_live(&copy))
        };
        (frames.zip(copies.all()))
            .map(|(frame, bytes)| {
                bytes.is_some_and(|bytes| is_same(frame, Head::new(frame.address, bytes, layout)))
            })
            .collect()
    }
}
