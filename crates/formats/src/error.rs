//! Why nothing could be read.

use std::io;

use tracewell_model::TooManyEvents;

/// Why there is no trace at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input cannot be used.
    #[error("{name}: {cause}")]
    Input {
        /// The file or folder, as the user named it.
        name: String,
        /// What is wrong with it.
        cause: Cause,
    },
    /// The inputs are too large together.
    #[error(transparent)]
    TooManyEvents(#[from] TooManyEvents),
}

/// What is wrong with one input.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The system or the decompressor gave no data.
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    /// It is a known sort of file that people mistake for their trace.
    #[error("is {0}")]
    Mistaken(&'static str),
    /// It is a trace that cannot be read here; the text says why, and what to do.
    #[error("{0}")]
    Unsupported(String),
    /// Another input holds the same events, or newer ones.
    #[error("{0}")]
    Superseded(String),
    /// Nothing in it is an event.
    #[error("is not a trace in a format that tracewell reads")]
    Unknown,
    /// It looks like a trace, but not one event is whole.
    #[error("holds no whole event; at byte {offset}: {message}")]
    Ruined {
        /// Where the first damage lies.
        offset: u64,
        /// What it is.
        message: String,
    },
    /// A folder or an archive without a trace.
    #[error("is {0} with no trace in it")]
    NoTraceInside(&'static str),
}
