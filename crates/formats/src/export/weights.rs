//! A trace as the formats need it that hold only call stacks.

use std::io;

use tracewell_model::calls::CallTree;
use tracewell_model::{Trace, Unit};

use super::{LeftOut, Request, Stacks, Target, nothing};

/// Weights by call path.
pub(crate) struct Weights<'a> {
    pub trace: &'a Trace,
    pub tree: CallTree,
    pub unit: Unit,
    pub measure: Option<&'a str>,
}

impl<'a> Weights<'a> {
    pub(super) fn of(
        trace: &'a Trace,
        request: Request,
        left_out: &mut LeftOut,
    ) -> io::Result<Self> {
        let (slices, samples) = (trace.slices.ts.len(), trace.samples.ts.len());
        let mut profiles = trace.profiles();
        if request.stacks == Some(Stacks::UntimedFirst) {
            let is_timed = |&track: &u32| trace.is_timed(&trace.tracks[track as usize]);
            profiles.sort_by_key(|profile| profile.tracks.iter().all(is_timed));
        }
        let (tree, unit, measure) = match (request.stacks, profiles.first()) {
            (None | Some(Stacks::Samples | Stacks::UntimedFirst), Some(profile)) => {
                let others = samples - profile.samples;
                left_out.extend([(slices, "slices"), (others, "samples of another measure")]);
                (trace.sample_tree(profile), profile.unit, profile.measure)
            }
            (Some(Stacks::Samples), None) => return nothing("the trace has no samples"),
            _ => {
                left_out.push((samples, "samples"));
                (trace.slice_tree(), Unit::Nanoseconds, Some("wall"))
            }
        };
        if tree.without_stack <= 0 && tree.own.iter().all(|&weight| weight <= 0) {
            return nothing("no slice or sample has any weight");
        }
        if request.target != Target::Pprof {
            let negative = tree.own.iter().filter(|&&weight| weight < 0).count();
            left_out.push((negative, "stacks of negative weight"));
        }
        Ok(Self { trace, tree, unit, measure })
    }
}
