//! Finds the period of a sequence of names.

use std::collections::BTreeMap;

use foldhash::HashMap;

/// Fewer repeats are no loop.
const FEWEST: usize = 3;
/// How many names are tried as the mark of a period. Each costs one pass over its occurrences.
const CANDIDATES: usize = 256;
/// The share of the events between the first mark and the last that must lie in like periods.
const ALIKE: f64 = 0.6;

/// The indexes at which periods start, and the one at which the last ends. Empty without a period.
///
/// Each name is tried as a mark that comes once a period. The best cuts the sequence into parts that
/// hold the same names equally often. So a layer, which repeats only for a while, loses to a step.
pub(super) fn bounds(names: &[u32]) -> Vec<usize> {
    let mut places: HashMap<u32, Vec<u32>> = HashMap::default();
    let mut sums = vec![0u64];
    for (at, &name) in names.iter().enumerate() {
        places.entry(name).or_default().push(at as u32);
        let mixed = (u64::from(name) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        sums.push(sums[at].wrapping_add((mixed ^ mixed >> 29).wrapping_mul(mixed)));
    }
    let mut candidates: Vec<Vec<u32>> = (places.into_values())
        .filter(|it| {
            it.len() >= FEWEST && 2 * (it[it.len() - 1] + 1 - it[0]) as usize >= names.len()
        })
        .collect();
    candidates.sort_unstable_by_key(|marks| (marks.len(), marks[0]));
    let mut best = (ALIKE, None);
    for marks in candidates.iter().take(CANDIDATES) {
        let mut alike: BTreeMap<u64, (usize, usize)> = BTreeMap::new();
        for pair in marks.windows(2).map(|pair| [pair[0] as usize, pair[1] as usize]) {
            let (events, periods) =
                alike.entry(sums[pair[1]].wrapping_sub(sums[pair[0]])).or_default();
            (*events, *periods) = (*events + pair[1] - pair[0], *periods + 1);
        }
        let events = alike.values().filter(|it| it.1 > 1).map(|it| it.0).max().unwrap_or(0);
        let score = events as f64 / (marks[marks.len() - 1] - marks[0]) as f64;
        if score > best.0 {
            best = (score, Some(marks));
        }
    }
    let Some(marks) = best.1 else { return Vec::new() };
    let marks: Vec<usize> = marks.iter().map(|&mark| mark as usize).collect();
    // A period starts where the repetition does, which may be well before its mark.
    let last = marks[marks.len() - 1];
    let period = last - marks[marks.len() - 2];
    let shortest = marks.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap_or(0);
    let lead = (1..shortest.min(marks[0] + 1))
        .take_while(|back| names[marks[0] - back] == names[last - back])
        .count();
    let mut bounds: Vec<usize> = marks.iter().map(|mark| mark - lead).collect();
    bounds.extend(Some(last - lead + period).filter(|&end| end <= names.len()));
    bounds
}

#[cfg(test)]
mod tests {
    use super::bounds;

    #[test]
    fn a_step_wins_over_its_layers_and_starts_where_the_repetition_does() {
        let step = [1, 2, 1, 2, 1, 2, 3, 4, 4, 4];
        let names = [&[8, 9][..], &step.repeat(4), &[7]].concat();
        assert_eq!(bounds(&names), [2, 12, 22, 32, 42]);
    }

    #[test]
    fn what_does_not_repeat_has_no_period() {
        assert!(bounds(&[1, 2, 1, 3, 4, 1, 5, 6, 7, 1]).is_empty());
        assert!(bounds(&[]).is_empty());
    }
}
