//! The time in an area, by kind and name, as `stats` counts it.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tracewell_model::Kind;

use super::area::Area;
use super::{Event, short};
use crate::index::Layer;
use crate::session::Snapshot;

const MOST_ROWS: usize = 200;
/// How many spans one thread takes at a time.
const SHARE: usize = 1 << 16;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Column {
    Name,
    Count,
    #[default]
    Total,
    #[serde(rename = "self")]
    Own,
    Mean,
    Max,
}

#[derive(Clone, Copy)]
struct Sum {
    count: u64,
    total: i128,
    own: i128,
    /// The longest, and its index in its layer.
    max: (i64, std::cmp::Reverse<usize>),
}

/// A name, and the kind of a slice. A sampled call has none.
type Key = (u32, Option<Kind>);
type Sums = HashMap<Key, Sum>;

#[inline]
fn add(sums: &mut Sums, name: Key, more: Sum) {
    let merge = |sum: &mut Sum| {
        (sum.count, sum.total) = (sum.count + more.count, sum.total + more.total);
        (sum.own, sum.max) = (sum.own + more.own, sum.max.max(more.max));
    };
    sums.entry(name).and_modify(merge).or_insert(more);
}

/// The first rows in this order. A span counts with the part of it that lies in the area.
pub fn of(snapshot: &Snapshot, area: &Area, sort: Column, ascending: bool) -> Value {
    let strings = &snapshot.trace.names.strings;
    let mut rows: Vec<(Layer, &str, Sum, Option<Kind>)> = Vec::new();
    for layer in [snapshot.slices(), snapshot.calls()] {
        let sums = sums(snapshot, layer, area).into_iter();
        rows.extend(sums.map(|((name, kind), sum)| (layer, strings.get(name), sum, kind)));
    }
    let (names, count) = (rows.len(), rows.iter().map(|row| row.2.count).sum::<u64>());
    let key = |sum: &Sum| match sort {
        Column::Name => 0,
        Column::Count => sum.count.into(),
        Column::Total => sum.total,
        Column::Own => sum.own,
        Column::Mean => sum.total / i128::from(sum.count),
        Column::Max => sum.max.0.into(),
    };
    rows.par_sort_unstable_by(|a, b| {
        let by_name = || (a.1, a.3).cmp(&(b.1, b.3));
        let order = if let Column::Name = sort { by_name() } else { key(&a.2).cmp(&key(&b.2)) };
        if ascending { order } else { order.reverse() }.then_with(by_name)
    });
    let rows = rows.iter().take(MOST_ROWS).map(|&(layer, name, sum, kind)| {
        json!({
            "name": short(name), "kind": kind, "colour": crate::index::hash(name) as u8, "count": sum.count,
            "total": sum.total as f64, "self": sum.own as f64, "max": sum.max.0,
            "longest": Event::of(layer, sum.max.1.0),
        })
    });
    json!({"names": names, "count": count, "rows": rows.collect::<Vec<_>>()})
}

fn sums(snapshot: &Snapshot, layer: Layer, area: &Area) -> Sums {
    let (tracks, leaves_out) = (area.tracks(snapshot), area.leaves_out(snapshot));
    let rows = layer.rows.iter().enumerate().filter(|(_, row)| tracks[row.track as usize]);
    let shares = rows.flat_map(|(index, row)| {
        let window = area.on(snapshot, row.track);
        let Range { start, end } = layer.touching(row, &window);
        (start..end).step_by(SHARE).map(move |at| (index, window.clone(), at..end.min(at + SHARE)))
    });
    let count = |mut sums: Sums, (row, window, ids): (usize, Range<i64>, Range<usize>)| {
        for at in ids.filter(|&at| !(layer.is_slices() && leaves_out(at))) {
            let (part, whole) = (layer.clip(at, &window), layer.within_selection(at));
            let dur = part.end - part.start;
            let own = match layer.rows.get(row + 1) {
                _ if dur == whole.dur => whole.self_dur,
                Some(below) if below.depth > 0 => {
                    let children = layer.touching(below, &part).map(|at| layer.clip(at, &part));
                    dur - children.map(|child| child.end - child.start).sum::<i64>()
                }
                _ => dur,
            };
            let max = (dur, std::cmp::Reverse(at));
            let kind = layer.is_slices().then(|| snapshot.trace.label(at as u32).kind);
            let own = own.min(whole.self_dur).into();
            add(&mut sums, (layer.name(at), kind), Sum { count: 1, total: dur.into(), own, max });
        }
        sums
    };
    let parts = shares.collect::<Vec<_>>().into_par_iter().fold(Sums::default, count);
    parts.reduce(Sums::default, |mut all, part| {
        part.into_iter().for_each(|(name, sum)| add(&mut all, name, sum));
        all
    })
}
