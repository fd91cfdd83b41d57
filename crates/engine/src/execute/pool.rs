//! What an executor provides.

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracewell_import::shards::{InputFile, Skipped};

use super::task::{Reply, Task};
use crate::Error;

/// Takes each reply with the index of its task. It may ask that no more tasks be started.
pub type OnReply<'a> = dyn FnMut(usize, Reply) -> ControlFlow<()> + Send + 'a;

/// Runs tasks, several at a time.
pub trait Pool {
    fn run(&self, tasks: &[Task], on_reply: &mut OnReply) -> Result<(), Error>;

    /// Whether the shards stay in memory between the two passes.
    fn is_resident(&self) -> bool {
        false
    }
}

/// The files of a dataset, and the pool that can read them.
pub struct Plan<'a> {
    pub pool: Box<dyn Pool + 'a>,
    /// The dataset's inputs, as the pool names them.
    pub paths: Vec<PathBuf>,
    pub files: Vec<InputFile>,
    pub skipped: Vec<Skipped>,
}

/// A message between machines. The same binary is at both ends, so the encoding needs no version.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(&rmp_serde::to_vec_named(message).map_err(io::Error::other)?, 19)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(&zstd::decode_all(bytes)?).map_err(io::Error::other)
}
