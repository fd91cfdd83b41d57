//! The limit on how far an archive may expand.

use std::io::{self, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// An archive may expand to this many times what has been read of it, and [`SPARE_BYTES`] more.
/// Real traces shrink 10 to 50 times.
pub const MAX_EXPANSION: u64 = 200;
const SPARE_BYTES: u64 = 256 << 20;

/// The most files that are taken from one archive, with those of the archives in it.
pub const MAX_MEMBERS: u64 = 100_000;

/// The account of one input.
#[derive(Default)]
pub(crate) struct Budget {
    earned: AtomicU64,
    spent: AtomicU64,
    members: AtomicU64,
    /// Set once the input turns out to be an archive.
    is_enforced: AtomicBool,
}

impl Budget {
    pub fn enforce(&self) {
        self.is_enforced.store(true, Relaxed);
    }

    /// The input's own stream.
    pub fn earn<R: Read>(&self, stream: R) -> impl Read + use<'_, R> {
        Metered { stream, count: &self.earned, limit: None }
    }

    /// A stream that was expanded from it, which fails once the budget is spent.
    pub fn spend<R: Read>(&self, stream: R) -> impl Read + use<'_, R> {
        Metered { stream, count: &self.spent, limit: Some(self) }
    }

    /// Fails if no further member may be read.
    pub fn admit_member(&self) -> io::Result<()> {
        if self.members.fetch_add(1, Relaxed) >= MAX_MEMBERS {
            return Err(io::Error::other(format!(
                "the archive holds more than the limit of {MAX_MEMBERS} files; unpack it first"
            )));
        }
        self.check()
    }

    fn check(&self) -> io::Result<()> {
        let allowed =
            self.earned.load(Relaxed).saturating_mul(MAX_EXPANSION).saturating_add(SPARE_BYTES);
        if self.is_enforced.load(Relaxed) && self.spent.load(Relaxed) > allowed {
            let spare = SPARE_BYTES >> 20;
            return Err(io::Error::other(format!(
                "the archive expands past the limit of {MAX_EXPANSION} times its size plus {spare} MiB; if it is sound, unpack it first"
            )));
        }
        Ok(())
    }
}

struct Metered<'a, R> {
    stream: R,
    count: &'a AtomicU64,
    limit: Option<&'a Budget>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.limit.map_or(Ok(()), Budget::check)?;
        let length = self.stream.read(buffer)?;
        self.count.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}
