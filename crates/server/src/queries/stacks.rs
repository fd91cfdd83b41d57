//! Flame graphs and the table of functions. A graph holds only the frames that are wide enough to
//! see, so zooming in asks again.

use std::collections::BinaryHeap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::search::Needle;
use super::tree::{ROOT, Tree};

const MOST_FUNCTIONS: usize = 200;
/// Bounds the time for a graph of stacks that are both deep and many.
const MOST_STEPS: usize = 30_000_000;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Towards {
    #[default]
    Callees,
    Callers,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shape {
    pub towards: Towards,
    /// The key of the function that the graph starts from; without one it holds everything.
    pub function: Option<String>,
    /// The keys of the frames from the root to the one that fills the screen, joined by dots.
    pub focus: String,
    pub q: Option<Needle>,
}

/// The least share of the focus that a frame has, and the most frames.
pub struct Detail(pub f64, pub usize);

pub const SCREEN: Detail = Detail(1.0 / 3000.0, 10_000);

/// Columns, in which a frame comes after its parent, and after its heavier siblings.
#[derive(Default, Serialize)]
struct Frames {
    parent: Vec<Option<usize>>,
    function: Vec<usize>,
    total: Vec<f64>,
    #[serde(rename = "self")]
    own: Vec<f64>,
}

/// Nodes of the tree that are drawn as one frame, with the weight that each brings.
type Members = Vec<(u32, f64)>;

pub fn graph(tree: &Tree, shape: &Shape, Detail(least_share, most): Detail) -> Value {
    let is_down = shape.towards == Towards::Callees;
    let whole = |id: u32| (id, tree.node(id).total);
    let named = (shape.function.as_ref())
        .map(|key| tree.functions.iter().position(|it| it.key == *key).unwrap_or(0) as u32);
    let first: Members = match named {
        Some(named) => {
            tree.outermost(|node| node.function == named).into_iter().map(whole).collect()
        }
        None => vec![whole(ROOT)],
    };
    let beyond = |members: &Members| -> Members {
        match members[..] {
            _ if is_down => members.iter().flat_map(|it| tree.children(it.0)).map(whole).collect(),
            [(ROOT, _)] => (1..tree.nodes.len() as u32).map(|id| (id, tree.node(id).own)).collect(),
            _ => (members.iter().map(|&(id, weight)| (tree.node(id).parent, weight)))
                .filter(|&(id, _)| id != ROOT)
                .collect(),
        }
    };
    let weight = |members: &Members| members.iter().map(|it| it.1).sum::<f64>() + 0.0;

    let (mut frames, mut listed, mut places) = (Frames::default(), Vec::new(), HashMap::default());
    let mut add = |frames: &mut Frames, parent, function: u32, total| {
        frames.parent.push(parent);
        frames.total.push(total);
        frames.own.push(0.0);
        frames.function.push(*places.entry(function).or_insert_with(|| {
            listed.push(function);
            listed.len() - 1
        }));
        frames.total.len() - 1
    };
    let mut least = weight(&first) * least_share;
    let root = add(&mut frames, None, named.unwrap_or(0), weight(&first));
    let (mut focus, mut steps) = (shape.focus.split('.').filter(|key| !key.is_empty()), 0);
    let mut members_of = vec![first];
    // The heaviest comes first, so that what a limit cuts off is the least to see.
    let mut due = BinaryHeap::from([(0, root)]);
    while let Some((_, frame)) = due.pop() {
        let next = beyond(&std::mem::take(&mut members_of[frame]));
        // Among callers, only the function that they lead to has self time.
        frames.own[frame] = match (frames.parent[frame], named) {
            (None, Some(named)) if !is_down => tree.own_of(named),
            (Some(parent), None) if !is_down && parent == root => frames.total[frame],
            (Some(_), _) if !is_down => 0.0,
            _ => (frames.total[frame] - weight(&next)).max(0.0),
        };
        steps += next.len();
        if frames.total.len() >= most || steps > MOST_STEPS {
            continue;
        }
        let mut groups: HashMap<u32, Members> = HashMap::default();
        for member in next.into_iter().filter(|member| member.1 > 0.0) {
            groups.entry(tree.node(member.0).function).or_default().push(member);
        }
        let mut groups: Vec<_> = groups.into_iter().map(|(id, it)| (weight(&it), id, it)).collect();
        let key = focus.next();
        let is_focus = |id: u32| key == Some(&tree.functions[id as usize].key);
        match groups.iter().position(|group| is_focus(group.1)) {
            Some(at) => {
                groups = vec![groups.swap_remove(at)];
                least = groups[0].0 * least_share;
            }
            None => focus.by_ref().for_each(drop),
        }
        groups.retain(|group| group.0 >= least);
        groups.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        for (total, function, members) in groups {
            due.push((total.to_bits(), add(&mut frames, Some(frame), function, total)));
            members_of.push(members);
        }
    }
    let matched = shape.q.as_ref().map(|needle| {
        let found = found(tree, needle);
        let nodes = tree.outermost(|node| found[node.function as usize]);
        weight(&nodes.into_iter().map(whole).collect())
    });
    let functions: Vec<_> = listed.into_iter().map(|id| describe(tree, id as usize)).collect();
    json!({"total": tree.node(ROOT).total, "matched": matched, "functions": functions, "frames": frames})
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Column {
    Name,
    Total,
    #[default]
    #[serde(rename = "self")]
    Own,
}

/// The first functions in this order, of those whose name holds `needle`.
pub fn functions(tree: &Tree, needle: Option<&Needle>, sort: Column, ascending: bool) -> Value {
    let (sums, found) = (tree.by_function(), needle.map(|needle| found(tree, needle)));
    let is_listed = |&id: &usize| sums[id].0 > 0.0 && found.as_ref().is_none_or(|found| found[id]);
    let mut ids: Vec<usize> = (0..sums.len()).filter(is_listed).collect();
    ids.sort_by(|&a, &b| {
        let order = match sort {
            Column::Name => tree.functions[a].name.cmp(&tree.functions[b].name),
            Column::Total => sums[a].0.total_cmp(&sums[b].0),
            Column::Own => sums[a].1.total_cmp(&sums[b].1),
        };
        if ascending { order } else { order.reverse() }
    });
    let rows = ids.iter().take(MOST_FUNCTIONS).map(|&id| {
        let mut row = describe(tree, id);
        (row["total"], row["self"]) = (sums[id].0.into(), sums[id].1.into());
        row
    });
    json!({"total": tree.node(ROOT).total, "count": ids.len(), "rows": rows.collect::<Vec<_>>()})
}

fn found(tree: &Tree, needle: &Needle) -> Vec<bool> {
    let pattern = needle.in_names();
    tree.functions.iter().map(|function| pattern.is_match(function.name.as_bytes())).collect()
}

fn describe(tree: &Tree, function: usize) -> Value {
    let it = &tree.functions[function];
    json!({"key": it.key, "name": it.name, "file": it.file, "colour": it.colour})
}
