//! Why an interpreter cannot be read.

/// Why a process has no readable Python stacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The process has not mapped a CPython binary.
    #[error("it has not loaded CPython")]
    NotPython,
    /// The interpreter is not initialised yet, or has shut down.
    #[error("its interpreter is not running")]
    NotRunning,
    /// The layout of this CPython version or build is unknown.
    #[error("{0}")]
    Unsupported(String),
}
