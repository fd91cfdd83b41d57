//! The `.tw` journal, as `docs/journal.md` describes it.
//!
//! Any number of processes write into one file through shared mappings, and none waits for another.
//! What a writer has published stays in the file however that writer dies. Reading is portable;
//! writing needs Linux.

mod layout;
mod read;
mod record;
mod settings;
#[cfg(target_os = "linux")]
mod write;

pub use layout::{CHUNK, Kind, State, VERSION};
pub use read::{Chunk, Contents, Fault, Moment, Status, Unreadable, is_journal, is_live};
pub use record::{Category, Decoder, Layouts, MOST_ARGS, Record, Ticks};
pub use settings::{Calls, Settings};
#[cfg(target_os = "linux")]
pub use write::{Identity, Journal, OpenError, Stream, monotonic_ns};

/// Holds the journal's path in the environment of a recorded program.
pub const JOURNAL_VARIABLE: &str = "TRACEWELL_JOURNAL";
