//! Keeps `id()` as fast as it is without an audit hook. `copy` and `pickle` call it for every
//! object.
//!
//! While the probe's audit hook is the only one, `id()` skips its audit event, which nobody would
//! use.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::api::{Object, Python};
use super::wrapped::{ONE_ARGUMENT, Wrapped};

static ID: Wrapped = Wrapped::new(ONE_ARGUMENT, id);
static HAS_OTHER_HOOK: AtomicBool = AtomicBool::new(false);

/// Wraps `id()`. Call this before adding the audit hook, and only at startup, because it changes
/// the function's hash.
pub fn wrap(python: Python) -> Option<()> {
    /// Detects other audit hooks. CPython builds an event's arguments only if there is a hook, and
    /// this fails so that none is called.
    extern "C" fn make_argument(_: *mut c_void) -> Object {
        note_other_hook();
        null_mut()
    }
    // SAFETY: the GIL is held, and the format asks for such a function and its argument.
    unsafe {
        let make = make_argument as extern "C" fn(*mut c_void) -> Object;
        (python.PySys_Audit)(c"tracewell".as_ptr(), c"O&".as_ptr(), make, null_mut::<c_void>());
        (python.PyErr_Clear)();
    }
    ID.wrap(python, &python.module(c"builtins")?.attribute(c"id")?, c"id").then_some(())
}

pub fn note_other_hook() {
    HAS_OTHER_HOOK.store(true, Relaxed);
}

unsafe extern "C" fn id(module: Object, object: Object) -> Object {
    // SAFETY: these are the interpreter's own arguments.
    unsafe {
        if HAS_OTHER_HOOK.load(Relaxed) {
            return ID.call_original(module, object);
        }
        (Python::assume().PyLong_FromVoidPtr)(object)
    }
}
