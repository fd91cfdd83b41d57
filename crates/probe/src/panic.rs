//! Keeps a bug of the probe from the program: it leaves a note, and the probe is off from then on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use tracewell_journal::{Journal, Runtime, Sign};

use crate::session;

static IS_OFF: AtomicBool = AtomicBool::new(false);
/// The place and the message of the first panic.
static CAUSE: OnceLock<String> = OnceLock::new();

/// Runs as the library is loaded. The hook is that of this library's own copy of `std`.
#[used]
#[unsafe(link_section = ".init_array")]
static SILENCE: extern "C" fn() = {
    extern "C" fn silence() {
        std::panic::set_hook(Box::new(|panic| _ = CAUSE.set(panic.to_string().replace('\n', " "))));
    }
    silence
};

/// Goes around all that the program, a runtime or a thread of ours runs. Gives nothing after a panic.
#[inline(always)]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| turn_off()).ok()
}

#[inline(always)]
pub fn is_off() -> bool {
    IS_OFF.load(Relaxed)
}

#[cold]
fn turn_off() {
    if !IS_OFF.swap(true, SeqCst) {
        _ = catch_unwind(|| session::current().map(|session| explain(&session.journal)));
        _ = catch_unwind(session::leave);
    }
}

pub fn explain(journal: &Journal) {
    let cause = CAUSE.get().map_or("", String::as_str);
    let message = format!(
        "a bug in tracewell has ended the recording of its calls, spans and device work; the program is not affected ({cause})"
    );
    Runtime::ALL.into_iter().for_each(|runtime| journal.give(Sign::Explained(runtime)));
    session::note(journal, "probe_failed", &message);
}

/// In a debug build, tests choose the name whose first use is a bug.
pub fn if_asked(name: &str) {
    if cfg!(feature = "test-panics")
        && std::env::var_os("TRACEWELL_TEST_PANIC_AT").is_some_and(|asked| asked == name)
    {
        panic!("asked for at {name}");
    }
}
