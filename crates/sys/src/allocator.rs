//! The allocator. It asks Linux for huge pages under large blocks, and ends the process if it gets no memory.
//!
//! Most distributions give huge pages only on request. Without them, a load spends a sixth of its time in page faults.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::memory;

/// A block wastes up to one huge page of 2 MiB at its end.
const LARGE: usize = 8 << 20;

/// For a program to install as its `#[global_allocator]`.
pub struct Allocator;

// SAFETY: every call is passed on to the system's allocator, and advice changes no content.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        unsafe { advised(|| System.alloc(layout), layout.size()) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { advised(|| System.alloc_zeroed(layout), layout.size()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { advised(|| System.realloc(block, layout, size), size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// # Safety
/// `allocate` must return null, or a block from `malloc` and its kin.
#[inline]
unsafe fn advised(allocate: impl FnOnce() -> *mut u8, size: usize) -> *mut u8 {
    memory::stop_if_exiting();
    let block = allocate();
    if block.is_null() {
        memory::exit();
    }
    if size >= LARGE {
        // Advice on a part of the block's mapping would split that, and `realloc` would then copy it.
        // SAFETY: the range is mapped. A kernel without huge pages only returns an error.
        unsafe {
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let length = before + libc::malloc_usable_size(block.cast());
            libc::madvise(block.wrapping_sub(before).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
    block
}
