//! The journal's ids for Python's functions. No reference to any object is kept.

use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU32};

use foldhash::HashMap;
use tracewell_journal::{Category, Record};

use super::api::{Builtin, Class, Descriptor, GilCell, Method, Object, Owned, Python};
use crate::panic;
use crate::session::Session;
use crate::sigbus::SigbusGuard;

/// The file of `hooks.py`.
pub const OWN_FILE: &CStr = c"<tracewell>";

/// What a call means to the probe itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// The call may be `Thread.run`, at which point the thread's name is known.
    Run,
    StartsThread,
    /// May set a handler for SIGBUS, or block it.
    ChangesSignals,
}

#[derive(Clone, Copy)]
pub struct Function {
    /// The id of the name, or 0 if a filter hides the function.
    pub name: u32,
    pub role: Role,
}

/// The cache is cleared at this size, so that memory stays bounded. Some names are then defined
/// twice.
const MAX_NAMES: usize = 1 << 15;

const HIDDEN: Function = Function { name: 0, role: Role::Plain };

struct Names {
    session: Arc<Session>,
    ids: HashMap<(Category, String, String, u64), u32>,
    /// C functions, keyed by their `PyMethodDef` and its name, because a freed definition's address
    /// may be reused.
    builtins: HashMap<(*const Method, *const c_char), Function>,
}

static NAMES: GilCell<Option<Names>> = GilCell::new(None);
static OWN_DIRECTORIES: GilCell<Vec<String>> = GilCell::new(Vec::new());

/// The index of the extra slot in which each code object caches its [`Function`] and the value of
/// `JOURNALS`.
static SLOT: AtomicIsize = AtomicIsize::new(-1);
static JOURNALS: AtomicU32 = AtomicU32::new(0);

/// Discards the ids of the previous journal.
pub fn reset(python: Python, session: Option<Arc<Session>>) {
    JOURNALS.fetch_add(1, Relaxed);
    let names = session.map(|session| Names {
        session,
        ids: HashMap::default(),
        builtins: HashMap::default(),
    });
    NAMES.with(python, |slot| *slot = names);
}

pub fn belong_to(python: Python, session: &Session) -> bool {
    let number = NAMES.with(python, |names| names.as_ref().map(|names| names.session.number));
    number.flatten() == Some(session.number)
}

/// Reserves an extra slot in code objects. Returns false if none is left.
pub fn reserve_slot(python: Python) -> bool {
    if SLOT.load(Relaxed) < 0 {
        // SAFETY: the GIL is held, and what the slot holds needs no freeing.
        SLOT.store(
            unsafe { (python.PyUnstable_Eval_RequestCodeExtraIndex)(std::ptr::null()) },
            Relaxed,
        );
    }
    SLOT.load(Relaxed) >= 0
}

pub fn hide(python: Python, directory: &str) {
    OWN_DIRECTORIES.with(python, |directories| directories.push(directory.into()));
}

/// Returns the id of a name, after defining it in the journal if necessary. Returns 0 if no journal
/// is joined.
pub fn id(python: Python, category: Category, name: String, file: String, line: u64) -> u32 {
    let intern = |names: &mut Option<Names>| {
        let Names { session, ids, .. } = names.as_mut().filter(|_| !panic::is_disabled())?;
        if ids.len() == MAX_NAMES {
            ids.clear();
        }
        Some(*ids.entry((category, name, file, line)).or_insert_with_key(|(_, name, file, _)| {
            panic::panic_if_requested(name);
            let _guard = SigbusGuard::new();
            session.journal.define(|id| Record::Name { id, category, name, file, line })
        }))
    };
    NAMES.with(python, intern).flatten().unwrap_or(0)
}

/// # Safety
/// `code` must be a live code object.
#[inline(always)]
pub unsafe fn code_function(python: Python, code: Object) -> Function {
    let mut packed = 0;
    // SAFETY: the caller upholds this function's safety contract.
    unsafe { (python.PyUnstable_Code_GetExtra)(code, SLOT.load(Relaxed), &mut packed) };
    if packed >> 33 != u64::from(JOURNALS.load(Relaxed)) {
        // SAFETY: the caller guarantees that `code` is alive.
        return unsafe { python.share(code) }
            .and_then(|code| define_code(python, &code))
            .unwrap_or(HIDDEN);
    }
    Function {
        name: packed as u32,
        role: if packed >> 32 & 1 == 1 { Role::Run } else { Role::Plain },
    }
}

/// The name and file of a code object. The name is qualified from 3.11.
pub fn name_and_file(code: &Owned) -> Option<(String, String)> {
    let name = code.attribute(c"co_qualname").or_else(|| code.attribute(c"co_name"))?.text()?;
    Some((name, code.attribute(c"co_filename")?.text()?))
}

#[cold]
fn define_code(python: Python, code: &Owned) -> Option<Function> {
    let (name, file) = name_and_file(code)?;
    let line = code.attribute(c"co_firstlineno")?.integer().unwrap_or(0);
    let is_run = name.rsplit('.').next() == Some("run");
    let name =
        if is_shown(python, &file)? { id(python, Category::Python, name, file, line) } else { 0 };
    let packed =
        u64::from(JOURNALS.load(Relaxed)) << 33 | u64::from(is_run) << 32 | u64::from(name);
    // SAFETY: the code object is alive. If the slot cannot be set, the name is looked up again next
    // time.
    unsafe {
        (python.PyUnstable_Code_SetExtra)(code.0, SLOT.load(Relaxed), packed);
        (python.PyErr_Clear)();
    }
    Some(Function { name, role: if is_run { Role::Run } else { Role::Plain } })
}

fn is_shown(python: Python, file: &str) -> Option<bool> {
    let session = NAMES.with(python, |names| Some(names.as_ref()?.session.clone()))??;
    let calls = session.journal.settings().calls.as_ref()?;
    // Frozen modules and the code of `exec` have no path.
    let path = match file.starts_with('<') {
        true => file.into(),
        false => std::path::absolute(file).unwrap_or_default(),
    };
    let is_under = |directories: &Vec<String>| {
        directories.iter().any(|directory| {
            path.starts_with(directory) || directory.starts_with('<') && file.starts_with(directory)
        })
    };
    let is_own = file.as_bytes() == OWN_FILE.to_bytes()
        || file.contains("-packages/tracewell/")
        || OWN_DIRECTORIES.with(python, |directories| is_under(directories))?;
    Some(
        !is_own
            && !is_under(&calls.exclude)
            && (calls.include.is_empty() || is_under(&calls.include)),
    )
}

/// The definition behind `callable`, if that is a function or a method written in C.
///
/// # Safety
/// `callable` must be alive.
#[inline(always)]
pub unsafe fn method_of(python: Python, callable: Object) -> Option<*const Method> {
    // SAFETY: each cast follows a test of the type.
    unsafe {
        let class = (*callable).class;
        if class == python.PyCFunction_Type || class == python.PyCMethod_Type {
            Some((*callable.cast::<Builtin>()).method)
        } else if class == python.PyMethodDescr_Type {
            Some((*callable.cast::<Descriptor>()).method)
        } else {
            None
        }
    }
}

/// # Safety
/// `method` must be what [`method_of`] gave for the live `callable`.
#[inline(always)]
pub unsafe fn builtin_function(
    python: Python,
    callable: Object,
    method: *const Method,
) -> Function {
    // SAFETY: the caller upholds this function's safety contract.
    let key = (method, unsafe { (*method).name });
    let known = NAMES.with(python, |names| names.as_ref()?.builtins.get(&key).copied());
    // SAFETY: the caller guarantees that `callable` is alive and that `method` is its definition.
    known.flatten().unwrap_or_else(|| unsafe { define_builtin(python, callable, key) })
}

#[cold]
unsafe fn define_builtin(
    python: Python,
    callable: Object,
    key: (*const Method, *const c_char),
) -> Function {
    // SAFETY: the name is a text that lives as long as `callable`.
    let (name, owner) = unsafe {
        let name = CStr::from_ptr(key.1);
        (name.to_string_lossy(), owner(python, callable, name))
    };
    let name = owner.map_or(name.to_string(), |owner| format!("{owner}.{name}"));
    let role = match &*name {
        "_thread.start_new_thread" | "_thread.start_new" => Role::StartsThread,
        "_signal.signal"
        | "_signal.pthread_sigmask"
        | "faulthandler.enable"
        | "faulthandler.disable" => Role::ChangesSignals,
        _ => Role::Plain,
    };
    let is_own = name.starts_with("_tracewell.");
    let function = Function {
        name: if is_own { 0 } else { id(python, Category::Native, name, String::new(), 0) },
        role,
    };
    NAMES.with(python, |names| names.as_mut().map(|names| names.builtins.insert(key, function)));
    function
}

/// The module of a function, or the class that defines a method.
unsafe fn owner(python: Python, callable: Object, name: &CStr) -> Option<String> {
    // SAFETY: each cast follows a test of the type, and all these objects live as long as
    // `callable`.
    unsafe {
        let class_name = |class: Object| {
            Some(CStr::from_ptr((*class.cast::<Class>()).name).to_string_lossy().into_owned())
        };
        if (*callable).class == python.PyMethodDescr_Type {
            return class_name((*callable.cast::<Descriptor>()).class);
        }
        let Builtin { receiver, module, method, .. } = *callable.cast::<Builtin>();
        let module = python.share(module).and_then(|module| module.text());
        let is = |class| (python.PyType_IsSubtype)((*receiver).class, class) != 0;
        if receiver.is_null() || module.is_some() || is(python.PyModule_Type) {
            return module;
        }
        let found = (python._PyType_Lookup)((*receiver).class, python.string(name.to_bytes())?.0);
        if !found.is_null()
            && (*found).class == python.PyMethodDescr_Type
            && method_of(python, found) == Some(method)
        {
            class_name((*found.cast::<Descriptor>()).class)
        } else {
            class_name(if is(python.PyType_Type) { receiver } else { (*receiver).class })
        }
    }
}

/// This thread's name in the `threading` module.
pub fn thread_name(python: Python) -> Option<String> {
    let threading = python.module(c"threading")?;
    // SAFETY: the call cannot fail.
    let ident = python.number(unsafe { libc::pthread_self() })?;
    threading.attribute(c"_active")?.item(&ident)?.attribute(c"_name")?.text()
}
