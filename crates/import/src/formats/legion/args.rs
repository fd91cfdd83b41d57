//! Writes a slice's arguments from the machine's tables, when they are asked for.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use tracewell_io::json::{Object, put, shared_text};
use tracewell_model::args::{Args, Unpack};

use super::channels::Route;
use super::machine::Machine;
use super::tables::{Call, Callee, Fact, Leg, Sort, Subject, Wait};
use super::vocabulary::{DIMENSIONS, enum_name};

const VARIANT: &str = "variant";
const BLOCK_EVENTS: usize = 128;
/// A longer list is cut, and ends in an ellipsis.
const MAX_LISTED: usize = 64;
/// A point task belongs to a slice of a launch, which may be sliced again.
const MAX_SLICING_DEPTH: usize = 8;

struct Block(Arc<Machine>, Range<usize>);

impl std::fmt::Debug for Block {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.1.fmt(formatter)
    }
}

pub(super) fn lazy(machine: Machine, events: usize) -> Args {
    let (machine, mut args) = (Arc::new(machine), Args::default());
    for first in (0..events).step_by(BLOCK_EVENTS) {
        let end = (first + BLOCK_EVENTS).min(events);
        args.push_packed(first as u32..end as u32, Box::new(Block(machine.clone(), first..end)));
    }
    args
}

impl Unpack for Block {
    fn unpack(&self, raw: &mut Vec<u8>) {
        let machine = &*self.0;
        let mut writer = Writer { machine, object: Object::default() };
        for event in self.1.clone() {
            if let Some(at) = event.checked_sub(machine.first_interval()) {
                writer.interval(machine.path[at]);
            } else if let Some(at) = event.checked_sub(machine.first_phase()) {
                writer.wait(&machine.tables.waits[at / 2], at % 2 == 0);
            } else if let Some(at) = event.checked_sub(machine.first_call()) {
                writer.call(&machine.tables.calls[at]);
            } else {
                writer.work(event as u32);
            }
            raw.extend_from_slice(writer.object.close());
            raw.push(0);
            writer.object.clear();
        }
    }

    fn shortcut(&self, index: usize, key: &str) -> Option<String> {
        self.0
            .variant_name(self.0.tables.works.get(self.1.start + index).filter(|_| key == VARIANT)?)
    }
}

struct Writer<'a> {
    machine: &'a Machine,
    object: Object,
}

fn hex(id: u64) -> String {
    format!("{id:#x}")
}

impl Writer<'_> {
    fn number(&mut self, key: &str, value: impl Serialize) {
        put(self.object.plain_key(key), value);
    }

    fn text(&mut self, key: &str, text: Option<impl AsRef<str>>) {
        if let Some(text) = text {
            self.object.plain_key(key).extend(shared_text(text.as_ref()));
        }
    }

    fn list(&mut self, key: &str, items: impl Iterator<Item = String>) {
        let mut items: Vec<String> = items.take(MAX_LISTED + 1).collect();
        items.get_mut(MAX_LISTED).into_iter().for_each(|last| *last = "…".into());
        self.text(key, (!items.is_empty()).then(|| items.join("; ")));
    }

    fn provenance(&mut self, id: u64) {
        self.machine
            .provenances
            .get(&id)
            .into_iter()
            .for_each(|provenance| self.object.share(&provenance.args));
    }

    /// `is_itself` for a task, which is its operation and so has its name already.
    fn operation(&mut self, op: u64, is_itself: bool) {
        let (machine, tables) = (self.machine, &self.machine.tables);
        if op == 0 {
            return;
        }
        self.number("op_id", op);
        if !is_itself {
            self.text("operation", machine.operation_name(op));
        }
        let launches = std::iter::successors(Some(op), |&op| tables.launches.get(op).copied())
            .take(MAX_SLICING_DEPTH);
        let (mut parent, mut provenance, mut launch) = (None, None, op);
        for op in launches {
            let operation = tables.operations.get(op);
            parent = parent.or(operation
                .map(|operation| operation.parent)
                .filter(|parent| ![0, u64::MAX].contains(parent)));
            provenance = provenance
                .or(operation.map(|operation| operation.provenance).filter(|&id| id != 0));
            launch = op;
        }
        if launch != op {
            self.number("launch_op_id", launch);
        }
        if let Some(parent) = parent {
            self.number("parent_op_id", parent);
            self.text("parent", machine.operation_name(parent));
        }
        provenance.into_iter().for_each(|id| self.provenance(id));
    }

    fn work(&mut self, index: u32) {
        let (machine, work) = (self.machine, self.machine.work(index));
        let variant = machine.variant_name(work);
        self.text(VARIANT, variant.as_ref());
        self.operation(work.op, variant.is_some());
        if !matches!(work.sort, Sort::Kernel | Sort::Profiling | Sort::Effect) {
            self.number("deferred_ns", work.ready - work.create);
            if work.sort != Sort::Instance {
                self.number("delayed_ns", work.start - work.ready);
            }
        }
        match work.sort {
            Sort::Task | Sort::ImplicitTask => {
                let used = |&(index, instance, field): &(i32, u64, u32)| {
                    format!("{index}: {}", self.machine.field_of(instance, field))
                };
                let uses: Vec<String> =
                    machine.tables.uses.all(work.op).take(MAX_LISTED + 1).map(used).collect();
                self.list("requirements", uses.into_iter());
            }
            Sort::Message if work.extra != 0 => {
                self.number("latency_ns", work.create.saturating_sub_unsigned(work.extra))
            }
            Sort::Instance => self.instance(work.finish, work.extra),
            _ => {}
        }
        if let Some(route) = machine.routes.get(&index) {
            if work.sort != Sort::Partition {
                // The log gives one size for all channels together.
                self.number(if work.is_repeat { "shared_bytes" } else { "bytes" }, work.extra);
                for (key, value) in [("collective", work.code), ("reduction", work.variant.into())]
                {
                    (value != 0).then(|| self.number(key, value));
                }
            }
            self.route(route);
        }
    }

    fn route(&mut self, route: &Route) {
        let (machine, legs) = (self.machine, &self.machine.tables.legs.0);
        let sides = |leg: &Leg| {
            let sides = (0..2)
                .filter(|&side| leg.instances[side] != 0)
                .map(|side| machine.field_of(leg.instances[side], leg.fields[side]));
            sides.collect::<Vec<_>>().join(" to ")
        };
        let own = || legs[route.legs.clone()].iter().map(|(_, leg)| leg);
        self.list("fields", own().map(sides));
        self.text("addresses", route.addresses.map(|at| sides(&legs[at].1)));
        own()
            .map(|leg| leg.hops)
            .max()
            .filter(|&hops| hops > 0)
            .into_iter()
            .for_each(|hops| self.number("hops", hops));
    }

    fn instance(&mut self, instance: u64, bytes: u64) {
        let (machine, tables) = (self.machine, &self.machine.tables);
        let facts = || tables.facts.all(instance).copied();
        self.number("bytes", bytes);
        self.text("instance", machine.instance_id(instance));
        let extent = |space| {
            [Subject::Bounds(space), Subject::Sparsity(space)]
                .into_iter()
                .filter_map(|of| tables.text(of))
                .collect::<Vec<_>>()
        };
        let region = |fact| {
            let Fact::Region { space, fields, tree } = fact else { return None };
            let (name, partition) =
                (machine.region_name(space, fields, tree), tables.partitions.get(space));
            let names = [
                partition.map(|&id| Subject::Partition(id)),
                Some(Subject::IndexSpace(space)),
                Some(Subject::FieldSpace(fields)),
            ];
            let names = names.into_iter().filter_map(|of| tables.text(of?));
            Some(
                [&*name]
                    .into_iter()
                    .chain(names)
                    .chain(extent(space))
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        self.list("regions", facts().filter_map(region));
        let bounds = facts().filter_map(|fact| {
            if let Fact::Extent(space) = fact { Some(extent(space).join(" ")) } else { None }
        });
        self.list("bounds", bounds.filter(|bounds| !bounds.is_empty()));
        let field = |fact| {
            let Fact::Field { space, field, alignment } = fact else { return None };
            Some(
                machine.field_name(space, field)
                    + &alignment.map(|bytes| format!(" aligned to {bytes}")).unwrap_or_default(),
            )
        };
        self.list("fields", facts().filter_map(field));
        let mut order: Vec<_> = facts()
            .filter_map(|fact| {
                if let Fact::Dimension { position, kind } = fact {
                    Some((position, kind))
                } else {
                    None
                }
            })
            .collect();
        order.sort_unstable();
        self.list(
            "layout",
            order.into_iter().map(|(_, kind)| enum_name(&DIMENSIONS, kind.into(), "dimension")),
        );
    }

    fn call(&mut self, call: &Call) {
        match call.callee {
            Callee::Mapper(_) => {
                self.text(
                    "mapper",
                    self.machine.tables.text(Subject::Mapper(call.mapper.0, call.mapper.1)),
                );
                self.operation(call.op, false);
            }
            Callee::Application(id) => self.provenance(id),
            Callee::Runtime(_) => {}
        }
    }

    fn wait(&mut self, wait: &Wait, is_first_phase: bool) {
        let tables = &self.machine.tables;
        if is_first_phase && wait.event != 0 {
            self.text("event", Some(hex(wait.event)));
            if let Some(&(backtrace, provenance)) =
                tables.wait_sites.get((self.machine.work(wait.owner).finish, wait.event))
            {
                self.provenance(provenance);
                self.text("backtrace", tables.text(Subject::Backtrace(backtrace)));
            }
        }
    }

    fn interval(&mut self, work: u32) {
        self.text("work", Some(self.machine.work_name(work)));
        self.text("work_category", Some(self.machine.work(work).sort.class().0));
        self.operation(self.machine.work(work).op, true);
    }
}

impl Machine {
    fn instance_id(&self, instance: u64) -> Option<String> {
        self.tables
            .facts
            .all(instance)
            .take(MAX_LISTED * MAX_LISTED)
            .find_map(|fact| if let Fact::Id(id) = fact { Some(hex(*id)) } else { None })
    }

    /// `region.field (instance)`.
    fn field_of(&self, instance: u64, field: u32) -> String {
        let region =
            self.tables.facts.all(instance).take(MAX_LISTED * MAX_LISTED).find_map(|fact| {
                match *fact {
                    Fact::Region { space, fields, tree } => Some(format!(
                        "{}, {}",
                        self.region_name(space, fields, tree),
                        self.field_name(fields, field)
                    )),
                    _ => None,
                }
            });
        let id = self.instance_id(instance).map(|id| format!(" in {id}")).unwrap_or_default();
        region.unwrap_or_else(|| format!("field {field}")) + &id
    }
}
