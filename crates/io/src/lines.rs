//! Text formats, line by line.

use std::io::{self, ErrorKind, Read};

/// The most bytes that one event, or one line of text, may take.
pub const MAX_EVENT_BYTES: usize = 64 << 20;

/// The byte order mark in UTF-8.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

const WINDOW_BYTES: usize = 256 << 10;

/// A line without its line break.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The line, without white space at its end.
    pub text: &'a [u8],
    /// Where it starts in the stream.
    pub offset: u64,
    /// False for a last line that has no line break, and so may be cut.
    pub is_ended: bool,
}

/// The start of a file, less its byte order mark.
#[inline]
pub fn without_mark(head: &[u8]) -> &[u8] {
    head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head)
}

/// The lines of the start of a file, with white space taken off their ends.
pub fn in_head(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    without_mark(head).split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end)
}

/// Gives `visit` every line, with white space taken off its end. Returns how many bytes were
/// read, and the error that ended them.
pub fn each(mut stream: impl Read, mut visit: impl FnMut(Line)) -> (usize, Option<io::Error>) {
    let (mut window, mut length, mut passed) = (vec![0; WINDOW_BYTES], 0, 0);
    let mut give = |text: &[u8], offset: usize, is_ended| {
        let text = if offset == 0 { without_mark(text) } else { text };
        visit(Line { text: text.trim_ascii_end(), offset: offset as u64, is_ended });
    };
    let error = loop {
        if length == window.len() {
            if length >= MAX_EVENT_BYTES {
                let limit = MAX_EVENT_BYTES >> 20;
                return (
                    passed,
                    Some(io::Error::other(format!(
                        "a line is longer than the limit of {limit} MiB"
                    ))),
                );
            }
            window.resize(2 * length, 0);
        }
        let more = match stream.read(&mut window[length..]) {
            Ok(0) => break None,
            Ok(more) => more,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => break Some(error),
        };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &window[length..length + more]) {
            give(&window[start..length + end], passed + start, true);
            start = length + end + 1;
        }
        length += more;
        if start > 0 {
            window.copy_within(start..length, 0);
            (length, passed) = (length - start, passed + start);
        }
    };
    // After a failure, the last line is known to be cut.
    if length > 0 && error.is_none() {
        give(&window[..length], passed, false);
    }
    (passed + length, error)
}
