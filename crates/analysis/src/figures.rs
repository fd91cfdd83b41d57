//! Sums, shares and medians that neither overflow nor divide by zero.

use rayon::slice::ParallelSliceMut;
use tracewell_model::Nanos;

pub(crate) fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

pub(crate) fn total_weight(values: impl IntoIterator<Item = i64>) -> i64 {
    values.into_iter().fold(0, i64::saturating_add)
}

/// `part` divided by `whole`, or 0 if `whole` is 0.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

pub(crate) fn total_duration(durations: impl IntoIterator<Item = Nanos>) -> Nanos {
    durations.into_iter().fold(Nanos::ZERO, Nanos::saturating_add)
}

/// `part` divided by `whole`, or 0 if `whole` is not positive.
pub(crate) fn share(part: Nanos, whole: Nanos) -> f64 {
    weight_share(part.ns(), whole.ns())
}

/// [`share`] for the weights of samples.
pub(crate) fn weight_share(part: i64, whole: i64) -> f64 {
    ratio(part as f64, whole.max(0) as f64)
}

/// An exact fraction, for thresholds on durations.
#[derive(Clone, Copy)]
pub(crate) struct Fraction {
    numerator: i64,
    denominator: i64,
}

impl Fraction {
    pub const fn new(numerator: i64, denominator: i64) -> Self {
        Self { numerator, denominator }
    }

    /// This fraction of `whole`. It divides first, and so rounds towards zero and cannot overflow.
    pub fn times(self, whole: Nanos) -> Nanos {
        whole / self.denominator * self.numerator
    }

    /// Whether `part` is more than this fraction of `whole`.
    pub fn is_exceeded(self, part: Nanos, whole: Nanos) -> bool {
        self.denominator * part > self.numerator * whole
    }
}

/// The middle two of `count` sorted values, which `nth` finds. For an odd count they are the same.
pub(crate) fn middle<T>(count: u64, nth: impl Fn(u64) -> Option<T>) -> Option<(T, T)> {
    nth(count.checked_sub(1)? / 2).zip(nth(count / 2))
}

/// The middle value, or the midpoint of the middle two. It is 0 if there are no values.
pub fn median(values: impl IntoIterator<Item = i64>) -> i64 {
    let mut values: Vec<i64> = values.into_iter().collect();
    values.par_sort_unstable();
    let middle = middle(values.len() as u64, |index| values.get(index as usize));
    middle.map_or(0, |(low, high)| low.midpoint(*high))
}

/// The [`median`] of some durations.
pub fn median_duration(durations: impl IntoIterator<Item = Nanos>) -> Nanos {
    Nanos(median(durations.into_iter().map(Nanos::ns)))
}
