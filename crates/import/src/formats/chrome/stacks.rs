//! Builds the call tree from `stackFrames` and from stacks written out in full.

use foldhash::HashMap;
use tracewell_model::{NONE, ParsedFile, ParsedFrame, Strings};

use super::batch::{RawFrame, RawStack};
use super::fault::Fault;
use crate::builder::break_cycles;

/// Frames are often used before they are defined, so the first mention of an id makes its frame.
#[derive(Default)]
pub struct Stacks {
    /// The frame of each id, and whether it has been defined.
    by_id: HashMap<String, (u32, bool)>,
    by_parent_and_name: HashMap<(u32, u32), u32>,
}

impl Stacks {
    pub fn leaf(&mut self, parsed: &mut ParsedFile, stack: RawStack) -> u32 {
        match stack {
            RawStack::Frame(id) => self.mention(parsed, id).0,
            RawStack::Names(names) => names.iter().fold(NONE, |parent, name| {
                let name = parsed.names.strings.intern(name);
                *self
                    .by_parent_and_name
                    .entry((parent, name))
                    .or_insert_with(|| push(parsed, parent, name))
            }),
        }
    }

    /// Describes the frame with this id. Without a parent it keeps the one it has.
    pub fn define(
        &mut self,
        parsed: &mut ParsedFile,
        RawFrame { id, name, parent, file, line }: RawFrame,
    ) {
        let parent = parent.map(|parent| self.mention(parsed, parent).0);
        let (index, defined) = self.mention(parsed, id);
        *defined = true;
        let frame = &mut parsed.frames[*index as usize];
        frame.name = parsed.names.strings.intern(&name);
        frame.parent = parent.unwrap_or(frame.parent);
        (frame.file, frame.line) = (parsed.names.strings.intern(&file), line);
    }

    fn mention(&mut self, parsed: &mut ParsedFile, id: String) -> &mut (u32, bool) {
        self.by_id.entry(id).or_insert_with(|| (push(parsed, NONE, Strings::EMPTY), false))
    }

    pub fn finish(self, parsed: &mut ParsedFile) {
        let mut unknown = 0;
        for (id, (frame, _)) in self.by_id.into_iter().filter(|(_, (_, defined))| !defined) {
            parsed.frames[frame as usize].name =
                parsed.names.strings.intern(&format!("(frame {id})"));
            unknown += 1;
        }
        Fault::UnknownFrame.report(unknown, None, &mut parsed.problems);
        Fault::FrameCycle.report(break_cycles(&mut parsed.frames), None, &mut parsed.problems);
    }
}

fn push(parsed: &mut ParsedFile, parent: u32, name: u32) -> u32 {
    parsed.frames.push(ParsedFrame { parent, name, file: Strings::EMPTY, line: None });
    parsed.frames.len() as u32 - 1
}
