//! Guesses about text that is not JSON: is it harmless, and where does the trace go on?
//!
//! Each guess is given a window of [`WINDOW`] bytes, or all that is left of the file.

use tracewell_io::json::{Portable, Stop, expect, peek, skip_space, value};

use super::event::{Event, Field};
use super::repair;

/// How far ahead a guess looks, and so the size of the largest event that can be repaired.
pub const WINDOW: usize = 256 << 10;

/// Keys that occur beside the events and, in practice, never inside one.
const OUTER_KEYS: [&[u8]; 8] = [
    b"traceEvents",
    b"stackFrames",
    b"baseTimeNanoseconds",
    b"beginningOfTime",
    b"distributedInfo",
    b"displayTimeUnit",
    b"schemaVersion",
    b"viztracer_metadata",
];

/// The length of the text at the start of `window`, if it is a log line or the like and cannot be
/// the remains of an event.
pub fn stray_text(window: &[u8]) -> Option<usize> {
    let opens_object = |at: usize| {
        window[at] == b'{'
            && matches!(peek(window, skip_space(window, at + 1)), b'"' | b'{' | b',' | b']' | 0)
    };
    for (at, &byte) in window.iter().enumerate() {
        match byte {
            b'\n' => return Some(at),
            _ if opens_object(at) => return (at > 0).then_some(at),
            b'"' if peek(window, at + 1) == b':' => return None,
            // A log line may contain colour codes.
            b'\t' | b'\r' | 0x1b => {}
            ..b' ' => return None,
            _ => {}
        }
    }
    (window.len() < WINDOW).then_some(window.len())
}

/// What a window starts with.
pub enum Found {
    Event,
    /// A member of the object around the events.
    Member,
    /// Neither an event nor a member starts within this many bytes.
    Nothing(usize),
}

pub fn look(window: &[u8]) -> Found {
    match window[0] {
        b'{' => match is_event(window) {
            Ok(true) => Found::Event,
            Err(Stop::Bad(_)) if starts_like_event(window) && repair::event(window).is_some() => {
                Found::Event
            }
            // Trying each bracket of a deep nest in turn would be quadratic.
            Err(Stop::TooDeep(length)) if length < WINDOW / 16 => Found::Nothing(length),
            _ => Found::Nothing(1),
        },
        b'"' if is_outer_key(window) => Found::Member,
        b':' => Found::Nothing(nested_length(window)),
        _ => Found::Nothing(
            1 + memchr::memchr3(b'{', b'"', b':', &window[1..]).unwrap_or(window.len() - 1),
        ),
    }
}

/// Whether `text` starts with a whole object that has a phase.
pub fn is_event(text: &[u8]) -> Result<bool, Stop> {
    let mut event = Event::new();
    event.parse(Portable, text).map(|_| event.has(Field::Ph))
}

/// A repair stops at the next key of an event, so trying only such objects keeps the search linear.
fn starts_like_event(window: &[u8]) -> bool {
    value::key(window, 1).is_ok_and(|(key, _)| Field::named(key) != Field::Other)
}

fn is_outer_key(window: &[u8]) -> bool {
    value::key(&window[..window.len().min(32)], 0).is_ok_and(|(key, _)| OUTER_KEYS.contains(&key))
}

/// How much to pass over at a colon, so that arguments which look like events are not taken for any.
///
/// An object at the start of a line is not passed over: a writer that was cut off and started again
/// puts its next event there.
fn nested_length(window: &[u8]) -> usize {
    let start = skip_space(window, 1);
    let is_inner_object = |at: usize| peek(window, at) == b'{' && window[at - 1] != b'\n';
    if is_inner_object(start) {
        return start + 1;
    }
    let first = skip_space(window, start + 1);
    if peek(window, start) != b'[' || !is_inner_object(first) {
        return 1;
    }
    match is_event(&window[first..]) {
        Ok(true) => lookalikes_end(window, start, first).unwrap_or(1),
        Err(Stop::TooDeep(length)) if length < WINDOW / 16 => length,
        _ => 1,
    }
}

/// Where a list of objects that look like events ends. If its event was cut short within it, the
/// list runs on through the real events, which show by their layout or by closing the trace's list.
fn lookalikes_end(window: &[u8], list: usize, first: usize) -> Option<usize> {
    let indent = |at: usize| {
        let space = &window[window[..at].trim_ascii_end().len()..at];
        space.iter().rev().position(|&byte| byte == b'\n')
    };
    let mut item = first;
    while let Ok(end) = value::end(Portable, window, item)
        && let Ok(comma) = expect(window, end, b',')
    {
        item = skip_space(window, comma);
        if indent(item).is_some_and(|own| indent(first).is_none_or(|first| own < first)) {
            return Some(item);
        }
    }
    match value::end(Portable, window, list) {
        Ok(end) => {
            let next = expect(window, end, b',').map(|comma| skip_space(window, comma));
            (!next.is_ok_and(|next| is_outer_key(&window[next..]))).then_some(end)
        }
        Err(Stop::Short) if window.len() < WINDOW => Some(window.len()),
        Err(_) => None,
    }
}
