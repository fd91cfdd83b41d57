//! The callbacks for Python calls and returns: a profile function up to 3.11, and `sys.monitoring`
//! from 3.12.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracewell_journal::Category;

use super::api::{Method, Object, Python};
use super::names::{self, Function, Role};
use super::{greenlets, thread_states};
use crate::panic::guard;
use crate::thread;

/// The maximum depth of `Thread.run`: `_bootstrap`, `_bootstrap_inner`, `Context.run` (from 3.14)
/// and `run`.
const DEPTH_OF_RUN: usize = 4;

pub static WANTS_C: AtomicBool = AtomicBool::new(true);

#[inline(always)]
unsafe fn begin_python(python: Python, key: Object, code: Object) {
    greenlets::follow(python);
    // SAFETY: the interpreter has passed a code object.
    let function = unsafe { names::code_function(python, code) };
    let depth = thread::with_state(
        #[inline(always)]
        |thread| {
            thread.begin(key as usize, function.name);
            thread.depth()
        },
    );
    if function.role == Role::Run && depth.is_some_and(|depth| depth <= DEPTH_OF_RUN) {
        name_thread(python);
    }
}

#[cold]
fn name_thread(python: Python) {
    if let Some(name) = names::thread_name(python) {
        thread::with(|thread| thread.rename(name));
    }
}

/// Begins a call of a C function. `is_caller_hidden` is used only for a caller that started before
/// the hooks were set.
#[inline(always)]
fn begin_builtin(
    method: *const Method,
    function: Function,
    is_caller_hidden: impl FnOnce() -> bool,
) {
    thread::with_state(
        #[inline(always)]
        |thread| {
            let is_hidden = thread.is_in_hidden().unwrap_or_else(is_caller_hidden);
            thread.begin(method as usize, if is_hidden { 0 } else { function.name });
            if function.role == Role::ChangesSignals {
                thread.expire_guard();
            }
        },
    );
}

#[inline(always)]
fn end(key: usize) {
    thread::with_state(
        #[inline(always)]
        |thread| thread.end(key),
    );
}

pub unsafe extern "C" fn profile(_: Object, frame: Object, what: c_int, callable: Object) -> c_int {
    const CALL: c_int = 0;
    const RETURN: c_int = 3;
    const C_CALL: c_int = 4;
    // SAFETY: the interpreter holds the GIL, and passes a frame and, for C calls, their function.
    guard(
        #[inline(always)]
        || unsafe {
            let python = Python::assume();
            // The frame keeps its code alive, and before 3.12 a reference count is a plain integer.
            let code = || {
                let code = (python.PyFrame_GetCode)(frame);
                (*code).references -= 1;
                code
            };
            match what {
                CALL => begin_python(python, frame, code()),
                RETURN => end(frame as usize),
                _ => {
                    if what == C_CALL {
                        greenlets::follow(python);
                    }
                    let Some(method) = names::method_of(python, callable) else { return };
                    let function = names::builtin_function(python, callable, method);
                    match (what, function.role) {
                        (C_CALL, _) if WANTS_C.load(Relaxed) => {
                            begin_builtin(method, function, || {
                                names::code_function(python, code()).name == 0
                            });
                        }
                        (C_CALL, _) => {}
                        (_, role) => {
                            if WANTS_C.load(Relaxed) {
                                end(method as usize);
                            }
                            // The new thread cannot have run yet, since we have held the GIL all
                            // along.
                            if role == Role::StartsThread {
                                thread_states::hook_new(python, profile);
                            }
                        }
                    }
                }
            }
        },
    );
    0
}

// The callbacks of `sys.monitoring` receive the code, an offset and, for calls, the callable. They
// return `None`, which is immortal from 3.12 and so needs no new reference.

pub unsafe extern "C" fn enter(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: `sys.monitoring` holds the GIL and passes the code object first.
    unsafe {
        let python = Python::assume();
        guard(
            #[inline(always)]
            || begin_python(python, *arguments, *arguments),
        );
        python._Py_NoneStruct
    }
}

pub unsafe extern "C" fn leave(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: `sys.monitoring` holds the GIL and passes the code object first.
    unsafe {
        guard(
            #[inline(always)]
            || end(*arguments as usize),
        );
        Python::assume()._Py_NoneStruct
    }
}

pub unsafe extern "C" fn call(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: `sys.monitoring` holds the GIL and passes the callable third.
    unsafe {
        let python = Python::assume();
        if let Some(method) = names::method_of(python, *arguments.add(2)) {
            guard(|| call_builtin(python, *arguments, *arguments.add(2), method));
        }
        python._Py_NoneStruct
    }
}

/// This is separate from `call`, which usually has nothing to do.
#[inline(never)]
unsafe fn call_builtin(python: Python, code: Object, callable: Object, method: *const Method) {
    // SAFETY: the GIL is held, and `call` passes live objects.
    unsafe {
        greenlets::follow(python);
        let function = names::builtin_function(python, callable, method);
        begin_builtin(method, function, || names::code_function(python, code).name == 0);
    }
}

pub unsafe extern "C" fn returned(
    _: Object,
    arguments: *const Object,
    _: usize,
    _: Object,
) -> Object {
    // SAFETY: `sys.monitoring` holds the GIL and passes the callable third.
    unsafe {
        let python = Python::assume();
        if let Some(method) = names::method_of(python, *arguments.add(2)) {
            guard(
                #[inline(always)]
                || end(method as usize),
            );
        }
        python._Py_NoneStruct
    }
}

/// The probe's entry in `gc.callbacks`. Any code can reach it, so its arguments are checked.
pub unsafe extern "C" fn collecting(
    own: Object,
    arguments: *const Object,
    count: usize,
    _: Object,
) -> Object {
    // SAFETY: the GIL is held, and the count, less its flag bit, is checked.
    let (python, phase) = unsafe {
        let python = Python::assume();
        (python, if count << 1 == 0 { None } else { python.share(*arguments) })
    };
    guard(|| {
        if phase.and_then(|phase| phase.text()).is_some_and(|phase| phase == "start") {
            let name = names::id(
                python,
                Category::Collection,
                "garbage collection".into(),
                String::new(),
                0,
            );
            thread::with_state(|thread| thread.begin(own as usize, name));
        } else {
            end(own as usize);
        }
    });
    python.none()
}
