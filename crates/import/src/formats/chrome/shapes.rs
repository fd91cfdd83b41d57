//! Parses an event quickly when it has the same layout as an earlier one.
//!
//! A producer prints its events from a few format strings. Two events of one shape differ only in
//! their name, times, id and arguments; all between (keys, spacing, phase, category, thread) is the
//! same, and is checked 32 bytes at a time rather than parsed. A shape accepts only what
//! [`Event::parse`] accepts and finds the same fields, so it changes nothing but speed.

use tracewell_io::json::{Simd, block, number, peek, value};

use super::event::{Event, Field};

const MAX_SHAPES: usize = 16;

/// Each event that fits the expected shape earns 1, a wrong guess costs 1, and a new shape this much.
const LEARNING_COST: i32 = 16;
const FULL_CREDIT: i32 = 64 * LEARNING_COST;

/// The shapes seen in one chunk.
pub struct Shapes<'a, S: Simd> {
    simd: S,
    shapes: Vec<Shape<'a, S>>,
    /// The shape of the last event.
    last: usize,
    learned: usize,
    credit: i32,
    /// Whether thread and category may differ within a shape, as they must where they change at
    /// almost every event.
    loose: bool,
}

struct Shape<'a, S: Simd> {
    /// The last event of this shape. Its fixed fields still point into the first.
    event: Event<'a>,
    steps: Vec<Step<S>>,
    /// The shape that followed it last time.
    next: usize,
}

/// Up to 32 fixed bytes, and the value after them.
struct Step<S: Simd> {
    fixed: S::Block,
    mask: u32,
    length: usize,
    then: Option<Field>,
}

impl<'a, S: Simd> Shapes<'a, S> {
    pub fn new(simd: S) -> Self {
        Self { simd, shapes: Vec::new(), last: 0, learned: 0, credit: FULL_CREDIT, loose: false }
    }

    /// The event at the start of `text` and its length, if it has a known shape.
    #[inline(always)]
    pub fn read(&mut self, text: &'a [u8]) -> Option<(&Event<'a>, usize)> {
        let mut guess = self.shapes.get(self.last)?.next;
        let mut tries = self.shapes.len();
        let length = loop {
            if let Some(length) = self.shapes[guess].read(self.simd, text) {
                break length;
            }
            self.credit -= 1;
            tries -= 1;
            if tries == 0 {
                return None;
            }
            guess = if guess + 1 < self.shapes.len() { guess + 1 } else { 0 };
        };
        self.credit = FULL_CREDIT.min(self.credit + 1);
        self.shapes[self.last].next = guess;
        self.last = guess;
        Some((&self.shapes[guess].event, length))
    }

    /// Learns the shape of `event`, whose text is `text`, unless shapes no longer save time.
    #[inline(never)]
    pub fn learn(&mut self, event: Event<'a>, text: &'a [u8]) {
        if self.credit < 0 {
            self.shapes.clear();
            if self.loose {
                return;
            }
            *self = Self { loose: true, ..Self::new(self.simd) };
        }
        self.credit -= LEARNING_COST;

        let (mut steps, mut at) = (Vec::new(), 0);
        let mut fixed = |bytes: &[u8], then| {
            for (index, part) in bytes.chunks(32).enumerate() {
                steps.push(Step {
                    fixed: block(self.simd, part, 0),
                    mask: u32::MAX >> (32 - part.len()),
                    length: part.len(),
                    then: if (index + 1) * 32 >= bytes.len() { then } else { None },
                });
            }
        };
        for (key, value) in value::members(text) {
            let field = Field::named(key);
            let is_fixed = match field {
                Field::Ph | Field::BindingPoint => true,
                Field::Pid | Field::Tid | Field::Cat => !self.loose,
                _ => false,
            };
            if !is_fixed {
                let start = value.as_ptr().addr() - text.as_ptr().addr();
                fixed(&text[at..start], Some(field));
                at = start + value.len();
            }
        }
        fixed(&text[at..], None);

        let index = self.learned % MAX_SHAPES;
        let event = if self.loose { event.on_any_thread() } else { event };
        let shape = Shape { event, steps, next: index };
        match self.shapes.get_mut(index) {
            Some(oldest) => *oldest = shape,
            None => self.shapes.push(shape),
        }
        (self.last, self.learned) = (index, self.learned + 1);
    }
}

impl<'a, S: Simd> Shape<'a, S> {
    #[inline(always)]
    fn read(&mut self, simd: S, text: &'a [u8]) -> Option<usize> {
        let mut rest = text;
        for step in &self.steps {
            if simd.same(block(simd, rest, 0), step.fixed) & step.mask != step.mask {
                return None;
            }
            rest = rest.get(step.length..)?;
            let Some(field) = step.then else { continue };
            let length = if matches!(field, Field::Ts | Field::Dur) {
                let (nanos, length) = number::plain_micros(rest, 0)?;
                self.event.set_time(field, nanos);
                length
            } else if peek(rest, 0) == b'[' {
                return None;
            } else {
                value::end(simd, rest, 0).ok()?
            };
            let found;
            (found, rest) = rest.split_at_checked(length)?;
            self.event.set(field, found);
        }
        Some(text.len() - rest.len())
    }
}
