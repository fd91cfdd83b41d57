//! The functions that samples fall in.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use tracewell_model::calls::{self, CallTree};
use tracewell_model::{NONE, Trace, Unit};

use super::share;

/// The samples of one unit and measure.
#[derive(Debug, Serialize)]
pub struct Profile<'a> {
    /// What the weights are in.
    pub unit: Unit,
    /// What they measure, where the file says.
    pub measure: Option<&'a str>,
    /// How many samples.
    pub samples: usize,
    /// The sum of their weights.
    pub weight: i64,
    /// How many functions they pass through.
    pub names: usize,
    /// By their own weight.
    pub functions: Vec<Function<'a>>,
}

/// One function, with all its lines together.
#[derive(Debug, Serialize)]
pub struct Function<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its source file or module.
    pub file: Option<&'a str>,
    /// The weight of the samples that end in it.
    #[serde(rename = "self")]
    pub own: i64,
    /// The weight of those that pass through it, each once however deep it recurses.
    pub total: i64,
    /// `self` as a part of the profile's weight.
    pub share: f64,
    /// Likewise `total`.
    pub total_share: f64,
}

pub(super) fn of<'a>(trace: &'a Trace) -> Vec<Profile<'a>> {
    let profile = |profile: calls::Profile<'a>| {
        let tree = trace.sample_tree(&profile);
        let weight = tree.own.iter().copied().fold(tree.without_stack, i64::saturating_add);
        let text = |id| trace.names.strings.get(id);
        let mut functions: Vec<Function> = (by_function(&tree).into_iter())
            .map(|((name, file), Sums { own, total, .. })| {
                let [share, total_share] =
                    [own, total].map(|part| share(part as f64, weight as f64));
                Function {
                    name: text(name),
                    file: Some(text(file)).filter(|file| !file.is_empty()),
                    own,
                    total,
                    share,
                    total_share,
                }
            })
            .collect();
        functions.sort_unstable_by_key(|it| (Reverse((it.own, it.total)), it.name, it.file));
        let calls::Profile { unit, measure, samples, .. } = profile;
        Profile { unit, measure, samples, weight, names: functions.len(), functions }
    };
    trace.profiles().into_iter().map(profile).collect()
}

#[derive(Default)]
struct Sums {
    own: i64,
    total: i64,
    /// How often it is on the path at hand.
    open: u32,
}

/// Walks the tree depth first, so that it knows which calls are recursive.
fn by_function(tree: &CallTree) -> HashMap<(u32, u32), Sums> {
    let mut by_parent: Vec<(u32, u32)> =
        tree.nodes.iter().map(|node| node.parent).zip(0..).collect();
    by_parent.sort_unstable();
    let children = |parent: u32| {
        let later = &by_parent[by_parent.partition_point(|&(other, _)| other < parent)..];
        later.iter().take_while(move |&&(other, _)| other == parent).map(|&(_, node)| (node, true))
    };
    let (totals, mut sums) = (tree.totals(), HashMap::<_, Sums>::default());
    let mut waiting: Vec<(u32, bool)> = children(NONE).collect();
    while let Some((node, enters)) = waiting.pop() {
        let at = node as usize;
        let sums = sums.entry((tree.nodes[at].name, tree.nodes[at].file)).or_default();
        if !enters {
            sums.open -= 1;
            continue;
        }
        sums.own = sums.own.saturating_add(tree.own[at]);
        sums.total = sums.total.saturating_add(if sums.open == 0 { totals[at] } else { 0 });
        sums.open += 1;
        waiting.extend([(node, false)].into_iter().chain(children(node)));
    }
    sums
}
