//! Counts how often each value occurs. That is enough for quantiles, and it can be merged.

use rayon::slice::ParallelSliceMut;
use serde::{Deserialize, Serialize};

use crate::figures::{middle, sum};

/// A rounded value keeps this many of its leading bits.
const KEPT_BITS: u32 = 7;

/// The largest relative error that rounding causes.
pub(super) const ROUNDING_ERROR: f64 = 1.0 / (1 << KEPT_BITS) as f64;

/// It is stored as a pair, since field names would make up most of a summary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "[u64; 2]", into = "[u64; 2]")]
struct Bin {
    value: u64,
    count: u64,
}

impl From<[u64; 2]> for Bin {
    fn from([value, count]: [u64; 2]) -> Self {
        Self { value, count }
    }
}

impl From<Bin> for [u64; 2] {
    fn from(bin: Bin) -> Self {
        [bin.value, bin.count]
    }
}

/// Call [`Self::compact`] between merging and reading.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Histogram {
    bins: Vec<Bin>,
    /// This many bins at the start are sorted and distinct. The rest were appended by merges.
    compacted: usize,
}

impl Histogram {
    pub fn new(mut values: Vec<u64>) -> Self {
        values.par_sort_unstable();
        let runs = values.chunk_by(|a, b| a == b);
        let bins: Vec<_> = runs.map(|run| Bin { value: run[0], count: run.len() as u64 }).collect();
        Self { compacted: bins.len(), bins }
    }

    /// Compacts only when the size has doubled, so that many small merges stay cheap.
    pub fn merge(&mut self, other: Self) {
        self.bins.extend(other.bins);
        if self.bins.len() > 2 * self.compacted {
            self.compact();
        }
    }

    pub fn compact(&mut self) {
        if self.compacted == self.bins.len() {
            return;
        }
        self.bins.sort_by_key(|bin| bin.value);
        self.bins.dedup_by(|next, kept| {
            let is_same = next.value == kept.value;
            kept.count += if is_same { next.count } else { 0 };
            is_same
        });
        self.compacted = self.bins.len();
    }

    /// Moves each value to the middle of those that share its leading bits. This is idempotent.
    pub fn round(&mut self) {
        for Bin { value, .. } in &mut self.bins {
            let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(KEPT_BITS);
            *value = *value >> dropped << dropped | (1 << dropped) >> 1;
        }
        self.compacted = 0;
        self.compact();
        self.bins.shrink_to_fit();
    }

    /// How many distinct values there were at the last compaction.
    pub fn distinct(&self) -> usize {
        self.compacted
    }

    pub fn count(&self) -> u64 {
        self.bins.iter().map(|bin| bin.count).sum()
    }

    pub fn sum(&self) -> u64 {
        sum(self.bins.iter().map(|bin| bin.value.saturating_mul(bin.count)))
    }

    /// The value at this index in the sorted list of all values.
    pub fn nth(&self, index: u64) -> Option<u64> {
        debug_assert_eq!(self.compacted, self.bins.len());
        let mut seen = 0;
        self.bins.iter().find_map(|bin| {
            seen += bin.count;
            (seen > index).then_some(bin.value)
        })
    }

    pub fn median(&self) -> Option<u64> {
        middle(self.count(), |index| self.nth(index)).map(|(low, high)| low.midpoint(high))
    }

    pub fn max(&self) -> Option<u64> {
        self.bins.iter().map(|bin| bin.value).max()
    }
}

#[cfg(test)]
mod tests {
    use super::{Histogram, ROUNDING_ERROR};

    #[test]
    fn rounding_stays_within_its_bound() {
        let edges = (1..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for value in (0..5000).chain(edges).chain([u64::MAX]) {
            let mut histogram = Histogram::new(vec![value]);
            histogram.round();
            let rounded = histogram.max().unwrap();
            assert!(rounded.abs_diff(value) as f64 <= ROUNDING_ERROR * value as f64, "{value}");
            histogram.round();
            assert_eq!(histogram.max(), Some(rounded));
        }
    }

    #[test]
    fn merged_histograms_have_the_quantiles_of_all_their_values() {
        let mut all = Histogram::default();
        for values in [vec![5, 1, 9, 9], vec![2], vec![9, 3, 5]] {
            all.merge(Histogram::new(values));
        }
        all.compact();
        let sorted: Vec<u64> = (0..all.count()).filter_map(|index| all.nth(index)).collect();
        assert_eq!(sorted, [1, 2, 3, 5, 5, 9, 9, 9]);
        assert_eq!((all.distinct(), all.median(), all.sum()), (5, Some(5), 43));
    }
}
