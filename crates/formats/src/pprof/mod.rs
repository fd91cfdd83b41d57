//! pprof's `Profile` message.

mod read;
mod write;

pub(crate) use self::read::FORMAT;
pub(crate) use self::write::write;
