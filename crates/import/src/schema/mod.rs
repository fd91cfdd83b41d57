//! What the readers here and the writers in `tracewell-export` must agree on.

pub mod checkpoint;
pub mod extension;
pub mod parquet;
pub mod perfetto;
pub mod pprof;
pub mod provenance;
