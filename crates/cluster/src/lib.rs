//! Ray: recording on its nodes, and work on files where they lie.
//!
//! Ray is reached only through its Python package, by the small program in `driver/`.

mod driver;
mod files;
mod timeline;
mod workers;

pub use driver::{Cluster, Error, News};
pub use files::{Holder, Placement};
pub use workers::{Choice, Dump, Job, Listing, Node, Placed, time_stamp};
