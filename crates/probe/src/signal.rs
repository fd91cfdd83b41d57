//! Passes a signal on to the action that the program had set for it.

use std::ffi::{c_int, c_void};

use libc::{SIGTRAP, sigaction, siginfo_t};

pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// # Safety
/// `action` must have a function. One without SA_SIGINFO ignores the other arguments, which the
/// kernel passes too.
pub unsafe fn handler_of(action: &sigaction) -> Handler {
    // SAFETY: the caller upholds this function's safety contract.
    unsafe { std::mem::transmute::<usize, Handler>(action.sa_sigaction) }
}

/// Whether a process sent the signal, as opposed to a fault raising it.
pub fn is_sent_by_process(info: Option<&siginfo_t>) -> bool {
    info.is_none_or(|info| info.si_code <= 0)
}

/// Makes the signal take its default action, at the latest when the handler returns.
pub fn take_default_action(signal: c_int, info: Option<&siginfo_t>) {
    // SAFETY: no code of ours runs.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        // A fault repeats by itself when the handler returns, so a core dump shows the original
        // state.
        if signal == SIGTRAP || is_sent_by_process(info) {
            libc::raise(signal);
        }
    }
}
