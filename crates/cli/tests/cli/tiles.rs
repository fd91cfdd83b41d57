//! Tiles, decoded as `docs/http.md` says, against a plain scan of the events.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::{Scratch, Viewer};

/// A tile's number of entries, and its bytes after the header.
fn tile(viewer: &Viewer, level: u32, index: i64) -> (usize, Vec<u8>) {
    let body = viewer.get(&format!("api/tiles?generation=1&keys=0.0.{level}.{index}")).body;
    let [length, entries] = take(&mut &body[..], 2, u32::from_le_bytes)[..] else { unreachable!() };
    assert_eq!((length as usize, length % 8), (body.len(), 0));
    (entries as usize, body[8..].to_vec())
}

fn take<const N: usize, T>(bytes: &mut &[u8], count: usize, decode: fn([u8; N]) -> T) -> Vec<T> {
    bytes.split_off(..count * N).unwrap().as_chunks().0.iter().copied().map(decode).collect()
}

/// Levels from 1 ns to the whole trace, each with a tile at the start and one around `time`.
fn views(time: i64) -> impl Iterator<Item = (u32, i64)> {
    (0..24).flat_map(move |level| [(level, 0), (level, time >> (level + 9))])
}

/// The indexes of the `times` in each bucket of a tile.
fn buckets(times: impl Iterator<Item = i64>, level: u32, index: i64) -> BTreeMap<i64, Vec<usize>> {
    let mut buckets: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
    for (at, time) in times.enumerate().filter(|(_, time)| time >> (level + 9) == index) {
        buckets.entry((time >> level) % 512).or_default().push(at);
    }
    buckets
}

#[test]
fn each_bucket_has_its_longest_slice_and_its_count() {
    let (mut random, mut clock) = (Rng::with_seed(3), 0);
    let slices: Vec<(i64, i64)> = (0..20_000)
        .map(|_| {
            let (start, dur) = (clock, random.i64(1..4) << random.u32(..14));
            clock += dur + random.i64(0..3);
            (start, dur)
        })
        .collect();
    let event = |(id, (ts, dur)): (usize, &(i64, i64))| {
        format!(r#"{{"ph":"X","name":"s{id}","ts":{ts}e-3,"dur":{dur}e-3}}"#)
    };
    let viewer = Scratch::new(slices.iter().enumerate().map(event).collect::<String>()).view();

    for (level, index) in views(clock / 2) {
        let start = index << (level + 9);
        let reaching_in =
            slices.iter().position(|&(ts, dur)| ts < start && ts + dur > start).map(|id| vec![id]);
        let groups: Vec<_> = reaching_in
            .into_iter()
            .chain(buckets(slices.iter().map(|slice| slice.0), level, index).into_values())
            .collect();
        let (entries, bytes) = tile(&viewer, level, index);
        assert_eq!(entries, groups.len());

        let mut rest = &bytes[..];
        let [ids, counts] = [(); 2].map(|()| take(&mut rest, entries, u32::from_le_bytes));
        let [starts, ends, labels] = [(); 3].map(|()| take(&mut rest, entries, u16::from_le_bytes));
        let names: Vec<String> = serde_json::from_slice(&rest[3 * entries..]).unwrap();
        let position = |time: i64| (((time - start) * 64) >> level).clamp(0, 32768) as u16;
        for (at, group) in groups.iter().enumerate() {
            let longest = *group.iter().min_by_key(|&&id| -slices[id].1).unwrap();
            let ((ts, dur), last) = (slices[longest], slices[group[group.len() - 1]]);
            assert_eq!((ids[at] as usize, counts[at] as usize), (longest, group.len()));
            assert!(starts[at] <= position(ts) && starts[at] >= position(slices[group[0]].0));
            assert_eq!(ends[at], position(last.0 + last.1));
            assert_eq!(
                names.get(labels[at] as usize),
                (dur >> level >= 8 || level == 0).then_some(&format!("s{longest}"))
            );
        }
    }
}

#[test]
fn each_bucket_of_a_counter_has_its_least_greatest_and_last_value() {
    let mut random = Rng::with_seed(4);
    let values: Vec<f64> = (0..5000).map(|_| f64::from(random.i32(-999..999)) / 4.0).collect();
    let event =
        |(at, value)| format!(r#"{{"ph":"C","name":"c","ts":{at},"args":{{"value":{value}}}}}"#);
    let viewer = Scratch::new(values.iter().enumerate().map(event).collect::<String>()).view();
    let bounds = |values: &[f64]| {
        [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap())
    };

    for (level, index) in views(2_500_400) {
        let groups = buckets((0..5000).map(|at| at * 1000), level, index);
        let (entries, bytes) = tile(&viewer, level, index);
        let mut rest = &bytes[..];
        let [head, minima, maxima, lasts] =
            [3, entries, entries, entries].map(|count| take(&mut rest, count, f64::from_le_bytes));
        assert_eq!(head[..2], bounds(&values));
        let before =
            ((index << (level + 9)) as usize).div_ceil(1000).checked_sub(1).map(|at| values[at]);
        assert_eq!(Some(head[2]).filter(|value| !value.is_nan()), before);
        assert_eq!(
            take(&mut rest, entries, u16::from_le_bytes),
            groups.keys().map(|&bucket| bucket as u16).collect::<Vec<_>>()
        );
        for (at, group) in groups.values().enumerate() {
            let own = &values[group[0]..][..group.len()];
            assert_eq!(([minima[at], maxima[at]], lasts[at]), (bounds(own), own[own.len() - 1]));
        }
    }
}
