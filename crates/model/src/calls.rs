//! Call trees: where the weight of samples, or the time of slices, lies by call path.

use std::ops::Range;

use foldhash::HashMap;

use crate::{Frame, Mirrors, NONE, Strings, Trace, TrackKind, Unit};

/// Sample tracks whose weights may be added up.
#[derive(Debug)]
pub struct Profile<'a> {
    /// What the weights are in.
    pub unit: Unit,
    /// What they measure, where the file says.
    pub measure: Option<&'a str>,
    /// Indexes into [`Trace::tracks`].
    pub tracks: Vec<u32>,
    /// How many samples they hold.
    pub samples: usize,
}

/// Call paths, each once. A node comes after its parent.
#[derive(Debug, Default)]
pub struct CallTree {
    /// As frames whose `parent` is an index into this list.
    pub nodes: Vec<Frame>,
    /// The weight of each node, without that of its children.
    pub own: Vec<i64>,
    /// The weight of the samples with an empty stack.
    pub without_stack: i64,
    index: HashMap<(u32, u32, u32, Option<i32>), u32>,
}

impl CallTree {
    fn node(&mut self, frame: Frame) -> u32 {
        *self.index.entry((frame.parent, frame.name, frame.file, frame.line)).or_insert_with(|| {
            self.nodes.push(frame);
            self.own.push(0);
            self.nodes.len() as u32 - 1
        })
    }

    fn add(&mut self, node: u32, weight: i64) {
        let sum = self.own.get_mut(node as usize).unwrap_or(&mut self.without_stack);
        *sum = sum.saturating_add(weight);
    }

    /// All of its weight, of which a function's share is a part. Idle samples and empty stacks count.
    pub fn weight(&self) -> i64 {
        self.own.iter().copied().fold(self.without_stack, i64::saturating_add)
    }

    /// The weight of each node, with that of all below it.
    pub fn totals(&self) -> Vec<i64> {
        let mut totals = self.own.clone();
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let total = totals[at];
            if let Some(above) = totals.get_mut(node.parent as usize) {
                *above = above.saturating_add(total);
            }
        }
        totals
    }

    /// The nodes from `node` to its root.
    pub fn path(&self, node: usize) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.nodes.get(node), |node| self.nodes.get(node.parent as usize))
    }
}

impl Trace {
    /// The samples, grouped by unit and measure. The group with the most comes first.
    pub fn profiles(&self) -> Vec<Profile<'_>> {
        let (mut profiles, mut index) = (Vec::new(), HashMap::default());
        for (track, id) in self.tracks.iter().zip(0..) {
            if track.kind == TrackKind::Samples {
                let (unit, measure) =
                    (self.samples.unit[track.content.start], track.measure.as_deref());
                let at = *index.entry((unit, measure)).or_insert_with(|| {
                    profiles.push(Profile { unit, measure, tracks: Vec::new(), samples: 0 });
                    profiles.len() - 1
                });
                profiles[at].tracks.push(id);
                profiles[at].samples += track.content.len();
            }
        }
        profiles.sort_by_key(|profile| std::cmp::Reverse(profile.samples));
        profiles
    }

    /// The weights of a profile, all threads together.
    pub fn sample_tree(&self, profile: &Profile) -> CallTree {
        self.sample_tree_by(profile, |sample| self.samples.weight[sample])
    }

    /// The same nodes, with another weight for each sample.
    pub fn sample_tree_by(&self, profile: &Profile, weight: impl Fn(usize) -> i64) -> CallTree {
        let mut tree = CallTree::default();
        let mut node_of: HashMap<u32, u32> = HashMap::from_iter([(NONE, NONE)]);
        for at in
            profile.tracks.iter().flat_map(|&track| self.tracks[track as usize].content.clone())
        {
            let leaf = self.samples.frame[at];
            let new: Vec<u32> =
                self.stack(leaf).take_while(|frame| !node_of.contains_key(frame)).collect();
            for id in new.into_iter().rev() {
                let frame = self.frames[id as usize];
                node_of.insert(id, tree.node(Frame { parent: node_of[&frame.parent], ..frame }));
            }
            tree.add(node_of[&leaf], weight(at));
        }
        tree
    }

    /// The slices' own time within the selection, by the names of their ancestors, all tracks together.
    pub fn slice_tree(&self) -> CallTree {
        self.slice_tree_of(0..self.slices.ts.len(), &self.mirrors())
    }

    /// The same for the `slices` of some whole tracks. What lies within a mirror takes its place.
    pub fn slice_tree_of(&self, slices: Range<usize>, mirrors: &Mirrors) -> CallTree {
        let mut tree = CallTree::default();
        let mut node_of: Vec<u32> = Vec::with_capacity(slices.len());
        for slice in slices.start as u32..slices.end as u32 {
            let parent = match self.slices.parent[slice as usize] {
                NONE => NONE,
                parent => node_of[parent as usize - slices.start],
            };
            if mirrors.contains(self, slice) {
                node_of.push(parent);
                continue;
            }
            let node = tree.node(Frame {
                parent,
                name: self.label(slice).name,
                file: Strings::EMPTY,
                line: None,
            });
            tree.add(node, self.within_selection(slice).self_dur);
            node_of.push(node);
        }
        tree
    }
}
