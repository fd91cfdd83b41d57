//! The labels, arguments and stacks that a journal's ids turn into.

use std::sync::Arc;

use foldhash::HashMap;
use tracewell_journal::Category;
use tracewell_model::args::{Args, Unpack};
use tracewell_model::{Kind, NONE, steps};

use super::definitions::Definitions;
use crate::builder::Builder;
use crate::object::{Object, put};

const BLOCK_EVENTS: usize = 512;

/// A label, and the index of the arguments that go with it.
pub(super) type Named = (u32, u32);

pub(super) struct Names<'a> {
    definitions: &'a Definitions<'a>,
    named: HashMap<u64, Named>,
    frames: HashMap<u64, u32>,
    /// All calls of one function share their arguments, so an event has only an index into these.
    texts: Vec<Vec<u8>>,
    pub of_events: Vec<u32>,
}

#[derive(Debug)]
struct Block(Arc<(Vec<Vec<u8>>, Vec<u32>)>, usize);

impl Unpack for Block {
    fn unpack(&self, raw: &mut Vec<u8>) {
        let (texts, of_events) = &*self.0;
        for &text in of_events[self.1..].iter().take(BLOCK_EVENTS) {
            raw.extend_from_slice(&texts[text as usize]);
            raw.push(0);
        }
    }
}

impl<'a> Names<'a> {
    pub fn new(definitions: &'a Definitions<'a>) -> Self {
        Self {
            definitions,
            named: HashMap::default(),
            frames: HashMap::default(),
            texts: vec![Vec::new()],
            of_events: Vec::new(),
        }
    }

    /// Keeps the arguments of one event.
    pub fn text(&mut self, json: &[u8]) -> u32 {
        if json.is_empty() {
            return 0;
        }
        self.texts.push(json.iter().copied().filter(|&byte| byte != 0).collect());
        self.texts.len() as u32 - 1
    }

    #[inline]
    pub fn get(&mut self, id: u64, builder: &mut Builder) -> Named {
        self.named.get(&id).copied().unwrap_or_else(|| self.learn(id, builder))
    }

    #[cold]
    fn learn(&mut self, id: u64, builder: &mut Builder) -> Named {
        let named = if let Some(name) = self.definitions.names.get(&id) {
            let (category, kind) = match name.category {
                Category::Python => ("python", Kind::Host),
                Category::Native => ("c", Kind::Host),
                Category::Collection => ("gc", Kind::Host),
                Category::Span if steps::is_step_name(name.name) => ("span", Kind::Step),
                Category::Span => ("span", Kind::Annotation),
                Category::Mark => ("mark", Kind::Annotation),
                Category::Other => ("", Kind::Host),
            };
            let mut args = Object::default();
            if !name.file.is_empty() {
                put(args.plain_key("file"), name.file);
                put(args.plain_key("line"), name.line);
            }
            (builder.draft.names.intern(name.name, category, kind), self.text(args.close()))
        } else {
            builder.lose_often("unknown_name", 1, "a name is used but never defined");
            (builder.draft.names.intern(&format!("(name {id})"), "", Kind::Host), 0)
        };
        *self.named.entry(id).or_insert(named)
    }

    /// A caller's id is always the lower, so this ends.
    pub fn frame(&mut self, leaf: u64, builder: &mut Builder) -> u32 {
        let (mut new, mut id) = (Vec::new(), leaf);
        while id != 0 && !self.frames.contains_key(&id) {
            let (parent, name) = self.definitions.frames.get(&id).copied().unwrap_or((0, 0));
            new.push((id, name));
            id = parent;
        }
        new.into_iter().rev().fold(
            self.frames.get(&id).copied().unwrap_or(NONE),
            |caller, (id, name)| {
                let function = match self.definitions.names.get(&name) {
                    Some(name) => builder.function(name.name, name.file, name.line.try_into().ok()),
                    None => builder.unknown_function(id),
                };
                *self.frames.entry(id).or_insert(builder.call(caller, function))
            },
        )
    }

    pub fn into_args(self) -> Args {
        let (events, mut args) = (self.of_events.len(), Args::default());
        let shared = Arc::new((self.texts, self.of_events));
        for first in (0..events).step_by(BLOCK_EVENTS) {
            let range = first as u32..(first + BLOCK_EVENTS).min(events) as u32;
            args.push_packed(range, Box::new(Block(shared.clone(), first)));
        }
        args
    }
}
