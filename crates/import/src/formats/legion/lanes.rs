//! Lays out one track. A work takes the lowest free lane, and its calls and waits lie within it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use tracewell_model::parsed::{ParsedTrack, RowSize, Span};

#[derive(Clone, Copy)]
pub(super) struct Item {
    pub start: i64,
    pub stop: i64,
    pub label: u32,
    pub event: u32,
    /// It nests only in items of its family. A work's is its own event number.
    pub family: u32,
    /// Set by [`nest`].
    pub depth: u32,
}

/// Sets each item's depth. Returns those of depth 0 in time order, each as a range with all within it.
pub(super) fn nest(items: &mut Vec<Item>) -> Vec<Range<u32>> {
    items.sort_by_key(|item| {
        (item.family, item.event != item.family, item.start, Reverse(item.stop), item.event)
    });
    let (mut open, mut misfits) = (Vec::<Item>::new(), Vec::new());
    items.retain_mut(|item| {
        while open.pop_if(|top| top.family != item.family || top.stop <= item.start).is_some() {}
        // What reaches out of the item that it starts in keeps its times, on a lane of its own.
        let fits = open.last().is_none_or(|top| top.start <= item.start && item.stop <= top.stop);
        if fits {
            item.depth = open.len() as u32;
            open.push(*item);
        } else {
            misfits.push(*item);
        }
        fits
    });
    items.append(&mut misfits);
    let mut trees = Vec::new();
    let mut start = 0;
    for tree in items.chunk_by(|_, next| next.depth > 0) {
        trees.push((tree[0].start, Reverse(tree[0].stop), start, start + tree.len() as u32));
        start += tree.len() as u32;
    }
    trees.sort();
    trees.into_iter().map(|(_, _, start, end)| start..end).collect()
}

pub(super) fn lay_out(items: &[Item], trees: &[Range<u32>], track: &mut ParsedTrack) {
    let tree = |range: &Range<u32>| &items[range.start as usize..range.end as usize];
    let (mut busy, mut free) = (BinaryHeap::new(), BinaryHeap::new());
    // For each lane and depth: first how many slices it has, then where its next one goes.
    let mut rows: Vec<Vec<u32>> = Vec::new();
    let mut lanes = Vec::with_capacity(trees.len());
    for tree in trees.iter().map(tree) {
        while let Some(&Reverse((_, lane))) =
            busy.peek().filter(|Reverse((stop, _))| *stop <= tree[0].start)
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let lane = free.pop().map_or(rows.len(), |Reverse(lane)| lane);
        busy.push(Reverse((tree[0].stop, lane)));
        rows.resize_with(rows.len().max(lane + 1), Vec::new);
        for item in tree {
            match rows[lane].get_mut(item.depth as usize) {
                Some(count) => *count += 1,
                None => rows[lane].push(1),
            }
        }
        lanes.push(lane as u32);
    }
    let mut next = 0;
    for (depths, lane) in rows.iter_mut().zip(0..) {
        for (count, depth) in depths.iter_mut().zip(0..) {
            track.rows.push(RowSize { lane, depth, slices: *count });
            next += std::mem::replace(count, next);
        }
    }
    track.spans = vec![Span { ts: 0, dur: 0, label: 0, event: 0 }; items.len()];
    for (range, lane) in trees.iter().zip(lanes) {
        for &Item { start, stop, label, event, depth, .. } in tree(range) {
            let at = &mut rows[lane as usize][depth as usize];
            track.spans[*at as usize] = Span { ts: start, dur: stop - start, label, event };
            *at += 1;
        }
    }
}
