//! An alternate signal stack, without which no handler can run on a thread that has overflowed its
//! own.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use crate::thread_exit::ThreadExitHook;

/// The program's own handlers may run here too. Only the pages that are used take memory.
const SIZE: usize = 256 << 10;
/// The size of the guard area below the stack. It is a multiple of every page size.
const GUARD: usize = 64 << 10;

static RELEASE: ThreadExitHook = ThreadExitHook::new(release);
/// Stacks of exited threads for reuse, or nulls. Mapping a new one adds a third to the cost of
/// starting a thread.
static SPARES: [AtomicPtr<c_void>; 16] = [const { AtomicPtr::new(null_mut()) }; _];

thread_local! {
    static HAS_STACK: Cell<bool> = const { Cell::new(false) };
}

/// Gives this thread a signal stack unless it already has one.
pub fn ensure() {
    if HAS_STACK.replace(true) || current().ss_flags & libc::SS_DISABLE == 0 {
        return;
    }
    let mut spares = SPARES.iter().map(|spare| spare.swap(null_mut(), SeqCst));
    if let Some(base) = spares.find(|base| !base.is_null()).or_else(|| crate::preserving_errno(map))
    {
        let stack =
            libc::stack_t { ss_sp: base.wrapping_byte_add(GUARD), ss_flags: 0, ss_size: SIZE };
        // SAFETY: the mapping is this thread's until it ends.
        unsafe { libc::sigaltstack(&stack, null_mut()) };
        RELEASE.request(base);
    }
}

fn map() -> Option<*mut c_void> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the mapping is new.
    unsafe {
        let base = libc::mmap(null_mut(), GUARD + SIZE, access, flags, -1, 0);
        (base != libc::MAP_FAILED)
            .then(|| libc::mprotect(base, GUARD, libc::PROT_NONE))
            .map(|_| base)
    }
}

fn current() -> libc::stack_t {
    let mut stack = MaybeUninit::zeroed();
    // SAFETY: the call only reads the current stack, and zeros are a valid value.
    unsafe {
        libc::sigaltstack(null(), stack.as_mut_ptr());
        stack.assume_init()
    }
}

unsafe extern "C" fn release(base: *mut c_void) {
    let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: `ensure` has mapped this, and the kernel no longer uses it when it is unmapped.
    unsafe {
        let keep =
            |spare: &AtomicPtr<_>| spare.compare_exchange(null_mut(), base, SeqCst, SeqCst).is_ok();
        let is_unused =
            current().ss_sp != base.byte_add(GUARD) || libc::sigaltstack(&none, null_mut()) == 0;
        if is_unused && !SPARES.iter().any(keep) {
            libc::munmap(base, GUARD + SIZE);
        }
    }
}
