//! A frame's local variables, written as `py-spy dump --locals` writes them.

use crate::memory::Bytes;
use crate::objects::Objects;
use crate::{Frame, Interpreter};

/// The bits of `tp_flags` that mark subclasses of the built-in types.
const INT: u64 = 1 << 24;
const LIST: u64 = 1 << 25;
const TUPLE: u64 = 1 << 26;
const STR: u64 = 1 << 28;
const DICT: u64 = 1 << 29;
/// A value with at most this many characters available is written as an ellipsis.
const MIN_WIDTH: usize = 5;
const MAX_LOCALS: u64 = 10_000;

/// A local variable that has a value.
pub struct Local {
    /// The variable's name.
    pub name: String,
    /// The address of its value.
    pub address: u64,
    /// Whether it is a positional parameter.
    pub is_argument: bool,
    /// Its value as text, if that can be read.
    pub value: Option<String>,
}

impl Interpreter {
    /// The variables of a frame that is still live, each in about `width` characters.
    pub fn locals(&self, frame: &Frame, width: usize) -> Vec<Local> {
        let (objects, code) = (self.objects(), &frame.code);
        let names = objects.tuple(code.local_names, MAX_LOCALS).unwrap_or_default();
        let values = objects.words(frame.address + self.layout.frame_locals, names.len() as u64);
        let local = |(index, (name, reference)): (usize, (u64, u64))| {
            // From 3.14 the lowest bits of a reference are a tag.
            let address = Some(reference & !3).filter(|&address| address != 0)?;
            let (is_argument, value) = (index < code.arguments, objects.repr(address, width));
            Some(Local { name: objects.text(name)?, address, is_argument, value })
        };
        names.into_iter().zip(values.unwrap_or_default()).enumerate().filter_map(local).collect()
    }
}

impl Objects {
    fn repr(self, object: u64, room: usize) -> Option<String> {
        if room <= MIN_WIDTH {
            return Some("...".into());
        }
        let class = self.class(object)?;
        let (name, flags) = (self.class_name(class)?, self.field(class, self.layout.type_flags)?);
        let (is, limit) = (|kind: u64| flags & kind != 0, room as u64);
        let item = |&item: &u64, room| self.repr(item, room);
        if is(INT) {
            Some(match self.integer(object)? {
                Ok(value) if name == "bool" => if value == 0 { "False" } else { "True" }.into(),
                Ok(value) => value.to_string(),
                Err(is_negative) => if is_negative { "-bigint" } else { "+bigint" }.into(),
            })
        } else if is(STR) {
            let text = self.text_prefix(object, limit)?.replace('\n', "\\n");
            let shown: String = text.chars().take(room - MIN_WIDTH).collect();
            Some(format!("\"{shown}{}\"", if shown.len() < text.len() { "..." } else { "" }))
        } else if is(DICT) {
            joined(['{', '}'], &self.dict(object, limit)?, room, |entry, room| {
                Some(format!("{}: {}", self.repr(entry.key, room)?, self.repr(entry.value, room)?))
            })
        } else if is(LIST) {
            let items = self.field(object, self.layout.list_items)?;
            joined(['[', ']'], &self.words(items, self.length(object)?.min(limit))?, room, item)
        } else if is(TUPLE) {
            joined(['(', ')'], &self.tuple(object, limit)?, room, item)
        } else {
            self.scalar(object, &name).or_else(|| Some(format!("<{name} at {object:#x}>")))
        }
    }

    /// Formats `None`, or a number that is stored directly after the object header.
    fn scalar(self, object: u64, class: &str) -> Option<String> {
        let body = self.memory.prefix(object + self.layout.object_body(), 8);
        let word = Bytes(&body).u64(0);
        Some(match class {
            "NoneType" => "None".into(),
            "float" | "numpy.float64" => f64::from_bits(word).to_string(),
            "numpy.float32" => f32::from_bits(word as u32).to_string(),
            "numpy.bool" | "numpy.uint8" => (word as u8).to_string(),
            "numpy.uint16" => (word as u16).to_string(),
            "numpy.uint32" => (word as u32).to_string(),
            "numpy.uint64" => word.to_string(),
            "numpy.int8" => (word as i8).to_string(),
            "numpy.int16" => (word as i16).to_string(),
            "numpy.int32" => (word as i32).to_string(),
            "numpy.int64" => (word as i64).to_string(),
            _ => return None,
        })
    }
}

/// As many items as fit in `room`, between brackets.
fn joined<T>(
    [open, close]: [char; 2],
    items: &[T],
    room: usize,
    repr: impl Fn(&T, usize) -> Option<String>,
) -> Option<String> {
    let (mut texts, mut room) = (Vec::new(), room - 2);
    for item in items {
        let text = repr(item, room)?;
        room = room.saturating_sub(text.len() + 2);
        if room <= MIN_WIDTH {
            texts.push("...".into());
            break;
        }
        texts.push(text);
    }
    Some(format!("{open}{}{close}", texts.join(", ")))
}
