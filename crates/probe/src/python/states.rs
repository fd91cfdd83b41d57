//! Sets the profile function in the thread states of CPython 3.9 to 3.11.
//!
//! `_PyEval_SetProfile` runs the program's audit hooks, which may hand the GIL to a thread that then ends and
//! frees its state. So the fields are written here; their places are fixed within each of these versions.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::api::{Object, Profiler, Python};
use super::breaker;

/// The id of the latest thread state that was given the profile function.
static HOOKED_UP_TO: AtomicU64 = AtomicU64::new(0);

/// Where `tracing` lies in a `PyThreadState`.
const TRACING: usize = 44;

/// The fields of a `PyThreadState` that follow it.
#[repr(C)]
struct Hooks {
    /// In 3.9, `use_tracing`. Later a pointer to the C frame, which starts with that.
    frame: *mut c_int,
    profile: Option<Profiler>,
    trace: Option<Profiler>,
    profile_object: Object,
}

/// Sets `function` in the threads that are new since the last time.
pub fn hook_new(python: Python, function: Profiler) {
    let known = HOOKED_UP_TO.load(Relaxed);
    change(python, |id, hooks| {
        HOOKED_UP_TO.fetch_max(id, Relaxed);
        (id > known).then(|| {
            hooks.profile = Some(function);
            std::mem::replace(&mut hooks.profile_object, null_mut())
        })
    });
}

/// Takes `function` out of every thread that still has it.
pub fn unhook(python: Python, function: Profiler) {
    HOOKED_UP_TO.store(0, Relaxed);
    change(python, |_, hooks| {
        hooks.profile.take_if(|set| std::ptr::fn_addr_eq(*set, function));
        Some(null_mut())
    });
    breaker::stop();
}

/// Gives `edit` each state with its id, the newest first, for as long as it returns an object to let go of.
fn change(python: Python, mut edit: impl FnMut(u64, &mut Hooks) -> Option<Object>) {
    let minor = python.version().0;
    let place = match minor {
        9 | 10 => 48,
        11 => 56,
        _ => return,
    };
    // SAFETY: no state is freed while the GIL is held, and no Python runs until the last line.
    unsafe {
        let head = (python.PyInterpreterState_ThreadHead)((python.PyInterpreterState_Get)());
        let next = |&state: &*mut _| Some((python.PyThreadState_Next)(state));
        let states = || std::iter::successors(Some(head), |it| next(it).filter(|it| !it.is_null()));
        let mut displaced = Vec::new();
        for state in states() {
            let hooks = &mut *state.byte_add(place).cast::<Hooks>();
            let Some(object) = edit((python.PyThreadState_GetID)(state), hooks) else { break };
            displaced.push(object);
            let is_hooked = hooks.profile.is_some() || hooks.trace.is_some();
            let is_on = is_hooked && state.byte_add(TRACING).cast::<c_int>().read() == 0;
            match minor {
                9 => (&raw mut hooks.frame).cast::<c_int>().write(is_on.into()),
                10 => hooks.frame.write(is_on.into()),
                _ => hooks.frame.cast::<u8>().write(if is_on { u8::MAX } else { 0 }),
            }
        }
        if minor == 11 && states().nth(1).is_some() {
            breaker::watch(python, || states().last().unwrap_or(head));
        }
        displaced.into_iter().for_each(|object| (python.Py_DecRef)(object));
    }
}
