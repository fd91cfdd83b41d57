//! Handles the calls on command queues and fences.

use crate::level_zero::command::CommandKey;
use crate::level_zero::driver::{Call, Tagged};
use crate::level_zero::state;
use crate::level_zero::status::Status;

/// The group, the index and the flags that a queue or an immediate list is asked to have.
pub fn description(call: &Call) -> [u32; 3] {
    // SAFETY: both calls take a `ze_command_queue_desc_t` there.
    unsafe { call.read::<Tagged<[u32; 3]>>(2) }.map(|Tagged(_, fields)| fields).unwrap_or_default()
}

pub fn create(call: Call) -> Status {
    let status =
        call.on_created(3, |state, queue| state.add_queue(&call, queue, description(&call)));
    state::start_collecting();
    status
}

/// Destroys a queue. The driver may block here until its work has finished.
pub fn destroy(call: Call) -> Status {
    let queue = state::with(|state| state.queues.remove(&call.words[0]));
    let status = call.run();
    if let Some(queue) = queue {
        state::with(|state| queue.close(call.words[0], &state.events));
    }
    status
}

pub fn synchronize(call: Call) -> Status {
    let queue = call.words[0];
    let number = state::with(|state| state.queues.get(&queue).map_or(0, |queue| queue.submitted));
    call.on_success(|state| state.mark_finished(CommandKey { queue, number }))
}

pub fn create_fence(call: Call) -> Status {
    call.on_created(2, |state, fence| {
        state.fences.insert(fence, CommandKey { queue: call.words[0], number: 0 })
    })
}

pub fn await_fence(call: Call) -> Status {
    let last = state::with(|state| state.fences.get(&call.words[0]).copied());
    call.on_success(|state| last.map(|last| state.mark_finished(last)))
}
