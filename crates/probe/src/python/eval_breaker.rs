//! Works around a CPython 3.11 livelock that any profile function can trigger.
//!
//! A signal for the main thread sets the interpreter's "eval breaker", which only that thread
//! clears. If the main thread keeps sleeping, a profiled thread rechecks the breaker at its next
//! call forever, and never makes the call. Recomputing the breaker from another thread clears it,
//! and the signal stays pending.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use super::api::{Python, symbol};
use crate::background;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The pid (high half) and number (low half) of the watcher thread that should run, or 0.
static WATCHER: AtomicU64 = AtomicU64::new(0);
static WATCHERS: AtomicU32 = AtomicU32::new(0);

/// Starts the watcher thread unless this process has one. `main` returns the main thread's state.
pub fn install(python: Python, main: impl FnOnce() -> *mut c_void) {
    let pid = u64::from(std::process::id());
    if WATCHER.load(SeqCst) >> 32 == pid {
        return;
    }
    let own = pid << 32 | u64::from(WATCHERS.fetch_add(1, SeqCst));
    WATCHER.store(own, SeqCst);
    // SAFETY: the types are those of CPython's headers. Neither function needs the GIL.
    let (interpreter, Some(holder), Some(recompute)) = (unsafe {
        (
            (python.PyInterpreterState_Get)() as usize,
            std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> usize>>(symbol(&[
                "_PyThreadState_UncheckedGet",
            ])),
            std::mem::transmute::<*mut c_void, Option<extern "C" fn(usize)>>(symbol(&[
                "_PyEval_SignalReceived",
            ])),
        )
    }) else {
        return;
    };
    let main = main() as usize;
    background::spawn(move || {
        while WATCHER.load(SeqCst) == own {
            if ![0, main].contains(&holder()) {
                recompute(interpreter);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    });
}

pub fn stop() {
    WATCHER.store(0, SeqCst);
}
