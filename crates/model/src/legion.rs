//! The categories and names of Legion's slices that analyses rely on.

/// An application's task; for a GPU task, its host side.
pub const TASK: &str = "task";
/// A thread that Legion did not start, such as Legate's main one.
pub const IMPLICIT_TASK: &str = "implicit task";
/// The device side of a GPU task.
pub const KERNEL: &str = "gpu kernel";
/// An internal task of the runtime.
pub const META_TASK: &str = "meta task";
/// An internal task that another node requested.
pub const MESSAGE: &str = "message";
/// The profiler's own work.
pub const PROFILING: &str = "profiling";
/// A call into a mapper.
pub const MAPPER_CALL: &str = "mapper call";
/// A call into the runtime.
pub const RUNTIME_CALL: &str = "runtime call";
/// An interval of the critical path.
pub const CRITICAL_PATH: &str = "critical path";
/// The name of a critical path interval in which a message travels between nodes.
pub const IN_TRANSIT: &str = "(message in transit)";
/// The name of a critical path interval in which an event travels to its waiter.
pub const EVENT_LATENCY: &str = "(event latency)";
