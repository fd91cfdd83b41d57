//! Tar and zip. A member goes to its reader as a stream; its path is only ever a name.

mod tar;
mod zip;

use std::io;

use crate::budget::Budget;
use crate::content::{Content, Stream};
use crate::error::Cause;

/// Reads one member, given its path, its stream and its size.
pub type Visit<'a, T> = dyn Fn(&str, Stream, u64) -> T + Sync + 'a;

/// The outcome of reading an archive.
pub struct Members<T> {
    /// What was returned for each member, in order.
    pub results: Vec<T>,
    /// The failure that hid the remaining members, if there was one.
    pub error: Option<io::Error>,
}

/// Whether a file that starts with `head` is a tar or a zip.
pub fn is_archive(head: &[u8]) -> bool {
    is_zip(head) || head.get(257..262) == Some(b"ustar")
}

fn is_zip(head: &[u8]) -> bool {
    head.starts_with(zip::MEMBER_MAGIC) || head.starts_with(b"PK\x05\x06")
}

/// Visits each file in the archive, hidden ones aside, on `threads` threads.
pub fn read<T: Send>(
    content: Content,
    budget: &Budget,
    threads: usize,
    visit: &Visit<T>,
) -> Result<Members<T>, Cause> {
    if is_zip(content.head()) {
        zip::read(content, budget, threads, visit)
    } else {
        Ok(tar::read(content, budget, threads, visit))
    }
}

/// Other hidden directories are read, since all of an archive may lie in one.
fn is_hidden(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    parts.next().is_some_and(|name| name.starts_with('.'))
        || parts.any(|directory| ["__MACOSX", ".git", ".ipynb_checkpoints"].contains(&directory))
}
