//! Handles the calls that list devices.

use crate::level_zero::driver::{Call, Handle};
use crate::level_zero::status::Status;

/// Devices are numbered in the order in which the program learns of them.
pub fn list(call: Call) -> Status {
    call.on_success(|state| {
        let devices = call.words[2] as *const Handle;
        // SAFETY: the driver has put a count there, and that many handles in the array if there is
        // one.
        unsafe {
            for at in 0..call.read::<u32>(1).filter(|_| !devices.is_null()).unwrap_or(0) {
                state.number(devices.add(at as usize).read());
            }
        }
    })
}
