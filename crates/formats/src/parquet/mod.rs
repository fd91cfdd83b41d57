//! The stored form: one Parquet file whose rows are those of all tables, as `docs/parquet.md` describes.

mod checkpoint;
mod in_place;
mod read;
mod schema;
mod slices;
mod write;

pub use self::in_place::{Rows, Stored};
pub(crate) use self::write::write;
use crate::registry::Format;

/// Follows Parquet's own magic, and precedes the version as one byte.
const SIGNATURE: &[u8] = b"tracewell";
const VERSION: u8 = 1;

pub(crate) const FORMAT: Format =
    Format { name: "parquet", sniff: |head| version(head).is_some(), read: read::read };

fn version(file: &[u8]) -> Option<u8> {
    file.strip_prefix(b"PAR1")?.strip_prefix(SIGNATURE)?.first().copied()
}
