//! The formats that are read, and the files that people mistake for traces.

use memchr::memmem;
use tracewell_model::Draft;

use crate::container::Content;
use crate::{
    Cause, Options, chrome, cpuprofile, firefox, folded, journal, legion, lines, nsys, parquet,
    perf, perfetto, pprof, speedscope, xplane,
};

pub(crate) struct Format {
    pub name: &'static str,
    /// Whether a file that starts with these bytes may be in this format.
    pub sniff: fn(&[u8]) -> bool,
    pub read: fn(Content, Options) -> Result<Draft, Cause>,
}

/// The first whose `sniff` agrees reads the file. Those with a magic come first, then protobuf, whose
/// texts may look like anything, then JSON, of which Chrome's takes any, and last plain text.
const FORMATS: &[Format] = &[
    parquet::FORMAT,
    journal::FORMAT,
    nsys::FORMAT,
    nsys::REPORT,
    xplane::FORMAT,
    perfetto::FORMAT,
    pprof::FORMAT,
    speedscope::FORMAT,
    cpuprofile::FORMAT,
    firefox::FORMAT,
    chrome::FORMAT,
    perf::FORMAT,
    folded::FORMAT,
];

/// An offset, the bytes found there, and what such a file is.
const MISTAKES: &[(usize, &[u8], &str)] = &[
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer, not the trace itself; fetch that with `git lfs pull`",
    ),
    (
        0,
        b"PERFILE2",
        "perf's own recording; `perf script -i FILE > perf.txt` makes a text that opens",
    ),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive; unpack it first"),
];

/// A file that the user has named is given the benefit of the doubt.
pub(crate) fn recognise(content: &Content, is_named: bool) -> Result<&'static Format, Cause> {
    let head = content.head();
    if let Some(what) = mistake(head) {
        return Err(Cause::Mistaken(what));
    }
    if legion::is_ascii_log(head) {
        return Err(Cause::Unsupported("is a Legion log in the ASCII form, which does not describe its records and is not read; run again without `-lg:serializer ascii`, and with `-lg:prof_logfile prof_%.gz`".into()));
    }
    // `[unknown];main 3` starts as JSON does.
    let is_folded = head.first() == Some(&b'[')
        && (folded::FORMAT.sniff)(head)
        && memmem::find(head, br#""ph""#).is_none();
    let mut candidates = FORMATS
        .iter()
        .filter(|format| !(is_folded && format.name == chrome::FORMAT.name))
        .chain(is_named.then_some(&folded::FLAT));
    match candidates.find(|format| (format.sniff)(head)) {
        Some(format) => Ok(format),
        // Nothing is published of what a report starts with.
        None if nsys::REPORT_SUFFIXES.iter().any(|suffix| content.name.ends_with(suffix)) => {
            Ok(&nsys::REPORT)
        }
        None if head.starts_with(b"PAR1") => {
            Err(Cause::Mistaken("a Parquet file, but not as tracewell wrote it"))
        }
        None if head.iter().all(|&byte| byte == 0) => Err(Cause::Mistaken(
            "full of zero bytes; its writer reserved the space and never filled it",
        )),
        None => Err(Cause::Unknown),
    }
}

fn mistake(head: &[u8]) -> Option<&'static str> {
    let head = head.strip_prefix(lines::BYTE_ORDER_MARK).unwrap_or(head);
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
