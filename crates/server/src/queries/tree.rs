//! The call tree of an area, from which every flame graph of it is drawn.

use std::sync::Arc;

use foldhash::HashMap;
use tracewell_model::{Kind, NO_TIME, NONE, Strings, Trace};

use super::area::Area;
use super::outline::{process_titles, track_title};
use super::short;
use crate::index::hash;
use crate::session::Snapshot;

pub const ROOT: u32 = 0;

#[derive(Clone, PartialEq)]
pub struct TreeKey {
    pub area: Area,
    /// An index into the trace's profiles; none for slices.
    pub profile: Option<usize>,
    pub by_thread: bool,
}

pub struct Function {
    pub name: String,
    pub file: String,
    /// Names it in any snapshot and in a link.
    pub key: String,
    pub colour: u8,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub function: u32,
    pub parent: u32,
    child: u32,
    sibling: u32,
    pub total: f64,
    pub own: f64,
}

/// A node comes after its parent. Weights are floats, which no sum overflows.
pub struct Tree {
    pub functions: Vec<Function>,
    pub nodes: Vec<Node>,
}

struct Builder<'a> {
    snapshot: &'a Snapshot,
    tree: Tree,
    by_thread: bool,
    functions: HashMap<(u32, u32), u32>,
    nodes: HashMap<(u32, u32, u32), u32>,
}

impl Tree {
    pub fn of(snapshot: &Snapshot, key: &TreeKey) -> Arc<Self> {
        snapshot.trees.get(key.clone(), || {
            let tree = Self { functions: Vec::new(), nodes: Vec::new() };
            let (functions, nodes) = Default::default();
            let mut builder =
                Builder { snapshot, tree, by_thread: key.by_thread, functions, nodes };
            let all = builder.tree.add_function("all", "");
            builder.tree.add_node(NONE, all);
            match key.profile {
                Some(profile) => builder.add_samples(profile, &key.area),
                None => builder.add_slices(&key.area),
            }
            let nodes = &mut builder.tree.nodes;
            for at in (0..nodes.len()).rev() {
                nodes[at].total += nodes[at].own;
                let Node { parent, total, .. } = nodes[at];
                if let Some(parent) = nodes.get_mut(parent as usize) {
                    parent.total += total;
                }
            }
            builder.tree
        })
    }

    pub fn node(&self, id: u32) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn children(&self, id: u32) -> impl Iterator<Item = u32> {
        let present = |id: u32| (id != NONE).then_some(id);
        std::iter::successors(present(self.node(id).child), move |&id| {
            present(self.node(id).sibling)
        })
    }

    /// The nodes that pass `test` and have no ancestor that does.
    pub fn outermost(&self, test: impl Fn(&Node) -> bool) -> Vec<u32> {
        let mut is_within = vec![false; self.nodes.len()];
        let is_outermost = |&id: &u32| {
            let is_covered = is_within[self.node(id).parent as usize];
            is_within[id as usize] = is_covered || test(self.node(id));
            is_within[id as usize] && !is_covered
        };
        (1..self.nodes.len() as u32).filter(is_outermost).collect()
    }

    /// A function's own weight, wherever it is called.
    pub fn own_of(&self, function: u32) -> f64 {
        let calls = self.nodes[1..].iter().filter(|node| node.function == function);
        calls.fold(0.0, |sum, node| sum + node.own)
    }

    /// Each function's total, in which recursion counts once, and its own weight.
    pub fn by_function(&self) -> Vec<(f64, f64)> {
        let mut sums = vec![(0.0, 0.0); self.functions.len()];
        let mut open = vec![0u32; self.functions.len()];
        let mut due: Vec<(u32, bool)> = self.children(ROOT).map(|id| (id, true)).collect();
        while let Some((id, enters)) = due.pop() {
            let (node, function) = (self.node(id), self.node(id).function as usize);
            if enters {
                sums[function].0 += if open[function] == 0 { node.total } else { 0.0 };
                sums[function].1 += node.own;
                due.push((id, false));
                due.extend(self.children(id).map(|id| (id, true)));
            }
            open[function] = if enters { open[function] + 1 } else { open[function] - 1 };
        }
        sums
    }

    fn add_function(&mut self, name: &str, file: &str) -> u32 {
        let (key, colour) = (format!("{:x}", hash((name, file)) >> 16), hash(name) as u8);
        self.functions.push(Function {
            name: short(name).into(),
            file: short(file).into(),
            key,
            colour,
        });
        self.functions.len() as u32 - 1
    }

    fn add_node(&mut self, parent: u32, function: u32) -> u32 {
        let id = self.nodes.len() as u32;
        let above = self.nodes.get_mut(parent as usize);
        let sibling = above.map_or(NONE, |above| std::mem::replace(&mut above.child, id));
        self.nodes.push(Node { function, parent, child: NONE, sibling, total: 0.0, own: 0.0 });
        id
    }
}

/// The name and the details of the frame that a track's stacks hang from.
pub fn thread_titles(trace: &Trace, track: u32) -> (String, String) {
    let (process, detail) = process_titles(trace, trace.process_of(track));
    (format!("{} · {process}", track_title(&trace.tracks[track as usize])), detail)
}

impl Builder<'_> {
    #[inline]
    fn node(&mut self, parent: u32, name: u32, file: u32) -> u32 {
        *self.nodes.entry((parent, name, file)).or_insert_with(|| {
            let strings = &self.snapshot.trace.names.strings;
            let function = (self.functions.entry((name, file)))
                .or_insert_with(|| self.tree.add_function(strings.get(name), strings.get(file)));
            self.tree.add_node(parent, *function)
        })
    }

    /// The node that a track's stacks hang from.
    fn root(&mut self, track: u32) -> u32 {
        if !self.by_thread {
            return ROOT;
        }
        let (name, detail) = thread_titles(&self.snapshot.trace, track);
        let function = self.tree.add_function(&name, &detail);
        self.tree.functions[function as usize].key = format!("t{track}");
        self.tree.add_node(ROOT, function)
    }

    fn add_slices(&mut self, area: &Area) {
        let (snapshot, layer) = (self.snapshot, self.snapshot.slices());
        let (parents, leaves_out) = (&snapshot.trace.slices.parent, area.leaves_out(snapshot));
        // An annotation in a lane beside the calls that it names has none of their time.
        let only_names = |at: usize| {
            let kind = snapshot.trace.label(at as u32).kind;
            layer.self_dur[at] == 0 && matches!(kind, Kind::Annotation | Kind::Step)
        };
        for (_, track) in area.tracks(snapshot).into_iter().zip(0..).filter(|track| track.0) {
            let (rows, window) = (layer.rows_on(track), area.on(snapshot, track));
            let root = if rows.is_empty() { ROOT } else { self.root(track) };
            // The nodes of the row above, and the id of its first slice.
            let (mut above, mut first): (Vec<Option<u32>>, usize) = (Vec::new(), 0);
            for row in rows {
                let ids = layer.touching(row, &window);
                let nodes = ids.clone().map(|at| {
                    let parent = (parents[at] as usize).checked_sub(first);
                    let parent = parent.and_then(|at| above.get(at)).copied().flatten();
                    if leaves_out(at) || row.lane > 0 && only_names(at) {
                        return parent;
                    }
                    let node = self.node(parent.unwrap_or(root), layer.name(at), Strings::EMPTY);
                    let part = layer.clip(at, &window);
                    self.tree.nodes[node as usize].own += (part.end - part.start) as f64;
                    if let Some(parent) = parent {
                        self.tree.nodes[parent as usize].own -= (part.end - part.start) as f64;
                    }
                    Some(node)
                });
                (above, first) = (nodes.collect(), ids.start);
            }
        }
    }

    fn add_samples(&mut self, profile: usize, area: &Area) {
        let (snapshot, trace) = (self.snapshot, &self.snapshot.trace);
        let (samples, chosen, profiles) = (&trace.samples, area.tracks(snapshot), trace.profiles());
        let tracks = profiles.get(profile).into_iter().flat_map(|profile| &profile.tracks);
        for &track in tracks.filter(|&&track| chosen[track as usize]) {
            let (window, root) = (area.on(snapshot, track), self.root(track));
            let mut node_of: HashMap<u32, u32> = HashMap::from_iter([(NONE, root)]);
            for at in trace.tracks[track as usize].content.clone() {
                let (ts, leaf) = (samples.ts[at], samples.frame[at]);
                if area.is_timed() && (ts == NO_TIME || !window.contains(&ts)) {
                    continue;
                }
                let new = trace.stack(leaf).take_while(|frame| !node_of.contains_key(frame));
                for id in new.collect::<Vec<_>>().into_iter().rev() {
                    let frame = trace.frames[id as usize];
                    node_of.insert(id, self.node(node_of[&frame.parent], frame.name, frame.file));
                }
                self.tree.nodes[node_of[&leaf] as usize].own += samples.weight[at].max(0) as f64;
            }
        }
    }
}
