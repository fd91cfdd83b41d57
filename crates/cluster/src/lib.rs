//! Ray support: records the workers of a cluster, and processes files on the nodes that hold them.
//!
//! Ray is reached only through its Python package, by the small program in `driver/`.

mod driver;
mod files;
mod timeline;
mod workers;

pub use driver::{Cluster, Error, ProgressEvent};
pub use files::{NodeGroup, RemoteTask};
pub use workers::{ActorOrTask, Dump, Job, Listing, Node, WorkerFilter, time_stamp};
