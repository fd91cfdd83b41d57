//! The call trees of two runs as one.

use foldhash::{HashMap, HashSet};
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

/// Joins trees whose weights are each multiplied by a factor. Frames whose names are `left_out` lose
/// their own weight, and their callees take their place.
pub(super) fn join(trees: [(&Trace, &CallTree, f64); 2], left_out: &HashSet<&str>) -> Vec<Node> {
    let (mut nodes, mut index) = (Vec::<Node>::new(), HashMap::default());
    for (side, (trace, tree, factor)) in trees.into_iter().enumerate() {
        let mut joined: Vec<Option<u32>> = Vec::with_capacity(tree.nodes.len());
        for (frame, &own) in tree.nodes.iter().zip(&tree.own) {
            let parent = if frame.parent == NONE { None } else { joined[frame.parent as usize] };
            let name = stable(trace.names.strings.get(frame.name));
            if left_out.contains(&*name) {
                joined.push(parent);
                continue;
            }
            let at = *index.entry((parent, name)).or_insert_with_key(|(_, name)| {
                nodes.push(Node { parent, name: name.clone(), weights: [0.0; 2] });
                nodes.len() as u32 - 1
            });
            nodes[at as usize].weights[side] += own as f64 * factor;
            joined.push(Some(at));
        }
    }
    for at in (0..nodes.len()).rev() {
        let Node { parent, weights: [before, after], .. } = nodes[at];
        if let Some(parent) = parent {
            let weights = &mut nodes[parent as usize].weights;
            *weights = [weights[0] + before, weights[1] + after];
        }
    }
    nodes
}
