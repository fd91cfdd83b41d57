//! Finds the differences that lost events alone could explain, so that they are not claimed.

use std::collections::BTreeSet;

use super::run::{Key, Run};

/// The names whose change would be explained by what `run` has lost.
///
/// A lost slice takes its time with it, and adds as much to the self time of the slice around it.
pub(super) fn doubtful<'a>(run: Run<'a>, other: Run<'a>) -> BTreeSet<&'a Key> {
    let mut doubtful = BTreeSet::new();
    if run.summary.coverage.complete {
        return doubtful;
    }
    let mut lost_on_host = 0.0;
    for (key, theirs) in &other.measurement.costs {
        let ours = run.measurement.cost(key);
        if ours.count < theirs.count {
            let lost = theirs.amount.mean * (1.0 - ours.count / theirs.count);
            lost_on_host += if theirs.is_nested { lost } else { 0.0 };
            let decrease = theirs.amount.mean - ours.amount.mean;
            if (0.0..=lost + ours.amount.noise(theirs.amount)).contains(&decrease) {
                doubtful.insert(key);
            }
        }
    }
    for (key, ours) in run.measurement.costs.iter().filter(|(_, cost)| cost.is_nested) {
        let Some(theirs) = other.measurement.costs.get(key) else { continue };
        let increase = ours.amount.mean - theirs.amount.mean - ours.amount.noise(theirs.amount);
        if increase > 0.0 && increase <= lost_on_host {
            doubtful.insert(key);
        }
    }
    doubtful
}

/// Whether a run may have taken longer than its trace shows.
pub(super) fn is_lower_bound(run: Run, other: Run) -> bool {
    // A step lasts until its device work is done.
    let lacks_device_work = other.measurement.has_device_work && !run.measurement.has_device_work;
    run.summary.has_gap && (!run.measurement.is_per_step || lacks_device_work)
}
