//! Joins the call trees of two runs into one.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::run::Measurement;

/// One call path, with everything that it calls.
#[derive(Clone, Debug, Serialize)]
pub struct Node {
    /// The index of its caller, which comes before it.
    pub parent: Option<u32>,
    /// Its name, with `*` for each generated part.
    pub name: String,
    /// Its weight in one step of the first run.
    pub before: f64,
    /// Its weight in one step of the second run.
    pub after: f64,
}

impl Node {
    /// Its weight in both runs together.
    pub fn total(&self) -> f64 {
        self.before + self.after
    }
}

/// Frames whose names are `left_out` lose their self weight, and their callees take their place.
pub(super) fn join(
    before: &Measurement,
    after: &Measurement,
    left_out: &HashSet<&str>,
) -> Vec<Node> {
    let mut joined = JoinedTree::default();
    joined.add(before, left_out, |node| &mut node.before);
    joined.add(after, left_out, |node| &mut node.after);
    let mut nodes = joined.nodes;
    for index in (0..nodes.len()).rev() {
        if let Node { parent: Some(parent), before, after, .. } = nodes[index] {
            nodes[parent as usize].before += before;
            nodes[parent as usize].after += after;
        }
    }
    nodes
}

#[derive(Default)]
struct JoinedTree<'a> {
    nodes: Vec<Node>,
    by_parent_and_name: HashMap<(Option<u32>, &'a str), u32>,
}

impl<'a> JoinedTree<'a> {
    /// Adds a run's self weights to the field of each node that `weight` picks.
    fn add(
        &mut self,
        run: &'a Measurement,
        left_out: &HashSet<&str>,
        weight: fn(&mut Node) -> &mut f64,
    ) {
        let mut joined: Vec<Option<u32>> = Vec::with_capacity(run.tree.nodes.len());
        for (frame, &self_weight) in run.tree.nodes.iter().zip(&run.tree.self_weight) {
            let parent = frame.parent.get().and_then(|parent| joined[parent]);
            let name = run.stable_names[&frame.name].as_str();
            if left_out.contains(name) {
                joined.push(parent);
                continue;
            }
            let index = *self.by_parent_and_name.entry((parent, name)).or_insert_with(|| {
                self.nodes.push(Node { parent, name: name.into(), before: 0.0, after: 0.0 });
                self.nodes.len() as u32 - 1
            });
            *weight(&mut self.nodes[index as usize]) += self_weight as f64 * run.per_step;
            joined.push(Some(index));
        }
    }
}
