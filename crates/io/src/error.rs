//! Why an input could not be read.

use std::io;

/// A path that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct InputError {
    /// The file or directory, as the user named it.
    pub name: String,
    /// What is wrong with it.
    pub cause: Cause,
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
    /// A directory or an archive without a trace.
    #[error("is {0} with no trace in it")]
    NoTraceInside(&'static str),
}
