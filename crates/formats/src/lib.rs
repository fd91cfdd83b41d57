//! Reads and writes traces. To read, it finds the files, takes off their compression, recognises each
//! format by its content and hands the drafts to the model.
//!
//! A reader keeps every whole event and reports the rest as problems. Only an input with nothing
//! recognisable in it is an [`Error`].

mod archive;
mod builder;
mod chrome;
pub mod container;
mod copies;
mod cpuprofile;
mod dialect;
mod document;
mod error;
pub mod export;
mod firefox;
mod folded;
mod found;
mod gzip;
mod inputs;
mod journal;
mod legion;
mod lines;
mod load;
pub mod memory;
mod mistakes;
mod nsys;
mod object;
mod own;
mod parallel;
mod parquet;
pub mod parts;
mod perf;
mod perfetto;
mod pprof;
mod progress;
mod provenance;
mod registry;
mod speedscope;
mod temporary;
mod wire;
mod xplane;

use std::io::Read;

use serde::de::{Deserialize, IntoDeserializer, value};
use tracewell_model::Draft;

pub use archive::{MAX_EXPANSION, MAX_MEMBERS};
pub use chrome::{MAX_EVENT_BYTES, MAX_NESTING};
pub use error::{Cause, Error};
pub use inputs::{files, name_of};
pub use journal::latest;
pub use load::load;
pub use parquet::{Rows, Stored};
pub use progress::Progress;
pub use temporary::Temporary;

/// How to divide the work. No option changes the result.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many threads parse.
    pub threads: usize,
    /// How many bytes each takes at a time.
    pub chunk_bytes: usize,
    /// Whether to use the widest vector instructions that this processor has.
    pub widest_simd: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: rayon::current_num_threads(), chunk_bytes: 1 << 20, widest_simd: true }
    }
}

/// Reads one stream that is no archive, compressed or not. `name` is what problems call it.
pub fn read<'a>(
    name: &str,
    stream: impl Read + Send + 'a,
    options: Options,
) -> Result<Draft, Cause> {
    let budget = archive::Budget::default();
    let content = container::open_within(Box::new(budget.earn(stream)), None, Some(&budget))?;
    match found::trace(name, content, true, options)? {
        found::Opened::Trace(draft) => Ok(*draft),
        found::Opened::Node(log) => {
            legion::draft(*log).map_err(|error| Cause::Unsupported(error.to_string()))
        }
    }
}

/// The variant of an enumeration that has this name.
fn named<'a, T: Deserialize<'a>>(name: &'a str) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(name)).ok()
}
