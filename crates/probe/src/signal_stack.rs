//! An alternate signal stack, without which no handler can run on a thread that has overflowed its own.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use crate::thread_end::ThreadEnd;

/// The program's own handlers may run here too. Only the pages that are used take memory.
const SIZE: usize = 256 << 10;
/// Below the stack. It is a whole page at every page size.
const GUARD: usize = 64 << 10;

static RELEASE: ThreadEnd = ThreadEnd::new(release);

thread_local! {
    static IS_PROVIDED: Cell<bool> = const { Cell::new(false) };
}

/// Gives this thread one, unless it has one.
pub fn provide() {
    if IS_PROVIDED.replace(true) || current().ss_flags & libc::SS_DISABLE == 0 {
        return;
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: the mapping is new, and stays until the thread ends.
    crate::keeping_errno(|| unsafe {
        let base = libc::mmap(null_mut(), GUARD + SIZE, libc::PROT_NONE, flags, -1, 0);
        if base == libc::MAP_FAILED {
            return;
        }
        let stack = libc::stack_t { ss_sp: base.byte_add(GUARD), ss_flags: 0, ss_size: SIZE };
        if libc::mprotect(stack.ss_sp, SIZE, libc::PROT_READ | libc::PROT_WRITE) == 0 {
            libc::sigaltstack(&stack, null_mut());
        }
        RELEASE.request(base);
    });
}

fn current() -> libc::stack_t {
    let mut stack = MaybeUninit::zeroed();
    // SAFETY: the call only asks, and zeros are a valid answer.
    unsafe {
        libc::sigaltstack(null(), stack.as_mut_ptr());
        stack.assume_init()
    }
}

unsafe extern "C" fn release(base: *mut c_void) {
    let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: `provide` has mapped this, and the kernel no longer uses it when it is unmapped.
    unsafe {
        if current().ss_sp != base.byte_add(GUARD) || libc::sigaltstack(&none, null_mut()) == 0 {
            libc::munmap(base, GUARD + SIZE);
        }
    }
}
