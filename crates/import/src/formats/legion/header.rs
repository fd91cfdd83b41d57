//! The text at the start of a log, which describes each kind of record in it.

use foldhash::HashMap;
use memchr::memmem;
use tracewell_io::Cause;

use super::vocabulary::{Field, Kind, UNUSED};
use crate::text::variant_named;

pub(super) const MAGIC: &[u8] = b"FileType: BinaryLegionProf";

/// How many bytes a field takes.
#[derive(Clone, Copy)]
pub(super) enum Width {
    Fixed(usize),
    /// A string that ends at a zero byte.
    Text,
    /// This many bytes for each dimension, up to the maximum that the build allows.
    PerDimension(usize),
    /// This many bytes, repeated as often as the field before it says.
    Repeated(usize),
    /// This many bytes, present only if `mode` says that the instance is reduced into.
    IfReduced(usize),
}

/// One kind of record.
pub(super) struct Layout {
    pub name: String,
    pub kind: Option<Kind>,
    pub fields: Vec<(Field, Width)>,
    /// The names of the fields that no known version has.
    pub unknown_fields: Vec<String>,
}

pub(super) struct Header {
    /// As the first line gives it: `1.0` up to format 1008.
    pub version: String,
    pub layouts: HashMap<u32, Layout>,
    /// Where the records start.
    pub length: usize,
}

impl Header {
    /// `head` starts with [`MAGIC`].
    pub fn parse(head: &[u8]) -> Result<Self, Cause> {
        let end = memmem::find(head, b"\n\n").ok_or_else(|| Cause::Ruined {
            offset: head.len() as u64,
            message: "the Legion log ends within its header".into(),
        })?;
        let text = String::from_utf8_lossy(&head[..end]);
        let version =
            text.lines().next().and_then(|line| line.split_once("v:")).unwrap_or_default().1;
        // A line that describes nothing names the build. If a description is damaged, decoding its
        // records fails later.
        let layouts = text.lines().filter_map(layout).collect();
        Ok(Self { version: version.trim().into(), layouts, length: end + 2 })
    }
}

/// `Name {id:N, field:type:size, ...}`, where a field may lack its type.
fn layout(line: &str) -> Option<(u32, Layout)> {
    let (name, rest) = line.trim_end().strip_suffix('}')?.split_once('{')?;
    let mut parts = rest.split(',').map(str::trim).filter(|part| !part.is_empty());
    let id = parts.next()?.strip_prefix("id:")?.trim().parse().ok()?;
    let name = name.trim();
    let mut layout = Layout {
        name: name.into(),
        kind: variant_named(name),
        fields: Vec::new(),
        unknown_fields: Vec::new(),
    };
    for part in parts {
        let (name, rest) = part.split_once(':')?;
        let (sort, size) = rest.rsplit_once(':').unwrap_or(("", rest));
        let field = variant_named(name)?;
        let is_conditional = layout.kind == Some(Kind::PhysicalInstanceUsage)
            && field == Field::Redop
            && layout.fields.iter().any(|&(earlier, _)| earlier == Field::Mode);
        let width = match (sort, size.trim().parse::<u32>().map(|size| size as usize)) {
            (_, Err(_)) if size.trim() == "-1" => Width::Text,
            ("point", size) => Width::PerDimension(size.ok()?),
            ("array", size) => Width::PerDimension(2 * size.ok()?),
            ("uuid", size) => Width::Repeated(size.ok()?),
            (_, size) if is_conditional => Width::IfReduced(size.ok()?),
            (_, size) => Width::Fixed(size.ok()?),
        };
        if field == Field::Other && !UNUSED.contains(&name) {
            layout.unknown_fields.push(name.into());
        }
        layout.fields.push((field, width));
    }
    Some((id, layout))
}
