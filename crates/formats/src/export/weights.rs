//! A trace as the formats need it that hold only call stacks.

use std::io;

use tracewell_model::calls::{CallTree, Profile};
use tracewell_model::{Measure, Trace, Unit};

use super::{Request, Stacks, Target, nothing};

/// Weights by call path.
pub(crate) struct Weights<'a> {
    pub trace: &'a Trace,
    pub tree: CallTree,
    pub unit: Unit,
    pub measure: Option<&'a str>,
    /// How many samples the tree is made from, unless it is made from slices.
    pub samples: Option<usize>,
    /// For pprof, all the values of the samples if they have several, and the one above among them.
    pub columns: Vec<Column<'a>>,
}

/// The weights of the same nodes by one measure.
pub(crate) struct Column<'a> {
    pub name: &'a str,
    pub unit: Unit,
    pub own: Vec<i64>,
    pub without_stack: i64,
}

impl<'a> Weights<'a> {
    pub(super) fn of(trace: &'a Trace, request: Request) -> io::Result<Self> {
        let mut profiles = trace.profiles();
        if request.stacks == Some(Stacks::UntimedFirst) {
            let is_timed = |&track: &u32| trace.is_timed(&trace.tracks[track as usize]);
            profiles.sort_by_key(|profile| profile.tracks.iter().all(is_timed));
        }
        let weights = match (request.stacks, profiles.first()) {
            (None | Some(Stacks::Samples | Stacks::UntimedFirst), Some(profile)) => Self {
                trace,
                tree: trace.sample_tree(profile),
                unit: profile.unit,
                measure: profile.measure,
                samples: Some(profile.samples),
                columns: match request.target {
                    Target::Pprof => columns(trace, profile),
                    _ => Vec::new(),
                },
            },
            (Some(Stacks::Samples), None) => return nothing("the trace has no samples"),
            _ => Self {
                trace,
                tree: trace.slice_tree(),
                unit: Unit::Nanoseconds,
                measure: Some("wall"),
                samples: None,
                columns: Vec::new(),
            },
        };
        let others = weights.columns.iter().flat_map(|column| &column.own);
        let all = weights.tree.own.iter().chain([&weights.tree.without_stack]).chain(others);
        if all.copied().all(|weight| weight <= 0) {
            return nothing("no slice or sample has any weight");
        }
        Ok(weights)
    }
}

/// The measures that all tracks of the profile have.
fn columns<'a>(trace: &'a Trace, profile: &Profile) -> Vec<Column<'a>> {
    let tracks = || profile.tracks.iter().map(|&track| &trace.tracks[track as usize]);
    let column = |wanted: &'a Measure| {
        let mut weights = vec![0; trace.samples.ts.len()];
        for track in tracks() {
            let mut measures = track.measures.iter();
            let found =
                measures.find(|own| (&own.name, own.unit) == (&wanted.name, wanted.unit))?;
            weights[track.content.clone()].copy_from_slice(&found.weights);
        }
        let CallTree { own, without_stack, .. } =
            trace.sample_tree_by(profile, |sample| weights[sample]);
        Some(Column { name: &wanted.name, unit: wanted.unit, own, without_stack })
    };
    let first = tracks().take(1).flat_map(|track| &track.measures);
    let columns: Vec<Column> = first.filter_map(column).collect();
    let has_chosen = columns.iter().any(|column| Some(column.name) == profile.measure);
    if has_chosen { columns } else { Vec::new() }
}
