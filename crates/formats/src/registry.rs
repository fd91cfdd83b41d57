//! The formats that are read. A new one needs its module, and one line in [`FORMATS`].

use memchr::memmem;
use tracewell_model::Draft;

use crate::container::Content;
use crate::{Cause, Options, folded, legion, mistakes, nsys};

pub(crate) struct Format {
    pub name: &'static str,
    /// Whether a file that starts with these bytes may be in this format.
    pub sniff: fn(&[u8]) -> bool,
    pub read: fn(Content, Options) -> Result<Draft, Cause>,
}

/// The first whose `sniff` agrees reads the file. Those with a magic come first, then protobuf, whose
/// texts may look like anything, then JSON, of which Chrome's takes any, and last plain text.
const FORMATS: &[Format] = &[
    crate::parquet::FORMAT,
    crate::journal::FORMAT,
    crate::nsys::FORMAT,
    crate::nsys::REPORT,
    crate::xplane::FORMAT,
    crate::perfetto::FORMAT,
    crate::pprof::FORMAT,
    crate::speedscope::FORMAT,
    crate::cpuprofile::FORMAT,
    crate::firefox::FORMAT,
    CHROME,
    crate::perf::FORMAT,
    crate::folded::FORMAT,
];

/// Without folded stacks such as `[unknown];main 3`, which start as JSON does.
const CHROME: Format = Format {
    sniff: |head| {
        let is_folded = head.first() == Some(&b'[')
            && (folded::FORMAT.sniff)(head)
            && memmem::find(head, br#""ph""#).is_none();
        !is_folded && (crate::chrome::FORMAT.sniff)(head)
    },
    ..crate::chrome::FORMAT
};

/// A file that the user has named is given the benefit of the doubt.
pub(crate) fn recognise(content: &Content, is_named: bool) -> Result<&'static Format, Cause> {
    let head = content.head();
    if let Some(what) = mistakes::of(head) {
        return Err(Cause::Mistaken(what));
    }
    if legion::is_ascii_log(head) {
        return Err(Cause::Unsupported("is a Legion log in the ASCII form, which does not describe its records and is not read; run again without `-lg:serializer ascii`, and with `-lg:prof_logfile prof_%.gz`".into()));
    }
    let mut candidates = FORMATS.iter().chain(is_named.then_some(&folded::FLAT));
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::FORMATS;

    #[test]
    fn the_manual_lists_each_format() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/formats.md");
        let page = std::fs::read_to_string(path).unwrap();
        let table = page.lines().skip_while(|line| !line.starts_with("| Format |"));
        let rows = table.skip(2).take_while(|line| !line.is_empty());
        let listed: BTreeSet<_> =
            rows.filter_map(|row| row.split('|').nth(2)?.split('`').nth(1)).collect();
        // Parquet goes by the formats of its sources. Legion's logs are joined before they are a draft.
        let names = FORMATS.iter().map(|format| format.name).filter(|&name| name != "parquet");
        assert_eq!(listed, names.chain(["legion"]).collect());
    }
}
