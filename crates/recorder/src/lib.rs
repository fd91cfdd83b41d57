//! Starts a program or attaches to one, samples it, and notes how its processes end.
//!
//! The recorder is one of the journal's writers. If it dies, the program and its probe go on.

#![cfg(target_os = "linux")]

mod control;
mod doctor;
mod doors;
mod error;
mod family;
mod forward;
mod loaded;
mod log;
mod member;
mod options;
mod output;
mod probe;
mod recording;
mod sample;
mod signals;

pub use control::switch;
pub use doctor::{Check, examine};
pub use error::Error;
pub use options::{Lines, Options, Sampling};
pub use probe::Door;
pub use recording::{Outcome, Recording, Target, running_program};
pub use sample::{Dump, Frame, LocalVariable, StackTrace, dump};
pub use signals::Signals;
