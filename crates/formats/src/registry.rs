//! The formats that are read, and the files that people mistake for traces.

use memchr::memmem;
use tracewell_model::Draft;

use crate::container::Stream;
use crate::{Cause, Options, chrome};

pub(crate) struct Format {
    pub name: &'static str,
    /// Whether a file that starts with these bytes may be in this format.
    pub sniff: fn(&[u8]) -> bool,
    pub read: fn(Stream<'_>, Options) -> Result<Draft, Cause>,
}

/// The first whose `sniff` agrees reads the file.
const FORMATS: &[Format] = &[chrome::FORMAT];

/// An offset, the bytes found there, and what such a file is.
const MISTAKES: &[(usize, &[u8], &str)] = &[
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer, not the trace itself; fetch that with `git lfs pull`",
    ),
    (0, b"PK\x03\x04", "a zip archive; unpack it first"),
    (257, b"ustar", "a tar archive; unpack it first"),
    (0, b"\xfd7zXZ\0", "compressed with xz; pipe it in with `xz -dc FILE | tracewell -`"),
    (4, b"1AY&SY", "compressed with bzip2; pipe it in with `bzip2 -dc FILE | tracewell -`"),
];

pub(crate) fn recognise(head: &[u8]) -> Result<&'static Format, Cause> {
    if let Some(what) = mistake(head) {
        return Err(Cause::Mistaken(what));
    }
    FORMATS.iter().find(|format| (format.sniff)(head)).ok_or_else(|| {
        if head.iter().all(|&byte| byte == 0) {
            Cause::Mistaken("full of zero bytes; its writer reserved the space and never filled it")
        } else {
            Cause::Unknown
        }
    })
}

fn mistake(head: &[u8]) -> Option<&'static str> {
    let head = head.strip_prefix(chrome::BYTE_ORDER_MARK).unwrap_or(head);
    let text = head.trim_ascii_start();
    if text.is_empty() {
        return (head.len() < crate::container::HEAD_BYTES / 2).then_some("empty");
    }
    if text.starts_with(b"<") {
        let start = text[..text.len().min(1024)].to_ascii_lowercase();
        let has = |tag: &[u8]| memmem::find(&start, tag).is_some();
        if has(b"<!doctype html") || has(b"<html") || has(b"<head") || has(b"<body") {
            return Some(
                "an HTML page, not a trace; if it was downloaded, the server sent an error or a sign-in page",
            );
        }
        if has(b"<error>") {
            return Some("an XML error message from a server, not a trace; download it again");
        }
    }
    let found = |(at, magic, _): &&(usize, &[u8], &str)| {
        head.get(*at..).is_some_and(|rest| rest.starts_with(magic))
    };
    MISTAKES.iter().find(found).map(|&(_, _, what)| what)
}
