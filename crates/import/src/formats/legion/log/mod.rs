//! Reads one node's log into tables.

mod node;
mod records;
mod waits;

use std::io::{self, Read};

use memchr::memmem;
use tracewell_io::Cause;
use tracewell_io::content::{self, Content};
use tracewell_io::lines::BYTE_ORDER_MARK;
use tracewell_model::{Problems, Severity};

pub(super) use self::node::Node;
use super::decode::Decoder;
use super::header::Header;
use super::tables::{Tables, Wait};
use super::vocabulary::{Kind, node_of};

/// One node's log. It becomes a parsed file only together with the others of its run.
#[derive(Default)]
pub(crate) struct Log {
    pub(super) name: String,
    pub(super) node: Node,
    pub(super) tables: Tables,
    pub problems: Problems,
    /// Waits that do not follow their task, each with the operation and meta task that it names.
    strays: Vec<((u64, Option<u64>), Wait)>,
}

impl Log {
    pub fn read(mut content: Content) -> Result<Self, Cause> {
        // The tables of a run are built and freed in turn. If the allocator kept them, peak memory
        // would grow by a fifth.
        tracewell_sys::memory::release_large_blocks();
        let mut log = Self { name: content.name.clone(), ..Default::default() };
        let (head, mut failure) = (content.head(), None);
        if memchr::memchr(b'\n', head).is_some_and(|end| head[end - 1] == b'\r') {
            log.problems.add(Severity::Repair, "line_ends", 1, None, || "the log was copied as text, which put a CR before each LF; they were taken out again".into());
            let bytes;
            (bytes, failure) = content.into_bytes()?;
            content = content::open(Box::new(io::Cursor::new(without_returns(&bytes))))?;
        }
        let mark =
            if content.head().starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let Header { version, layouts, length } = Header::parse(&content.head()[mark..])?;
        io::copy(&mut content.by_ref().take((mark + length) as u64), &mut io::sink())?;
        log.node.version = version;

        let mut decoder = Decoder::new(layouts, (mark + length) as u64);
        let result = decoder.run(content, |record| log.add(record));
        log.node.length = decoder.offset;
        decoder.report_unknown(&mut log.problems);
        // The runtime writes this as it shuts down.
        let was_killed = decoder.lacks(Kind::CalibrationErr) || log.tables.works.is_empty();
        let stop = failure
            .map(|error| ("unreadable", format!("reading stopped here: {error}")))
            .or(result.err())
            .or_else(|| was_killed.then(|| ("ends_early", "the log ends early".into())));
        if let Some((kind, mut message)) = stop {
            if was_killed && kind != "lost_sync" {
                message += "; if the run was killed, all that it still held is missing, which `-lg:prof_footprint 1` keeps small";
            }
            log.problems.add(Severity::Loss, kind, 1, Some(decoder.offset), || message);
        }
        log.assign_strays();
        if log.node.count.is_none() {
            log.node.id = log.tables.processors.keys().next().map_or(0, |&id| node_of(id));
        }
        Ok(log)
    }
}

/// Replaces each CR LF with LF.
fn without_returns(bytes: &[u8]) -> Vec<u8> {
    let mut starts =
        [0].into_iter().chain(memmem::find_iter(bytes, b"\r\n").map(|at| at + 1)).peekable();
    let parts = std::iter::from_fn(|| {
        Some(&bytes[starts.next()?..starts.peek().map_or(bytes.len(), |next| next - 1)])
    });
    parts.collect::<Vec<_>>().concat()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::read::{GzEncoder, MultiGzDecoder};

    #[test]
    fn a_wrong_checksum_is_told_of_a_log_that_was_copied_as_text() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/legion/heat-1011.gz");
        let (mut log, mut packed) = (Vec::new(), Vec::new());
        MultiGzDecoder::new(std::fs::File::open(path).unwrap()).read_to_end(&mut log).unwrap();
        let text = log.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        GzEncoder::new(&text[..], flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        let loss = |bytes: &[u8]| {
            let parsed = crate::read("log", bytes, Default::default()).unwrap();
            let trace = tracewell_model::Trace::build(vec![parsed]).unwrap();
            trace
                .problems
                .into_iter()
                .find(|problem| problem.severity == super::Severity::Loss)
                .map(|problem| problem.kind)
        };
        assert_eq!(loss(&packed), None);
        let checksum = packed.len() - 8;
        packed[checksum] ^= 1;
        assert_eq!(loss(&packed).as_deref(), Some("unreadable"));
    }
}
