//! The call tree of an area, from which every flame graph of it is drawn.

use foldhash::HashMap;
use tracewell_model::{
    FrameId, IdRange, Kind, NONE, Nanos, OptionalId, SliceId, StringId, Timestamp, Trace, TrackId,
};

use super::area::Area;
use super::event::truncate_name;
use super::metadata::{Title, process_title, track_title};
use crate::index::hash;
use crate::snapshot::Snapshot;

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
    /// Identifies the function across snapshots and in links.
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
    pub self_weight: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Weights {
    pub total: f64,
    pub self_weight: f64,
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
    functions: HashMap<(StringId, StringId), u32>,
    nodes: HashMap<(u32, StringId, StringId), u32>,
}

impl Tree {
    pub fn build(snapshot: &Snapshot, key: &TreeKey) -> Self {
        let tree = Self { functions: Vec::new(), nodes: Vec::new() };
        let (functions, nodes) = Default::default();
        let mut builder = Builder { snapshot, tree, by_thread: key.by_thread, functions, nodes };
        let all = builder.tree.add_function("all", "");
        builder.tree.add_node(NONE, all);
        match key.profile {
            Some(profile) => builder.add_samples(profile, &key.area),
            None => builder.add_slices(&key.area),
        }
        let nodes = &mut builder.tree.nodes;
        for at in (0..nodes.len()).rev() {
            nodes[at].total += nodes[at].self_weight;
            let Node { parent, total, .. } = nodes[at];
            if let Some(parent) = nodes.get_mut(parent as usize) {
                parent.total += total;
            }
        }
        builder.tree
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

    /// A function's self weight, wherever it is called.
    pub fn self_weight_of(&self, function: u32) -> f64 {
        let calls = self.nodes[1..].iter().filter(|node| node.function == function);
        calls.fold(0.0, |sum, node| sum + node.self_weight)
    }

    /// Each function's total, in which recursion counts once, and its self weight.
    pub fn by_function(&self) -> Vec<Weights> {
        let mut sums = vec![Weights::default(); self.functions.len()];
        let mut open = vec![0u32; self.functions.len()];
        let mut pending: Vec<(u32, bool)> = self.children(ROOT).map(|id| (id, true)).collect();
        while let Some((id, enters)) = pending.pop() {
            let (node, function) = (self.node(id), self.node(id).function as usize);
            if enters {
                sums[function].total += if open[function] == 0 { node.total } else { 0.0 };
                sums[function].self_weight += node.self_weight;
                pending.push((id, false));
                pending.extend(self.children(id).map(|id| (id, true)));
            }
            open[function] = if enters { open[function] + 1 } else { open[function] - 1 };
        }
        sums
    }

    fn add_function(&mut self, name: &str, file: &str) -> u32 {
        let (key, colour) = (format!("{:x}", hash((name, file)) >> 16), hash(name) as u8);
        self.functions.push(Function {
            name: truncate_name(name).into(),
            file: truncate_name(file).into(),
            key,
            colour,
        });
        self.functions.len() as u32 - 1
    }

    fn add_node(&mut self, parent: u32, function: u32) -> u32 {
        let id = self.nodes.len() as u32;
        let above = self.nodes.get_mut(parent as usize);
        let sibling = above.map_or(NONE, |above| std::mem::replace(&mut above.child, id));
        self.nodes.push(Node {
            function,
            parent,
            child: NONE,
            sibling,
            total: 0.0,
            self_weight: 0.0,
        });
        id
    }
}

/// The name and the details of the frame that a track's stacks hang from.
pub fn thread_title(trace: &Trace, track: TrackId) -> Title {
    let Title { name: process, detail } = process_title(trace, trace.process_of(track));
    Title { name: format!("{} · {process}", track_title(&trace.tracks[track])), detail }
}

impl Builder<'_> {
    #[inline]
    fn node(&mut self, parent: u32, name: StringId, file: StringId) -> u32 {
        *self.nodes.entry((parent, name, file)).or_insert_with(|| {
            let strings = &self.snapshot.trace.names.strings;
            let function = (self.functions.entry((name, file)))
                .or_insert_with(|| self.tree.add_function(strings.get(name), strings.get(file)));
            self.tree.add_node(parent, *function)
        })
    }

    /// The node that a track's stacks hang from.
    fn root(&mut self, track: TrackId) -> u32 {
        if !self.by_thread {
            return ROOT;
        }
        let Title { name, detail } = thread_title(&self.snapshot.trace, track);
        let function = self.tree.add_function(&name, &detail);
        self.tree.functions[function as usize].key = format!("t{track}");
        self.tree.add_node(ROOT, function)
    }

    fn add_slices(&mut self, area: &Area) {
        let (snapshot, layer) = (self.snapshot, self.snapshot.slices());
        let (parents, excludes) = (&snapshot.trace.slices.parent, area.excludes(snapshot));
        // An annotation in a lane beside the calls that it names has none of their time.
        let only_names = |slice: SliceId| {
            let kind = snapshot.trace.label(slice).kind;
            layer.self_dur[slice] == Nanos::ZERO && matches!(kind, Kind::Annotation | Kind::Step)
        };
        for (_, track) in area
            .tracks(snapshot)
            .into_iter()
            .zip(snapshot.trace.tracks.ids())
            .filter(|&(is_selected, _)| is_selected)
        {
            let (rows, window) = (layer.rows_on(track), area.on(snapshot, track));
            let root = if rows.is_empty() { ROOT } else { self.root(track) };
            // The nodes of the row above, and the id of its first slice.
            let (mut above, mut first): (Vec<Option<u32>>, usize) = (Vec::new(), 0);
            for row in rows {
                let ids = layer.touching(row, &window);
                let nodes = IdRange::<SliceId>::from_indexes(ids.clone()).map(|slice| {
                    let at = slice.index();
                    let parent =
                        parents[slice].get().and_then(|parent| parent.index().checked_sub(first));
                    let parent = parent.and_then(|at| above.get(at)).copied().flatten();
                    if excludes(slice) || row.lane > 0 && only_names(slice) {
                        return parent;
                    }
                    let node = self.node(parent.unwrap_or(root), layer.name(at), StringId::EMPTY);
                    let part = layer.clip(at, &window);
                    self.tree.nodes[node as usize].self_weight += (part.end - part.start).as_f64();
                    if let Some(parent) = parent {
                        self.tree.nodes[parent as usize].self_weight -=
                            (part.end - part.start).as_f64();
                    }
                    Some(node)
                });
                (above, first) = (nodes.collect(), ids.start);
            }
        }
    }

    fn add_samples(&mut self, profile: usize, area: &Area) {
        let (snapshot, trace) = (self.snapshot, &self.snapshot.trace);
        let (samples, selected, profiles) =
            (&trace.samples, area.tracks(snapshot), trace.profiles());
        let tracks = profiles.get(profile).into_iter().flat_map(|profile| &profile.tracks);
        for &track in tracks.filter(|&&track| selected[track]) {
            let (window, root) = (area.on(snapshot, track), self.root(track));
            let mut node_of: HashMap<OptionalId<FrameId>, u32> =
                HashMap::from_iter([(OptionalId::none(), root)]);
            for at in trace.tracks[track].content.clone() {
                let (ts, leaf) = (samples.ts[at], samples.frame[at]);
                if area.is_timed() && (ts == Timestamp::NONE || !window.contains(&ts)) {
                    continue;
                }
                let new =
                    trace.stack(leaf).take_while(|&frame| !node_of.contains_key(&frame.into()));
                for id in new.collect::<Vec<_>>().into_iter().rev() {
                    let frame = trace.frames[id];
                    node_of.insert(
                        id.into(),
                        self.node(node_of[&frame.parent], frame.name, frame.file),
                    );
                }
                self.tree.nodes[node_of[&leaf] as usize].self_weight +=
                    samples.weight[at].max(0) as f64;
            }
        }
    }
}
