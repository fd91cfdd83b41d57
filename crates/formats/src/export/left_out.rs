//! Names what a format has no place for.

use std::collections::BTreeSet;

use tracewell_model::{NO_TIME, Trace};

use super::{Target, Weights};
use crate::provenance::losses;

/// How many there are of each thing that a format has no place for.
pub type LeftOut = Vec<(usize, String)>;

/// `weights` are what was written, for a format that holds only call stacks.
pub(super) fn of(trace: &Trace, target: Target, weights: Option<&Weights>) -> LeftOut {
    let mut left_out = LeftOut::new();
    let mut add = |count: usize, what: &str| {
        left_out.extend((count > 0).then(|| (count, what.to_owned())));
    };
    let samples = trace.samples.ts.len();
    let untimed = trace.samples.ts.iter().filter(|&&ts| ts == NO_TIME).count();
    match target {
        Target::Chrome | Target::Parquet => return left_out,
        Target::Perfetto => {
            add(untimed, "samples without a time");
            return left_out;
        }
        Target::Speedscope | Target::Folded | Target::Pprof | Target::Svg => {}
    }
    add(trace.counters.ts.len(), "counter values");
    add(trace.flows.kind.len(), "flows");
    match weights.map(|weights| weights.samples) {
        Some(Some(written)) => {
            add(trace.slices.ts.len(), "slices");
            add(samples - written, "samples of another measure");
        }
        Some(None) => add(samples, "samples"),
        None => {
            add(samples - untimed, "times of samples");
            add(slices_with_args(trace), "sets of arguments");
            add(trace.slices.unfinished.count_set_bits(), "marks of unfinished slices");
        }
    }
    if let Some(weights) = weights.filter(|_| target != Target::Pprof) {
        let negative = weights.tree.own.iter().filter(|&&weight| weight < 0);
        add(negative.count(), "stacks of negative weight");
    }

    let mut unused = &trace.measures() - &trace.measures_in_use();
    for column in weights.iter().flat_map(|weights| &weights.columns) {
        unused.remove(column.name);
    }
    let names: Vec<&str> = unused.into_iter().collect();
    add(names.len(), &format!("other value types ({})", names.join(", ")));
    let ranks: BTreeSet<i32> = trace.processes.iter().filter_map(|process| process.rank).collect();
    add(ranks.len(), "ranks");
    if matches!(target, Target::Folded | Target::Svg) {
        add(trace.endings().count(), "process endings");
    }
    if target == Target::Folded {
        add(losses(trace).count(), "losses that make the trace incomplete");
        if let Some(selection) = trace.describe_selection() {
            add(1, &format!("note of the selection ({selection})"));
        }
    }
    left_out
}

fn slices_with_args(trace: &Trace) -> usize {
    let (mut events, mut args) = (trace.slices.event.to_vec(), trace.args.reader());
    events.sort_unstable();
    events.into_iter().filter(|&event| args.raw(event).is_some()).count()
}
