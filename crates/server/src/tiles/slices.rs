//! Tiles of slices and of samples: in each bucket, the longest one and their number.

use std::ops::Range;

use foldhash::HashMap;
use tracewell_model::{Kind, NO_TIME, Row, Strings};

use super::Grid;
use crate::session::Snapshot;

const UNFINISHED: u8 = 1;
const INSTANT: u8 = 2;
const WAITING: u8 = 4;

const NO_LABEL: u16 = u16::MAX;
/// A shorter slice has no room for a label, so its name is not sent; but level 0 is drawn magnified.
const LABELLED_BUCKETS: i64 = 8;
const LABEL_CHARACTERS: usize = 120;

struct Entry {
    id: u32,
    count: u32,
    start: u16,
    end: u16,
    /// An id in the trace's strings.
    name: u32,
    labelled: bool,
    row: u8,
    flags: u8,
}

pub(super) fn write_rows<'a>(
    snapshot: &Snapshot,
    rows: impl Iterator<Item = &'a Row>,
    grid: Grid,
    out: &mut Vec<u8>,
) -> usize {
    let trace = &snapshot.trace;
    let (ts, dur) = (&trace.slices.ts[..], &trace.slices.dur[..]);
    let mut entries = Vec::new();
    for (row, Range { start, end }) in rows.map(Row::ids).enumerate() {
        let first = grid.first(ts, start..end);
        let reaches_in = first > start && i128::from(ts[first - 1] + dur[first - 1]) > grid.start;
        let groups = reaches_in.then(|| first - 1..first).into_iter();
        for group in groups.chain(grid.buckets(ts, first..end).map(|(_, group)| group)) {
            let id = snapshot.index.longest.greatest(group.clone(), |at| dur[at]);
            let (label, buckets) = (trace.label(id as u32), dur[id] >> grid.level);
            // A crowd of tiny slices is drawn as one. Beside a wide slice, they are not drawn.
            let (from, last) = (if buckets > 0 { id } else { group.start }, group.end - 1);
            let flag = |flag, is_set| if is_set { flag } else { 0 };
            entries.push(Entry {
                id: id as u32,
                count: group.len() as u32,
                start: grid.position(ts[from]),
                end: grid.position(ts[last] + dur[last]),
                name: label.name,
                labelled: buckets >= LABELLED_BUCKETS || grid.level == 0,
                row: row as u8,
                flags: flag(UNFINISHED, trace.slices.unfinished.value(id))
                    | flag(INSTANT, dur[id] == 0)
                    | flag(WAITING, label.kind == Kind::Wait),
            });
        }
    }
    encode(snapshot, &entries, out)
}

pub(super) fn write_samples(
    snapshot: &Snapshot,
    range: Range<usize>,
    grid: Grid,
    out: &mut Vec<u8>,
) -> usize {
    let (samples, frames) = (&snapshot.trace.samples, &snapshot.trace.frames);
    let range = if samples.ts.get(range.start) == Some(&NO_TIME) { 0..0 } else { range };
    let first = grid.first(&samples.ts, range.clone());
    let entries = grid.buckets(&samples.ts, first..range.end).map(|(_, group)| Entry {
        id: group.start as u32,
        count: group.len() as u32,
        start: grid.position(samples.ts[group.start]),
        end: grid.position(samples.ts[group.end - 1]),
        name: frames
            .get(samples.frame[group.start] as usize)
            .map_or(Strings::EMPTY, |frame| frame.name),
        labelled: false,
        row: 0,
        flags: INSTANT,
    });
    encode(snapshot, &entries.collect::<Vec<_>>(), out)
}

fn encode(snapshot: &Snapshot, entries: &[Entry], out: &mut Vec<u8>) -> usize {
    let (mut labels, mut index_of) = (Vec::new(), HashMap::default());
    let mut label = |name: u32| {
        *index_of.entry(name).or_insert_with(|| {
            labels.push(
                snapshot
                    .trace
                    .names
                    .strings
                    .get(name)
                    .chars()
                    .take(LABEL_CHARACTERS)
                    .collect::<String>(),
            );
            labels.len() as u16 - 1
        })
    };
    let all = || entries.iter();
    out.extend(all().flat_map(|entry| entry.id.to_le_bytes()));
    out.extend(all().flat_map(|entry| entry.count.to_le_bytes()));
    out.extend(all().flat_map(|entry| entry.start.to_le_bytes()));
    out.extend(all().flat_map(|entry| entry.end.to_le_bytes()));
    out.extend(
        all().flat_map(|entry| {
            if entry.labelled { label(entry.name) } else { NO_LABEL }.to_le_bytes()
        }),
    );
    out.extend(all().map(|entry| entry.row));
    out.extend(all().map(|entry| snapshot.index.colours[entry.name as usize]));
    out.extend(all().map(|entry| entry.flags));
    out.extend(serde_json::Value::from(labels).to_string().bytes());
    entries.len()
}
