//! Gives each new Python thread a signal stack, without hooking its calls.
//!
//! From 3.11, a thread allocates its frame memory from the arena allocator before it runs any
//! Python. That allocator can be wrapped cheaply, because it is otherwise called only once per
//! megabyte of small objects.

use std::ffi::c_void;
use std::mem::{MaybeUninit, transmute};
use std::sync::OnceLock;

use super::api::{Python, symbol};
use crate::signal_stack;

type Allocate = unsafe extern "C" fn(usize, usize) -> *mut c_void;

/// `PyObjectArenaAllocator`.
#[repr(C)]
struct Allocator {
    context: usize,
    allocate: Allocate,
    free: usize,
}

static WRAPPED: OnceLock<Allocate> = OnceLock::new();

pub fn install(_: Python) {
    type Access = Option<unsafe extern "C" fn(*mut Allocator)>;
    // SAFETY: the types are those of CPython's headers, and the GIL is held. Memory is freed as it
    // was before.
    unsafe {
        let [Some(get), Some(set)] = ["PyObject_GetArenaAllocator", "PyObject_SetArenaAllocator"]
            .map(|name| transmute::<*mut c_void, Access>(symbol(&[name])))
        else {
            return;
        };
        let mut before = MaybeUninit::uninit();
        get(before.as_mut_ptr());
        let before = before.assume_init();
        if WRAPPED.set(before.allocate).is_ok() {
            set(&mut Allocator { allocate, ..before });
        }
    }
}

unsafe extern "C" fn allocate(context: usize, size: usize) -> *mut c_void {
    crate::panic::guard(signal_stack::ensure);
    // SAFETY: these are the interpreter's own arguments.
    WRAPPED.get().map_or(std::ptr::null_mut(), |wrapped| unsafe { wrapped(context, size) })
}
