//! Before 3.12 a thread has one profile function. This notices that another has taken the place of ours,
//! ends the open calls, and takes the place again once it is free.
//!
//! The audit event `sys.setprofile` comes before the change, and perhaps on another thread. So a trace function
//! that removes itself looks at the result, on the thread that is affected. A profiler that writes into the
//! thread's state raises no event, and is noticed at the thread's next audit event of any kind.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{fn_addr_eq, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tracewell_journal::Ticks;

use super::api::{Object, Profiler, Python};
use super::hooks::profile;
use super::states;
use super::wrapped::{ONE_ARGUMENT, Wrapped};
use crate::panic::guard;
use crate::{session, thread};

/// When a change was last announced.
static CHANGED_AT: AtomicU64 = AtomicU64::new(0);
/// The session and the pid that have a note.
static NOTED: AtomicU64 = AtomicU64::new(0);
static SETPROFILE: Wrapped = Wrapped::new(ONE_ARGUMENT, setprofile);

thread_local! {
    /// The profile function that `skip_return` stands in for.
    static THEIRS: Cell<Option<Profiler>> = const { Cell::new(None) };
    static IS_DISPLACED: Cell<bool> = const { Cell::new(false) };
}

pub fn watch(python: Python) {
    if let Some(function) = python.of_sys(c"setprofile").filter(|_| states::is_hooked(python)) {
        SETPROFILE.wrap(python, &function, c"setprofile");
    }
    check(python, true);
}

/// The interpreter has told us of this call, and would tell the program's new function of its return.
/// The `profile` module fails on a return without a call.
unsafe extern "C" fn setprofile(module: Object, function: Object) -> Object {
    // SAFETY: the interpreter holds the GIL, and these are its own arguments.
    unsafe {
        let python = Python::assume();
        let before = states::change_own(python, |hooks| hooks.profile).flatten();
        let result = SETPROFILE.call_original(module, function);
        if !result.is_null() && before.is_some_and(|set| fn_addr_eq(set, profile as Profiler)) {
            states::change_own(python, |hooks| {
                THEIRS.set(hooks.profile);
                hooks.profile = hooks.profile.and(Some(skip_return));
            });
        }
        result
    }
}

unsafe extern "C" fn skip_return(
    object: Object,
    frame: Object,
    what: c_int,
    argument: Object,
) -> c_int {
    const C_RETURN: c_int = 6;
    let theirs = THEIRS.take();
    // SAFETY: the interpreter holds the GIL, and these are its own arguments.
    unsafe {
        states::change_own(Python::assume(), |hooks| hooks.profile = theirs);
        theirs
            .filter(|_| what != C_RETURN)
            .map_or(0, |theirs| theirs(object, frame, what, argument))
    }
}

pub fn before_change(python: Python) {
    if !states::is_hooked(python) {
        return;
    }
    thread::with_state(|thread| CHANGED_AT.store(thread.session().journal.now().0, Relaxed));
    let set = states::change_own(python, |hooks| *hooks.trace.get_or_insert(after_change));
    // A debugger or a coverage tool has that place. The main thread can be called back all the same.
    if set.is_some_and(|set| !fn_addr_eq(set, after_change as Profiler)) {
        give_way();
        // SAFETY: this library is never unloaded.
        unsafe { (python.Py_AddPendingCall)(pending, null_mut()) };
    }
}

unsafe extern "C" fn after_change(_: Object, _: Object, _: c_int, _: Object) -> c_int {
    // SAFETY: the interpreter holds the GIL.
    let python = unsafe { Python::assume() };
    guard(|| {
        states::change_own(python, |hooks| hooks.trace = None);
        check(python, true);
    });
    0
}

unsafe extern "C" fn pending(_: *mut c_void) -> c_int {
    // SAFETY: the interpreter holds the GIL.
    guard(|| check(unsafe { Python::assume() }, true));
    0
}

/// Unless a change `is_expected`, a thread outside all calls may simply be ending.
#[inline]
pub fn check(python: Python, is_expected: bool) {
    if states::is_hooked(python) {
        match states::change_own(python, |hooks| hooks.profile).flatten() {
            Some(set) if fn_addr_eq(set, profile as Profiler) => IS_DISPLACED.set(false),
            other => react(python, is_expected, other.is_none()),
        }
    }
}

#[cold]
fn react(python: Python, is_expected: bool, is_free: bool) {
    let is_in_call = || thread::with_state(|thread| thread.depth() > 0) == Some(true);
    if !(is_expected || IS_DISPLACED.get() || is_in_call()) {
        return;
    }
    give_way();
    if is_free {
        IS_DISPLACED.set(false);
        states::change_own(python, |hooks| hooks.profile = Some(profile));
        states::hook_new(python, profile);
    }
}

fn give_way() {
    if IS_DISPLACED.replace(true) {
        return;
    }
    thread::with_state(|thread| thread.end_all_at(Ticks(CHANGED_AT.load(Relaxed))));
    let Some(session) = session::current() else { return };
    let place = u64::from(session.number) << 32 | u64::from(std::process::id());
    if NOTED.swap(place, Relaxed) != place {
        let message = "the program set its own profile function, which before Python 3.12 displaces the probe: \
            the thread's open calls end there, and its calls are missing until that function is removed";
        session::note(&session.journal, super::MISSING, message);
    }
}
