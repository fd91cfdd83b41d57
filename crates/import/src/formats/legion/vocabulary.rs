//! The names in a log's header that mean something here. Ids, order and widths are the header's to say.

use serde::Deserialize;

/// A kind of record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[allow(clippy::enum_variant_names, reason = "they are the names in the log")]
pub(super) enum Kind {
    ApplicationCallInfo,
    AsyncEffectInfo,
    BacktraceDesc,
    BarrierArrivalInfo,
    CalibrationErr,
    CompletionQueueInfo,
    CopyInfo,
    CopyInstInfo,
    EventMergerInfo,
    #[serde(alias = "EventPoisonInfo", alias = "ReservationAcquireInfo")]
    EventTriggerInfo,
    EventWaitInfo,
    #[serde(alias = "MakeValidInfo", alias = "FetchMetadataInfo")]
    ExternalEventInfo,
    FieldDesc,
    FieldSpaceDesc,
    FillInfo,
    FillInstInfo,
    #[serde(rename = "GPUTaskInfo")]
    GpuTaskInfo,
    ImplicitTaskInfo,
    IndexPartitionDesc,
    IndexSpaceDesc,
    IndexSpaceEmptyDesc,
    IndexSpacePointDesc,
    IndexSpaceRectDesc,
    IndexSpaceSizeDesc,
    IndexSubSpaceDesc,
    InstTimelineInfo,
    #[serde(alias = "InstanceRedistrictInfo")]
    InstanceReadyInfo,
    LogicalRegionDesc,
    MachineDesc,
    MapperCallDesc,
    MapperCallInfo,
    MapperName,
    MaxDimDesc,
    MemDesc,
    MessageInfo,
    MetaDesc,
    MetaInfo,
    MetaWaitInfo,
    MultiTask,
    OpDesc,
    OperationInstance,
    PartDesc,
    PartitionInfo,
    PartitionInstInfo,
    PhysicalInstDimOrderDesc,
    PhysicalInstLayoutDesc,
    PhysicalInstRegionDesc,
    PhysicalInstanceSpaces,
    PhysicalInstanceUsage,
    ProcDesc,
    ProcMDesc,
    ProfTaskInfo,
    Provenance,
    RuntimeCallDesc,
    RuntimeCallInfo,
    RuntimeConfig,
    SliceOwner,
    TaskInfo,
    TaskKind,
    TaskVariant,
    TaskWaitInfo,
    ZeroTime,
}

/// A field, of whichever kind of record. An alias is another version's or another kind's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::enum_variant_names, reason = "they are the names in the log")]
pub(super) enum Field {
    AlignDesc,
    Backtrace,
    BacktraceId,
    Bandwidth,
    BoundsChecks,
    Capacity,
    Collective,
    Create,
    Creator,
    Critical,
    Debug,
    Destroy,
    Dim,
    DimKind,
    Dst,
    DstFid,
    DstInst,
    Fevent,
    #[serde(alias = "field", alias = "fid")]
    FieldId,
    FspaceId,
    Gc,
    GpuStart,
    GpuStop,
    HasAlign,
    Hostname,
    #[serde(alias = "index")]
    IndexId,
    Indirect,
    Inorder,
    InstId,
    #[serde(alias = "previous")]
    InstUid,
    IsSparse,
    IspaceId,
    Kind,
    LgId,
    MapperId,
    MapperProc,
    MaxDim,
    MemId,
    Mode,
    Name,
    NodeId,
    NumHops,
    NumNodes,
    OpId,
    Overwrite,
    ParentId,
    PartChecks,
    PartOp,
    Performed,
    Pre0,
    Pre1,
    Pre2,
    Pre3,
    Precondition,
    ProcId,
    ProcessId,
    Prov,
    Provenance,
    Ready,
    Redop,
    Reduction,
    Rem,
    Resilient,
    #[serde(alias = "external")]
    Result,
    SafeCtrlrepl,
    SafeMapper,
    SafeRuntime,
    Size,
    SparseSize,
    Spawn,
    Spy,
    Src,
    SrcFid,
    SrcInst,
    Start,
    Stop,
    TaskId,
    TreeId,
    #[serde(alias = "triggered")]
    Trigger,
    UnionSpace,
    UniqueId,
    VariantId,
    Version,
    WaitEnd,
    WaitEvent,
    WaitReady,
    WaitStart,
    ZeroTime,
    /// Any that is not used. It comes last.
    #[serde(other)]
    Other,
}

/// Fields that are known but not used, and so are not reported as unknown.
pub(super) const UNUSED: [&str; 25] = [
    "calibration_err",
    "completion",
    "copy_expr",
    "created",
    "cuda_device_uuid",
    "dense_size",
    "disjoint",
    "dst_expr",
    "eqk",
    "fill_expr",
    "host_id",
    "index_expr",
    "inst_event",
    "latency",
    "message",
    "next",
    "ordered_vc",
    "piece_space",
    "point0",
    "privilege",
    "request_type",
    "reservation",
    "space",
    "src_expr",
    "uuid_size",
];

/// Headers do not describe enumerations. These lists are indexed by Realm's and Legion's values.
pub(super) const PROCESSORS: [&str; 9] =
    ["External", "GPU", "CPU", "Utility", "I/O", "Group", "Set", "OpenMP", "Python"];
pub(super) const GPU: u64 = 1;

pub(super) const MEMORIES: [&str; 15] = [
    "Memory",
    "Global",
    "System",
    "Registered",
    "Socket",
    "Zero-copy",
    "Framebuffer",
    "Disk",
    "HDF5",
    "File",
    "L3",
    "L2",
    "L1",
    "GPU managed",
    "GPU dynamic",
];
pub(super) const ON_GPU: [u64; 2] = [6, 14];

pub(super) const PARTITIONS: [&str; 16] = [
    "Union",
    "Unions",
    "Union reduction",
    "Intersection",
    "Intersections",
    "Intersection reduction",
    "Difference",
    "Differences",
    "Equal partition",
    "Partition by field",
    "Partition by image",
    "Partition by image range",
    "Partition by preimage",
    "Partition by preimage range",
    "Create association",
    "Partition by weights",
];

pub(super) const DIMENSIONS: [&str; 10] = ["X", "Y", "Z", "W", "V", "U", "T", "S", "R", "fields"];

/// The name of an enumeration's value, or else `what` and the value.
pub(super) fn enum_name(names: &[&str], value: u64, what: &str) -> String {
    names.get(value as usize).map_or_else(|| format!("{what} {value}"), |&name| name.into())
}

/// The node of a processor or a memory.
pub(super) fn node_of(id: u64) -> u64 {
    (id >> 40) & 0xffff
}
