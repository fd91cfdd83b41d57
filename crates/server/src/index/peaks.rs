//! Finds the greatest item of any range of a column in O(log n), for under a byte an item.
//!
//! It is a pyramid of block maxima. Each row and each counter is one run of its column, so a single
//! pyramid serves all of them, however many and however short they are.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

const FAN: usize = 16;

/// A key and the index of its item. Of equal keys, the first item is the greater.
type Peak = (i64, Reverse<u32>);

pub struct Peaks {
    /// Each entry of a level sums up `FAN` of the level below. Partial blocks have no entry.
    levels: Vec<Vec<Peak>>,
}

impl Peaks {
    pub fn new(length: usize, key: impl Fn(usize) -> i64 + Sync) -> Self {
        fn level(length: usize, peak: impl Fn(usize) -> Peak + Sync) -> Vec<Peak> {
            let of_block = |block: usize| {
                (1..FAN).fold(peak(block * FAN), |best, at| best.max(peak(block * FAN + at)))
            };
            (0..length / FAN).into_par_iter().with_min_len(4096).map(of_block).collect()
        }
        let mut levels = vec![level(length, |at| (key(at), Reverse(at as u32)))];
        while let Some(below) = levels.last().filter(|below| below.len() >= FAN) {
            levels.push(level(below.len(), |at| below[at]));
        }
        Self { levels }
    }

    /// The index of the greatest item in `range`, which is not empty. `key` is the one given to `new`.
    pub fn greatest(&self, range: Range<usize>, key: impl Fn(usize) -> i64) -> usize {
        let mut best = (key(range.start), Reverse(range.start as u32));
        let (edges, mut blocks) = split(range);
        best = edges.fold(best, |best, at| best.max((key(at), Reverse(at as u32))));
        for level in &self.levels {
            let edges;
            (edges, blocks) = split(blocks);
            best = edges.fold(best, |best, at| best.max(level[at]));
        }
        best.1.0 as usize
    }
}

/// The indexes of `range` that fill no whole block, and the blocks that the others fill.
fn split(range: Range<usize>) -> (impl Iterator<Item = usize>, Range<usize>) {
    let blocks = range.start.div_ceil(FAN)..range.end / FAN;
    if blocks.is_empty() {
        (range.chain(0..0), 0..0)
    } else {
        ((range.start..blocks.start * FAN).chain(blocks.end * FAN..range.end), blocks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_scan() {
        let mut random = fastrand::Rng::with_seed(7);
        for length in [1, 15, 16, 17, 256, 4097, 70_000] {
            let keys: Vec<i64> = (0..length).map(|_| random.i64(-5000..5000)).collect();
            let peaks = Peaks::new(length, |at| keys[at]);
            for _ in 0..300 {
                let start = random.usize(..length);
                let range = start..random.usize(start + 1..=length);
                let expected = range.clone().min_by_key(|&at| Reverse(keys[at]));
                assert_eq!(Some(peaks.greatest(range, |at| keys[at])), expected);
            }
        }
    }
}
