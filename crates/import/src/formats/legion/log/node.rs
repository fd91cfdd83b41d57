//! The records in which a log describes its writer.

use tracewell_model::MAX_TIME;

use super::Log;
use crate::formats::legion::decode::Record;
use crate::formats::legion::vocabulary::{Field as F, Kind};

/// The settings that make a run slower than it need be.
const COSTLY_SETTINGS: [(F, &str); 10] = [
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
pub(crate) struct Node {
    pub id: u64,
    /// How many nodes the run had, if the log says.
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

impl Log {
    pub(super) fn describe_node(&mut self, record: &Record) {
        let node = &mut self.node;
        match record.kind {
            Kind::MachineDesc => {
                (node.id, node.count) =
                    (record[F::NodeId] & 0xffff, Some(record[F::NumNodes].min(1 << 16)));
                node.host =
                    Some(record.text(F::Hostname).into_owned()).filter(|host| !host.is_empty());
                node.pid = record.has(F::ProcessId).then(|| record[F::ProcessId]);
                if record.has(F::Version) {
                    node.version = record[F::Version].to_string();
                }
            }
            Kind::ZeroTime => {
                node.zero_ns = Some(record[F::ZeroTime] as i64)
                    .filter(|zero| (0..=MAX_TIME / 2).contains(zero))
            }
            _ => {
                let costly: Vec<&str> = COSTLY_SETTINGS
                    .iter()
                    .filter(|&&(field, _)| record[field] != 0)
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
}
