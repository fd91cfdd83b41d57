//! The `.tw` journal, as `docs/journal.md` describes it.
//!
//! Any number of processes write into one file through shared mappings, and none waits for another.
//! What a writer has published stays in the file however that writer dies. Reading is portable;
//! writing needs Linux.

#[cfg(target_os = "linux")]
mod cupti;
mod layout;
mod read;
mod record;
mod runtime;
#[cfg(target_os = "linux")]
mod search;
mod settings;
#[cfg(target_os = "linux")]
mod write;

#[cfg(target_os = "linux")]
pub use cupti::{CUPTI_INSTALL, CUPTI_VARIABLE, cupti_candidates, is_old_cupti, loaded_cuptis};
pub use layout::{CHUNK, Kind, State, VERSION};
pub use read::{Chunk, Contents, Fault, Moment, Status, Unreadable, is_journal, is_live};
pub use record::{Category, Decoder, Layouts, MOST_ARGS, Record, STILL_AT_WORK, Ticks};
pub use runtime::{Runtime, Runtimes};
#[cfg(target_os = "linux")]
pub use search::paths_in;
pub use settings::{Calls, Settings};
#[cfg(target_os = "linux")]
pub use write::{
    Alarm, Control, Identity, Journal, Loss, OpenError, Sign, Stream, Trigger, monotonic_ns,
    raw_ns, rescue,
};

/// Holds the journal's path in the environment of a recorded program.
pub const JOURNAL_VARIABLE: &str = "TRACEWELL_JOURNAL";
/// Holds its [run](Journal::run) there, since a later recording may take the same path.
pub const RUN_VARIABLE: &str = "TRACEWELL_RUN";
