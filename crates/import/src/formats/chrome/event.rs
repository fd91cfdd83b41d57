//! Finds the fields of one event in one pass, and interprets none but its times.

use std::cell::OnceCell;

use tracewell_io::json::number::{self, Unusable};
use tracewell_io::json::{Simd, Stop, content, peek, skip_space, unexpected, value, word};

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
    /// What a file that tracewell wrote adds to an event.
    Extension,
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
            b"tracewell" => Self::Extension,
            _ => Self::Other,
        }
    }
}

/// An object's fields, as parts of its text.
pub struct Event<'a> {
    fields: [&'a [u8]; Field::Other as usize + 1],
    /// `ts` and `dur` in nanoseconds where they had the usual spelling, else negative.
    times: [i64; 2],
    /// The number of its `pid` and `tid`, once found, for as long as those cannot change.
    pub thread: Option<OnceCell<u32>>,
}

impl<'a> Event<'a> {
    /// An event with no fields.
    #[inline(always)]
    pub fn new() -> Self {
        Self { fields: Default::default(), times: [-1; 2], thread: Some(OnceCell::new()) }
    }

    /// The same event without its cached thread, for a shape whose thread may vary.
    pub fn on_any_thread(self) -> Self {
        Self { thread: None, ..self }
    }

    /// Finds the fields of the object at the start of `text`, and returns its length.
    #[inline(always)]
    pub fn parse<S: Simd>(&mut self, simd: S, text: &'a [u8]) -> Result<usize, Stop> {
        let mut at = skip_space(text, 1);
        if peek(text, at) == b'}' {
            return Ok(at + 1);
        }
        loop {
            // A common key, its quotes and its colon fit in one word. Each gets code of its own, so
            // that the processor can predict what follows it.
            let word = word(text, at);
            macro_rules! common {
                ($($key:literal => $field:ident,)*) => {
                    $(if starts_with(word, $key) {
                        self.value(simd, text, Field::$field, at + $key.len())?
                    } else)* {
                        let (key, start) = value::key(text, at)?;
                        if key == b"traceEvents" {
                            return Err(Stop::Wrapper);
                        }
                        self.value(simd, text, Field::named(key), start)?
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
                b"\"bp\":" => BindingPoint,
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
    fn value<S: Simd>(
        &mut self,
        simd: S,
        text: &'a [u8],
        field: Field,
        at: usize,
    ) -> Result<usize, Stop> {
        let start = skip_space(text, at);
        // A second phase or time shows that two events have run together.
        if matches!(field, Field::Ph | Field::Ts | Field::Dur) && self.has(field) {
            return Err(Stop::Bad(start));
        }
        let end = if matches!(field, Field::Ts | Field::Dur)
            && let Some((nanos, end)) = number::plain_micros(text, start)
        {
            self.set_time(field, nanos);
            end
        } else if field == Field::Ph
            && matches!(
                word(text, start).to_le_bytes(),
                [b'"', b'A'..=b'Z' | b'a'..=b'z', b'"', ..]
            )
        {
            start + 3
        } else if peek(text, start) == b'['
            && !matches!(field, Field::Args | Field::Stack | Field::Other)
        {
            // A stray bracket would make all later events this field's value.
            return Err(Stop::Bad(start));
        } else {
            value::end(simd, text, start)?
        };
        self.set(field, &text[start..end]);
        Ok(end)
    }

    #[inline(always)]
    pub fn set(&mut self, field: Field, json: &'a [u8]) {
        self.fields[field as usize] = json;
    }

    #[inline(always)]
    pub fn set_time(&mut self, field: Field, nanos: i64) {
        self.times[field as usize] = nanos;
    }

    #[inline(always)]
    pub fn has(&self, field: Field) -> bool {
        !self.raw(field).is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.fields.iter().all(|json| json.is_empty())
    }

    /// The field's JSON; nothing if it is absent.
    #[inline(always)]
    pub fn raw(&self, field: Field) -> &'a [u8] {
        self.fields[field as usize]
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
