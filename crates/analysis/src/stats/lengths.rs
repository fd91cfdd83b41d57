//! How often each value occurs: enough for a median, and it can be added to another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::figures::{middle, sum};

/// A rounded value keeps this many of its leading bits.
const BITS: u32 = 7;

/// The most that rounding changes a value, as a part of it.
pub const ROUNDING_ERROR: f64 = 1.0 / (1 << BITS) as f64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Counts(BTreeMap<u64, u64>);

impl Counts {
    pub fn of(mut values: Vec<u64>) -> Self {
        values.sort_unstable();
        Self(values.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64)).collect())
    }

    pub fn distinct(&self) -> usize {
        self.0.len()
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(value, count)| *self.0.entry(value).or_default() += count);
    }

    /// Moves each value to the middle of those that share its leading bits. Doing so twice changes nothing.
    pub fn round(&mut self) {
        for (value, count) in std::mem::take(&mut self.0) {
            let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(BITS);
            *self.0.entry(value >> dropped << dropped | (1 << dropped) >> 1).or_default() += count;
        }
    }

    /// The value with this index among all of them, sorted.
    pub fn nth(&self, index: u64) -> Option<u64> {
        let mut seen = 0;
        self.0.iter().find_map(|(&value, count)| {
            seen += count;
            (seen > index).then_some(value)
        })
    }

    pub fn median(&self) -> Option<u64> {
        middle(self.count(), |at| self.nth(at)).map(|(a, b)| a.midpoint(b))
    }

    pub fn max(&self) -> Option<u64> {
        self.0.keys().next_back().copied()
    }

    pub fn sum(&self) -> u64 {
        sum(self.0.iter().map(|(value, &count)| value.saturating_mul(count)))
    }
}

#[cfg(test)]
mod tests {
    use super::{Counts, ROUNDING_ERROR};

    #[test]
    fn rounding_stays_within_its_bound() {
        let edges = (1..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for value in (0..5000).chain(edges).chain([u64::MAX]) {
            let mut counts = Counts::of(vec![value]);
            counts.round();
            let rounded = counts.max().unwrap();
            assert!(rounded.abs_diff(value) as f64 <= ROUNDING_ERROR * value as f64, "{value}");
            counts.round();
            assert_eq!(counts.max(), Some(rounded));
        }
    }
}
