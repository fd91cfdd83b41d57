//! Contains panics in the probe: a panic writes a note and disables the probe, and the program
//! continues.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use tracewell_journal::{Journal, Runtime, StatusFlag};

use crate::session;

static IS_DISABLED: AtomicBool = AtomicBool::new(false);
/// The location and the message of the first panic.
static CAUSE: OnceLock<String> = OnceLock::new();

/// Installs a silent panic hook when the library is loaded. It affects only this library's copy of
/// `std`.
#[used]
#[unsafe(link_section = ".init_array")]
static SILENCE: extern "C" fn() = {
    extern "C" fn silence() {
        std::panic::set_hook(Box::new(|panic| _ = CAUSE.set(panic.to_string().replace('\n', " "))));
    }
    silence
};

/// Runs `work`, and returns `None` if it panics. Every entry point and thread of the probe goes
/// through this.
#[inline(always)]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| disable()).ok()
}

#[inline(always)]
pub fn is_disabled() -> bool {
    IS_DISABLED.load(Relaxed)
}

#[cold]
fn disable() {
    if !IS_DISABLED.swap(true, SeqCst) {
        _ = catch_unwind(|| session::current().map(|session| write_failure_note(&session.journal)));
        _ = catch_unwind(session::leave);
    }
}

pub fn write_failure_note(journal: &Journal) {
    let cause = CAUSE.get().map_or("", String::as_str);
    let message = format!(
        "a bug in tracewell has ended the recording of its calls, spans and device work; the program is not affected ({cause})"
    );
    Runtime::ALL
        .into_iter()
        .for_each(|runtime| journal.set_flag(StatusFlag::ProblemNoted(runtime)));
    session::note(journal, "probe_failed", &message);
}

/// In debug builds, panics at the first use of the name that a test has chosen.
pub fn panic_if_requested(name: &str) {
    if cfg!(feature = "test-panics")
        && std::env::var_os("TRACEWELL_TEST_PANIC_AT").is_some_and(|asked| asked == name)
    {
        panic!("asked for at {name}");
    }
}
