//! Records OpenCL by acting as a layer of its loader.

mod dispatch;
mod errors;
mod functions;
mod hooks;
mod work;

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tracewell_journal::Runtime;

use self::dispatch::{CORE, NEXT};
use self::hooks::hook;
use crate::injection;
use crate::panic::guard;

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;
const INVALID_VALUE: i32 = -30;

/// The dispatch table given to the loader, which skips this layer for slots that hold 0.
static TABLE: [AtomicUsize; CORE] = [const { AtomicUsize::new(0) }; _];
static IS_LAYER: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `answer` must be null or have `capacity` bytes, and `length` must be null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetLayerInfo(
    parameter: u32,
    capacity: usize,
    answer: *mut c_void,
    length: *mut usize,
) -> i32 {
    let bytes: &[u8] = match parameter {
        LAYER_API_VERSION => &100u32.to_ne_bytes(),
        LAYER_NAME => b"tracewell\0",
        _ => return INVALID_VALUE,
    };
    if !answer.is_null() && capacity < bytes.len() {
        return INVALID_VALUE;
    }
    // SAFETY: the caller upholds this function's safety contract.
    unsafe {
        length.as_mut().into_iter().for_each(|length| *length = bytes.len());
        if !answer.is_null() {
            answer.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
        }
    }
    0
}

/// The injection hook for `OPENCL_LAYERS`.
///
/// # Safety
/// `original` must have `count` slots, and the other two pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clInitLayer(
    count: u32,
    original: *const usize,
    our_count: *mut u32,
    ours: *mut *const AtomicUsize,
) -> i32 {
    let is_wanted = guard(|| {
        injection::activate(Runtime::OpenCl)?;
        if IS_LAYER.swap(true, SeqCst) {
            injection::report_problem(
                Runtime::OpenCl,
                "it has two OpenCL loaders, and only the first is recorded",
            );
            return None;
        }
        Some(())
    });
    let count = is_wanted.flatten().map_or(0, |()| CORE.min(count as usize));
    // SAFETY: the caller upholds this function's safety contract.
    unsafe {
        for (slot, &function) in std::slice::from_raw_parts(original, count).iter().enumerate() {
            NEXT[slot].store(function, Relaxed);
            TABLE[slot].store(if function == 0 { 0 } else { hook(slot) }, Relaxed);
        }
        (*our_count, *ours) = (count as u32, TABLE.as_ptr());
    }
    0
}

/// Khronos' loader skips a layer that does not export both this and `clDeinitLayer`.
///
/// # Safety
/// As for [`clInitLayer`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    original: *const usize,
    our_count: *mut u32,
    ours: *mut *const AtomicUsize,
    _: *const c_void,
) -> i32 {
    // SAFETY: the caller upholds this function's safety contract.
    unsafe { clInitLayer(count, original, our_count, ours) }
}

/// Called when the loader is unloaded. It may be loaded again later.
#[unsafe(no_mangle)]
pub extern "C" fn clDeinitLayer() -> i32 {
    guard(injection::drain_all);
    IS_LAYER.store(false, SeqCst);
    0
}
