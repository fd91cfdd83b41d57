//! How long the slices of one kind and name take. A mirror is compared only with other mirrors.

use std::cmp::Reverse;

use rayon::prelude::*;
use serde_json::{Value, json};
use tracewell_analysis::figures::median;

use crate::session::Snapshot;

const BINS: usize = 32;
const LONGEST: usize = 4;

/// A histogram whose bins grow by a constant factor, so that outliers do not squash the rest.
pub fn of(snapshot: &Snapshot, id: u32) -> Option<Value> {
    let (trace, slices) = (&snapshot.trace, &snapshot.trace.slices);
    let (label, mirrors) =
        (trace.names.label(*slices.label.get(id as usize)?), &snapshot.index.mirrors);
    let length = |slice: u32| trace.within_selection(slice).dur;
    let (own, is_mirror) = (length(id), mirrors.contains(trace, id));
    let is_namesake: Vec<bool> = (trace.names.labels().iter())
        .map(|other| (other.kind, other.name) == (label.kind, label.name))
        .collect();
    let mut all: Vec<(Reverse<i64>, u32)> = (slices.label.par_iter().enumerate())
        .filter(|&(_, &label)| is_namesake[label as usize])
        .filter(|&(at, _)| mirrors.contains(trace, at as u32) == is_mirror)
        .map(|(at, _)| (Reverse(length(at as u32)), at as u32))
        .collect();
    let (min, max) = (all.iter().max()?.0.0, all.iter().min()?.0.0);

    let (low, high) = ((min.max(1) as f64).ln(), (max.max(1) as f64).ln());
    let edge = |at: usize| (low + (high - low) * at as f64 / BINS as f64).exp().round() as i64;
    let mut edges: Vec<i64> = [min].into_iter().chain((1..BINS).map(edge)).collect();
    edges.retain(|edge| (min..=max).contains(edge));
    edges.dedup();
    let bin_of = |dur: i64| edges.partition_point(|&edge| edge <= dur) - 1;
    let mut bins = vec![(0, None); edges.len()];
    for &slice in &all {
        let (count, longest) = &mut bins[bin_of(slice.0.0)];
        (*count, *longest) = (*count + 1, Some(longest.map_or(slice, |it| slice.min(it))));
    }
    let bins = bins.into_iter().enumerate().map(|(at, (count, longest))| {
        let to = edges.get(at + 1).unwrap_or(&max);
        json!({"from": edges[at], "to": to, "count": count, "longest": longest.map(|it| it.1)})
    });
    let (count, longer) = (all.len(), all.iter().filter(|slice| slice.0.0 > own).count());
    let total: i128 = all.iter().map(|slice| i128::from(slice.0.0)).sum();
    let median = median(all.iter().map(|&(Reverse(dur), _)| dur));
    all.select_nth_unstable(LONGEST.min(count) - 1);
    all.truncate(LONGEST);
    all.sort_unstable();
    let longest: Vec<_> = all.iter().map(|(dur, id)| json!({"id": id, "dur": dur.0})).collect();
    Some(json!({
        "count": count, "total": total as f64, "min": min, "median": median, "max": max,
        "longer": longer, "bin": bin_of(own), "bins": bins.collect::<Vec<_>>(), "longest": longest,
    }))
}
