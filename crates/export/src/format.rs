//! What a writer provides, and the request that it is given.

use std::io::{self, Write};
use std::sync::Arc;

use tracewell_model::Trace;

/// How many there are of each thing that a format cannot hold, such as `(3, "flows")`.
pub type LeftOut = Vec<(usize, String)>;

/// Writes a trace without compression, and returns what it left out.
pub type WriteFn = fn(&Arc<Trace>, Request, &mut (dyn Write + Send)) -> io::Result<LeftOut>;

/// An output format.
#[derive(Debug)]
pub struct Format {
    /// Its name for `--to`.
    pub name: &'static str,
    /// The text of its button in the viewer.
    pub label: &'static str,
    /// What the names of its files end in, the usual suffix first.
    pub suffixes: &'static [&'static str],
    /// Whether it must be kept from a terminal.
    pub is_binary: bool,
    /// Whether it holds only call stacks, so that [`Request::stacks`] applies.
    pub uses_stacks: bool,
    /// Whether its files may be compressed as a whole.
    pub allows_compression: bool,
    /// The compression to use if the request names none.
    pub default_compression: Option<Compression>,
    /// The writer. Call it through [`write`](crate::write), which adds the compression.
    pub write: WriteFn,
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// What a format that holds only call stacks is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// The samples' weights.
    Samples,
    /// The default, except that a profile whose samples have no time is preferred.
    UntimedFirst,
    /// The slices' self time.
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
    pub format: &'a Format,
    /// What the stacks are made from. The default is the samples, if there are any.
    pub stacks: Option<Stacks>,
    /// The compression of the whole file. The default is the format's.
    pub compression: Option<Compression>,
    /// The heading, for formats that have one.
    pub title: &'a str,
}

impl<'a> Request<'a> {
    /// A request with all defaults, and an empty title.
    pub fn new(format: &'a Format) -> Self {
        Self { format, stacks: None, compression: None, title: "" }
    }
}

/// Refuses a trace of which the format would hold nothing.
pub(crate) fn nothing_to_write<T>(reason: &str) -> io::Result<T> {
    Err(io::Error::other(format!("there is nothing to write: {reason}")))
}
