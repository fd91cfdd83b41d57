//! The binary logs of Legion's profiler, of any version, as `docs/legion.md` describes.
//!
//! Each node's file is read into a [`Log`], as its own header directs. The logs of one run are then
//! joined into a machine, since a name, a cause or a creator may lie in another node's file.

mod args;
mod assemble;
mod causes;
mod channels;
mod decode;
mod descriptions;
mod events;
mod header;
mod lanes;
mod log;
mod machine;
mod naming;
mod path;
mod runs;
mod tables;
mod tracks;
mod utilisation;
mod vocabulary;

use memchr::memmem;
use tracewell_io::lines::without_mark;
use tracewell_model::{ParsedFile, TooManyEvents};

pub(crate) use self::log::Log;

pub(crate) fn is_log(head: &[u8]) -> bool {
    without_mark(head).starts_with(header::MAGIC)
}

/// Whether this is what `-lg:serializer ascii` writes.
pub(crate) fn is_ascii_log(head: &[u8]) -> bool {
    let starts_line = |at: usize| {
        head[memchr::memrchr(b'\n', &head[..at]).map_or(0, |end| end + 1)..at]
            .iter()
            .all(|byte| !b"\"\0".contains(byte))
    };
    memmem::find(head, b"}{legion_prof}: Prof ").is_some_and(starts_line)
}

/// One parsed file for each run that `logs` come from.
pub(crate) fn parse_runs(logs: Vec<Log>) -> Result<Vec<ParsedFile>, TooManyEvents> {
    runs::group(logs).into_iter().map(assemble::run).collect()
}

/// The parsed file of a log on its own.
pub(crate) fn parse_alone(log: Log) -> Result<ParsedFile, TooManyEvents> {
    assemble::run(runs::group(vec![log]).swap_remove(0))
}
