//! The numbers that the reader and the writer of Perfetto's protobuf share.

use tracewell_model::{FlowKind, Kind};

use crate::dialect;

/// The id of the wall clock.
pub const REALTIME: u64 = 1;
/// The id of the monotonic clock.
pub const MONOTONIC: u64 = 3;
/// The id of the clock that counts from boot, which is the default.
pub const BOOTTIME: u64 = 6;

/// The type of a `TrackEvent` that begins a slice.
pub const SLICE_BEGIN: u32 = 1;

/// The field of a packet that holds tracewell's header or mark, in the range kept for extensions.
pub const EXTENSION_FIELD: u32 = 1957;
/// The field of a packet that holds the weight of its sample.
pub const WEIGHT_FIELD: u32 = 1958;

/// A flow's id modulo the length of this list is the index of its kind.
pub const FLOW_KINDS: [FlowKind; 3] = [FlowKind::Launch, FlowKind::Dependency, FlowKind::Other];

/// The fields of `InternedData` that are used.
#[expect(missing_docs, reason = "each is named after its field")]
pub mod table {
    pub const CATEGORIES: u32 = 1;
    pub const NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const SOURCE_LOCATIONS: u32 = 4;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;
    pub const LOG_BODIES: u32 = 20;
    pub const ANNOTATION_TEXTS: u32 = 29;
}

/// The kind that the reader gives a slice without a mark.
pub fn implied_kind(name: &str, category: &str) -> Kind {
    if name.is_empty() { Kind::Host } else { dialect::kind(name, category) }
}
