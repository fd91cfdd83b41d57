//! Errors that prevent a recording. Problems that only limit one are written to it as notes.

use std::io;
use std::path::PathBuf;

use tracewell_journal::OpenError;

/// Why the recorder cannot continue.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The journal cannot be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Output(PathBuf, io::Error),
    /// The probe cannot be put where programs can load it.
    #[error("cannot unpack the probe into {}: {}; set XDG_CACHE_HOME to a directory of your own", .0.display(), .1)]
    Probe(PathBuf, io::Error),
    /// The program cannot be started.
    #[error("cannot run {0}: {1}")]
    Launch(String, io::Error),
    /// No process has this id.
    #[error("there is no process {0}")]
    NoProcess(u32),
    /// The process is a zombie.
    #[error("process {0} has ended")]
    ProcessExited(u32),
    /// A thread's id was given instead of a pid.
    #[error("{tid} is a thread; its process is {pid}")]
    NotAProcess {
        /// The id that was given.
        tid: u32,
        /// The process that owns the thread.
        pid: u32,
    },
    /// The journal to start or stop cannot be opened.
    #[error("cannot control {}: {}", .0.display(), .1)]
    Control(PathBuf, OpenError),
    /// No journal was named, and the current directory holds these live ones.
    #[error("several recordings are running here; name one of {}", .0.join(", "))]
    SeveralRecordings(Vec<String>),
    /// A system call failed unexpectedly.
    #[error(transparent)]
    System(#[from] io::Error),
}
