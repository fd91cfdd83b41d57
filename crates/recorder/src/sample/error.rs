//! Why a sample cannot be taken.

pub enum SampleError {
    /// The interpreter has shut down, or an exec has replaced it.
    Gone,
    /// The system denies access. The text tells the user what to change.
    Denied(String),
}
