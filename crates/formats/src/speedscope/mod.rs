//! speedscope's own format: shared frames, and profiles that are either evented or sampled.

mod read;
mod write;

pub(crate) use self::write::write;
use crate::document::has_member;
use crate::registry::Format;

pub(crate) const FORMAT: Format = Format { name: "speedscope", sniff, read: read::read };

fn sniff(head: &[u8]) -> bool {
    let signs = [
        ("$schema", "speedscope"),
        ("shared", "\"frames\""),
        ("profiles", "\"evented\""),
        ("profiles", "\"sampled\""),
        ("profiles", "\"endValue\""),
    ];
    signs.iter().any(|(key, sign)| has_member(head, key, sign))
}
