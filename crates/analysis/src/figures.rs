//! Sums, shares and medians that neither overflow nor divide by 0.

use rayon::slice::ParallelSliceMut;

pub(crate) fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// `part` over `whole`, or 0 of nothing.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

/// The same of lengths, where less than nothing is nothing.
pub(crate) fn share(part: i64, whole: i64) -> f64 {
    ratio(part as f64, whole.max(0) as f64)
}

/// The middle two of `count` sorted values, which `nth` finds. For an odd count, they are the same.
pub(crate) fn middle<T>(count: u64, nth: impl Fn(u64) -> Option<T>) -> Option<(T, T)> {
    nth(count.checked_sub(1)? / 2).zip(nth(count / 2))
}

/// The middle value, or halfway between the middle two; 0 of none.
pub fn median(values: impl IntoIterator<Item = i64>) -> i64 {
    let mut values: Vec<i64> = values.into_iter().collect();
    values.par_sort_unstable();
    middle(values.len() as u64, |at| values.get(at as usize)).map_or(0, |(a, b)| a.midpoint(*b))
}
