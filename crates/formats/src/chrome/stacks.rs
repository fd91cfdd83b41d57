//! Builds the call tree from `stackFrames` and from stacks written out in full.

use foldhash::HashMap;
use tracewell_model::{Draft, Frame, NONE, Strings};

use super::batch::{RawFrame, RawStack};
use super::fault::Fault;

/// Frames are often used before they are defined, so the first mention of an id makes its frame.
#[derive(Default)]
pub struct Stacks {
    /// The frame of each id, and whether it has been defined.
    by_id: HashMap<String, (u32, bool)>,
    by_parent_and_name: HashMap<(u32, u32), u32>,
}

impl Stacks {
    pub fn leaf(&mut self, draft: &mut Draft, stack: RawStack) -> u32 {
        match stack {
            RawStack::Frame(id) => self.mention(draft, id).0,
            RawStack::Names(names) => names.iter().fold(NONE, |parent, name| {
                let name = draft.names.strings.intern(name);
                *self
                    .by_parent_and_name
                    .entry((parent, name))
                    .or_insert_with(|| push(draft, parent, name))
            }),
        }
    }

    /// Describes the frame with this id. Without a parent it keeps the one it has.
    pub fn define(
        &mut self,
        draft: &mut Draft,
        RawFrame { id, name, parent, file, line }: RawFrame,
    ) {
        let parent = parent.map(|parent| self.mention(draft, parent).0);
        let (index, defined) = self.mention(draft, id);
        *defined = true;
        let frame = &mut draft.frames[*index as usize];
        frame.name = draft.names.strings.intern(&name);
        frame.parent = parent.unwrap_or(frame.parent);
        (frame.file, frame.line) = (draft.names.strings.intern(&file), line);
    }

    fn mention(&mut self, draft: &mut Draft, id: String) -> &mut (u32, bool) {
        self.by_id.entry(id).or_insert_with(|| (push(draft, NONE, Strings::EMPTY), false))
    }

    pub fn finish(self, draft: &mut Draft) {
        let mut unknown = 0;
        for (id, (frame, _)) in self.by_id.into_iter().filter(|(_, (_, defined))| !defined) {
            draft.frames[frame as usize].name =
                draft.names.strings.intern(&format!("(frame {id})"));
            unknown += 1;
        }
        Fault::UnknownFrame.report(unknown, None, &mut draft.problems);
        Fault::FrameCycle.report(break_cycles(&mut draft.frames), None, &mut draft.problems);
    }
}

fn push(draft: &mut Draft, parent: u32, name: u32) -> u32 {
    draft.frames.push(Frame { parent, name, file: Strings::EMPTY, line: None });
    draft.frames.len() as u32 - 1
}

/// Makes a root of one frame in each cycle, and counts those.
pub fn break_cycles(frames: &mut [Frame]) -> u64 {
    // For each frame, the frame from which it was first reached.
    let mut reached_from = vec![NONE; frames.len()];
    let mut cycles = 0;
    for start in 0..frames.len() as u32 {
        let mut at = start;
        while at != NONE && reached_from[at as usize] == NONE {
            reached_from[at as usize] = start;
            let parent = &mut frames[at as usize].parent;
            if *parent != NONE && reached_from[*parent as usize] == start {
                *parent = NONE;
                cycles += 1;
            }
            at = *parent;
        }
    }
    cycles
}
