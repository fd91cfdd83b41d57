//! JSON at the level of bytes. Each function takes a text and a position, and returns where it stopped.
//!
//! Everything on the path of an ordinary event is `inline(always)`, so that it is compiled once for
//! each instruction set inside [`Work::run`].

pub mod event;
pub mod number;
pub mod repair;
mod simd;
pub mod value;

pub use simd::{Portable, Simd, Work, run_widest};

/// The deepest that arrays and objects may nest within one value.
pub const MAX_NESTING: usize = 512;

/// Why a piece of text was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// All is well as far as the text goes, but it ends.
    Short,
    /// The byte at this position cannot stand there.
    Bad(usize),
    /// The bracket at this position passes [`MAX_NESTING`].
    TooDeep(usize),
    /// What was taken for an event is the object around a whole trace.
    Wrapper,
}

/// The byte at `at`, or zero past the end. No rule accepts a zero byte.
#[inline(always)]
pub fn peek(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

/// The `N` bytes from `at`, with zeros past the end.
#[inline(always)]
fn bytes<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
        std::array::from_fn(|index| peek(text, at + index))
    }
    match text.get(at..at + N).and_then(|found| found.first_chunk()) {
        Some(found) => *found,
        None => padded(text, at),
    }
}

/// The reason to stop at a byte that no rule accepts.
#[cold]
fn unexpected(text: &[u8], at: usize) -> Stop {
    if at >= text.len() { Stop::Short } else { Stop::Bad(at) }
}

#[inline(always)]
pub fn skip_space(text: &[u8], mut at: usize) -> usize {
    while matches!(peek(text, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

/// Skips white space and then `byte`, which must follow.
#[inline(always)]
pub fn expect(text: &[u8], at: usize, byte: u8) -> Result<usize, Stop> {
    let at = skip_space(text, at);
    if peek(text, at) == byte { Ok(at + 1) } else { Err(unexpected(text, at)) }
}

/// A string's content, still escaped, or any other value as it stands.
#[inline(always)]
pub fn content(value: &[u8]) -> &[u8] {
    match value {
        [b'"', content @ .., b'"'] => content,
        _ => value,
    }
}
