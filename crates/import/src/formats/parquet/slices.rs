//! Decodes a row group of slices, which are most of a stored trace, on any thread.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, Int32Array, Int64Array, LargeStringArray, RecordBatch};
use arrow_buffer::ScalarBuffer;
use parquet::errors::Result;
use tracewell_model::args::Unpack;
use tracewell_model::parsed::RowSize;
use tracewell_model::{NONE, Names};

use crate::schema::checkpoint::Group;
use crate::text::variant_named;

/// Typed columns of a row group.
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
    ) -> (ScalarBuffer<u32>, impl Fn(u32) -> &'a str + use<'a>) {
        let column = self.0[name].as_dictionary::<Int32Type>();
        let (keys, texts): (_, &LargeStringArray) = (column.keys(), column.values().as_string());
        let keys = match keys.null_count() {
            0 => keys.values().inner().clone().into(),
            all if all == keys.len() => vec![NONE; all].into(),
            _ => keys.iter().map(|key| key.map_or(NONE, |key| key as u32)).collect(),
        };
        (keys, move |key| if (key as usize) < texts.len() { texts.value(key as usize) } else { "" })
    }

    pub fn text<'a>(&'a self, name: &str) -> impl Fn(usize) -> &'a str + use<'a> {
        let (keys, text) = self.keyed(name);
        move |row| text(keys[row])
    }
}

/// A longer row is given as several runs, which bounds how far each column is searched in vain.
const MAX_RUN: usize = 256;

pub(super) struct Slices {
    pub columns: Columns,
    pub names: Names,
    /// Ids in `names`.
    pub labels: Vec<u32>,
    /// The track of each run of slices that share a row, and the run.
    pub runs: Vec<(u32, RowSize)>,
    /// How far from zero their times lie.
    pub reach: u64,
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
        while start < rows.end {
            let same = |column: &[i32], most| {
                column[start..start + most]
                    .iter()
                    .take_while(|&&value| value == column[start])
                    .count()
            };
            let length = same(track, same(lane, same(depth, (rows.end - start).min(MAX_RUN))));
            runs.push((
                track[start] as u32,
                RowSize {
                    lane: lane[start] as u32,
                    depth: depth[start] as u32,
                    slices: length as u32,
                },
            ));
            start += length;
        }
        let labels = labels(&columns, &mut names);
        let [ts, dur] = ["ts", "dur"].map(|name| columns.integers(name).values());
        // A negative length reads as a huge one.
        let reach = ts
            .iter()
            .zip(dur)
            .map(|(&ts, &dur)| {
                ts.unsigned_abs().max((dur as u64).saturating_add_signed(ts)).max(dur as u64 / 2)
            })
            .max()
            .unwrap_or(0);
        Ok(Self { columns, names, labels, runs, reach })
    }
}

fn labels(columns: &Columns, names: &mut Names) -> Vec<u32> {
    let [(name, name_of), (category, category_of), (kind, kind_of)] =
        ["name", "category", "kind"].map(|name| columns.keyed(name));
    // For each name, the keys that it last came with, and their label.
    let mut last = vec![
        (NONE, NONE, NONE);
        name.iter()
            .filter(|&&key| key != NONE)
            .max()
            .map_or(0, |&key| key as usize + 1)
            .min(name.len())
    ];
    let label =
        |((&name, &category), &kind): ((&u32, &u32), &u32)| match last.get_mut(name as usize) {
            Some(&mut (same_category, same_kind, label))
                if (same_category, same_kind) == (category, kind) && label != NONE =>
            {
                label
            }
            slot => {
                let label = names.intern(
                    name_of(name),
                    category_of(category),
                    variant_named(kind_of(kind)).unwrap_or_default(),
                );
                slot.into_iter().for_each(|slot| *slot = (category, kind, label));
                label
            }
        };
    name.iter().zip(&category).zip(&kind).map(label).collect()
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
