//! Sizes and bandwidth of copies and memsets.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use tracewell_model::{Kind, Trace, json};

use super::{median, sum};

/// The copies or memsets of one name. Each counts whole, since its size cannot be divided.
#[derive(Debug, Serialize)]
pub struct Copies<'a> {
    /// The name, without any size in it.
    pub name: &'a str,
    /// How many.
    pub count: u64,
    /// The sum of their lengths.
    pub total_ns: u64,
    /// The sum of the sizes that the file gives, if it gives any.
    pub bytes: Option<u64>,
    /// Their median.
    pub median_bytes: Option<u64>,
    /// The largest.
    pub max_bytes: Option<u64>,
    /// `bytes` over the time of the copies that have a size.
    pub bytes_per_second: Option<f64>,
}

/// unitrace ends the name in `[SIZE]`.
fn split_size(name: &str) -> (&str, Option<u64>) {
    let sized = name
        .strip_suffix(']')
        .and_then(|name| name.rsplit_once('['))
        .and_then(|(name, size)| Some((name, Some(size.parse().ok()?))));
    sized.unwrap_or((name, None))
}

/// Most producers have an argument `bytes`. XLA lists `size:N` or `num_bytes:N` among some details.
fn size_in(args: &str) -> Option<u64> {
    json::members(args)?.into_iter().find_map(|(key, value)| match &*key {
        "bytes" => json::value_text(value).parse().ok(),
        _ if key.ends_with("_details") => {
            json::value_text(value).split_whitespace().find_map(|word| {
                word.strip_prefix("size:").or(word.strip_prefix("num_bytes:"))?.parse().ok()
            })
        }
        _ => None,
    })
}

/// The size and the length of each.
pub(super) fn by_name(trace: &Trace) -> HashMap<&str, Vec<(Option<u64>, u64)>> {
    let slices = &trace.slices;
    let mut copies: Vec<u32> = (0..slices.ts.len() as u32)
        .filter(|&slice| matches!(trace.label(slice).kind, Kind::Copy | Kind::Memset))
        .collect();
    copies.sort_unstable_by_key(|&slice| slices.event[slice as usize]);
    let (mut by_name, mut args) = (HashMap::<_, Vec<_>>::default(), trace.args.reader());
    for slice in copies {
        let (name, size) = split_size(trace.name(slice));
        let size = size.or_else(|| size_in(&args.json(slices.event[slice as usize])?));
        by_name.entry(name).or_default().push((size, slices.dur[slice as usize] as u64));
    }
    by_name
}

pub(super) fn rate(bytes: Option<u64>, ns: u64) -> Option<f64> {
    bytes.filter(|_| ns > 0).map(|bytes| bytes as f64 * 1e9 / ns as f64)
}

pub(super) fn of(trace: &Trace) -> Vec<Copies<'_>> {
    let mut all: Vec<Copies> = (by_name(trace).into_iter())
        .map(|(name, mut copies)| {
            copies.sort_unstable();
            let sizes: Vec<u64> = copies.iter().filter_map(|&(size, _)| size).collect();
            let bytes = sizes.first().map(|_| sum(sizes.iter().copied()));
            let sized_ns = sum(copies.iter().filter_map(|&(size, dur)| size.map(|_| dur)));
            Copies {
                name,
                count: copies.len() as u64,
                total_ns: sum(copies.iter().map(|&(_, dur)| dur)),
                bytes,
                median_bytes: median(&sizes),
                max_bytes: sizes.last().copied(),
                bytes_per_second: rate(bytes, sized_ns),
            }
        })
        .collect();
    all.sort_unstable_by_key(|copies| (Reverse(copies.total_ns), copies.name));
    all
}
