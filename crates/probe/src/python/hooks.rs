//! What CPython calls at each call and return: a profile function up to 3.11, and `sys.monitoring` since.

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracewell_journal::{Calls, Category};

use super::api::{Builtin, Guarded, Method, Object, Owned, Python, Vectorcall};
use super::names::{self, Function, Role};
use super::{displaced, greenlets, states};
use crate::panic::guard;
use crate::thread;

const SOURCE: &str = concat!(include_str!("hooks.py"), "\0");
const FILE_INPUT: c_int = 257;
/// `_bootstrap`, `_bootstrap_inner`, since 3.14 `Context.run`, and `run`.
const DEPTH_OF_RUN: usize = 4;

static UNHOOK: Guarded<Option<Owned>> = Guarded::new(None);
static WANTS_C: AtomicBool = AtomicBool::new(true);

pub fn install(python: Python, calls: &Calls) -> Result<(), &'static str> {
    if !names::reserve_slot(python) {
        return Err("other tools have taken all the extra slots of code objects");
    }
    WANTS_C.store(!calls.no_c, Relaxed);
    thread::with(|thread| {
        names::of_thread(python).or_else(main_thread).map(|name| thread.rename(name))
    });
    let unhook =
        run_source(python, calls).ok_or("other tools have taken all the ids of sys.monitoring")?;
    UNHOOK.with(python, |slot| *slot = Some(unhook));
    greenlets::look_for(python);
    states::hook_new(python, profile);
    displaced::watch(python);
    Ok(())
}

pub fn remove(python: Python) {
    if let Some(unhook) = UNHOOK.with(python, Option::take).flatten() {
        states::unhook(python, profile);
        unhook.call();
    }
}

fn main_thread() -> Option<String> {
    (crate::tid() == std::process::id()).then(|| "MainThread".into())
}

/// Runs `hooks.py`, and returns its `unhook`.
fn run_source(python: Python, calls: &Calls) -> Option<Owned> {
    let callbacks: [(&CStr, Vectorcall, bool); 5] = [
        (c"enter", enter, true),
        (c"leave", leave, true),
        (c"call", call, !calls.no_c),
        (c"returned", returned, true),
        (c"collecting", collecting, !calls.no_gc),
    ];
    // SAFETY: all objects are checked as they are made. A built-in function is called through its
    // `vectorcall`, and ours skips the check of recursion depth, which could raise in the program.
    unsafe {
        let globals = python.own((python.PyDict_New)())?;
        let set =
            |name: &CStr, value| (python.PyDict_SetItemString)(globals.0, name.as_ptr(), value);
        set(c"__builtins__", (python.PyEval_GetBuiltins)());
        for (name, callback, is_wanted) in callbacks {
            let function = python.own((python.PyCFunction_NewEx)(
                &raw const CALLBACK.0,
                null_mut(),
                null_mut(),
            ))?;
            (*function.0.cast::<Builtin>()).vectorcall = callback;
            set(name, if is_wanted { function.0 } else { python._Py_NoneStruct });
        }
        let code = python.own((python.Py_CompileString)(
            SOURCE.as_ptr().cast(),
            names::OWN_FILE.as_ptr(),
            FILE_INPUT,
        ))?;
        python.own((python.PyEval_EvalCode)(code.0, globals.0, globals.0))?;
        python.share((python.PyDict_GetItemString)(globals.0, c"unhook".as_ptr()))
    }
}

static CALLBACK: super::Static<Method> = super::Static(Method {
    name: c"tracewell".as_ptr(),
    function: None,
    flags: super::FASTCALL,
    doc: null(),
});

#[inline(always)]
unsafe fn begin_python(python: Python, key: Object, code: Object) {
    greenlets::follow(python);
    // SAFETY: the interpreter has passed a code object.
    let function = unsafe { names::of_code(python, code) };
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
    if let Some(name) = names::of_thread(python) {
        thread::with(|thread| thread.rename(name));
    }
}

/// `is_caller_hidden` is asked only of a caller that was running before the hooks were set.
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
                thread.distrust_shield();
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
            // The frame keeps its code alive, and before 3.12 a count of references is a plain number.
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
                    let function = names::of_builtin(python, callable, method);
                    match (what, function.role) {
                        (C_CALL, _) if WANTS_C.load(Relaxed) => {
                            begin_builtin(method, function, || {
                                names::of_code(python, code()).name == 0
                            });
                        }
                        (C_CALL, _) => {}
                        (_, role) => {
                            if WANTS_C.load(Relaxed) {
                                end(method as usize);
                            }
                            // The new thread cannot have run yet, since we have held the GIL all along.
                            if role == Role::StartsThread {
                                states::hook_new(python, profile);
                            }
                        }
                    }
                }
            }
        },
    );
    0
}

// The callbacks of `sys.monitoring` get the code, an offset and, for calls, the callable.
// They return `None`, which has had no count of references since 3.12.

unsafe extern "C" fn enter(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: see above.
    unsafe {
        let python = Python::assume();
        guard(
            #[inline(always)]
            || begin_python(python, *arguments, *arguments),
        );
        python._Py_NoneStruct
    }
}

unsafe extern "C" fn leave(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: see above.
    unsafe {
        guard(
            #[inline(always)]
            || end(*arguments as usize),
        );
        Python::assume()._Py_NoneStruct
    }
}

unsafe extern "C" fn call(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: see above.
    unsafe {
        let python = Python::assume();
        if let Some(method) = names::method_of(python, *arguments.add(2)) {
            guard(|| call_builtin(python, *arguments, *arguments.add(2), method));
        }
        python._Py_NoneStruct
    }
}

/// Apart from `call`, which most often has nothing to do.
#[inline(never)]
unsafe fn call_builtin(python: Python, code: Object, callable: Object, method: *const Method) {
    // SAFETY: see above.
    unsafe {
        greenlets::follow(python);
        let function = names::of_builtin(python, callable, method);
        begin_builtin(method, function, || names::of_code(python, code).name == 0);
    }
}

unsafe extern "C" fn returned(_: Object, arguments: *const Object, _: usize, _: Object) -> Object {
    // SAFETY: see above.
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

/// One of `gc.callbacks`, which any code can reach and so call with anything.
unsafe extern "C" fn collecting(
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
