//! Gives every slice its track and label, and every group of tracks its utilisation.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use tracewell_model::parsed::ParsedTrack;
use tracewell_model::{Kind, NONE, Names, TrackKind};

use super::channels::Channel;
use super::lanes::{self, Item};
use super::machine::Machine;
use super::tables::{Fact, Sort};
use super::utilisation::{self, Point};
use super::vocabulary::{GPU, ON_GPU, node_of};

/// Kinds of processor in the order shown: the program's own first, and the runtime's last.
const PROCESSOR_ORDER: [u64; 7] = [0, 8, 2, 7, 1, 4, 3];

/// Tracks that share a counter, in the order shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Group {
    Processors { order: usize, kind: Option<u64>, is_device: bool },
    Memory(u64),
    Channel(Channel),
}

/// A node, a group, and a processor in that.
type TrackKey = (u64, Group, u64);

/// The items of each track.
pub(super) struct Sorted<'a> {
    machine: &'a Machine,
    items: Vec<Vec<Item>>,
    by_key: BTreeMap<TrackKey, usize>,
    processors: HashMap<(u64, bool), usize>,
    /// The label of each work.
    pub labels: Vec<u32>,
}

impl<'a> Sorted<'a> {
    pub fn new(machine: &'a Machine, names: &mut Names) -> Self {
        let mut sorted = Self {
            machine,
            items: Vec::new(),
            by_key: BTreeMap::new(),
            processors: HashMap::default(),
            labels: Vec::with_capacity(machine.tables.works.len()),
        };
        sorted.add_works(names);
        sorted.add_calls(names);
        let labels = ["waiting", "ready"].map(|phase| names.intern(phase, phase, Kind::Wait));
        for (wait, event) in
            machine.tables.waits.iter().zip((machine.first_phase() as u32..).step_by(2))
        {
            let track = sorted.processor(machine.work(wait.owner).location, false);
            let phases = [
                (wait.start, wait.ready, labels[0], event),
                (wait.ready, wait.end, labels[1], event + 1),
            ];
            for (start, stop, label, event) in
                phases.into_iter().filter(|(start, stop, ..)| start < stop)
            {
                sorted.items[track].push(Item {
                    start,
                    stop,
                    label,
                    event,
                    family: wait.owner,
                    depth: 0,
                });
            }
        }
        sorted
    }

    fn track(&mut self, key: TrackKey) -> usize {
        *self.by_key.entry(key).or_insert_with(|| {
            self.items.push(Vec::new());
            self.items.len() - 1
        })
    }

    #[inline]
    fn processor(&mut self, id: u64, is_device: bool) -> usize {
        if let Some(&track) = self.processors.get(&(id, is_device)) {
            return track;
        }
        let kind = self.machine.tables.processors.get(&id).copied();
        let order = PROCESSOR_ORDER
            .iter()
            .position(|&other| Some(other) == kind)
            .unwrap_or(PROCESSOR_ORDER.len());
        let track = self.track((node_of(id), Group::Processors { order, kind, is_device }, id));
        *self.processors.entry((id, is_device)).or_insert(track)
    }

    fn add_works(&mut self, names: &mut Names) {
        let (machine, mut labels) = (self.machine, HashMap::default());
        for (work, event) in machine.tables.works.iter().zip(0..) {
            let label = || {
                let (category, kind) = work.sort.class();
                names.intern(&machine.work_name(event), category, kind)
            };
            let (track, label) = match work.sort {
                Sort::Instance => {
                    // Most have no region, and so share a name.
                    let has_region = machine
                        .tables
                        .facts
                        .all(work.finish)
                        .any(|fact| matches!(fact, Fact::Region { .. }));
                    let label = *labels
                        .entry((work.sort, if has_region { work.finish } else { 0 }, None))
                        .or_insert_with(label);
                    (self.track((node_of(work.location), Group::Memory(work.location), 0)), label)
                }
                Sort::Copy | Sort::Fill | Sort::Partition => {
                    let route = &machine.routes[&event];
                    let code =
                        if work.sort == Sort::Partition { work.code } else { work.variant.into() };
                    let label =
                        *labels.entry((work.sort, code, Some(route.channel))).or_insert_with(label);
                    (self.track((route.node, Group::Channel(route.channel), 0)), label)
                }
                sort => (
                    self.processor(work.location, sort == Sort::Kernel),
                    *labels.entry((sort, work.code, None)).or_insert_with(label),
                ),
            };
            self.labels.push(label);
            self.items[track].push(Item {
                start: work.start,
                stop: work.stop,
                label,
                event,
                family: event,
                depth: 0,
            });
        }
    }

    fn add_calls(&mut self, names: &mut Names) {
        let (machine, mut labels, mut orphans) =
            (self.machine, HashMap::default(), HashMap::default());
        for ((call, &caller), event) in
            machine.tables.calls.iter().zip(&machine.callers).zip(machine.first_call() as u32..)
        {
            let label = *labels.entry(call.callee).or_insert_with(|| {
                let (category, kind) = call.callee.class();
                names.intern(&machine.callee_name(call.callee), category, kind)
            });
            // The calls of a task that the log lacks still nest in one another.
            let spare = NONE - orphans.len() as u32;
            let family =
                if caller == NONE { *orphans.entry(call.caller).or_insert(spare) } else { caller };
            let track = self.processor(call.processor, false);
            self.items[track].push(Item {
                start: call.start,
                stop: call.stop,
                label,
                event,
                family,
                depth: 0,
            });
        }
    }

    /// Each track with its node, in the order shown. A group's counter comes before its tracks.
    pub fn into_tracks(mut self) -> Vec<(u64, ParsedTrack)> {
        let by_key: Vec<(TrackKey, Vec<Item>)> = self
            .by_key
            .iter()
            .map(|(&key, &at)| (key, std::mem::take(&mut self.items[at])))
            .collect();
        let mut laid_out: Vec<(TrackKey, ParsedTrack, Vec<Point>)> =
            (by_key.into_par_iter().with_max_len(1))
                .map(|(key, mut items)| {
                    let mut track = self.describe(key);
                    let trees = lanes::nest(&mut items);
                    lanes::lay_out(&items, &trees, &mut track);
                    (key, track, self.changes(key.1, &items, &trees))
                })
                .collect();
        let groups = laid_out.par_chunk_by_mut(|a, b| (a.0.0, a.0.1) == (b.0.0, b.0.1));
        let tracks = groups.flat_map_iter(|members| {
            let (key @ (node, ..), used) = (members[0].0, members.len());
            let changes =
                members.iter_mut().flat_map(|member| std::mem::take(&mut member.2)).collect();
            let counter = self.counter(key, used, changes);
            [counter]
                .into_iter()
                .chain(members.iter_mut().map(|member| std::mem::take(&mut member.1)))
                .map(move |track| (node, track))
        });
        tracks.collect()
    }

    /// A memory counts bytes. A processor or a channel is busy while anything on it is not waiting.
    fn changes(&self, group: Group, items: &[Item], trees: &[std::ops::Range<u32>]) -> Vec<Point> {
        let (mut changes, first_phase) =
            (Vec::with_capacity(2 * trees.len()), self.machine.first_phase() as u32);
        for item in trees.iter().flat_map(|tree| &items[tree.start as usize..tree.end as usize]) {
            let amount = match group {
                Group::Memory(_) => self.machine.work(item.event).extra.min(i64::MAX as u64) as i64,
                _ if item.event >= first_phase => -i64::from(item.depth > 0),
                _ => i64::from(item.depth == 0),
            };
            if amount != 0 {
                changes.extend([(item.start, amount), (item.stop, -amount)]);
            }
        }
        if matches!(group, Group::Memory(_)) { changes } else { utilisation::busy(changes) }
    }

    /// The processors of one kind on a node.
    fn processors_like(&self, node: u64, kind: Option<u64>) -> impl Iterator<Item = u64> {
        let first = (0x1d << 56) | (node << 40);
        self.machine
            .tables
            .processors
            .range(first..first + (1 << 40))
            .filter(move |&(_, &other)| Some(other) == kind)
            .map(|(&id, _)| id)
    }

    /// A GPU's index among those of its node.
    fn device(&self, processor: u64) -> Option<i64> {
        self.processors_like(node_of(processor), Some(GPU))
            .position(|id| id == processor)
            .map(|at| at as i64)
    }

    fn describe(&self, (node, group, id): TrackKey) -> ParsedTrack {
        let (machine, tables) = (self.machine, &self.machine.tables);
        let (name, tid, device) = match group {
            Group::Processors { kind, is_device, .. } => {
                let name = format!(
                    "{} {}{}",
                    machine.processor_kind(id),
                    id & 0xfff,
                    side(kind, is_device)
                );
                (name, Some(format!("{id:#x}")), self.device(id).filter(|_| is_device))
            }
            Group::Memory(id) => (
                format!("{} memory {}", machine.memory_kind(id), id & 0xff),
                Some(format!("{id:#x}")),
                None,
            ),
            Group::Channel(channel) => {
                let on_gpu = channel.memories().find(|&id| {
                    node_of(id) == node
                        && tables.memories.get(&id).is_some_and(|(kind, _)| ON_GPU.contains(kind))
                });
                (
                    machine.channel_name(channel, node),
                    None,
                    on_gpu.and_then(|id| self.device(tables.nearest.get(&id)?.1)),
                )
            }
        };
        ParsedTrack { kind: TrackKind::Async, name: Some(name), tid, device, ..Default::default() }
    }

    fn counter(
        &self,
        key @ (node, group, id): TrackKey,
        used: usize,
        changes: Vec<Point>,
    ) -> ParsedTrack {
        let own_name = || self.describe(key).name.unwrap_or_default();
        let (name, whole) = match group {
            Group::Processors { kind, is_device, .. } => (
                self.machine.processor_kind(id) + side(kind, is_device),
                self.processors_like(node, kind).count().max(used) as u64,
            ),
            Group::Memory(id) => (
                own_name(),
                self.machine.tables.memories.get(&id).map_or(0, |&(_, capacity)| capacity),
            ),
            Group::Channel(_) => (own_name(), 1),
        };
        ParsedTrack {
            kind: TrackKind::Counter,
            name: Some(name + " utilisation"),
            values: utilisation::shares(changes, whole),
            ..Default::default()
        }
    }
}

fn side(kind: Option<u64>, is_device: bool) -> &'static str {
    match kind {
        _ if is_device => " device",
        Some(GPU) => " host",
        _ => "",
    }
}
