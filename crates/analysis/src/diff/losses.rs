//! What lost events alone can make of a comparison, and what must therefore not be claimed.

use std::collections::BTreeSet;

use super::run::{Cost, Key, Run};

/// The names whose change the losses of an incomplete run would explain.
///
/// A lost slice takes its time with it, and adds as much to the self time of the slice around it.
pub(super) fn doubtful(runs: &[Run; 2]) -> BTreeSet<&Key> {
    let mut doubtful = BTreeSet::new();
    let none = Cost::default();
    for (run, other) in [(&runs[0], &runs[1]), (&runs[1], &runs[0])] {
        if run.coverage.complete {
            continue;
        }
        let mut lost_on_host = 0.0;
        for (key, theirs) in &other.costs {
            let ours = run.costs.get(key).unwrap_or(&none);
            if ours.count < theirs.count {
                let lost = theirs.amount.mean * (1.0 - ours.count / theirs.count);
                lost_on_host += if theirs.is_nested { lost } else { 0.0 };
                let less = theirs.amount.mean - ours.amount.mean;
                if (0.0..=lost + ours.amount.noise(theirs.amount)).contains(&less) {
                    doubtful.insert(key);
                }
            }
        }
        for (key, ours) in run.costs.iter().filter(|(_, cost)| cost.is_nested) {
            let Some(theirs) = other.costs.get(key) else { continue };
            let more = ours.amount.mean - theirs.amount.mean - ours.amount.noise(theirs.amount);
            if more > 0.0 && more <= lost_on_host {
                doubtful.insert(key);
            }
        }
    }
    doubtful
}

/// Whether a run may have taken longer than its trace shows.
pub(super) fn is_lower_bound(run: &Run, other: &Run) -> bool {
    // A step lasts until its device work is done.
    run.has_gap && (!run.has_steps || other.has_device_work && !run.has_device_work)
}
