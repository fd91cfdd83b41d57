//! Handles the calls that create and configure kernels.

use std::ffi::c_char;

use tracewell_journal::Category;

use crate::level_zero::command::Kernel;
use crate::level_zero::driver::{self, Call, Tagged};
use crate::level_zero::status::Status;
use crate::name::{self, Name};

pub fn create(call: Call) -> Status {
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Description(u32, *const c_char);
    // SAFETY: this is a `ze_kernel_desc_t`.
    let text = unsafe {
        call.read::<Tagged<Description>>(1).map(|Tagged(_, Description(_, text))| name::bytes(text))
    };
    let name = Name::intern(Category::Kernel, "", text.unwrap_or_default());
    // A driver may compile the kernel here.
    crate::device::prepare(&name);
    call.on_created(2, |state, kernel| {
        let properties = driver::kernel_properties(kernel).unwrap_or_default();
        state.kernels.insert(kernel, Kernel { name, properties, group: None })
    })
}

pub fn set_group_size(call: Call) -> Status {
    let group = Some([1, 2, 3].map(|position| call.words[position] as u32));
    call.on_success(|state| {
        state.kernels.get_mut(&call.words[0]).map(|kernel| kernel.group = group)
    })
}
