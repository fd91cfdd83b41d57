//! Writes a trace in another format.

mod layout;
mod left_out;
mod paths;
mod weights;

use std::io::{self, Write};

use flate2::write::GzEncoder;
use tracewell_model::Trace;

pub(crate) use self::layout::{Edge, Layout, time_span};
pub use self::left_out::LeftOut;
pub(crate) use self::paths::Path;
pub(crate) use self::weights::Weights;
use crate::{chrome, folded, parquet, perfetto, pprof, speedscope};

/// A format that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Chrome's Trace Event JSON.
    Chrome,
    /// Perfetto's protobuf.
    Perfetto,
    /// speedscope's JSON.
    Speedscope,
    /// Folded stacks.
    Folded,
    /// pprof, which is always gzipped.
    Pprof,
    /// A flame graph.
    Svg,
    /// The stored form.
    Parquet,
}

/// What a format that holds only call stacks is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// The samples' weights.
    Samples,
    /// As by default, but a profile with samples that have no time comes before any other.
    UntimedFirst,
    /// The slices' own time.
    Slices,
}

/// What a file is compressed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// gzip.
    Gzip,
    /// Zstandard.
    Zstd,
}

/// What to write.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The format.
    pub target: Target,
    /// By default, the samples if there are any.
    pub stacks: Option<Stacks>,
    /// Around the whole file.
    pub compression: Option<Compression>,
    /// For formats that have a heading.
    pub title: &'a str,
}

/// Writes `trace` to `out`.
pub fn write(trace: &Trace, request: Request, out: &mut (dyn Write + Send)) -> io::Result<LeftOut> {
    let left_out = match request
        .compression
        .or((request.target == Target::Pprof).then_some(Compression::Gzip))
    {
        None => write_plain(trace, request, out)?,
        Some(Compression::Gzip) => {
            let mut encoder = io::BufWriter::new(GzEncoder::new(out, flate2::Compression::new(4)));
            let left_out = write_plain(trace, request, &mut encoder)?;
            encoder.into_inner()?.finish()?;
            left_out
        }
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            let left_out = write_plain(trace, request, &mut encoder)?;
            encoder.finish()?;
            left_out
        }
    };
    Ok(left_out)
}

fn write_plain(
    trace: &Trace,
    request: Request,
    out: &mut (dyn Write + Send),
) -> io::Result<LeftOut> {
    let Request { target, title, .. } = request;
    let mut weights = None;
    let weigh = || Weights::of(trace, request);
    match target {
        Target::Chrome => chrome::write(trace, out)?,
        Target::Parquet => parquet::write(trace, out)?,
        Target::Perfetto => perfetto::write(trace, out)?,
        Target::Speedscope => speedscope::write(trace, title, out)?,
        Target::Folded => folded::write(weights.insert(weigh()?), out)?,
        Target::Pprof => pprof::write(weights.insert(weigh()?), out)?,
        Target::Svg => folded::write_svg(weights.insert(weigh()?), title, out)?,
    }
    Ok(left_out::of(trace, target, weights.as_ref()))
}

/// Refuses a trace of which the format would hold nothing.
pub(crate) fn nothing<T>(reason: &str) -> io::Result<T> {
    Err(io::Error::other(format!("there is nothing to write: {reason}")))
}
