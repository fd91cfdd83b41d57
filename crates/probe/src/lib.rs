//! The library that recorded programs load. It writes into the journal, never prints, and keeps its
//! panics and its faults from the program.
//!
//! The first group of modules knows nothing of any runtime; each runtime has a module that calls them.

#![cfg(target_os = "linux")]

mod background;
mod device;
mod door;
mod fault;
mod name;
mod panic;
mod ranges;
mod session;
mod shield;
mod signal_stack;
mod thread;
mod thread_end;

mod cuda;
mod itt;
mod level_zero;
mod nvtx;
mod opencl;
mod python;
mod sycl;

/// The program may be about to look at the error of its last call.
fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: each thread has its own `errno`, for all its life.
    unsafe {
        let (errno, result) = (libc::__errno_location().read(), work());
        libc::__errno_location().write(errno);
        result
    }
}

fn tid() -> u32 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
