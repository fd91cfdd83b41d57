//! Tar and zip. A member goes to its reader as a stream; its path is only ever a name.

mod budget;
mod tar;
mod zip;

use std::io;

pub(crate) use self::budget::Budget;
pub use self::budget::{MAX_EXPANSION, MAX_MEMBERS};
use crate::Cause;
use crate::container::{Content, Stream};

/// Reads one member, given its path, its stream and its size.
type Visit<'a, T> = dyn Fn(&str, Stream, u64) -> T + Sync + 'a;

/// What was made of the members, in order, and the failure that hid the rest.
type Members<T> = (Vec<T>, Option<io::Error>);

pub(crate) fn is_archive(head: &[u8]) -> bool {
    is_zip(head) || head.get(257..262) == Some(b"ustar")
}

fn is_zip(head: &[u8]) -> bool {
    head.starts_with(zip::MEMBER_MAGIC) || head.starts_with(b"PK\x05\x06")
}

/// Visits each file in the archive, hidden ones aside, on `threads` threads.
pub(crate) fn read<T: Send>(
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

/// Other hidden folders are read, since all of an archive may lie in one.
fn is_hidden(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    parts.next().is_some_and(|name| name.starts_with('.'))
        || parts.any(|folder| ["__MACOSX", ".git", ".ipynb_checkpoints"].contains(&folder))
}
