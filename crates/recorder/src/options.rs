//! What to record.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use tracewell_journal::{Calls, Runtimes, Trigger};

/// Which line of a Python function a frame names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lines {
    /// The one that runs.
    #[default]
    Current,
    /// Its first.
    First,
    /// None.
    None,
}

/// How stacks are taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// With the native frames among Python's. This pauses the program.
    pub native: bool,
    /// While the program is paused.
    pub blocking: bool,
    /// Only of the thread that holds the GIL.
    pub gil: bool,
    /// Also of threads that wait.
    pub idle: bool,
    /// Which lines.
    pub lines: Lines,
    /// With files named from their package on.
    pub short_files: bool,
    /// How much is told of local variables, from 0.
    pub locals: u8,
}

impl Sampling {
    pub(crate) fn pauses(&self) -> bool {
        self.blocking || self.native
    }
}

/// What to record.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The file, with `%h`, `%p` and `%r` in it. Without one, a new name is made up.
    pub output: Option<PathBuf>,
    /// Which Python calls.
    pub calls: Option<Calls>,
    /// Samples a second; none if 0.
    pub rate: u32,
    /// How they are taken.
    pub sampling: Sampling,
    /// Whether the descendants of the first process are followed.
    pub subprocesses: bool,
    /// For how long, pauses aside.
    pub duration: Option<Duration>,
    /// Whether a program that was started is killed when that time is up.
    pub kills: bool,
    /// Whether the outcome lists command lines, which the journal never holds.
    pub commands: bool,
    /// The bytes that a ring may take.
    pub ring: Option<u64>,
    /// Whether to wait for `start`.
    pub paused: bool,
    /// Which runtimes, with their device work.
    pub runtimes: Runtimes,
    /// The kind of range outside which nothing is recorded.
    pub trigger: Option<Trigger>,
    /// Whether only the first such range is.
    pub once: bool,
    /// The NVTX range that [`Trigger::Nvtx`] stands for, perhaps with `@domain`.
    pub nvtx_capture: Option<String>,
    /// More variables for the program's environment.
    pub variables: Vec<(OsString, OsString)>,
    /// Whether the program has started the recorder, and will join the journal by itself.
    pub invited: bool,
}
