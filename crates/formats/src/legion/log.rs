//! Reads one node's log into tables.

use std::hash::BuildHasher;
use std::io::{self, Read};

use foldhash::HashMap;
use memchr::memmem;
use tracewell_model::{MAX_TIME, Problems, Severity};

use super::decode::{Decoder, Record};
use super::header::Header;
use super::tables::{Call, Callee, Fact, Input, Leg, Of, Operation, Sort, Tables, Wait, Work};
use super::vocabulary::{Field as F, Kind, node_of};
use crate::Cause;
use crate::container::Content;
use crate::lines::BYTE_ORDER_MARK;

/// The settings that make a run slower than it need be.
const COSTLY: [(F, &str); 10] = [
    (F::Debug, "a debug build"),
    (F::Spy, "Legion Spy"),
    (F::Gc, "garbage collection logging"),
    (F::Inorder, "in-order execution"),
    (F::SafeMapper, "mapper checks"),
    (F::SafeRuntime, "runtime checks"),
    (F::SafeCtrlrepl, "control replication checks"),
    (F::PartChecks, "partition checks"),
    (F::BoundsChecks, "bounds checks"),
    (F::Resilient, "resilience"),
];

/// What a log says of its writer.
#[derive(Default)]
pub(super) struct Node {
    pub id: u64,
    /// How many the run had, if the log says.
    pub count: Option<u64>,
    pub host: Option<String>,
    pub pid: Option<u64>,
    pub version: String,
    /// The wall clock at its time 0.
    pub zero_ns: Option<i64>,
    /// Its latest time.
    pub end: i64,
    /// How many bytes of it were read.
    pub length: u64,
}

/// One node's log. It becomes a draft only together with the others of its run.
#[derive(Default)]
pub(crate) struct Log {
    pub(super) name: String,
    pub(super) node: Node,
    pub(super) tables: Tables,
    pub problems: Problems,
    /// Waits that do not follow their task, each with the operation and meta task that it names.
    strays: Vec<((u64, Option<u64>), Wait)>,
}

/// The tables of a run are built and freed in turns. Left to itself, glibc's allocator learns to keep
/// blocks of their size, which adds a fifth to the peak.
fn give_back_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only sets a threshold.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

impl Log {
    pub fn read(mut content: Content) -> Result<Self, Cause> {
        give_back_large_blocks();
        let mut log = Self { name: content.name.clone(), ..Default::default() };
        let head = content.head();
        if memchr::memchr(b'\n', head).is_some_and(|end| head[end - 1] == b'\r') {
            log.problems.add(Severity::Repair, "line_ends", 1, None, || "the log was copied as text, which put a CR before each LF; they were taken out again".into());
            let (bytes, _) = content.into_bytes()?;
            let mut starts = [0]
                .into_iter()
                .chain(memmem::find_iter(&bytes, b"\r\n").map(|at| at + 1))
                .peekable();
            let parts = std::iter::from_fn(|| {
                Some(&bytes[starts.next()?..starts.peek().map_or(bytes.len(), |next| next - 1)])
            });
            content = crate::container::open(Box::new(io::Cursor::new(
                parts.collect::<Vec<_>>().concat(),
            )))?;
        }
        let mark =
            if content.head().starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let Header { version, layouts, length } = Header::parse(&content.head()[mark..])?;
        io::copy(&mut content.by_ref().take((mark + length) as u64), &mut io::sink())?;
        log.node.version = version;

        let mut decoder = Decoder::new(layouts, (mark + length) as u64);
        let result = decoder.run(content, |record| log.add(record));
        log.node.length = decoder.offset;
        decoder.report_unknown(&mut log.problems);
        // The runtime writes this as it shuts down.
        let was_killed = decoder.lacks(Kind::CalibrationErr) || log.tables.works.is_empty();
        let stop = result
            .err()
            .or_else(|| was_killed.then(|| ("ends_early", "the log ends early".into())));
        if let Some((kind, mut message)) = stop {
            if was_killed && kind != "lost_sync" {
                message += "; if the run was killed, all that it still held is missing, which `-lg:prof_footprint 1` keeps small";
            }
            log.problems.add(Severity::Loss, kind, 1, Some(decoder.offset), || message);
        }
        log.place_strays();
        if log.node.count.is_none() {
            log.node.id = log.tables.processors.keys().next().map_or(0, |&id| node_of(id));
        }
        Ok(log)
    }

    #[inline]
    fn add(&mut self, it: &Record) {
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
            _ => super::descriptions::add(tables, it),
        }
    }

    fn describe_node(&mut self, it: &Record) {
        let node = &mut self.node;
        match it.kind {
            Kind::MachineDesc => {
                (node.id, node.count) =
                    (it[F::NodeId] & 0xffff, Some(it[F::NumNodes].min(1 << 16)));
                node.host = Some(it.text(F::Hostname).into_owned()).filter(|host| !host.is_empty());
                node.pid = it.has(F::ProcessId).then(|| it[F::ProcessId]);
                if it.has(F::Version) {
                    node.version = it[F::Version].to_string();
                }
            }
            Kind::ZeroTime => {
                node.zero_ns =
                    Some(it[F::ZeroTime] as i64).filter(|zero| (0..=MAX_TIME / 2).contains(zero))
            }
            _ => {
                let costly: Vec<&str> = COSTLY
                    .iter()
                    .filter(|&&(field, _)| it[field] != 0)
                    .map(|&(_, name)| name)
                    .collect();
                if !costly.is_empty() {
                    self.problems.quote(format!(
                        "Legion ran with what slows it down: {}",
                        costly.join(", ")
                    ));
                }
            }
        }
    }

    /// The times in two fields, unless they make no period.
    #[inline]
    fn period(&mut self, it: &Record, [start, stop]: [F; 2]) -> Option<(i64, i64)> {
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
    fn wait(&mut self, it: &Record, meta_task: Option<u64>) {
        let Some((start, end)) = self.period(it, [F::WaitStart, F::WaitEnd]) else { return };
        let works = &self.tables.works;
        let owner = works.len().wrapping_sub(
            if works.last().is_some_and(|last| last.sort == Sort::Kernel) { 2 } else { 1 },
        );
        let wait = Wait {
            owner: owner as u32,
            start,
            ready: bounded(it[F::WaitReady]).clamp(start, end),
            end,
            event: it[F::WaitEvent],
        };
        match works.get(owner) {
            Some(work) if waiter(work) == Some((it[F::OpId], meta_task)) => {
                self.tables.waits.push(wait)
            }
            _ => self.strays.push(((it[F::OpId], meta_task), wait)),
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

    /// Gives each to the last of its namesakes to start before it.
    fn place_strays(&mut self) {
        let mut owners: HashMap<_, Vec<(i64, u32)>> =
            self.strays.iter().map(|&(key, _)| (key, Vec::new())).collect();
        for (work, index) in
            self.tables.works.iter().zip(0..).take_while(|_| !self.strays.is_empty())
        {
            waiter(work)
                .and_then(|key| owners.get_mut(&key))
                .into_iter()
                .for_each(|all| all.push((work.start, index)));
        }
        owners.values_mut().for_each(|all| all.sort_unstable());
        for (key, wait) in self.strays.drain(..) {
            let all = &owners[&key];
            match all[..all.partition_point(|&(start, _)| start <= wait.start)].last() {
                Some(&(_, owner)) => self.tables.waits.push(Wait { owner, ..wait }),
                None => self.problems.add(Severity::Loss, "missing_task", 1, None, || {
                    "a wait belongs to a task that the log lacks, and was skipped".into()
                }),
            }
        }
    }
}

/// With any zero time added, this is still in range.
const LATEST: i64 = MAX_TIME / 2;

fn bounded(time: u64) -> i64 {
    time.min(LATEST as u64) as i64
}

/// The operation and the meta task by which a wait names this work.
fn waiter(work: &Work) -> Option<(u64, Option<u64>)> {
    match work.sort {
        Sort::Task | Sort::ImplicitTask => Some((work.op, None)),
        Sort::MetaTask | Sort::Message => Some((work.op, Some(work.code))),
        _ => None,
    }
}
