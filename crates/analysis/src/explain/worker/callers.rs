//! The chain of callers under which a function takes most, and how much it takes there.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

use crate::figures::share;

const MAX_CALLERS: usize = 4;

/// Some of a function's own time or weight, and the slice or stack that it lies in.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub weight: i64,
    pub id: u32,
}

/// The names of the callers, innermost first, and for each the share of `whole` that lies under it and
/// those before it.
///
/// `caller` finds a part's caller so many levels up: what tells it from other callers, and what `name` takes.
pub(super) fn heaviest<Key: Hash + Eq, Caller>(
    mut parts: Vec<Part>,
    whole: i64,
    mut caller: impl FnMut(u32, usize) -> Option<(Key, Caller)>,
    name: impl Fn(Caller) -> String,
) -> (Vec<String>, Vec<f64>) {
    let (mut names, mut shares) = (Vec::new(), Vec::new());
    let rank = |part: &Part| (part.weight, Reverse(part.id));
    let sum = |parts: &[Part]| parts.iter().map(|part| part.weight).fold(0, i64::saturating_add);
    for level in 0..MAX_CALLERS {
        let mut groups: HashMap<Option<Key>, Vec<Part>> = HashMap::default();
        for part in parts {
            groups.entry(caller(part.id, level).map(|(key, _)| key)).or_default().push(part);
        }
        let by_weight = |group: &Vec<Part>| (sum(group), group.iter().map(rank).max());
        parts = groups.into_values().max_by_key(by_weight).unwrap_or_default();
        let largest = parts.iter().copied().max_by_key(rank);
        // Most of it may have no further caller.
        let Some((_, found)) = largest.and_then(|part| caller(part.id, level)) else { break };
        names.push(name(found));
        shares.push(share(sum(&parts), whole));
    }
    (names, shares)
}
