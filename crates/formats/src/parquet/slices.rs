//! Decodes a row group of slices, which are most of a stored trace, on any thread.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, Int32Array, Int64Array, LargeStringArray, RecordBatch};
use parquet::errors::Result;
use serde::de::{Deserialize, IntoDeserializer, value};
use tracewell_model::args::Unpack;
use tracewell_model::draft::RowSize;
use tracewell_model::{NONE, Names};

use super::checkpoint::Group;

/// Typed columns of a batch that was read with [`schema::read`](super::schema::read).
pub(super) struct Columns(pub RecordBatch);

impl Columns {
    pub fn numbers(&self, name: &str) -> &Int32Array {
        self.0[name].as_primitive::<Int32Type>()
    }

    pub fn integers(&self, name: &str) -> &Int64Array {
        self.0[name].as_primitive::<Int64Type>()
    }

    /// A column of ids, with [`NONE`] for null.
    pub fn id(&self, name: &str) -> impl Fn(usize) -> u32 {
        let ids = self.numbers(name).clone();
        move |row| if ids.is_valid(row) { ids.value(row) as u32 } else { NONE }
    }

    /// A column of repeated texts: each row's key, and the text of a key.
    pub fn keyed<'a>(
        &'a self,
        name: &str,
    ) -> (impl Fn(usize) -> u32 + use<'a>, impl Fn(u32) -> &'a str + use<'a>) {
        let column = self.0[name].as_dictionary::<Int32Type>();
        let (keys, texts): (_, &LargeStringArray) = (column.keys(), column.values().as_string());
        let key = move |row| if keys.is_valid(row) { keys.value(row) as u32 } else { NONE };
        (key, move |key| if (key as usize) < texts.len() { texts.value(key as usize) } else { "" })
    }

    pub fn text<'a>(&'a self, name: &str) -> impl Fn(usize) -> &'a str + use<'a> {
        let (key, text) = self.keyed(name);
        move |row| text(key(row))
    }
}

/// A kind or a unit, from its name in tables.
pub(super) fn named<'a, T: Deserialize<'a>>(name: &'a str) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(name)).ok()
}

pub(super) struct Slices {
    pub columns: Columns,
    pub names: Names,
    /// Ids in `names`.
    pub labels: Vec<u32>,
    /// The track of each run of slices that share a row, and the run.
    pub runs: Vec<(u32, RowSize)>,
}

impl Slices {
    pub fn decode(group: &Group) -> Result<Self> {
        let wanted = [
            "id",
            "ts",
            "dur",
            "name",
            "category",
            "kind",
            "track_id",
            "depth",
            "lane",
            "unfinished",
            "self_dur",
        ];
        // Outside a selection, self time follows from the rest.
        let columns = Columns(
            group.rows(&wanted[..wanted.len() - usize::from(!group.summary.is_selection)])?,
        );
        let (mut names, mut runs) = (Names::default(), Vec::<(u32, RowSize)>::new());
        let rows = 0..columns.0.num_rows();
        let [track, lane, depth] =
            ["track_id", "lane", "depth"].map(|name| &columns.numbers(name).values()[..]);
        let mut start = 0;
        for end in 1..=rows.end {
            if end == rows.end
                || (track[end], lane[end], depth[end]) != (track[start], lane[start], depth[start])
            {
                runs.push((
                    track[start] as u32,
                    RowSize {
                        lane: lane[start] as u32,
                        depth: depth[start] as u32,
                        slices: (end - start) as u32,
                    },
                ));
                start = end;
            }
        }
        let labels = {
            let [(name, name_of), (category, category_of), (kind, kind_of)] =
                ["name", "category", "kind"].map(|name| columns.keyed(name));
            // For each name, the category and kind that it last came with, and their label.
            let mut last = vec![None; rows.end + 1];
            rows.map(|row| {
                let (name, rest) = (name(row), (category(row), kind(row)));
                let slot = &mut last[(name as usize).min(columns.0.num_rows())];
                match *slot {
                    Some((known, label)) if known == (name, rest) => label,
                    _ => {
                        slot.insert((
                            (name, rest),
                            names.intern(
                                name_of(name),
                                category_of(rest.0),
                                named(kind_of(rest.1)).unwrap_or_default(),
                            ),
                        ))
                        .1
                    }
                }
            })
            .collect()
        };
        Ok(Self { columns, names, labels, runs })
    }
}

/// Arguments stay in the file, compressed, until they are asked for.
impl Unpack for Group {
    fn unpack(&self, raw: &mut Vec<u8>) {
        for batch in self.rows(&["args"]).iter() {
            for args in batch["args"].as_string::<i64>() {
                raw.extend_from_slice(args.unwrap_or_default().as_bytes());
                raw.push(0);
            }
        }
    }
}
