//! The tracked state of the program's events and event pools.

use foldhash::HashSet;

use super::command::CommandKey;
use super::driver::Handle;

#[derive(Default)]
pub struct ProgramPool {
    pub context: Handle,
    pub has_timestamps: bool,
    /// The flags that the program did not ask for.
    pub added: u32,
    pub events: HashSet<Handle>,
}

pub struct ProgramEvent {
    pub pool: Handle,
    pub has_timestamps: bool,
    /// The last command that was told to signal the event. No other command may read it.
    pub user: Option<CommandKey>,
}
