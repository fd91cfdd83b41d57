//! What each runtime's module does as that runtime lets the probe in, and as the recording is left.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

use tracewell_journal::{JOURNAL_VARIABLE, Runtime, Sign, State};

use crate::session::{self, Shielded};
use crate::{fault, panic};

/// A bit for each runtime that has let us in.
static HOOKED: AtomicU8 = AtomicU8::new(0);
/// By runtime, the function that [`on_drain`] was given, and the process that gave it.
static DRAINS: [(AtomicPtr<()>, AtomicU32); Runtime::ALL.len()] =
    [const { (AtomicPtr::new(std::ptr::null_mut()), AtomicU32::new(0)) }; _];

/// The recording that wants `runtime`, if any. It is joined here if nothing has done so before.
pub fn open(runtime: Runtime) -> Option<Shielded> {
    let join = || session::join(std::env::var_os(JOURNAL_VARIABLE)?.as_ref()).ok();
    let session = crate::keeping_errno(|| session::current().or_else(join))?;
    if panic::is_off() || !session.wants(runtime) || session.journal.state() == State::Ended {
        return None;
    }
    HOOKED.fetch_or(1 << runtime as u8, Relaxed);
    session.journal.give(Sign::Hooked(runtime));
    fault::watch();
    Some(session)
}

/// Tells a later recording of this process which runtimes are hooked already.
pub fn reopen() {
    let hooked = Runtime::ALL.into_iter().filter(|&it| HOOKED.load(Relaxed) >> it as u8 & 1 == 1);
    hooked.for_each(|runtime| _ = open(runtime));
}

/// Tells the user why `runtime` is not recorded, or not all of it.
pub fn explain(runtime: Runtime, message: &str) {
    if let Some(session) = session::current() {
        session.journal.give(Sign::Explained(runtime));
        session::note(&session.journal, "device_missing", message);
    }
}

/// Has `drain` write the runtime's finished work before the process exits or leaves its recording.
/// Exit handlers run in reverse, so this should be called once the runtime is fully up.
pub fn on_drain(runtime: Runtime, drain: fn()) {
    extern "C" fn at_exit() {
        panic::guard(drain_all);
    }
    let (function, pid) = &DRAINS[runtime as usize];
    if function.load(Relaxed).is_null() {
        pid.store(std::process::id(), SeqCst);
        function.store(drain as *mut (), SeqCst);
        // SAFETY: this library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

/// A forked child has none of the runtime's threads, and leaves it alone.
pub fn drain_all() {
    for (function, _) in DRAINS.iter().filter(|(_, pid)| pid.load(SeqCst) == std::process::id()) {
        // SAFETY: only `on_drain` stores here, and it stores such a function.
        let drain = unsafe { std::mem::transmute::<*mut (), Option<fn()>>(function.load(SeqCst)) };
        drain.into_iter().for_each(|drain| drain());
    }
}
