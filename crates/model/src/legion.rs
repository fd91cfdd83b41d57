//! The categories and names of a Legion log's slices that analyses go by.

/// An application's task; for a GPU task, its host side.
pub const TASK: &str = "task";
/// A thread that Legion did not start, such as Legate's main one.
pub const IMPLICIT_TASK: &str = "implicit task";
/// The device side of a GPU task.
pub const KERNEL: &str = "gpu kernel";
/// A task of the runtime's own.
pub const META_TASK: &str = "meta task";
/// One of those that another node asked for.
pub const MESSAGE: &str = "message";
/// The profiler's own work.
pub const PROFILING: &str = "profiling";
/// A call into a mapper.
pub const MAPPER_CALL: &str = "mapper call";
/// A call into the runtime.
pub const RUNTIME_CALL: &str = "runtime call";
/// A stretch of the critical path.
pub const CRITICAL_PATH: &str = "critical path";
/// The name of such a stretch in which a message travels between nodes.
pub const IN_TRANSIT: &str = "(message in transit)";
/// The name of one in which an event is on its way to what waits for it.
pub const EVENT_LATENCY: &str = "(event latency)";
