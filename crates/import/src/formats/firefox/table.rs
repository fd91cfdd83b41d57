//! A table in either of the Firefox Profiler's layouts: columns, or a `schema` and rows of `data`.

use foldhash::HashMap;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Columns stay text until they are asked for, since most never are.
#[derive(Default)]
pub(super) struct Table<'a> {
    members: HashMap<String, &'a RawValue>,
    schema: HashMap<String, usize>,
    rows: Vec<Vec<&'a RawValue>>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Table<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let members: HashMap<String, &RawValue> =
            Option::deserialize(deserializer)?.unwrap_or_default();
        let schema: HashMap<String, usize> =
            parse(members.get("schema").copied()).unwrap_or_default();
        let rows =
            parse(members.get("data").copied().filter(|_| !schema.is_empty())).unwrap_or_default();
        Ok(Self { members, schema, rows })
    }
}

fn parse<'a, T: Deserialize<'a>>(text: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(text?.get()).ok()
}

/// The values of a column. One that is null, of another type or past the end is `None`.
pub(super) struct Column<T>(pub Vec<Option<T>>);

impl<T: Copy> Column<T> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<T> {
        *self.0.get(row)?
    }
}

impl<'a> Table<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.schema.contains_key(name) || self.members.contains_key(name)
    }

    pub fn member<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        parse(self.members.get(name).copied())
    }

    pub fn column<T: Deserialize<'a>>(&self, name: &str) -> Column<T> {
        Column(match self.schema.get(name) {
            Some(&at) => {
                self.rows.iter().map(|row| parse(row.get(at).copied()).flatten()).collect()
            }
            None => self.member(name).unwrap_or_else(|| {
                let cells: Vec<&RawValue> = self.member(name).unwrap_or_default();
                cells.into_iter().map(|cell| parse(Some(cell)).flatten()).collect()
            }),
        })
    }

    /// `time`, or the running sum of `timeDeltas`, in nanoseconds.
    pub fn times(&self) -> Column<i64> {
        let is_delta = self.has("timeDeltas");
        let mut clock = 0_i64;
        let times =
            self.column(if is_delta { "timeDeltas" } else { "time" }).0.into_iter().map(|time| {
                clock = nanoseconds(time?).saturating_add(if is_delta { clock } else { 0 });
                Some(clock)
            });
        Column(times.collect())
    }
}

pub(super) fn nanoseconds(milliseconds: f64) -> i64 {
    (milliseconds * 1e6).round() as i64
}
