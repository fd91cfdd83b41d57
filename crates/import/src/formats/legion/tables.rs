//! The tables that hold the records of one log, or of all logs of a run. Times count from the node's zero.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Sort {
    #[default]
    Task,
    ImplicitTask,
    /// The device side of the task just before it.
    Kernel,
    MetaTask,
    Message,
    Profiling,
    Effect,
    Copy,
    Fill,
    Partition,
    Instance,
}

/// A slice on a processor, a channel or a memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub sort: Sort,
    /// A further slice of a copy or a fill that takes several channels.
    pub is_repeat: bool,
    /// A GPU task whose kernel stops after it.
    pub is_outlasted: bool,
    /// A task's variant, or a copy's reduction operator.
    pub variant: u32,
    /// Which task, meta task or partition it is; an effect's provenance; or a copy's collective.
    pub code: u64,
    /// The id of its processor or memory. On a channel, the node that logged it.
    pub location: u64,
    pub op: u64,
    /// This time and the next three are in ascending order.
    pub create: i64,
    pub ready: i64,
    pub start: i64,
    pub stop: i64,
    /// Events, or 0: the one that its maker finishes with, that it waited for, and that it finishes with.
    pub creator: u64,
    pub critical: u64,
    pub finish: u64,
    /// Its size in bytes or, for a message, when it was sent.
    pub extra: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    Mapper(u32),
    Runtime(u32),
    /// A call of the application, identified by its provenance.
    Application(u64),
}

pub(super) struct Call {
    pub callee: Callee,
    pub processor: u64,
    pub start: i64,
    pub stop: i64,
    /// The event that its task finishes with, or 0 in logs before format 1002.
    pub caller: u64,
    /// Only a mapper call has these.
    pub op: u64,
    pub mapper: (u32, u64),
}

pub(super) struct Wait {
    /// An index into the works.
    pub owner: u32,
    pub start: i64,
    pub ready: i64,
    pub end: i64,
    pub event: u64,
}

/// One input of an event that no work finishes with.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub result: u64,
    /// The event that the work which made it finishes with, or 0.
    pub maker: u64,
    pub made: i64,
    /// An event, or 0.
    pub event: u64,
    /// Whether the first input to fire is enough.
    pub is_any: bool,
}

/// One field that a copy, a fill or a partition touches. Each pair is the source and the destination.
#[derive(Clone, Copy, Default)]
pub(super) struct Leg {
    pub memories: [u64; 2],
    pub instances: [u64; 2],
    pub fields: [u32; 2],
    pub hops: u32,
    /// It holds the addresses for the legs that follow.
    pub is_indirect: bool,
}

pub(super) struct Operation {
    pub parent: u64,
    pub kind: u64,
    pub provenance: u64,
}

/// Something that is known of an instance.
#[derive(Clone, Copy)]
pub(super) enum Fact {
    Id(u64),
    Region { space: u64, fields: u64, tree: u32 },
    Extent(u64),
    Field { space: u64, field: u32, alignment: Option<u32> },
    Dimension { position: u32, kind: u32 },
}

/// What a text describes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Task(u64),
    /// A name that takes precedence over [`Self::Task`].
    RenamedTask(u64),
    Variant(u64, u32),
    MetaTask(u64),
    Callee(Callee),
    Mapper(u32, u64),
    OperationKind(u64),
    Backtrace(u64),
    Field(u64, u32),
    FieldSpace(u64),
    IndexSpace(u64),
    Partition(u64),
    Region(u64, u64, u32),
    Bounds(u64),
    Sparsity(u64),
}

/// Rows that are gathered in any order, sorted once, and then looked up.
pub(super) struct Keyed<K, V>(pub Vec<(K, V)>);

impl<K, V> Default for Keyed<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Ord + Copy + Send, V: Send> Keyed<K, V> {
    #[inline]
    pub fn add(&mut self, key: K, value: V) {
        self.0.push((key, value));
    }

    fn join(&mut self, others: impl Iterator<Item = Self>) {
        others.for_each(|other| self.0.extend(other.0));
        self.0.par_sort_by_key(|&(key, _)| key);
    }

    /// In the order of the log.
    pub fn all(&self, key: K) -> impl Iterator<Item = &V> {
        let later = &self.0[self.0.partition_point(|row| row.0 < key)..];
        later.iter().take_while(move |row| row.0 == key).map(|row| &row.1)
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.all(key).next()
    }
}

#[derive(Default)]
pub(super) struct Tables {
    pub works: Vec<Work>,
    pub calls: Vec<Call>,
    /// Once joined, by owner and time.
    pub waits: Vec<Wait>,
    /// The kind of each processor; the kind and capacity of each memory.
    pub processors: BTreeMap<u64, u64>,
    pub memories: BTreeMap<u64, (u64, u64)>,
    /// For each memory, the processor with the most bandwidth to it, after that bandwidth.
    pub nearest: HashMap<u64, (u64, u64)>,
    pub texts: HashMap<Subject, Box<str>>,
    pub inputs: Vec<Input>,
    /// By the event that their work finishes with.
    pub legs: Keyed<u64, Leg>,
    /// By instance.
    pub facts: Keyed<u64, Fact>,
    /// The partition of each subspace, and the index space of each partition.
    pub partitions: Keyed<u64, u64>,
    pub partitioned: Keyed<u64, u64>,
    /// These four are by operation: itself, its launch, its task, and its requirements' instances and fields.
    pub operations: Keyed<u64, Operation>,
    pub launches: Keyed<u64, u64>,
    pub tasks: Keyed<u64, u64>,
    pub uses: Keyed<u64, (i32, u64, u32)>,
    /// The backtrace and the provenance, by the waiting task's event and the one that it waits for.
    pub wait_sites: Keyed<(u64, u64), (u64, u64)>,
}

impl Tables {
    /// Adds the other logs of the run, and sorts what is looked up.
    pub fn join(&mut self, mut others: Vec<Self>) {
        for other in &mut others {
            let first = self.works.len() as u32;
            self.works.extend(std::mem::take(&mut other.works));
            self.calls.extend(std::mem::take(&mut other.calls));
            self.waits.extend(
                std::mem::take(&mut other.waits)
                    .into_iter()
                    .map(|wait| Wait { owner: wait.owner + first, ..wait }),
            );
            self.inputs.extend(std::mem::take(&mut other.inputs));
            self.processors.append(&mut other.processors);
            self.memories.append(&mut other.memories);
            self.nearest.extend(other.nearest.drain());
            for (of, text) in other.texts.drain() {
                self.texts.entry(of).or_insert(text);
            }
        }
        self.waits.sort_by_key(|wait| (wait.owner, wait.start));
        macro_rules! join {
            ($($table:ident)*) => {
                rayon::scope(|scope| {$(
                    let parts: Vec<_> = others.iter_mut().map(|other| std::mem::take(&mut other.$table)).collect();
                    scope.spawn(|_| self.$table.join(parts.into_iter()));
                )*})
            };
        }
        join!(legs facts partitions partitioned operations launches tasks uses wait_sites);
    }

    pub fn text(&self, of: Subject) -> Option<&str> {
        self.texts.get(&of).map(|text| &**text).filter(|text| !text.is_empty())
    }

    pub fn waits_of(&self, work: u32) -> &[Wait] {
        let before = |work: u32| self.waits.partition_point(|wait| wait.owner < work);
        &self.waits[before(work)..before(work + 1)]
    }
}
