//! The Chrome Trace Event format: an object with `traceEvents`, a bare array, or one event a line.
//!
//! `chunks` divides the text among threads. On each, `document` walks the structure with the
//! scanners in `syntax`, turning to `salvage` where it breaks, and `phases` fills a `batch`.
//! `assemble` joins the batches into the draft.

mod assemble;
mod batch;
mod chunks;
mod document;
mod fault;
mod lift;
mod metadata;
mod phases;
mod profiles;
mod salvage;
mod spellings;
mod stacks;
pub(crate) mod syntax;
mod tracks;
mod write;

use memchr::memmem;

pub(crate) use self::stacks::break_cycles;
pub use self::syntax::MAX_NESTING;
pub(crate) use self::write::write;
use crate::lines::{BYTE_ORDER_MARK, without_mark};
use crate::registry::Format;

/// The most bytes that one event may take.
pub const MAX_EVENT_BYTES: usize = 64 << 20;

pub(crate) const FORMAT: Format = Format { name: "chrome", sniff, read: chunks::read };

/// Any JSON may be a trace, since other members of any size can come before the events.
fn sniff(head: &[u8]) -> bool {
    let text = without_mark(head).trim_ascii_start();
    matches!(text.first(), None | Some(b'{' | b'['))
        || memmem::find(head, br#""traceEvents""#).is_some()
        || memmem::find(head, br#""ph":"#).is_some()
}
