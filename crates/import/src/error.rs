//! Why nothing could be read.

use tracewell_io::InputError;
use tracewell_model::TooManyEvents;

/// Why there is no trace at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The inputs are too large together.
    #[error(transparent)]
    TooManyEvents(#[from] TooManyEvents),
}
