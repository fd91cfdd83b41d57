//! A flame graph of two runs. A frame is as wide as its mean of the two, so what vanished still shows.

use tracewell_analysis::diff::{Diff, Node};
use tracewell_analysis::text::brief;

use crate::html::escape;

/// A narrower frame is left out.
const LEAST_SHARE: f64 = 0.001;
const DEEPEST: usize = 200;
const ROW_PX: usize = 19;

pub fn graph(diff: &Diff) -> String {
    let (nodes, size) = (&diff.flame, |node: &Node| node.weights[0] + node.weights[1]);
    let whole: f64 = nodes.iter().filter(|it| it.parent.is_none()).map(size).sum();
    let mut order: Vec<usize> =
        (0..nodes.len()).filter(|&at| size(&nodes[at]) > LEAST_SHARE * whole).collect();
    // Callers come first, and the children of one by size.
    order.sort_by(|&a, &b| {
        nodes[a].parent.cmp(&nodes[b].parent).then(size(&nodes[b]).total_cmp(&size(&nodes[a])))
    });
    // For each node, and last for the root: where its next child goes, and in which row.
    let mut next = vec![(0.0, 0); nodes.len() + 1];
    let (mut frames, mut rows) = (String::new(), 0);
    for at in order {
        let (node, width) = (&nodes[at], 100.0 * size(&nodes[at]) / whole);
        let parent = node.parent.map_or(nodes.len(), |it| it as usize);
        let (left, row) = next[parent];
        (next[parent].0, next[at]) = (left + width, (left, row + 1));
        if row < DEEPEST {
            rows = rows.max(row + 1);
            let [before, after] = node.weights;
            let colour = if after > before { "grew" } else { "shrank" };
            let strength = 100.0 * (after - before).abs() / before.max(after);
            let [before, after] = node.weights.map(|it| diff.figure(it.round() as i64));
            let (name, top) = (escape(&brief(&node.name)), row * ROW_PX);
            frames += &format!(
                r#"<span style="left:{left:.3}%;width:{width:.3}%;top:{top}px;--to:var(--{colour});--by:{strength:.0}%" title="{name}: {before} → {after}">{name}</span>"#
            );
        }
    }
    if frames.is_empty() {
        return frames;
    }
    let help = "Callers are above. Width is the mean of both runs; red grew and blue shrank.";
    format!(
        r#"<p class="faint">{help}</p><div class="flame" style="height:{}px">{frames}</div>"#,
        rows * ROW_PX
    )
}
