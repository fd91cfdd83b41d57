//! Asks Linux for huge pages under large blocks of memory.
//!
//! Most distributions give them only on request. Without them, a load spends a sixth of its time in page faults.

use std::alloc::{GlobalAlloc, Layout, System};

/// A block wastes up to one huge page of 2 MiB at its end.
const LARGE: usize = 8 << 20;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

struct HugePages;

// SAFETY: every call is passed on to the system's allocator, and advice changes no content.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        unsafe { advised(System.alloc(layout), layout.size()) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { advised(System.alloc_zeroed(layout), layout.size()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { advised(System.realloc(block, layout, size), size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// # Safety
/// `block` must be null, or come from `malloc` and its kin.
#[inline]
unsafe fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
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
