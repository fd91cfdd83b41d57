//! Step functions of time, from their changes.

/// A time, and a change or a level.
pub(super) type Point = (i64, i64);

/// The level after each time at which it changes.
fn levels(mut changes: Vec<Point>) -> Vec<Point> {
    changes.sort_by_key(|&(time, _)| time);
    changes.dedup_by(|next, last| {
        let is_same = next.0 == last.0;
        last.1 = if is_same { last.1.saturating_add(next.1) } else { last.1 };
        is_same
    });
    let mut level = 0_i64;
    changes.retain_mut(|(_, change)| {
        level = level.saturating_add(*change);
        std::mem::replace(change, level) != 0
    });
    changes
}

/// The changes of a level that is 1 while that of `changes` is positive, and else 0.
pub(super) fn busy(changes: Vec<Point>) -> Vec<Point> {
    let (mut points, mut last) = (levels(changes), 0);
    points.retain_mut(|(_, level)| {
        let now = i64::from(*level > 0);
        *level = now - std::mem::replace(&mut last, now);
        *level != 0
    });
    points.shrink_to_fit();
    points
}

/// The level as a share of `whole`, or of its peak if that is 0. It starts at time 0, as Legion's clock does.
pub(super) fn shares(changes: Vec<Point>, whole: u64) -> Vec<(i64, f64)> {
    let points = levels(changes);
    let whole = if whole == 0 {
        points.iter().map(|&(_, level)| level).fold(1, i64::max) as f64
    } else {
        whole as f64
    };
    let start = points.first().is_none_or(|&(time, _)| time > 0).then_some((0, 0.0));
    start
        .into_iter()
        .chain(points.into_iter().map(|(time, level)| (time, level as f64 / whole)))
        .collect()
}
