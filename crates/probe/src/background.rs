//! The probe's own threads.

use std::mem::MaybeUninit;

/// Runs `work` on a new thread with all signals blocked. Returns whether the thread started.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. A new thread starts with its creator's mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = std::thread::Builder::new()
            .name("tracewell".into())
            .spawn(|| crate::panic::guard(work));
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread.is_ok()
    }
}
