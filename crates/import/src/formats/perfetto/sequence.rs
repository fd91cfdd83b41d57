//! What the earlier packets of one writer have said.

use foldhash::HashMap;
use tracewell_io::json::shared_text;
use tracewell_io::protobuf::Field;

use super::clocks;
use crate::schema::perfetto::table;

#[derive(Default)]
pub(super) struct Sequence {
    /// Each message by its table and id. Those that only go into arguments are JSON strings.
    interned: HashMap<(u32, u64), Box<[u8]>>,
    /// By the ids of name and category.
    pub labels: HashMap<(u64, u64), u32>,
    /// The leaf of each call stack.
    pub leaves: HashMap<u64, u32>,
    /// The value of each incremental counter.
    pub sums: HashMap<u64, f64>,
    pub clocks: clocks::SequenceClocks,
    pub default_clock: Option<u64>,
    pub default_track: Option<u64>,
    /// The tracks of an event's extra whole and fractional counter values.
    pub default_counters: [Vec<u64>; 2],
    /// The pid and tid of a legacy sequence, from before there were tracks.
    pub thread: Option<(i64, i64)>,
    /// The current time of a legacy sequence, which each event advances.
    pub microseconds: i64,
}

impl Sequence {
    /// Forgets all but the clocks and the thread, as the writer has.
    pub fn clear(&mut self) {
        *self = Self {
            clocks: std::mem::take(&mut self.clocks),
            thread: self.thread,
            ..Default::default()
        };
    }

    pub fn set_defaults(&mut self, defaults: Field) {
        self.default_clock = defaults.get(58).map(|field| field.value);
        let of_events = defaults.get(11);
        self.default_track =
            of_events.and_then(|defaults| defaults.get(11)).map(|field| field.value);
        self.default_counters = [31, 45].map(|number| repeated(of_events, number).collect());
    }

    pub fn intern(&mut self, data: Field) {
        for entry in data.fields() {
            let bytes = match entry.number {
                table::ANNOTATION_NAMES | table::ANNOTATION_TEXTS | table::LOG_BODIES => {
                    shared_text(&entry.text_in(2).unwrap_or_default()).into()
                }
                _ => entry.bytes.into(),
            };
            if self.interned.insert((entry.number, entry.number_in(1)), bytes).is_some() {
                (self.labels, self.leaves) = Default::default();
            }
        }
    }

    #[inline]
    pub fn get(&self, table: u32, id: u64) -> Option<Field<'_>> {
        self.interned.get(&(table, id)).map(|bytes| Field {
            number: table,
            is_bytes: true,
            value: 0,
            bytes,
        })
    }

    pub fn text(&self, table: u32, id: u64) -> Option<std::borrow::Cow<'_, str>> {
        self.get(table, id).map(|entry| entry.text_in(2).unwrap_or_default())
    }
}

/// The values of a repeated varint field.
pub(super) fn repeated(message: Option<Field>, number: u32) -> impl Iterator<Item = u64> {
    message
        .into_iter()
        .flat_map(Field::fields)
        .filter(move |field| field.number == number)
        .flat_map(Field::varints)
}
