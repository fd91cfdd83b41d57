//! What a trace says about its program, worked out from the model alone.

pub mod stats;
