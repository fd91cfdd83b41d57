//! Names tasks, instances and hardware. Anything that the log does not name is shown by its number.

use tracewell_model::{Kind, legion as category};

use super::channels::Channel;
use super::machine::Machine;
use super::path::Activity;
use super::tables::{Callee, Fact, Sort, Subject, Work};
use super::vocabulary::{MEMORIES, PARTITIONS, PROCESSORS, enum_name, node_of};

/// The most fields that an instance's name lists.
const MAX_NAMED_FIELDS: usize = 4;

impl Sort {
    pub fn class(self) -> (&'static str, Kind) {
        match self {
            Self::Task => (category::TASK, Kind::Task),
            Self::ImplicitTask => (category::IMPLICIT_TASK, Kind::Host),
            Self::Kernel => (category::KERNEL, Kind::Kernel),
            Self::MetaTask => (category::META_TASK, Kind::Host),
            Self::Message => (category::MESSAGE, Kind::Host),
            Self::Profiling => (category::PROFILING, Kind::Host),
            Self::Effect => ("effect", Kind::Annotation),
            Self::Copy => ("copy", Kind::Copy),
            Self::Fill => ("fill", Kind::Memset),
            Self::Partition => ("partition", Kind::Host),
            Self::Instance => ("instance", Kind::Annotation),
        }
    }
}

impl Callee {
    pub fn class(self) -> (&'static str, Kind) {
        match self {
            Self::Mapper(_) => (category::MAPPER_CALL, Kind::Host),
            Self::Runtime(_) => (category::RUNTIME_CALL, Kind::Host),
            Self::Application(_) => ("application call", Kind::Host),
        }
    }
}

impl Activity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "(running)",
            Self::Queued => "(ready, not yet run)",
            Self::Signalling => category::EVENT_LATENCY,
            Self::InTransit => category::IN_TRANSIT,
            Self::Unexplained => "(cause not logged)",
        }
    }
}

impl Machine {
    fn text_or(&self, of: Subject, what: &str, number: u64) -> String {
        self.tables.text(of).map_or_else(|| format!("{what} {number}"), str::to_owned)
    }

    pub fn task_name(&self, task: u64) -> String {
        self.tables
            .text(Subject::RenamedTask(task))
            .map_or_else(|| self.text_or(Subject::Task(task), "task", task), str::to_owned)
    }

    /// The name of the work's variant, or `None` if it is not a task.
    pub fn variant_name(&self, &Work { sort, code, variant, .. }: &Work) -> Option<String> {
        matches!(sort, Sort::Task | Sort::ImplicitTask | Sort::Kernel)
            .then(|| self.text_or(Subject::Variant(code, variant), "variant", variant.into()))
    }

    pub fn field_name(&self, space: u64, field: u32) -> String {
        self.text_or(Subject::Field(space, field), "field", field.into())
    }

    /// Its task's name, or else its kind's.
    pub fn operation_name(&self, op: u64) -> Option<String> {
        let of_kind = || {
            self.tables.operations.get(op).map(|operation| {
                self.text_or(Subject::OperationKind(operation.kind), "operation", operation.kind)
            })
        };
        self.tables.tasks.get(op).map(|&task| self.task_name(task)).or_else(of_kind)
    }

    pub fn callee_name(&self, callee: Callee) -> String {
        match callee {
            Callee::Mapper(kind) => {
                self.text_or(Subject::Callee(callee), "mapper call", kind.into())
            }
            Callee::Runtime(kind) => {
                self.text_or(Subject::Callee(callee), "runtime call", kind.into())
            }
            Callee::Application(id) => self
                .provenances
                .get(&id)
                .map_or("application call", |provenance| &provenance.text)
                .into(),
        }
    }

    pub fn work_name(&self, index: u32) -> String {
        let work = self.work(index);
        let kind = |memory| self.memory_kind(memory);
        match (work.sort, self.routes.get(&index).map(|route| route.channel)) {
            (Sort::Task | Sort::ImplicitTask | Sort::Kernel, _) => self.task_name(work.code),
            (Sort::MetaTask | Sort::Message, _) => {
                self.text_or(Subject::MetaTask(work.code), "meta task", work.code)
            }
            (Sort::Profiling, _) => "Profiler Response".into(),
            (Sort::Effect, _) => self.callee_name(Callee::Application(work.code)),
            (Sort::Instance, _) => self.instance_name(work.finish),
            (_, Some(Channel::Copy(from, to))) => format!(
                "{} {} to {}",
                if work.variant == 0 { "Copy" } else { "Reduce" },
                kind(from),
                kind(to)
            ),
            (_, Some(Channel::Gather(to))) => format!("Gather to {}", kind(to)),
            (_, Some(Channel::Scatter(from))) => format!("Scatter from {}", kind(from)),
            (_, Some(Channel::Fill(memory))) => format!("Fill {}", kind(memory)),
            (_, Some(Channel::Partition) | None) => enum_name(&PARTITIONS, work.code, "Partition"),
        }
    }

    /// Its region and the fields that have names. Futures and task buffers have no region.
    pub fn instance_name(&self, instance: u64) -> String {
        let facts = || self.tables.facts.all(instance);
        let region = facts().find_map(|fact| match *fact {
            Fact::Region { space, fields, tree } => Some(self.region_name(space, fields, tree)),
            _ => None,
        });
        let fields = facts().filter_map(|fact| match *fact {
            Fact::Field { space, field, .. } => self.tables.text(Subject::Field(space, field)),
            _ => None,
        });
        let (region, fields): (_, Vec<&str>) =
            (region.unwrap_or_else(|| "instance".into()), fields.take(MAX_NAMED_FIELDS).collect());
        if fields.is_empty() { region } else { format!("{region} {{{}}}", fields.join(", ")) }
    }

    /// Its own name, or that of the nearest region that it is part of.
    pub fn region_name(&self, space: u64, fields: u64, tree: u32) -> String {
        const MAX_DEPTH: usize = 16;
        let whole =
            |part: &u64| self.tables.partitioned.get(*self.tables.partitions.get(*part)?).copied();
        let named = std::iter::successors(Some(space), whole)
            .take(MAX_DEPTH)
            .find_map(|space| self.tables.text(Subject::Region(space, fields, tree)));
        named.map_or_else(|| format!("region {tree}"), str::to_owned)
    }

    pub fn processor_kind(&self, id: u64) -> String {
        self.tables
            .processors
            .get(&id)
            .map_or("Processor".into(), |&kind| enum_name(&PROCESSORS, kind, "Processor kind"))
    }

    pub fn memory_kind(&self, id: u64) -> String {
        self.tables
            .memories
            .get(&id)
            .map_or("Memory".into(), |&(kind, _)| enum_name(&MEMORIES, kind, "Memory kind"))
    }

    /// The name of a memory as seen from `node`.
    pub fn memory_name(&self, id: u64, node: u64) -> String {
        match (id, node_of(id)) {
            (0, _) => "unknown".into(),
            (_, own) if own == node => format!("{} {}", self.memory_kind(id), id & 0xff),
            (_, other) => format!("node {other} {} {}", self.memory_kind(id), id & 0xff),
        }
    }

    pub fn channel_name(&self, channel: Channel, node: u64) -> String {
        let name = |memory| self.memory_name(memory, node);
        match channel {
            Channel::Copy(from, to) => format!("{} to {}", name(from), name(to)),
            Channel::Gather(to) => format!("Gather to {}", name(to)),
            Channel::Scatter(from) => format!("Scatter from {}", name(from)),
            Channel::Fill(memory) => format!("Fill {}", name(memory)),
            Channel::Partition => "Partitioning".into(),
        }
    }
}
