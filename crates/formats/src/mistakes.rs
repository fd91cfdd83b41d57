//! The files that people mistake for traces.

use memchr::memmem;

use crate::container::HEAD_BYTES;
use crate::lines::without_mark;

/// The bytes that a file starts with, and what such a file is.
const MAGICS: &[(&[u8], &str)] = &[
    (
        b"version https://git-lfs",
        "a Git LFS pointer, not the trace itself; fetch that with `git lfs pull`",
    ),
    (b"PERFILE2", "perf's own recording; `perf script -i FILE > perf.txt` makes a text that opens"),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive; unpack it first"),
];

/// What a file is that starts so, if it is surely no trace.
pub(crate) fn of(head: &[u8]) -> Option<&'static str> {
    let head = without_mark(head);
    let text = head.trim_ascii_start();
    if text.is_empty() {
        return (head.len() < HEAD_BYTES / 2).then_some("empty");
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
    MAGICS.iter().find(|(magic, _)| head.starts_with(magic)).map(|&(_, what)| what)
}
