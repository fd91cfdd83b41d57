//! CUPTI's records of device work. From version 12.0 on, fields are only added at their ends.

use std::ffi::c_char;
use std::fmt::Write;
use std::sync::Arc;

use tracewell_journal::Category;

use super::functions::{COPY, KERNEL, MEMSET};
use crate::name::{Name, bytes};

const KIND_COPY: u32 = 1;
const KIND_MEMSET: u32 = 2;
/// This is `CONCURRENT_KERNEL`. The plain kernel kind would serialise the kernels.
const KIND_KERNEL: u32 = 10;
const KIND_PEER_COPY: u32 = 22;
pub const KINDS: [u32; 4] = [KIND_KERNEL, KIND_COPY, KIND_MEMSET, KIND_PEER_COPY];

/// The names of the values of `copyKind`, starting at 1.
const DIRECTIONS: [&str; 10] =
    ["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"];
/// The names of the values of `srcKind` and `dstKind`.
const MEMORIES: [&str; 8] = [
    "unknown",
    "pageable",
    "pinned",
    "device",
    "array",
    "managed",
    "device static",
    "managed static",
];
const KERNEL_FIELDS: [(&str, usize); 8] = [
    ("gridX", 52),
    ("gridY", 56),
    ("gridZ", 60),
    ("blockX", 64),
    ("blockY", 68),
    ("blockZ", 72),
    ("staticSharedMemory", 76),
    ("dynamicSharedMemory", 80),
];

/// The offsets of the fields common to all kinds. The context and the stream follow the device. The
/// graph id is the last field that is read.
struct Layout {
    device: usize,
    correlation: usize,
    node: usize,
    graph: usize,
}

/// One kernel, copy or memset.
pub struct Activity<'a> {
    bytes: &'a [u8],
    layout: Layout,
}

impl<'a> Activity<'a> {
    /// Parses the record at the start of `bytes`, if it is one of the kinds that are recorded.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let layout = match u32::from_ne_bytes(*bytes.first_chunk()?) {
            KIND_KERNEL => Layout { device: 40, correlation: 92, node: 144, graph: 156 },
            KIND_COPY | KIND_MEMSET => Layout { device: 32, correlation: 44, node: 64, graph: 72 },
            KIND_PEER_COPY => Layout { device: 32, correlation: 60, node: 72, graph: 80 },
            _ => return None,
        };
        Some(Self { bytes: bytes.get(..layout.graph + 4)?, layout })
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        self.bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    fn u32(&self, at: usize) -> u32 {
        u32::from_ne_bytes(self.field(at))
    }

    fn u64(&self, at: usize) -> u64 {
        u64::from_ne_bytes(self.field(at))
    }

    pub fn correlation(&self) -> u32 {
        self.u32(self.layout.correlation)
    }

    pub fn is_graph_node(&self) -> bool {
        self.u32(self.layout.graph) != 0
    }

    /// The device and the stream that ran the work.
    pub fn device_and_stream(&self) -> (u32, u32) {
        (self.u32(self.layout.device), self.u32(self.layout.device + 8))
    }

    /// The start and end on CUPTI's clock, or `None` if the work has not finished.
    pub fn times(&self) -> Option<(u64, u64)> {
        Some((self.u64(16), self.u64(24))).filter(|&(start, end)| start != 0 && start <= end)
    }

    pub fn name(&self) -> Arc<Name> {
        let direction = || DIRECTIONS.get(usize::from(self.field::<1>(4)[0]).checked_sub(1)?);
        match self.u32(0) {
            KIND_KERNEL => {
                // SAFETY: CUPTI keeps the names of kernels for as long as it is attached.
                let text = unsafe {
                    bytes(std::ptr::with_exposed_provenance::<c_char>(self.u64(104) as usize))
                };
                Name::intern(
                    Category::Kernel,
                    "",
                    if text.is_empty() { KERNEL.text().as_bytes() } else { text },
                )
            }
            KIND_MEMSET => Name::intern(Category::Memset, "", MEMSET.text().as_bytes()),
            _ => {
                let text = direction()
                    .map_or(COPY.text().into(), |direction| format!("Memcpy {direction}"));
                Name::intern(Category::Copy, "", text.as_bytes())
            }
        }
    }

    /// Writes a JSON object, with the keys of Nsight Systems.
    pub fn args(&self, out: &mut String) -> std::fmt::Result {
        write!(out, r#"{{"correlationId":{}"#, self.correlation())?;
        match self.u32(0) {
            KIND_KERNEL => {
                for (key, at) in KERNEL_FIELDS {
                    write!(out, r#","{key}":{}"#, self.u32(at))?;
                }
                write!(out, r#","registersPerThread":{}"#, u16::from_ne_bytes(self.field(6)))?;
            }
            KIND_MEMSET => write!(out, r#","bytes":{},"value":{}"#, self.u64(8), self.u32(4))?,
            kind => {
                let [from, to] = self
                    .field(5)
                    .map(|kind| *MEMORIES.get(usize::from(kind)).unwrap_or(&MEMORIES[0]));
                write!(out, r#","bytes":{},"srcKind":"{from}","dstKind":"{to}""#, self.u64(8))?;
                if kind == KIND_PEER_COPY {
                    write!(
                        out,
                        r#","srcDeviceId":{},"dstDeviceId":{}"#,
                        self.u32(44),
                        self.u32(52)
                    )?;
                }
            }
        }
        if let graph @ 1.. = self.u32(self.layout.graph) {
            write!(out, r#","graphId":{graph},"graphNodeId":{}"#, self.u64(self.layout.node))?;
        }
        out.write_char('}')
    }
}
