//! Puts each record into its table.

use std::hash::BuildHasher;

use tracewell_model::{MAX_TIME, Severity};

use super::Log;
use crate::formats::legion::decode::Record;
use crate::formats::legion::descriptions;
use crate::formats::legion::tables::{
    Call, Callee, Fact, Input, Leg, Operation, Sort, Subject, Work,
};
use crate::formats::legion::vocabulary::{Field as F, Kind};

/// The latest time that is accepted. It stays in range after any zero time is added.
const MAX_LOG_TIME: i64 = MAX_TIME / 2;

pub(super) fn bounded(time: u64) -> i64 {
    time.min(MAX_LOG_TIME as u64) as i64
}

impl Log {
    #[inline]
    pub(super) fn add(&mut self, record: &Record) {
        let (kind, tables, node) = (record.kind, &mut self.tables, self.node.id);
        let (task, variant) = (record[F::TaskId], record[F::VariantId] as u32);
        let on_processor = |sort, code| Work {
            sort,
            code,
            variant,
            location: record[F::ProcId],
            ..Default::default()
        };
        let on_channel = |sort, code| Work {
            sort,
            code,
            variant: record[F::Reduction] as u32,
            location: node,
            extra: record[F::Size],
            ..Default::default()
        };
        let lifetime = [F::Start, F::Stop];
        match kind {
            Kind::TaskInfo | Kind::ImplicitTaskInfo | Kind::GpuTaskInfo => {
                tables.tasks.add(record[F::OpId], task);
                let sort =
                    if kind == Kind::ImplicitTaskInfo { Sort::ImplicitTask } else { Sort::Task };
                if self.work(record, lifetime, on_processor(sort, task))
                    && kind == Kind::GpuTaskInfo
                {
                    self.kernel(record);
                }
            }
            Kind::MetaInfo => {
                _ = self.work(record, lifetime, on_processor(Sort::MetaTask, record[F::LgId]))
            }
            Kind::MessageInfo => {
                _ = self.work(
                    record,
                    lifetime,
                    Work {
                        extra: record[F::Spawn],
                        ..on_processor(Sort::Message, record[F::LgId])
                    },
                )
            }
            Kind::ProfTaskInfo => _ = self.work(record, lifetime, on_processor(Sort::Profiling, 0)),
            Kind::AsyncEffectInfo => {
                _ = self.work(record, lifetime, on_processor(Sort::Effect, record[F::Provenance]))
            }
            Kind::CopyInfo => {
                _ = self.work(record, lifetime, on_channel(Sort::Copy, record[F::Collective]))
            }
            Kind::FillInfo => {
                _ = self.work(record, lifetime, on_channel(Sort::Fill, record[F::Collective]))
            }
            Kind::PartitionInfo => {
                _ = self.work(record, lifetime, on_channel(Sort::Partition, record[F::PartOp]))
            }
            Kind::InstTimelineInfo => {
                tables.facts.add(record[F::InstUid], Fact::Id(record[F::InstId]));
                let work = Work {
                    sort: Sort::Instance,
                    location: record[F::MemId],
                    finish: record[F::InstUid],
                    extra: record[F::Size],
                    ..Default::default()
                };
                self.work(record, [F::Ready, F::Destroy], work);
            }
            Kind::TaskWaitInfo => self.wait(record, None),
            Kind::MetaWaitInfo => self.wait(record, Some(record[F::LgId])),
            Kind::MapperCallInfo => self.call(record, Callee::Mapper(record[F::Kind] as u32)),
            Kind::RuntimeCallInfo => self.call(record, Callee::Runtime(record[F::Kind] as u32)),
            Kind::ApplicationCallInfo => {
                self.call(record, Callee::Application(record[F::Provenance]))
            }

            Kind::CopyInstInfo | Kind::FillInstInfo | Kind::PartitionInstInfo => {
                let fields = if kind == Kind::CopyInstInfo {
                    [F::SrcFid, F::DstFid]
                } else {
                    [F::FieldId; 2]
                };
                let leg = Leg {
                    memories: [record[F::Src], record[F::Dst]],
                    instances: [record[F::SrcInst], record[F::DstInst]],
                    fields: fields.map(|field| record[field] as u32),
                    hops: record[F::NumHops] as u32,
                    is_indirect: record[F::Indirect] != 0,
                };
                tables.legs.add(record[F::Fevent], leg);
            }
            Kind::EventMergerInfo | Kind::CompletionQueueInfo => {
                for field in [F::Pre0, F::Pre1, F::Pre2, F::Pre3]
                    .into_iter()
                    .filter(|&field| field == F::Pre0 || record[field] != 0)
                {
                    self.input(record, Some(F::Fevent), [F::Performed, field]);
                }
            }
            Kind::EventTriggerInfo | Kind::BarrierArrivalInfo => {
                self.input(record, Some(F::Fevent), [F::Performed, F::Precondition])
            }
            Kind::InstanceReadyInfo => {
                self.input(record, Some(F::InstUid), [F::Performed, F::Precondition])
            }
            Kind::ExternalEventInfo => self.input(record, None, [F::Trigger, F::Precondition]),
            Kind::EventWaitInfo => tables.wait_sites.add(
                (record[F::Fevent], record[F::WaitEvent]),
                (record[F::BacktraceId], record[F::Provenance]),
            ),

            Kind::OperationInstance => {
                // Before format 1004 the text is here, not in a record of its own.
                let provenance = match record.bytes(F::Provenance) {
                    [] => record[F::Provenance],
                    text => {
                        let id = foldhash::fast::FixedState::default().hash_one(text);
                        tables
                            .texts
                            .entry(Subject::Callee(Callee::Application(id)))
                            .or_insert_with(|| record.text(F::Provenance).into());
                        id
                    }
                };
                tables.operations.add(
                    record[F::OpId],
                    Operation { parent: record[F::ParentId], kind: record[F::Kind], provenance },
                );
            }
            Kind::MultiTask => tables.tasks.add(record[F::OpId], task),
            Kind::SliceOwner => tables.launches.add(record[F::OpId], record[F::ParentId]),
            Kind::PhysicalInstanceUsage => tables.uses.add(
                record[F::OpId],
                (record[F::IndexId] as i32, record[F::InstUid], record[F::FieldId] as u32),
            ),
            Kind::MachineDesc | Kind::ZeroTime | Kind::RuntimeConfig => self.describe_node(record),
            _ => descriptions::add(tables, record),
        }
    }

    /// The times in two fields, unless they make no period.
    #[inline]
    pub(super) fn period(&mut self, record: &Record, [start, stop]: [F; 2]) -> Option<(i64, i64)> {
        let (start, stop) = (record[start], record[stop]);
        if start > stop || stop > MAX_LOG_TIME as u64 {
            self.problems.add(Severity::Loss, "damaged_event", 1, Some(record.offset), || {
                "a record's times are reversed or out of range, and it was skipped".into()
            });
            return None;
        }
        self.node.end = self.node.end.max(stop as i64);
        Some((start as i64, stop as i64))
    }

    /// Adds `work` with the fields that all sorts share, and says whether it was kept.
    #[inline]
    fn work(&mut self, record: &Record, period: [F; 2], work: Work) -> bool {
        let Some((start, stop)) = self.period(record, period) else { return false };
        let not_after = |field, later: i64| {
            if record[field] == 0 { later } else { bounded(record[field]).min(later) }
        };
        let ready = not_after(F::Ready, start);
        self.tables.works.push(Work {
            op: record[F::OpId],
            create: not_after(F::Create, ready),
            ready,
            start,
            stop,
            creator: record[F::Creator],
            critical: record[F::Critical],
            finish: if work.sort == Sort::Instance { work.finish } else { record[F::Fevent] },
            ..work
        });
        true
    }

    fn kernel(&mut self, record: &Record) {
        // Taken on different streams, the two times of a very short kernel may be reversed.
        let fields = if record[F::GpuStart] > record[F::GpuStop] {
            [F::GpuStop; 2]
        } else {
            [F::GpuStart, F::GpuStop]
        };
        let Some((start, stop)) = self.period(record, fields) else { return };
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
    fn call(&mut self, record: &Record, callee: Callee) {
        if let Some((start, stop)) = self.period(record, [F::Start, F::Stop]) {
            let mapper = (record[F::MapperId] as u32, record[F::MapperProc]);
            self.tables.calls.push(Call {
                callee,
                processor: record[F::ProcId],
                start,
                stop,
                caller: record[F::Fevent],
                op: record[F::OpId],
                mapper,
            });
        }
    }

    #[inline]
    fn input(&mut self, record: &Record, maker: Option<F>, [made, event]: [F; 2]) {
        if record[F::Result] != 0 {
            self.tables.inputs.push(Input {
                result: record[F::Result],
                maker: maker.map_or(0, |maker| record[maker]),
                made: bounded(record[made]),
                event: record[event],
                is_any: record.kind == Kind::CompletionQueueInfo,
            });
        }
    }
}
