//! The functions that samples fall in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracewell_model::calls::{self, CallTree};
use tracewell_model::{NONE, Trace, Unit};

use crate::figures::ratio;
use crate::parts::Order;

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

impl<'a> Profile<'a> {
    /// Each function comes with its name, its file, and its own and its total weight.
    fn new(
        (unit, measure): (Unit, Option<&'a str>),
        samples: usize,
        weight: i64,
        functions: impl Iterator<Item = (&'a str, Option<&'a str>, [i64; 2])>,
    ) -> Self {
        let functions = functions.map(|(name, file, [own, total])| {
            let [share, total_share] = [own, total].map(|part| ratio(part as f64, weight as f64));
            Function { name, file, own, total, share, total_share }
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable_by_key(|it| (Reverse((it.own, it.total)), it.name, it.file));
        Self { unit, measure, samples, weight, names: functions.len(), functions }
    }
}

pub(super) fn of<'a>(trace: &'a Trace) -> Vec<Profile<'a>> {
    let profile = |profile: calls::Profile<'a>| {
        let tree = trace.sample_tree(&profile);
        let weight = tree.weight();
        let text = |id| trace.names.strings.get(id);
        let functions = by_function(&tree).into_iter().map(|((name, file), sums)| {
            (text(name), Some(text(file)).filter(|file| !file.is_empty()), [sums.own, sums.total])
        });
        Profile::new((profile.unit, profile.measure), profile.samples, weight, functions)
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Parts(BTreeMap<(Unit, Option<String>), Sampled>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sampled {
    /// Where it first occurs.
    first: (Order, usize),
    samples: usize,
    weight: i64,
    /// By name and file: the own weight, and the total.
    functions: BTreeMap<(String, Option<String>), [i64; 2]>,
}

impl Parts {
    pub fn of(trace: &Trace, order: Order) -> Self {
        let firsts = trace.profiles().into_iter().map(|it| (order, it.tracks[0] as usize));
        let of_profile = |(it, first): (Profile, _)| {
            let function = |it: &Function| {
                ((it.name.to_owned(), it.file.map(str::to_owned)), [it.own, it.total])
            };
            let functions = it.functions.iter().map(function).collect();
            let sampled = Sampled { first, samples: it.samples, weight: it.weight, functions };
            ((it.unit, it.measure.map(str::to_owned)), sampled)
        };
        Self(of(trace).into_iter().zip(firsts).map(of_profile).collect())
    }

    pub fn add(&mut self, other: Self) {
        for (key, Sampled { first, samples, weight, functions }) in other.0 {
            let none = Sampled { first, samples: 0, weight: 0, functions: BTreeMap::new() };
            let all = self.0.entry(key).or_insert(none);
            (all.first, all.samples) = (all.first.min(first), all.samples + samples);
            all.weight = all.weight.saturating_add(weight);
            for (key, new) in functions {
                let sums = all.functions.entry(key).or_default();
                *sums = [0, 1].map(|at| sums[at].saturating_add(new[at]));
            }
        }
    }

    pub fn table(&self) -> Vec<Profile<'_>> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(_, it)| (Reverse(it.samples), it.first));
        let all = all.into_iter().map(|((unit, measure), it)| {
            let functions =
                it.functions.iter().map(|((name, file), &sums)| (&**name, file.as_deref(), sums));
            Profile::new((*unit, measure.as_deref()), it.samples, it.weight, functions)
        });
        all.collect()
    }
}
