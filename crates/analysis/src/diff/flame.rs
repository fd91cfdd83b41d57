//! The call trees of two runs as one.

use foldhash::HashMap;
use serde::Serialize;
use tracewell_model::calls::CallTree;
use tracewell_model::{NONE, Trace};

use super::names::stable;

/// One call path, with all that lies below it.
#[derive(Clone, Debug, Serialize)]
pub struct Node {
    /// The index of its caller, which comes before it.
    pub parent: Option<u32>,
    /// Without generated parts.
    pub name: String,
    /// In one step of each run: before, and after.
    pub weights: [f64; 2],
}

/// Joins trees whose weights are each multiplied by a factor.
pub(super) fn join(trees: [(&Trace, CallTree, f64); 2]) -> Vec<Node> {
    let (mut nodes, mut index) = (Vec::<Node>::new(), HashMap::default());
    for (side, (trace, tree, factor)) in trees.into_iter().enumerate() {
        let mut joined: Vec<u32> = Vec::with_capacity(tree.nodes.len());
        for (frame, total) in tree.nodes.iter().zip(tree.totals()) {
            let parent = (frame.parent != NONE).then(|| joined[frame.parent as usize]);
            let key = (parent, stable(trace.names.strings.get(frame.name)));
            let at = *index.entry(key).or_insert_with_key(|(_, name)| {
                nodes.push(Node { parent, name: name.clone(), weights: [0.0; 2] });
                nodes.len() as u32 - 1
            });
            nodes[at as usize].weights[side] += total as f64 * factor;
            joined.push(at);
        }
    }
    nodes
}
