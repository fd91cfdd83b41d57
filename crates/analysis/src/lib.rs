//! What a trace says about its program, worked out from the model alone.

pub mod clocks;
mod collectives;
pub mod coverage;
pub mod diff;
pub mod explain;
pub mod figures;
pub mod parts;
mod reading;
mod roles;
pub mod stats;
mod steps;
pub mod text;
