//! Setup and shutdown shared by the runtimes' injection hooks.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

use tracewell_journal::{JOURNAL_VARIABLE, Runtime, State, StatusFlag};

use crate::session::{self, GuardedSession};
use crate::{fault, panic};

/// One bit for each runtime that has been hooked.
static HOOKED: AtomicU8 = AtomicU8::new(0);
/// For each runtime, the function passed to [`on_drain`] and the pid that registered it.
static DRAINS: [(AtomicPtr<()>, AtomicU32); Runtime::ALL.len()] =
    [const { (AtomicPtr::new(std::ptr::null_mut()), AtomicU32::new(0)) }; _];

/// Marks `runtime` as hooked and returns the session, if the recording traces it. Joins the
/// recording if necessary.
pub fn activate(runtime: Runtime) -> Option<GuardedSession> {
    let join = || session::join(std::env::var_os(JOURNAL_VARIABLE)?.as_ref()).ok();
    let session = crate::preserving_errno(|| session::current().or_else(join))?;
    if panic::is_disabled() || !session.wants(runtime) || session.journal.state() == State::Ended {
        return None;
    }
    HOOKED.fetch_or(1 << runtime as u8, Relaxed);
    session.journal.set_flag(StatusFlag::Hooked(runtime));
    fault::install();
    Some(session)
}

/// Tells a later recording of this process which runtimes are hooked already.
pub fn reactivate() {
    let hooked =
        Runtime::ALL.into_iter().filter(|&runtime| HOOKED.load(Relaxed) >> runtime as u8 & 1 == 1);
    hooked.for_each(|runtime| _ = activate(runtime));
}

/// Tells the user why `runtime` is not recorded, or only partly.
pub fn report_problem(runtime: Runtime, message: &str) {
    if let Some(session) = session::current() {
        session.journal.set_flag(StatusFlag::ProblemNoted(runtime));
        session::note(&session.journal, "device_missing", message);
    }
}

/// Registers `drain` to write the runtime's finished work before the process exits or leaves the
/// recording. Exit handlers run in reverse order, so call this after the runtime is fully
/// initialised.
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

/// Runs the drains that this process registered. A forked child has none of the runtime's threads,
/// so it skips its parent's.
pub fn drain_all() {
    for (function, _) in DRAINS.iter().filter(|(_, pid)| pid.load(SeqCst) == std::process::id()) {
        // SAFETY: only `on_drain` stores here, and it stores such a function.
        let drain = unsafe { std::mem::transmute::<*mut (), Option<fn()>>(function.load(SeqCst)) };
        drain.into_iter().for_each(|drain| drain());
    }
}
