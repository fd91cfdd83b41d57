//! Writes a trace in another format.
//!
//! To add a format, write a module in [`formats`] and name it in the list in `formats/mod.rs`.

mod call_path;
mod extension;
mod format;
pub mod formats;
mod layout;
mod left_out;
mod provenance;
mod weights;

use std::io::{self, Write};
use std::sync::Arc;

use flate2::write::GzEncoder;
use tracewell_model::Trace;

pub use self::format::{Compression, Format, LeftOut, Request, Stacks, WriteFn};
pub use self::formats::FORMATS;
pub use self::formats::parquet::write_parquet;

/// Writes `trace` to `out`, and returns what the format cannot hold.
pub fn write(
    trace: &Arc<Trace>,
    request: Request,
    out: &mut (dyn Write + Send),
) -> io::Result<LeftOut> {
    let format = request.format;
    match request.compression.or(format.default_compression) {
        None => (format.write)(trace, request, out),
        Some(Compression::Gzip) => {
            let mut encoder = io::BufWriter::new(GzEncoder::new(out, flate2::Compression::new(4)));
            let left_out = (format.write)(trace, request, &mut encoder)?;
            encoder.into_inner()?.finish()?;
            Ok(left_out)
        }
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            let left_out = (format.write)(trace, request, &mut encoder)?;
            encoder.finish()?;
            Ok(left_out)
        }
    }
}
