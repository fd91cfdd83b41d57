//! The buffers that CUPTI fills with records. It hands one back only when all the work in it has finished.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ffi::c_void;
use std::ptr::null_mut;

use super::activity::Activity;
use super::collector::{self, Event};
use super::library::Cupti;
use crate::panic::guard;

/// Small, so that little finished work waits for a kernel that still runs.
const SIZE: usize = 32 << 10;

type Words = [u64; SIZE / 8];

/// The address of one that CUPTI has been given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Buffer(usize);

pub unsafe extern "C" fn lend(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    // SAFETY: CUPTI gives the places for the answer, and takes a null buffer as a refusal.
    unsafe {
        let memory = alloc_zeroed(Layout::new::<Words>());
        (*buffer, *size, *most_records) = (memory, if memory.is_null() { 0 } else { SIZE }, 0);
        if !memory.is_null() {
            guard(|| collector::send(Event::Lent(Buffer(memory.expose_provenance()))));
        }
    }
}

pub unsafe extern "C" fn take_back(
    _: *mut c_void,
    _: u32,
    buffer: *mut u8,
    _: usize,
    filled: usize,
) {
    guard(|| {
        collector::send(Event::Filled(Buffer(buffer.expose_provenance()), filled));
    });
}

impl Buffer {
    /// What it holds at this moment.
    ///
    /// # Safety
    /// It must be ours, and not freed.
    pub unsafe fn copy(self) -> Vec<u64> {
        let words = std::ptr::with_exposed_provenance::<u64>(self.0);
        // SAFETY: by the caller's word. CUPTI may be writing, which the readers of a copy allow for.
        (0..SIZE / 8).map(|at| unsafe { words.add(at).read_volatile() }).collect()
    }

    /// # Safety
    /// It must be ours, and CUPTI must have handed it back.
    pub unsafe fn free(self) {
        // SAFETY: by the caller's word.
        unsafe { dealloc(std::ptr::with_exposed_provenance_mut(self.0), Layout::new::<Words>()) };
    }
}

/// The records within the first `filled` bytes of a copy, each with its offset.
pub fn records<'a>(
    cupti: &Cupti,
    copy: &'a mut [u64],
    filled: usize,
) -> Vec<(usize, Activity<'a>)> {
    let (start, filled) = (copy.as_mut_ptr().cast::<u8>(), filled.min(size_of_val(copy)));
    let (mut record, mut offsets) = (null_mut(), Vec::new());
    // SAFETY: CUPTI steps within the bytes that it is given, and stops at what is no record.
    while filled > 0 && unsafe { (cupti.next_record)(start, filled, &mut record) } == 0 {
        let offset = record.addr().wrapping_sub(start.addr());
        if offset >= filled || offsets.last().is_some_and(|&last| offset <= last) {
            break;
        }
        offsets.push(offset);
    }
    // SAFETY: these are bytes of the copy.
    let bytes = unsafe { std::slice::from_raw_parts(start, filled) };
    offsets
        .into_iter()
        .filter_map(|offset| Some((offset, Activity::new(bytes.get(offset..)?)?)))
        .collect()
}
