//! Finds the fields of one event in one pass, and interprets none but its times.

use super::number::{self, Unusable};
use super::{Simd, Stop, bytes, content, peek, skip_space, unexpected, value};

/// The members of an event that are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Ts,
    Dur,
    Name,
    Cat,
    Ph,
    Pid,
    Tid,
    Args,
    Id,
    Id2,
    Scope,
    BindingPoint,
    BindId,
    FlowIn,
    FlowOut,
    StackFrame,
    Stack,
    Weight,
    Parent,
    Other,
}

impl Field {
    pub fn named(key: &[u8]) -> Self {
        match key {
            b"ts" => Self::Ts,
            b"dur" => Self::Dur,
            b"name" => Self::Name,
            b"cat" => Self::Cat,
            b"ph" => Self::Ph,
            b"pid" => Self::Pid,
            b"tid" => Self::Tid,
            b"args" => Self::Args,
            b"id" => Self::Id,
            b"id2" => Self::Id2,
            b"scope" => Self::Scope,
            b"bp" => Self::BindingPoint,
            b"bind_id" => Self::BindId,
            b"flow_in" => Self::FlowIn,
            b"flow_out" => Self::FlowOut,
            b"sf" => Self::StackFrame,
            b"stack" => Self::Stack,
            b"weight" => Self::Weight,
            b"parent" => Self::Parent,
            _ => Self::Other,
        }
    }
}

/// An object's fields, as places in its text.
pub struct Event<'a> {
    text: &'a [u8],
    places: [(u32, u32); Field::Other as usize + 1],
    /// `ts` and `dur` in nanoseconds where they had the usual spelling, else negative.
    times: [i64; 2],
}

impl<'a> Event<'a> {
    /// An event that starts at the first byte of `text`, which is shorter than 4 GiB.
    #[inline(always)]
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, places: Default::default(), times: [-1; 2] }
    }

    /// Finds the fields, and returns the event's length.
    #[inline(always)]
    pub fn parse<S: Simd>(&mut self, simd: S) -> Result<usize, Stop> {
        let text = self.text;
        let mut at = skip_space(text, 1);
        if peek(text, at) == b'}' {
            return Ok(at + 1);
        }
        loop {
            // A common key, its quotes and its colon fit in one word. Each gets code of its own, so
            // that the processor can predict what follows it.
            let word = u64::from_le_bytes(bytes(text, at));
            macro_rules! common {
                ($($key:literal => $field:ident,)*) => {
                    $(if starts_with(word, $key) {
                        self.value(simd, Field::$field, at + $key.len())?
                    } else)* {
                        let (key, start) = value::key(text, at)?;
                        if key == b"traceEvents" {
                            return Err(Stop::Wrapper);
                        }
                        self.value(simd, Field::named(key), start)?
                    }
                };
            }
            at = common! {
                b"\"ts\":" => Ts,
                b"\"ph\":" => Ph,
                b"\"pid\":" => Pid,
                b"\"tid\":" => Tid,
                b"\"cat\":" => Cat,
                b"\"dur\":" => Dur,
                b"\"name\":" => Name,
                b"\"args\":" => Args,
                b"\"id\":" => Id,
            };
            if peek(text, at) != b',' {
                at = skip_space(text, at);
                match peek(text, at) {
                    b'}' => return Ok(at + 1),
                    b',' => {}
                    _ => return Err(unexpected(text, at)),
                }
            }
            at = skip_space(text, at + 1);
        }
    }

    #[inline(always)]
    fn value<S: Simd>(&mut self, simd: S, field: Field, at: usize) -> Result<usize, Stop> {
        let start = skip_space(self.text, at);
        // A second phase or time shows that two events have run together.
        if matches!(field, Field::Ph | Field::Ts) && self.has(field) {
            return Err(Stop::Bad(start));
        }
        let end = if matches!(field, Field::Ts | Field::Dur)
            && let Some((nanos, end)) = number::plain_micros(self.text, start)
        {
            self.times[field as usize] = nanos;
            end
        } else if peek(self.text, start) == b'['
            && !matches!(field, Field::Args | Field::Stack | Field::Other)
        {
            // A stray bracket would make all later events this field's value.
            return Err(Stop::Bad(start));
        } else {
            value::end(simd, self.text, start)?
        };
        self.places[field as usize] = (start as u32, end as u32);
        Ok(end)
    }

    #[inline(always)]
    pub fn has(&self, field: Field) -> bool {
        self.places[field as usize].1 != 0
    }

    pub fn is_empty(&self) -> bool {
        self.places.iter().all(|&(_, end)| end == 0)
    }

    /// The field's JSON; nothing if it is absent.
    #[inline(always)]
    pub fn raw(&self, field: Field) -> &'a [u8] {
        let (start, end) = self.places[field as usize];
        &self.text[start as usize..end as usize]
    }

    /// The field's JSON without its quotes.
    #[inline(always)]
    pub fn content(&self, field: Field) -> &'a [u8] {
        content(self.raw(field))
    }

    /// `Ts` or `Dur` in nanoseconds.
    #[inline(always)]
    pub fn nanos(&self, field: Field) -> Result<i64, Unusable> {
        match self.times[field as usize] {
            nanos @ 0.. => Ok(nanos),
            _ => number::scaled(self.content(field), 3),
        }
    }
}

#[inline(always)]
fn starts_with<const N: usize>(word: u64, prefix: &[u8; N]) -> bool {
    let mut padded = [0; 8];
    padded[..N].copy_from_slice(prefix);
    word & (u64::MAX >> (64 - 8 * N)) == u64::from_le_bytes(padded)
}
