//! Puts each record into its table.

use std::hash::BuildHasher;

use tracewell_model::{MAX_TIME, Severity};

use super::Log;
use crate::legion::decode::Record;
use crate::legion::descriptions;
use crate::legion::tables::{Call, Callee, Fact, Input, Leg, Of, Operation, Sort, Work};
use crate::legion::vocabulary::{Field as F, Kind};

/// With any zero time added, this is still in range.
const LATEST: i64 = MAX_TIME / 2;

pub(super) fn bounded(time: u64) -> i64 {
    time.min(LATEST as u64) as i64
}

impl Log {
    #[inline]
    pub(super) fn add(&mut self, it: &Record) {
        let (kind, tables, node) = (it.kind, &mut self.tables, self.node.id);
        let (task, variant) = (it[F::TaskId], it[F::VariantId] as u32);
        let on_processor =
            |sort, code| Work { sort, code, variant, place: it[F::ProcId], ..Default::default() };
        let on_channel = |sort, code| Work {
            sort,
            code,
            variant: it[F::Reduction] as u32,
            place: node,
            extra: it[F::Size],
            ..Default::default()
        };
        let lifetime = [F::Start, F::Stop];
        match kind {
            Kind::TaskInfo | Kind::ImplicitTaskInfo | Kind::GpuTaskInfo => {
                tables.tasks.add(it[F::OpId], task);
                let sort =
                    if kind == Kind::ImplicitTaskInfo { Sort::ImplicitTask } else { Sort::Task };
                if self.work(it, lifetime, on_processor(sort, task)) && kind == Kind::GpuTaskInfo {
                    self.kernel(it);
                }
            }
            Kind::MetaInfo => {
                _ = self.work(it, lifetime, on_processor(Sort::MetaTask, it[F::LgId]))
            }
            Kind::MessageInfo => {
                _ = self.work(
                    it,
                    lifetime,
                    Work { extra: it[F::Spawn], ..on_processor(Sort::Message, it[F::LgId]) },
                )
            }
            Kind::ProfTaskInfo => _ = self.work(it, lifetime, on_processor(Sort::Profiling, 0)),
            Kind::AsyncEffectInfo => {
                _ = self.work(it, lifetime, on_processor(Sort::Effect, it[F::Provenance]))
            }
            Kind::CopyInfo => {
                _ = self.work(it, lifetime, on_channel(Sort::Copy, it[F::Collective]))
            }
            Kind::FillInfo => {
                _ = self.work(it, lifetime, on_channel(Sort::Fill, it[F::Collective]))
            }
            Kind::PartitionInfo => {
                _ = self.work(it, lifetime, on_channel(Sort::Partition, it[F::PartOp]))
            }
            Kind::InstTimelineInfo => {
                tables.facts.add(it[F::InstUid], Fact::Id(it[F::InstId]));
                let work = Work {
                    sort: Sort::Instance,
                    place: it[F::MemId],
                    finish: it[F::InstUid],
                    extra: it[F::Size],
                    ..Default::default()
                };
                self.work(it, [F::Ready, F::Destroy], work);
            }
            Kind::TaskWaitInfo => self.wait(it, None),
            Kind::MetaWaitInfo => self.wait(it, Some(it[F::LgId])),
            Kind::MapperCallInfo => self.call(it, Callee::Mapper(it[F::Kind] as u32)),
            Kind::RuntimeCallInfo => self.call(it, Callee::Runtime(it[F::Kind] as u32)),
            Kind::ApplicationCallInfo => self.call(it, Callee::Application(it[F::Provenance])),

            Kind::CopyInstInfo | Kind::FillInstInfo | Kind::PartitionInstInfo => {
                let fields = if kind == Kind::CopyInstInfo {
                    [F::SrcFid, F::DstFid]
                } else {
                    [F::FieldId; 2]
                };
                let leg = Leg {
                    memories: [it[F::Src], it[F::Dst]],
                    instances: [it[F::SrcInst], it[F::DstInst]],
                    fields: fields.map(|field| it[field] as u32),
                    hops: it[F::NumHops] as u32,
                    is_indirect: it[F::Indirect] != 0,
                };
                tables.legs.add(it[F::Fevent], leg);
            }
            Kind::EventMergerInfo | Kind::CompletionQueueInfo => {
                for field in [F::Pre0, F::Pre1, F::Pre2, F::Pre3]
                    .into_iter()
                    .filter(|&field| field == F::Pre0 || it[field] != 0)
                {
                    self.input(it, Some(F::Fevent), [F::Performed, field]);
                }
            }
            Kind::EventTriggerInfo | Kind::BarrierArrivalInfo => {
                self.input(it, Some(F::Fevent), [F::Performed, F::Precondition])
            }
            Kind::InstanceReadyInfo => {
                self.input(it, Some(F::InstUid), [F::Performed, F::Precondition])
            }
            Kind::ExternalEventInfo => self.input(it, None, [F::Trigger, F::Precondition]),
            Kind::EventWaitInfo => tables
                .wait_sites
                .add((it[F::Fevent], it[F::WaitEvent]), (it[F::BacktraceId], it[F::Provenance])),

            Kind::OperationInstance => {
                // Before format 1004 the text is here, not in a record of its own.
                let provenance = match it.bytes(F::Provenance) {
                    [] => it[F::Provenance],
                    text => {
                        let id = foldhash::fast::FixedState::default().hash_one(text);
                        tables
                            .texts
                            .entry(Of::Callee(Callee::Application(id)))
                            .or_insert_with(|| it.text(F::Provenance).into());
                        id
                    }
                };
                tables.operations.add(
                    it[F::OpId],
                    Operation { parent: it[F::ParentId], kind: it[F::Kind], provenance },
                );
            }
            Kind::MultiTask => tables.tasks.add(it[F::OpId], task),
            Kind::SliceOwner => tables.launches.add(it[F::OpId], it[F::ParentId]),
            Kind::PhysicalInstanceUsage => tables
                .uses
                .add(it[F::OpId], (it[F::IndexId] as i32, it[F::InstUid], it[F::FieldId] as u32)),
            Kind::MachineDesc | Kind::ZeroTime | Kind::RuntimeConfig => self.describe_node(it),
            _ => descriptions::add(tables, it),
        }
    }

    /// The times in two fields, unless they make no period.
    #[inline]
    pub(super) fn period(&mut self, it: &Record, [start, stop]: [F; 2]) -> Option<(i64, i64)> {
        let (start, stop) = (it[start], it[stop]);
        if start > stop || stop > LATEST as u64 {
            self.problems.add(Severity::Loss, "damaged_event", 1, Some(it.offset), || {
                "a record's times are reversed or out of range, and it was skipped".into()
            });
            return None;
        }
        self.node.end = self.node.end.max(stop as i64);
        Some((start as i64, stop as i64))
    }

    /// Adds `work` with the fields that all sorts share, and says whether it was kept.
    #[inline]
    fn work(&mut self, it: &Record, period: [F; 2], work: Work) -> bool {
        let Some((start, stop)) = self.period(it, period) else { return false };
        let not_after =
            |field, later: i64| if it[field] == 0 { later } else { bounded(it[field]).min(later) };
        let ready = not_after(F::Ready, start);
        self.tables.works.push(Work {
            op: it[F::OpId],
            create: not_after(F::Create, ready),
            ready,
            start,
            stop,
            creator: it[F::Creator],
            critical: it[F::Critical],
            finish: if work.sort == Sort::Instance { work.finish } else { it[F::Fevent] },
            ..work
        });
        true
    }

    fn kernel(&mut self, it: &Record) {
        // Taken on different streams, the two times of a very short kernel may be reversed.
        let fields = if it[F::GpuStart] > it[F::GpuStop] {
            [F::GpuStop; 2]
        } else {
            [F::GpuStart, F::GpuStop]
        };
        let Some((start, stop)) = self.period(it, fields) else { return };
        let start = if fields[0] == F::GpuStop { (start - 1).max(0) } else { start };
        let Some(task) = self.tables.works.last_mut() else { return };
        task.is_outlasted = stop > task.stop;
        let task = *task;
        let ready = task.stop.min(start);
        self.tables.works.push(Work {
            sort: Sort::Kernel,
            create: ready,
            ready,
            start,
            stop,
            creator: 0,
            critical: 0,
            finish: 0,
            ..task
        });
    }

    #[inline]
    fn call(&mut self, it: &Record, callee: Callee) {
        if let Some((start, stop)) = self.period(it, [F::Start, F::Stop]) {
            let mapper = (it[F::MapperId] as u32, it[F::MapperProc]);
            self.tables.calls.push(Call {
                callee,
                processor: it[F::ProcId],
                start,
                stop,
                caller: it[F::Fevent],
                op: it[F::OpId],
                mapper,
            });
        }
    }

    #[inline]
    fn input(&mut self, it: &Record, maker: Option<F>, [made, event]: [F; 2]) {
        if it[F::Result] != 0 {
            self.tables.inputs.push(Input {
                result: it[F::Result],
                maker: maker.map_or(0, |maker| it[maker]),
                made: bounded(it[made]),
                event: it[event],
                is_any: it.kind == Kind::CompletionQueueInfo,
            });
        }
    }
}
