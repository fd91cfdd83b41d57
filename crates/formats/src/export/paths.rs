//! Walks the call paths of a tree while holding only one of them.

use tracewell_model::calls::CallTree;

/// The path from a root to one node, which the next node's path mostly shares.
pub(crate) struct Path<'a> {
    tree: &'a CallTree,
    nodes: Vec<u32>,
    /// For each node of the tree, whether it is among `nodes`.
    is_on_path: Vec<bool>,
}

impl<'a> Path<'a> {
    pub fn new(tree: &'a CallTree) -> Self {
        Self { tree, nodes: Vec::new(), is_on_path: vec![false; tree.nodes.len()] }
    }

    /// Returns how many nodes stay, and the nodes that follow those.
    pub fn move_to(&mut self, mut node: u32) -> (usize, &[u32]) {
        let mut added = Vec::new();
        while self.is_on_path.get(node as usize) == Some(&false) {
            added.push(node);
            node = self.tree.nodes[node as usize].parent;
        }
        while let Some(left) = self.nodes.pop_if(|last| *last != node) {
            self.is_on_path[left as usize] = false;
        }
        let shared = self.nodes.len();
        for &node in added.iter().rev() {
            self.is_on_path[node as usize] = true;
            self.nodes.push(node);
        }
        (shared, &self.nodes[shared..])
    }
}
