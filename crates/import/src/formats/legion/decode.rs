//! Decodes records as the header describes them. Records carry no length, so decoding cannot resume
//! after an error.

use std::borrow::Cow;
use std::io::Read;
use std::ops::{Index, Range};

use foldhash::HashMap;
use tracewell_io::MAX_EVENT_BYTES;
use tracewell_model::{Problems, Severity};

use super::header::{Layout, Width};
use super::vocabulary::{Field, Kind};

const FIELDS: usize = Field::Other as usize + 1;
const CHUNK_BYTES: usize = 256 << 10;
const ID_BYTES: usize = 4;
/// Legion's privilege to reduce.
const REDUCE: u64 = 4;

/// A kind of record, and the last one of it. A field that it lacks stays 0 and empty.
struct Slot {
    layout: Layout,
    numbers: [u64; FIELDS],
    ranges: Vec<(Field, Range<usize>)>,
    count: u64,
}

/// One record. Indexing it by a field gives that field as a number.
pub(super) struct Record<'a> {
    slot: &'a Slot,
    bytes: &'a [u8],
    pub kind: Kind,
    pub offset: u64,
    pub max_dim: usize,
}

impl Index<Field> for Record<'_> {
    type Output = u64;

    #[inline]
    fn index(&self, field: Field) -> &u64 {
        &self.slot.numbers[field as usize]
    }
}

impl Record<'_> {
    /// A text or a list.
    pub fn bytes(&self, field: Field) -> &[u8] {
        let range = self.slot.ranges.iter().find(|(known, _)| *known == field);
        range.map_or(&[], |(_, range)| &self.bytes[range.clone()])
    }

    pub fn text(&self, field: Field) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(field))
    }

    pub fn has(&self, field: Field) -> bool {
        self.slot.layout.fields.iter().any(|&(known, _)| known == field)
    }
}

/// The number in the first `size` of `bytes`, or in their first eight.
#[inline]
fn little_endian(bytes: &[u8], size: usize) -> u64 {
    match bytes.first_chunk() {
        Some(&word) if size >= 8 => u64::from_le_bytes(word),
        Some(&word) => u64::from_le_bytes(word) & ((1 << (8 * size)) - 1),
        None => bytes[..size].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

impl Slot {
    /// The length of the record that `bytes` start with, if it is all there.
    #[inline]
    fn fill(&mut self, bytes: &[u8], max_dim: usize) -> Option<usize> {
        self.ranges.clear();
        let (mut at, mut last) = (ID_BYTES, 0);
        for &(field, width) in &self.layout.fields {
            let rest = &bytes[at..];
            let (size, end) = match width {
                Width::IfReduced(_) if self.numbers[Field::Mode as usize] != REDUCE => continue,
                Width::Fixed(size) | Width::IfReduced(size) => {
                    last = little_endian(rest.get(..size).map(|_| rest)?, size);
                    self.numbers[field as usize] = last;
                    at += size;
                    continue;
                }
                Width::Text => (memchr::memchr(0, rest)?, 1),
                Width::PerDimension(size) => (size.saturating_mul(max_dim), 0),
                Width::Repeated(size) => (size.saturating_mul(last as usize), 0),
            };
            self.ranges.push((field, at..at + rest.get(..size)?.len()));
            at += size + end;
        }
        self.count += 1;
        Some(at)
    }
}

pub(super) struct Decoder {
    slots: HashMap<u32, Box<Slot>>,
    /// Where the next record starts.
    pub offset: u64,
    max_dim: usize,
    last_id: Option<u32>,
}

impl Decoder {
    pub fn new(layouts: HashMap<u32, Layout>, offset: u64) -> Self {
        let slot = |(id, layout)| {
            (id, Box::new(Slot { layout, numbers: [0; FIELDS], ranges: Vec::new(), count: 0 }))
        };
        Self { slots: layouts.into_iter().map(slot).collect(), offset, max_dim: 0, last_id: None }
    }

    /// Visits each record of a known kind. If the log does not end after one, gives the loss's kind and cause.
    pub fn run(
        &mut self,
        mut stream: impl Read,
        mut visit: impl FnMut(&Record),
    ) -> Result<(), (&'static str, String)> {
        let mut buffer = Vec::new();
        loop {
            // Taking as much again as is held keeps a long record from being searched many times.
            let wanted = buffer.len().max(CHUNK_BYTES);
            buffer.reserve(wanted);
            let result = stream.by_ref().take(wanted as u64).read_to_end(&mut buffer);
            let used = self.records(&buffer, &mut visit)?;
            buffer.drain(..used);
            match result {
                Err(error) => return Err(("unreadable", format!("reading stopped here: {error}"))),
                Ok(0) if buffer.is_empty() => return Ok(()),
                Ok(0) => return Err(("ends_early", "the log ends within a record".into())),
                Ok(_) if buffer.len() > MAX_EVENT_BYTES => {
                    return Err(self.lost_sync("a record is longer than the limit of 64 MiB"));
                }
                Ok(_) => {}
            }
        }
    }

    /// How many bytes the whole records among `bytes` take.
    #[inline]
    fn records(
        &mut self,
        bytes: &[u8],
        visit: &mut impl FnMut(&Record),
    ) -> Result<usize, (&'static str, String)> {
        let mut rest = bytes;
        while let Some(id) = rest.first_chunk().map(|&id| u32::from_le_bytes(id)) {
            let Some(slot) = self.slots.get_mut(&id) else {
                return Err(self.lost_sync(&format!("its header describes no record with id {id}")));
            };
            let Some(length) = slot.fill(rest, self.max_dim) else { break };

            match slot.layout.kind {
                Some(Kind::MaxDimDesc) => {
                    self.max_dim = slot.numbers[Field::MaxDim as usize] as usize
                }
                Some(kind) => visit(&Record {
                    slot,
                    bytes: rest,
                    kind,
                    offset: self.offset,
                    max_dim: self.max_dim,
                }),
                None => {}
            }
            (rest, self.last_id) = (&rest[length..], Some(id));
            self.offset += length as u64;
        }
        Ok(bytes.len() - rest.len())
    }

    #[cold]
    fn lost_sync(&self, sign: &str) -> (&'static str, String) {
        let before = self
            .last_id
            .map_or("header".into(), |id| format!("{:.80} record", self.slots[&id].layout.name));
        (
            "lost_sync",
            format!(
                "the log loses sync here, and the rest cannot be read: {sign}; either it is damaged, or the {before} before this is not as described"
            ),
        )
    }

    /// Whether the header describes this kind, and yet the log has none of it.
    pub fn lacks(&self, kind: Kind) -> bool {
        self.slots.values().any(|slot| slot.layout.kind == Some(kind) && slot.count == 0)
    }

    /// Counts the records and the fields that were skipped for being unknown.
    pub fn report_unknown(&self, problems: &mut Problems) {
        let (mut records, mut fields) = (Vec::new(), Vec::new());
        for Slot { layout, count, .. } in
            self.slots.values().map(Box::as_ref).filter(|slot| slot.count > 0)
        {
            match layout.kind {
                None => records.push((format!("{:.80}", layout.name), *count)),
                Some(_) => fields.extend(
                    layout
                        .unknown_fields
                        .iter()
                        .map(|name| (format!("{:.80}.{name:.80}", layout.name), *count)),
                ),
            }
        }
        for (kind, what, mut skipped) in [
            ("unknown_records", "records of unknown kinds", records),
            ("unknown_fields", "unknown fields", fields),
        ] {
            skipped.sort();
            problems.add(
                Severity::Note,
                kind,
                skipped.iter().map(|(_, count)| count).sum(),
                None,
                || {
                    let listed: Vec<String> = skipped
                        .iter()
                        .take(20)
                        .map(|(name, count)| format!("{count} of {name}"))
                        .collect();
                    format!("{what} were skipped: {}", listed.join(", "))
                },
            );
        }
    }
}
