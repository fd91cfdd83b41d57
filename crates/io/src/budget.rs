//! The limit on how far an input may expand, through compression or as an archive.

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// An input may expand to this many times what has been read of it, and 256 MiB more.
/// Real traces shrink 10 to 50 times.
pub const MAX_EXPANSION: u64 = 200;
const SPARE_BYTES: u64 = 256 << 20;

/// The most files that are taken from one archive, with those of the archives in it.
pub const MAX_MEMBERS: u64 = 100_000;

/// Counts how much of one input has been read, and how far that has expanded.
#[derive(Default)]
pub struct Budget {
    earned: AtomicU64,
    spent: AtomicU64,
    /// What was read ahead into memory, and is earned only once it is used.
    deferred: AtomicU64,
    members: AtomicU64,
}

impl Budget {
    /// The kind of the error that a stream gives once the budget is spent.
    pub(crate) const SPENT: io::ErrorKind = io::ErrorKind::FileTooLarge;

    /// Wraps the input's own stream. Each byte that is read raises the limit.
    pub fn earn<R: Read>(&self, stream: R) -> impl Read + use<'_, R> {
        Metered { stream, count: &self.earned, limit: None }
    }

    /// Wraps a stream that was expanded from the input. It fails once the limit is reached.
    pub(crate) fn spend<R: Read>(&self, stream: R) -> impl Read + use<'_, R> {
        Metered { stream, count: &self.spent, limit: Some(self) }
    }

    /// Counts work that gives out no bytes as if it gave so many.
    pub(crate) fn charge(&self, bytes: u64) -> io::Result<()> {
        self.spent.fetch_add(bytes, Relaxed);
        self.check()
    }

    /// A reader of `bytes`, which were read whole. What they earned comes back as they are used, so that
    /// a bomb among them is refused as early as in a stream.
    pub(crate) fn defer<'a>(&'a self, bytes: &'a [u8]) -> Deferred<'a> {
        transfer(&self.earned, &self.deferred, bytes.len() as u64);
        Deferred { bytes: Cursor::new(bytes), budget: self }
    }

    /// Fails if no further member may be read.
    pub(crate) fn admit_member(&self) -> io::Result<()> {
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
        if self.spent.load(Relaxed) > allowed {
            let spare = SPARE_BYTES >> 20;
            return Err(io::Error::new(
                Self::SPENT,
                format!(
                    "it expands past the limit of {MAX_EXPANSION} times its size plus {spare} MiB; if it is sound, unpack it first"
                ),
            ));
        }
        Ok(())
    }
}

/// Moves `amount`, or as much as there is.
fn transfer(from: &AtomicU64, to: &AtomicU64, amount: u64) {
    let before = from.update(Relaxed, Relaxed, |held| held.saturating_sub(amount));
    to.fetch_add(before.min(amount), Relaxed);
}

#[derive(Clone)]
pub(crate) struct Deferred<'a> {
    bytes: Cursor<&'a [u8]>,
    budget: &'a Budget,
}

impl Read for Deferred<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        transfer(&self.budget.deferred, &self.budget.earned, length as u64);
        Ok(length)
    }
}

impl Seek for Deferred<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.bytes.seek(position)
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
