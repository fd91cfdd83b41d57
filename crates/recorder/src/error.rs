//! Why there is no recording. What only limits one is a note in it.

use std::io;
use std::path::PathBuf;

/// Why the recorder cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The journal cannot be made.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Output(PathBuf, io::Error),
    /// The probe cannot be put where programs can load it.
    #[error("cannot unpack the probe into {}: {}; set XDG_CACHE_HOME to a folder of your own", .0.display(), .1)]
    Probe(PathBuf, io::Error),
    /// The program cannot be started.
    #[error("cannot run {0}: {1}")]
    Launch(String, io::Error),
    /// Nothing has this id.
    #[error("there is no process {0}")]
    NoProcess(u32),
    /// The rest, in words.
    #[error("{0}")]
    Other(String),
    /// A call that hardly ever fails.
    #[error(transparent)]
    System(#[from] io::Error),
}
