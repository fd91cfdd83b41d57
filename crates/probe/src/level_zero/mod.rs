//! Level Zero. The loader takes the probe for its validation layer, and so passes every call through it.
//!
//! A command is timed by the event that it signals. The probe's own calls go straight to the driver,
//! and nothing on a device ever waits for an event of ours.

mod command;
mod device;
mod driver;
mod events;
mod lane;
mod layer;
mod lists;
mod relay;
mod state;
mod status;
mod stock;
mod tables;

use std::cell::Cell;

use tracewell_journal::Runtime;

use self::driver::{Call, Words};
use self::status::Status;
use self::tables::{FUNCTIONS, Function, NAMES};
use crate::panic::{guard, is_off};

/// Stands in for any function; see [`Words`].
#[rustfmt::skip]
unsafe extern "C" fn entry<const FUNCTION: usize>(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize,
    h: usize, i: usize, j: usize, k: usize, l: usize, m: usize, n: usize,
) -> Status {
    record(FUNCTIONS[FUNCTION], [a, b, c, d, e, f, g, h, i, j, k, l, m, n])
}

#[inline(never)]
fn record(function: Function, words: Words) -> Status {
    let outcome = Cell::new(None);
    let call = Call { function, words, outcome: Some(&outcome) };
    let status = if is_off() { None } else { guard(|| record_call(call)) };
    status.or(outcome.get()).unwrap_or_else(|| call.run())
}

fn record_call(call: Call) -> Status {
    let name = &NAMES[call.function as usize];
    crate::device::enter(Runtime::LevelZero, name);
    let status = if state::is_forked() { call.run() } else { follow(call) };
    if status == status::DEVICE_LOST {
        state::note_loss();
    }
    crate::device::leave(name, status::error(status).as_deref());
    status
}

fn follow(call: Call) -> Status {
    use Function::*;
    match call.function {
        zeDeviceGet | zeDeviceGetSubDevices => device::list(call),
        zeContextDestroy => state::destroy_context(call),
        zeKernelCreate => command::create_kernel(call),
        zeKernelSetGroupSize => command::set_group_size(call),
        zeKernelDestroy => call.after(|state| state.kernels.remove(&call.words[0])),

        zeEventPoolCreate => events::create_pool(call),
        zeEventPoolOpenIpcHandle => events::open_pool(call),
        zeEventPoolGetFlags => events::pool_flags(call),
        zeEventPoolDestroy | zeEventPoolCloseIpcHandle => events::destroy_pool(call),
        zeEventCreate => events::create(call),
        zeEventHostReset => call.after(|state| state.collect_user_of(call.words[0])),
        zeEventDestroy => call.after(|state| state.forget_event(call.words[0])),
        zeCommandListAppendEventReset => lists::append_reset(call),

        zeCommandQueueCreate => lane::create(call),
        zeCommandQueueDestroy => lane::destroy(call),
        zeFenceCreate => lane::create_fence(call),
        zeFenceDestroy => call.after(|state| state.fences.remove(&call.words[0])),
        zeCommandQueueSynchronize | zeCommandListHostSynchronize => lane::synchronize(call),
        zeFenceHostSynchronize | zeFenceQueryStatus => lane::await_fence(call),
        zeEventHostSynchronize | zeDeviceSynchronize => call.then(state::State::collect_oldest),

        zeCommandListCreate => lists::create(call),
        zeCommandListCreateImmediate => lists::create_immediate(call),
        zeCommandListReset => lists::reset(call),
        zeCommandListDestroy => lists::destroy(call),
        zeCommandListBeginGraphCaptureExt | zeCommandListBeginCaptureIntoGraphExt => {
            lists::capture(call, true)
        }
        zeCommandListEndGraphCaptureExt => lists::capture(call, false),
        zeCommandQueueExecuteCommandLists
        | zeCommandListImmediateAppendCommandListsExp
        | zeCommandListImmediateAppendCommandListsWithParameters => relay::execute(call),
        function => match command::signal_place(function) {
            Some(place) => lists::append(call, place),
            None => call.run(),
        },
    }
}
