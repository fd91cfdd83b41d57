//! Prevents a chain of linked frames from mixing two different stacks.
//!
//! Frames are read one at a time. If a frame's caller changes during the walk, the frames inside it
//! may never have run under that caller, so the chain is truncated there.

use foldhash::HashMap;

use crate::frame::FrameHeader;
use crate::linked::{COPIES, Chain, FrameWalker, LinkedFrame};

/// The maximum number of frames in a stack that are checked for a changed caller.
const MAX_WATCHED: usize = 64;
const MAX_REMEMBERED: usize = 4096;

/// Maps a frame's address to the only function and caller seen there, or to `None` if there were
/// several.
#[derive(Default)]
pub struct CallHistory(HashMap<u64, Option<(u64, u64)>>);

impl CallHistory {
    /// Returns whether the frame has ever had another function or caller.
    fn note(&mut self, head: &FrameHeader) -> bool {
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        let known = self.0.entry(head.address).or_insert(Some(call(head)));
        known.take_if(|known| *known != call(head));
        known.is_none()
    }
}

fn call(head: &FrameHeader) -> (u64, u64) {
    (head.code, head.previous)
}

fn head(frame: &LinkedFrame) -> Option<&FrameHeader> {
    match frame {
        LinkedFrame::Python(frame) => Some(&frame.head),
        LinkedFrame::Entry(_) => None,
    }
}

impl FrameWalker<'_> {
    /// Truncates the chain at the outermost frame whose caller may have changed since it made its
    /// call.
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
            let is_other = |copy: &&FrameHeader| match self.is_live(copy) {
                true => call(copy) != call(frame),
                // Recursive functions reuse each other's frames.
                false => reuses_frames && copy.code != frame.code,
            };
            let is_shared = reuses_frames && history.note(frame);
            if let Some(other) = copies.iter().find(is_other) {
                if reuses_frames {
                    history.note(other);
                }
                cut = Some(index);
                continue;
            }
            let callee = index.checked_sub(1).and_then(|inner| head(&chain.frames[inner]));
            if is_shared && callee.is_some_and(|callee| !self.confirm_call(frame, callee)) {
                cut = Some(index);
            }
            if copies.iter().all(|copy| self.is_live(copy)) {
                // This frame stayed live, so its callers did too, and one more read of them is
                // exact.
                let changed = self.outermost_changed(&chain.frames[index + 1..]);
                cut = changed.map(|outer| index + 1 + outer).or(cut);
                break;
            }
        }
        if let Some(index) = cut {
            chain.frames.drain(..index);
            chain.is_truncated = true;
        }
    }

    /// Whether `callee` is seen live between two reads of `caller`, with both unchanged.
    fn confirm_call(&self, caller: &FrameHeader, callee: &FrameHeader) -> bool {
        let expected = [caller, callee].into_iter().cycle().take(2 * COPIES + 1);
        let matches = self.are_unchanged(expected);
        matches.windows(3).step_by(2).any(|reads| reads == [true; 3])
    }

    fn outermost_changed(&self, frames: &[LinkedFrame]) -> Option<usize> {
        let indexed = frames.iter().enumerate().take(MAX_WATCHED);
        let (indexes, heads): (Vec<usize>, Vec<&FrameHeader>) =
            indexed.filter_map(|(index, frame)| Some((index, head(frame)?))).unzip();
        let last = self.are_unchanged(heads.into_iter()).iter().rposition(|&is_same| !is_same)?;
        Some(indexes[last])
    }

    /// Reads the frames again, in one system call.
    fn are_unchanged<'a>(
        &self,
        frames: impl Iterator<Item = &'a FrameHeader> + Clone,
    ) -> Vec<bool> {
        let layout = self.objects.layout;
        let addresses = frames.clone().map(|frame| frame.address);
        let copies = self.objects.memory.copy_each(addresses, layout.frame_size());
        let is_same = |frame: &FrameHeader, copy: FrameHeader| {
            // The root has no caller, and is not yet known as the root in a thread's first stack.
            call(&copy) == call(frame) && (copy.previous == 0 || self.is_live(&copy))
        };
        (frames.zip(copies.all()))
            .map(|(frame, bytes)| {
                bytes.is_some_and(|bytes| {
                    is_same(frame, FrameHeader::new(frame.address, bytes, layout))
                })
            })
            .collect()
    }
}
