//! Taking the validation layer's place, and giving it to the real one too if that is wanted.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use tracewell_journal::Runtime;

use super::driver::{Entry, NEXT};
use super::status::{SUCCESS, Status};
use super::tables::Function;
use crate::door;
use crate::panic::guard;

const LAYER: &str = "libze_validation_layer.so.1";
/// The recorder sets this if it alone has turned the validation layer on.
const ALONE: &str = "TRACEWELL_ZE_ALONE";
/// The folder whose place the recorder has taken in `ZEL_LIBRARY_PATH`.
const FOLDER: &str = "TRACEWELL_ZE_FOLDER";
/// How the variables that turn on the real layer's checks start. A program may set them itself.
const CHECKS: [&str; 4] = [
    "ZE_ENABLE_PARAMETER_VALIDATION",
    "ZE_ENABLE_HANDLE_LIFETIME",
    "ZE_ENABLE_THREADING_VALIDATION",
    "ZEL_ENABLE_",
];

pub struct Hook {
    pub since: u32,
    pub function: Function,
    pub entry: Entry,
}

/// The real layer goes above ours, so that it sees the program's calls and none of the probe's.
///
/// # Safety
/// `table` must be null, or the table of `getter` in `version`. That name must end in a zero.
pub unsafe fn fill(getter: &str, version: u32, table: *mut usize, hooks: &[Hook]) -> Status {
    guard(|| {
        let is_known = version >> 16 == 1 && !table.is_null();
        let is_ours = hooks.first().is_some_and(|first| !is_trial(table, first));
        if is_known && is_ours && door::open(Runtime::LevelZero).is_some() {
            for (at, hook) in hooks.iter().enumerate().filter(|it| it.1.since <= version & 0xffff) {
                // SAFETY: in this version, the table is long enough.
                replace(unsafe { &mut *table.add(at) }, hook);
            }
        }
    });
    // SAFETY: every getter has this type.
    unsafe {
        let real = real(getter).cast::<()>();
        let real = std::mem::transmute::<
            *mut (),
            Option<unsafe extern "C" fn(u32, *mut usize) -> Status>,
        >(real);
        real.map_or(SUCCESS, |real| real(version, table))
    }
}

/// Old loaders also pass each driver's own `zeInit` through here, and may then unload that driver.
fn is_trial(table: *mut usize, first: &Hook) -> bool {
    static GLOBAL: OnceLock<usize> = OnceLock::new();
    first.function == Function::zeInit && *GLOBAL.get_or_init(|| table.addr()) != table.addr()
}

fn replace(slot: &mut usize, hook: &Hook) {
    if ![0, hook.entry as usize].contains(slot) {
        NEXT[hook.function as usize].store(std::mem::replace(slot, hook.entry as usize), Relaxed);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn zelLoaderSetLogger(logger: *mut c_void) {
    // SAFETY: the real layer's function has the same type.
    unsafe {
        let real = real("zelLoaderSetLogger\0");
        if let Some(real) =
            std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(*mut c_void)>>(real)
        {
            real(logger);
        }
    }
}

/// The real layer's export whose name, with a zero after it, is `name`; or null.
fn real(name: &str) -> *mut c_void {
    static LIBRARY: OnceLock<Option<usize>> = OnceLock::new();
    let library = LIBRARY.get_or_init(|| guard(|| is_wanted().then(open_real)?)?);
    // SAFETY: the library stays open.
    let find = |library| unsafe { libc::dlsym(library as *mut c_void, name.as_ptr().cast()) };
    library.map_or(std::ptr::null_mut(), find)
}

fn is_wanted() -> bool {
    let is_check =
        |name: &OsStr| CHECKS.iter().any(|it| name.as_bytes().starts_with(it.as_bytes()));
    std::env::var_os(ALONE).is_none_or(|alone| alone != "1")
        || std::env::vars_os().any(|(name, value)| is_check(&name) && value != "0")
}

fn open_real() -> Option<usize> {
    let given = std::env::var_os(FOLDER).map(PathBuf::from);
    let searched = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = given.into_iter().chain(std::env::split_paths(&searched)).chain(loader_folder());
    let mut layers = folders.filter_map(|folder| folder.join(LAYER).canonicalize().ok());
    let path = layers.find(|path| !path.ends_with("_tracewell.so"))?;
    let path = CString::new(path.into_os_string().into_vec()).ok()?;
    // SAFETY: the loader would have opened this library.
    Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) } as usize).filter(|&it| it != 0)
}

fn loader_folder() -> Option<PathBuf> {
    // SAFETY: this loads nothing, and gives back the one use that it takes.
    let path = unsafe {
        let loader =
            libc::dlopen(c"libze_loader.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let loader = std::ptr::NonNull::new(loader)?.as_ptr();
        let path = library_of(libc::dlsym(loader, c"zeInit".as_ptr()).addr());
        libc::dlclose(loader);
        path?
    };
    Some(Path::new(OsStr::from_bytes(path.as_bytes())).canonicalize().ok()?.parent()?.into())
}

fn library_of(code: usize) -> Option<CString> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: any address may be asked about, and the name is copied at once.
    unsafe {
        libc::dladdr(code as *const c_void, info.as_mut_ptr());
        let name = info.assume_init().dli_fname;
        (!name.is_null()).then(|| CStr::from_ptr(name).into())
    }
}

/// Keeps the code that the probe's thread calls, though the program may unload Level Zero.
pub fn pin() {
    if let Some(path) = library_of(NEXT[Function::zeEventQueryStatus as usize].load(Relaxed)) {
        // SAFETY: this loads nothing.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    }
}
