//! What the reader and the writer of pprof share.

/// The field of a `Profile` that holds a sample.
pub const SAMPLE: u32 = 2;

/// Starts the comment that holds a [`Provenance`](super::provenance::Provenance).
/// pprof does not show comments that start with `#`.
pub const PROVENANCE_COMMENT: &str = "#tracewell ";
