//! What the analyses say: findings with their evidence, the critical path, and a comparison.

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};
use tracewell_analysis::diff::Diff;
use tracewell_analysis::explain::{self, Explanation, Finding};

use super::short;
use crate::session::Snapshot;

/// A window is cut into this many parts, and a track has at most one stretch in each.
const PARTS: i64 = 1500;
const MOST_STRETCHES: usize = 20_000;
/// A frame with less of the weight is left out.
const LEAST_SHARE: f64 = 1e-4;

pub fn of(snapshot: &Snapshot) -> Value {
    let trace = &snapshot.trace;
    let explanation = snapshot.explanation.get_or_init(|| Explanation::of(trace));
    let coverage = &explanation.coverage;
    let evidence = |&id: &u32| {
        let at = trace.slice_of(id)? as usize;
        let rank = trace.process_of(trace.slices.track[at]).rank;
        Some(
            json!({"id": at, "name": short(trace.name(at as u32)), "dur": trace.slices.dur[at], "rank": rank}),
        )
    };
    let finding = |it: &Finding| {
        json!({
            "cause": it.cause, "title": it.title, "advice": it.advice, "saving": it.saving, "price": it.price(),
            "evidence": it.evidence.iter().filter_map(evidence).collect::<Vec<_>>(),
        })
    };
    json!({
        "verdict": explanation.verdict, "steps": explanation.steps.summary(), "notes": explanation.notes,
        "complete": coverage.complete, "losses": coverage.losses, "selection": coverage.selection,
        "coverage": coverage.sentences(),
        "findings": explanation.findings.iter().map(finding).collect::<Vec<_>>(),
    })
}

#[derive(Serialize)]
pub struct Stretch {
    track: u32,
    start: i64,
    end: i64,
    /// Whether the path comes straight from the stretch before it in the list.
    follows: bool,
}

/// The critical paths within a window, no finer than a screen shows.
pub fn path(snapshot: &Snapshot, from: i64, until: i64) -> Vec<Stretch> {
    let all = snapshot.critical_paths.get_or_init(|| explain::critical_paths(&snapshot.trace));
    let least = until.saturating_sub(from) / PARTS;
    let (mut stretches, mut last_on) = (Vec::<Stretch>::new(), HashMap::<u32, usize>::default());
    for it in all {
        let [start, end] =
            [it.start_ns, it.end_ns].map(|time| time.saturating_sub(snapshot.origin()));
        if end <= from || start >= until {
            continue;
        }
        match last_on.get(&it.track).map(|&at| &mut stretches[at]) {
            Some(last) if start - last.end <= least => last.end = last.end.max(end),
            _ => {
                let follows = stretches.last().is_some_and(|last| last.end == start);
                last_on.insert(it.track, stretches.len());
                stretches.push(Stretch { track: it.track, start, end, follows });
            }
        }
    }
    stretches.truncate(MOST_STRETCHES);
    stretches
}

/// The verdict, and the call paths of both runs. A caller comes before its callees.
pub fn comparison(diff: &Diff) -> Value {
    let size = |weights: [f64; 2]| weights[0] + weights[1];
    let whole: f64 =
        diff.flame.iter().filter(|it| it.parent.is_none()).map(|it| size(it.weights)).sum();
    let (mut frames, mut kept) = (Vec::new(), Vec::with_capacity(diff.flame.len()));
    for node in &diff.flame {
        let parent = node.parent.map(|it| kept[it as usize]);
        let is_kept = size(node.weights) > LEAST_SHARE * whole && parent != Some(None);
        kept.push(is_kept.then_some(frames.len()));
        if is_kept {
            let [before, after] = node.weights;
            frames.push(json!({"parent": parent.flatten(), "name": short(&node.name), "before": before, "after": after}));
        }
    }
    json!({
        "verdict": diff.verdict(), "coverage": diff.notes(), "before": diff.before, "after": diff.after,
        "unit": diff.unit, "frames": frames,
    })
}
