//! Walks the call paths of a tree while holding only one of them.

use tracewell_model::FrameId;
use tracewell_model::calls::CallTree;

/// The path from a root to one node, which the next node's path mostly shares.
pub(crate) struct CallPath<'a> {
    tree: &'a CallTree,
    nodes: Vec<FrameId>,
    /// For each node of the tree, whether it is among `nodes`.
    is_on_path: Vec<bool>,
}

impl<'a> CallPath<'a> {
    pub fn new(tree: &'a CallTree) -> Self {
        Self { tree, nodes: Vec::new(), is_on_path: vec![false; tree.nodes.len()] }
    }

    /// Moves to `leaf`, or to the empty path. Returns how many nodes stay, and the nodes that follow those.
    pub fn move_to(&mut self, leaf: Option<FrameId>) -> (usize, &[FrameId]) {
        let (mut added, mut last_shared) = (Vec::new(), leaf);
        while let Some(node) = last_shared.filter(|&node| !self.is_on_path[node]) {
            added.push(node);
            last_shared = self.tree.nodes[node].parent.get();
        }
        while let Some(left) = self.nodes.pop_if(|last| Some(*last) != last_shared) {
            self.is_on_path[left] = false;
        }
        let shared = self.nodes.len();
        for &node in added.iter().rev() {
            self.is_on_path[node] = true;
            self.nodes.push(node);
        }
        (shared, &self.nodes[shared..])
    }
}
